"""Reads a folder of Parquet files as one table. A subfolder such as `year=2026` fills a column."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from tablewright.declarations.files import File
from tablewright.engines.types import column_type
from tablewright.errors import DataError
from tablewright.formats.arrays import texts
from tablewright.formats.arrow import saved_frame
from tablewright.formats.cells import clean_text
from tablewright.formats.conversion import convert
from tablewright.formats.matching import Matcher
from tablewright.formats.notation import BadValue, Notation
from tablewright.formats.objects import cell_field
from tablewright.formats.parquet import parquet_batches
from tablewright.formats.source import Piece, Source, numbered

_NULL = "__HIVE_DEFAULT_PARTITION__"


def parquet_folder_source(folder: File, matcher: Matcher) -> Source:
    if (folder.path / "_delta_log").exists():
        raise DataError(
            f"{folder} is a Delta table, whose files include deleted rows. Read it with tw.delta."
        )
    paths = sorted(_data_files(folder.path))
    if not paths:
        raise DataError(f"The folder {folder} holds no Parquet file. Did its export fail?")

    def pieces() -> Iterator[Piece]:
        for path in paths:
            inside = path.relative_to(folder.path)
            batches = saved_frame(parquet_batches(path, str(path)), str(path), matcher)
            for name, value in _partition(inside):
                cell = clean_text(texts([value]), folder)
                batches = map(partial(_with_column, name, cell, path), batches)
            for piece in numbered(batches):
                yield Piece(piece.batch, partial(_place, inside, piece))

    return Source(str(folder), pieces, folder)


def _data_files(folder: Path) -> Iterator[Path]:
    """Yield every file, whatever its suffix, but for writers' own, such as `_SUCCESS`."""
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise DataError(f"The folder {folder} cannot be read: {error.strerror}.") from None
    for entry in entries:
        path = Path(entry.path)
        if entry.name.startswith((".", "_")) and not ("=" in entry.name and path.is_dir()):
            continue
        yield from _data_files(path) if path.is_dir() else [path]


def _partition(inside: Path) -> Iterator[tuple[str, str | None]]:
    for part in inside.parent.parts:
        name, is_partition, value = part.partition("=")
        if is_partition:
            try:
                value = unquote(value.encode(), errors="strict")
                yield unquote(name.encode(), errors="strict"), None if value == _NULL else value
            except UnicodeError:
                raise DataError(f"The name of the folder {part!a} is not UTF-8 text.") from None


def _with_column(name: str, cell: pa.Array, path: Path, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Add the value as a CSV file's cell would be, so that 007 stays as it is."""
    if name not in batch.schema.names:
        return batch.append_column(cell_field(name), pa.repeat(cell[0], batch.num_rows))
    # Polars keeps the column in the files too.
    type_name = column_type(batch.schema.field(batch.schema.names.index(name)))
    try:
        named = convert(cell, type_name, Notation(zero_padded=True, tz="UTC"))
        own = convert(batch.column(batch.schema.names.index(name)), type_name).unique()
        agree = not len(own) or own.equals(named)
    except BadValue:
        agree = False
    if not agree:
        raise DataError(f"{path}: column {name!r} differs from the name of its folder.")
    return batch


def _place(inside: Path, piece: Piece, index: int) -> str:
    return f"{inside}, {piece.place(index)}"
