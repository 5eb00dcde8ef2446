"""Finds what calamine leaves out of an ods sheet: errors, durations, merges, missing results."""

import re
import zipfile
from datetime import timedelta
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from tablewright.formats.excel.cells import NO_RESULT, SheetScan, sheet_error

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_ERROR = re.compile(r"#[\w/]+[!?]|#N/A|Err:\d+")
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T(\d+)H(\d+)M([\d.]+)S")


def scan_ods(path: Path, sheet: str, last_row: int, last_column: int) -> SheetScan:
    """Repeated cells are followed only as far as the sheet's last row and column."""
    scan, row = SheetScan(), 1
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as stream:
        for _, element in iterparse(stream):
            if element.tag == _TABLE + "table":
                if element.get(_TABLE + "name") == sheet:
                    break
                scan, row = SheetScan(), 1
            elif element.tag == _TABLE + "table-row":
                rows = range(row, row + _count(element, "number-rows-repeated"))
                _scan_row(element, rows[: max(last_row + 1 - row, 1)], last_column, scan)
                row = rows.stop
                element.clear()
    return scan


def _scan_row(row: Element, numbers: range, last_column: int, scan: SheetScan) -> None:
    start = 0
    for cell in row:
        stop = start + _count(cell, "number-columns-repeated")
        if (span := _count(cell, "number-rows-spanned")) > 1:
            scan.merged.append((numbers[0], numbers[0] + span - 1, start))
        if (value := _misread(cell)) is not None:
            columns = dict.fromkeys(range(start, min(stop, max(last_column, start) + 1)), value)
            for number in numbers:
                scan.cells[number] |= columns
        start = stop


def _misread(cell: Element) -> object:
    if _TABLE + "formula" in cell.attrib:
        shown = "".join(text for part in cell.iterfind("{*}p") for text in part.itertext())
        if _ERROR.fullmatch(shown):
            return sheet_error(shown)
        if not len(cell) and _OFFICE + "value-type" not in cell.attrib:
            return NO_RESULT
    if match := _DURATION.fullmatch(cell.get(_OFFICE + "time-value", "")):
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
        duration = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        if match[1] or duration.days:
            return -duration if match[1] else duration
    return None


def _count(element: Element, name: str) -> int:
    return max(int(element.get(_TABLE + name, 1)), 1)
