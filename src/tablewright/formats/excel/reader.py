"""Reads xlsx, xls and ods workbooks. Text in their cells is parsed like a CSV file's."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.files import File
from tablewright.declarations.names import fold
from tablewright.errors import DataError, LimitError
from tablewright.formats.arrays import any_true
from tablewright.formats.cells import Block, as_cells, cell_pieces
from tablewright.formats.contents import num_filled
from tablewright.formats.excel.cells import SheetColumn, SheetScan, cell_text
from tablewright.formats.excel.ods_scan import scan_ods
from tablewright.formats.excel.xlsx_scan import scan_xlsx
from tablewright.formats.header import Header, Line, find_header, head_size, num_known
from tablewright.formats.matching import Matcher
from tablewright.formats.objects import cell_field, cell_role
from tablewright.formats.source import Piece, Source, batch_of, piece_rows
from tablewright.formats.unpack import MAX_RATIO, MAX_UNPACKED

with needs_extra("excel", "Reading a workbook"):
    import python_calamine as calamine

_LAST_ROW = 2**20
# Few enough Python objects to stay in the processor's cache, and enough rows to be worth a call.
_BLOCK_CELLS, _BLOCK_ROWS = 100_000, 2_500
_BAD_BYTES = (OSError, EOFError, ValueError, OverflowError, NotImplementedError)

Row = tuple[int, list[Any]]
"""A row's number in the sheet, from 1, and its cells."""


def excel_source(file: File, matcher: Matcher) -> Source:
    with _reading(file):
        file = replace(file, format=_real_format(file))
        with _open(file) as workbook:
            sheet = _choose_sheet(workbook, file, matcher.known)
        head, scan = _head(sheet, file), _scan(sheet, file)
    label = f"{file}, sheet {sheet.name!r}"
    header = find_header(head, file, matcher.known, label, "row")
    pieces = list(_SheetReader(sheet, scan, header, file, matcher, label).pieces())
    return Source(label, lambda: iter(pieces), file)


def _real_format(file: File) -> str:
    """Return the format that the content has, since programs name any workbook .xls."""
    with file.path.open("rb") as stream:
        if stream.read(2) != b"PK":
            return "xls"
    with zipfile.ZipFile(file.path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > max(MAX_UNPACKED, MAX_RATIO * file.path.stat().st_size):
            raise LimitError(
                f"{file} unpacks to more than {MAX_UNPACKED / 2**30:g} GiB and {MAX_RATIO} times "
                "its size. Save its rows as CSV."
            )
        return "ods" if "content.xml" in archive.namelist() else "xlsx"


def _open(file: File) -> Any:
    try:
        with file.path.open("rb") as stream:
            return calamine.load_workbook(stream)
    except calamine.CalamineError:
        # Only when it goes by the suffix does calamine say what is wrong.
        return calamine.load_workbook(file.path)


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except calamine.PasswordError:
        raise DataError(f"{file} has a password. Save a copy without one.") from None
    except BaseException as error:
        known = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, ParseError, *_BAD_BYTES)
        # Rust's panics are not Exceptions, and their class cannot be imported.
        if not isinstance(error, known) and type(error).__name__ != "PanicException":
            raise
        if "Cell limit" in str(error):
            raise LimitError(
                f"{file}: a sheet spans more than 100 million cells. Is there a stray one "
                "far from the table? Ctrl+End goes to it."
            ) from None
        raise DataError(
            f"{file} is not a workbook, or is damaged or cut short. If it is text under a "
            'workbook\'s name, set the option format to "csv".'
        ) from None


def _scan(sheet: Any, file: File) -> SheetScan:
    if sheet.start is None:
        return SheetScan()
    if file.format == "ods":
        return scan_ods(file.path, sheet.name, sheet.end[0] + 1, sheet.end[1])
    if file.format == "xlsx":
        return scan_xlsx(file, sheet.name)
    ranges = sheet.merged_cell_ranges
    return SheetScan(merged=[(top + 1, bottom + 1, left) for (top, left), (bottom, _) in ranges])


def _choose_sheet(workbook: Any, file: File, known: Collection[str]) -> Any:
    """Return the sheet that was asked for, or the one visible sheet that fits best."""
    names = workbook.sheet_names
    if file.sheet is not None:
        by_name = {str(n): name for n, name in enumerate(names, 1)}
        if isinstance(file.sheet, str):
            by_name |= {fold(name.strip()): name for name in names}
        if (name := by_name.get(fold(str(file.sheet).strip()))) is None:
            raise DataError(f"{file} has no sheet {file.sheet!r}. Its sheets are {names}.")
        return workbook.get_sheet_by_name(name, load_merged_cells=file.format == "xls")
    best: list[str] = []
    best_score, chosen = (-1, False, False), None
    for entry in workbook.sheets_metadata:
        is_visible = entry.visible == calamine.SheetVisibleEnum.Visible
        if not is_visible or entry.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        sheet = workbook.get_sheet_by_name(entry.name, load_merged_cells=file.format == "xls")
        if len(names) == 1:
            return sheet
        head = [cells for _, cells in _head(sheet, file)]
        named = max((num_known(cells, known) for cells in head), default=0)
        tabular = not named and sum(num_filled(cells) > 1 for cells in head) > 1
        score = (named, tabular, bool(head))
        if score > best_score:
            best, best_score, chosen = [], score, sheet
        if score == best_score:
            best.append(entry.name)
    if chosen is None or (len(best) > 1 and any(best_score)):
        raise DataError(
            f"{file}: cannot tell which sheet holds the rows. "
            f"Set the option sheet to one of {best or names}."
        )
    return chosen


