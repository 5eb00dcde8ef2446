"""Runs a pipeline that has plans or `writes=`: lists the plans, dispatches them, and publishes."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tablewright.declarations.plans import Arguments
from tablewright.declarations.publishing import Publishing
from tablewright.declarations.wording import counted
from tablewright.errors import Error, NotFoundError
from tablewright.pipelines.calls.context import Context
from tablewright.pipelines.calls.job import Action, Failure, Job, Outcome, plan_label
from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.calls.tasks import RunningTask, Task, TaskResult, list_plans
from tablewright.pipelines.definition.parameters import plan_calls
from tablewright.pipelines.execute.dispatch import Dispatcher

if TYPE_CHECKING:
    from tablewright.pipelines.publish.folder_swap import Folder
    from tablewright.pipelines.publish.publisher import Publisher

_STORE_FAILURES = ("StoreError", "LockError")


class Plan(NamedTuple):
    """What `project.debug` returns: a plan's arguments, its selected data and its analyses."""

    arguments: Arguments
    data: Any
    analyses: list[Arguments]


class PlanRun:
    def __init__(self, runtime: JobRuntime, dispatcher: Dispatcher, outcome: Outcome) -> None:
        self._runtime, self._dispatcher, self._outcome = runtime, dispatcher, outcome
        self._work = runtime.job.pipeline.work
        self._plans: list[Arguments] = []
        self._pending: list[int] = []
        self._unfinished: set[int] = set()
        self._values: dict[int, list[Any]] = {}
        self._skip_reasons: list[str] = []
        self._unchanged = 0
        self._tables: Publisher | None = None
        self._files: Folder | None = None

    def run(self) -> None:
        writes = self._work.writes
        with ExitStack() as cleanup:
            if writes.files:
                from tablewright.pipelines.publish.folder_swap import Folder

                self._files = cleanup.enter_context(closing(Folder(self._runtime)))
            if writes.tables:
                publisher = _publisher_class(writes)(self._runtime, self._outcome)
                self._tables = cleanup.enter_context(publisher)
            if self._already_published():
                self._runtime.pending_state.discard()
            elif self._list_plans() and self._plans:
                self._run_plans()
            if self._outcome.state == "succeeded":
                self._outcome.artifact = self._artifact()

    def _already_published(self) -> bool:
        """Finish what a crashed run left half published, and return whether this slot is done."""
        if self._files:
            self._files.recover(self._tables.committed if self._tables else None)
        if self._tables:
            return self._tables.recover()
        return self._files is not None and self._files.is_published()

    def _list_plans(self) -> bool:
        for_each = self._work.for_each
        if not callable(for_each):
            self._plans = [{}] if for_each is None else for_each
            return True
        self._runtime.bind_parameters(for_each)
        # Use a worker only to enforce a timeout, and only a local one, which can reach the store.
        here = self._runtime.job.pipeline.timeout is None or not self._runtime.shares_disk
        result = self._dispatcher.run_one(0, lambda _: self._runtime.task(), list_plans, here=here)
        self._runtime.pending_state.shared += result.state_changes
        self._outcome.set_result(result)
        self._plans, self._outcome.artifact = self._outcome.artifact, None
        return result.state == "done"

    def _run_plans(self) -> None:
        for call in plan_calls(self._runtime.job.pipeline, self._plans):
            self._runtime.bind_parameters(*call)
        everything = list(range(len(self._plans)))
        self._pending = self._tables.begin(self._plans) if self._tables else everything
        self._unfinished = set(self._pending)
        if self._files:
            self._files.begin()
        with self._progress() as advance:
            self._dispatcher.run(self._pending, self._make_task, partial(self._on_result, advance))
        for position in sorted(self._unfinished):
            self._add_events(position, "not run")
        if self._outcome.errors:
            return
        assert not self._unfinished
        if len(self._skip_reasons) == len(self._plans):
            self._outcome.skip(self._skip_reasons[0])
            return
        # The files are sealed before the commit, so that a crash after it can still publish them.
        if self._files:
            self._files.seal()
        if self._tables:
            self._tables.finish()
        if self._files:
            self._files.publish()
        if self._unchanged:
            total = counted(len(self._plans), "plan")
            self._outcome.reason = f"skipped {self._unchanged:,} of {total} as unchanged"

    def _make_task(self, position: int) -> Task:
        first, last = position == self._pending[0], position == self._pending[-1]
        task = self._runtime.task(position, self._plans[position])._replace(first=first, last=last)
        if self._tables:
            fingerprint = self._tables.last_fingerprint(position)
            task = task._replace(specs=self._tables.specs, last_fingerprint=fingerprint)
        return self._files.with_folder(task) if self._files else task

    def _on_result(self, advance: Callable[[], None], result: TaskResult) -> bool:
        advance()
        position, arguments = result.position, self._plans[result.position]
        self._unfinished.remove(position)
        label = plan_label(arguments)
        self._outcome.add_output(result, label)
        if result.failure is None:
            try:
                self._stage(result, label)
            except (Error, OSError) as error:
                result.failure = Failure.of(error)
        if result.failure is None:
            return True
        self._outcome.fail(result.failure, label)
        self._add_events(position, "fail")
        # Plans that commit alone do not depend on each other, but they all need the store.
        return self._work.writes.commit == "plan" and result.failure.type not in _STORE_FAILURES

    def _stage(self, result: TaskResult, label: str) -> None:
        position, alone = result.position, self._work.writes.commit == "plan"
        self._runtime.pending_state.add(position, result.state_changes, label, alone=alone)
        if self._tables:
            self._tables.add_result(result, label)
        if self._files:
            last = position == self._pending[-1]
            count = self._files.add_result(result, self._plans[position], label, last=last)
            if result.state == "done":
                self._outcome.add_event(position, label, self._files.name, "write", count)
        if result.state != "done":
            self._add_events(position, "skip")
        self._unchanged += result.state == "unchanged"
        if result.state == "skipped":
            self._skip_reasons.append(result.reason)
            if label:
                self._outcome.log(self._runtime.log_records(f"Skipped {label}: {result.reason}"))
        if not self._work.writes:
            self._values[position] = result.values if result.state == "done" else [None]

    def _add_events(self, position: int, action: Action) -> None:
        label = plan_label(self._plans[position])
        targets = [*self._work.tables, *([self._files.name] if self._files else [])]
        for target in targets or [""]:
            self._outcome.add_event(position, label, target, action)

    def _artifact(self) -> Any:
        written: dict[str, Any] = dict(self._tables.written) if self._tables else {}
        if self._files:
            written[self._files.name] = self._files.path if self._files.is_published() else None
        if written:
            return written if self._work.writes.by_name else next(iter(written.values()))
        values = [value for position in sorted(self._values) for value in self._values[position]]
        return values[0] if self._work.for_each is self._work.analyses is None else values

    def _progress(self) -> AbstractContextManager[Callable[[], None]]:
        if not (self._runtime.job.progress and len(self._pending) > 1 and sys.stderr.isatty()):
            return nullcontext(lambda: None)
        from tablewright.pipelines.execute.progress import progress_bar

        return progress_bar(self._runtime.job.pipeline.name, len(self._pending))


