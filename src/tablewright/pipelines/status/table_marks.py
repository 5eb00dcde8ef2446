"""Reads the ledger's marks about tables: whether each is written, loaded and up to date."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tablewright.pipelines.definition.nodes import TableNode

_OUTDATED_STATES = {"held": "is held", "waiting": "is held", "failed": "could not be refreshed"}


class TableMark(NamedTuple):
    """The result of a table's last refresh or sync.

    `state` is ok, quarantined, held, waiting, failed, or unsynced if only its sink failed.
    `signature` lists all that the result depended on. `error` is the exception's type.
    `notices` are those of its source.
    """

    signature: list[Any] | None = None
    state: str = "ok"
    reason: str = ""
    error: str = ""
    failures: int = 0
    retry_at: float = 0.0
    notices: Sequence[Sequence[str]] = ()

    @property
    def has_failed(self) -> bool:
        return self.state in ("failed", "unsynced")

    @classmethod
    def of(cls, marks: Mapping[str, Any], table: TableNode) -> TableMark:
        return cls(*marks.get(f"table {table.key}", ()))


def loaded_at(marks: Mapping[str, Any], table: TableNode) -> float | None:
    """Return when a load of the table last succeeded, or else when it was first seen."""
    return marks.get(f"loaded {table.key}", [None])[0]  # type: ignore[no-any-return]


def loaded_version(marks: Mapping[str, Any], key: str) -> int | None:
    """Return the table's version after its last load."""
    return next(iter(marks.get(f"loaded {key}", [])[1:]), None)


def is_written(marks: Mapping[str, Any], heads: Mapping[str, int], table: TableNode) -> bool:
    head = heads.get(table.key)
    if table.owner:
        return head is not None and is_written(marks, heads, table.owner)
    # A first load that fails can leave an empty table, which is not the same as no rows.
    awaits_load = bool(table.parents) and not table.derived and f"written {table.key}" not in marks
    return head is not None and bool(head or not awaits_load)


def is_undeclared(marks: Mapping[str, Any], table: TableNode) -> bool:
    """Return whether queries still read a table that was derived and is no longer declared."""
    signature = None if table.is_declared else TableMark.of(marks, table).signature
    return bool(signature and signature[0])


def why_outdated(
    marks: Mapping[str, Any], table: TableNode, outdated: Mapping[TableNode, str]
) -> str | None:
    """Return why a table is not current, if it is not. `outdated` has its inputs' reasons."""
    if reason := next(filter(None, map(outdated.get, table.inputs)), None):
        return reason
    if is_undeclared(marks, table):
        return f"the table {table.name} is no longer declared"
    is_refreshed = table.derived or (table.table and table.table.source)
    phrase = is_refreshed and _OUTDATED_STATES.get(TableMark.of(marks, table).state)
    return f"the table {table.name} {phrase}" if phrase else None
