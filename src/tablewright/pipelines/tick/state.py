"""What is known while a graph is walked, and the decision that is taken on each pipeline."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from tablewright.errors import Error
from tablewright.ledger.records import PipelineState
from tablewright.ledger.writer import Ledger
from tablewright.pipelines.definition.nodes import Node, PipelineNode
from tablewright.pipelines.tick.table_refresh import Upkeep
from tablewright.schedule.catch_up import Missed
from tablewright.schedule.instants import local

_NEVER_SEEN = PipelineState()


class Decision(NamedTuple):
    """What to do about a pipeline now.

    `verdict` is `run`, or the state to report. A decision with a `slot` is recorded in the
    ledger, and `state` is what the ledger remembers of the pipeline once it has been taken.
    """

    verdict: str
    state: PipelineState
    reason: str = ""
    slot: int | None = None
    cause: str = ""
    token: str | None = None
    versions: dict[str, int] | None = None
    missed: Missed | None = None
    rests_on: Collection[str] = ()
    """Other pipelines than its inputs whose states, as last read, it depends on."""


class Claim(NamedTuple):
    """A run that the ledger has given to this tick."""

    run: int
    slot: int
    cause: str
    token: str
    versions: dict[str, int]
    started: float


class Policy(Protocol):
    """The rules by which a walk decides: a tick's, or those of a command given by hand."""

    sends: bool
    """Whether `tw.notify` sends."""

    def decide(self, node: PipelineNode) -> Decision:
        """From the board alone, changing nothing; the ledger confirms it afterwards."""

    def supply(self, node: PipelineNode, slot: int) -> tuple[int, str]:
        """The slot and token under which to run `node` because its value is needed at `slot`."""


class Board:
    """The ledger's states as last read, and what the present pass has found."""

    def __init__(
        self, ledger: Ledger, upkeep: Upkeep, now: float, pipelines: Iterable[PipelineNode]
    ) -> None:
        self.ledger = ledger
        self.upkeep = upkeep
        self.now = now
        self.states = ledger.states()
        self._readers = [node.name for node in pipelines if node.follows_tables]
        self.begin_pass()

    def begin_pass(self) -> None:
        self.values: dict[Node, Any] = {}
        self.slots: dict[Node, int] = {}
        """The slot of each pipeline that came up in this pass, whatever came of it."""
        self.blame: dict[Node, str] = {}
        """Why a node's descendants cannot run in this pass."""
        self.stalled: dict[Node, str] = {}
        """Why a pipeline that had no run is blocked or skipped. This holds up nothing else."""
        self.busy: dict[Node, set[str]] = {}
        """The pipelines, at or above a node, that were found in another tick's hands."""
        self.deferred: set[Node] = set()
        """Pipelines that were left to another tick."""
        self.unvisited: set[Node] = set()

    def state(self, name: str) -> PipelineState:
        return self.states.get(name, _NEVER_SEEN)

    def save(self, name: str, state: PipelineState) -> None:
        self.ledger.save(name, state)
        self.states[name] = state

    def forget_lost_versions(self) -> None:
        """A store that was deleted or put back will use version numbers again, for other rows.

        To be called before anything is written; only the first call does any work.
        """
        readers, self._readers = self._readers, []
        # Whoever needs a store that cannot be read reports it.
        with suppress(Error):
            if not any(map(self._has_lost, readers)):
                return
            self.upkeep.forget_heads()
            lost = list(filter(self._has_lost, readers))
            with self.ledger.transaction():
                current = self.ledger.states(lost)
                for name in lost:
                    if current[name].versions == self.state(name).versions:
                        self.save(name, current[name]._replace(versions=None))

    def _has_lost(self, name: str) -> bool:
        seen = self.state(name).versions or {}
        return any(self.upkeep.heads().get(table, -1) < seen[table] for table in seen)

    def is_taken(self, name: str) -> bool:
        """Whether a pipeline is running, or about to run in another tick."""
        state = self.state(name)
        return bool(state.running) or state.reserved_by not in (None, self.ledger.tick_id)

    def blame_above(self, node: Node) -> str | None:
        return next((self.blame[parent] for parent in node.parents if parent in self.blame), None)

    def busy_above(self, node: Node) -> set[str]:
        return {name for parent in node.parents for name in self.busy.get(parent, ())}

    def table_obstacle(self, node: PipelineNode) -> str | None:
        """Why the pipeline's input tables cannot be read yet."""
        return next(filter(None, map(self.upkeep.obstacle, node.tables.values())), None)

    def versions(self, node: PipelineNode) -> dict[str, int]:
        """The present version of each input table that exists."""
        heads: Mapping[str, int] = self.upkeep.heads() if node.tables else {}
        return {table.key: heads[table.key] for table in node.tables.values() if table.key in heads}


def slot_token(node: PipelineNode, slot: int) -> str:
    """Names a scheduled slot for good, so that it publishes once even if the ledger is lost."""
    return f"{node.name}@{local(slot):%Y-%m-%dT%H:%M:%SZ}"


def new_token(node: PipelineNode, slot: int, cause: str) -> str:
    """Names a run that publishes anew, whatever ran at its slot before."""
    return f"{slot_token(node, slot)}#{cause}-{os.urandom(6).hex()}"
