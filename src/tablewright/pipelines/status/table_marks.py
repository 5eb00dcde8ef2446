"""What the ledger remembers of tables, and what follows from that for their readers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tablewright.pipelines.definition.nodes import TableNode

_TROUBLES = {"held": "is held", "waiting": "is held", "failed": "could not be refreshed"}


class TableMark(NamedTuple):
    """How a table's last refresh or sync went: ok, quarantined, held, waiting or failed.

    It is `unsynced` when only its sink failed. `basis` is all that the result depended on.
    `error` is the exception's type.
    """

    basis: list[Any] | None = None
    state: str = "ok"
    reason: str = ""
    error: str = ""
    failures: int = 0
    retry_at: float = 0.0

    @property
    def has_failed(self) -> bool:
        return self.state in ("failed", "unsynced")

    @classmethod
    def of(cls, marks: Mapping[str, Any], table: TableNode) -> TableMark:
        return cls(*marks.get(f"table {table.key}", ()))


def loaded_at(marks: Mapping[str, Any], table: TableNode) -> float | None:
    """When a load of the table last succeeded, or failing that, when it was first seen."""
    return marks.get(f"loaded {table.key}", [None])[0]  # type: ignore[no-any-return]


def is_written(marks: Mapping[str, Any], heads: Mapping[str, int], table: TableNode) -> bool:
    head = heads.get(table.key)
    # A first load that fails can leave an empty table, which is not the same as no rows.
    awaits_load = bool(table.parents) and not table.derived and f"written {table.key}" not in marks
    return head is not None and bool(head or not awaits_load)


def is_abandoned(marks: Mapping[str, Any], table: TableNode) -> bool:
    """Whether ticks used to derive a table that queries still read, and nothing declares now."""
    basis = None if table.is_declared else TableMark.of(marks, table).basis
    return bool(basis and basis[0])


def trouble(
    marks: Mapping[str, Any], table: TableNode, troubles: Mapping[TableNode, str]
) -> str | None:
    """Why a table is not current, given the `troubles` of its inputs."""
    if above := next(filter(None, map(troubles.get, table.inputs)), None):
        return above
    if is_abandoned(marks, table):
        return f"the table {table.name} is no longer declared"
    is_kept = table.derived or (table.table and table.table.source)
    said = is_kept and _TROUBLES.get(TableMark.of(marks, table).state)
    return f"the table {table.name} {said}" if said else None
