"""What a tick costs, as a whole process: running 200 empty pipelines, and with nothing to do."""

import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import tablewright as tw
from benchmarks.harness import Figure, Options, environment, peer_python, scratch_folder, timed

CHAINS, LENGTH = 20, 10
QUERIES = {
    "by_week": "select week, sum(n) as n from {cases} group by week",
    "by_place": "select place, sum(n) as n from {cases} group by place",
    "busy_weeks": "select week from {by_week} where n > 10",
}
CASES = "select i // 10 as week, i % 10 as place, i as n from range(1000) as t(i)"


def run(options: Options) -> Iterator[Figure]:
    repeats = 1 if options.quick else 5
    with scratch_folder() as scratch:
        yield from busy_ticks(scratch, options, repeats)
        yield from idle_ticks(scratch, options, repeats)
        yield from long_history(scratch, options, repeats)


def busy_ticks(scratch: Path, options: Options, repeats: int) -> Iterator[Figure]:
    project = tablewright_project(scratch / "busy", every="1 second")
    yield from against_peers(project, "", scratch, options, repeats)


def against_peers(
    project: Path, remark: str, scratch: Path, options: Options, repeats: int
) -> Iterator[Figure]:
    ours = lambda: timed_tick(project, "200 succeeded.", after_a_new_slot=True)  # noqa: E731
    peers = {} if options.quick else {"Dagster": dagster(scratch), "Hamilton": hamilton(scratch)}
    medians = interleaved({"ours": ours, **peers}, repeats)
    for peer, target in (("Dagster", 20), ("Hamilton", 3)):
        if peer in medians:
            name = f"S4 run 200 empty pipelines{remark}"
            yield Figure(name, medians["ours"], medians[peer], peer, at_least=target)


def idle_ticks(scratch: Path, options: Options, repeats: int) -> Iterator[Figure]:
    project = project_at_rest(scratch / "idle")
    timers = {
        "ours": lambda: timed_tick(project, "200 not due."),
        "python": lambda: timed(lambda: call([sys.executable, "-c", "pass"], scratch)),
    }
    if not options.quick:
        timers["sqlmesh"] = sqlmesh(scratch)
    medians = interleaved(timers, repeats)
    yield Figure("Idle tick", medians["ours"], medians["python"], "starting Python")
    if not options.quick:
        yield Figure("S5 idle tick", medians["ours"], medians["sqlmesh"], "SQLMesh", at_least=15)


def long_history(scratch: Path, options: Options, repeats: int) -> Iterator[Figure]:
    runs = 10_000 if options.quick else 1_000_000
    young, old = project_at_rest(scratch / "young"), project_at_rest(scratch / "old")
    repeat_history(old, runs)
    commands = {
        "An idle tick": (["run"], "200 not due."),
        "A tick that runs 200": (["run", "--all"], "200 succeeded."),
        "status": (["status"], "All is well."),
    }
    for name, (arguments, expected) in commands.items():
        medians = interleaved(
            {
                folder.name: lambda folder=folder, a=arguments, e=expected: timed(
                    lambda: call([sys.executable, "-m", "tablewright", *a], folder, e)
                )
                for folder in (young, old)
            },
            repeats,
        )
        after = f"{name} after {runs:,} runs"
        yield Figure(after, medians["old"], medians["young"], "a new ledger", at_most=1.1)


def interleaved(timers: dict[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    """Each timer's median, taking turns, after one round that compiles and warms caches."""
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(repeats + 1)]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in timers}


def call(command: list, folder: Path, expected: str = "", **variables: str) -> None:
    done = subprocess.run(
        command, cwd=folder, env=environment() | variables, capture_output=True, text=True
    )
    if done.returncode or expected not in done.stdout:
        raise RuntimeError(f"{command} did not say {expected!r}:\n{done.stdout}{done.stderr}")


def timed_tick(project: Path, expected: str, *, after_a_new_slot: bool = False) -> float:
    if after_a_new_slot:
        time.sleep(1)
    return timed(lambda: call([sys.executable, "-m", "tablewright", "run"], project, expected))


def chain(number: int, first: str, following: str) -> str:
    """The source of one chain: each step takes the last one's value and adds one."""
    names = [f"c{number}_{step}" for step in range(LENGTH)]
    source = f"{first}\ndef {names[0]}() -> int:\n    return 1\n\n"
    for previous, name in pairwise(names):
        decorator = following.format(previous=previous)
        source += f"{decorator}\ndef {name}({previous}: int) -> int:\n    return {previous} + 1\n\n"
    return source


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def tablewright_project(folder: Path, every: str) -> Path:
    first, following = f'@tw.pipeline(every="{every}")', "@tw.pipeline(inputs=[{previous}])"
    files = {
        f"pipelines/chain{n}.py": "import tablewright as tw\n" + chain(n, first, following)
        for n in range(CHAINS)
    }
    write(folder, files | {"tablewright.toml": f'tick = "{every}"\n'})
    artifacts = tw.load(folder).run(quiet=True).artifacts
    assert [artifacts[f"c{n}_{LENGTH - 1}"] for n in range(CHAINS)] == [LENGTH] * CHAINS
    return folder


