"""Where the table is in a sheet or a delimited file: below its title, above its notes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.declarations.names import fold
from tablewright.errors import DataError, LimitError
from tablewright.formats.arrays import texts
from tablewright.formats.conversion import without_missing
from tablewright.formats.notation import PLAIN
from tablewright.formats.shapes import shapes_of

HEAD_ROWS = 100
"""How far down a header is looked for, unless an option says where it is."""

_PROBED = 50

Line = tuple[int, Sequence[str]]
"""A line's number, from 1, and its cells."""


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """One for each cell of the header, empty where the cell is."""
    header: int
    first_row: int


def matches(cells: Sequence[str], known: Collection[str]) -> int:
    """How many of the table's columns these cells name."""
    return len({fold(cell.strip()) for cell in cells} & {fold(name.strip()) for name in known})


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_layout(
    head: Sequence[Line], file: File, known: Mapping[str, str], label: str, unit: str
) -> Layout:
    """Find the header among a file's first lines. `unit` is "line" or "row"."""
    lines = [line for line in head if filled(line[1]) and line[0] >= (file.header or 1)]
    if not lines or lines[0][0] != (file.header or lines[0][0]):
        where = f"{unit} {file.header}" if file.header else "the top"
        raise DataError(f"{label}: {where} is empty, without column names.")
    position = 0 if file.header else _header_position(lines, known, label, unit)
    number, cells = lines[position]
    if filled(cells) > 10 * MAX_COLUMNS:
        raise LimitError(f"{label}: more than {MAX_COLUMNS:,} columns, the most in a table.")
    below = lines[position + 1 :]
    if file.first_row is None and _holds_units(below, cells, known):
        raise DataError(
            f"{label}: {unit} {below[0][0]} has text above columns of numbers, like a row of "
            f"units or a second header. Set the option first_row to {below[1][0]} to skip it, "
            f"or to {below[0][0]} to read it as data."
        )
    first_row = max(file.first_row or 0, number + 1)
    return Layout([cell.strip() for cell in cells], number, first_row)


def _header_position(lines: Sequence[Line], known: Collection[str], label: str, unit: str) -> int:
    scores = []
    for _, cells in lines if known else ():
        scores.append(matches(cells, known))
        if scores[-1] == len(known) and filled(cells) * 2 > _width(lines):
            return len(scores) - 1
    if any(scores):
        return scores.index(max(scores))
    width = _width(lines)
    first = lines[0][1]
    # R and pandas leave the first column, of row names, without a name.
    if not first[0].strip() and filled(first) == len(first) - 1 == width - 1:
        return 0
    position = next(n for n, (_, cells) in enumerate(lines) if filled(cells) * 2 > width)
    if not known and not _names_columns(lines, position):
        raise DataError(
            f"{label}: cannot tell which {unit} has the column names. "
            "Set the option header to its number."
        )
    return position


def _names_columns(lines: Sequence[Line], position: int) -> bool:
    """Whether a line is surely the header. Taking data for one would lose the rows above it."""
    number, cells = lines[position]
    values = [_is_value([cell]) for cell in cells[:_PROBED] if cell.strip()]
    if all(values) or len(cells) < _width(lines):
        return False
    if position == 0:
        return True
    above, below = lines[position - 1], lines[position + 1 :]
    set_apart = above[0] < number - 1 or above[1][0].startswith("#")
    columns = range(min(len(cells), _PROBED))
    return not any(values) and (set_apart or any(_holds_values(below, n) for n in columns))


def _width(lines: Sequence[Line]) -> int:
    return max(filled(cells) for _, cells in lines)


def _holds_units(lines: Sequence[Line], names: Sequence[str], known: Mapping[str, str]) -> bool:
    """Whether the first line has no number, and has text where the next ones have numbers."""
    if len(lines) < 3:
        return False
    first, rest = lines[0][1], lines[1:]
    as_text = {fold(name) for name, type_name in known.items() if type_name == "text"}
    above_values = 0
    for position, (cell, name) in enumerate(zip(first[:_PROBED], names, strict=False)):
        if _is_value([cell]):
            return False
        if fold(name.strip()) not in as_text and _shapes([cell]):
            above_values += _holds_values(rest, position)
    sparser = filled(first) < min(filled(cells) for _, cells in rest)
    return above_values > 1 or (above_values == 1 and sparser)


def _holds_values(lines: Sequence[Line], position: int) -> bool:
    return _is_value([cells[position] for _, cells in lines[:20] if position < len(cells)])


def _shapes(cells: Sequence[str]) -> set[str]:
    values: pa.Array = without_missing(texts([cell[:100] for cell in cells])).drop_null()
    return shapes_of(values, PLAIN)


def _is_value(cells: Sequence[str]) -> bool:
    shapes = _shapes(cells)
    return bool(shapes) and "text" not in shapes
