"""Finds the stored columns that a query passes through unchanged, in DuckDB's own parse tree.

Whatever it does not know, such as a PIVOT, counts as computed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from tablewright.declarations.names import fold

# The stored columns, as (table, column), whose values a column has. None if it is computed.
Origins = frozenset[tuple[str, str]] | None
_Node = Mapping[str, Any]


class _Output(NamedTuple):
    """A column of a relation, with its name and its table's, folded. It may have neither."""

    name: str
    origins: Origins = None
    table: str = ""


_Relation = list[_Output]
# Stands for any number of columns whose names are not known.
_UNKNOWN = _Output("\0")
_SERIES = ("range", "generate_series")
_SPLITS = ("split", "str_split", "string_split", "string_to_array")


class _From(NamedTuple):
    """A FROM clause: the columns that `*` gives, and those of each of its tables."""

    columns: _Relation
    tables: dict[str, _Relation]


def column_origins(
    query: _Node, columns_of: Callable[[str], Iterable[str]], width: int
) -> list[Origins]:
    """The origins of each of a query's `width` columns. Tables go by their folded written names.

    A column that is always NULL has an empty set.
    """
    found = _Resolver(columns_of).query(query, {})
    first, last = _known(found), _known(found[::-1])[::-1]
    if _UNKNOWN in found:
        found = [*first, *[_UNKNOWN] * (width - len(first) - len(last)), *last]
    return [column.origins for column in found] if len(found) == width else [None] * width


class _Resolver:
    def __init__(self, columns_of: Callable[[str], Iterable[str]]) -> None:
        self._columns_of = columns_of

    def query(self, node: _Node, ctes: Mapping[str, _Relation]) -> _Relation:
        for cte in node.get("cte_map", {}).get("map", ()):
            columns = self.query(cte["value"]["query_node"], ctes)
            ctes = {**ctes, fold(cte["key"]): _renamed(columns, cte["value"].get("aliases", ()))}
        if node["type"] == "SELECT_NODE":
            return self._select(node, ctes)
        if node["type"] == "RECURSIVE_CTE_NODE" and "key_targets" not in node:
            before, found = None, _renamed(self.query(node["left"], ctes), node.get("aliases", ()))
            while found != before:
                step = self.query(node["right"], {**ctes, fold(node["cte_name"]): found})
                before, found = found, _by_position(found, step)
            return found
        if node["type"] != "SET_OPERATION_NODE":
            return [_UNKNOWN]
        found, *others = (self.query(child, ctes) for child in node["children"])
        combine = _by_name if node["setop_type"] == "UNION_BY_NAME" else _by_position
        for other in others if node["setop_type"] != "EXCEPT" else ():
            found = combine(found, other)
        return found

    def _select(self, node: _Node, ctes: Mapping[str, _Relation]) -> _Relation:
        source, found = self._from(node["from_table"], ctes), list[_Output]()

        def origins(value: _Node) -> Origins:
            if value["class"] == "CONSTANT":
                return frozenset() if value["literal"]["kind"] == "NULL_LITERAL" else None
            if value["class"] == "SUBQUERY" and value["subquery_type"] == "SCALAR":
                return self.query(value["subquery"]["node"], ctes)[0].origins
            if value["class"] != "COLUMN_REF":
                return None
            *table, name = map(fold, value["column_names"])
            among = source.tables.get(table[-1], []) if table else source.columns
            named = [column for column in among if column.name == name]
            if not (named or table or _UNKNOWN in among + found):
                named = [column for column in found if column.name == name]  # an earlier alias
            return named[0].origins if len(named) == 1 else None

        for item in node["select_list"]:
            if item["class"] == "STAR" and "expr" not in item:
                found += _star(item, source, origins)
            elif _has_star(item) or _may_unnest_a_struct(item, origins):
                found.append(_UNKNOWN)
            else:
                name = item.get("alias") or item.get("column_names", [""])[-1]
                found.append(_Output(fold(name), origins(item)))
        return found

    def _from(self, node: _Node, ctes: Mapping[str, _Relation]) -> _From:
        if node["type"] == "JOIN":
            return _join(node, self._from(node["left"], ctes), self._from(node["right"], ctes))
        name, columns = fold(node.get("table_name", "")), [_UNKNOWN]
        if node["type"] == "EMPTY":
            columns = []
        elif node["type"] == "SUBQUERY":
            columns = self.query(node["subquery"]["node"], ctes)
        elif node["type"] == "EXPRESSION_LIST":
            columns = [_Output(f"col{number}") for number in range(len(node["values"][0]))]
        elif node["type"] == "TABLE_FUNCTION" and node["with_ordinality"] == "WITHOUT_ORDINALITY":
            name = fold(node["function"]["function_name"])
            columns = [_Output(name)] if name in _SERIES else columns
        elif node["type"] == "BASE_TABLE":
            table = fold(".".join(node["qualified_name"]["path"]))
            if name in ctes and table in (name, f"recurring.{name}"):
                columns = ctes[name]
            else:
                own = self._columns_of(table)
                columns = [_Output(fold(column), frozenset([(table, column)])) for column in own]
        alias = fold(node.get("alias", name))
        columns = _renamed(columns, node.get("column_name_alias", ()))
        columns = [c if c == _UNKNOWN else c._replace(table=alias) for c in columns]
        return _From(columns, {alias: columns})


