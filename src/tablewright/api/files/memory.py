"""What a table remembers of its source's files. It is saved in the same commit as their rows.

Each file has a note, so that snapshots do not read them. A name may be a person's id: notes go by
a keyed hash of it, and hold the name only while the table has rows that it gave values to.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from tablewright.declarations.file_pattern import AS_OF
from tablewright.declarations.names import fold
from tablewright.kinds.registry import kind_of
from tablewright.storage.catalog import new_id
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable, physical_names
from tablewright.storage.transaction import Transaction

Scope = Mapping[str, str]
"""The values that a file's name gives, by folded column, each as `value_text` spells it."""
ScopeKey = tuple[tuple[str, str], ...]


class FileRecord(NamedTuple):
    """One file: its `stamp` when it was last looked at, and what came of that.

    `content` is a hash of the bytes and the scope that were last loaded, and `reading` one of the
    options that they were read with. If it is set aside, `rules` has what the `error` rests on.
    """

    stamp: str = ""
    content: str = ""
    reading: str = ""
    name: str = ""
    scope: Scope = {}  # noqa: RUF012
    error: str = ""
    rules: str = ""

    def without_name(self) -> "FileRecord":
        return self._replace(name="", scope={})


class FileMemory:
    """A table's `records` by `key`, and the contents from which rows were `purged`."""

    def __init__(self, snap: Snapshot, table: str) -> None:
        self._space = _space(table)
        self._entry = snap.entry(self._space)
        self._salt = self._entry["salt"] if self._entry else new_id()
        notes = snap.notes(self._space) if self._entry else {}
        parsed = json.loads(f"[{','.join(notes.values())}]")
        self.records = dict(zip(notes, map(FileRecord._make, parsed), strict=True))
        has_purged = self._entry and self._entry["purged"]
        self.purged = set(snap.notes(f"purged {self._space}") if has_purged else ())

    def key(self, name: str) -> str:
        return hashlib.sha256(f"{self._salt}{name}".encode(errors="surrogatepass")).hexdigest()[:24]

    def is_current(self, snap: Snapshot) -> bool:
        """Whether nobody has saved since this was read."""
        return bool(snap.entry(self._space) == self._entry)

    def save(
        self, tx: Transaction, records: Mapping[str, FileRecord | None], purged: Iterable[str] = ()
    ) -> None:
        """Store records, None removing one. This object stays as it was read."""
        tx.set_notes(self._space, {key: r and json.dumps(r) for key, r in records.items()})
        tx.set_notes(f"purged {self._space}", added := dict.fromkeys(purged, ""))
        entry = {"salt": self._salt, "stamp": new_id(), "purged": bool(self.purged or added)}
        tx.set_entry(self._space, entry)


def forget_files(tx: Transaction, table: str) -> None:
    """Remove all that is remembered for a table that is dropped."""
    if tx.entry(_space(table)):
        for space in (_space(table), f"purged {_space(table)}"):
            tx.set_notes(space, dict.fromkeys(tx.notes(space)))
        tx.set_entry(_space(table), None)


@contextmanager
def erasing(tx: Transaction, table: StoredTable, *, barred: bool) -> Iterator[None]:
    """Wrap an erasure, to drop the names of the files that it empties.

    Unless the rows are `barred` from later writes, the files that had any are not read again.
    """
    if not tx.entry(_space(table.name)):
        yield
        return
    memory = FileMemory(tx, table.name)
    named = {key: record for key, record in memory.records.items() if record.name}
    scopes = [record.scope for record in named.values()]
    before = stored_rows(table, scopes, past=True)
    yield
    table = tx.table(table.name)
    erased, left = before - stored_rows(table, scopes, past=True), stored_rows(table, scopes)
    changed = {k: r.without_name() for k, r in named.items() if not left[scope_key(r.scope)]}
    purged = [r.content for r in named.values() if erased[scope_key(r.scope)] and not barred]
    memory.save(tx, changed, purged)


def stored_rows(
    table: StoredTable, scopes: Iterable[Scope], *, past: bool = False
) -> Counter[ScopeKey]:
    """Count the rows of each `scope_key`, in the table and in those that it owns."""
    counts: Counter[ScopeKey] = Counter()
    for names in {tuple(name for name, _ in scope_key(scope)) for scope in scopes}:
        for each in (table, *kind_of(table).owned_tables()):
            if not each.layout.by_name.keys() >= set(names):
                continue
            listed = physical_names(each.select(names))
            grouped = f", {listed} from {{}} group by {listed}" if names else " from {}"
            for relation in (each.current, each.past) if past else (each.current,):
                query = f"select count(*){grouped.replace('{}', relation)}"
                for count, *values in each.snapshot.session.fetch(query):
                    counts[tuple(zip(names, map(value_text, values), strict=True))] += count
    return counts


def scope_key(scope: Scope) -> ScopeKey:
    """A scope's columns and values, without the date of a vintage."""
    return tuple(sorted(item for item in scope.items() if item[0] != AS_OF))


def value_text(value: object) -> str:
    """One spelling for each value."""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    return str(value)


def _space(table: str) -> str:
    return f"files/{fold(table)}"
