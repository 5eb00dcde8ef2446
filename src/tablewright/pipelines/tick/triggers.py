"""A tick's rules: which pipelines are due, and why the others are not."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

from tablewright.ledger.records import PipelineState, Signal
from tablewright.pipelines.definition.nodes import PipelineNode, reachable
from tablewright.pipelines.listing import cell_text
from tablewright.pipelines.tick.state import Board, Decision, new_token, slot_token
from tablewright.schedule.catch_up import align_cursor, due_slot
from tablewright.schedule.instants import local

MAX_CRASHES = 3
_PAST_TENSE = {"failed": "failed", "skipped": "was skipped", "blocked": "was blocked"}


class Triggers:
    """Decides from the clock, the inputs' runs and the tables' versions."""

    sends = True

    def __init__(self, board: Board, tick: float | None, flags: Collection[str]) -> None:
        self._board = board
        self._tick = tick
        self._flags = set(flags)
        self._tried: set[int | None] = {None}
        """Runs whose leftovers this tick has had its chance at, and so does not wait for."""
        self._reached: dict[PipelineNode, float] = {}
        """The slot that a dead tick had got to among each pipeline's companions."""
        self._abandoned: set[int] = set()
        """Runs that a follower has yet to act on, and whose ticks are over."""
        self.recovering = False
        """While true, only what a dead tick left is taken up, so that slots stay in order."""

    def register(self, nodes: Iterable[PipelineNode], last_tick: float | None) -> None:
        """Give new pipelines, new edges and edited schedules their starting point."""
        board = self._board
        changed = [n for n in nodes if self._aligned(n, last_tick) != board.state(n.name)]
        if changed:
            with board.ledger.transaction(durable=True):
                board.states = board.ledger.states()
                for node in changed:
                    board.save(node.name, self._aligned(node, last_tick))

    def find_leftovers(self, nodes: Iterable[PipelineNode]) -> bool:
        """Whether any pipeline crashed, or has yet to act on an input's run."""
        ledger, found = self._board.ledger, False
        for node in nodes:
            crashed = self._board.state(node.name).crashed
            news = [] if node.cadence else self._news(node).values()
            found = found or bool(crashed or news)
            self._abandoned.update(s.run for s in news if ledger.tick_state(s.tick) != "running")
            left = {s.run: s.slot for s in news if ledger.tick_state(s.tick) == "crashed"}
            if crashed:
                left[crashed] = int(ledger.run(crashed).slot.timestamp())
            self._tried.update(left)
            for member in node.value_group if left else ():
                self._reached[member] = max(self._reached.get(member, -math.inf), *left.values())
        if found:
            # What those ticks saw taken before they ended must be seen as taken here too.
            self._board.states = ledger.states()
        return found

    def owes_more(self, node: PipelineNode) -> bool:
        """Whether a pipeline that took a slot in this pass has another one waiting."""
        cursor = self._board.state(node.name).cursor
        if node not in self._board.slots or not node.cadence or not cursor:
            return False
        return (node.cadence.after(cursor.position) or math.inf) <= self._board.now

    def supply(self, node: PipelineNode, slot: int) -> tuple[int, str]:
        signal = self._board.state(node.name).signal
        earlier = self._board.ledger.last_attempt(node.name, signal.slot if signal else slot)
        if earlier and earlier.token:
            return int(earlier.slot.timestamp()), earlier.token
        return slot, new_token(node, slot, "needed")

    def decide(self, node: PipelineNode) -> Decision:
        board, pipeline = self._board, node.pipeline
        state = board.state(node.name)
        if board.is_taken(node.name):
            doing = f"still running (run {state.running})" if state.running else "in another tick"
            return Decision("not_due", state, doing)
        if state.reserved_by:
            state = state._replace(reserved_by=None)
        if self._flags and self._flags.isdisjoint(pipeline.flags):
            return Decision("not_due", state, "it has none of the flags")
        if pipeline.skip and (node.cadence or not self._news(node)):
            return Decision("skipped", state, "skip=True")
        if state.crashed and not pipeline.skip:
            return self._recovery(state, state.crashed)
        if self.recovering and (
            node.follows_tables or (node.cadence and node not in self._reached)
        ):
            return Decision("not_due", state)
        if self.recovering and not node.cadence and self._has_live_news(node):
            return Decision("not_due", state)
        if node.cadence:
            due = self._by_clock(node, state)
            if self.recovering and (due.slot is None or due.slot > self._reached[node]):
                return Decision("not_due", state)
        else:
            due = self._by_inputs(node, state) if node.upstream else self._by_tables(node, state)
        if due.verdict == "run":
            due = self._unless_hindered(node, state, due)
            keeps_step = node.cadence and pipeline.catch_up == "all" and due.slot is not None
            return self._in_step(node, state, due) if keeps_step else due
        if not node.cadence and (reason := self._idle_blame(node)):
            return due._replace(verdict="blocked", reason=reason)
        return due

    def _aligned(self, node: PipelineNode, last_tick: float | None) -> PipelineState:
        board = self._board
        state = board.state(node.name)
        cursor = state.cursor
        if node.cadence and not node.pipeline.skip:
            cursor = align_cursor(cursor, node.cadence, board.now, self._tick, last_tick)
        elif cursor:  # paused: when it resumes, that counts as an edit
            cursor = cursor._replace(fingerprint="")
        seen = {}
        for source in node.upstream.values():
            signal = board.state(source.name).signal
            seen[source.name] = state.seen.get(source.name, signal.run if signal else 0)
        unchanged = cursor == state.cursor and seen == state.seen
        return state if unchanged else state._replace(cursor=cursor, seen=seen)

    def _news(self, node: PipelineNode) -> dict[PipelineNode, Signal]:
        """The runs of input pipelines that `node` has not acted on."""
        seen = self._board.state(node.name).seen
        signals = ((up, self._board.state(up.name).signal) for up in node.upstream.values())
        return {up: signal for up, signal in signals if signal and signal.run != seen.get(up.name)}

    def _has_live_news(self, node: PipelineNode) -> bool:
        """Whether an input ran in another tick that may have yet to reach the other inputs."""
        return any(
            signal.run not in self._abandoned and signal.tick != self._board.ledger.tick_id
            for signal in self._news(node).values()
        )

    def _recovery(self, state: PipelineState, crashed: int) -> Decision:
        run = self._board.ledger.run(crashed)
        slot, state = int(run.slot.timestamp()), state._replace(crashed=None)
        decision = Decision("run", state, "", slot, "recovery", run.token, run.versions)
        if state.crashes < MAX_CRASHES:
            return decision
        reason = f"its process died {state.crashes} times on this slot; out of memory, perhaps"
        return decision._replace(verdict="failed", reason=reason)

    def _by_clock(self, node: PipelineNode, state: PipelineState) -> Decision:
        assert node.cadence and state.cursor
        now = self._board.now
        slot, missed, cursor = due_slot(
            state.cursor, node.cadence, node.pipeline.catch_up, now, self._tick
        )
        if cursor is not state.cursor:
            state = state._replace(cursor=cursor)
        if slot is not None:
            again = state.rewound is not None and slot <= state.rewound
            token = new_token(node, slot, "rewound") if again else slot_token(node, slot)
            return Decision("run", state, "", slot, "schedule", token, missed=missed)
        reason = 'its slot is more than a tick ago, and catch_up="none"' if missed else ""
        if cursor.served and cursor.served > now:
            reason = f"a tick with a later time has served {cell_text(local(cursor.served))}"
        return Decision("not_due", state, reason, missed=missed)

    def _by_inputs(self, node: PipelineNode, state: PipelineState) -> Decision:
        if not (news := self._news(node)):
            return Decision("not_due", state)
        slot = max(signal.slot for signal in news.values())
        return Decision("run", state, "", slot, "inputs", new_token(node, slot, "inputs"))

    def _by_tables(self, node: PipelineNode, state: PipelineState) -> Decision:
        versions, slot = self._board.versions(node), math.floor(self._board.now)
        if versions == state.versions:
            return Decision("not_due", state)
        token = new_token(node, slot, "tables")
        if state.backoff and state.backoff.versions == versions:
            if self._board.now < state.backoff.until:
                until = cell_text(local(math.ceil(state.backoff.until)))
                return Decision("not_due", state, f"backing off after a failure, until {until}")
            token = state.backoff.token
        return Decision("run", state, "", slot, "tables", token)

    def _in_step(self, node: PipelineNode, before: PipelineState, due: Decision) -> Decision:
        """Under catch_up="all" each slot reaches the followers before the next one starts."""
        board = self._board
        # A reservation means that this tick has made sure already, for all the companions.
        if self.recovering or board.state(node.name).reserved_by:
            return due
        group = reachable(node.value_group or [node], lambda member: member.followers)
        names = [member.name for member in group]
        for member in group:
            is_left = member in board.deferred and member in node.value_group
            if member is not node and (is_left or self._is_unfinished(member)):
                reason = f"waits for {member.name} to finish an earlier slot"
                return Decision("not_due", before, reason, rests_on=names)
        return due._replace(rests_on=names)

    def _is_unfinished(self, node: PipelineNode) -> bool:
        """Whether another tick has work in hand for `node`, or died with it since ours began."""
        board = self._board
        if board.is_taken(node.name) or board.state(node.name).crashed not in self._tried:
            return True
        return not node.cadence and any(
            signal.run not in self._tried
            and signal.tick != board.ledger.tick_id
            and board.ledger.tick_state(signal.tick) != "ended"
            for signal in self._news(node).values()
        )

    def _idle_blame(self, node: PipelineNode) -> str | None:
        """What stands in the way of a pipeline that has nothing to act on."""
        stalled = map(self._board.stalled.get, node.upstream.values())
        troubles = (self._board.upkeep.troubles.get(table) for table in node.tables.values())
        reasons = (self._board.blame_above(node), *troubles, *stalled)
        return next(filter(None, reasons), None)

    def _unless_hindered(
        self, node: PipelineNode, before: PipelineState, due: Decision
    ) -> Decision:
        """A pipeline that waits keeps its turn; one that is blocked has had it."""
        board, news = self._board, self._news(node)
        if busy := sorted(filter(board.is_taken, board.busy_above(node))):
            return Decision("not_due", before, f"waits for {busy[0]}, which is still running")
        if news:
            seen = due.state.seen | {source.name: signal.run for source, signal in news.items()}
            due = due._replace(state=due.state._replace(seen=seen))
        if node.pipeline.skip:
            return due._replace(verdict="skipped", reason="skip=True", token=None)
        unwell = (
            board.blame.get(source) or f"{source.name} {_PAST_TENSE[signal.state]}"
            for source, signal in news.items()
            if signal.state != "succeeded"
        )
        if reason := next(unwell, None) or board.blame_above(node):
            if node.follows_tables:
                return Decision("blocked", before, reason)
            return due._replace(verdict="blocked", reason=reason, token=None)
        if reason := board.table_obstacle(node):
            return Decision("blocked", before, reason)
        for source in node.value_inputs.values():
            if source in board.values:
                continue
            holder = board.ledger.tick_state(news[source].tick) if source in news else None
            if holder == "running" and news[source].tick != board.ledger.tick_id:
                return Decision("not_due", before, f"left to the tick that ran {source.name}")
            if holder != "crashed":
                reason = f"waits for a tick in which {source.name} runs, for its return value"
                if node.cadence:
                    return Decision("blocked", before, reason)
                return due._replace(verdict="blocked", reason=reason, token=None)
        return due._replace(versions=board.versions(node))
