"""Rows that are ready for an engine to load."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from tablewright.declarations.labels import Labels
from tablewright.engines.types import arrow_schema


@dataclass(frozen=True)
class Rows:
    """Checked rows, in memory or in Parquet files, that can be read any number of times.

    `data` has every one of `columns` under exactly that name, in a type that casts to the
    column's without loss. Files may hold further columns, and all have one schema.
    `labels` has each distinct set of labels that a source gave a column, with the column's name.
    """

    columns: dict[str, str]
    count: int
    data: pa.Table | tuple[Path, ...]
    labels: tuple[tuple[str, Labels], ...] = ()

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in bounded pieces, in the columns' own Arrow types."""
        schema = arrow_schema(self.columns)
        size = max(1_000, min(65_536, 4_000_000 // max(len(schema), 1)))
        if not isinstance(self.data, tuple):
            for batch in self.data.select(schema.names).to_batches(size):
                yield batch.cast(schema)
            return
        import pyarrow.parquet as pq

        for path in self.data:
            with pq.ParquetFile(path, pre_buffer=False) as file:
                for batch in file.iter_batches(size, columns=schema.names):
                    yield batch.select(schema.names).cast(schema)
