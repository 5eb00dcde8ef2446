"""Notes about parts of a table, each valid until someone else writes to its part."""

from collections.abc import Callable, Mapping, Sequence

from tablewright.api.store import Store
from tablewright.declarations.names import unused_name
from tablewright.declarations.publishing import TableTarget
from tablewright.storage.forgotten import unbarred_at
from tablewright.storage.reads import changes_sql
from tablewright.storage.tables import StoredTable

# Takes the table's column types, and returns the keys of some notes.
Keys = Callable[[Mapping[str, str]], list[str]]


class ScopeNotes:
    """The notes of one namespace. An entry records the table's version when they were last valid.

    `key_of` gives a note's key for the values of the target's scope columns.
    """

    def __init__(
        self, store: Store, space: str, target: TableTarget, key_of: Callable[[object], str]
    ) -> None:
        self._db, self._space, self._target, self._key_of = store.database, space, target, key_of

    def read(self, keys: Keys) -> list[str]:
        """The notes, with "" for each that is missing or stale. Empty if there is no table."""
        with self._db.read(before_write=True) as snap:
            if (table := snap.find(self._target.name)) is None:
                return []
            notes = snap.notes(self._space) | dict.fromkeys(self._stale_keys(table), "")
            return [notes.get(key, "") for key in keys(table.types)]

    def forget_stale(self) -> None:
        with self._db.write() as tx:
            table = tx.find(self._target.name)
            if keys := tx.notes(self._space) if table is None else self._stale_keys(table):
                tx.set_notes(self._space, dict.fromkeys(keys))

    def write(self, keys: Keys, notes: Sequence[str | None]) -> None:
        """Store notes, None removing one, and mark all as valid. Call `forget_stale` first."""
        with self._db.write() as tx:
            if table := tx.find(self._target.name):
                tx.set_notes(self._space, dict(zip(keys(table.types), notes, strict=True)))
                tx.set_entry(self._space, [*_identity(table), table.head.version])

    def _stale_keys(self, table: StoredTable) -> list[str]:
        snap, space, target = table.snapshot, self._space, self._target
        *identity, seen = snap.entry(space) or [-1]
        # Keep the notes of inserts whatever others wrote, or rows would be inserted twice.
        if target.mode == "insert" and identity[:1] == [table.id]:
            return []
        if identity == _identity(table) and seen == table.head.version:
            return []
        # Once a bar is lifted, any plan may have rows that were left out.
        is_followed = table.readable(seen) and unbarred_at(table) <= seen
        if identity != _identity(table) or not target.scope or not is_followed:
            return list(snap.notes(space))
        types = {column.name: column.type for column in table.select(target.scope)}
        changes = changes_sql(
            table, snap.dialect, seen, columns=types, sign=unused_name("n", types)
        )
        names = ", ".join(map(snap.dialect.quote, types))
        touched = snap.session.arrow(f"select distinct {names} from ({changes}) q", columns=types)
        return [self._key_of(scope) for scope in zip(*touched.to_pydict().values(), strict=True)]


def _identity(table: StoredTable) -> list[int]:
    return [table.id, table.epoch, table.layout.since]
