"""The last step of a lift: gives the master the build's columns, rows and rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tablewright.corrections.base import base_changed, base_of, enable
from tablewright.corrections.log import CorrectionLog
from tablewright.declarations.names import fold
from tablewright.declarations.table import Table
from tablewright.kinds.registry import kind_of
from tablewright.masters.renames import due_renames
from tablewright.masters.staging_table import StagingTable
from tablewright.storage import checks, schema, writes
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write


@dataclass(frozen=True, kw_only=True)
class LiftEffects:
    """What a lift does to the master. A first lift lists no columns.

    `added` and `dropped` give types by column, `retyped` the old and the new type, and `renamed`
    the new name. `remarks` are those of the commit, such as a change of rules.
    """

    write: Write | None = None
    made_stale: int = 0
    added: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    retyped: dict[str, tuple[str, str]] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()


def publish(
    tx: Transaction, declaration: Table, renames: Mapping[str, str], staging: StagingTable
) -> LiftEffects:
    """Replace the master's base with the staged rows."""
    table, renamed = tx.find(declaration.name), {}
    if table is None:
        table = schema.create_table(tx, declaration, columns=staging.types)
    else:
        renamed = due_renames(table, staging.types, renames)
    enable(tx, table)
    was_stale = CorrectionLog(table).stale_reasons()
    _rename(tx, table, renamed)
    before = tx.table(table.name).layout
    base = schema.reshape(tx, base_of(tx, table), staging.types, declaration.key or ())
    if set(map(fold, base.key)) != set(map(fold, before.key)):
        tx.remarks.append(f"{table.name}: key changed from {list(before.key)} to {list(base.key)}")
    # A declared tolerance would undo the parity just proved.
    write = writes.replace(tx, replace(base, options={}), staging.relation(tx))
    staging.discard(tx)
    base_changed(tx, table)
    apply_rules(tx, table, declaration)
    old, new = before.by_name, base.layout.by_name
    both = [(old[name], column) for name, column in new.items() if name in old]
    barred = write.barred + staging.barred
    return LiftEffects(
        write=replace(write, version=tx.head(table.id).version, barred=barred),
        made_stale=len(CorrectionLog(table).stale_reasons().keys() - was_stale.keys()),
        added={c.name: c.type for name, c in new.items() if name not in old},
        dropped={c.name: c.type for name, c in old.items() if name not in new},
        retyped={now.name: (was.type, now.type) for was, now in both if was.type != now.type},
        renamed=renamed,
    )


def apply_rules(tx: Transaction, table: StoredTable, declaration: Table) -> None:
    """Apply the declaration's options, and run the checks."""
    table = schema.set_options(tx, table, declaration.options())
    for checked in (table, *checks.dependants(tx, table)):
        checks.validate(tx, checked)


def _rename(tx: Transaction, table: StoredTable, renamed: Mapping[str, str]) -> None:
    if renamed:
        base = base_of(tx, table)
        columns = [c._replace(name=renamed.get(c.name, c.name)) for c in base.columns]
        schema.set_layout(tx, base, columns, [renamed.get(name, name) for name in base.key])
        kind_of(table).after_rename(tx, {fold(old): new for old, new in renamed.items()})
        base_changed(tx, table)
