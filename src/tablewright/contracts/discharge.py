"""Decides, without data, how each condition of a derived table is to be established."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from tablewright.contracts.expressions import Lookup, bind, depends_on_clock
from tablewright.contracts.facts import Facts, Query
from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import (
    ArrivesWithin,
    Condition,
    Contract,
    Overall,
    References,
)
from tablewright.declarations.names import fold, suggestion
from tablewright.engines.dialect import Dialect
from tablewright.errors import DefinitionError


@dataclass(frozen=True)
class Route:
    """How proofs reach an engine.

    `reach` is `native` or `translated`. `kind` is `exact`, or `checked` if a proof that is valid
    for DuckDB rests on something this engine may do differently, so that data is checked instead.
    """

    engine: str
    reach: str
    kind: str

    def __str__(self) -> str:
        return f"{self.engine}, {self.reach}, {self.kind}"


@dataclass(frozen=True)
class Verdict:
    """`how` is `schema`, `upstream`, `proof` or `data`. `provable` is so for DuckDB, at least."""

    condition: Condition
    how: str
    provable: bool

    @property
    def is_engine_bound(self) -> bool:
        """Whether it is checked on data only because the proof does not carry over."""
        return self.provable and self.how == "data"


@dataclass(frozen=True)
class Requirement:
    """What a derived table requires of one source."""

    source: Facts
    verdicts: tuple[Verdict, ...]

    @property
    def on_data(self) -> tuple[Condition, ...]:
        return tuple(verdict.condition for verdict in self.verdicts if verdict.how == "data")


@dataclass(frozen=True)
class Assessment:
    """`requires` lists parents before children. `query` carries all that the prover assumes."""

    requires: tuple[Requirement, ...]
    ensures: tuple[Verdict, ...]
    dialect: Dialect
    query: Query | None

    @property
    def verdicts(self) -> list[Verdict]:
        return [
            *(verdict for needed in self.requires for verdict in needed.verdicts),
            *self.ensures,
        ]

    @property
    def route(self) -> Route:
        weaker = any(verdict.is_engine_bound for verdict in self.verdicts)
        reach = "translated" if self.dialect.needs_translation else "native"
        return Route(self.dialect.name, reach, "checked" if weaker else "exact")


def assess(
    output: Facts,
    contract: Contract,
    sql: str | None,
    inputs: Sequence[str],
    lookup: Lookup,
    dialect: Dialect,
    prover: Prover,
) -> Assessment:
    """Bind and discharge a contract. `sql` is None for a function, of which nothing is proved.

    Postconditions are left out while `output` has no columns, as before a function's first call.
    """
    sources = {fold(name): facts for name in inputs if (facts := lookup(name))}
    required = _required(output.name, contract, sources, lookup, dialect)
    quarantines = contract.on_violation == "quarantine"
    requirements: dict[str, Requirement] = {}
    filtered: set[str] = set()
    for name in _parents_first(output.name, required, quarantines):
        source = _without_links_to(sources[name], filtered)
        verdicts = [_implied(source, c, dialect, prover) for c in required[name]]
        if quarantines and any(_sets_aside(verdict) for verdict in verdicts):
            filtered.add(name)
            # What is true of a whole table need not be true of the rows that are kept.
            verdicts = [
                Verdict(v.condition, "data", False) if isinstance(v.condition, Overall) else v
                for v in verdicts
            ]
        requirements[name] = Requirement(sources[name], tuple(verdicts))
    assumed = tuple(
        _assumed(facts, required.get(name, ()), filtered) for name, facts in sorted(sources.items())
    )
    query = Query(sql, assumed, output.columns) if sql else None
    claims = contract.ensures if output.columns else ()
    ensured = [_proved(query, bind(c, output, lookup, dialect), dialect, prover) for c in claims]
    return Assessment(tuple(requirements.values()), tuple(ensured), dialect, query)


def _required(
    node: str, contract: Contract, sources: Mapping[str, Facts], lookup: Lookup, dialect: Dialect
) -> dict[str, tuple[Condition, ...]]:
    required = {}
    for name, conditions in contract.requires.items():
        if fold(name) not in sources:
            hint = suggestion(name, [facts.name for facts in sources.values()])
            raise DefinitionError(
                f"{node!r} has requires for {name!r}, which it does not read.{hint}"
            )
        bound = [bind(condition, sources[fold(name)], lookup, dialect) for condition in conditions]
        for condition in bound:
            if contract.on_violation == "quarantine" and depends_on_clock(condition):
                raise DefinitionError(
                    f"The condition `{condition}` reads the clock, but what is in quarantine may "
                    "depend only on the source. Use on_violation='hold', or a fixed date."
                )
        if sum(isinstance(condition, ArrivesWithin) for condition in bound) > 1:
            raise DefinitionError(f"{node!r} may have only one arrives_within for {name!r}.")
        required[fold(name)] = tuple(dict.fromkeys(bound))
    return required


def _parents_first(
    node: str, required: Mapping[str, tuple[Condition, ...]], quarantines: bool
) -> list[str]:
    """Under quarantine, a row whose parent is set aside is an orphan, so parents go first."""
    if not quarantines:
        return list(required)
    parents = {
        name: {fold(c.table) for c in conditions if isinstance(c, References)} & required.keys()
        for name, conditions in required.items()
    }
    try:
        return list(
            TopologicalSorter(
                {name: sorted(p - {name}) for name, p in parents.items()}
            ).static_order()
        )
    except CycleError as error:
        raise DefinitionError(
            f"The references that {node!r} requires form a circle ({' → '.join(error.args[1])}), "
            "so no quarantine can go first. Drop one of them, or use on_violation='hold'."
        ) from None


def _without_links_to(table: Facts, filtered: set[str]) -> Facts:
    """A reference to a table does not promise a parent among its kept rows."""
    kept = (
        c for c in table.conditions if not (isinstance(c, References) and fold(c.table) in filtered)
    )
    return replace(table, conditions=tuple(kept))


def _assumed(table: Facts, required: tuple[Condition, ...], filtered: set[str]) -> Facts:
    own = {fold(table.name)} & filtered
    return _without_links_to(_without_links_to(table, filtered).given(required), own)


def _sets_aside(verdict: Verdict) -> bool:
    return verdict.how == "data" and not isinstance(verdict.condition, Overall)


def _implied(source: Facts, condition: Condition, dialect: Dialect, prover: Prover) -> Verdict:
    # Lateness is judged against the node's own record, which also drives retention.
    provable = not isinstance(condition, ArrivesWithin) and prover.implies(source, condition)
    if provable and (
        not dialect.needs_translation or prover.implies(source, condition, portable=True)
    ):
        return Verdict(condition, "upstream" if source.derived else "schema", True)
    return Verdict(condition, "data", provable)


def _proved(query: Query | None, claim: Condition, dialect: Dialect, prover: Prover) -> Verdict:
    if query is None or not prover.proves(query, claim):
        return Verdict(claim, "data", False)
    holds_here = prover.proves(query, claim, portable=dialect.needs_translation)
    return Verdict(claim, "proof" if holds_here else "data", True)
