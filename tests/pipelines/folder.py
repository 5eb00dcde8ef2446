"""A project in a temporary folder, whose pipelines say what they did in a journal."""

import json
import subprocess
import sys
import textwrap
import time
from datetime import UTC, datetime

import tablewright as tw

PRELUDE = "import tablewright as tw; from journal import note, pause, switch\n"
JOURNAL = """
import time
from pathlib import Path

HERE = Path(__file__).parent


def note(*words):
    with (HERE / "journal.txt").open("a") as journal:
        journal.write(" ".join(map(str, words)) + "\\n")


def switch(name):
    return (HERE / name).exists()


def pause(name):
    \"\"\"Wait for as long as the switch is on.\"\"\"
    deadline = time.monotonic() + 100
    while switch(name) and time.monotonic() < deadline:
        time.sleep(0.01)
"""


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def states(run):
    return {entry.pipeline: entry.state for entry in run.status}


class Folder:
    def __init__(self, root, url):
        self.root, self.url = root, url
        (root / "pipelines").mkdir(parents=True)
        (root / "journal.py").write_text(JOURNAL)
        self.configure()
        self._processes = []

    def configure(self, **settings):
        settings = {"store": self.url, "tick": "15 minutes"} | settings
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value]
        (self.root / "tablewright.toml").write_text("".join(lines))

    def write(self, source, name="main.py"):
        """The source's first line, which is empty in a block of text, holds the imports."""
        path = self.root / "pipelines" / name
        path.parent.mkdir(exist_ok=True)
        body = textwrap.dedent(source).removeprefix("\n")
        path.write_text(PRELUDE + body if name.endswith(".py") else body, encoding="utf-8")
        return self

    def load(self):
        return tw.load(self.root)

    def tick(self, now, **options):
        return self.load().run(now=now, quiet=True, **options)

    def journal(self):
        """What has been noted since the last call."""
        path = self.root / "journal.txt"
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return lines

    def wait_for(self, line, count=1):
        path, deadline = self.root / "journal.txt", time.monotonic() + 100
        while not (path.exists() and path.read_text().splitlines().count(line) >= count):
            assert time.monotonic() < deadline, f"never noted: {line}"
            time.sleep(0.01)

    def on(self, name):
        (self.root / name).touch()

    def off(self, name):
        (self.root / name).unlink()

    def runs(self, pipeline=None):
        with self.load().history() as history:
            return history.runs(pipeline, limit=10**6)[::-1]

    def rows(self, table):
        with tw.open(self.url) as store:
            return sorted(tuple(row.values()) for row in store.table(table).read().to_pylist())

    def spawn(self, now, before=""):
        """A tick in a process of its own."""
        program = (
            f"import sys, tablewright as tw; project = tw.load('.')\n{before}\n"
            f"run = project.run(now={now!r}, quiet=True); sys.exit(run.trouble() or 0)"
        )
        self._processes.append(subprocess.Popen([sys.executable, "-c", program], cwd=self.root))
        return self._processes[-1]

    def kill(self, process):
        """Kill a tick, and wait until the ledger can tell: PostgreSQL takes a moment."""
        process.kill()
        process.wait()
        deadline = time.monotonic() + 100
        with self.load().history() as history:
            while not history.dead_ticks():
                assert time.monotonic() < deadline
                time.sleep(0.01)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
