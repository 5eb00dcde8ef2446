"""Describes a store's tables for commands, `status` and the report, in counts and no cells."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tablewright.declarations.conditions import from_json
from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold, vintage_tables
from tablewright.storage.commits import Commit, read_log
from tablewright.storage.reads import rows_sql
from tablewright.storage.tables import StoredTable
from tablewright.storage.views import view_name
from tablewright.storage.vintages import moment_in, spelled

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.masters.behind import Behind


class TableInfo(NamedTuple):
    name: str
    kind: str
    columns: dict[str, str]
    key: tuple[str, ...]
    options: dict[str, Any]
    rows: int
    version: int


class ConditionInfo(NamedTuple):
    """A condition, and how it is established: schema, upstream, proof or data."""

    role: str
    condition: str
    how: str


class TableDetails(NamedTuple):
    """`quarantined` counts rows by source, and `rules` those that break each of its conditions.

    `behind` is None unless the table is derived.
    """

    info: TableInfo
    commits: list[Commit]
    conditions: list[ConditionInfo]
    quarantined: dict[str, int]
    behind: bool | None
    rules: dict[str, dict[str, int]]


class VintageFacts(NamedTuple):
    """A table's latest vintage, and the roles that can read more of its vintages than of itself.

    `latest` is a date or a time as a user would write it, and `began` its first instant.
    """

    latest: str = ""
    began: float = 0.0
    other_readers: Sequence[str] = ()


def list_tables(store: Store) -> list[TableInfo]:
    with store.database.read() as snap:
        return [_info(table) for table in snap.tables() if not table.hidden]


def table_info(store: Store, name: str, *, before_write: bool = False) -> TableInfo:
    with store.database.read(before_write=before_write) as snap:
        return _info(snap.table(name))


def table_labels(store: Store, name: str) -> dict[str, Labels]:
    from tablewright.api.privacy import shown_labels

    with store.database.read() as snap:
        return shown_labels(snap.table(name))


def table_details(store: Store, also: Collection[str], commits: int) -> list[TableDetails]:
    """The users' tables and those with folded names in `also`, with their latest `commits`."""
    with store.database.read() as snap:
        return [
            _details(table, commits)
            for table in snap.tables()
            if fold(table.name) in also or not table.is_owned
        ]


def masters_behind(store: Store) -> list[Behind]:
    """For each lifted master, how many of its parent's corrections it lacks."""
    from tablewright.masters.behind import corrections_behind

    with store.database.read() as snap:
        return corrections_behind(snap)


def vintage_facts(store: Store, name: str) -> VintageFacts:
    with store.database.read() as snap:
        table = snap.table(name)
        archive, dates = map(snap.table, vintage_tables(name))
        readers = snap.session.other_readers(view_name(snap, archive), view_name(snap, table))
        latest = snap.session.value(f"select max(as_of) from ({rows_sql(dates, snap.dialect)}) q")
        if latest is None:
            return VintageFacts(other_readers=readers)
        began = cast(datetime, moment_in("timestamptz", snap.tz, latest))
        return VintageFacts(spelled(table, latest), began.timestamp(), readers)


def _info(table: StoredTable) -> TableInfo:
    version, rows, *_ = table.head
    return TableInfo(table.name, table.kind, table.types, table.key, table.options, rows, version)


def _details(table: StoredTable, commits: int) -> TableDetails:
    from tablewright.refresh import records
    from tablewright.refresh.enforcement.companions import QUARANTINE, companions

    snap, checks = table.snapshot, from_json(table.options.get("checks"))
    conditions, behind = [ConditionInfo("check", str(check), "data") for check in checks], None
    if record := records.load(snap, table.name):
        discharged = record.memory.get("discharged", {})
        for source, *fields in discharged.get("requires", ()):
            conditions.append(ConditionInfo(f"requires of {source}", *fields))
        for _, *fields in discharged.get("ensures", ()):
            conditions.append(ConditionInfo("ensures", *fields))
        behind = any(snap.head(read.id).version > read.version for read in record.sources.values())
    aside = companions(snap, table.name, QUARANTINE)
    names = {other.id: other.name for other in snap.tables()} if aside else {}
    quarantined = {names[n]: rows.head.rows for n, rows in aside.items() if n in names}
    rules = {
        names[n]: _rule_counts(rows, names[n], conditions)
        for n, rows in aside.items()
        if n in names
    }
    log = read_log(snap, table, commits) if commits else []
    return TableDetails(_info(table), log, conditions, quarantined, behind, rules)


def _rule_counts(
    aside: StoredTable, source: str, conditions: list[ConditionInfo]
) -> dict[str, int]:
    """Count a quarantine's rows for each condition. A row that breaks several counts for each."""
    role = fold(f"requires of {source}")
    rules = [c.condition for c in conditions if fold(c.role) == role and c.how == "data"]
    counts = dict.fromkeys(rules, 0)
    if aside.head.rows:
        from tablewright.refresh.enforcement.quarantine import causes

        for verdict, rows, _ in causes(aside):
            for rule in [r for r in rules if f"; {r}; " in f"; {verdict}; "] or [verdict]:
                counts[rule] = counts.get(rule, 0) + rows
    return counts
