"""Finds and renames the tables that a query reads."""

from sqlglot import exp

from tablewright.declarations.names import fold


def source_tables(tree: exp.Expr, *, bfs: bool = False) -> list[exp.Table]:
    """Return the references to stored tables, as opposed to CTEs and table functions."""
    tables = tree.find_all(exp.Table, bfs=bfs)
    return [t for t in tables if isinstance(t.this, exp.Identifier) and not cte_of(t)]


def cte_of(table: exp.Table) -> exp.Expr | None:
    """Return the CTE that a table reference names, if one is visible at that place."""
    node: exp.Expr = table
    while not table.db and (parent := node.parent):
        visible: list[exp.Expr] = []
        if isinstance(parent, exp.With):
            visible = parent.expressions[: None if parent.recursive else node.index]
        elif parent.args.get("with_") and node.arg_key != "with_":
            visible = parent.args["with_"].expressions
        for cte in visible:
            if fold(cte.alias) == fold(table.name):
                return cte
        node = parent
    return None


def written_name(table: exp.Table) -> str:
    """Return a table's name as the query writes it, with its schema if it has one."""
    return ".".join(part.name for part in table.parts)


def redirect(table: exp.Table, name: str, *, quoted: bool = False) -> None:
    """Point a table reference at the relation `name`, keeping its old name as the alias."""
    if not table.alias:
        table.set("alias", exp.TableAlias(this=table.this.copy()))
    table.set("this", exp.to_identifier(name, quoted=quoted))
    table.set("db", None)
    table.set("catalog", None)
