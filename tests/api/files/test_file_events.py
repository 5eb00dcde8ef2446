"""Random sequences of file events, against a plain model. FOLDER_SEEDS="0:500" runs more."""

import os
import random
import shutil

import pytest

FIRST, LAST = map(int, os.environ.get("FOLDER_SEEDS", "0:4").split(":"))
NAMES = "abcde"
FAULTS = {"value": ["99,x"], "key": ["98,1", "98,2"], "check": ["97,-1"], "empty": []}


class Model:
    """`files` and `table` have each name's rows as {id: n}. A bad file has its fault instead."""

    def __init__(self, starred, deletes):
        self.starred, self.deletes = starred, deletes
        self.files, self.table = {}, {}
        self.inodes, self.loaded_inodes = {}, {}

    def refresh(self):
        """Return the names that are set aside, and those that have gone but keep their rows."""
        gone = self.table.keys() - self.files.keys()
        good = {name for name, rows in self.files.items() if isinstance(rows, dict)}
        while True:
            leaving = {old for old in gone for new in good if self._is_renamed(old, new)}
            if self.deletes and (good or self.table.keys() & self.files.keys()):
                leaving = gone
            kept = {n: rows for n, rows in self.table.items() if n not in good | leaving}
            taken = {key for rows in kept.values() for key in rows}
            if not (blocked := {name for name in good if taken & self.files[name].keys()}):
                break
            good -= blocked
        self.table = kept | {name: dict(self.files[name]) for name in good}
        self.loaded_inodes |= {name: self.inodes[name] for name in good}
        return sorted(self.files.keys() - good), sorted(gone - leaving)

    def _is_renamed(self, old, new):
        return self.starred and self.loaded_inodes[old] == self.inodes[new]


class Events:
    """Does the same to the folder and to the model. No two files in it ever share a key."""

    def __init__(self, inbox, model, rng):
        self.inbox, self.model, self.rng, self.clock = inbox, model, rng, 0

    def write(self, name, rows=None):
        files = self.model.files
        others = [r for n, r in files.items() if n != name and isinstance(r, dict)]
        free = [key for key in range(14) if not any(key in r for r in others)]
        if rows is None:
            keys = self.rng.sample(free, self.rng.randint(1, 2))
            rows = {key: self.rng.randrange(3) for key in keys}
        files[name] = rows
        lines = FAULTS[rows] if isinstance(rows, str) else [f"{k},{n}" for k, n in rows.items()]
        self.inbox.put(f"{name}.csv", *lines)
        self.touch(name)

    def spoil(self, name):
        self.write(name, self.rng.choice(sorted(FAULTS)))

    def touch(self, name):
        if name in self.model.files:
            self.clock = self.model.inodes[name] = self.clock + 1
            os.utime(self.inbox.path / f"{name}.csv", (self.clock, self.clock))

    def edit_in_secret(self, name):
        """Keep the size and the time."""
        if isinstance(rows := self.model.files.get(name), dict):
            path = self.inbox.path / f"{name}.csv"
            before = path.stat()
            self.write(name, {key: (n + 1) % 3 for key, n in rows.items()})
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def swap(self, name):
        other, files = self.rng.choice(NAMES), self.model.files
        if name in files and other in files:
            mine, theirs = files[name], files[other]
            self.write(name, theirs)
            self.write(other, mine)

    def rename(self, name):
        new, model = self.rng.choice(NAMES), self.model
        if name in model.files and new != name:
            self.inbox.rename(f"{name}.csv", f"{new}.csv")
            model.files[new], model.inodes[new] = model.files.pop(name), model.inodes[name]

    def remove(self, name):
        if self.model.files.pop(name, None):
            self.inbox.remove(f"{name}.csv")

    def copy_folder(self, _):
        os.rename(self.inbox.path, old := self.inbox.path.with_name("old"))
        shutil.copytree(old, self.inbox.path)
        shutil.rmtree(old)

    def one(self):
        events = [self.write] * 4 + [self.spoil, self.touch, self.edit_in_secret, self.swap]
        events += [self.rename, self.remove, self.copy_folder]
        self.rng.choice(events)(self.rng.choice(NAMES))


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_the_table_follows_the_model(inbox, seed):
    rng, starred, deletes = random.Random(seed), seed % 2, seed // 2 % 2
    options = {"on_missing": "delete" if deletes else "keep"}
    column = "file" if starred else "site"
    columns = {column: "text", "id": "integer", "n": "integer"}
    inbox.declare("*.csv" if starred else "{site}.csv", options, columns=columns, checks="n >= 0")
    model = Model(starred, deletes)
    events = Events(inbox, model, rng)
    for _ in range(8):
        for _ in range(rng.randint(1, 4)):
            events.one()
        before, version = dict(model.table), inbox.store.version
        files = inbox.load(raise_errors=False)
        bad, gone = model.refresh()
        assert [name[0] for name in files.set_aside] == bad
        assert [name[0] for name in files.gone] == gone
        assert [(name[0], key, n) for name, key, n in inbox.rows()] == sorted(
            (name, key, n) for name, rows in model.table.items() for key, n in rows.items()
        )
        assert inbox.store.version == version + (model.table != before)
    inbox.store.check()
