"""Maintains the read-only view through which any SQL client sees a table."""

from tablewright.declarations.names import fold, split_name
from tablewright.engines.dialect import quote
from tablewright.storage.tables import Layout, StoredTable, physical_names
from tablewright.storage.transaction import Transaction


def create_view(tx: Transaction, table: StoredTable) -> None:
    if table.hidden:
        return
    schema, view = _names(tx, table)
    if split_name(table.name)[0] is not None:
        tx.session.ensure_schema(schema)
    tx.session.execute(f"create view {view} as {_query(tx, table)}")
    comment(tx, table)


def drop_view(tx: Transaction, table: StoredTable) -> None:
    if not table.hidden:
        tx.session.execute(f"drop view if exists {_names(tx, table)[1]}")


def update_view(tx: Transaction, table: StoredTable, before: Layout) -> None:
    """Add and rename columns in place, which keeps grants and users' own views."""
    if table.hidden:
        return
    view, public = _names(tx, table)[1], tx.dialect.public_name
    pairs = zip(before.columns, table.columns, strict=False)
    renamed = {public(old.name): public(new.name) for old, new in pairs if old.name != new.name}
    tx.session.replace_view(view, _query(tx, table), renamed)
    comment(tx, table)


def grants_on_view(tx: Transaction, table: StoredTable) -> list[str]:
    """The statements that restore the view's privileges after it is dropped and created again."""
    columns = {tx.dialect.public_name(column.name) for column in table.columns}
    return [] if table.hidden else tx.session.view_grants(_names(tx, table)[1], columns)


def comment(tx: Transaction, table: StoredTable) -> None:
    description, comments = table.options.get("description"), table.options.get("comments", {})
    if table.hidden or not (description or comments):
        return
    view, dialect = _names(tx, table)[1], tx.dialect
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
