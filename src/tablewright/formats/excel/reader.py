"""Reads Excel workbooks. Each cell is turned into text, and then parsed like a CSV file's."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.files import File
from tablewright.declarations.names import fold
from tablewright.errors import DataError, LimitError
from tablewright.formats.arrays import texts
from tablewright.formats.cells import Block, cell_pieces
from tablewright.formats.excel.formulas import without_results
from tablewright.formats.header import HEAD_ROWS, Header, Line, find_header, num_filled, num_known
from tablewright.formats.objects import value_text
from tablewright.formats.source import Source, piece_rows

with needs_extra("excel", "Reading a workbook"):
    import python_calamine as calamine

_DIGITS = 15  # What Excel keeps of a number that is typed into it.


def excel_source(file: File, known: Mapping[str, str]) -> Source:
    try:
        with file.path.open("rb") as stream, calamine.load_workbook(stream) as workbook:
            sheet = _choose_sheet(workbook, file, known)
    except calamine.PasswordError:
        raise DataError(f"{file.path} has a password. Save a copy without one.") from None
    except calamine.CalamineError as error:
        if "Cell limit" in str(error):
            raise LimitError(
                f"{file.path}: a sheet spans more than 100 million cells. Is there a stray one "
                "far from the table? Ctrl+End goes to it."
            ) from None
        raise DataError(f"{file.path} is not a workbook, or is damaged or cut short.") from None
    label = f"{file.path}, sheet {sheet.name!r}"
    header = find_header(_head(sheet, file), file, known, label, "row")
    reader = _SheetReader(sheet, header, file, known, label)
    try:
        reader.require_results()
    except (BadZipFile, ParseError, zlib.error):
        raise DataError(f"{file.path} is damaged or cut short.") from None
    return Source(
        label, lambda: cell_pieces(reader.blocks(), header.names, file, label, "row"), file
    )


def _choose_sheet(workbook: Any, file: File, known: Collection[str]) -> Any:
    """Return the sheet that was asked for, or the one visible sheet that fits best."""
    names = workbook.sheet_names
    if file.sheet is not None:
        by_name = {str(n): name for n, name in enumerate(names, 1)}
        if isinstance(file.sheet, str):
            by_name |= {fold(name.strip()): name for name in names}
        if (name := by_name.get(fold(str(file.sheet).strip()))) is None:
            raise DataError(f"{file.path} has no sheet {file.sheet!r}. Its sheets are {names}.")
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    best: list[str] = []
    best_score, chosen = (-1, False, False), None
    for entry in workbook.sheets_metadata:
        is_visible = entry.visible == calamine.SheetVisibleEnum.Visible
        if not is_visible or entry.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        sheet = workbook.get_sheet_by_name(entry.name, load_merged_cells=True)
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
            f"{file.path}: cannot tell which sheet holds the rows. "
            f"Set the option sheet to one of {best or names}."
        )
    return chosen


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Return the rows with their numbers in the sheet."""
    if sheet.start is None:
        return iter(())
    return enumerate(sheet.iter_rows(preserve_errors=True), 1)


def _head(sheet: Any, file: File) -> list[Line]:
    first = (file.header or 0) + HEAD_ROWS + (sheet.start or (0, 0))[0]
    return [(n, [_cell_text(cell) for cell in row]) for n, row in islice(_rows(sheet), first)]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 10**_DIGITS else repr(cell)
    return cell.value if isinstance(cell, calamine.CellError) else value_text(cell) or ""


class _SheetReader:
    def __init__(
        self, sheet: Any, header: Header, file: File, known: Mapping[str, str], label: str
    ) -> None:
        self._sheet = sheet
        self._names, self._first_row = header.names, header.first_row
        self._file = file
        types = {fold(name): type_name for name, type_name in known.items()}
        self._types = [types.get(fold(name)) for name in header.names]
        self._label = label

    @cached_property
    def _last_row(self) -> int | None:
        if not self._file.skip_footer:
            return None
        used = [n for n, row in _rows(self._sheet) if any(str(cell).strip() for cell in row)]
        return max(used[-self._file.skip_footer :][0], self._first_row) - 1

    def require_results(self) -> None:
        """Raise if a formula has no result, as is common in workbooks that programs wrote."""
        names = {
            self._sheet.start[1] + position: name
            for position, name in enumerate(self._names)
            if self._types[position] or not any(self._types)
        }
        for row, column in without_results(self._file.path, self._sheet.name):
            if column in names and self._first_row <= row <= (self._last_row or row):
                raise DataError(
                    f"{self._label}, row {row}, column {names[column]!r}: a formula was saved "
                    "without its result. Open the workbook in a spreadsheet program and save it."
                )

    def blocks(self) -> Iterator[Block]:
        rows = self._unmerged(islice(_rows(self._sheet), self._first_row - 1, self._last_row))
        while block := list(islice(rows, piece_rows(len(self._types)) // 4)):
            numbers = [number for number, _ in block]
            columns = zip(*(row for _, row in block), strict=True)
            yield [texts(self._column(*each, numbers)) for each in enumerate(columns)], numbers

    def _unmerged(self, rows: Iterator[tuple[int, list[Any]]]) -> Iterator[tuple[int, list[Any]]]:
        """Copy a cell that is merged over several rows from the first row to the others."""
        starting = defaultdict(list)
        for (top, left), (bottom, _) in self._sheet.merged_cell_ranges:
            if bottom > top and 0 <= (position := left - self._sheet.start[1]) < len(self._types):
                starting[top + 1].append((position, bottom + 1))
        spanning: list[tuple[int, int, Any]] = []
        for number, row in rows:
            if starting:
                spanning = [span for span in spanning if span[1] >= number]
                if any(cell != "" for cell in row):
                    for position, _, cell in spanning:
                        row[position] = cell
                spanning += [(at, last, row[at]) for at, last in starting.get(number, ())]
            yield number, row

    def _column(self, position: int, cells: tuple[Any, ...], numbers: list[int]) -> list[str]:
        type_name = self._types[position]
        text = [cell if type(cell) is str else _cell_text(cell) for cell in cells]
        if type_name in (None, "double") and self._file.decimal != ",":
            return text
        for index, cell in enumerate(cells):
            if not isinstance(cell, float):
                continue
            if type_name not in (None, "double"):
                if abs(cell) >= 10**_DIGITS:
                    raise DataError(
                        f"{self._label}, row {numbers[index]}, column "
                        f"{self._names[position]!r}: Excel keeps only {_DIGITS} digits of "
                        "a number, so this one may be rounded. Enter it there as text."
                    )
                # A formula's 0.1 + 0.2 is the 0.3 that Excel shows.
                text[index] = _cell_text(float(f"{cell:.{_DIGITS}g}"))
            if self._file.decimal == "," and type_name != "text":
                text[index] = text[index].replace(".", ",")
        return text
