"""A folder that files are delivered to, and a table that is loaded from it."""

import os

import tablewright as tw

COLUMNS = {"site": "text", "id": "integer", "n": "integer"}


class Inbox:
    def __init__(self, store, path):
        self.store, self.path = store, path
        path.mkdir()
        self.declare()

    def declare(self, pattern="{site}.csv", options=None, **keywords):
        source = tw.folder(self.path / pattern, **options or {})
        self.table = tw.Table("t", **{"columns": COLUMNS, "key": "id"} | keywords, source=source)
        return self

    def put(self, name, *rows, header="id,n"):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in (header, *rows)))
        return path

    def remove(self, name):
        os.remove(self.path / name)

    def rename(self, old, new):
        os.rename(self.path / old, self.path / new)

    def refresh(self, **options):
        return self.store.refresh(self.table, **options)["t"]

    def load(self, **options):
        return self.refresh(**options).files

    def rows(self, *columns, **options):
        rows = self.store.table("t").read(columns or None, **options).to_pylist()
        return sorted(tuple(row.values()) for row in rows)