def _join(node: _Node, left: _From, right: _From) -> _From:
    if node["join_type"] in ("SEMI", "ANTI"):
        return left
    # Tables of two schemas may have one name, which then stands for neither.
    tables = left.tables | right.tables
    tables |= {name: [] for name in left.tables if name in right.tables}
    shared = set(map(fold, node.get("using_columns", ())))
    if node["ref_type"] == "NATURAL":
        shared = {c.name for c in left.columns} & {c.name for c in right.columns} - {""}
    is_open = _UNKNOWN in left.columns + right.columns and node["ref_type"] == "NATURAL"
    if is_open or node["join_type"] not in ("INNER", "LEFT", "RIGHT", "FULL"):
        return _From([_UNKNOWN], tables)
    theirs = {column.name: column.origins for column in right.columns}

    def merged(column: _Output) -> _Output:
        other = theirs.get(column.name)
        by_kind = {"RIGHT": other, "FULL": _either(column.origins, other)}
        return _Output(column.name, by_kind.get(node["join_type"], column.origins))

    columns = [merged(column) if column.name in shared else column for column in left.columns]
    return _From(columns + [c for c in right.columns if c.name not in shared], tables)


def _star(star: _Node, source: _From, origins: Callable[[_Node], Origins]) -> _Relation:
    def key(named: _Node) -> tuple[str, str]:
        return fold(named.get("table", "")), fold(named["column"])

    table = fold(star.get("relation_name", ""))
    columns = (source.tables.get(table) if table else source.columns) or [_UNKNOWN]
    excluded = {("", fold(name)) for name in star.get("exclude_list", ())}
    excluded |= set(map(key, star.get("qualified_exclude_list", ())))
    renamed = {key(item["key"]): fold(item["value"]) for item in star.get("rename_list", ())}
    replaced = {fold(item["key"]): item["value"] for item in star.get("replace_list", ())}
    unmatched = {*excluded, *renamed} - {(t, c.name) for c in columns for t in ("", c.table)}
    # REPLACE also drops each further column of that name.
    is_repeated = sum(column.name in replaced for column in columns) > len(replaced)
    if unmatched or is_repeated or (replaced and _UNKNOWN in columns):
        return [_UNKNOWN]
    return [
        _Output(
            renamed.get((c.table, c.name)) or renamed.get(("", c.name), c.name),
            origins(replaced[c.name]) if c.name in replaced else c.origins,
        )
        for c in columns
        if not excluded & {("", c.name), (c.table, c.name)}
    ]


def _renamed(columns: _Relation, aliases: Sequence[str]) -> _Relation:
    """A subquery's columns as they are named outside it, where a second `x` is `x_1`."""
    named, taken = [], set()
    # Unknown columns may take the names of later ones.
    for position, column in enumerate(_known(columns)):
        name = given = fold(aliases[position]) if position < len(aliases) else column.name
        number = 0
        while name and name in taken:
            name = f"{given}_{(number := number + 1)}"
        taken.add(name)
        named.append(_Output(name, column.origins))
    return [*named, _UNKNOWN] if _UNKNOWN in columns else named


def _by_position(left: _Relation, right: _Relation) -> _Relation:
    pairs = zip(_known(left), _known(right), strict=False)
    found = [_Output(one.name, _either(one.origins, other.origins)) for one, other in pairs]
    return found + [_Output(column.name) for column in left[len(found) :]]


def _by_name(left: _Relation, right: _Relation) -> _Relation:
    if any(column.name in ("", _UNKNOWN.name) for column in left + right):
        return [_UNKNOWN]
    found = {column.name: column.origins for column in left}
    for column in right:
        found[column.name] = _either(found.get(column.name, frozenset()), column.origins)
    return [_Output(*column) for column in found.items()]


def _either(one: Origins, other: Origins) -> Origins:
    return None if one is None or other is None else one | other


def _known(columns: _Relation) -> _Relation:
    return list(takewhile(_UNKNOWN.__ne__, columns))


def _may_unnest_a_struct(item: _Node, origins: Callable[[_Node], Origins]) -> bool:
    """That makes several columns. No stored column is a struct."""
    if item.get("function_name") not in ("unnest", "unlist"):
        return False
    value = item["arguments"][0]["expression"]
    return not origins(value) and value.get("function_name") not in (*_SERIES, *_SPLITS)


def _has_star(node: object) -> bool:
    """Whether an expression, outside its subqueries, stands for several, as COLUMNS(...) does."""
    if isinstance(node, dict):
        parts = (part for name, part in node.items() if name != "subquery")
        return node.get("class") == "STAR" or any(map(_has_star, parts))
    return isinstance(node, list) and any(map(_has_star, node))
