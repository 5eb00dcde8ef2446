"""Maintains the read-only view through which any SQL client sees a table."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from tablewright.declarations.names import split_name
from tablewright.engines.dialect import quote
from tablewright.storage.labels import labels_of
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import Column, Layout, StoredTable, physical_names
from tablewright.storage.transaction import Transaction


def view_name(snap: Snapshot, table: StoredTable) -> str:
    return _names(snap, table)[1]


def create_view(tx: Transaction, table: StoredTable, grants: Sequence[str] = ()) -> None:
    """Create the view. With the `grants` of a view that it replaces, it has exactly those."""
    if table.hidden:
        return
    schema, view = _names(tx, table)
    if split_name(table.name)[0] is not None:
        tx.session.ensure_schema(schema)
    tx.session.execute(f"create view {view} as {_query(tx, table)}")
    # A log or a quarantine shows another table's values, some of which may be closed to readers.
    if grants or table.is_owned:
        tx.session.revoke_all(view)
    for grant in grants:
        tx.session.execute(grant)
    comment(tx, table)


def drop_view(tx: Transaction, table: StoredTable) -> None:
    if not table.hidden:
        tx.session.execute(f"drop view if exists {view_name(tx, table)}")


def update_view(tx: Transaction, table: StoredTable, before: Layout) -> None:
    """Add and rename columns in place, which keeps grants and users' own views."""
    if table.hidden:
        return
    view, public = view_name(tx, table), tx.dialect.public_name
    pairs = zip(before.columns, table.columns, strict=False)
    renamed = {public(old.name): public(new.name) for old, new in pairs if old.name != new.name}
    tx.session.replace_view(view, _query(tx, table), renamed)
    comment(tx, table)


def grants_on_view(
    tx: Transaction, table: StoredTable, became: Mapping[Column, Column]
) -> list[str]:
    """The statements that restore the view's privileges, for what `became` of its columns."""
    if table.hidden:
        return []
    public = tx.dialect.public_name
    columns = {public(was.name): public(now.name) for was, now in became.items()}
    view = view_name(tx, table)
    return tx.session.view_grants(view, columns, view)


def copy_grants(
    tx: Transaction, table: StoredTable, other: StoredTable, columns: Iterable[str]
) -> None:
    """Give `other` the privileges on the table's view, and those on these columns of it."""
    same = {name: name for name in map(tx.dialect.public_name, columns)}
    for grant in tx.session.view_grants(view_name(tx, table), same, view_name(tx, other)):
        tx.session.execute(grant)


def comment(tx: Transaction, table: StoredTable, had_label: Collection[str] = ()) -> None:
    """Show the description and the columns' labels to SQL clients, as comments."""
    if table.hidden:
        return
    view, dialect = view_name(tx, table), tx.dialect
    labelled = {name: labels.label for name, labels in labels_of(table).items() if labels.label}
    statements = [
        f"comment on column {view}.{quote(dialect.public_name(name))} is {dialect.literal(text)}"
        for name, text in (dict.fromkeys(had_label) | labelled).items()
    ]
    if description := table.options.get("description"):
        statements.append(f"comment on view {view} is {dialect.literal(description)}")
    if statements:
        tx.session.execute(";".join(statements))


def _names(snap: Snapshot, table: StoredTable) -> tuple[str, str]:
    dialect = snap.dialect
    schema, own = split_name(table.name)
    quoted = quote(dialect.public_name(schema or dialect.default_schema))
    qualified = snap.session.qualified_schema(quoted)
    return qualified, f"{qualified}.{quote(dialect.public_name(own))}"


def _query(tx: Transaction, table: StoredTable) -> str:
    public = tx.dialect.public_name
    named = ", ".join(f"{c.physical} as {quote(public(c.name))}" for c in table.columns)
    stored = physical_names(table.columns)
    # The subquery costs nothing, and keeps PostgreSQL from passing writes through the view.
    return f"select {named} from (select {stored} from {table.current}) stored"
