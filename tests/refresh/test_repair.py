"""The first refresh after an upgrade repairs what an earlier release got wrong, and says so."""

import pytest

import tablewright as tw
from tablewright.refresh import records
from tests.refresh.helpers import assert_equals_plain, load, rows

PAIRS = "g text, x integer"
totals = tw.derived("totals", "select g, sum(x) as total from t group by g")
largest = tw.derived("largest", "select max(total) as total from totals")


def from_earlier_release(store, *damage):
    """Mark every derived table as older, after running statements on the physical tables."""
    with store.database.write() as tx:
        for name, statement in damage:
            table = tx.table(name)
            state = table.state("operator_0")
            tx.session.execute(statement.format(rows=table.current, state=state))
        for record in records.load_all(tx):
            record.plan_format = 0
            records.save(tx, record)


def test_wrong_rows_are_repaired_and_counted_in_descendants_too(store):
    load(store, "t", PAIRS, ("a", 1), ("b", 2), ("c", 3))
    store.refresh(totals)
    from_earlier_release(store, ("totals", "update {rows} set c2 = 9 where c1 <> 'c'"))
    store.refresh(largest, upstream=False)
    from_earlier_release(store)
    assert "earlier release" in store.explain(totals)
    refresh = store.refresh()
    assert [(s.node, s.repaired, s.reason) for s in refresh] == [
        ("totals", 2, "Tablewright was upgraded"),
        ("largest", 1, "Tablewright was upgraded"),
    ]
    assert "repaired: 2 rows that an earlier release got wrong" in refresh.summary()
    assert store.log(1)[0].message == "Repair rows that an earlier release got wrong"
    assert rows(store, "largest") == [(3,)]
    assert {stage.strategy for stage in store.refresh()} == {"unchanged"}
    store.check()


@pytest.mark.parametrize("wrong", [0, 1])
def test_new_input_is_not_counted_as_a_repair(store, wrong):
    t = load(store, "t", PAIRS, ("a", 1), ("b", 2))
    store.refresh(totals)
    from_earlier_release(store, ("totals", f"update {{rows}} set c2 = c2 + {wrong} where c1 = 'a'"))
    t.insert([{"g": g, "x": 5} for g in "bcd"])
    assert store.refresh()[totals].repaired == wrong
    assert_equals_plain(store, totals, "t")


def test_empty_accumulators_are_filled_again(store):
    t = load(store, "t", PAIRS, ("a", 30_000))
    store.refresh(totals)
    from_earlier_release(store, ("totals", "delete from {state}"))
    version = store.version
    assert (store.refresh()[totals].repaired, store.version) == (0, version)
    t.insert([{"g": "a", "x": 5}])
    assert store.refresh()[totals].strategy == "incremental"
    assert rows(store, "totals") == [("a", 30_005)]


def test_an_empty_quarantine_is_made_again(store):
    node = tw.derived("d", "from t", requires={"t": tw.unique("g")}, on_violation="quarantine")
    t = load(store, "t", PAIRS, ("a", 1), ("b", 2))
    store.refresh(node)
    with store.database.read() as snap:
        [helper] = [record.node.name for record in records.load_all(snap) if record.helper]
    from_earlier_release(store, (helper, "delete from {state}"))
    store.refresh()
    with store.database.read() as snap:
        assert not records.load(snap, helper).is_from_earlier_release
    t.insert([{"g": "a", "x": 3}])
    assert store.refresh()[node].quarantined == 2
    assert rows(store, "d") == [("b", 2)]


def test_right_tables_get_no_new_version(store):
    queries = [
        "select g from t order by x limit 1",
        "select g, row_number() over (order by x) as n from t",
        "select sum(x / 3) as third from t",
        "select g, random() as draw from t",
        "select g, sum(x / 3) as third from t group by rollup (g)",
    ]
    t = load(store, "t", PAIRS, ("b", 1), ("c", 2))
    store.refresh(*(tw.derived(f"d{n}", query) for n, query in enumerate(queries)))
    t.insert([{"g": "a", "x": 1}])
    store.refresh()
    from_earlier_release(store, ("d4", "update {rows} set c2 = c2 * (1 + 4e-16)"))
    version = store.version
    assert not any(stage.repaired for stage in store.refresh())
    assert store.version == version


def test_a_tick_repairs_although_no_input_changed(url, tmp_path, monkeypatch):
    (tmp_path / "pipelines").mkdir()
    (tmp_path / "pipelines/totals.sql").write_text(totals.query)
    with tw.open(url) as store:
        load(store, "t", PAIRS, ("a", 1))
    with monkeypatch.context() as earlier:
        earlier.setattr("tablewright.pipelines.tick.table_refresh.PLAN_FORMAT", 0)
        tw.load(tmp_path, store=url).run(quiet=True)
    with tw.open(url) as store:
        from_earlier_release(store, ("totals", "update {rows} set c2 = 9"))
    tw.load(tmp_path, store=url).run(quiet=True)
    with tw.open(url) as store:
        assert rows(store, "totals") == [("a", 1)]
