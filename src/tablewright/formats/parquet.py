"""Reads Parquet files, or passes them straight to the engine if they need no conversion."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.declarations.files import File
from tablewright.declarations.types import widens
from tablewright.engines.rows import Rows
from tablewright.engines.types import column_type
from tablewright.errors import DataError, SchemaError
from tablewright.formats.matching import Matcher
from tablewright.formats.source import Source, no_rows, numbered, piece_rows


def parquet_source(file: File) -> Source:
    def batches() -> Iterator[pa.RecordBatch]:
        with _open(file.path) as parquet:
            schema = parquet.schema_arrow
            yield no_rows(schema)
            yield from parquet.iter_batches(piece_rows(len(schema)))

    return Source(str(file.path), lambda: numbered(batches()))


def rows_in_place(paths: Sequence[Path], matcher: Matcher) -> Rows | None:
    """Return the files as rows, reading only their footers. None if they need conversion."""
    schema, count = None, 0
    for path in paths:
        with _open(path) as parquet:
            if schema is None:
                schema = parquet.schema_arrow
            elif parquet.schema_arrow != schema:
                return None
            count += parquet.metadata.num_rows
    if not schema:
        return None
    columns = dict(matcher.known)
    positions = matcher.match(schema.names, str(paths[0]))
    if matcher.optional.keys() - positions.keys():
        return None
    for name, position in positions.items():
        field = schema.field(position)
        if field.name != name or not _is_portable(field.type):
            return None
        try:
            found = column_type(field)
        except SchemaError:
            return None
        if not widens(found, columns.setdefault(name, found)):
            return None
    return Rows(columns, count, tuple(path.absolute() for path in paths))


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


@contextmanager
def _open(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as parquet:
            yield parquet
    except (pa.ArrowException, OSError):
        raise DataError(f"{path} is not a Parquet file, or is damaged or cut short.") from None
