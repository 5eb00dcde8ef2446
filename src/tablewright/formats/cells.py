"""Cleans the cells of a CSV file or a sheet: drops padding, empty rows and empty columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import File
from tablewright.errors import DataError
from tablewright.formats.arrays import any_true, constant, null_where, texts
from tablewright.formats.objects import cell_field
from tablewright.formats.source import Piece, batch_of, place_by_number

Block = tuple[Sequence[pa.Array], Sequence[int]]
"""Columns of text, and the line number of each of their rows."""

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def cell_pieces(
    blocks: Iterable[Block], names: Sequence[str], file: File, label: str, unit: str
) -> Iterator[Piece]:
    """Yield cleaned pieces. The first has no rows, so that a header alone is matched too."""
    yield Piece(batch_of([(cell_field(name), texts([])) for name in names if name]), str)
    last = None
    for columns, numbers in blocks:
        arrays = [_trimmed(_normalised(column, file), file) for column in columns]
        kept = _filled_rows(arrays)
        if kept is not None:
            arrays = [array.take(kept) for array in arrays]
            numbers = [numbers[index] for index in kept.to_pylist()]
        if not numbers:
            continue
        # After dropping empty rows, since a row of markers such as NA is not empty.
        arrays = [_apply_nulls(array, file) for array in arrays]
        named = [
            (cell_field(name or f"column{position}"), array)
            for position, (name, array) in enumerate(zip(names, arrays, strict=True), 1)
            if name or array.null_count < len(array)
        ]
        last = Piece(batch_of(named), place_by_number(unit, numbers))
        yield last
    if last and file.skip_footer is None and _ends_in_total(last.batch):
        raise DataError(
            f"{label}: {last.place(last.batch.num_rows - 1)} looks like a row of totals. "
            "Set the option skip_footer to 1 to leave it out, or to 0 to read it as data."
        )


def clean_text(text: pa.Array, file: File) -> pa.Array:
    """Normalise accents and apply the option `nulls`, but keep spaces and empty strings."""
    return _apply_nulls(_normalised(text, file), file)


def _normalised(text: pa.Array, file: File) -> pa.Array:
    if file.verbatim or bytes(text.buffers()[2] or b"").isascii():
        return text
    distinct = text.dictionary_encode()
    return pc.utf8_normalize(distinct.dictionary, "NFC").take(distinct.indices)


def _trimmed(text: pa.Array, file: File) -> pa.Array:
    text = text if file.verbatim else pc.utf8_trim_whitespace(text)
    return null_where(pc.equal(text, constant("")), text)


def _apply_nulls(text: pa.Array, file: File) -> pa.Array:
    return null_where(pc.is_in(text, value_set=texts(file.nulls)), text) if file.nulls else text


def _filled_rows(arrays: Sequence[pa.Array]) -> pa.Array | None:
    """Return the positions of the rows that are not empty, or None if none is empty."""
    if not all(array.null_count for array in arrays):
        return None
    blank = reduce(pc.and_, (array.is_null() for array in arrays))
    return pc.indices_nonzero(pc.invert(blank)) if any_true(blank) else None


def _ends_in_total(batch: pa.RecordBatch) -> bool:
    """Return whether the last row, and no other, starts with a word like Total."""
    for column in batch.columns:
        if (cell := column[-1]).is_valid:
            alone = pc.sum(pc.equal(column, cell)).as_py() == 1
            return alone and batch.num_rows > 1 and bool(_TOTAL.fullmatch(cell.as_py()))
    return False
