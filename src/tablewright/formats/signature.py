"""Signs an exported file, so that it is read back exactly, and other people's files are not.

A signature is invisible to other programs, and saving the file in one of them drops it.
"""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.formats.arrays import any_match, any_true, texts
from tablewright.formats.to_text import quoted

_FORMULA = r"(\s*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^-?\d*\.?\d*$"
# Semicolons too: a spreadsheet set to them would otherwise start a new cell there.
_SPECIAL = r'[,;\t|"\r\n]|^\s|\s$|^$'
_MISREAD = r"^$|^[\pZ\pC]|[\pZ\pC]$|\dE\+\d\d$"
_ZIP_COMMENT = b"Exported by Tablewright"

NOT_PLAIN = rf"^'*{_FORMULA}|{_SPECIAL}|{_MISREAD}|[^\x00-\x{{2ff}}]"
"""Matches every text that is escaped, quoted or misread. Combining accents start at U+0300."""

JSON_START = b"\t"
"""The signature of JSON."""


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
    """Return a CSV header. Its signature is needless quotes on the last simple name alone.

    Where no other name would show that, all are quoted, and this one line ends in CR LF.
    """
    parts: list[str] = cells(texts(names)).to_pylist()
    if signed:
        words = [n for n, part in enumerate(parts) if part[0].isalpha()]
        if len(words) < 2:
            return delimiter.join(p if p[0] == '"' else f'"{p}"' for p in parts) + "\r\n"
        # Other programs quote a name for its spaces or accents, or because the first is ID.
        last = max(words, key=lambda n: (parts[n].isidentifier(), parts[n].isascii(), n))
        parts[last] = f'"{parts[last]}"'
    return delimiter.join(parts) + "\n"


def sign_workbook(path: Path) -> None:
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = _ZIP_COMMENT


def is_signed_workbook(archive: zipfile.ZipFile) -> bool:
    return archive.comment == _ZIP_COMMENT
