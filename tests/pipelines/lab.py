"""A throwaway project whose data source does what the test scripts."""

import multiprocessing
import os
import textwrap
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import tablewright as tw
from tablewright.api.runs import staging_folders

WEEKS = [1, 2, 3, 4, 5, 6]
COUNTIES = ["east", "west"]

PRELUDE = f"""
import os, time
import pyarrow as pa
import tablewright as tw

WEEKS, COUNTIES = {WEEKS}, {COUNTIES}
cases = tw.Table(
    "cases", columns={{"week": "integer", "county": "text", "n": "integer"}}, key=["week", "county"]
)
"""

SOURCE = f"""
import os, signal, time
import tablewright as tw

@tw.resource
def pull(script):
    def pull(week):
        with open(script["calls"], "a") as calls:
            print(week, file=calls)
        if week in script.get("fail", ()):
            raise ConnectionError(f"week {{week}} is unavailable")
        if week in script.get("skip", ()):
            raise tw.Skip("not published yet")
        if week in script.get("die", ()):
            os._exit(9)
        if week == script.get("kill"):
            os.kill(script["coordinator"], getattr(signal, "SIGKILL", signal.SIGTERM))
            time.sleep(0.3)
            raise RuntimeError("outlived the coordinator")
        counties = [] if week in script.get("empty", ()) else {COUNTIES}
        n = script.get("revised", {{}}).get(week, script["n"])
        return [{{"week": week, "county": county, "n": n}} for county in counties]

    return pull
"""


def rows(n, weeks=WEEKS):
    """What the table holds when these weeks were last pulled with this `n`."""
    return [(week, county, n) for week in weeks for county in COUNTIES]


class Lab:
    def __init__(self, root, url, **options):
        self.root, self.url, self.options = root, url, options
        self.now = datetime(2026, 1, 4, 0, 1, tzinfo=UTC)
        self._calls = root / "calls.txt"
        (root / "pipelines").mkdir(parents=True)
        (root / "pipelines" / "source.py").write_text(SOURCE)
        (root / "tablewright.toml").write_text(f"store = '{url}'\ntick = '1 hour'\n")

    def write(self, code, name="flow"):
        (self.root / "pipelines" / f"{name}.py").write_text(PRELUDE + textwrap.dedent(code))

    @property
    def project(self):
        project = tw.load(self.root)
        assert not project.build_errors, project.build_errors
        return project

    def run(self, n=1, *, days=1, options=None, **script):
        """A tick, `days` after the last one. The source's rows then hold `n`."""
        self.now += timedelta(days=days, minutes=0 if days else 1)
        return self.project.run(**self._keywords(n, script, options))

    def succeed(self, *arguments, **keywords):
        run = self.run(*arguments, **keywords)
        assert run.ok, "".join(f.traceback for fs in run.errors.values() for f in fs) or run
        return run

    def fail(self, *arguments, **keywords):
        """The one reason for which the tick fails."""
        run = self.run(*arguments, **keywords)
        [reason] = [entry.reason for entry in run.status if entry.state == "failed"]
        return reason

    def crash(self, n, *, at=None, **script):
        """The next day's tick, in a process that is killed: by a plan, or on entering `at`."""
        self.now += timedelta(days=1)
        forks = "forkserver" in multiprocessing.get_all_start_methods()
        context = multiprocessing.get_context("forkserver" if forks else "spawn")
        if forks:
            context.set_forkserver_preload(_PRELOADED)
        arguments = (self.root, self._keywords(n, script, None), dict(os.environ), at)
        process = context.Process(target=_doomed_tick, args=arguments)
        process.start()
        process.join()
        assert process.exitcode not in (0, 1)

    def pulled(self):
        """The weeks that the last tick asked its source for."""
        return sorted(map(int, self._calls.read_text().split()))

    def table(self, name="cases"):
        with tw.open(self.url) as store:
            return _contents(store, name)

    def events(self, run_id):
        with self.project.history() as history:
            return history.details(run_id).events

    def staged_files(self):
        with tw.open(self.url) as store:
            [folder] = staging_folders(store, ["cases"])
        return sorted(folder.parent.rglob("*.parquet"))

    @contextmanager
    def watching(self, name="cases"):
        """Yields the states of a table that a reader sees meanwhile."""
        seen, errors, done = set(), [], threading.Event()

        def watch():
            try:
                while not done.wait(0.1):
                    seen.add(tuple(self.table(name)))
            except Exception as error:
                errors.append(error)

        seen.add(tuple(self.table(name)))
        reader = threading.Thread(target=watch)
        reader.start()
        try:
            yield seen
        finally:
            done.set()
            reader.join()
        assert not errors
        seen.add(tuple(self.table(name)))

    def _keywords(self, n, script, options):
        self._calls.write_text("")
        script = {"n": n, "calls": str(self._calls), **script}
        chosen = self.options if options is None else options
        return {"now": self.now, "quiet": True, "resources": {"script": script}, **chosen}


_PRELOADED = [__name__, "tablewright.pipelines.publish.resume", "tablewright.api.store", "duckdb"]


def _contents(store, name):
    table = store.table(name)
    return sorted(tuple(row.values()) for row in table.read().to_pylist()) if table.exists else []


def _doomed_tick(root, keywords, environment, at):
    os.environ.update(environment)
    keywords["resources"]["script"]["coordinator"] = os.getpid()
    if at is not None:
        owner, name = at
        setattr(owner, name, lambda *arguments: os._exit(9))
    tw.load(root).run(**keywords)
