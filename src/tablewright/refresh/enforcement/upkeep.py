"""What the rest of a store's life asks of contracts: vetting definitions, purges and drops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import ArrivesWithin
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.refresh import records
from tablewright.refresh.enforcement import companions
from tablewright.refresh.enforcement.catalog import Catalog, refuse_weak
from tablewright.refresh.enforcement.filtered_feed import KeptFeed
from tablewright.refresh.enforcement.lateness import forget_erased
from tablewright.refresh.feeds import Feed
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.report import Discharged
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


class ContractStatus(NamedTuple):
    requires: list[Discharged]
    ensures: list[Discharged]
    quarantined: dict[str, int]


def vet(
    snap: Snapshot,
    node: Derived,
    plan: QueryPlan | None,
    upstream: Iterable[tuple[Derived, QueryPlan]],
    route: str | None,
) -> None:
    """Refuse a new or changed contract before anything is written. `upstream` is about to run."""
    record = records.load(snap, node.name)
    if record and record.fingerprint == node.fingerprint and route is None:
        return
    catalog = Catalog(snap, snap.dialect.name)
    for earlier, its_plan in upstream:
        catalog.declare_node(earlier, its_plan.columns)
    prover = Prover(record.memory.get("proofs") if record else None)
    refuse_weak(
        node, catalog.assess(node, plan, plan.columns if plan else {}, prover), prover, route
    )


def after_purge(tx: Transaction) -> None:
    """Erase purged keys from the records of late arrivals, before anything is derived anew."""
    tables = {table.id: table for table in tx.tables()}
    for record in records.load_all(tx):
        delays = {
            fold(name): condition.seconds
            for name, conditions in record.node.contract.requires.items()
            for condition in conditions
            if isinstance(condition, ArrivesWithin)
        }
        for source, late in companions.companions(tx, record.node.name, companions.LATE).items():
            if (table := tables.get(source)) and table.epoch:
                forget_erased(tx, late, table, delays[fold(table.name)])


def quarantines(snap: Snapshot, node: str) -> list[StoredTable]:
    """The tables that must be derived anew before the node itself is."""
    return list(companions.companions(snap, node, companions.QUARANTINE).values())


def keep_only_kept(
    snap: Snapshot, node: Derived, feeds: dict[str, Feed], version: int | None = None
) -> None:
    """Swap read-only feeds for their rows less the quarantine, as it is or was at `version`."""
    aside = companions.companions(snap, node.name, companions.QUARANTINE)
    required = {fold(name): conditions for name, conditions in node.contract.requires.items()}
    for name, feed in feeds.items():
        if table := aside.get(feed.table.id):
            key = feed.table.layout_at(feed.at).key
            feeds[name] = KeptFeed(feed, Feed(table, at=version), key, required[name])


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


def drop(tx: Transaction, node: str) -> None:
    """Remove the tables that a node's contract keeps."""
    for kind in (companions.QUARANTINE, companions.LATE):
        for source in companions.companions(tx, node, kind):
            companions.drop(tx, node, kind, source)
