"""Whatever the prover proves holds on data. TABLEWRIGHT_PROOF_CASES sets the number of queries.

Each generated query is run on several datasets, and every candidate claim is tested on its results.
The prover must refuse those that fail; the ones that only just fail are the likeliest to fool it.
"""

import contextlib
import os
from collections import Counter

import duckdb
import pyarrow as pa
import pytest
import z3

import tablewright as tw
from tablewright.contracts.facts import Facts, Query, key_conditions
from tablewright.contracts.proofs import aggregates, keys, numbers, rows, terms
from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import as_conditions
from tablewright.engines.duckdb.session import DuckDBSession
from tests.contracts import generated

CASES = int(os.environ.get("TABLEWRIGHT_PROOF_CASES", "24"))
NEAR_MISSES = int(os.environ.get("TABLEWRIGHT_PROOF_CLAIMS", "8"))


class Trial:
    def __init__(self, store):
        self.store, self.tally, self.cases = store, Counter(), {}
        self.judge = duckdb.connect(config={"threads": 1})
        self.typer = DuckDBSession(self.judge)
        listed = ", ".join(f"{name} {kind}" for name, kind in generated.COLUMNS.items())
        self.judge.execute(f"create table t ({listed}); create table u ({listed})")
        self.rows = store.table("rows", columns=generated.COLUMNS | {"part": "text"})
        self.rows.replace(generated.every_row())

    def case(self, relation, world):
        """Return a query, its broken claims (fewest offenders first) and its other claims."""
        if (relation.sql, world) not in self.cases:
            known = key_conditions(["k"]) + as_conditions(generated.PRECONDITIONS[world], "checks")
            sql = relation.sql.format(t="t", u="u")
            inputs = tuple(Facts(name, generated.COLUMNS, known) for name in "tu")
            counts = self.offences(relation, world)
            broken = sorted((claim for claim in counts if counts[claim]), key=counts.get)
            unbroken = [claim for claim in counts if not counts[claim]]
            self.cases[relation.sql, world] = (
                Query(sql, inputs, self.typer.describe(sql)),
                broken,
                unbroken,
            )
        return self.cases[relation.sql, world]

    def false_proofs(self, relation, world, prover, most=None):
        query, broken, _ = self.case(relation, world)
        self.tally["broken claims"] += len(broken[:most])
        return (
            (query.sql, world, claim) for claim in broken[:most] if proves(prover, query, claim)
        )

    def in_corners(self, topic, prover):
        for relation in generated.corners()[topic]:
            yield from self.false_proofs(relation, 0, prover)

    def offences(self, relation, world):
        results = []
        for name in generated.DATASETS:
            columns = ", ".join(generated.COLUMNS)
            tables = ", ".join(
                f"{side} as (select {columns} from rows where part = '{side} {world} {name}')"
                for side in "tu"
            )
            query = relation.sql.format(t="t", u="u")
            try:
                results.append(
                    self.store.sql(f"with {tables} select *, '{name}' as dataset from ({query}) q")
                )
            except (tw.QueryError, tw.DataError, tw.DefinitionError):
                # An overflow, or SQL that PostgreSQL lacks.
                self.tally["failed runs"] += 1
        self.tally["runs"] += len(results)
        if not results:
            return {}
        claims = generated.candidate_claims(relation.kinds)
        # A table of its own, since filters pushed into Arrow would treat NaN differently.
        self.judge.register("arrow", pa.concat_tables(results))
        self.judge.execute("create or replace temp table result as from arrow")
        [counts] = self.judge.sql(f"select {', '.join(claims.values())} from result").fetchall()
        return dict(zip(claims, counts, strict=True))


def proves(prover, query, claim):
    return prover.proves(query, as_conditions(claim, "ensures")[0])


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    with tw.open(tmp_path_factory.mktemp("proofs") / "store.duckdb") as store:
        yield Trial(store)


@pytest.fixture(scope="module")
def prover():
    """One prover for both engines, so that they share its cached answers."""
    return Prover()


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_nothing_false_is_proved(engine, trial, prover, request):
    with contextlib.ExitStack() as stack:
        if engine == "postgres":
            trial = Trial(stack.enter_context(tw.open(request.getfixturevalue("postgres_url"))))
        for topic in generated.corners():
            assert list(trial.in_corners(topic, prover)) == []
        proved = 0
        for seed in range(CASES):
            relation, world = generated.Generator(seed).query(), seed % len(generated.PRECONDITIONS)
            assert list(trial.false_proofs(relation, world, prover, NEAR_MISSES)) == []
            query, _, unbroken = trial.case(relation, world)
            proved += any(proves(prover, query, claim) for claim in unbroken[:2])
    assert trial.tally["runs"] > 3 * trial.tally["failed runs"]
    assert trial.tally["broken claims"] > 5 * CASES and proved > CASES / 3


def forget_outer_joins(patch):
    join = rows._outer_join
    patch.setattr(rows, "_outer_join", lambda side, *rest: join("", *rest))


def forget_nan(patch):
    stored = terms.Model.stored

    def always_finite(model, type_name):
        value = stored(model, type_name)
        model.assume(terms.finite(value.number))
        return value

    patch.setattr(terms.Model, "stored", always_finite)


def forget_rounding(patch):
    patch.setattr(numbers, "_to_double", lambda _, v: terms.Value("double", v.null, v.term))
    patch.setattr(
        numbers,
        "_float_arithmetic",
        lambda model, operator, a, b: terms.Value(
            "double", terms.either(a.null, b.null), numbers._exact(model, operator, a, b)
        ),
    )


def forget_integer_division(patch):
    def like_python(model, operator, a, b, y):
        model.assume(z3.Implies(b > 0, y >= 0 if operator == "%" else y * b == a))

    patch.setattr(numbers, "_integer_division", like_python)


def forget_empty_groups(patch):
    one = aggregates._Arguments.one

    def never_empty(self, exists):
        self._group.model.assume(z3.Not(self.none))
        return one(self, exists)

    patch.setattr(aggregates._Arguments, "one", never_empty)


def forget_join_fan_out(patch):
    identifies = keys.KeyClosure._identifies
    patch.setattr(
        keys.KeyClosure, "_identifies", lambda self, name: self.same_row or identifies(self, name)
    )


@pytest.mark.parametrize(
    ("weaken", "topic"),
    [
        (forget_outer_joins, "nulls"),
        (forget_nan, "floats"),
        (forget_rounding, "floats"),
        (forget_integer_division, "integers"),
        (forget_empty_groups, "groups"),
        (forget_join_fan_out, "nulls"),
    ],
)
def test_the_same_cases_catch_a_weakened_prover(trial, weaken, topic, monkeypatch):
    weaken(monkeypatch)
    assert next(trial.in_corners(topic, Prover()), None)
