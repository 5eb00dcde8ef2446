"""Finds the header row of a sheet or a delimited file, skipping any title above it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.declarations.names import fold
from tablewright.errors import DataError, LimitError
from tablewright.formats.arrays import texts
from tablewright.formats.conversion import without_missing
from tablewright.formats.notation import PLAIN
from tablewright.formats.patterns import patterns_of

HEAD_ROWS = 100
"""How many rows are searched for the header, unless an option gives its line."""

_PROBED_COLUMNS = 50

Line = tuple[int, Sequence[str]]
"""A line's number, from 1, and its cells."""


@dataclass(frozen=True)
class Header:
    """The column names (empty for an empty cell), their line, and the first line of data."""

    names: list[str]
    line: int
    first_row: int


def num_known(cells: Sequence[str], known: Collection[str]) -> int:
    """Count the table's columns that these cells name."""
    return len({fold(cell.strip()) for cell in cells} & {fold(name.strip()) for name in known})


def num_filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(
    head: Sequence[Line], file: File, known: Mapping[str, str], label: str, unit: str
) -> Header:
    """Find the header among a file's first lines. `unit` is "line" or "row"."""
    lines = [line for line in head if num_filled(line[1]) and line[0] >= (file.header or 1)]
    if not lines or lines[0][0] != (file.header or lines[0][0]):
        where = f"{unit} {file.header}" if file.header else "the top"
        raise DataError(f"{label}: {where} is empty, without column names.")
    position = 0 if file.header else _header_position(lines, known, label, unit)
    number, cells = lines[position]
    if num_filled(cells) > 10 * MAX_COLUMNS:
        raise LimitError(f"{label}: more than {MAX_COLUMNS:,} columns, the most in a table.")
    below = lines[position + 1 :]
    if file.first_row is None and _has_units_row(below, cells, known):
        raise DataError(
            f"{label}: {unit} {below[0][0]} has text above columns of numbers, like a row of "
            f"units or a second header. Set the option first_row to {below[1][0]} to skip it, "
            f"or to {below[0][0]} to read it as data."
        )
    first_row = max(file.first_row or 0, number + 1)
    return Header([cell.strip() for cell in cells], number, first_row)


def _header_position(lines: Sequence[Line], known: Collection[str], label: str, unit: str) -> int:
    scores = []
    for _, cells in lines if known else ():
        scores.append(num_known(cells, known))
        if scores[-1] == len(known) and num_filled(cells) * 2 > _width(lines):
            return len(scores) - 1
    if any(scores):
        return scores.index(max(scores))
    width = _width(lines)
    first = lines[0][1]
    # R and pandas leave the first column, of row names, without a name.
    if not first[0].strip() and num_filled(first) == len(first) - 1 == width - 1:
        return 0
    position = next(n for n, (_, cells) in enumerate(lines) if num_filled(cells) * 2 > width)
    if not known and not _is_header(lines, position):
        raise DataError(
            f"{label}: cannot tell which {unit} has the column names. "
            "Set the option header to its number."
        )
    return position


def _is_header(lines: Sequence[Line], position: int) -> bool:
    """Return whether a line is surely the header. A wrong guess would lose the rows above it."""
    number, cells = lines[position]
    values = [_is_value([cell]) for cell in cells[:_PROBED_COLUMNS] if cell.strip()]
    if all(values) or len(cells) < _width(lines):
        return False
    if position == 0:
        return True
    above, below = lines[position - 1], lines[position + 1 :]
    set_apart = above[0] < number - 1 or above[1][0].startswith("#")
    columns = range(min(len(cells), _PROBED_COLUMNS))
    return not any(values) and (set_apart or any(_holds_values(below, n) for n in columns))


def _width(lines: Sequence[Line]) -> int:
    return max(num_filled(cells) for _, cells in lines)


def _has_units_row(lines: Sequence[Line], names: Sequence[str], known: Mapping[str, str]) -> bool:
    """Return whether the first line has no number, and has text above columns of numbers."""
    if len(lines) < 3:
        return False
    first, rest = lines[0][1], lines[1:]
    as_text = {fold(name) for name, type_name in known.items() if type_name == "text"}
    above_values = 0
    for position, (cell, name) in enumerate(zip(first[:_PROBED_COLUMNS], names, strict=False)):
        if _is_value([cell]):
            return False
        if fold(name.strip()) not in as_text and _patterns([cell]):
            above_values += _holds_values(rest, position)
    sparser = num_filled(first) < min(num_filled(cells) for _, cells in rest)
    return above_values > 1 or (above_values == 1 and sparser)


def _holds_values(lines: Sequence[Line], position: int) -> bool:
    return _is_value([cells[position] for _, cells in lines[:20] if position < len(cells)])


def _patterns(cells: Sequence[str]) -> set[str]:
    values = without_missing(texts([cell[:100] for cell in cells])).drop_null()
    return patterns_of(values, PLAIN)


def _is_value(cells: Sequence[str]) -> bool:
    patterns = _patterns(cells)
    return bool(patterns) and "text" not in patterns
