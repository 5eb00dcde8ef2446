"""The write-ahead log of a killed writer replays onto its own file, and onto no backup."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import tablewright as tw

KILLED = """
import os, sys, tablewright as tw
tw.open(sys.argv[1], linger=60).table("t").insert([{"n": -1}])
os._exit(9)
"""


def kill_a_writer(url):
    assert subprocess.run([sys.executable, "-c", KILLED, url]).returncode == 9
    assert any(log.stat().st_size for log in Path(url).parent.glob("*.wal*"))


def insert(url, n):
    with tw.open(url) as store:
        store.table("t").insert([{"n": n}])


def numbers(url):
    with tw.open(url) as store:
        store.check()
        return sorted(store.table("t").read()["n"].to_pylist())


def test_a_backup_has_its_own_rows_each_time_it_is_put_back(duckdb_url, tmp_path, caplog):
    insert(duckdb_url, 1)
    with tw.open(duckdb_url) as store:
        backup = store.backup(tmp_path / "backup.duckdb")
    for copy in (shutil.copyfile, shutil.copy2):
        kill_a_writer(duckdb_url)
        copy(backup, duckdb_url)
        assert numbers(duckdb_url) == [1]
        assert f"{duckdb_url}.wal" in caplog.messages.pop()
    assert len(list(Path(f"{duckdb_url}.tw").glob("replaced-*.wal"))) == 2


def test_a_question_mark_may_be_in_a_stores_name_but_not_its_folders(tmp_path):
    url = tmp_path / "a?b.duckdb"
    for n in (1, 2):
        insert(url, n)
    with tw.open(url) as store:
        store.table("t").purge("n = 2")
        backup = store.backup(tmp_path / "back?up.duckdb")
    kill_a_writer(url)
    shutil.copy(backup, url)
    assert numbers(url) == [1]
    with pytest.raises(tw.StoreError, match="Rename the folder"):
        tw.open(tmp_path / "a?b" / "store.duckdb")


def test_its_own_log_replays_wherever_the_file_is_moved(duckdb_url, tmp_path):
    insert(duckdb_url, 1)
    kill_a_writer(duckdb_url)
    for suffix in (".wal", ""):
        shutil.copy(duckdb_url + suffix, tmp_path / f"moved.duckdb{suffix}")
    for url in (duckdb_url, tmp_path / "moved.duckdb"):
        assert numbers(url) == [-1, 1]
        insert(url, 2)
        assert numbers(url) == [-1, 1, 2]


def test_a_file_with_as_many_checkpoints_and_other_rows_is_refused(duckdb_url, tmp_path):
    insert(duckdb_url, 1)
    other = shutil.copy(duckdb_url, tmp_path / "other.duckdb")
    with duckdb.connect(other) as client:  # one checkpoint, as the killed writer makes
        client.execute("comment on table _tablewright.entries is 'other'")
    kill_a_writer(duckdb_url)
    shutil.copy(other, duckdb_url)
    with pytest.raises(tw.StoreError, match=r"move warehouse\.duckdb\.wal away"):
        tw.open(duckdb_url)
    Path(f"{duckdb_url}.wal").unlink()
    assert numbers(duckdb_url) == [1]
