"""The changes of a table that must be asked for: `alter` and `restore`."""

from collections.abc import Mapping
from typing import Any

from tablewright.api.declare import validate_checks, written, written_table
from tablewright.declarations.conditions import Conditions, as_conditions, to_json
from tablewright.declarations.names import fold, name_list
from tablewright.declarations.table import Names, checked_columns
from tablewright.declarations.types import widens
from tablewright.errors import SchemaError
from tablewright.formats.sources import read_rows
from tablewright.storage import schema, writes
from tablewright.storage.key_checks import require_valid_key
from tablewright.storage.reads import rows_sql
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def alter(
    tx: Transaction,
    table: StoredTable,
    add: Mapping[str, str] | None,
    drop: Names,
    rename: Mapping[str, str],
    types: Mapping[str, str] | None,
    key: Names | None,
    checks: Conditions,
) -> None:
    target = written_table(tx, table)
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
    if key is not None and table.options.get("corrections"):
        raise SchemaError(f"The corrections of {table.name} name rows by its key, so that stays.")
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
    gone = {fold(column.name) for column in dropped}
    schema.set_options(tx, table, _following(table.options, renamed, gone))
    written(tx, table)
    validate_checks(tx, table)


def restore(tx: Transaction, table: StoredTable, version: int) -> writes.Write:
    """Make the table what it was: rows, columns and key. Corrections stay as they are now."""
    target = written_table(tx, table)
    # Before corrections were switched on there was no base, and the table itself was one.
    source = target if target.options.get("since", 0) <= version else table
    then = source.layout_at(version)
    rows = tx.session.temp(rows_sql(source, tx.dialect, version))
    ids = {column.id: column for column in target.columns}
    renamed = [ids[c.id]._replace(name=c.name) for c in then.columns if c.id in ids]
    if renamed and any(ids[column.id].name != column.name for column in renamed):
        names = {ids[column.id].name: column.name for column in renamed}
        key = [names[name] for name in target.key] if set(target.key) <= set(names) else []
        target = schema.set_layout(tx, target, renamed, key)
    target = schema.reshape(tx, target, then.types, then.key)
    result = writes.replace(tx, target, rows)
    written(tx, table)
    if tx.tally(target).altered:
        validate_checks(tx, table)
    return result


def _retype(tx: Transaction, table: StoredTable, types: Mapping[str, str]) -> StoredTable:
    """Convert columns as strictly as a write would. Unless that only widens, every row changes."""
    wanted = table.types | {table.column(name).name: to for name, to in types.items()}
    if all(widens(table.types[name], to) for name, to in wanted.items()):
        return schema.reshape(tx, table, wanted, table.key)
    dialect = tx.dialect
    read_as = {c.name: "text" if wanted[c.name] == "text" else c.type for c in table.columns}
    selected = ", ".join(dialect.cast(c.physical, read_as[c.name]) for c in table.columns)
    stored = tx.session.batches(f"select {selected} from {table.current}", (), read_as)
    with read_rows(stored, columns=wanted, table=table.name, private=True) as rows:
        converted = tx.session.stage(rows)
        tx.retire(table)
        table = schema.reshape(tx, table, wanted, table.key)
        writes.insert(tx, table, converted)
    return table


def _following(
    options: Mapping[str, Any], renamed: Mapping[str, str], gone: set[str]
) -> dict[str, Any]:
    """The options that name columns, after some were renamed and some dropped."""

    def follow(names: list[str]) -> list[str] | None:
        return None if gone & set(map(fold, names)) else [renamed.get(fold(n), n) for n in names]

    changed = {
        "indexes": [new for old in options.get("indexes", ()) if (new := follow(old))],
        "alt_keys": {
            n: new for n, old in options.get("alt_keys", {}).items() if (new := follow(old))
        },
        "comments": {
            new[0]: c for old, c in options.get("comments", {}).items() if (new := follow([old]))
        },
    }
    return {name: value for name, value in changed.items() if name in options}
