"""Plans the top level of a query: its CTEs, set operations and table references."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from sqlglot import exp

from tablewright.declarations.names import fold
from tablewright.errors import DefinitionError
from tablewright.refresh.operators.operator import Expression, Operator
from tablewright.refresh.operators.rowwise import Constant, Select, Union
from tablewright.refresh.planning.aggregates import distinct, group
from tablewright.refresh.planning.builder import Builder
from tablewright.refresh.planning.scopes import (
    PlannedQuery,
    Scope,
    ScopeColumn,
    SourceTable,
    UnresolvedName,
    Unsupported,
    allow_only,
)
from tablewright.refresh.planning.selects import SelectPlanner
from tablewright.refresh.planning.subqueries import SubqueryPlanner
from tablewright.sql.outline import Outline
from tablewright.sql.parse import duckdb_sql
from tablewright.sql.results import query_columns
from tablewright.sql.tables import written_name
from tablewright.sql.translate import render

_TAIL = ("order", "limit", "offset")
_Arm = tuple[Operator, list[exp.Expr]]


@dataclass
class QueryPlanner:
    """Plans queries that see the same tables and CTEs."""

    build: Builder
    sources: Mapping[str, SourceTable]
    ctes: dict[str, Callable[[], PlannedQuery]] = field(default_factory=dict)

    def table(self, node: exp.Table) -> PlannedQuery:
        if not node.db and fold(node.name) in self.ctes:
            return self.build.renamed(*self.ctes[fold(node.name)]())
        return self.build.scan(*self.sources[fold(written_name(node))])

    def plan(self, query: exp.Expr) -> PlannedQuery:
        inner = self._with_ctes(query.args["with_"]) if query.args.get("with_") else self
        if isinstance(query, exp.Select):
            if query.find(exp.Explode) and _reads_no_table(query):
                return self.constant(query.subquery("constant"))
            return SelectPlanner(inner, query).plan()
        if isinstance(query, exp.Values):
            return self.constant(query)
        if isinstance(query, exp.Subquery):
            allow_only(query, "this", "with_", *_TAIL)
            return inner._with_limit(inner.plan(query.this), query)
        if isinstance(query, exp.SetOperation):
            allow_only(query, "this", "expression", "distinct", "by_name", "with_", *_TAIL)
            return inner._with_limit(inner._set_operation(query), query)
        raise Unsupported(query.key.upper())

    def _with_ctes(self, clause: exp.With) -> QueryPlanner:
        if clause.args.get("recursive"):
            raise Unsupported("a recursive CTE")
        queries = self
        for cte in clause.expressions:
            # Plan it once, so that all its readers share its state and break ties alike.
            planned = cache(partial(queries._cte, cte))
            queries = replace(queries, ctes=queries.ctes | {fold(cte.alias): planned})
        return queries

    def _cte(self, cte: exp.CTE) -> PlannedQuery:
        return self.plan(cte.this).with_names(cte.alias_column_names)

    def _with_limit(self, output: PlannedQuery, query: exp.Expr) -> PlannedQuery:
        if not (query.args.get("limit") or query.args.get("offset")):
            return output
        scope = Scope([ScopeColumn("", fold(name), exp.column(c)) for name, c in output.names])
        tail = {key: query.args[key].copy() for key in _TAIL if query.args.get(key)}
        select = exp.Select(expressions=[exp.Star()], **tail)
        return SelectPlanner(self, select, SubqueryPlanner(self, output.operator, scope)).plan()

    def constant(self, item: exp.Expr) -> PlannedQuery:
        """Plan a FROM item that reads no table, such as VALUES or a series of dates."""
        item = item.copy()
        if not isinstance(item, exp.Query):
            item.set("joins", None)
        if not _reads_no_table(item):
            raise Unsupported("a table function or LATERAL that reads a table")
        query = exp.Select(expressions=[exp.Star()], from_=exp.From(this=item))
        try:
            columns = query_columns(Outline(duckdb_sql(query)), {})
        except DefinitionError:
            raise UnresolvedName("a table function or LATERAL that reads a table") from None
        names = self.build.names(columns.items())
        source = f"({render(query, self.build.dialect, tables={})}) c({', '.join(names)})"
        constant = Constant([], self.build.typed(names), source)
        return PlannedQuery(constant, list(zip(columns, names, strict=True)))

    def _set_operation(self, query: exp.SetOperation) -> PlannedQuery:
        build = self.build
        sides = [self.plan(query.this), self.plan(query.expression)]
        if isinstance(query, exp.Intersect) and type(query.this) in (exp.Union, exp.Except):
            raise Unsupported("INTERSECT after UNION or EXCEPT without parentheses")
        names = [name for name, _ in sides[0].names]
        arms: list[_Arm] = [(op, [exp.column(c) for _, c in columns]) for op, columns in sides]
        if query.args.get("by_name"):
            names = list(dict.fromkeys(fold(name) for side in sides for name, _ in side.names))
            if "" in names:
                raise Unsupported("UNION BY NAME with an unnamed column")
            found = [{fold(name): exp.column(c) for name, c in side.names} for side in sides]
            arms = [
                (side.operator, [own.get(name, exp.Null()) for name in names])
                for side, own in zip(sides, found, strict=True)
            ]
        if isinstance(query, exp.Union):
            operator, columns = self._union(names, arms)
            if query.args.get("distinct"):
                operator = distinct(build, operator, [column for _, column in columns])
            return build.renamed(operator, columns)
        for side, (_, values) in enumerate(arms):
            values.append(exp.Literal.number(side))
        operator, [*columns, (_, marker)] = self._union([*names, "side"], arms)
        counts: list[exp.Expr] = [
            exp.Filter(this=exp.Count(), expression=exp.Where(this=exp.column(marker).eq(side)))
            for side in (0, 1)
        ]
        keys: list[exp.Expr] = [exp.column(column) for _, column in columns]
        counted, _, [left, right] = group(build, operator, keys, counts)
        where, copies, read = f"{left} > {right}", f"{left} - {right}", [left, right]
        if isinstance(query, exp.Intersect):
            where, copies = f"{left} > 0 and {right} > 0", f"least({left}, {right})"
        elif query.args.get("distinct"):
            where, read = f"{right} = 0", [right]
        select = Select([counted], dict(counted.columns), where=Expression(where, read))
        if not query.args.get("distinct"):
            select.copies = Expression(copies, read)
        return build.renamed(select, columns)

    def _union(self, names: list[str], arms: list[_Arm]) -> PlannedQuery:
        build = self.build
        by_column = zip(*(values for _, values in arms), strict=True)
        try:
            kinds = [build.types.common(*map(build.types.of, column)) for column in by_column]
        except DefinitionError:
            raise Unsupported("a set operation whose sides have unlike types") from None
        columns = build.names(zip(names, kinds, strict=True))
        inputs = [
            build.project_as(operator, list(zip(names, values, strict=True)), columns).operator
            for operator, values in arms
        ]
        union = Union(inputs, build.typed(columns))
        return PlannedQuery(union, list(zip(names, columns, strict=True)))


def _reads_no_table(node: exp.Expr) -> bool:
    """Whether a node always gives the same rows: it has no table, and no ties to break."""
    return not any(
        isinstance(part, exp.Limit | exp.Window)
        or (isinstance(part, exp.Table) and isinstance(part.this, exp.Identifier))
        for part in node.walk()
    )
