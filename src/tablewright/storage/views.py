"""The view through which any SQL client sees a table."""

from tablewright.declarations.names import fold, split_name
from tablewright.engines.dialect import quote
from tablewright.storage.tables import Layout, StoredTable
from tablewright.storage.transaction import Transaction


def create_view(tx: Transaction, table: StoredTable) -> None:
    if table.hidden:
        return
    schema, view = _names(tx, table)
    if split_name(table.name)[0] is not None:
        ensure_schema(tx, schema)
    tx.session.execute(f"create view {view} as {_query(tx, table)}")
    comment(tx, table)


def drop_view(tx: Transaction, table: StoredTable) -> None:
    if not table.hidden:
        tx.session.execute(f"drop view if exists {_names(tx, table)[1]}")


def update_view(tx: Transaction, table: StoredTable, before: Layout) -> None:
    """Follow added and renamed columns in place, which keeps grants and users' own views."""
    if table.hidden:
        return
    view, public = _names(tx, table)[1], tx.dialect.public_name
    if tx.dialect.name == "postgres":
        pairs = zip(before.columns, table.columns, strict=False)
        renamed = [(old, new) for old, new in pairs if old.name != new.name]
        # By way of a neutral name, since two columns may be swapping theirs.
        steps = [(old.name, f"_tw_{old.id}") for old, _ in renamed]
        steps += [(f"_tw_{new.id}", new.name) for _, new in renamed]
        for old_name, new_name in steps:
            tx.session.execute(
                f"alter view {view} rename {quote(public(old_name))} to {quote(public(new_name))}"
            )
    tx.session.execute(f"create or replace view {view} as {_query(tx, table)}")
    comment(tx, table)


def grants_on_view(tx: Transaction, table: StoredTable) -> list[str]:
    """The statements that give back the privileges which dropping the view takes away."""
    if table.hidden or tx.dialect.name != "postgres":
        return []
    view = _names(tx, table)[1]
    granted = tx.session.fetch(
        "select a.privilege_type, o.col, a.is_grantable, "
        "case a.grantee when 0 then 'public' else a.grantee::regrole::text end "
        "from (select null::name as col, coalesce(relacl, acldefault('r', relowner)) as acl "
        "from pg_class where oid = to_regclass($1) union all "
        "select attname, attacl from pg_attribute where attrelid = to_regclass($1)) o, "
        "aclexplode(o.acl) a",
        [view],
    )
    columns = {tx.dialect.public_name(column.name) for column in table.columns}
    return [
        f"grant {privilege}{f' ({quote(column)})' if column else ''} on {view} to {role}"
        + (" with grant option" if grantable else "")
        for privilege, column, grantable, role in granted
        if column is None or column in columns
    ]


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


def ensure_schema(tx: Transaction, schema: str) -> None:
    # On PostgreSQL even IF NOT EXISTS needs the right to create schemas.
    if tx.dialect.name != "postgres" or tx.session.value(
        "select to_regnamespace($1) is null", [schema]
    ):
        tx.session.execute(f"create schema if not exists {schema}")


def _names(tx: Transaction, table: StoredTable) -> tuple[str, str]:
    dialect = tx.dialect
    schema, own = split_name(table.name)
    qualified = quote(dialect.public_name(schema or dialect.default_schema))
    if dialect.name == "duckdb":
        # The file's name is a catalog's, and may well equal the schema's.
        qualified = f"{quote(tx.session.value('select current_database()'))}.{qualified}"
    return qualified, f"{qualified}.{quote(dialect.public_name(own))}"


def _query(tx: Transaction, table: StoredTable) -> str:
    public = tx.dialect.public_name
    named = ", ".join(f"{c.physical} as {quote(public(c.name))}" for c in table.columns)
    stored = ", ".join(column.physical for column in table.columns)
    # The subquery costs nothing, and keeps PostgreSQL from passing writes through the view.
    return f"select {named} from (select {stored} from {table.current}) stored"
