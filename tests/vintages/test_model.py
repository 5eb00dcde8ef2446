"""Random writes, purges and prunes, against a model that replays the writes in date order.

TABLEWRIGHT_VINTAGE_SEEDS=0:500 runs more.
"""

import os
import random
from copy import deepcopy
from datetime import date, timedelta
from itertools import pairwise

import pyarrow as pa
import pytest

import tablewright as tw

SEEDS = range(*map(int, os.environ.get("TABLEWRIGHT_VINTAGE_SEEDS", "0:2").split(":")))
STEPS = 30
DATES = [date(2024, 1, 6) + timedelta(weeks=n) for n in range(7)]
ARROW = {"integer": pa.int32(), "bigint": pa.int64(), "text": pa.string()}


class Model:
    """`writes` has each date's (how, the groups or rows that it removes, the rows that it adds).

    `stored` has the rows of every commit since the last prune.
    """

    def __init__(self):
        self.types = dict.fromkeys(("place", "week", "source", "a"), "integer")
        self.writes, self.stored = {}, []

    def states(self):
        rows, states = [], {}
        for day in sorted(self.writes):
            for _, groups, added in self.writes[day]:
                rows = [r for r in rows if not any(g.items() <= r.items() for g in groups)] + added
            states[day] = rows
        return states

    def as_of(self, day):
        return next((rows for d, rows in reversed(self.states().items()) if d <= day), [])

    def written(self, day):
        ways = {how for how, _, _ in self.writes[day]}
        return next(how for how in ("whole", "edited", "scoped") if how in ways)

    def has_clash(self):
        return any(len(set(map(key, rows))) < len(rows) for rows in self.states().values())

    def change_rows(self, change, groups_too=True):
        self.stored = list(map(change, self.stored))
        for writes in self.writes.values():
            for n, (how, groups, rows) in enumerate(writes):
                groups = list(map(change, groups)) if groups_too else groups
                writes[n] = (how, groups, list(map(change, rows)))

    def commit(self):
        self.stored += [r for rows in self.states().values() for r in rows if r not in self.stored]

    def purge(self, name, value):
        """Erase the rows with a value, and the scopes that name it or had only erased rows."""
        states = self.states()
        last = {key(row): row for rows in states.values() for row in rows}

        def goes(row):
            return value in (row[name], last.get(key(row), row)[name])

        gone = list(filter(goes, self.stored))
        kept = [row for rows in states.values() for row in rows if not goes(row)]

        def stays(scope):
            had, has = (any(scope.items() <= r.items() for r in rows) for rows in (gone, kept))
            return scope.get(name) != value and (has or not had)

        for day, writes in self.writes.items():
            for n, (how, groups, rows) in enumerate(writes):
                groups = list(filter(stays, groups)) if how == "scoped" else groups
                writes[n] = (how, groups, [r for r in rows if r in states[day] and not goes(r)])
        self.stored = [row for row in self.stored if not goes(row)]

    def archive(self):
        found, known = [], {}
        for day, rows in self.states().items():
            now = {tuple(sorted(row.items())) for row in rows}
            found += [(row, known.pop(row), day) for row in set(known) - now]
            known |= dict.fromkeys(now - set(known), day)
        found += [(row, since, None) for row, since in known.items()]
        return [dict(row, known_from=since, known_until=until) for row, since, until in found]

    def dates(self):
        states = [(day, {key(row): row for row in rows}) for day, rows in self.states().items()]
        return [
            {
                "as_of": day,
                "rows": len(new),
                "added": len(new.keys() - old.keys()),
                "changed": sum(old[k] != new[k] for k in old.keys() & new.keys()),
                "removed": len(old.keys() - new.keys()),
                "written": self.written(day),
            }
            for (_, old), (day, new) in pairwise([(None, {}), *states])
        ]


def key(row):
    return row["place"], row["week"]


def bag(rows):
    return sorted(repr(sorted(row.items())) for row in rows)


