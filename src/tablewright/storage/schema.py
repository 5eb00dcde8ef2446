"""Creates, alters and drops tables. Old versions keep the columns that they had."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tablewright.declarations.labels import Labels
from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.declarations.names import fold, suggestion
from tablewright.declarations.table import Table, checked_columns
from tablewright.declarations.types import INTEGER_DIGITS, decimal_digits, is_number, widens
from tablewright.errors import DefinitionError, LimitError, SchemaError
from tablewright.storage import labels, views
from tablewright.storage.catalog import LOCAL, create_relation, lock_out_readers
from tablewright.storage.indexes import update_indexes
from tablewright.storage.rules import log_changed_rules
from tablewright.storage.tables import Column, Head, Layout, StoredTable, follow_columns
from tablewright.storage.transaction import Transaction


def create_table(
    tx: Transaction,
    declaration: Table,
    *,
    kind: str = "table",
    hidden: bool = False,
    columns: Mapping[str, str] | None = None,
) -> StoredTable:
    """Create an empty table, with `columns` if given. This alone makes no new version."""
    name = declaration.name
    if tx.find(name) is not None:
        raise DefinitionError(f"There is already a table {name!r}.")
    types = checked_columns(columns or declaration.columns or {}, name)
    numbered = [Column(number, *column) for number, column in enumerate(types.items(), 1)]
    layout = _layout(name, tx.next_version, numbered, declaration.key or ())
    return add_table(tx, name, kind, hidden, (layout,), declaration.options())


def add_table(
    tx: Transaction,
    name: str,
    kind: str,
    hidden: bool,
    layouts: tuple[Layout, ...],
    options: dict[str, Any],
) -> StoredTable:
    """Add an empty table to the catalog and the database, under the next free id."""
    state = tx.entry("store")
    tx.set_entry("store", state | {"next_table": state["next_table"] + 1})
    table = StoredTable(state["next_table"], name, kind, hidden, layouts, options, {}, 0, (), 0, tx)
    # Until its first commit, this id tells the table from an earlier one of its name.
    tx.set_entry(f"head/{table.id}", Head(commit=tx.commit_id))
    labels.save_labels(tx, table, {})
    create_physically(tx, table)
    return tx.save(table)


def create_physically(tx: Transaction, table: StoredTable) -> None:
    tx.session.ensure_schema(table.private_schema)
    for relation, columns in table.relations().items():
        create_relation(tx.session, relation, columns)
    views.create_view(tx, table)


def drop_table(tx: Transaction, table: StoredTable) -> None:
    """Remove a table with all its history."""
    table = tx.table(table.name)
    _lock(tx, table)
    views.drop_view(tx, table)
    for relation in table.relations():
        tx.session.execute(f"drop table {relation}")
    tx.changes.pop(table.id, None)
    labels.drop_labels(tx, table)
    for key in (f"table/{fold(table.name)}", f"head/{table.id}", f"{LOCAL}indexes/{table.id}"):
        tx.set_entry(key, None)
    if not table.hidden:
        tx.set_entry(f"dropped/{table.id}", table.name)


def reshape(
    tx: Transaction, table: StoredTable, columns: Mapping[str, str], key: Iterable[str] = ()
) -> StoredTable:
    """Give a table these columns, for a caller that is about to replace its rows.

    A column of the same name and a type at least as wide keeps its values; others start as NULL.
    If the key changes, all rows are retired, since they need not satisfy the new one.
    """
    table = tx.table(table.name)
    wanted = numbered_columns(table, checked_columns(columns, table.name))
    layout = _layout(table.name, tx.next_version, wanted, key)
    new_key = {layout.by_name[fold(name)].id for name in layout.key}
    if new_key and new_key != {column.id for column in table.key_columns}:
        tx.retire(table)
    return set_layout(tx, table, wanted, layout.key)


def numbered_columns(table: StoredTable, types: Mapping[str, str]) -> list[Column]:
    """Number the columns. One keeps its id if it has the same name and its values still fit."""
    last, columns = len(table.physical_types), []
    for name, type_name in types.items():
        old = table.layout.by_name.get(fold(name))
        if old is not None and widens(old.type, type_name):
            columns.append(Column(old.id, name, type_name))
        else:
            last += 1
            columns.append(Column(last, name, type_name))
    return columns


def set_layout(
    tx: Transaction,
    table: StoredTable,
    columns: Sequence[Column],
    key: Iterable[str],
    through: Sequence[Layout] = (),
) -> StoredTable:
    """Make these the table's columns from this commit on. A dropped column stays stored.

    A table that follows another gives that one's layouts as `through`, for grants to follow too.
    """
    table = tx.table(table.name)
    before, layout = table.layout, _layout(table.name, tx.next_version, columns, key)
    if (layout.columns, layout.key) == (before.columns, before.key):
        return table
    changed = dataclasses.replace(table, layouts=(*table.layouts, layout))
    if len(changed.physical_types) > MAX_COLUMNS:
        raise LimitError(
            f"{table.name} would have had more than {MAX_COLUMNS} columns over its history. "
            "Continue in a new table."
        )
    tx.change(table).altered = True
    tx.steps += 1
    _lock(tx, table)
    in_place = [(c.id, c.type) for c in before.columns] == [
        (c.id, c.type) for c in layout.columns[: len(before.columns)]
    ]
    became = follow_columns(table.columns, through or [before, layout])
    grants = [] if in_place else views.grants_on_view(tx, table, became)
    loaded = {
        became[old]: _retyped(tx, own, old.type, became[old].type)
        for old, own in labels.loaded_labels(table).items()
        if old in became
    }
    labels.save_labels(tx, changed, loaded)
    if not in_place:
        views.drop_view(tx, table)
    _alter_physically(tx, table, layout)
    if in_place:
        views.update_view(tx, changed, before)
    else:
        views.create_view(tx, changed, grants)
    return tx.save(changed)


def set_options(tx: Transaction, table: StoredTable, options: Mapping[str, Any]) -> StoredTable:
    table = tx.table(table.name)
    merged = table.options | dict(options)
    if merged == table.options:
        return table
    log_changed_rules(tx, table, merged)
    loaded, had_label = labels.loaded_labels(table), _labelled(table)
    table = tx.save(dataclasses.replace(table, options=merged))
    if labels.save_labels(tx, table, loaded):
        share_labels(tx, table)
    views.comment(tx, table, had_label)
    if table.head.rows_in:
        update_indexes(tx, table)
    return table


def set_labels(tx: Transaction, table: StoredTable, loaded: Mapping[Column, Labels]) -> None:
    """Make these the labels that the table has from its rows. The declared ones stay."""
    table = tx.table(table.name)
    had_label = _labelled(table)
    if labels.save_labels(tx, table, loaded):
        views.comment(tx, table, had_label)
        share_labels(tx, table)


def share_labels(tx: Transaction, table: StoredTable) -> None:
    """Give a table's labels to the table of its vintages, if it has one."""
    if archive := labels.archive_of(table):
        by_id = {table.column(name).id: own for name, own in labels.labels_of(table).items()}
        set_labels(tx, archive, {c: by_id[c.id] for c in archive.columns if c.id in by_id})


