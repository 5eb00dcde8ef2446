"""`alter` and `restore`: the changes of columns and key that a declaration cannot make."""

from collections.abc import Mapping

from tablewright.api.declare import validate_checks
from tablewright.declarations.conditions import Conditions, as_conditions, to_json
from tablewright.declarations.names import fold, name_list
from tablewright.declarations.table import Names, checked_columns
from tablewright.declarations.types import widens
from tablewright.errors import SchemaError
from tablewright.kinds.registry import kind_of
from tablewright.schedule.instants import Moment
from tablewright.storage import schema, writes
from tablewright.storage.forgotten import bars_on
from tablewright.storage.key_checks import require_valid_key
from tablewright.storage.label_writes import restore_labels
from tablewright.storage.retyping import converted_rows
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import has_vintages


def alter(
    tx: Transaction,
    table: StoredTable,
    add: Mapping[str, str] | None,
    drop: Names,
    rename: Mapping[str, str],
    types: Mapping[str, str] | None,
    key: Names | None,
    checks: Conditions,
) -> int:
    """Return the number of rows removed, because the change gave them a forgotten person's id."""
    kind = kind_of(table)
    target = kind.write_target()
    rows_before = target.head.rows
    dropped = target.select(name_list(drop, "drop"))
    renamed = {fold(target.column(old).name): new for old, new in rename.items()}
    kept = [
        column._replace(name=renamed.get(fold(column.name), column.name))
        for column in target.columns
        if column not in dropped
    ]
    name_list([*(column.name for column in kept), *(add or ())], table.name)
    if not kept:
        raise SchemaError(f"{table.name} must keep at least one column.")
    if key is None and (lost := [column.name for column in dropped if column.name in target.key]):
        raise SchemaError(f"{lost[0]!r} is part of the key of {table.name}. Give a new key too.")
    if key is not None:
        kind.before_key_change()
    if checks is not None:
        schema.set_options(tx, table, {"checks": to_json(as_conditions(checks, "checks"))})
    same_key = [renamed.get(fold(name), name) for name in target.key]
    target = schema.set_layout(tx, target, kept, same_key if key is None else ())
    if add:
        target = schema.reshape(
            tx, target, target.types | checked_columns(add, table.name), target.key
        )
    if types:
        target = _retype(tx, target, checked_columns(types, table.name))
    if key is not None:
        columns = target.select(name_list(key, "key"))
        if columns:
            require_valid_key(tx.session, target, f"select * from {target.current}", columns)
        schema.set_layout(tx, target, target.columns, [column.name for column in columns])
    for _, is_barred in bars_on(target):
        tx.retire(target, is_barred)
    kind.after_rename(tx, renamed | dict.fromkeys(fold(column.name) for column in dropped))
    kind.after_write(tx)
    validate_checks(tx, table)
    return rows_before - target.head.rows


def restore(
    tx: Transaction, table: StoredTable, version: int, as_of: Moment | None
) -> writes.Write:
    """Restore a version's rows, columns and key. Corrections stay as they are now."""
    kind = kind_of(table)
    target, writer = kind.write_target(), kind.writer(tx, as_of)
    # Before corrections were switched on, writes went to the table itself.
    source = target if target.options.get("since", 0) <= version else table
    result = writer.restore(source, version)
    kind.after_write(tx)
    if not has_vintages(table):  # whose columns and labels serve all its vintages
        restore_labels(tx, table, version)
    if tx.change(target).altered:
        validate_checks(tx, table)
    return result


def _retype(tx: Transaction, table: StoredTable, types: Mapping[str, str]) -> StoredTable:
    """Convert columns as strictly as a write would. Unless that only widens, every row changes."""
    wanted = table.types | {table.column(name).name: to for name, to in types.items()}
    if all(widens(table.types[name], to) for name, to in wanted.items()):
        return schema.reshape(tx, table, wanted, table.key)
    with converted_rows(table, wanted) as converted:
        tx.retire(table)
        table = schema.reshape(tx, table, wanted, table.key)
        writes.insert(tx, table, converted)
    return table
