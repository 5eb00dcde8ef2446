"""Stages many plans' rows as a few Parquet files of one schema, for one commit."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow as pa

from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold
from tablewright.engines.rows import Rows
from tablewright.engines.types import arrow_schema
from tablewright.errors import PipelineError, SchemaError
from tablewright.formats.inference import common_type
from tablewright.formats.spool import Spool, fits_parquet, new_file, read_file, write_file
from tablewright.pipelines.calls.returned_rows import MEMORY_BYTES, SMALL_FILE_ROWS, ReturnedRows

_BUFFERED_TABLES = 1_000


class StagedTable(Spool):
    """The rows staged for one table. Small results are buffered, and large files used in place.

    If the table's columns are not yet known, they widen to the narrowest that hold every result.
    """

    def __init__(self, table: str, folder: Path) -> None:
        super().__init__({})
        self.folder = folder
        self.untyped: frozenset[str] = frozenset()
        self.labels: list[tuple[str, Labels]] = []
        self._table, self._first_label = table, ""
        self._copied_files: list[Path] = []

    def add(self, rows: ReturnedRows, label: str) -> None:
        if not rows.num_rows:
            return
        self.labels += [each for each in rows.labels if each not in self.labels]
        if not self.count:
            self.columns, self.untyped, self._first_label = rows.columns, rows.untyped, label
        elif rows.columns != self.columns or rows.untyped != self.untyped:
            self._widen(rows)
        if isinstance(rows.data, Path):
            if rows.num_rows > SMALL_FILE_ROWS:
                self.files[rows.data] = rows.columns
                self.count += rows.num_rows
                return
            self._copied_files.append(rows.data)
        for table in rows.tables():
            self.append(table, table.get_total_buffer_size())
            if self.buffered_bytes > MEMORY_BYTES or len(self.buffer) >= _BUFFERED_TABLES:
                self.flush()

    def merge_buffer(self) -> pa.Table:
        return pa.concat_tables(self._cast(self.buffer)).combine_chunks()

    def rows(self) -> Rows:
        """Return all the rows, of which there must be some, in one schema."""
        if self.files and not fits_parquet(self.columns):
            return Rows(self.columns, self.count, pa.concat_tables(self.tables()), (*self.labels,))
        if not all(path.exists() for path in self.files):
            raise staging_removed()
        self.files = {self._with_final_columns(path): self.columns for path in self.files}
        return replace(super().rows(), labels=(*self.labels,))

    def tables(self) -> Iterator[pa.Table]:
        for path, columns in self.files.items():
            yield from self._cast(read_file(path, columns))
        yield from self._cast(self.buffer)

    def delete_files(self) -> None:
        """Delete this run's files. Those that were saved for a later run lie elsewhere."""
        for path in (*self.files, *self._copied_files):
            if path.parent == self.folder:
                path.unlink(missing_ok=True)

    def _with_final_columns(self, path: Path) -> Path:
        if list(self.files[path].items()) == list(self.columns.items()):
            return path
        self._copied_files.append(path)
        tables = self._cast(read_file(path, self.files[path]))
        return write_file(new_file(self.folder), tables, self.columns)

    def _cast(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        schema = arrow_schema(self.columns)
        return (table if table.schema == schema else _cast_table(table, schema) for table in tables)

    def _widen(self, rows: ReturnedRows) -> None:
        theirs = {fold(name): name for name in rows.columns}
        ours = {fold(name): name for name in self.columns}
        for odd in sorted(theirs.keys() ^ ours.keys()):
            verb = "have" if odd in theirs else "lack"
            raise SchemaError(
                f"The rows for {self._table!r} {verb} the column {(ours | theirs)[odd]!r}, unlike "
                f"those of the plan {self._first_label}. Return the same columns from every plan."
            )
        columns, untyped = dict(self.columns), set(self.untyped)
        for name, current in self.columns.items():
            other = theirs[fold(name)]
            found = rows.columns[other]
            if other in rows.untyped:
                # A column of only NULLs defaults to text, so prefer any other type.
                columns[name] = found if name in untyped and current == "text" else current
                continue
            common = found if name in untyped else _common_type(name, current, found)
            if common is None:
                raise SchemaError(
                    f"Column {name!r} of {self._table!r} is {found} here, and {current} in earlier "
                    "plans. Return the same type from every plan, or declare the table's columns."
                )
            columns[name] = common
            untyped.discard(name)
        self.columns, self.untyped = columns, frozenset(untyped)


class Staging(dict[date | None, StagedTable]):
    """The rows staged for one table, by the date of their vintage, or under None without any."""

    def __init__(self, table: str, folder: Path) -> None:
        self._table, self._folder = table, folder
        self._buffering: set[StagedTable] = set()

    def __missing__(self, as_of: date | None) -> StagedTable:
        return self.setdefault(as_of, StagedTable(self._table, self._folder))

    @property
    def count(self) -> int:
        return sum(staged.count for staged in self.values())

    def add(self, as_of: date | None, rows: ReturnedRows, label: str) -> None:
        self[as_of].add(rows, label)
        self._buffering.add(self[as_of])
        if sum(staged.buffered_bytes for staged in self._buffering) > MEMORY_BYTES:
            self.flush()

    def flush(self) -> None:
        while self._buffering:
            self._buffering.pop().flush()

    def delete_files(self) -> None:
        for staged in self.values():
            staged.delete_files()


def staging_removed() -> PipelineError:
    return PipelineError(
        "Staged rows were removed during the run, as a purge does. Nothing was published; "
        "run the pipeline again."
    )


def _cast_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast to the schema's columns, order and types. Raise if a value would change."""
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


def _common_type(name: str, one: str, other: str) -> str | None:
    # Text could hold both, but text from one plan and numbers from another is a mistake.
    if one != other and "text" in (one.removesuffix("[]"), other.removesuffix("[]")):
        return None
    try:
        return common_type(name, one, other)
    except SchemaError:
        return None
