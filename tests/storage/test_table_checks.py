"""Conditions as a table's `checks`: every commit keeps them, or is refused whole."""

import datetime as dt
import random
from collections import Counter
from decimal import Decimal

import pytest

import tablewright as tw
from tests.contracts.shop import ORDERS, ids, order


def refusal(write, *arguments, **options):
    with pytest.raises(tw.ContractError) as raised:
        write(*arguments, **options)
    return raised.value


def test_a_predicate_refuses_the_whole_write_and_counts_nulls(store):
    orders = store.table("orders", columns=ORDERS, key="id", checks=["amount >= 0", "id < 100"])
    orders.insert([order(1)])
    error = refusal(orders.insert, [order(2), order(3, amount=-77), order(4, amount=None)])
    assert "`amount >= 0` fails on 2 rows (it is NULL on 1" in str(error)
    assert "id < 100" not in str(error) and "77" not in str(error)
    assert ids(error.rows) == [3, 4]
    assert ids(orders.read()) == [1]


def test_declaring_a_check_reads_the_rows_already_there(store):
    store.table("orders", columns=ORDERS, key="id").insert([order(1, amount=-1), order(2)])
    error = refusal(store.table, "orders", checks=["amount >= 0"])
    assert ids(error.rows) == [1]
    store.table("orders").insert([order(3, amount=-1)])


def test_checks_are_kept_in_the_store(url):
    with tw.open(url) as store:
        store.table("orders", columns=ORDERS, checks="amount >= 0")
    with tw.open(url) as store:
        refusal(store.table("orders").insert, [order(1, amount=-1)])


def test_checks_apply_to_a_first_write_that_decides_the_columns(store):
    table = store.table("counts", checks=["n >= 0"])
    refusal(table.replace, [{"n": -1}])
    assert table.replace([{"n": 1}]).added == 1


def test_unique_sees_earlier_rows_and_takes_nulls_as_equal(store):
    orders = store.table("orders", columns=ORDERS, key="id", checks=tw.unique("customer", "note"))
    orders.insert([order(1, note="a"), order(2)])
    assert ids(refusal(orders.insert, [order(3, note="a")]).rows) == [1, 3]
    assert ids(refusal(orders.insert, [order(3)]).rows) == [2, 3]
    assert orders.upsert([order(1), order(2, note="a")]).changed == 2


def test_a_reference_guards_both_tables(store):
    customers = store.table("crm.customers", columns={"id": "bigint", "name": "text"}, key="id")
    customers.insert([{"id": 1, "name": "a"}, {"id": 2, "name": "b"}])
    orders = store.table("orders", columns=ORDERS, checks=tw.references("customer", customers))
    orders.insert([order(1), order(2, customer=None)])
    assert ids(refusal(orders.insert, [order(3, customer=9)]).rows) == [3]
    assert ids(refusal(customers.delete, "id = 1").rows) == [1]
    assert customers.upsert([{"id": 1, "name": "renamed"}]).changed == 1
    assert customers.delete("id = 2").removed == 1
    with store.transaction():
        orders.insert([order(3, customer=9)])
        customers.insert([{"id": 9, "name": "after its child"}])
    assert ids(orders.read()) == [1, 2, 3]


def test_a_table_may_refer_to_itself(store):
    orders = store.table(
        "orders", columns=ORDERS, key="id", checks=tw.references("customer", "orders")
    )
    orders.insert([order(1, customer=None), order(2, customer=1)])
    assert ids(refusal(orders.delete, "id = 1").rows) == [2]


@pytest.mark.parametrize(
    "rule",
    [
        "sum(amount) <= 10 and count(*) > 0",
        "count(note) + count(*) filter (where amount > 2) between 0 and 2 and sum(amount) > 0",
        "max(amount) between 1 and 7",
    ],
)
def test_overall_follows_the_table(store, rule):
    orders = store.table("orders", columns=ORDERS, key="id", checks=tw.overall(rule))
    orders.insert([order(1, amount=3), order(2, amount=2, note="x")])
    assert refusal(orders.insert, [order(3, amount=8)]).rows is None
    orders.upsert([order(1, amount=Decimal("0.01"))])
    orders.insert([order(3, amount=7)])
    refusal(orders.delete, "true")
    assert ids(orders.read()) == [1, 2, 3]


