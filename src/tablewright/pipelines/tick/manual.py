"""The rules for pipelines that someone runs by hand, and for what follows them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tablewright.ledger.records import PipelineState
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode, reachable
from tablewright.pipelines.tick.state import Board, Decision, new_token


class Target(NamedTuple):
    """The slot at which to run a pipeline, and the token of the attempt that this repeats."""

    slot: int
    token: str | None = None


class ByHand:
    """Runs the targets whatever their schedule. It leaves nothing behind for a tick to act on."""

    def __init__(
        self,
        board: Board,
        cause: str,
        targets: Mapping[PipelineNode, Target],
        *,
        slot: int,
        sends: bool,
    ) -> None:
        self._board = board
        self._cause = cause
        self._slot = slot
        self.sends = sends
        self._targets = dict(targets)
        self._needed = {
            source: self.supply(source, target.slot)
            for node, target in targets.items()
            for source in reachable(node.value_inputs.values(), lambda up: up.value_inputs.values())
            if source not in targets
        }

    def scope(self, graph: Graph, *, only: bool) -> list[Node]:
        """The targets, the pipelines whose values they take, what follows, and the tables read."""
        nodes: list[Node] = list(self._targets)
        if not only:
            nodes = reachable(nodes, lambda node: node.children)
        nodes = list(dict.fromkeys([*nodes, *self._needed]))
        within = set(
            reachable(nodes, lambda node: [p for p in node.parents if isinstance(p, TableNode)])
        )
        return [node for node in graph.nodes if node in within]

    def supply(self, node: PipelineNode, slot: int) -> tuple[int, str]:
        earlier = self._cause == "retry" and self._board.ledger.last_attempt(node.name, slot)
        if earlier and earlier.token:
            return int(earlier.slot.timestamp()), earlier.token
        return slot, new_token(node, slot, self._cause)

    def decide(self, node: PipelineNode) -> Decision:
        board, cause = self._board, self._cause
        state = board.state(node.name)
        if state.reserved_by and state.reserved_by == board.ledger.tick_id:
            state = state._replace(reserved_by=None)
        if node in self._needed:
            (slot, token), cause = self._needed[node], "needed"
        elif node in self._targets:
            slot, repeated = self._targets[node]
            token = repeated or new_token(node, slot, cause)
        elif not self._follows(node, state):
            reason = None if node.cadence else self._blame(node)
            return Decision("blocked" if reason else "not_due", state, reason or "")
        elif node.pipeline.skip:
            return Decision("skipped", state, "skip=True")
        else:
            slots = [board.slots[up] for up in node.upstream.values() if up in board.slots]
            slot = max(slots, default=self._slot)
            token = new_token(node, slot, cause)
        if board.is_taken(node.name):
            return Decision("blocked", state, "it is running in another process")
        if reason := self._blame(node) or board.table_obstacle(node):
            return Decision("blocked", state, reason)
        state = self._settled(node, state, slot, token)
        return Decision("run", state, "", slot, cause, token, board.versions(node))

    def _blame(self, node: PipelineNode) -> str | None:
        stalled = map(self._board.stalled.get, node.upstream.values())
        return self._board.blame_above(node) or next(filter(None, stalled), None)

    def _follows(self, node: PipelineNode, state: PipelineState) -> bool:
        board = self._board
        if node.cadence:
            last = self._cause == "retry" and state.last_run and board.ledger.run(state.last_run)
            return bool(last and last.state == "blocked")
        if node.upstream:
            return any(source in board.slots for source in node.upstream.values())
        return board.versions(node) != state.versions

    def _settled(
        self, node: PipelineNode, state: PipelineState, slot: int, token: str
    ) -> PipelineState:
        """The state once this run has taken the place of one that the next tick would make."""
        if state.crashed and self._board.ledger.run(state.crashed).token == token:
            state = state._replace(crashed=None)
        cursor, cadence = state.cursor, node.cadence
        if self._cause == "backfill" and cursor and cadence:
            is_next = cadence.after(cursor.position) == slot
            if is_next and cursor.fingerprint == cadence.fingerprint:
                state = state._replace(cursor=cursor._replace(position=slot, served=slot))
        return state