class Run:
    def __init__(self, store, seed):
        self.random, self.model, self.store = random.Random(seed), Model(), store
        self.table = store.table(
            "t", columns=self.model.types, key=["place", "week"], vintages=True
        )
        self.names = iter("bcdefghijklmnopqrstuvwxyzBCDEFGH")
        self.has_edits = seed % 3 == 1
        self.scopes = [["place"], ["week"], ["place", "week"], *[["source"]] * 2 * (seed % 2)]

    def value(self, name, number):
        return number if number is None or self.model.types[name] != "text" else str(number)

    def rows(self):
        choice = self.random.choice
        drawn = [
            {name: choice([1, 1, 1, 1, 1, 2, None]) for name in self.model.types}
            | {"place": place, "week": week, "source": choice([place] * 20 + [0, None])}
            for place in range(3)
            for week in range(3)
            if self.random.random() < 0.75
        ]
        return [{name: self.value(name, n) for name, n in row.items()} for row in drawn]

    def arrow(self, rows):
        schema = pa.schema({name: ARROW[kind] for name, kind in self.model.types.items()})
        return pa.Table.from_pylist(rows, schema)

    def attempt(self, day, change, write):
        """Make a change in both, unless the model says that its meaning is open."""
        before, after = self.model, deepcopy(self.model)
        change(after.writes)
        later = [d for d in sorted(before.writes) if d > day and before.written(d) != "scoped"]
        is_open = False
        if later and before.written(later[0]) == "edited":
            # The rows that the edit started from, less those that its date's scopes state anew.
            scopes = [
                g for how, groups, _ in before.writes[later[0]] for g in groups * (how == "scoped")
            ]
            old, new = (
                [
                    r
                    for r in model.as_of(later[0] - timedelta(1))
                    if not any(g.items() <= r.items() for g in scopes)
                ]
                for model in (before, after)
            )
            is_open = bag(old) != bag(new)
        if is_open or after.has_clash():
            with pytest.raises(tw.DataError, match=r"is open|scope"):
                write()
        else:
            write()
            self.model = after

    def whole(self):
        day, rows = self.random.choice(DATES), self.rows()
        if self.random.random() < 0.3:
            rows = self.model.as_of(self.random.choice(DATES))
        self.attempt(
            day,
            lambda writes: writes.update({day: [("whole", [{}], rows)]}),
            lambda: self.table.replace(self.arrow(rows), as_of=day),
        )

    def scoped(self):
        day, names = self.random.choice(DATES), self.random.choice(self.scopes)
        groups = [{name: row[name] for name in names} for row in self.rows()]
        groups = self.random.sample(groups, min(len(groups), len(names) + self.random.randrange(2)))
        form = self.random.choice(["groups", "names", "values"])
        scope = groups
        if form == "values":
            scope = {name: [group[name] for group in groups] for name in names}
            groups = [
                dict(zip(names, (a, b), strict=False))
                for a in scope[names[0]]
                for b in scope[names[-1]]
            ]
        rows = [row for row in self.rows() if any(g.items() <= row.items() for g in groups)]
        if form == "names":
            scope, groups = names, [{name: row[name] for name in names} for row in rows]
        self.attempt(
            day,
            lambda writes: writes.setdefault(day, []).append(("scoped", groups, rows)),
            lambda: self.table.replace(self.arrow(rows), scope, as_of=day),
        )

    def edit(self):
        last = max(self.model.writes, default=DATES[0])
        day = self.random.choice([last, last + timedelta(1), self.random.choice(DATES)])
        known, rows = self.model.as_of(day), self.rows()[:3]
        verb = self.random.choice(["insert", "upsert", "delete", "keep"])
        if verb == "insert":
            rows = [row for row in rows if key(row) not in map(key, known)]
        given, gone = self.arrow(rows), rows
        if verb in ("delete", "keep"):
            given, rows = "week = 1", []
            gone = [row for row in known if (row["week"] == 1) == (verb == "delete")]
        if day < last:
            with pytest.raises(tw.DataError, match="later vintage"):
                getattr(self.table, verb)(given, as_of=day)
            return
        getattr(self.table, verb)(given, as_of=day)
        groups = [{"place": row["place"], "week": row["week"]} for row in gone]
        self.model.writes.setdefault(day, []).append(("edited", groups, rows))

    def drop(self):
        if self.model.writes:
            day = self.random.choice(sorted(self.model.writes))
            self.attempt(day, lambda writes: writes.pop(day), lambda: self.table.drop_vintage(day))

    def alter(self):
        model, new = self.model, f"x_{next(self.names)}{len(self.model.types)}"
        free = list(model.types)[3:]
        how = self.random.choice(["add", "widen", "convert", *["drop", "rename"] * bool(free)])
        name = self.random.choice(free if how in ("drop", "rename") else ["place", "source", *free])
        if how == "add":
            self.table.alter(add={new: "integer"})
            model.types[new] = "integer"
            model.change_rows(lambda row: row | {new: None}, groups_too=False)
        elif how == "drop":
            self.table.alter(drop=name)
            del model.types[name]
            model.change_rows(lambda row: {n: v for n, v in row.items() if n != name})
        elif how == "rename":
            self.table.alter(rename={name: new})
            model.types = {new if n == name else n: kind for n, kind in model.types.items()}
            model.change_rows(lambda row: {new if n == name else n: v for n, v in row.items()})
        elif model.types[name] != "text":
            model.types[name] = "bigint" if how == "widen" else "text"
            self.table.alter(types={name: model.types[name]})
            model.change_rows(lambda row: {n: self.value(n, v) for n, v in row.items()})

    def purge(self):
        name = self.random.choice(list(self.model.types))
        value = self.value(name, 2)
        self.table.purge(f'"{name}" = ?', [value])
        self.model.purge(name, value)

    def prune(self):
        self.store.prune(keep="0 seconds")
        self.model.stored = []

    def step(self):
        steps = [self.whole] * 2 + [self.scoped] * 7 + [self.drop, self.alter]
        self.random.choice(steps + [self.edit] * 2 * self.has_edits)()

    def compare(self):
        self.model.commit()
        for name, expected in (
            ("t", self.model.as_of(date.max)),
            ("t_vintages", self.model.archive()),
            ("t_vintage_dates", self.model.dates()),
        ):
            assert bag(self.store.table(name).read().to_pylist()) == bag(expected), name


@pytest.mark.parametrize("seed", SEEDS)
def test_the_archive_is_that_of_the_writes_replayed_in_order(store, seed, monkeypatch):
    if seed % 4 == 0:
        monkeypatch.setattr("tablewright.vintages.dates._FEW", 0)
    run = Run(store, seed)
    for _ in range(STEPS // 2):
        if run.random.random() < 0.3:
            with store.transaction():
                run.step()
                run.step()
        else:
            run.step()
            run.compare()
            run.step()
        run.compare()
        if run.random.random() < 0.2:
            run.random.choice([run.purge, run.purge, run.prune])()
            run.compare()
    store.check()
