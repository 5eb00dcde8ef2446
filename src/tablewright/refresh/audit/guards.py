"""Rewrites a query so that it fails wherever it would have to break a tie.

What the guarded query returns is therefore the only possible answer.
"""

from typing import NamedTuple

from tablewright.engines.dialect import quote
from tablewright.refresh.audit import calls
from tablewright.refresh.audit.syntax import (
    Node,
    Syntax,
    Undecided,
    children,
    direction,
    modifier,
    overwrite,
    walk,
)


class Cut(NamedTuple):
    """A query without its LIMIT or DISTINCT ON, and SQL about the rows that it then returns.

    `tie` is equal in rows that tie. `kept` is true in the rows of one possible answer.
    `added` are the columns that the query gained for these two.
    """

    query: Node
    tie: str
    kept: str
    added: list[str]


def guard(syntax: Syntax, node: Node) -> None:
    """Guard a query or an expression, in place."""
    if cut := split_cut(syntax, node):
        guard(syntax, cut.query)
        split = "bool_or(_tw_kept) over tied <> bool_and(_tw_kept) over tied"
        guarded = (
            f"select * exclude ({', '.join(['_tw_tie', '_tw_kept', *cut.added])}) from (select *, "
            f"{cut.tie} as _tw_tie, {cut.kept} as _tw_kept from ({syntax.query(cut.query)})) "
            f"window tied as (partition by _tw_tie) qualify {unless(split, '_tw_kept')}"
        )
        overwrite(node, syntax.parse(guarded))
        return
    for child in children(node):
        guard(syntax, child)
    if calls.is_sum(node):
        # PIVOT takes only one aggregate in an expression, so the guard goes inside.
        [value] = syntax.arguments(node)
        guarded = unless(calls.is_inexact(node, value), value)
        node["arguments"][0]["expression"] = syntax.expression(guarded)
    elif choice := calls.choice(syntax, node):
        overwrite(node, syntax.expression(unless(choice.tie, syntax.text(node)), node["alias"]))


def split_cut(syntax: Syntax, query: Node) -> Cut | None:
    """Take off a query's LIMIT, or else its DISTINCT ON. Return None if neither can meet a tie."""
    limit, distinct = modifier(query, "LIMIT"), modifier(query, "DISTINCT")
    targets = [] if limit else distinct.get("distinct_on_targets", [])
    orders = modifier(query, "ORDER").get("orders", [])
    if not (limit or targets) or any(o["expression"]["class"] == "STAR" for o in orders):
        return None  # Under ORDER BY ALL only equal rows tie.
    # Without its limit, a recursive query may have no end.
    endless = any(part.get("type") == "RECURSIVE_CTE_NODE" for part in walk(query))
    if limit and (endless or limit["limit_type"] != "ROW_COUNT"):
        raise Undecided
    inner = query | {"modifiers": [m for m in query["modifiers"] if m is not (limit or distinct)]}
    keys = [_output(syntax, inner, order["expression"]) for order in orders]
    groups = ["true", *(_output(syntax, inner, target) for target in targets)]
    terms = ", ".join(key + direction(order) for key, order in zip(keys, orders, strict=True))
    window = f"partition by {', '.join(groups)}" + (f" order by {terms}" if terms else "")
    skip, count = (syntax.text(limit[k]) if limit.get(k) else "null" for k in ("offset", "limit"))
    place = f"row_number() over ({window}) - coalesce({skip}, 0)"
    kept = f"{place} between 1 and coalesce({count}, {2**62 if limit else 1})"
    added = [item["alias"] for item in inner.get("select_list", ())]
    added = added[len(query.get("select_list", ())) :]
    return Cut(inner, f"row({', '.join([*groups, *keys])})", kept, added)


def _output(syntax: Syntax, query: Node, term: Node) -> str:
    """Return a reference to the result's column for a term of ORDER BY. Add one if need be."""
    if term["class"] == "CONSTANT" and term["literal"]["kind"] == "INTEGER":
        return f"#{term['literal']['text']}"
    items, names = query.get("select_list", []), term.get("column_names", ())
    if len(names) == 1 and (not items or names[0].lower() in (i["alias"].lower() for i in items)):
        return quote(names[0])
    distinct, text = modifier(query, "DISTINCT"), syntax.text(term)
    # One more column would change which rows a plain DISTINCT merges.
    merges = distinct and not distinct["distinct_on_targets"]
    if not items or (merges and text not in map(syntax.text, items)):
        raise Undecided
    name = f"_tw_key_{len(items)}"
    query["select_list"] = [*items, syntax.expression(text, name)]
    return name


def unless(tie: str, value: str) -> str:
    return f"case when {tie} then error('tie') else {value} end"
