"""Finds the cells of an xlsx sheet that calamine would misread.

It gives a formula without a result as an empty cell, any day before 1900 as a time, and a time
of 25:00 as a day in 1900. Merged cells are found here too, as it would parse the sheet again.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from datetime import date, timedelta
from functools import reduce
from typing import IO
from xml.etree import ElementTree

from tablewright.declarations.files import File
from tablewright.errors import DataError
from tablewright.formats.excel.cells import BEFORE_1900, NO_RESULT, SheetScan
from tablewright.formats.signature import SignedFile

_BLOCK, _LONGEST_CELL = 2**20, 2**16
# It starts at the f, as `re` tries a match wherever it finds a pattern's first character.
_WITHOUT_RESULT = re.compile(
    rb"f(?<=[<:]f)[ >][^<]*+(?:</[\w:]*f>)?\s*+(?:<[\w:]*v ?/>|<[\w:]*v></[\w:]*v>)?\s*+</[\w:]*c>"
)
_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)"')
_CELL = re.compile(rb"<(?:\w+:)?c[ >][^<>]*")
_RELATIONS, _STYLES = "xl/_rels/workbook.xml.rels", "xl/styles.xml"
_BUILT_IN = {"d": (14, 15, 16, 17, 22), "h": (18, 19, 20, 21, 45, 47)}


def scan_xlsx(file: File, sheet: str) -> SheetScan:
    scan = SheetScan()
    with zipfile.ZipFile(file.path) as archive:
        if (part := _part(archive, sheet)) is None:
            return scan
        if isinstance(file, SignedFile):  # No cell is misread, but the last rows may be empty.
            with archive.open(part) as stream:
                size = re.search(rb'<dimension ref="[\w:]*?(\d+)"', stream.read(_LONGEST_CELL))
            scan.cells[int(size[1]) if size else 1] = {}
            return scan
        dates, clocks = _date_and_clock_styles(archive)
        from_1904 = re.search(rb'date1904="(1|true)"', archive.read("xl/workbook.xml"))
        # From 1,000 days up, a clock shows the time of a timestamp.
        durations = _styled(clocks, rb"-[^<]+|[1-9]\d{0,2}(?:\.\d*)?")
        early = _styled(dates, rb"-[^<]+|0" if from_1904 else rb"-[^<]+")
        with archive.open(part) as stream:
            for cells in _whole_cells(stream):
                # Most blocks lack the letter f or a minus sign, which is quick to see.
                if b"f" in cells:
                    for row, column, _ in _found(_WITHOUT_RESULT, cells, file):
                        scan.cells[row][column] = NO_RESULT
                    for letters, top, bottom in _MERGED.findall(cells):
                        scan.merged.append((int(top), int(bottom), _column(letters)))
                if clocks:
                    for row, column, match in _found(durations, cells, file):
                        scan.cells[row][column] = _duration(float(match[1]))
                if dates and (from_1904 or b"-" in cells):
                    for row, column, match in _found(early, cells, file):
                        is_first_day = match[1] == b"0"
                        scan.cells[row][column] = date(1904, 1, 1) if is_first_day else BEFORE_1900
    return scan


def _whole_cells(stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := stream.read(_BLOCK):
        block = rest + block
        # Cut after the last cell, or else, as among the merges below the cells, after a tag.
        near_end = max(len(block) - _LONGEST_CELL, 0)
        cell, tag = block.rfind(b"c>", near_end), block.rfind(b">", near_end)
        end = cell + 2 if cell >= 0 else max(tag + 1, near_end)
        yield block[:end]
        rest = block[end:]
    yield rest


def _styled(styles: list[int], value: bytes) -> re.Pattern[bytes]:
    """Return the pattern of such a value in a cell of one of these styles."""
    formula = rb"(?:<(?:\w+:)?f\b[^<]*+(?:</[\w:]+>)?)?"
    numbers = "|".join(map(str, styles)).encode()
    cell = rb's="(?:%s)"[^<>]*+>\s*+%s\s*+<(?:\w+:)?v>(%s)<'
    return re.compile(cell % (numbers, formula, value))


def _found(
    pattern: re.Pattern[bytes], cells: bytes, file: File
) -> Iterator[tuple[int, int, re.Match[bytes]]]:
    """Yield the row and the column of each match, but for those in cells of text."""
    for match in pattern.finditer(cells):
        start = match.start()
        for _ in range(2):  # The match starts in the cell's tag, or in the next one.
            start = cells.rfind(b"<", 0, start)
            if tag := _CELL.match(cells, start):
                break
        if not tag or re.search(rb' t="(s|str|inlineStr)"', tag[0]):
            continue
        if not (place := re.search(rb' r="([A-Z]{1,3})(\d+)"', tag[0])):
            raise DataError(
                f"{file} has a formula without its result, a date before 1900 or a time past 24 "
                "hours. Open the workbook in a spreadsheet program and save it, to learn where."
            )
        yield int(place[2]), _column(place[1]), match


def _duration(days: float) -> timedelta:
    return timedelta(milliseconds=round(days * 86_400_000))


def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - 64, letters, 0) - 1


def _date_and_clock_styles(archive: zipfile.ZipFile) -> tuple[list[int], list[int]]:
    """Return the numbers of the styles that show a date, and of those that show only a time."""
    if _STYLES not in archive.namelist():
        return [], []
    styles = ElementTree.fromstring(archive.read(_STYLES))
    codes = {str(number): code for code, numbers in _BUILT_IN.items() for number in numbers}
    for entry in styles.iterfind("{*}numFmts/{*}numFmt"):
        # Without literal text, padding, colours and locales; and for positive numbers.
        code = re.sub(r'"[^"]*"|[\\_*].|\[[^]]*]|;.*', "", entry.get("formatCode", "").lower())
        codes[entry.get("numFmtId", "")] = code
    dates, clocks = [], []
    for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        letters = set(codes.get(style.get("numFmtId", ""), ""))
        if letters & set("dy"):
            dates.append(number)
        elif letters & set("hs"):
            clocks.append(number)
    return dates, clocks


def _part(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """Return the name of the sheet's file in the archive."""
    parts = set(archive.namelist())
    if not parts >= {"xl/workbook.xml", _RELATIONS}:
        return None
    ids = {
        value
        for entry in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for name, value in entry.items()
        if entry.get("name") == sheet and name.endswith("}id")
    }
    targets = {
        posixpath.join("xl", entry.get("Target", "")).lstrip("/")
        for entry in ElementTree.fromstring(archive.read(_RELATIONS))
        if entry.get("Id") in ids
    }
    return min(targets & parts, default=None)
