"""Turns the cells of a CSV file or a sheet into rows, without padding or what is not a row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import File
from tablewright.errors import DataError
from tablewright.formats.arrays import any_true, constant, null_where, texts
from tablewright.formats.footer import TAIL_ROWS, Tail, UnevenRow
from tablewright.formats.header import Header
from tablewright.formats.objects import cell_field
from tablewright.formats.signature import SignedFile
from tablewright.formats.source import Piece, batch_of
from tablewright.formats.text_arrays import composed, trimmed
from tablewright.formats.text_files import count_line_ends
from tablewright.formats.totals import is_called_total

Block = tuple[Sequence[pa.Array], Sequence[int]]
"""Columns, and the line number of each of their rows. Only a sheet has any that are not text."""


def cell_pieces(
    blocks: Callable[[], Iterable[Block]], header: Header, file: File, label: str, unit: str
) -> Iterator[Piece]:
    """Yield cleaned pieces. The first has no rows, so that a header alone is matched too."""
    yield Piece(batch_of([(cell_field(name), texts([])) for name in header.names if name]), str)
    cleaner = _Cleaner(blocks, header, file, label, unit)
    # A block waits for the next, so that a total is reported as one and not as a bad value.
    last: list[_CleanBlock] = []
    try:
        for block in cleaner.blocks():
            if last:
                yield cleaner.piece(last[-1])
            else:
                cleaner.refuse_total_on_top(block)
            last = [*last[-1:], block]
    except UnevenRow as error:
        raise cleaner.uneven_error(error, last) from None
    if last:
        cleaner.refuse_footer(last)
        yield cleaner.piece(last[-1])


@dataclass(frozen=True)
class _CleanBlock:
    """Trimmed columns. `kept` has their rows' positions in the block, unless none was dropped."""

    columns: Sequence[pa.Array]
    numbers: Sequence[int]
    kept: pa.Array | None

    def line(self, index: int) -> int:
        return self.numbers[index if self.kept is None else self.kept[index].as_py()]


