"""Calls a derived table's function on each partition of its inputs, without the store."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.engines.types import arrow_schema
from tablewright.errors import DataError, Error, RefreshError
from tablewright.formats.read import read_rows

# Each call that is handed to an executor holds a copy of its partition.
_MAX_IN_FLIGHT = 64


@dataclass
class Input:
    """An input's rows. If it is partitioned, `numbers` has each row's partition, in order."""

    rows: pa.Table
    numbers: pa.ChunkedArray | None = None

    def slices(self) -> dict[int, tuple[int, int]]:
        found, start = {}, 0
        for entry in [] if self.numbers is None else pc.value_counts(self.numbers).to_pylist():
            found[entry["values"]] = start, entry["counts"]
            start += entry["counts"]
        return found


def results(
    node: Derived, keys: pa.Table | None, inputs: list[Input], executor: Executor | None
) -> Iterator[pa.Table]:
    """The function's rows for each partition that has any input. Row n of `keys` is partition n."""
    slices = [source.slices() for source in inputs]
    running: deque[Future[pa.Table]] = deque()
    try:
        for number in [0] if keys is None else sorted(set().union(*slices)):
            arguments = [
                source.rows
                if source.numbers is None
                else source.rows.slice(*own.get(number, (0, 0)))
                for source, own in zip(inputs, slices, strict=True)
            ]
            key = None if keys is None else keys.slice(number, 1)
            if executor is None:
                yield _call(node, key, arguments)
                continue
            key = None if key is None else _compact(key)
            running.append(executor.submit(_call, node, key, [_compact(a) for a in arguments]))
            if len(running) >= _MAX_IN_FLIGHT:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except Error:
        raise
    except Exception as error:
        raise RefreshError(
            f"{node.name}: its function failed with {type(error).__name__}: {error}"
        ) from error
    finally:
        for future in running:
            future.cancel()


def _call(node: Derived, key: pa.Table | None, arguments: list[pa.Table]) -> pa.Table:
    rows = _as_table(node, node(*arguments))
    own = {fold(name): name for name in rows.column_names}
    for position, name in enumerate([] if key is None else key.column_names):
        value = key[name][0]  # type: ignore[index]
        if fold(name) not in own:
            rows = rows.add_column(position, name, pa.repeat(value, rows.num_rows))
        elif pc.unique(rows[own[fold(name)]]).to_pylist() not in ([], [value.as_py()]):
            raise DataError(
                f"{node.name}: the function returned rows with another {name!r} than it was given."
            )
    return rows


def _as_table(node: Derived, result: Any) -> pa.Table:
    if isinstance(result, pa.Table):
        return result
    if result is None:
        raise DataError(f"{node.name}: the function returned None. For no rows, return [].")
    with read_rows(result, columns={}, extra="add", table=node.name) as rows:
        table = pa.Table.from_batches(rows.batches(), arrow_schema(rows.columns))
    # An all-NULL column defaults to text, so let other partitions decide its type.
    for position, column in enumerate(table.columns):
        if column.type == pa.string() and column.null_count == len(column):
            table = table.set_column(position, table.field(position).name, pa.nulls(len(column)))
    return table


def _compact(rows: pa.Table) -> pa.Table:
    """A copy, since pickling a slice would send the whole table that it is a slice of."""
    return pa.table(
        [pa.concat_arrays(c.chunks) if len(c) else pa.nulls(0, c.type) for c in rows.columns],
        schema=rows.schema,
    )
