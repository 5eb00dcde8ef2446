"""Works out what an erasure does to each derived table at each version, before any is changed."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

from tablewright.declarations.names import fold
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.operator import listed, union_all
from tablewright.refresh.recipes import Recipe, TableAt
from tablewright.refresh.records import DerivedRecord
from tablewright.refresh.remaking import Remaker, StagedFeed, difference, stored_feed
from tablewright.storage.erasure import Erased
from tablewright.storage.tables import Column, Layout, StoredTable


class Effect(NamedTuple):
    """A table at one version, after the erasure. `feed` is None if its rows cannot be had.

    `difference` is a relation of the rows that left or arrived, where those are known. Only the
    present can be `partial`: a function's table without the partitions that it must compute again.
    """

    state: Literal["same", "changed", "partial", "lost"]
    feed: Feed | None = None
    difference: str | None = None


_LOST = Effect("lost")


class Effects:
    """`reached` are the tables that may have held erased rows. The present is `next_version`.

    `untraced` are those among them whose rows were rewritten without `erased` seeing it.
    """

    def __init__(
        self,
        remaker: Remaker,
        recipes: Mapping[tuple[int, int], Recipe],
        derived: Mapping[int, DerivedRecord],
        erased: Erased,
        reached: Collection[int],
        untraced: Collection[int],
        last_change: Callable[[int, int], int],
    ) -> None:
        self._remaker, self._tx, self._recipes = remaker, remaker.tx, recipes
        self._derived, self._erased, self._last_change = derived, erased, last_change
        self._reached, self._untraced = reached, untraced
        self._tables = {table.id: table for table in self._tx.tables()}
        self._known: dict[TableAt, Effect] = {}

    def of(self, at: TableAt) -> Effect:
        if at not in self._known:
            found = self._work_out(*at)
            if at[0] in self._untraced and found.feed:
                found = Effect("changed", found.feed)
            self._known[at] = found
        return self._known[at]

    def _work_out(self, key: int, version: int | None) -> Effect:
        table = self._tables.get(key)
        if version is None or (table and not table.readable(version)):
            return _LOST if key in self._reached else Effect("same")
        recipe = self._recipes.get((key, version))
        if table is None:
            return self._of_dropped(key, version, recipe)
        stored = stored_feed(table, version)
        if recipe is None:
            left = self._erased.rows(key, version, version)
            return Effect("changed" if left else "same", stored, left)
        if recipe.definition is None:
            suspect = self._may_have_read_erased(key, recipe.since, version, {key})
            return _LOST if suspect else Effect("same", stored)
        states = {self.of(at).state for at in recipe.reads}
        if states <= {"same"}:
            return Effect("same", stored)
        if recipe.node.query is None:
            return self._without_partitions(recipe, stored, version)
        rows = self._run(recipe, stored.table, version)
        return _LOST if rows is None else self._compared(stored, rows, version)

    def _of_dropped(self, key: int, version: int, recipe: Recipe | None) -> Effect:
        """A contract that is edited drops its quarantine, which a release's table still needs."""
        if recipe is None or recipe.definition is None:
            return Effect("same")
        is_same = all(self.of(at).state == "same" for at in recipe.reads)
        feeds = self._feeds(recipe.inputs)
        if feeds and (plan := self._remaker.plan(recipe, feeds)):
            columns = tuple(Column(n, *column) for n, column in enumerate(plan.columns.items(), 1))
            like = next(iter(feeds.values())).table
            table = dataclasses.replace(like, id=key, layouts=(Layout(0, columns, ()),))
            if rows := self._run(recipe, table, version):
                return Effect("same" if is_same else "changed", StagedFeed(table, rows))
        return Effect("same") if is_same else _LOST

    def _feeds(self, reads: Mapping[str, TableAt]) -> dict[str, Feed] | None:
        found = {fold(name): feed for name, at in reads.items() if (feed := self.of(at).feed)}
        return found if len(found) == len(reads) else None

    def _run(self, recipe: Recipe, table: StoredTable, version: int) -> str | None:
        feeds, aside = self._feeds(recipe.inputs), self._feeds(recipe.aside)
        if feeds is None or aside is None or not (plan := self._remaker.plan(recipe, feeds)):
            return None
        if plan.volatile and version < self._tx.next_version:
            return None
        return self._remaker.rows(f"purge at {version}", recipe, plan, table, feeds, aside)

    def _compared(self, stored: Feed, rows: str, version: int) -> Effect:
        moved = difference(stored.table, version, rows)
        if not moved.count:
            return Effect("same", stored)
        return Effect("changed", StagedFeed(stored.table, rows), moved.sql)

    def _without_partitions(self, recipe: Recipe, stored: Feed, version: int) -> Effect:
        """A function cannot be called here. But a partition with no input left has no rows."""
        session, dialect, table = self._tx.session, self._tx.dialect, stored.table
        names = recipe.node.partition_by
        if not _has_columns(stored, names):
            return _LOST
        key = table.select(names)

        def keys_in(feed: Feed) -> str:
            pairs = zip(feed.table.select(names), key, strict=True)
            return listed(f"{dialect.cast(a.physical, b.type)} as {b.physical}" for a, b in pairs)

        own = set(map(fold, recipe.node.inputs))
        inputs = [self.of(at) for name, at in recipe.inputs.items() if fold(name) in own]
        parts = []
        for state, feed, moved in (*inputs, *map(self.of, recipe.aside.values())):
            if state != "same":
                if not (moved and feed and _has_columns(feed, names)):
                    return _LOST
                parts.append(f"select {keys_in(feed)} from {moved} d")
        if not parts:
            return Effect("same", stored)
        touched = session.temp(f"select distinct * from ({union_all(parts)}) q").sql
        same = " and ".join(dialect.same(f"i.{c.physical}", f"k.{c.physical}", c.type) for c in key)

        def among_touched(rows: str, *, found: bool = True) -> str:
            return dialect.semi_join(rows, f"select * from {touched}", same, found=found)

        def has_rows_left(feed: Feed | None) -> bool:
            if feed is None or not _has_columns(feed, names):
                return feed is None
            rows = f"select {keys_in(feed)} from ({_by_physical_name(feed)}) q"
            return bool(session.fetch(f"select 1 from ({among_touched(rows)}) q limit 1"))

        is_partial = any(has_rows_left(effect.feed) for effect in inputs)
        if is_partial and version < self._tx.next_version:
            return _LOST
        rest = session.temp(among_touched(_by_physical_name(stored), found=False)).sql
        effect = self._compared(stored, rest, version)
        return effect._replace(state="partial") if is_partial else effect

    def _may_have_read_erased(self, key: int, since: int, until: int, seen: set[int]) -> bool:
        """Whether erased rows could have reached a table that read its inputs in this range."""
        for source in set(map(int, self._derived[key].lineage)) - seen:
            table, has_moved = self._tables.get(source), self._last_change(source, until) > since
            if table is None:
                suspect = has_moved
            elif source in self._derived:
                start = self._last_change(source, since)
                suspect = self._may_have_read_erased(source, start, until, seen | {source})
            else:
                was_pruned = source in self._reached and has_moved and not table.readable(since)
                suspect = was_pruned or bool(self._erased.rows(source, since, until))
            if suspect or source in self._untraced:
                return True
        return False


def _has_columns(feed: Feed, names: Collection[str]) -> bool:
    return bool(names) and all(fold(name) in feed.table.layout.by_name for name in names)


def _by_physical_name(feed: Feed) -> str:
    return feed.rows({column.physical: column.name for column in feed.table.columns})
