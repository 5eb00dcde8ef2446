"""Whatever the prover proves holds on data. TABLEWRIGHT_PROOF_CASES sets the number of queries.

Each generated query is run on several datasets, and every candidate claim is tested on its results.
The prover must refuse those that fail; the ones that only just fail are the likeliest to fool it.
"""

import os
import random
from collections import Counter

import duckdb
import pytest
import z3

import tablewright as tw
from tablewright.contracts.facts import Facts, Query, key_conditions
from tablewright.contracts.proofs import groups, keys, numbers, rows, terms
from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import as_conditions
from tablewright.engines.duckdb import DuckDBSession
from tests.contracts import generated

CASES = int(os.environ.get("TABLEWRIGHT_PROOF_CASES", "60"))
NEAR_MISSES = int(os.environ.get("TABLEWRIGHT_PROOF_CLAIMS", "8"))


class Trial:
    def __init__(self, store):
        self.store, self.tally = store, Counter()
        self.portable = store.database.dialect.name != "duckdb"
        self.judge = duckdb.connect()
        self.typer = DuckDBSession(self.judge)
        listed = ", ".join(f"{name} {kind}" for name, kind in generated.COLUMNS.items())
        self.judge.execute(f"create table t ({listed}); create table u ({listed})")
        rng = random.Random(1)
        with store.transaction():
            for world, preconditions in enumerate(generated.PRECONDITIONS):
                for name, (pools, *sizes) in generated.DATASETS.items():
                    for side, size in zip("tu", sizes, strict=True):
                        table = store.table(f"{side}_{world}_{name}", columns=generated.COLUMNS)
                        table.replace(generated.rows(pools, size, preconditions, rng))

    def false_proofs(self, seeds):
        for seed in seeds:
            relation = generated.Generator(seed).query()
            world = seed % len(generated.PRECONDITIONS)
            known = key_conditions(["k"]) + as_conditions(generated.PRECONDITIONS[world], "checks")
            sql = relation.sql.format(t="t", u="u")
            inputs = tuple(Facts(name, generated.COLUMNS, known) for name in "tu")
            query = Query(sql, inputs, self.typer.describe(sql))
            offences = self.offences(relation, world)
            broken = sorted((c for c in offences if offences[c]), key=offences.get)
            yield from ((seed, sql, c) for c in broken[:NEAR_MISSES] if self.proves(query, c))
            unbroken = [claim for claim in offences if not offences[claim]]
            self.tally["refused"] += len(broken[:NEAR_MISSES])
            self.tally["proved"] += any(self.proves(query, claim) for claim in unbroken[:2])

    def proves(self, query, claim):
        return Prover().proves(query, as_conditions(claim, "ensures")[0], portable=self.portable)

    def offences(self, relation, world):
        claims, found = generated.candidate_claims(relation.kinds), Counter()
        for name in generated.DATASETS:
            try:
                result = self.store.sql(
                    relation.sql.format(t=f"t_{world}_{name}", u=f"u_{world}_{name}")
                )
            except (
                tw.QueryError,
                tw.DefinitionError,
            ):  # An overflow, or SQL that PostgreSQL lacks.
                self.tally["failed runs"] += 1
                continue
            self.tally["runs"] += 1
            # A table of its own, since filters pushed into Arrow would treat NaN differently.
            self.judge.register("arrow", result)
            self.judge.execute("create or replace temp table result as from arrow")
            [counts] = self.judge.sql(f"select {', '.join(claims.values())} from result").fetchall()
            found.update(dict(zip(claims, counts, strict=True)))
        return found


def test_nothing_false_is_proved(store):
    trial = Trial(store)
    assert list(trial.false_proofs(range(CASES))) == []
    assert trial.tally["runs"] > 3 * trial.tally["failed runs"]
    assert trial.tally["refused"] > 4 * CASES
    assert trial.tally["proved"] > CASES / 3


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    with tw.open(tmp_path_factory.mktemp("proofs") / "store.duckdb") as store:
        yield Trial(store)


def forget_outer_joins(patch):
    patch.setattr(rows.Row, "only_if", lambda row, matched: row)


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
    one = groups._Terms.one

    def never_empty(self, exists):
        self._group.model.assume(z3.Not(self.none))
        return one(self, exists)

    patch.setattr(groups._Terms, "one", never_empty)


def forget_join_fan_out(patch):
    identifies = keys.Agreement._identifies
    patch.setattr(
        keys.Agreement, "_identifies", lambda self, name: self.same_row or identifies(self, name)
    )


@pytest.mark.parametrize(
    "weaken",
    [
        forget_outer_joins,
        forget_nan,
        forget_rounding,
        forget_integer_division,
        forget_empty_groups,
        forget_join_fan_out,
    ],
)
def test_a_weakened_prover_is_caught(trial, weaken, monkeypatch):
    weaken(monkeypatch)
    caught = next(trial.false_proofs(range(CASES)), None)
    print(caught)
    assert caught
