"""Generated queries with ties: another valid answer never fails, and a wrong one never passes."""

import os
import random
from collections import Counter

import pytest

import tablewright as tw
from tablewright.engines.dialect import DUCKDB
from tablewright.refresh.audit.reference import Reference
from tablewright.refresh.audit.rows import compare
from tests.refresh.generator import COLUMNS, KINDS, NUMBERS, TABLES, VALUES, Queries

SEEDS = range(*map(int, os.environ.get("TABLEWRIGHT_AUDIT_SEEDS", "0 3").split()))
# Sums of these depend on their order.
CELLS = VALUES | {"f": [0.1, 0.2, -0.3, 0.7, 1e16, -1e16]}


class TiedQueries(Queries):
    def ordering(self, values):
        return super().ordering(values[: self.rng.randint(1, max(1, len(values) - 1))])

    def numbered(self, depth):
        source, columns = self.source(depth)
        values = self.some(columns, 2)
        number = f"row_number() over (partition by {values[0][0]} order by {self.ordering(values)})"
        sql, kinds = self.select([(number, "int"), *values], source)
        shown, test = self.rng.choice(["*", "c1, c2"]), self.rng.choice(["= 1", "= 2", "<= 2"])
        return f"select {shown} from ({sql}) where c0 {test}", kinds

    def aggregate(self, columns, window=False):
        (x, kind), (y, _) = self.value(columns), self.value(columns)
        calls = [(f"first({x})", kind), (f"last({x})", kind), super().aggregate(columns, window)]
        if not window:
            picks = [f"arg_max({x}, {y})", f"first({x} order by {y})", f"mode({x})"]
            calls += [(pick, kind) for pick in (*picks, f"any_value({x})")]
        if kind == "text":
            calls.append((f"string_agg({x}, ',')", kind))
        if kind in NUMBERS:
            calls += [(f"avg({x})", "float"), (f"stddev({x})", "float")]
        return self.rng.choice(calls)


def show(reference, tables):
    for name, rows in tables.items():
        cells = (map(DUCKDB.cast, map(DUCKDB.literal, row), COLUMNS.values()) for row in rows)
        values = ", ".join(f"({', '.join(row)})" for row in cells)
        reference.show(name, f"from (values {values}) q({', '.join(COLUMNS)})")


@pytest.mark.parametrize("seed", SEEDS)
def test_other_answers_pass_and_impossible_ones_do_not(duckdb_url, seed):
    rng, verdicts = random.Random(seed), Counter()
    maker = TiedQueries(rng, dict.fromkeys(TABLES, KINDS))
    tables = {
        name: [[rng.choice([None, *cells]) for cells in CELLS.values()] for _ in range(9)]
        for name in TABLES
    }
    with tw.open(duckdb_url) as store, store.database.read() as snap, Reference(snap) as reference:
        session = reference.session
        show(reference, tables)
        for shape in (maker.window, maker.limit, maker.numbered, maker.group, maker.query):
            query = shape(rng.randint(0, 1))[0]
            types = list(session.describe(query).values())
            answer = reference.run(query, types)
            show(reference, {name: rng.sample(rows, len(rows)) for name, rows in tables.items()})
            differing, valid, *_ = compare(reference, query, answer, types)
            assert valid is not False, query
            verdicts[f"other answer {valid}" if differing else "same answer"] += 1
            impossible = {"text": "'?'", "date": "'1900-01-01'"}.get(types[-1], "-54321")
            last = f"c{len(types) - 1}"
            if session.execute(f"update {answer} set {last} = {impossible} where rowid = 0"):
                valid = compare(reference, query, answer, types).valid
                assert valid is not True or types[-1] == "double", query
                verdicts[f"changed {valid}"] += 1
    print(dict(verdicts))
