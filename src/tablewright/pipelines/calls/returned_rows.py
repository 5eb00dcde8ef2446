"""The rows that one call returned for one table, and the checks that they must pass."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tablewright.declarations.names import fold, table_name
from tablewright.declarations.publishing import TableTarget
from tablewright.engines.rows import Rows
from tablewright.engines.types import arrow_schema
from tablewright.errors import DataError, PipelineError, SchemaError
from tablewright.formats.conversion import to_type
from tablewright.formats.pieces import piece_rows
from tablewright.formats.sources import read_rows

MEMORY_BYTES = 8 * 2**20
_SMALL_FILE_BYTES = 2**20
SMALL_FILE_ROWS = 20_000
_ROW_GROUP_ROWS = 122_880
# Parquet has no type for Arrow's intervals, so their bytes are staged.
_INTERVAL, _INTERVAL_BYTES = pa.month_day_nano_interval(), pa.binary(16)
_STORED_AS = {_INTERVAL: _INTERVAL_BYTES, pa.list_(_INTERVAL): pa.list_(_INTERVAL_BYTES)}


class Shape(NamedTuple):
    """What is known of a table before any row arrives.

    `spill` is a folder for large results; None where the worker's disk is not the coordinator's.
    """

    table: str
    columns: dict[str, str]
    extra: str
    private: bool
    spill: Path | None


class Piece(NamedTuple):
    """Rows in memory or in a staged file. `untyped` are inferred columns that hold no value."""

    columns: dict[str, str]
    rows: int
    data: pa.Table | Path
    untyped: frozenset[str] = frozenset()

    @property
    def size(self) -> int:
        return self.data.stat().st_size if isinstance(self.data, Path) else int(self.data.nbytes)

    def tables(self, columns: Iterable[str] | None = None) -> Iterator[pa.Table]:
        """The rows in bounded parts."""
        wanted = self.columns if columns is None else {name: self.columns[name] for name in columns}
        if isinstance(self.data, Path):
            schema = arrow_schema(wanted)
            with pq.ParquetFile(self.data, pre_buffer=False) as file:
                for batch in file.iter_batches(piece_rows(len(wanted)), columns=schema.names):
                    stored = pa.Table.from_batches([batch]).cast(_storable(schema))
                    yield _viewed(stored, schema)
        else:
            yield self.data if columns is None else self.data.select(list(wanted))


def returned_pieces(value: Any, shapes: Sequence[Shape], by_name: bool) -> list[Piece]:
    """One piece for each table, from what a pipeline's function returned."""
    if not by_name or (len(shapes) == 1 and not isinstance(value, Mapping)):
        return [_piece(value, shapes[0])]
    wanted = [fold(shape.table) for shape in shapes]
    named = isinstance(value, Mapping) and {fold(table_name(key)): value[key] for key in value}
    if not named or sorted(named) != sorted(wanted):
        raise PipelineError(
            "With a list in writes=, the function returns a dict of rows by table name, with "
            f"exactly these keys: {', '.join(shape.table for shape in shapes)}."
        )
    return [_piece(named[name], shape) for name, shape in zip(wanted, shapes, strict=True)]


def _piece(value: Any, shape: Shape) -> Piece:
    if value is None:
        raise PipelineError(
            f"The function returned None for the table {shape.table!r}. Return rows (an empty "
            "list or frame if there are none), or raise tw.Skip to leave its scope as it is."
        )
    with read_rows(
        value, columns=shape.columns, extra=shape.extra, table=shape.table, private=shape.private
    ) as rows:
        untyped = set(rows.columns.keys() - shape.columns.keys())
        schema = arrow_schema(rows.columns)

        def tables() -> Iterator[pa.Table]:
            ready = isinstance(rows.data, pa.Table) and rows.data.schema == schema
            batches = (pa.Table.from_batches([batch]) for batch in rows.batches())
            parts: Iterable[pa.Table] = [rows.data] if ready else batches
            for part in parts:
                untyped.difference_update([n for n in untyped if part[n].null_count < len(part)])
                yield part

        if shape.spill is None or _is_small(rows):
            # The copy also guards against a frame that the next plan changes in place.
            data = _copied(tables(), schema)
        else:
            data = write_file(new_file(shape.spill), tables(), schema)
        return Piece(rows.columns, rows.count, data, frozenset(untyped))


