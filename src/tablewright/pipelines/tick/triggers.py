"""The policy of a tick: which pipelines are due, and why the others are not."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from pathlib import Path

from tablewright.engines.heads import same_versions
from tablewright.ledger.records import PipelineState, Signal
from tablewright.pipelines.calls.manifest import published_versions
from tablewright.pipelines.definition.nodes import PipelineNode, reachable
from tablewright.pipelines.listing import cell_text
from tablewright.pipelines.tick.state import Decision, Target, TickState, new_token, slot_token
from tablewright.schedule.catch_up import align_cursor, due_slot
from tablewright.schedule.instants import local

MAX_CRASHES = 3
_PAST_TENSE = {"failed": "failed", "skipped": "was skipped", "blocked": "was blocked"}


class TriggerPolicy:
    """Decides from the clock, the inputs' runs and the tables' versions."""

    sends = True

    def __init__(
        self, tick: TickState, root: Path, interval: float | None, flags: Collection[str]
    ) -> None:
        self._tick = tick
        self._root = root
        self._interval = interval
        self._flags = set(flags)
        self._recovered: set[int | None] = {None}
        """Runs of dead ticks that this tick has tried to recover, and so does not wait for."""
        self._recover_until: dict[PipelineNode, float] = {}
        """The slot that a dead tick had reached in each pipeline's value group."""
        self._ended_runs: set[int] = set()
        """Runs that a follower has yet to act on, and whose ticks have ended or crashed."""
        self.recovering = False
        """While true, only a dead tick's unfinished work runs, so that slots stay in order."""

    def register(self, nodes: Iterable[PipelineNode], last_tick: float | None) -> None:
        """Save a starting point for new pipelines, new edges and edited schedules."""
        tick = self._tick
        changed = [n for n in nodes if self._aligned_state(n, last_tick) != tick.state(n.name)]
        if changed:
            with tick.ledger.transaction(durable=True):
                tick.states = tick.ledger.states()
                for node in changed:
                    tick.save(node.name, self._aligned_state(node, last_tick))

    def find_unfinished(self, nodes: Iterable[PipelineNode]) -> bool:
        """Return whether any pipeline crashed, or has yet to act on an input's run."""
        ledger, found = self._tick.ledger, False
        for node in nodes:
            crashed = self._tick.state(node.name).crashed
            unseen = [] if node.cadence else self._unseen_runs(node).values()
            found = found or bool(crashed or unseen)
            self._ended_runs |= {s.run for s in unseen if ledger.tick_state(s.tick) != "running"}
            interrupted = {s.run: s.slot for s in unseen if ledger.tick_state(s.tick) == "crashed"}
            if crashed:
                interrupted[crashed] = int(ledger.run(crashed).slot.timestamp())
            self._recovered.update(interrupted)
            for member in node.value_group if interrupted else ():
                reached = self._recover_until.get(member, -math.inf)
                self._recover_until[member] = max(reached, *interrupted.values())
        if found:
            # Reload the states: other pipelines may have started before those ticks ended.
            self._tick.states = ledger.states()
        return found

    def has_due_slot(self, node: PipelineNode) -> bool:
        """Return whether a pipeline that had a run in this pass has another slot due."""
        cursor = self._tick.state(node.name).cursor
        if node not in self._tick.slots or not node.cadence or not cursor:
            return False
        return (node.cadence.after(cursor.position) or math.inf) <= self._tick.now

    def input_target(self, node: PipelineNode, slot: int) -> Target:
        signal = self._tick.state(node.name).signal
        earlier = self._tick.ledger.last_attempt(node.name, signal.slot if signal else slot)
        if earlier and earlier.token:
            return Target(int(earlier.slot.timestamp()), earlier.token)
        return Target(slot, new_token(node, slot, "needed"))

    def decide(self, node: PipelineNode) -> Decision:
        tick, pipeline = self._tick, node.pipeline
        state = tick.state(node.name)
        if node.name in tick.postponed:
            return Decision("not_due", state, "the store was locked; the next tick tries again")
        if tick.is_busy(node.name):
            why = f"still running (run {state.running})" if state.running else "in another tick"
            return Decision("not_due", state, why)
        if state.reserved_by:
            state = state._replace(reserved_by=None)
        if self._flags and self._flags.isdisjoint(pipeline.flags):
            return Decision("not_due", state, "it has none of the flags")
        if pipeline.skip and (node.cadence or not self._unseen_runs(node)):
            return Decision("skipped", state, "skip=True")
        if state.crashed and not pipeline.skip:
            return self._recover(node, state, state.crashed)
        if self.recovering and not self._may_need_recovery(node):
            return Decision("not_due", state)
        if node.cadence:
            due = self._decide_by_clock(node, state)
            if self.recovering and (due.slot is None or due.slot > self._recover_until[node]):
                return Decision("not_due", state)
        elif node.upstream:
            due = self._decide_by_inputs(node, state)
        else:
            due = self._decide_by_tables(node, state)
        if due.action == "run":
            due = self._check_inputs(node, state, due)
            must_wait = node.cadence and pipeline.catch_up == "all" and due.slot is not None
            return self._wait_for_followers(node, state, due) if must_wait else due
        if not node.cadence and (reason := self._idle_blocker(node)):
            return due._replace(action="blocked", reason=reason)
        return due

    def _aligned_state(self, node: PipelineNode, last_tick: float | None) -> PipelineState:
        tick = self._tick
        state = tick.state(node.name)
        cursor = state.cursor
        if node.cadence and not node.pipeline.skip:
            cursor = align_cursor(cursor, node.cadence, tick.now, self._interval, last_tick)
        elif cursor:  # paused: when it resumes, that counts as an edit
            cursor = cursor._replace(fingerprint="")
        seen = {}
        for source in node.upstream.values():
            signal = tick.state(source.name).signal
            seen[source.name] = state.seen.get(source.name, signal.run if signal else 0)
        unchanged = cursor == state.cursor and seen == state.seen
        return state if unchanged else state._replace(cursor=cursor, seen=seen)

    def _unseen_runs(self, node: PipelineNode) -> dict[PipelineNode, Signal]:
        """Return the runs of input pipelines that `node` has not acted on."""
        seen = self._tick.state(node.name).seen
        signals = ((up, self._tick.state(up.name).signal) for up in node.upstream.values())
        return {up: signal for up, signal in signals if signal and signal.run != seen.get(up.name)}

    def _may_need_recovery(self, node: PipelineNode) -> bool:
        if node.cadence:
            return node in self._recover_until
        # If a live tick ran an input, let it finish: it may still run the other inputs.
        return not node.follows_tables and not any(
            signal.run not in self._ended_runs and signal.tick != self._tick.ledger.tick_id
            for signal in self._unseen_runs(node).values()
        )

    def _recover(self, node: PipelineNode, before: PipelineState, crashed: int) -> Decision:
        tick = self._tick
        run = tick.ledger.run(crashed)
        slot, state = int(run.slot.timestamp()), before._replace(crashed=None)
        token, versions = run.token, run.versions
        if not tick.refresher.has_versions(versions):
            # What the run read is gone, as after a restore, so it reads the tables as they are now.
            if reason := tick.table_blocker(node):
                return Decision("blocked", before, reason)
            versions = tick.versions(node)
            token = new_token(node, slot, "tables") if node.follows_tables else token
        decision = Decision("run", state, "", slot, "recovery", token, versions)
        if state.crashes < MAX_CRASHES:
            return decision
        reason = f"its process died {state.crashes} times on this slot; out of memory, perhaps"
        return decision._replace(action="failed", reason=reason)

    def _decide_by_clock(self, node: PipelineNode, state: PipelineState) -> Decision:
        assert node.cadence and state.cursor
        now = self._tick.now
        slot, missed, cursor = due_slot(
            state.cursor, node.cadence, node.pipeline.catch_up, now, self._interval
        )
        if cursor is not state.cursor:
            state = state._replace(cursor=cursor)
        if slot is not None:
            is_rewound = state.rewound is not None and slot <= state.rewound
            token = new_token(node, slot, "rewound") if is_rewound else slot_token(node, slot)
            return Decision("run", state, "", slot, "schedule", token, missed=missed)
        reason = 'its slot is more than a tick ago, and catch_up="none"' if missed else ""
        if cursor.served and cursor.served > now:
            reason = f"a tick with a later time has served {cell_text(local(cursor.served))}"
        return Decision("not_due", state, reason, missed=missed)

    def _decide_by_inputs(self, node: PipelineNode, state: PipelineState) -> Decision:
        if not (unseen := self._unseen_runs(node)):
            return Decision("not_due", state)
        slot = max(signal.slot for signal in unseen.values())
        return Decision("run", state, "", slot, "inputs", new_token(node, slot, "inputs"))

    def _decide_by_tables(self, node: PipelineNode, state: PipelineState) -> Decision:
        versions, slot = self._tick.versions(node), math.floor(self._tick.now)
        # Ask the folder too, since a ledger that was restored with its store forgot later runs.
        published = published_versions(self._root, node.pipeline) or state.versions
        if same_versions(versions, state.versions) and same_versions(versions, published):
            # Saving them adds the commits' ids to versions that release 0.1 remembered.
            return Decision("not_due", state._replace(versions=versions))
        token = new_token(node, slot, "tables")
        if state.backoff and same_versions(versions, state.backoff.versions):
            if self._tick.now < state.backoff.until:
                until = cell_text(local(math.ceil(state.backoff.until)))
                return Decision("not_due", state, f"backing off after a failure, until {until}")
            token = state.backoff.token
        return Decision("run", state, "", slot, "tables", token)

    def _wait_for_followers(
        self, node: PipelineNode, before: PipelineState, due: Decision
    ) -> Decision:
        """Under catch_up="all", delay a slot until the followers have finished the one before."""
        tick = self._tick
        # A reservation means that this tick has checked already, for the whole value group.
        if self.recovering or tick.state(node.name).reserved_by:
            return due
        group = reachable(node.value_group or [node], lambda member: member.followers)
        names = [member.name for member in group]
        for member in group:
            is_deferred = member in tick.deferred and member in node.value_group
            if member is not node and (is_deferred or self._is_unfinished(member)):
                reason = f"waits for {member.name} to finish an earlier slot"
                return Decision("not_due", before, reason, depends_on=names)
        return due._replace(depends_on=names)

    def _is_unfinished(self, node: PipelineNode) -> bool:
        """Return whether another tick has work left for `node`, or died since this one began."""
        tick = self._tick
        if tick.is_busy(node.name) or tick.state(node.name).crashed not in self._recovered:
            return True
        return not node.cadence and any(
            signal.run not in self._recovered
            and signal.tick != tick.ledger.tick_id
            and tick.ledger.tick_state(signal.tick) != "ended"
            for signal in self._unseen_runs(node).values()
        )

    def _idle_blocker(self, node: PipelineNode) -> str | None:
        """Return why a pipeline that nothing has triggered is blocked, if it is."""
        not_run = map(self._tick.not_run.get, node.upstream.values())
        outdated = map(self._tick.refresher.outdated.get, node.tables.values())
        reasons = (self._tick.upstream_blocker(node), *outdated, *not_run)
        return next(filter(None, reasons), None)

    def _check_inputs(self, node: PipelineNode, before: PipelineState, due: Decision) -> Decision:
        """If an input is still running, leave the slot due. If one failed, record it as blocked."""
        tick, unseen = self._tick, self._unseen_runs(node)
        if busy := sorted(filter(tick.is_busy, tick.busy_upstream(node))):
            why = "found the store locked" if busy[0] in tick.postponed else "is still running"
            return Decision("not_due", before, f"waits for {busy[0]}, which {why}")
        if unseen:
            seen = due.state.seen | {source.name: signal.run for source, signal in unseen.items()}
            due = due._replace(state=due.state._replace(seen=seen))
        if node.pipeline.skip:
            return due._replace(action="skipped", reason="skip=True", token=None)
        failures = (
            tick.blockers.get(source) or f"{source.name} {_PAST_TENSE[signal.state]}"
            for source, signal in unseen.items()
            if signal.state != "succeeded"
        )
        if reason := next(failures, None) or tick.upstream_blocker(node):
            if node.follows_tables:
                return Decision("blocked", before, reason)
            return due._replace(action="blocked", reason=reason, token=None)
        if reason := tick.table_blocker(node):
            return Decision("blocked", before, reason)
        for source in node.value_inputs.values():
            if source in tick.return_values:
                continue
            owner_state = tick.ledger.tick_state(unseen[source].tick) if source in unseen else None
            if owner_state == "running" and unseen[source].tick != tick.ledger.tick_id:
                return Decision("not_due", before, f"left to the tick that ran {source.name}")
            if owner_state != "crashed":
                reason = f"waits for a tick in which {source.name} runs, for its return value"
                if node.cadence:
                    return Decision("blocked", before, reason)
                return due._replace(action="blocked", reason=reason, token=None)
        return due._replace(versions=tick.versions(node))
