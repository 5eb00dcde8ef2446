"""Reads Arrow IPC files and streams, and has what reading them shares with Parquet."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from tablewright.declarations.files import File
from tablewright.errors import DataError
from tablewright.formats.arrays import integers
from tablewright.formats.matching import Matcher
from tablewright.formats.pandas_index import named_levels, named_range, with_named_levels
from tablewright.formats.source import Source, no_rows, numbered


def arrow_source(file: File, matcher: Matcher) -> Source:
    return Source(
        str(file), lambda: numbered(saved_frame(_batches(file), str(file), matcher)), file
    )


def saved_frame(
    batches: Iterator[pa.RecordBatch], label: str, matcher: Matcher
) -> Iterator[pa.RecordBatch]:
    """Yield a file's batches, the first of them empty, with its pandas index as columns."""
    first = next(batches)
    for field in named_levels(first.schema):
        if holds_periods(field) and matcher.reads(field.name):
            raise DataError(
                f"{label}: column {field.name!r} holds pandas periods, saved as numbers. "
                "Save it with .astype(str), or with .dt.to_timestamp()."
            )
    batches = with_named_levels(chain([first], batches))
    if not (index := named_range(first.schema)) or not matcher.reads(index[0]):
        yield from batches
        return
    (name, numbers), done = index, 0
    for batch in batches:
        start, done = done, done + batch.num_rows
        if len(values := numbers[start:done]) == batch.num_rows:
            yield batch.add_column(0, name, integers(values))
    if done != len(numbers):
        raise DataError(
            f"{label}: pandas saved only the bounds of the index {name!r}, and they do not fit "
            'these rows. Save the frame after reset_index(), or set extra to "ignore".'
        )


def holds_periods(field: pa.Field) -> bool:
    """Return whether it does. Arrow knows the type only once pandas has been used."""
    names = getattr(field.type, "extension_name", ""), *(field.metadata or {}).values()
    return "pandas.period" in names or b"pandas.period" in names


def _batches(file: File) -> Iterator[pa.RecordBatch]:
    try:
        with pa.OSFile(str(file.path)) as stream:
            for batch in _unchecked(stream, file):
                batch.validate(full=True)  # Arrow trusts a file's offsets, and crashes on bad ones.
                batch.schema.names  # noqa: B018 (raises if they are not UTF-8)
                yield batch
    except (pa.ArrowException, OSError, UnicodeError):
        raise DataError(f"{file} is not an Arrow file, or is damaged or cut short.") from None


def _unchecked(stream: Any, file: File) -> Iterator[pa.RecordBatch]:
    start = stream.read_at(6, 0)
    stream.seek(0)
    if start.startswith(b"FEA1"):
        raise DataError(f"{file} is of Feather's retired version 1. Save it as version 2.")
    is_stream = start != b"ARROW1"
    reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(stream)
    yield no_rows(reader.schema).replace_schema_metadata(reader.schema.metadata)
    if not is_stream:
        yield from map(reader.get_batch, range(reader.num_record_batches))
        return
    end = stream.tell()
    for batch in reader:
        end = stream.tell()
        yield batch
    # A stream that is cut between two batches reads without an error.
    if stream.tell() != stream.size() or stream.tell() == end:
        raise DataError(
            f"{file} is cut short, or holds more than one Arrow stream. Was its writer closed?"
        )
