"""The report's data on tables: freshness, versions, contracts, quarantine and corrections.

Commit messages are free text that may name a patient, so they stay in the store.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from tablewright.declarations.names import fold
from tablewright.pipelines.status.health import Health
from tablewright.pipelines.status.summary import ProjectSummary
from tablewright.report.formatting import state_name, urgency

if TYPE_CHECKING:
    from tablewright.api.catalog import ConditionInfo
    from tablewright.storage.commits import Counts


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
    why: str
    """What upstream explains the state."""
    last_load: datetime | None = None
    description: str | None = None
    rows: int | None = None
    columns: int = 0
    versions: list[Version] = field(default_factory=list)
    conditions: list[ConditionInfo] = field(default_factory=list)
    quarantined: dict[str, int] = field(default_factory=dict)
    rules: dict[str, dict[str, int]] = field(default_factory=dict)
    corrections: dict[str, int] = field(default_factory=dict)


def table_views(health: Health, summary: ProjectSummary) -> list[TableView]:
    """Return the project's tables and the store's others, those that need attention first."""
    views = {}
    for entry in summary.tables:
        why = entry.reason if entry.state in ("affected", "orphaned") else ""
        view = TableView(entry.table, entry.kind, state_name(entry.state), why, entry.last_load)
        node = health.graph.tables.get(fold(entry.table))
        if declared := node and (node.table or node.derived):
            view.description = declared.description
        views[fold(entry.table)] = view
    for found in health.store.details:
        info, view = found.info, views[fold(found.info.name)]
        view.rows, view.columns = info.rows, len(info.columns)
        view.description = view.description or info.options.get("description")
        view.versions = [Version(c.version, c.time, c.tables[info.name]) for c in found.commits]
        view.conditions, view.quarantined = found.conditions, found.quarantined
        view.rules = found.rules
        view.corrections = health.store.tables[fold(info.name)].corrections
    return sorted(views.values(), key=lambda view: urgency(view.state))
