"""The options of commands that read a file."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tablewright.cli.options import split_names, split_pairs
from tablewright.declarations.files import File, Reading, file
from tablewright.errors import DefinitionError


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class ReadingFlags(Reading):
    """The options of `tw.file`. Only those that a command line spells differently are here.

    Parameters
    ----------
    delimiter
        The character between cells. A tab is \\t.
    header
        The line that holds the column names.
    no_header
        The file has no line of column names.
    names
        The names of the columns in their order, with commas between them.
    date_format
        A strptime pattern such as %d/%m/%Y, or one column's, as in born=%d%m%Y. May be repeated.
    nulls
        A further value that means NULL. May be repeated.
    """

    quote: Annotated[bool | None, Parameter(negative="--no-quote")] = None
    no_header: bool = False
    names: list[str] | None = None
    date_format: list[str] | None = None  # type: ignore[assignment]
    nulls: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)] = ()

    def file(self, path: Path) -> File:
        options = self.options()
        options["names"] = split_names(self.names)
        if self.delimiter == r"\t":
            options["delimiter"] = "\t"
        if self.no_header:
            if self.header is not None:
                raise DefinitionError("Give --header or --no-header, not both.")
            options["header"] = False
        if (patterns := self.date_format) and len(patterns) == 1 and "=" not in patterns[0]:
            options["date_format"] = patterns[0]
        elif patterns:
            options["date_format"] = split_pairs(patterns, "--date-format", "born=%d%m%Y")
        return file(sys.stdin.buffer if str(path) == "-" else path, **options)


DEFAULT_READING = ReadingFlags()
