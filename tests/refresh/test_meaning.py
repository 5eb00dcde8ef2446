"""A query means what it does in DuckDB, on both engines, or is refused by name."""

import datetime as dt
import random
from decimal import Decimal

import pytest

import tablewright as tw
from tests.refresh.helpers import assert_equals_plain, load

COLUMNS = (
    "i integer, j bigint, m decimal(9,3), f double, r real, s text, d date, ts timestamp, b boolean"
)
ROWS = [
    (*row[:2], Decimal(row[2]), *row[3:6], dt.date.fromisoformat(row[6]), moment(row[7]), row[8])
    for moment in [dt.datetime.fromisoformat]
    for row in [
        (7, 2, "2.500", 2.5, 0.5, "Straße_1", "2024-01-31", "2024-02-29 23:59:01.5", True),
        (-7, 0, "-0.125", -0.5, 1.5, " a\\b ", "2020-12-31", "1969-12-31 01:02:03", False),
        (0, 0, "0.000", 0.125, 0.25, "ΟΔΟΣ", "2021-01-03", "2021-01-04", True),
        (25, -3, "1234.567", 3.5, 2.0, "", "1999-03-01", "2000-01-01 12:00", None),
        (7, 5, "1.005", 1e15, 8.0, "apple", "2024-01-31", "2024-01-01", False),
    ]
] + [(None,) * 9]
EXPRESSIONS = """
    i / j; i / 2; m / j; f / i; r / 2; i // 2; i % 3; -i; i * m; m * m + 1; r * 2.5; i + f
    1e3 * i; round(f); round(f, 2); round(m, 2); round(i, -1); round(m); floor(m); ceil(f)
    floor(i); trunc(m); f::bigint; m::integer; f::decimal(18,2); i::boolean; b::integer; m::text
    b::text; d::text; ts::text; '12'::integer + i; ts::date; abs(m); sign(f); sqrt(f); ln(f)
    log(f); power(i, 2); exp(r); r = 0.25; r::double; r * 0.2 = 0.1; isnan(i / j); isinf(i / j)
    isfinite(i / j); nullif(i, 7); coalesce(i, m); greatest(i, j); least(s, 'B'); if(b, i, f)
    case i when 7 then 'a' else s end; i in (0, 7, null); i between j and 7; s < 'a'; 'B' < 'a'
    i is distinct from j; s is not distinct from s; not b; b is true; (i is not null) = b
    upper(s); lower(s); length(s); trim(s); ltrim(s, ' a'); s || i; concat(s, i, m)
    concat_ws('-', s, i); substr(s, 2); substr(s, -3, 2); substr(s, 0, 2); substr(s, 3, -2)
    left(s, -1); substr(s, -20, 3); right(s, 2); replace(s, 'a', 'b'); strpos(s, 'a')
    contains(s, '_'); md5(s); starts_with(s, 'S'); ends_with(s, 'e'); split_part(s, '_', 2)
    s like '%\\b%'; s not like 'a_p%'; s like '%!_1' escape '!'; s ilike 'οδοσ'; d + 1
    d - date '2020-01-01'; d + interval 1 month; ts - interval '90' minute; d + interval (i) day
    year(d); quarter(d); week(d); isoyear(d); dayofweek(d); isodow(d); dayofyear(d)
    extract(second from ts); date_part('hour', ts); epoch(ts); d < '2021-01-01'
    date_trunc('week', d); date_trunc('month', ts); date_diff('month', d, ts)
    date_diff('day', d, ts); date_diff('year', d, ts); date_diff('hour', ts, d)
    time_bucket(interval 2 day, ts); null; 'it''s'; strftime(ts, '%G-W%V %H:%M "%d"')
    make_date(2024, 2, 29); ts::timestamptz; ts - d::timestamp
    log10(m); s || e'\\t\\\\'
"""
AGGREGATES = """
    avg(i); avg(m); sum(b); sum(r); sum(distinct i); avg(distinct m); count(distinct s)
    count_if(b); min(s); max(s); min(b); max(d); bool_and(b); bool_or(b); median(i)
    quantile_cont(f, 0.25); quantile_disc(s, 0.5); percentile_cont(0.3) within group (order by i)
    stddev(i); var_pop(m); string_agg(s, '|' order by s)
    string_agg(distinct s, '|' order by s desc); list(i order by i); arg_max(s, f); arg_min(s, m)
    first(s order by f); sum(i) filter (where b); count(*) filter (where b); median(m)
    median(d); median(s); mode(j > 0); corr(i, j)::real; regr_slope(i, j); regr_intercept(i, j)
"""
MAINTAINED = [
    "select * exclude (f, r) replace (i + 1 as i) from t",
    "select i + 1 as next, next * 2 as twice from t where twice > 2",
    "select i % 2 as i, count(*) from t group by i",
    "select b, sum(i) as i from t group by all having i > 0",
    "select b, sum(i), count(*) from t group by 1 order by sum(j)",
    "select 'all' as label, count(*) from t group by 1",
    "select distinct on (i) i, s from t order by i, j desc",
    "select * from (select i, s from t) a full join (select j as i, d from t) b using (i)",
    "select * from (select i, s from t) natural join (select i, d from t)",
    "select a.i, b.i as k, c.s from t a, t b right join t c on b.i = c.j where a.j = c.j",
    "select a.i, c.s from t a left join (t b join t c on b.i = c.i) on a.j = b.j",
    "select x, label from t u(x) join (values (7, 'seven'), (0, 'none')) v(n, label) on n = x",
    "select i, s from t union all by name select s, d from t",
    "select i from t union select m from t order by 1 desc limit 2",
    "select i from t union all select null",
    "select s from t order by s desc limit 2",
    "select i, s from t order by all limit 3 offset 1",
    "select s, sum(i) over w as run from t window w as (order by s)",
    "select b, rank() over (order by sum(i) desc) as place from t group by b",
    "select s from t qualify dense_rank() over (partition by b order by s) = 1 order by s limit 2",
    "select i, (select sum(f) from t u where u.i <= t.i and u.f < 9) as below from t",
    "select i from t where f >= (select avg(f) from t u where u.i = t.i)",
    "select i, (select count(*) + 1 from t u where u.i = t.j) as n from t",
    "select b, count(*) from t group by b having count(*) > (select min(j) from t u where b = t.b)",
    "select count_if(s = 'apple') as lower, count_if(s = 'Apple') as upper from t",
    "select s, sum(f / 3) over (partition by b) as share from t where f < 9",
    "with t as (select i from t where i > 0), u(k) as (from t) select * from t join u on i = k",
    'select t.i as "select", s as "Ünï ""q""" from t -- a comment\n;',
    "select 1 as one",
    "select i, n from t join generate_series(1, 9) g(n) on n = i",
    "select range, count(i) from range(8) left join t on i = range group by all",
    "select n, i from range(7, -7, -7) g(n) left join t on i = n",
    "with spine as (select unnest(range(date '2021-01-01', date '2021-01-04', interval 1 day)) "
    "as day) select day, count(d) from spine left join t on d = day group by day",
    "select b, corr(i, j) is null as lacking from t group by all",
]
RECOMPUTED = {
    "select s from (select s from t order by f desc) limit 2": "ORDER BY of a subquery",
    "with o as (select s from t order by f) select list(s) as l from o": "ORDER BY of a subquery",
    "select s, row_number() over () n from (from t order by f limit 3)": "ORDER BY of a subquery",
    "select b, i, count(*) as n, avg(f / 3) as mean from t group by rollup (b, i)": "ROLLUP",
    "select s, n from t, generate_series(1, j) g(n)": "LATERAL",
    "select i, upper(part) as p from t, unnest(string_split(s, '_')) u(part)": "LATERAL",
    "select s, grouping(s, b) + 1 as level from t group by cube (s, b)": "CUBE",
    "select unnest([i, j]) as n, unnest(string_split(s, '_')) as part from t": "unnest",
    "with recursive n(k) as (select min(i) from t union all select k + 9 from n where k < 20) "
    "select * from n": "recursive",
    "select i, k from t, lateral (select max(j) as k from t u where u.i = t.i) l": "LATERAL",
    "select a.i from t a left join t b on b.i = (select max(j) + 2 from t) "
    "qualify row_number() over (partition by a.i) = 1": "subquery",
}


