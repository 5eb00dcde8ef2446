"""A check accepts every answer that a query allows, and no other that it can rule out."""

import math
import random
from decimal import Decimal

import pytest

import tablewright as tw
from tablewright.refresh import plan_cache
from tablewright.refresh.planning import planner
from tests.refresh.audit.planting import plant
from tests.refresh.helpers import load

ROWS = [(1, "a", 5, 1e20), (2, "a", 5, 1.0), (3, "a", 7, -1e20), (4, "b", 1, 0.1), (5, "b", 2, 0.2)]
RANKED = "select id, row_number() over (partition by g order by n) as nth from t"
# Each query with answers that it allows, and then answers that it does not.
ANSWERS = {
    "select id from t order by n desc limit 2": (
        [[3, 1], [3, 2]],
        [[1, 2], [3, 4], [3], [3, 1, 2], [3, 3]],
    ),
    "select id, n as m from t order by m limit 1 offset 2;": ([[(1, 5)], [(2, 5)]], [[(3, 7)]]),
    "(select id, n from t) union all select 9, 7 order by 2 desc limit 1": (
        [[(3, 7)], [(9, 7)]],
        [[(1, 5)]],
    ),
    "select g from t limit 3 -- any": ([["a", "b", "b"], ["a", "a", "a"]], [["b", "b", "b"]]),
    "select distinct on (g) id from t order by g, n": ([[1, 4], [2, 4]], [[1, 2], [1, 5], [3, 4]]),
    "select id from t qualify row_number() over (partition by g order by n) = 1": (
        [[1, 4], [2, 4]],
        [[1, 2], [2, 5], [1]],
    ),
    "select id, row_number() over (partition by g order by n) as r from t qualify r <= 1": (
        [[(1, 1), (4, 1)], [(2, 1), (4, 1)]],
        [[(2, 2), (4, 1)], [(3, 1), (4, 1)]],
    ),
    f"with r as ({RANKED}) select id from r where r.nth < 2": ([[1, 4], [2, 4]], [[1, 2], [3, 4]]),
    f"select * from ({RANKED}) where nth = 2": (
        [[(1, 2), (5, 2)], [(2, 2), (5, 2)]],
        [[(1, 1), (5, 2)], [(2, 2), (4, 2)]],
    ),
    "select id, row_number() over (order by n) from t": (
        [[(4, 1), (5, 2), (a, 3), (b, 4), (3, 5)] for a, b in ((1, 2), (2, 1))],
        [[(4, 1), (5, 2), (1, 3), (2, 3), (3, 5)], [(4, 2), (5, 1), (1, 3), (2, 4), (3, 5)]],
    ),
    "select id, rank() over (order by n rows unbounded preceding) from t where g = 'a'": (
        [[(1, 1), (2, 1), (3, 3)]],
        [[(1, 1), (2, 2), (3, 3)]],
    ),
    **{
        f"select g, {pick} from t group by all": (
            [[("a", 1), ("b", 4)], [("a", 2), ("b", 4)]],
            [[("a", 3), ("b", 4)], [("a", 2), ("b", 5)], [("a", 1)]],
        )
        for pick in ("arg_min(id, n)", "first(id order by n)", "last(id order by n desc)")
    },
    "select any_value(id) filter (where g = 'b') from t": ([[4], [5]], [[1], [None]]),
    "select g, mode(n) from t group by g": (
        [[("a", 5), ("b", 1)], [("a", 5), ("b", 2)]],
        [[("a", 7), ("b", 1)]],
    ),
    "select list(n) from t where g = 'a'": ([[([7, 5, 5],)], [([5, 7, 5],)]], [[([5, 7, 7],)]]),
    "select string_agg(id::text, '; ') from t where n = 5": ([["1; 2"], ["2; 1"]], [["1; 3"]]),
    "select g, round(sum(f), 2) as f from t group by g": (
        [[("a", 0.0), ("b", 0.3)], [("a", 1.0), ("b", 0.3)]],
        [[("a", 1.0), ("b", 0.31)], [("a", 1e15), ("b", 0.3)], [("a", 1.0), ("b", math.nan)]],
    ),
    "select avg(f), stddev(f) from t where g = 'b'": (
        [[(0.15, math.sqrt(0.005))]],
        [[(0.1501, math.sqrt(0.005))], [(0.15, 0.07)]],
    ),
    # The ties are inside, and do not matter.
    "with top as (from t order by n desc limit 3) select sum(id) from top": ([[6]], [[7]]),
    "select id from (select *, row_number() over (order by id) as r from t) where r = 2": (
        [[2]],
        [[1]],
    ),
    "select nullif(g, 'a'), 0 / (n - n) from t where n < 6": (
        [[(None, math.nan)] * 2 + [("b", math.nan)] * 2],
        [[(None, math.nan)] * 3 + [("b", math.nan)], [(None, math.nan)] * 2 + [("b", None)] * 2],
    ),
}
# The same, where the first answers are neither ruled out nor shown to be right.
UNDECIDED = {
    "with top as (from t order by n desc limit 2) select sum(id) + 0 * random() from top": (
        [[6.0]],
        [],
    ),
    "select id, lag(id) over (partition by g order by n) from t where id <> 3": (
        [[(1, 3), (2, None), (4, None), (5, 4)]],
        [[(1, None), (2, 1), (4, 5), (5, None)]],
    ),
    "select unnest(range(id)) from t where n = 5 qualify row_number() over () = 1": ([[0, 1]], []),
    "select id, random() from t where g = 'b'": ([[(4, 2.0), (5, 2.0)]], [[(4, 0.5), (6, 0.5)]]),
    "select * from (select g, any_value(id) from t group by g)": (
        [[("a", 9), ("b", 4)]],
        [[("a", 1), ("c", 4)]],
    ),
}


