"""Judges a pipeline: failing, hung, ahead of the clock, missing its slots, skipping or blocked."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo

from tablewright.declarations.wording import counted
from tablewright.ledger.history import LAST_TICK
from tablewright.ledger.records import PipelineState, RunRecord
from tablewright.ledger.writer import MANUAL_CAUSES
from tablewright.pipelines.definition.nodes import Node, PipelineNode, reachable
from tablewright.pipelines.status.findings import Finding, command, span_text, time_text
from tablewright.pipelines.status.forecast import is_ahead
from tablewright.pipelines.status.ledger_facts import NEVER_HUNG_WITHIN, LedgerFacts, RunFacts
from tablewright.schedule.instants import DAY, local

_HUNG_AFTER_LONGEST_RUNS = 4
# Longer than a weekend, and than the pipeline's earlier waits for a source that is seldom ready.
_SKIPPING_AFTER, _SKIPPING_AFTER_LONGEST_GAPS = 3 * DAY, 1.5


def pipeline_findings(
    node: PipelineNode, ledger: LedgerFacts, now: float, tz: tzinfo
) -> Iterator[Finding]:
    """Yield what is wrong with the pipeline itself, the worst first."""
    state, facts = ledger.state(node), ledger.suspect_run(node)
    if facts.run and facts.run.state == "running":
        yield from _hung(node, facts.run, facts.longest_run, now, tz)
    if state.failure:
        yield _failing(node, state, facts, tz)
    elif facts.run and facts.run.state == "skipped" and not node.pipeline.skip:
        yield from _skipping(node, facts.run, facts, tz)
    if not node.pipeline.skip:
        yield from _missed(node, facts, tz)
    yield from ahead_finding(node, state, now, tz)


def ahead_finding(
    node: PipelineNode, state: PipelineState, now: float, tz: tzinfo
) -> Iterator[Finding]:
    if state.cursor and is_ahead(node, state, now):
        until = time_text(state.cursor.position, tz)
        brief = f"a tick with a time in the future used up its slots until {until}"
        commands = (command("rewind"),)
        yield Finding("pipeline", node.name, "ahead", brief, "", "Take them back:", commands)


def blocked_finding(
    node: PipelineNode, ledger: LedgerFacts, blocker: str, now: float, tz: tzinfo
) -> Finding | None:
    """Return a finding if the pipeline does not get its turn, for a cause that is no finding.

    `blocker` says why its input tables cannot be read, if they cannot.
    """
    state, facts = ledger.state(node), ledger.suspect_run(node)
    run = facts.run
    if node.pipeline.skip:
        return None
    if run and run.state == "running":
        # With no success to compare it with, a run is not called hung.
        is_long_first_run = not state.last_success and now - run.started.timestamp() >= DAY
        since = _left_due(node, state, now) if is_long_first_run else None
        why = f"run {run.id} has been going since {time_text(run.started.timestamp(), tz)}"
        return _blocked(node, since, tz, why, "End its process if it is stuck.") if since else None
    if run and run.state == "blocked" and facts.since and _is_left_behind(node, ledger):
        advice = "Its inputs have succeeded since, so run it:"
        return _blocked(node, facts.since, tz, run.reason, advice, command("retry", node.name))
    since = _left_due(node, state, ledger.marks.get(LAST_TICK, 0))
    if not since or waits_for_a_run(node, ledger):
        return None
    why, advice = blocker or "ticks have passed it over", "See what a tick would do:"
    return _blocked(node, since, tz, why, advice, command("run --dry-run"))


def _blocked(
    node: PipelineNode, since: float, tz: tzinfo, why: str, advice: str, *commands: str
) -> Finding:
    brief = f"no slot from {time_text(since, tz)} on has run ({why})"
    finding = Finding("pipeline", node.name, "blocked", brief, "", advice, commands)
    return finding._replace(since=local(since, tz))


def _failing(node: PipelineNode, state: PipelineState, facts: RunFacts, tz: tzinfo) -> Finding:
    assert state.failure
    logs = command("logs", state.failure.split()[-1])
    brief, advice = f"{state.failure}, at {facts.place}", "Fix what its log shows, then retry:"
    commands: tuple[str, ...] = (logs, command("retry", node.name))
    if state.failure.startswith("LockError ") and state.crashed:
        brief = f"{state.failure}. The store was locked, so its slot is still due"
        advice, commands = "Close what holds the store, and the next tick runs it. See:", (logs,)
    elif facts.run and facts.run.state == "crashed" and facts.run.cause not in MANUAL_CAUSES:
        advice, commands = "Its process died, and the next tick runs it again. See:", (logs,)
    since = local(facts.since, tz) if facts.since else None
    return Finding(
        "pipeline", node.name, "failing", brief, "", advice, commands, facts.place, since
    )


def _hung(
    node: PipelineNode, run: RunRecord, longest: float | None, now: float, tz: tzinfo
) -> Iterator[Finding]:
    if longest is None:
        return
    elapsed = now - run.started.timestamp()
    allowed = (node.pipeline.timeout or 0) * (node.pipeline.retries + 1)
    if elapsed > max(NEVER_HUNG_WITHIN, _HUNG_AFTER_LONGEST_RUNS * longest, allowed):
        brief = (
            f"run {run.id} has been going for {span_text(elapsed)}, "
            f"and its longest success took {span_text(longest)}"
        )
        advice = "End its process, and the next tick takes it up. timeout= ends such runs for you."
        since = run.started.astimezone(tz)
        yield Finding("pipeline", node.name, "hung", brief, "", advice, since=since)


def _skipping(node: PipelineNode, run: RunRecord, facts: RunFacts, tz: tzinfo) -> Iterator[Finding]:
    usual = max(_SKIPPING_AFTER, _SKIPPING_AFTER_LONGEST_GAPS * facts.longest_gap)
    if node.children and facts.since and run.slot.timestamp() - facts.since >= usual:
        brief = f"every run since {time_text(facts.since, tz)} was skipped"
        detail, commands = f"{brief} ({run.reason})", (command("logs", str(run.id)),)
        since = local(facts.since, tz)
        yield Finding(
            "pipeline", node.name, "skipping", brief, detail, "See why:", commands, "", since
        )


def _missed(node: PipelineNode, facts: RunFacts, tz: tzinfo) -> Iterator[Finding]:
    if not facts.missed:
        return
    first, _, slots = facts.missed
    last_run = facts.run and f"it last ran at {time_text(facts.run.started.timestamp(), tz)}"
    brief = (
        f"{counted(slots, 'slot') if slots else 'many slots'} from {time_text(first, tz)} on got "
        f'no tick in time, and it has catch_up="none"; {last_run or "it has never run"}'
    )
    advice = 'Set tick to how often ticks really come, or use catch_up="latest". To run it now:'
    commands = (command("invoke", node.name),)
    yield Finding(
        "pipeline", node.name, "missed", brief, "", advice, commands, "", local(first, tz)
    )


def _left_due(node: PipelineNode, state: PipelineState, until: float) -> int | None:
    """Return the first slot that is still due, if the one after it had come by `until`."""
    cursor, cadence = state.cursor, node.cadence
    if not cursor or not cadence or cursor.fingerprint != cadence.fingerprint:
        return None
    if cursor.position >= until - cadence.period:
        return None
    slots = cadence.between(cursor.position, until)
    first = next(slots, None)
    return first if next(slots, None) else None


def waits_for_a_run(node: PipelineNode, ledger: LedgerFacts) -> bool:
    """Return whether it, a follower or a pipeline upstream may have kept ticks from it."""
    start: list[Node] = [node]
    around = reachable(start, lambda each: each.parents) + reachable([node], lambda n: n.followers)
    return any(ledger.was_busy(each) for each in around if isinstance(each, PipelineNode))


def _is_left_behind(node: PipelineNode, ledger: LedgerFacts) -> bool:
    """Return whether what blocked the pipeline is over, and nothing has triggered it since."""
    # One that joins return values is blocked as a matter of course when only some inputs run.
    if node.value_inputs and len(node.upstream) > 1:
        return False
    start: list[Node] = [node]
    for other in reachable(start, lambda each: each.parents)[1:]:
        if isinstance(other, PipelineNode):
            signal, seen = ledger.state(other).signal, ledger.state(node).seen.get(other.name)
            will_trigger = node in other.followers and signal and signal.run != seen
            run = ledger.suspect_run(other).run
            if will_trigger or (run and run.state != "succeeded"):
                return False
    return True
