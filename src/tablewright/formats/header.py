"""Finds the header of a sheet or a delimited file. A line that could be a row is never skipped."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.declarations.names import fold
from tablewright.declarations.types import DATES, is_number
from tablewright.errors import DataError, LimitError
from tablewright.formats.contents import column_contents, content_of, count_fits, num_filled
from tablewright.formats.notation import MISSING
from tablewright.formats.text_files import count_line_ends

_HEAD_ROWS = 100
_WORD = re.compile(r"\D{3,}|[a-z]+|.*[^\x00-\x7f].*")
_RULE = re.compile(r"\s*[-=]{2,}\s*")
_YEAR = re.compile(r"\s*(18|19|20|21)\d\d\s*")

Line = tuple[int, Sequence[str]]
"""A line's number, from 1, and its cells."""


@dataclass(frozen=True)
class Header:
    """The column names (empty for an empty cell), their line or 0, and the first line of data.

    `written` has the cells on that line, and `contents` what each column mostly holds.
    """

    names: list[str]
    line: int
    first_row: int
    written: Sequence[str]
    contents: Sequence[str | None]


def head_size(file: File) -> int:
    """Return how many of a file's first lines `find_header` needs."""
    return (file.first_row or file.header or 0) + _HEAD_ROWS


def num_known(cells: Sequence[str], known: Collection[str]) -> int:
    """Count the table's columns that these cells name."""
    if not known:
        return 0
    return len({fold(cell.strip()) for cell in cells} & {fold(name.strip()) for name in known})


def find_header(
    head: Sequence[Line], file: File, known: Mapping[str, str], label: str, unit: str
) -> Header:
    """Find the header among a file's first lines, or raise if in doubt. `unit` is line or row."""
    lines = [line for line in head if num_filled(line[1]) and line[0] >= (file.header or 1)]
    if not lines or lines[0][0] != (file.header or lines[0][0]):
        where = f"{unit} {file.header}" if file.header else "the top"
        raise DataError(f"{label}: {where} is empty, without column names.")
    if max(num_filled(cells) for _, cells in lines) > 10 * MAX_COLUMNS:
        raise LimitError(f"{label}: more than {MAX_COLUMNS:,} columns, the most in a table.")
    if file.skip_footer and head[-1][0] < head_size(file):
        lines = lines[: -file.skip_footer] or lines[:1]
    finder = _HeaderFinder(lines, file, known, label, unit)
    written: Sequence[str]
    if file.header is False or (file.names and file.first_row and not file.header):
        number, written, first_row = 0, (), file.first_row or lines[0][0]
    else:
        number, written = lines[0 if file.header else finder.position()]
        after = number + 1 + (count_line_ends(" ".join(written).encode()) if unit == "line" else 0)
        written, first_row = [cell.strip() for cell in written], max(file.first_row or 0, after)
    body = [line for line in lines if line[0] >= first_row]
    names = finder.names(written, body)
    if number and file.first_row is None:
        finder.refuse_units(names, body)
    return Header(names, number, first_row, written, finder.contents(names, body))


