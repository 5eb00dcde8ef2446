"""Conservation: is a sum or count over a query's rows a sum or count over one of its inputs?"""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import exp

from tablewright.contracts.facts import Facts
from tablewright.contracts.proofs.keys import Agreement
from tablewright.contracts.proofs.outline import group_keys, is_cut, sources
from tablewright.contracts.proofs.rows import Relations
from tablewright.contracts.proofs.terms import Unmodelled, is_exact
from tablewright.sql.analysis import bare


@dataclass(frozen=True)
class Total:
    """The sum of the column at `position`, or with None the number of rows."""

    position: int | None


def traced(relations: Relations, node: exp.Expr, total: Total) -> tuple[Facts, Total]:
    """The input, and the total of it, that always equals `total` of a relation."""
    relation = relations.outline.relation(node)
    if isinstance(relation, Facts):
        if total.position is None or is_exact(list(relation.columns.values())[total.position]):
            return relation, total
        raise Unmodelled("a float sum depends on its order")
    if not isinstance(relation, exp.Select) or is_cut(node) or is_cut(relation):
        raise Unmodelled("rows are combined or cut")
    if any(relation.args.get(key) for key in ("where", "having", "qualify", "distinct")):
        raise Unmodelled("rows are dropped")
    first = _kept_once(relations, relation)
    term = None if total.position is None else bare(relation.expressions[total.position])
    if group_keys(relation) is not None:
        if isinstance(term, exp.Count) and isinstance(term.this, exp.Star):
            term = None
        elif isinstance(term, exp.Sum):
            term = bare(term.this)
        else:
            raise Unmodelled("not a sum of sums or counts")
    if term is None:
        return traced(relations, first, Total(None))
    if not isinstance(term, exp.Column) or term.table != first.alias_or_name:
        raise Unmodelled("not a column of the first source")
    return traced(relations, first, Total(relations.outline.names(first).index(term.name)))


def _kept_once(relations: Relations, select: exp.Select) -> exp.Expr:
    """The first source, if the joins keep each of its rows exactly once."""
    items = sources(select)
    if not items or any(join.side != "LEFT" for join in select.args.get("joins") or ()):
        raise Unmodelled("a join may drop rows")
    agreement = Agreement(relations, select, [])
    agreement.same_row.add(items[0].alias_or_name)
    agreement.close()
    if len(agreement.same_row) < len(items):
        raise Unmodelled("a join may repeat rows")
    return items[0]
