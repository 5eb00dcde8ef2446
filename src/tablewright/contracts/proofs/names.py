"""Resolves each name in a query to exactly one known column, or else raises Unmodelled.

Afterwards every source has an alias of its own, and every column is a position in one source.
Stars, USING, positions such as GROUP BY 1, and uses of a SELECT's aliases are written out.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from tablewright.contracts.proofs.terms import Unmodelled
from tablewright.sql.analysis import aggregate_calls, bare, own_nodes, parenthesized
from tablewright.sql.tables import cte_of

# Columns in order, each with its name, which is empty for an expression without an alias.
Named = list[tuple[str, exp.Expr]]


def position(column: exp.Expr) -> int:
    """Return a resolved column's position in its source."""
    return int(column.name[1:])


@dataclass
class _Scope:
    """The names of one SELECT. Those of `outer` may be read only if it is `correlated`.

    An alias has the value None until its place in the select list is reached.
    """

    outer: _Scope | None
    correlated: bool = True
    columns: Named = field(default_factory=list)
    sources: dict[str, Named] = field(default_factory=dict)
    aliases: dict[str, exp.Expr | None] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        return name in self.sources or any(name == known for known, _ in self.columns)

    def enclosing(self) -> Iterator[_Scope]:
        if self.outer:
            yield self.outer
            yield from self.outer.enclosing()

    def column(self, name: str, table: str) -> exp.Expr:
        """Return the column of this SELECT's sources, or of an enclosing SELECT's."""
        if table and table in self.sources:
            return _only(self.sources[table], name)
        if not table and self.has(name):
            return _only(self.columns, name)
        word = table or name
        if self.has(word) or word in self.aliases or not (self.outer and self.correlated):
            raise Unmodelled(f"{word} is no column here")
        if not table and name in self.outer.aliases:
            raise Unmodelled(f"{name} may be an alias of the outer query")
        return self.outer.column(name, table)

    def value(self, column: exp.Column, clause: str) -> exp.Expr:
        """Return what a name means in a clause: a column, or the value of an alias."""
        name = column.name
        if column.table or name not in self.aliases:
            return self.column(name, column.table)
        alias = self.aliases[name]
        if not self.has(name):
            if alias is None or any(scope.has(name) for scope in self.enclosing()):
                raise Unmodelled(f"{name} may be an alias or an outer column")
            return alias
        own = self.column(name, "")
        if clause in ("expressions", "joins", "where", "group", "order") or _is_aggregated(column):
            return own
        # HAVING prefers the alias, unless the column is grouped.
        if clause == "having" and alias is not None and not _may_be_grouped(own, column):
            return alias
        raise Unmodelled(f"{name} is both an alias and a column")


