"""Reads rows from Python objects: data frames, dicts, cursors, and iterators of these."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import pyarrow as pa

from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.declarations.names import fold
from tablewright.errors import DataError, LimitError, SchemaError
from tablewright.formats.objects import from_objects
from tablewright.formats.source import Source, batch_of, no_rows, numbered, piece_rows


def frame_source(
    rows: Any,
    known: Collection[str],
    skip_others: bool,
    optional: Mapping[str, object] | None = None,
) -> Source:
    """Wrap rows as a source. With `skip_others`, only the `known` columns are read.

    A dict that lacks one of the `optional` columns gets the value given there.
    """
    defaults = {fold(name): value for name, value in (optional or {}).items()}
    frames = _FrameReader({fold(name) for name in known}, skip_others, defaults)
    resident = isinstance(rows, list | tuple | Mapping) or hasattr(rows, "shape")
    # A DuckDB relation has a shape too, but computes its rows anew each time.
    resident = resident and not hasattr(rows, "fetchmany")
    once = not resident or isinstance(rows, list | tuple)
    return Source("The rows", lambda: numbered(frames.batches(rows)), once=once, resident=resident)


class _FrameReader:
    def __init__(self, known: set[str], skip_others: bool, defaults: dict[str, object]) -> None:
        self._known = known
        self._defaults = defaults
        self._skip_others = skip_others

    def batches(self, rows: Any, *, nested: bool = False) -> Iterator[pa.RecordBatch]:
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(rows, pandas.DataFrame):
            yield self._pandas(rows)
        elif hasattr(type(rows), "collect_schema") and hasattr(type(rows), "collect"):
            yield from self.batches(rows.collect())
        elif hasattr(rows, "__arrow_c_stream__"):
            yield from _stream(rows)
        elif hasattr(rows, "fetchmany") and hasattr(rows, "description"):
            yield from self._cursor(rows)
        elif isinstance(rows, Mapping):
            yield self._columns(rows)
        elif isinstance(rows, Iterable) and not isinstance(rows, str | bytes):
            yield from self._items(rows, nested)
        else:
            raise DataError(
                f"Expected rows, but got {'None' if rows is None else type(rows).__name__}. Give "
                "a data frame, a list of dicts, an iterator of these, a cursor or a file's path. "
                "No rows at all are an empty list."
            )

    def _items(self, items: Iterable[Any], nested: bool) -> Iterator[pa.RecordBatch]:
        # Copy, since a generator may yield the same dict again with new values.
        items = (dict(item) if isinstance(item, Mapping) else item for item in items)
        for are_dicts, group in groupby(items, lambda item: isinstance(item, dict)):
            if are_dicts:
                done = 0
                while records := list(islice(group, 20_000)):
                    yield self._records(records, done)
                    done += len(records)
            elif nested:
                raise DataError("Each row must be a dict from column names to values.")
            else:
                for item in group:
                    yield from self.batches(item, nested=True)

    def _records(self, records: list[dict[Any, Any]], done: int) -> pa.RecordBatch:
        names = dict.fromkeys(name for record in records for name in record)
        if not names:
            raise SchemaError("The rows are empty dicts. No rows at all are an empty list.")
        if len(names) > MAX_COLUMNS and not self._skip_others:
            raise LimitError(
                f"The rows have more than {MAX_COLUMNS:,} columns, the most in a table."
            )
        if any(len(record) != len(names) for record in records):
            # Taking an absent key for NULL would let an upsert wipe the stored value.
            for name in names:
                folded = fold(str(name).strip())
                for number, record in enumerate(records, done + 1):
                    if folded in self._defaults:
                        record.setdefault(name, self._defaults[folded])
                    elif folded in self._known and name not in record:
                        raise SchemaError(
                            f"Row {number} lacks {name!r}. For NULL, give None, or declare the "
                            'table with missing="null".'
                        )
        # Keep at least one column, so that a mismatch error can show what the rows have.
        read = [name for name in names if not self._is_skipped(name)] or [next(iter(names))]
        return batch_of([self._column(n, [record.get(n) for record in records]) for n in read])

    def _columns(self, columns: Mapping[Any, Any]) -> pa.RecordBatch:
        lists = [
            values.to_pylist() if hasattr(values, "to_pylist") else list(values)
            for values in columns.values()
            if isinstance(values, Collection) and not isinstance(values, str | bytes | Mapping)
        ]
        if len(lists) != len(columns) or len(set(map(len, lists))) > 1:
            raise DataError(
                "A dict of rows maps each column to a list, all of one length. "
                "For a single row, put the dict in a list."
            )
        return batch_of([self._column(*column) for column in zip(columns, lists, strict=True)])

    def _cursor(self, cursor: Any) -> Iterator[pa.RecordBatch]:
        if cursor.description is None:
            raise DataError("The cursor has no result. Execute a query on it first.")
        names = [column[0] for column in cursor.description]
        yield batch_of([self._column(name, []) for name in names])
        while rows := cursor.fetchmany(min(20_000, piece_rows(len(names)))):
            if isinstance(rows[0], Mapping):
                rows = [[row[name] for name in names] for row in rows]
            columns = zip(names, zip(*rows, strict=True), strict=True)
            yield batch_of([self._column(*column) for column in columns])

    def _pandas(self, frame: Any) -> pa.RecordBatch:
        """Convert a pandas frame. Named index levels become columns, and NaN becomes NULL."""
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        named = [(name, frame.index.get_level_values(name)) for name in levels]
        columns = []
        for name, series in [*named, *frame.items()]:
            if series.dtype == object or self._is_skipped(name):
                values = series.to_numpy(dtype=object, copy=True)
                values[series.isna()] = None
                columns.append(self._column(name, values.tolist()))
                continue
            try:
                array = pa.array(series)
            except (pa.ArrowException, TypeError):
                raise SchemaError(
                    f"Column {name!r} has the type {series.dtype}, which a table cannot hold."
                ) from None
            array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            columns.append((pa.field(str(name), array.type), array))
        return batch_of(columns)

    def _column(self, name: object, values: Sequence[Any]) -> tuple[pa.Field, pa.Array]:
        if self._is_skipped(name):
            return pa.field(str(name), pa.null()), pa.nulls(len(values))
        return from_objects(str(name), values)

    def _is_known(self, name: object) -> bool:
        return fold(str(name).strip()) in self._known

    def _is_skipped(self, name: object) -> bool:
        return self._skip_others and not self._is_known(name)


def _stream(frame: Any) -> Iterator[pa.RecordBatch]:
    if isinstance(frame, pa.RecordBatchReader):
        reader = frame
    elif isinstance(frame, pa.Table):
        reader = frame.to_reader()
    else:
        try:
            reader = pa.RecordBatchReader.from_stream(frame)
        except pa.ArrowInvalid:
            raise DataError(
                f"The {type(frame).__name__} is not a frame, or has a type that Arrow lacks."
            ) from None
    empty = True
    for batch in reader:
        empty = False
        yield batch
    if empty:
        yield no_rows(reader.schema)
