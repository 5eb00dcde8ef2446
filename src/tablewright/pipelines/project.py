"""`tw.load` and `tw.Project`: the public interface for running and inspecting a project."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from tablewright.declarations.durations import Duration, positive_seconds
from tablewright.declarations.names import fold, suggestion
from tablewright.errors import DefinitionError, NotFoundError, PipelineError
from tablewright.ledger.history import History
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.importer import PACKAGE
from tablewright.pipelines.definition.loader import BuildError, Declarations
from tablewright.pipelines.definition.nodes import Node, PipelineNode
from tablewright.pipelines.definition.settings import Settings, read_settings
from tablewright.pipelines.listing import Listing, cell_text, format_table
from tablewright.pipelines.status.forecast import first_runs, planned_runs
from tablewright.pipelines.tick.result import Run
from tablewright.pipelines.tick.scheduler import Scheduler, rewind
from tablewright.pipelines.tick.services import DryRunServices, Services
from tablewright.pipelines.tick.state import Claim
from tablewright.schedule.instants import Moment, midnight, parse_instant, parse_moment

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.declarations.derived import Derived
    from tablewright.declarations.table import Table
    from tablewright.ledger.records import PipelineState
    from tablewright.pipelines.execute.plan_run import Plan
    from tablewright.pipelines.status import overview
    from tablewright.pipelines.status.summary import PipelineSummary, ProjectSummary

PipelineName = str | Callable[..., Any]
_DEFAULT_RUNS = 10


class RunOptions(TypedDict, total=False):
    """The options of `run`, `invoke`, `retry` and `backfill`. The defaults are the settings.

    `now` replaces the clock, in the project's zone unless it has an offset. `restart` drops what
    `resume=True` has staged, and `quiet` prints nothing.
    """

    now: Moment | None
    resources: Mapping[str, Any] | None
    workers: int | None
    executor: Any
    restart: bool
    quiet: bool
    log_to_console: bool | None
    log_to_file: str | bool | None
    log_file_max_bytes: int | None
    show_next: int | None


def load(
    folder: str | os.PathLike[str] | None = None, *, store: str | os.PathLike[str] | None = None
) -> Project:
    """Import the project in `folder`, by default the one around the working directory."""
    return Project(read_settings(folder, store=store))


class Project:
    """A folder's pipelines and tables. What did not build is left out, and in `build_errors`."""

    def __init__(self, settings: Settings, *, may_be_empty: bool = False) -> None:
        if not (may_be_empty or (settings.root / PACKAGE).is_dir()):
            raise NotFoundError(
                f"{settings.root} has no {PACKAGE} folder, so it is not a project. "
                "`tablewright init` creates one."
            )
        self._loaded_at = time.time()
        self._declared = Declarations(settings.root)
        self.graph = Graph(self._declared, settings.tz)
        self.settings = settings._replace(declared=self.graph.declared_tables)

    def __repr__(self) -> str:
        counts = f"{len(self.graph.pipelines)} pipelines, {len(self.graph.tables)} tables"
        return "\n".join([f"Project({self.settings.root}: {counts})", *map(str, self.build_errors)])

    @property
    def build_errors(self) -> list[BuildError]:
        return self.graph.errors

    @property
    def tables(self) -> dict[str, Table]:
        """The declared tables, by name."""
        return {node.name: node.table for node in self.graph.tables.values() if node.table}

    @property
    def derived(self) -> dict[str, Derived]:
        """The derived tables that built, by name."""
        return {node.name: node.derived for node in self.graph.tables.values() if node.derived}

    def open_store(self) -> Store:
        return self.settings.open_store()

    def history(self) -> History:
        """Open the ledger's record of runs. Use it as a context manager."""
        return History(self.settings.location)

    def run(
        self,
        *,
        tick: Duration | None = None,
        run_all: bool = False,
        flags: str | Iterable[str] = (),
        dry_run: bool = False,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Run one tick: run what is due, refresh what is behind, send alerts, and return.

        `tick` is how often this is called. `run_all` ignores schedules and `skip`, `flags` selects
        the pipelines that have one of them, and `dry_run` only lists what would run.
        """
        wanted = [flags] if isinstance(flags, str) else list(flags)
        known = {flag for node in self.graph.pipelines.values() for flag in node.pipeline.flags}
        for flag in set(wanted) - known:
            raise NotFoundError(f"No pipeline has the flag {flag!r}.{suggestion(flag, known)}")
        scheduler = self._scheduler("run", options, dry_run)
        run = scheduler.tick(self._interval(tick), wanted, everything=run_all)
        return self._print(run, options, upcoming=True)

    def invoke(
        self,
        pipeline: PipelineName,
        *,
        only: bool = False,
        send: bool = False,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Run a pipeline now, with the results it needs and, unless `only`, what follows it."""
        node = self._node(pipeline)
        run = self._scheduler("invoke", options).invoke(node, only=only, send=send)
        return self._print(run, options)

    def retry(
        self,
        pipeline: PipelineName | None = None,
        *,
        only: bool = False,
        send: bool = False,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Run a pipeline's last failed slot again, or that of every failing pipeline."""
        node = None if pipeline is None else self._node(pipeline)
        run = self._scheduler("retry", options).retry(node, only=only, send=send)
        return self._print(run, options)

    def backfill(
        self,
        pipeline: PipelineName,
        start: Moment,
        end: Moment | None = None,
        *,
        only: bool = False,
        send: bool = False,
        force: bool = False,
        dry_run: bool = False,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Run the past slots from `start` through `end` in order, stopping at a failure.

        Both are in the pipeline's zone unless they have an offset. A date is the whole day.
        Only with `force` may it leave a table that each run replaces at an earlier slot.
        """
        node = self._node(pipeline)
        last = math.inf if end is None else parse_instant(end, "end", node.tz)
        if end is not None and _is_date(end):
            last = midnight(parse_moment(end, "end").date() + timedelta(days=1), node.tz) - 1
        first = parse_instant(start, "start", node.tz)
        scheduler = self._scheduler("backfill", options, dry_run)
        run = scheduler.backfill(node, first, last, only=only, send=send, force=force)
        return self._print(run, options)

    def rewind(self, now: Moment | None = None) -> list[str]:
        """Give back the slots that a tick with a future time used up. Return the pipelines."""
        return rewind(self.graph, self.settings.location, self._instant(now))

    def state(self, pipeline: PipelineName, replace: dict[str, Any] | None = None) -> Any:
        """Return a pipeline's `ctx.state`, after replacing it if `replace` is given."""
        from tablewright.api.pipeline_state import read_state, write_state
        from tablewright.pipelines.calls.state import state_text

        node = self._node(pipeline)
        if replace is None and self.settings.location.is_missing:
            return {}
        with self.open_store() as store:
            if replace is not None:
                write_state(store, node.name, state_text(replace), node.pipeline.work.tables)
            return json.loads(read_state(store, node.name, node.pipeline.work.tables))

    def doubts(self) -> list[BuildError]:
        """Return what builds but looks wrong, such as a parameter that nothing declared fills."""
        from tablewright.pipelines.definition.lint import lint

        return lint(self.graph)

    def debug(
        self,
        pipeline: PipelineName,
        /,
        *,
        now: Moment | None = None,
        resources: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> Plan:
        """Return the arguments and selected data of the plan that has these arguments.

        Inputs whose return value it takes are invoked. The pipeline itself is not run.
        """
        from tablewright.pipelines.execute.plan_run import find_plan

        node = self._node(pipeline)
        values: dict[Node, Any] = {}
        for source in node.value_inputs.values():
            run = self.invoke(source.name, only=True, now=now, resources=resources, quiet=True)
            if source.name not in run.artifacts:
                raise PipelineError(f"The input {source.name} gave no result.\n{run!r}")
            values[source] = run.artifacts[source.name]
        self._declared.modules.activate()
        # As in a dry run, no executor is started.
        options = {"resources": resources}
        services = DryRunServices(self.settings, self.graph, options, self._loaded_at)
        with closing(services):
            heads = services.store.heads() if node.tables else {}
            claim = Claim(0, math.floor(self._instant(now)), "debug", "debug", heads, 0.0)
            return find_plan(services.make_job(node, claim, values, send=False), arguments)

    def schedule(self) -> Listing[overview.Scheduled]:
        """List each pipeline's file and keywords."""
        from tablewright.pipelines.status.overview import schedule

        return schedule(self.graph)

    def network(self) -> Listing[overview.Edge]:
        """List the edges between pipelines and tables."""
        from tablewright.pipelines.status.overview import network

        return network(self.graph)

    def flags(self) -> Listing[overview.Flag]:
        """List each pair of a pipeline and a flag."""
        from tablewright.pipelines.status.overview import flags

        return flags(self.graph)

    def standing(self, now: Moment | None = None) -> ProjectSummary:
        """Return the last tick's time, the findings, and the state of pipelines and tables."""
        from tablewright.pipelines.status.summary import examine, summarize

        return summarize(examine(self.graph, self.settings, self._instant(now)))

    def status(self, now: Moment | None = None) -> Listing[PipelineSummary]:
        """List each pipeline's latest run and next slot."""
        return self.standing(now).pipelines

    def run_sequence(
        self,
        n: int | None = None,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        only_primary: bool = False,
        include_skipped: bool = False,
    ) -> Listing[overview.PlannedRun]:
        """List the first `n` runs after `start` (now), through `end`; ten without either."""
        from tablewright.pipelines.status.overview import PlannedRun

        if n is not None and (type(n) is not int or n < 0):
            raise DefinitionError(f"n={n!r} must be a whole number from 0.")
        first = self._instant(start, "start")
        last = math.inf if end is None else self._instant(end, "end")
        planned = planned_runs(
            self.graph,
            self._states(),
            first,
            last,
            only_primary=only_primary,
            include_skipped=include_skipped,
        )
        runs = first_runs(planned, _DEFAULT_RUNS if n is None and end is None else n)
        entries = (PlannedRun(node.name, when, node.is_primary) for node, when in runs)
        return Listing(entries, empty="No runs are scheduled.")

    def slot_usage(
        self,
        tick: Duration | None = None,
        by: str = "hour",
        *,
        start: Moment | None = None,
        end: Moment | None = None,
    ) -> Listing[overview.SlotUsage]:
        """Count the coming runs by UTC minute, hour, weekday, day or month, empty slots too."""
        from tablewright.pipelines.status.overview import slot_usage

        seconds = self._interval(tick)
        if seconds is None:
            raise DefinitionError(
                'Give a tick, such as "15 minutes", or set it in tablewright.toml.'
            )
        last = None if end is None else self._instant(end, "end")
        first = self._instant(start, "start")
        return slot_usage(self.graph, self._states(), seconds, by, first, last)

    def _states(self) -> dict[str, PipelineState]:
        with self.history() as history:
            return history.states()

    def _instant(self, moment: Moment | None, keyword: str = "now") -> float:
        return time.time() if moment is None else parse_instant(moment, keyword, self.graph.tz)

    def _interval(self, tick: Duration | None) -> float | None:
        tick = self.settings.tick if tick is None else tick
        return None if tick is None else positive_seconds(tick, "tick")

    def _node(self, pipeline: PipelineName) -> PipelineNode:
        nodes = self.graph.pipelines
        name = pipeline if isinstance(pipeline, str) else getattr(pipeline, "__name__", "")
        named = (node for node in nodes.values() if node.pipeline.function is pipeline)
        if node := next(named, None) or nodes.get(name):
            return node
        errors = [error for error in self.build_errors if error.name == name]
        if errors:
            raise PipelineError(f"{name} did not build. {errors[0]}")
        if table := self.graph.tables.get(fold(name)):
            writers = [up.name for up in table.parents if isinstance(up, PipelineNode)]
            how = f"It is written by {', '.join(writers)}." if writers else "No pipeline writes it."
            if table.derived:
                how = "`tablewright refresh` brings it up to date."
            raise NotFoundError(f"{name} is a table, not a pipeline. {how}")
        broken = "".join(f"\nDid not build: {error}" for error in self.build_errors)
        raise NotFoundError(f"There is no pipeline {name!r}.{suggestion(name, nodes)}{broken}")

    def _scheduler(self, name: str, options: RunOptions, dry_run: bool = False) -> Scheduler:
        for option in options.keys() - RunOptions.__optional_keys__:
            hint = suggestion(option, RunOptions.__optional_keys__)
            raise DefinitionError(f"{name} has no option {option!r}.{hint}")
        self._declared.modules.activate()
        kind = DryRunServices if dry_run else Services
        services = kind(self.settings, self.graph, options, self._loaded_at)
        return Scheduler(self.graph, services, name, self._instant(options.get("now")))

    def _print(self, run: Run, options: RunOptions, *, upcoming: bool = False) -> Run:
        if not options.get("quiet"):
            print(run)
            count = self.settings.overridden(options).show_next if upcoming else 0
            planned = planned_runs(self.graph, run.states, self._instant(options.get("now")))
            if runs := first_runs(planned, count):
                rows = [(cell_text(node.name), cell_text(when)) for node, when in runs]
                print(f"\nNext runs:\n{format_table([('pipeline', 'time'), *rows])}")
        return run


def _is_date(moment: Moment) -> bool:
    if isinstance(moment, str):
        return len(moment.strip()) <= len("2026-03-01")
    return isinstance(moment, date) and not isinstance(moment, datetime)
