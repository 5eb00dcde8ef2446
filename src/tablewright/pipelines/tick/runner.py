"""Runs a pass over the graph: asks the policy, claims each due pipeline, and runs it."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection
from queue import SimpleQueue
from threading import Thread
from typing import Any

from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode
from tablewright.pipelines.tick.recorder import Recorder
from tablewright.pipelines.tick.result import Run
from tablewright.pipelines.tick.services import Services
from tablewright.pipelines.tick.state import Claim, Decision, Policy, TickState

Finish = Callable[[], None]
Work = Callable[[], Finish]


class Runner:
    """Carries out a policy's decisions, safely beside other ticks."""

    def __init__(self, tick: TickState, services: Services, run: Run) -> None:
        self._tick = tick
        self._services = services
        self.recorder = Recorder(tick, run)

    def run_pass(self, nodes: Collection[Node], policy: Policy) -> None:
        self._tick.begin_pass()
        self._unvisited = set(nodes)
        self._policy = policy
        Traversal(nodes, self._start, self._update_tables).run(self._services.capacity)

    def _update_tables(self, tables: list[TableNode]) -> None:
        tick = self._tick
        tick.refresher.update(tables)
        for table in tables:
            tick.busy[table] = tick.busy_upstream(table)
            if reason := tick.upstream_blocker(table):
                tick.blockers[table] = reason

    def _start(self, node: PipelineNode) -> Work | None:
        tick = self._tick
        self._unvisited.remove(node)
        decision, claim = self._decide_and_claim(node)
        if claim is None:
            tick.busy[node] = tick.busy_upstream(node)
            if tick.is_busy(node.name):
                tick.busy[node].add(node.name)
            if decision.depends_on or tick.is_busy(node.name):
                tick.deferred.add(node)
            self.recorder.record_no_run(node, decision)
            return None
        if decision.action != "run":
            self.recorder.record_not_started(node, claim, decision.action, decision.reason)
            return None
        return self._make_work(node, claim)

    def _make_work(self, node: PipelineNode, claim: Claim) -> Work | None:
        if reason := self._run_value_inputs(node, claim.slot):
            self.recorder.record_not_started(node, claim, "blocked", reason)
            return None
        job = self._services.make_job(
            node, claim, self._tick.return_values, send=self._policy.sends
        )
        if job.backfill and node.follows_tables and self._services.reads_vintages(job):
            # It will not have seen these versions, so the next tick must run it on them.
            claim = claim._replace(versions={})

        def work() -> Finish:
            outcome = self._services.run_job(node, job)
            return lambda: self.recorder.record_outcome(node, claim, outcome)

        return work

    def _decide_and_claim(self, node: PipelineNode) -> tuple[Decision, Claim | None]:
        """Decide, and save the decision. If another tick changed the states, decide again."""
        tick = self._tick
        while True:
            decision = self._policy.decide(node)
            awaited = tick.busy_upstream(node).union(decision.depends_on)
            is_idle = decision.slot is None and decision.state == tick.state(node.name)
            if is_idle and not awaited and not tick.is_busy(node.name):
                return decision, None
            if decision.action == "run":
                self._services.prepare()
            names = {node.name, *awaited, *(source.name for source in node.upstream.values())}
            # The claim of a run that publishes must survive a power cut.
            publishes = decision.action == "run" and bool(node.pipeline.work.writes)
            with tick.ledger.transaction(durable=publishes):
                current = tick.ledger.states(names)
                if all(tick.state(name) == state for name, state in current.items()):
                    return decision, None if is_idle else self._save_decision(node, decision)
            tick.states.update(current)
            tick.refresher.forget_heads()

    def _save_decision(self, node: PipelineNode, decision: Decision) -> Claim | None:
        tick, state, claim = self._tick, decision.state, None
        if decision.missed:
            tick.ledger.record_missed(node.name, decision.missed)
        if decision.slot is not None:
            slot, cause, token = decision.slot, decision.cause, decision.token
            versions = decision.versions or {}
            run = tick.ledger.start_run(node.name, slot, cause, token, versions)
            claim = Claim(run, slot, cause, token or "", versions, tick.ledger.clock())
            state = state._replace(running=run, last_run=run)
            if not tick.state(node.name).reserved_by:
                self._reserve(node)
        tick.save(node.name, state)
        return claim

    def _reserve(self, node: PipelineNode) -> None:
        """Reserve a pipeline's value group, so that racing ticks do not split it between them."""
        tick, tick_id = self._tick, self._tick.ledger.tick_id
        wanted = [
            other.name
            for other in node.value_group
            if other in self._unvisited and tick.state(other.name).reserved_by != tick_id
        ]
        if wanted:
            tick.states.update(tick.ledger.states(wanted))
        for name in wanted:
            if not tick.is_busy(name):
                tick.save(name, tick.state(name)._replace(reserved_by=tick_id))

    def _run_value_inputs(self, node: PipelineNode, slot: int) -> str | None:
        """Run the inputs whose return value is needed and missing. Return why, if one fails."""
        tick = self._tick
        for source in node.value_inputs.values():
            if source in tick.return_values:
                continue
            source_slot, token = self._policy.input_target(source, slot)
            if reason := tick.blockers.get(source) or tick.table_blocker(source):
                return reason
            versions = tick.versions(source)
            with tick.ledger.transaction():
                tick.states.update(tick.ledger.states([source.name]))
                if tick.is_busy(source.name):
                    return f"{source.name} is running in another process"
                state = tick.state(source.name)
                decision = Decision("run", state, "", source_slot, "needed", token, versions)
                claim = self._save_decision(source, decision)
            if claim and (work := self._make_work(source, claim)):
                work()()
            if source not in tick.return_values:
                return tick.blockers[source]
        return None


