"""`Store` and `tw.open`: the public entry to a store's tables, versions and maintenance."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tablewright.api.as_of import reading_at, viewpoint_of
from tablewright.api.declare import declare, is_declared
from tablewright.api.handle import TableHandle
from tablewright.declarations.durations import seconds
from tablewright.declarations.names import fold, table_name
from tablewright.declarations.table import Table
from tablewright.engines.location import Location
from tablewright.errors import DefinitionError, StoreError
from tablewright.kinds.registry import kind_of
from tablewright.storage.commits import Commit, read_log
from tablewright.storage.database import LINGER_SECONDS, LOCK_TIMEOUT_SECONDS, Database
from tablewright.storage.releases import (
    Moment,
    Release,
    releases,
    resolve_version,
    version_at,
)
from tablewright.storage.writes import Write

if TYPE_CHECKING:
    import pyarrow as pa

    from tablewright.api.check import StoreCheck
    from tablewright.corrections.corrections import Corrections
    from tablewright.refresh.report import Refresh
    from tablewright.storage.queries import Parameters
    from tablewright.storage.transaction import Transaction

Address = str | os.PathLike[str] | Location


class Store:
    """Versioned tables in a DuckDB file or a PostgreSQL database. Threads may share one."""

    def __init__(self, url: Address, **options: Any) -> None:
        self.database = Database(url, **options)
        self.location = self.database.location
        # Called with the table, the method and the result of each write through a handle.
        self.on_write: Callable[[str, str, Write], None] | None = None
        # Gives `as_of` for a write that names none, from the unit of the table's vintages.
        self.default_as_of: Callable[[str], Moment | None] = lambda unit: None
        # The declarations of the tables that have a source or a sink.
        self.linked: dict[str, Table] = {}
        # Where their files' relative paths start: the project's folder, or else the working one.
        self.root: Path | None = None
        # The derived tables that this object has refreshed. A first report says where one began.
        self.refreshed: set[str] = set()

    def table(self, table: Any, **keywords: Any) -> TableHandle:
        """A handle on a table, by name or declaration. Keywords are those of `tw.Table`.

        What is declared takes effect now: the table is created, or gains columns or rules.
        """
        if isinstance(table, Table) and keywords:
            raise DefinitionError("Give a declaration, or a name and keywords, but not both.")
        declaration = table if isinstance(table, Table) else Table(table_name(table), **keywords)
        if declaration.columns or declaration.key is not None or declaration.options():
            with self.database.read() as snap:
                declared = is_declared(snap, declaration)
                if declared and not snap.find(declaration.name):
                    self.database.declared[fold(declaration.name)] = declaration
            if not declared:
                self.database.transact(lambda tx: declare(tx, declaration))
        elif not (declaration.source or declaration.sink):
            # A first write by name alone obeys the project's declaration.
            return TableHandle(
                self, self.database.declared.get(fold(declaration.name), declaration)
            )
        if declaration.source or declaration.sink:
            self.linked[fold(declaration.name)] = declaration
        return TableHandle(self, declaration)

    def tables(self) -> list[str]:
        return sorted(self.heads())

    def heads(self) -> dict[str, int]:
        """The version of each table's latest change."""
        with self.database.read() as snap:
            return snap.heads()

    @property
    def version(self) -> int:
        """The latest commit; 0 in a new store."""
        with self.database.read() as snap:
            return snap.version

    @property
    def tz(self) -> str:
        """The time zone of the store's SQL, and of `at=`."""
        with self.database.read() as snap:
            return snap.tz

    @contextmanager
    def transaction(
        self, message: str | None = None, *, run: str | None = None, token: str | None = None
    ) -> Iterator[None]:
        """Make this thread's writes inside the block one commit, or none if it raises.

        Other writers wait meanwhile. The store accepts one commit for each `token`.
        """
        with self.database.write(message=message, run=run, token=token):
            yield

    def sql(
        self,
        query: str,
        params: Parameters = None,
        *,
        version: int | None = None,
        release: str | None = None,
        at: Moment | None = None,
        as_of: Moment | None = None,
    ) -> pa.Table:
        """Run a SELECT, in DuckDB's SQL on either engine, with every table at one version.

        With `as_of`, tables are as they were known at that date, which is also the query's clock.
        """
        from tablewright.storage import queries

        with self.database.read() as snap:
            chosen = resolve_version(snap, version, release, at)
            view = viewpoint_of(self.database, snap, chosen, as_of)
            return queries.query(snap, query, params, view)

    def export(
        self,
        path: str | os.PathLike[str],
        tables: Any,
        *,
        version: int | None = None,
        release: str | None = None,
        at: Moment | None = None,
        as_of: Moment | None = None,
        **options: Any,
    ) -> dict[str, int]:
        """Write a list of tables, or a dict by sheet name, to one workbook; return their counts."""
        from tablewright.api.workbook import export_tables

        return export_tables(self.database, path, tables, (as_of, version, release, at), options)

    def codebook(
        self,
        tables: Any = None,
        path: str | os.PathLike[str] | None = None,
        *,
        version: int | None = None,
        release: str | None = None,
        at: Moment | None = None,
        as_of: Moment | None = None,
    ) -> pa.Table:
        """The columns of these tables, or of all, with their types, labels and counts.

        With `path`, it is also written to that file.
        """
        from tablewright.api.codebook import codebook
        from tablewright.formats.export import export_rows

        with self.database.read() as snap:
            chosen = resolve_version(snap, version, release, at)
            book = codebook(snap, tables, viewpoint_of(self.database, snap, chosen, as_of))
        if path is not None:
            export_rows(book.to_reader(), path)
        return book

    def log(self, limit: int | None = None) -> list[Commit]:
        """Commits, newest first."""
        with self.database.read() as snap:
            return read_log(snap, None, limit)

    def release(self, name: str, version: int | None = None) -> Release:
        """Name a version, by default the latest, for good. No prune touches it."""
        from tablewright.kinds.derived import release

        self._outside_transaction("A release")
        return release(self.database, name, version)

    def releases(self) -> list[Release]:
        with self.database.read() as snap:
            return releases(snap)

    def refresh(self, *nodes: Any, **options: Any) -> Refresh:
        """Bring derived tables up to date, with whatever they read; by default all stored ones.

        Options are `audit`, `strategy`, `route`, `executor` and `raise_errors`.
        """
        from tablewright.api.refresh import refresh

        with reading_at(self.location, None):  # a sink gets the present, also in a backfill
            return refresh(self, nodes, options)

    def explain(self, node: Any) -> str:
        """How a derived table is maintained, operator by operator, with the SQL."""
        from tablewright.api.refresh import explain

        return explain(self, node)

    def quarantined(self, node: Any, source: Any) -> pa.Table:
        """The rows of `source` that the derived table `node` has set aside."""
        from tablewright.api.quarantine import quarantined

        return quarantined(self, node, source)

    def admit_late(self, node: Any, source: Any, where: str | None = None) -> Any:
        """Let rows that broke `arrives_within` into `node` at its next refresh."""
        from tablewright.api.quarantine import admit_late

        return admit_late(self, node, source, where)

    def corrections(self, table: Any) -> Corrections:
        """Propose and decide corrections of a table that has `corrections=True`."""
        from tablewright.corrections.corrections import Corrections

        return Corrections(self.database, self.table(table).name)

    def drop(self, table: Any) -> None:
        """Remove a table with all its history. Refused if a release or another table needs it."""
        from tablewright.api.files.memory import forget_files

        def work(tx: Transaction) -> None:
            kind_of(tx.table(table)).drop(tx)
            forget_files(tx, table_name(table))

        self.database.transact(work)
        self.database.declared.pop(fold(table_name(table)), None)

    def prune(self, keep: str | timedelta) -> int:
        """Drop past rows that no release, running pipeline or version within `keep` can see."""
        from tablewright.ledger.history import pinned_versions
        from tablewright.refresh.enforcement.history import needed_history
        from tablewright.refresh.recall import remember_releases
        from tablewright.storage.pruning import prune

        self._outside_transaction("A prune")
        if not isinstance(keep, str | timedelta):
            raise DefinitionError(f"keep={keep!r} needs its unit, as in '90 days'.")
        horizon = datetime.now(UTC) - timedelta(seconds=seconds(keep, "keep"))
        remember_releases(self.database)
        with self.database.write() as tx:
            pinned = pinned_versions(self.location)
            return prune(tx, version_at(tx, horizon), pinned, needed_history(tx))

    def forget(
        self,
        identity: Mapping[str, object],
        *,
        message: str | None = None,
        lose: bool = False,
        dry_run: bool = False,
        logs: Sequence[str | os.PathLike[str]] = (),
        undo: bool = False,
    ) -> Any:
        """Erase a person, as `{"patient_id": "K7"}`, from every table and log, and keep them out.

        Returns what a purge does, and `masked`. `logs` are further log files to mask. `undo` lets
        the person's rows in again, and returns None.
        """
        from tablewright.api.forget import forget, undo_forget

        if undo and dry_run:
            raise DefinitionError("undo erases nothing, so it has no dry run.")
        if undo:
            return undo_forget(self.database, identity, message)
        self._outside_transaction("An erasure")
        return forget(self.database, identity, self.refreshed, message, lose, dry_run, logs)

    def check(self) -> StoreCheck:
        """Raise `StoreError` unless history is sound and derived tables equal their queries.

        The result says what could not be verified.
        """
        from tablewright.api.check import check

        return check(self.database, self.location.display)

    def backup(self, path: str | os.PathLike[str]) -> Path:
        """Write a consistent copy, with the run ledger, as a new DuckDB store at `path`."""
        from tablewright.api.backup import back_up

        self._outside_transaction("A backup")
        return back_up(self, Location.parse(path))

    def copy_to(self, url: Address) -> None:
        """Copy every version, release and correction, and the ledger, to an empty store."""
        from tablewright.ledger.transfer import copy_ledger
        from tablewright.storage.copying import copy_store, require_empty

        self._outside_transaction("A copy")
        if Location.parse(url) == self.location:
            raise StoreError("A store cannot be copied onto itself.")
        self.heads()  # fails if there is no store to copy
        with Store(url) as target:
            if not target.location.is_missing:
                with target.database.read() as snap:
                    require_empty(snap, target.location)
            target.database.engine.restrict_to(self.location)
            target.heads()  # creates the store, or says why it cannot
            copy_ledger(self.location, target.location, replace=True)  # first, as in a backup
            copy_store(self.database, target.database)

    def committed(self, token: str) -> int | None:
        """The version of the commit that was made with this token."""
        with self.database.read() as snap:
            return snap.committed(token)

    def notes(self, space: str) -> dict[str, str]:
        with self.database.read() as snap:
            return snap.notes(space)

    def set_notes(self, space: str, notes: Mapping[str, str | None]) -> None:
        """Store notes atomically with the open transaction's writes; None removes a note."""
        with self.database.write() as tx:
            tx.set_notes(space, notes)

    def close(self) -> None:
        """Close the file or the connections now. Using the store again reopens it."""
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<store {self.location.display}>"

    def _outside_transaction(self, what: str) -> None:
        if self.database.in_transaction:
            raise StoreError(
                f"{what} cannot be made inside a transaction. Make it after the block."
            )


def open(
    url: Address,
    *,
    lock_timeout: float = LOCK_TIMEOUT_SECONDS,
    linger: float = LINGER_SECONDS,
    memory_limit: str | None = None,
    create: bool = True,
    tz: str | None = None,
) -> Store:
    """Open the store in a DuckDB file or at a `postgresql://` URL.

    Args:
        url: A path, or a PostgreSQL URL.
        lock_timeout: Seconds to wait for whoever holds the store.
        linger: Seconds for which an idle DuckDB file stays open, unless Tablewright wants it
            in another process.
        memory_limit: DuckDB's, such as "2GiB". Larger work spills to disk.
        create: Whether to create a store that is not there.
        tz: The time zone of its SQL, which it remembers from the next write. At first, UTC.
    """
    timing = {"lock_timeout": lock_timeout, "linger": linger}
    store = Store(url, **timing, memory_limit=memory_limit, create=create, tz=tz)
    store.heads()  # so that a wrong address or a newer format is refused here
    return store
