"""Applies a declaration to a stored table: creates it, or adds columns and options."""

from collections.abc import Mapping

from tablewright.declarations.names import fold
from tablewright.declarations.table import Table
from tablewright.declarations.types import widens
from tablewright.errors import DefinitionError, SchemaError
from tablewright.kinds.registry import kind_of
from tablewright.storage import schema
from tablewright.storage.label_writes import require_fitting_codes
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def is_declared(snap: Snapshot, declaration: Table) -> bool:
    """Whether `declare` would do nothing."""
    table = snap.find(declaration.name)
    if table is None:
        return declaration.columns is None
    options = table.options | declaration.options()
    return declared_columns(table, declaration) == table.types and options == table.options


def declare(
    tx: Transaction, declaration: Table, columns: Mapping[str, str] | None = None
) -> StoredTable:
    """Create or extend the table. `columns` are those of a first write."""
    table = tx.find(declaration.name)
    options = declaration.options()
    if table is None:
        before: Mapping[str, object] = {}
        table = schema.create_table(tx, declaration, columns=columns)
    elif is_declared(tx, declaration):
        return table
    else:
        before = table.options
        kind = kind_of(table)
        kind.require_writable()
        if before.get("corrections") and options.get("corrections") is False:
            raise DefinitionError(f"{table.name} has corrections, which cannot be switched off.")
        if (unit := before.get("vintages")) and options.get("vintages", unit) != unit:
            raise DefinitionError(
                f"{table.name} has vintages by {unit}, which cannot be switched off or changed. "
                "Continue in a new table."
            )
        if options.get("vintages"):
            kind.before_vintages()
        extend(tx, table, declared_columns(table, declaration))
        if before.get("corrections") and "tolerance" in options:
            schema.set_options(tx, kind.write_target(), {"tolerance": options["tolerance"]})
        table = schema.set_options(tx, table, options)
    if table.options.get("tolerance") and not table.key:
        raise DefinitionError(
            f"{table.name}: tolerance needs a key, to know which rows to compare."
        )
    for keyword, groups in (("indexes", list), ("alt_keys", dict.values)):
        for names in groups(options[keyword]) if keyword in options else ():
            table.select(names)
    if "value_labels" in options:
        require_fitting_codes(table, options["value_labels"])
    if table.options.get("corrections") and not before.get("corrections"):
        from tablewright.corrections.base import enable

        enable(tx, table)
    if table.options.get("vintages") and not before.get("vintages"):
        from tablewright.vintages.archive import Archive
        from tablewright.vintages.creation import create_archive

        create_archive(tx, Archive(table, kind_of(table).write_target()))
        schema.share_labels(tx, table)
    if table.options.get("checks") != before.get("checks"):
        validate_checks(tx, table)
    return tx.table(table.name)


def extend(tx: Transaction, table: StoredTable, types: Mapping[str, str]) -> StoredTable:
    """Add or widen columns."""
    if types != table.types:
        kind = kind_of(table)
        schema.reshape(tx, kind.write_target(), types, table.key)
        kind.after_write(tx)
        validate_checks(tx, table)
    return tx.table(table.name)


def validate_checks(tx: Transaction, table: StoredTable) -> None:
    """Run the table's checks on every row, and also other tables' checks that read it."""
    if not tx.any_table_has("checks") and "checks" not in tx.table(table.name).options:
        return
    from tablewright.storage.checks import dependants, validate

    table = tx.table(table.name)
    for checked in (table, *dependants(tx, table)):
        validate(tx, checked)


def declared_columns(table: StoredTable, declaration: Table) -> dict[str, str]:
    """Return the stored columns, added to and widened as declared. Raise for any other change."""

    def refusal(change: str, call: str) -> SchemaError:
        return SchemaError(
            f"The declaration of {table.name} {change}. If that is meant, first call "
            f"store.table({table.name!r}).alter({call})."
        )

    key = declaration.key
    if key is not None and set(map(fold, key)) != set(map(fold, table.key)):
        raise refusal(f"has the key {list(key)}, not {list(table.key)}", f"key={list(key)}")
    if declaration.columns is None:
        return table.types
    declared = set(map(fold, declaration.columns))
    absent = [name for name in table.types if fold(name) not in declared]
    if absent and (declaration.extra or table.options.get("extra")) != "add":
        raise refusal(f"lacks the stored columns {absent}", f"drop={absent}) or .alter(rename=...")
    types = dict(table.types)
    for name, wanted in declaration.columns.items():
        stored = table.layout.by_name.get(fold(name))
        if stored is not None and not widens(stored.type, wanted):
            change = f"makes {name!r} {wanted}, which may not hold its stored {stored.type} values"
            raise refusal(change, f"types={{{name!r}: {wanted!r}}}")
        types[stored.name if stored else name] = wanted
    return types
