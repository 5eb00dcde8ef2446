"""SQL for a derived table's sources: their current rows, their earlier rows and their changes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from tablewright.declarations.names import fold
from tablewright.refresh.operators.operator import listed
from tablewright.storage.reads import rows_sql, signed_between, valid_at
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import Head, StoredTable
from tablewright.storage.transaction import Transaction


class ChangePool:
    """Fetches a table's changes once for all derived tables in a commit, in the columns used."""

    def __init__(self, snap: Snapshot) -> None:
        self._snap = snap
        self._columns: dict[str, set[str]] = defaultdict(set)
        self._readers: Counter[str] = Counter()
        self._fetched: dict[tuple[int, int, Head], tuple[str, set[str]]] = {}

    def expect(self, table: str, columns: Iterable[str], readers: int) -> None:
        self._columns[fold(table)].update(map(fold, columns))
        self._readers[fold(table)] += readers

    def changes(self, table: StoredTable, since: int, columns: Iterable[str]) -> str:
        """Return a relation with the sign `w` and at least these columns, by physical name."""
        wanted, key = set(map(fold, columns)), (table.id, since, table.head)
        relation, held = self._fetched.get(key, (None, set()))
        if relation is not None and wanted <= held:
            return relation
        wanted |= self._columns[fold(table.name)]
        chosen = [column for column in table.columns if fold(column.name) in wanted]
        table.require_readable(since)
        leading = "".join(f"{column.physical}, " for column in chosen)
        select = signed_between(table, leading, "w", _version_sql(self._snap, since))
        if self._readers[fold(table.name)] <= 1:
            return f"({select})"
        relation = self._snap.session.temp(select).sql
        self._fetched[key] = relation, wanted
        return relation


class Feed:
    """One source table. `since` is the version last read, if maintenance can continue from it.

    A `columns` argument maps aliases (ready for SQL) to the table's column names. With `at`, the
    feed shows that version instead of the current one.
    """

    def __init__(
        self,
        table: StoredTable,
        since: int | None = None,
        changed: int = 0,
        pool: ChangePool | None = None,
        at: int | None = None,
    ) -> None:
        self.table = table
        self.since = since
        # An upper bound on the rows added plus removed. 0 means no change.
        self.changed = changed
        self.pool = pool or ChangePool(table.snapshot)
        self.at = at

    @property
    def size(self) -> int:
        return self.table.head.rows

    def rows(self, columns: Mapping[str, str], *, old: bool = False) -> str:
        table, version = self.table, self.since if old and self.changed else self.at
        if version is None or version >= table.head.version:
            return f"select {listed(self._named(columns))} from {table.current}"
        if self.at is None:
            # `since` is set only if the columns in use have not been altered since then.
            items = listed(self._named(columns))
            return valid_at(table, items, _version_sql(table.snapshot, version))
        rows = rows_sql(table, table.snapshot.dialect, version, columns.values())
        return f"select * from ({rows}) t({listed(columns)})" if columns else rows

    def changes(self, columns: Mapping[str, str]) -> str:
        assert self.since is not None
        relation = self.pool.changes(self.table, self.since, columns.values())
        return f"select {listed(self._named(columns), ['w'])} from {relation} c"

    def _named(self, columns: Mapping[str, str]) -> list[str]:
        stored = self.table.select(columns.values())
        return [f"{c.physical} as {name}" for c, name in zip(stored, columns, strict=True)]


def _version_sql(snap: Snapshot, version: int) -> str:
    return snap.session.parameter(version) if isinstance(snap, Transaction) else f"{version:d}"
