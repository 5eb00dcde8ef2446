"""The report's swimlanes: what a run's plans did to each table.

Plans are shown by number, because their labels hold their arguments, which may be keys.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tablewright.ledger.records import TableEvent

ACTIONS = {
    "clear": "clear",
    "write": "write",
    "swap": "swap",
    "skip": "skipped",
    "fail": "failed",
    "not run": "not run",
}
"""Each action in the ledger, with its name on the page."""
_MAX_COLUMNS = 48
_MAX_LANES = 20


@dataclass
class Cell:
    """What the plans from `first` to `last`, counted from 1, did to one table."""

    first: int
    last: int
    actions: list[str] = field(default_factory=list)
    rows: int = 0
    span: int = 1


@dataclass
class Lane:
    """One table's cells. `table` is empty for plans that write to none."""

    table: str
    cells: list[Cell]
    totals: dict[str, int]


@dataclass
class Swimlane:
    plans: int
    columns: int
    lanes: list[Lane]
    left_out: int


def swimlane(events: Sequence[TableEvent]) -> Swimlane | None:
    """Return a run's swimlane, whose size is bounded however many plans and tables there are."""
    if not events:
        return None
    plans = max(event.plan for event in events) + 1
    step = -(-plans // _MAX_COLUMNS)
    by_table: dict[str, list[TableEvent]] = {}
    for event in events:
        by_table.setdefault(event.table, []).append(event)
    lanes = [_lane(table, group, plans, step) for table, group in by_table.items()]
    lanes.sort(key=lambda lane: "fail" not in lane.totals)
    return Swimlane(plans, -(-plans // step), lanes[:_MAX_LANES], len(lanes[_MAX_LANES:]))


def _lane(table: str, events: list[TableEvent], plans: int, step: int) -> Lane:
    cells = [Cell(first + 1, min(first + step, plans)) for first in range(0, plans, step)]
    staged = any(event.action == "write" for event in events)
    for event in events:
        cell = cells[event.plan // step]
        if event.action not in cell.actions:
            cell.actions.append(event.action)
        # A swap's count repeats the rows already counted for each plan.
        if event.action == ("write" if staged else "swap"):
            cell.rows += event.rows or 0
    counts = Counter(event.action for event in events)
    totals = {action: counts[action] for action in ACTIONS if action in counts}
    return Lane(table, _merge_cells(cells) if step > 1 else cells, totals)


def _merge_cells(cells: list[Cell]) -> list[Cell]:
    """Merge adjacent cells that have the same actions."""
    groups = [list(group) for _, group in groupby(cells, key=lambda cell: cell.actions)]
    return [
        Cell(same[0].first, same[-1].last, same[0].actions, sum(c.rows for c in same), len(same))
        for same in groups
    ]
