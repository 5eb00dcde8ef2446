"""Carries a purge into every table that was ever derived from the purged ones."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from typing import NamedTuple, TypeVar

from tablewright.declarations.names import fold
from tablewright.engines.base import Relation
from tablewright.refresh import records, remaking
from tablewright.refresh.effects import Effect, Effects
from tablewright.refresh.recall import Recall
from tablewright.refresh.records import DerivedRecord
from tablewright.refresh.remaking import Remaker, StagedFeed
from tablewright.storage import erasure, schema
from tablewright.storage.database import Database
from tablewright.storage.releases import mark_amended, releases
from tablewright.storage.tables import StoredTable

T = TypeVar("T")


class Damage(NamedTuple):
    """The tables that releases lose, as (table, release), and those now empty or incomplete."""

    lost: tuple[tuple[str, str], ...]
    emptied: tuple[str, ...]


class Descendants:
    """The derived tables during a purge. Make this before erasing rows, and `rebuild` after."""

    def __init__(self, remaker: Remaker) -> None:
        self._remaker, self._tx = remaker, remaker.tx
        tx, self._recall = self._tx, Recall(remaker)
        self._recall.remember_releases()
        self._recipes = self._recall.behind([*(r.version for r in releases(tx)), tx.next_version])
        self._records = {tx.table(r.node.name).id: r for r in records.load_all(tx)}
        self.erased = erasure.Erased(tx)
        self.rebuilt: list[StoredTable] = []

    def rebuild(self, purged: Collection[StoredTable] = ()) -> Damage:
        """Erase the history and state of all that was made from erased rows, or from `purged`.

        Only the present, the releases and the versions that those were made from are written again.
        """
        tx = self._tx
        untraced = self._untraced()
        for table in purged:
            # What a prune deleted cannot be tested, but may live on in what was made from it.
            if table.oldest:
                erasure.start_epoch(tx, table)
        reached = self._reached()
        effects = Effects(
            self._remaker,
            self._recipes,
            self._records,
            self.erased,
            reached,
            untraced,
            self._recall.last_change,
        )
        tables = [table for table in tx.tables() if table.id in reached & self._records.keys()]
        wanted = defaultdict(set)
        for key, version in self._recipes:
            wanted[key].add(version)
        # Every effect reads stored rows, so all are needed before the first table is rewritten.
        found = {
            table.id: {
                version: effects.of((table.id, version))
                for version in wanted[table.id] | {release.version for release in releases(tx)}
                if table.readable(version)
            }
            for table in tables
        }
        incomplete = self._incomplete(found)
        emptied = sorted(table.name for table in tables if table.id in incomplete)
        damage = Damage(self._amend_releases(tables, found), tuple(emptied))
        has_contracts = any(self._records[table.id].node.contract for table in tables)
        if has_contracts:
            from tablewright.refresh.enforcement import lateness

            lateness.judge_before_rewrite(tx, found.keys(), incomplete)
        for table in tables:
            self._rewrite(table, found[table.id])
        if has_contracts:
            lateness.erase_late_keys(tx, reached)
        for table in tables:
            self._reset_record(table, found[table.id][tx.next_version])
        self.rebuilt = tables
        return damage

    def _untraced(self) -> set[int]:
        """The tables that were rewritten otherwise, or by a purge of 0.1 that did not finish."""
        epochs = {table.id: table.epoch for table in self._tx.tables()}
        return {
            key
            for record in self._records.values()
            for key, epoch in ((int(key), epoch) for key, epoch in record.lineage.items())
            if key in epochs and epochs[key] != epoch + self.erased.erasures[key]
        }

    def _reached(self) -> set[int]:
        """The tables with a new epoch, and all that ever read one of them or a dropped table."""
        epochs = {table.id: table.epoch for table in self._tx.tables()}
        lineages = {
            key: {int(source): epoch for source, epoch in record.lineage.items()}
            for key, record in self._records.items()
        }
        reached = {s for read in lineages.values() for s in read if epochs.get(s) != read[s]}
        return _with_readers(reached, {key: read.keys() for key, read in lineages.items()})

    def _incomplete(self, found: Mapping[int, Mapping[int, Effect]]) -> set[int]:
        """The tables whose present rows cannot all be had, and those that are made from them."""
        present = self._tx.next_version
        reads = {
            key: {source for source, at in self._recipes[key, present].reads if at == present}
            for key in found
        }
        lacking = {key for key in found if found[key][present].state in ("lost", "partial")}
        return _with_readers(lacking, reads)

    def _amend_releases(
        self, tables: list[StoredTable], found: Mapping[int, Mapping[int, Effect]]
    ) -> tuple[tuple[str, str], ...]:
        """Mark the releases that change, and return each (table, release) that is lost."""
        tx, lost = self._tx, []
        for release in releases(tx):
            for table in tables:
                effect = found[table.id].get(release.version)
                if effect and effect.state != "same":
                    mark_amended(tx, release)
                if effect and effect.state == "lost":
                    lost.append((table.name, release.name))
        return tuple(sorted(lost))

    def _rewrite(self, table: StoredTable, effects: Mapping[int, Effect]) -> None:
        tx = self._tx
        rows: dict[int, Relation | None] = {}
        for version, (_, feed, _) in effects.items():
            if feed is not None:
                named = feed.rows({tx.dialect.quote(name): name for name in feed.table.types})
                # The table has no key, so a write needs to know only that there may be rows.
                rows[version] = Relation(f"({named})", 1) if isinstance(feed, StagedFeed) else None
        erasure.rebuild_history(tx, table, rows)
        schema.drop_states(tx, table)

    def _reset_record(self, table: StoredTable, present: Effect) -> None:
        tx, record = self._tx, self._records[table.id]
        epochs = {str(each.id): each.epoch for each in tx.tables()}
        record.lineage = {key: epochs[key] for key in record.lineage if key in epochs}
        record.signature, record.closed = "", None
        # The contract's running totals include the erased rows.
        record.memory = {k: v for k, v in record.memory.items() if k not in _RUNNING}
        inputs = self._recipes[table.id, tx.next_version].inputs
        if present.feed is None:
            record.remade_from = dict.fromkeys(record.sources, 0)
        elif inputs:
            record.remade_from = {name: version for name, (_, version) in inputs.items()}
        records.save(tx, record)


_RUNNING = ("totals", "established")


def erase_descendants(db: Database) -> None:
    """Finish a purge of release 0.1, which erased the derived tables in a commit of their own."""
    remaking.in_transaction(db, lambda remaker: Descendants(remaker).rebuild())


def awaiting_refresh(found: list[DerivedRecord]) -> list[DerivedRecord]:
    """The queries that a purge has left without their state, unless they wait for a function."""
    left = {fold(r.node.name): r for r in found if r.remade_from is not None and not r.helper}
    functions = {name for name, record in left.items() if record.node.query is None}
    waiting = _with_readers(functions, {n: set(map(fold, r.sources)) for n, r in left.items()})
    return [record for name, record in left.items() if name not in waiting]


def _with_readers(tables: set[T], reads: Mapping[T, Set[T]]) -> set[T]:
    """These tables, and all that read one of them, directly or not."""
    while more := {key for key in reads.keys() - tables if reads[key] & tables}:
        tables = tables | more
    return tables
