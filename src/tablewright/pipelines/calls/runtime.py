"""Calls a job's functions, filling each parameter by name from plans, inputs and resources."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from types import CoroutineType, MappingProxyType
from typing import TYPE_CHECKING, Any

from tablewright.declarations.plans import Arguments, argument_list
from tablewright.pipelines.calls.capture import Capture
from tablewright.pipelines.calls.context import Context
from tablewright.pipelines.calls.job import Action, Job
from tablewright.pipelines.calls.state import Change, PendingState, applied, state_text
from tablewright.pipelines.calls.tasks import Task, current_task
from tablewright.pipelines.definition import parameters

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.pipelines.digests import UnhashableError
    from tablewright.storage.writes import Write

_NONE: Mapping[str, Any] = MappingProxyType({})
_TAKES_ANY_KEYWORD = 0x08


class JobRuntime:
    """A job with its parameter bindings and table handles. Each worker has its own."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.shares_disk = True
        self._bindings: dict[tuple[Any, ...], dict[str, str]] = {}
        self.handles: dict[str, Any] = {}
        self.pending_state = PendingState()

    @cached_property
    def shared_fingerprint(self) -> str | UnhashableError:
        """A hash of what all plans depend on: the code with its values, the inputs and `args`."""
        from tablewright.pipelines.calls.code_digest import code_digest
        from tablewright.pipelines.digests import UnhashableError, digest

        job = self.job
        shared = [dict(job.pipeline.work.args), job.results]
        try:
            inputs: dict[str, Any] = {name: version.key for name, version in job.tables.values()}
            if inputs:
                from tablewright.api.runs import vintage_versions

                for name, version in vintage_versions(job.store(), list(inputs)).items():
                    inputs[f"{name} as of"] = version, job.backfill and job.slot
            return digest([code_digest(job), inputs, digest(shared, contents=True)])
        except UnhashableError as error:
            return error

    def fingerprint(self, ctx: Context, plan: Any) -> str | None:
        """Return a hash of all that a plan's rows depend on, or None if some of it has no hash."""
        from tablewright.pipelines.digests import UnhashableError, digest

        try:
            if isinstance(self.shared_fingerprint, UnhashableError):
                raise self.shared_fingerprint
            return digest([self.shared_fingerprint, plan], contents=True)
        except UnhashableError as error:
            ctx.log.warning(
                "skip_unchanged cannot compare a %s between runs, so the plan is run. Let select= "
                "return frames, files' paths or plain values.",
                error,
            )
            return None

    @cached_property
    def input_versions(self) -> dict[str, int]:
        return {name: version.number for name, version in self.job.tables.values()}

    @cached_property
    def stored_state(self) -> str:
        """The pipeline's state as JSON, from before this run's first commit of it."""
        if self.job.location.is_missing:
            return "{}"
        from tablewright.api.pipeline_state import read_state

        return read_state(self.job.store(), self.job.pipeline.name, self.job.pipeline.work.tables)

    def save_state(self, changes: Sequence[Change]) -> None:
        """Make changes to the stored state, in the open transaction if there is one."""
        if not changes:
            return
        from tablewright.api.pipeline_state import read_state, write_state

        store, pipeline = self.job.store(), self.job.pipeline
        with store.transaction():
            stored = read_state(store, pipeline.name, pipeline.work.tables)
            state = applied(json.loads(stored), changes)
            write_state(store, pipeline.name, state_text(state), pipeline.work.tables)

    def task(self, position: int = 0, plan: Arguments | None = None) -> Task:
        return Task(position, plan or {}, state_changes=tuple(self.pending_state.shared))

    def store(self) -> Store:
        from tablewright.api.runs import at_slot, log_under_run

        store = self.job.store()
        store.on_write, store.default_as_of = _record_write, _default_as_of
        log_under_run(store, self.job.run_id)
        return at_slot(store, self.job.slot) if self.job.backfill else store

    def table(self, parameter: str) -> Any:
        if parameter not in self.handles:
            from tablewright.api.runs import at_slot, input_table

            job, (name, version) = self.job, self.job.tables[parameter]
            store = at_slot(job.store(), job.slot) if job.backfill else job.store()
            self.handles[parameter] = input_table(store, name, version.number)
        return self.handles[parameter]

    def inputs(self) -> dict[str, Any]:
        # Read each by key, since a worker unpickles a result when it is first read.
        results = {name: self.job.results[name] for name in self.job.results}
        return results | {parameter: self.table(parameter) for parameter in self.job.tables}

    def bind_parameters(
        self,
        function: Callable[..., Any],
        plan: Collection[str] = (),
        selected: Collection[str] = (),
        analysis: Collection[str] = (),
    ) -> dict[str, str]:
        """Return the source of each parameter. Raise if one has none, or two."""
        key = (id(function), tuple(plan), bool(selected), tuple(analysis))
        if key not in self._bindings:
            job = self.job
            shared = (job.pipeline.work.args, job.results, job.tables, job.resources.names)
            offered = parameters.sources(plan, selected, analysis, *shared)
            bound = parameters.bind(function, offered)
            if _takes_any_keyword(function):
                own = (parameters.PLAN, parameters.ARGS, parameters.DATA, parameters.ANALYSIS)
                bound = {name: source for source in own for name in offered[source]} | bound
            self._bindings[key] = bound
        return self._bindings[key]

    def call(
        self,
        function: Callable[..., Any],
        ctx: Context,
        plan: Mapping[str, Any] = _NONE,
        selected: Mapping[str, Any] = _NONE,
        analysis: Mapping[str, Any] = _NONE,
    ) -> Any:
        job = self.job
        getters: dict[str, Callable[[str], Any]] = {
            parameters.PLAN: plan.__getitem__,
            parameters.ARGS: job.pipeline.work.args.__getitem__,
            parameters.DATA: selected.__getitem__,
            parameters.ANALYSIS: analysis.__getitem__,
            parameters.RESULT: job.results.__getitem__,
            parameters.TABLE: self.table,
            parameters.RESOURCE: job.resources.get,
            parameters.CONTEXT: lambda _: ctx,
        }
        bound = self.bind_parameters(function, plan, selected, analysis)
        value = function(**{name: getters[source](name) for name, source in bound.items()})
        if isinstance(value, CoroutineType):
            import asyncio

            return asyncio.run(value)
        return value

    def plans(self, ctx: Context) -> list[Arguments]:
        """Return the arguments of each plan, calling `for_each` if it is a function."""
        for_each = self.job.pipeline.work.for_each
        if callable(for_each):
            return argument_list(self.call(for_each, ctx), "for_each")
        return [{}] if for_each is None else for_each

    def select(self, ctx: Context, plan: Mapping[str, Any]) -> tuple[Arguments, list[Arguments]]:
        """Return a plan's `data` argument (empty without `select`) and its analyses."""
        work = self.job.pipeline.work
        selected = {} if work.select is None else {"data": self.call(work.select, ctx, plan)}
        if callable(work.analyses):
            listed = self.call(work.analyses, ctx, plan, selected)
            return selected, argument_list(listed, "analyses")
        return selected, [{}] if work.analyses is None else work.analyses

    def log_records(self, message: str, level: int = logging.INFO) -> list[Any]:
        """Return a message as records of the pipeline's log: none if it is below the log level."""
        captured = Capture(self.job.pipeline.name, self.job.pipeline.log_level)
        captured.add(level, "log", message)
        return captured.records


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = getattr(getattr(function, "func", function), "__code__", None)
    return code is not None and bool(code.co_flags & _TAKES_ANY_KEYWORD)


def _default_as_of(unit: str) -> Any:
    running = current_task.get()
    return running and running.runtime.job.as_of(running.task.arguments, unit)


def _record_write(table: str, method: str, write: Write) -> None:
    """Record, for the ledger, a write that a plan made through `ctx.store`."""
    if (running := current_task.get()) is None:
        return
    written = write.added + write.changed
    action: Action = "write"
    if method in ("delete", "keep"):
        action = "clear"
    elif method == "replace":
        action = "clear" if write.removed and not written else "swap"
    running.result.writes.append((table, action, write.removed if action == "clear" else written))
