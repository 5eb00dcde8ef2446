"""Rewrites a query to list every row that its outermost SELECT could return.

Ties and rounding anywhere else in the query are guarded.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tablewright.engines.dialect import quote
from tablewright.refresh.audit import calls
from tablewright.refresh.audit.guards import guard, split_cut, unless
from tablewright.refresh.audit.syntax import Node, Syntax, children, modifier, overwrite, walk

_MANY_ROWS = ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
# These turn a range of values into a range.
_MONOTONE = {"+", "-", "*", "/", "round", "floor", "ceil", "OPERATOR_CAST", "OPERATOR_COALESCE"}


@dataclass
class Candidates:
    """`sql` has the query's columns, then `_tw_tie` and `_tw_kept` as in `Cut`.

    `numbered` are the positions of the columns that number the rows which tie. `open` has the
    `Choice.fits` of each other column that may vary; `_tw_open_N` and `_tw_hint_N` go with it.
    """

    sql: str = ""
    numbered: list[int] = field(default_factory=list)
    open: dict[int, str | None] = field(default_factory=dict)


def candidates(syntax: Syntax, query: Node, width: int) -> Candidates:
    if sql := _filtered_by_number(syntax, query):
        return Candidates(sql)
    found, cut = Candidates(), split_cut(syntax, query)
    query, added = (cut.query, len(cut.added)) if cut else (query, 0)
    items = query.get("select_list", [])
    extras = {} if cut else {"_tw_tie": "true", "_tw_kept": "true"}
    if not _is_plain(query):
        guard(syntax, query)
        extra = "".join(f", {sql} as {name}" for name, sql in extras.items())
        found.sql = f"select *{extra} from ({syntax.query(query)})"
    else:
        # A cut that goes by a column's position depends on it without naming it.
        own = {} if cut and "#" in cut.tie else _positions(items[: len(items) - added], width)
        if not cut:
            query["modifiers"] = []
            extras |= _numbering(syntax, query, own, found)
        for position, item in own.items():
            if position not in found.numbered and not _is_named(syntax, query, item):
                extras |= _open(syntax, item, position, found)
        left = [own[position] for position in (*found.numbered, *found.open)]
        for part in children(query):
            if not any(part is item for item in left):
                guard(syntax, part)
        items += [syntax.expression(sql, name) for name, sql in extras.items()]
        found.sql = syntax.query(query)
    if cut:
        found.sql = f"select *, {cut.tie} as _tw_tie, {cut.kept} as _tw_kept from ({found.sql})"
    return found


def _is_plain(query: Node) -> bool:
    """Whether this is a SELECT in which no item's value changes the number of rows."""
    items = query.get("select_list", [])
    called = {part.get("function_name", "").lower() for item in items for part in walk(item)}
    is_cut = modifier(query, "DISTINCT") or modifier(query, "LIMIT")
    return bool(items) and not is_cut and called.isdisjoint(_MANY_ROWS)


def _filtered_by_number(syntax: Syntax, query: Node) -> str | None:
    """Rewrite `select ... from (select ..., row_number() ... as n) where n = 1`, or with a CTE."""
    source, ctes = query.get("from_table", {}), query["cte_map"]["map"]
    named = [cte["value"] for cte in ctes if cte["key"] == source.get("table_name")]
    inner = named[0]["query_node"] if named else source.get("subquery", {}).get("node", {})
    if not (_is_plain(query) and _is_plain(inner) and query["where_clause"]):
        return None
    items, numbers = query["select_list"], list(filter(calls.is_numbering, inner["select_list"]))
    shown = (part for item in items for part in _operands(syntax, item))
    grouped = query["group_sets"] or query["aggregate_handling"] != "STANDARD_HANDLING"
    if grouped or query["qualify"] or inner["qualify"] or not all(map(_name, shown)):
        return None
    tested = {_name(part).split(".")[-1] for part in _operands(syntax, query["where_clause"])}
    if [{n["alias"].lower()} for n in numbers] != [tested] or _is_named(syntax, inner, numbers[0]):
        return None
    others = [cte for cte in ctes if cte["value"] not in named]
    for part in (*others, *children(numbers[0]), *children(inner)):
        if part is not numbers[0]:
            guard(syntax, part)
    inner["select_list"].append(syntax.expression(_tie(syntax, numbers[0]), "_tw_tie"))
    alias, number = source["alias"] or source.get("table_name", "q"), quote(numbers[0]["alias"])
    marked = (
        f"select *, ({syntax.text(query['where_clause'])}) is true as _tw_kept "
        f"from ({syntax.query(inner)}) {quote(alias)}"
    )
    # Each row of a tie gets the number that is kept. That is a choice, if several are.
    low, high = (f"{end}({number}) filter (_tw_kept) over tied" for end in ("min", "max"))
    renumbered = (
        f"select * replace ({unless(f'{low} < {high}', low)} as {number}) from ({marked}) "
        "window tied as (partition by _tw_tie) qualify bool_or(_tw_kept) over tied"
    )
    overwrite(inner, syntax.parse(renumbered))
    for star in (item for item in items if item["class"] == "STAR"):
        star["exclude_list"] += ["_tw_tie", "_tw_kept"]
    items += map(syntax.expression, ("_tw_tie", "_tw_kept"))
    return syntax.query(query | {"where_clause": None})


