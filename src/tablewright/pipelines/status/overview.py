"""The entries of a project's listings, and the listings of its schedule, edges, flags and slots.

A tick does not import this module, because `dataclasses` is slow to import.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import islice

from tablewright.errors import DefinitionError, LimitError
from tablewright.ledger.records import PipelineState
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode
from tablewright.pipelines.listing import Listing
from tablewright.pipelines.status.forecast import MAX_ENTRIES, planned_runs
from tablewright.schedule.instants import DAY, local
from tablewright.schedule.keywords import DEFAULT_EVERY

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# For each grouping: the seconds after which its slots repeat, and the format of a slot's label.
_GROUPINGS = {
    "minute": (DAY, "{time:%H:%M}"),
    "hour": (DAY, "{time:%H}:00"),
    "weekday": (7 * DAY, "{weekday}"),
    "day": (31 * DAY, "{time:%d}"),
    "month": (366 * DAY, "{time:%m}"),
}


@dataclass
class PipelineStatus:
    """A pipeline's run, or why it had none.

    `state` is succeeded, failed, crashed, skipped, blocked or not_due; `due` in a dry run.
    """

    pipeline: str
    file: str
    state: str
    reason: str = ""
    slot: datetime | None = None
    started: datetime | None = None
    ended: datetime | None = None
    errors: int = 0
    warnings: int = 0
    messages: int = 0
    next_run: datetime | None = None
    run: int | None = None


@dataclass
class PlannedRun:
    """A run to come. A `primary` pipeline has no inputs."""

    pipeline: str
    time: datetime
    primary: bool


@dataclass
class Scheduled:
    """A pipeline's file and keywords."""

    pipeline: str
    file: str
    line: int | None
    every: str | None
    cron: str | None
    start: str | None
    tz: str
    hours: object
    days: object
    months: object
    catch_up: str | None
    skip: bool
    priority: int | None
    inputs: list[str]
    outputs: list[str]
    retries: int
    timeout: float | None
    log_level: str
    flags: list[str]
    labels: dict[str, str]


@dataclass
class Edge:
    """An edge from `source` to `target`. Each kind is `pipeline`, `table` or `derived`."""

    source: str
    target: str
    source_kind: str
    target_kind: str


@dataclass
class Flag:
    pipeline: str
    flag: str


@dataclass
class SlotUsage:
    """How many runs the ticks in this slot start, and of which pipelines."""

    slot: str
    n_runs: int
    pipelines: list[str]


def schedule(graph: Graph) -> Listing[Scheduled]:
    return Listing(map(_scheduled, graph.pipelines.values()), empty="No pipelines.")


def _scheduled(node: PipelineNode) -> Scheduled:
    pipeline, keywords = node.pipeline, node.pipeline.cadence
    default = DEFAULT_EVERY if node.cadence and "cron" not in keywords else None
    return Scheduled(
        pipeline=node.name,
        file=node.file,
        line=node.line,
        every=keywords.get("every", default),
        cron=keywords.get("cron"),
        start=str(keywords["start"]) if "start" in keywords else None,
        tz=str(node.tz),
        hours=keywords.get("hours"),
        days=keywords.get("days"),
        months=keywords.get("months"),
        catch_up=pipeline.catch_up if node.cadence else None,
        skip=pipeline.skip,
        priority=pipeline.priority,
        inputs=[parent.name for parent in node.parents],
        outputs=[child.name for child in node.children],
        retries=pipeline.retries,
        timeout=pipeline.timeout,
        log_level=pipeline.log_level,
        flags=list(pipeline.flags),
        labels=pipeline.labels,
    )


def node_type(node: Node) -> str:
    """Return `pipeline`, `table` or `derived`."""
    if isinstance(node, TableNode):
        return "derived" if node.derived else "table"
    return "pipeline"


def network(graph: Graph) -> Listing[Edge]:
    edges = (
        Edge(node.name, child.name, node_type(node), node_type(child))
        for node in graph.nodes
        for child in node.children
    )
    return Listing(edges, empty="Nothing depends on anything else.")


def flags(graph: Graph) -> Listing[Flag]:
    pipelines = graph.pipelines.values()
    entries = (Flag(node.name, flag) for node in pipelines for flag in node.pipeline.flags)
    return Listing(entries, empty="No pipeline has flags.")


def slot_usage(
    graph: Graph,
    states: Mapping[str, PipelineState],
    interval: float,
    by: str,
    start: float,
    end: float | None,
    tz: tzinfo = UTC,
) -> Listing[SlotUsage]:
    """Count the runs from `start` to `end` by the time in `tz` of the tick that starts each.

    Without an `end`, the range is long enough for every slot and every schedule to come up.
    """
    if by not in _GROUPINGS:
        raise DefinitionError(f"by={by!r} must be one of {', '.join(_GROUPINGS)}.")
    cycle, pattern = _GROUPINGS[by]
    if end is None:
        cadences = [node.cadence for node in graph.pipelines.values() if node.cadence]
        waits = [(cadence.after(start) or start) - start for cadence in cadences]
        end = start + cycle * max(1, math.ceil(min(max(waits, default=0), 366 * DAY) / cycle))

    def label(time: datetime) -> str:
        return pattern.format(time=time, weekday=WEEKDAYS[time.weekday()])

    usage: dict[str, Counter[str]] = {slot: Counter() for slot in _all_slots(by, interval)}
    runs = planned_runs(graph, states, start, end)
    for count, (slot, node) in enumerate(islice(runs, MAX_ENTRIES + 1)):
        if count == MAX_ENTRIES:
            raise LimitError(f"That is more than {MAX_ENTRIES:,} runs. Give an earlier end.")
        # Ticks are assumed to start at midnight. Those of over a day could be at any time.
        tick_time = math.ceil(slot / interval) * interval if interval <= DAY else slot
        usage.setdefault(label(local(tick_time, tz)), Counter())[node.name] += 1
    order = WEEKDAYS if by == "weekday" else sorted(usage)
    return Listing(SlotUsage(slot, usage[slot].total(), list(usage[slot])) for slot in order)


def _all_slots(by: str, interval: float) -> list[str]:
    if by == "minute":
        minutes = range(0, 24 * 60, max(1, round(interval / 60)))
        return [f"{minute // 60:02}:{minute % 60:02}" for minute in minutes]
    if by == "hour":
        return [f"{hour:02}:00" for hour in range(24)]
    if by == "weekday":
        return list(WEEKDAYS)
    return [f"{number:02}" for number in range(1, 32 if by == "day" else 13)]
