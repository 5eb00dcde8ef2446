"""Decodes SPSS's sav and zsav files.

pyreadstat reaches a row of a compressed file by reading from the start, so reading a large file in
chunks takes quadratic time. It is given small uncompressed files instead, each with a run of rows.
"""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from math import prod
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablewright.formats.arrays import any_true, map_distinct
from tablewright.formats.datasets.cells import (
    Cells,
    Decoder,
    UnreadableFile,
    pyreadstat,
    rows_in_piece,
)

_CHUNK = 2**18
# Positions in the header.
_LAYOUT, _COMPRESSION, _ROWS, _RECORDS = 64, 72, 80, 176
# The kinds of record that describe the columns.
_SLOT, _LABELS, _LABELLED, _DOCUMENT, _EXTENSION, _LAST = 2, 3, 4, 6, 7, 999
# A compressed file has a code for each 8 bytes of a row. Any other code is a small whole number.
_PADDING, _END, _UNCOMPRESSED, _SPACES, _MISSING = 0, 252, 253, 254, 255


class Sav(Decoder):
    """`rows` is -1 if the header does not say."""

    language = "spss"

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        super().__init__(file, encoding)
        start = file.read(_RECORDS)
        if b"ENCRYPTED" in start[:20]:
            raise UnreadableFile("it has a password. Save a copy without one")
        if not start.startswith((b"$FL2", b"$FL3")):
            raise UnreadableFile("it does not start as a sav file does")
        self._order = "<" if any(start[_LAYOUT : _LAYOUT + 1]) else ">"
        self._compression, _, self.rows, self._bias = struct.unpack_from(
            self._order + "iiid", start, _COMPRESSION
        )
        self._row_bytes = 8 * self._walk_records()
        size = file.tell()
        self.metadata = self._parse(pyreadstat.read_sav, file, metadataonly=True)[1]
        file.seek(0)
        self._head = file.read(size)

    def read(self, names: Sequence[str]) -> Iterator[list[Cells]]:
        ranges, total = self.metadata.missing_ranges, 0
        for rows in self._runs():
            count = len(rows) // self._row_bytes
            total += count
            piece = bytearray(b"$FL2" + self._head[4:])
            struct.pack_into(self._order + "i", piece, _COMPRESSION, 0)
            struct.pack_into(self._order + "i", piece, _ROWS, count)
            cells = self._cells(pyreadstat.read_sav, io.BytesIO(piece + rows), names)
            yield [
                _split_missing(each.values, ranges[name]) if name in ranges else each
                for name, each in zip(names, cells, strict=True)
            ]
        if self.rows >= 0 and total != self.rows:
            raise UnreadableFile(f"it holds {total:,} rows, and its header says {self.rows:,}")

    def _runs(self) -> Iterator[bytearray]:
        """Yield runs of whole uncompressed rows."""
        self._file.seek(len(self._head))
        plain = iter(partial(self._file.read, _CHUNK), b"")
        chunks = self._inflated() if self._compression == 2 else plain
        size = self._row_bytes * rows_in_piece(self._row_bytes, 1)
        held = bytearray()
        for chunk in self._expanded(chunks) if self._compression else chunks:
            held += chunk
            while len(held) >= size:
                yield held[:size]
                del held[:size]
        if len(held) % self._row_bytes:
            raise UnreadableFile("it ends in the middle of a row")
        if held:
            yield held

    def _inflated(self) -> Iterator[bytes]:
        """Yield the content of a zsav file's zlib streams, which end where its trailer starts."""
        _, end, _ = self._next("qqq")
        stream, data = zlib.decompressobj(), b""
        while data := data or self._file.read(max(min(_CHUNK, end - self._file.tell()), 0)):
            if stream.eof:
                stream = zlib.decompressobj()
            yield stream.decompress(data, _CHUNK)
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
        if self.rows and not stream.eof:
            raise UnreadableFile("it is cut short")

    def _expanded(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Expand blocks of eight codes, each followed by the values that it leaves uncompressed."""
        numbers = (np.arange(256) - self._bias).astype(self._order + "f8")
        numbers[_MISSING] = np.nan
        meanings = numbers.view("V8")
        meanings[_SPACES] = b" " * 8
        data = b""
        for chunk in chunks:
            data += chunk
            words = np.frombuffer(data, np.uint8, len(data) // 8 * 8).reshape(-1, 8)
            lengths = (1 + (words == _UNCOMPRESSED).sum(1)).tolist()
            # Only a block's codes tell where the next block starts.
            starts, end, count = [], 0, len(lengths)
            while end < count and end + lengths[end] <= count:
                starts.append(end)
                end += lengths[end]
            codes = words[starts].ravel()
            cells = meanings[codes]
            cells[codes == _UNCOMPRESSED] = np.delete(words[:end].view("V8").ravel(), starts)
            length = len(codes.tobytes().partition(bytes([_END]))[0])
            yield cells[:length][codes[:length] != _PADDING].tobytes()
            if length < len(codes):
                return
            data = data[8 * end :]
        if data:
            raise UnreadableFile("it ends in the middle of a row")

    def _walk_records(self) -> int:
        """Move to the first row, and return its number of 8-byte slots."""
        slots, first_slots = 0, set()
        while (kind := self._next("i")[0]) != _LAST:
            if kind == _SLOT:
                width, has_label, missing_values = self._next("iii16x")
                slots += 1
                if width >= 0:
                    first_slots.add(slots)
                label = (self._next("I")[0] + 3) // 4 * 4 if has_label else 0
                self._file.seek(label + 8 * abs(missing_values), 1)
            elif kind == _LABELS:
                for _ in range(self._next("I")[0]):
                    self._file.seek(self._next("8xB")[0] | 7, 1)
            elif kind == _LABELLED:
                # pyreadstat crashes on the labels of a column that does not exist.
                if any(self._next("i")[0] not in first_slots for _ in range(self._next("I")[0])):
                    break
            elif kind == _DOCUMENT:
                self._file.seek(80 * self._next("I")[0], 1)
            elif kind == _EXTENSION:
                self._file.seek(min(prod(self._next("4xII")), 2**32), 1)
            else:
                break
        if kind != _LAST or not slots:
            raise UnreadableFile("its description of the columns is damaged")
        self._next("i")
        return slots

    def _next(self, layout: str) -> tuple[Any, ...]:
        layout = self._order + layout
        return struct.unpack(layout, self._file.read(struct.calcsize(layout)))


def _split_missing(values: pa.Array, ranges: list[dict[str, Any]]) -> Cells:
    """Take the values that the file declares as missing out of a column."""
    within = (
        pc.and_(pc.greater_equal(values, each["lo"]), pc.less_equal(values, each["hi"]))
        for each in ranges
        if each["hi"] != ""  # Blank text is NULL anyway.
    )
    missing = reduce(pc.or_, within, pa.repeat(False, len(values))).fill_null(False)
    if not any_true(missing):
        return Cells(values)
    codes = map_distinct(pc.if_else(missing, values, None), _code_text)
    return Cells(pc.if_else(missing, None, values), codes)


def _code_text(code: str | float) -> str:
    return code if isinstance(code, str) else str(code).removesuffix(".0")
