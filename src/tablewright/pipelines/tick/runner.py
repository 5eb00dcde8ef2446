"""Claiming and running pipelines, as a policy decides."""

from __future__ import annotations

from collections.abc import Collection

from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode
from tablewright.pipelines.status.outcomes import Run
from tablewright.pipelines.tick.recorder import Recorder
from tablewright.pipelines.tick.services import Workshop
from tablewright.pipelines.tick.state import Board, Claim, Decision, Policy
from tablewright.pipelines.tick.walk import Finish, Walk, Work


class Runner:
    """Walks a graph, doing what a policy decides."""

    def __init__(self, board: Board, workshop: Workshop, run: Run) -> None:
        self._board = board
        self._workshop = workshop
        self.recorder = Recorder(board, run)

    def walk(self, nodes: Collection[Node], policy: Policy) -> None:
        self._board.begin_pass()
        self._board.unvisited = set(nodes)
        self._policy = policy
        Walk(nodes, self._start, self._update).run(self._workshop.capacity)

    def _update(self, tables: list[TableNode]) -> None:
        board = self._board
        board.forget_lost_versions()
        board.upkeep.update(tables)
        for table in tables:
            board.busy[table] = board.busy_above(table)
            if reason := board.blame_above(table):
                board.blame[table] = reason

    def _start(self, node: PipelineNode) -> Work | None:
        board = self._board
        board.unvisited.remove(node)
        decision, claim = self._settle(node)
        if claim is None:
            board.busy[node] = board.busy_above(node)
            if board.is_taken(node.name):
                board.busy[node].add(node.name)
            if decision.rests_on or board.is_taken(node.name):
                board.deferred.add(node)
            self.recorder.passed_over(node, decision)
            return None
        if decision.verdict != "run":
            self.recorder.refused(node, claim, decision.verdict, decision.reason)
            return None
        return self._work(node, claim)

    def _work(self, node: PipelineNode, claim: Claim) -> Work | None:
        if reason := self._supply(node, claim.slot):
            self.recorder.refused(node, claim, "blocked", reason)
            return None
        job = self._workshop.job(node, claim, self._board.values, send=self._policy.sends)

        def work() -> Finish:
            outcome = self._workshop.perform(node, job)
            return lambda: self.recorder.finished(node, claim, outcome)

        return work

    def _settle(self, node: PipelineNode) -> tuple[Decision, Claim | None]:
        """Decide, then record the decision provided that nothing it rests on has changed."""
        board = self._board
        while True:
            decision = self._policy.decide(node)
            awaited = board.busy_above(node).union(decision.rests_on)
            is_idle = decision.slot is None and decision.state == board.state(node.name)
            if is_idle and not awaited and not board.is_taken(node.name):
                return decision, None
            if decision.verdict == "run":
                self._workshop.prepare()
                if any(isinstance(child, TableNode) for child in node.children):
                    board.forget_lost_versions()
            names = {node.name, *awaited, *(source.name for source in node.upstream.values())}
            # What is about to publish must not be forgotten by a power cut.
            publishes = decision.verdict == "run" and bool(node.pipeline.work.writes)
            with board.ledger.transaction(durable=publishes):
                current = board.ledger.states(names)
                if all(board.state(name) == state for name, state in current.items()):
                    return decision, None if is_idle else self._record(node, decision)
            board.states.update(current)
            board.upkeep.forget_heads()

    def _record(self, node: PipelineNode, decision: Decision) -> Claim | None:
        board, state, claim = self._board, decision.state, None
        if decision.missed:
            board.ledger.record_missed(node.name, decision.missed)
        if decision.slot is not None:
            slot, cause, token = decision.slot, decision.cause, decision.token
            run = board.ledger.start_run(node.name, slot, cause, token, decision.versions)
            versions = decision.versions or {}
            claim = Claim(run, slot, cause, token or "", versions, board.ledger.clock())
            state = state._replace(running=run, last_run=run)
            if not board.state(node.name).reserved_by:
                self._reserve(node)
        board.save(node.name, state)
        return claim

    def _reserve(self, node: PipelineNode) -> None:
        """Keep racing ticks from splitting up pipelines whose return values must meet."""
        board, tick = self._board, self._board.ledger.tick_id
        wanted = [
            other.name
            for other in node.value_group
            if other in board.unvisited and board.state(other.name).reserved_by != tick
        ]
        if wanted:
            board.states.update(board.ledger.states(wanted))
        for name in wanted:
            if not board.is_taken(name):
                board.save(name, board.state(name)._replace(reserved_by=tick))

    def _supply(self, node: PipelineNode, slot: int) -> str | None:
        """Run the inputs whose return value is needed and not at hand. Says why if one fails."""
        board = self._board
        for source in node.value_inputs.values():
            if source in board.values:
                continue
            own_slot, token = self._policy.supply(source, slot)
            if reason := board.blame.get(source) or board.table_obstacle(source):
                return reason
            versions = board.versions(source)
            with board.ledger.transaction():
                board.states.update(board.ledger.states([source.name]))
                if board.is_taken(source.name):
                    return f"{source.name} is running in another process"
                state = board.state(source.name)
                decision = Decision("run", state, "", own_slot, "needed", token, versions)
                claim = self._record(source, decision)
            if claim and (work := self._work(source, claim)):
                work()()
            if source not in board.values:
                return board.blame[source]
        return None
