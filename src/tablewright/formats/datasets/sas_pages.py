"""Cuts a sas7bdat file into small, valid sas7bdat files.

pyreadstat reaches a row offset by reading from the start, so reading a large file in chunks
takes quadratic time. A piece holds a run of the file's pages and the pages that describe the
columns, and declares every other row deleted. Decoding the rows stays pyreadstat's job.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from tablewright.formats.datasets.cells import UnreadableFile

_MAGIC = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
# Page types: the kind in the second byte, and flags.
_KIND, _DATA, _MIXED, _HAS_DELETED, _INDEX = 0x0F00, 0x0100, 0x0200, 0x0080, 0x9000
# What a subheader pointer says of its target.
_PLAIN, _FORWARDED, _COMPRESSED = 0, 3, 4
_ROW_SIZE, _COLUMN_SIZE = 0xF7F7F7F7, 0xF6F6F6F6
_OTHER_SIGNATURES = {0xFFFFFC00, 0xFFFFFBFE, *range(0xFFFFFFF8, 0x1_0000_0000)}


@dataclass
class _Subheaders:
    """A page's subheaders, by kind. Rows are given by the position of their pointer."""

    rows: list[int] = field(default_factory=list)
    forwarded: dict[int, int] = field(default_factory=dict)
    descriptions: list[tuple[int, int]] = field(default_factory=list)


