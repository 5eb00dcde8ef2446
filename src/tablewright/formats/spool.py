"""Rows kept for later: in memory while they are few, then in private temporary files."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from tablewright.engines.rows import Rows
from tablewright.engines.types import arrow_schema
from tablewright.errors import StoreError
from tablewright.formats.pieces import Piece, Source

MEMORY_BYTES = 128 * 2**20
_ROW_GROUP_BYTES = 16 * 2**20


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Rows could not be kept in {tempfile.gettempdir()}: "
            f"{os.strerror(error.errno or errno.EIO)}. "
            "Make room there, or set TMPDIR to another folder."
        ) from None


class Spool:
    """Collects converted batches. Closing it removes its files."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._files = 0
        self._batches: list[pa.RecordBatch] = []
        self._bytes = 0
        self.count = 0
        self._writer: Any = None

    def add(self, batch: pa.RecordBatch, *, resident: bool) -> None:
        self._batches.append(batch)
        self.count += batch.num_rows
        if resident or pa.month_day_nano_interval() in batch.schema.types:  # Not in Parquet.
            return
        self._bytes += batch.nbytes
        if self._bytes > (_ROW_GROUP_BYTES if self._writer else MEMORY_BYTES):
            self._flush()

    @_needing_room()
    def rows(self, columns: dict[str, str]) -> Rows:
        if self._writer is None:
            table = pa.Table.from_batches(self._batches, arrow_schema(columns))
            return Rows(columns, self.count, table)
        self._flush()
        self._writer.close()
        return Rows(columns, self.count, (Path(self._writer.where),))

    def repeatable(self, source: Source) -> Source:
        """Read a one-time source to its end, and return one that gives its pieces again."""
        kept: list[tuple[pa.RecordBatch | Path, Callable[[int], str]]] = []
        size = 0
        for piece in source.pieces():
            size += 0 if source.resident else piece.batch.nbytes
            kept.append(
                (piece.batch if size < MEMORY_BYTES else self._save(piece.batch), piece.place)
            )

        def pieces() -> Iterator[Piece]:
            for batch, place in kept:
                yield Piece(_load(batch) if isinstance(batch, Path) else batch, place)

        return replace(source, pieces=pieces, once=False)

    def close(self) -> None:
        if self._writer is not None:
            with suppress(OSError):
                self._writer.close()
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    @_needing_room()
    def _flush(self) -> None:
        import pyarrow.parquet as pq

        if not self._batches:
            return
        table = pa.Table.from_batches(self._batches)
        if self._writer is None:
            self._writer = pq.ParquetWriter(
                str(self._new_path(".parquet")),
                table.schema,
                use_dictionary=False,
                write_statistics=False,
            )
        self._writer.write_table(table, row_group_size=122_880)
        self._batches, self._bytes = [], 0

    @_needing_room()
    def _save(self, batch: pa.RecordBatch) -> Path:
        path = self._new_path(".arrows")
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, batch.schema) as writer:
            writer.write_batch(batch)
        return path

    def _new_path(self, suffix: str) -> Path:
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="tablewright-"))
        self._files += 1
        return self._folder / f"{self._files}{suffix}"


def _load(path: Path) -> pa.RecordBatch:
    with pa.OSFile(str(path)) as file:
        return pa.ipc.open_stream(file).read_next_batch()
