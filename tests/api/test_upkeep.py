"""Purge, backup, copy and drop: what acts on a store as a whole."""

from pathlib import Path

import psycopg
import pytest

import tablewright as tw
from tests.api.helpers import bag, pairs, rows_of, simple

MARKER = "QUARTZWOLF"


def visits(store, **keywords):
    columns = {"id": "int", "patient": "text", "n": "int"}
    return store.table("private.visits", columns=columns, key="id", **keywords)


def visit(*rows):
    return [dict(zip(("id", "patient", "n"), row, strict=True)) for row in rows]


def stored_bytes(store):
    store.close()
    if not store.location.is_postgres:
        files = store.location.path.parent.rglob("*")
        return b"".join(file.read_bytes() for file in files if file.is_file())
    with psycopg.connect(store.location.url, autocommit=True) as connection:
        connection.execute("checkpoint")
        paths = connection.execute(
            "select current_setting('data_directory') || '/' || pg_relation_filepath(oid) "
            "from pg_class where pg_relation_filepath(oid) is not null and relpersistence = 'p'"
        )
        return b"".join(Path(path).read_bytes() for (path,) in paths)


@pytest.mark.parametrize("corrections", [False, True])
def test_purge_reaches_history_releases_descendants_and_the_files(store, corrections):
    t = visits(store, corrections=corrections)
    totals = tw.derived("totals", "select patient, sum(n) n from private.visits group by all")
    clean = tw.derived(
        "clean",
        "select * from private.visits",
        requires={"private.visits": ["n >= 0"]},
        on_violation="quarantine",
    )
    filler = [(i, MARKER, 0) for i in range(10, 300)]
    t.replace(
        visit((1, MARKER + " typo", 1), (2, "stays", 2), (3, MARKER, 3), (4, MARKER, -1), *filler)
    )
    store.refresh(totals, clean)
    store.release("paper")
    t.upsert(visit((1, MARKER, 1), (3, "reassigned", 3)))
    store.refresh(totals, clean)
    assert MARKER.encode() in stored_bytes(store)

    result = t.purge("patient = ?", [MARKER])

    assert (result.rows, result.amended) == (294, ("paper",))
    assert rows_of(t.read()) == [(2, "stays", 2), (3, "reassigned", 3)]
    assert rows_of(t.read(release="paper")) == [(2, "stays", 2)]
    assert rows_of(store.table("totals").read(release="paper")) == [("stays", 2)]
    assert rows_of(store.table("clean").read(release="paper")) == [(2, "stays", 2)]
    assert any("purged 294" in remark for commit in store.log() for remark in commit.remarks)
    assert MARKER.encode() not in stored_bytes(store)
    t.upsert(visit((2, "stays", 5)))
    store.refresh(totals, clean, audit=True)
    assert rows_of(store.table("totals").read()) == [("reassigned", 3), ("stays", 5)]
    store.check()


def test_purge_finds_rows_stored_under_a_former_type(store):
    t = store.table("t", columns={"id": "text", "value": "double"}, key="id")
    t.replace(pairs(("K1", 1), ("6.6", 2), ("7", 3), ("8", 4)))
    t.keep("value > 2")
    t.alter(types={"id": "integer", "amount": "text"}, rename={"value": "amount"})
    assert t.purge("id = 7").rows == 2
    assert t.purge("amount = '1'").rows == 1
    assert rows_of(t.read(version=1)) == [("6.6", 2), ("8", 4)]


def test_a_corrected_table_quotes_no_condition_and_can_be_dropped_until_corrected(store):
    t = visits(store, corrections=True)
    t.replace(visit((1, "a", 1)))
    with pytest.raises(tw.DefinitionError, match="single quotes") as refused:
        t.purge(f'patient = "{MARKER}"')
    assert MARKER not in str(refused.value) and refused.value.__context__ is None
    store.drop(t)
    assert store.tables() == []
    filled(store)
    with pytest.raises(tw.DefinitionError, match="corrections on record"):
        store.drop(t)


