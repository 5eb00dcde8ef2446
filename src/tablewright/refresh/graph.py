"""Finds the derived tables that a refresh covers, and sorts them upstream first."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, suggestion, table_name
from tablewright.errors import DefinitionError, Error, NotFoundError
from tablewright.refresh import records
from tablewright.refresh.plan_cache import naming_errors
from tablewright.storage.snapshot import Snapshot


@dataclass
class DerivedNode:
    """A derived table with the names of its inputs. `error` says why it cannot be refreshed."""

    declaration: Derived
    inputs: tuple[str, ...] = ()
    error: Error | None = None


def input_names(node: Derived, snap: Snapshot | None = None) -> tuple[str, ...]:
    """The tables that it and its contract read. With `snap`, a stored definition is not parsed."""
    record = records.load(snap, node.name) if snap else None
    if record and record.fingerprint == node.fingerprint:
        return tuple(record.sources)
    with naming_errors(node):
        own = _query_inputs(node.query, node.dialect) if node.query else node.inputs
    return tuple({fold(name): name for name in (*own, *node.contract.tables)}.values())


def clock(node: Derived) -> str | None:
    """When time alone makes the table stale: `day` (at midnight), `always`, or None."""
    if node.query is None:
        return None
    from tablewright.refresh.planning.clock import period
    from tablewright.sql.parse import duckdb_text

    with naming_errors(node):
        return period(duckdb_text(node.query, node.dialect))


def find(snap: Snapshot, node: Any, declared: Mapping[str, Derived] | None = None) -> Derived:
    """A table's definition: the one in `declared`, by folded name, or else the stored one."""
    if callable(node) and not isinstance(node, Derived):
        raise DefinitionError("tw.derived was given neither a query nor a function.")
    if declared and fold(table_name(node)) in declared:
        return declared[fold(table_name(node))]
    record = records.load(snap, table_name(node))
    if record is None or record.helper:
        hint = suggestion(table_name(node), [r.node.name for r in _stored(snap)])
        raise NotFoundError(f"There is no derived table {table_name(node)!r} in this store.{hint}")
    return record.node


def resolve(
    snap: Snapshot, wanted: Iterable[Any], known: Iterable[Derived], *, upstream: bool = True
) -> dict[str, DerivedNode]:
    """The wanted nodes (by default all) and what they read, upstream first, by folded name."""
    wanted, declared = list(wanted), {fold(node.name): node for node in known}
    given: dict[str, Derived] = {}
    pending = [node for node in wanted if isinstance(node, Derived)]
    for node in pending:
        if fold(node.name) not in given:
            given[fold(node.name)] = node
            pending += node.upstream
        elif given[fold(node.name)].fingerprint != node.fingerprint:
            raise DefinitionError(f"{node.name} is given two different definitions.")
    declared |= given
    if not wanted:
        wanted = [*(record.node.name for record in _stored(snap)), *declared]
    pending = [find(snap, node, declared) for node in wanted]
    nodes: dict[str, DerivedNode] = {}
    for declaration in pending:
        if fold(declaration.name) in nodes:
            continue
        found = nodes[fold(declaration.name)] = _node(snap, declaration)
        for name in found.inputs if upstream else ():
            if fold(name) in declared:
                pending.append(declared[fold(name)])
            elif (record := records.load(snap, name)) and not record.helper:
                pending.append(record.node)
    return _in_order(nodes)


def _node(snap: Snapshot, declaration: Derived) -> DerivedNode:
    table = snap.find(declaration.name)
    if declaration.code_version:
        declaration.code_version.look_for_edits()
    try:
        if table is not None and (table.kind != "derived" or table.hidden):
            raise DefinitionError(
                f"{declaration.name} is already a table that is not derived. Choose another name."
            )
        return DerivedNode(declaration, input_names(declaration, snap))
    except Error as error:
        return DerivedNode(declaration, error=error)


def _in_order(nodes: dict[str, DerivedNode]) -> dict[str, DerivedNode]:
    while True:
        edges = {key: [i for i in map(fold, n.inputs) if i in nodes] for key, n in nodes.items()}
        try:
            return {key: nodes[key] for key in TopologicalSorter(edges).static_order()}
        except CycleError as cycle:
            path = " → ".join(nodes[key].declaration.name for key in cycle.args[1])
            for key in cycle.args[1]:
                nodes[key].inputs = ()
                nodes[key].error = DefinitionError(f"Derived tables read in a cycle: {path}.")


def _stored(snap: Snapshot) -> list[records.DerivedRecord]:
    return sorted((r for r in records.load_all(snap) if not r.helper), key=lambda r: r.defined_at)


@lru_cache(maxsize=1_024)
def _query_inputs(query: str, dialect: str) -> tuple[str, ...]:
    from tablewright.sql.outline import Outline
    from tablewright.sql.parse import duckdb_text

    outline = Outline(duckdb_text(query, dialect))
    outline.require_followable()
    return tuple(table_name(".".join(path)) for path in outline.tables)
