"""No claim that is proved fails on awkward rows, going by plain DuckDB.

TABLEWRIGHT_PROOF_SEEDS=START:STOP runs other rounds, and `pytest -s` prints the counts. A round is
40 generated queries, or one of the 254 files of DuckDB's own tests.
"""

import contextlib
import os
import random
from collections import Counter

import tablewright as tw
from tablewright.contracts.facts import Facts, Query, key_conditions
from tablewright.contracts.proofs import resolved
from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import as_conditions
from tablewright.engines.dialect import described_type
from tests.contracts import generated, grammar
from tests.contracts.fuzzing import Oracle, Table
from tests.refresh import sqllogic
from tests.refresh.test_sqllogic import files

SEEDS = range(*map(int, os.environ.get("TABLEWRIGHT_PROOF_SEEDS", "0:1").split(":")))
QUERIES_PER_ROUND = 40


def false_proofs(tables, queries, rng, tally):
    """Yield each claim that is proved and fails, with its query."""
    inputs = tuple(
        Facts(name, typed(t.columns), key_conditions(t.key) + as_conditions(t.checks, "checks"))
        for name, t in tables.items()
    )
    with contextlib.closing(sqllogic.connect()) as plain:
        oracle = Oracle(plain, tables, rng)
        for sql in queries:
            columns = oracle.load(sql)
            if not columns or not typed(columns):
                continue
            tally["queries"] += 1
            query, failing = Query(sql, inputs, typed(columns)), oracle.guesses(sql, columns, rng)
            for claim in chosen(failing, rng):
                proved = Prover().proves(query, *as_conditions(claim, "ensures"))
                tally["claims"] += 1
                tally["false claims"] += bool(failing[claim])
                tally["proved"] += proved
                tally["proved, with awkward rows"] += proved and oracle.has_awkward_rows
                if proved and failing[claim]:
                    yield sql, claim, sorted(failing[claim])


def typed(columns):
    with contextlib.suppress(tw.DefinitionError):
        return {name: described_type(kind) for name, kind in columns.items()}


def chosen(failing, rng):
    """Take claims that hold, claims that only awkward rows break, and a few of the others."""
    claims = rng.sample(list(failing), len(failing))
    # Each claim about NULLs or the whole table stands for itself; bounds are many and alike.
    claims.sort(key=lambda claim: isinstance(claim, str) and not claim.endswith(("null", "false")))
    holding = [claim for claim in claims if not failing[claim]]
    awkward = [claim for claim in claims if failing[claim] and 0 not in failing[claim]]
    plain = sorted((c for c in claims if 0 in failing[c]), key=lambda c: not hasattr(c, "columns"))
    return dict.fromkeys([*holding[:2], *holding[-2:], *awkward[:5], *awkward[-5:], *plain[:3]])


def generated_round(seed, tally):
    rng = random.Random(seed)
    tables = {
        name: Table(grammar.COLUMNS, rng.choice([("k",), ("k",), ("k", "i"), ()]), checks)
        for name, checks in zip("tu", rng.choices(grammar.PRECONDITIONS, k=2), strict=True)
    }
    seeds = range(seed * QUERIES_PER_ROUND, (seed + 1) * QUERIES_PER_ROUND)
    queries = [
        grammar.query(n) if n % 8 else generated.Generator(n).query().sql.format(t="t", u="u")
        for n in seeds
    ]
    return false_proofs(tables, queries, rng, tally)


def outside_round(text, seed, tally):
    rng = random.Random(seed)
    for case in sqllogic.cases(text, seed, []):
        tables = {
            name: Table(columns, tuple(columns)[: rng.randint(0, 1)], rows=case.rows[name])
            for name, columns in case.types.items()
        }
        yield from false_proofs(tables, case.queries, rng, tally)


def test_no_false_proof_of_generated_queries():
    tally = Counter()
    assert [found for seed in SEEDS for found in generated_round(seed, tally)] == []
    print(dict(tally))
    assert tally["false claims"] > 50 and tally["proved, with awkward rows"] > 10


def test_no_false_proof_of_outside_queries(shared):
    texts, tally = list(files(shared).values()), Counter()
    rounds = (outside_round(texts[seed % len(texts)], seed, tally) for seed in SEEDS)
    assert [found for each in rounds for found in each] == []
    print(dict(tally))
    assert tally["false claims"] and tally["proved"]


def test_the_fuzzer_catches_a_prover_that_takes_any_sql(monkeypatch):
    monkeypatch.setattr(resolved, "require_modelled", lambda tree: None)
    monkeypatch.setattr(resolved, "_resolved", resolved._resolved.__wrapped__)
    queries = ["select distinct i, md5(#1::text) as digest from t"]
    tables = {"t": Table(grammar.COLUMNS, ("k",))}
    assert next(false_proofs(tables, queries, random.Random(0), Counter()), None)
