"""Wrong rows, wrong state and false proofs are caught, and the repair in the message works."""

import datetime as dt
import json
import math
import time

import pytest

import tablewright as tw
from tablewright.cli import main
from tablewright.contracts.prover import Prover
from tablewright.refresh import plan_cache
from tablewright.refresh.planning import planner
from tests.refresh.audit.planting import assert_caught_and_repaired, plant
from tests.refresh.helpers import load, rows

COLUMNS = "id integer, g text, n integer, f double"
ROWS = [(1, "a", 5, 0.1), (2, "a", 5, 0.2), (3, "a", 7, 3), (4, "b", 1, math.nan), (5, None, 2, 1)]
TOTALS = "select g, sum(n) as n from t group by g"


@pytest.fixture
def t(store):
    return load(store, "t", COLUMNS, *ROWS, key="id")


def test_a_wrong_row_is_repaired_with_the_tables_that_read_it(store, t):
    store.refresh(tw.derived("d", TOTALS), tw.derived("top", "select sum(n) as n from d"))
    for statement in (
        "update {} set c2 = 99 where c1 is null",
        "insert into {} select * from {} where c1 = 'a'",
        "delete from {} where c1 = 'b'",
    ):
        plant(store, "d", statement)
        assert assert_caught_and_repaired(store, "d", "d differs from its query").verified
        assert rows(store, "top") == [(20,)]


def test_a_fault_of_the_planner_or_the_translator_is_caught(store, t, monkeypatch):
    monkeypatch.setattr(plan_cache, "_in_memory", {})
    parse = planner.parse_query
    monkeypatch.setattr(planner, "parse_query", lambda sql, how: parse(sql.replace(">", ">="), how))
    node = tw.derived("d", "select id from t where n > 5")
    with pytest.raises(tw.RefreshError, match="d differs from its query in 2 rows"):
        store.refresh(node, audit=True)
    assert "d" not in store.tables()


@pytest.mark.parametrize(
    ("query", "column"),
    [
        ("select g, sum(n) from t group by g having count(*) > 1", "total"),
        ("select max(f) from (select g, sum(f) as f from t where n > 1 group by g) q", "count"),
        ("select g, sum(f), arg_max(id, n), mode(n), stddev(n) from t group by g", "floattotal"),
        ("select max(id) from (select id from t order by n desc limit 2) q", "id"),
        ("select id from t qualify row_number() over (partition by g order by n) = 1", "rownumber"),
        ("select id, sum(f) over (partition by g) from t where g = 'a'", "sum"),
    ],
)
def test_wrong_missing_extra_and_empty_state(store, t, query, column):
    store.refresh(tw.derived("d", query))
    with store.database.read() as snap:
        columns = next(iter(snap.table("d").states.values()))
    column = next(name for name in columns if name.endswith(column))
    for statement in (
        f"update {{}} set {column} = {column} + 1",
        f"delete from {{}} where {column} = (select min({column}) from {{}})",
        "insert into {} select * from {} limit 1",
        "delete from {}",
    ):
        plant(store, "d", statement, state=0)
        assert assert_caught_and_repaired(store, "d", "its state|state of").verified == ["d"]


def test_a_wrong_row_behind_a_tie_is_caught_by_the_state(store, t):
    query = "with top as (select id from t order by n desc limit 2) select sum(id) from top"
    store.refresh(tw.derived("d", query))
    plant(store, "d", "update {} set c1 = 77")
    assert_caught_and_repaired(store, "d", "d differs from its state")


def test_a_quarantine_and_its_state_are_verified(store, t):
    requires = {"t": ["n < 7", tw.unique("g")]}
    store.refresh(tw.derived("d", TOTALS, requires=requires, on_violation="quarantine"))
    assert store.check().verified == ["d"]
    for statement, state in [
        ("delete from {} where c1 = 3", None),
        ("update {} set c5 = 'other'", None),
        ("update {} set n = n + 1", 0),
        ("delete from {}", 1),
    ]:
        plant(store, "t_quarantine_d", statement, state)
        assert_caught_and_repaired(store, "d", "t_quarantine_d")
        assert rows(store, "d") == [("b", 1), (None, 2)]


@pytest.mark.parametrize(
    "claim",
    [
        "n < 7",
        tw.unique("g"),
        tw.references("n", "u"),
        tw.conserves("sum(n)", "t", equals="sum(id)"),
    ],
)
def test_a_false_proof(store, monkeypatch, claim):
    t = load(store, "t", COLUMNS, (1, "a", 1, 0), key="id")
    load(store, "u", "n integer", (1,), key="n")
    with monkeypatch.context() as patch:
        patch.setattr(Prover, "proves", lambda *_, **__: True)
        node = tw.derived("d", "select g, n from t", ensures=[claim])
        assert store.refresh(node)["d"].postconditions[0].how == "proof"
        assert store.check().verified == ["d"]
        t.insert([{"id": 2, "g": "a", "n": 7, "f": 0}])
        with pytest.raises(tw.RefreshError, match=r"d breaks its contract.*Correct the input"):
            store.refresh(node, audit=True)
        store.refresh(node)
    with pytest.raises(tw.StoreError, match=r"d breaks its contract.*on d, `.*` fails"):
        store.check()
    t.delete("id = 2")
    store.refresh(node, strategy="full")
    assert store.check().verified == ["d"]


