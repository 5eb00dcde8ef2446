"""Many processes on one store. TABLEWRIGHT_SHARING_SECONDS sets how long they work."""

import os
import subprocess
import sys

import duckdb
import pytest

import tablewright as tw
from tests.api.helpers import pairs, simple

SECONDS = os.environ.get("TABLEWRIGHT_SHARING_SECONDS", "30" if os.environ.get("CI") else "4")
WORKER = """
import sys, time
import pyarrow as pa
import tablewright as tw

url, number, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
store = tw.open(url, lock_timeout=60)
counters, snapshot = store.table("counters"), store.table("snapshot")
store.sql("select * from counters")
print(flush=True)
sys.stdin.readline()
done, end = 0, time.monotonic() + seconds
while time.monotonic() < end or done < 2:
    done += 1
    if number < 8:
        with store.transaction():
            counters.upsert([{"id": number, "value": done}])
            total = sum(counters.read()["value"].to_pylist())
            snapshot.replace([{"id": i, "value": total} for i in range(number, number + 20)])
    else:
        [seen] = store.sql(
            "select count(*) n, min(value) low, max(value) high, "
            "(select sum(value) from counters) total from snapshot"
        ).to_pylist()
        assert seen["n"] in (0, 20) and seen["low"] == seen["high"] == seen["total"], seen
print(done)
"""


def start(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_eight_writers_and_four_readers(store, url):
    simple(store, "counters"), simple(store, "snapshot")
    workers = [start(WORKER, url, number, SECONDS) for number in range(12)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    done = [int(worker.communicate()[0]) for worker in workers]
    commits = done[:8]
    assert store.table("counters").read().sort_by("id")["value"].to_pylist() == commits
    assert store.version == sum(commits)
    assert min(done) >= max(commits) / 5, done
    store.check()


def test_another_program_holding_the_file_is_named(duckdb_url):
    tw.open(duckdb_url).close()
    holder = start(
        "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); input()",
        duckdb_url,
    )
    holder.stdout.readline()
    with pytest.raises(tw.LockError, match=f"PID {holder.pid}"):
        tw.open(duckdb_url, lock_timeout=0.2)
    holder.communicate("\n")
    tw.open(duckdb_url).close()


def test_a_killed_writer_leaves_no_trace_and_no_lock(store, url):
    t = simple(store)
    writer = start(
        "import sys, tablewright as tw\n"
        "store = tw.open(sys.argv[1])\n"
        "with store.transaction():\n"
        "    store.table('t').insert([{'id': 1, 'value': 1}]); print(flush=True); input()",
        url,
    )
    writer.stdout.readline()
    with pytest.raises(tw.LockError), tw.open(url, lock_timeout=0.2) as impatient:
        impatient.table("t").insert(pairs((2, 2)))
    writer.kill()
    writer.communicate()
    assert t.insert(pairs((1, 5))) == tw.Write(1, 1, 0, 0)


def test_the_file_is_free_while_users_code_runs_or_the_store_idles(duckdb_url):
    waits_for_the_file = (
        "import duckdb, sys, time\n"
        "for _ in range(600):\n"
        "    try: duckdb.connect(sys.argv[1]); sys.exit()\n"
        "    except duckdb.IOException: time.sleep(0.05)\n"
        "sys.exit(1)"
    )

    def frames():
        yield pairs((1, 1))
        subprocess.run([sys.executable, "-c", waits_for_the_file, duckdb_url], check=True)
        yield pairs((2, 2))

    with tw.open(duckdb_url) as store:
        assert simple(store).replace(frames()).added == 2


def test_a_connection_of_ones_own_is_named(duckdb_url):
    with duckdb.connect(duckdb_url), pytest.raises(tw.LockError, match="Close that connection"):
        tw.open(duckdb_url)


def test_work_larger_than_memory_spills(duckdb_url, tmp_path):
    path = tmp_path / "rows.parquet"
    rows = "select range as id, md5(range::text) as value from range(1500000)"
    duckdb.sql(rows).write_parquet(str(path))
    with tw.open(duckdb_url, memory_limit="150MB") as store:
        t = store.table("t", key="value")
        t.replace(path)
        assert not t.replace(path)


def test_an_export_that_fails_midway_lets_go_of_the_store(store, tmp_path):
    t = simple(store)
    t.replace(pairs((1, 1)))
    with pytest.raises(tw.Error) as kept_alive:
        t.export(tmp_path / "rows.unknown")
    assert t.purge("id = 1").rows == 1
    assert t.insert(pairs((2, 2))) and kept_alive
