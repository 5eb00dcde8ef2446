"""Enforces a table's checks: on all rows when they are declared, then on each commit's changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tablewright.contracts.checking import Breach, Checker, breach_message
from tablewright.contracts.expressions import bind, depends_on_clock
from tablewright.contracts.facts import Facts, key_conditions
from tablewright.contracts.subject import Subject
from tablewright.contracts.totals import Totals
from tablewright.contracts.watermark import Watermark
from tablewright.declarations.conditions import (
    ArrivesWithin,
    Condition,
    NoDrop,
    Overall,
    Predicate,
    from_json,
    other_table,
)
from tablewright.declarations.names import fold, unused_name
from tablewright.declarations.wording import counted
from tablewright.errors import ContractError, DefinitionError
from tablewright.storage.arrivals import Arrivals
from tablewright.storage.reads import changes_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


@dataclass(frozen=True)
class StoredRows:
    """The `RowSource` of a stored table: its rows, and its changes after the version `since`."""

    table: StoredTable
    since: int = 0

    @property
    def size(self) -> int:
        return self.table.head.rows

    @property
    def changed(self) -> int:
        return int(self.table.head.version > self.since)

    def rows(self, columns: Mapping[str, str]) -> str:
        listed = ", ".join(f"{self.table.column(n).physical} as {a}" for a, n in columns.items())
        return f"select {listed} from {self.table.current}"

    def changes(self, columns: Mapping[str, str]) -> str:
        dialect = self.table.snapshot.dialect
        sign = unused_name("w", columns.values())
        signed = changes_sql(self.table, dialect, self.since, columns=columns.values(), sign=sign)
        return f"select * from ({signed}) c({', '.join(columns)}, w)"


def subject(table: StoredTable, since: int | None) -> Subject:
    """Return a table to check where it changed after `since`, or with None in full."""
    return Subject(shape_of(table), StoredRows(table, since or 0), since is not None)


def shape_of(table: StoredTable) -> Facts:
    """Return the facts that follow from a table's columns and key."""
    return Facts(table.name, table.types, key_conditions(table.key), table.key)


def facts_of(table: StoredTable) -> Facts:
    """Return the facts that follow from a table's columns, key and checks."""
    # Checks start with the first rows, so `overall` is not known to hold before them.
    unproven = () if table.head.rows_in else Overall
    return shape_of(table).given(c for c in checks_of(table) if not isinstance(c, unproven))


def checks_of(table: StoredTable) -> list[Condition]:
    snap = table.snapshot

    def lookup(name: str) -> Facts | None:
        found = snap.find(name)
        return shape_of(found) if found else None

    shape, declared = shape_of(table), from_json(table.options.get("checks"))
    return [bind(condition, shape, lookup, snap.dialect) for condition in declared]


def dependants(snap: Snapshot, table: StoredTable) -> list[StoredTable]:
    """Return the other tables whose checks read this one."""
    return [
        other
        for other in snap.tables()
        if other.id != table.id
        and any(
            fold(other_table(check) or "") == fold(table.name)
            for check in from_json(other.options.get("checks"))
        )
    ]


def validate(tx: Transaction, table: StoredTable, *, clock: bool = True) -> None:
    """Check every row against the table's checks, after they or its columns have changed.

    Without `clock`, the checks that read the clock are left out.
    """
    table = tx.table(table.name)
    checks = checks_of(table)
    for check in checks:
        if (name := other_table(check)) and tx.table(name).kind != "table":
            raise DefinitionError(
                f"The check `{check}` on {table.name!r} reads a derived table, whose refresh it "
                "would block. Put it in the requires of a derived table instead."
            )
    earlier = tx.entry(_state_key(table)) or {}
    marks = earlier.get("watermarks", {}) if earlier.get("epoch") == table.epoch else {}
    marks = {
        str(c): marks.get(str(c)) or Arrivals(table, c).present_watermark().to_json()
        for c in checks
        if isinstance(c, ArrivesWithin)
    }
    if checks and table.head.rows_in:
        checker = Checker(
            tx.session, subject(table, None), lambda c: subject(tx.table(other_table(c)), None)
        )
        if breaches := checker.check([c for c in checks if clock or not depends_on_clock(c)]):
            raise ContractError(
                f"{breach_message(table.name, breaches)} "
                "Fix those rows first, or change the checks.",
                rows=checker.offenders(breaches),
            )
    tx.set_entry(_state_key(table), {"epoch": table.epoch, "watermarks": marks} if checks else None)


