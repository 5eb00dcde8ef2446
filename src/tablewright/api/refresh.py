"""`store.refresh`, which updates mirrors, then derived tables, then sinks; and `explain`."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from tablewright.declarations.delta import Delta
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, table_name, vintage_tables
from tablewright.declarations.table import Table
from tablewright.errors import DefinitionError, Error, StoreError
from tablewright.refresh.report import Refresh, StageRefresh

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
        raise StoreError("A Delta source or sink cannot be refreshed inside a transaction.")
    stages = [_mirror(store, node) for node in links if getattr(node, "source", None)]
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
    ends = [end for keyword in ("source", "sink") if (end := getattr(node, keyword, None))]
    if not all(isinstance(end, Delta) for end in ends):
        raise DefinitionError(f"{node.name}: a source or a sink is a tw.delta(...).")
    if len(ends) == 2 and ends[0].uri == ends[1].uri:
        raise DefinitionError(f"{node.name}: the source and the sink are the same Delta table.")
    return bool(ends)


def _mirror(store: Store, table: Table) -> StageRefresh:
    from tablewright.api.delta.source import mirror

    return _attempt(table.name, partial(mirror, store, table))


def _publish(store: Store, node: Any) -> StageRefresh:
    from tablewright.api.delta.sink import publish

    name = sink_name(node.name)
    return _attempt(name, partial(publish, store.database, node.name, node.sink, name))


def _attempt(name: str, work: Callable[[], StageRefresh]) -> StageRefresh:
    """Retry after a conflict with another writer. Report any other failure in the result."""
    from tablewright.formats.delta import Conflict

    try:
        for attempt in range(_ATTEMPTS - 1):
            with suppress(Conflict):
                return work()
            # At random, so that two refreshes do not keep undoing each other's attempts.
            time.sleep(random.uniform(0, 0.2 * 2**attempt))
        return work()
    except Error as error:
        return StageRefresh(name, error=error)
