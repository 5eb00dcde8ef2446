"""Running one plan: the users' functions with their parameters filled, wherever that happens."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tablewright.declarations.plans import Skip, argument_list
from tablewright.pipelines.calls.capture import capture
from tablewright.pipelines.calls.context import Context, current
from tablewright.pipelines.calls.job import Action, Failure

if TYPE_CHECKING:
    from tablewright.pipelines.calls.binding import Site
    from tablewright.pipelines.calls.returned_rows import Piece, Shape

BATCH_SECONDS = 0.25
_BATCH_BYTES = 16 * 2**20


class Task(NamedTuple):
    """One plan to run. `known` is its fingerprint at its last commit, under `skip_unchanged`.

    A worker that has no disk in common with the coordinator gets `files` in place of `folder`.
    """

    position: int
    arguments: Mapping[str, Any]
    first: bool = True
    last: bool = True
    shapes: tuple[Shape, ...] = ()
    known: str | None = None
    folder: Path | None = None
    files: dict[str, bytes] | None = None


class Result:
    """What came of a task. `values` has one entry a call, and `pieces` one list a table."""

    def __init__(self, position: int, folder: Path | None = None) -> None:
        self.position = position
        self.state: Literal["done", "skipped", "unchanged", "failed"] = "done"
        self.values: list[Any] = []
        self.pieces: list[list[Piece]] = []
        self.fingerprint: str | None = None
        self.reason = ""
        self.failure: Failure | None = None
        self.records: list[Any] = []
        self.metrics: list[tuple[str, Any]] = []
        self.writes: list[tuple[str, Action, int]] = []
        self.folder = folder
        self.files: dict[str, bytes] | None = None

    def fail(self, error: BaseException) -> Result:
        self.state, self.failure = "failed", Failure.of(error)
        self.values, self.pieces = [], []
        return self


def supervised(site: Site, task: Task, work: Callable[[Context, Result], None]) -> Result:
    """Do `work` with a context, capturing its output, and turning its exceptions into a state."""
    result = Result(task.position, folder=task.folder)
    pipeline = site.job.pipeline
    with capture(pipeline.name, pipeline.log_level) as captured:
        ctx = Context(site, task, result, captured.log)
        entered = current.set(ctx)
        try:
            work(ctx, result)
        except Skip as skip:
            result.state, result.reason = "skipped", str(skip)
            result.values, result.pieces = [], []
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            result.fail(error)
        finally:
            current.reset(entered)
    result.records = captured.records
    return result


def run_plan(site: Site, task: Task) -> Result:
    def work(ctx: Context, result: Result) -> None:
        _run_analyses(site, task, ctx, result)

    if task.files is None:
        return supervised(site, task, work)
    from tempfile import TemporaryDirectory

    from tablewright.pipelines.publish.folder_swap import read_folder, write_folder

    with TemporaryDirectory() as folder:
        write_folder(Path(folder), task.files)
        result = supervised(site, task._replace(folder=Path(folder)), work)
        result.folder, result.files = None, read_folder(Path(folder))
    return result


def list_plans(site: Site, task: Task) -> Result:
    """Call `for_each`. The result's one value is the list of plans."""

    def work(ctx: Context, result: Result) -> None:
        for_each = site.job.pipeline.work.for_each
        assert callable(for_each)
        result.values.append(argument_list(site.call(for_each, ctx), "for_each"))

    return supervised(site, task, work)


def run_in_worker(
    site: Site, run: Callable[[Site, Task], Result], tasks: list[Task]
) -> list[Result]:
    """Run tasks until a short time or a little memory is spent; the caller sends the rest again."""
    from tablewright.pipelines.workers.worker import portable

    results, size, deadline = [], 0, time.monotonic() + BATCH_SECONDS
    for task in tasks:
        results.append(result := run(site, task))
        if result.failure and result.failure.exception:
            result.failure = result.failure._replace(exception=portable(result.failure.exception))
        size += sum(piece.size for pieces in result.pieces for piece in pieces)
        if size > _BATCH_BYTES or time.monotonic() > deadline:
            break
    return results


def _run_analyses(site: Site, task: Task, ctx: Context, result: Result) -> None:
    pipeline = site.job.pipeline
    work = pipeline.work
    selected, analyses = site.select(ctx, task.arguments)
    if work.skip_unchanged:
        from tablewright.pipelines.calls.unchanged import fingerprint

        result.fingerprint = fingerprint(site, ctx, [task.arguments, selected, analyses])
        if result.fingerprint is not None and result.fingerprint == task.known:
            result.state = "unchanged"
            return
    result.pieces = [[] for _ in task.shapes]
    for number, analysis in enumerate(analyses):
        ctx.first_in_plan, ctx.last_in_plan = number == 0, number == len(analyses) - 1
        ctx._analysis = analysis
        value = site.call(pipeline.function, ctx, task.arguments, selected, analysis)
        if task.shapes:
            from tablewright.pipelines.calls.returned_rows import returned_pieces

            for pieces, piece in zip(
                result.pieces, returned_pieces(value, task.shapes, work.writes.by_name), strict=True
            ):
                pieces.append(piece)
        elif not work.writes:
            result.values.append(value)
