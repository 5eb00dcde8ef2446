"""Fetches a few columns of the rows with given keys, in one query."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import pyarrow as pa

from tablewright.corrections.values import Key, Text, keys_of, spelled, typed
from tablewright.engines.base import Relation, Session
from tablewright.engines.rows import Rows
from tablewright.storage.reads import rows_sql
from tablewright.storage.tables import Column, StoredTable, equal_keys

T = TypeVar("T")
CELLS_AT_ONCE = 4_000_000


class RowLookup:
    """The rows whose `by` columns match `addresses`. `positions` lists each address's rows."""

    def __init__(
        self,
        table: StoredTable,
        by: Sequence[str],
        addresses: Collection[Key],
        wanted: Iterable[str] = (),
        version: int | None = None,
    ) -> None:
        session = table.snapshot.session
        dialect = session.dialect
        columns = table.select(dict.fromkeys([*by, *table.key, *wanted]), version)
        staged = stage_keys(session, columns[: len(by)], addresses)
        has_null = any(None in address for address in addresses)
        pairs = [(f"t.{dialect.quote(c.name)}", f"s.{c.physical}", c.type) for c in columns]
        equal = " and ".join(
            dialect.same(*pair) if has_null else f"{pair[0]} = {pair[1]}"
            for pair in pairs[: len(by)]
        )
        rows = rows_sql(table, dialect, version, [column.name for column in columns])
        self.rows = session.arrow(
            f"select t.* from ({rows}) t join {staged.sql} s on {equal}",
            columns={column.name: column.type for column in columns},
        ).combine_chunks()
        self.keys = keys_of(self.rows, table.key)
        self.positions: defaultdict[Key, list[int]] = defaultdict(list)
        for position, address in enumerate(keys_of(self.rows, by)):
            self.positions[address].append(position)

    def cell(self, position: int, column: str) -> Text:
        return spelled(self.rows[column].slice(position, 1))[0]

    def cell_at(self, address: Key, column: str) -> Text:
        return self.cell(self.positions[address][0], column)


def stage(session: Session, types: Mapping[str, str], arrays: Sequence[pa.Array]) -> Relation:
    data = pa.table(list(arrays), names=list(types))
    return session.stage(Rows(dict(types), data.num_rows, data))


def stage_keys(session: Session, columns: Sequence[Column], keys: Collection[Key]) -> Relation:
    """Keys as a relation with the physical names of `columns`."""
    arrays = [typed([key[at] for key in keys], column.type) for at, column in enumerate(columns)]
    return stage(session, {column.physical: column.type for column in columns}, arrays)


def among(columns: Sequence[Column], keys: str) -> str:
    """A predicate on the alias `t`, for a relation such as `stage_keys` gives."""
    return f"exists (select 1 from {keys} s where {equal_keys('s', 't', columns)})"


def in_batches(
    items: Iterable[T], columns_of: Callable[[T], Collection[str]]
) -> Iterator[tuple[list[T], list[str]]]:
    """Batch together items that need the same columns, so that no lookup is long and wide."""
    batch: list[T] = []
    columns: set[str] = set()
    for item in sorted(items, key=lambda item: sorted(columns_of(item))):
        batch.append(item)
        columns.update(columns_of(item))
        if len(batch) * len(columns) >= CELLS_AT_ONCE:
            yield batch, sorted(columns)
            batch, columns = [], set()
    if batch:
        yield batch, sorted(columns)
