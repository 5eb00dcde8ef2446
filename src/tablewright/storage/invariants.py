"""Checks the commit log and each table's stored versions, for `store.check`."""

from collections.abc import Iterator

from tablewright.storage.catalog import COMMITS
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable, physical_names
from tablewright.storage.transaction import Transaction


def broken_invariants(snap: Snapshot) -> Iterator[str]:
    logged = snap.session.fetch(
        f"select count(*), count(distinct version), coalesce(max(version), 0) from {COMMITS}"
    )
    if set(logged[0]) != {snap.version}:
        yield f"The log does not hold each of the versions 1 to {snap.version} once."
    for table in snap.tables():
        for fault, query in _tests(table):
            if count := snap.session.value(query):
                yield f"{table.name}: {fault} ({abs(count):,})."


def miscount(table: StoredTable) -> int:
    """Return how many more rows a table has than its recorded size."""
    rows = table.snapshot.session.value(f"select count(*) from {table.current}")
    return int(rows) - table.head.rows


def recount(tx: Transaction, table: StoredTable) -> None:
    """Correct a table's recorded size, in case rows were added or lost from outside."""
    if extra := miscount(table):
        head = Snapshot.head(tx, table.id)
        tx.set_entry(f"head/{table.id}", head._replace(rows=head.rows + extra))


def _tests(table: StoredTable) -> Iterator[tuple[str, str]]:
    """Yield each possible fault, with a query that counts its cases."""
    head = table.head
    yield (
        "rows were added or lost from outside",
        f"select count(*) - {head.rows} from {table.current}",
    )
    yield (
        "current rows date from no commit",
        f"select count(*) from {table.current} where (valid_from <= {head.version}) is not true",
    )
    yield (
        "past rows have an impossible validity",
        f"select count(*) from {table.past} "
        f"where (valid_from < valid_to and valid_to <= {head.version}) is not true",
    )
    if not table.key:
        return
    ids = {column.id for column in table.key_columns}
    names = physical_names(table.key_columns)
    missing = " or ".join(f"{column.physical} is null" for column in table.key_columns)
    yield "current rows have a NULL key", f"select count(*) from {table.current} where {missing}"
    keyed_since = 0
    for layout, following in zip(table.layouts, table.layouts[1:], strict=False):
        if {column.id for column in layout.columns if column.name in layout.key} != ids:
            keyed_since = following.since
    windows = (
        f"select {names}, valid_from, valid_to from {table.past} where valid_to > {keyed_since} "
        f"union all select {names}, valid_from, {head.version + 1} from {table.current}"
    )
    yield (
        "rows of one key are valid at the same time",
        f"select count(*) from (select valid_from, lag(valid_to) over (partition by {names} "
        f"order by valid_from) as previous from ({windows}) w) q "
        f"where previous > greatest(valid_from, {keyed_since})",
    )
