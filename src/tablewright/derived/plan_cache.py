"""Plans, from this process's memory, from the store, or as a last resort from the planner."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, suggestion
from tablewright.derived.plan import PLAN_FORMAT, Plan
from tablewright.derived.records import plan_key
from tablewright.errors import DefinitionError, LimitError
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

_MOST_IN_MEMORY = 1_024
Schemas = Mapping[str, tuple[str, Mapping[str, str]]]


class Planned(NamedTuple):
    """`key` changes with anything the planner saw; `signature` only if the outcome does."""

    plan: Plan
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
    schemas = {}
    for name in inputs:
        table = snap.find(name)
        if coming and fold(name) in coming:
            schemas[fold(name)] = coming[fold(name)]
        elif table is not None and (helper or not table.hidden):
            schemas[fold(name)] = table.name, table.types
        else:
            hint = suggestion(name, snap.heads())
            raise DefinitionError(f"{node.name} reads {name!r}, but there is no such table.{hint}")
    key = digest(
        [PLAN_FORMAT, snap.dialect.name, node.query, node.dialect, sorted(schemas.items())]
    )
    if found := _in_memory.get(key):
        return found
    stored = snap.entry(plan_key(node.name))
    if stored and stored["key"] == key:
        found = Planned(Plan.from_json(stored["plan"]), key, stored["signature"])
    else:
        from tablewright.derived.planner import plan_query

        with naming(node):
            plan = plan_query(node, lambda name: schemas.get(fold(name)), snap.dialect)
        outcome = plan.to_json()["operators"] or [plan.direct, sorted(schemas.items())]
        found = Planned(plan, key, digest([PLAN_FORMAT, snap.dialect.name, plan.columns, outcome]))
    if len(_in_memory) >= _MOST_IN_MEMORY:
        _in_memory.clear()
    _in_memory[key] = found
    return found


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
