"""Judges a table: by the ledger's marks, as a tick does after a refresh, and by the store."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from tablewright.declarations.names import suggestion, vintage_tables
from tablewright.declarations.wording import counted, first_few
from tablewright.pipelines.definition.nodes import TableNode
from tablewright.pipelines.status.findings import Finding, command, time_text
from tablewright.pipelines.status.table_marks import (
    TableMark,
    is_undeclared,
    loaded_at,
    loaded_version,
)
from tablewright.schedule.instants import DAY, local

if TYPE_CHECKING:
    from tablewright.pipelines.status.store_facts import TableFacts


def marked_findings(
    table: TableNode,
    marks: Mapping[str, Any],
    now: float,
    tz: tzinfo,
    notices: Sequence[Sequence[str]] | None = None,
) -> Iterator[Finding]:
    """Yield what the table's last refresh and load show, the worst first.

    `notices` are those of its source, if they were looked up since.
    """
    name, declaration = table.name, table.table
    if is_undeclared(marks, table):
        brief = "it is still read, but no longer declared, so nothing refreshes it"
        advice = f"Define it again, or declare tw.Table({name!r}) to read it as it stands."
        yield Finding("table", name, "undeclared", brief, "", advice)
    if table.derived or (declaration and (declaration.source or declaration.sink)):
        mark = TableMark.of(marks, table)
        if mark.has_failed:
            place = _place(table, mark.reason)
            step = "sink" if mark.state == "unsynced" else "refresh"
            brief = f"its {step} raised {mark.error}, at {place}"
            yield Finding("table", name, "failing", brief, mark.reason, place=place)
        elif mark.state == "held":
            brief = "an input breaks its contract, so it keeps its last good rows"
            yield Finding("table", name, "held", brief, mark.reason)
        elif mark.state == "quarantined":
            commands = (command("quarantine", name),)
            yield Finding("table", name, "quarantined", mark.reason, "", "See which:", commands)
        for condition, brief, detail, advice in mark.notices if notices is None else notices:
            yield Finding("table", name, condition, brief, detail, advice)
    loaded = loaded_at(marks, table)
    stale_after = declaration.stale_after if declaration else None
    if stale_after and loaded and now > loaded + stale_after:
        brief = f"no load has succeeded since {time_text(loaded, tz)}"
        logs = tuple(command("logs", writer.name) for writer in table.parents[:3])
        advice = "Look at what loads it:" if logs else "Load it."
        if declaration and declaration.source:
            advice = "Look at what delivers to its source."
        yield Finding("table", name, "stale", brief, "", advice, logs, since=local(loaded, tz))


def stored_findings(table: TableFacts) -> Iterator[Finding]:
    """Yield what the store shows of a table, whether a tick or a person last worked on it."""
    name = table.name
    if aside := {source: rows for source, rows in table.quarantined.items() if rows}:
        brief = ", ".join(f"{counted(rows, 'row')} of {source}" for source, rows in aside.items())
        commands = tuple(command("quarantine", name, source) for source in aside)
        advice = "See which, then mend them:"
        yield Finding("table", name, "quarantined", f"{brief} set aside", "", advice, commands)
    for parent, count in table.lacks.items():
        brief = f"{parent} has {counted(count, 'newer correction')}"
        advice = "Build it again from the corrected parent, and lift it."
        yield Finding("table", name, "behind", brief, "", advice)
    for state, text, advice in (
        ("stale", "that the table's rows no longer match", "See why:"),
        ("pending", "waiting for a decision", "Review:"),
    ):
        if count := table.corrections.get(state, 0):
            brief = f"{counted(count, 'correction')} {text}"
            commands = (command(f"correct {state}", name),)
            yield Finding("table", name, f"{state} corrections", brief, "", advice, commands)


def vintage_findings(table: TableFacts, now: float) -> Iterator[Finding]:
    if not table.vintages:
        return
    name, (latest, began, readers) = table.name, table.vintages
    if readers:
        archive = vintage_tables(name)[0]
        brief = f"{first_few(readers, 10)} can read in {archive} what they cannot read in {name}"
        advice = f"Revoke their right on {archive}, or grant it on {name} too."
        yield Finding("table", name, "exposed", brief, "", advice)
    # In another zone, today may be a day later.
    if began > now + DAY:
        brief = f"it shows a vintage of {latest}, and no write that is dated earlier"
        advice = "If that date is a mistake, mend it where it came from, then drop the vintage:"
        commands = (command("drop-vintage", name, latest),)
        yield Finding("table", name, "ahead", brief, "", advice, commands)


def missing_finding(table: TableNode, heads: Mapping[str, int]) -> Iterator[Finding]:
    if table.children and not table.has_writer and table.key not in heads:
        brief = "it is read, but the store has no such table, and no pipeline writes it."
        yield Finding("table", table.name, "missing", brief, brief + suggestion(table.name, heads))


def undone_finding(
    table: TableNode, marks: Mapping[str, Any], heads: Mapping[str, int], tz: tzinfo
) -> Iterator[Finding]:
    """Yield a finding if the table is older than its last load left it."""
    loaded, head = loaded_at(marks, table), heads.get(table.key)
    if loaded and head is not None and head < (loaded_version(marks, table.key) or 0):
        brief = f"the store is older than the load of {time_text(loaded, tz)}"
        advice = "If a backup was put back, load again what came after it: ticks repeat no slot."
        yield Finding("table", table.name, "undone", brief, "", advice)


def is_orphaned(
    key: str, table: TableNode | None, marks: Mapping[str, Any], head: int, had_writer: bool
) -> bool:
    """Return whether the project once kept a stored table current, and nothing does so now."""
    if table and table.has_writer:
        return False
    if not (table and table.table):
        # A ledger of release 0.1.0 has only these marks to tell of a writer.
        return had_writer or bool(marks.get(f"loaded {key}") or marks.get(f"table {key}"))
    # A bare tw.Table("name") says that the table is loaded by other means, and so does a load.
    is_bare = all(value is None for word, value in vars(table.table).items() if word != "name")
    was_loaded_since = head > (loaded_version(marks, key) or head)
    return had_writer and not (is_bare or was_loaded_since or table.table.stale_after)


def orphaned_finding(name: str) -> Finding:
    brief = "nothing writes or refreshes it any more"
    advice = (
        "If it was renamed in the code, its rows and history stayed behind. Restore what wrote "
        f"it, keep it as it stands with a bare tw.Table({name!r}), or drop it."
    )
    return Finding("table", name, "orphaned", brief, "", advice)


def _place(table: TableNode, reason: str) -> str:
    """Return the line where a table's function raised, or else that of its declaration."""
    raised = re.search(r" \(at ([^()]+\.py):(\d+)\)$", reason)
    if raised and f"/{table.file}".endswith(f"/{raised[1]}"):
        return f"{table.file}:{raised[2]}"
    return f"{table.file}:{table.line}"