def _rows(sheet: Any) -> Iterator[Row]:
    if sheet.start is None:
        return iter(())
    return enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1)


def _head(sheet: Any, file: File) -> list[Line]:
    first = head_size(file) + (sheet.start or (0, 0))[0]
    return [(n, [cell_text(cell) for cell in row]) for n, row in islice(_rows(sheet), first)]


class _SheetReader:
    def __init__(
        self, sheet: Any, scan: SheetScan, header: Header, file: File, matcher: Matcher, label: str
    ) -> None:
        self._sheet, self._scan, self._header = sheet, scan, header
        self._file, self._matcher, self._label = file, matcher, label
        self._names = [name or f"column{n}" for n, name in enumerate(header.names, 1)]
        self._columns = [SheetColumn(matcher.type_of(name), file) for name in self._names]

    def pieces(self) -> Iterator[Piece]:
        blocks = list(self._blocks())
        named = dict(zip(self._names, self._columns, strict=True))
        problems = {
            name: list(column.problems())
            for name, column in named.items()
            if self._matcher.reads(name)
        }
        numeric = {name for name, column in named.items() if column.has_true_numbers_only}
        for piece in cell_pieces(lambda: blocks, self._header, self._file, self._label, "row"):
            columns = list(zip(piece.batch.schema, piece.batch.columns, strict=True))
            for position, (field, cells) in enumerate(columns):
                # Only now are footers gone, and the texts that the option nulls names.
                for shown, problem in problems.get(field.name, ()):
                    if any_true(found := pc.is_in(as_cells(cells), value_set=shown)):
                        place = piece.place(pc.indices_nonzero(found)[0].as_py())
                        raise DataError(
                            f"{self._label}, {place}, column {field.name!r}: {problem}."
                        )
                if field.name in numeric and cell_role(field):
                    columns[position] = cell_field(field.name, "numbers"), cells
            yield replace(piece, batch=batch_of(columns))

    @cached_property
    def _last_row(self) -> int | None:
        if not self._file.skip_footer:
            return None
        used = [n for n, row in _rows(self._sheet) if any(cell_text(cell).strip() for cell in row)]
        return max([self._header.first_row - 1, *used[: -self._file.skip_footer]])

    def _blocks(self) -> Iterator[Block]:
        """Read the whole sheet into its columns, and yield them in blocks."""
        rows = _rows(self._sheet)
        if self._scan.cells:
            rows = self._mended(rows)
        rows = islice(rows, self._header.first_row - 1, self._last_row)
        if self._scan.merged:
            rows = self._unmerged(rows)
        width, first, count = len(self._columns), self._header.first_row, 0
        size = piece_rows(width)
        step = max(_BLOCK_CELLS // width, min(size, _BLOCK_ROWS))
        while cells := list(chain.from_iterable(map(itemgetter(1), islice(rows, step)))):
            for position, column in enumerate(self._columns):
                column.add(cells[position::width])
            count += len(cells) // width
        whole = [pa.chunked_array(list(each.blocks())) for each in self._columns if count]
        numbers = range(first, first + count)
        for at in range(0, count, size):
            yield [each[at : at + size].combine_chunks() for each in whole], numbers[at : at + size]

    def _mended(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Put in the cells that the scan found, which may lie below calamine's last row."""
        found, width, left = self._scan.cells, len(self._columns), self._sheet.start[1]
        below = range(self._sheet.end[0] + 2, min(max(found), _LAST_ROW) + 1)
        for number, row in chain(rows, ((number, [None] * width) for number in below)):
            for column, cell in found.get(number, {}).items():
                if 0 <= column - left < width:
                    row[column - left] = cell
            yield number, row

    def _unmerged(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Copy a cell that is merged over several rows from the first row to the others."""
        starting, left = defaultdict(list), self._sheet.start[1]
        for top, bottom, column in self._scan.merged:
            if bottom > top and 0 <= (position := column - left) < len(self._columns):
                starting[top].append((position, bottom))
        spanning: list[tuple[int, int, Any]] = []
        for number, row in rows:
            spanning = [span for span in spanning if span[1] >= number]
            if spanning and any(cell not in (None, "") for cell in row):
                for position, _, cell in spanning:
                    row[position] = cell
            spanning += [(at, last, row[at]) for at, last in starting.get(number, ())]
            yield number, row
