"""What the prover proves, and false claims that resemble those."""

import re

import pytest
from sqlglot import exp

import tablewright as tw
from tablewright.contracts.facts import Query
from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import Predicate
from tablewright.engines.registry import DIALECTS
from tablewright.refresh.enforcement.catalog import Catalog
from tablewright.refresh.enforcement.review import review
from tablewright.sql.reader import TablewrightDuckDB
from tests.contracts.claims import CLAIMS, TABLES


def finding(query, requires, claim, engine="duckdb"):
    node = tw.derived("result", query, requires=requires, ensures=[claim])
    return review(TABLES, [node], Catalog(None, DIALECTS[engine]), Prover())[-1]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_nine_in_ten_typical_claims_are_proved(engine):
    hows = [finding(*case, engine).how for case in CLAIMS]
    assert len(hows) == 40 and set(hows) <= {"proof", "data"}
    assert hows.count("proof") >= 36


@pytest.mark.parametrize(
    ("query", "claim"),
    [
        ("select rank() over (order by price) as place from orders qualify place < 9", "place < 9"),
        ("select lpad(id::text, 6, '0') as code from orders", "code is not null"),
        (
            "select status from orders where regexp_matches(status, '^a') and log2(id) > 1",
            "regexp_matches(status, '^a')",
        ),
    ],
)
def test_further_true_claims_are_proved(query, claim):
    assert finding(query, {}, claim).how == "proof"


NONNEGATIVE = {"cases": ["cases >= 0", "rate >= 0"]}
FALSE_CLAIMS = [
    (
        "select a.p, b.p as q from (select id, product(id) as p from orders group by id) a join "
        "(select o.id, product(o.id) as p from orders o, customers group by o.id) b on a.id = b.id",
        {},
        "p is not distinct from q",
    ),
    (
        "select rank() over (order by price) as place from orders "
        "qualify rank() over (order by price desc) < 9",
        {},
        "place < 9",
    ),
    ("select lpad(id::text, null, '0') as code from orders", {}, "code is not null"),
    ("select sum(cases) as n from cases", NONNEGATIVE, "n >= 0"),
    ("select avg(rate) as r from cases group by week", {"cases": "rate between 0 and 1"}, "r <= 1"),
    ("select rate - rate as zero from cases", NONNEGATIVE, "zero = 0"),
    ("select rate * 0 as zero from cases", NONNEGATIVE, "zero <= 0"),
    ("select rate + 1 as more, rate from cases", NONNEGATIVE, "more > rate"),
    ("select cases / cases as one from cases", NONNEGATIVE, "one = 1"),
    ("select cases // 2 * 2 as n, cases from cases", NONNEGATIVE, "n = cases"),
    ("select deaths % 2 as odd from cases where deaths is not null", {}, "odd in (0, 1)"),
    ("select round(price) as whole from orders where price > 0", {}, "whole > 0"),
    ("select cast(rate as integer) as n from cases where rate < 1", {}, "n < 1"),
    ("select cases from cases where cases not in (select people from counties)", {}, "cases > 0"),
    (
        "select case when cases > 0 then 'a' when cases <= 0 then 'b' end as k from cases",
        {},
        "k <> ''",
    ),
    (
        "select n.county from cases c left join counties n on c.county = n.county",
        {},
        "county <> ''",
    ),
    ("select lag(cases) over (order by week) as prior from cases", NONNEGATIVE, "prior >= 0"),
    ("select (select max(people) from counties where people > 0) as most", {}, "most > 0"),
    ("select -cases as cases from cases group by cases.cases having cases > 0", {}, "cases > 0"),
    ("select week, count(*) as n from cases group by rollup (week)", {}, "week is not null"),
    ("select geomean(rate) as g, 1 as one from cases where false", {}, "one = 2"),
    ("select year(week) as year from (select date 'infinity' as week)", {}, "year is not null"),
    ("select id, unnest([1, 2]) as n from orders", {}, tw.unique("id")),
    ("select week from cases group by week, county", {}, tw.unique("week")),
    ("select c.id from customers c join orders o on o.customer = c.id", {}, tw.unique("id")),
    ("select c.id from orders o left join customers c on o.id = c.id", {}, tw.unique("id")),
    ("select id from orders union all select id from customers", {}, tw.unique("id")),
    (
        "select county from cases qualify rank() over (partition by county) = 1",
        {},
        tw.unique("county"),
    ),
    ("select distinct on (week) county from cases", {}, tw.unique("county")),
    ("select cast(id as double) as id from orders", {}, tw.unique("id")),
    (
        "select customer + 1 as id from orders o join customers c on c.id = o.customer",
        {},
        tw.references("id", "customers"),
    ),
    ("select cases from cases where deaths > 0", {}, tw.conserves("sum(cases)", "cases")),
    (
        "with c as ((select cases from cases) limit 1) select cases from c",
        {},
        tw.conserves("sum(cases)", "cases"),
    ),
    ("select count(*) as n from cases group by week", {}, tw.conserves("count(*)", "cases")),
    (
        "select quantity from orders o left join visits v on v.patient = o.status",
        {},
        tw.conserves("sum(quantity)", "orders"),
    ),
    ("select id from orders", {}, tw.overall("count(*) > 0")),
    # A comma binds more loosely than the join after it.
    (
        "select c.id from customers c, counties n right join cases k on n.county = k.county "
        "where n.county is null",
        {},
        "id is null",
    ),
    (
        "select c.id, n.county from customers c, counties n full join cases using (county)",
        {},
        "county is not null or id is null",
    ),
    # References that are not to one column.
    ("select distinct status, md5(orders::text) as h from orders", {}, tw.unique("status")),
    ("select distinct on (o) status from orders o", {}, tw.unique("status")),
    ("select status from orders group by status, orders", {}, tw.unique("status")),
    ("select row_number() over (partition by #2) as n from orders", {}, tw.unique("n")),
    ("select -id as id from orders where id > 0", {}, "id > 0"),
    (
        "select alias(customer) as a, alias(quantity) as b from orders where customer = quantity",
        {},
        "a is not distinct from b",
    ),
    # With an order of its own, row_number counts within the frame.
    (
        "select row_number(order by day) over (order by id rows current row) as n from orders",
        {},
        tw.unique("n"),
    ),
    # A list is converted to one type.
    ("select age from customers where age not in ('5.4', 2.5)", {}, "age <> '5.4'"),
    ("select age from customers where age not between 0.5 and '5.6'", {}, "age <> '5.6'"),
    # Times.
    (
        "select time_bucket(interval 1 day, week, date 'infinity') as day from cases",
        {},
        "day is not null",
    ),
    (
        "select week, date_trunc('decade', week) as start from cases "
        "where week between '0100-01-01 (BC)' and '2100-01-01'",
        {},
        "start <= week",
    ),
    (
        "select seen::timestamptz as t from visits where seen::timestamptz >= '2020-01-01'",
        {},
        "t >= '2020-01-01 00:00:00+00'",
    ),
    ("select seen, seen::timestamp_s::timestamp as s from visits", {}, "(s = seen) is not false"),
]


