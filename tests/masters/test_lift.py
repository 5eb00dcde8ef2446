"""Lifting a snapshot: its checks, resuming, parity and later builds."""

import datetime as dt
import decimal
import json
import subprocess
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.cli import main
from tablewright.formats.datasets import cells as sas_cells
from tablewright.masters import conversion
from tablewright.masters.behind import corrections_behind
from tests.corrections.cardiac import EVIDENCE
from tests.masters.builds import build, dated, lift, master, snapshot
from tests.masters.sas_files import write_xpt

LONG = {
    "ccfid": [f"K{n:03}" for n in range(400)],
    "emrn": [f"E{n:03}" for n in range(400)],
    "age": [n % 90 + 0.5 for n in range(400)],
}
KILLED_HALFWAY = """
import os, sys, tablewright as tw
def die(stage, done, total):
    if stage == "Loading" and done == 2:
        os._exit(9)
tw.Master.load(sys.argv[1]).lift(tw.open(sys.argv[2]), sys.argv[3], dry_run=False, progress=die)
"""


@pytest.fixture
def in_five_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(sas_cells, "PIECE_BYTES", 1)
    monkeypatch.setattr(conversion, "ROW_GROUP_BYTES", 1)
    write_xpt(tmp_path / "builds/built.xpt", LONG)
    return master(tmp_path)


def column(store, name, table="cardiac"):
    return store.table(table).read().sort_by("ccfid")[name].to_pylist()


def correct(store, key, variable, prior, value):
    corrections = store.corrections("cardiac")
    proposal = corrections.propose(key, variable, prior=prior, value=value, **EVIDENCE)
    corrections.decide(proposal.id, "accept")
    return proposal.id


def test_a_dry_run_writes_ddl_and_touches_no_database(tmp_path):
    build(tmp_path)
    loaded = master(tmp_path, name="restricted.cardiac")
    parquet = snapshot(tmp_path, loaded).parquet
    result = loaded.lift(None, parquet)
    assert (result.dry_run, result.verdict, result.ddl.parent) == (True, None, parquet.parent)
    with duckdb.connect() as connection:
        connection.execute("create schema restricted;" + result.ddl.read_text())
        described = "select comment from duckdb_columns() where column_name = 'age'"
        assert connection.execute(described).fetchall() == [("Age at 'surgery'",)]
    assert "double precision" in loaded.lift(None, parquet, dialect="postgres").ddl.read_text()


def test_a_lift_publishes_the_master_in_one_commit(tmp_path, store):
    build(tmp_path)
    loaded = master(tmp_path)
    assert loaded.lift(store, snapshot(tmp_path, loaded).parquet).dry_run
    assert store.tables() == []

    result = lift(tmp_path, loaded, store)
    assert (result.dry_run, result.verdict, result.write.added, store.version) == (
        False,
        "pass",
        4,
        1,
    )
    assert store.table("cardiac").read().sort_by("ccfid") == pq.read_table(
        tmp_path / "out/built.parquet"
    )
    [record] = store.table("cardiac_parity").read().to_pylist()
    assert (record["verdict"], record["cells_compared"], record["file"]) == (
        "pass",
        24,
        "built.xpt",
    )
    comment = {
        "duckdb": "select comment from duckdb_columns() where column_name = 'age'",
        "postgres": "select col_description('public.cardiac'::regclass, 3)",
    }
    with store.database.read() as snap:
        assert snap.session.value(comment[snap.dialect.name]) == "Age at 'surgery'"
    assert not lift(tmp_path, loaded, store).write
    assert store.version == 1
    store.check()


