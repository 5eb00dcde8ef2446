"""The services that runs use (store, resources, executor, log output), and running one job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode
from tablewright.pipelines.definition.parameters import Resources
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.tick.state import Claim, is_of_backfill
from tablewright.pipelines.tick.table_refresh import LazyStore
from tablewright.schedule.instants import local

if TYPE_CHECKING:
    from tablewright.pipelines.calls.job import Job, Outcome
    from tablewright.pipelines.workers.base import Executor


class Services:
    """Opens each service on first use, and closes them all at the end of a command."""

    def __init__(
        self, settings: Settings, graph: Graph, options: Mapping[str, Any], loaded_at: float
    ) -> None:
        self.settings = settings.overridden(options)
        self.store = LazyStore(self.settings)
        self._resources = Resources(graph.resources.values(), options.get("resources"))
        self._spec = options.get("executor") or settings.executor
        self._options, self._loaded_at = options, loaded_at
        self._cleanup = ExitStack()
        self._cleanup.callback(self.store.close)
        self._cleanup.callback(self._resources.close)
        self._executor: Executor | None = None
        self._write_logs: Any = None

    def executor(self) -> Executor | None:
        """Return the run's executor, or None if pipelines run in this process."""
        if self._executor is None and (self._spec is not None or self.settings.workers > 1):
            from tablewright.pipelines.workers.executors import open_executor

            opened = open_executor(self._spec, self.settings.root, self.settings.workers)
            self._executor = self._cleanup.enter_context(opened)
        return self._executor

    def prepare(self) -> None:
        """Open what a run needs before it is claimed, so that a failure here uses up no slot."""
        self.executor()
        if self._write_logs is None and (self.settings.log_to_console or self.settings.log_to_file):
            from tablewright.pipelines.tick.log_output import log_writer

            self._write_logs = log_writer(self.settings, self._cleanup)

    def capacity(self) -> int:
        executor = self.executor()
        return executor.capacity if executor else 1

    def make_job(
        self, node: PipelineNode, claim: Claim, values: Mapping[Node, Any], *, send: bool
    ) -> Job:
        from tablewright.pipelines.calls.job import Job

        return Job(
            pipeline=node.pipeline,
            slot=local(claim.slot, node.tz),
            run_id=str(claim.run),
            token=claim.token,
            root=self.settings.root,
            location=self.settings.location,
            store=self.store,
            resources=self._resources,
            results={name: values[up] for name, up in node.upstream.items() if up in values},
            tables={
                name: (table.name, claim.versions[table.key])
                for name, table in node.tables.items()
                if table.key in claim.versions
            },
            executor=self.executor(),
            send=send,
            backfill=is_of_backfill(claim.token),
            restart=self._options.get("restart", False),
            progress=not self._options.get("quiet"),
            on_records=self._write_logs,
            loaded_at=self._loaded_at,
        )

    def reads_vintages(self, job: Job) -> bool:
        from tablewright.api.runs import vintage_versions

        return bool(job.tables and vintage_versions(self.store(), dict(job.tables.values())))

    def todays_inputs(self, nodes: Iterable[PipelineNode]) -> list[str]:
        """After a backfill, return a notice for each pipeline with inputs that have no vintages."""
        readers = [node for node in nodes if node.tables]
        if not readers or self.settings.location.is_missing:
            return []
        from tablewright.api.runs import todays_inputs

        with self.store() as store:
            return [
                f"{node.name} reads today's {', '.join(names)} at every slot, for lack of vintages."
                for node in readers
                if (names := todays_inputs(store, (table.name for table in node.tables.values())))
            ]

    def run_job(self, node: PipelineNode, job: Job) -> Outcome:
        """Execute the job. This is the only method that may run outside the tick's thread."""
        from tablewright.pipelines.execute.execution import execute

        return execute(job)

    def close(self) -> None:
        self._cleanup.close()


class DryRunServices(Services):
    """For a dry run: calls nothing, and assumes that every pipeline succeeds."""

    def executor(self) -> None:
        return None

    def prepare(self) -> None:
        """Nothing will run."""

    def reads_vintages(self, job: Job) -> bool:
        return False

    def run_job(self, node: PipelineNode, job: Job) -> Outcome:
        from tablewright.pipelines.calls.job import Outcome

        written = [table.name for table in node.children if isinstance(table, TableNode)]
        outcome = Outcome()
        outcome.wrote = dict.fromkeys(written)
        return outcome
