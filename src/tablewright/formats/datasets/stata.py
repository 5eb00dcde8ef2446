"""Decodes Stata's dta files."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

from tablewright.formats.datasets.cells import (
    Cells,
    Decoder,
    UnreadableFile,
    pyreadstat,
    rows_in_piece,
)

_OPENING, _CLOSING = b"<stata_dta>", b"</stata_dta>"


class Dta(Decoder):
    """Its rows are of one length, so pyreadstat seeks straight to each piece."""

    language = "stata"

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        super().__init__(file, encoding)
        start = file.read(31)
        if start.startswith(_OPENING):
            # pyreadstat takes a cut in the value labels, which come last, for their end.
            file.seek(-len(_CLOSING), 2)
            if file.read() != _CLOSING:
                raise UnreadableFile("it is cut short")
        elif not (b"h" <= start[:1] <= b"s" and start[1:3] in (b"\1\1", b"\2\1")):
            raise UnreadableFile("it does not start as a dta file does")
        self.metadata = self._parse(pyreadstat.read_dta, file, metadataonly=True)[1]
        self.rows = self.metadata.number_rows
        if not start.startswith(_OPENING) or start.endswith(b"117"):
            self.metadata.file_encoding = "WINDOWS-1252"  # What pyreadstat takes before Stata 14.

    def read(self, names: Sequence[str]) -> Iterator[list[Cells]]:
        widths = self.metadata.variable_storage_width
        step = rows_in_piece(sum(widths.values()), len(widths))
        for first in range(0, self.rows, step):
            yield self._cells(
                pyreadstat.read_dta, self._file, names, row_offset=first, row_limit=step
            )
