"""The planner's entry point: turns a derived query into a plan, without reading any data."""

from collections.abc import Callable, Collection, Mapping

from sqlglot import exp

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, table_name
from tablewright.declarations.types import canonical_type
from tablewright.engines.dialect import DUCKDB, Dialect
from tablewright.errors import DefinitionError, Error, LimitError
from tablewright.refresh.operators.operator import Operator, Stateful
from tablewright.refresh.plan import CLOCK, QueryPlan, source_name
from tablewright.refresh.planning import clock
from tablewright.refresh.planning.builder import Builder
from tablewright.refresh.planning.queries import QueryPlanner
from tablewright.refresh.planning.scopes import SourceTable, Unsupported
from tablewright.refresh.planning.understood import require_understood
from tablewright.sql.functions import volatile_part
from tablewright.sql.outline import Outline
from tablewright.sql.parse import duckdb_text, parse_query
from tablewright.sql.recursion import deep_recursion
from tablewright.sql.results import integer_sums, query_columns
from tablewright.sql.tables import redirect, source_tables, written_name
from tablewright.sql.translate import render
from tablewright.sql.types import NULL

# Shared operators are written out for each reader, which doubles with every level of sharing.
MAX_WRITTEN_OPERATORS = 1_000
_ONLY_DUCKDB = "The query would run on a DuckDB store, but cannot be translated for this one."
FindTable = Callable[[str], tuple[str, Mapping[str, str]] | None]


@deep_recursion()
def plan_query(
    node: Derived, lookup: FindTable, dialect: Dialect = DUCKDB, wide: Collection[str] = ()
) -> QueryPlan:
    """Plan a query. `lookup` returns a table's stored name and column types, or None.

    A sum of integers becomes a bigint, except in the columns `wide`.
    """
    query = Outline(duckdb_text(node.query or "", node.dialect))
    query.require_followable()
    sources = {}
    for name in map(".".join, query.tables):
        found = lookup(table_name(name))
        if found is None:
            raise DefinitionError(f"The query reads {name!r}, but there is no such table.")
        sources[fold(name)] = SourceTable(*found)
    tables = {name: source.columns for name, source in sources.items()}
    columns = query_columns(query, tables)
    every_column = {source.name: list(source.columns) for source in sources.values()}
    plan = QueryPlan(dict(columns), every_column, query.sql, None)
    sums = integer_sums(query, tables) if "hugeint" in " ".join(columns.values()) else []
    plan.sums = [name for n, name in enumerate(columns) if n in sums and name not in wide]
    plan.columns |= {name: columns[name].replace("hugeint", "bigint") for name in plan.sums}
    relations = {key: source_name([*plan.reads].index(s.name)) for key, s in sources.items()}
    timed = clock.text_with_given_time(query, {fold(c) for own in tables.values() for c in own})
    if timed.sql != query.sql:
        plan.clock = f"select instant from {CLOCK}"
    try:
        _plan_operators(plan, parse_query(query.sql, "duckdb"), sources, columns, dialect)
    except Exception as error:
        # DuckDB has accepted the query, so whatever went wrong here is no reason to refuse it.
        plan.reason = f"not maintained: {_cause(error)}"
    if not dialect.needs_translation:
        plan.direct = _without_collations(plan, timed.reading(relations | {CLOCK: CLOCK}))
        return plan
    try:
        plan.direct = _translated(query.sql, sources, relations, dialect)
    except Exception as error:
        # The operators support some constructs that the direct translation does not.
        if not plan.operators:
            if isinstance(error, LimitError):
                raise
            why = error if isinstance(error, Error) else "Write it another way."
            raise DefinitionError(f"{_ONLY_DUCKDB} {why}") from None
    return plan


def _plan_operators(
    plan: QueryPlan,
    tree: exp.Expr,
    sources: Mapping[str, SourceTable],
    columns: Mapping[str, str],
    dialect: Dialect,
) -> None:
    """Give the plan its operators, unless it must be recomputed by its nature. May raise."""
    volatile, readings = volatile_part(tree), clock.readings(tree)
    plan.volatile = bool(volatile)
    if readings:
        values = clock.with_given_time(exp.Select(expressions=[r.copy() for r in readings]))
        plan.clock = render(values, dialect, tables={CLOCK: clock.CLOCK_COLUMNS})
    if volatile or plan.clock:
        plan.reason = f"the query uses {volatile or 'the clock'}"
    else:
        plan.operators = _operators(tree, sources, columns, dialect)


def _cause(error: Exception) -> str:
    if isinstance(error, Unsupported):
        return str(error)
    if isinstance(error, RecursionError | LimitError):
        return "the query is nested too deeply for the planner"
    if isinstance(error, DefinitionError):
        return "a form that no operator takes"
    return f"the planner failed with {type(error).__name__}"


def _without_collations(plan: QueryPlan, select: str) -> str:
    """Drop collations from the result, or the diff would take 'a' and 'A' as equal."""
    if "collate" not in plan.sql.lower():
        return select
    names = [f"r{position}" for position in range(len(plan.columns))]
    kinds = zip(names, plan.columns.values(), strict=True)
    plain = ", ".join(f"decode(encode({n}))" if kind == "text" else n for n, kind in kinds)
    return f"select {plain} from ({select}) q({', '.join(names)})"


def _translated(
    sql: str, sources: Mapping[str, SourceTable], relations: Mapping[str, str], dialect: Dialect
) -> str:
    tree = parse_query(sql, "duckdb")
    tables: dict[str, Mapping[str, str]] = {CLOCK: clock.CLOCK_COLUMNS}
    for table in source_tables(tree):
        key = fold(written_name(table))
        tables[relations[key]] = sources[key].columns
        for column in tree.find_all(exp.Column) if table.db else ():
            if fold(column.db) == fold(table.db):
                column.set("db", None)
        redirect(table, relations[key])
    return render(clock.with_given_time(tree), dialect, tables=tables)


def _operators(
    tree: exp.Expr, sources: Mapping[str, SourceTable], columns: Mapping[str, str], dialect: Dialect
) -> list[Operator]:
    require_understood(tree)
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
