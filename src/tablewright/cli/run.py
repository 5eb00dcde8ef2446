"""The commands that run pipelines: `run`, `invoke`, `retry`, `backfill`, `state` and `rewind`."""

import os
from dataclasses import dataclass
from json import loads
from typing import Annotated

from cyclopts import Parameter

from tablewright.cli import exit_code, in_project
from tablewright.cli.options import HERE, Where
from tablewright.cli.output import print_json, print_result
from tablewright.errors import DefinitionError
from tablewright.pipelines.project import RunOptions
from tablewright.pipelines.tick.result import Run

Only = Annotated[bool, Parameter(help="Leave out what follows it.")]
DryRun = Annotated[bool, Parameter(help="Only list what would run.")]


@Parameter(name="*", group="How")
@dataclass(frozen=True, kw_only=True)
class How:
    """How to run.

    Parameters
    ----------
    now
        Act as if it were this time, such as 2026-03-01T06:00. By default in the project's zone.
    workers
        How many pipelines and plans run at once.
    executor
        Run plans on `dask`, a local cluster, or on `dask:ADDRESS`.
    restart
        Drop the plans that resume=True has staged.
    log_to_console
        Show pipelines' logs and prints as they come.
    log_to_file
        Add them to this file.
    quiet
        Print only what went wrong.
    json
        Print the outcome as JSON.
    """

    now: str | None = None
    workers: int | None = None
    executor: str | None = None
    restart: bool = False
    log_to_console: bool = False
    log_to_file: str | None = None
    quiet: bool = False
    json: bool = False

    def options(self, *, manual: bool) -> RunOptions:
        shows_logs = manual and not self.quiet and not self.json
        return RunOptions(
            now=self.now,
            workers=self.workers,
            executor=self.executor,
            restart=self.restart,
            log_to_console=self.log_to_console or shows_logs or None,
            log_to_file=self.log_to_file and os.path.abspath(self.log_to_file),
            quiet=self.quiet or self.json,
        )

    def finish(self, result: Run) -> int:
        if self.json:
            print_json(result)
        return exit_code(result, quiet=self.quiet)


_DEFAULT_HOW = How()


def run(
    *,
    tick: str | None = None,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    flag: list[str] | None = None,
    dry_run: DryRun = False,
    how: How = _DEFAULT_HOW,
    where: Where = HERE,
) -> int:
    """Run whatever is due, then exit: with 1 if anything failed, was held or did not build.

    Parameters
    ----------
    tick
        How often this command is called, such as "15 minutes". By default the project's.
    everything
        Run every pipeline, whatever its schedule and skip.
    flag
        Keep to the pipelines that have this flag. May be repeated.
    """
    options = how.options(manual=False)
    with in_project(where.settings()) as project:
        return how.finish(
            project.run(tick=tick, run_all=everything, flags=flag or (), dry_run=dry_run, **options)
        )


def invoke(
    pipeline: str,
    /,
    *,
    only: Only = False,
    send: bool = False,
    how: How = _DEFAULT_HOW,
    where: Where = HERE,
) -> int:
    """Run one pipeline now, with the results it needs and what follows it.

    Parameters
    ----------
    pipeline
        Its name.
    send
        Let tw.notify send.
    """
    options = how.options(manual=True)
    with in_project(where.settings()) as project:
        return how.finish(project.invoke(pipeline, only=only, send=send, **options))


def retry(
    pipeline: str | None = None,
    /,
    *,
    only: Only = False,
    send: bool = False,
    how: How = _DEFAULT_HOW,
    where: Where = HERE,
) -> int:
    """Run the last failed slot again, and what follows it. Ticks never do.

    Parameters
    ----------
    pipeline
        Its name. By default every pipeline that is failing.
    send
        Let tw.notify send even if the failed run came from invoke or backfill.
    """
    options = how.options(manual=True)
    with in_project(where.settings()) as project:
        return how.finish(project.retry(pipeline, only=only, send=send, **options))


def backfill(
    pipeline: str,
    /,
    *,
    start: Annotated[str, Parameter(name="--from")],
    end: Annotated[str | None, Parameter(name="--to")] = None,
    only: bool = False,
    send: bool = False,
    force: bool = False,
    dry_run: DryRun = False,
    how: How = _DEFAULT_HOW,
    where: Where = HERE,
) -> int:
    """Run a pipeline's past slots in order, stopping at the first failure.

    Parameters
    ----------
    pipeline
        Its name.
    start
        The first day or time, in the pipeline's zone.
    end
        The last day or time, which is included. By default now.
    only
        Leave out what follows the pipeline.
    send
        Let tw.notify send.
    force
        Allow a table that each run replaces to be left at an earlier slot.
    """
    options = how.options(manual=True)
    with in_project(where.settings()) as project:
        result = project.backfill(
            pipeline, start, end, only=only, send=send, force=force, dry_run=dry_run, **options
        )
        return how.finish(result)


def state(
    pipeline: str,
    /,
    *,
    replace: Annotated[str | None, Parameter(name="--set")] = None,
    where: Where = HERE,
) -> None:
    """Print a pipeline's ctx.state as JSON.

    Parameters
    ----------
    pipeline
        Its name.
    replace
        First replace it with this JSON object. With '{}' the pipeline starts from the beginning.
    """
    try:
        given = None if replace is None else loads(replace)
    except (ValueError, RecursionError):
        given = None
    if replace is not None and not isinstance(given, dict):
        raise DefinitionError("""--set takes a JSON object, as in '{"since": "2026-01-05"}'.""")
    print_json(where.load().state(pipeline, given))


def rewind(*, json: bool = False, where: Where = HERE) -> None:
    """Take back the slots that a wrong clock, or a --now in the future, has used up.

    They then run when their time comes. What the early runs wrote stays.

    Parameters
    ----------
    json
        Print the pipelines' names as JSON.
    """
    names = where.load().rewind()
    text = f"Rewound {', '.join(names)}." if names else "No pipeline is ahead of the clock."
    print_result({"pipelines": names}, text, json)
