"""The entry points of `run`, `invoke`, `retry`, `backfill` and `rewind`. A tick starts here.

A `Scheduler` opens the ledger and recovers crashed runs. Its `Runner` then traverses the graph, and
asks a policy about each pipeline. `Services` runs those that are due, the `TableRefresher` updates
the tables between them, and the `Recorder` saves each outcome.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice

from tablewright.engines.location import Location
from tablewright.errors import (
    DefinitionError,
    Error,
    LimitError,
    NotFoundError,
    PipelineError,
    StoreError,
)
from tablewright.ledger.history import LAST_TICK
from tablewright.ledger.writer import DryRunLedger, Ledger
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode, reachable
from tablewright.pipelines.listing import cell_text
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.status.forecast import is_ahead, next_runs
from tablewright.pipelines.status.ledger_facts import note_tick
from tablewright.pipelines.status.pipeline_findings import ahead_finding
from tablewright.pipelines.status.table_findings import marked_findings
from tablewright.pipelines.tick.result import Run, StatusRow
from tablewright.pipelines.tick.runner import Runner
from tablewright.pipelines.tick.services import DryRunServices, Services
from tablewright.pipelines.tick.state import Target, TickState, is_of_backfill, new_token
from tablewright.pipelines.tick.table_refresh import DryRunRefresher, TableRefresher
from tablewright.pipelines.tick.triggers import TriggerPolicy

MAX_BACKFILL_SLOTS = 100_000
_MANUAL_TOKEN_TAGS = ("#invoke-", "#backfill-")


class Scheduler:
    """Carries out one call of `run`, `invoke`, `retry` or `backfill`. `run` is its result."""

    def __init__(self, graph: Graph, services: Services, name: str, now: float) -> None:
        self.run = Run(graph.errors)
        self._graph, self._services, self._name, self._now = graph, services, name, now
        self._slot = math.floor(now)
        self._is_dry = isinstance(services, DryRunServices)

    def tick(self, interval: float | None, flags: Collection[str], *, everything: bool) -> Run:
        with self._open():
            try:
                if everything:
                    self._run_all(flags)
                else:
                    self._run_due(interval, flags)
            except StoreError as error:
                # A hung run may be what holds the store. If the ledger has failed, this fails too.
                with suppress(StoreError):
                    self._alert(error)
                raise
            ledger, marks = self._tick.ledger, self._tick.refresher.marks
            if not self._is_dry and note_tick(ledger, self._graph, marks, self._now, interval):
                self._alert()
        heartbeat = self._services.settings.heartbeat
        if heartbeat and not self._is_dry:
            from tablewright.pipelines.tick.alerts import call_heartbeat

            self.run.problems += filter(None, [call_heartbeat(heartbeat)])
        return self.run

    def invoke(self, node: PipelineNode, *, only: bool, send: bool) -> Run:
        with self._open():
            self._run_manually({node: Target(self._slot)}, self._slot, only=only, send=send)
        return self.run

    def retry(self, node: PipelineNode | None, *, only: bool, send: bool) -> Run:
        with self._open():
            tick, targets, was_manual = self._tick, {}, False
            failing = [n for n in self._graph.pipelines.values() if tick.state(n.name).failure]
            for candidate in [node] if node else failing:
                if run := tick.ledger.last_unfinished(candidate.name):
                    slot = int(run.slot.timestamp())
                    if candidate not in failing:
                        self._check_not_superseded(candidate, slot)
                    # If the input tables have changed since, the retry gets a new token.
                    token = run.token
                    if candidate.follows_tables and tick.inputs_changed(candidate, run.versions):
                        token = new_token(
                            candidate, slot, "backfill" if is_of_backfill(token) else "retry"
                        )
                    targets[candidate] = Target(slot, token)
                    was_manual |= any(tag in (run.token or "") for tag in _MANUAL_TOKEN_TAGS)
            if not targets:
                subject = f"{node.name} has no failed slot" if node else "No pipeline is failing"
                raise NotFoundError(f"{subject}. `tablewright invoke` runs a pipeline now.")
            # A run that began as invoke or backfill did not notify, and nor does its retry.
            self._run_manually(targets, self._slot, only=only, send=send or not was_manual)
            for target in targets:
                self._note_rollback(target)
        return self.run

    def backfill(
        self, node: PipelineNode, start: float, end: float, *, only: bool, send: bool, force: bool
    ) -> Run:
        if not node.cadence:
            raise DefinitionError(
                f"{node.name} has no slots of its own. Backfill a pipeline that it follows."
            )
        between = node.cadence.between(math.ceil(start) - 1, min(end, self._now))
        slots = list(islice(between, MAX_BACKFILL_SLOTS + 1))
        if not slots:
            raise NotFoundError(f"{node.name} has no past slot in that range.")
        if len(slots) > MAX_BACKFILL_SLOTS:
            raise LimitError(f"That is over {MAX_BACKFILL_SLOTS:,} slots. Backfill in parts.")
        affected = _run_at_same_slot(node, only)
        reaches_present = (node.cadence.after(slots[-1]) or math.inf) > self._now
        with self._open():
            if not (force or reaches_present):
                self._check_not_left_in_past(affected, slots[-1])
            for done, slot in enumerate(slots, 1):
                self._run_manually({node: Target(slot)}, slot, only=only, send=send)
                if (self.run.errors or self.run.problems) and done < len(slots):
                    message = f"The backfill stopped at slot {done} of {len(slots)}."
                    self.run.problems.append(message)
                    break
            for each in affected:
                self._note_rollback(each)
        ran = dict.fromkeys(row.pipeline for row in self.run.rows if row.slot)
        self.run.notices += self._services.todays_inputs(self._graph.pipelines[n] for n in ran)
        return self.run

    def _newer_slot(self, node: PipelineNode, slot: int) -> str | None:
        """Return the later slot whose rows a run of `slot` would replace, if there is one."""
        if node.follows_tables or not node.replaced_whole:
            return None
        last = self._tick.ledger.last_served(node.name, self._slot)
        if last and last.slot.timestamp() > slot:
            return cell_text(last.slot.astimezone(node.tz))
        return None

    def _check_not_superseded(self, node: PipelineNode, slot: int) -> None:
        if newer := self._newer_slot(node, slot):
            tables = ", ".join(node.replaced_whole)
            raise PipelineError(
                f"{node.name} has succeeded for {newer} since it failed, and a retry would put "
                f"{tables} back to the earlier slot. If that is meant, use `backfill --force`."
            )

    def _check_not_left_in_past(self, nodes: list[PipelineNode], slot: int) -> None:
        for node in nodes:
            if newer := self._newer_slot(node, slot):
                tables = ", ".join(node.replaced_whole)
                raise PipelineError(
                    f"{node.name} replaces all of {tables}, and this backfill would put it back "
                    f"from the slot {newer} to an earlier one. Nothing was run. Leave out --to, "
                    "to run through to the present, or add --force."
                )

    def _note_rollback(self, node: PipelineNode) -> None:
        done = [r for r in self.run.rows if r.pipeline == node.name and r.state == "succeeded"]
        slot = done[-1].slot if done else None
        if slot and (newer := self._newer_slot(node, int(slot.timestamp()))):
            tables = ", ".join(node.replaced_whole)
            self.run.notices.append(
                f"{node.name} replaces all of {tables}, which is left at the slot "
                f"{cell_text(slot)}, and not at the latest, {newer}. Invoke it to catch up."
            )

    @contextmanager
    def _open(self) -> Iterator[None]:
        services, now = self._services, self._now
        with ExitStack() as cleanup:
            cleanup.callback(services.store.close)
            ledger: Ledger
            refresher: TableRefresher
            if self._is_dry:
                # Read these first, because a dry run holds the ledger's lock throughout.
                heads = services.store.heads() if self._graph.tables else {}
                ledger = cleanup.enter_context(DryRunLedger(services.settings.location, "", now))
                refresher = DryRunRefresher(ledger, services.store, now, heads)
            else:
                ledger = cleanup.enter_context(Ledger(services.settings.location, self._name, now))
                refresher = TableRefresher(ledger, services.store, now, services.executor)
            # Stop workers before the tick's lock is freed, so that no recovery runs beside them.
            cleanup.callback(self._close_services)
            crashed = ledger.recover()
            self._tick = TickState(ledger, refresher, now)
            self._runner = Runner(self._tick, services, self.run)
            for run in crashed:
                if node := self._graph.pipelines.get(run.pipeline):
                    self._runner.recorder.record_crash(node, run)
            yield
            self._finish()

    def _close_services(self) -> None:
        try:
            self._services.close()
        except Error as error:
            self.run.problems.append(redact(str(error)))

    def _run_due(self, interval: float | None, flags: Collection[str]) -> None:
        pipelines = self._graph.pipelines.values()
        policy = TriggerPolicy(self._tick, self._services.settings.root, interval, flags)
        policy.register(pipelines, self._tick.refresher.marks.get(LAST_TICK))
        if policy.find_unfinished(pipelines):
            policy.recovering = True
            self._runner.run_pass(self._graph.nodes, policy)
            policy.recovering = False
        self._runner.run_pass(self._graph.nodes, policy)
        while any(map(policy.has_due_slot, pipelines)):
            self._runner.run_pass(self._graph.nodes, policy)

    def _run_all(self, flags: Collection[str]) -> None:
        from tablewright.pipelines.tick.manual import ManualPolicy

        targets = {
            node: Target(self._slot)
            for node in self._graph.pipelines.values()
            if not flags or not set(flags).isdisjoint(node.pipeline.flags)
        }
        policy = ManualPolicy(self._tick, "all", targets, slot=self._slot, sends=True)
        self._tick.refresher.skip_backoff = True
        nodes = policy.scope(self._graph, only=True) if flags else self._graph.nodes
        self._runner.run_pass(nodes, policy)

    def _run_manually(
        self, targets: dict[PipelineNode, Target], slot: int, *, only: bool, send: bool
    ) -> None:
        from tablewright.pipelines.tick.manual import ManualPolicy

        tick = self._tick
        policy = ManualPolicy(tick, self._name, targets, slot=slot, sends=send)
        tick.refresher.skip_backoff = True
        self._runner.run_pass(policy.scope(self._graph, only=only), policy)
        self.run.problems += [
            f"{node.name} did not run: {tick.not_run[node]}."
            for node in targets
            if node in tick.not_run
        ]

    def _alert(self, store_error: StoreError | None = None) -> None:
        settings, ledger = self._services.settings, self._tick.ledger
        if settings.alerts and not self._is_dry:
            from tablewright.pipelines.tick.alerts import send_alerts, tick_health

            heads = self._services.store.heads
            health = tick_health(self._graph, settings, ledger, heads, store_error, self._now)
            self.run.problems += send_alerts(ledger, health)

    def _finish(self) -> None:
        run, refresher = self.run, self._tick.refresher
        self._runner.recorder.finish()
        run.stages = refresher.stages
        run.states, now, tz = self._tick.states, self._now, self._graph.tz
        for table in refresher.visited:
            for finding in marked_findings(table, refresher.marks, now, tz):
                (run.notices if finding.is_notice else run.problems).append(str(finding))
        for node in self._graph.pipelines.values():
            run.notices += map(str, ahead_finding(node, self._tick.state(node.name), now, tz))
        coming = next_runs(self._graph, now, run.states)
        run.rows = [row._replace(next_run=coming.get(row.pipeline)) for row in run.rows]
        if isinstance(refresher, DryRunRefresher):
            run.rows = list(map(_as_dry_run, run.rows))
            run.artifacts.clear()
            if names := ", ".join(dict.fromkeys(refresher.refreshed)):
                run.notices.append(f"Would refresh {names}.")


def _run_at_same_slot(node: PipelineNode, only: bool) -> list[PipelineNode]:
    """Return a pipeline, its followers unless `only`, and those whose return values they take."""
    nodes = [node] if only else reachable([node], lambda each: each.followers)
    return reachable(nodes, lambda each: each.value_inputs.values())


def _as_dry_run(row: StatusRow) -> StatusRow:
    state = "due" if row.state == "succeeded" else row.state
    return row._replace(state=state, run=None, started=None, ended=None)


def rewind(graph: Graph, location: Location, now: float) -> list[str]:
    """Reset each pipeline that is ahead to its last slot up to `now`, and return their names."""
    rewound = []
    with Ledger(location, "rewind", now) as ledger, ledger.transaction(durable=True):
        for name, state in ledger.states().items():
            node, cursor = graph.pipelines.get(name), state.cursor
            if node and cursor and is_ahead(node, state, now):
                last = ledger.last_attempt(name, math.floor(now))
                served = int(last.slot.timestamp()) if last else None
                back = cursor._replace(position=served or math.floor(now), served=served)
                reached = max(cursor.position, state.rewound or 0)
                ledger.save(name, state._replace(cursor=back, rewound=reached))
                rewound.append(name)
    return rewound
