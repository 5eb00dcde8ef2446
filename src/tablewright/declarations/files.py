"""`tw.file`: a file and its reading options. Also lists each format's suffixes and options."""

import codecs
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import IO, Any, Literal, TypedDict, Unpack

from tablewright.declarations.names import suggestion
from tablewright.errors import DefinitionError

_SUFFIXES = {
    "csv": (".csv", ".txt"),
    "tsv": (".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "xlsx": (".xlsx", ".xlsm"),
    "xls": (".xls",),
    "ods": (".ods",),
    "sas": (".sas7bdat",),
    "xpt": (".xpt",),
    "stata": (".dta",),
    "spss": (".sav", ".zsav"),
}
WORKBOOKS = ("xlsx", "xls", "ods")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zip": "zip"}

_VALUES = {"nulls", "tz", "date_format", "century", "zero_padded"}
_SPELLING = _VALUES | {"decimal", "verbatim"}
_LAYOUT = _SPELLING | {"header", "names", "first_row", "skip_footer"}
OPTIONS = {
    **dict.fromkeys(("csv", "tsv"), _LAYOUT | {"encoding", "delimiter", "quote"}),
    **dict.fromkeys(("jsonl", "json"), _SPELLING | {"encoding"}),
    **dict.fromkeys(("parquet", "arrow"), _VALUES),
    **dict.fromkeys(WORKBOOKS, _LAYOUT | {"sheet"}),
    **dict.fromkeys(("sas", "xpt"), _VALUES | {"encoding", "special_missing", "catalog"}),
    **dict.fromkeys(("stata", "spss"), _VALUES | {"encoding", "special_missing"}),
}
"""The options that apply to each format. Any other is refused."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options for reading a file.

    Args:
        format: Such as csv, xlsx, stata or csv.gz, when the suffix does not tell.
        sheet: A worksheet's name, or its position from 1.
        encoding: Of text that is not UTF-8, such as cp1252.
        delimiter: The character between cells.
        quote: Whether a cell can be in quotes. If not, a quote is a character like any other.
        header: The line, from 1, that holds the column names, or False if there is none.
        names: The names of the columns in their order, in place of the header's.
        first_row: The line on which the data start, if not right below the header.
        skip_footer: How many rows at the end are not data.
        decimal: The decimal mark: a point or a comma.
        date_format: A strptime pattern such as %d/%m/%Y, or a dict of them by column.
        century: The first of the hundred years that two-digit years fall in, such as 1930.
        tz: The time zone of times written without one.
        nulls: Further values that mean NULL, in columns of any type.
        zero_padded: Read 007 as 7 in a column declared as a number.
        verbatim: Keep spaces around text, accents as they are encoded, and 1.23457E+11.
        special_missing: Whether a special missing value, such as .A, is read as null or as value.
        catalog: The sas7bcat file that holds a SAS dataset's value labels.
    """

    format: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: bool | None = None
    header: int | None = None
    names: Sequence[str] | None = None
    first_row: int | None = None
    skip_footer: int | None = None
    decimal: str | None = None
    date_format: str | Mapping[str, str] | None = None
    century: int | None = None
    tz: str | None = None
    nulls: Sequence[str] = ()
    zero_padded: bool = False
    verbatim: bool = False
    special_missing: str | None = None
    catalog: Path | None = None

    def options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        given = ((each, getattr(self, each.name)) for each in fields(Reading))
        return {each.name: value for each, value in given if value != each.default}


@dataclass(frozen=True, kw_only=True)
class File(Reading):
    """What `tw.file` returns. It is accepted wherever rows are.

    Readers get it from `formats.unpack`, with plain bytes at `path`. Messages name it by `str`.
    """

    path: Path
    label: str
    format: str = ""  # Empty for a zip whose own name does not tell.
    compression: str | None = None
    stream: IO[Any] | None = field(default=None, repr=False)
    given_format: str | None = None
    writing: dict[str, Any] = field(default_factory=dict, hash=False)  # the options of a sink

    def __post_init__(self) -> None:
        for name in self.options() if self.format else ():
            if name != "format" and name not in OPTIONS[self.format]:
                raise DefinitionError(
                    f"{self}: the option {name} does not apply to the format {self.format}. "
                    f"Its options are {', '.join(sorted(OPTIONS[self.format]))}."
                )

    def __str__(self) -> str:
        return self.label


class ReadingOptions(TypedDict, total=False):
    """The fields of `Reading` as callers may give them, for editors and type checkers."""

    format: str | None
    sheet: str | int | None
    encoding: str | None
    delimiter: str | None
    quote: bool | None
    header: int | None
    names: Iterable[str] | None
    first_row: int | None
    skip_footer: int | None
    decimal: str | None
    date_format: str | Mapping[str, str] | None
    century: int | None
    tz: str | None
    nulls: str | float | Iterable[str | float] | None
    zero_padded: bool
    verbatim: bool
    special_missing: Literal["null", "value"] | None
    catalog: str | os.PathLike[str] | None


class FileOptions(ReadingOptions, total=False):
    """The options of `tw.file`: those for reading, and those of a sink."""

    overwrite: bool
    decode: bool | str | Sequence[str]
    labels: bool
    approximate: bool
    escape_formulas: bool


_WRITING = FileOptions.__optional_keys__ - ReadingOptions.__optional_keys__


def file(path: str | os.PathLike[str] | IO[Any], **keywords: Unpack[FileOptions]) -> File:
    """A path or an open file, with reading options. Most files need none.

    As a `sink=`, it takes `overwrite=True` to replace a file that something else wrote, and the
    options of `export`.
    """
    writing = {name: value for name, value in keywords.items() if name in _WRITING}
    options = checked_options({name: v for name, v in keywords.items() if name not in _WRITING})
    given, stream = options.pop("format", None), None
    if isinstance(path, str | os.PathLike):
        path = Path(path).expanduser()
    elif hasattr(path, "read"):
        stream, name = path, getattr(path, "name", None)
        path = Path(name if isinstance(name, str | os.PathLike) and name else "The open file")
        given = given or (None if path.suffix else "csv")
    else:
        raise DefinitionError(f"tw.file takes a path or an open file, not {type(path).__name__}.")
    packing = compression(Path(f"_.{given}")) or compression(path)
    by_content = packing == "zip" and given in (None, "zip")
    format = "" if by_content else file_format(path, given)
    options |= {"given_format": given, "writing": writing}
    return File(
        path=path, label=str(path), format=format, compression=packing, stream=stream, **options
    )


file.__doc__ = f"{file.__doc__}\n\n{Reading.__doc__}"


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return reading options in their usual form, or raise if one is unknown or impossible."""
    known = [each.name for each in fields(Reading)]
    for name in options.keys() - known:
        raise DefinitionError(
            f"{name!r} is not an option for reading.{suggestion(name, known)} "
            f"They are {', '.join(known)}."
        )
    usual = {name: value for name, value in options.items() if value is not None}
    if "nulls" in usual:
        nulls = usual["nulls"]
        usual["nulls"] = tuple(map(str, [nulls] if isinstance(nulls, str | int | float) else nulls))
    if "names" in usual and not isinstance(usual["names"], str):
        usual["names"] = tuple(usual["names"])
    if "catalog" in usual:
        usual["catalog"] = Path(usual["catalog"]).expanduser()
    reading = Reading(**usual)
    _check_layout(reading)
    _check_spelling(reading)
    if reading.encoding:
        usual["encoding"] = codecs.lookup(reading.encoding).name
    return usual


def _check_layout(given: Reading) -> None:
    if (mark := given.delimiter) is not None and (len(mark.encode()) != 1 or mark in '"\r\n'):
        raise DefinitionError(f"delimiter is one ASCII character, not {mark!r}.")
    if not isinstance(given.quote, bool | None):
        raise DefinitionError(f"quote is True or False, not {given.quote!r}.")
    if (names := given.names) is not None and (
        isinstance(names, str) or not names or not all(isinstance(name, str) for name in names)
    ):
        raise DefinitionError(f'names is a list such as ["id", "cases"], not {names!r}.')
    header = 1 if given.header is None else given.header
    if (header is not False and (not isinstance(header, int) or header < 1)) or (
        given.first_row is not None and given.first_row <= header
    ):
        raise DefinitionError(
            "header and first_row are lines counted from 1, in that order. "
            "For a file without column names, header is False (--no-header)."
        )
    if given.skip_footer is not None and given.skip_footer < 0:
        raise DefinitionError("skip_footer is a number of rows, 0 or more.")


def _check_spelling(given: Reading) -> None:
    if given.decimal not in (None, ".", ","):
        raise DefinitionError(f'decimal is "." or ",", not {given.decimal!r}.')
    if given.special_missing not in (None, "null", "value"):
        raise DefinitionError(
            f'special_missing is "null" or "value", not {given.special_missing!r}.'
        )
    formats = {} if given.date_format is None else given.date_format
    for each in formats.values() if isinstance(formats, Mapping) else [formats]:
        if not isinstance(each, str) or ("%y" not in each.lower() and "%G" not in each):
            raise DefinitionError(f'date_format is a pattern like "%d/%m/%Y", not {each!r}.')
    if given.century is not None and given.century not in range(1000, 9901):
        raise DefinitionError(f"century is a year such as 1930, not {given.century!r}.")
    try:
        "".encode(given.encoding or "utf-8")
    except LookupError:
        raise DefinitionError(f'{given.encoding!r} is not an encoding, as "cp1252" is.') from None
    try:
        if given.tz is not None:
            from zoneinfo import ZoneInfo  # slow to import, for every command

            ZoneInfo(given.tz)
    except (KeyError, ValueError, OSError):
        raise DefinitionError(f'{given.tz!r} is not a time zone, as "Europe/Oslo" is.') from None


def compression(path: Path) -> str | None:
    """Return "gzip", "bz2", "zstd" or "zip" if the suffix stands for one."""
    return _COMPRESSIONS.get(path.suffix.lower())


def file_format(path: Path, given: str | None = None) -> str:
    """Return the format that was given, or else the one that the suffix stands for."""
    if not given and path.is_dir():
        return "parquet"
    named = Path(f"_.{given}") if given else path
    suffix = (named.with_suffix("") if compression(named) else named).suffix.lower()
    for name, suffixes in _SUFFIXES.items():
        if suffix in suffixes or (given and suffix == f".{name}"):
            # In a SAS dataset's two formats, the suffix is more exact than "sas".
            return "xpt" if name == "sas" and path.suffix.lower() == ".xpt" else name
    problem = f"{given!r} is not a format" if given else f"Cannot tell the format of {path}"
    raise DefinitionError(f"{problem}. Set the option format to one of {', '.join(_SUFFIXES)}.")
