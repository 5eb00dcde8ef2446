"""Records how each pipeline's run ended: in the ledger, the tick's state and the `Run`."""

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
    abridged,
    backoff_seconds,
)
from tablewright.ledger.writer import MANUAL_CAUSES
from tablewright.pipelines.definition.nodes import PipelineNode
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.tick.result import Run, StatusRow
from tablewright.pipelines.tick.state import Claim, Decision, TickState
from tablewright.schedule.instants import local

if TYPE_CHECKING:
    from tablewright.pipelines.calls.job import Failure, Outcome

Entry = TypeVar("Entry")
_MAX_STORED_ERRORS = 100
_MAX_TEXT_LENGTH = 20_000
_ROUTINE_LEVELS = ("DEBUG", "INFO")


class Recorder:
    """Keeps the ledger, the tick's state and the `Run` consistent with each other."""

    def __init__(self, tick: TickState, run: Run) -> None:
        self._tick = tick
        self._run = run
        self._without_run: dict[str, StatusRow] = {}

    def record_crash(self, node: PipelineNode, run: RunRecord) -> None:
        """Report a run whose process was found dead."""
        slot = run.slot.astimezone(node.tz)
        row = StatusRow(node.name, node.file, "crashed", "its process died", slot, run.started)
        self._run.rows.append(row._replace(errors=1, run=run.id))

    def record_no_run(self, node: PipelineNode, decision: Decision) -> None:
        """Report a decision that started no run."""
        row = StatusRow(node.name, node.file, decision.action, decision.reason)
        if row.reason or node.name not in self._without_run:
            self._without_run[node.name] = row
        if decision.action == "blocked":
            self._tick.not_run[node] = decision.reason
        elif decision.action == "skipped":
            self._tick.not_run[node] = f"{node.name} is skipped"

    def record_not_started(self, node: PipelineNode, claim: Claim, state: str, reason: str) -> None:
        """End a claimed run in which none of the pipeline's code was called."""
        from tablewright.pipelines.calls.job import Failure, Outcome

        outcome = Outcome()
        outcome.state, outcome.reason = state, reason
        outcome.errors = [Failure("PipelineError", reason, "")] if state == "failed" else []
        self.record_outcome(node, claim, outcome)

    def record_outcome(self, node: PipelineNode, claim: Claim, outcome: Outcome) -> None:
        tick, ledger, run, state = self._tick, self._tick.ledger, self._run, outcome.state
        errors = [_clean_failure(failure) for failure in outcome.errors]
        details = _details(node.name, outcome, errors)
        warnings = [r.message for r in details.logs if r.level not in _ROUTINE_LEVELS]
        messages = [r.message for r in details.logs if r.level in _ROUTINE_LEVELS]
        counts = MessageCounts(len(errors), len(warnings), len(messages))
        reason = _clean_text(outcome.reason)
        with ledger.transaction():
            tick.states.update(ledger.states([node.name]))
            ledger.end_run(claim.run, state, reason, counts, details)
            if _was_locked_out(node, claim, errors):
                tick.postponed.add(node.name)
                tick.busy[node] = {node.name}
            # If another tick has recovered this one as crashed, it owns the pipeline now.
            if tick.state(node.name).running == claim.run:
                tick.save(node.name, self._next_state(node, claim, state, errors))
            tick.refresher.note_written(outcome.wrote)
        tick.slots[node] = claim.slot
        if state == "succeeded":
            tick.return_values[node] = run.artifacts[node.name] = outcome.artifact
        else:
            verb = {"failed": "failed", "skipped": "was skipped"}.get(state)
            tick.blockers[node] = f"{node.name} {verb}" if verb else reason
        slot = local(claim.slot, node.tz)
        started = ended = None
        if state != "blocked":
            started, ended = local(claim.started, node.tz), local(ledger.clock(), node.tz)
        row = StatusRow(node.name, node.file, state, reason, slot, started, ended, *counts)
        run.rows.append(row._replace(run=claim.run))
        _extend(run.errors, node.name, errors)
        _extend(run.warnings, node.name, warnings)
        _extend(run.messages, node.name, messages)
        _extend(run.metrics, node.name, outcome.metrics)

    def finish(self) -> None:
        """Add the pipelines that had no run."""
        listed = {row.pipeline for row in self._run.rows if row.state != "crashed"}
        self._run.rows += [row for name, row in self._without_run.items() if name not in listed]

    def _next_state(
        self, node: PipelineNode, claim: Claim, run_state: str, errors: list[Failure]
    ) -> PipelineState:
        tick = self._tick
        state = tick.state(node.name)._replace(running=None)
        if _was_locked_out(node, claim, errors):
            # The next tick takes the slot up as it does after a crash, and the followers wait.
            state = state._replace(crashed=claim.run)
        elif claim.cause not in MANUAL_CAUSES:
            signal = Signal(claim.run, run_state, claim.slot, tick.ledger.register_tick())
            state = state._replace(signal=signal, crashes=0)
        if run_state == "succeeded":
            # A manual success clears a failure that the followers have not yet seen.
            kept = state.signal if state.signal and state.signal.state == run_state else None
            return state._replace(
                signal=kept,
                versions=claim.versions or None,
                backoff=None,
                failure=None,
                last_success=tick.ledger.clock(),
            )
        if run_state != "failed":
            return state
        kind = errors[0].type if errors else "failure"
        state = state._replace(failure=f"{kind} in run {claim.run}")
        if node.follows_tables:
            failures = state.backoff.failures + 1 if state.backoff else 1
            until = tick.ledger.clock() + backoff_seconds(failures)
            state = state._replace(backoff=Backoff(failures, until, claim.versions, claim.token))
        return state


def _was_locked_out(node: PipelineNode, claim: Claim, errors: list[Failure]) -> bool:
    """Whether a tick's run failed waiting for the store, which must not use up its slot."""
    has_slot = claim.cause not in MANUAL_CAUSES and not node.follows_tables
    return has_slot and any(failure.type == "LockError" for failure in errors)


def _extend(by_pipeline: dict[str, list[Entry]], name: str, entries: Iterable[Entry]) -> None:
    if entries:
        by_pipeline.setdefault(name, []).extend(entries)


def _clean_text(text: str) -> str:
    if len(text) > _MAX_TEXT_LENGTH:
        text, half = redact(text), _MAX_TEXT_LENGTH // 2
        return f"{text[:half]} [cut] {text[-half:]}"
    return text and redact(text)


def _clean_failure(failure: Failure) -> Failure:
    message, trace, plan = map(_clean_text, (failure.message, failure.traceback, failure.plan))
    return failure._replace(message=message, traceback=trace, plan=plan)


def _details(name: str, outcome: Outcome, errors: list[Failure]) -> RunDetails:
    return RunDetails(
        tuple(abridged(outcome.records)),
        tuple(ErrorRecord(name, *failure[:4]) for failure in errors[:_MAX_STORED_ERRORS]),
        tuple(outcome.metrics),
        tuple(event._replace(label=_clean_text(event.label)) for event in outcome.events),
    )