def _tie(syntax: Syntax, numbering: Node) -> str:
    return f"row({', '.join(['true', *calls.peers(syntax, numbering)])})"


def _positions(items: Sequence[Node], width: int) -> dict[int, Node]:
    """Return the items by their position in the result, where no `*` makes that unclear."""
    stars = [n for n, item in enumerate(items) if any(p.get("class") == "STAR" for p in walk(item))]
    before, after = (items[: stars[0]], items[stars[-1] + 1 :]) if stars else (items, [])
    return dict(enumerate(before)) | dict(enumerate(after, width - len(after)))


def _numbering(
    syntax: Syntax, query: Node, items: dict[int, Node], found: Candidates
) -> dict[str, str]:
    """Take the ties from `row_number`, if there is one and QUALIFY looks at nothing else."""
    numbered = {position: item for position, item in items.items() if calls.is_numbering(item)}
    qualify, aliases = query["qualify"] or {}, [item["alias"].lower() for item in numbered.values()]
    read = list(_operands(syntax, qualify))
    windows = [*numbered.values(), *filter(calls.is_numbering, read)]
    names = [_name(part) for part in read if not calls.is_numbering(part)]
    named = any(_is_named(syntax, query | {"qualify": None}, item) for item in numbered.values())
    if named or not all(name and name in aliases for name in names):
        return {}
    if len(set(map(syntax.text, windows))) != 1:
        return {}
    for part in (part for window in windows for part in children(window)):
        guard(syntax, part)
    found.numbered, query["qualify"] = list(numbered), None
    kept = f"({syntax.text(qualify)}) is true" if qualify else "true"
    return {"_tw_tie": _tie(syntax, windows[0]), "_tw_kept": kept}


def _open(syntax: Syntax, item: Node, position: int, found: Candidates) -> dict[str, str]:
    """If an item's value may vary, note how, and return the columns that describe it."""
    parts = list(_operands(syntax, item))
    sites = [part for part in parts if calls.choice(syntax, part)]
    if not sites:
        return {}
    for part in parts:
        for inside in children(part):
            guard(syntax, inside)
    choices = [choice for site in sites if (choice := calls.choice(syntax, site))]
    _, hint, fits, _ = choices[0] if sites[0] is item else calls.Choice("")
    if not fits and all(choice.error for choice in choices) and _is_monotone(item, parts):
        hint, fits = _range(syntax, item, sites, choices), "{value} between {hint}[1] and {hint}[2]"
    found.open[position] = fits
    tie = " or ".join(f"({choice.tie})" for choice in choices)
    return {f"_tw_open_{position}": tie, f"_tw_hint_{position}": hint}


def _range(syntax: Syntax, item: Node, sites: list[Node], choices: list[calls.Choice]) -> str:
    """Return SQL for an item's least and greatest value, as each call is moved by its error."""
    values = [syntax.text(item)]
    for site, choice in zip(sites, choices, strict=True):
        original = dict(site)
        for sign in "+-":
            overwrite(site, syntax.expression(f"{syntax.text(original)} {sign} {choice.error}"))
            values.append(syntax.text(item))
        overwrite(site, original)
    bounded = " and ".join(f"({choice.error}) is not null" for choice in choices)
    listed = ", ".join(values)
    return f"case when {bounded} then [least({listed}), greatest({listed})] end"


def _operands(syntax: Syntax, node: Node) -> Iterator[Node]:
    """Yield an expression's columns, subqueries and calls that are more than scalar functions."""
    if node.get("class") in ("COLUMN_REF", "SUBQUERY") or syntax.kind(node):
        yield node
    else:
        for child in children(node):
            yield from _operands(syntax, child)


def _is_monotone(node: Node, operands: Sequence[Node]) -> bool:
    if any(node is operand for operand in operands):
        return True
    plain = node.get("class") in (None, "CONSTANT", "TYPE")
    known = plain or node.get("function_name", node["type"]) in _MONOTONE
    return known and all(_is_monotone(child, operands) for child in children(node))


def _is_named(syntax: Syntax, query: Node, item: Node) -> bool:
    """Whether another part of the SELECT may use this item, by its alias."""
    clauses = [query["having"], query["qualify"], *query["modifiers"], *query["select_list"]]
    parts = (p for c in clauses if c and c is not item for p in _operands(syntax, c))
    # An aggregate's arguments are columns of the input.
    used = (_name(n) for part in parts if syntax.kind(part) != "aggregate" for n in walk(part))
    return bool(item["alias"]) and item["alias"].lower() in used


def _name(node: Node) -> str:
    return ".".join(node.get("column_names", ())).lower()
