"""`skip_unchanged`: stores each plan's fingerprint with its commit, for the next run to compare."""

from collections.abc import Mapping, Sequence
from functools import partial

from tablewright.api.notes import ScopeNotes
from tablewright.api.store import Store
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
            self._tables.append((target, ScopeNotes(store, space, target, digest)))
        positions = range(len(scopes.plans))
        found = [notes.read(partial(self._keys, t, positions)) for t, notes in self._tables]
        by_plan = enumerate(zip(*found, strict=False))
        self._notes = {position: notes for position, notes in by_plan if all(notes)}
        self._pending: dict[int, list[str]] = {}

    def last_fingerprint(self, position: int) -> str | None:
        found = {note[:-1] for note in self._notes.get(position, ())}
        return found.pop() if len(found) == 1 else None

    def had_rows(self, position: int) -> list[bool]:
        return [note.endswith("+") for note in self._notes[position]]

    def set_pending(self, position: int, fingerprint: str | None, counts: Sequence[int]) -> None:
        """Hold a plan's new fingerprint until its commit."""
        if fingerprint:
            self._pending[position] = [fingerprint + ("+" if count else "-") for count in counts]

    def forget_overwritten(self) -> None:
        for _, notes in self._tables:
            notes.forget_stale()

    def record(self, positions: Sequence[int]) -> None:
        for at, (target, notes) in enumerate(self._tables):
            # A plan staged by an earlier run, or one without a fingerprint, clears its note.
            new = [self._pending[p][at] if p in self._pending else None for p in positions]
            notes.write(partial(self._keys, target, positions), new)

    def _keys(
        self, target: TableTarget, positions: Sequence[int], types: Mapping[str, str]
    ) -> list[str]:
        if target.mode == "replace":
            return [digest(scope) for scope in self._scopes.values(target, positions, types)]
        keys = self._scopes.keys("skip_unchanged=True")
        return [keys[position] for position in positions]
