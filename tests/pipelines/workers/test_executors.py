"""Plans in worker processes, on other people's executors and on Dask."""

import multiprocessing
import os
import socket
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import tablewright as tw
from tablewright.pipelines.workers.executors import open_executor
from tests.pipelines.cluster import Cluster
from tests.pipelines.lab import WEEKS, Lab, rows

LOAD = """
    @tw.pipeline(for_each=lambda script: tw.grid(week=script.get("weeks", WEEKS)),
                 writes=tw.insert(cases))
    def load(week, pull):
        return pull(week)
"""


@pytest.fixture(params=["workers", "threads", "process pool", "dask"])
def options(request):
    if request.param == "workers":
        yield {"workers": 2}
    elif request.param == "dask":
        yield {"executor": f"dask:{request.getfixturevalue('cluster').address}"}
    elif request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield {"executor": pool}
    else:
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield {"executor": pool}


def test_code_inputs_and_resources_reach_workers_and_logs_come_back(duck, options):
    with tw.open(duck.url) as store:
        store.table("people").insert([{"age": age} for age in range(10)])
    (duck.root / "helpers.py").write_text(
        "import collections\nFit = collections.namedtuple('Fit', 'n')"
    )
    duck.write("""
        import warnings
        from helpers import Fit

        @tw.pipeline
        def fit():
            return Fit(100)

        @tw.pipeline(inputs=[fit, tw.Table("people")], for_each=tw.grid(week=WEEKS))
        def count(week, fit, people, pull, ctx):
            print("printed", week)
            warnings.warn(f"warned {week}")
            ctx.metric("week", week)
            return Fit(fit.n + len(people.read(where=f"age < {week}")) * pull(week)[0]["n"])
    """)

    resources = {"script": {"n": 2, "calls": duck.root / "calls.txt"}, "unused": threading.Lock()}
    run = duck.project.run(now=duck.now, resources=resources, quiet=True, **options)
    assert run.ok, run
    assert [fit.n for fit in run.artifacts["count"]] == [100 + 2 * week for week in WEEKS]
    assert sorted(run.messages["count"]) == [f"printed {week}" for week in WEEKS]
    assert len(run.warnings["count"]) == len(run.metrics["count"]) == 6


def test_a_parallel_run_reports_every_failure_and_keeps_first_and_last_alone(duck, options):
    duck.write("""
        class Odd(Exception):
            def __init__(self, week, what):
                super().__init__(f"{week} is {what}")

        @tw.pipeline(for_each=lambda script: tw.grid(week=script["weeks"]))
        def load(week, pull, script, ctx):
            before = len(open(script["calls"]).readlines())
            pull(week)
            if week in script["odd"]:
                raise Odd(week, "odd")
            return before
    """)
    run = duck.run(options=options, weeks=WEEKS, odd=[3, 5])
    assert sorted((f.plan, f.type, f.message) for f in run.errors["load"]) == [
        ("week=3", "Odd", "3 is odd"),
        ("week=5", "Odd", "5 is odd"),
    ]
    assert duck.pulled() == [1, 2, 3, 4, 5]
    before = duck.succeed(options=options, weeks=range(200), odd=[]).artifacts["load"]
    assert (before[0], before[-1]) == (0, 199) and 0 not in before[1:]


@pytest.mark.parametrize("options", ["workers", "dask"], indirect=True)
def test_the_partitions_of_a_python_table_run_in_workers(duck, options):
    (duck.root / "helpers.py").write_text("def total(values): return sum(values.to_pylist())")
    duck.write(f"""{LOAD}
    @tw.derived("totals", inputs=[cases], partition_by="county")
    def totals(cases):
        from helpers import total

        county = cases["county"][0].as_py()
        return [{{"county": county, "n": total(cases["n"]), "here": os.getpid() == {os.getpid()}}}]
    """)
    duck.succeed(2, options=options)
    assert duck.table("totals") == [("east", 12, False), ("west", 12, False)]


