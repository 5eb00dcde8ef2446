"""Proves `conserves`: that a sum or count over a query's rows equals one over an input."""

from __future__ import annotations

from sqlglot import exp

from tablewright.contracts.facts import Facts
from tablewright.contracts.proofs.keys import KeyClosure
from tablewright.contracts.proofs.resolved import group_keys, is_limited, sources
from tablewright.contracts.proofs.rows import Relations
from tablewright.contracts.proofs.terms import Unmodelled
from tablewright.sql.analysis import bare
from tablewright.sql.types import is_exact

# A total: the position of the column that is summed, or None for the number of rows.
Summed = int | None


def trace_total(relations: Relations, node: exp.Expr, summed: Summed) -> tuple[Facts, Summed]:
    """Return the input, and the total over it, that always equals a relation's total."""
    relation = relations.query.relation(node)
    if isinstance(relation, Facts):
        if summed is None or is_exact(list(relation.columns.values())[summed]):
            return relation, summed
        raise Unmodelled("a float sum depends on its order")
    if not isinstance(relation, exp.Select) or is_limited(node) or is_limited(relation):
        raise Unmodelled("rows are combined or cut")
    if any(relation.args.get(key) for key in ("where", "having", "qualify", "distinct")):
        raise Unmodelled("rows are dropped")
    first = _preserved_source(relations, relation)
    term = None if summed is None else bare(relation.expressions[summed])
    if group_keys(relation) is not None:
        if isinstance(term, exp.Count) and isinstance(term.this, exp.Star):
            term = None
        elif isinstance(term, exp.Sum):
            term = bare(term.this)
        else:
            raise Unmodelled("not a sum of sums or counts")
    if term is None:
        return trace_total(relations, first, None)
    if not isinstance(term, exp.Column) or term.table != first.alias_or_name:
        raise Unmodelled("not a column of the first source")
    return trace_total(relations, first, relations.query.names(first).index(term.name))


def _preserved_source(relations: Relations, select: exp.Select) -> exp.Expr:
    """Return the first source. Raise unless the joins keep each of its rows exactly once."""
    items = sources(select)
    if not items or any(join.side != "LEFT" for join in select.args.get("joins") or ()):
        raise Unmodelled("a join may drop rows")
    closure = KeyClosure(relations, select, [])
    closure.same_row.add(items[0].alias_or_name)
    closure.close()
    if len(closure.same_row) < len(items):
        raise Unmodelled("a join may repeat rows")
    return items[0]
