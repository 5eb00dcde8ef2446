"""`skip_unchanged`: stores each plan's fingerprint with its commit, for the next run to compare."""

from collections.abc import Sequence

from tablewright.declarations.names import unused_name
from tablewright.declarations.publishing import TableTarget
from tablewright.pipelines.digests import digest
from tablewright.pipelines.publish.scopes import Scopes
from tablewright.storage.reads import changes_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


class Fingerprints:
    """A note in the store for each table and scope (or each plan, for `upsert` and `insert`).

    An entry records the table's version when the notes were last valid. Any later write, by
    anyone, invalidates the notes of the scopes that it touched.
    """

    def __init__(self, pipeline: str, scopes: Scopes) -> None:
        self._scopes = scopes
        self._spaces = [
            f"unchanged/{digest([pipeline, target.name, target.mode, target.scope])}"
            for target in scopes.targets
        ]
        self._notes: dict[int, list[str]] = {}
        self._pending: dict[int, list[str]] = {}

    def load(self, snap: Snapshot) -> None:
        positions = range(len(self._scopes.plans))
        columns = []
        for target, space in zip(self._scopes.targets, self._spaces, strict=True):
            if (table := snap.find(target.name)) is None:
                return
            notes = snap.notes(space)
            for key in _stale_keys(snap, table, target, space):
                notes.pop(key, None)
            columns.append([notes.get(key, "") for key in self._keys(target, table, positions)])
        self._notes = {
            position: list(notes)
            for position, notes in enumerate(zip(*columns, strict=True))
            if all(notes)
        }

    def last_fingerprint(self, position: int) -> str | None:
        found = {note[:-1] for note in self._notes.get(position, ())}
        return found.pop() if len(found) == 1 else None

    def had_rows(self, position: int) -> list[bool]:
        return [note.endswith("+") for note in self._notes[position]]

    def set_pending(self, position: int, fingerprint: str | None, counts: Sequence[int]) -> None:
        """Hold a plan's new fingerprint until its commit."""
        if fingerprint:
            self._pending[position] = [fingerprint + ("+" if count else "-") for count in counts]

    def forget_overwritten(self, tx: Transaction) -> None:
        for target, space in zip(self._scopes.targets, self._spaces, strict=True):
            table = tx.find(target.name)
            keys = tx.notes(space) if table is None else _stale_keys(tx, table, target, space)
            if keys:
                tx.set_notes(space, dict.fromkeys(keys))

    def record(self, tx: Transaction, positions: Sequence[int]) -> None:
        for at, (target, space) in enumerate(zip(self._scopes.targets, self._spaces, strict=True)):
            if (table := tx.find(target.name)) is None:
                continue
            # A plan staged by an earlier run, or one without a fingerprint, clears its note.
            notes = (self._pending[p][at] if p in self._pending else None for p in positions)
            keys = self._keys(target, table, positions)
            tx.set_notes(space, dict(zip(keys, notes, strict=True)))
            tx.set_entry(space, [*_identity(table), table.head.version])

    def _keys(self, target: TableTarget, table: StoredTable, positions: Sequence[int]) -> list[str]:
        if target.mode == "replace":
            return [digest(scope) for scope in self._scopes.values(target, positions, table.types)]
        keys = self._scopes.keys("skip_unchanged=True")
        return [keys[position] for position in positions]


def _identity(table: StoredTable) -> list[int]:
    return [table.id, table.epoch, table.layout.since]


def _stale_keys(snap: Snapshot, table: StoredTable, target: TableTarget, space: str) -> list[str]:
    *identity, seen = snap.entry(space) or [-1]
    # Inserting the same rows again would double them, whatever others have written.
    if target.mode == "insert" and identity[:1] == [table.id]:
        return []
    if identity == _identity(table) and seen == table.head.version:
        return []
    if identity != _identity(table) or not target.scope or not table.readable(seen):
        return list(snap.notes(space))
    types = {column.name: column.type for column in table.select(target.scope)}
    changes = changes_sql(table, snap.dialect, seen, columns=types, sign=unused_name("n", types))
    names = ", ".join(map(snap.dialect.quote, types))
    touched = snap.session.arrow(f"select distinct {names} from ({changes}) q", columns=types)
    return [digest(scope) for scope in zip(*touched.to_pydict().values(), strict=True)]
