"""Ranks, and the types and values of sums."""

import pyarrow as pa
import pytest

import tablewright as tw
from tests.refresh.helpers import load, rows

RANKS = {
    "rank": [1, 1, 3, 4, 5],
    "dense_rank": [1, 1, 2, 3, 4],
    "percent_rank": [0, 0, 0.5, 0.75, 1],
    "cume_dist": [0.4, 0.4, 0.6, 0.8, 1],
}


@pytest.mark.parametrize(
    "frame", ["rows unbounded preceding", "rows between 1 preceding and 1 following exclude ties"]
)
def test_ranks_keep_their_ties_whatever_the_frame(store, frame):
    calls = ", ".join(f"{name}() over w as {name}_" for name in RANKS)
    query = f"select id, {calls}, count(*) over w as k from t window w as (order by n {frame})"
    t = load(store, "t", "id integer, n integer", (1, 5), (2, 5), (3, 7), (4, 8))
    store.refresh(tw.derived("d", query))
    t.insert([{"id": 5, "n": 9}])
    for strategy in ("incremental", "full"):
        assert store.refresh(strategy=strategy)["d"].strategy == strategy
        for result in (store.table("d").read(), store.sql(query)):
            assert {n: result.sort_by("id")[f"{n}_"].to_pylist() for n in RANKS} == RANKS


def test_a_sum_of_integers_is_a_bigint_unless_more_is_asked_for(store):
    load(store, "t", "x integer, h hugeint, m decimal(9,0)", (1, 10**30, 1), (2, 1, 1))
    narrow = "sum(x) a, count_if(x > 1) b, SUM(x) + 1 c, sum(sum(x)) over () d, sum(x > 1) e"
    wide = "sum(h) f, sum(x)::hugeint g, sum(x::hugeint) i, max(h) j, sum(m) k"
    query = f"select {narrow}, {wide} from t"
    store.refresh(tw.derived("d", query))
    store.table("t").insert([{"x": 4, "h": 1, "m": 1}])
    assert store.refresh()["d"].strategy == "incremental"
    for result in (store.table("d").read(), store.sql(query)):
        assert result.schema.types == [pa.int64()] * 5 + [pa.decimal128(38, 0)] * 5
        assert [*result.to_pylist()[0].values()][:6] == [7, 2, 8, 7, 2, 10**30 + 2]
    share = store.sql("select sum(x > 1) + 1 as n from t").to_pandas().n * 0.5
    assert share.tolist() == [1.5]


@pytest.mark.parametrize("query", ["select sum(x) n from t", "select sum(x) + 0 as n from t"])
def test_a_sum_that_overflows_says_to_cast(store, query):
    t = load(store, "t", "x bigint", (2**62,))
    store.refresh(tw.derived("d", query))
    t.insert([{"x": 2**62}])
    for call in (store.refresh, lambda: store.sql(query)):
        with pytest.raises(tw.Error, match=r"cast it: sum\(x\)::hugeint"):
            call()
    assert rows(store, "d") == [(2**62,)]
    store.refresh(tw.derived("d", query.replace("sum(x)", "sum(x)::hugeint")))
    assert rows(store, "d") == [(2**63,)]


def test_fsum_keeps_its_last_digits(duckdb_url):
    with tw.open(duckdb_url) as store:
        t = load(store, "t", "x double", (2.0**53,), (1.0,), (1.0,))
        store.refresh(tw.derived("d", "select fsum(x) as total from t"))
        t.insert([{"x": 1.0}, {"x": 1.0}])
        store.refresh()
        assert rows(store, "d") == [(2**53 + 4,)]
