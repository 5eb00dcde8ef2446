"""Compares a table with its query, and judges a difference by the answers that the query allows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import NamedTuple

from tablewright.errors import QueryError, StoreError
from tablewright.refresh.audit.answers import Answers
from tablewright.refresh.audit.bags import Difference, difference
from tablewright.refresh.audit.candidates import candidates
from tablewright.refresh.audit.guards import guard
from tablewright.refresh.audit.reference import Reference
from tablewright.refresh.audit.syntax import Node, Syntax, Undecided, walk

# Our rewriting may not suit the query, a guard may fire, or memory may run out.
_NO_VERDICT = (Undecided, QueryError, StoreError)
_BY_POSITION = ("ASOF", "POSITIONAL", "NEAREST")


class Comparison(NamedTuple):
    """The rows that differ from one run of the query, and whether the table is still an answer."""

    differing: int
    valid: bool | None
    # How many more rows the table has than the query gives.
    surplus: int = 0


def compare(reference: Reference, query: str, stored: str, types: Sequence[str]) -> Comparison:
    """Compare the table `stored`, in the reference database, with the query as it was typed."""
    found = _compare(reference, query, stored, types)
    if found.valid is False and re.search(r"(?i)\b(semi|anti)\s+join\b", query):
        # In DuckDB 2.0.1 such a join on inequalities can lose NULLs. Nested loops do not.
        reference.session.execute(f"set nested_loop_join_threshold = {2**31}")
        try:
            return _compare(reference, query, stored, types)
        finally:
            reference.session.execute("reset nested_loop_join_threshold")
    return found


def _compare(reference: Reference, query: str, stored: str, types: Sequence[str]) -> Comparison:
    session, expected = reference.session, reference.run(query, types)
    apart = difference(session, f"from {stored}", f"from {expected}", types)
    if not apart or not (differing := apart.count()):
        return Comparison(0, True)
    valid = None
    with suppress(*_NO_VERDICT):
        valid = _is_answer(Syntax(session), query, stored, expected, apart)
    # Subtracting nearly equal floats turns a difference in the last bit into a large share.
    if valid is False and not apart.count(slack=1e-9):
        valid = None
    return Comparison(differing, valid, session.value(f"select sum(w) from {apart.rows}"))


def _is_answer(
    syntax: Syntax, query: str, stored: str, expected: str, apart: Difference
) -> bool | None:
    tree, width = syntax.parse(query), len(apart.types)
    if any(map(_is_arbitrary, walk(tree))):
        return None
    guarded = deepcopy(tree)
    guard(syntax, guarded)
    if guarded == tree:
        return False
    sql = syntax.query(guarded)
    if _is_certain(syntax, sql, range(width)):
        return False
    with suppress(*_NO_VERDICT):
        answers = Answers(syntax.session, candidates(syntax, tree, width), apart.types)
        # The engine's own answer must pass, or our rewriting has changed the query.
        if not answers.misfits(expected):
            renamed = f"(from {stored} q({', '.join(f'c{n}' for n in range(width))}))"
            return False if answers.misfits(renamed) else answers.exact or None
    certain = [n for n in range(width) if _is_certain(syntax, sql, [n])]
    return False if _is_certain(syntax, sql, certain) and apart.count(certain) else None


def _is_certain(syntax: Syntax, guarded: str, positions: Sequence[int]) -> bool:
    """Whether these columns, and the number of rows, can be computed without meeting a guard."""
    read = ", ".join(["count(*)", *(f"max(hash(#{position + 1}))" for position in positions)])
    with suppress(QueryError):
        return bool(syntax.session.fetch(f"select {read} from ({guarded})"))
    return False


def _is_arbitrary(node: Node) -> bool:
    """Whether this leaves the engine a choice that no guard can detect."""
    return bool(node.get("sample") or node.get("collation")) or node.get("ref_type") in _BY_POSITION
