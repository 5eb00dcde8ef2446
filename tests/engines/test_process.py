"""A DuckDB store among a process's threads, children and files."""

import os
import pwd
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tablewright as tw
from tests.api.helpers import pairs, simple

FORKS = """
import multiprocessing, sys, threading
import tablewright as tw

def child(number):
    with tw.open(sys.argv[1], lock_timeout=60) as own:
        own.table("t").insert([{"id": number}])
        assert own.sql("select count(*) n from t where id = $1", [number])["n"][0].as_py() == 1

def refused():
    try:
        tw.open(sys.argv[1])
    except tw.LockError as error:
        print(error, flush=True)

def fork(target, *arguments):
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    process.start()
    process.join()

def read():
    while not stop.is_set():
        t.count()

store, stop = tw.open(sys.argv[1], linger=60), threading.Event()
t = store.table("t", columns={"id": "integer"})
store.sql("select * from t")
fork(child, 1)
reader = threading.Thread(target=read)
reader.start()
fork(child, 2)
stop.set()
reader.join()
with store.transaction():
    t.insert([{"id": 3}])
    fork(refused)
print(sorted(t.read()["id"].to_pylist()))
"""
EXITS = """
import atexit, sys
atexit.register(lambda: print(t.insert([{"id": 2}]).added))  # runs after Tablewright's own
import tablewright as tw

t = tw.open(sys.argv[1], linger=60).table("t")
t.insert([{"id": 1}])
"""


def run(program, url):
    done = subprocess.run(
        [sys.executable, "-c", program, url], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_forked_children_open_the_store_unless_forked_inside_a_transaction(duckdb_url):
    refusal, rows = run(FORKS, duckdb_url)
    assert "forked" in refusal and rows == "[1, 2, 3]"


def test_a_store_left_open_is_closed_at_exit(duckdb_url):
    assert run(EXITS, duckdb_url) == ["1"]
    assert not os.path.exists(f"{duckdb_url}.wal")


def test_backups_purges_and_writes_get_their_turn_among_busy_threads(url, tmp_path):
    stop = threading.Event()

    def keep_reading():
        while not stop.is_set():
            t.read()

    with tw.open(url, lock_timeout=30) as store, ThreadPoolExecutor() as pool:
        t = simple(store)
        t.replace(pairs((1, 1), (2, 2)))
        store.close()
        readers = [pool.submit(keep_reading) for _ in range(4)]
        try:
            t.insert(pairs((3, 3)))
            backup = store.backup(tmp_path / "backup.duckdb")
            assert t.purge("id = 1").rows == 1
        finally:
            stop.set()
        assert [reader.result() for reader in readers] == [None] * 4
    with tw.open(backup) as copy:
        assert copy.table("t").count() == 3


def test_a_backup_gives_up_at_the_timeout(duckdb_url, tmp_path):
    with tw.open(duckdb_url, lock_timeout=0.2) as store, ThreadPoolExecutor() as pool:
        with store.transaction(), pytest.raises(tw.LockError, match="another thread"):
            pool.submit(store.backup, tmp_path / "backup.duckdb").result()
        assert simple(store).insert(pairs((1, 1)))


def test_the_log_names_the_real_account(duckdb_url, monkeypatch):
    monkeypatch.setenv("LOGNAME", "someone else")
    nameless = max(entry.pw_uid for entry in pwd.getpwall()) + 1
    with tw.open(duckdb_url) as store:
        simple(store).insert(pairs((1, 1)))
        real = subprocess.check_output(["id", "-run"], text=True).strip()
        monkeypatch.setattr(os, "getuid", lambda: nameless)
        simple(store).insert(pairs((2, 2)))
        assert [commit.author for commit in store.log()] == [f"uid {nameless}", real]


@pytest.fixture
def _open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.usefixtures("_open_umask")
def test_nothing_written_from_a_private_store_is_open_to_others(url, tmp_path):
    def open_to_others():
        paths = set(tmp_path.iterdir()) - sources
        return [path.name for path in paths if path.stat().st_mode & 0o077]

    (tmp_path / "pipelines").mkdir()
    (tmp_path / "pipelines" / "p.py").write_text(
        "import tablewright as tw\n@tw.pipeline(every='1 day')\ndef p(ctx):\n"
        "    for _ in range(5): ctx.log.info('x' * 100)"
    )
    (tmp_path / "tablewright.toml").write_text(
        f"store = '{url}'\nlog_to_file = true\nlog_file_max_bytes = 200"
    )
    sources = set(tmp_path.iterdir())
    for path in (url, tmp_path / "empty.duckdb"):
        tw.open(path).close()
    if os.path.exists(url):
        os.chmod(url, 0o600)
        os.chmod(f"{url}.tw", 0o755)
    with tw.open(url, linger=60) as store:
        store.copy_to(tmp_path / "empty.duckdb")
        t = simple(store)
        t.replace(pairs((1, 1), (2, 2)))
        assert open_to_others() == []
        store.copy_to(tmp_path / "copy.duckdb")
        store.backup(tmp_path / "backup.duckdb")
        t.purge("id = 1")
        t.insert(pairs((3, 3)))
        tw.load(tmp_path).invoke("p")
        assert (tmp_path / "tablewright.log.1").exists() and open_to_others() == []


@pytest.mark.skipif(os.getuid() != 0, reason="needs to change a file's owner")
def test_a_groups_store_stays_that_groups(duckdb_url, tmp_path):
    def access(path):
        status = os.stat(path)
        return status.st_gid, stat.S_IMODE(status.st_mode)

    tw.open(duckdb_url).close()
    os.chown(duckdb_url, 4242, 4343)
    os.chmod(duckdb_url, 0o660)
    with tw.open(duckdb_url, linger=60) as store:
        simple(store).replace(pairs((1, 1)))
        assert access(f"{duckdb_url}.wal") == (4343, 0o660)
        assert access(store.backup(tmp_path / "backup.duckdb")) == (4343, 0o660)
        store.table("t").purge("id = 1")
    assert access(duckdb_url) == (4343, 0o660) and os.stat(duckdb_url).st_uid == 4242
