"""A store of format 1 is read as it is, and upgraded by its first write, once and atomically."""

import json
import subprocess
import sys

import duckdb
import psycopg
import pytest
from deltalake import CommitProperties, Transaction, write_deltalake

import tablewright as tw
from tests.stored.format_1 import cases, project, tick

WRITER = """
import os, sys, tablewright as tw
with tw.open(sys.argv[1]) as store, store.transaction():
    store.table(sys.argv[2]).replace([{"n": 1}])
    if sys.argv[2] == "killed":
        os._exit(9)
"""


def stored_format(store):
    """Read by a plain client. Release 0.1 refuses any format above 1."""
    store.close()
    url = store.location.url
    with psycopg.connect(url) if "://" in url else duckdb.connect(url, read_only=True) as client:
        query = "select value from _tablewright.entries where key = 'store'"
        return json.loads(client.execute(query).fetchone()[0])["format"]


def start_writer(url, table):
    command = [sys.executable, "-c", WRITER, str(url), table]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_reads_backups_and_refused_writes_leave_the_format(old, tmp_path, caplog):
    old.check()
    with tw.open(old.backup(tmp_path / "backup.duckdb")) as backup:
        assert backup.table("anon.cases").count() == 3
        assert stored_format(backup) == 1
    with pytest.raises(tw.ContractError):
        old.table("anon.cases").insert(cases((0, "Oslo", 1)))
    assert stored_format(old) == 1
    assert not caplog.messages


def test_the_first_write_upgrades_it_and_says_so(old, caplog):
    before = old.heads()
    for n in (1, 2):
        old.table("new").replace([{"n": n}])
    assert stored_format(old) == 2
    [said] = caplog.messages
    assert "upgraded from store format 1 to 2" in said
    assert ["upgraded" in repr(commit) for commit in old.log(2)] == [False, True]
    assert old.heads() == before | {"new": old.version}
    old.check()


def test_a_killed_upgrade_is_undone_and_two_at_once_make_one(old, url):
    old.close()
    with start_writer(url, "killed") as killed:
        assert killed.wait() == 9
    assert stored_format(old) == 1
    writers = [start_writer(url, name) for name in "ab"]
    said = "".join(writer.communicate()[1] for writer in writers)
    assert said.count("upgraded") == 1
    assert {"a", "b", "killed"} & set(old.tables()) == {"a", "b"}
    old.check()


def test_the_upgrade_runs_no_reader_again(old, url, tmp_path):
    loaded = project(tmp_path, url)
    for _ in range(2):
        assert tick(loaded, 3)["count"].state == "not_due"
        old.table("new").replace([{"n": 1}])
    with loaded.history() as history:
        assert history.marks()["format"] == 2


def test_a_sink_that_release_1_wrote_is_carried_on(old, tmp_path):
    times = {commit.version: round(commit.time.timestamp() * 1e6) for commit in old.log()}
    version, writer = old.heads()["anon.cases"], f"tablewright/{times[1]}/1"
    mark = {"writer": writer, "version": version, "time": times[version], "epoch": 0, "layout": 2}
    properties = CommitProperties(
        {"tablewright": json.dumps(mark)}, app_transactions=[Transaction(writer, version)]
    )
    table = old.table("anon.cases", sink=tw.delta(tmp_path / "lake"))
    write_deltalake(tmp_path / "lake", table.read(), commit_properties=properties)
    assert old.refresh(table)["anon.cases sink"].write.mode == "skipped"
    table.insert(cases((9, "Oslo", 1)))
    assert old.refresh(table)["anon.cases sink"].write.mode == "merge"


def test_a_number_that_release_1_remembered_is_not_imitated(old, url, tmp_path):
    """The store goes back to before the last load, and a new commit takes that load's number."""
    last = old.version
    old.close()
    undo = f"""
        delete from _tablewright.commits where version = {last};
        update _tablewright.entries set value = replace(value, '"version":{last},',
            '"version":{last - 1},') where key = 'store'
    """
    with psycopg.connect(url) if "://" in url else duckdb.connect(url) as client:
        client.execute(undo)
    assert old.table("arrivals").insert([{"day": "2026-03-09", "site": "c"}]).version == last
    assert tick(project(tmp_path, url), 3).artifacts["count"] == 5


def test_comments_are_the_labels_of_every_version(old):
    old.close()
    url, options = old.location.url, '"options":{'
    with psycopg.connect(url) if "://" in url else duckdb.connect(url) as client:
        client.execute(
            f"update _tablewright.entries set value = replace(value, '{options}', "
            f"""'{options}"comments":{{"county":"County"}},') where key = 'table/anon.cases'"""
        )
    with tw.open(url) as store:
        table = store.table("anon.cases")
        before = table.pinned()
        assert table.labels == {"county": tw.Labels("County")}
        store.table("anon.cases", comments={"county": "Fylke"})
        assert (before.labels["county"].label, table.labels["county"].label) == ("County", "Fylke")
