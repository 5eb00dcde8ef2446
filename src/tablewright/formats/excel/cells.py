"""Turns a sheet's cells into Arrow, a column at a time, and remembers which cannot be trusted."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from functools import reduce
from itertools import compress, repeat
from operator import attrgetter, floordiv, sub
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import File
from tablewright.declarations.types import is_number
from tablewright.formats.arrays import any_match, any_true, constant, map_distinct, texts
from tablewright.formats.cells import as_cells
from tablewright.formats.objects import value_text
from tablewright.formats.signature import SignedFile

_DIGITS = 15  # What Excel keeps of a number that is typed into it.
_EPOCH = datetime(1970, 1, 1)
_NUMBER_AS_TEXT = r"^[^\pL\d]*\d[^\pL]*([eE][-+]?\d+\s*)?$"


@dataclass(frozen=True)
class Unknown:
    """A cell whose value the workbook does not settle. `value` is what the sheet shows."""

    value: str
    problem: str


NO_RESULT = Unknown(
    "=…",
    "a formula was saved without its result. Open the workbook in a spreadsheet program and "
    "save it",
)
BEFORE_1900 = Unknown(
    "########",
    "a date before the workbook's first day (in 1900 or 1904), which programs count differently. "
    "Enter it there as text, such as 1895-05-01",
)
_ROUNDED = (
    f"Excel keeps only {_DIGITS} digits of a number, so this one may be rounded. Enter it there "
    "as text, or declare the column as double"
)
_UNCLEAR_TIME = (
    "in an xls file, a time, a time past 24 hours and a date before 1900 can look alike. Save "
    "the workbook as xlsx, or declare the column's type"
)


@dataclass
class SheetScan:
    """What calamine leaves out or misreads. Rows count from 1, and columns from 0.

    `cells` replace calamine's, by row and column. `merged` has the first row, the last row and
    the column of each cell that spans rows.
    """

    cells: dict[int, dict[int, object]] = field(default_factory=lambda: defaultdict(dict))
    merged: list[tuple[int, int, int]] = field(default_factory=list)


def sheet_error(shown: str) -> Unknown:
    return Unknown(
        shown, f"the cell holds the error {shown}. Correct it, or name it in the option nulls"
    )


def cell_text(cell: Any) -> str:
    """Return one cell as text. `SheetColumn` does the same for many."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 10**_DIGITS else repr(cell)
    return getattr(cell, "value", None) or value_text(cell) or ""


