"""Verifies derived tables, for `store.check` and for an audit: rows, conditions and state."""

import shlex
from collections.abc import Iterator

from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.engines.rows import Rows
from tablewright.errors import RefreshError
from tablewright.refresh import records
from tablewright.refresh.audit.bags import stored_difference
from tablewright.refresh.audit.findings import Findings
from tablewright.refresh.audit.reference import Reference
from tablewright.refresh.audit.table import check_table, lost_input
from tablewright.refresh.records import DerivedRecord
from tablewright.refresh.report import StageRefresh
from tablewright.refresh.state_check import check_state
from tablewright.storage.invariants import miscount
from tablewright.storage.reads import rows_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable


def verify_all(snap: Snapshot) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield each derived table's name, its faults with their repair, and what is unverified."""
    with Reference(snap) as reference:
        for record in records.load_all(snap):
            if not record.helper:
                found = _verify(reference, record)
                if not found.damage and miscount(snap.table(record.node.name)):
                    found.damage.append(f"{record.node.name} has a wrong count of its rows")
                if record.node.query is None:
                    found.doubts.insert(0, "only an audit can call its Python function again")
                yield record.node.name, _faults(snap, record.node.name, found), found.doubts


def audit(snap: Snapshot, stage: StageRefresh) -> list[str]:
    """Raise if a table that was just refreshed is wrong. Return what could not be verified."""
    record = records.load(snap, stage.node)
    if record is None or stage.write is None:
        return [stage.reason]
    with Reference(snap) as reference:
        found = _verify(reference, record, just_read=True)
    _refuse(snap, stage.node, found)
    return found.doubts


def wrong_rows(snap: Snapshot, record: DerivedRecord) -> int | None:
    """Count the rows to change for a table to equal its query. None if that cannot be decided."""
    found = Findings()
    if not lost_input(snap, record):
        with Reference(snap) as reference:
            check_table(reference, record, found)
    return found.wrong_rows


def audit_function(table: StoredTable, result: Rows) -> None:
    """Raise unless the table has the rows that its function has just given for all of its input."""
    snap, problem = table.snapshot, "has other columns than its function now gives"
    if result.columns == table.types:
        columns = ", ".join(map(snap.dialect.quote, table.types))
        given = f"select {columns} from {snap.session.stage(result).sql} q"
        with Reference(snap) as reference:
            types = list(table.types.values())
            apart = stored_difference(reference, rows_sql(table, snap.dialect), given, types)
            if not apart or not (wrong := apart.count(slack=1e-9)):
                return
        problem = f"differs from what its function now gives in {counted(wrong, 'row')}"
    _refuse(snap, table.name, Findings([f"{table.name} {problem}"]))


def _refuse(snap: Snapshot, name: str, found: Findings) -> None:
    if faults := _faults(snap, name, found):
        raise RefreshError(f"The audit failed, so nothing was committed: {' '.join(faults)}")


def _verify(reference: Reference, record: DerivedRecord, *, just_read: bool = False) -> Findings:
    snap, found = reference.snap, Findings()
    hidden = [r for r in records.load_all(snap) if r.helper == fold(record.node.name)]
    for each in (*hidden, record):
        if just_read:
            each.sources = {name: at._replace(final=True) for name, at in each.sources.items()}
        if not (lost := lost_input(snap, each)):
            check_table(reference, each, found)
            check_state(reference, each, found)
        # An empty quarantine may lag, but the conditions are evaluated on the rows that were used.
        elif lost not in found.doubts and (each is record or snap.table(each.node.name).head.rows):
            found.doubts.append(lost)
    return found


def _faults(snap: Snapshot, name: str, found: Findings) -> list[str]:
    if not (found.damage or found.breaches):
        return []
    # Its readers may never have seen the wrong rows come, so they cannot be told that they go.
    names = records.with_descendants(snap, name)
    command = shlex.join(["tablewright", "refresh", *names, "--strategy", "full"])
    if found.damage:
        return [f"{'; '.join(found.damage + found.breaches)}. To repair it, run `{command}`."]
    return [
        f"{name} breaks its contract, which a proof or a check should have prevented: "
        f"{'; '.join(found.breaches)}. Correct the input, the query or the condition, "
        f"then run `{command}`."
    ]
