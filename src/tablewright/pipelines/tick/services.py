"""The services that runs use (store, resources, executor, log output), and running one job."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from functools import wraps
from typing import TYPE_CHECKING, Any

from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode
from tablewright.pipelines.definition.parameters import Resources
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.tick.state import Claim
from tablewright.pipelines.tick.table_refresh import LazyStore
from tablewright.schedule.instants import local, zone

if TYPE_CHECKING:
    from tablewright.pipelines.calls.job import Job, Outcome
    from tablewright.pipelines.workers.executors import Executor


class Services:
    """Opens each service on first use, and closes them all at the end of a command."""

    def __init__(
        self,
        settings: Settings,
        resources: Resources,
        executor: Any,
        *,
        loaded_at: float,
        restart: bool = False,
        quiet: bool = True,
    ) -> None:
        self.settings = settings
        self.store = LazyStore(settings)
        self.resources = resources
        self._spec, self._loaded_at = executor, loaded_at
        self._restart, self._quiet = restart, quiet
        self._cleanup = ExitStack()
        self._cleanup.callback(self.store.close)
        self._cleanup.callback(resources.close)
        self._executor: list[Executor | None] = []  # empty until opened, which may give None
        self._write_logs: Any = None

    def executor(self) -> Executor | None:
        if self._spec is None and self.settings.workers == 1:
            return None
        if not self._executor:
            from tablewright.pipelines.workers.executors import open_executor

            opening = open_executor(
                self._spec, workers=self.settings.workers, root=self.settings.root
            )
            self._executor.append(self._cleanup.enter_context(opening))
        return self._executor[0]

    def prepare(self) -> None:
        """Open what a run needs before it is claimed, so that a failure here uses up no slot."""
        self.executor()
        if self._write_logs is None and (self.settings.log_to_console or self.settings.log_to_file):
            from tablewright.pipelines.tick.log_output import log_writer

            self._write_logs = self._cleanup.enter_context(log_writer(self.settings))

    def capacity(self) -> int:
        executor = self.executor()
        return executor.capacity if executor else 1

    def make_job(
        self, node: PipelineNode, claim: Claim, values: Mapping[Node, Any], *, send: bool
    ) -> Job:
        from tablewright.pipelines.calls.job import Job

        return Job(
            pipeline=node.pipeline,
            slot=local(claim.slot, zone(node.pipeline.tz)),
            run_id=str(claim.run),
            token=claim.token,
            root=self.settings.root,
            location=self.settings.location,
            store=self.store,
            resources=self.resources,
            results={name: values[up] for name, up in node.upstream.items() if up in values},
            tables={
                name: (table.name, claim.versions[table.key])
                for name, table in node.tables.items()
                if table.key in claim.versions
            },
            executor=self.executor(),
            send=send,
            restart=self._restart,
            progress=not self._quiet,
            on_records=self._write_logs,
            loaded_at=self._loaded_at,
        )

    def run_job(self, node: PipelineNode, job: Job) -> Outcome:
        """Check `run_if`, then execute the job. Only this may run outside the tick's thread."""
        from tablewright.pipelines.execute.execution import call_predicate, execute

        run_if = node.pipeline.run_if
        if run_if is None:
            return execute(job)
        # bool() runs inside the call, so that a result with no truth value fails only this run.
        as_bool = wraps(run_if)(lambda *args, **kwargs: bool(run_if(*args, **kwargs)))
        check = call_predicate(job, as_bool)
        if check.state == "succeeded" and not check.artifact:
            check.state, check.reason = "skipped", "run_if was false"
        if check.state != "succeeded":
            return check
        outcome = execute(job)
        outcome.records[:0], outcome.metrics[:0] = check.records, check.metrics
        return outcome

    def close(self) -> None:
        self._cleanup.close()


class DryRunServices(Services):
    """For a dry run: calls nothing, and assumes that every pipeline succeeds."""

    def executor(self) -> None:
        return None

    def prepare(self) -> None:
        """Nothing will run."""

    def run_job(self, node: PipelineNode, job: Job) -> Outcome:
        from tablewright.pipelines.calls.job import Outcome

        written = [table.name for table in node.children if isinstance(table, TableNode)]
        outcome = Outcome()
        outcome.wrote = dict.fromkeys(written)
        return outcome
