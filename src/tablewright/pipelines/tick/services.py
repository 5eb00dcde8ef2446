"""What pipelines are run with: the store, resources, workers and log outlets."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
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


class Workshop:
    """Each part is set up only once something needs it."""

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
        self._opened: list[Executor | None] = []
        self._echo: Any = None

    def executor(self) -> Executor | None:
        if self._spec is None and self.settings.workers == 1:
            return None
        if not self._opened:
            from tablewright.pipelines.workers.executors import open_executor

            opening = open_executor(
                self._spec, workers=self.settings.workers, root=self.settings.root
            )
            self._opened.append(self._cleanup.enter_context(opening))
        return self._opened[0]

    def prepare(self) -> None:
        """Open all that a run needs, so that a failure to do so costs no pipeline its slot."""
        self.executor()
        if self._echo is None and (self.settings.log_to_console or self.settings.log_to_file):
            from tablewright.pipelines.tick.log_output import echoing

            self._echo = self._cleanup.enter_context(echoing(self.settings))

    def capacity(self) -> int:
        executor = self.executor()
        return executor.capacity if executor else 1

    def job(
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
            on_records=self._echo,
            loaded_at=self._loaded_at,
        )

    def perform(self, node: PipelineNode, job: Job) -> Outcome:
        """Ask `run_if`, then run. This is the only part that leaves the tick's thread."""
        from tablewright.pipelines.execute.execution import call_predicate, execute

        run_if = node.pipeline.run_if
        if run_if is None:
            return execute(job)
        # Inside the call, so that an answer with no truth value fails this pipeline alone.
        asked = call_predicate(job, _as_question(run_if))
        if asked.state == "succeeded" and not asked.artifact:
            asked.state, asked.reason = "skipped", "run_if was false"
        if asked.state != "succeeded":
            return asked
        outcome = execute(job)
        outcome.records[:0], outcome.metrics[:0] = asked.records, asked.metrics
        return outcome

    def close(self) -> None:
        self._cleanup.close()


class RehearsalWorkshop(Workshop):
    """For a dry run: calls nothing, and takes every pipeline to succeed."""

    def executor(self) -> None:
        return None

    def prepare(self) -> None:
        """Nothing will run."""

    def perform(self, node: PipelineNode, job: Job) -> Outcome:
        from tablewright.pipelines.calls.job import Outcome

        written = [table.name for table in node.children if isinstance(table, TableNode)]
        outcome = Outcome()
        outcome.wrote = dict.fromkeys(written)
        return outcome


def _as_question(predicate: Any) -> Any:
    from functools import wraps

    return wraps(predicate)(lambda *args, **kwargs: bool(predicate(*args, **kwargs)))
