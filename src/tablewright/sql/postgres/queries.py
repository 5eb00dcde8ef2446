"""Whole queries in the form that PostgreSQL reads: no DuckDB shorthand, every name resolved."""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp, transforms
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from tablewright.declarations.names import fold
from tablewright.errors import DefinitionError

_ROW = "tw_row"
_UNINTERPRETED_AGGREGATES = ("corr", "regr_slope", "regr_intercept", "mode")


def with_aggregates(tree: exp.Expr) -> exp.Expr:
    """A copy in which the aggregates that the reader left as plain calls are known as such."""
    tree = tree.copy()
    for call in list(tree.find_all(exp.Anonymous))[::-1]:
        if (name := call.name.lower()) in _UNINTERPRETED_AGGREGATES:
            known = exp.AnonymousAggFunc(this=name, expressions=call.expressions)
            tree = known if call is tree else tree
            call.replace(known)
    return tree


def prepared(query: exp.Expr, tables: Mapping[str, Mapping[str, str]]) -> exp.Expr:
    """A copy with stars, aliases and QUALIFY spelled out. Tables keep the caller's spelling."""
    query = query.copy()
    if query.find(exp.Columns, exp.Pivot):
        raise refusal("COLUMNS" if query.find(exp.Columns) else "PIVOT or UNPIVOT")
    for table in query.find_all(exp.Table):
        if isinstance(series := table.this, exp.GenerateSeries) and not table.alias_column_names:
            name = "range" if series.args.get("is_end_exclusive") else "generate_series"
            alias = exp.to_identifier(table.alias or name)
            table.set("alias", exp.TableAlias(this=alias, columns=[exp.to_identifier(name)]))
    known = {fold(name): columns for name, columns in tables.items()}
    schema: dict[str, object] = {}
    originals: dict[str, exp.Table] = {}
    local = {fold(cte.alias) for cte in query.find_all(exp.CTE)}
    for table in list(query.find_all(exp.Table)):
        written = fold(".".join(part.name for part in table.parts))
        if written in known and written not in local:
            # One flat namespace, because the resolver cannot mix names of different depths.
            flat = f"tw_table_{len(schema)}"
            schema[flat] = dict.fromkeys(map(fold, known[written]), "unknown")
            originals[flat] = table.copy()
            if not table.alias:
                table.set("alias", exp.TableAlias(this=table.this.copy()))
            table.set("this", exp.to_identifier(flat))
            table.set("db", None)
    for column in query.find_all(exp.Column):
        column.set("db", None)
    for identifier in query.find_all(exp.Identifier):
        identifier.set("this", fold(identifier.name))
    query = qualify(query, dialect="duckdb", schema=MappingSchema(schema, dialect="duckdb"))
    for select in reversed(list(query.find_all(exp.Select))):
        _spell_out_grouping(select)
        rewritten = transforms.eliminate_semi_and_anti_joins(select.copy())
        if rewritten.args.get("qualify"):
            if any(rewritten.args.get(clause) for clause in ("order", "limit", "distinct")):
                raise refusal("QUALIFY beside ORDER BY, LIMIT or DISTINCT")
            rewritten = transforms.eliminate_qualify(rewritten)
            for column in (*rewritten.expressions, *rewritten.args["where"].find_all(exp.Column)):
                column.set("table", exp.to_identifier(rewritten.args["from_"].this.alias))
        query = rewritten if select is query else query
        select.replace(rewritten)
    # The rewrites leave some nodes without their parents, which a copy sets right.
    query = query.copy()
    _restore_spelling(query, originals, known)
    return query


def prepared_condition(
    condition: exp.Expr, columns: Mapping[str, str], tables: Mapping[str, Mapping[str, str]]
) -> exp.Expr:
    """`prepared`, for an expression on a row with these columns. It may hold subqueries."""
    select = exp.select(exp.alias_(condition, "tw_value")).from_(_ROW)
    inner = {fold(table.alias_or_name) for table in select.find_all(exp.Table, exp.Subquery)}
    for column in select.find_all(exp.Column):
        if column.table and fold(column.table) not in inner:
            column.meta["table"] = column.args["table"]
            column.set("table", exp.to_identifier(_ROW))
    query = prepared(select, {**tables, _ROW: columns})
    spelling = {fold(name): name for name in columns}
    for column in query.find_all(exp.Column):
        if column.table == _ROW:
            column.set("this", exp.to_identifier(spelling[column.name]))
            column.set("table", column.meta.get("table"))
    resolved: exp.Expr = query.expressions[0].this
    return resolved


def refusal(what: str) -> DefinitionError:
    return DefinitionError(
        f"{what} cannot be given DuckDB's meaning on PostgreSQL. Write it another way."
    )


def _spell_out_grouping(select: exp.Select) -> None:
    group, order = select.args.get("group"), select.args.get("order")
    if group and group.args.get("all") and not group.expressions:
        plain = [e.unalias() for e in select.expressions if not e.find(exp.AggFunc, exp.Window)]
        keys = [key.copy() for key in plain if key.find(exp.Column)]
        select.set("group", exp.Group(expressions=keys) if keys else None)
    if order and order.expressions[0].this == exp.var("ALL"):
        every = [order.expressions[0].copy() for _ in select.expressions]
        for position, ordered in enumerate(every, 1):
            ordered.set("this", exp.Literal.number(position))
        order.set("expressions", every)


def _restore_spelling(
    query: exp.Expr, originals: Mapping[str, exp.Table], known: Mapping[str, Mapping[str, str]]
) -> None:
    """Resolving lowered all names, so each table is given lowered names for its columns."""
    for table in query.find_all(exp.Table):
        if original := originals.get(table.name):
            names = list(known[fold(".".join(part.name for part in original.parts))])
            given = table.alias_column_names
            lowered = [*given, *(fold(name) for name in names[len(given) :])]
            table.args["alias"].set("columns", [exp.to_identifier(n, True) for n in lowered])
            table.set("this", original.this)
            table.set("db", original.args.get("db"))