@pytest.mark.parametrize("case", FALSE_CLAIMS, ids=lambda case: case[0])
def test_a_false_claim_is_not_proved(case):
    found = finding(*case)
    assert found.how == "data", found.notes


@pytest.mark.parametrize(
    "case",
    [
        (
            "select id, o.price, c.age from orders o full join (select id::bigint as id, age "
            "from customers) c using (id) where true",
            {},
            "id is not null",
        ),
        (
            "select week, a.n, b.n as m from (select week, count(*) as n from cases group by 1) a "
            "full join (select day as week, count(*) as n from orders group by 1) b using (week)",
            {"orders": "day is not null"},
            tw.unique("week"),
        ),
        (
            "select 'o' as kind, id from orders union all select 'p', id from orders",
            {},
            tw.unique("kind", "id"),
        ),
        (
            "select cases / sum(cases) over () as share from cases",
            {"cases": "cases > 0"},
            "share <= 1",
        ),
        (
            "select * from orders where customer in (select id from customers)",
            {},
            "customer is not null",
        ),
        (
            "select (select count(*) from orders where customer = c.id) as n from customers c",
            {},
            "n >= 0",
        ),
        (
            "select count(*) as n from cases group by week",
            {},
            tw.conserves("sum(n)", "cases", "count(*)"),
        ),
        ("select id from orders", {}, tw.overall("count(id) = count(*)")),
        (
            "select price from orders o left join customers c on c.id = o.customer",
            {},
            tw.conserves("sum(price)", "orders"),
        ),
    ],
    ids=lambda case: case[0],
)
def test_a_harder_claim_is_proved(case):
    assert finding(*case).how == "proof"


