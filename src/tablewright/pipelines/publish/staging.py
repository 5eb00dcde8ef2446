"""Staging: many plans' rows become a few Parquet files of one schema, for one commit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from tablewright.declarations.names import fold
from tablewright.engines.rows import Rows
from tablewright.engines.types import arrow_schema
from tablewright.errors import PipelineError, SchemaError
from tablewright.formats.survey import common_type
from tablewright.pipelines.calls.returned_rows import (
    MEMORY_BYTES,
    SMALL_FILE_ROWS,
    Piece,
    conform,
    fits_parquet,
    new_file,
    write_file,
)

_BUFFERED_PIECES = 1_000


class Pile:
    """The rows staged for one table. Small pieces are gathered into larger files.

    Where the table's columns are not yet known, they are the narrowest that hold every piece.
    """

    def __init__(self, table: str, folder: Path) -> None:
        self.count = 0
        self.columns: dict[str, str] = {}
        self._table, self._folder = table, folder
        self.untyped: frozenset[str] = frozenset()
        self._first_label = ""
        self._files: list[Piece] = []
        self._own: list[Path] = []
        self._buffer: list[pa.Table] = []
        self._buffered_bytes = 0

    def add(self, piece: Piece, label: str) -> None:
        if not piece.rows:
            return
        if not self.count:
            self.columns, self.untyped, self._first_label = piece.columns, piece.untyped, label
        elif piece.columns != self.columns or piece.untyped != self.untyped:
            self._unify(piece)
        self.count += piece.rows
        if isinstance(piece.data, Path) and piece.data.parent == self._folder:
            self._own.append(piece.data)
        if isinstance(piece.data, Path) and piece.rows > SMALL_FILE_ROWS:
            self._files.append(piece)
            return
        for table in piece.tables():
            self._buffer.append(table)
            self._buffered_bytes += table.get_total_buffer_size()
            if self._buffered_bytes > MEMORY_BYTES or len(self._buffer) >= _BUFFERED_PIECES:
                self.flush()

    def flush(self) -> None:
        if self._buffer:
            table = self._take_buffer()
            self._files.append(Piece(self.columns, len(table), self._write([table])))

    def rows(self) -> Rows:
        """All that was added, which must be something."""
        if not self._files:
            self._buffer = [self._take_buffer()]
            return Rows(self.columns, self.count, self._buffer[0])
        if not fits_parquet(self.columns):
            return Rows(self.columns, self.count, pa.concat_tables(self.tables()))
        self.flush()
        paths = []
        for piece in self._files:
            assert isinstance(piece.data, Path)
            if not piece.data.exists():
                raise staging_removed()
            if list(piece.columns.items()) == list(self.columns.items()):
                paths.append(piece.data)
            else:
                paths.append(self._write(self._conformed(piece.tables())))
        return Rows(self.columns, self.count, tuple(paths))

    def tables(self) -> Iterator[pa.Table]:
        for piece in self._files:
            yield from self._conformed(piece.tables())
        yield from self._conformed(self._buffer)

    def discard(self) -> None:
        for path in self._own:
            path.unlink(missing_ok=True)

    def _conformed(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        schema = arrow_schema(self.columns)
        return (table if table.schema == schema else conform(table, schema) for table in tables)

    def _write(self, tables: Iterable[pa.Table]) -> Path:
        self._own.append(write_file(new_file(self._folder), tables, arrow_schema(self.columns)))
        return self._own[-1]

    def _take_buffer(self) -> pa.Table:
        tables = list(self._conformed(self._buffer))
        self._buffer, self._buffered_bytes = [], 0
        return pa.concat_tables(tables).combine_chunks()

    def _unify(self, piece: Piece) -> None:
        theirs = {fold(name): name for name in piece.columns}
        ours = {fold(name): name for name in self.columns}
        for odd in sorted(theirs.keys() ^ ours.keys()):
            verb = "have" if odd in theirs else "lack"
            raise SchemaError(
                f"The rows for {self._table!r} {verb} the column {(ours | theirs)[odd]!r}, unlike "
                f"those of the plan {self._first_label}. Return the same columns from every plan."
            )
        columns, untyped = dict(self.columns), set(self.untyped)
        for name, held in self.columns.items():
            other = theirs[fold(name)]
            found = piece.columns[other]
            if other in piece.untyped:
                # Text is also what a column of no type at all is taken for.
                columns[name] = found if name in untyped and held == "text" else held
                continue
            common = found if name in untyped else _common_type(name, held, found)
            if common is None:
                raise SchemaError(
                    f"Column {name!r} of {self._table!r} is {found} here, and {held} in earlier "
                    "plans. Return the same type from every plan, or declare the table's columns."
                )
            columns[name] = common
            untyped.discard(name)
        self.columns, self.untyped = columns, frozenset(untyped)


def staging_removed() -> PipelineError:
    return PipelineError(
        "Staged rows were removed during the run, as a purge does. Nothing was published; "
        "run the pipeline again."
    )


def _common_type(name: str, one: str, other: str) -> str | None:
    # Text could hold the other too, but between plans that is a mistake, not a mixture.
    if one != other and "text" in (one.removesuffix("[]"), other.removesuffix("[]")):
        return None
    try:
        return common_type(name, one, other)
    except SchemaError:
        return None
