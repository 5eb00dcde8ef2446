"""Predicts the coming runs, with the cadences that ticks use."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import groupby, islice, repeat

from tablewright.errors import LimitError
from tablewright.ledger.records import PipelineState
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode, reachable
from tablewright.schedule.instants import local

MAX_ENTRIES = 1_000_000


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
        zip(node.cadence.between(start, end), repeat(node.rank), repeat(node))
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
            cursor = states[node.name].cursor if node.name in states else None
            slot = node.cadence.after(max(now, cursor.position) if cursor else now)
        else:
            sources = (node.value_inputs or node.upstream).values()
            choose = max if node.value_inputs else min
            slot = choose((slots[up] for up in sources if up in slots), default=None)
        if slot is not None:
            slots[node] = slot
    return {node.name: local(slot, node.tz) for node, slot in slots.items()}
