"""Moves Arrow data into and out of PostgreSQL in bulk, as CSV through COPY."""

import io
import itertools
from collections.abc import Iterator, Mapping
from typing import IO, Any

import psycopg
import pyarrow as pa
from pyarrow import csv

from tablewright.engines.results import filling, new_spool
from tablewright.engines.rows import Rows
from tablewright.engines.types import arrow_schema, arrow_type
from tablewright.errors import DataError

_BLOCK_BYTES = 8 * 2**20


def copy_in(connection: psycopg.Connection[Any], table: str, rows: Rows) -> None:
    spelled = {
        position: _to_text(f"c{position}", type_name)
        for position, type_name in enumerate(rows.columns.values())
        if _travels_as_text(type_name)
    }
    options = csv.WriteOptions(include_header=False, batch_size=8_192)
    with connection.cursor().copy(f"copy {table} from stdin (format csv)".encode()) as copy:
        for batch in rows.batches():
            buffer = io.BytesIO()
            csv.write_csv(_converted(batch, spelled), buffer, options)
            copy.write(buffer.getbuffer())


def copy_out(
    connection: psycopg.Connection[Any], sql: str, columns: Mapping[str, str]
) -> pa.RecordBatchReader:
    types = {f"c{position}": type_name for position, type_name in enumerate(columns.values())}
    in_utc = connection.info.parameter_status("TimeZone") == "UTC"
    selected = ", ".join(_wire_form(name, type_name, in_utc) for name, type_name in types.items())
    statement = (
        f"copy (select {selected} from ({sql}) q ({', '.join(types)})) "
        "to stdout (format csv, header)"
    )
    spool = new_spool()
    longest = 0
    with filling(spool), connection.cursor().copy(statement.encode()) as copy:
        lines = iter(copy)
        while chunk := list(itertools.islice(lines, 4_096)):
            longest = max(longest, *map(len, chunk))
            spool.write(b"".join(chunk))
    schema = arrow_schema(columns)
    return pa.RecordBatchReader.from_batches(schema, _parsed(spool, types, schema, longest))


def _parsed(
    spool: IO[bytes], types: dict[str, str], schema: pa.Schema, longest: int
) -> Iterator[pa.RecordBatch]:
    parsed = {
        position: _from_text(name, type_name)
        for position, (name, type_name) in enumerate(types.items())
        if _travels_as_text(type_name)
    }
    block = max(_BLOCK_BYTES, 2 * longest)
    # Skip the header, which keeps a BOM in the first cell from being dropped.
    read = csv.ReadOptions(column_names=[*types], skip_rows=1, block_size=block, use_threads=False)
    parse = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    convert = csv.ConvertOptions(
        column_types={
            name: pa.string() if _travels_as_text(type_name) else arrow_type(type_name)
            for name, type_name in types.items()
        },
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
        true_values=["t"],
        false_values=["f"],
    )
    with spool:
        spool.seek(0)
        spool.readline()
        if not spool.read(1):
            return
        spool.seek(0)
        try:
            for batch in csv.open_csv(spool, read, parse, convert):
                yield _converted(batch, parsed).rename_columns(schema.names).cast(schema)
            return
        except pa.ArrowInvalid:
            pass
    raise DataError(
        "The result holds a value that Arrow cannot: a date outside the years 1 to 9999, "
        "or a number with more digits than its type."
    )


def _travels_as_text(type_name: str) -> bool:
    """Arrow's CSV code cannot read or write these types, so DuckDB converts them to text."""
    return type_name in ("blob", "interval") or type_name.endswith("[]")


def _to_text(value: str, type_name: str) -> str:
    if type_name.endswith("[]"):
        text = _to_text("item", type_name[:-2])
        quoted = f"""'"' || replace(replace({text}, '\\', '\\\\'), '"', '\\"') || '"'"""
        items = f"list_transform({value}, lambda item: coalesce({quoted}, 'NULL'))"
        return f"'{{' || array_to_string({items}, ',') || '}}'"
    return f"'\\x' || hex({value})" if type_name == "blob" else f"cast({value} as text)"


def _wire_form(value: str, type_name: str, in_utc: bool) -> str:
    if type_name == "timestamptz" and not in_utc:
        # Arrow cannot read the offsets with seconds that zones had long ago.
        return f"({value} at time zone 'UTC') || '+00'"
    return f"to_json(cast({value} as text[]))" if type_name.endswith("[]") else value


def _from_text(value: str, type_name: str) -> str:
    if type_name.endswith("[]"):
        items = f"""from_json({value}, '["varchar"]')"""
        return f"list_transform({items}, lambda item: {_from_text('item', type_name[:-2])})"
    if type_name == "interval":
        value = f"replace({value}, '+', '')"
    return f"unhex({value}[3:])" if type_name == "blob" else f"cast({value} as {type_name})"


def _converted(batch: pa.RecordBatch, expressions: dict[int, str]) -> pa.RecordBatch:
    if not expressions or not batch.num_rows:
        return batch
    from tablewright.engines.scratch import scratch

    source = pa.table({f"c{position}": batch.column(position) for position in expressions})
    result = scratch().connection.from_arrow(source).project(", ".join(expressions.values()))
    for position, column in zip(expressions, result.to_arrow_table().columns, strict=True):
        batch = batch.set_column(position, batch.schema.names[position], column.combine_chunks())
    return batch
