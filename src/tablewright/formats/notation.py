"""How the numbers and dates of one column are written."""

from dataclasses import dataclass

from tablewright.declarations.files import File

MISSING = ("", "NA", "N/A", "n/a", "NULL", "null")
"""Texts that mean NULL in any column that is not text."""


class Unfit(Exception):
    """Some value does not fit its type. The message completes "the value ...", without it."""


@dataclass(frozen=True)
class Notation:
    """The default is what programs write: 1234.5 and 2026-04-03. None stands for undecided."""

    decimal: str | None = "."
    grouped: bool = False
    day_first: bool | None = None
    date_format: str | None = None
    tz: str | None = None
    zero_padded: bool = False

    @classmethod
    def of(cls, file: File | None) -> "Notation":
        """What a file's options say, before any cell is looked at."""
        if file is None:
            return cls()
        return cls(
            decimal=file.decimal or ".",
            grouped=file.decimal is not None,
            date_format=file.date_format,
            tz=file.tz,
            zero_padded=file.zero_padded,
        )


PLAIN = Notation()
