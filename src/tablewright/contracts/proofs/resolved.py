"""Resolves a query's names for the prover, and rejects the clauses that it cannot model."""

from sqlglot import exp

from tablewright.contracts.facts import Facts, Query
from tablewright.contracts.proofs.terms import Unmodelled
from tablewright.declarations.names import fold, table_name
from tablewright.errors import DefinitionError
from tablewright.sql.analysis import (
    aggregate_calls,
    bare,
    column_names,
    group_by_all_keys,
    own_nodes,
)
from tablewright.sql.functions import function_kind
from tablewright.sql.parse import parse
from tablewright.sql.qualify import (
    has_lateral_subquery,
    normalized,
    normalized_name,
    qualify_columns,
)
from tablewright.sql.tables import cte_of, redirect, written_name

_ORDERING = "with_ order limit offset"
_SUPPORTED_CLAUSES: dict[type[exp.Expr], str] = {
    exp.Select: f"expressions from_ joins where group having qualify windows distinct {_ORDERING}",
    exp.SetOperation: f"this expression distinct {_ORDERING}",
    exp.Subquery: f"this alias {_ORDERING}",
    exp.Table: "this db alias",
    exp.Join: "this on side kind",
    exp.Group: "expressions all",
    exp.With: "expressions",
}
_ROW_SOURCES = (exp.Explode, exp.Unnest, exp.Lateral, exp.Values)
_UNSUPPORTED = (*_ROW_SOURCES, exp.Columns, exp.Collate, exp.Lambda)


class ResolvedQuery:
    """A query's tree in which every column names its source, and no star is left."""

    def __init__(self, query: Query) -> None:
        self._inputs = {f"input {n}": facts for n, facts in enumerate(query.inputs)}
        try:
            self.root = self._resolve(query.sql)
        except DefinitionError as error:
            raise Unmodelled(str(error)) from None
        for node in self.root.walk():
            self._require_supported(node)
        mine = [normalized_name(name) for name in self.names(self.root)]
        theirs = [normalized_name(name) for name in query.columns]
        if len(mine) != len(theirs) or any(
            name != other and name in theirs and other in mine
            for name, other in zip(mine, theirs, strict=True)
        ):
            raise Unmodelled("the columns are in another order than DuckDB's")

    def relation(self, node: exp.Expr) -> Facts | exp.Select | exp.SetOperation:
        """Return the input table or the query that a node stands for."""
        if isinstance(node, exp.Subquery):
            return self.relation(node.this)
        if isinstance(node, exp.Table) and (cte := cte_of(node)):
            return self.relation(cte.this)
        if isinstance(node, exp.Select | exp.SetOperation):
            return node
        if isinstance(node, exp.Table) and node.name in self._inputs:
            return self._inputs[node.name]
        raise Unmodelled(node.key)

    def names(self, node: exp.Expr) -> list[str]:
        relation = self.relation(node)
        if isinstance(relation, Facts):
            return [normalized_name(name) for name in relation.columns]
        if isinstance(relation, exp.SetOperation):
            return self.names(relation.this)
        return [projection.alias_or_name for projection in relation.expressions]

    def _resolve(self, sql: str) -> exp.Expr:
        tree = normalized(parse(sql))
        if any(clause.recursive for clause in tree.find_all(exp.With)):
            raise Unmodelled("recursion")
        private = {fold(facts.name): name for name, facts in self._inputs.items()}
        for table in [table for table in tree.find_all(exp.Table) if not cte_of(table)]:
            if not isinstance(table.this, exp.Identifier) or table.alias_column_names:
                raise Unmodelled("a table function, or a table with renamed columns")
            table.set("alias", exp.TableAlias(this=exp.to_identifier(table.alias_or_name)))
            redirect(table, private.get(fold(table_name(written_name(table))), ""), quoted=True)
        for select in tree.find_all(exp.Select):
            _check_having(select)
        for coalesce in tree.find_all(exp.Coalesce):
            coalesce.meta["written"] = True
        tables = {name: map(normalized_name, f.columns) for name, f in self._inputs.items()}
        tree = qualify_columns(tree, tables, quoted=False)
        _resolve_using(tree)
        if has_lateral_subquery(tree):
            raise Unmodelled("a lateral subquery")
        return tree

    def _require_supported(self, node: exp.Expr) -> None:
        for kind, supported in _SUPPORTED_CLAUSES.items():
            if isinstance(node, kind):
                for key, given in node.args.items():
                    if given and key not in supported.split():
                        raise Unmodelled(f"{key} in {node.key}")
        if isinstance(node, _UNSUPPORTED) or function_kind(node) == "other":
            raise Unmodelled(node.key)
        body = node.this if isinstance(node, exp.CTE) else None
        if isinstance(body, exp.Subquery) and is_limited(body):
            raise Unmodelled("a LIMIT around the parentheses of a CTE")
        if isinstance(node, exp.Select):
            for item in sources(node):
                names = self.names(item)
                if len(set(names)) < len(names):
                    raise Unmodelled("a subquery with two columns of one name")
            if any(projection.is_star for projection in node.expressions):
                raise Unmodelled("a star")
            _check_grouping(node)