class SheetColumn:
    """Collects a column block by block. How a cell is written may depend on all the others."""

    def __init__(self, declared: str | None, file: File) -> None:
        self._declared, self._file = declared, file
        # Each block has an array for each kind of cell in it, which is NULL at the other kinds.
        self._blocks: list[dict[type, pa.Array]] = []
        self._lengths: list[int] = []
        self._unknown: dict[str, str] = {}

    def add(self, cells: list[Any]) -> None:
        kinds = {kind: code for code, kind in enumerate(set(map(type, cells)))}
        codes = bytes(map(kinds.__getitem__, map(type, cells))) if len(kinds) > 1 else b""
        block: dict[type, pa.Array] = {}
        for kind, code in kinds.items():
            if kind is type(None):
                continue
            flags = codes.translate(bytes(code) + b"\1" + bytes(255 - code))
            part = self._array(kind, list(compress(cells, flags)) if flags else cells)
            if flags:
                mask = _wrapped(pa.uint8(), flags).cast(pa.bool_())
                part = pc.replace_with_mask(pa.nulls(len(cells), part.type), mask, part)
            kind = float if kind is int else kind
            block[kind] = pc.coalesce(block[kind], part) if kind in block else part
        self._blocks.append(block)
        self._lengths.append(len(cells))

    @property
    def has_true_numbers_only(self) -> bool:
        """Whether it has numbers, and none of them was typed as text."""
        typed = (any_match(text, _NUMBER_AS_TEXT) for text in self._parts(str))
        return bool(self._parts(float)) and not any(typed)

    def blocks(self) -> Iterator[pa.Array]:
        """Yield cells of one kind as they are, which is faster, and any others as text."""
        if (plain := self._plain_type()) is None:
            yield from self._text_blocks()
            return
        for block, length in zip(self._blocks, self._lengths, strict=True):
            yield _joined([part.cast(plain) for part in block.values()], length, plain)

    def _plain_type(self) -> pa.DataType | None:
        """Return the type of all the cells, if their text would be parsed to the same values."""
        kinds, declared = {kind for block in self._blocks for kind in block}, self._declared
        if kinds == {bool} and declared in (None, "boolean"):
            return pa.bool_()
        if kinds == {time} and declared in (None, "time"):
            return pa.time64("us")
        if kinds and kinds <= {date, datetime} and declared in (None, "date", "timestamp"):
            return pa.timestamp("us") if datetime in kinds else pa.date32()
        numbers = self._parts(float)
        if kinds != {float} or self._file.date_format or any(map(_has_long, numbers)):
            return None
        if (declared is None or is_number(declared)) and all(map(_are_whole, numbers)):
            return pa.int64()
        return pa.float64() if declared in (None, "double") else None

    def _text_blocks(self) -> Iterator[pa.Array]:
        as_intervals = self._declared == "interval" or bool(self._parts(timedelta))
        with_comma = self._file.decimal == "," and self._declared != "text"
        with_comma = with_comma and not self.has_true_numbers_only
        for block, length in zip(self._blocks, self._lengths, strict=True):
            parts = {kind: as_cells(part) for kind, part in block.items() if kind is not float}
            if float in block:
                text = self._number_texts(block[float])
                parts[float] = pc.replace_substring(text, ".", ",") if with_comma else text
            if time in parts and as_intervals:
                parts[time] = pc.replace_substring_regex(
                    parts[time], "(..):(..):(.*)", r"P0DT\1H\2M\3S"
                )
            yield _joined(list(parts.values()), length, pa.string())

    def problems(self) -> Iterator[tuple[pa.Array, str]]:
        """Yield the texts of cells that must not be loaded, with what is wrong with them."""
        for shown, problem in self._unknown.items():
            yield texts([shown]), problem
        numbers = [] if isinstance(self._file, SignedFile) else self._parts(float)
        # Among fractions, a large number is a measurement and not an identifier.
        if self._declared != "double" and (self._declared or all(map(_are_whole, numbers))):
            for part in filter(_has_long, numbers):
                yield self._number_texts(part.filter(_are_long(part))), _ROUNDED
        if self._file.format == "xls" and self._declared in (None, "text"):
            yield from ((cells, _UNCLEAR_TIME) for cells in self._unclear_times())

    def _unclear_times(self) -> list[pa.Array]:
        """calamine gives any day before 1900 as a time, and 25:00 as 01:00 on 1 January 1900."""
        times, moments = (list(map(as_cells, self._parts(kind))) for kind in (time, datetime))
        all_midnight = not any(any_match(part, "[1-9]") for part in times)
        early = [part.filter(pc.starts_with(part, "1900-01")) for part in moments]
        return early + (times if all_midnight or moments or self._parts(date) else [])

    def _parts(self, kind: type) -> list[pa.Array]:
        return [block[kind] for block in self._blocks if kind in block]

    def _array(self, kind: type, cells: list[Any]) -> pa.Array:
        """Return cells of one kind. Durations and errors become text."""
        if kind in (float, int):
            return _wrapped(pa.float64(), array("d", cells))
        if kind is str:
            return texts(cells)
        if kind is bool:
            return _wrapped(pa.uint8(), bytes(cells)).cast(pa.bool_())
        if kind is date:
            days = _wrapped(pa.int32(), array("i", map(date.toordinal, cells)))
            days = pc.subtract(days, constant(str(_EPOCH.toordinal()), pa.int32()))
            return days.cast(pa.date32())
        if kind is datetime:
            micros = map(floordiv, map(sub, cells, repeat(_EPOCH)), repeat(timedelta.resolution))
            return _wrapped(pa.timestamp("us"), array("q", micros))
        if kind is time:
            seconds = [cell.hour * 3600 + cell.minute * 60 + cell.second for cell in cells]
            whole = _wrapped(pa.duration("s"), array("q", seconds))
            rest = _wrapped(pa.duration("us"), array("q", map(attrgetter("microsecond"), cells)))
            return pc.add(whole, rest).view(pa.time64("us"))
        if kind is timedelta:
            written = {cell: value_text(cell) for cell in set(cells)}
            return texts(list(map(written.__getitem__, cells)))
        unknown = [each if kind is Unknown else sheet_error(each.value) for each in cells]
        self._unknown |= {each.value: each.problem for each in unknown}
        return texts([each.value for each in unknown])

    def _number_texts(self, numbers: pa.Array) -> pa.Array:
        if _are_whole(numbers) and not _has_long(numbers):
            return numbers.cast(pa.int64()).cast(pa.string())
        text = numbers.cast(pa.string())
        # Arrow writes exponents sooner than Python, and -0.
        odd = pc.or_(pc.match_substring(text, "e"), pc.equal(text, constant("-0")))
        digits = 17
        if self._declared not in (None, "double"):
            # A formula's 0.1 + 0.2 is the 0.3 that Excel shows.
            odd = pc.or_(odd, pc.greater(pc.binary_length(text), constant("16", pa.int32())))
            digits = _DIGITS
        if not any_true(odd := odd.fill_null(constant("false", pa.bool_()))):
            return text
        shown = map_distinct(numbers.filter(odd), lambda n: cell_text(float(f"{n:.{digits}g}")))
        return pc.replace_with_mask(text, odd, shown)


def _wrapped(arrow_type: pa.DataType, values: Sequence[Any]) -> pa.Array:
    return pa.Array.from_buffers(arrow_type, len(values), [None, pa.py_buffer(values)])


def _joined(parts: list[pa.Array], length: int, arrow_type: pa.DataType) -> pa.Array:
    return reduce(pc.coalesce, parts) if parts else pa.nulls(length, arrow_type)


def _are_whole(numbers: pa.Array) -> bool:
    return not any_true(pc.not_equal(pc.floor(numbers), numbers))


def _has_long(numbers: pa.Array) -> bool:
    return any_true(_are_long(numbers))


def _are_long(numbers: pa.Array) -> pa.Array:
    return pc.greater_equal(pc.abs(numbers), constant(f"1e{_DIGITS}", pa.float64()))
