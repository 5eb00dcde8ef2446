"""`tw.file`: a file's path and reading options. Also lists each file format's suffixes."""

import codecs
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

from tablewright.errors import DefinitionError

_SUFFIXES = {
    "csv": (".csv", ".txt"),
    "tsv": (".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson"),
    "parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx", ".xlsm"),
    "sas": (".sas7bdat", ".xpt"),
}


@dataclass(frozen=True)
class File:
    """What `tw.file` returns. It is accepted wherever rows are."""

    path: Path
    format: str
    sheet: str | int | None
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    date_format: str | None
    tz: str | None
    header: int | None
    first_row: int | None
    skip_footer: int | None
    nulls: tuple[str, ...]
    zero_padded: bool
    verbatim: bool


def file(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    tz: str | None = None,
    header: int | None = None,
    first_row: int | None = None,
    skip_footer: int | None = None,
    nulls: str | Iterable[str] = (),
    zero_padded: bool = False,
    verbatim: bool = False,
) -> File:
    """A file's path with reading options. Most files need none.

    Args:
        path: Where the file is.
        format: csv, tsv, jsonl, parquet, xlsx or sas, when the suffix does not tell.
        sheet: A worksheet's name, or its position from 1.
        encoding: Of text that is not UTF-8, such as "cp1252".
        delimiter: The character between cells.
        decimal: The decimal mark, "." or ",".
        date_format: A `strptime` pattern, such as "%d/%m/%Y".
        tz: The time zone of times written without one, for `timestamptz` columns.
        header: The line, from 1, that holds the column names.
        first_row: The line on which the data start, if not right below the header.
        skip_footer: How many rows at the end are not data.
        nulls: Further texts that mean NULL, in columns of any type.
        zero_padded: Read 007 as 7 in a column declared as a number.
        verbatim: Keep spaces around text, accents as they are encoded, and 1.23457E+11.
    """
    if decimal not in (None, ".", ","):
        raise DefinitionError(f'decimal is "." or ",", not {decimal!r}.')
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise DefinitionError(f"delimiter is one ASCII character, not {delimiter!r}.")
    if date_format is not None and "%y" not in date_format.lower() and "%G" not in date_format:
        raise DefinitionError(f'date_format is a pattern like "%d/%m/%Y", not {date_format!r}.')
    if (header is not None and header < 1) or (
        first_row is not None and first_row <= (header or 1)
    ):
        raise DefinitionError("header and first_row are lines counted from 1, in that order.")
    if skip_footer is not None and skip_footer < 0:
        raise DefinitionError("skip_footer is a number of rows, 0 or more.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise DefinitionError(f'{encoding!r} is not an encoding, as "cp1252" is.') from None
    try:
        if tz is not None:
            ZoneInfo(tz)
    except (KeyError, ValueError, OSError):
        raise DefinitionError(f'{tz!r} is not a time zone, as "Europe/Oslo" is.') from None
    return File(
        Path(path).expanduser(),
        file_format(Path(path), format),
        sheet=sheet,
        encoding=encoding and codecs.lookup(encoding).name,
        delimiter=delimiter,
        decimal=decimal,
        date_format=date_format,
        tz=tz,
        header=header,
        first_row=first_row,
        skip_footer=skip_footer,
        nulls=(nulls,) if isinstance(nulls, str) else tuple(map(str, nulls)),
        zero_padded=zero_padded,
        verbatim=verbatim,
    )


def file_format(path: Path, given: str | None = None) -> str:
    """Return the format that was given, or else the one that the suffix stands for."""
    suffix = f".{given}" if given else Path(path.name.lower().removesuffix(".gz")).suffix
    for name, suffixes in _SUFFIXES.items():
        if given == name or suffix.lower() in suffixes:
            return name
    if suffix in (".xls", ".ods"):
        raise DefinitionError(f"{path}: only workbooks in the format .xlsx are read and written.")
    problem = f"{given!r} is not a format" if given else f"Cannot tell the format of {path}"
    raise DefinitionError(f"{problem}. Set the option format to one of {', '.join(_SUFFIXES)}.")