def test_running_sums_are_exact(store):
    big = Decimal("9" * 30 + ".000001")
    table = store.table("t", columns={"x": "decimal(38,6)"}, checks=tw.overall("sum(x) > 0"))
    table.insert([{"x": big}, {"x": Decimal("0.000001")}])
    table.delete("x > 1")
    refusal(table.insert, [{"x": Decimal("-0.000001")}])


def test_conserves_ties_two_tables_together(store):
    orders = store.table("orders", columns=ORDERS)
    totals = store.table(
        "totals",
        columns={"total": "decimal(12,2)"},
        checks=tw.conserves("sum(total)", orders, equals="sum(amount)"),
    )
    for amount in (5, 6):
        with store.transaction():
            orders.insert([order(amount, amount=amount)])
            totals.insert([{"total": amount}])
    refusal(orders.insert, [order(1)])
    refusal(totals.delete, "total = 5")
    orders.insert([order(1, amount=0)])


def test_no_drop_counts_keys_and_yields_once_to_force(store):
    orders = store.table("orders", columns=ORDERS, key="id", checks=[tw.no_drop("10%"), "id >= 0"])
    orders.replace([order(n) for n in range(20)])
    orders.replace([order(n, amount=2) for n in range(18)])
    error = refusal(orders.replace, [order(n) for n in range(100, 200)])
    assert "removes 18 of 18 rows" in str(error) and "force=True" in str(error)
    refusal(orders.replace, [order(-1)], force=True)
    orders.replace([order(1), order(2)], force=True)
    assert "no_drop(10%)" in repr(store.log())
    refusal(orders.delete, "id = 1")


def test_arrives_within_judges_only_a_first_arrival(store):
    def event(id, day):
        return [{"id": id, "at": dt.datetime(2020, 1, day)}]

    events = store.table(
        "events",
        columns={"id": "integer", "at": "timestamp"},
        key="id",
        checks=tw.arrives_within("at", "3 days"),
    )
    events.insert(event(1, 1) + event(2, 20))
    events.insert(event(3, 17))
    assert ids(refusal(events.insert, event(4, 16) + event(5, 25)).rows) == [4]
    events.upsert(event(1, 2))
    events.insert([{"id": 6, "at": dt.datetime(2999, 1, 1)}, {"id": 7, "at": None}])
    events.insert(event(8, 18))
    events.insert(event(4, 16), force=True)
    assert ids(events.read()) == [1, 2, 3, 4, 6, 7, 8]


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("amuont >= 0", "no column 'amuont'. Did you mean 'amount'"),
        ("amount >= ", "cannot be read"),
        ("amount => 0", ""),
        ("amount positive", "not understood"),
        ("amount", "must be true or false"),
        ("lenght(note) > 0", "lenght"),
        ("note > 5", ""),
        ("true; drop table orders", "one SQL statement"),
        ("true from orders", "one expression"),
        ("sum(amount) > 0", "tw.overall"),
        ("id in (select 1)", "tw.references"),
        ("random() < 1", "differs from one call"),
        (tw.overall("amount > 0"), "needs an aggregate"),
        (tw.unique("idd"), "no column 'idd'"),
        (tw.references("customer", "nowhere"), "no table 'nowhere'"),
        (tw.references("note", "orders"), "'note' is text, but 'id'"),
        (tw.references(["id", "customer"], "orders"), "to="),
        (tw.arrives_within("note", "1 day"), "not a time"),
    ],
)
def test_a_bad_condition_is_refused_at_definition_by_name(duckdb_url, condition, cause):
    with tw.open(duckdb_url) as store:
        with pytest.raises(tw.DefinitionError) as raised:
            store.table("orders", columns=ORDERS, key="id", checks=[condition])
        assert f"`{condition}`" in str(raised.value) and cause in str(raised.value)
        assert store.heads() == {}