def test_a_wrong_running_total(store, t):
    store.refresh(tw.derived("d", "from t", requires={"t": [tw.overall("sum(n) < 99")]}))
    with store.database.write() as tx:
        record = tx.entry("derived/d")
        record["memory"]["totals"]["t: sum(n) < 99"][0][0] = "21"
        tx.set_entry("derived/d", record)
    assert assert_caught_and_repaired(store, "d", "wrong running total").verified == ["d"]


def test_a_semi_join_on_inequalities_with_nulls_raises_no_alarm(duckdb_url):
    with tw.open(duckdb_url) as store:
        values = [(n, n + 3, n, None if n % 2 else n) for n in range(40)]
        load(store, "t", "a integer, b integer, c integer, d integer", *values)
        on = "l.a < r.b and r.a < l.b and l.c + r.c > 5"
        store.refresh(tw.derived("d", f"select l.* from t l semi join t r on {on}"))
        assert [row[3] for row in rows(store, "d")] == [row[3] for row in values[2:]]
        assert store.check().verified == ["d"]


def test_a_table_is_compared_with_the_versions_and_the_time_that_it_read(store, t):
    clock = "select id, current_date as d, now() as t, age(timestamp '2000-01-01') as a from t"
    then = dt.datetime(2020, 2, 3, 4, tzinfo=dt.UTC)
    held = tw.derived("held", TOTALS, requires={"t": ["n > 0"]}, on_violation="hold")
    store.refresh(tw.derived("d", clock), tw.derived("behind", "from main.t"), held, now=then)
    t.upsert([{"id": 1, "g": "a", "n": -1, "f": None}])
    assert store.refresh(held)[held].held
    t.alter(rename={"f": "x"})
    assert sorted(store.check().verified) == ["behind", "d", "held"]
    plant(store, "d", "update {} set c2 = c2 + 1 where c1 = 1")
    with pytest.raises(tw.StoreError, match="d differs from its query in 2 rows"):
        store.check()


def test_infinite_and_ancient_dates_are_verified(store, t):
    day = "date '0001-01-01' - id"
    values = (
        f"'infinity'::date as a, {day} as b, ({day})::timestamp as c, ({day})::timestamptz as d"
    )
    store.refresh(tw.derived("d", f"select {values} from t"))
    assert store.check().verified == ["d"]


def test_what_cannot_be_verified_is_said(store, t, url, capsys):
    store.refresh(tw.derived("behind", TOTALS))
    t.delete("id = 1")
    time.sleep(0.01)
    store.prune(dt.timedelta(0))
    random = tw.derived("random", "select id, random() as r from t")
    function = tw.derived("function", lambda t: t, inputs=["t"])
    result = store.refresh(random, function, tw.derived("d", TOTALS), audit=True)
    assert "not verified: it differs from one run" in result[random].summary()
    assert result[function].unverified is result["d"].unverified is None

    assert main(["verify", "--store", url, "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    assert said["verified"] == ["d"]
    assert "pruned" in said["unverified"]["behind"] and "audit" in said["unverified"]["function"]
    assert "random()" in said["unverified"]["random"]
    plant(store, "d", "update {} set c2 = 0")
    assert main(["verify", "--store", url]) == 1
    assert "`tablewright refresh d --strategy full`" in capsys.readouterr().err


@pytest.mark.parametrize("partition_by", ["g", ()])
def test_an_audit_does_not_overwrite_a_function_s_table(store, t, partition_by):
    node = tw.derived("d", lambda t: t, inputs=["t"], partition_by=partition_by)
    store.refresh(node)
    assert store.refresh(node, audit=True)[node].strategy == "unchanged"
    plant(store, "d", "update {} set c3 = 0 where c1 = 1")
    with pytest.raises(tw.RefreshError, match="d differs from what its function now gives in 2"):
        store.refresh(node, audit=True)
    assert rows(store, "d")[0][2] == 0
    store.refresh(node, strategy="full", audit=True)
    assert rows(store, "d")[0][2] == 5


def test_the_refresh_after_a_failed_audit_does_not_build_on_the_damage(store, t):
    store.refresh(tw.derived("d", TOTALS), tw.derived("top", "select sum(n) as n from d"))
    plant(store, "d", "update {} set x3_total = 99 where x1_g = 'b'", state=0)
    t.insert([{"id": 6, "g": "b", "n": 1, "f": 0}])
    with pytest.raises(tw.RefreshError, match="audit failed"):
        store.refresh(audit=True)
    assert [stage.reason for stage in store.refresh()] == ["after a failed audit"] * 2
    assert rows(store, "top") == [(21,)]
    assert store.check().verified == ["d", "top"]
    t.delete("id = 6")
    assert [stage.strategy for stage in store.refresh()] == ["incremental"] * 2


def test_a_lost_row_that_a_recompute_put_back_leaves_no_lasting_alarm(store, t):
    store.refresh(tw.derived("d", "select id from t"))
    plant(store, "d", "delete from {} where c1 = 1")
    t.delete("id = 1")
    assert "maintaining failed" in store.refresh()["d"].reason
    assert store.check().verified == ["d"]

    plant(store, "d", "delete from {} where c1 = 2")
    store.refresh(tw.derived("d", "select id from t where id > 0"))
    with pytest.raises(tw.StoreError, match="run `tablewright refresh d --strategy full`"):
        store.check()
    store.refresh("d", strategy="full")
    assert store.check().verified == ["d"]
