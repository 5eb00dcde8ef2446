"""Decides, without data, whether each condition of a derived table is proved or checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from tablewright.contracts.expressions import FindFacts, bind, depends_on_clock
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
    """How proofs carry over to an engine.

    `reach` is `native` or `translated`. `kind` is `exact`, or `checked` if a proof for DuckDB
    relies on something that this engine may do differently, so that the data is checked instead.
    """

    engine: str
    reach: str
    kind: str

    def __str__(self) -> str:
        return f"{self.engine}, {self.reach}, {self.kind}"


@dataclass(frozen=True)
class Verdict:
    """How a condition is established: `schema`, `upstream`, `proof` or `data`.

    `provable` says that it can be proved for DuckDB, if not for the store's engine.
    """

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
    """A contract's verdicts. `requires` lists parents first; `query` has the proofs' premises."""

    requires: tuple[Requirement, ...]
    ensures: tuple[Verdict, ...]
    dialect: Dialect
    query: Query | None

    @property
    def verdicts(self) -> list[Verdict]:
        required = [verdict for needed in self.requires for verdict in needed.verdicts]
        return [*required, *self.ensures]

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
    lookup: FindFacts,
    dialect: Dialect,
    prover: Prover,
) -> Assessment:
    """Bind a contract and decide its verdicts. `sql` is None for a function, which has no proofs.

    Postconditions are left out while `output` has no columns, as before a function's first call.
    """
    sources = {fold(name): facts for name in inputs if (facts := lookup(name))}
    required = _required(output.name, contract, sources, lookup, dialect)
    quarantines = contract.on_violation == "quarantine"
    requirements: dict[str, Requirement] = {}
    filtered: set[str] = set()
    for name in _parents_first(output.name, required) if quarantines else required:
        source = _without_references_to(sources[name], filtered)
        verdicts = [_implied(source, c, dialect, prover) for c in required[name]]
        on_data = [verdict.condition for verdict in verdicts if verdict.how == "data"]
        if quarantines and any(not isinstance(condition, Overall) for condition in on_data):
            filtered.add(name)
            # What is true of a whole table need not be true of the rows outside quarantine.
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
    node: str, contract: Contract, sources: Mapping[str, Facts], lookup: FindFacts, dialect: Dialect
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


def _parents_first(node: str, required: Mapping[str, tuple[Condition, ...]]) -> list[str]:
    """Order the sources. Quarantining a parent row orphans its children, so parents go first."""
    parents = {
        name: {fold(c.table) for c in conditions if isinstance(c, References)} & required.keys()
        for name, conditions in required.items()
    }
    graph = {name: sorted(others - {name}) for name, others in parents.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise DefinitionError(
            f"The references that {node!r} requires form a circle ({' → '.join(error.args[1])}), "
            "so no quarantine can go first. Drop one of them, or use on_violation='hold'."
        ) from None


def _without_references_to(table: Facts, filtered: set[str]) -> Facts:
    """Drop the references to quarantined tables, since the parent row may be set aside."""
    links = [c for c in table.conditions if isinstance(c, References) and fold(c.table) in filtered]
    return replace(table, conditions=tuple(c for c in table.conditions if c not in links))


def _assumed(table: Facts, required: tuple[Condition, ...], filtered: set[str]) -> Facts:
    own = {fold(table.name)} & filtered
    return _without_references_to(_without_references_to(table, filtered).given(required), own)


def _implied(source: Facts, condition: Condition, dialect: Dialect, prover: Prover) -> Verdict:
    # Lateness is checked against the derived table's own record, which also drives retention.
    provable = not isinstance(condition, ArrivesWithin) and prover.implies(source, condition)
    if provable and prover.implies(source, condition, portable=dialect.needs_translation):
        return Verdict(condition, "upstream" if source.derived else "schema", True)
    return Verdict(condition, "data", provable)


def _proved(query: Query | None, claim: Condition, dialect: Dialect, prover: Prover) -> Verdict:
    if query is None or not prover.proves(query, claim):
        return Verdict(claim, "data", False)
    holds_here = prover.proves(query, claim, portable=dialect.needs_translation)
    return Verdict(claim, "proof" if holds_here else "data", True)