class Pages:
    """The page structure of an open sas7bdat file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        head = file.read(288)
        if len(head) < 288 or not head.startswith(_MAGIC):
            raise UnreadableFile("it does not start as a sas7bdat file does")
        self._word = 8 if head[32] == 0x33 else 4
        self._order = "<" if head[37] == 1 else ">"
        code = "Q" if self._word == 8 else "I"
        self._number = struct.Struct(self._order + code)
        self._pointer = struct.Struct(f"{self._order}{code}{code}BB{self._word - 2}x")
        self._page_head = 4 * self._word + 8
        padding = 4 if head[35] == 0x33 else 0
        self._page_count_at = 204 + padding
        self._start, self._size = struct.unpack_from(self._order + "II", head, 196 + padding)
        count = self._number_at(head, self._page_count_at)
        if min(self._start, self._size) < 512 or self._start + count * self._size > file.seek(0, 2):
            raise UnreadableFile("it is shorter than its header says")

        self.columns = self.rows = self.row_length = self._stored_rows = self._mixed_rows = 0
        self._metadata_pages: set[int] = set()
        self._forwards_to: dict[int, set[int]] = {}
        try:
            self._live = [self._scan_page(index) for index in range(count)]
        except struct.error:
            raise UnreadableFile("a page points outside itself") from None
        if self.columns and sum(self._live) < self.rows:
            raise UnreadableFile("it holds fewer rows than its header says")

    def pieces(self, rows_each: int) -> Iterator[bytes]:
        """Yield files of about `rows_each` rows, which hold every live row once, in order."""
        run: set[int] = set()
        held, remaining = 0, self.rows
        for index, live in enumerate(self._live):
            if live and remaining:
                run.add(index)
                held += live
                if held >= min(rows_each, remaining):
                    held = min(held, remaining)
                    yield self._piece(run, held)
                    run, held, remaining = set(), 0, remaining - held

    def description(self) -> bytes:
        """Return a file with the columns and no rows."""
        return self._piece(set(), 0)

    def _scan_page(self, index: int) -> int:
        """Record a page's metadata and forwarded rows, and return its count of live rows."""
        kind, blocks, _ = self._head(self._read(index, self._page_head))
        if kind & _KIND == _DATA:
            if not kind & _HAS_DELETED:
                return blocks
            return self._count_undeleted(self._read(index), self._page_head, blocks)
        if kind & _INDEX:
            return 0
        page = self._read(index)
        found = self._subheaders(page)
        for signature, offset in found.descriptions:
            self._metadata_pages.add(index)
            if signature == _ROW_SIZE:
                self.row_length, self._stored_rows, deleted, self._mixed_rows = (
                    self._number_at(page, offset + n * self._word) for n in (5, 6, 7, 15)
                )
                self.rows = max(self._stored_rows - deleted, 0)
            elif signature == _COLUMN_SIZE:
                self.columns = self._number_at(page, offset + self._word)
        if found.forwarded:
            self._forwards_to[index] = set(found.forwarded.values())
        if kind & _KIND != _MIXED:
            return len(found.rows)
        stored = min(self._mixed_rows, self._stored_rows)
        if kind & _HAS_DELETED:
            start = self._page_head + self._head(page)[2] * self._pointer.size
            stored = self._count_undeleted(page, start + start % 8, stored)
        return len(found.rows) + stored

    def _count_undeleted(self, page: bytearray, start: int, stored: int) -> int:
        """Count live rows by the bitmap of deletions, which follows the rows and unused bytes."""
        at = start + stored * self.row_length + self._number_at(page, 3 * self._word)
        bitmap = int.from_bytes(page[at : at + (stored + 7) // 8], "big")
        return stored - (bitmap >> -stored % 8).bit_count()

    def _subheaders(self, page: bytearray) -> _Subheaders:
        found = _Subheaders()
        for number in range(self._head(page)[2]):
            at = self._page_head + number * self._pointer.size
            offset, length, storage, may_be_row = self._pointer.unpack_from(page, at)
            if length and storage == _PLAIN:
                signature = self._signature(page, offset)
                if may_be_row and signature is None:
                    found.rows.append(at)
                else:
                    found.descriptions.append((signature or 0, offset))
            elif length and storage in (_COMPRESSED, _FORWARDED):
                found.rows.append(at)
                if storage == _FORWARDED:
                    found.forwarded[at] = offset - 1
        return found

    def _signature(self, page: bytearray, offset: int) -> int | None:
        """Return the signature of a metadata subheader, or None for a row."""
        first, second = struct.unpack(self._order + "II", page[offset : offset + 8].ljust(8))
        if self._word == 4:
            return first if first in (_ROW_SIZE, _COLUMN_SIZE, *_OTHER_SIGNATURES) else None
        if first in (_ROW_SIZE, _COLUMN_SIZE) and (self._order == ">" or second == 0):
            return int(first)
        high, low = (first, second) if self._order == ">" else (second, first)
        return low if high == 0xFFFFFFFF and low in _OTHER_SIGNATURES else None

    def _piece(self, run: set[int], rows: int) -> bytes:
        targets = (self._forwards_to.get(index, ()) for index in run)
        included = sorted(run.union(self._metadata_pages, *targets))
        if included and not 0 <= included[0] <= included[-1] < len(self._live):
            raise UnreadableFile("a row is forwarded to a page that it lacks")
        place = {index: number for number, index in enumerate(included, 1)}
        self._file.seek(0)
        parts = [bytearray(self._file.read(self._start))]
        self._number.pack_into(parts[0], self._page_count_at, len(included))
        for index in included:
            page = self._read(index)
            parts.append(page)
            kind = self._head(page)[0]
            if kind & _KIND == _DATA:
                continue
            found = self._subheaders(page)
            for signature, offset in found.descriptions:
                if signature == _ROW_SIZE:
                    self._number.pack_into(page, offset + 7 * self._word, self._stored_rows - rows)
            if index in run:
                for at, target in found.forwarded.items():
                    self._number.pack_into(page, at, place[target])
                continue
            # A page that is here for its descriptions or forwarded rows gives no rows of its own.
            for at in found.rows:
                self._number.pack_into(page, at + self._word, 0)
            if kind & _KIND == _MIXED:
                struct.pack_into(self._order + "H", page, self._page_head - 8, 0)
        return b"".join(parts)

    def _read(self, index: int, size: int | None = None) -> bytearray:
        self._file.seek(self._start + index * self._size)
        return bytearray(self._file.read(size or self._size))

    def _head(self, page: bytearray) -> tuple[int, int, int]:
        """Return a page's type, its number of blocks and its number of subheaders."""
        return struct.unpack_from(self._order + "HHH", page, self._page_head - 8)

    def _number_at(self, data: bytes | bytearray, offset: int) -> int:
        return int(self._number.unpack_from(data, offset)[0])
