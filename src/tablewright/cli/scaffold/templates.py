"""Writes the files of a new project, or of a new pipeline."""

from __future__ import annotations

import json
import keyword
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tablewright.cli.scaffold.orchestrators import ORCHESTRATORS, Host, tick_minutes
from tablewright.declarations.pipeline import CADENCE_KEYWORDS, pipeline
from tablewright.errors import DefinitionError, Error
from tablewright.pipelines.definition.importer import PACKAGE
from tablewright.pipelines.definition.settings import SETTINGS_FILE, read_settings
from tablewright.schedule.keywords import DEFAULT_EVERY, parse_cadence

_SETTINGS = """\
# A DuckDB file, or a postgresql:// address. TABLEWRIGHT_STORE takes its place when set.
store = "warehouse.duckdb"

# How often `tablewright run` is called.
tick = "{tick}"

# workers = 4
# alerts = ["${{ALERT_URL}}"]
# heartbeat = "${{HEARTBEAT_URL}}"
"""
_IGNORED = "*.duckdb\n*.duckdb.wal\n*.duckdb.tw/\n__pycache__/\ntablewright.log*\n"
_EXAMPLE = '''\
"""A first pipeline. Try `tablewright invoke count_visits`, then make it your own."""

import tablewright as tw

visits = tw.Table("visits", columns={"day": "date", "visits": "integer"}, key=["day"])

monthly_visits = tw.derived(
    "monthly_visits",
    "select date_trunc('month', day) as month, sum(visits) as visits from visits group by month",
)


@tw.pipeline(every="1 day", start="06:00", writes=tw.upsert(visits))
def count_visits(ctx):
    ctx.log.info("Counting the visits of %s", ctx.today)
    return [{"day": ctx.today, "visits": 100 + ctx.today.day}]
'''


def create_project(
    folder: Path, orchestrator: str, tick: str | None, *, overwrite: bool = False
) -> tuple[list[Path], str]:
    """Write a project's files. Return their paths, and instructions for the user.

    In a folder that already is a project, only the orchestrator is added, for the project's tick.
    """
    folder = folder.resolve()
    files = {}
    if (folder / SETTINGS_FILE).exists() and not overwrite:
        existing = read_settings(folder).tick
        if existing and tick and tick_minutes(tick) != tick_minutes(existing):
            raise DefinitionError(f"{SETTINGS_FILE} has tick = {existing!r}. Change it there.")
        if not existing:
            raise DefinitionError(f'Set a tick in {SETTINGS_FILE} first: tick = "15 minutes".')
        tick = existing
    else:
        tick = " ".join((tick or ORCHESTRATORS[orchestrator].tick).split())
        files[SETTINGS_FILE] = _SETTINGS.format(tick=tick)
    if not any((folder / PACKAGE).rglob("*.py")):
        files[f"{PACKAGE}/visits.py"] = _EXAMPLE
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = _IGNORED
    own, instructions = ORCHESTRATORS[orchestrator].write(
        Host(folder, sys.executable, tick_minutes(tick))
    )
    written = _write({folder / name: text for name, text in (files | own).items()}, overwrite)
    return written, f"To start, in {shlex.quote(str(folder))}:\n{instructions}"


def create_pipeline(
    root: Path,
    name: str,
    keywords: Mapping[str, Any],
    files: Mapping[str, str],
    *,
    overwrite: bool = False,
) -> Path:
    """Validate the keywords and write `pipelines/NAME.py`. `files` maps pipelines to files."""
    function = re.sub(r"[ -]+", "_", name.removesuffix(".py"))
    if not function.isidentifier() or keyword.iskeyword(function) or function in ("tw", "ctx"):
        raise DefinitionError(f"{name!r} cannot name a function. Use letters, digits and _.")
    if files.get(function) not in (None, f"{PACKAGE}/{function}.py"):
        raise DefinitionError(f"{files[function]} has a pipeline {function}. Choose another name.")
    if not keywords.keys() & {"every", "cron", "inputs"}:
        keywords = {"every": DEFAULT_EVERY, **keywords}
    pipeline(**keywords)(create_pipeline)  # only to validate the keywords
    cadence = {key: keywords[key] for key in CADENCE_KEYWORDS if key in keywords}
    if cadence.keys() - {"tz"} and not cadence.keys() & {"every", "cron"}:
        raise DefinitionError("A pipeline with inputs has slots only if you give it --every.")
    parse_cadence(**cadence)
    arguments = [f"{key}={_literal(value)}" for key, value in keywords.items()]
    decorator = f"@tw.pipeline({', '.join(arguments)})"
    if len(decorator) > 88:
        decorator = "@tw.pipeline(\n" + "".join(f"    {each},\n" for each in arguments) + ")"
    text = (
        f"import tablewright as tw\n\n\n{decorator}\n"
        f'def {function}(ctx):\n    ctx.log.info("Running for %s", ctx.slot)\n'
    )
    [path] = _write({root / PACKAGE / f"{function}.py": text}, overwrite)
    return path


def _literal(value: object) -> str:
    # JSON's strings and lists are valid Python, with the double quotes that formatters prefer.
    return repr(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)


def _write(files: Mapping[Path, str], overwrite: bool) -> list[Path]:
    if not overwrite and (taken := [str(path) for path in files if path.exists()]):
        raise Error(f"{', '.join(taken)} exists, so nothing was written. Use --force to overwrite.")
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise Error(f"The files could not be written: {error}") from None
    return list(files)