def test_a_counterexample_is_the_smallest_and_names_the_missing_precondition():
    query = "select week, sum(cases) as n from cases group by week"
    assert finding(query, {"cases": "cases is not null"}, "n >= 0").notes[1:] == [
        "it is proved if cases requires: cases >= 0"
    ]
    rows, missing = finding("select patient from visits", {}, tw.unique("patient")).notes
    assert rows.count("(patient = ") == 2
    assert missing == "it is proved if visits requires: unique(patient)"


@pytest.mark.parametrize(
    ("query", "claim", "hints"),
    [
        # The key is (week, county), so neither of them is unique.
        (
            "select week from cases where county = (select min(county) from cases)",
            tw.unique("week"),
            [],
        ),
        ("select cases from cases", tw.unique("cases"), []),
        # With `deaths >= 0` or `deaths is not null` there is no row, and so any claim holds.
        ("select cases from cases where deaths < 0", "cases > 5", ["cases > 5"]),
        ("select deaths * 2 as n from cases where deaths is null", "n > 5", []),
        (
            "select patient, seen from visits",
            tw.unique("patient", "seen"),
            ["unique(patient, seen)"],
        ),
        (
            "select id, score from customers join visits on patient = name",
            tw.unique("id"),
            ["unique(patient)"],
        ),
    ],
)
def test_advice_agrees_with_the_key_and_leaves_rows(query, claim, hints):
    found = finding(query, {}, claim)
    advice = [note.partition("requires: ")[2] for note in found.notes if "requires: " in note]
    assert found.how == "data" and advice == hints


@pytest.mark.parametrize(
    ("query", "claim", "shown"),
    [
        ("select * from orders where price > 1", "quantity > 0", {"price", "quantity"}),
        ("select *, price * quantity as total from orders", "total >= 0", {"price", "quantity"}),
        (
            "select id as n from orders where false union all select age from customers",
            "n > -1",
            {"age", "id"},
        ),
        ("select * from visits union all from main.visits; -- twice", tw.unique("seen"), {"seen"}),
        ("select distinct * from visits", tw.unique("patient"), {"patient", "seen", "score"}),
    ],
)
def test_a_counterexample_shows_only_the_columns_that_matter(query, claim, shown):
    lines = [note for note in finding(query, {}, claim).notes if note.startswith("counterexample")]
    assert set() < set(re.findall(r"(\w+) = ", " ".join(lines))) <= shown


def test_sql_that_is_not_listed_proves_nothing(monkeypatch):
    assert finding("select id from orders using sample 5", {}, tw.unique("id")).how == "data"
    query = "select id, lower(status) as status from orders"
    assert finding(query, {}, tw.unique("id")).how == "proof"
    # As if a later sqlglot gave a listed node a new argument.
    lower = lambda args: exp.Lower(this=args[0], locale="tr")  # noqa: E731
    monkeypatch.setitem(TablewrightDuckDB.Parser.FUNCTIONS, "LOWER", lower)
    monkeypatch.setitem(exp.Lower.arg_types, "locale", False)
    assert finding(f"{query} where true", {}, tw.unique("id")).how == "data"


def test_a_query_that_might_never_end_is_not_run():
    query = (
        "with recursive down as (select age from customers "
        "union all select age - 1 from down where age <> 0) select age from down"
    )
    assert "no counterexample was sought" in finding(query, {}, "age < 99").notes[0]


def test_a_true_claim_gets_no_counterexample():
    found = finding(
        "select md5(name) as digest from customers where name > ''", {}, "length(digest) = 32"
    )
    assert (found.how, found.notes) == (
        "data",
        ["no counterexample was found, so it may well be true"],
    )


def test_a_query_too_large_to_model_is_merely_unproved():
    steps = ["s0 as (select cases as n from cases)"]
    steps += [f"s{n + 1} as (select a.n + b.n as n from s{n} a, s{n} b)" for n in range(14)]
    query = f"with {', '.join(steps)} select n from s14"
    catalog = Catalog(None, DIALECTS["duckdb"])
    catalog.declare_table(TABLES[2])
    facts = Query(query, (catalog.facts("cases"),), {"n": "integer"})
    assert not Prover().proves(facts, Predicate("n is null or n <> 0.5"))
