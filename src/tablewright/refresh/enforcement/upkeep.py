"""What the rest of a store's life asks of contracts: vetting definitions, purges and drops."""

from __future__ import annotations

from typing import NamedTuple

from tablewright.refresh import records
from tablewright.refresh.enforcement import companions
from tablewright.refresh.report import Discharged
from tablewright.storage.snapshot import Snapshot


class ContractStatus(NamedTuple):
    requires: list[Discharged]
    ensures: list[Discharged]
    quarantined: dict[str, int]


def standing(snap: Snapshot, node: str) -> ContractStatus:
    """How a stored node's conditions were established, and what it has set aside."""
    record = records.load(snap, node)
    parts = record.memory.get("discharged", {}) if record else {}
    requires, ensures = (
        [Discharged(*fields) for fields in parts.get(part, ())] for part in ("requires", "ensures")
    )
    names = {table.id: table.name for table in snap.tables()}
    aside = companions.companions(snap, node, companions.QUARANTINE)
    counts = {names[source]: table.head.rows for source, table in aside.items() if source in names}
    return ContractStatus(requires, ensures, counts)
