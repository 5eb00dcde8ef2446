"""The state that the parts of a tick share, and the decisions that its policy makes."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

from tablewright.engines.heads import Versions, same_versions
from tablewright.ledger.records import PipelineState
from tablewright.ledger.writer import Ledger
from tablewright.pipelines.definition.nodes import Node, PipelineNode
from tablewright.pipelines.tick.table_refresh import TableRefresher
from tablewright.schedule.catch_up import Missed
from tablewright.schedule.instants import local

_NEVER_SEEN = PipelineState()


class Target(NamedTuple):
    """The slot at which to run a pipeline, and its token if that is already chosen."""

    slot: int
    token: str | None = None


class Decision(NamedTuple):
    """What to do about a pipeline now.

    `action` is `run`, or the state to report. A decision with a `slot` is recorded as a run.
    `state` is the pipeline's state once the decision is saved.
    """

    action: str
    state: PipelineState
    reason: str = ""
    slot: int | None = None
    cause: str = ""
    token: str | None = None
    versions: Versions | None = None
    missed: Missed | None = None
    depends_on: Collection[str] = ()
    """Pipelines besides its inputs whose states must be unchanged when it is saved."""


class Claim(NamedTuple):
    """A run that this tick has recorded in the ledger as its own."""

    run: int
    slot: int
    cause: str
    token: str
    versions: Versions
    started: float


class Policy(Protocol):
    """Decides which pipelines run: `TriggerPolicy` in a tick, and `ManualPolicy` by hand."""

    sends: bool
    """Whether `tw.notify` sends."""

    def decide(self, node: PipelineNode) -> Decision:
        """Decide without changing anything. The runner then confirms it against the ledger."""

    def input_target(self, node: PipelineNode, slot: int) -> Target:
        """Return the slot and token for running `node` because its value is needed at `slot`."""


class TickState:
    """The pipelines' states as last read, and the results of the current pass over the graph."""

    def __init__(self, ledger: Ledger, refresher: TableRefresher, now: float) -> None:
        self.ledger = ledger
        self.refresher = refresher
        self.now = now
        self.states = ledger.states()
        self.postponed: set[str] = set()
        """Pipelines that found the store locked, and run again at the next tick."""
        self.begin_pass()

    def begin_pass(self) -> None:
        self.return_values: dict[Node, Any] = {}
        self.slots: dict[Node, int] = {}
        """The slot of each pipeline that had a run in this pass, however the run ended."""
        self.blockers: dict[Node, str] = {}
        """Why a node's descendants cannot run in this pass."""
        self.not_run: dict[Node, str] = {}
        """Why a pipeline that had no run is blocked or skipped. For reporting only."""
        self.busy: dict[Node, set[str]] = {}
        """For each node, the pipelines at or upstream of it that another tick is running."""
        self.deferred: set[Node] = set()
        """Pipelines that were left to another tick."""

    def state(self, name: str) -> PipelineState:
        return self.states.get(name, _NEVER_SEEN)

    def save(self, name: str, state: PipelineState) -> None:
        self.ledger.save(name, state)
        self.states[name] = state

    def is_busy(self, name: str) -> bool:
        """Return whether a pipeline is running, postponed, or reserved by another tick."""
        state = self.state(name)
        is_reserved = state.reserved_by not in (None, self.ledger.tick_id)
        return bool(state.running) or is_reserved or name in self.postponed

    def upstream_blocker(self, node: Node) -> str | None:
        return next(filter(None, map(self.blockers.get, node.parents)), None)

    def busy_upstream(self, node: Node) -> set[str]:
        return {name for parent in node.parents for name in self.busy.get(parent, ())}

    def table_blocker(self, node: PipelineNode) -> str | None:
        """Return why the pipeline's input tables cannot be read yet, if they cannot."""
        return next(filter(None, map(self.refresher.blocker, node.tables.values())), None)

    def versions(self, node: PipelineNode) -> Versions:
        """Return the current version of each input table that exists."""
        heads = self.refresher.heads() if node.tables else {}
        return {table.key: heads[table.key] for table in node.tables.values() if table.key in heads}

    def inputs_changed(self, node: PipelineNode, since: Versions | None) -> bool:
        return not same_versions(self.versions(node), since)


def slot_token(node: PipelineNode, slot: int) -> str:
    """Return a slot's fixed token, so that it publishes once even if the ledger is lost."""
    return f"{node.name}@{local(slot):%Y-%m-%dT%H:%M:%SZ}"


def new_token(node: PipelineNode, slot: int, cause: str) -> str:
    """Return a unique token, for a run that publishes whatever ran at its slot before."""
    return f"{slot_token(node, slot)}#{cause}-{os.urandom(6).hex()}"


def is_of_backfill(token: str | None) -> bool:
    """Return whether a run began in a backfill. A retry keeps its token."""
    return "#backfill-" in (token or "")
