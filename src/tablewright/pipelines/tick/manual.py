"""The policy of `invoke`, `retry`, `backfill` and `run --all`: which pipelines they run."""

from __future__ import annotations

from collections.abc import Mapping

from tablewright.ledger.records import PipelineState
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode, reachable
from tablewright.pipelines.tick.state import Decision, Target, TickState, is_of_backfill, new_token


class ManualPolicy:
    """Runs the targets whatever their schedule. Its runs trigger nothing in a later tick."""

    def __init__(
        self,
        tick: TickState,
        cause: str,
        targets: Mapping[PipelineNode, Target],
        *,
        slot: int,
        sends: bool,
    ) -> None:
        self._tick = tick
        self._cause = cause
        self._slot = slot
        self.sends = sends
        self._targets = dict(targets)
        self._backfilled = {slot for slot, token in targets.values() if is_of_backfill(token)}
        self._needed = {
            source: self.input_target(source, target.slot)
            for node, target in targets.items()
            for source in reachable(node.value_inputs.values(), lambda up: up.value_inputs.values())
            if source not in targets
        }

    def scope(self, graph: Graph, *, only: bool) -> list[Node]:
        """Return the targets, their value inputs, the tables read, and what is downstream."""
        nodes: list[Node] = list(self._targets)
        if not only:
            nodes = reachable(nodes, lambda node: node.children)
        nodes = list(dict.fromkeys([*nodes, *self._needed]))
        included = set(
            reachable(nodes, lambda node: [p for p in node.parents if isinstance(p, TableNode)])
        )
        return [node for node in graph.nodes if node in included]

    def input_target(self, node: PipelineNode, slot: int) -> Target:
        earlier = self._cause == "retry" and self._tick.ledger.last_attempt(node.name, slot)
        if earlier and earlier.token:
            return Target(int(earlier.slot.timestamp()), earlier.token)
        return Target(slot, self._new_token(node, slot))

    def _new_token(self, node: PipelineNode, slot: int) -> str:
        """What runs with the retry of a backfill's run is part of that backfill."""
        return new_token(node, slot, "backfill" if slot in self._backfilled else self._cause)

    def decide(self, node: PipelineNode) -> Decision:
        tick, cause = self._tick, self._cause
        state = tick.state(node.name)
        if state.reserved_by and state.reserved_by == tick.ledger.tick_id:
            state = state._replace(reserved_by=None)
        if node in self._needed:
            (slot, token), cause = self._needed[node], "needed"
        elif node in self._targets:
            slot, token = self._targets[node]
            token = token or self._new_token(node, slot)
        elif not self._is_triggered(node, state):
            reason = None if node.cadence else self._blocker(node)
            return Decision("blocked" if reason else "not_due", state, reason or "")
        elif node.pipeline.skip:
            return Decision("skipped", state, "skip=True")
        else:
            slots = [tick.slots[up] for up in node.upstream.values() if up in tick.slots]
            slot = max(slots, default=self._slot)
            token = self._new_token(node, slot)
        if tick.is_busy(node.name):
            return Decision("blocked", state, "it is running in another process")
        if reason := self._blocker(node) or tick.table_blocker(node):
            return Decision("blocked", state, reason)
        state = self._state_after(node, state, slot, token)
        return Decision("run", state, "", slot, cause, token, tick.versions(node))

    def _blocker(self, node: PipelineNode) -> str | None:
        reasons = map(self._tick.not_run.get, node.upstream.values())
        return self._tick.upstream_blocker(node) or next(filter(None, reasons), None)

    def _is_triggered(self, node: PipelineNode, state: PipelineState) -> bool:
        tick = self._tick
        if node.cadence:
            last = self._cause == "retry" and state.last_run and tick.ledger.run(state.last_run)
            return bool(last and last.state == "blocked")
        if node.upstream:
            return any(source in tick.slots for source in node.upstream.values())
        return tick.inputs_changed(node, state.versions)

    def _state_after(
        self, node: PipelineNode, state: PipelineState, slot: int, token: str | None
    ) -> PipelineState:
        """Return the pipeline's state after a manual run, which can stand in for a due run."""
        if state.crashed and self._tick.ledger.run(state.crashed).token == token:
            state = state._replace(crashed=None)
        cursor, cadence = state.cursor, node.cadence
        if self._cause == "backfill" and cursor and cadence:
            is_next = cadence.after(cursor.position) == slot
            if is_next and cursor.fingerprint == cadence.fingerprint:
                state = state._replace(cursor=cursor._replace(position=slot, served=slot))
        return state
