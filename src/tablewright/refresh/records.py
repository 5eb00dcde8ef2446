"""The record of each derived table: its definition, and how far it has read each source."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.refresh.formats import PLAN_FORMAT
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

_PREFIX = "derived/"


class SourcePosition(NamedTuple):
    """How far a source has been read. `columns` are the ids of those that were used.

    `final` is false while the transaction that read the source may still write it.
    """

    id: int
    version: int
    epoch: int
    rows_in: int
    rows_out: int
    columns: list[int]
    final: bool = True

    @classmethod
    def at_head(cls, table: StoredTable, columns: Iterable[str]) -> SourcePosition:
        version, _, rows_in, rows_out, _ = table.head
        ids = [column.id for column in table.select(columns)]
        return cls(table.id, version, table.epoch, rows_in, rows_out, ids)

    def has_rows_of(self, other: SourcePosition) -> bool:
        return (self.id, self.version, self.epoch) == (other.id, other.version, other.epoch)

    def obstacle(self, table: StoredTable, now: SourcePosition) -> str | None:
        """Why the changes from here to `now` cannot be read, or None if they can."""
        if self.id != now.id:
            return f"{table.name} was made anew"
        if self.epoch != now.epoch:
            return f"{table.name} was purged"
        if self.columns != now.columns:
            return f"a column of {table.name} changed"
        if not self.final:
            return f"{table.name} was written after it was read, in one transaction"
        if now.version > self.version and not table.readable(self.version):
            return f"version {self.version} of {table.name} was pruned"
        return None


@dataclass
class DerivedRecord:
    """What a refresh stores about a derived table.

    `signature` identifies the plan, and so what the state tables mean.
    `lineage` has the epoch, as of the last erasure here, of every table that was ever read.
    `remade_from` has the versions from which a purge made the rows, until the next refresh.
    `now` is the time that a query's clock showed.
    `helper` names the node that a hidden table serves.
    `memory` is the state of its contract.
    `closed` is a condition on the groups whose accumulators have been dropped.
    `failure` says how the plan's SQL last failed, and `gave_up` that it is no longer tried.
    `suspect` is set when the table, or one that it reads, has failed an audit.
    `inherited` is a hash of what its labels were inherited from.
    """

    definition: dict[str, Any]
    fingerprint: str
    signature: str
    defined_at: int
    sources: dict[str, SourcePosition]
    lineage: dict[str, int]
    clock: str | None = None
    closed: str | None = None
    helper: str | None = None
    remade_from: dict[str, int | None] | None = None
    now: str | None = None
    memory: dict[str, Any] = field(default_factory=dict)
    tz: str = "UTC"
    plan_format: int = 0
    failure: str = ""
    gave_up: bool = False
    suspect: bool = False
    inherited: str = ""

    @property
    def is_from_earlier_release(self) -> bool:
        return self.plan_format < PLAN_FORMAT

    @cached_property
    def node(self) -> Derived:
        return Derived.from_json(self.definition)

    @property
    def versions_read(self) -> dict[str, int | None]:
        """The version of each source that the rows come from. None if that was never committed."""
        read = {name: at.version if at.final else None for name, at in self.sources.items()}
        return self.remade_from or read

    def holds_purged_rows(self, epochs: Mapping[int, int]) -> bool:
        """Whether a table that it ever read has been purged since, going by the tables' epochs."""
        return any(epochs.get(int(table), epoch) != epoch for table, epoch in self.lineage.items())


def load(snap: Snapshot, name: str) -> DerivedRecord | None:
    document = snap.entry(_PREFIX + fold(name))
    return None if document is None else _record(document)


def load_all(snap: Snapshot) -> list[DerivedRecord]:
    return [_record(document) for document in snap.entries(_PREFIX).values()]


def readers(snap: Snapshot, name: str) -> list[str]:
    """The derived tables that read a table."""
    return [
        record.node.name
        for record in load_all(snap)
        if not record.helper and fold(name) in map(fold, record.sources)
    ]


def with_descendants(snap: Snapshot, name: str) -> list[str]:
    names = [name]
    for each in names:
        names += [reader for reader in readers(snap, each) if reader not in names]
    return names


def mark_suspect(tx: Transaction, name: str) -> None:
    """Make the next refresh of a table, and of each that is made from it, a full one."""
    for each in with_descendants(tx, name):
        if record := load(tx, each):
            record.suspect = True
            save(tx, record)


def as_defined_at(snap: Snapshot, name: str, version: int) -> DerivedRecord | None:
    """The last record of the definition that stood at a version. Release 0.1 kept only today's."""
    former = (_record(json.loads(text)) for text in snap.notes(_former(name)).values())
    known = [r for r in (load(snap, name), *former) if r and r.defined_at <= version]
    return max(known, key=lambda record: record.defined_at, default=None)


def save(tx: Transaction, record: DerivedRecord) -> None:
    name = record.definition["name"]
    earlier = tx.entry(_PREFIX + fold(name))
    if earlier and earlier["defined_at"] != record.defined_at:
        text = json.dumps(earlier | {"memory": {}, "closed": None})
        tx.set_notes(_former(name), {str(earlier["defined_at"]): text})
    document = {key: value for key, value in vars(record).items() if key != "node"}
    tx.set_entry(_PREFIX + fold(name), document)


def forget(tx: Transaction, name: str) -> None:
    tx.set_entry(_PREFIX + fold(name), None)
    tx.set_entry(plan_key(name), None)
    tx.set_notes(_former(name), dict.fromkeys(tx.notes(_former(name))))


def plan_key(name: str) -> str:
    return f"local/plan/{fold(name)}"


def _former(name: str) -> str:
    return f"definitions/{fold(name)}"


def _record(document: dict[str, Any]) -> DerivedRecord:
    document.pop("by_partition", None)  # of release 0.1
    document["sources"] = {name: SourcePosition(*at) for name, at in document["sources"].items()}
    return DerivedRecord(**document)
