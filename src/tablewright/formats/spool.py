"""The staging buffer: holds Arrow rows in memory, and spills them to private Parquet files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from tablewright.engines.rows import Rows
from tablewright.engines.temporary import TemporaryFolder, temporary_folder_errors
from tablewright.engines.types import arrow_schema
from tablewright.formats.source import Piece, Source, piece_rows

MEMORY_BYTES = 128 * 2**20
_ROW_GROUP_BYTES = 16 * 2**20
_ROW_GROUP_ROWS = 122_880
# Parquet has no type for Arrow's intervals, so they are stored as bytes.
_INTERVAL, _INTERVAL_BYTES = pa.month_day_nano_interval(), pa.binary(16)
_STORED_AS = {_INTERVAL: _INTERVAL_BYTES, pa.list_(_INTERVAL): pa.list_(_INTERVAL_BYTES)}


class Spool:
    """A buffer of rows, and the files in `folder` that it spilled to. Subclasses say when to spill.

    `files` has each file's columns, which differ from `columns` if those were widened since.
    """

    folder: Path
    parquet_options: ClassVar[Mapping[str, object]] = {}

    def __init__(self, columns: dict[str, str]) -> None:
        self.columns, self.count = columns, 0
        self.buffer: list[pa.Table] = []
        self.buffered_bytes = 0
        self.files: dict[Path, dict[str, str]] = {}
        self._writer: Any = None

    def append(self, table: pa.Table, size: int) -> None:
        self.buffer.append(table)
        self.buffered_bytes += size
        self.count += table.num_rows

    def merge_buffer(self) -> pa.Table:
        if not self.buffer:
            return pa.Table.from_batches([], arrow_schema(self.columns))
        return pa.concat_tables(self.buffer)

    def spill(self) -> None:
        """Move the buffer to the end of the open file, or to a new one."""
        if not self.buffer:
            return
        table = self.merge_buffer()
        self.buffer, self.buffered_bytes = [], 0
        if self._writer is None:
            path = new_file(self.folder)
            self._writer = _open_writer(path, self.columns, **self.parquet_options)
            self.files[path] = self.columns
        _write_table(self._writer, table)

    def flush(self) -> None:
        """Spill, and close the file."""
        try:
            self.spill()
        finally:
            writer, self._writer = self._writer, None
            if writer is not None:
                writer.close()

    def rows(self) -> Rows:
        """Return all the rows, for an engine to load."""
        if not self.files:
            self.buffer = [self.merge_buffer()]
            return Rows(self.columns, self.count, self.buffer[0])
        self.flush()
        return Rows(self.columns, self.count, tuple(self.files))


class TemporarySpool(Spool):
    """The spool of one read. It spills to one file in a temporary folder, until it is closed."""

    # The file is read back at once, so packing it would only take time.
    parquet_options: ClassVar = {"write_statistics": False, "compression": "none"}
    _remembered_bytes = 0

    @cached_property
    def _temporary(self) -> TemporaryFolder:
        return TemporaryFolder()

    @property
    def folder(self) -> Path:  # type: ignore[override]
        return self._temporary.path

    def add(self, batch: pa.RecordBatch, *, resident: bool) -> None:
        """Add a batch. A `resident` one is in memory anyway, so its size does not count."""
        self.append(pa.Table.from_batches([batch]), 0 if resident else batch.nbytes)
        limit = _ROW_GROUP_BYTES if self.files else MEMORY_BYTES
        if self.buffered_bytes > limit and fits_parquet(self.columns):
            with temporary_folder_errors():
                self.spill()

    @temporary_folder_errors()
    def rows(self) -> Rows:
        return super().rows()

    def repeatable(self, source: Source) -> Source:
        """Return a source that is cheap to read again. A one-time source is read to its end."""
        if not source.once:
            return self._remembering(source) if source.file else source
        saved: list[tuple[pa.RecordBatch | Path, Callable[[int], str]]] = []
        size = 0
        for piece in source.pieces():
            size += 0 if source.resident else piece.batch.nbytes
            batch = piece.batch if size < MEMORY_BYTES else self._save(piece.batch)
            saved.append((batch, piece.place))

        def pieces() -> Iterator[Piece]:
            for batch, place in saved:
                if isinstance(batch, Path):
                    with pa.OSFile(str(batch)) as file:
                        batch = pa.ipc.open_stream(file).read_next_batch()
                yield Piece(batch, place)

        return replace(source, pieces=pieces, once=False)

    def close(self) -> None:
        self.buffer = []
        with suppress(OSError):
            self.flush()
        if "_temporary" in vars(self):
            self._temporary.cleanup()

    def _remembering(self, source: Source) -> Source:
        """Keep a file's pieces from its first whole reading, while they fit in memory."""
        kept: list[Piece] = []

        def first_reading() -> Iterator[Piece]:
            found = []
            for piece in source.pieces():
                self._remembered_bytes += piece.batch.get_total_buffer_size()
                found.append(piece)
                if self._remembered_bytes > MEMORY_BYTES:
                    found.clear()
                yield piece
            kept[:] = found

        return replace(source, pieces=lambda: iter(kept) if kept else first_reading())

    @temporary_folder_errors()
    def _save(self, batch: pa.RecordBatch) -> Path:
        """Write an unconverted batch as Arrow, since Parquet may lack its types."""
        path = new_file(self.folder).with_suffix(".arrows")
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, batch.schema) as writer:
            writer.write_batch(batch)
        return path


def fits_parquet(columns: Mapping[str, str]) -> bool:
    """Return whether an engine can read these columns straight from a spilled file."""
    return not _STORED_AS.keys() & set(arrow_schema(columns).types)


def new_file(folder: Path) -> Path:
    return folder / f"{os.urandom(12).hex()}.parquet"


def write_file(
    path: Path,
    tables: Iterable[pa.Table],
    columns: Mapping[str, str],
    footer: dict[bytes, str] | None = None,
) -> Path:
    """Write rows as one whole spill file, for `read_file`."""
    with _open_writer(path, columns) as writer:
        for table in tables:
            _write_table(writer, table)
        if footer:
            writer.add_key_value_metadata(footer)
    return path


def read_file(path: Path, columns: Mapping[str, str]) -> Iterator[pa.Table]:
    """Yield these columns of a spill file, in tables of bounded size."""
    import pyarrow.parquet as pq

    schema = arrow_schema(columns)
    with pq.ParquetFile(path, pre_buffer=False) as file:
        for batch in file.iter_batches(piece_rows(len(columns)), columns=schema.names):
            yield _viewed(pa.Table.from_batches([batch]).cast(_storable(schema)), schema)


def _open_writer(path: Path, columns: Mapping[str, str], **options: object) -> Any:
    import pyarrow.parquet as pq

    # Only the owner may read the folders. `parents=True` would give the upper ones default access.
    for folder in reversed([parent for parent in path.parents if not parent.exists()]):
        folder.mkdir(mode=0o700, exist_ok=True)
    stored = _storable(arrow_schema(columns))
    return pq.ParquetWriter(path, stored, use_dictionary=False, **options)


def _write_table(writer: Any, table: pa.Table) -> None:
    writer.write_table(_viewed(table, writer.schema), row_group_size=_ROW_GROUP_ROWS)


def _storable(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, _STORED_AS.get(field.type, field.type)) for field in schema])


def _viewed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Reinterpret intervals as bytes, or bytes as intervals, without copying."""
    if table.schema == schema:
        return table
    columns = [
        pa.chunked_array([chunk.view(field.type) for chunk in table[field.name].chunks], field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)
