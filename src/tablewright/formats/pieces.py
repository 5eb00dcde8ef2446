"""What every reader produces: pieces of rows as they came, which know where they came from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tablewright.declarations.files import File


@dataclass(frozen=True)
class Piece:
    """Rows before matching and conversion. `place` names the line or row at a position."""

    batch: pa.RecordBatch
    place: Callable[[int], str]


@dataclass(frozen=True)
class Source:
    """One file, frame or iterator."""

    label: str
    pieces: Callable[[], Iterator[Piece]]
    file: File | None = None
    once: bool = False
    """Its pieces can be read only one time."""
    resident: bool = False
    """Its rows are in memory already, so spooling them would save nothing."""
    sparse: bool = False
    """A piece may lack columns that other pieces have."""
    delimiter: str | None = None


def piece_rows(width: int) -> int:
    """How many rows of this many columns make a piece."""
    return max(500, min(131_072, 2_000_000 // max(width, 1)))


def batch_of(columns: Sequence[tuple[pa.Field, pa.Array]]) -> pa.RecordBatch:
    schema = pa.schema([field for field, _ in columns])
    return pa.RecordBatch.from_arrays([array for _, array in columns], schema=schema)


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return batch_of([(field, pa.nulls(0, field.type)) for field in schema])


def numbered(batches: Iterator[pa.RecordBatch]) -> Iterator[Piece]:
    """Batches as pieces of bounded size, with their rows counted from 1."""
    first = 1
    for batch in batches:
        size = piece_rows(batch.num_columns)
        for start in range(0, max(batch.num_rows, 1), size):
            yield Piece(batch.slice(start, size), _counting_from(first + start))
        first += batch.num_rows


def read_ahead(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """The same pieces, each read on another thread while the one before it is converted."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, pieces, None)
        while piece := coming.result():
            coming = reader.submit(next, pieces, None)
            yield piece


def _counting_from(first: int) -> Callable[[int], str]:
    return lambda index: f"row {first + index}"
