"""What a pipeline run needs of the store, beyond its public methods."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

from tablewright.api.as_of import vintages_above
from tablewright.api.declare import declared_columns
from tablewright.api.inputs import InputRules, input_rules
from tablewright.api.reader import TableReader
from tablewright.api.store import Store
from tablewright.declarations.names import vintage_tables
from tablewright.declarations.table import Table
from tablewright.engines.heads import Versions
from tablewright.engines.rows import Rows
from tablewright.engines.staging import StagingFolders
from tablewright.errors import DataError, DefinitionError
from tablewright.kinds.registry import kind_of
from tablewright.schedule.instants import Moment
from tablewright.storage import schema
from tablewright.storage.commits import read_log
from tablewright.storage.label_writes import require_fitting_codes
from tablewright.storage.labels import OPTIONS
from tablewright.storage.vintages import moment_in

T = TypeVar("T")


class WriteTarget(NamedTuple):
    """A table as it will be once its declaration is applied. `version` is 0 for a new one.

    `vintages` is their unit, if it has any, and `tz` the store's zone.
    """

    rules: InputRules
    has_key: bool
    version: int
    vintages: str | None
    tz: str

    def vintage(self, as_of: Moment) -> date:
        """Return `as_of` in the table's unit, so that all spellings of a date are equal."""
        return moment_in(str(self.vintages), self.tz, as_of)


def write_target(store: Store, declared: Table) -> WriteTarget:
    """Raise if the table cannot be written, or cannot take its declaration."""
    with store.database.read(before_write=True) as snap:
        if (table := snap.find(declared.name)) is None:
            rules = input_rules(declared.name, declared.columns or {}, declared.options())
            return WriteTarget(rules, bool(declared.key), 0, declared.vintages or None, snap.tz)
        kind_of(table).require_writable()
        options = table.options | declared.options()
        rules = input_rules(declared.name, declared_columns(table, declared), options)
        return WriteTarget(
            rules, bool(table.key), table.head.version, options.get("vintages"), snap.tz
        )


def table_versions(store: Store) -> Versions:
    with store.database.read() as snap:
        return snap.table_versions()


def has_versions(store: Store, versions: Versions) -> bool:
    """Whether the store has these versions still, as it may not after a restore or a drop."""
    with store.database.read() as snap:
        return all(snap.has_version(name, version) for name, version in versions.items())


def was_only_relabelled(store: Store, name: str, since: int, until: int) -> bool:
    """Whether a table's commits after `since` all changed its labels, and none of its rows."""
    with store.database.read() as snap:
        table = snap.table(name)
        commits = [c for c in read_log(snap, table, until - since) if c.version > since]
    return bool(commits) and all(
        f"{table.name}: labels changed" in commit.remarks and not any(commit.tables[table.name])
        for commit in commits
    )


def staging_folders(store: Store, tables: Sequence[str]) -> list[Path]:
    """The folder in which to stage rows for each table."""
    with store.database.read(before_write=True) as snap:
        folders = StagingFolders(store.location, snap.session, snap.store_id)
    return [folders.for_run(table) for table in tables]


def run_transaction(
    store: Store,
    work: Callable[[], T],
    rows: Sequence[Rows],
    *,
    message: str,
    run: str | None,
    token: str,
) -> T:
    """Do `work` in one commit, but load `rows` first, so that other writers need not wait."""
    return store.database.transact(
        lambda _: work(), message=message, run=run, token=token, rows=rows
    )


def committed_tokens(store: Store, prefix: str) -> set[str]:
    with store.database.read(before_write=True) as snap:
        return snap.tokens(prefix)


def log_under_run(store: Store, run: str | None) -> None:
    """Log this store object's later commits under a pipeline's run."""
    store.database.run = run


def at_slot(store: Store, slot: datetime) -> Store:
    """The same store, whose reads are as of a backfill's slot in any thread."""
    view = copy(store)
    view.database = copy(store.database)
    view.database.slot = slot
    return view


def input_table(store: Store, name: str, version: int) -> TableReader:
    return TableReader(store.database, name, version)


def vintage_versions(store: Store, names: Iterable[str]) -> dict[str, int]:
    """The version of every listing of vintages that these tables' reads as of a date depend on."""
    with store.database.read() as snap:
        owners = vintages_above(snap, filter(None, map(snap.find, names)))
        listings = (name for owner in owners for name in vintage_tables(owner.name))
        return {name: snap.table(name).head.version for name in listings}


def todays_inputs(store: Store, names: Iterable[str]) -> list[str]:
    """The tables among and above these that a backfill must read as they are today."""
    from tablewright.refresh.as_of.ancestry import Ancestry

    with store.database.read() as snap:
        ancestry, found = Ancestry(snap, None), []
        for table in filter(None, map(snap.find, names)):
            has_vintages = ancestry.with_vintages([table])
            found += ancestry.without_past([table]) if has_vintages else [table.name]
        return list(dict.fromkeys(found))


def declare_labels(store: Store, declaration: Table) -> None:
    """Apply only a declaration's labels. If they do not fit, the table's next write says so."""
    options = {name: value for name, value in declaration.options().items() if name in OPTIONS}
    with suppress(DataError, DefinitionError), store.database.write() as tx:
        table = tx.table(declaration.name)
        kind_of(table).require_writable()
        require_fitting_codes(table, options.get("value_labels", {}))
        schema.set_options(tx, table, options)
