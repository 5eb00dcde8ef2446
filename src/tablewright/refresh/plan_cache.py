"""Finds a query's plan: in memory, else in the store, else by planning it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, suggestion
from tablewright.errors import DefinitionError, LimitError
from tablewright.refresh import records
from tablewright.refresh.formats import PLAN_FORMAT, STATE_FORMAT
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.records import DerivedRecord, plan_key
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

_MAX_IN_MEMORY = 1_024
Schemas = Mapping[str, tuple[str, Mapping[str, str]]]


class CachedPlan(NamedTuple):
    """`key` hashes the planner's input, and `signature` the plan's result and state layout."""

    plan: QueryPlan
    key: str
    signature: str
    gave_up: bool = False

    def without_operators(self, why: str) -> "CachedPlan":
        """The plan that runs the query as written. It is not stored: the table's record says so."""
        plan = replace(self.plan, operators=[], reason=f"not maintained: {why}")
        return CachedPlan(plan, self.key, digest([self.signature, "without operators"]), True)


_in_memory: dict[str, CachedPlan] = {}


def get_plan(
    snap: Snapshot,
    node: Derived,
    inputs: tuple[str, ...],
    coming: Schemas | None = None,
    *,
    helper: bool = False,
    retry: bool = False,
) -> CachedPlan:
    """Return a query's plan. `coming` has the columns of tables about to be refreshed.

    A plan that has given up its operators gets them back only with `retry`.
    """
    schemas = {fold(name): schema_of(snap, node, name, coming, helper=helper) for name in inputs}
    record = records.load(snap, node.name)
    if record is None or record.definition["query"] != node.query:
        return _planned(snap, node, schemas, [])
    # A table keeps the hugeint sums that an earlier release gave it, and so do its readers.
    types = snap.table(node.name).types
    found = _planned(snap, node, schemas, [name for name in types if "hugeint" in types[name]])
    gave_up = record.gave_up and not (retry or record.is_from_earlier_release)
    return found.without_operators(record.failure) if gave_up and found.plan.direct else found


def _planned(snap: Snapshot, node: Derived, schemas: Schemas, wide: list[str]) -> CachedPlan:
    given = [node.query, node.dialect, sorted(schemas.items()), wide]
    key = digest([PLAN_FORMAT, snap.dialect.name, *given])
    if found := _in_memory.get(key):
        return found
    stored = snap.entry(plan_key(node.name))
    if stored and stored["key"] == key:
        found = CachedPlan(QueryPlan.from_json(stored["plan"]), key, stored["signature"])
    else:
        from tablewright.refresh.planning.planner import plan_query

        with naming_errors(node):
            plan = plan_query(node, lambda name: schemas.get(fold(name)), snap.dialect, wide)
        # The signature has no generated SQL in it, so it survives a move to another engine.
        read = {
            table: [(c, schemas[fold(table)][1][c]) for c in own]
            for table, own in plan.used.items()
        }
        states = [operator.state_columns for operator in plan.stateful]
        meaning = [STATE_FORMAT, node.query, node.dialect, plan.columns, read, states]
        found = CachedPlan(plan, key, digest(meaning))
    if len(_in_memory) >= _MAX_IN_MEMORY:
        _in_memory.clear()
    _in_memory[key] = found
    return found


def as_computed(snap: Snapshot, record: DerivedRecord) -> QueryPlan | None:
    """Return the plan that computed a table, or None if its inputs no longer fit that plan."""
    if record.node.query is None:
        return None
    try:
        found = get_plan(snap, record.node, tuple(record.sources), helper=bool(record.helper))
    except DefinitionError:
        return None
    if found.plan.columns != snap.table(record.node.name).types:
        return None
    # After a purge there is no state, and so no signature.
    return found.plan if record.signature in ("", found.signature) else None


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


def save(tx: Transaction, name: str, found: CachedPlan) -> None:
    if not found.gave_up and found.key not in tx.raw_entries.get(plan_key(name), "")[:64]:
        document = {"key": found.key, "signature": found.signature, "plan": found.plan.to_json()}
        tx.set_entry(plan_key(name), document)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


@contextmanager
def naming_errors(node: Derived) -> Iterator[None]:
    """Prefix a definition error with the name of the derived table."""
    try:
        yield
    except (DefinitionError, LimitError) as error:
        if str(error).startswith(node.name):
            raise
        raise type(error)(f"{node.name}: {error}") from None
