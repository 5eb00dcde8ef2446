"""Reads the quarantines of derived tables, and admits late rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tablewright.api.as_of import refuse_in_backfill
from tablewright.contracts.expressions import bind
from tablewright.declarations.conditions import ArrivesWithin, Condition, Unique
from tablewright.declarations.names import fold, table_name
from tablewright.engines.types import arrow_schema
from tablewright.errors import NotFoundError
from tablewright.refresh import graph, records
from tablewright.refresh.enforcement import companions
from tablewright.refresh.enforcement.lateness import Lateness
from tablewright.refresh.enforcement.quarantine import causes, read_quarantine, shown_columns
from tablewright.refresh.enforcement.quarantine_query import verdict_column
from tablewright.storage import writes
from tablewright.storage.checks import shape_of
from tablewright.storage.queries import predicate
from tablewright.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from tablewright.api.store import Store


def quarantined(store: Store, node: Any, source: Any) -> pa.Table:
    """The rows set aside, with the `conditions` they break and the version `first_seen`."""
    with store.database.read() as snap:
        name, _ = _required(snap, node, source)
        table = snap.table(source)
        refuse_in_backfill(store.database, snap, table)
        aside = companions.companions(snap, name, companions.QUARANTINE).get(table.id)
        if aside is not None:
            return read_quarantine(snap, aside)
        if graph.find(snap, name).contract.on_violation != "quarantine":
            raise NotFoundError(f"{name!r} has no quarantine: it lacks on_violation='quarantine'.")
        # Every condition was established without data, so no row can ever be set aside.
        return arrow_schema(
            shown_columns(table.types | {verdict_column(table.types): "text"})
        ).empty_table()


def quarantine_counts(store: Store) -> list[dict[str, object]]:
    """How many rows each node has set aside, by source and conditions."""
    with store.database.read() as snap:
        names, counts = {table.id: table.name for table in snap.tables()}, []
        for record in records.load_all(snap):
            node = record.node.name
            for source, table in companions.companions(snap, node, companions.QUARANTINE).items():
                about: dict[str, object] = {"node": node, "source": names.get(source)}
                counts += [
                    about | {"conditions": cause, "rows": rows, "first_seen": version}
                    for cause, rows, version in causes(table)
                ]
    return counts


def admit_late(store: Store, node: Any, source: Any, where: str | None = None) -> int:
    """Treat late rows, or those that match `where`, as on time. Return the number of keys."""
    joined = store.database.in_transaction
    with store.database.write(message=f"admit late rows of {table_name(source)}") as tx:
        name, conditions = _required(tx, node, source)
        table = tx.table(source)
        if not any(isinstance(condition, ArrivesWithin) for condition in conditions):
            raise NotFoundError(f"{name!r} requires no arrives_within of {table.name!r}.")
        relevant = [c for c in conditions if isinstance(c, ArrivesWithin | Unique)]
        bound = [bind(condition, shape_of(table), lambda _: None) for condition in relevant]
        matches = "true"
        if where is not None:
            test = predicate(tx, table.types, where)
            matches = writes.matching(table, tx.dialect, table.current, test)
        lateness = Lateness(tx, name, table, bound)
        lateness.catch_up(final=not joined)
        admitted = lateness.admit(matches)
        if admitted:
            # Ticks compare the versions of visible tables, so give this one a new version.
            tx.change(tx.table(name)).altered = True
        return admitted


def required_sources(store: Store, node: str) -> list[str]:
    """The inputs on which a stored derived table has `requires`."""
    with store.database.read() as snap:
        return list(graph.find(snap, node).contract.requires)


def _required(snap: Snapshot, node: Any, source: Any) -> tuple[str, tuple[Condition, ...]]:
    """The stored definition's name, and what it requires of the source."""
    stored = graph.find(snap, table_name(node))
    for name, conditions in stored.contract.requires.items():
        if fold(name) == fold(table_name(source)):
            return stored.name, conditions
    raise NotFoundError(f"{stored.name!r} requires nothing of {table_name(source)!r}.")
