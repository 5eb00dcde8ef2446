"""Finds formulas saved without a result, which the workbook reader would see as empty cells."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

_BLOCK, _LONGEST_CELL = 2**20, 2**16
_WITHOUT_RESULT = re.compile(
    rb'<c r="([A-Z]{1,3})(\d+)"(?![^<>]*t="str")[^<>]*+><f[ >][^<]*+(?:</f>)?'
    rb"(?:<v ?/>|<v></v>)?</c>"
)
_RELATIONS = "xl/_rels/workbook.xml.rels"


def without_results(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """Yield the row (from 1) and the column (from 0) of each such formula in a sheet."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if (part := _part(archive, sheet)) is None:
            return
        with archive.open(part) as stream:
            rest = b""
            while block := stream.read(_BLOCK):
                cells, end, rest = (rest + block).rpartition(b"</c>")
                rest = rest[-_LONGEST_CELL:]
                for letters, row in _WITHOUT_RESULT.findall(cells + end) if b"<f" in cells else ():
                    yield int(row), reduce(lambda n, letter: n * 26 + letter - 64, letters, 0) - 1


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
