"""Converts a table's stored rows to other types."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tablewright.engines.base import Relation
from tablewright.formats.read import read_rows
from tablewright.storage.tables import StoredTable


@contextmanager
def converted_rows(table: StoredTable, wanted: Mapping[str, str]) -> Iterator[Relation]:
    """Stage the rows with the `wanted` type for each column, as strictly as a write would."""
    session = table.snapshot.session
    read_as = {c.name: "text" if wanted[c.name] == "text" else c.type for c in table.columns}
    selected = ", ".join(session.dialect.cast(c.physical, read_as[c.name]) for c in table.columns)
    stored = session.batches(f"select {selected} from {table.current}", (), read_as)
    with read_rows(stored, columns=wanted, table=table.name, private=True) as rows:
        yield session.stage(rows)