def project_at_rest(folder: Path) -> Path:
    """200 pipelines that have run, and three derived tables that are current."""
    import duckdb

    tablewright_project(folder, every="1 year")
    for name, query in QUERIES.items():
        write(folder, {f"pipelines/{name}.sql": query.format(cases="cases", by_week="by_week")})
    project = tw.load(folder)
    with project.open_store() as store:
        store.table("cases").replace(duckdb.sql(CASES))
    outcome = project.run(quiet=True)
    assert outcome.ok and len(outcome.refresh) == len(QUERIES)
    return folder


def repeat_history(project: Path, runs: int) -> None:
    """Grow a ledger by repeating its first tick, with a log for every run."""
    ledger = project / "warehouse.duckdb.tw" / "ledger.sqlite"
    size = CHAINS * LENGTH
    copies = "with recursive n(i) as (select 1 union all select i + 1 from n where i < ?) "
    with closing(sqlite3.connect(ledger)) as connection, connection:
        connection.execute(
            copies + "insert into ledger_ticks select 10 + i, command, state, host, pid, "
            "started, ended from n, ledger_ticks where id = 1",
            [runs // size],
        )
        connection.execute(
            copies + f"insert into ledger_runs select id + i * {size}, 10 + i, pipeline, "
            "slot - i * 3600, cause, token, state, reason, started, ended, errors, warnings, "
            "messages, versions, last_slot, slots from n cross join ledger_runs where id <= ?",
            [runs // size, size],
        )
        document = '{"logs": [], "errors": [], "metrics": [["rows", 1]], "events": []}'
        connection.execute("insert into ledger_details select id, ? from ledger_runs", [document])
        assert connection.execute("select count(*) from ledger_runs").fetchone()[0] >= runs


def peer_timer(python: Path, folder: Path, **variables: str) -> Callable[[], float]:
    ends = str([LENGTH] * CHAINS)
    return lambda: timed(lambda: call([python, "main.py"], folder, ends, **variables))


def dagster(scratch: Path) -> Callable[[], float]:
    """Its quickest way with history stored: one job in one process, values kept in memory."""
    calls = "".join(
        "    " + "(".join(f"c{n}_{s}" for s in reversed(range(LENGTH))) + "(" + ")" * LENGTH + "\n"
        for n in range(CHAINS)
    )
    job = "".join(chain(number, "@op", "@op") for number in range(CHAINS))
    main = f"""
from dagster import DagsterInstance
from chains import chains
result = chains.execute_in_process(
    instance=DagsterInstance.get(),
    run_config={{"loggers": {{"console": {{"config": {{"log_level": "ERROR"}}}}}}}},
)
print([result.output_for_node(f"c{{n}}_{LENGTH - 1}") for n in range({CHAINS})])
"""
    files = {
        "chains.py": f"from dagster import job, op\n{job}@job\ndef chains():\n{calls}",
        "main.py": main,
        "home/dagster.yaml": "telemetry:\n  enabled: false\n",
    }
    folder = write(scratch / "dagster", files)
    python = peer_python("dagster", "dagster==1.13.28")
    return peer_timer(python, folder, DAGSTER_HOME=str(folder / "home"))


def hamilton(scratch: Path) -> Callable[[], float]:
    """It keeps no history without a server, so it is timed with none."""
    main = f"""
from hamilton import driver
import chains
ends = [f"c{{n}}_{LENGTH - 1}" for n in range({CHAINS})]
print(list(driver.Builder().with_modules(chains).build().execute(ends).values()))
"""
    chains = "".join(chain(number, "", "") for number in range(CHAINS))
    folder = write(scratch / "hamilton", {"chains.py": chains, "main.py": main})
    return peer_timer(peer_python("hamilton", "apache-hamilton==1.90.0"), folder)


def sqlmesh(scratch: Path) -> Callable[[], float]:
    """Only the source and the three derived tables: it has no models for the 200 pipelines."""
    queries = {"cases": CASES} | {
        name: query.format(cases="bench.cases", by_week="bench.by_week")
        for name, query in QUERIES.items()
    }
    files = {
        f"models/{name}.sql": f"MODEL (name bench.{name}, kind FULL, cron '@yearly');\n{query}"
        for name, query in queries.items()
    }
    files["config.yaml"] = (
        "gateways:\n  local:\n    connection:\n      type: duckdb\n      database: db.duckdb\n"
        "model_defaults:\n  dialect: duckdb\n  start: 2020-01-01\n"
        "disable_anonymized_analytics: true\n"
    )
    folder = write(scratch / "sqlmesh", files)
    program = shutil.which("sqlmesh", path=peer_python("sqlmesh", "sqlmesh").parent)
    home = {"SQLMESH_HOME": os.fspath(folder / "home")}
    call([program, "plan", "--auto-apply", "--no-prompts"], folder, **home)
    return lambda: timed(lambda: call([program, "run"], folder, "No models are ready", **home))
