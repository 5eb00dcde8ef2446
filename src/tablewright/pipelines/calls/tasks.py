"""Runs one task, which is one plan of a job, in whichever process it was sent to."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tablewright.declarations.plans import Skip
from tablewright.pipelines.calls.capture import capture, pipeline_log
from tablewright.pipelines.calls.context import Context
from tablewright.pipelines.calls.job import Action, Failure, Job
from tablewright.pipelines.calls.state import Change, State, applied, changes_between

if TYPE_CHECKING:
    from tablewright.pipelines.calls.returned_rows import ReturnedRows, TableSpec
    from tablewright.pipelines.calls.runtime import JobRuntime

current_task: ContextVar[RunningTask | None] = ContextVar("tablewright_task", default=None)


class Task(NamedTuple):
    """One plan to run. `last_fingerprint` is from its last commit, under `skip_unchanged`.

    A worker that shares no disk with the coordinator gets `files` in place of `folder`.
    `state_changes` are those that the run made before its plans.
    """

    position: int
    arguments: Mapping[str, Any]
    first: bool = True
    last: bool = True
    specs: tuple[TableSpec, ...] = ()
    last_fingerprint: str | None = None
    folder: Path | None = None
    files: dict[str, bytes] | None = None
    state_changes: Sequence[Change] = ()


class TaskResult:
    """The result of a task. `values` has an entry for each call, `rows` a list for each table."""

    def __init__(self, position: int, folder: Path | None = None) -> None:
        self.position = position
        self.state: Literal["done", "skipped", "unchanged", "failed"] = "done"
        self.values: list[Any] = []
        self.rows: list[list[ReturnedRows]] = []
        self.fingerprint: str | None = None
        self.reason = ""
        self.failure: Failure | None = None
        self.records: list[Any] = []
        self.metrics: list[tuple[str, Any]] = []
        self.writes: list[tuple[str, Action, int]] = []
        self.state_changes: list[Change] = []
        self.folder = folder
        self.files: dict[str, bytes] | None = None

    def fail(self, error: BaseException) -> TaskResult:
        self.state, self.failure, self.rows = "failed", Failure.of(error), []
        return self


class RunningTask:
    """The state of a task while it runs. Users see part of it through `Context`."""

    def __init__(self, runtime: JobRuntime, task: Task) -> None:
        self.runtime, self.task = runtime, task
        self.result = TaskResult(task.position, task.folder)
        self.analysis: dict[str, Any] = {}
        self.sends: dict[str, int] = {}

    @cached_property
    def state(self) -> State:
        return self._state_before()

    def run(self, work: Callable[[Context], list[Any]]) -> TaskResult:
        """Call `work`, and return its values, its output and any exception as a result."""
        job, result = self.runtime.job, self.result
        with capture(job.pipeline.name, job.pipeline.log_level) as captured, _reading(job):
            token = current_task.set(self)
            try:
                result.values = work(Context(self, pipeline_log))
                if "state" in vars(self):
                    result.state_changes = changes_between(self._state_before(), self.state)
            except Skip as skip:
                result.state, result.reason, result.rows = "skipped", str(skip), []
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                result.fail(error)
            finally:
                current_task.reset(token)
        result.records = captured.records
        return result

    def call_key(self) -> str:
        """Return a hash that identifies the current plan and analysis within the job."""
        from tablewright.pipelines.digests import UnhashableError, digest

        try:
            return digest([self.task.arguments, self.analysis])
        except UnhashableError:
            return digest([self.task.position, repr(self.analysis)])

    def call_pipeline(self, ctx: Context) -> list[Any]:
        """Select the plan's data, then call the pipeline's function once for each analysis."""
        runtime, task, result = self.runtime, self.task, self.result
        function, work = runtime.job.pipeline.function, runtime.job.pipeline.work
        selected, analyses = runtime.select(ctx, task.arguments)
        if work.skip_unchanged:
            result.fingerprint = runtime.fingerprint(ctx, [task.arguments, selected, analyses])
            if result.fingerprint is not None and result.fingerprint == task.last_fingerprint:
                result.state = "unchanged"
                return []
        values = []
        result.rows = [[] for _ in task.specs]
        for number, analysis in enumerate(analyses):
            self.analysis = analysis
            ctx.first_in_plan, ctx.last_in_plan = number == 0, number == len(analyses) - 1
            value = runtime.call(function, ctx, task.arguments, selected, analysis)
            if task.specs:
                from tablewright.pipelines.calls.returned_rows import read_returned

                arguments = {**work.args, **task.arguments}
                returned = read_returned(value, task.specs, work.writes.by_name, arguments)
                for so_far, rows in zip(result.rows, returned, strict=True):
                    so_far.append(rows)
            elif not work.writes:
                values.append(value)
        return values

    def _state_before(self) -> State:
        return applied(json.loads(self.runtime.stored_state), self.task.state_changes)


def _reading(job: Job) -> AbstractContextManager[None]:
    if not job.backfill:
        return nullcontext()
    from tablewright.api.as_of import reading_at

    return reading_at(job.location, job.slot)


def run_plan(runtime: JobRuntime, task: Task) -> TaskResult:
    """Run a plan. If the task came with `files`, they are its folder and are sent back."""
    if task.files is None:
        running = RunningTask(runtime, task)
        return running.run(running.call_pipeline)
    from tablewright.engines.temporary import TemporaryFolder
    from tablewright.pipelines.calls.files import read_folder, write_folder

    with TemporaryFolder() as folder:
        write_folder(folder, task.files)
        result = run_plan(runtime, task._replace(folder=folder, files=None))
        result.folder, result.files = None, read_folder(folder)
    return result


def list_plans(runtime: JobRuntime, task: Task) -> TaskResult:
    """Call `for_each`. The result's one value is the list of plans."""
    return RunningTask(runtime, task).run(lambda ctx: [runtime.plans(ctx)])
