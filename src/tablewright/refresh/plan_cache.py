"""Plans, from this process's memory, from the store, or as a last resort from the planner."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, suggestion
from tablewright.errors import DefinitionError, LimitError
from tablewright.refresh.plan import PLAN_FORMAT, QueryPlan
from tablewright.refresh.records import DerivedRecord, plan_key
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

_MOST_IN_MEMORY = 1_024
Schemas = Mapping[str, tuple[str, Mapping[str, str]]]


class Planned(NamedTuple):
    """`key` changes with anything the planner saw; `signature` only if the outcome does."""

    plan: QueryPlan
    key: str
    signature: str


_in_memory: dict[str, Planned] = {}


def planned(
    snap: Snapshot,
    node: Derived,
    inputs: tuple[str, ...],
    coming: Schemas | None = None,
    *,
    helper: bool = False,
) -> Planned:
    """The plan of a query. `coming` has the columns of tables that are about to be refreshed."""
    schemas = {fold(name): schema_of(snap, node, name, coming, helper=helper) for name in inputs}
    key = digest(
        [PLAN_FORMAT, snap.dialect.name, node.query, node.dialect, sorted(schemas.items())]
    )
    if found := _in_memory.get(key):
        return found
    stored = snap.entry(plan_key(node.name))
    if stored and stored["key"] == key:
        found = Planned(QueryPlan.from_json(stored["plan"]), key, stored["signature"])
    else:
        from tablewright.refresh.planning.planner import plan_query

        with naming(node):
            plan = plan_query(node, lambda name: schemas.get(fold(name)), snap.dialect)
        # No SQL goes into it, so that it survives a move to the other engine.
        read = {
            table: [(c, schemas[fold(table)][1][c]) for c in own]
            for table, own in plan.used.items()
        }
        states = [operator.state_columns for operator in plan.stateful]
        meaning = [PLAN_FORMAT, node.query, node.dialect, plan.columns, read, states]
        found = Planned(plan, key, digest(meaning))
    if len(_in_memory) >= _MOST_IN_MEMORY:
        _in_memory.clear()
    _in_memory[key] = found
    return found


def as_computed(snap: Snapshot, record: DerivedRecord) -> QueryPlan | None:
    """The plan by which a query's table was computed, if its inputs still allow it."""
    if record.node.query is None:
        return None
    try:
        found = planned(snap, record.node, tuple(record.sources), helper=bool(record.helper))
    except DefinitionError:
        return None
    # After a purge there is no state, and so no signature.
    same = found.plan.columns == snap.table(record.node.name).types
    return found.plan if same and record.signature in ("", found.signature) else None


def schema_of(
    snap: Snapshot, node: Derived, name: str, coming: Schemas | None, *, helper: bool = False
) -> tuple[str, Mapping[str, str]]:
    if coming and fold(name) in coming:
        return coming[fold(name)]
    table = snap.find(name)
    if table is None or (table.hidden and not helper):
        hint = suggestion(name, snap.heads())
        raise DefinitionError(f"{node.name} reads {name!r}, but there is no such table.{hint}")
    return table.name, table.types


def keep(tx: Transaction, name: str, found: Planned) -> None:
    if found.key not in tx.raw_entries.get(plan_key(name), "")[:64]:
        document = {"key": found.key, "signature": found.signature, "plan": found.plan.to_json()}
        tx.set_entry(plan_key(name), document)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


@contextmanager
def naming(node: Derived) -> Iterator[None]:
    """Makes an error about a definition say whose it is."""
    try:
        yield
    except (DefinitionError, LimitError) as error:
        if str(error).startswith(node.name):
            raise
        raise type(error)(f"{node.name}: {error}") from None