def _publisher_class(writes: Publishing) -> type[Publisher]:
    from tablewright.pipelines.publish.publisher import PerPlanPublisher, Publisher
    from tablewright.pipelines.publish.resume import ResumePublisher
    from tablewright.pipelines.publish.retry import RetryPublisher

    if writes.resume:
        return ResumePublisher
    if writes.commit == "plan":
        return PerPlanPublisher
    # A retry from saved rows would publish them without their files.
    return Publisher if writes.files else RetryPublisher


def find_plan(job: Job, wanted: Arguments) -> Plan:
    """Find a plan for `project.debug`. Output and exceptions reach the caller uncaptured."""
    runtime, work, log = JobRuntime(job), job.pipeline.work, logging.getLogger(job.pipeline.name)
    plans = runtime.plans(Context(RunningTask(runtime, Task(0, {})), log))
    matching = (
        position
        for position, plan in enumerate(plans)
        if all(name in plan and str(plan[name]) == str(value) for name, value in wanted.items())
    )
    if (position := next(matching, None)) is None:
        example = f"; the first is {plan_label(plans[0])}" if plans else ""
        raise NotFoundError(
            f"None of the {len(plans):,} plans of {job.pipeline.name!r} has "
            f"{plan_label(wanted) or 'been listed'}{example}."
        )
    plan = plans[position]
    ctx = Context(RunningTask(runtime, Task(position, plan)), log)
    selected, analyses = runtime.select(ctx, plan)
    analyses = [] if work.analyses is None else analyses
    return Plan({**work.args, **plan}, selected.get("data"), analyses)