@pytest.mark.parametrize(
    "declare",
    [
        lambda: tw.unique(),
        lambda: tw.unique("a", "A"),
        lambda: tw.no_drop("150%"),
        lambda: tw.no_drop(5),
        lambda: tw.arrives_within("at", "soon"),
        lambda: tw.references(["a", "b"], "t", to="a"),
        lambda: tw.Table("t", checks=[42]),
        lambda: tw.Table("t", checks=[tw.unique("a", keep_last="b")]),
        lambda: tw.derived("d", "select 1", ensures=[tw.no_drop("5%")]),
        lambda: tw.derived("d", "select 1", requires=["a > 0"]),
        lambda: tw.derived("d", "select 1", on_violation="ignore"),
        lambda: tw.derived("d", "select 1", max_quarantined=5),
    ],
)
def test_nonsense_is_refused_without_a_store(declare):
    with pytest.raises(tw.DefinitionError):
        declare()


def test_any_column_name_can_be_checked(store):
    long = "é" * 70
    columns = {
        "w": "integer",
        'a "b"': "integer",
        "valid_from": "integer",
        long: "integer",
        "x0": "text",
    }
    checks = [
        'w < "A ""b"""',
        f'"{long}" > valid_from',
        tw.unique("x0", "W"),
        tw.overall("sum(w) < 3"),
    ]
    table = store.table("odd", columns=columns, checks=checks)
    row = dict(zip(columns, [1, 2, 3, 4, "'; --"], strict=True))
    table.insert([row])
    assert refusal(table.insert, [row | {long: 5}]).rows.column_names == list(columns)
    refusal(table.insert, [row | {"x0": "other", long: 3}])


def test_checking_changes_agrees_with_checking_everything(store):
    rng = random.Random(3)
    parents = store.table("parents", columns={"id": "integer"})
    checks = [
        "amount is null or amount >= 0",
        tw.unique("id"),
        tw.references("customer", parents, to="id"),
        tw.overall("count(*) < 5 and coalesce(sum(amount), 0) < 9"),
    ]
    orders = store.table("orders", columns=ORDERS, checks=checks)
    state, outcomes = ([], []), Counter()
    for _ in range(60):
        known = [n for n in state[0] if rng.random() < 0.85] + [rng.randrange(3)]
        new = order(rng.choice([None, *range(7)]), rng.choice([None, 0, 1, 2]), rng.randint(-1, 5))
        rows = [row for row in state[1] if rng.random() < 0.8] + [new][: rng.randrange(4)]
        amounts = [row["amount"] for row in rows]
        valid = (
            min(amounts, default=0) >= 0
            and len({row["id"] for row in rows}) == len(rows) < 5
            and {row["customer"] for row in rows} <= {None, *known}
            and sum(amounts) < 9
        )
        try:
            with store.transaction():
                parents.replace([{"id": n} for n in known])
                orders.replace(rows)
            state, accepted = (known, rows), True
        except tw.ContractError:
            accepted = False
        assert accepted == valid
        outcomes[valid] += 1
    assert min(outcomes[True], outcomes[False]) > 10


@pytest.mark.parametrize(
    "check", ["day >= '2026-13-01'", "day < date '2026-02-30'", "n in ('1', 'two')"]
)
def test_a_mistyped_constant_is_refused_before_any_row(store, check):
    columns = {"day": "date", "n": "integer"}
    with pytest.raises(tw.DefinitionError, match="is not a valid") as raised:
        store.table("dated", columns=columns, checks=[check])
    assert check in str(raised.value)
    store.table("dated", columns=columns, checks=["day >= '2026-01-01' and n in ('1', '2')"])