def each(text):
    return [part.strip() for line in text.strip().split("\n") for part in line.split("; ")]


def follow(store, queries):
    """Compute the queries, change the table, and give the second refresh. Both must be right."""
    nodes = [tw.derived(f"d{number}", sql) for number, sql in enumerate(queries)]
    for content in (ROWS[:4], ROWS[1:], ROWS):
        load(store, "t", COLUMNS, *content)
        result = store.refresh(*nodes, audit=True)
        for node in nodes:
            assert_equals_plain(store, node, "t")
    return result


def test_expressions(store):
    listed = each(EXPRESSIONS)
    groups = [listed[start : start + 5] for start in range(0, len(listed), 5)]
    result = follow(store, [f"select {', '.join(group)} from t" for group in groups])
    assert {stage.strategy for stage in result} == {"incremental"}


def test_aggregates(store):
    listed = each(AGGREGATES)
    groups = [listed[start : start + 4] for start in range(0, len(listed), 4)]
    result = follow(store, [f"select j > 0, {', '.join(g)} from t group by 1" for g in groups])
    assert {stage.strategy for stage in result} == {"incremental"}


def test_duckdbs_shorthands_are_maintained(store):
    result = follow(store, MAINTAINED)
    assert [
        sql for sql, stage in zip(MAINTAINED, result, strict=True) if stage.strategy == "full"
    ] == []


