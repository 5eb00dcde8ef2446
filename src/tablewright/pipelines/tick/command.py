"""A tick, and the ways to run pipelines by hand, each from opening the ledger to its result."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import TYPE_CHECKING

from tablewright.errors import DefinitionError, Error, LimitError, NotFoundError, PipelineError
from tablewright.ledger.writer import DryRunLedger, Ledger
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode
from tablewright.pipelines.listing import cell_text
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.status.forecast import next_runs
from tablewright.pipelines.status.health import pipelines_ahead, problems, table_problems
from tablewright.pipelines.status.outcomes import Run
from tablewright.pipelines.tick.runner import Runner
from tablewright.pipelines.tick.services import RehearsalWorkshop, Workshop
from tablewright.pipelines.tick.state import Board
from tablewright.pipelines.tick.table_refresh import RehearsedUpkeep, Upkeep
from tablewright.pipelines.tick.triggers import Triggers

if TYPE_CHECKING:
    from tablewright.pipelines.tick.manual import Target

MAX_BACKFILL_SLOTS = 100_000
LAST_TICK = "last tick"
_UNSENT_TOKENS = ("#invoke-", "#backfill-")


class Command:
    """One call of `run`, `invoke`, `retry` or `backfill`. `run` is its result."""

    def __init__(self, graph: Graph, workshop: Workshop, name: str, now: float) -> None:
        self.run = Run(graph.errors)
        self._graph, self._workshop, self._name, self._now = graph, workshop, name, now
        self._is_dry = isinstance(workshop, RehearsalWorkshop)

    def tick(self, tick: float | None, flags: Collection[str], *, everything: bool) -> Run:
        with self._open():
            if everything:
                self._run_all(flags)
            else:
                self._run_due(tick, flags)
            if not self._is_dry:
                self._after_tick()
        heartbeat = self._workshop.settings.heartbeat
        if heartbeat and not self._is_dry:
            from tablewright.pipelines.tick.alerts import beat

            self.run.problems += filter(None, [beat(heartbeat)])
        return self.run

    def invoke(self, node: PipelineNode, *, only: bool, send: bool) -> Run:
        from tablewright.pipelines.tick.manual import Target

        with self._open():
            self._by_hand({node: Target(math.floor(self._now))}, only=only, send=send)
        return self.run

    def retry(self, node: PipelineNode | None, *, only: bool, send: bool) -> Run:
        from tablewright.pipelines.tick.manual import Target

        with self._open():
            board, targets, was_by_hand = self._board, {}, False
            failing = [n for n in self._graph.pipelines.values() if board.state(n.name).failure]
            for candidate in [node] if node else failing:
                if run := board.ledger.last_unfinished(candidate.name):
                    if candidate not in failing:
                        self._refuse_superseded(candidate, int(run.slot.timestamp()))
                    # On tables that have changed since, it is new work and not a repeat.
                    is_new = candidate.follows_tables and run.versions != board.versions(candidate)
                    token = None if is_new else run.token
                    targets[candidate] = Target(int(run.slot.timestamp()), token)
                    was_by_hand |= any(mark in (run.token or "") for mark in _UNSENT_TOKENS)
            if not targets:
                subject = f"{node.name} has no failed slot" if node else "No pipeline is failing"
                raise NotFoundError(f"{subject}. `tablewright invoke` runs a pipeline now.")
            # What was first run by hand did not send then, and does not now.
            self._by_hand(targets, only=only, send=send or not was_by_hand)
            for target in targets:
                self._note_rollback(target)
        return self.run

    def backfill(
        self, node: PipelineNode, start: float, end: float, *, only: bool, send: bool
    ) -> Run:
        from tablewright.pipelines.tick.manual import Target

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
        with self._open():
            for done, slot in enumerate(slots, 1):
                self._by_hand({node: Target(slot)}, only=only, send=send, slot=slot)
                if (self.run.errors or self.run.problems) and done < len(slots):
                    self.run.problems.append(
                        f"The backfill stopped at slot {done} of {len(slots)}."
                    )
                    break
            self._note_rollback(node)
        return self.run

    def _newer_slot(self, node: PipelineNode, slot: int) -> str | None:
        """The later slot whose rows a run of `slot` takes out of a table that it replaces whole."""
        if node.follows_tables or not node.pipeline.work.replaced_whole:
            return None
        last = self._board.ledger.last_served(node.name, math.floor(self._now))
        return cell_text(last.slot) if last and last.slot.timestamp() > slot else None

    def _refuse_superseded(self, node: PipelineNode, slot: int) -> None:
        if newer := self._newer_slot(node, slot):
            tables = ", ".join(node.pipeline.work.replaced_whole)
            raise PipelineError(
                f"{node.name} has succeeded for {newer} since it failed, and a retry would put "
                f"{tables} back to the earlier slot. If that is meant, use `tablewright backfill`."
            )

    def _note_rollback(self, node: PipelineNode) -> None:
        done = [e for e in self.run.status if e.pipeline == node.name and e.state == "succeeded"]
        slot = done[-1].slot if done else None
        if slot and (newer := self._newer_slot(node, int(slot.timestamp()))):
            tables = ", ".join(node.pipeline.work.replaced_whole)
            self.run.notices.append(
                f"{node.name} replaces all of {tables}, which is left at the slot "
                f"{cell_text(slot)}, and not at the latest, {newer}. Invoke it to catch up."
            )

    @contextmanager
    def _open(self) -> Iterator[None]:
        workshop, now = self._workshop, self._now
        with ExitStack() as cleanup:
            cleanup.callback(workshop.store.close)
            ledger: Ledger
            upkeep: Upkeep
            if self._is_dry:
                # Read first, for a rehearsal holds the ledger's lock throughout.
                heads = workshop.store.heads() if self._graph.tables else {}
                ledger = cleanup.enter_context(DryRunLedger(workshop.settings.location, "", now))
                upkeep = RehearsedUpkeep(ledger, workshop.store, now, heads)
            else:
                ledger = cleanup.enter_context(Ledger(workshop.settings.location, self._name, now))
                upkeep = Upkeep(ledger, workshop.store, now, workshop.executor)
            # Workers stop before the ledger's lock goes, so that no successor runs beside them.
            cleanup.callback(self._close_workshop)
            crashed = ledger.recover()
            self._board = Board(ledger, upkeep, now, self._graph.pipelines.values())
            self._runner = Runner(self._board, workshop, self.run)
            for run in crashed:
                if node := self._graph.pipelines.get(run.pipeline):
                    self._runner.recorder.crashed(node, run)
            yield
            self._conclude()

    def _close_workshop(self) -> None:
        try:
            self._workshop.close()
        except Error as error:
            self.run.problems.append(redact(str(error)))

    def _run_due(self, tick: float | None, flags: Collection[str]) -> None:
        pipelines = self._graph.pipelines.values()
        triggers = Triggers(self._board, tick, flags)
        triggers.register(pipelines, self._board.upkeep.marks.get(LAST_TICK))
        if triggers.find_leftovers(pipelines):
            triggers.recovering = True
            self._runner.walk(self._graph.nodes, triggers)
            triggers.recovering = False
        self._runner.walk(self._graph.nodes, triggers)
        while any(map(triggers.owes_more, pipelines)):
            self._runner.walk(self._graph.nodes, triggers)

    def _run_all(self, flags: Collection[str]) -> None:
        from tablewright.pipelines.tick.manual import ByHand, Target

        slot = math.floor(self._now)
        targets = {
            node: Target(slot)
            for node in self._graph.pipelines.values()
            if not flags or not set(flags).isdisjoint(node.pipeline.flags)
        }
        policy = ByHand(self._board, "all", targets, slot=slot, sends=True)
        self._board.upkeep.impatient = True
        nodes = policy.scope(self._graph, only=True) if flags else self._graph.nodes
        self._runner.walk(nodes, policy)

    def _by_hand(
        self,
        targets: dict[PipelineNode, Target],
        *,
        only: bool,
        send: bool,
        slot: int | None = None,
    ) -> None:
        from tablewright.pipelines.tick.manual import ByHand

        board = self._board
        slot = math.floor(self._now) if slot is None else slot
        policy = ByHand(board, self._name, targets, slot=slot, sends=send)
        board.upkeep.impatient = True
        self._runner.walk(policy.scope(self._graph, only=only), policy)
        self.run.problems += [
            f"{node.name} did not run: {board.stalled[node]}."
            for node in targets
            if node in board.stalled
        ]

    def _after_tick(self) -> None:
        ledger, settings = self._board.ledger, self._workshop.settings
        with ledger.transaction():
            ledger.set_mark(LAST_TICK, self._now)
        if settings.alerts:
            from tablewright.pipelines.tick.alerts import send_alerts

            standing = problems(self._graph, ledger.states(), ledger.marks(), self._now)
            self.run.problems += send_alerts(settings, ledger, standing)

    def _conclude(self) -> None:
        run, upkeep = self.run, self._board.upkeep
        self._runner.recorder.conclude()
        run.stages = upkeep.stages
        for table in upkeep.visited:
            for problem in table_problems(table, upkeep.marks, self._now):
                (run.notices if problem.is_notice else run.problems).append(str(problem))
        run.notices += map(str, pipelines_ahead(self._graph, self._board.states, self._now))
        coming = next_runs(self._graph, self._now, self._board.states)
        for entry in run.status:
            entry.next_run = coming.get(entry.pipeline)
            if self._is_dry:
                entry.state = "due" if entry.state == "succeeded" else entry.state
                entry.run = entry.started = entry.ended = None
        if isinstance(upkeep, RehearsedUpkeep):
            run.artifacts.clear()
            if upkeep.refreshed:
                run.notices.append(f"Would refresh {', '.join(dict.fromkeys(upkeep.refreshed))}.")