class _HeaderFinder:
    def __init__(
        self, lines: Sequence[Line], file: File, known: Mapping[str, str], label: str, unit: str
    ) -> None:
        self._lines, self._file, self._label, self._unit = lines, file, label, unit
        self._types = {fold(name.strip()): type_name for name, type_name in known.items()}

    def position(self) -> int:
        """Return the position of the line that is surely the header."""
        lines, file = self._lines, self._file
        named = self._by_names()
        position = self._after_titles() if named is None else named
        # If no line names the table's columns, the message about those is the more useful.
        if named is None and (file.names or not self._types) and not self._is_header(position):
            raise DataError(
                f"{self._label}: cannot tell which {self._unit} has the column names. Set the "
                "option header to its number, or to False (--no-header) if there is none. The "
                "option names gives the columns their names."
            )
        (number, cells), below = lines[position], lines[position + 1 :]
        contents = self.contents(cells, below) if position else []
        for above, row in lines[:position]:
            if self._could_be_row(row, cells, contents, below):
                raise DataError(
                    f"{self._label}: {self._unit} {above} looks like a row, but the column names "
                    f"are below it, on {self._unit} {number}. Move them to the top, or set the "
                    f"option header to {number} to skip all that is above them."
                )
        return position

    def names(self, written: Sequence[str], body: Sequence[Line]) -> list[str]:
        """Return a name for each cell of a row: those given, those written, or by position."""
        rows = [cells for _, cells in body[:1]] or [written]
        width = max(len(rows[0]), len(written))
        if given := self._file.names:
            used = max((n for n, cell in enumerate(rows[0], 1) if cell.strip()), default=0)
            if width and not max(used, num_filled(written)) <= len(given) <= width:
                raise DataError(
                    f"{self._label} has {width} columns, but the option names has {len(given)}."
                )
            return [name.strip() for name in given] + [""] * (width - len(given))
        if written:
            # Without a name a column counts only where it has values, unless the table has it.
            return [
                name or (f"column{n}" if f"column{n}" in self._types else "")
                for n, name in enumerate(written, 1)
            ]
        names = [f"column{position + 1}" for position in range(width or 1)]
        if self._types and not num_known(names, self._types):
            raise DataError(f"{self._label} has no header. List its columns in the option names.")
        return names

    def contents(self, names: Sequence[str], body: Sequence[Line]) -> list[str | None]:
        """Return what each column holds, by its declared type or else by its first cells."""
        contents = column_contents([cells for _, cells in body], len(names), self._file)
        for position, name in enumerate(names):
            declared = self._types.get(fold(name.strip()))
            if declared and not contents[position]:
                contents[position] = (
                    "number" if is_number(declared) else "date" if declared in DATES else None
                )
        return contents

    def refuse_units(self, names: Sequence[str], body: Sequence[Line]) -> None:
        """Raise if the first row has no number, and has words above columns of numbers."""
        file = self._file
        if len(body) < 2 or {content_of(cell, file) for cell in body[0][1]} & {"number", "date"}:
            return
        first, rest = body[0][1], [cells for _, cells in body[1:]]
        sparser = num_filled(first) < min(map(num_filled, rest))
        is_rule = all(_RULE.fullmatch(cell) for cell in first)
        unnamed = sparser and not first[0].strip()
        words = []
        for position, content in enumerate(column_contents(rest, len(names), file)[: len(first)]):
            cell = first[position].strip()
            # In a row that has no name, even a dash is more likely a unit than a gap.
            is_word = content_of(cell, file) or (unnamed and cell not in (*MISSING, *file.nulls))
            recurs = any(cell in row[position : position + 1] for row in rest)
            if (
                content
                and is_word
                and not recurs
                and self._types.get(fold(names[position])) != "text"
            ):
                words.append(cell)
        # A single short word in capitals may be a code, such as US above 01 and 02.
        is_name = len(words) == 1 and len(rest) > 1 and _WORD.fullmatch(words[0])
        if len(words) > 1 or (words and sparser) or is_name or is_rule:
            raise DataError(
                f"{self._label}: {self._unit} {body[0][0]} has text above columns of numbers, like "
                f"a row of units or a second header. Set the option first_row to {body[1][0]} to "
                f"skip it, or to {body[0][0]} to read it as data. If it has the column names, set "
                f"the option header to {body[0][0]}; for a header of two rows, also set names. "
                "If the text marks missing values, name it in the option nulls."
            )

    def _by_names(self) -> int | None:
        """Return the first line that has the most of the columns' names, if any has one."""
        wanted = self._file.names or self._types
        width = max(num_filled(cells) for _, cells in self._lines)
        best, position = (0, False), None
        for at, (_, cells) in enumerate(self._lines if wanted else ()):
            if (score := (num_known(cells, wanted), num_filled(cells) * 2 > width)) > best:
                best, position = score, at
            if best == (len(wanted), True):
                break
        # Given names replace the file's, so one that matches may be a value.
        enough = best[0] * 2 > len(wanted) if self._file.names else best[0]
        return position if enough else None

    def _after_titles(self) -> int:
        """Return the first line that is not plainly a title."""
        lines = self._lines
        length = Counter(len(cells) for _, cells in reversed(lines)).most_common(1)[0][0]
        width = max(num_filled(cells) for _, cells in lines if len(cells) == length)
        gaps = [n for n, (a, b) in enumerate(pairwise(lines[:20])) if b[0] > a[0] + 1]
        for position, ((_, cells), (_, following)) in enumerate(pairwise(lines)):
            filled = num_filled(cells)
            apart = (bool(gaps) and position <= gaps[0]) or position in gaps
            # R and pandas leave the first column, of row names, without a name.
            if not cells[0].strip() and filled == len(cells) - 1 == width - 1:
                return position
            is_title = (
                filled * 2 <= width
                or (len(cells) < length and filled < width)
                or (filled < width and apart and self._is_names(gaps[0] + 1))
                or ((apart or cells[0].startswith("#")) and _is_prose(cells, following))
            )
            if not is_title:
                return position
        return len(lines) - 1

    def _is_names(self, position: int) -> bool:
        """Return whether a line has more words than numbers above numbers, or is a scale."""
        cells, below = self._lines[position][1], self._lines[position + 1 :]
        fits, misfits = count_fits(cells, self.contents(cells, below), self._file)
        if misfits > fits or _are_years(cells, below, self._file):
            return True
        return bool(below) and (_is_axis(cells, below) or _are_percentiles(cells, below))

    def _is_header(self, position: int) -> bool:
        """Return whether a line is surely the header. A wrong guess would lose rows."""
        (number, cells), below = self._lines[position], self._lines[position + 1 :]
        if self._is_names(position):
            return True
        contents = [content_of(cell, self._file) for cell in cells]
        if "number" in contents or "date" in contents or self._file.names:
            return False
        columns = zip(cells, contents, self.contents(cells, below), strict=True)
        if any(cell.strip() and usual and not own for cell, own, usual in columns):
            return False  # A mark for a gap, such as NA, above numbers.
        if position == 0:
            return True
        above, title = self._lines[position - 1]
        return bool(below) and (above < number - 1 or title[0].startswith("#"))

    def _could_be_row(
        self,
        cells: Sequence[str],
        names: Sequence[str],
        contents: Sequence[str | None],
        below: Sequence[Line],
    ) -> bool:
        named = max(n for n, name in enumerate(names, 1) if name.strip())
        if len(cells) < named or num_filled(cells[len(names) :]) or cells[0].startswith("# "):
            return False
        fits, misfits = count_fits(cells, contents, self._file)
        if fits or misfits:
            return bool(fits)
        alike = (_filled(cells) == _filled(row) for _, row in below[:-1])
        return num_filled(cells) * 2 > num_filled(names) or not below or any(alike)


