"""The `init` and `new` commands."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from tablewright.cli import in_project
from tablewright.cli.options import HERE, Where, split_names
from tablewright.cli.output import say
from tablewright.cli.scaffold.templates import create_pipeline, create_project

Multiple = Annotated[list[str] | None, Parameter(consume_multiple=True)]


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
    written, instructions = create_project(folder, orchestrator, tick, overwrite=force)
    say("\n".join([*(f"Wrote {path}" for path in written), "", instructions]))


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
    say(f"Wrote {create_pipeline(project.settings.root, name, given, files, overwrite=force)}")
    for error in where.load().build_errors:
        say(f"Does not build yet: {error}", aside=True)


def _numbers(values: list[str] | None) -> list[int | str] | None:
    return [int(part) if part.isdecimal() else part for part in split_names(values) or ()] or None
