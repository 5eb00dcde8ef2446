"""Writes Excel workbooks. A value that Excel would round, shift or evaluate is written as text."""

from datetime import date, datetime
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any

import pyarrow as pa

from tablewright.declarations.extras import needs_extra
from tablewright.engines.temporary import TemporaryFolder
from tablewright.errors import LimitError
from tablewright.formats.to_text import as_text

with needs_extra("excel", "Writing a workbook"):
    import xlsxwriter

_MAX_ROWS = 1_048_575
_MAX_TEXT = 32_767
_FIRST_YEAR = 1901  # Excel's dates start in 1900, which it wrongly treats as a leap year.


def write_workbook(batches: pa.RecordBatchReader, path: Path) -> int:
    with TemporaryFolder() as folder:
        options = {"constant_memory": True, "tmpdir": str(folder), "use_zip64": True}
        with xlsxwriter.Workbook(path, options) as workbook:
            sheet = _Sheet(workbook, batches.schema.names)
            for batch in batches:
                sheet.append(batch)
    return sheet.count


class _Double(float):
    """A float that prints in full. XlsxWriter prints 16 digits, and a double may need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


class _Sheet:
    def __init__(self, workbook: Any, names: list[str]) -> None:
        self.count = 0
        self._names = names
        self._sheet = workbook.add_worksheet()
        self._plain = workbook.add_format()
        self._formats = {
            date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        self._sheet.freeze_panes(1, 0)
        for position, name in enumerate(names):
            self._sheet.set_column(position, position, max(19, min(len(name) + 2, 50)))
            self._write_text(position, name)

    def append(self, batch: pa.RecordBatch) -> None:
        if self.count + batch.num_rows > _MAX_ROWS:
            raise LimitError(f"A sheet holds {_MAX_ROWS:,} rows. Export to CSV or Parquet.")
        columns = [zip(_values(c), as_text(c).to_pylist(), strict=True) for c in batch.columns]
        for row in zip(*columns, strict=True):
            self.count += 1
            for position, (value, text) in enumerate(row):
                if text is not None:
                    self._write(position, value, text)

    def _write(self, position: int, value: Any, text: str) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(self.count, position, value)
        elif _is_exact_number(value):
            self._sheet.write_number(self.count, position, _Double(text))
        elif _is_exact_date(value):
            self._sheet.write_datetime(self.count, position, value, self._formats[type(value)])
        else:
            self._write_text(position, text)

    def _write_text(self, position: int, text: str) -> None:
        if len(text) > _MAX_TEXT:
            raise LimitError(
                f"Row {self.count}, column {self._names[position]!r}: a sheet's cell holds "
                f"{_MAX_TEXT:,} characters. Export to CSV or Parquet."
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup and copy it into the XML as it is.
            self._sheet.write_rich_string(self.count, position, text[:1], self._plain, text[1:])
        else:
            self._sheet.write_string(self.count, position, text)


def _values(column: pa.Array) -> list[Any]:
    try:
        return column.to_pylist()  # type: ignore[no-any-return]
    except (OverflowError, ValueError):  # Dates that Python cannot hold.
        return [None] * len(column)


def _is_exact_number(value: Any) -> bool:
    if isinstance(value, int | Decimal):
        digits = "".join(map(str, Decimal(value).as_tuple().digits)).strip("0")
        return -(10**15) < value < 10**15 and len(digits) <= 15
    return isinstance(value, float) and isfinite(value)


def _is_exact_date(value: Any) -> bool:
    if type(value) is datetime:
        return value.year >= _FIRST_YEAR and value.tzinfo is None and not value.microsecond
    return type(value) is date and value.year >= _FIRST_YEAR
