"""The report's data on tables: freshness, versions, contracts, quarantine and corrections.

Commit messages are free text that may name a patient, so they stay in the store.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tablewright.api.store import Store
from tablewright.corrections.base import is_enabled
from tablewright.corrections.corrections import Corrections
from tablewright.declarations.conditions import from_json
from tablewright.declarations.names import fold
from tablewright.errors import Error
from tablewright.pipelines.project import Project
from tablewright.pipelines.status.summary import ProjectSummary
from tablewright.refresh import records
from tablewright.refresh.enforcement.upkeep import standing as contract_standing
from tablewright.report.formatting import urgency
from tablewright.storage.commits import Counts, read_log
from tablewright.storage.releases import Release, releases
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable


class Version(NamedTuple):
    """A commit that changed a table."""

    number: int
    time: datetime
    counts: Counts


class ConditionView(NamedTuple):
    """A condition, and how it is established: schema, upstream, proof or data."""

    role: str
    condition: str
    how: str


@dataclass
class TableView:
    """A table with its latest versions, newest first. `rows` is None if the store lacks it."""

    name: str
    kind: str
    state: str
    last_load: datetime | None = None
    description: str | None = None
    rows: int | None = None
    columns: int = 0
    versions: list[Version] = field(default_factory=list)
    conditions: list[ConditionView] = field(default_factory=list)
    quarantined: dict[str, int] = field(default_factory=dict)
    corrections: dict[str, int] = field(default_factory=dict)


@dataclass
class StoreView:
    """The store's tables. `error` is the type of the exception, if it could not be read."""

    tables: list[TableView]
    version: int = 0
    releases: list[Release] = field(default_factory=list)
    error: str | None = None


def store_view(project: Project, summary: ProjectSummary, limit: int) -> StoreView:
    """Return the project's tables and the store's others, with their last `limit` versions."""
    tables = {
        fold(entry.table): TableView(entry.table, entry.kind, entry.state, entry.last_load)
        for entry in summary.tables
    }
    for name, declared in (project.tables | project.derived).items():
        tables[fold(name)].description = declared.description
    view = StoreView([])
    try:
        if store := project.settings.existing_store():
            _read(store, view, tables, limit)
    except Error as error:
        view.error = type(error).__name__
    for table in tables.values():
        if table.rows is None and table.state in ("ok", "new"):
            table.state = "unknown" if view.error else "not written"
    view.tables = sorted(tables.values(), key=lambda table: urgency(table.state))
    return view


def _read(store: Store, view: StoreView, tables: dict[str, TableView], limit: int) -> None:
    with store:
        with store.database.read() as snap:
            view.version, view.releases = snap.version, releases(snap)
            corrected = []
            for stored in snap.tables():
                key = fold(stored.name)
                if key in tables or (stored.kind in ("table", "derived") and not stored.hidden):
                    table = tables.setdefault(key, TableView(stored.name, stored.kind, "ok"))
                    _describe(table, snap, stored, limit)
                    corrected += [table] if is_enabled(snap, stored) else []
        for table in corrected:
            table.corrections = Corrections(store.database, table.name).counts()


def _describe(table: TableView, snap: Snapshot, stored: StoredTable, limit: int) -> None:
    table.rows, table.columns = stored.head.rows, len(stored.columns)
    table.description = table.description or stored.options.get("description")
    table.versions = [
        Version(commit.version, commit.time, commit.tables[stored.name])
        for commit in read_log(snap, stored, limit)
    ]
    checks = from_json(stored.options.get("checks"))
    table.conditions = [ConditionView("check", str(condition), "data") for condition in checks]
    if record := records.load(snap, stored.name):
        requires, ensures, table.quarantined = contract_standing(snap, stored.name)
        table.conditions += [
            ConditionView(f"requires of {d.table}", d.condition, d.how) for d in requires
        ]
        table.conditions += [ConditionView("ensures", d.condition, d.how) for d in ensures]
        table.state = _derived_state(table, snap, record)
    elif table.state == "new":
        table.state = "ok"


def _derived_state(table: TableView, snap: Snapshot, record: records.DerivedRecord) -> str:
    """Return a derived table's state, allowing for manual writes, which the ledger does not see."""
    if table.state not in ("ok", "new", "quarantined"):
        return table.state
    if any(table.quarantined.values()):
        return "quarantined"
    cursors = record.sources.values()
    return "behind" if any(snap.head(c.id).version > c.version for c in cursors) else "ok"
