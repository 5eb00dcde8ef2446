"""The `init` and `new` commands."""

import json
import keyword
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from tablewright.cli import in_project
from tablewright.cli.options import HERE, Where, split_names
from tablewright.cli.output import say
from tablewright.cli.scaffold.orchestrators import ORCHESTRATORS, Host, shell_words, tick_minutes
from tablewright.declarations.pipeline import CADENCE_KEYWORDS, pipeline
from tablewright.errors import DefinitionError, Error
from tablewright.pipelines.definition.importer import PACKAGE
from tablewright.pipelines.definition.settings import SETTINGS_FILE, read_settings
from tablewright.schedule.keywords import DEFAULT_EVERY, parse_cadence

Multiple = Annotated[list[str] | None, Parameter(consume_multiple=True)]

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


def init(
    folder: Path = Path(),
    /,
    *,
    orchestrator: Annotated[
        Literal["cron", "systemd", "github", "script", "quarto"], Parameter(name="--with")
    ] = "cron",
    tick: str | None = None,
    force: bool = False,
) -> None:
    """Create a project, with an example pipeline and what calls its ticks.

    Parameters
    ----------
    folder
        Where to create it.
    orchestrator
        What will call `tablewright run`.
    tick
        How often, such as "15 minutes".
    force
        Overwrite files that exist.
    """
    folder = folder.resolve()
    files = {}
    if (folder / SETTINGS_FILE).exists() and not force:
        # The folder is a project already: add only the orchestrator, for the project's tick.
        existing = read_settings(folder).tick
        if not existing:
            raise DefinitionError(f'Set a tick in {SETTINGS_FILE} first: tick = "15 minutes".')
        if tick and tick_minutes(tick) != tick_minutes(existing):
            raise DefinitionError(f"{SETTINGS_FILE} has tick = {existing!r}. Change it there.")
        tick = existing
    else:
        tick = " ".join((tick or ORCHESTRATORS[orchestrator].tick).split())
        files[SETTINGS_FILE] = _SETTINGS.format(tick=tick)
    if not any((folder / PACKAGE).rglob("*.py")):
        files[f"{PACKAGE}/visits.py"] = _EXAMPLE
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = _IGNORED
    host = Host(folder, sys.executable, tick_minutes(tick))
    own, instructions = ORCHESTRATORS[orchestrator].write(host)
    paths = {folder / name: text for name, text in (files | own).items()}
    _write(paths, force)
    for path in paths:
        say(f"Wrote {path}")
    say(f"\nTo start, in {shell_words(str(folder))}:\n{instructions}")


def new(
    name: str,
    /,
    *,
    every: str | None = None,
    cron: str | None = None,
    start: str | None = None,
    tz: str | None = None,
    hours: Multiple = None,
    days: Multiple = None,
    months: Multiple = None,
    catch_up: Literal["latest", "all", "none"] | None = None,
    skip: bool = False,
    priority: int | None = None,
    flags: Multiple = None,
    labels: Multiple = None,
    log_level: str | None = None,
    inputs: Multiple = None,
    outputs: Multiple = None,
    retries: int | None = None,
    timeout: str | None = None,
    force: bool = False,
    where: Where = HERE,
) -> None:
    """Add pipelines/NAME.py to the project. Lists are separated by spaces or commas.

    Parameters
    ----------
    name
        The name of the file and of its function.
    every
        The step, such as "2 hours" or weekly. By default "1 day".
    cron
        A cron expression, in place of --every.
    start
        The first run or the phase: a date, a timestamp, 08:00, "Mon 04:00" or "15 04:00".
    tz
        An IANA time zone. By default UTC.
    hours
        Only these hours, 0 to 23.
    days
        Only these days: 1 to 31, or Mon to Sun.
    months
        Only these months, 1 to 12.
    catch_up
        Which slots to run after an outage.
    skip
        Never run on schedule.
    priority
        1 goes first.
    flags
        Tags, for listing and for run --flag.
    labels
        Pairs, written key=value.
    log_level
        The least level that is kept. By default INFO.
    inputs
        The pipelines or tables that it follows.
    outputs
        The pipelines that follow it.
    retries
        How many more attempts a failure gets.
    timeout
        How long it may take, such as "30 minutes".
    force
        Overwrite the file if it exists.
    """
    keywords = {
        "every": every,
        "cron": cron,
        "start": start,
        "tz": tz,
        "hours": _numbers(hours),
        "days": _numbers(days),
        "months": _numbers(months),
        "catch_up": catch_up,
        "skip": skip or None,
        "priority": priority,
        "flags": split_names(flags),
        "labels": labels and dict(label.partition("=")[::2] for label in labels),
        "log_level": log_level,
        "inputs": split_names(inputs),
        "outputs": split_names(outputs),
        "retries": retries,
        "timeout": timeout,
    }
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    with in_project(where.settings(), may_be_empty=True) as project:
        files = {node.name: node.file for node in project.graph.pipelines.values()}
    function = re.sub(r"[ -]+", "_", name.removesuffix(".py"))
    if not function.isidentifier() or keyword.iskeyword(function) or function in ("tw", "ctx"):
        raise DefinitionError(f"{name!r} cannot name a function. Use letters, digits and _.")
    if files.get(function) not in (None, f"{PACKAGE}/{function}.py"):
        raise DefinitionError(f"{files[function]} has a pipeline {function}. Choose another name.")
    path = project.settings.root / PACKAGE / f"{function}.py"
    _write({path: _pipeline_source(function, given)}, force)
    say(f"Wrote {path}")
    for error in where.load().build_errors:
        say(f"Does not build yet: {error}", aside=True)


def _pipeline_source(function: str, keywords: Mapping[str, Any]) -> str:
    """Validate the keywords, and return the text of the pipeline's file."""
    if not keywords.keys() & {"every", "cron", "inputs"}:
        keywords = {"every": DEFAULT_EVERY, **keywords}
    pipeline(**keywords)(new)  # only to validate the keywords
    cadence = {key: keywords[key] for key in CADENCE_KEYWORDS if key in keywords}
    if cadence.keys() - {"tz"} and not cadence.keys() & {"every", "cron"}:
        raise DefinitionError("A pipeline with inputs has slots only if you give it --every.")
    parse_cadence(**cadence)
    arguments = [f"{key}={_literal(value)}" for key, value in keywords.items()]
    decorator = f"@tw.pipeline({', '.join(arguments)})"
    if len(decorator) > 88:
        decorator = "@tw.pipeline(\n" + "".join(f"    {each},\n" for each in arguments) + ")"
    return (
        f"import tablewright as tw\n\n\n{decorator}\n"
        f'def {function}(ctx):\n    ctx.log.info("Running for %s", ctx.slot)\n'
    )


def _numbers(values: list[str] | None) -> list[int | str] | None:
    return [int(part) if part.isdecimal() else part for part in split_names(values) or ()] or None


def _literal(value: object) -> str:
    # JSON's strings and lists are valid Python, with the double quotes that formatters prefer.
    return repr(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)


def _write(files: Mapping[Path, str], overwrite: bool) -> None:
    if not overwrite and (taken := [str(path) for path in files if path.exists()]):
        raise Error(f"{', '.join(taken)} exists, so nothing was written. Use --force to overwrite.")
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise Error(f"The files could not be written: {error}") from None