class Traversal:
    """One pass over `nodes`, parents first, with independent pipelines in parallel.

    `start` decides on a pipeline and returns its work, if any. The work may run in another thread,
    and returns a function to finish with in this one. `update` gets tables, parents first.
    """

    def __init__(
        self,
        nodes: Collection[Node],
        start: Callable[[PipelineNode], Work | None],
        update: Callable[[list[TableNode]], None],
    ) -> None:
        self._start, self._update = start, update
        included = set(nodes)
        self._parents_left = {node: len(included.intersection(node.parents)) for node in nodes}
        self._ready = [(node.rank, node) for node in nodes if not self._parents_left[node]]
        heapq.heapify(self._ready)

    def run(self, capacity: Callable[[], int]) -> None:
        """Visit every node. `capacity`, how many may run at once, is called only if one runs."""
        finished: SimpleQueue[tuple[Node, Any]] = SimpleQueue()
        running: dict[Node, Thread] = {}
        while self._ready or running:
            if running and (len(running) >= capacity() or not self._ready or not finished.empty()):
                node, finish = finished.get()
                # A thread that is still closing its DuckDB as Python exits aborts the process.
                running.pop(node).join()
                if isinstance(finish, BaseException):
                    raise finish
                finish()
                self._done(node)
                continue
            node = self._ready[0][1]
            if not isinstance(node, PipelineNode):
                self._update(self._take_tables())
                continue
            heapq.heappop(self._ready)
            work = self._start(node)
            if work and capacity() > 1:
                running[node] = _in_thread(node, work, finished)
                continue
            if work:
                work()()
            self._done(node)

    def _take_tables(self) -> list[TableNode]:
        """Remove and return every table that is ready, and those that become ready as a result."""
        tables: list[TableNode] = []
        while batch := [node for _, node in sorted(self._ready) if isinstance(node, TableNode)]:
            self._ready = sorted(item for item in self._ready if not isinstance(item[1], TableNode))
            tables += batch
            for table in batch:
                self._done(table)
        return tables

    def _done(self, node: Node) -> None:
        for child in node.children:
            if child in self._parents_left:
                self._parents_left[child] -= 1
                if not self._parents_left[child]:
                    heapq.heappush(self._ready, (child.rank, child))


def _in_thread(node: Node, work: Work, finished: SimpleQueue[tuple[Node, Any]]) -> Thread:
    def run() -> None:
        try:
            finished.put((node, work()))
        except BaseException as error:
            finished.put((node, error))

    thread = Thread(target=run, name=f"pipeline {node.name}", daemon=True)
    thread.start()
    return thread
