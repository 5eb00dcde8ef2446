"""Real trouble under the command line: a full disk, no right to write, a dead server, Ctrl-C."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from functools import partial

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tests.faults.children import PATIENCE_SECONDS, command
from tests.faults.contents import contents
from tests.faults.injection import EXHAUSTIVE
from tests.postgres_server import PostgresServer

KIB = 2**10
FREE_BYTES = [0, *(2**n * KIB for n in (range(2, 14) if EXHAUSTIVE else [8]))]
TICK = ("run", "--now", "2026-03-02 06:05", "--tick", "15 minutes")
PIPELINE = """
import os, pathlib, time
import tablewright as tw

arrivals = tw.Table("arrivals", columns={"id": "bigint", "n": "bigint"})

@tw.pipeline(every="1 day", start="06:00", for_each=tw.grid(part=[1, 2, 3]),
             writes=tw.insert(arrivals))
def load(part):
    if part == 2 and "STALL" in os.environ:
        pathlib.Path(os.environ["STALL"]).touch()
        time.sleep(600)
    return "new.parquet"
"""


def numbers(count, seed):
    """Rows that do not compress."""
    noise = pc.multiply(pc.random(count, initializer=seed), 2.0**40).cast(pa.int64(), safe=False)
    return pa.table({"id": pa.array(range(count)), "n": noise})


def make_project(folder, url, new_rows=100):
    (folder / "pipelines").mkdir(parents=True)
    (folder / "pipelines/load.py").write_text(PIPELINE)
    pq.write_table(numbers(new_rows, seed=2), folder / "new.parquet")
    with tw.open(url) as store:
        store.table("cases", key=["id"]).replace(numbers(2_000, seed=1))
        store.refresh(tw.derived("odd", "select id, n from cases where n % 2 = 1"))
        store.table("cases").delete("id < 100")


def row_count(url, table):
    with tw.open(url) as store:
        store.check()
        return store.table(table).read().num_rows if table in store.tables() else 0


def finish_tick(folder, url):
    command(folder, url, *TICK)
    command(folder, url, "retry")
    with tw.load(folder, store=url).history() as history:
        assert history.runs()[0].state == "succeeded"


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this account cannot mount a small file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk, free):
    with open(disk / "ballast", "wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - free)
    yield
    (disk / "ballast").unlink()


WRITES = {
    "load": ("load", "cases", "new.parquet"),
    "refresh": ("refresh", "odd"),
    "run": TICK,
    "purge": ("purge", "cases", "--where", "id = 500", "--yes"),
    "backup": ("backup", "copy.duckdb"),
    "export": ("export", "cases", "cases.csv"),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_full_disk_under_a_duckdb_file(name, tmp_path):
    """With more and more room, so that the disk fills at a later point each time."""
    with small_disk(tmp_path / "disk") as disk:
        folder, saved = disk / "project", tmp_path / "saved"
        url = str(folder / "warehouse.duckdb")
        make_project(folder, url, new_rows=50_000)
        if name == "refresh":
            with tw.open(url) as store:
                store.table("cases").replace(folder / "new.parquet")
        shutil.copytree(folder, saved)
        before = contents(url)
        assert command(folder, url, *WRITES[name]).is_clean(0)
        after, refused = contents(url), 0
        for free in FREE_BYTES:
            shutil.rmtree(folder)
            shutil.copytree(saved, folder)
            with filled(disk, free):
                ended = command(folder, url, *WRITES[name])
            now = contents(url)
            if ended.is_clean(0):
                assert now == after
                break
            refused += 1
            assert ended.is_clean(1), ended.output
            assert "space" in ended.output or "full" in ended.output, ended.output
            assert all(rows in (before.get(t), after[t]) for t, rows in now.items() if t != "odd")
            assert name == "purge" or now["odd"] in (before["odd"], after["odd"])
            assert not (folder / "cases.csv").exists() and not (folder / "copy.duckdb").exists()
            if name == "run":
                finish_tick(folder, url)
            else:
                assert (again := command(folder, url, *WRITES[name])).is_clean(0), again.output
            assert contents(url) == after
        assert refused
        assert row_count(url, "cases")


@pytest.mark.parametrize("free", [0, 4 * KIB, 8 * KIB, 12 * KIB])
def test_a_store_that_could_not_be_created_can_be_later(free, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        with filled(disk, free), pytest.raises(tw.StoreError, match="space"):
            tw.open(disk / "warehouse.duckdb").table("t").replace(numbers(10_000, seed=1))
        with tw.open(disk / "warehouse.duckdb") as store:
            assert store.table("t").replace([{"id": 1, "n": 1}]).version == 1


def test_a_failed_backup_does_not_keep_others_out(tmp_path, duckdb_url):
    make_project(tmp_path, duckdb_url)
    (tmp_path / "tablewright.toml").write_text('lock_timeout = "20 seconds"')
    with small_disk(tmp_path / "disk") as disk, tw.open(duckdb_url) as in_a_notebook:
        with filled(disk, 400 * KIB), pytest.raises(tw.StoreError, match="No space left"):
            in_a_notebook.backup(disk / "copy.duckdb")
        assert os.listdir(disk) == []
        assert (ended := command(tmp_path, duckdb_url, *WRITES["load"])).is_clean(0), ended.output


def test_a_full_disk_under_postgres(own_server, tmp_path):
    with small_disk(own_server.folder / "disk") as disk:
        (disk / "space").mkdir()
        os.chown(disk / "space", own_server.folder.stat().st_uid, -1)
        with psycopg.connect(own_server.url("postgres"), autocommit=True) as admin:
            admin.execute(f"create tablespace small location '{disk / 'space'}'")
            admin.execute("create database cramped tablespace small")
        url = own_server.url("cramped")
        make_project(tmp_path, url, new_rows=50_000)
        before = contents(url)
        with filled(disk, 200 * KIB):
            ended = command(tmp_path, url, *WRITES["load"])
        assert ended.is_clean(1) and "No space left" in ended.output, ended.output
        assert contents(url) == before
        assert command(tmp_path, url, *WRITES["load"]).is_clean(0)
        assert row_count(url, "cases") == 50_000
        own_server.drop_database("cramped")


def test_a_full_temporary_folder(store, tmp_path, monkeypatch):
    rows = numbers(50_000, seed=1)
    table = store.table("t")
    table.replace(rows)
    with small_disk(tmp_path / "disk") as disk, filled(disk, 16 * KIB):
        monkeypatch.setattr("tempfile.tempdir", str(disk))
        monkeypatch.setattr("tablewright.formats.spool.MEMORY_BYTES", 1)
        monkeypatch.setattr("tablewright.engines.results._IN_MEMORY_BYTES", KIB)
        with pytest.raises(tw.Error, match="No space left"):
            table.replace(iter([numbers(50_000, seed=2)]))
        if store.location.is_postgres:
            with pytest.raises(tw.Error, match="No space left"):
                table.read()
        assert os.listdir(disk) == ["ballast"]
    monkeypatch.undo()
    assert table.read().sort_by("id") == rows


def drop_capabilities():
    """Without them, root obeys file permissions like anyone."""
    header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, nothing) == 0


@pytest.mark.parametrize("spared", ["nothing", "warehouse.duckdb", "warehouse.duckdb.tw"])
def test_a_read_only_folder_can_be_read_and_refuses_writes(spared, tmp_path, duckdb_url):
    make_project(tmp_path, duckdb_url)
    assert command(tmp_path, duckdb_url, *TICK).is_clean(0)
    before = contents(duckdb_url)
    run = partial(command, tmp_path, duckdb_url, setup=drop_capabilities)
    modes = {path: path.stat().st_mode for path in [tmp_path, *tmp_path.rglob("*")]}
    for path, mode in modes.items():
        path.chmod(mode if spared in path.parts else mode & ~0o222)
    ended = run("sql", "select count(*) + 7 as n from cases")
    assert ended.is_clean(0) and "1907" in ended.output.replace(",", ""), ended.output
    assert (ended := run("status", "--now", "2026-03-02T06:05")).is_clean(0), ended.output
    writes = WRITES | {"run": ("invoke", "load")}
    for arguments in writes.values():
        ended = run(*arguments)
        assert ended.is_clean(1) and "permission" in ended.output.lower(), (arguments, ended.output)
    for path, mode in modes.items():
        with suppress(FileNotFoundError):
            path.chmod(mode)
    assert contents(duckdb_url) == before
    assert run(*WRITES["load"]).is_clean(0)
    assert row_count(duckdb_url, "cases") == 100


@pytest.fixture(scope="module")
def own_server(postgres_binaries):
    with PostgresServer(postgres_binaries) as server:
        with psycopg.connect(server.url("postgres"), autocommit=True) as admin:
            # A commit that asks for this standby is on disk, and then waits for ever.
            admin.execute("alter system set synchronous_standby_names = 'absent'")
            admin.execute("alter system set synchronous_commit = 'local'")
            admin.execute("select pg_reload_conf()")
        yield server


@pytest.mark.parametrize(
    ("stall", "event", "published"),
    [
        ("pg_sleep(600)", "PgSleep", 0),
        ("set_config('synchronous_commit', 'on', true)", "SyncRep", 300),
    ],
    ids=["before it takes effect", "after it took effect"],
)
def test_postgres_dies_during_a_commit(own_server, tmp_path, stall, event, published):
    url = own_server.create_database(event.lower())
    make_project(tmp_path, url)
    idle = tw.open(url)
    with psycopg.connect(url) as admin:
        admin.execute(
            "create function stall() returns trigger language plpgsql as "
            f"$$ begin perform {stall}; return null; end $$;"
            "create constraint trigger stall after insert on _tablewright.commits "
            "initially deferred for each row execute function stall()"
        )

    def crash():
        waiting = "select 1 from pg_stat_activity where wait_event = %s and query = 'commit'"
        with psycopg.connect(url, autocommit=True) as admin:
            wait_until(lambda: admin.execute(waiting, [event]).fetchall())
        own_server.crash()

    try:
        ended = command(tmp_path, url, *TICK, meanwhile=crash)
        while_down = command(tmp_path, url, *WRITES["load"])
    finally:
        own_server.start()
    assert ended.is_clean(1) and "connection" in ended.output, ended.output
    assert while_down.is_clean(1) and "Cannot connect" in while_down.output, while_down.output
    assert row_count(url, "arrivals") == published
    with psycopg.connect(url) as admin:
        admin.execute("drop function stall() cascade")
    command(tmp_path, url, *TICK)
    with idle:  # a store that was open all along connects again by itself
        assert idle.table("arrivals").read().num_rows == 300
    assert row_count(url, "arrivals") == 300


def interrupt_within(function):
    """Press Ctrl-C once the main thread has stayed in one statement under `function` a while."""

    def watch():
        last = None
        while True:
            time.sleep(0.03)
            stack = [f for f, _ in traceback.walk_stack(sys._current_frames()[main])]
            names = [frame.f_code.co_name for frame in stack]
            inside = function in names and "_guarded" in names
            statement = stack[names.index("_guarded")] if inside else None
            if statement is not None and statement is last:
                return os.kill(os.getpid(), signal.SIGINT)
            last = statement

    main = threading.get_ident()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()


def test_ctrl_c_during_a_long_write(url, tmp_path):
    make_project(tmp_path, url, new_rows=300_000 if "://" in url else 3_000_000)
    before = contents(url)
    ended = command(tmp_path, url, *WRITES["load"], setup=partial(interrupt_within, "append"))
    assert ended == (130, "Interrupted.\n")
    assert contents(url) == before
    assert command(tmp_path, url, *WRITES["refresh"]).is_clean(0)
    assert row_count(url, "cases") == 1_900


def test_ctrl_c_during_a_refresh_that_would_take_hours(url, tmp_path):
    query = "select count(*) as n from t a, t b, t c where (a.id + b.id + c.id) % 7 = 0"
    with tw.open(url) as store:
        store.table("t").replace(numbers(2, seed=1))
        store.refresh(tw.derived("triples", query))
        store.table("t").replace(numbers(30_000, seed=1))
    before = contents(url)
    ended = command(tmp_path, url, "refresh", setup=partial(interrupt_within, "_queries"))
    assert ended == (130, "Interrupted.\n")
    assert contents(url) == before
    with tw.open(url, lock_timeout=60) as store:  # the server has stopped the query too
        store.table("t").delete("id > 3")
        store.refresh()
        assert store.table("triples").read().to_pylist() == [{"n": 7}]


@pytest.mark.parametrize("workers", ["1", "2"])
def test_ctrl_c_during_a_tick(url, tmp_path, workers):
    make_project(tmp_path, url)
    stalled = tmp_path / "stalled"
    # A terminal signals the whole process group, workers included.
    with subprocess.Popen(
        [sys.executable, "-m", "tablewright", *TICK, "--workers", workers],
        cwd=tmp_path,
        env=os.environ | {"TABLEWRIGHT_STORE": url, "STALL": str(stalled)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as tick:
        try:
            wait_until(lambda: stalled.exists() or tick.poll() is not None)
            os.killpg(tick.pid, signal.SIGINT)
            # The pipe closes only when the workers are gone as well.
            output, _ = tick.communicate(timeout=PATIENCE_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(tick.pid, signal.SIGKILL)
    assert (tick.returncode, output) == (130, "Interrupted.\n")
    assert row_count(url, "arrivals") == 0
    command(tmp_path, url, *TICK)
    assert row_count(url, "arrivals") == 300
