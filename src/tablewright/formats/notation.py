"""The notation of a column's numbers and dates: decimal mark, date order and time zone."""

from dataclasses import dataclass

from tablewright.declarations.files import File
from tablewright.declarations.names import fold

MISSING = ("", "NA", "N/A", "n/a", "NULL", "null")
"""Texts that mean NULL in any column that is not text."""


class BadValue(Exception):
    """A value does not fit its type. The message continues "the value ..." and omits the value."""


@dataclass(frozen=True)
class Notation:
    """How cells are written: by default as 1234.5 and 2026-04-03. None means undecided."""

    decimal: str | None = "."
    grouped: bool = False
    day_first: bool | None = None
    date_format: str | None = None
    century: int | None = None
    tz: str | None = None
    zero_padded: bool = False

    @classmethod
    def of(cls, file: File | None, column: str) -> "Notation":
        """Return the notation that a file's options give a column, before any cell is read."""
        if file is None:
            return PLAIN
        everywhere = file.date_format if isinstance(file.date_format, str) else None
        own = {fold(name.strip()): pattern for name, pattern in own_date_formats(file).items()}
        return cls(
            decimal=file.decimal or ".",
            grouped=file.decimal is not None,
            date_format=own.get(fold(column.strip()), everywhere),
            century=file.century,
            tz=file.tz,
            zero_padded=file.zero_padded,
        )


def own_date_formats(file: File | None) -> dict[str, str]:
    """Return the date formats that the options give to single columns, by name."""
    given = file.date_format if file else None
    return {} if given is None or isinstance(given, str) else dict(given)


PLAIN = Notation()
