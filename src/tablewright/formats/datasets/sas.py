"""Decodes SAS's sas7bdat and xpt files."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tablewright.formats.datasets.cells import (
    Cells,
    Decoder,
    UnreadableFile,
    pyreadstat,
    rows_in_piece,
)
from tablewright.formats.datasets.sas_pages import Pages

_RECORD = 80
_XPT_HEADER = b"HEADER RECORD*******"
_MISSING_MARKS = np.frombuffer(b"._ABCDEFGHIJKLMNOPQRSTUVWXYZ", np.uint8)


class Sas7bdat(Decoder):
    language = "sas"

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        super().__init__(file, encoding)
        self._pages = Pages(file)
        if not self._pages.columns:
            raise UnreadableFile("it has no columns")
        description = io.BytesIO(self._pages.description())
        self.metadata = self._parse(pyreadstat.read_sas7bdat, description, metadataonly=True)[1]
        self.rows = self._pages.rows

    def read(self, names: Sequence[str]) -> Iterator[list[Cells]]:
        for piece in self._pages.pieces(rows_in_piece(self._pages.row_length, self._pages.columns)):
            yield self._cells(pyreadstat.read_sas7bdat, io.BytesIO(piece), names)


class Xport(Decoder):
    """A transport file. Its rows are decoded here, since pyreadstat drops `.A` to `.Z`."""

    language = "sas"

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        super().__init__(file, encoding)
        if not file.read(_RECORD).startswith(_XPT_HEADER + b"LIB"):
            raise UnreadableFile("it does not start as an xpt file does")
        while not (record := file.read(_RECORD)).startswith(_XPT_HEADER + b"OBS"):
            if not record:
                raise UnreadableFile("it ends before its rows start")
        self._start = file.tell()
        file.seek(0)
        self.metadata = pyreadstat.read_xport(
            io.BytesIO(file.read(self._start)),
            metadataonly=True,
            encoding=encoding,
            output_format="dict",
        )[1]
        self._spans: dict[str, slice] = {}
        self._length = 0
        for name, width in self.metadata.variable_storage_width.items():
            self._spans[name] = slice(self._length, self._length + width)
            self._length += width
        if not self._length:
            raise UnreadableFile("it has no columns")
        self.rows = self._count_rows()

    def _count_rows(self) -> int:
        """Count rows by the file's size: it has no count, and is padded with blanks to a record."""
        size = self._file.seek(0, 2) - self._start
        self._file.seek(self._start + max(size - _RECORD + 1, 0))
        last = self._file.read()
        used = size - (len(last) - len(last.rstrip(b" ")))
        rows = -(-used // self._length)
        if size % _RECORD or rows * self._length > size:
            raise UnreadableFile("it ends in the middle of a row, or holds several datasets")
        return rows

    def read(self, names: Sequence[str]) -> Iterator[list[Cells]]:
        kinds = self.metadata.readstat_variable_types
        # Whole records, so that the header of a second dataset cannot straddle two pieces.
        step = max(rows_in_piece(self._length, len(kinds)) // _RECORD, 1) * _RECORD
        for first in range(0, self.rows, step):
            self._file.seek(self._start + first * self._length)
            data = self._file.read(min(step, self.rows - first) * self._length)
            if _XPT_HEADER + b"MEMB" in data:
                raise UnreadableFile("it holds several datasets, and only one can be read")
            rows = np.frombuffer(data, np.uint8).reshape(-1, self._length)
            yield [
                (self._text if kinds[name] == "string" else _ibm_floats)(rows[:, self._spans[name]])
                for name in names
            ]

    def _text(self, cells: Any) -> Cells:
        padded = np.ascontiguousarray(cells).view(f"S{cells.shape[1]}").ravel()
        distinct = pa.array(np.char.rstrip(padded, b" "), pa.binary()).dictionary_encode()
        decoded = [
            text.decode(self._encoding or "utf-8") for text in distinct.dictionary.to_pylist()
        ]
        return Cells(pa.array(decoded, pa.string()).take(distinct.indices))


def _ibm_floats(cells: Any) -> Cells:
    """Decode IBM floats (sign bit, power of 16 in excess 64, fraction) and missing-value marks."""
    whole = np.zeros((len(cells), 8), np.uint8)
    whole[:, : cells.shape[1]] = cells
    first = whole[:, 0]
    fraction = whole.view(">u8").ravel() & (2**56 - 1)
    values = np.ldexp(fraction.astype(float), 4 * (first & 0x7F).astype(np.int32) - 312)
    missing = (fraction == 0) & np.isin(first, _MISSING_MARKS)
    numbers = pa.array(np.where(first & 0x80, -values, values), mask=missing)
    special = missing & (first != ord("."))
    if not special.any():
        return Cells(numbers)
    letters = np.where(special, first, ord(".")).view("S1")
    return Cells(numbers, pa.array(np.char.add(b".", letters), mask=~special).cast(pa.string()))


def catalog_labels(file: BinaryIO, encoding: str | None) -> dict[str, dict[Any, str]]:
    """Return a sas7bcat file's value labels, by the name of their format."""
    metadata = pyreadstat.read_sas7bcat(file, encoding=encoding, output_format="dict")[1]
    return dict(metadata.value_labels)
