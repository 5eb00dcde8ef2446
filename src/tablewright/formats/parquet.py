"""Reads Parquet files, or passes them straight to the engine if they need no conversion."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.declarations.files import File
from tablewright.declarations.types import widens
from tablewright.engines.rows import Rows
from tablewright.engines.types import column_type
from tablewright.errors import DataError, QueryError, SchemaError
from tablewright.formats.arrow import holds_periods, saved_frame
from tablewright.formats.matching import Matcher
from tablewright.formats.pandas_index import named_levels, named_range
from tablewright.formats.source import Piece, Source, no_rows, numbered, piece_rows

_UNREADABLE = (pa.ArrowException, OSError, UnicodeError)


def parquet_source(file: File, matcher: Matcher) -> Source:
    def pieces() -> Iterator[Piece]:
        return numbered(saved_frame(parquet_batches(file.path, str(file)), str(file), matcher))

    return Source(str(file), pieces, file)


def parquet_batches(path: Path, label: str) -> Iterator[pa.RecordBatch]:
    try:
        with _open(path) as parquet:
            schema = parquet.schema_arrow
            yield no_rows(schema).replace_schema_metadata(schema.metadata)
            count = 0
            for batch in parquet.iter_batches(piece_rows(len(schema))):
                batch.validate(full=True)  # Arrow does not check that text is UTF-8.
                count += batch.num_rows
                yield batch
            if count != parquet.metadata.num_rows:
                raise pa.ArrowInvalid
    except _UNREADABLE:
        raise DataError(f"{label} is not a Parquet file, or is damaged or cut short.") from None


def rows_in_place(paths: Sequence[Path], matcher: Matcher) -> Rows | None:
    """Return the files as rows, reading only their footers. None if they need conversion."""
    schema, count = None, 0
    for path in paths:
        try:
            with _open(path) as parquet:
                own, count = parquet.schema_arrow, count + parquet.metadata.num_rows
        except _UNREADABLE:
            return None  # A folder, or a file whose reader will say what is wrong.
        schema = schema or own
        if own != schema or named_range(own) or named_levels(own) != own:
            return None
    if not schema:
        return None
    columns = dict(matcher.known)
    positions = matcher.match(schema.names, str(paths[0]))
    if matcher.optional.keys() - positions.keys():
        return None
    for name, position in positions.items():
        field = schema.field(position)
        if field.name != name or not _is_portable(field.type) or holds_periods(field):
            return None
        try:
            found = column_type(field)
        except SchemaError:
            return None
        if not widens(found, columns.setdefault(name, found)):
            return None
    return Rows(columns, count, tuple(path.absolute() for path in paths))


@contextmanager
def naming_damage(files: Sequence[File]) -> Iterator[None]:
    """If an engine fails on files that it reads in place, say which is damaged, if one is."""
    try:
        yield
    except (QueryError, *_UNREADABLE):
        for file in files:
            deque(parquet_batches(file.path, str(file)), 0)
        raise


def _is_portable(arrow: pa.DataType) -> bool:
    """Return whether Arrow and every engine read this type alike, and without loss."""
    if hasattr(arrow, "value_type"):
        return _is_portable(arrow.value_type)
    return not (
        getattr(arrow, "unit", None) == "ns"
        or pa.types.is_duration(arrow)
        or isinstance(arrow, pa.BaseExtensionType)
        or arrow in (pa.float16(), pa.date64())
    )


def _open(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(
        path, pre_buffer=False, buffer_size=2**16, page_checksum_verification=True
    )