def sources(select: exp.Select) -> list[exp.Expr]:
    """Return the items of FROM and of its joins."""
    first = select.args.get("from_")
    return [first.this, *(join.this for join in select.args.get("joins") or ())] if first else []


def group_keys(select: exp.Select) -> list[exp.Expr] | None:
    """Return the GROUP BY keys: empty for an aggregate of all rows, None if not grouped."""
    group = select.args.get("group")
    if group is None:
        return [] if select.args.get("having") or aggregate_calls(select) else None
    if not group.args.get("all"):
        return list(group.expressions)
    keys = group_by_all_keys(map(bare, select.expressions))
    if not keys or any(key.find(exp.Window, exp.Subquery) for key in keys):
        raise Unmodelled("GROUP BY ALL without plain keys")
    return keys


def is_limited(node: exp.Expr) -> bool:
    """Whether LIMIT or OFFSET drops rows of a query, directly or around its parentheses."""
    own = any(node.args.get(key) for key in ("limit", "offset"))
    return own or (isinstance(node, exp.Subquery) and is_limited(node.this))


def _check_grouping(select: exp.Select) -> None:
    keys = group_keys(select)
    if keys is None:
        return
    local = {item.alias_or_name for item in sources(select)}
    if any(isinstance(key, exp.Tuple | exp.Rollup | exp.Cube | exp.GroupingSets) for key in keys):
        raise Unmodelled("grouping sets")
    aggregated = set()
    for call in aggregate_calls(select):
        columns = list(call.find_all(exp.Column))
        if columns and not any(column.table in local for column in columns):
            raise Unmodelled("an aggregate of an outer query's columns")
        aggregated |= set(map(id, columns))
    grouped = {column for key in keys for column in key.find_all(exp.Column)}
    for clause in filter(None, (*select.expressions, *map(select.args.get, ("having", "qualify")))):
        for node in own_nodes(clause):
            loose = isinstance(node, exp.Column) and id(node) not in aggregated
            if loose and node.text("table") in local and node not in grouped:
                raise Unmodelled("a column that is neither grouped nor aggregated")


def _check_having(select: exp.Select) -> None:
    """Reject a name in HAVING that DuckDB reads as a grouped column and sqlglot as an alias."""
    having, group = select.args.get("having"), select.args.get("group")
    if not having or not group:
        return
    plain = [projection for projection in select.expressions if not aggregate_calls(projection)]
    grouped = column_names(group, *plain)
    used = {column.name for column in having.find_all(exp.Column) if not column.table}
    for projection in select.expressions:
        if isinstance(projection, exp.Alias) and projection.alias in grouped & used:
            value = bare(projection)
            if not (isinstance(value, exp.Column) and value.name == projection.alias):
                raise Unmodelled("an alias that hides a grouped column")


def _resolve_using(tree: exp.Expr) -> None:
    """Undo the COALESCE that sqlglot makes of a USING column. Only a FULL JOIN needs it."""
    for merged in list(tree.find_all(exp.Coalesce)):
        select = merged.parent_select
        if select and not merged.meta.get("written"):
            sides = [join.side for join in select.args.get("joins") or ()]
            if sides == ["RIGHT"]:
                merged.replace(merged.expressions[0])
            elif sides and not {"RIGHT", "FULL"} & set(sides):
                merged.replace(merged.this)