def test_every_type_of_a_parquet_build_passes_parity(tmp_path, store):
    rows = {
        "ccfid": [1, 2, 3],
        "x": [float("nan"), float("-inf"), None],
        "small": pa.array([0.1, float("nan"), 3], pa.float32()),
        "nothing": [float("nan")] * 3,
        "exact": [decimal.Decimal("1.10"), None, decimal.Decimal("-2.25")],
        "text": ["", 'a\n"é\\', None],
        "part": [[1], [], None],
        "at": [dt.datetime(1583, 1, 1, tzinfo=dt.UTC), None, None],
    }
    (tmp_path / "builds").mkdir()
    pq.write_table(pa.table(rows), tmp_path / "builds/a.parquet")
    assert (
        lift(tmp_path, master(tmp_path, current="a.parquet", alt_keys={}), store).verdict == "pass"
    )
    assert column(store, "text") == rows["text"]


def test_an_unsound_snapshot_is_refused(tmp_path, store):
    build(tmp_path)
    parquet = snapshot(tmp_path, master(tmp_path)).parquet
    for fields, cause in [
        ({"key": "surgeon"}, "not unique.*1 of its rows repeat it, and 1 lack it"),
        ({"key": "nope"}, "absent"),
        ({"alt_keys": {"day": "dt_death"}}, "alternate key day"),
        ({"name": "other"}, "snapshot of cardiac, not other"),
    ]:
        with pytest.raises(tw.MasterError, match=cause):
            master(tmp_path, **fields).lift(store, parquet, dry_run=False)
    pq.write_table(pq.read_table(parquet).slice(1), parquet)
    with pytest.raises(tw.MasterError, match="checksum"):
        master(tmp_path).lift(store, parquet, dry_run=False)
    assert store.tables() == []


def test_a_lift_never_replaces_an_unrelated_table(tmp_path, store):
    build(tmp_path)
    store.table("cardiac").replace([{"ccfid": "mine"}])
    with pytest.raises(tw.MasterError, match="no lift made"):
        lift(tmp_path, master(tmp_path), store)


def test_a_lift_killed_halfway_resumes(tmp_path, url, in_five_groups):
    parquet = snapshot(tmp_path, in_five_groups).parquet
    command = [sys.executable, "-c", KILLED_HALFWAY, tmp_path / "master.yml", url, parquet]
    assert subprocess.run(command, check=False).returncode == 9
    loaded = []
    with tw.open(url) as store:
        assert store.tables() == []
        result = lift(tmp_path, in_five_groups, store, progress=lambda *step: loaded.append(step))
        assert (result.verdict, result.resumed_row_groups) == ("pass", 2)
        assert [done for stage, done, _ in loaded if stage == "Loading"] == [3, 4, 5]
        assert column(store, "age") == LONG["age"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("update {} set c3 = c3 + 1e-14 where c1 = 'K200'", "1 of the cells .* 'age'"),
        ("update {} set c2 = lower(c2) where c1 = 'K399'", "1 of the cells .* 'emrn'"),
        ("update {} set c3 = null where c1 = 'K001'", "count of 'age'"),
        ("update {} set c3 = 900 where c1 = 'K001'", "maximum of 'age'"),
        ("delete from {} where c1 = 'K001'", "row count"),
    ],
)
def test_one_altered_cell_fails_parity_and_publishes_nothing(
    tmp_path, store, in_five_groups, damage, cause
):
    def alter(stage, done, total):
        if stage == "Loading" and done == total:
            with store.database.write() as tx:
                tx.session.execute(damage.format(tx.table("cardiac (lift)").state("rows")))

    with pytest.raises(tw.MasterError, match=f"parity failed: .*{cause}"):
        lift(tmp_path, in_five_groups, store, progress=alter)
    assert (store.tables(), store.version) == ([], 0)
    assert lift(tmp_path, in_five_groups, store).resumed_row_groups == 0


def test_a_rebuild_is_loaded_in_full_over_an_unfinished_lift(tmp_path, store, in_five_groups):
    def stop(stage, done, total):
        if stage == "Loading" and done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lift(tmp_path, in_five_groups, store, progress=stop)
    write_xpt(tmp_path / "builds/built.xpt", LONG | {"age": [1.0] * 400})
    assert lift(tmp_path, in_five_groups, store).resumed_row_groups == 0
    assert column(store, "age") == [1] * 400