def _is_small(rows: Rows) -> bool:
    if not isinstance(rows.data, tuple):
        return bool(rows.data.nbytes < MEMORY_BYTES)
    # A compressed file's size alone says little about that of its rows.
    size = sum(path.stat().st_size for path in rows.data)
    return size < _SMALL_FILE_BYTES and rows.count <= SMALL_FILE_ROWS


def _copied(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for table in tables:
            writer.write_table(table)
    return pa.ipc.open_stream(sink.getvalue()).read_all()


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """`table` with the schema's columns, order and types. A value that would change is refused."""
    by_name = {fold(name): table[name] for name in table.column_names}
    columns = []
    for field in schema:
        column = by_name[fold(field.name)]
        try:
            if column.null_count == len(column):
                column = pa.nulls(len(column), field.type)
            columns.append(column.cast(field.type))
        except pa.ArrowException:
            raise SchemaError(
                f"Column {field.name!r} has values of the type {column.type} that another plan's "
                f"type, {field.type}, cannot hold. Declare the table's columns."
            ) from None
    return pa.Table.from_arrays(columns, schema=schema)


def new_file(folder: Path) -> Path:
    return folder / f"{os.urandom(12).hex()}.parquet"


def write_file(
    path: Path,
    tables: Iterable[pa.Table],
    schema: pa.Schema,
    footer: dict[bytes, str] | None = None,
) -> Path:
    """Stage rows as Parquet, in folders that only their owner can read."""
    # Each level is made by itself, as `parents=True` would give the upper ones default access.
    for folder in reversed([parent for parent in path.parents if not parent.exists()]):
        folder.mkdir(mode=0o700, exist_ok=True)
    stored = _storable(schema)
    with pq.ParquetWriter(path, stored, use_dictionary=False) as writer:
        for table in tables:
            writer.write_table(_viewed(table, stored), row_group_size=_ROW_GROUP_ROWS)
        if footer:
            writer.add_key_value_metadata(footer)
    return path


def fits_parquet(columns: Mapping[str, str]) -> bool:
    """Whether an engine can read these columns straight from a staged file."""
    return not _STORED_AS.keys() & set(arrow_schema(columns).types)


def _storable(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, _STORED_AS.get(field.type, field.type)) for field in schema])


def _viewed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    columns = [
        pa.chunked_array([chunk.view(field.type) for chunk in table[field.name].chunks], field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def typed(values: list[Any], column: str, type_name: str) -> pa.Array:
    """Plans' arguments as values of a column, by the rules that hold for rows."""
    return to_type(values, type_name, what=f"For the {type_name} column {column!r}, the value")


def check_plan(target: TableTarget, pieces: list[Piece], arguments: Mapping[str, Any]) -> None:
    """Refuse rows outside the plan's scope, and a plan with rows that lacks an expected value."""
    filled = [piece for piece in pieces if piece.rows]
    for piece in filled:
        for argument in target.scope:
            column = _column(piece, argument, "scope", target.name)
            if outside := _count_outside(piece, column, arguments[argument]):
                raise DataError(
                    f"{outside:,} of the plan's {piece.rows:,} rows for {target.name!r} have "
                    f"another {column!r} than the plan. A plan's rows must lie in its own scope."
                )
    for name, expected in target.expect.items() if filled else ():
        missing = expected
        for piece in filled:
            column = _column(piece, name, "expect", target.name)
            for table in () if column in piece.untyped else piece.tables([column]):
                wanted = typed(missing, column, piece.columns[column])
                found = pc.is_in(wanted, value_set=table[column]).to_pylist()
                missing = [value for value, there in zip(missing, found, strict=True) if not there]
        if missing:
            shown = ", ".join(map(str, missing[:5])) + (", ..." if missing[5:] else "")
            raise DataError(
                f"The plan's rows for {target.name!r} lack {len(missing):,} of the "
                f"{len(expected):,} values expected in {name!r}: {shown}."
            )


def _count_outside(piece: Piece, column: str, value: Any) -> int:
    if column in piece.untyped:
        return 0 if value is None else piece.rows
    scope = typed([value], column, piece.columns[column])
    return piece.rows - sum(
        pc.is_in(values, value_set=scope).true_count
        for part in piece.tables([column])
        for values in part.column(0).chunks
    )


def _column(piece: Piece, name: str, keyword: str, table: str) -> str:
    for column in (name,) if name in piece.columns else piece.columns:
        if fold(column) == fold(name):
            return column
    raise SchemaError(f"{keyword}= names {name!r}, but the rows for {table!r} have no such column.")