def verdict(store, query, answer):
    """What a check says of a table for which a faulty refresh computed `answer`."""
    rows = [row if isinstance(row, tuple) else (row,) for row in answer]
    with store.database.write() as tx:
        table = tx.table("d")
        literal, cast = tx.dialect.literal, tx.dialect.cast
        cells = (map(cast, map(literal, row), table.types.values()) for row in rows)
        tx.retire(table)
        tx.append(table, " union all ".join(f"select {', '.join(row)}" for row in cells))
    try:
        return "undecided" if store.check().unverified else "verified"
    except tw.StoreError as error:
        assert "d differs from its query" in str(error), query
        return "wrong"


@pytest.mark.parametrize("query", ANSWERS | UNDECIDED)
def test_each_answer_is_judged_without_the_operators(duckdb_url, monkeypatch, query):
    def unsupported(*_):
        raise planner.Unsupported("this test")

    monkeypatch.setattr(plan_cache, "_in_memory", {})
    monkeypatch.setattr(planner, "_operators", unsupported)
    with tw.open(duckdb_url) as store:
        load(store, "t", "id integer, g text, n integer, f double", *ROWS)
        store.refresh(tw.derived("d", query))
        allowed, wrong = (ANSWERS | UNDECIDED)[query]
        expected = ["verified" if query in ANSWERS else "undecided"] * len(allowed)
        found = [verdict(store, query, answer) for answer in allowed + wrong]
        assert found == expected + ["wrong"] * len(wrong)


@pytest.mark.parametrize(
    "measures",
    [
        "round(avg(cost), 2) as v, sum(cost) as total, count(*) as n",
        "round(quantile_cont(days, 0.95), 1) as v, round(median(days / 10), 1) as middle",
    ],
)
def test_a_last_bit_that_moves_a_rounded_figure_is_no_damage(store, measures):
    pick = random.Random(1).randrange
    stays = [(n // 6, Decimal(pick(9999)) / 100, pick(100)) for n in range(2400)]
    load(store, "t", "g integer, cost decimal(9,2), days integer", *stays)
    store.refresh(tw.derived("d", f"select g, {measures} from t group by g"))
    assert store.check().verified == ["d"]
    plant(store, "d", "update {} set c2 = c2 + 0.3 where c1 = 0")
    with pytest.raises(tw.StoreError, match="d differs from its query"):
        store.check()


def test_a_median_of_dates_leaves_the_other_ties_decidable(store):
    load(store, "t", "day date, n integer", ("2026-01-01", 1), ("2026-01-02", 2))
    query = "select any_value(n) as n, median(day) as day, median(n) as middle from t"
    store.refresh(tw.derived("d", query))
    plant(store, "d", "update {} set c1 = 3")
    with pytest.raises(tw.StoreError, match="d differs from its query"):
        store.check()