def test_a_newer_build_is_a_new_version_and_an_older_one_is_refused(tmp_path, store):
    build(tmp_path)
    loaded = master(tmp_path)
    older = snapshot(tmp_path, loaded).parquet
    lift(tmp_path, loaded, store)
    for proposal in [("K1", "age", 66, 67), ("K2", "age", 50, 51), ("K1", "surgeon", "Li", "Lee")]:
        correct(store, *proposal)

    build(tmp_path, hours=1, age=[66.0, 55.0, 70.0, None], surgeon=[1.0] * 4, extra=["x"] * 4)
    result = lift(tmp_path, loaded, store)
    assert (result.write.changed, result.made_stale) == (4, 2)
    assert column(store, "age") == [67, 55, 70, None]
    assert store.table("cardiac").read(version=1).sort_by("ccfid") == pq.read_table(older)

    with pytest.raises(tw.MasterError, match="older build"):
        loaded.lift(store, older, dry_run=False)
    assert loaded.lift(store, older, dry_run=False, allow_older=True).made_stale == 0
    assert column(store, "surgeon") == ["Lee", "Li", None, "O'Neil"]
    store.check()


def test_a_build_with_a_longer_key_leaves_corrections_stale(tmp_path, store):
    build(tmp_path)
    lift(tmp_path, master(tmp_path), store)
    correct(store, "K1", "age", 66, 67)
    assert lift(tmp_path, master(tmp_path, key=["ccfid", "dt_surg"]), store).made_stale == 1
    correct(store, {"emrn": "E1"}, "age", 66, 68)
    assert column(store, "age")[0] == 68
    store.check()


def test_a_row_too_big_for_postgres_is_a_clear_error(tmp_path, postgres_url):
    build(tmp_path, **{f"t{n}": ["twelve chars"] * 4 for n in range(750)})
    with tw.open(postgres_url) as store:
        with pytest.raises(tw.MasterError, match="not published: A row is too large"):
            lift(tmp_path, master(tmp_path), store)
        assert store.tables() == []


def test_a_lifted_child_counts_the_corrections_it_is_behind(tmp_path, store):
    def behind():
        with store.database.read() as snap:
            return [(b.child, b.parent, b.corrections) for b in corrections_behind(snap)]

    def lift_child(hours):
        build(tmp_path / "child", "child.xpt", hours, age=[float(hours)] * 4)
        fields = {"current": "child.xpt", "parent": {"master": "cardiac", "libref": "c"}}
        lift(
            tmp_path / "child",
            master(tmp_path / "child", "set c.built;", name="kid", **fields),
            store,
        )

    build(tmp_path)
    lift(tmp_path, master(tmp_path), store)
    lift_child(1)
    assert behind() == [("kid", "cardiac", 0)]
    first = correct(store, "K1", "age", 66, 67)
    correct(store, "K2", "age", 50, 51)
    assert behind() == [("kid", "cardiac", 2)]

    build(tmp_path, hours=2, age=[67.0, 50.0, 70.0, None])
    lift(tmp_path, master(tmp_path), store)
    store.corrections("cardiac").decide(first, "bake")
    assert behind() == [("kid", "cardiac", 2)]
    lift_child(3)
    assert behind() == [("kid", "cardiac", 1)]


