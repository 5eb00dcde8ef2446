"""Maintains the read-only view through which any SQL client sees a table."""

from collections.abc import Sequence
from itertools import pairwise

from tablewright.declarations.names import fold, split_name
from tablewright.engines.dialect import quote
from tablewright.storage.tables import Layout, StoredTable, physical_names
from tablewright.storage.transaction import Transaction


def view_name(tx: Transaction, table: StoredTable) -> str:
    return _names(tx, table)[1]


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


def grants_on_view(tx: Transaction, table: StoredTable, layouts: Sequence[Layout]) -> list[str]:
    """The statements that restore the view's privileges once it has gone through `layouts`."""
    if table.hidden:
        return []
    starts = (n for n, layout in enumerate(layouts) if layout.columns == table.columns)
    became = {column.name: column for column in table.columns}
    for before, after in pairwise(layouts[max(starts, default=0) :]):
        # A grant follows its column through a rename. A retyped column has its name and a new id.
        known, by_id = {c.id for c in before.columns}, {c.id: c for c in after.columns}
        by_name = {fold(c.name): c for c in after.columns if c.id not in known}
        became = {
            name: now
            for name, was in became.items()
            if (now := by_id.get(was.id) or by_name.get(fold(was.name)))
        }
    public = tx.dialect.public_name
    columns = {public(name): public(now.name) for name, now in became.items()}
    return tx.session.view_grants(view_name(tx, table), columns)


def comment(tx: Transaction, table: StoredTable) -> None:
    description, comments = table.options.get("description"), table.options.get("comments", {})
    if table.hidden or not (description or comments):
        return
    view, dialect = view_name(tx, table), tx.dialect
    statements = [f"comment on view {view} is {dialect.literal(description)}"]
    for name, text in comments.items():
        if column := table.layout.by_name.get(fold(name)):
            target = f"{view}.{quote(dialect.public_name(column.name))}"
            statements.append(f"comment on column {target} is {dialect.literal(text)}")
    tx.session.execute(";".join(statements))


def _names(tx: Transaction, table: StoredTable) -> tuple[str, str]:
    dialect = tx.dialect
    schema, own = split_name(table.name)
    quoted = quote(dialect.public_name(schema or dialect.default_schema))
    qualified = tx.session.qualified_schema(quoted)
    return qualified, f"{qualified}.{quote(dialect.public_name(own))}"


def _query(tx: Transaction, table: StoredTable) -> str:
    public = tx.dialect.public_name
    named = ", ".join(f"{c.physical} as {quote(public(c.name))}" for c in table.columns)
    stored = physical_names(table.columns)
    # The subquery costs nothing, and keeps PostgreSQL from passing writes through the view.
    return f"select {named} from (select {stored} from {table.current}) stored"
