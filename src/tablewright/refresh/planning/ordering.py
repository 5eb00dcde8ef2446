"""Plans window functions, and ORDER BY with LIMIT or OFFSET."""

from sqlglot import exp

from tablewright.refresh.operators.limit import Limit
from tablewright.refresh.operators.operator import Operator
from tablewright.refresh.operators.window import Window
from tablewright.refresh.planning.builder import Builder
from tablewright.refresh.planning.scopes import Unsupported, allow_only
from tablewright.sql.functions import RANKS, AggregateCall, ignores_order

_BY_POSITION = ("row_number", "ntile", "lag", "lead")
_BY_FRAME = ("first_value", "last_value", "nth_value")


def windows(
    build: Builder, source: Operator, calls: list[exp.Window]
) -> tuple[Operator, dict[exp.Expr, str]]:
    """Add a Window operator for each partitioning. Return the last, and each call's column."""
    partitionings: dict[frozenset[exp.Expr], list[exp.Window]] = {}
    for call in calls:
        partitionings.setdefault(frozenset(call.args.get("partition_by") or ()), []).append(call)
    columns: dict[exp.Expr, str] = {}
    for group in partitionings.values():
        source, keys = build.extend(source, group[0].args.get("partition_by") or [])
        window = Window([source], dict(source.columns), build.typed(keys), {}, {}, {}, {}, True)
        for call in group:
            _add_function(build, window, call, columns)
        source = window
    return source, columns


def limit(build: Builder, source: Operator, order: list[exp.Expr], query: exp.Expr) -> Operator:
    """Add the operator for the query's LIMIT and OFFSET, given its resolved ORDER BY terms."""
    source, keys = build.extend(source, [term.this for term in order])
    terms = [
        build.expression(exp.Ordered(**{**term.copy().args, "this": exp.column(key)})).sql
        for term, key in zip(order, keys, strict=True)
    ]
    clause = [f"order by {', '.join(terms)}"] if terms else []
    for keyword in ("limit", "offset"):
        if node := query.args.get(keyword):
            allow_only(node, "expression", "count", "direction", "limit_options")
            allow_only(node.args.get("limit_options") or exp.LimitOptions(), "rows")
            count = node.args.get("expression") or node.args.get("count")
            if not isinstance(count, exp.Literal) or not count.is_int:
                raise Unsupported(f"a computed {keyword.upper()}")
            clause.append(f"{keyword} {count.name}")
    return Limit([source], dict(source.columns), build.typed(keys), " ".join(clause))


def with_named_window(call: exp.Window, definitions: list[exp.Window]) -> exp.Window:
    """Return a copy of the call with the parts that it inherits from the WINDOW clause."""
    named = {definition.name.lower(): definition for definition in definitions}
    call = call.copy()
    while base := call.args.get("alias"):
        definition = named.pop(base.name.lower()).copy()
        call.set("alias", definition.args.get("alias"))
        for key in ("partition_by", "order", "spec"):
            call.set(key, call.args.get(key) or definition.args.get(key))
    return call


def _add_function(
    build: Builder, window: Window, call: exp.Window, columns: dict[exp.Expr, str]
) -> str:
    if call in columns:
        return columns[call]
    function, kind = AggregateCall.of(call.this).name, build.types.of(call)
    if AggregateCall.of(call.this).order and function in (*RANKS, *_BY_POSITION, *_BY_FRAME):
        raise Unsupported(f"ORDER BY inside {function}()")
    name = columns[call] = build.name(function, kind)
    window.functions[name] = build.value(call, kind)
    window.columns[name] = window.types[name] = kind
    frame = None if function in RANKS else call.args.get("spec")
    by_rows = frame is not None and frame.args["kind"].lower() == "rows"
    if frame is not None and frame.args.get("exclude"):
        window.exact = False
    elif function in _BY_POSITION or by_rows or (function == "first_value" and frame is None):
        numbering = call.copy()
        numbering.set("this", exp.RowNumber())
        numbering.set("spec", None)
        position = window.positions[name] = _add_function(build, window, numbering, columns)
        build.column_types[f"was_{position}"] = "bigint"
        stable = call.copy()
        if function in _BY_POSITION:
            stable.set("spec", None)  # It is ignored, and a RANGE would allow only one sort key.
        order = stable.args.get("order") or exp.Order()
        terms = [term.this for term in order.expressions]
        plain = all(isinstance(term, exp.Column) for term in terms)
        window.peers = [term.name for term in terms] if plain else []
        order.append("expressions", exp.Ordered(this=exp.column(f"was_{position}")))
        stable.set("order", order)
        window.tie_preserving[name] = build.value(stable, kind)
    window.exact &= ignores_order(call.this, build.types)
    return name
