"""Says when a function call may give several values for the same input, and which ones."""

import re
from typing import NamedTuple

from tablewright.refresh.audit.syntax import Node, Syntax

_ORDER_FREE = re.compile(
    r"count(_star|_?if)?|min|max|bool_(and|or)|bit_(and|or|xor)|median|mad|quantile(_cont|_disc)?"
    r"|regr_count|approx_count_distinct|histogram(_exact)?|bitstring_agg"
)
_RANKS = ("rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist")
_NUMBERINGS = ("row_number", "ntile")
_SUMS = ("sum", "avg", "mean", "fsum", "favg", "kahan_sum", "sumkahan")
_JOINS = ("string_agg", "group_concat", "listagg")
_BY_EXTREME = re.compile(r"arg_?(min|max)(_null)?|(min|max)_by")


class Choice(NamedTuple):
    """SQL about a call. Where `tie` is false, it has one possible value.

    Otherwise `fits` tests a `{value}` against `{hint}`, which stands for the result of `hint`.
    `error` is set if the values differ only by rounding, and bounds that difference.
    """

    tie: str
    hint: str = "null"
    fits: str | None = None
    error: str | None = None


def choice(syntax: Syntax, call: Node) -> Choice | None:
    """Return None for an expression that always has one value."""
    kind = syntax.kind(call)
    if kind == "window":
        return _window(syntax, call)
    if kind == "aggregate":
        return _aggregate(syntax, call)
    return Choice("true") if kind else None


def is_numbering(call: Node) -> bool:
    return call.get("class") == "WINDOW" and _name(call) in _NUMBERINGS and not call["arg_orders"]


def is_sum(call: Node) -> bool:
    return call.get("class") == "FUNCTION" and _name(call) in _SUMS


def is_inexact(call: Node, value: str) -> str:
    """Return SQL that tests whether a call on values of this type may vary in its last digits."""
    # DuckDB divides a decimal's average in another order if the query also has its sum.
    kinds = "FLOAT|DOUBLE" + ("|DECIMAL.*" if _name(call) in ("avg", "mean") else "")
    return f"regexp_full_match(typeof({value}), '{kinds}')"


def peers(syntax: Syntax, window: Node) -> list[str]:
    """Return the expressions in which the rows that tie in a window are equal."""
    terms = [*window["partitions"], *(order["expression"] for order in window["orders"])]
    return list(map(syntax.text, terms))


def _window(syntax: Syntax, call: Node) -> Choice | None:
    name, keys = _name(call), ", ".join(["true", *peers(syntax, call)])
    if is_numbering(call):
        return Choice(f"count(*) over (partition by {keys}) > 1")
    if name in _RANKS and not call["arg_orders"]:
        return None
    partition = f"over (partition by {', '.join(['true', *map(syntax.text, call['partitions'])])})"
    tie = f"count(*) {partition} > count(distinct row({keys})) {partition}"
    by_rows = "ROWS" in call["start"] + call["end"]
    if _ORDER_FREE.fullmatch(name):
        return Choice(tie) if by_rows else None
    if name in _SUMS:
        rounding = _sum(syntax, call)
        if not by_rows:
            return rounding
        # A tie changes which rows are summed, so that the error has no bound.
        error = f"case when not ({tie}) then {rounding.error} end"
        return Choice(f"{rounding.tie} or {tie}", error=error)
    by_position = call["type"] != "WINDOW_AGGREGATE" and not call["arg_orders"]
    return Choice(tie if by_position else f"count(*) {partition} > 1")


def _aggregate(syntax: Syntax, call: Node) -> Choice | None:
    name = _name(call)
    if name in ("median", "quantile_cont"):
        # PostgreSQL interpolates by another formula.
        number = f"try_cast({syntax.text(call)} as double)"
        near = "abs(try_cast({value} as double) - {hint}) <= 1e-11 * abs({hint})"
        return Choice(is_inexact(call, syntax.text(call)), number, near, f"1e-11 * abs({number})")
    if _ORDER_FREE.fullmatch(name):
        return None
    if name in _SUMS:
        return _sum(syntax, call)
    values, orders = syntax.arguments(call), call["order_bys"]["orders"]
    keys = [syntax.text(order["expression"]) for order in orders]
    terms = syntax.sorted_by(orders)
    if name in ("list", "array_agg", *_JOINS):
        return _collection(syntax, call, values, terms)
    if name == "mode":
        counts = f"map_entries({syntax.beside(call, f'histogram({values[0]})')})"
        rows = f"list_transform({counts}, lambda e: {{k: e.value, v: e.key}})"
        return _pick(f"list_reverse_sort({rows})", "true")
    if re.fullmatch(r"stddev\w*|var(_pop|_samp|iance)", name):
        scale = syntax.beside(call, f"max(abs(cast({values[0]} as double)))")
        spread = syntax.beside(call, f"stddev_pop({values[0]})")
        factor = f" * ({spread} + 1e-9 * {scale})" if name.startswith("var") else ""
        return Choice("true", error=f"1e-9 * {scale}{factor}")
    present = "e.v is not null" if name == "any_value" else "true"
    if (extreme := _BY_EXTREME.fullmatch(name)) and len(values) == 2:
        keys, terms = [values[1], *keys], [values[1] + " desc" * ("max" in name), *terms]
        present = "e.k[1] is not null" + ("" if extreme[2] else " and e.v is not null")
    elif name not in ("first", "last", "arbitrary", "any_value"):
        return Choice(f"{syntax.beside(call, 'count(*)')} > 1")
    order = f" order by {', '.join(terms)}" if terms else ""
    rows = syntax.beside(call, f"list({{k: row({', '.join(keys) or 0}), v: {values[0]}}}{order})")
    return _pick(f"list_reverse({rows})" if name == "last" else rows, present)


def _pick(rows: str, present: str) -> Choice:
    """The choice among the values `v` of the `rows` whose key `k` equals the first row's."""
    kept = f"list_filter({rows}, lambda e: {present})"
    tied = "[[e.v] for e in l if e.k is not distinct from l[1].k]"
    values = f"list_distinct([{tied} for l in [{kept}]][1])"
    return Choice(f"len({values}) > 1", values, "list_contains({hint}, [{value}])")


def _collection(syntax: Syntax, call: Node, values: list[str], terms: list[str]) -> Choice:
    start = f"{_name(call)}({'distinct ' * call['distinct']}{', '.join(values)} order by "
    ends = (", ".join([*terms, values[0] + order]) for order in ("", " desc nulls first"))
    tie = " is distinct from ".join(syntax.beside(call, f"{start}{end})") for end in ends)
    if terms or any(a["expression"]["class"] != "CONSTANT" for a in call["arguments"][1:]):
        return Choice(tie)
    if _name(call) not in _JOINS:
        return Choice(tie, f"list_sort({syntax.text(call)})", "list_sort({value}) = {hint}")
    separator = values[1] if values[1:] else "','"
    parts = f"list_sort(string_split({syntax.text(call)}, {separator}))"
    hint = f"{{mark: {separator}, parts: {parts}}}"
    return Choice(tie, hint, "list_sort(string_split({value}, {hint}.mark)) = {hint}.parts")


def _sum(syntax: Syntax, call: Node) -> Choice:
    [value] = syntax.arguments(call)
    total = "sum" if "sum" in _name(call) else "avg"
    size = syntax.beside(call, f"{total}(abs(try_cast({value} as double)))")
    return Choice(is_inexact(call, syntax.beside(call, f"min({value})")), error=f"1e-11 * {size}")


def _name(call: Node) -> str:
    return str(call["function_name"]).lower()
