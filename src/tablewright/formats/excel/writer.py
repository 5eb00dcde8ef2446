"""Writes Excel workbooks. A value that Excel would round, shift or evaluate is written as text."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.names import fold
from tablewright.engines.temporary import TemporaryFolder
from tablewright.errors import DefinitionError, LimitError
from tablewright.formats.arrays import constant, null_where
from tablewright.formats.signature import AUTHOR
from tablewright.formats.source import numbered
from tablewright.formats.to_text import as_text, is_number, significant_digits

with needs_extra("excel", "Writing a workbook"):
    import xlsxwriter

_MAX_ROWS = 1_048_575
_MAX_TEXT = 32_767
_MAX_NAME = 31
_DAYS_TO_1970 = 25_569
# Excel's dates start in 1900, which it wrongly treats as a leap year.
_FIRST_DAY, _END_DAY = 367, 2_958_466


def write_workbook(sheets: Iterable[tuple[str, pa.RecordBatchReader]], path: Path) -> list[int]:
    """Write each sheet's rows, and return their counts."""
    counts = []
    with TemporaryFolder() as folder:
        options = {"constant_memory": True, "tmpdir": str(folder), "use_zip64": True}
        with xlsxwriter.Workbook(path, options) as workbook:
            workbook.set_properties({"author": AUTHOR})
            for name, batches in sheets:
                sheet = _Sheet(workbook, name, batches.schema.names)
                for piece in numbered(iter(batches)):
                    sheet.append(piece.batch)
                counts.append(sheet.finish())
    return counts


def check_sheet_names(names: Sequence[str]) -> None:
    for position, name in enumerate(names):
        if not 0 < _units(name) <= _MAX_NAME:
            problem = f"a sheet's name has 1 to {_MAX_NAME} characters"
        elif re.search(r"[\[\]:*?/\\\x00-\x1f]|^'|'$", name):
            problem = "a sheet's name has none of []:*?/\\, and no apostrophe at its ends"
        elif fold(name) == "history":
            problem = "Excel reserves that name"
        elif fold(name) in map(fold, names[:position]):
            problem = "another one has that name"
        else:
            continue
        raise DefinitionError(
            f"No sheet can be called {name!r}: {problem}. Name the sheets yourself, as in "
            '{"Cases": "cases"} or --sheets Cases.'
        )


class _Double(float):
    """A float that prints in full. XlsxWriter prints 16 digits, and a double may need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).removesuffix(".0")


class _Sheet:
    def __init__(self, workbook: Any, name: str, columns: list[str]) -> None:
        self._count = 0
        self._columns = columns
        self._sheet = workbook.add_worksheet(name)
        self._plain = workbook.add_format()
        self._date = workbook.add_format({"num_format": "yyyy-mm-dd"})
        self._timestamp = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._sheet.freeze_panes(1, 0)
        for position, column in enumerate(columns):
            self._sheet.set_column(position, position, max(19, min(len(column) + 2, 50)))
            self._write_text(0, position, column)

    def append(self, batch: pa.RecordBatch) -> None:
        if self._count + batch.num_rows > _MAX_ROWS:
            raise LimitError(f"A sheet holds {_MAX_ROWS:,} rows. Export to CSV or Parquet.")
        writers, columns = zip(*map(self._cells, batch.columns), strict=True)
        write_text = self._write_text
        # XlsxWriter takes one cell at a time.
        for row, values in enumerate(zip(*columns, strict=True), self._count + 1):
            for position, value, write in zip(count(), values, writers):
                if value is not None:
                    (write_text if type(value) is str else write)(row, position, value)
        self._count += batch.num_rows

    def finish(self) -> int:
        """Return the number of rows, which the sheet's stated size now covers even if empty."""
        if self._sheet.dim_rowmax < self._count:
            self._sheet.write_blank(self._count, 0, None, self._plain)
        return self._count

    def _cells(self, values: pa.Array) -> tuple[Callable[..., object], list[Any]]:
        """Return the writer of a column's numbers, and its values. The inexact ones are text."""
        kind, write = values.type, self._sheet.write_number
        if pa.types.is_boolean(kind):
            return self._sheet.write_boolean, values.to_pylist()
        if is_number(kind):
            numbers, exact = _numbers(values)
        elif pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz):
            numbers, exact = _serial_days(values)
            write = partial(
                write, cell_format=self._date if pa.types.is_date(kind) else self._timestamp
            )
        else:
            return write, as_text(values).to_pylist()
        cells = null_where(pc.invert(exact), numbers).to_pylist()
        if pa.types.is_floating(kind):
            cells = [cell if cell is None else _Double(cell) for cell in cells]
        others = pc.indices_nonzero(pc.invert(exact))
        for index, text in zip(
            others.to_pylist(), as_text(values.take(others)).to_pylist(), strict=True
        ):
            cells[index] = text
        return write, cells

    def _write_text(self, row: int, position: int, text: str) -> None:
        if len(text) > _MAX_TEXT // 2 and _units(text) > _MAX_TEXT:
            raise LimitError(
                f"Row {row}, column {self._columns[position]!r}: a sheet's cell holds "
                f"{_MAX_TEXT:,} characters, and an emoji counts as two. Export to CSV or Parquet."
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup and copy it into the XML as it is.
            self._sheet.write_rich_string(row, position, text[:1], self._plain, text[1:])
        else:
            self._sheet.write_string(row, position, text)


def _numbers(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the values as doubles, and whether Excel keeps each."""
    if values.type == pa.float64():
        return values, pc.is_finite(values)
    text = as_text(values)
    numbers = text.cast(pa.float64())
    if pa.types.is_floating(values.type):
        return numbers, pc.is_finite(numbers)
    small = pc.less(pc.abs(numbers), constant("1e15", pa.float64()))
    return numbers, pc.and_(small, pc.less(significant_digits(text), constant("16", pa.int32())))


def _serial_days(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the days as Excel counts them, and whether each is in its range, in whole seconds."""
    number = partial(constant, arrow_type=pa.float64())
    exact = constant("true", pa.bool_())
    if pa.types.is_date(values.type):
        days = values.cast(pa.date32()).cast(pa.int32()).cast(pa.float64())
    else:
        seconds = values.cast(pa.timestamp("s"), safe=False)
        exact = pc.equal(seconds, values)
        days = pc.divide(seconds.cast(pa.int64()).cast(pa.float64()), number("86400"))
    days = pc.add(days, number(str(_DAYS_TO_1970)))
    within = pc.and_(
        pc.greater_equal(days, number(str(_FIRST_DAY))), pc.less(days, number(str(_END_DAY)))
    )
    return days, pc.and_(exact, within)


def _units(text: str) -> int:
    """Return the length as Excel counts it, in UTF-16."""
    return len(text.encode("utf-16-le")) // 2
