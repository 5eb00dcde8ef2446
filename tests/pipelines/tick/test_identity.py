"""A version number that is used again is not taken for the version that had it before."""

import shutil
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest
from deltalake import DeltaTable

import tablewright as tw
from tests.pipelines.folder import states

EXPORT = """
    cases = tw.Table("cases", stale_after="2 days")
    tw.derived("total", "select sum(n) as n from cases"{sink})
    @tw.pipeline(inputs=["total"], writes=tw.files("out"))
    def export(total, ctx): total.export(ctx.folder / "total.csv")
    @tw.pipeline(inputs=[cases])
    def read(cases):
        note("started")
        pause("gate")
        note(*cases.columns, *cases.read()[0].to_pylist())
"""


class Backup:
    """A backup of a folder's store, which can be put back with its ledger or without."""

    def __init__(self, folder):
        self.url, self.path = folder.url, folder.root / "backup.duckdb"
        with tw.open(self.url) as store:
            store.backup(self.path)

    def put_back(self, *, with_ledger=False):
        if "://" not in self.url:
            shutil.copy(self.path, self.url)
            if with_ledger:
                shutil.rmtree(f"{self.url}.tw")
                shutil.copytree(f"{self.path}.tw", f"{self.url}.tw")
            return
        delete_store(self.url)
        with pytest.MonkeyPatch.context() as patch, tw.open(self.path) as backup:
            if not with_ledger:
                patch.setattr("tablewright.ledger.transfer.copy_ledger", lambda *_, **__: None)
            backup.copy_to(self.url)


def delete_store(url):
    """Delete the tables and their history, and keep the ledger."""
    if "://" not in url:
        Path(url).unlink()
        return
    with psycopg.connect(url) as client:
        client.execute(
            "drop schema _tw_main cascade;"
            "drop table _tablewright.commits, _tablewright.entries, _tablewright.notes"
        )


def load(folder, n):
    with tw.open(folder.url) as store:
        return store.table("cases", columns={"n": "integer"}).replace([{"n": n}]).version


def tick(folder, day=1):
    """What the reader saw in this tick, and the published total."""
    run = folder.tick(f"2026-05-{day:02}")
    assert not run.errors, run
    seen = [line for line in folder.journal() if line != "started"]
    return seen, int((folder.root / "out" / "total.csv").read_text(encoding="utf-8-sig").split()[1])


@pytest.fixture
def project(anywhere):
    load(anywhere.write(EXPORT.format(sink="")), 10)
    assert tick(anywhere) == (["n 10"], 10)
    return anywhere


def test_readers_follow_a_backup_that_reaches_the_same_number(project):
    backup = Backup(project)
    bad = load(project, 99)
    assert tick(project) == (["n 99"], 99)
    backup.put_back()
    assert load(project, 11) == bad
    assert tick(project, day=3) == (["n 11"], 11)
    assert tick(project, day=4) == ([], 11)
    assert not project.load().standing("2026-05-04").problems


def test_readers_follow_a_store_that_was_deleted_and_loaded_by_hand(project):
    delete_store(project.url)
    assert load(project, 11) == 1
    assert tick(project) == (["n 11"], 11)


def test_readers_follow_an_empty_table_that_was_made_again(folder):
    folder.write("""
        @tw.pipeline(inputs=[tw.Table("t")])
        def read(t): note(*t.columns)
    """)
    for column in "ab":
        with tw.open(folder.url) as store:
            if store.tables():
                store.drop("t")
            store.table("t", columns={column: "integer"})
        folder.tick("2026-05-01")
    assert folder.journal() == ["a", "b"]


def test_files_and_sinks_follow_a_backup_that_is_put_back_with_its_ledger(anywhere, tmp_path):
    load(anywhere.write(EXPORT.format(sink=f", sink=tw.delta({str(tmp_path / 'lake')!r})")), 10)
    tick(anywhere)
    backup = Backup(anywhere)
    load(anywhere, 99)
    assert tick(anywhere)[1] == 99
    backup.put_back(with_ledger=True)
    assert tick(anywhere)[1] == 10
    assert pa.table(DeltaTable(tmp_path / "lake").scan())["n"].to_pylist() == [10]
    assert len(anywhere.tick("2026-05-01").refresh) == 0


def test_a_slot_that_is_due_again_after_a_restore_publishes_again(folder):
    load(folder.write(EXPORT.format(sink="").replace("writes=", 'every="daily", writes=')), 10)
    tick(folder)
    backup = Backup(folder)
    load(folder, 99)
    assert tick(folder, day=2)[1] == 99
    backup.put_back(with_ledger=True)
    load(folder, 11)
    assert tick(folder, day=2)[1] == 11


def test_nothing_runs_again_on_a_copy(project, postgres_server, tmp_path):
    is_server = "://" in project.url
    moved = str(tmp_path / "m.duckdb") if is_server else postgres_server.create_database("moved")
    with tw.open(project.url) as store:
        store.copy_to(moved)
    project.configure(store=moved)
    run = project.tick("2026-05-01")
    assert set(states(run).values()) == {"not_due"} and len(run.refresh) == 0


def test_a_crashed_run_does_not_read_a_version_that_a_restore_undid(project):
    backup = Backup(project)
    for n in (97, 98, 99):
        load(project, n)
    project.on("gate")
    process = project.spawn("2026-05-01")
    project.wait_for("started")
    project.kill(process)
    project.off("gate")
    backup.put_back()
    load(project, 11)
    assert tick(project) == (["n 11"], 11)


def test_staged_plans_outlive_a_change_of_their_input_but_not_its_undoing(anywhere):
    anywhere.write("""
        @tw.pipeline(inputs=[tw.Table("cases")], every="daily", for_each=tw.grid(part=[1, 2]),
                     writes=tw.replace("parts", scope="part", resume=True))
        def split(cases, part):
            if part == 2 and switch("fail"): raise ValueError
            return [{"part": part, "n": cases.read()["n"][0].as_py()}]
    """)
    load(anywhere, 10)
    backup = Backup(anywhere)
    for day, undone, first in [(1, True, 11), (3, False, 99)]:
        load(anywhere, 99)
        anywhere.on("fail")
        assert not anywhere.tick(f"2026-05-0{day}").ok
        anywhere.off("fail")
        if undone:
            backup.put_back()
        load(anywhere, 11)
        assert anywhere.tick(f"2026-05-0{day + 1}").ok
        assert anywhere.rows("parts") == [(1, first), (2, 11)]
