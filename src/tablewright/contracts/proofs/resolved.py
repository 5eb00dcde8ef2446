"""A query as the prover reads it: wholly modelled, and with its names resolved."""

from functools import lru_cache

from sqlglot import exp

from tablewright.contracts.facts import Facts, Query
from tablewright.contracts.proofs.modelled import require_modelled
from tablewright.contracts.proofs.names import Resolver
from tablewright.contracts.proofs.terms import Unmodelled
from tablewright.declarations.names import fold, table_name
from tablewright.errors import DefinitionError
from tablewright.sql.analysis import aggregate_calls, bare, group_by_all_keys, own_nodes
from tablewright.sql.functions import is_repeatable
from tablewright.sql.parse import parse
from tablewright.sql.qualify import normalized, normalized_name
from tablewright.sql.tables import cte_of, source_tables, written_name

# Each table's folded name, and the names of its columns.
_Schema = tuple[tuple[str, tuple[str, ...]], ...]


class ResolvedQuery:
    """A query's tree, which is shared and must not be changed, and the facts of its inputs."""

    def __init__(self, query: Query) -> None:
        self._inputs = {fold(facts.name): facts for facts in query.inputs}
        schema = tuple((name, tuple(facts.columns)) for name, facts in self._inputs.items())
        try:
            self.root = _resolved(query.sql, schema, tuple(query.columns))
        except DefinitionError as error:
            raise Unmodelled(str(error)) from None

    def relation(self, node: exp.Expr) -> Facts | exp.Select | exp.SetOperation:
        """Return the input table or the query that a node stands for."""
        if isinstance(node, exp.Select | exp.SetOperation):
            return node
        if isinstance(node, exp.Table):
            cte = cte_of(node)
            return self.relation(cte.this) if cte else self._inputs[_stored_name(node)]
        return self.relation(node.this)


@lru_cache(maxsize=32)
def _resolved(sql: str, schema: _Schema, result: tuple[str, ...]) -> exp.Expr:
    tree, tables = normalized(parse(sql)), dict(schema)
    for distinct in tree.find_all(exp.Distinct):
        if isinstance(on := distinct.args.get("on"), exp.Tuple):  # Not a row, but a plain list.
            distinct.set("on", None)
            distinct.set("expressions", on.expressions)
    require_modelled(tree)
    if any(_stored_name(table) not in tables for table in source_tables(tree)):
        raise Unmodelled("an unknown table")
    _check_schemas(tree)
    names = Resolver(lambda t: [*map(normalized_name, tables[_stored_name(t)])]).query(tree)
    pairs = zip(names, map(normalized_name, result), strict=False)
    if len(names) != len(result) or any(mine and mine != theirs for mine, theirs in pairs):
        raise Unmodelled("the columns are not DuckDB's")
    for select in tree.find_all(exp.Select):
        select.meta["keys"] = _find_group_keys(select)
        _check_grouping(select)
    if any(isinstance(c.this, exp.Subquery) and is_limited(c.this) for c in tree.find_all(exp.CTE)):
        raise Unmodelled("a LIMIT around the parentheses of a CTE")
    return tree


def _stored_name(table: exp.Table) -> str:
    return fold(table_name(written_name(table)))


def _check_schemas(tree: exp.Expr) -> None:
    """Reject `a.b.c`, unless `a.b` is the one table that goes by the name `b`."""
    for column in tree.find_all(exp.Column):
        items = tree.find_all(exp.Table, exp.Subquery) if column.db else ()
        if any(i.alias_or_name == column.table and i.text("db") != column.db for i in items):
            raise Unmodelled("a field, or a table name that is in two schemas")


def sources(select: exp.Select) -> list[exp.Expr]:
    """Return the items of FROM and of its joins."""
    first = select.args.get("from_")
    return [first.this, *(join.this for join in select.args.get("joins") or ())] if first else []


def group_keys(select: exp.Select) -> list[exp.Expr] | None:
    """Return the GROUP BY keys: empty for an aggregate of all rows, None if not grouped."""
    keys: list[exp.Expr] | None = select.meta["keys"]
    return keys


def _find_group_keys(select: exp.Select) -> list[exp.Expr] | None:
    group = select.args.get("group")
    if group is None:
        return [] if select.args.get("having") or aggregate_calls(select) else None
    if not group.args.get("all"):
        return list(group.expressions)
    keys = group_by_all_keys(map(bare, select.expressions))
    is_plain = not any(key.find(exp.Window, exp.Query) for key in keys)
    if not (keys and is_plain and all(map(is_repeatable, select.expressions))):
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
