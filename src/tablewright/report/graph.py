"""Lays out the report's graph as boxes in columns, with a drawing for each connected part."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from tablewright.pipelines.definition.nodes import Node, reachable
from tablewright.pipelines.status.overview import node_type
from tablewright.report.formatting import tone, urgency

BOX_HEIGHT = 28
_ROW_HEIGHT, _WAYPOINT_HEIGHT, _MARGIN = 40, 14, 2
_GUTTER, _CHAIN_GUTTER = 56, 22
_LETTER_WIDTH, _PADDING, _MAX_LABEL = 7.3, 38, 28
_MAX_UNGROUPED = 5
_NOUNS = {"pipeline": "pipelines", "table": "tables", "derived": "derived tables"}


@dataclass(eq=False)
class Box:
    """A node, or a group of similar nodes. One without names is a waypoint of a long edge."""

    names: list[str] = field(default_factory=list)
    kind: str = ""
    state: str = ""
    parents: list[Box] = field(default_factory=list)
    children: list[Box] = field(default_factory=list)
    column: int = 0
    x: int = 0
    y: int = 0
    width: int = 0

    @property
    def label(self) -> str:
        if len(self.names) > 1:
            return f"{len(self.names)} {_NOUNS[self.kind]}"
        name, half = "".join(self.names), _MAX_LABEL // 2
        return name if len(name) <= _MAX_LABEL else f"{name[:half]}…{name[1 - half :]}"

    @property
    def height(self) -> int:
        return _ROW_HEIGHT if self.names else _WAYPOINT_HEIGHT


@dataclass
class Drawing:
    """One connected part of the graph. `edges` are SVG paths."""

    boxes: list[Box]
    edges: list[str]
    width: int
    height: int


def drawings(nodes: Sequence[Node], states: Mapping[Node, str]) -> list[Drawing]:
    """Draw `nodes`, given parents first. Parts that need attention come first, then the larger."""
    boxes = _boxes(nodes, states)
    order = {box: position for position, box in enumerate(boxes)}
    parts, seen = [], set()
    for box in boxes:
        if box not in seen:
            part = reachable([box], lambda each: each.parents + each.children)
            seen.update(part)
            parts.append(sorted(part, key=order.__getitem__))
    parts.sort(key=lambda part: (min(urgency(box.state) for box in part), -len(part)))
    return [_draw(part) for part in parts]


def _boxes(nodes: Sequence[Node], states: Mapping[Node, str]) -> list[Box]:
    """Return the boxes. Many nodes with the same neighbours and state share one, unless failing."""
    alike: dict[object, list[Node]] = {}
    for node in nodes:
        key = node_type(node), states[node], frozenset(node.parents), frozenset(node.children)
        alike.setdefault(node if tone(states[node]) == "bad" else key, []).append(node)
    box_of: dict[Node, Box] = {}
    boxes = []
    for group in alike.values():
        for members in [group] if len(group) > _MAX_UNGROUPED else [[node] for node in group]:
            first = members[0]
            box = Box([node.name for node in members], node_type(first), states[first])
            for parent in dict.fromkeys(box_of[node] for node in first.parents):
                _link(parent, box)
            box_of |= dict.fromkeys(members, box)
            boxes.append(box)
    return boxes


def _link(parent: Box, child: Box) -> None:
    parent.children.append(child)
    child.parents.append(parent)


def _draw(part: list[Box]) -> Drawing:
    columns = _columns(part)
    x, gutter = _MARGIN, _GUTTER if any(column[1:] for column in columns) else _CHAIN_GUTTER
    for column in columns:
        width = round(_PADDING + _LETTER_WIDTH * max(len(box.label) for box in column))
        for box in column:
            box.x, box.width = x, width
        x += width + gutter
    for position, box in enumerate(columns[0]):
        box.y = position * _ROW_HEIGHT
    for _ in range(2):
        for column in columns[1:]:
            _align(column, lambda box: box.parents)
        for column in columns[-2::-1]:
            _align(column, lambda box: box.children)
    for column in columns[1:]:
        _align(column, lambda box: box.parents)
    boxes = [box for column in columns for box in column]
    top = min(box.y - box.height // 2 for box in boxes)
    for box in boxes:
        box.y -= top
    edges = [_edge(box, child) for box in boxes for child in box.children]
    height = max(box.y + box.height // 2 for box in boxes)
    return Drawing(part, edges, x - gutter + _MARGIN, height)


def _columns(part: list[Box]) -> list[list[Box]]:
    """Assign columns, adding waypoints so that no edge passes behind a box."""
    for box in part:
        box.column = max((parent.column + 1 for parent in box.parents), default=0)
    for box in reversed(part):
        box.column = min((child.column - 1 for child in box.children), default=box.column)
    columns: list[list[Box]] = [[] for _ in range(max(box.column for box in part) + 1)]
    for box in part:
        columns[box.column].append(box)
        children, box.children, waypoint = box.children, [], box
        for child in sorted(children, key=lambda child: child.column):
            while waypoint.column < child.column - 1:
                _link(waypoint, waypoint := Box(column=waypoint.column + 1))
                columns[waypoint.column].append(waypoint)
            child.parents.remove(box)
            _link(waypoint, child)
    return columns


def _align(column: list[Box], neighbours: Callable[[Box], list[Box]]) -> None:
    """Put each box level with its neighbours. Boxes that would overlap stack around that level."""
    target_y = {box: fmean([other.y for other in neighbours(box)] or [box.y]) for box in column}
    column.sort(key=target_y.__getitem__)
    # After subtracting the heights above each box, positions must not decrease: pool any that do.
    offsets, stacks, above = [], list[tuple[float, int]](), 0
    for box in column:
        offsets.append(above + box.height // 2)
        above += box.height
        total, count = target_y[box] - offsets[-1], 1
        while stacks and stacks[-1][0] / stacks[-1][1] > total / count:
            earlier_total, earlier_count = stacks.pop()
            total, count = total + earlier_total, count + earlier_count
        stacks.append((total, count))
    levels = [round(total / count) for total, count in stacks for _ in range(count)]
    for box, level, offset in zip(column, levels, offsets, strict=True):
        box.y = level + offset


def _edge(source: Box, target: Box) -> str:
    start = source.x + source.width
    bend = (start + target.x - 6) // 2
    curve = f"M{start} {source.y}C{bend} {source.y} {bend} {target.y} {target.x - 6} {target.y}"
    return curve + ("h5l-4-3m4 3l-4 3" if target.names else f"h{target.width + 6}")