def test_a_lasting_worker_keeps_two_projects_apart(tmp_path):
    labs = [Lab(tmp_path / name, str(tmp_path / f"{name}.duckdb")) for name in ("one", "two")]
    for lab in labs:
        (lab.root / "helpers.py").write_text(f"NAME = {lab.root.name!r}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, ExitStack() as stack:
        executors = [stack.enter_context(open_executor(pool, root=lab.root)) for lab in labs]
        names = [each.call(lambda: __import__("helpers").NAME) for each in executors * 2]
    assert names == ["one", "two", "one", "two"]


def test_120_parallel_plans_write_to_one_duckdb_file(duck):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(week=range(120)))
        def load(week, pull, ctx):
            with ctx.store.transaction():
                ctx.store.table(cases).insert(pull(week))
    """)
    duck.succeed(1, options={"workers": 3})
    assert duck.table() == rows(1, range(120))


def test_a_dead_worker_fails_its_plan_only_and_nothing_is_published(duck):
    duck.write(LOAD)
    reason = duck.fail(options={"workers": 2}, die=[3])
    assert reason.startswith("plan week=3: PipelineError: The worker died (exit code 9)")
    assert duck.pulled() == [1, 2, 3, 4, 5]
    assert duck.table() == []


def test_a_timeout_kills_the_worker_and_the_programs_it_started(duck):
    # The connection ends only when every process that holds it is gone.
    with socket.create_server(("127.0.0.1", 0)) as server:
        duck.write(f"""
            import socket, subprocess, sys

            @tw.pipeline(timeout="1 second", writes=tw.insert(cases))
            def load(pull):
                line = socket.create_connection({server.getsockname()})
                held = {{"stdout": line.fileno()}} if os.name != "nt" else {{}}
                subprocess.run([sys.executable, "-c", "import time; time.sleep(60)"], **held)
                return pull(1)
        """)
        assert "past its timeout of 1 seconds and was killed" in duck.fail()
        server.settimeout(20)
        with server.accept()[0] as line:
            line.settimeout(20)
            assert line.recv(1) == b""
    assert duck.table() == []


def test_a_timeout_on_a_foreign_executor_abandons_the_call(duck):
    duck.write("""
        @tw.pipeline(timeout=0.05, writes=tw.insert(cases))
        def load(script, pull):
            script["release"].wait()
            return pull(1)
    """)
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        reason = duck.fail(options={"executor": pool}, release=release)
        release.set()
    assert "abandoned" in reason and duck.table() == []


def test_what_cannot_travel_is_named_and_resources_are_torn_down_in_workers(duck):
    duck.write("""
        import threading

        @tw.resource
        def connection(script):
            yield os.getpid()
            open(script["calls"], "a").write("0\\n")

        @tw.pipeline(for_each=tw.grid(week=WEEKS))
        def uses(connection):
            return connection

        @tw.pipeline
        def takes(lock):
            pass

        @tw.pipeline
        def returns():
            return threading.Lock()
    """)
    resources = {"script": {"calls": duck.root / "calls.txt"}, "lock": threading.Lock()}
    run = duck.project.run(run_all=True, resources=resources, workers=2, quiet=True)
    assert "'lock' cannot be sent to a worker" in run["takes"].reason
    assert "result cannot be sent back" in run["returns"].reason
    workers = set(run.artifacts["uses"])
    assert os.getpid() not in workers and len(duck.pulled()) == len(workers)


def test_no_more_plans_are_in_flight_than_the_executor_has_workers(duck):
    class Counting(ThreadPoolExecutor):
        flying = most = 0

        def submit(self, function, *arguments):
            def counted():
                try:
                    return function(*arguments)
                finally:
                    with lock:
                        self.flying -= 1

            with lock:
                self.flying += 1
                self.most = max(self.most, self.flying)
            return super().submit(counted)

    lock = threading.Lock()
    duck.write(LOAD)
    with Counting(3) as pool:
        duck.succeed(1, options={"executor": pool}, weeks=range(100))
    assert 1 <= pool.most <= 3
    assert duck.table() == rows(1, range(100))


def test_killing_a_dask_worker_loses_nothing_and_doubles_nothing(duck, cluster):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(week=range(300)), writes=tw.insert("log"))
        def load(week, pull, script):
            assert not os.path.samefile(os.path.dirname(__file__), script["folder"])
            if week == 150 and not os.path.exists(script["died"]):
                open(script["died"], "w").close()
                os._exit(9)
            return pull(week)
    """)
    died, folder = duck.root / "died", duck.root / "pipelines"
    try:
        duck.succeed(1, options={"executor": f"dask:{cluster.address}"}, died=died, folder=folder)
    finally:
        cluster.add_workers(1)
    assert died.exists()
    assert duck.table("log") == rows(1, range(300))


def test_losing_the_scheduler_fails_the_run_at_once_and_publishes_nothing(duck, tmp_path_factory):
    import dask

    duck.write(LOAD)
    doomed = Cluster(tmp_path_factory)
    try:
        doomed.add_workers(1)
        options = {"executor": f"dask:{doomed.address}"}
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            reason = duck.fail(options=options, weeks=range(50), kill=3, coordinator=doomed.pid)
    finally:
        doomed.stop()
    assert "connection to the Dask scheduler was lost" in reason
    assert duck.table() == []


def test_a_plan_on_a_cluster_is_told_that_it_cannot_reach_the_store(duck, cluster):
    duck.write("""
        @tw.pipeline(for_each=[{}])
        def load(ctx):
            ctx.store
    """)
    assert "cannot use ctx.store" in duck.fail(options={"executor": f"dask:{cluster.address}"})


def test_plain_dask_starts_a_local_cluster(duck):
    duck.write(LOAD)
    duck.succeed(1, options={"executor": "dask", "workers": 2})
    assert duck.table() == rows(1)


def test_an_unreachable_scheduler_is_a_clear_error(duck):
    import dask

    duck.write(LOAD)
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(tw.PipelineError, match=f"scheduler at {address} cannot be reached"):
            duck.run(options={"executor": f"dask:{address}"})
    duck.succeed(1, days=0)
    assert duck.table() == rows(1)


def test_every_worker_loads_the_project_while_the_first_plan_runs(tmp_path):
    (tmp_path / "pipelines").mkdir()
    (tmp_path / "pipelines" / "main.py").write_text(
        "import os, time, pathlib, tablewright as tw\n"
        "HERE = pathlib.Path(__file__).parent\n"
        "(HERE / f'{os.getpid()}.pid').touch()\n"
        "@tw.pipeline(for_each=tw.grid(n=range(4)), timeout='100 seconds')\n"
        "def wait():\n"
        "    while len(list(HERE.glob('*.pid'))) < 3: time.sleep(0.01)\n"
    )
    assert tw.load(tmp_path).invoke("wait", workers=2, quiet=True).ok
