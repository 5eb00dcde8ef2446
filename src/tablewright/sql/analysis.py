"""Takes SQL trees apart: conjuncts, columns, aggregate calls and the keys of GROUP BY ALL."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from sqlglot import exp

from tablewright.sql.functions import CALL_WRAPPERS, is_aggregate


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """Return the operands of nested ANDs, looking through parentheses and WHERE or HAVING."""
    if isinstance(condition, exp.Where | exp.Having | exp.Qualify | exp.Paren):
        return conjuncts(condition.this)
    if isinstance(condition, exp.And):
        return conjuncts(condition.this) + conjuncts(condition.expression)
    return [condition] if condition else []


def bare(node: exp.Expr) -> exp.Expr:
    """Return an expression without its alias and parentheses."""
    while isinstance(node, exp.Alias | exp.Paren):
        node = node.this
    return node


def column_names(*nodes: exp.Expr) -> set[str]:
    return {column.name for node in nodes for column in node.find_all(exp.Column)}


def own_nodes(root: exp.Expr, *, bfs: bool = False) -> Iterator[exp.Expr]:
    """Yield the nodes of an expression or SELECT, without entering its subqueries."""
    return root.walk(bfs, prune=lambda node: node is not root and isinstance(node, exp.Query))


def aggregate_calls(root: exp.Expr, *, bfs: bool = False) -> list[exp.Expr]:
    """Return the aggregate calls with their FILTERs. Skip subqueries and window functions."""
    calls = []
    for node in own_nodes(root, bfs=bfs):
        if not isinstance(node, CALL_WRAPPERS) and is_aggregate(node):
            while isinstance(node.parent, CALL_WRAPPERS) and node.arg_key == "this":
                node = node.parent
            if not (isinstance(node.parent, exp.Window) and node.arg_key == "this"):
                calls.append(node)
    return calls


def group_by_all_keys(values: Iterable[exp.Expr]) -> list[exp.Expr]:
    """Return the selected values that GROUP BY ALL may group by: no constants or aggregates."""
    varying = (value for value in values if value.find(exp.Column, exp.Query, exp.Window))
    return [value for value in varying if not aggregate_calls(value)]


def rewritten(node: exp.Expr, rule: Callable[[exp.Expr], exp.Expr | None]) -> exp.Expr:
    """Return a copy with the outermost nodes that `rule` matches replaced, outside subqueries."""

    def visit(value: object) -> object:
        if isinstance(value, list):
            return [visit(item) for item in value]
        return rewritten(value, rule) if isinstance(value, exp.Expr) else value

    replacement = rule(node)
    if replacement is not None:
        return replacement
    if isinstance(node, exp.Query):
        return node.copy()
    return type(node)(**{key: visit(value) for key, value in node.args.items()})


def substituted(node: exp.Expr, values: Mapping[exp.Expr, exp.Expr]) -> exp.Expr:
    return rewritten(node, lambda part: values[part].copy() if part in values else None)


def parenthesized(node: exp.Expr) -> exp.Expr:
    """Wrap an operator in parentheses, so that it keeps its meaning inside another."""
    loose = isinstance(node, exp.Binary | exp.Predicate | exp.Not | exp.Neg | exp.Interval)
    return exp.Paren(this=node) if loose else node
