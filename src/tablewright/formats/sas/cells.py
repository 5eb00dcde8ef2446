"""Decodes the raw cells of sas7bdat and xpt files, a bounded number of rows at a time."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.extras import needs_extra
from tablewright.formats.sas.pages import DamagedFile, Pages

with needs_extra("sas", "Reading SAS files"):
    import numpy as np
    import pyreadstat

PIECE_BYTES = 24 * 2**20
"""How much of a file is decoded at once. As Python objects it takes about five times that."""

_RECORD = 80
_XPT_HEADER = b"HEADER RECORD*******"
_MISSING_MARKS = np.frombuffer(b"._ABCDEFGHIJKLMNOPQRSTUVWXYZ", np.uint8)


class WrongEncoding(Exception):
    """Text is not in the encoding in which it was read."""


@dataclass(frozen=True)
class Cells:
    """Part of one column: doubles or text, and the letter of each special missing value."""

    values: pa.Array
    special: pa.Array | None = None


class Sas7bdat:
    """A sas7bdat file, decoded piece by piece."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._pages, self._encoding = Pages(file), encoding
        if not self._pages.columns:
            raise DamagedFile("it has no columns")
        self.metadata = self._decode(self._pages.description(), metadataonly=True)[1]
        self.rows = self._pages.rows

    def read(self, names: Sequence[str]) -> Iterator[list[Cells]]:
        width = max(self._pages.row_length, 8 * self._pages.columns)
        subset = list(names) if len(names) < self._pages.columns else None
        kinds = self.metadata.readstat_variable_types
        for piece in self._pages.pieces(max(PIECE_BYTES // width, 1)):
            values, found = self._decode(piece, usecols=subset, user_missing=True)
            cells = {
                name: Cells(pa.array(values.pop(name), pa.string()))
                if kinds[name] == "string"
                else _numbers(values.pop(name), name in found.missing_user_values)
                for name in names
            }
            if self._encoding is None:
                texts = [cells[name].values for name in names if kinds[name] == "string"]
                _refuse_mislabelled_utf8(texts, self.metadata.file_encoding)
            yield list(cells.values())

    def _decode(self, piece: bytes, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        values, metadata = pyreadstat.read_sas7bdat(
            io.BytesIO(piece),
            encoding=self._encoding,
            output_format="dict",
            disable_datetime_conversion=True,
            **options,
        )
        return values, metadata


def _numbers(values: list[Any], has_letters: bool) -> Cells:
    if not has_letters:
        return Cells(pa.array(values, pa.float64()))
    mixed = np.array(values, object)
    is_letter = np.frompyfunc(isinstance, 2, 1)(mixed, np.array(str, object)).astype(bool)
    numbers, letters = mixed.copy(), mixed
    numbers[is_letter], letters[~is_letter] = None, None
    return Cells(pa.array(numbers, pa.float64()), pa.array(letters, pa.string()))


def _refuse_mislabelled_utf8(texts: Sequence[pa.Array], stated: str | None) -> None:
    """Raise if the header says Latin-1 or the like, but the text is UTF-8 and would be garbled."""
    if not stated or not stated.upper().startswith(("ISO-8859", "WINDOWS-125")):
        return
    accented = [text.filter(pc.invert(pc.string_is_ascii(text))) for text in texts]
    joined = " ".join(pa.chunked_array(accented, pa.string()).unique().to_pylist())
    try:
        is_utf8 = bool(joined.encode(stated).decode("utf-8"))
    except UnicodeError:
        return
    if is_utf8:
        raise WrongEncoding(
            f"its header gives the encoding {stated}, but its text looks like UTF-8. "
            f'Pass encoding="utf-8", or encoding="{stated}" if the header is right'
        )


class Xport:
    """A transport file. Its rows are decoded here, since pyreadstat drops `.A` to `.Z`."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._file, self._encoding = file, encoding or "utf-8"
        if not file.read(_RECORD).startswith(_XPT_HEADER + b"LIB"):
            raise DamagedFile("it does not start as an xpt file does")
        while not (record := file.read(_RECORD)).startswith(_XPT_HEADER + b"OBS"):
            if not record:
                raise DamagedFile("it ends before its rows start")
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
            raise DamagedFile("it has no columns")
        self.rows = self._count_rows()

    def _count_rows(self) -> int:
        """Count rows by the file's size: it has no count, and is padded with blanks to a record."""
        size = self._file.seek(0, 2) - self._start
        self._file.seek(self._start + max(size - _RECORD + 1, 0))
        last = self._file.read()
        used = size - (len(last) - len(last.rstrip(b" ")))
        rows = -(-used // self._length)
        if size % _RECORD or rows * self._length > size:
            raise DamagedFile("it ends in the middle of a row, or holds several datasets")
        return rows

    def read(self, names: Sequence[str]) -> Iterator[list[Cells]]:
        kinds = self.metadata.readstat_variable_types
        # Whole records, so that the header of a second dataset cannot straddle two pieces.
        step = max(PIECE_BYTES // max(self._length, 8 * len(kinds)) // _RECORD, 1) * _RECORD
        for first in range(0, self.rows, step):
            self._file.seek(self._start + first * self._length)
            data = self._file.read(min(step, self.rows - first) * self._length)
            if _XPT_HEADER + b"MEMB" in data:
                raise DamagedFile("it holds several datasets, and only one can be read")
            rows = np.frombuffer(data, np.uint8).reshape(-1, self._length)
            yield [
                (self._text if kinds[name] == "string" else _ibm_floats)(rows[:, self._spans[name]])
                for name in names
            ]

    def _text(self, cells: Any) -> Cells:
        padded = np.ascontiguousarray(cells).view(f"S{cells.shape[1]}").ravel()
        distinct = pa.array(np.char.rstrip(padded, b" "), pa.binary()).dictionary_encode()
        decoded = [text.decode(self._encoding) for text in distinct.dictionary.to_pylist()]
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
    letters = pa.array(np.where(special, first, ord(".")).view("S1"), mask=~special)
    return Cells(numbers, letters.cast(pa.string()))


def catalog_labels(file: BinaryIO, encoding: str | None) -> dict[str, dict[Any, str]]:
    """Return a sas7bcat file's value labels, by the name of their format."""
    metadata = pyreadstat.read_sas7bcat(file, encoding=encoding, output_format="dict")[1]
    return dict(metadata.value_labels)


LIBRARY_ERRORS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
