"""What every reader returns: a `Source`, which yields its unconverted rows in `Piece`s."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tablewright.declarations.files import File


@dataclass(frozen=True)
class Piece:
    """A batch of unconverted rows. `place` gives a row's location for messages, as "line 7"."""

    batch: pa.RecordBatch
    place: Callable[[int], str]


@dataclass(frozen=True)
class Source:
    """One file, frame or iterator.

    `once`: its pieces can be read only one time. `resident`: its rows are already in memory, so
    spilling them would save nothing. `sparse`: a piece may lack columns that others have.
    """

    label: str
    pieces: Callable[[], Iterator[Piece]]
    file: File | None = None
    once: bool = False
    resident: bool = False
    sparse: bool = False
    delimiter: str | None = None


def piece_rows(width: int) -> int:
    """Return the number of rows in a piece with this many columns."""
    return max(500, min(131_072, 2_000_000 // max(width, 1)))


def batch_of(columns: Sequence[tuple[pa.Field, pa.Array]]) -> pa.RecordBatch:
    schema = pa.schema([field for field, _ in columns])
    return pa.RecordBatch.from_arrays([array for _, array in columns], schema=schema)


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return batch_of([(field, pa.nulls(0, field.type)) for field in schema])


def numbered(batches: Iterator[pa.RecordBatch]) -> Iterator[Piece]:
    """Cut batches into pieces of bounded size, numbering their rows from 1."""
    first = 1
    for batch in batches:
        size = piece_rows(batch.num_columns)
        for start in range(0, max(batch.num_rows, 1), size):
            numbers = range(first + start, first + start + size)
            yield Piece(batch.slice(start, size), place_by_number("row", numbers))
        first += batch.num_rows


def place_by_number(unit: str, numbers: Sequence[int]) -> Callable[[int], str]:
    return lambda index: f"{unit} {numbers[index]}"