def test_the_rest_is_recomputed_and_says_why(store):
    for stage, reason in zip(follow(store, RECOMPUTED), RECOMPUTED.values(), strict=True):
        assert stage.strategy == "full"
        assert reason in stage.report.reason


ONLY_DUCKDB = {
    "select try_cast(f as integer) as n from t": "try_cast",
    "select regexp_extract_all(s, '[a-z]') as n from t": "regexp_extract_all",
    "select r::text as n from t": "real into text",
    "select f % 2 as n from t": "remainder",
    "select quantile_cont(m, 0.3) as n from t": "quantile_cont",
    "select geomean(j) as n from t where j > 0": "geomean",
    "select list_transform([i, j], lambda x: x + 1) as n from t": "list_transform",
    "select count(*) as n from t group by if(b, 'a', 'A') collate nocase": "COLLATE",
    "select jaro_winkler_similarity(s, 'APPLE') as n from t": "jaro_winkler_similarity",
    "select date_add(d, 3) as n, floor(log2(f * 4)) as bits from t": "log2",
    "select date_trunc(if(b, 'year', 'day'), ts) as n from t": "date_trunc",
    "select * from (select i, j from t) unpivot (v for k in (i, j))": "PIVOT",
    "select max(columns('^[ij]$')) from t": "COLUMNS",
    "select f, rank(order by i) over (order by f rows 2 preceding) as n from t": "ORDER BY inside",
    "select * from histogram_values(t, i, bin_count := 2)": "histogram_values",
    "select a.i, b.j from t a asof join t b on a.f >= b.m": "ASOF",
}


def test_what_only_duckdb_has_works_there(duckdb_url):
    with tw.open(duckdb_url) as store:
        follow(store, ONLY_DUCKDB)


def test_what_only_duckdb_has_is_refused_by_name_on_postgres(postgres_url):
    with tw.open(postgres_url) as store:
        load(store, "t", COLUMNS, *ROWS)
        for sql, name in ONLY_DUCKDB.items():
            with pytest.raises(tw.DefinitionError, match=f"(?is)^odd: .*{name}.*PostgreSQL"):
                store.refresh(tw.derived("odd", sql))


def test_a_range_join_with_a_third_condition_keeps_its_nulls(store):
    on = "l.a < r.b and r.a < l.b and l.c + r.c > 5"
    node = tw.derived("d", f"select l.id, r.id as other from l left join r on {on}")
    for seed in range(5):
        choices = random.Random(seed).choices
        for name in "lr" if seed == 0 else "r":
            values = [choices([None, *range(8)], k=4) for _ in range(30 if name == "l" else 12)]
            load(store, name, "id integer, a integer, b integer, c integer", *values)
        assert "failed" not in store.refresh(node)[node].reason
        assert_equals_plain(store, node, "l", "r")
