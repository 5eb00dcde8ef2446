"""Reads rows from Python objects: data frames, dicts, cursors, and iterators of these."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import pyarrow as pa

from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.declarations.names import fold
from tablewright.errors import DataError, LimitError, SchemaError
from tablewright.formats.matching import Matcher
from tablewright.formats.objects import from_objects
from tablewright.formats.pandas_index import level_name, with_named_levels
from tablewright.formats.source import Source, batch_of, no_rows, numbered, piece_rows


def frame_source(rows: Any, matcher: Matcher) -> Source:
    """Wrap rows as a source. Columns that the table ignores are not converted."""
    frames = _FrameReader(matcher)
    resident = isinstance(rows, list | tuple | Mapping) or hasattr(rows, "shape")
    # A DuckDB relation has a shape too, but computes its rows anew each time.
    resident = resident and not hasattr(rows, "fetchmany")
    once = not resident or isinstance(rows, list | tuple)
    return Source("The rows", lambda: numbered(frames.batches(rows)), once=once, resident=resident)


class _FrameReader:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._defaults = {fold(name): value for name, value in matcher.optional.items()}

    def batches(self, rows: Any, *, nested: bool = False) -> Iterator[pa.RecordBatch]:
        pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
        if pandas and isinstance(rows, pandas.DataFrame):
            yield self._pandas(rows)
        elif hasattr(type(rows), "collect_schema") and hasattr(type(rows), "collect"):
            yield from self.batches(rows.collect())
        elif polars and isinstance(rows, polars.DataFrame) and polars.Object in rows.dtypes:
            yield self._polars(rows, polars.Object)
        elif hasattr(rows, "__arrow_c_stream__"):
            yield from with_named_levels(_stream(rows))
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
        if len(names) > MAX_COLUMNS and self._matcher.extra != "ignore":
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
                    elif self._matcher.type_of(str(name)) and name not in record:
                        raise SchemaError(
                            f"Row {number} lacks {name!r}. For NULL, give None, or declare the "
                            'table with missing="null".'
                        )
        # Keep at least one column, so that a mismatch error can show what the rows have.
        read = [name for name in names if not self._is_skipped(name)] or [next(iter(names))]
        columns = {name: [record.get(name) for record in records] for name in read}
        return batch_of([self._column(n, self._without_gaps(n, columns[n])) for n in read])

    def _without_gaps(self, name: object, values: list[Any]) -> list[Any]:
        """pandas' `to_dict("records")` fills gaps with NaN. It is NULL where no float belongs."""
        declared = self._matcher.type_of(str(name))
        if declared in ("real", "double") or float not in (types := set(map(type, values))):
            return values
        if declared is None and types <= {float, int, type(None)}:
            return values
        return [None if type(value) is float and value != value else value for value in values]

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

    def _polars(self, frame: Any, object_type: Any) -> pa.RecordBatch:
        """Convert a Polars frame with Python objects, which Arrow would get as their addresses."""
        columns = []
        for series in frame.get_columns():
            if series.dtype == object_type:
                columns.append(self._column(series.name, series.to_list()))
            else:
                array = pa.chunked_array(series).combine_chunks()
                columns.append((pa.field(series.name, array.type), array))
        return batch_of(columns)

    def _pandas(self, frame: Any) -> pa.RecordBatch:
        """Convert a pandas frame. NaN becomes NULL."""
        columns = []
        for name, series in [*_index_columns(frame), *frame.items()]:
            dtype = getattr(series.dtype, "categories", series).dtype
            if dtype.name.startswith(("period", "interval")):  # They become their labels.
                positions, distinct = series.factorize()
                field, labels = from_objects(str(name), list(distinct))
                columns.append((field, labels.take(pa.array(positions, mask=positions < 0))))
                continue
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

    def _is_skipped(self, name: object) -> bool:
        return not self._matcher.reads(str(name))


def _index_columns(frame: Any) -> Iterator[tuple[object, Any]]:
    """Yield the levels of a pandas index, but for an unnamed one that only numbers the rows."""
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is not None and name not in frame:
            yield name, values
        elif name is None and values.inferred_type not in ("integer", "empty"):
            yield level_name(level), values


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
