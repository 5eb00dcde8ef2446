"""The report's data on tables: freshness, versions, contracts, quarantine and corrections.

Commit messages are free text that may name a patient, so they stay in the store.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from tablewright.api.catalog import ConditionInfo, TableDetails, table_details
from tablewright.api.store import Store
from tablewright.declarations.names import fold
from tablewright.errors import Error
from tablewright.pipelines.project import Project
from tablewright.pipelines.status.summary import ProjectSummary
from tablewright.report.formatting import urgency

if TYPE_CHECKING:
    from tablewright.storage.commits import Counts
    from tablewright.storage.releases import Release


class Version(NamedTuple):
    """A commit that changed a table."""

    number: int
    time: datetime
    counts: Counts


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
    conditions: list[ConditionInfo] = field(default_factory=list)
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
            with store:
                _read(store, view, tables, limit)
    except Error as error:
        view.error = type(error).__name__
    for table in tables.values():
        if table.rows is None and table.state in ("ok", "new"):
            table.state = "unknown" if view.error else "not written"
    view.tables = sorted(tables.values(), key=lambda table: urgency(table.state))
    return view


def _read(store: Store, view: StoreView, tables: dict[str, TableView], limit: int) -> None:
    view.version, view.releases = store.version, store.releases()
    for found in table_details(store, tables, limit):
        info = found.info
        table = tables.setdefault(fold(info.name), TableView(info.name, info.kind, "ok"))
        table.rows, table.columns = info.rows, len(info.columns)
        table.description = table.description or info.options.get("description")
        table.versions = [Version(c.version, c.time, c.tables[info.name]) for c in found.commits]
        table.conditions, table.quarantined = found.conditions, found.quarantined
        table.state = _state(table.state, found)
        if info.options.get("corrections"):
            table.corrections = store.corrections(info.name).counts()


def _state(recorded: str, table: TableDetails) -> str:
    """Update the state in the ledger, which does not see manual writes and refreshes."""
    if table.behind is None:
        return "ok" if recorded == "new" else recorded
    if recorded not in ("ok", "new", "quarantined"):
        return recorded
    if any(table.quarantined.values()):
        return "quarantined"
    return "behind" if table.behind else "ok"
