"""Plans: the cost of staging and publishing, parallel speed-up, memory, and Dask."""

import logging
import os
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import tablewright as tw
from benchmarks.harness import Figure, Options, environment, scratch_folder, timed

# The baselines run the same source, so both sides pay the same for making the rows.
SOURCE = """
import pyarrow as pa
import pyarrow.compute as pc

def frame(plan, rows):
    ids = pa.arange(0, rows)
    return pa.table({
        "plan": pa.repeat(pa.scalar(plan), rows),
        "id": ids,
        "value": pc.sqrt(pc.add(ids, plan)),
        "label": pc.cast(pc.bit_wise_and(ids, 63), pa.string()),
    })
"""
PIPELINE = """
import tablewright as tw

facts = tw.Table(
    "facts",
    columns={{"plan": "bigint", "id": "bigint", "value": "double", "label": "text"}},
    key=["plan", "id"],
)

@tw.pipeline(for_each=tw.grid(plan=range({plans})), writes=tw.replace(facts, "plan", {options}))
def load(plan):
    sum(i * i for i in range({spin}))
    return frame(plan, {rows})
"""
SUMMARY = "select count(*), sum(plan * id), round(sum(value)), count(distinct label) from facts"
# Not getrusage, whose peak a child inherits from its parent.
PEAK_MEMORY = """
import sys, tablewright as tw
assert tw.load(sys.argv[1]).invoke("load", quiet=True).ok
print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) / 1024)
"""


def run(options: Options) -> Iterator[Figure]:
    scale = 50 if options.quick else 1
    repeats = 1 if options.quick else 3
    yield from against_hand_written(1_000 // scale, repeats)
    yield ten_times_the_rows(1_000 // scale)
    yield two_workers(100 // scale, 3_000_000 // scale)
    if sys.platform == "linux":
        yield memory(10_000 // scale)
    yield against_dask(10_000 // scale)


def against_hand_written(plans: int, repeats: int) -> Iterator[Figure]:
    publish(2, 10), by_hand(2, False)  # so that neither side pays for the imports
    for options, sync in (("", False), ("resume=True", True)):
        pairs = [(publish(plans, 1_000, options), by_hand(plans, sync)) for _ in range(repeats)]
        assert all(ours[1] == theirs[1] for ours, theirs in pairs)
        yield Figure(
            f"S6 {plans:,} plans of 1,000 rows in one commit{', resumable' if sync else ''}",
            median(ours[0] for ours, _ in pairs),
            median(theirs[0] for _, theirs in pairs),
            f"writing{' and syncing' if sync else ''} Parquet files and loading them by hand",
            at_most=3,
        )


def ten_times_the_rows(plans: int) -> Figure:
    (small, few), (large, many) = (publish(count, 1_000) for count in (plans, 10 * plans))
    assert many[0] == 10 * few[0]
    name = f"S8 {10 * plans:,} plans of 1,000 rows under a 2 GiB memory limit"
    return Figure(name, large, small, "a tenth of them", at_most=12)


def two_workers(plans: int, spin: int) -> Figure:
    one, two = (publish(plans, 1_000, spin=spin, workers=workers) for workers in (1, 2))
    assert one[1] == two[1]
    name = f"{plans} CPU-bound plans on two workers, their start included"
    return Figure(name, two[0], one[0], "one process", at_least=1.7)


def memory(plans: int) -> Figure:
    """The rows are the same in all, so that what grows is what is kept for each plan."""

    def peak(count: int) -> float:
        with scratch_folder() as folder:
            write_project(folder, count, 100 * plans // count)
            command = [sys.executable, "-c", PEAK_MEMORY, folder]
            return float(subprocess.check_output(command, env=environment()))

    tracemalloc.start()
    arguments = tw.grid(plan=range(plans))
    needed = tracemalloc.get_traced_memory()[0] / 2**20
    tracemalloc.stop()
    return Figure(
        f"Peak memory of {len(arguments):,} plans",
        peak(plans),
        peak(plans // 10) + needed,
        "a tenth as many with the same rows in all, plus the arguments",
        at_most=1.1,
        unit="MiB",
    )


def against_dask(plans: int) -> Figure:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        frame, gathered = load_source(), []

        def bare(count: int) -> None:
            gathered[:] = client.gather(client.map(frame, range(count), rows=100, pure=False))

        address = f"dask:{cluster.scheduler_address}"
        bare(20), publish(20, 100, executor=address)  # so that the workers' imports are paid
        ours, summary = publish(plans, 100, executor=address)
        theirs = timed(lambda: bare(plans))
    rows = pa.concat_tables(gathered)
    assert summary[:2] == (len(rows), pc.sum(pc.multiply(rows["plan"], rows["id"])).as_py())
    name = f"{plans:,} plans of 100 rows on Dask, commit included"
    return Figure(name, ours, theirs, "a bare map that gathers the same rows", at_most=1.5)


def publish(
    plans: int, rows: int, options: str = "", spin: int = 0, **how: object
) -> tuple[float, tuple]:
    with scratch_folder() as folder:
        write_project(folder, plans, rows, options, spin)
        runs = []
        seconds = timed(lambda: runs.append(tw.load(folder).invoke("load", quiet=True, **how)))
        assert runs[0].ok, runs[0]
        with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as database:
            return seconds, database.execute(SUMMARY).fetchone()


def by_hand(plans: int, sync: bool) -> tuple[float, tuple]:
    frame = load_source()
    with scratch_folder() as folder:

        def work() -> None:
            for plan in range(plans):
                with open(folder / f"{plan}.parquet", "wb") as file:
                    pq.write_table(frame(plan, 1_000), file)
                    if sync:
                        file.flush()
                        os.fsync(file.fileno())
            with duckdb.connect(folder / "hand.duckdb") as database:
                files = str(folder / "*.parquet")
                database.execute("create table facts as from read_parquet($1)", [files])

        seconds = timed(work)
        with duckdb.connect(folder / "hand.duckdb", read_only=True) as database:
            return seconds, database.execute(SUMMARY).fetchone()


def write_project(folder: Path, plans: int, rows: int, options: str = "", spin: int = 0) -> None:
    (folder / "pipelines").mkdir()
    code = SOURCE + PIPELINE.format(plans=plans, rows=rows, options=options, spin=spin)
    (folder / "pipelines" / "facts.py").write_text(code)
    (folder / "tablewright.toml").write_text('store = "warehouse.duckdb"\nmemory_limit = "2GiB"\n')


def load_source() -> Callable[..., pa.Table]:
    namespace: dict = {"__name__": "source"}
    exec(SOURCE, namespace)
    return namespace["frame"]
