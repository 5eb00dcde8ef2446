"""`store.refresh`, which loads sources, then refreshes derived tables and sinks; and `explain`."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, table_name, vintage_tables
from tablewright.declarations.table import Table
from tablewright.errors import Conflict, Error, StoreError
from tablewright.refresh.report import Notice, Refresh, StageRefresh

if TYPE_CHECKING:
    from tablewright.api.store import Store

_ATTEMPTS = 5


def refresh(store: Store, nodes: Sequence[Any], options: dict[str, Any]) -> Refresh:
    """Refresh `nodes`, or else every stored derived table and every declared source and sink."""
    listed = [n for node in nodes for n in (node if isinstance(node, list | tuple) else [node])]
    given = [_declaration(store, node) for node in listed]
    derived = [node for node in given if not isinstance(node, Table)]
    reached = _reached(store, derived, options) if derived or not given else []
    by_name = {fold(table_name(node)): node for node in (*reached, *given) if _is_linked(node)}
    links = list(by_name.values())
    if links and store.database.in_transaction:
        raise StoreError("A source or a sink cannot be refreshed inside a transaction.")
    # A full refresh of what reads a source does not read all that again.
    in_full = given if options.get("strategy") == "full" else []
    sourced = [node for node in links if getattr(node, "source", None)]
    stages = [_load(store, node, full=node in in_full) for node in sourced]
    if derived or not given:
        from tablewright.refresh.refresher import refresh as refresh_derived

        if not links:
            return refresh_derived(store.database, derived, store.refreshed, **options)
        reporting: dict[str, Any] = options | {"raise_errors": False}
        stages += refresh_derived(store.database, derived, store.refreshed, **reporting)
    stages += [_publish(store, node) for node in links if node.sink]
    errors = [stage.error for stage in stages if stage.error]
    if errors and options.get("raise_errors", True):
        raise errors[0]
    return Refresh(stages)


def explain(store: Store, node: Any, known: Sequence[Derived] = ()) -> str:
    """Describe a derived table's plan. `known` overrides stored definitions."""
    from tablewright.refresh import explain

    return explain.explain(store.database, node, known)


def source_notices(store: Store, table: Table) -> list[Notice] | None:
    """What is wrong with a table's source now, or None if that cannot be seen from here."""
    assert table.source
    return _module(table.source.kind, "source").notices(store, table)  # type: ignore[no-any-return]


def sink_name(table: str) -> str:
    """The name of a sink's entry in the report of a refresh."""
    return f"{table} sink"


def _declaration(store: Store, node: Any) -> Any:
    """Look up the declaration for a name or a handle, if it has a source or a sink."""
    if isinstance(node, Table) or callable(node):
        return node
    return store.linked.get(fold(table_name(node)), node)


def _reached(store: Store, derived: Sequence[Any], options: dict[str, Any]) -> list[Any]:
    """The declarations that refreshing `derived` covers, if any has a source or a sink."""
    from tablewright.refresh.graph import resolve

    known, upstream = options.get("known", ()), options.get("upstream", True)
    declared = [node for node in (*derived, *known) if isinstance(node, Derived)]
    for node in declared:
        declared += [parent for parent in node.upstream if parent not in declared]
    if not upstream or not (store.linked or any(node.sink for node in declared)):
        return []
    with store.database.read(before_write=True) as snap:
        nodes = resolve(snap, derived, known).values()
    read = {fold(name) for node in nodes for name in node.inputs}
    tables = [
        table
        for name, table in store.linked.items()
        if not derived or read & {name, *vintage_tables(name)}
    ]
    return [*tables, *(node.declaration for node in nodes)]


def _is_linked(node: Any) -> bool:
    return bool(getattr(node, "source", None) or getattr(node, "sink", None))


def _module(kind: str, role: str) -> Any:
    return import_module(f"tablewright.api.{kind}.{role}")


def _load(store: Store, table: Any, *, full: bool) -> StageRefresh:
    return _attempt(
        table.name, lambda: _module(table.source.kind, "source").load(store, table, full=full)
    )


def _publish(store: Store, node: Any) -> StageRefresh:
    name = sink_name(node.name)

    def work() -> Any:
        # The copy has the table's declared labels.
        if isinstance(node, Table) and store.table(node.name).exists:
            store.table(node)
        return _module(node.sink.kind, "sink").publish(store, node.name, node.sink, name)

    return _attempt(name, work)


def _attempt(name: str, work: Callable[[], StageRefresh]) -> StageRefresh:
    """Retry after a conflict with another writer. Report any other failure in the result."""
    try:
        for attempt in range(_ATTEMPTS - 1):
            with suppress(Conflict):
                return work()
            # At random, so that two refreshes do not keep undoing each other's attempts.
            time.sleep(random.uniform(0, 0.2 * 2**attempt))
        return work()
    except Error as error:
        return StageRefresh(name, error=error)
