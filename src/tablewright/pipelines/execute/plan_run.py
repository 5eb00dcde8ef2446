"""One run of a pipeline that has plans, or writes, or both."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from tablewright.declarations.plans import Arguments, argument_list
from tablewright.declarations.publishing import Publishing
from tablewright.errors import Error, NotFoundError
from tablewright.pipelines.calls.binding import Site
from tablewright.pipelines.calls.calls import Result, Task, list_plans
from tablewright.pipelines.calls.context import Context
from tablewright.pipelines.calls.job import Action, Failure
from tablewright.pipelines.calls.outcome import Tally, plan_label
from tablewright.pipelines.execute.dispatch import Dispatcher

if TYPE_CHECKING:
    from tablewright.pipelines.publish.folder import Export
    from tablewright.pipelines.publish.publisher import Publisher


class Plan(NamedTuple):
    """What `project.debug` gives: a plan's arguments, what `select` pulled, and its analyses."""

    arguments: Arguments
    data: Any
    analyses: list[Arguments]


class PlanRun:
    def __init__(self, site: Site, dispatcher: Dispatcher, tally: Tally) -> None:
        self._site, self._dispatcher, self._tally = site, dispatcher, tally
        self._work = site.job.pipeline.work
        self._plans: list[Arguments] = []
        self._pending: list[int] = []
        self._unfinished: set[int] = set()
        self._values: dict[int, list[Any]] = {}
        self._skips: list[str] = []
        self._tables: Publisher | None = None
        self._export: Export | None = None

    def run(self) -> None:
        writes = self._work.writes
        with ExitStack() as cleanup:
            if writes.files:
                from tablewright.pipelines.publish.folder import Export

                self._export = cleanup.enter_context(Export(self._site))
            if writes.tables:
                self._tables = cleanup.enter_context(_publisher(writes)(self._site, self._tally))
            if not self._published_before() and self._list_plans() and self._plans:
                self._run_plans()
            if self._tally.outcome.state == "succeeded":
                self._tally.outcome.artifact = self._artifact()

    def _published_before(self) -> bool:
        """Complete what a crashed run left between its commit and its files."""
        committed = self._tables.committed if self._tables else None
        exported = self._export is not None and self._export.recover(committed)
        return self._tables.recover() if self._tables else exported

    def _list_plans(self) -> bool:
        for_each = self._work.for_each
        if not callable(for_each):
            self._plans = [{}] if for_each is None else for_each
            return True
        self._site.check(for_each)
        # Only a worker can be killed at the timeout, and only a local one can reach every store.
        here = self._site.job.pipeline.timeout is None or not self._site.shares_disk
        result = self._dispatcher.one(0, lambda _: Task(0, {}), list_plans, here=here)
        self._tally.conclude(result)
        self._plans, self._tally.outcome.artifact = self._tally.outcome.artifact, None
        return result.state == "done"

    def _run_plans(self) -> None:
        self._check_parameters()
        everything = list(range(len(self._plans)))
        self._pending = self._tables.begin(self._plans) if self._tables else everything
        self._unfinished = set(self._pending)
        if self._export:
            self._export.begin()
        with self._progress() as advance:

            def take(result: Result) -> bool:
                advance()
                return self._take(result)

            self._dispatcher.run(self._pending, self._task, take)
        for position in sorted(self._unfinished):
            self._events(position, "not run")
        if self._tally.outcome.errors:
            return
        assert not self._unfinished
        if len(self._skips) == len(self._plans):
            self._tally.skip(self._skips[0])
            return
        if self._export:
            self._export.seal()
        if self._tables:
            self._tables.finish()
        if self._export:
            self._export.publish()

    def _check_parameters(self) -> None:
        work, site = self._work, self._site
        data = () if work.select is None else ("data",)
        for names in dict.fromkeys(tuple(plan) for plan in self._plans):
            for function in filter(None, (work.select, work.writes.fresh)):
                site.check(function, names)
            if callable(work.analyses):
                # What such analyses will offer is known only plan by plan.
                site.check(work.analyses, names, data)
                continue
            for analysis in dict.fromkeys(map(tuple, work.analyses or [{}])):
                site.check(site.job.pipeline.function, names, data, analysis)

    def _task(self, position: int) -> Task:
        first, last = position == self._pending[0], position == self._pending[-1]
        task = Task(position, self._plans[position], first, last)
        if self._tables:
            task = task._replace(shapes=self._tables.shapes, known=self._tables.known(position))
        return self._export.equip(task) if self._export else task

    def _take(self, result: Result) -> bool:
        position, arguments = result.position, self._plans[result.position]
        self._unfinished.remove(position)
        label = plan_label(arguments)
        self._tally.note(result, label)
        if result.failure is None:
            try:
                self._keep(result, label)
            except (Error, OSError) as error:
                result.failure = Failure.of(error)
        if result.failure:
            self._tally.fail(result.failure, label)
            self._events(position, "fail")
        return result.failure is None

    def _keep(self, result: Result, label: str) -> None:
        position = result.position
        if self._tables:
            self._tables.take(result, label)
        if self._export:
            last = position == self._pending[-1]
            count = self._export.take(result, self._plans[position], label, last=last)
            if result.state == "done":
                self._tally.event(position, label, self._export.name, "write", count)
        if result.state != "done":
            self._events(position, "skip")
        if result.state == "skipped":
            self._skips.append(result.reason)
            if label:
                self._tally.log(self._site.notice(f"Skipped {label}: {result.reason}"))
        if not self._work.writes:
            self._values[position] = result.values if result.state == "done" else [None]

    def _events(self, position: int, action: Action) -> None:
        label = plan_label(self._plans[position])
        targets = [*self._work.tables, *([self._export.name] if self._export else [])]
        for target in targets or [""]:
            self._tally.event(position, label, target, action)

    def _artifact(self) -> Any:
        written: dict[str, Any] = dict(self._tables.written) if self._tables else {}
        if self._export:
            written[self._export.name] = self._export.published
        if written:
            return written if self._work.writes.by_name else next(iter(written.values()))
        values = [value for position in sorted(self._values) for value in self._values[position]]
        return values[0] if self._work.for_each is self._work.analyses is None else values

    @contextmanager
    def _progress(self) -> Iterator[Callable[[], None]]:
        if not (self._site.job.progress and len(self._pending) > 1 and sys.stderr.isatty()):
            yield lambda: None
            return
        from tablewright.pipelines.calls.progress import progress_bar

        with progress_bar(self._site.job.pipeline.name, len(self._pending)) as advance:
            yield advance


