"""A query that the engine can run gives its rows, whatever goes wrong in its plan."""

import datetime as dt

import pytest

import tablewright as tw
from tablewright.refresh.operators.aggregate import Aggregate
from tablewright.refresh.planning.queries import QueryPlanner
from tests.refresh.helpers import assert_equals_plain, load, rows

PAIRS = "g integer, x integer"
totals = tw.derived("totals", "select g, sum(x) as total from t group by g")


def break_method(monkeypatch, cls, name, fault):
    """Make a method give bad SQL, or raise. Return the list of its calls."""
    calls = []

    def broken(*arguments, **keywords):
        calls.append(name)
        if isinstance(fault, Exception):
            raise fault
        return fault

    monkeypatch.setattr(cls, name, broken)
    return calls


def add(store, node, x, **options):
    store.table("t").insert([{"g": 1, "x": x}])
    stage = store.refresh(node, **options)[node]
    assert_equals_plain(store, node, "t")
    return stage


@pytest.mark.parametrize("fault", [KeyError("x"), RecursionError()])
def test_an_exception_in_the_planner_means_a_recompute(store, monkeypatch, fault):
    # Plans are cached by their text, so each case needs its own.
    node = tw.derived("d", f"{totals.query} -- {type(fault).__name__}")
    load(store, "t", PAIRS)
    calls = break_method(monkeypatch, QueryPlanner, "plan", fault)
    first, second = add(store, node, 1), add(store, node, 2)
    for said in (first.reason, str(first), second.reason, store.explain(node)):
        assert "KeyError" in said or "too deeply" in said
    assert len(calls) == 1


@pytest.mark.parametrize("fault", ["select no_such_column", TypeError()])
def test_operators_that_cannot_compute_are_tried_once(url, monkeypatch, fault):
    calls = break_method(monkeypatch, Aggregate, "computed", fault)
    for x in (1, 2, 3):
        with tw.open(url) as store:
            store.table("t", columns={"g": "integer", "x": "integer"})
            stage = add(store, totals, x)
            assert "the planner's SQL failed" in stage.reason
            assert "the planner's SQL failed" in store.explain("totals")
    assert len(calls) == 1
    monkeypatch.undo()
    with tw.open(url) as store:
        store.check()
        assert add(store, totals, 4, strategy="full").reason == "asked for"
        assert add(store, totals, 5).strategy == "incremental"


def test_maintaining_is_given_up_when_it_fails_twice_running(store, monkeypatch):
    load(store, "t", PAIRS, (1, 1))
    store.refresh(totals)
    with monkeypatch.context() as patch:
        break_method(patch, Aggregate, "changes", "select no_such_column")
        assert add(store, totals, 2).reason.startswith("maintaining failed")
        assert "maintaining failed" in store.explain(totals)
    assert add(store, totals, 3).strategy == "incremental"
    assert "failed" not in store.explain(totals)
    calls = break_method(monkeypatch, Aggregate, "changes", "select no_such_column")
    assert all("maintaining failed" in add(store, totals, x).reason for x in range(4))
    assert len(calls) == 2


def test_a_quarantines_query_falls_back_too(store, monkeypatch):
    load(store, "t", PAIRS, (1, 1), (2, 5), (2, 6))
    node = tw.derived("d", "from t", requires={"t": tw.unique("g")}, on_violation="quarantine")
    calls = break_method(monkeypatch, Aggregate, "computed", "select no_such_column")
    assert store.refresh(node)[node].quarantined == 2
    assert rows(store, "d") == [(1, 1)]
    assert calls


def test_a_query_that_really_fails_gives_its_own_error_and_stays_maintained(store):
    node = tw.derived("d", "select g, sum(10 // x) as n from t group by g")
    t = load(store, "t", PAIRS, (1, 1))
    store.refresh(node)
    t.insert([{"g": 1, "x": 0}])
    for _ in range(2):
        with pytest.raises(tw.RefreshError, match=r"keeps its rows.*division by zero"):
            store.refresh(node)
    t.delete("x = 0")
    assert add(store, node, 5).strategy == "incremental"


@pytest.mark.parametrize("method", ["computed", "changes"])
def test_a_lock_timeout_is_not_retried(store, monkeypatch, method):
    load(store, "t", PAIRS, (1, 1))
    store.refresh(totals)
    calls = break_method(monkeypatch, Aggregate, method, tw.LockError("held"))
    with pytest.raises(tw.LockError):
        add(store, totals, 2, strategy="full" if method == "computed" else "auto")
    assert len(calls) == 1


def test_in_a_callers_transaction_the_error_gives_the_way_out(store, monkeypatch):
    load(store, "t", PAIRS, (1, 1))
    break_method(monkeypatch, Aggregate, "computed", "select no_such_column")
    with pytest.raises(tw.RefreshError, match="outside a transaction"), store.transaction():
        store.refresh(totals)
    assert list(store.heads()) == ["t"]


@pytest.mark.parametrize(
    "query",
    [
        "select g from t group by g having exists (select 1 from t u where u.x > max(t.g) + 2)",
        "select x, (select u.x from t u where u.x > t.x order by all limit 1) as next from t",
        "select x from t where row(g, x) in (select x, g from t)",
        "pivot t using sum(x) as total group by g",
        "select x, x in (select nullif(u.x, 4) + t.g from t u) as found from t",
        "values (1, 'a'), (2, 'b')",
    ],
)
def test_unusual_queries(store, query):
    node = tw.derived("d", query)
    load(store, "t", PAIRS, (1, 2), (2, 1), (3, 5))
    for x in (1, 4):
        assert "failed" not in add(store, node, x).reason


def test_a_query_that_only_duckdbs_parser_reads(duckdb_url):
    deep = "(" * 400 + "lab.t.x" + ")" * 400
    node = tw.derived(
        "d",
        f"""with ü as (from LAB . "t") -- lab.t; now()
        select {deep} as x, u.g, 'lab.t' as said, year(current_date) as y
        from lab.t, u: lab.t, ü;""",
    )
    with tw.open(duckdb_url) as store:
        load(store, "lab.t", PAIRS, (1, 2))
        for year in (2001, 2002):
            stage = store.refresh(node, now=dt.datetime(year, 1, 1, tzinfo=dt.UTC))[node]
            assert rows(store, "d") == [(2, 1, "lab.t", year)]
        assert "too deeply" in stage.not_maintained


@pytest.mark.parametrize(
    "query",
    [
        "select 1 as one from t group by null",
        "select avg(timestamp '2020-01-01') as middle from t",
        "select t.x from t join t u on t.x > u.x, t v join t w on t.g + v.x = w.x",
        "select t.x from t full join t u on t.x = (select min(x) from t)",
    ],
)
def test_what_only_postgres_cannot_run_is_said_to_be_that(postgres_url, query):
    with tw.open(postgres_url) as store:
        load(store, "t", PAIRS, (1, 2))
        with pytest.raises(tw.RefreshError, match=r"cannot be run on PostgreSQL.*a DuckDB store"):
            store.refresh(tw.derived("d", query))
