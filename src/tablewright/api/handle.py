"""`TableHandle`: writes, alters and purges one table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from tablewright.api.as_of import viewpoint_of
from tablewright.api.declare import declare, extend
from tablewright.api.inputs import input_rules
from tablewright.api.reader import TableReader, fetch_sorted
from tablewright.declarations.table import Names, Table
from tablewright.declarations.wording import left_out
from tablewright.engines.base import Relation
from tablewright.errors import DataError, DefinitionError, SchemaError
from tablewright.kinds.registry import kind_of
from tablewright.storage import changesets, history
from tablewright.storage.commits import Counts
from tablewright.storage.label_writes import load_labels
from tablewright.storage.releases import Moment, resolve_version
from tablewright.storage.scopes import ScopeLike
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import has_vintages, require_vintages
from tablewright.storage.writes import TableWriter, Write

if TYPE_CHECKING:
    import pyarrow as pa

    from tablewright.api.purge import Purge
    from tablewright.api.store import Store
    from tablewright.declarations.conditions import Conditions
    from tablewright.engines.rows import Rows
    from tablewright.storage.queries import Parameters


@dataclass(frozen=True)
class Diff:
    """What a `replace` would do. `rows` has the shape of `changes`. False if nothing."""

    added: int
    changed: int
    removed: int
    rows: pa.Table = field(repr=False)
    barred: int = 0

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)

    def __str__(self) -> str:
        counts = Counts(self.added, self.changed, self.removed)
        return f"{counts}, {left_out(self.barred)}" if self.barred else str(counts)


class TableHandle(TableReader):
    """One table of a store. Each write is a commit, unless it is inside a transaction.

    `message` goes to the log. `force=True` overrides a `tw.no_drop` check once, which is logged.
    With vintages, `as_of` is the date on which the rows were published; by default, today.
    """

    def __init__(self, store: Store, declaration: Table) -> None:
        super().__init__(store.database, declaration.name)
        self._store = store
        self._declaration = declaration

    def replace(
        self,
        rows: Any,
        scope: ScopeLike = None,
        *,
        as_of: Moment | None = None,
        message: str | None = None,
        force: bool = False,
        allow_empty: bool | None = None,
    ) -> Write:
        """Make the table equal `rows`, or only the part of it that `scope` names.

        `scope={"week": weeks}` covers those values, emptying any that has no rows;
        `scope=["country", "year"]` covers the groups that occur in `rows`; and a list of dicts
        covers exactly those combinations.

        Files without a row look like a failed export, as does a generator that yields nothing,
        such as a `Path.glob` without a match. They remove rows only with `allow_empty=True`.
        `False` holds frames and lists to that too.
        """
        from tablewright.formats.read import files_of, listed_if_paths

        given, rows = rows, listed_if_paths(rows)
        files = files_of(rows)
        are_files = bool(files) or (rows is not given and rows == [])
        may_empty = not are_files if allow_empty is None else allow_empty

        def write(to: TableWriter, new: Relation) -> Write:
            result = to.replace(new, scope)
            if result.removed and not new.count and not may_empty:
                raise DataError(
                    f"There is no row to load, and that would remove {result.removed:,} from "
                    f"{self.name}, so nothing was written. If it is right, give allow_empty=True, "
                    "or --allow-empty to the command."
                )
            return result

        return self._load("replace", write, files or rows, as_of, message, force)

    def insert(
        self,
        rows: Any,
        *,
        as_of: Moment | None = None,
        message: str | None = None,
        force: bool = False,
    ) -> Write:
        """Add rows. A key that is already there is an error."""
        return self._load("insert", lambda to, new: to.insert(new), rows, as_of, message, force)

    def upsert(
        self,
        rows: Any,
        *,
        as_of: Moment | None = None,
        message: str | None = None,
        force: bool = False,
    ) -> Write:
        """Add rows with new keys, and change those whose keys are there."""
        return self._load("upsert", lambda to, new: to.upsert(new), rows, as_of, message, force)

    def delete(
        self,
        where: str,
        params: Parameters = None,
        *,
        as_of: Moment | None = None,
        message: str | None = None,
        force: bool = False,
    ) -> Write:
        """Remove the rows for which `where` is true. They stay in the history."""
        return self._remove("delete", where, params, as_of, message, force)

    def keep(
        self,
        where: str,
        params: Parameters = None,
        *,
        as_of: Moment | None = None,
        message: str | None = None,
        force: bool = False,
    ) -> Write:
        """Remove the rows for which `where` is false or NULL."""
        return self._remove("keep", where, params, as_of, message, force)

    def diff(self, rows: Any, scope: ScopeLike = None, *, as_of: Moment | None = None) -> Diff:
        """What `replace` would do; writes nothing."""
        with self._read_rows(rows, writing=False) as ready, self._database.read() as snap:
            table = self._stored(snap)
            table = kind_of(table).compared_with(self._as_of(table, as_of))
            if added := [name for name in ready.columns if name not in table.types]:
                raise SchemaError(f"{self.name} does not have the columns {added} yet to compare.")
            changeset = changesets.replacing(snap.session, table, snap.session.stage(ready), scope)
            query = history.pending_changes(table, snap.dialect, changeset)
            return Diff(*changeset.counts, fetch_sorted(snap, query), changeset.barred)

    def restore(
        self,
        version: int | None = None,
        *,
        release: str | None = None,
        at: Moment | None = None,
        as_of: Moment | None = None,
        message: str | None = None,
        force: bool = False,
    ) -> Write:
        """Restore an earlier version in a new commit, so that this too can be undone."""
        from tablewright.api.alter import restore

        def work(tx: Transaction, table: StoredTable) -> Write:
            chosen = resolve_version(tx, version, release, at)
            if chosen is None:
                raise DefinitionError("Say what to restore: a version, a release or a time.")
            tx.remarks.append(f"{table.name}: restored version {chosen}")
            return restore(tx, table, chosen, self._as_of(table, as_of))

        return self._done("restore", self._change(work, message, force))

    def drop_vintage(
        self,
        as_of: Moment,
        scope: ScopeLike = None,
        *,
        message: str | None = None,
        force: bool = False,
    ) -> Write:
        """Take back what was written as of a date, or only one `scope` of it, in a new commit."""
        from tablewright.vintages.archive import Archive
        from tablewright.vintages.writer import VintageWriter

        def work(tx: Transaction, table: StoredTable) -> Write:
            require_vintages(table)
            kind = kind_of(table)
            result = VintageWriter(tx, Archive(table, kind.write_target()), as_of).drop(scope)
            kind.after_write(tx)
            return result

        return self._done("drop_vintage", self._change(work, message, force))

    def alter(
        self,
        *,
        add: Mapping[str, str] | None = None,
        drop: Names = (),
        rename: Mapping[str, str] | None = None,
        types: Mapping[str, str] | None = None,
        key: Names | None = None,
        checks: Conditions = None,
        message: str | None = None,
    ) -> Write:
        """Change columns or key in one commit. Earlier versions keep what they had.

        `types`, `key` and `checks` use the names as they are after `rename`.
        """
        from tablewright.api.alter import alter

        def work(tx: Transaction, table: StoredTable) -> Write:
            barred = alter(tx, table, add, drop, rename or {}, types, key, checks)
            return Write(tx.head(table.id).version, 0, 0, barred, barred)

        return self._change(work, message, False)

    def purge(
        self,
        where: str,
        params: Parameters = None,
        *,
        message: str | None = None,
        lose: bool = False,
        dry_run: bool = False,
    ) -> Purge:
        """Erase rows from every version and release, and from what derives from them, for good.

        It is refused if a release would lose a derived table that cannot be made again, unless
        `lose` is set. `dry_run` returns what would happen, and changes nothing.
        """
        from tablewright.api.purge import purge
        from tablewright.api.purge_conditions import Matching

        rows, seen = [Matching(self.name, where, params)], self._store.refreshed
        return purge(self._database, rows, seen=seen, message=message, lose=lose, dry_run=dry_run)

    def _load(
        self,
        verb: str,
        write: Callable[[TableWriter, Relation], Write],
        rows: Any,
        as_of: Moment | None,
        message: str | None,
        force: bool,
    ) -> Write:
        with self._read_rows(rows, writing=True) as ready:
            if not ready.columns:
                raise SchemaError(
                    f"{self.name} has no columns yet. Declare them, or give some rows."
                )

            def work(tx: Transaction, table: StoredTable) -> Write:
                if not table.types.items() <= ready.columns.items():
                    raise SchemaError(
                        f"The columns of {self.name} changed while the rows were being read. "
                        "Nothing was written; write them again."
                    )
                kind = kind_of(extend(tx, table, table.types | ready.columns))
                dated = self._as_of(table, as_of)
                result = write(kind.writer(tx, dated), tx.session.stage(ready))
                kind.after_write(tx)
                if ready.labels:
                    load_labels(tx, kind.table, kind.write_target(), ready, result.barred, dated)
                return result

            return self._done(verb, self._change(work, message, force, ready))

    def _remove(
        self,
        verb: str,
        where: str,
        params: Parameters,
        as_of: Moment | None,
        message: str | None,
        force: bool,
    ) -> Write:
        from tablewright.storage.queries import predicate

        def work(tx: Transaction, table: StoredTable) -> Write:
            view = viewpoint_of(self._database, tx, None, None)
            condition = predicate(tx, table.types, where, params, view)
            if verb == "keep":
                condition += " is not true"
            kind = kind_of(table)
            result = kind.writer(tx, self._as_of(table, as_of)).delete(condition)
            kind.after_write(tx)
            return result

        return self._done(verb, self._change(work, message, force))

    def _read_rows(self, source: Any, *, writing: bool) -> AbstractContextManager[Rows]:
        from tablewright.formats.read import read_rows

        with self._database.read(before_write=writing) as snap:
            table = snap.find(self.name) if writing else self._stored(snap)
            if table is not None and writing:
                kind_of(table).require_writable()
        columns = table.types if table else self._declaration.columns or {}
        options = table.options if table else self._declaration.options()
        return read_rows(source, **input_rules(self.name, columns, options))

    def _change(
        self,
        work: Callable[[Transaction, StoredTable], Write],
        message: str | None,
        force: bool,
        rows: Rows | None = None,
    ) -> Write:
        def change(tx: Transaction) -> Write:
            if tx.find(self.name) is None and (rows or self._declaration.columns):
                declare(tx, self._declaration, rows.columns if rows else None)
            table = self._stored(tx)
            kind_of(table).require_writable()
            if force:
                tx.change(table).forced = True
            write = work(tx, table)
            # A table with corrections is written through its base, which has versions of its own.
            return replace(write, version=tx.head(table.id).version)

        return self._database.transact(change, message=message, rows=[rows] if rows else ())

    def _as_of(self, table: StoredTable, given: Moment | None) -> Moment | None:
        if given is None and has_vintages(table):
            return self._store.default_as_of(table.options["vintages"])
        return given

    def _done(self, verb: str, result: Write) -> Write:
        if self._store.on_write is not None:
            self._store.on_write(self.name, verb, result)
        return result