def create_state(
    tx: Transaction, owner: StoredTable, suffix: str, columns: Mapping[str, str]
) -> str:
    """Create an unversioned table that is dropped with `owner`, and return its name."""
    owner = tx.table(owner.name)
    create_relation(tx.session, owner.state(suffix), columns)
    tx.save(dataclasses.replace(owner, states=owner.states | {suffix: dict(columns)}))
    return owner.state(suffix)


def drop_states(tx: Transaction, owner: StoredTable) -> None:
    owner = tx.table(owner.name)
    if owner.states:
        # To a reader with an older snapshot, a new table of the same name would look empty.
        lock_out_readers(tx.session, map(owner.state, owner.states))
    for suffix in owner.states:
        tx.session.execute(f"drop table {owner.state(suffix)}")
    tx.save(dataclasses.replace(owner, states={}))


def _labelled(table: StoredTable) -> list[str]:
    return [name for name, own in labels.labels_of(table).items() if own.label]


def _retyped(tx: Transaction, own: Labels, old: str, new: str) -> Labels:
    """A column's labels, with their codes converted as its values are."""
    if widens(old, new) or (is_number(old) and is_number(new)):
        return own.fitted(new)
    if new == "text" and own.values and is_number(old) and old not in INTEGER_DIGITS:
        # The engine decides whether 1 becomes '1', '1.0' or '1.00'.
        digits, dialect = decimal_digits(old), tx.dialect
        wide = f"decimal(38,{digits[1]})" if digits else "double"
        numbers = (dialect.cast(dialect.literal(code), wide) for code in own.values)
        texts = ", ".join(dialect.cast(number, new) for number in numbers)
        spelled = tx.session.value(f"select array[{texts}]")
        own = own._replace(values=dict(zip(spelled, own.values.values(), strict=True)))
    return own.fitted(new)._replace(format=None, language=None)


def _lock(tx: Transaction, table: StoredTable) -> None:
    view = [] if table.hidden else [views.view_name(tx, table)]
    lock_out_readers(tx.session, [*view, *table.relations()])


def _alter_physically(tx: Transaction, table: StoredTable, layout: Layout) -> None:
    for column in layout.columns:
        stored, spelled = table.physical_types.get(column.physical), tx.dialect.type(column.type)
        if stored == column.type:
            continue
        change = "add column {} {}" if stored is None else "alter column {} type {}"
        for relation in (table.current, table.past):
            tx.session.execute(f"alter table {relation} {change.format(column.physical, spelled)}")


def _layout(table: str, since: int, columns: Sequence[Column], key: Iterable[str]) -> Layout:
    spelled = {fold(column.name): column.name for column in columns}
    key = tuple(key)
    for name in key:
        if fold(name) not in spelled:
            raise SchemaError(
                f"{table}: the key names {name!r}, which is not one of its columns."
                + suggestion(name, spelled.values())
            )
    return Layout(since, tuple(columns), tuple(spelled[fold(name)] for name in key))
