"""Makes columns of the index that pandas saves with a frame, in Arrow and Parquet."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import pyarrow as pa

_UNNAMED = re.compile(r"__index_level_(\d+)__")


def level_name(level: int) -> str:
    """Return the name of the column that holds an unnamed level of an index."""
    return f"level_{level}" if level else "index"


def named_levels(schema: pa.Schema) -> pa.Schema:
    """Name each unnamed level that holds labels. One of integers only numbers the rows."""
    for position, field in enumerate(schema):
        match = _UNNAMED.fullmatch(field.name)
        if match and not pa.types.is_integer(field.type) and field.type != pa.null():
            schema = schema.set(position, field.with_name(level_name(int(match[1]))))
    return schema


def named_range(schema: pa.Schema) -> tuple[str, range] | None:
    """Return a named index of evenly spaced integers, of which pandas saves only the bounds."""
    with suppress(ValueError, TypeError, KeyError):
        [index] = schema.pandas_metadata["index_columns"]
        if index["name"] is not None and index["name"] not in schema.names:
            return str(index["name"]), range(index["start"], index["stop"], index["step"])
    return None


def with_named_levels(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        schema = named_levels(batch.schema)
        same = schema.names == batch.schema.names
        yield batch if same else pa.RecordBatch.from_arrays(batch.columns, schema=schema)