class Resolver:
    """Resolves one query in place. `columns_of` returns the column names of a stored table."""

    def __init__(self, columns_of: Callable[[exp.Table], list[str]]) -> None:
        self._columns_of = columns_of
        self._ctes: dict[int, list[str]] = {}
        self._aliases = (f"s{n}" for n in itertools.count())

    def query(self, node: exp.Expr, outer: _Scope | None = None) -> list[str]:
        """Resolve a query, and return the names of its columns."""
        if not isinstance(node, exp.Query):
            raise Unmodelled("a table or a join in parentheses")
        for cte in node.ctes:
            self._ctes[id(cte)] = _renamed(self.query(cte.this, _Scope(outer, False)), cte)
        if isinstance(node, exp.Select):
            return self._select(node, _Scope(outer))
        node.set("order", None)  # It changes no claim, and names the result's columns.
        if isinstance(node, exp.SetOperation):
            self.query(node.expression, outer)
        return self.query(node.this, outer)

    def _select(self, select: exp.Select, scope: _Scope) -> list[str]:
        scope.aliases = {item.alias: None for item in select.expressions if item.alias}
        self._from(select, scope)
        listed = self._select_list(select, scope)
        names, values = [name for name, _ in listed], [value for _, value in listed]
        select.set("expressions", values)
        outputs, inputs = _by_name(listed), _by_name(scope.columns)
        scope.aliases = {n: v for n, v in outputs.items() if v is None or v != inputs.get(n)}
        for clause in ("where", "having", "qualify", "limit", "offset"):
            if part := select.args.get(clause):
                self._expression(part, scope, clause)
        for clause in ("group", "distinct", "order"):
            for item in list(select.args[clause].expressions) if select.args.get(clause) else ():
                key = bare(item.this if isinstance(item, exp.Ordered) else item)
                is_name = isinstance(key, exp.Column) and not key.table and clause != "group"
                if key.is_int:
                    key.replace(_at(values, key).copy())
                elif is_name and (output := outputs.get(key.name)):
                    key.replace(output.copy())
                else:
                    self._expression(key, scope, clause)
        for window in select.args.get("windows") or ():
            self._expression(window, scope, "windows")
        return names

    def _from(self, select: exp.Select, scope: _Scope) -> None:
        if first := select.args.get("from_"):
            scope.columns += self._source(first.this, scope)
        joins: list[exp.Join] = select.args.get("joins") or []
        _check_joins(joins)
        for join in joins:
            name, added = join.this.alias_or_name, self._source(join.this, scope)
            left = scope.columns
            scope.columns = left + added
            if on := join.args.get("on"):
                join.set("on", self._expression(on, scope, "joins"))
            if join.args.get("using"):
                scope.columns = _merge_using(join, left, added)
            if join.kind in ("SEMI", "ANTI"):
                scope.columns = left
                scope.sources[name] = []

    def _source(self, item: exp.Expr, scope: _Scope) -> Named:
        """Add an item of FROM to the scope under a new alias, and return its columns."""
        if not isinstance(item, exp.Table):
            names = self.query(item, _Scope(scope, False))
        elif cte := cte_of(item):
            names = self._ctes[id(cte)]
        else:
            names = self._columns_of(item)
        names, written, alias = _renamed(names, item), item.alias_or_name, next(self._aliases)
        given = [name for name in names if name]
        if len(set(given)) < len(given) or (written and written in scope.sources):
            raise Unmodelled("two columns or two sources of one name")
        item.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))
        columns: Named = [(name, exp.column(f"c{n}", alias)) for n, name in enumerate(names)]
        scope.sources[written] = columns
        return columns

    def _select_list(self, select: exp.Select, scope: _Scope) -> Named:
        listed: Named = []
        for item in list(select.expressions):
            if isinstance(item, exp.Star | exp.Column) and item.is_star:
                listed += self._star(item, scope)
                continue
            value = bare(item)
            name = item.alias or (value.name if isinstance(value, exp.Column) else "")
            listed.append((name, self._expression(value, scope, "expressions")))
            if name in scope.aliases:
                is_first = all(name != earlier for earlier, _ in listed[:-1])
                scope.aliases[name] = listed[-1][1] if is_first else None
        return listed

    def _star(self, item: exp.Expr, scope: _Scope) -> Named:
        star = item if isinstance(item, exp.Star) else item.this
        columns = scope.columns if star is item else scope.sources.get(item.text("table"))
        excluded, replaced = star.args.get("except_") or [], star.args.get("replace") or []
        if not columns or any(name.text("table") for name in excluded):
            raise Unmodelled("a star that is not of this query's sources")
        dropped = {name.name for name in excluded}
        new = {a.alias: self._expression(bare(a), scope, "expressions") for a in replaced}
        for name in new:
            _only(columns, name)
            scope.aliases[name] = None
        return [(n, new.get(n, value).copy()) for n, value in columns if n not in dropped]

    def _expression(self, root: exp.Expr, scope: _Scope, clause: str) -> exp.Expr:
        if isinstance(root, exp.Query):
            self.query(root, scope)
            return root
        for node in list(own_nodes(root)):
            if isinstance(node, exp.Query):
                self.query(node, scope)
            elif isinstance(node, exp.Column):
                value = node.replace(parenthesized(scope.value(node, clause).copy()))
                root = value if node is root else root
            elif isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count):
                raise Unmodelled("a star inside an expression")
        return root


def _check_joins(joins: list[exp.Join]) -> None:
    """Reject the joins that DuckDB does not simply take from left to right."""
    pads_left = [join.side in ("RIGHT", "FULL") for join in joins]
    for n, join in enumerate(joins):
        if not (join.args.get("on") or join.args.get("using")) and any(pads_left[n:]):
            raise Unmodelled("a comma, which binds more loosely than a later join")
    if any(pads_left) and sum(bool(join.args.get("using")) for join in joins) > 1:
        raise Unmodelled("several USING lists around a right or full join")


def _merge_using(join: exp.Join, left: Named, right: Named) -> Named:
    """Replace USING with ON, and return the join's columns."""
    keys = [key.name for key in join.args["using"]]
    pairs = {key: (_only(left, key), _only(right, key)) for key in keys}
    join.set("using", None)
    join.set("on", exp.and_(*(a.eq(b) for a, b in pairs.values())))

    def merged(a: exp.Expr, b: exp.Expr) -> exp.Expr:
        if join.side == "FULL":
            return exp.Coalesce(this=a.copy(), expressions=[b.copy()])
        return b if join.side == "RIGHT" else a

    columns = [(name, merged(*pairs[name]) if name in pairs else value) for name, value in left]
    return columns + [(name, value) for name, value in right if name not in pairs]


def _renamed(names: list[str], item: exp.Expr) -> list[str]:
    given = item.alias_column_names
    return [*given, *names[len(given) :]][: len(names)]


def _by_name(columns: Named) -> dict[str, exp.Expr | None]:
    """Return each name's value, or None if there are several."""
    counts = Counter(name for name, _ in columns)
    return {name: value if counts[name] == 1 else None for name, value in columns if name}


def _only(columns: Named, name: str) -> exp.Expr:
    found = [value for known, value in columns if known == name]
    if len(found) != 1:
        raise Unmodelled(f"{name} is not exactly one column")
    return found[0]


def _at(values: list[exp.Expr], place: exp.Expr) -> exp.Expr:
    if not isinstance(place, exp.Literal) or not 1 <= int(place.name) <= len(values):
        raise Unmodelled("a position outside the select list")
    return values[int(place.name) - 1]


def _is_aggregated(column: exp.Column) -> bool:
    assert column.parent_select
    calls = aggregate_calls(column.parent_select)
    return any(node is column for call in calls for node in call.walk())


def _may_be_grouped(value: exp.Expr, use: exp.Column) -> bool:
    select = use.parent_select
    assert select
    plain = [item for item in select.expressions if not aggregate_calls(item)]
    parts = filter(None, [select.args.get("group"), *plain])
    return any(node == value for part in parts for node in part.walk())