def filled(store):
    t = visits(store, corrections=True, checks=["n >= 0"])
    totals = tw.derived("totals", "select patient, sum(n) n from private.visits group by all")
    t.replace(visit((1, "a", 1), (2, "b", 2)))
    store.refresh(totals)
    store.release("first")
    corrections = store.corrections(t)
    proposal = corrections.propose(
        {"id": 1}, "n", prior=1, value=9, evidence_type="chart_review", evidence_ref="x", by="a"
    )
    corrections.decide(proposal.id, "accept", by="b", reason="seen")
    t.alter(add={"note": "text"})
    t.delete("id = 2")
    store.refresh(totals)
    return totals


def assert_equal_and_working(original, copy, totals):
    assert (copy.log(), copy.releases()) == (original.log(), original.releases())
    assert copy.tables() == original.tables()
    for name in original.tables():
        for version in range(original.version + 1):
            ours, theirs = (s.table(name).read(version=version) for s in (original, copy))
            assert (ours.schema, bag(ours)) == (theirs.schema, bag(theirs))
    t = copy.table("private.visits")
    t.insert([{"id": 3, "patient": "a", "n": 1, "note": None}])
    assert copy.refresh(totals, strategy="incremental")["totals"].report.strategy == "incremental"
    assert rows_of(copy.table("totals").read()) == [("a", 10)]
    with pytest.raises(tw.ContractError):
        t.insert([{"id": 4, "patient": "a", "n": -1, "note": None}])
    copy.check()


def test_a_backup_is_a_working_store(store, tmp_path):
    totals = filled(store)
    path = store.backup(tmp_path / "backups" / "monday.duckdb")
    with pytest.raises(tw.StoreError, match="new file"):
        store.backup(path)
    with tw.open(path) as copy:
        assert_equal_and_working(store, copy, totals)


def test_a_store_moves_between_engines(store, duckdb_url, postgres_url):
    totals = filled(store)
    other = duckdb_url if store.location.is_postgres else postgres_url
    store.copy_to(other)
    with pytest.raises(tw.StoreError, match="already has tables"):
        store.copy_to(other)
    with tw.open(other) as copy:
        assert_equal_and_working(store, copy, totals)


def test_drop_refuses_what_is_still_needed(store):
    simple(store, "cited").replace(pairs((1, 1)))
    store.release("paper")
    simple(store).replace(pairs((1, 1)))
    required = {"requires": {"t": ["value > 0"]}, "on_violation": "quarantine"}
    store.refresh(tw.derived("d", "select count(*) n from t", **required))
    for name, reason in (("cited", "release 'paper'"), ("t", "read by d")):
        with pytest.raises(tw.DefinitionError, match=reason):
            store.drop(name)
    store.drop("d")
    store.drop("t")
    assert store.tables() == ["cited"]
    assert store.table("t", columns={"other": "text"}).history().num_rows == 0
    store.check()


def test_a_purge_adds_no_rows_to_the_release_of_a_table_that_is_held(store):
    t = store.table("t", key="n")
    t.replace({"n": [1, 2, 3]})
    small = tw.derived("small", "from t", requires={"t": ["n < 9"]}, on_violation="hold")
    store.refresh(small, tw.derived("total", "select sum(n)::int as n from small"))
    t.insert({"n": [9]})
    store.refresh()
    store.release("paper")
    t.purge("n = 1")
    assert sorted(store.table("small").read(release="paper")["n"].to_pylist()) == [2, 3]
    assert store.table("total").read(release="paper").to_pylist() == [{"n": 5}]


def test_a_purge_rebuilds_a_release_from_the_release_of_a_derived_source(store):
    visits = store.table("visits", columns={"patient": "text", "cost": "integer"}, key="patient")
    spent = tw.derived("spent", "select patient, cost from visits")
    total = tw.derived("total", "select sum(cost) as cost from spent")
    visits.insert([{"patient": "a", "cost": 1}, {"patient": "b", "cost": 10}])
    store.refresh(spent, total)
    store.release("paper")
    visits.insert([{"patient": "c", "cost": 100}])
    store.refresh()

    visits.purge("patient = 'a'")

    assert store.table("total").read(release="paper").to_pylist() == [{"cost": 10}]
    assert store.table("total").read().to_pylist() == [{"cost": 110}]
    store.check()
