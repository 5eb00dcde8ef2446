"""The planner's entry point: turns a derived query into a plan, without reading any data."""

from collections.abc import Callable, Mapping

from sqlglot import exp

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, table_name
from tablewright.declarations.types import canonical_type
from tablewright.engines.dialect import DUCKDB, Dialect
from tablewright.errors import DefinitionError
from tablewright.refresh.operators.operator import Operator, Stateful
from tablewright.refresh.plan import CLOCK, QueryPlan, source_name
from tablewright.refresh.planning import clock
from tablewright.refresh.planning.builder import Builder
from tablewright.refresh.planning.queries import QueryPlanner
from tablewright.refresh.planning.scopes import SourceTable, Unsupported
from tablewright.sql.functions import picks_or_lists, volatile_part
from tablewright.sql.parse import duckdb_text, parse_query
from tablewright.sql.recursion import deep_recursion
from tablewright.sql.tables import redirect, source_tables, written_name
from tablewright.sql.translate import render
from tablewright.sql.types import NULL, query_columns

# Shared operators are written out for each reader, which doubles with every level of sharing.
MAX_WRITTEN_OPERATORS = 1_000
FindTable = Callable[[str], tuple[str, Mapping[str, str]] | None]


@deep_recursion()
def plan_query(node: Derived, lookup: FindTable, dialect: Dialect = DUCKDB) -> QueryPlan:
    """Plan a query. `lookup` returns a table's stored name and column types, or None."""
    tree = parse_query(node.query or "", node.dialect)
    sql = duckdb_text(node.query or "", node.dialect)
    sources = {}
    for name in map(written_name, source_tables(tree)):
        found = lookup(table_name(name))
        if found is None:
            raise DefinitionError(f"The query reads {name!r}, but there is no such table.")
        sources[fold(name)] = SourceTable(*found)
    every_column = {source.name: list(source.columns) for source in sources.values()}
    columns = query_columns(sql, tree, {name: source.columns for name, source in sources.items()})
    plan = QueryPlan(columns, every_column, sql, None)
    volatile, readings = volatile_part(tree), clock.readings(tree)
    if volatile or readings:
        plan.reason, plan.repeatable = f"the query uses {volatile or 'the clock'}", False
    else:
        try:
            plan.operators = _operators(tree, sources, plan.columns, dialect)
        except (Unsupported, DefinitionError, RecursionError) as error:
            what = error if isinstance(error, Unsupported) else "a form that no operator takes"
            plan.reason, plan.repeatable = f"not maintained: {what}", _has_no_ties(tree)
    if readings:
        values = clock.with_given_time(exp.Select(expressions=[r.copy() for r in readings]))
        plan.clock = render(values, dialect, tables={CLOCK: clock.CLOCK_COLUMNS})
    try:
        plan.direct = _direct_sql(tree, sources, list(plan.reads), dialect)
    except DefinitionError:
        # The operators support some constructs that the direct translation does not.
        if not plan.operators:
            raise
    if tree.find(exp.Collate):
        # Drop collations from the result, or the diff would take 'a' and 'A' as equal.
        names = [f"r{position}" for position in range(len(plan.columns))]
        kinds = zip(names, plan.columns.values(), strict=True)
        plain = ", ".join(f"decode(encode({n}))" if kind == "text" else n for n, kind in kinds)
        plan.direct = f"select {plain} from ({plan.direct}) q({', '.join(names)})"
    return plan


def _direct_sql(
    tree: exp.Expr, sources: Mapping[str, SourceTable], order: list[str], dialect: Dialect
) -> str:
    tree = tree.copy()
    tables: dict[str, Mapping[str, str]] = {CLOCK: clock.CLOCK_COLUMNS}
    for table in source_tables(tree):
        source = sources[fold(written_name(table))]
        name = source_name(order.index(source.name))
        tables[name] = source.columns
        for column in tree.find_all(exp.Column) if table.db else ():
            if fold(column.db) == fold(table.db):
                column.set("db", None)
        redirect(table, name)
    return render(clock.with_given_time(tree), dialect, tables=tables)


def _operators(
    tree: exp.Expr, sources: Mapping[str, SourceTable], columns: Mapping[str, str], dialect: Dialect
) -> list[Operator]:
    if tree.find(exp.Collate):
        raise Unsupported("COLLATE")
    build = Builder(dialect)
    root, names = QueryPlanner(build, sources).plan(tree)
    kinds = [build.column_types[column] for _, column in names]
    agree = all(own in (kind, NULL) for own, kind in zip(kinds, columns.values(), strict=False))
    if len(kinds) != len(columns) or not agree:
        raise Unsupported("a result whose types depend on the whole query")
    if NULL in kinds:
        values: list[tuple[str, exp.Expr]] = [(name, exp.column(c)) for name, c in names]
        root = build.project_as(root, values, build.names(columns.items())).operator
    sizes: dict[Operator, int] = {}

    def visit(operator: Operator) -> int:
        if operator not in sizes:
            sizes[operator] = 1 + sum(map(visit, operator.inputs))
        return sizes[operator]

    if visit(root) > MAX_WRITTEN_OPERATORS:
        raise Unsupported(f"a query of over {MAX_WRITTEN_OPERATORS:,} operators")
    operators = list(sizes)
    needed: dict[Operator, set[str]] = {operator: set() for operator in operators}
    needed[root] = set(root.columns)
    for operator in reversed(operators):
        known = {name for source in (operator, *operator.inputs) for name in source.columns}
        wanted = operator.prune(needed[operator])
        if wanted & set(build.column_types) - known:
            raise Unsupported("an expression that is spelled differently in GROUP BY")
        for source in operator.inputs:
            needed[source] |= wanted & set(source.columns)
        if isinstance(operator, Stateful):
            if not operator.state_columns:
                raise Unsupported("a window or a LIMIT of no columns")
            for kind in operator.state_columns.values():
                canonical_type(kind)  # Raises for a type that a state table cannot hold.
    return operators


def _has_no_ties(tree: exp.Expr) -> bool:
    """Whether the query has no tie to break. Audits allow for rounding separately."""
    if tree.find(exp.Limit, exp.Fetch, exp.Offset, exp.Window):
        return False
    on = any(node.args.get("on") for node in tree.find_all(exp.Distinct))
    asof = any(join.method in ("ASOF", "POSITIONAL") for join in tree.find_all(exp.Join))
    return not on and not asof and not any(map(picks_or_lists, tree.find_all(exp.Func)))
