"""After any mix of features, an erasure removes one person, and changes nothing else.

TABLEWRIGHT_ERASURE_SEEDS=FIRST:END runs other seeds.
"""

import datetime as dt
import os
import random
from contextlib import suppress
from typing import NamedTuple

import pytest

import tablewright as tw
from tests.erasure.model import NAMES, State, bag, definitions, owner, pid
from tests.erasure.traces import traces

SEEDS = range(*map(int, os.environ.get("TABLEWRIGHT_ERASURE_SEEDS", "0:2").split(":")))
EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "chart 7"}
VARIANTS = {"clean": 3, "held": 2, "total": 3, "tail": 2, "each": 2}
MARKED, EARLIER = 0, 1
STEPS = {
    "write": 7,
    "refresh": 5,
    "release": 4,
    "edit": 3,
    "alter": 3,
    "correct": 3,
    "prune": 2,
    "drop": 1,
    "erase_another": 0.5,
    "sink": 0.3,
}


class Released(NamedTuple):
    states: dict
    # The tables of which some input was gone before the release could keep it.
    fragile: set
    erased: set


class World:
    """A store, and the model's state of each of its tables."""

    def __init__(self, store, folder, rng):
        self.store, self.folder, self.rng = store, folder, rng
        self.variants = {table: rng.randrange(count) for table, count in VARIANTS.items()}
        self.name, self.id, self.year, self.has_sink = "name", "pid", 2020, False
        self.states, self.releases, self.erased, self.lost = {}, {}, set(), set()
        self.wanted = ["total", *rng.sample(["tail", "each", "after", "clean"], 2)]
        self.filtered = []
        self.corrected = rng.random() < 0.6
        columns = {"pid": "text", "name": "text", "n": "integer"}
        store.table("patients", columns=columns, key="pid", corrections=self.corrected)
        columns = {"visit": "integer", "pid": "text", "note": "text", "n": "integer"}
        store.table("visits", columns=columns, key="visit")
        with store.transaction():
            for person in rng.sample(range(len(NAMES)), 4):
                self._upsert("patients", person, rng.randrange(-1, 4))
                self._upsert("visits", person, rng.randrange(4))
        self._observe("patients", "visits")
        self._refresh(self.wanted)

    def write(self):
        table = self.rng.choice(["patients", "patients", "visits"])
        person = self.rng.choice([MARKED, MARKED, *range(len(NAMES))])
        if person in self.erased or (table == "visits" and self.id is None and person <= EARLIER):
            return
        if self.rng.random() < 0.3:
            self._delete(table, person)
        else:
            self._upsert(table, person, self.rng.choice([-1, 0, 1, 2, 3, 99]))
        self._observe(table)

    def correct(self):
        rows = self.states["patients"].rows(self.erased)
        if not (self.corrected and rows):
            return
        rng, corrections = self.rng, self.store.corrections("patients")
        row = rng.choice([row for row in rows for _ in range(4 if owner(row) == MARKED else 1)])
        column, value = rng.choice(
            [(self.name, NAMES[owner(row)] + " jr"), ("n", 2), ("pid", None)]
        )
        with suppress(tw.CorrectionError):  # such as a value that it has already
            if column == "pid":
                made = corrections.propose_key(
                    row["pid"], pid(owner(row), corrected=True), **EVIDENCE
                )
            else:
                made = corrections.propose(
                    row["pid"], column, prior=row[column], value=value, **EVIDENCE
                )
            for decision in rng.choice(
                [[], ["reject"], *[["accept"]] * 3, ["accept", "supersede"]]
            ):
                corrections.decide(made.id, decision)
        self._observe("patients")

    def alter(self):
        table = self.store.table(self.rng.choice(["patients", "visits"]))
        columns, key = table.columns, "pid" if table.name == "patients" else self.id
        changes = [
            {"drop": "extra"} if "extra" in columns else {"add": {"extra": "text"}},
            {"types": {"n": "bigint" if columns["n"] == "integer" else "integer"}},
        ]
        if key:
            changes.append({"types": {key: "integer" if columns[key] == "text" else "text"}})
        if table.name == "patients":
            changes.append({"rename": {self.name: "label" if self.name == "name" else "name"}})
        elif key:
            changes.append({"key": self.rng.choice([["visit"], ["visit", key], []])})
            changes.append({"rename": {key: "patient" if key == "pid" else "pid"}})
            changes.append({"drop": key, "key": ["visit"]})
        change = self.rng.choice(changes)
        if key and change.get("drop") == key:
            # What is written of a row once it has no id is not that person's any more.
            for person in (MARKED, EARLIER):
                self._delete("visits", person)
            self.id = None
        table.alter(**change)
        self.name = change.get("rename", {}).get(self.name, self.name)
        self.id = change.get("rename", {}).get(self.id, self.id)
        self._observe(table.name)

    def edit(self):
        table = self.rng.choice(list(VARIANTS))
        self.variants[table] = self.rng.randrange(VARIANTS[table])
        self._refresh([table])

    def refresh(self):
        self._refresh(self.rng.sample(self.wanted, self.rng.randint(1, 3)))

    def release(self):
        name = f"r{len(self.releases)}"
        self.store.release(name)
        fragile = {t for t, now in self.states.items() if any(s.gone for s in now.ancestry())}
        self.releases[name] = Released(dict(self.states), fragile, set(self.erased))

    def prune(self):
        self.store.prune("0 seconds")
        for state in self.states.values():
            for earlier in state.ancestry():
                earlier.gone |= earlier not in self.states.values()

    def drop(self):
        if "middle" in self.states:
            self.variants["tail"] = 1
            self._refresh(["tail"])
            with suppress(tw.DefinitionError):  # a release needs it
                self.store.drop("middle")
                del self.states["middle"]

    def sink(self):
        self.has_sink = True
        self.store.refresh(tw.Table("patients", sink=tw.delta(self.folder / "lake")))

    def copy_to(self, url):
        self.store.copy_to(url)
        self.store.close()
        self.store = tw.open(url)

    def erase_another(self):
        if not self.erased:
            self.erase(EARLIER)
            self.catch_up()

    def catch_up(self):
        """Refresh everything, since a purge refreshes some of it, and compare the present."""
        tables = [table for table in self._definitions() if table in self.states]
        self._refresh(tables)
        for table in tables:
            assert bag(self._read(table)) == bag(self.states[table].rows(self.erased)), table
        self.store.check()

    def erase(self, person):
        """Purge or forget a person, and compare each release with the model's."""
        before = {name: self._owned_rows(name) for name in self.releases}
        amended = {release.name for release in self.store.releases() if release.amended}
        results = [self._checked(call) for call in self._erasures(person)]
        self.erased.add(person)
        newly_lost = {pair for result in results for pair in result.lost}
        self.lost |= newly_lost
        for release in self.store.releases():
            name, (states, fragile, absent) = release.name, self.releases[release.name]
            for table, state in states.items():
                if (table, name) in newly_lost:
                    is_hard = not all(each.repeatable for each in state.ancestry())
                    assert table in fragile or (is_hard and state.saw({person})), (table, name)
                if (table, name) in self.lost:
                    with pytest.raises(tw.NotFoundError, match="A purge removed"):
                        self._read(table, name)
                    continue
                rows = bag(self._read(table, name))
                assert rows == bag(state.rows(self.erased)), (table, name)
                assert release.amended or rows == bag(state.rows(absent)), (table, name)
            for table, rows in self._owned_rows(name).items():
                others = [
                    bag(r for r in x if owner(r) != person) for x in (rows, before[name][table])
                ]
                assert others[0] == others[1], (table, name)
            held = any(state.saw({person}) for state in states.values())
            held |= any(owner(row) == person for rows in before[name].values() for row in rows)
            assert held or fragile or release.amended == (name in amended), name
        for table in ("patients", "visits"):
            assert bag(self._read(table)) == bag(self.states[table].rows(self.erased)), table
        self.states |= {table: State() for result in results for table in result.emptied}
        return results

    def _erasures(self, person):
        rng, shown = self.rng, [r for r in self.states["patients"].stored if owner(r) == person]
        if rng.random() < 0.4:
            return [lambda **options: self.store.forget({"pid": pid(person)}, **options)]
        ids = [pid(person), *(row["pid"] for row in shown)]
        conditions = {
            "patients": [f"{self.name} like '{NAMES[person]}%'", *(f"pid = '{n}'" for n in ids)],
            "visits": [
                f"note like '{NAMES[person]}%'",
                *[f"{self.id} = '{ids[0]}'"] * bool(self.id),
            ],
        }
        chosen = [(t, rng.choice(conditions[t])) for t in rng.sample(list(conditions), 2)]
        return [
            lambda table=table, where=where, **options: self.store.table(table).purge(
                where, **options
            )
            for table, where in chosen
        ]

    def _checked(self, erase):
        """Erase. Now and then, see first that a preview and a refusal agree, and change nothing."""
        if self.rng.random() > 0.15:
            return erase(lose=True)
        version, preview = self.store.version, erase(dry_run=True)
        if preview.lost:
            with pytest.raises(tw.DataError, match="Nothing was erased"):
                erase()
        assert self.store.version == version
        done = erase(lose=bool(preview.lost))
        assert (done.rows, done.amended, done.lost) == (preview.rows, preview.amended, preview.lost)
        return done

    def _owned_rows(self, release):
        """The rows of a release's quarantine and proposals."""
        owned = {"patients_quarantine_clean", "patients_corrections"} & set(self.store.tables())
        found = {}
        for table in owned:
            with suppress(tw.NotFoundError):  # lost, with the table that owns it
                found[table] = self._read(table, release)
        return found

    def _definitions(self):
        return definitions(self.variants, self.name, self.year)

    def _refresh(self, tables):
        self.year += 1
        known, needed = self._definitions(), set(tables)
        for table in reversed(known):
            needed |= set(known[table].inputs if table in needed else ())
        chosen = {table: known[table] for table in known if table in needed}
        now = dt.datetime(self.year, 6, 1, tzinfo=dt.UTC)
        self.store.refresh(*(each.node for each in chosen.values()), now=now)
        stuck = set()
        for table, each in chosen.items():
            inputs = tuple(self.states.get(name) for name in each.inputs)
            if stuck & set(each.inputs) or any(map(each.is_bad, inputs[0].rows(self.erased))):
                stuck.add(table)
            else:
                self.states[table] = State([], each.compute, inputs, each.repeatable)
        if "clean" in chosen:
            # Without its conditions the table loses its quarantine, which its earlier states need.
            if self.variants["clean"]:
                self.filtered.append(self.states["clean"])
            else:
                while self.filtered:
                    self.filtered.pop().gone = True

    def _upsert(self, name, person, n):
        table = self.store.table(name)
        note, turn = f"{NAMES[person]} {self.rng.randrange(2)}", self.rng.randrange(2)
        cells = {"visit": 10 * person + turn, self.name: note, "note": note, "extra": note, "n": n}
        row = {column: cells.get(column, pid(person)) for column in table.columns}
        if not table.key:
            table.delete(f"visit = {row['visit']}")
        (table.upsert if table.key else table.insert)([row])

    def _delete(self, table, person):
        theirs = f"visit // 10 = {person}" if table == "visits" else f"pid = '{pid(person)}'"
        self.store.table(table).delete(theirs)

    def _observe(self, *tables):
        for table in tables:
            rows = self._read(table)
            self.states[table] = State(rows)

    def _read(self, table, release=None):
        return self.store.table(table).read(release=release).to_pylist()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_person_is_erased_and_all_else_stays(seed, url, tmp_path, tmp_path_factory):
    rng = random.Random(f"{seed} {url.startswith('postgres')}")
    steps = rng.choices(list(STEPS), list(STEPS.values()), k=rng.randint(6, 14))
    copy_at = rng.randrange(len(steps)) if rng.random() < 0.1 else None
    first = url if copy_at is None else tmp_path_factory.mktemp("original") / "store.duckdb"
    world = World(tw.open(first), tmp_path, rng)
    try:
        for number, step in enumerate(steps):
            print(step)
            getattr(world, step)()
            if number == copy_at:
                world.copy_to(url)
        said = " ".join(place for result in world.erase(MARKED) for place in result.beyond_reach)
        if world.has_sink:
            world.sink()
        if "corrections in patients_corrections" in said.replace("correction ", "corrections "):
            world.store.table("patients").purge(f"pid = '{pid(MARKED)}'", lose=True)
        if rng.random() < 0.3:
            world.catch_up()
        assert traces(world.store, tmp_path, [NAMES[MARKED], pid(MARKED)[:-1]]) == []
    finally:
        world.store.close()
