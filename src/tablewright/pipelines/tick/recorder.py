"""Writing down how each pipeline fared: in the ledger, on the board and in the run's result."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from tablewright.ledger.records import (
    Backoff,
    ErrorRecord,
    MessageCounts,
    PipelineState,
    RunDetails,
    RunRecord,
    Signal,
    TableEvent,
    backoff_seconds,
)
from tablewright.ledger.writer import MANUAL_CAUSES
from tablewright.pipelines.definition.nodes import PipelineNode
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.status.outcomes import PipelineStatus, Run
from tablewright.pipelines.tick.state import Board, Claim, Decision
from tablewright.schedule.instants import local, zone

if TYPE_CHECKING:
    from tablewright.pipelines.calls.job import Failure, Outcome

Entry = TypeVar("Entry")
_STORED_ERRORS = 100
_LONGEST_TEXT = 20_000
_ROUTINE_LEVELS = ("DEBUG", "INFO")


class Recorder:
    """Keeps the three in step."""

    def __init__(self, board: Board, run: Run) -> None:
        self._board = board
        self._run = run
        self._passed_over: dict[str, PipelineStatus] = {}

    def crashed(self, node: PipelineNode, run: RunRecord) -> None:
        """Report a run that was found to have died."""
        slot = run.slot.astimezone(zone(node.pipeline.tz))
        entry = PipelineStatus(
            node.name, node.file, "crashed", "its process died", slot, run.started
        )
        entry.errors, entry.run = 1, run.id
        self._run.status.append(entry)

    def passed_over(self, node: PipelineNode, decision: Decision) -> None:
        """Report a decision that made no run."""
        entry = PipelineStatus(node.name, node.file, decision.verdict, decision.reason)
        if entry.reason or node.name not in self._passed_over:
            self._passed_over[node.name] = entry
        if decision.verdict == "blocked":
            self._board.stalled[node] = decision.reason
        elif decision.verdict == "skipped":
            self._board.stalled[node] = f"{node.name} is skipped"

    def refused(self, node: PipelineNode, claim: Claim, state: str, reason: str) -> None:
        """End a run in which nothing of the pipeline was called."""
        from tablewright.pipelines.calls.job import Failure, Outcome

        outcome = Outcome()
        outcome.reason = reason
        outcome.errors = [Failure("PipelineError", reason, "")] if state == "failed" else []
        self._end(node, claim, state, outcome)

    def finished(self, node: PipelineNode, claim: Claim, outcome: Outcome) -> None:
        self._end(node, claim, outcome.state, outcome)

    def conclude(self) -> None:
        """Add the pipelines that had no run."""
        listed = {entry.pipeline for entry in self._run.status if entry.state != "crashed"}
        self._run.status += [e for name, e in self._passed_over.items() if name not in listed]

    def _end(self, node: PipelineNode, claim: Claim, state: str, outcome: Outcome) -> None:
        board, ledger = self._board, self._board.ledger
        errors = [_cleaned(failure) for failure in outcome.errors]
        details = _details(node.name, outcome, errors)
        warnings = [r.message for r in details.logs if r.level not in _ROUTINE_LEVELS]
        messages = [r.message for r in details.logs if r.level in _ROUTINE_LEVELS]
        counts = MessageCounts(len(errors), len(warnings), len(messages))
        reason = _clean(outcome.reason)
        with ledger.transaction():
            board.states.update(ledger.states([node.name]))
            ledger.end_run(claim.run, state, reason, counts, details)
            # If this tick was taken for dead, the pipeline is another's by now.
            if board.state(node.name).running == claim.run:
                board.save(node.name, self._next_state(node, claim, state, errors))
            board.upkeep.note_written(outcome.wrote)
        board.slots[node] = claim.slot
        if state == "succeeded":
            board.values[node] = outcome.artifact
        else:
            verb = {"failed": "failed", "skipped": "was skipped"}.get(state)
            board.blame[node] = f"{node.name} {verb}" if verb else reason
        run, tz = self._run, zone(node.pipeline.tz)
        entry = PipelineStatus(node.name, node.file, state, reason, local(claim.slot, tz))
        entry.run, (entry.errors, entry.warnings, entry.messages) = claim.run, counts
        if state != "blocked":
            entry.started, entry.ended = local(claim.started, tz), local(ledger.clock(), tz)
        run.status.append(entry)
        if state == "succeeded":
            run.artifacts[node.name] = outcome.artifact
        _extend(run.errors, node.name, errors)
        _extend(run.warnings, node.name, warnings)
        _extend(run.messages, node.name, messages)
        _extend(run.metrics, node.name, outcome.metrics)

    def _next_state(
        self, node: PipelineNode, claim: Claim, ending: str, errors: list[Failure]
    ) -> PipelineState:
        board = self._board
        state = board.state(node.name)._replace(running=None)
        if claim.cause not in MANUAL_CAUSES:
            signal = Signal(claim.run, ending, claim.slot, board.ledger.register_tick())
            state = state._replace(signal=signal, crashes=0)
        if ending == "succeeded":
            # A success by hand makes good the failure that followers have yet to hear of.
            stands = state.signal if state.signal and state.signal.state == ending else None
            return state._replace(
                signal=stands,
                versions=claim.versions or None,
                backoff=None,
                failure=None,
                last_success=board.ledger.clock(),
            )
        if ending != "failed":
            return state
        kind = errors[0].type if errors else "failure"
        state = state._replace(failure=f"{kind} in run {claim.run}")
        if node.follows_tables:
            failures = state.backoff.failures + 1 if state.backoff else 1
            until = board.ledger.clock() + backoff_seconds(failures)
            state = state._replace(backoff=Backoff(failures, until, claim.versions, claim.token))
        return state


def _extend(by_pipeline: dict[str, list[Entry]], name: str, entries: Iterable[Entry]) -> None:
    if entries:
        by_pipeline.setdefault(name, []).extend(entries)


def _clean(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        text, half = redact(text), _LONGEST_TEXT // 2
        return f"{text[:half]} [cut] {text[-half:]}"
    return text and redact(text)


def _cleaned(failure: Failure) -> Failure:
    message, trace, plan = map(_clean, (failure.message, failure.traceback, failure.plan))
    return failure._replace(message=message, traceback=trace, plan=plan)


def _details(name: str, outcome: Outcome, errors: list[Failure]) -> RunDetails:
    logs = outcome.records
    if logs:
        from tablewright.pipelines.calls.capture import abridged

        logs = abridged(logs)
    return RunDetails(
        tuple(logs),
        tuple(ErrorRecord(name, *failure[:4]) for failure in errors[:_STORED_ERRORS]),
        tuple(outcome.metrics),
        tuple(TableEvent(*event)._replace(label=_clean(event.label)) for event in outcome.events),
    )
