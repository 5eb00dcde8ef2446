"""Signs an exported file, so that it is read back exactly, and other people's files are not.

Other programs read a signed file like any other, and saving it there drops the signature.
"""

import mmap
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import File
from tablewright.formats.arrays import any_match, any_true, texts
from tablewright.formats.to_text import quoted

_FORMULA = r"(\s*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^-?\d*\.?\d*$"
# Semicolons too: a spreadsheet set to them would otherwise start a new cell there.
_SPECIAL = r'[,;\t|"\r\n]|^[\s\x{feff}]|\s$|^$'
_MISREAD = r"^$|^[\pZ\pC]|[\pZ\pC]$|\dE\+\d\d$"
_MAX_HEADER = 2**23
_RECORD = re.compile(rb'((?:"[^"]*+"|[^"\r\n]++)*+)(?:\r?\n|\Z)')
_NEVER_EDITED = re.compile(
    rb"<cp:lastModifiedBy>Tablewright</cp:lastModifiedBy>"
    rb"<dcterms:created [^>]*>([^<]+)</dcterms:created><dcterms:modified [^>]*>\1<"
)

NOT_PLAIN = rf"^'*{_FORMULA}|{_SPECIAL}|{_MISREAD}|[^\x00-\x{{2ff}}]"
"""Matches every text that is escaped, quoted or misread. Combining accents start at U+0300."""

JSON_START = b"\t"
"""The signature of JSON."""

AUTHOR = "Tablewright"
"""The signature of a workbook is this author, and no change since it was created."""


class SignedFile(File):
    """A signed CSV file or workbook. All its rows are data, and its empty strings are not NULL."""


def as_signed(file: File) -> File:
    """Return the file with the options that read it exactly, if it has a signature."""
    given: dict[str, Any]
    if file.format in ("json", "jsonl"):
        with file.path.open("rb") as stream:
            is_signed = stream.read(2) in (JSON_START + b"{", JSON_START + b"[")
        return replace(file, verbatim=True) if is_signed else file
    if file.format == "xlsx" and _is_signed_workbook(file.path):
        given = {}
    elif file.format in ("csv", "tsv") and (delimiter := _signed_delimiter(file)):
        given = {"delimiter": delimiter, "quote": True}
    else:
        return file
    if file.header is None and not file.names:
        given |= {"header": 1, "first_row": 2}
    given = {name: value for name, value in given.items() if getattr(file, name) is None}
    given |= {"verbatim": True, "skip_footer": file.skip_footer or 0}
    return SignedFile(**vars(file) | given)


def is_decomposed(text: pa.Array) -> bool:
    """Return whether any accent is a character of its own, which the usual reading would join."""
    if bytes(text.buffers()[2] or b"").isascii():
        return False
    distinct = text.unique()
    return bool(pc.utf8_normalize(distinct, "NFC") != distinct)


def is_misread(text: pa.Array) -> bool:
    """Return whether the usual reading of CSV would change or refuse any of these cells."""
    return any_match(text, _MISREAD) or is_decomposed(text)


def escaped(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run, or that looks escaped."""
    risky = pc.match_substring_regex(text, f"^'*{_FORMULA}")
    risky = pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.binary_replace_slice(text, 0, 0, "'"), text)


def unescaped(text: pa.Array) -> pa.Array:
    found = pc.match_substring_regex(text, f"^'+{_FORMULA}")
    return pc.if_else(found, pc.binary_replace_slice(text, 0, 1, ""), text)


def cells(text: pa.Array) -> pa.Array:
    """Quote the texts that need it in a CSV file."""
    if not any_true(special := pc.match_substring_regex(text, _SPECIAL)):
        return text
    return pc.if_else(special, quoted(pc.replace_substring(text, '"', '""')), text)


def header_line(names: Sequence[str], delimiter: str, *, signed: bool) -> str:
    """Return a CSV header, without a line end.

    Its signature is needless quotes on the last simple name alone, or else on all names.
    """
    parts: list[str] = cells(texts(names)).to_pylist()
    if signed and signs_at_end(names):
        parts = [part if part[0] == '"' else f'"{part}"' for part in parts]
    elif signed:
        # Other programs quote a name for its spaces or accents, or because the first is ID.
        last = max(_simple(names), key=lambda n: (names[n].isidentifier(), names[n].isascii(), n))
        parts[last] = f'"{parts[last]}"'
    return delimiter.join(parts)


def signs_at_end(names: Sequence[str]) -> bool:
    """Return whether there are too few simple names for quotes on one of them to stand out.

    Such a file also leaves out its last line end, unless that would lose a row of one NULL.
    """
    return len(_simple(names)) < 2


def _simple(names: Sequence[str]) -> list[int]:
    return [n for n, part in enumerate(cells(texts(names)).to_pylist()) if part[0].isalpha()]


def _is_signed_workbook(path: Path) -> bool:
    # If the file is damaged, its reader says so.
    with (
        suppress(Exception),
        zipfile.ZipFile(path) as archive,
        archive.open("docProps/core.xml") as properties,
    ):
        return bool(_NEVER_EDITED.search(properties.read(2**12)))
    return False


def _signed_delimiter(file: File) -> str | None:
    """Return the delimiter of a CSV file that is written just as a signed export is."""
    with (
        file.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if not (header := _RECORD.match(data, 0, _MAX_HEADER)) or b'"' not in header[1]:
            return None
        row = _RECORD.match(data, header.end(), header.end() + _MAX_HEADER)
        line = header[1].decode("utf-8-sig", "replace")
        first = row[1].decode("utf-8", "replace") if row else ""
        end = data[-4:].replace(b"\r\n", b"\n")
    for delimiter in "\t," if file.format == "tsv" else ",\t":
        names = _unquoted(_parts(line, delimiter))
        if header_line(names, delimiter, signed=True) != line:
            continue
        if not signs_at_end(names):
            return delimiter
        ends_oddly = not end.endswith(b"\n") or (len(names) == 1 and end.endswith(b"\n\n"))
        # Other programs that quote every name also quote every text.
        parts = _parts(first, delimiter)
        if ends_oddly and cells(texts(_unquoted(parts))).to_pylist() == parts:
            return delimiter
    return None


def _parts(line: str, delimiter: str) -> list[str]:
    """Return a line's cells that are not NULL, as they are written."""
    return re.findall(f'(?:"[^"]*")+|[^{delimiter}]+', line)


def _unquoted(parts: Sequence[str]) -> list[str]:
    return [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts]
