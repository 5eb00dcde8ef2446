"""`TableReader`: reads one table, now or at any version."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from tablewright.api.as_of import is_as_of_slot, refuse_in_backfill, viewpoint_of
from tablewright.declarations.labels import Labels
from tablewright.declarations.names import name_list
from tablewright.declarations.table import Names
from tablewright.errors import DefinitionError
from tablewright.storage import history
from tablewright.storage.commits import Commit, read_log
from tablewright.storage.database import Database
from tablewright.storage.history import SortedQuery
from tablewright.storage.labels import labels_of
from tablewright.storage.reads import Viewpoint, no_rows_sql
from tablewright.storage.releases import Moment, releases, resolve_version
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.unwritten import table_to_read, visible

if TYPE_CHECKING:
    import pyarrow as pa

    from tablewright.storage.queries import Parameters


class TableReader:
    """Reads one table: as it is now, or always at one version if pinned.

    `version`, `release` and `at` choose another version. `as_of` gives the rows as they were known
    at a date, from vintages. `where` is DuckDB SQL on either engine, with `params` for its `?` or
    `$name` placeholders.
    """

    def __init__(
        self, database: Database, name: str, pin: int | None = None, store_pin: int | None = None
    ) -> None:
        self._database = database
        self.name = name
        self._pin = pin
        # A vintage may arrive without changing this table, so its pinned reads as of a date are
        # at a version of the whole store: by default, that of the first such read.
        self._store_pin = store_pin

    @property
    def exists(self) -> bool:
        with self._database.read() as snap:
            return snap.find(self.name) is not None

    @property
    def columns(self) -> dict[str, str]:
        with self._database.read() as snap:
            return dict(table_to_read(snap, self.name).layout_at(self._pin).types)

    @property
    def key(self) -> tuple[str, ...]:
        with self._database.read() as snap:
            return table_to_read(snap, self.name).layout_at(self._pin).key

    @property
    def labels(self) -> dict[str, Labels]:
        """The label, value labels and display format of each column that has any."""
        with self._database.read() as snap:
            return self._labels(snap)

    @property
    def version(self) -> int:
        """The version it is pinned to, else that of its latest change (0 before any)."""
        if self._pin is not None:
            return self._pin
        with self._database.read() as snap:
            return self._stored(snap).head.version

    def pinned(self, version: int | None = None) -> TableReader:
        """A read-only handle that keeps seeing this version, by default the present one."""
        if version is not None:
            return TableReader(self._database, self.name, version, version)
        with self._database.read() as snap:
            latest = snap.latest if self._store_pin is None else self._store_pin
        return TableReader(self._database, self.name, self.version, latest)

    def read(
        self,
        columns: Names | None = None,
        where: str | None = None,
        params: Parameters = None,
        *,
        version: int | None = None,
        release: str | None = None,
        at: Moment | None = None,
        as_of: Moment | None = None,
        limit: int | None = None,
    ) -> pa.Table:
        """The rows, in no particular order."""
        from tablewright.formats.labels import labelled_table

        with self._database.read() as snap:
            sql, types = self._select(snap, columns, where, params, as_of, version, release, at)
            limited = sql if limit is None else f"{sql} limit {int(limit)}"
            labels = self._labels(snap, version, release, at)
            return labelled_table(snap.session.arrow(limited, (), types), labels)

    def batches(
        self,
        columns: Names | None = None,
        where: str | None = None,
        params: Parameters = None,
        *,
        version: int | None = None,
        release: str | None = None,
        at: Moment | None = None,
        as_of: Moment | None = None,
    ) -> pa.RecordBatchReader:
        """The rows in bounded memory. The store is not held while you iterate."""
        from tablewright.engines.results import spooled
        from tablewright.formats.labels import labelled_batches

        with self._database.read() as snap:
            sql, types = self._select(snap, columns, where, params, as_of, version, release, at)
            labels = self._labels(snap, version, release, at)
            return labelled_batches(spooled(snap.session.batches(sql, (), types)), labels)

    def count(
        self,
        where: str | None = None,
        params: Parameters = None,
        *,
        version: int | None = None,
        release: str | None = None,
        at: Moment | None = None,
        as_of: Moment | None = None,
    ) -> int:
        with self._database.read() as snap:
            sql, _ = self._select(snap, None, where, params, as_of, version, release, at)
            return int(snap.session.value(f"select count(*) from ({sql}) q"))

    def export(
        self,
        path: str | os.PathLike[str],
        columns: Names | None = None,
        where: str | None = None,
        params: Parameters = None,
        *,
        version: int | None = None,
        release: str | None = None,
        at: Moment | None = None,
        as_of: Moment | None = None,
        **options: Any,
    ) -> int:
        """Write a file in the format of its suffix, sorted by key; return the row count.

        Options are `format`, `decode`, `labels`, `tz`, `approximate` and `escape_formulas`.
        """
        from tablewright.formats.export import export_rows

        with self._database.read() as snap:
            rows = self._sorted(snap, columns, where, params, as_of, version, release, at)
            return export_rows(rows, path, **options)

    def changes(self, since: int | str = 0, until: int | str | None = None) -> pa.Table:
        """The net change between two versions or releases.

        The first column, `change`, is `added`, `removed`, or `before` and `after` for a key
        whose row changed.
        """

        def query(snap: Snapshot, table: StoredTable) -> SortedQuery:
            first, last = (
                resolve_version(snap, release=v) if isinstance(v, str) else resolve_version(snap, v)
                for v in (since, self._pin if until is None else until)
            )
            if last is not None and (first or 0) > last:
                raise DefinitionError(
                    f"since (version {first}) comes after until (version {last})."
                )
            return history.changes(table, snap.dialect, first or 0, last)

        return self._fetch(query)

    def history(
        self,
        where: str | None = None,
        params: Parameters = None,
        *,
        by: Literal["version", "release"] = "version",
    ) -> pa.Table:
        """Every row the table has had, once, with the versions or releases that have it."""
        if by == "version":
            return self._fetch(lambda snap, t: history.by_version(t, snap.dialect), where, params)
        if by != "release":
            raise DefinitionError(f"by is 'version' or 'release', not {by!r}.")
        return self._fetch(
            lambda snap, t: history.by_release(t, snap.dialect, releases(snap)), where, params
        )

    def log(self, limit: int | None = None) -> list[Commit]:
        """The commits that changed this table, newest first."""
        with self._database.read() as snap:
            return read_log(snap, self._stored(snap), limit)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.batches().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<table {self.name}{'' if self._pin is None else f'@v{self._pin}'}>"

    def _stored(self, snap: Snapshot) -> StoredTable:
        return visible(snap.table(self.name), self.name)

    def _labels(self, snap: Snapshot, *when: Any) -> dict[str, Labels]:
        version = resolve_version(snap, *when)
        version = resolve_version(snap, self._pin) if version is None else version
        return labels_of(table_to_read(snap, self.name), version)

    def _sorted(
        self,
        snap: Snapshot,
        columns: Names | None,
        where: str | None,
        params: Parameters,
        as_of: Moment | None,
        *when: Any,
    ) -> pa.RecordBatchReader:
        """The rows by key, with their labels. Read them before the snapshot's next query."""
        from tablewright.formats.labels import labelled_batches

        sql, types = self._select(snap, columns, where, params, as_of, *when, ordered=True)
        labels = self._labels(snap, *when)
        return labelled_batches(snap.session.batches(sql, (), types), labels)

    def _select(
        self,
        snap: Snapshot,
        columns: Names | None,
        where: str | None,
        params: Parameters,
        as_of: Moment | None,
        *when: Any,
        ordered: bool = False,
    ) -> tuple[str, dict[str, str]]:
        table, quote = table_to_read(snap, self.name), snap.dialect.quote
        if not table.columns:
            # Neither declared nor written, so there are only those that are asked for.
            types = dict.fromkeys(name_list(columns or "column1", "columns"), "text")
            return no_rows_sql(snap.dialect, types), types
        version = resolve_version(snap, *when)
        if version is None and self._pin is not None:
            version = resolve_version(snap, self._pin)
            if as_of is not None or is_as_of_slot(self._database, snap, table):
                if self._store_pin is None:
                    self._store_pin = snap.latest
                # A query may have been edited, with no commit, since this version was released.
                is_present = self._store_pin == snap.latest
                version = None if is_present else resolve_version(snap, self._store_pin)
        view = viewpoint_of(self._database, snap, version, as_of)
        view.include([table])
        layout = table.layout_at(version)
        chosen = table.select(None if columns is None else name_list(columns, "columns"), version)
        if not chosen:
            raise DefinitionError("Name at least one column to read.")
        types = {column.name: column.type for column in chosen}
        if where is None and not ordered:
            return view.rows(table, types), types
        rows = view.rows(table)
        sql = f"select {', '.join(map(quote, types))} from ({rows}) t"
        sql += _where(snap, layout.types, where, params, view)
        if ordered and layout.key:
            sql += f" order by {', '.join(f't.{quote(name)}' for name in layout.key)}"
        return sql, types

    def _fetch(
        self,
        build: Callable[[Snapshot, StoredTable], SortedQuery],
        where: str | None = None,
        params: Parameters = None,
    ) -> pa.Table:
        with self._database.read() as snap:
            refuse_in_backfill(self._database, snap, self._stored(snap))
            return fetch_sorted(snap, build(snap, self._stored(snap)), where, params)


def fetch_sorted(
    snap: Snapshot, query: SortedQuery, where: str | None = None, params: Parameters = None
) -> pa.Table:
    condition = _where(snap, query.columns, where, params, Viewpoint())
    sql = f"select * from ({query.sql}) t{condition} order by {', '.join(query.order)}"
    return snap.session.arrow(sql, (), query.columns)


def _where(
    snap: Snapshot,
    types: dict[str, str],
    where: str | None,
    params: Parameters,
    view: Viewpoint,
) -> str:
    if where is None:
        return ""
    from tablewright.storage.queries import predicate

    return f" where {predicate(snap, types, where, params, view)}"
