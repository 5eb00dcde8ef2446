"""Reads what a pipeline's function returned into typed rows, in memory or in a staged file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold, table_name
from tablewright.engines.rows import Rows
from tablewright.engines.types import arrow_schema
from tablewright.errors import PipelineError
from tablewright.formats.read import read_rows
from tablewright.formats.spool import new_file, read_file, write_file

MEMORY_BYTES = 8 * 2**20
_SMALL_FILE_BYTES = 2**20
SMALL_FILE_ROWS = 20_000


class TableSpec(NamedTuple):
    """A target table's columns and reading options.

    `scope` names the plan's arguments that fill columns. `spill_folder` takes large results. It is
    None if the worker has its own disk.
    """

    table: str
    columns: Mapping[str, str]
    extra: str
    private: bool
    missing: str
    scope: tuple[str, ...]
    spill_folder: Path | None


class ReturnedRows(NamedTuple):
    """One call's rows for one table. `untyped` are inferred columns that hold only NULL."""

    columns: dict[str, str]
    num_rows: int
    data: pa.Table | Path
    untyped: frozenset[str] = frozenset()
    labels: tuple[tuple[str, Labels], ...] = ()

    @property
    def size(self) -> int:
        return self.data.stat().st_size if isinstance(self.data, Path) else int(self.data.nbytes)

    def tables(self, column: str | None = None) -> Iterable[pa.Table]:
        """Return the rows, or one column of them, in Arrow tables of bounded size."""
        if isinstance(self.data, Path):
            return read_file(self.data, {column: self.columns[column]} if column else self.columns)
        return [self.data.select([column]) if column else self.data]


def read_returned(
    value: Any, specs: Sequence[TableSpec], by_name: bool, arguments: Mapping[str, Any]
) -> list[ReturnedRows]:
    """Return the rows for each table, from the return value of a pipeline's function."""
    if not by_name or (len(specs) == 1 and not isinstance(value, Mapping)):
        return [_read(value, specs[0], arguments)]
    wanted = [fold(spec.table) for spec in specs]
    named = isinstance(value, Mapping) and {fold(table_name(key)): value[key] for key in value}
    if not named or sorted(named) != sorted(wanted):
        raise PipelineError(
            "With a list in writes=, the function returns a dict of rows by table name, with "
            f"exactly these keys: {', '.join(spec.table for spec in specs)}."
        )
    return [_read(named[name], spec, arguments) for name, spec in zip(wanted, specs, strict=True)]


def _read(value: Any, spec: TableSpec, arguments: Mapping[str, Any]) -> ReturnedRows:
    if value is None:
        raise PipelineError(
            f"The function returned None for the table {spec.table!r}. Return rows (an empty "
            "list or frame if there are none), or raise tw.Skip to leave its scope as it is."
        )
    with read_rows(
        value,
        columns=spec.columns,
        extra=spec.extra,
        table=spec.table,
        private=spec.private,
        missing=spec.missing,
        fill={name: arguments[name] for name in spec.scope},
    ) as rows:
        untyped = set(rows.columns.keys() - spec.columns.keys())
        schema = arrow_schema(rows.columns)

        def tables() -> Iterator[pa.Table]:
            ready = isinstance(rows.data, pa.Table) and rows.data.schema == schema
            batches = (pa.Table.from_batches([batch]) for batch in rows.batches())
            parts: Iterable[pa.Table] = [rows.data] if ready else batches
            for part in parts:
                untyped.difference_update([n for n in untyped if part[n].null_count < len(part)])
                yield part

        if spec.spill_folder is None or _is_small(rows):
            # Copy, since the next plan may change the frame in place.
            data = _copied(tables(), schema)
        else:
            data = write_file(new_file(spec.spill_folder), tables(), rows.columns)
        return ReturnedRows(rows.columns, rows.count, data, frozenset(untyped), rows.labels)


def _is_small(rows: Rows) -> bool:
    if not isinstance(rows.data, tuple):
        return bool(rows.data.nbytes < MEMORY_BYTES)
    # Check the row count too, since a small compressed file may hold many rows.
    size = sum(path.stat().st_size for path in rows.data)
    return size < _SMALL_FILE_BYTES and rows.count <= SMALL_FILE_ROWS


def _copied(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for table in tables:
            writer.write_table(table)
    return pa.ipc.open_stream(sink.getvalue()).read_all()
