"""Expands DuckDB's query shorthands for PostgreSQL: stars, aliases, QUALIFY and BY ALL."""

from collections.abc import Mapping

from sqlglot import exp, transforms

from tablewright.declarations.names import fold
from tablewright.sql.analysis import group_by_all_keys
from tablewright.sql.postgres.rules import refusal
from tablewright.sql.qualify import qualify_columns
from tablewright.sql.tables import source_tables

_ROW = "tw_row"
_UNINTERPRETED_AGGREGATES = ("corr", "regr_slope", "regr_intercept", "mode")


def mark_aggregates(tree: exp.Expr) -> exp.Expr:
    """Return a copy in which the aggregates that were parsed as plain calls are aggregate nodes."""
    tree = tree.copy()
    for call in list(tree.find_all(exp.Anonymous))[::-1]:
        if (name := call.name.lower()) in _UNINTERPRETED_AGGREGATES:
            known = exp.AnonymousAggFunc(this=name, expressions=call.expressions)
            tree = known if call is tree else tree
            call.replace(known)
    return tree


def expand_query(query: exp.Expr, tables: Mapping[str, Mapping[str, str]]) -> exp.Expr:
    """Return a copy with every name resolved, and no shorthand that PostgreSQL lacks."""
    query = query.copy()
    if query.find(exp.Columns, exp.Pivot):
        raise refusal("COLUMNS" if query.find(exp.Columns) else "PIVOT or UNPIVOT")
    for table in query.find_all(exp.Table):
        if isinstance(series := table.this, exp.GenerateSeries) and not table.alias_column_names:
            name = "range" if series.args.get("is_end_exclusive") else "generate_series"
            alias = exp.to_identifier(table.alias or name)
            table.set("alias", exp.TableAlias(this=alias, columns=[exp.to_identifier(name)]))
    for identifier in query.find_all(exp.Identifier):
        identifier.set("this", fold(identifier.name))
    read = {t.name: [*map(fold, tables[t.name])] for t in source_tables(query) if t.name in tables}
    query = qualify_columns(query, read, quoted=True)
    for select in reversed(list(query.find_all(exp.Select))):
        _expand_by_all(select)
        rewritten = transforms.eliminate_semi_and_anti_joins(select.copy())
        if rewritten.args.get("qualify"):
            if any(rewritten.args.get(clause) for clause in ("order", "limit", "distinct")):
                raise refusal("QUALIFY beside ORDER BY, LIMIT or DISTINCT")
            rewritten = transforms.eliminate_qualify(rewritten)
            for column in (*rewritten.expressions, *rewritten.args["where"].find_all(exp.Column)):
                column.set("table", exp.to_identifier(rewritten.args["from_"].this.alias))
        query = rewritten if select is query else query
        select.replace(rewritten)
    # The rewrites leave some nodes without a parent, which copying repairs.
    query = query.copy()
    # All names are lower case now, so each table's alias renames its columns to match.
    for table in source_tables(query):
        if table.name in read:
            given = table.alias_column_names
            names = [*given, *read[table.name][len(given) :]]
            table.args["alias"].set("columns", [exp.to_identifier(n, True) for n in names])
    return query


def expand_condition(
    condition: exp.Expr, columns: Mapping[str, str], tables: Mapping[str, Mapping[str, str]]
) -> exp.Expr:
    """Apply `expand_query` to an expression over `columns`, which may hold subqueries."""
    select = exp.select(exp.alias_(condition, "tw_value")).from_(_ROW)
    inner = {fold(table.alias_or_name) for table in select.find_all(exp.Table, exp.Subquery)}
    for column in select.find_all(exp.Column):
        if column.table and fold(column.table) not in inner:
            column.meta["table"] = column.args["table"]
            column.set("table", exp.to_identifier(_ROW))
    query = expand_query(select, {**tables, _ROW: columns})
    spelling = {fold(name): name for name in columns}
    for column in query.find_all(exp.Column):
        if column.table == _ROW:
            column.set("this", exp.to_identifier(spelling[column.name]))
            column.set("table", column.meta.get("table"))
    resolved: exp.Expr = query.expressions[0].this
    return resolved


def _expand_by_all(select: exp.Select) -> None:
    group, order = select.args.get("group"), select.args.get("order")
    if group and group.args.get("all") and not group.expressions:
        values = group_by_all_keys(value.unalias() for value in select.expressions)
        keys = [
            v.copy() for v in values if v.find(exp.Column) and not v.find(exp.AggFunc, exp.Window)
        ]
        select.set("group", exp.Group(expressions=keys) if keys else None)
    if order and order.expressions[0].this == exp.var("ALL"):
        every = [order.expressions[0].copy() for _ in select.expressions]
        for position, ordered in enumerate(every, 1):
            ordered.set("this", exp.Literal.number(position))
        order.set("expressions", every)
