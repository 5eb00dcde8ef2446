"""A store that release 0.1 wrote can be read and carried on. Later releases keep this passing."""

import tarfile

import pytest

import tablewright as tw
from tests.stored.format_1 import AGES, EVERY_TYPE, FOLDER, TOTALS, cases, project, tick


def rows(table):
    return sorted(tuple(row.values()) for row in table.to_pylist())


def test_it_reads_as_it_was_written(old):
    old.check()
    table = old.table("anon.cases")
    assert rows(table.read()) == [(1, "Oslo", 7), (2, "Oslo", 6), (4, "Molde", -1)]
    first = table.read(release="first")
    assert first.column_names == ["id", "county", "count"]
    assert rows(first) == [(1, "Oslo", 5), (2, "Oslo", 6), (3, "Bodø", 2)]
    assert table.history().num_rows == 5
    assert "Rename count" in [commit.message for commit in old.log()]
    assert old.table("types").read().to_pylist() == [EVERY_TYPE]
    assert rows(old.table("anon.totals").read()) == [("Oslo", 13, 2, 7)]
    assert old.quarantined("anon.totals", "anon.cases")["id"].to_pylist() == [4]
    assert rows(old.table("restricted.patients").read()) == [("K1", 72), ("K2", 50)]


def test_its_rules_corrections_and_derived_tables_carry_on(old):
    version, table = old.version, old.table("anon.cases")
    assert {stage.reason for stage in old.refresh(TOTALS, AGES)} == {"Tablewright was upgraded"}
    assert old.version == version
    assert str(old.table("anon.totals").read().schema.types[1]) == "decimal128(38, 0)"
    with pytest.raises(tw.ContractError):
        table.insert(cases((0, "Oslo", 1)))
    table.upsert(cases((1, "Oslo", 1), (4, "Molde", 3)))
    corrections = old.corrections("restricted.patients")
    corrections.decide(corrections.pending()["correction_id"].to_pylist(), "accept")
    refresh = old.refresh(strategy="incremental")
    assert {stage.strategy for stage in refresh} == {"incremental"}
    assert rows(old.table("anon.totals").read()) == [("Molde", 3, 1, 3), ("Oslo", 7, 2, 6)]
    assert old.quarantined("anon.totals", "anon.cases").num_rows == 0
    assert rows(old.table("ages").read()) == [(62.0,)]
    old.check()


def test_its_schedule_carries_on(old, url, tmp_path):
    loaded = project(tmp_path, url)
    with loaded.history() as history:
        runs = history.runs("load")
        assert [(run.slot.day, run.state) for run in runs] == [(3, "succeeded"), (2, "succeeded")]
        assert [log.message for log in history.details(runs[0].id).logs] == [
            "Loading a",
            "Loading b",
        ]
    assert old.committed(runs[0].token) == old.version
    assert {entry.state for entry in tick(loaded, 3).status} == {"not_due"}
    assert tick(loaded, 5).artifacts["count"] == 8


def test_the_files_name_no_folder():
    with tarfile.open(FOLDER / "duckdb.tar.xz") as archive:
        files = [archive.extractfile(entry).read() for entry in archive]
    for content in (*files, (FOLDER / "postgres.sql").read_bytes()):
        assert not any(top in content for top in (b"/tmp/", b"/home/", b"/Users/", b"/tests/"))
