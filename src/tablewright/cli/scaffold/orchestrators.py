"""The files that `init --with` writes to schedule ticks: cron, systemd, GitHub and others."""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tablewright.declarations.durations import positive_seconds
from tablewright.errors import DefinitionError

_MINUTES_PER_DAY = 24 * 60


class Host(NamedTuple):
    """Where the project is, the Python that has Tablewright, and the minutes between ticks."""

    folder: Path
    python: str
    minutes: int

    @property
    def cron(self) -> str:
        if self.minutes < 60:
            return f"*/{self.minutes} * * * *" if self.minutes > 1 else "* * * * *"
        if self.minutes < _MINUTES_PER_DAY:
            return f"0 */{self.minutes // 60} * * *" if self.minutes > 60 else "0 * * * *"
        return "0 0 * * *"


class Orchestrator(NamedTuple):
    """A default tick, and a function that returns the files by name and the setup steps."""

    tick: str
    write: Callable[[Host], tuple[dict[str, str], str]]


def tick_minutes(tick: str) -> int:
    """Return a tick's length in minutes. Raise unless it divides an hour or a day evenly."""
    minutes = positive_seconds(tick, "tick") / 60
    if minutes % 1 or (
        60 % minutes if minutes < 60 else minutes % 60 or _MINUTES_PER_DAY % minutes
    ):
        raise DefinitionError(
            f"A timer cannot tick evenly every {tick}. Choose minutes that divide an hour, "
            "or hours that divide a day."
        )
    return int(minutes)


def shell_words(*words: str) -> str:
    """Quote a command or a path as this system's scheduler and shell read it."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _cron(host: Host) -> tuple[dict[str, str], str]:
    folder, python = shlex.quote(str(host.folder)), shlex.quote(host.python)
    command = f"cd {folder} && {python} -m tablewright run --quiet".replace("%", r"\%")
    line = f"# Prints, and so mails, only when something is wrong.\n{host.cron} {command}\n"
    return {"tablewright.cron": line}, "  (crontab -l; cat tablewright.cron) | crontab -"


def _systemd(host: Host) -> tuple[dict[str, str], str]:
    unit = "tablewright-" + re.sub(r"[^A-Za-z0-9_]+", "-", host.folder.name).strip("-")
    python = re.sub(r'(["\\])', r"\\\1", host.python).replace("%", "%%")
    calendar = f"*:0/{host.minutes}" if host.minutes < 60 else f"0/{host.minutes // 60}:00"
    service = f"""\
[Unit]
Description=Start a Tablewright tick

[Service]
Type=oneshot
# Each tick is a unit of its own, so that a long pipeline does not hold up the next tick.
ExecStart=systemd-run --user --collect --same-dir --quiet "{python}" -m tablewright run --quiet
WorkingDirectory={str(host.folder).replace("%", "%%")}
"""
    timer = f"""\
[Unit]
Description=Tablewright ticks

[Timer]
OnCalendar={"daily" if host.minutes == _MINUTES_PER_DAY else calendar}
AccuracySec=1s
Persistent=true

[Install]
WantedBy=timers.target
"""
    steps = (
        f'  systemctl --user link "$PWD/{unit}.service"\n'
        f'  systemctl --user enable --now "$PWD/{unit}.timer"\n'
        "  loginctl enable-linger"
    )
    return {f"{unit}.service": service, f"{unit}.timer": timer}, steps


def _github(host: Host) -> tuple[dict[str, str], str]:
    if host.minutes < 5:
        raise DefinitionError("GitHub Actions ticks at most every 5 minutes.")
    workflow = f"""\
name: Tablewright
on:
  schedule:
    - cron: "{host.cron}"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  tick:
    runs-on: ubuntu-latest
    env:
      # A runner keeps no files, so tables and the record of runs belong in PostgreSQL.
      TABLEWRIGHT_STORE: ${{{{ secrets.TABLEWRIGHT_STORE }}}}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt
      - run: tablewright run
"""
    files = {".github/workflows/tablewright.yml": workflow}
    if not (host.folder / "requirements.txt").exists():
        files["requirements.txt"] = _requirement() + "\n"
    steps = (
        "  Check that requirements.txt says where you install Tablewright from.\n"
        "  Add the repository secret TABLEWRIGHT_STORE, a postgresql:// address, and push."
    )
    return files, steps


def _requirement() -> str:
    """Return the pip requirement for the installed Tablewright, by its repository if it has one."""
    from importlib.metadata import distribution

    installed = distribution("tablewright")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if source := origin.get("vcs_info"):
        address = f"{source['vcs']}+{origin['url']}@{source['commit_id']}"
        return f"tablewright[postgres,notify] @ {address}"
    return f"tablewright[postgres,notify]=={installed.version}"


def _script(host: Host) -> tuple[dict[str, str], str]:
    script = '''\
"""One tick. Have any scheduler call this as often as `tick` in tablewright.toml says."""

import sys
from pathlib import Path

import tablewright as tw

if __name__ == "__main__":
    run = tw.load(Path(__file__).parent).run()
    sys.exit(0 if run.ok else 1)
'''
    command = shell_words(host.python, str(host.folder / "orchestrator.py"))
    return {"orchestrator.py": script}, f"  Every {host.minutes} minutes, call: {command}"


def _quarto(host: Host) -> tuple[dict[str, str], str]:
    document = """\
---
title: Pipelines
format: html
execute:
  echo: false
  daemon: false
---

```{python}
import tablewright as tw

project = tw.load(".")
run = project.run(quiet=True)
print(run)
```

## Status

```{python}
project.status()
```

## Next runs

```{python}
project.run_sequence(10)
```
"""
    steps = f"  Every {host.minutes} minutes, call: quarto render orchestrator.qmd"
    return {"orchestrator.qmd": document}, steps


ORCHESTRATORS = {
    "cron": Orchestrator("5 minutes", _cron),
    "systemd": Orchestrator("5 minutes", _systemd),
    "github": Orchestrator("1 hour", _github),
    "script": Orchestrator("15 minutes", _script),
    "quarto": Orchestrator("1 hour", _quarto),
}