def _filled(cells: Sequence[str]) -> list[int]:
    return [position for position, cell in enumerate(cells) if cell.strip()]


def _is_prose(cells: Sequence[str], following: Sequence[str]) -> bool:
    """Return whether a line's delimiters are a sentence's: each before a space, unlike below."""
    spaced = [cell.startswith(" ") for cell in cells[1:] if cell]
    return bool(spaced) and all(spaced) and not any(cell.startswith(" ") for cell in following)


def _are_years(cells: Sequence[str], below: Sequence[Line], file: File) -> bool:
    """Return whether a line's numbers are a run of years, above numbers that are not."""
    numbers = {n: cell for n, cell in enumerate(cells) if content_of(cell, file) == "number"}
    if len(numbers) < 2 or not below or not all(map(_YEAR.fullmatch, numbers.values())):
        return False
    steps = [int(b) - int(a) for a, b in pairwise(numbers.values())]
    is_run = all(0 < step <= 10 for step in steps) or all(-10 <= step < 0 for step in steps)
    under = [cell for n, cell in enumerate(below[0][1]) if n in numbers]
    return is_run and not all(map(_YEAR.fullmatch, under))


def _is_axis(cells: Sequence[str], below: Sequence[Line]) -> bool:
    """Return whether a line tops a cross table: an empty corner, then numbers that rise."""
    if cells[0].strip() or not all(row[0].strip() for _, row in below):
        return False
    try:
        numbers = [float(cell) for cell in cells[1:]]
    except ValueError:
        return False
    is_numbering = numbers == list(range(len(numbers)))  # pandas' own names
    return is_numbering or (len(numbers) > 2 and all(a < b for a, b in pairwise(numbers)))


def _are_percentiles(cells: Sequence[str], below: Sequence[Line]) -> bool:
    """Return whether a line has several cells like 25%, and no cell below it has that sign."""
    count = sum(cell.strip().endswith("%") for cell in cells)
    return count > 1 and not any("%" in cell for _, row in below for cell in row)