def validate_rows(rows: StoredTable, remark: str) -> None:
    """Check rows that are not in the table against its checks that take one row at a time."""
    checks = [c for c in checks_of(rows) if isinstance(c, Predicate) and not depends_on_clock(c)]
    checker = Checker(rows.snapshot.session, subject(rows, None), lambda _: subject(rows, None))
    if breaches := checker.check(checks):
        raise ContractError(
            f"{breach_message(rows.name, breaches)} {remark} Nothing was written.",
            rows=checker.offenders(breaches),
        )


def validate_in_new_zone(tx: Transaction, former: str) -> None:
    """Raise if a check fails in the store's new time zone, since proofs rest on the checks."""
    for table in tx.tables():
        try:
            if table.options.get("checks"):
                validate(tx, table, clock=False)
        except ContractError as error:
            raise ContractError(
                f"The store's time zone cannot change from {former} to {tx.tz}, so nothing was "
                f'written. {error} Until then, keep tz = "{former}".',
                rows=error.rows,
            ) from None


def enforce(tx: Transaction, table: StoredTable, force: bool) -> list[Condition]:
    """Raise if a commit's changes to `table` break a check. Return those that `force` overrode."""
    overridden = _check_changes(tx, table, force, checks_of(table))
    for dependant in dependants(tx, table):
        if dependant.head.version <= tx.version:  # One that was written is checked anyway.
            _check_changes(tx, dependant, False, checks_of(dependant))
    return overridden


def _check_changes(
    tx: Transaction, table: StoredTable, force: bool, checks: list[Condition]
) -> list[Condition]:
    state: dict[str, Any] = tx.entry(_state_key(table)) or {}
    if not checks or not table.head.rows_in or state.get("version") == tx.next_version:
        return []
    totals = Totals(state.get("totals", {}))
    checker = Checker(
        tx.session,
        subject(table, tx.version),
        lambda check: subject(tx.table(other_table(check)), tx.version),
        totals,
    )
    given = key_conditions(table.key)
    breaches = checker.check([check for check in checks if check not in given])
    marks = dict(state.get("watermarks", {}))
    for check in checks:
        if isinstance(check, ArrivesWithin):
            arrivals = Arrivals(table, check)
            late, mark = arrivals.find_late(
                tx.version, Watermark.from_json(marks.get(str(check), {}))
            )
            marks[str(check)] = (arrivals.present_watermark() if force else mark).to_json()
            if late:
                rows = arrivals.rows_of(late.sql, subject(table, None).named(table.types))
                breaches.append(Breach(check, f"fails on {counted(late.count, 'row')}", rows))
    forcible = [b for b in breaches if isinstance(b.condition, NoDrop | ArrivesWithin)]
    if refused := [b for b in breaches if not (force and b in forcible)]:
        remedy = " If that is intended, write again with force=True." if refused == forcible else ""
        raise ContractError(
            f"{breach_message(table.name, refused)} Nothing was written.{remedy}",
            rows=checker.offenders(refused),
        )
    state |= {"version": tx.next_version, "totals": totals.kept, "watermarks": marks}
    tx.set_entry(_state_key(table), state)
    return [breach.condition for breach in forcible]


def _state_key(table: StoredTable) -> str:
    return f"checks/{table.id}"
