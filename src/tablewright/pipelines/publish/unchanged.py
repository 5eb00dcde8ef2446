"""`skip_unchanged`: stores each plan's fingerprint with its commit, for the next run to compare."""

from collections.abc import Mapping, Sequence
from functools import partial

from tablewright.api.notes import ScopeNotes
from tablewright.api.store import Store
from tablewright.declarations.names import vintage_tables
from tablewright.declarations.publishing import TableTarget
from tablewright.pipelines.digests import digest
from tablewright.pipelines.publish.scopes import Scopes


class Fingerprints:
    """A note in the store for each table and scope (or each plan, for `upsert` and `insert`)."""

    def __init__(self, store: Store, pipeline: str, scopes: Scopes) -> None:
        self._scopes = scopes
        self._tables: list[tuple[TableTarget, ScopeNotes]] = []
        for target in scopes.targets:
            space = f"unchanged/{digest([pipeline, target.name, target.mode, target.scope])}"
            watched = target
            if target.name in scopes.dates:
                # A write to an old vintage shows only in the archive.
                watched = target._replace(name=vintage_tables(target.name)[0], scope=())
            self._tables.append((target, ScopeNotes(store, space, watched, digest)))
        positions = range(len(scopes.plans))
        found = [notes.read(partial(self._keys, t, positions)) for t, notes in self._tables]
        by_plan = enumerate(zip(*found, strict=False))
        self._notes = {position: notes for position, notes in by_plan if all(notes)}
        self._pending: dict[int, list[str]] = {}

    def last_fingerprint(self, position: int) -> str | None:
        dates = self._dates(position)
        found = {note[:-1].removeprefix(dates) for note in self._notes.get(position, ())}
        return found.pop() if len(found) == 1 else None

    def had_rows(self, position: int) -> list[bool]:
        return [note.endswith("+") for note in self._notes[position]]

    def set_pending(self, position: int, fingerprint: str | None, counts: Sequence[int]) -> None:
        """Hold a plan's new fingerprint until its commit."""
        if fingerprint:
            dated = self._dates(position) + fingerprint
            self._pending[position] = [dated + ("+" if count else "-") for count in counts]

    def forget_overwritten(self) -> None:
        for _, notes in self._tables:
            notes.forget_stale()

    def record(self, positions: Sequence[int]) -> None:
        for at, (target, notes) in enumerate(self._tables):
            # A plan staged by an earlier run, or one without a fingerprint, clears its note.
            new = [self._pending[p][at] if p in self._pending else None for p in positions]
            notes.write(partial(self._keys, target, positions), new)

    def _dates(self, position: int) -> str:
        """The vintages that a plan writes. The same rows at another date are another vintage."""
        return "".join(f"{dates[position]} " for dates in self._scopes.dates.values())

    def _keys(
        self, target: TableTarget, positions: Sequence[int], types: Mapping[str, str]
    ) -> list[str]:
        scopes = self._scopes
        if target.mode != "replace":
            keys = scopes.keys("skip_unchanged=True")
            return [keys[position] for position in positions]
        values = scopes.values(target, positions, types)
        if target.name in scopes.dates:
            # A slot's date is left out, so that a scope has one note and not one for each day.
            dated = (
                scopes.arguments(p).get("as_of") and scopes.as_of(target, p) for p in positions
            )
            values = [(*scope, as_of) for scope, as_of in zip(values, dated, strict=True)]
        return list(map(digest, values))
