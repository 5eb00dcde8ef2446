"""Finds the preconditions that would complete a proof."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from tablewright.contracts.expressions import columns_in
from tablewright.contracts.facts import Facts, Query, not_null
from tablewright.contracts.focus import Focus
from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import Condition, Conserves, Predicate, Unique
from tablewright.declarations.types import is_number
from tablewright.sql.parse import column_sql

# Each is a table's name, and a condition on it.
Assumed = list[tuple[str, Condition]]
_T = TypeVar("_T")
_MAX_CANDIDATES = 40
_NO_ROW = Predicate("false")


def missing_preconditions(focus: Focus, prover: Prover) -> dict[str, list[Condition]]:
    """Assume many plausible preconditions, then drop each that the proof does not need."""

    def given(assumed: Assumed) -> Query:
        inputs = (t.given(c for name, c in assumed if name == t.name) for t in focus.query.inputs)
        return replace(focus.query, inputs=tuple(inputs))

    def proves(assumed: Assumed) -> bool:
        return bool(assumed) and prover.proves(given(assumed), focus.claim)

    def leaves_no_row(assumed: Assumed) -> bool:
        """Whether they empty an input or the result, of which anything can then be proved."""
        query = given(assumed)
        stricter = (table for table in query.inputs if table.name in dict(assumed))
        return prover.proves(query, _NO_ROW) or any(prover.implies(t, _NO_ROW) for t in stricter)

    for bound in (">= 0", "> 0"):
        guesses = ((t.name, c) for t in focus.query.inputs for c in _candidates(focus, t, bound))
        candidates = list(dict.fromkeys(guesses))[:_MAX_CANDIDATES]
        if not proves(candidates):
            continue
        needed = fewest(candidates, proves)
        if leaves_no_row(needed):
            needed = []
            for candidate in candidates:
                if not leaves_no_row([*needed, candidate]):
                    needed.append(candidate)
            if not proves(needed):
                continue
            needed = fewest(needed, proves)
        return {name: [c for other, c in needed if other == name] for name, _ in needed}
    return {}


def fewest(items: list[_T], suffice: Callable[[list[_T]], bool]) -> list[_T]:
    """Drop the items that are not needed, many at a time, and later ones first."""
    step = len(items)
    while step:
        for start in reversed(range(0, len(items), step)):
            fewer = items[:start] + items[start + step :]
            items = fewer if suffice(fewer) else items
        step = min(step // 2, len(items))
    return items


def _candidates(focus: Focus, table: Facts, bound: str) -> Iterator[Condition]:
    """Yield plausible preconditions, the weakest first, since later ones are dropped first."""
    claim, read = focus.claim, focus.read(table)
    yield from map(not_null, read)
    if isinstance(claim, Predicate):
        numbers = (name for name in read if is_number(table.columns[name]))
        yield from (Predicate(f"{column_sql(name)} {bound}") for name in numbers)
        claimed = columns_in(claim.sql, focus.query.columns)
        if all(focus.query.columns[name] == table.columns.get(name) for name in claimed):
            yield claim
    # A table that has a key has said what its rows are unique by.
    has_key = any(isinstance(condition, Unique) for condition in table.conditions)
    if isinstance(claim, Unique | Conserves) and not has_key:
        if isinstance(claim, Unique) and set(claim.columns) <= set(table.columns):
            yield claim
        if joined := focus.joined(table):
            yield Unique(tuple(joined))
