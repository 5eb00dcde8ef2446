"""Random proposals, decisions and reloads agree with a plain reference resolver."""

import os
import random
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pytest

import tablewright as tw
from tests.corrections.cardiac import EVIDENCE

SEEDS = range(int(os.environ.get("TABLEWRIGHT_CORRECTION_SEEDS", "2")))
STEPS = 110
KEYS = [(site, number) for site in ("a", "a b") for number in (1, 2, 3)]
VARIABLES = ("x", "y")
VALUES = (None, 0, 1)
SCHEMA = pa.schema({"site": pa.string(), "id": pa.int32(), "x": pa.int32(), "y": pa.int32()})


@dataclass
class Correction:
    id: int
    key: tuple
    variable: str  # "key" for an identity correction
    prior: object
    value: object
    decision: str | None = None


def reference(base, decided):
    """The whole table from nothing: each base key's shown row, and the stale list."""
    standing = [c for c in decided if c.decision in ("accept", "bake")]

    def row_of(key, seen):
        if key in base:
            return key
        seen.add(key)
        for c in reversed(standing):
            is_step = c.variable == "key" and c.key == key and c.value not in seen
            if is_step and (found := row_of(c.value, seen)):
                return found
        return None

    held = {key: row | {"key": key} for key, row in base.items()}
    shown = {key: dict(row) for key, row in held.items()}
    given, stale = {}, {}
    for at, c in enumerate(standing):
        row = row_of(c.key, set())
        if c.decision == "bake":
            later = [
                other.value
                for other in standing[at:]
                if other.variable == c.variable and row_of(other.key, set()) == row
            ]
            if row is None or held[row][c.variable] not in later:
                stale[c.id] = "bake_lost"
        elif row is None:
            stale[c.id] = "no_record"
        elif shown[row][c.variable] == c.value:
            stale[c.id] = "already_applied"
        elif shown[row][c.variable] != c.prior:
            stale[c.id] = "prior_mismatch"
        elif (
            c.variable == "key" and (c.value if c.value in base else given.get(c.value, row)) != row
        ):
            stale[c.id] = "key_collision"
        else:
            shown[row][c.variable] = c.value
            given[c.value] = row
    return shown, stale


class Run:
    def __init__(self, store, seed):
        self.chance, self.store = random.Random(seed), store
        self.base = {key: dict.fromkeys(VARIABLES, 0) for key in KEYS[:4]}
        self.proposed, self.decided = [], []
        self.table = store.table("t", key=["site", "id"], corrections=True)
        self.table.replace(self.frame(self.base))
        self.corrections = store.corrections("t")

    def frame(self, rows):
        listed = [{"site": site, "id": number} | row for (site, number), row in rows.items()]
        return pa.Table.from_pylist(listed, SCHEMA)

    def propose(self):
        shown = reference(self.base, self.decided)[0]
        origin = self.chance.choice(list(shown))
        variable = self.chance.choice([*VARIABLES, "key"])
        prior = shown[origin][variable]
        value = self.chance.choice(
            [v for v in (KEYS if variable == "key" else VALUES) if v != prior]
        )
        key = dict(zip(("site", "id"), shown[origin]["key"], strict=True))
        if variable != "key":
            made = self.corrections.propose(key, variable, prior=prior, value=value, **EVIDENCE)
        else:
            try:
                made = self.corrections.propose_key(
                    key, dict(zip(key, value, strict=True)), **EVIDENCE
                )
            except tw.CorrectionError:
                assert value in self.base or self.is_claimed(value)
                return
        self.proposed.append(Correction(made.id, origin, variable, prior, value))
        if self.chance.random() < 0.5:
            self.decide(self.proposed[-1], "accept")

    def is_claimed(self, key):
        return any(c.variable == "key" and key in (c.key, c.value) for c in self.decided)

    def decide(self, c=None, decision=None):
        if not self.proposed:
            return
        c = c or self.chance.choice(self.proposed)
        decision = decision or self.chance.choice(["accept"] * 2 + ["reject", "supersede", "bake"])
        others = [other for other in self.decided if other is not c]
        try:
            self.corrections.decide(c.id, decision)
        except tw.CorrectionError:
            tried = Correction(c.id, c.key, c.variable, c.prior, c.value, decision)
            blocked = reference(self.base, [*others, tried])[1].get(c.id) == "prior_mismatch"
            assert decision == "accept"
            assert blocked or c.value in self.base or self.is_claimed(c.value)
            return
        if c.decision != decision:
            c.decision, self.decided = decision, [*others, c]

    def write(self):
        key = self.chance.choice(KEYS)
        row = {variable: self.chance.choice(VALUES) for variable in VARIABLES}
        how = self.chance.choice(["upsert", "delete", "replace", "catch up"])
        if how == "upsert":
            self.base[key] = row
            self.table.upsert(self.frame({key: row}))
        elif how == "delete" and len(self.base) > 2:
            self.base.pop(key, None)
            self.table.delete(f"site = '{key[0]}' and id = {key[1]}")
        else:
            shown = reference(self.base, self.decided)[0].values()
            caught_up = {r["key"]: {name: r[name] for name in VARIABLES} for r in shown}
            fresh = {k: self.base.get(k, row) for k in self.chance.sample(KEYS, 4)}
            self.base = caught_up if how == "catch up" else fresh
            self.table.replace(self.frame(self.base))

    def step(self):
        self.chance.choices([self.propose, self.decide, self.write], [4, 3, 3])[0]()

    def compare(self):
        shown, stale = reference(self.base, self.decided)
        rows = self.table.read().to_pylist()
        assert len(rows) == len(shown)
        assert {(r["site"], r["id"]): (r["x"], r["y"]) for r in rows} == {
            row["key"]: (row["x"], row["y"]) for row in shown.values()
        }
        listed = {r["correction_id"]: r["reason"] for r in self.corrections.stale().to_pylist()}
        assert listed == stale
        # Never neither: an accepted one that is not listed shows its value, or a later one's.
        applied = [c for c in self.decided if c.decision == "accept" and c.id not in listed]
        visible = {(name, r[name]) for r in rows for name in VARIABLES}
        visible |= {("key", (r["site"], r["id"])) for r in rows}
        for at, c in enumerate(applied):
            later = [other for other in applied[at:] if other.variable == c.variable]
            assert any((other.variable, other.value) in visible for other in later)
        return [*stale.values(), *(f"applied to {c.variable}" for c in applied)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_table_and_the_stale_list_equal_the_reference(store, seed):
    run, seen = Run(store, seed), Counter()
    for _ in range(STEPS):
        if run.chance.random() < 0.15:
            with store.transaction():
                for _ in range(3):
                    run.step()
        else:
            run.step()
        seen.update(run.compare())
    store.check()
    assert {"no_record", "already_applied", "prior_mismatch", "applied to x"} <= seen.keys()