def test_the_commands_are_dry_runs_until_applied(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        return main(["master", *arguments]), capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    build(tmp_path)
    dated(build(tmp_path, "old.xpt"), -1).write_bytes(b"broken")
    master(tmp_path, "if ccfid = 'K1' then age = 66;\nif ccfid = 'K1' then delete;", history="old")

    code, printed = run("snapshot", "out", "--which", "all", "--json")
    assert (code, [r["status"] for r in json.loads(printed)]) == (1, ["written", "failed"])
    assert "Dry run" in run("lift", "out/built.parquet")[1]
    assert not (tmp_path / "warehouse.duckdb").exists()
    assert "Parity passed on 4 rows" in run("lift", "out/built.parquet", "--apply")[1]
    assert "To be recorded with --apply: 1." in run("backfill")[1]
    assert json.loads(run("backfill", "--apply", "--json")[1]) == {
        "dry_run": False,
        "resolved": 1,
        "new": 1,
        "unresolved": [{"line": 2, "reason": "unparsed"}],
    }


def corrected_then_rebuilt_with_numeric_keys(tmp_path, store):
    build(tmp_path, ccfid=["K1", "K2", "3.10", "4"])
    loaded = master(tmp_path)
    lift(tmp_path, loaded, store)
    corrections = store.corrections("cardiac")
    evidence = {"evidence_type": "chart_review", "evidence_ref": "chart"}
    for key, age in [("K1", 66), ("K2", 50), ("3.10", 70)]:
        proposal = corrections.propose(key, "age", prior=age, value=age + 1, **evidence)
        corrections.decide(proposal, "accept")
    build(tmp_path, hours=1, ccfid=[1.0, 2.0, 3.0, 4.0])
    assert lift(tmp_path, loaded, store).made_stale == 3
    return loaded, corrections


def test_corrections_outlive_a_build_whose_key_has_another_type(tmp_path, store):
    loaded, corrections = corrected_then_rebuilt_with_numeric_keys(tmp_path, store)
    recorded = store.table("cardiac_corrections").read().sort_by("correction_id")
    assert recorded["ccfid (as recorded)"].to_pylist() == ["K1", "K2", "3.10"]
    build(tmp_path, hours=2, ccfid=["K1", "K2", "3.10", "4"])
    lift(tmp_path, loaded, store, allow_older=True)
    assert store.table("cardiac").read().sort_by("ccfid")["age"].to_pylist() == [71, None, 67, 51]
    assert corrections.stale().num_rows == 0
    assert "ccfid (as recorded)" not in store.table("cardiac_corrections").columns
    store.check()


def test_a_purge_erases_only_its_own_corrections_under_a_former_key(tmp_path, store):
    corrected_then_rebuilt_with_numeric_keys(tmp_path, store)
    store.table("cardiac").purge("emrn = 'E1'")
    recorded = store.table("cardiac_corrections").read().sort_by("correction_id")
    assert recorded["ccfid (as recorded)"].to_pylist() == ["K2", "3.10"]
    store.check()


def test_a_lift_takes_a_snapshot_and_names_what_else_it_was_given(tmp_path, store):
    path = build(tmp_path, ccfid=["K1", "K1", "K3", "K4"])
    loaded = master(tmp_path)
    taken = snapshot(tmp_path, loaded)
    with pytest.raises(tw.MasterError, match="not unique") as refusal:
        loaded.lift(store, taken)
    assert refusal.value.rows.to_pylist() == [{"ccfid": "K1", "count_all": 2}]
    for arguments, cause in [
        ((store, path), "not a snapshot"),
        ((store, [taken]), "one snapshot"),
        (("warehouse.duckdb", taken), "tw.open"),
    ]:
        with pytest.raises(tw.Error, match=cause):
            loaded.lift(*arguments)


def test_an_unchanged_build_takes_up_changes_to_its_description(tmp_path, store):
    build(tmp_path)
    lift(tmp_path, master(tmp_path, deciders=["ben"]), store)
    parent = {"master": "registry", "libref": "reg"}
    lift(tmp_path, master(tmp_path, "set reg.r1;", parent=parent, deciders=[]), store)
    lifts = store.table("cardiac_parity").read().sort_by("lift_id")
    assert lifts["parent_release"].to_pylist() == [None, "r1"]
    corrections = store.corrections("cardiac")
    evidence = {"evidence_type": "chart_review", "evidence_ref": "chart"}
    proposal = corrections.propose("K1", "age", prior=66, value=67, **evidence)
    assert corrections.decide(proposal, "accept").ids == (proposal.id,)