def _publisher(writes: Publishing) -> type[Publisher]:
    from tablewright.pipelines.publish.publisher import PlanByPlan, Publisher
    from tablewright.pipelines.publish.resume import Checkpoint
    from tablewright.pipelines.publish.retry import Holdover

    if writes.resume:
        return Checkpoint
    if writes.commit == "plan":
        return PlanByPlan
    # Rows held over would be published without their files.
    return Publisher if writes.files else Holdover


def find_plan(site: Site, wanted: Arguments) -> Plan:
    """Exceptions and output are left alone here, for the notebook or debugger that called."""
    import logging

    work, log = site.job.pipeline.work, logging.getLogger(site.job.pipeline.name)
    plans = [{}] if work.for_each is None else work.for_each
    if callable(plans):
        ctx = Context(site, Task(0, {}), Result(0), log)
        plans = argument_list(site.call(plans, ctx), "for_each")
    matching = (
        position
        for position, plan in enumerate(plans)
        if all(name in plan and str(plan[name]) == str(value) for name, value in wanted.items())
    )
    if (position := next(matching, None)) is None:
        example = f"; the first is {plan_label(plans[0])}" if plans else ""
        raise NotFoundError(
            f"None of the {len(plans):,} plans of {site.job.pipeline.name!r} has "
            f"{plan_label(wanted) or 'been listed'}{example}."
        )
    plan = plans[position]
    ctx = Context(site, Task(position, plan), Result(position), log)
    selected, analyses = site.select(ctx, plan)
    return Plan(
        {**work.args, **plan}, selected.get("data"), [] if work.analyses is None else analyses
    )
