"""Finds the columns of a query's inputs that bear on one claim, so that the rest can be left out.

It goes by names alone, which may take in a column too many, and works for any query.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlglot import exp

from tablewright.contracts.expressions import columns_read, parse_expression
from tablewright.contracts.facts import Facts, Query
from tablewright.declarations.conditions import Condition, Predicate, Unique
from tablewright.declarations.names import fold
from tablewright.sql.parse import parse

# A few of the columns that only tell rows apart are as good as all of them.
_MAX_TELLING_APART = 4
_FILTERS = (exp.Where, exp.Having, exp.Qualify)


class Focus:
    """The columns that matter to a claim.

    `query` is narrowed: it lacks the columns that only a star passes on, and keeps only the
    conditions on those that are `varied`.
    """

    def __init__(self, query: Query, claim: Condition) -> None:
        self.claim, self._tree = claim, parse(query.sql)
        tree = self._tree
        self._origins = _origins(tree)
        filters = [*tree.find_all(*_FILTERS), *self._join_conditions()]
        filters += [w for w in tree.find_all(exp.Window) if w.arg_key == "windows"]
        filters += [order for order in tree.find_all(exp.Order) if _is_cut(order.parent)]
        # Whatever is no plain table or query, such as UNNEST or PIVOT.
        filters += tree.find_all(exp.Unnest, exp.Explode, exp.Lateral, exp.Pivot, exp.Values)
        claimed = {fold(name) for names in columns_read(claim, "").values() for name in names}
        self._read = self._traced(claimed | _names(filters))
        self._compared = self._traced(_compared_names(tree))
        self._is_positional = _goes_by_position(tree, query)
        self._varied = {table.name: self._vary(table) for table in query.inputs}
        kept = _names([tree]) | {fold(n) for names in self._varied.values() for n in names}
        kept |= {fold(next(iter(table.columns))) for table in query.inputs}
        self._dropped = {fold(name) for table in query.inputs for name in table.columns} - kept
        inputs = tuple(map(self._narrowed, query.inputs))
        self.query = Query(query.sql, inputs, self._kept(query.columns))

    @property
    def makes_rows(self) -> bool:
        """Whether the query can make any number of rows from a few."""
        is_recursive = any(clause.recursive for clause in self._tree.find_all(exp.With))
        return is_recursive or bool(self._tree.find(exp.GenerateSeries))

    def read(self, table: Facts) -> list[str]:
        """Return the columns whose values reach the claim, or decide which rows do."""
        return [n for n in table.columns if self._is_positional or fold(n) in self._read]

    def varied(self, table: Facts) -> list[str]:
        """Return those that are read, some that tell rows apart, and any tied to them."""
        return self._varied[table.name]

    def joined(self, table: Facts) -> list[str]:
        """Return the columns that a join's condition reads."""
        names = _names(self._join_conditions())
        return [name for name in table.columns if fold(name) in names]

    def literals(self) -> list[exp.Literal]:
        """Return the constants of the query, the claim and the conditions."""
        conditions = [self.claim, *(c for table in self.query.inputs for c in table.conditions)]
        trees = [parse_expression(c.sql) for c in conditions if isinstance(c, Predicate)]
        return [literal for tree in (self._tree, *trees) for literal in tree.find_all(exp.Literal)]

    def _join_conditions(self) -> list[exp.Expr]:
        joins = [join.args for join in self._tree.find_all(exp.Join)]
        return [
            part for join in joins for part in (join.get("on"), *(join.get("using") or ())) if part
        ]

    def _traced(self, names: set[str]) -> set[str]:
        """Add the columns that each name is computed from."""
        while more := {n for name in names for n in self._origins.get(name, ())} - names:
            names = names | more
        return names

    def _tells_apart(self, column: str) -> bool:
        return fold(column) in self._compared or "*" in self._compared

    def _vary(self, table: Facts) -> list[str]:
        varied = set(self.read(table))
        apart = [name for name in table.columns if name not in varied and self._tells_apart(name)]
        varied |= set(apart[:_MAX_TELLING_APART])
        varied |= {n for c in table.conditions if isinstance(c, Unique) for n in c.columns}
        tied = [_columns(condition, table) for condition in table.conditions]
        while more := {name for names in tied if names & varied for name in names} - varied:
            varied |= more
        return [name for name in table.columns if name in varied]

    def _narrowed(self, table: Facts) -> Facts:
        varied = set(self.varied(table))
        conditions = tuple(c for c in table.conditions if _columns(c, table) <= varied)
        return replace(table, columns=self._kept(table.columns), conditions=conditions)

    def _kept(self, columns: Mapping[str, str]) -> dict[str, str]:
        return {name: kind for name, kind in columns.items() if fold(name) not in self._dropped}


def _names(parts: Iterable[exp.Expr]) -> set[str]:
    return {fold(name.name) for part in parts for name in part.find_all(exp.Identifier)}


def _compared_names(tree: exp.Expr) -> set[str]:
    """Return the names in the parts that compare whole rows or groups. A star is "*"."""
    parts = [part.parent for part in tree.find_all(exp.Group, exp.Distinct) if part.parent]
    for both in tree.find_all(exp.SetOperation):
        if both.args.get("distinct") or not isinstance(both, exp.Union):
            parts.append(both)
    return _names(parts) | {"*" for part in parts if isinstance(part, exp.Query) and part.is_star}


def _columns(condition: Condition, table: Facts) -> set[str]:
    names = set(map(fold, columns_read(condition, table.name).get(table.name, ())))
    return {name for name in table.columns if fold(name) in names}


def _is_cut(query: exp.Expr | None) -> bool:
    return bool(query and any(query.args.get(key) for key in ("limit", "offset", "distinct")))


def _origins(tree: exp.Expr) -> dict[str, set[str]]:
    """Return, for each name that the query defines, the names that it is computed from."""
    pairs = [(alias.alias, alias.this) for alias in tree.find_all(exp.Alias)]
    for both in tree.find_all(exp.SetOperation):
        sides = zip(both.this.selects, both.expression.selects, strict=False)
        pairs += [(left.output_name, right) for left, right in sides]
    origins: dict[str, set[str]] = {}
    for name, value in pairs:
        origins.setdefault(fold(name), set()).update(_names([value]))
    return origins


def _goes_by_position(tree: exp.Expr, query: Query) -> bool:
    """Whether the query may read a column that it does not name, other than to pass it on."""
    tables = {fold(item.alias_or_name) for item in tree.find_all(exp.Table, exp.Subquery)}
    columns = {fold(name) for table in query.inputs for name in table.columns}
    stars = [star for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Count)]
    alike = len({tuple(table.columns) for table in query.inputs}) == 1
    keys = (key for part in tree.find_all(exp.Group, exp.Tuple) for key in part.expressions)
    cut = (order for order in tree.find_all(exp.Order) if _is_cut(order.parent))
    return bool(
        tree.find(exp.Columns, exp.PositionalColumn)
        or any(join.method for join in tree.find_all(exp.Join))
        or any(alias.columns for alias in tree.find_all(exp.TableAlias))
        or any(not key.find(exp.Column) for order in cut for key in order.expressions)
        or any(fold(c.name) in tables - columns for c in tree.find_all(exp.Column))
        or (stars and any(key.is_int for key in keys))
        or (stars and not alike and tree.find(exp.SetOperation))
    )
