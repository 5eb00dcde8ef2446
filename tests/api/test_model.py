"""Random operations against a plain model that keeps every version whole."""

import datetime as dt
import os
import random
from collections import Counter
from contextlib import nullcontext

import pytest

import tablewright as tw
from tests.api.helpers import bag, counts

SEEDS = int(os.environ.get("TABLEWRIGHT_MODEL_SEEDS", 4))


class Run:
    def __init__(self, store, seed):
        self.store, self.random, self.keyed = store, random.Random(seed), seed % 4 != 3
        self.types = {"id": "integer", "part": "text", "v": "smallint"}
        self.rows = []
        self.table = store.table("s.t", columns=self.types, key="id" if self.keyed else None)
        self.versions, self.releases, self.pruned_before = {}, {}, 0
        self.names = (f"extra {number}" for number in range(1000))

    def some_rows(self, ids=range(8), parts=("a", "b", None)):
        ids = list(ids)
        size = self.random.randint(0, len(ids))
        chosen = self.random.sample(ids, size) if self.keyed else self.random.choices(ids, k=size)
        return [
            {name: self.random.choice([None, 1, 1, 2]) for name in self.types}
            | {"id": key, "part": self.random.choice(parts)}
            for key in chosen
        ]

    def as_bag(self, rows):
        return Counter(tuple(row[name] for name in self.types) for row in rows)

    def expect(self, write, rows):
        old, new = self.as_bag(self.rows), self.as_bag(rows)
        came, went = new - old, old - new
        changed = len({row[0] for row in came} & {row[0] for row in went}) if self.keyed else 0
        assert counts(write) == (came.total() - changed, changed, went.total() - changed)
        self.rows = rows

    def replace(self):
        rows = self.some_rows()
        predicted = counts(self.table.diff(rows))
        write = self.table.replace(rows)
        assert counts(write) == predicted
        self.expect(write, rows)

    def replace_scope(self):
        parts = self.random.sample(["a", "b", None], 2)
        outside = [row for row in self.rows if row["part"] not in parts]
        rows = self.some_rows(sorted(set(range(9)) - {row["id"] for row in outside}), parts)
        self.expect(self.table.replace(rows, {"part": parts}), outside + rows)

    def replace_groups(self):
        rows = self.some_rows()
        outside = [row for row in self.rows if row["id"] not in {new["id"] for new in rows}]
        self.expect(self.table.replace(rows, ["id"]), outside + rows)

    def add(self):
        rows = self.some_rows()
        if self.keyed:
            merged = {row["id"]: row for row in self.rows + rows}
            self.expect(self.table.upsert(rows), list(merged.values()))
        else:
            self.expect(self.table.insert(rows), self.rows + rows)

    def delete(self):
        self.expect(self.table.delete("v = 1"), [row for row in self.rows if row["v"] != 1])

    def add_column(self):
        name = next(self.names)
        self.types = self.types | {name: "integer"}
        self.store.table("s.t", columns=self.types)
        self.rows = [row | {name: None} for row in self.rows]

    def retype(self):
        self.types = self.types | {"v": self.random.choice(["tinyint", "integer", "double"])}
        self.table.alter(types={"v": self.types["v"]})

    def rename_or_drop(self):
        old, new = list(self.types)[-1], self.random.choice([None, next(self.names)])
        if old != "v":
            self.table.alter(**{"rename": {old: new}} if new else {"drop": old})
            self.types, *self.rows = (
                {new if k == old else k: v for k, v in row.items() if new or k != old}
                for row in (self.types, *self.rows)
            )

    def restore(self):
        if readable := [v for v in self.versions if self.must_be_readable(v)]:
            version = self.random.choice(readable)
            self.table.restore(version)
            self.types, self.rows = self.versions[version]

    def must_be_readable(self, version):
        return version >= self.pruned_before or version in self.releases.values()

    def step(self):
        moves = [self.replace, self.replace_scope, self.replace_groups, self.add, self.delete] * 2
        moves += [self.add_column, self.retype, self.rename_or_drop, self.restore]
        several = self.random.random() < 0.3
        with self.store.transaction() if several else nullcontext():
            for _ in range(3 if several else 1):
                self.random.choice(moves)()
        version = self.store.version
        if version:
            self.versions.setdefault(version, (self.types, self.rows))
        assert (self.table.columns, bag(self.table.read())) == (self.types, self.as_bag(self.rows))
        if version and self.random.random() < 0.2:
            self.releases[self.store.release(f"r{len(self.releases)}").name] = version
        if self.random.random() < 0.04:
            self.store.prune(keep=dt.timedelta(0))
            self.pruned_before = version

    def verify(self):
        read = {}
        for version, (types, rows) in self.versions.items():
            try:
                found = self.table.read(version=version)
            except tw.NotFoundError:
                assert not self.must_be_readable(version)
                continue
            read[version] = bag(found)
            assert found.column_names == list(types)
            assert bag(found) == Counter(tuple(row[name] for name in types) for row in rows)
        for since, until in zip(read, list(read)[2:], strict=False):
            if all(self.versions[v][0] == self.versions[since][0] for v in range(since, until + 1)):
                changes = list(bag(self.table.changes(since, until)).elements())
                came = Counter(row[1:] for row in changes if row[0] in ("added", "after"))
                went = Counter(row[1:] for row in changes if row[0] in ("removed", "before"))
                assert (came, went) == (read[until] - read[since], read[since] - read[until])
        history = self.table.history(by="release").to_pylist()
        for ordinal, version in enumerate(self.releases.values(), 1):
            valid = [r for r in history if r["ValidFromVersion"] <= ordinal <= r["ValidToVersion"]]
            expected = Counter((row["id"], row["part"]) for row in self.versions[version][1])
            assert Counter((row["id"], row["part"]) for row in valid) == expected
        self.store.check()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_version_agrees_with_the_model(store, seed):
    run = Run(store, seed)
    for _ in range(40):
        run.step()
    run.verify()
