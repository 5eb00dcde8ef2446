"""A purge reaches rows that it cannot find in their table, and names what it must leave."""

import datetime as dt
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pytest

import tablewright as tw
from tests.api.helpers import rows_of
from tests.erasure.traces import traces

MARKER = "QUARTZWOLF"
EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "chart 7"}
LOADER = """
import sys, tablewright as tw
from tablewright.formats import spool

def rows():
    for _ in range(3):
        yield __import__("pyarrow").record_batch({"name": ["QUARTZWOLF"]})
    print(flush=True)
    sys.stdin.read()

spool.MEMORY_BYTES = 0
tw.open(sys.argv[1]).table("t").insert(rows())
"""


def patients(store, first="1", **keywords):
    columns = {"id": "text", "name": "text", "n": "integer"}
    table = store.table("patients", columns=columns, key="id", **keywords)
    table.replace({"id": [first, "2"], "name": [MARKER, "stays"], "n": [1, 2]})
    return table


def accept(store, propose, *arguments, **values):
    corrections = store.corrections("patients")
    proposal = getattr(corrections, propose)(*arguments, **values, **EVIDENCE)
    corrections.decide(proposal.id, "accept")


@pytest.mark.parametrize("where", ["id = '1'", f"name = '{MARKER}'"])
def test_what_was_made_from_a_pruned_row_is_erased(store, tmp_path, where):
    table = patients(store, corrections=True)
    accept(store, "propose", "1", "name", prior=MARKER, value=MARKER + " jr")
    rules = {"requires": {"patients": ["n < 99"]}, "on_violation": "hold"}
    lagging = tw.derived("lagging", lambda rows: rows, inputs=[table], partition_by="n")
    store.refresh(tw.derived("held", "from patients", **rules), lagging)
    table.replace({"id": ["2"], "name": ["stays"], "n": [99]})
    store.prune("0 seconds")

    done = table.purge(where)

    assert (done.rows, done.emptied) == (0, ("held", "lagging"))
    assert traces(store, tmp_path, [MARKER]) == []


def test_corrections_that_a_condition_cannot_test_are_named(store):
    table = patients(store, corrections=True)
    accept(store, "propose", "1", "n", prior=1, value=5)
    table.delete("id = '1'")
    store.prune("0 seconds")
    named = table.purge("name is null").beyond_reach[0]
    assert named.startswith("1 correction in patients_corrections") and "by id" in named
    assert store.table("patients_corrections").count() == 1


@pytest.mark.parametrize("first", ["1", "TEMPKEY"])
def test_a_corrected_key_is_followed_through_a_change_of_type(store, tmp_path, first):
    table = patients(store, first, corrections=True)
    store.release("paper")
    accept(store, "propose_key", first, "9")
    table.replace(table.read())
    table.alter(types={"id": "integer"})
    table.purge("id = 9")
    assert rows_of(table.read(release="paper")) == [("2", "stays", 2)]
    assert traces(store, tmp_path, [MARKER, "TEMPKEY"]) == []


def test_a_late_key_is_erased_under_its_former_type(store, tmp_path):
    events = store.table("events", columns={"id": "text", "day": "date"}, key="id")
    rules = {"events": [tw.arrives_within("day", "1 day")]}
    node = tw.derived("timely", "select day from events", requires=rules, on_violation="quarantine")
    for number, day in (("1", 20), ("2", 20), ("481516200", 1)):
        events.insert([{"id": number, "day": dt.date(2020, 1, day)}])
        store.refresh(node)
    events.alter(types={"id": "integer"})
    store.refresh(node)
    events.purge("id = 481516200")
    assert traces(store, tmp_path, ["481516200"]) == []


def test_a_condition_that_reads_the_table_sees_it_before_any_row_goes(store):
    table = patients(store, corrections=True)
    accept(store, "propose", "2", "n", prior=2, value=3)
    table.purge("id = (select min(id) from patients)")
    assert rows_of(table.read()) == [("2", "stays", 3)]


def test_rows_that_share_only_a_former_key_stay(store):
    table = patients(store)
    table.alter(key=["id", "n"])
    table.insert({"id": ["2"], "name": [MARKER], "n": [3]})
    assert table.purge("n = 3").rows == 1


def test_what_was_derived_through_a_dropped_table_is_erased(store, tmp_path):
    table = patients(store)
    store.refresh(tw.derived("middle", "from patients"), tw.derived("last", "from middle"))
    store.table("other").insert({"name": ["other"]})
    store.refresh(tw.derived("last", "from other"))
    store.drop("middle")
    table.purge("id = '1'")
    assert rows_of(store.table("last").read()) == [("other",)]
    assert traces(store, tmp_path, [MARKER]) == []


def test_only_the_temporary_folders_of_dead_processes_are_removed(tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    earlier = temporary / "tablewright-abcd1234"
    earlier.mkdir(parents=True)
    (earlier / "rows.parquet").write_text("rows")
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    command = [sys.executable, "-c", LOADER, str(tmp_path / "other.duckdb")]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def loading():
        files = filter(Path.is_file, temporary.rglob("*"))
        return [file for file in files if MARKER.encode() in file.read_bytes()]

    with tw.open(tmp_path / "store.duckdb") as store:
        table = patients(store)
        with subprocess.Popen(
            command, env=os.environ | {"TMPDIR": str(temporary)}, **options
        ) as child:
            child.stdout.readline()
            said = str(table.purge("id = '1'"))
            assert loading() and f"{loading()[0].parents[1]}, which a running process" in said
            child.kill()
        table.purge("id = '1'", dry_run=True)
        assert loading()
        assert f"{earlier}, from release 0.1" in str(table.purge("id = '1'"))
    assert not loading() and earlier.exists()


def test_a_purge_fits_in_the_memory_that_the_load_needed(tmp_path):
    rows = "select range as id, md5(range::text) as text from range(1500000)"
    duckdb.sql(rows).write_parquet(str(tmp_path / "rows.parquet"))
    with tw.open(tmp_path / "store.duckdb", memory_limit="100MiB") as store:
        table = store.table("t", key="id")
        table.replace(tmp_path / "rows.parquet")
        assert table.purge("id = 5").rows == 1
