"""Notices totals and notes below a table, by their arithmetic, layout or label."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import File
from tablewright.formats.arrays import texts
from tablewright.formats.contents import content_of, count_fits, num_filled
from tablewright.formats.totals import (
    Blocks,
    as_numbers,
    has_summary_label,
    is_average,
    is_called_total,
)

TAIL_ROWS = 50

_MAX_SUMS = 20


class UnevenRow(Exception):
    """A row has the wrong number of cells. `at_end` counts such rows if they end the file."""

    def __init__(self, message: str, at_end: int) -> None:
        super().__init__(message)
        self.at_end = at_end


@dataclass(frozen=True)
class Tail:
    """A table's last rows, and for each whether an empty row is above it.

    `is_all` says that these rows are the whole table.
    """

    rows: Sequence[Sequence[str]]
    apart: Sequence[bool]
    contents: Sequence[str | None]
    file: File
    blocks: Blocks
    is_all: bool

    def footer(self) -> tuple[int, str] | None:
        """Return the position of the first row that seems not to be data, and what it seems."""
        notes = self._first_note()
        last = (notes or len(self.rows)) - 1
        while last > 0 and num_filled(self.rows[last]) == 1 and self.rows[last][0]:
            last -= 1
        # A row of averages may stand above or below the totals, and a total may have no numbers.
        first = last - 1 if has_summary_label(self.rows[last]) else last
        for at in sorted({first, last, len(self.rows) - 1} - {-1, 0}):
            if is_average(self.rows[at:], self.blocks):
                return at, "a row of averages"
            if is_called_total(self.rows[at], self.blocks):
                return at, "a row of totals"
        if last > 1 and self._has_label(last) and self._adds_up(last):
            return last, "a row of totals"
        return (notes, "a note below the table") if notes else None

    def _first_note(self) -> int | None:
        rows, has_values = self.rows, any(self.contents)
        fits = [count_fits(row, self.contents, self.file) for row in rows]
        is_data = [
            bool(fit) if has_values else num_filled(row) > 1
            for row, (fit, _) in zip(rows, fits, strict=True)
        ]
        if len(self.contents) < 2 or not any(is_data):
            return None
        start = is_data.index(True)
        for at in range(start + 1, len(rows)):
            if is_data[at]:
                continue
            misfits, ends_table = fits[at][1], not any(is_data[at:])
            sparser = num_filled(rows[at]) < min(map(num_filled, rows[start:at]))
            apart = self.apart[at] and not any(self.apart[start + 1 : at])
            if ends_table and (sparser or misfits) and (apart or self._is_remark(at, sparser)):
                return at
            words = {content_of(cell, self.file) for cell in rows[at]} <= {"text", None}
            if apart and words and misfits == sum(map(bool, self.contents)) > 0:
                return at  # The header of a second table.
        return None

    def _is_remark(self, at: int, sparser: bool) -> bool:
        """Return whether a row's first cell reads as a remark, unlike the cells above it."""
        position, cell = next((n, cell) for n, cell in enumerate(self.rows[at]) if cell)
        above = [row[position] for row in self.rows[:at]]
        marks = re.compile(r"[:：]|^[^\w\s<>≤≥]|\s.*[.。]$")
        marked = bool(marks.search(cell)) and not any(map(marks.search, above))
        long = " " in cell and len(cell) > 2 * max(map(len, above)) + 10
        misfits = count_fits(self.rows[at], self.contents, self.file)[1]
        return marked or (sparser and (long or misfits > 0))

    def _has_label(self, at: int) -> bool:
        """Return whether a row has a word or a gap where the other rows have nothing like it."""
        for position, cell in enumerate(self.rows[at]):
            above = {re.sub(r"\d+", "0", row[position]) for row in self.rows[:at]}
            letters = sum(map(str.isalpha, cell))
            is_word = letters > 2 or (letters and not cell.isascii())
            is_gap = not cell and (position == 0 or self.contents[position] != "number")
            if (is_word or is_gap) and re.sub(r"\d+", "0", cell) not in above:
                return True
        return False

    def _adds_up(self, at: int) -> bool:
        """Return whether a row's numbers are the sums of those above, and hardly by chance."""
        row, rows = self.rows[at], self.rows[: at + 1]
        columns = {
            position: [each[position] for each in rows]
            for position, content in enumerate(self.contents)
            if content == "number" and content_of(row[position], self.file) == "number"
        }
        columns = dict(islice(columns.items(), _MAX_SUMS))
        found = self._sums(at, columns)
        # Below years or dates a word is enough, even if suppressed cells leave the sum short.
        is_word = bool(self.contents[0]) and row[0].replace(" ", "").isalpha()
        if is_word and any(each.terms > 1 and each.total >= each.found > 0 for each in found):
            return content_of(row[0], self.file) == "text"
        sums = {each.position: each for each in found if each.holds()}
        terms = {position: each.terms for position, each in sums.items() if not each.is_counting}
        # A rate or a constant does not add up in a row of totals either, but row numbers go on.
        misses = sum(
            position not in (sums if position else terms)
            for position, cells in columns.items()
            if cells[-1].isdigit() and len(set(cells)) > 1
        )
        unlikely = (n > 2 and len(row[position].strip("0.,")) > 2 for position, n in terms.items())
        return len(terms) > misses or any(unlikely)

    def _sums(self, at: int, columns: Mapping[int, list[str]]) -> list["_Sum"]:
        """Add up the rows above one, with either decimal mark, where it may be their total."""
        sums = []
        for position, cells in columns.items():
            for mark in ".," if re.search("[.,]", "".join(cells)) else ".":
                *above, total = as_numbers(texts(cells), mark).to_pylist()
                terms = [each for each in above if each]
                if total:
                    is_counting = terms == [total / 3, total * 2 / 3]
                    sums.append(_Sum(position, mark, total, sum(terms), len(terms), is_counting))
        if self.is_all:
            return sums
        # Only if the last rows alone do not exceed the total is the table read again.
        sums = [each for each in sums if abs(each.found) <= abs(each.total) * 1.01]
        for each in sums:
            each.found = each.terms = 0
            each.add(texts([row[each.position] for row in self.rows[at:]]), -1)
        for block in self.blocks() if sums else ():
            for each in sums:
                each.add(block[each.position], 1)
        return sums


@dataclass
class _Sum:
    """A column's supposed total, and the sum and the count of the other numbers that are not 0."""

    position: int
    mark: str
    total: float
    found: float
    terms: int
    is_counting: bool  # That 1 and 2 make 3 shows nothing.

    def add(self, cells: pa.Array, sign: int) -> None:
        numbers = as_numbers(cells, self.mark)
        self.found += sign * (pc.sum(numbers).as_py() or 0)
        self.terms += sign * len(pc.indices_nonzero(numbers))

    def holds(self) -> bool:
        # Rounded and suppressed cells leave a small difference. With two, that is often chance.
        slack = abs(self.total) * (0.005 if self.terms > 2 else 1e-9)
        return self.terms > 1 and abs(self.found - self.total) <= slack