@dataclass(frozen=True)
class _Cleaner:
    read: Callable[[], Iterable[Block]]
    header: Header
    file: File
    label: str
    unit: str

    def blocks(self) -> Iterator[_CleanBlock]:
        for columns, numbers in self.read():
            arrays, kept = list(columns), None
            if not isinstance(self.file, SignedFile):
                arrays = [_cleaned(column, self.file) for column in arrays]
                kept = self._data_rows(arrays, numbers)
            if kept is not None:
                arrays = [array.take(kept) for array in arrays]
            if len(arrays[0]):
                yield _CleanBlock(arrays, numbers, kept)

    def piece(self, block: _CleanBlock) -> Piece:
        # After dropping empty rows, since a row of markers such as NA is not empty.
        arrays = [_apply_nulls(array, self.file) for array in block.columns]
        named = [
            (_field(name or f"column{position}", array), array)
            for position, (name, array) in enumerate(zip(self.header.names, arrays, strict=True), 1)
            if name or array.null_count < len(array)
        ]
        return Piece(batch_of(named), lambda index: f"{self.unit} {block.line(index)}")

    def refuse_total_on_top(self, block: _CleanBlock) -> None:
        if self.file.first_row or self.file.skip_footer == 0 or len(block.columns[0]) < 3:
            return
        row = [as_cells(column[:1])[0].as_py() or "" for column in block.columns]
        if "number" in self.header.contents and is_called_total(row, self._columns):
            raise DataError(
                f"{self.label}: {self.unit} {block.line(0)} looks like a row of totals. Set the "
                f"option first_row to {block.line(1)} to skip it, or to {block.line(0)} to read "
                "it as data."
            )

    def refuse_footer(self, last: Sequence[_CleanBlock]) -> None:
        if self.file.skip_footer is None and (found := self._footer(last)):
            line, what, count = found
            raise DataError(
                f"{self.label}: {self.unit} {line} looks like {what}. Set the option skip_footer "
                f"to {count} to leave out the rows from there on, or to 0 to read them as data."
            )

    def uneven_error(self, error: UnevenRow, last: Sequence[_CleanBlock]) -> DataError:
        if not error.at_end:
            return DataError(str(error))
        line, _, count = (last and self._footer(last)) or (0, "", 0)
        return DataError(
            f"{error} If notes end the file, set the option skip_footer to "
            f"{count + error.at_end + (self.file.skip_footer or 0)}"
            + (f", which leaves out the rows from {self.unit} {line} on." if line else ".")
        )

    def _data_rows(self, arrays: Sequence[pa.Array], numbers: Sequence[int]) -> pa.Array | None:
        """Return the positions of the rows that are not empty or the header again; None if all."""
        if len(arrays) == 1:  # Here an empty row is an empty cell, and a name may be a value.
            return None
        dropped = self._repeated_headers(arrays)
        if dropped is not None and not any(self.header.contents):
            if self.file.header is None:
                raise DataError(
                    f"{self.label}: {self.unit} {numbers[pc.indices_nonzero(dropped)[0].as_py()]} "
                    "has the column names again. Remove it, or set the option header to "
                    f"{self.header.line} to read it as data."
                )
            dropped = None
        if all(array.null_count for array in arrays):
            empty = reduce(pc.and_, (array.is_null() for array in arrays))
            dropped = empty if dropped is None else pc.or_(empty, dropped)
        if dropped is None or not any_true(dropped):
            return None
        return pc.indices_nonzero(pc.invert(dropped))

    def _repeated_headers(self, arrays: Sequence[pa.Array]) -> pa.Array | None:
        """Mark the rows that equal the header, as where files were joined. None if none does."""
        written = _normalised(texts(self.header.written), self.file)
        found = None
        for position in reversed(range(min(len(written), len(arrays)))):
            if name := self.header.written[position]:
                if arrays[position].type != pa.string():
                    return None
                # A second file brings its byte order mark along.
                marked = texts([name, f"\ufeff{name}", f'\ufeff"{name}"'])
                same = (
                    pc.equal(arrays[position], written[position])
                    if position
                    else pc.is_in(arrays[0], value_set=_normalised(marked, self.file))
                )
                found = same if found is None else pc.and_kleene(found, same)
                if not any_true(found):
                    return None
        return found and found.fill_null(constant("false", pa.bool_()))

    def _footer(self, last: Sequence[_CleanBlock]) -> tuple[int, str, int] | None:
        """Return the line on which totals or notes seem to start, which, and their row count."""
        rows: list[Sequence[str]] = []
        lines: list[int] = []
        for block in reversed(last):
            size = len(block.columns[0])
            start = max(size - TAIL_ROWS + len(rows), 0)
            cells = zip(
                *(as_cells(column[start:]).to_pylist() for column in block.columns), strict=True
            )
            rows[:0] = [[cell or "" for cell in row] for row in cells]
            lines[:0] = map(block.line, range(start, size))
        heights = (
            count_line_ends(" ".join(row).encode()) if self.unit == "line" else 0 for row in rows
        )
        apart = [b > a + 1 + more for (a, b), more in zip(pairwise(lines), heights, strict=False)]
        is_all = len(last) == 1 and len(rows) < TAIL_ROWS
        tail = Tail(rows, [False, *apart], self.header.contents, self.file, self._columns, is_all)
        found = tail.footer()
        return found and (lines[found[0]], found[1], len(rows) - found[0])

    def _columns(self) -> Iterator[Sequence[pa.Array]]:
        with suppress(UnevenRow):
            yield from (list(map(as_cells, block.columns)) for block in self.blocks())


def clean_text(text: pa.Array, file: File) -> pa.Array:
    """Normalise accents and apply the option `nulls`, but keep spaces and empty strings."""
    return _apply_nulls(_normalised(text, file), file)


def as_cells(values: pa.Array) -> pa.Array:
    """Return a sheet's values as the text of cells."""
    text = values.cast(pa.string())
    if pa.types.is_timestamp(values.type):
        text = pc.binary_replace_slice(text, 10, 11, "T")
    return pc.replace_substring(text, ".000000", "") if pa.types.is_temporal(values.type) else text


def _field(name: str, values: pa.Array) -> pa.Field:
    return cell_field(name) if values.type == pa.string() else pa.field(name, values.type)


def _cleaned(values: pa.Array, file: File) -> pa.Array:
    return _trimmed(_normalised(values, file), file) if values.type == pa.string() else values


def _normalised(text: pa.Array, file: File) -> pa.Array:
    return text if file.verbatim else composed(text)


def _trimmed(text: pa.Array, file: File) -> pa.Array:
    text = text if file.verbatim else trimmed(text)
    return null_where(pc.equal(text, constant("")), text)


def _apply_nulls(text: pa.Array, file: File) -> pa.Array:
    if not file.nulls or text.type != pa.string():  # Conversion finds them by value.
        return text
    return null_where(pc.is_in(text, value_set=texts(file.nulls)), text)
