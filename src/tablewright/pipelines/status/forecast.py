"""Predicts the coming runs, with the cadences that ticks use."""

from __future__ import annotations

import heapq
import math
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import groupby, islice, repeat

from tablewright.errors import LimitError
from tablewright.ledger.records import PipelineState
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode, reachable
from tablewright.schedule.cadence import end_of_period
from tablewright.schedule.catch_up import align_cursor
from tablewright.schedule.instants import local

MAX_ENTRIES = 1_000_000
_MAX_CLOCK_SKEW = 3600


def first_runs(
    runs: Iterator[tuple[int, PipelineNode]], n: int | None
) -> list[tuple[PipelineNode, datetime]]:
    """Return the first `n` of `planned_runs`, or all, each with its time in the pipeline's zone."""
    found = list(islice(runs, MAX_ENTRIES + 1 if n is None else min(n, MAX_ENTRIES + 1)))
    if len(found) > MAX_ENTRIES:
        raise LimitError(f"That is more than {MAX_ENTRIES:,} runs. Ask for a shorter stretch.")
    return [(node, local(slot, node.tz)) for slot, node in found]


def planned_runs(
    graph: Graph,
    states: Mapping[str, PipelineState],
    start: float,
    end: float = math.inf,
    *,
    only_primary: bool = False,
    include_skipped: bool = False,
) -> Iterator[tuple[int, PipelineNode]]:
    """Yield the slot and pipeline of each run after `start`, through `end`, inputs first.

    A pipeline that follows tables is left out, since nobody knows when a table will change.
    """
    nodes = [node for node in graph.nodes if isinstance(node, PipelineNode)]
    included = {
        node: position
        for position, node in enumerate(nodes)
        if (include_skipped or not node.pipeline.skip) and (node.is_primary or not only_primary)
    }

    def followers(node: PipelineNode) -> list[PipelineNode]:
        return [follower for follower in node.followers if follower in included]

    schedules = [
        zip(
            node.cadence.between(_used_until(node, states, start), end),
            repeat(node.rank),
            repeat(node),
        )
        for node in included
        if node.cadence
    ]
    for slot, group in groupby(heapq.merge(*schedules), key=lambda entry: entry[0]):
        due = [node for _, _, node in group]
        running = {node for node in due if node.is_primary}
        yield from ((slot, node) for node in due if node.is_primary)
        for node in sorted(set(reachable(due, followers)) - running, key=included.__getitem__):
            # A pipeline with a cadence is always listed, though it may wait for a value.
            if node.cadence or (
                not running.isdisjoint(node.upstream.values())
                and running.issuperset(node.value_inputs.values())
            ):
                running.add(node)
                yield slot, node


def next_runs(graph: Graph, now: float, states: Mapping[str, PipelineState]) -> dict[str, datetime]:
    """Return each pipeline's next slot, or its inputs'. One that follows tables has none."""
    slots: dict[PipelineNode, int] = {}
    for node in graph.nodes:
        if not isinstance(node, PipelineNode) or node.pipeline.skip:
            continue
        if node.cadence:
            slot = node.cadence.after(_used_until(node, states, now))
        else:
            sources = (node.value_inputs or node.upstream).values()
            choose = max if node.value_inputs else min
            slot = choose((slots[up] for up in sources if up in slots), default=None)
        if slot is not None:
            slots[node] = slot
    return {node.name: local(slot, node.tz) for node, slot in slots.items()}


def is_ahead(node: PipelineNode, state: PipelineState, now: float) -> bool:
    """Return whether a wrong clock, or a `now` in the future, has used up future slots."""
    cursor, cadence, now = state.cursor, node.cadence, max(now, time.time())
    if not cursor or not cadence or cursor.position <= now + _MAX_CLOCK_SKEW:
        return False
    # After a schedule is edited, the cursor may rightly be at the end of the current period.
    if cursor.served and cursor.served <= now:
        return cursor.position >= end_of_period(cursor.served, cursor.period, cadence.tz)
    return (cadence.after(now) or cursor.position + 1) <= cursor.position


def _used_until(node: PipelineNode, states: Mapping[str, PipelineState], start: float) -> float:
    """Return the time, from `start` on, after which a tick would run the pipeline's slots."""
    cursor = states[node.name].cursor if node.name in states else None
    if not cursor or not node.cadence:
        return start
    # Asked about a time that ticks have rightly passed, answer from the schedule alone.
    if start < (cursor.served or cursor.position) <= time.time():
        return start
    return max(start, align_cursor(cursor, node.cadence, start, None, None).position)
