"""Finds the recipe of a derived table at a version: stored, in its record, or from the log."""

import dataclasses
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from tablewright.declarations.conditions import Overall, Predicate, Unique
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.refresh import recipes, records
from tablewright.refresh.enforcement import companions
from tablewright.refresh.feeds import Feed
from tablewright.refresh.recipes import Recipe, TableAt
from tablewright.refresh.records import DerivedRecord
from tablewright.refresh.remaking import Remaker, difference, in_transaction, stored_feed
from tablewright.storage.commits import commit_times
from tablewright.storage.database import Database
from tablewright.storage.releases import pin
from tablewright.storage.tables import StoredTable


def remember_releases(db: Database) -> None:
    """Find out what the releases of 0.1 were made from, before any of that is pruned or dropped."""
    in_transaction(db, lambda remaker: Recall(remaker).remember_releases())


class Recall:
    """The recipes of a store. Ask for them before the transaction changes any rows."""

    def __init__(self, remaker: Remaker) -> None:
        self._remaker, self._tx = remaker, remaker.tx
        self._tables = {table.id: table for table in self._tx.tables()}
        self._records = {self._tx.table(r.node.name).id: r for r in records.load_all(self._tx)}
        self._stored = cache(lambda version: recipes.load(self._tx, version))
        self._commits = cache(lambda table: commit_times(self._tx, table))
        self._found: dict[tuple[int, int], Recipe] = {}

    def remember_releases(self) -> None:
        """Store the recipes of each release that lacks them, and pin the versions they read."""
        tx = self._tx
        for version in recipes.missing(tx):
            by_version: dict[int, dict[int, Recipe]] = defaultdict(dict, {version: {}})
            for (table, at), recipe in self.behind([version]).items():
                by_version[at][table] = recipe
                pin(tx, {read for _, read in recipe.reads if read and read != version})
            for at, found in by_version.items():
                recipes.save(tx, at, found, complete=at == version)

    def refreshed_since_release(self) -> list[StoredTable]:
        """The tables that have read more, and changed no row, since the present was released."""
        version = self._tx.version
        stored = self._stored(version)
        tables = [self._tables[key] for key in stored.keys() & self._records.keys()]
        return [t for t in tables if not t.hidden and self._work_out(t, version) != stored[t.id]]

    def behind(self, versions: Iterable[int]) -> dict[tuple[int, int], Recipe]:
        """The recipe of every derived table at these versions, and of all those were made from."""
        pending: list[TableAt] = [(table, v) for v in versions for table in self._records]
        found = {}
        for table, version in pending:
            if version is None or (table, version) in found:
                continue
            if recipe := self._recipe(table, version):
                found[table, version] = recipe
                pending += recipe.reads
        return found

    def last_change(self, table: int, version: int) -> int:
        """The latest commit to a table, even a dropped one, up to a version."""
        versions = list(self._commits(table))
        return versions[at - 1] if (at := bisect_right(versions, version)) else 0

    def _last_refresh(self, table: StoredTable, version: int) -> int:
        """The last change by a version, or 0 if that may be a purge, which reads nothing new."""
        changed = self.last_change(table.id, version)
        return 0 if table.epoch and changed <= table.oldest else changed

    def _recipe(self, key: int, version: int) -> Recipe | None:
        """None if the table is not derived, or did not exist yet."""
        if stored := self._stored(version).get(key):
            return stored
        if key not in self._records or version < self._tables[key].layouts[0].since:
            return None
        if (key, version) not in self._found:
            table = self._tables[key]
            recipe = self._work_out(table, version)
            since = 0 if recipe else self._last_refresh(table, version)
            self._found[key, version] = recipe or Recipe(None, since=since)
        return self._found[key, version]

    def _work_out(self, table: StoredTable, version: int) -> Recipe | None:
        record: DerivedRecord | None = self._records[table.id]
        if version < self._tx.version:
            record = records.as_defined_at(self._tx, table.name, version)
            # A definition that changed no row made no commit, and dates from the next one.
            if record is None and self.last_change(table.id, version + 1) <= version:
                record = records.as_defined_at(self._tx, table.name, version + 1)
        if record is None and self._records[table.id].helper:
            return self._of_earlier_quarantine(table, version)
        if record is None or any(at.id not in self._tables for at in record.sources.values()):
            return None
        if record.helper:
            return self._of_quarantine(record, version)
        latest = self._as_of(record, version, version)
        has_moved = table.head.version > version or record != self._records[table.id]
        has_moved |= any((read or 0) > version for read in record.versions_read.values())
        if (version >= self._tx.version or not has_moved) and (record.now or not record.clock):
            return latest
        # The table has read its inputs up to some version from its last change to this one.
        changed = self.last_change(table.id, version)
        if record.clock and changed:
            latest = dataclasses.replace(latest, now=self._commits(table.id)[changed].isoformat())
        earliest = dataclasses.replace(self._as_of(record, version, changed), now=latest.now)
        quarantines = record.node.contract.on_violation == "quarantine"
        is_certain = not (record.clock or (quarantines and not latest.aside))
        is_certain &= changed == self._last_refresh(table, version)
        if is_certain and earliest == latest:
            return latest
        if self._gives_stored_rows(table, version, latest):
            return latest
        if (is_certain and record.node.query) or self._gives_stored_rows(table, version, earliest):
            return earliest
        return None

    def _as_of(self, record: DerivedRecord, version: int, up_to: int) -> Recipe:
        """The recipe at `version`, with the inputs that the record has read, `up_to` at most."""
        inputs: dict[str, TableAt] = {}
        aside: dict[str, TableAt] = {}
        quarantines = companions.companions(self._tx, record.node.name, companions.QUARANTINE)
        for name, read in record.versions_read.items():
            source = record.sources[name].id
            if read is not None:
                read = self._latest_alike(source, min(read, up_to), version)
            inputs[name] = (source, read)
            if source in quarantines and quarantines[source].layouts[0].since <= version:
                aside[fold(name)] = (quarantines[source].id, version)
        return Recipe(record.definition, inputs, aside, record.now, record.tz)

    def _latest_alike(self, table: int, read: int, version: int) -> int:
        """Prefer `version` to `read` if the table is the same at both: that one is kept anyway."""
        head = self._tables[table].head.version
        changed = head if head <= version else self.last_change(table, version)
        return version if changed <= read else read

    def _of_quarantine(self, record: DerivedRecord, version: int) -> Recipe | None:
        """A quarantine is as its owner saw it. Its own record lags while it has nothing to do."""
        owner = self._recipe(self._tx.table(record.helper).id, version)
        if owner is None or owner.definition is None:
            return None
        own, theirs = self._as_of(record, version, version), dict(owner.reads)
        inputs = {name: (key, theirs.get(key, read)) for name, (key, read) in own.inputs.items()}
        return dataclasses.replace(own, inputs=inputs, tz=owner.tz)

    def _of_earlier_quarantine(self, table: StoredTable, version: int) -> Recipe | None:
        """A quarantine's query changes with its source's columns, so write it for those of then."""
        from tablewright.contracts.expressions import bind
        from tablewright.refresh.enforcement.quarantine_query import quarantine_query
        from tablewright.storage.checks import shape_of

        owner = self._recipe(self._tx.table(self._records[table.id].helper).id, version)
        if owner is None or owner.definition is None:
            return None
        feeds, inputs = self._feeds(owner.inputs), {fold(n): at for n, at in owner.inputs.items()}
        for name, required in owner.node.contract.requires.items():
            on_rows = [condition for condition in required if not isinstance(condition, Overall)]
            is_simple = all(isinstance(condition, Predicate | Unique) for condition in on_rows)
            feed = feeds.get(fold(name))
            if feed and is_simple and owner.aside.get(fold(name)) == (table.id, version):
                source = shape_of(feed.table)
                bound = [bind(condition, source, lambda _: None) for condition in on_rows]
                node = Derived(table.name, quarantine_query(source, bound, {}, None))
                recipe = Recipe(node.to_json(), {source.name: inputs[fold(name)]}, tz=owner.tz)
                return recipe if self._gives_stored_rows(table, version, recipe) else None
        return None

    def _gives_stored_rows(self, table: StoredTable, version: int, recipe: Recipe) -> bool:
        feeds, aside = self._feeds(recipe.inputs), self._feeds(recipe.aside)
        if len(feeds) + len(aside) < len(recipe.reads):
            return False
        plan, then = self._remaker.plan(recipe, feeds), stored_feed(table, version).table
        if plan is None or not table.readable(version):
            return False
        rows = self._remaker.rows("recall", recipe, plan, then, feeds, aside)
        return rows is not None and not difference(then, version, rows).count

    def _feeds(self, reads: Mapping[str, TableAt]) -> dict[str, Feed]:
        """A feed of each version that can still be read."""
        return {
            fold(name): stored_feed(self._tables[key], version)
            for name, (key, version) in reads.items()
            if version is not None and self._tables[key].readable(version)
        }
