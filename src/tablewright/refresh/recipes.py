"""What each derived table was made from at a release, so that a purge can make it again.

A recipe holds the user's own definition, never a plan, since the format of plans changes.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from tablewright.declarations.derived import Derived
from tablewright.storage.releases import releases
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

# A table's id and a version. The version is None if the rows that were read were never committed.
TableAt = tuple[int, int | None]
_REMEMBERED = "recipes"


@dataclass(frozen=True)
class Recipe:
    """A definition, with the versions of the `inputs` that it read and the time `now` that it saw.

    `aside` has the quarantine of each input that has one. Without a `definition` the recipe is
    unknown, except that no input was read at a version before `since`.
    """

    definition: dict[str, Any] | None
    inputs: dict[str, TableAt] = field(default_factory=dict)
    aside: dict[str, TableAt] = field(default_factory=dict)
    now: str | None = None
    tz: str = "UTC"
    since: int = 0

    @cached_property
    def node(self) -> Derived:
        assert self.definition is not None
        return Derived.from_json(self.definition)

    @property
    def reads(self) -> list[TableAt]:
        return [*self.inputs.values(), *self.aside.values()]


def missing(snap: Snapshot) -> list[int]:
    """The versions of the releases whose recipes are not stored yet."""
    versions = {release["version"] for release in snap.entries("release/").values()}
    return sorted(versions.difference(snap.entry(_REMEMBERED) or ()))


def load(snap: Snapshot, version: int) -> dict[int, Recipe]:
    """The stored recipes of one version, by the id of their table."""
    found = {}
    for table, text in snap.notes(_space(version)).items():
        document = json.loads(text)
        for part in ("inputs", "aside"):
            document[part] = {name: tuple(at) for name, at in document[part].items()}
        found[int(table)] = Recipe(**document)
    return found


def save(tx: Transaction, version: int, recipes: dict[int, Recipe], *, complete: bool) -> None:
    tx.set_notes(_space(version), {str(t): json.dumps(asdict(r)) for t, r in recipes.items()})
    if complete:
        tx.set_entry(_REMEMBERED, [*(tx.entry(_REMEMBERED) or ()), version])


def releases_made_from(snap: Snapshot, table: int) -> Iterator[str]:
    """The names of the releases that have a derived table made from this table."""
    for release in releases(snap):
        pending, seen = list(load(snap, release.version).values()), {release.version}
        for recipe in pending:
            if any(source == table for source, _ in recipe.inputs.values()):
                yield release.name
                break
            for _, version in recipe.reads:
                if version is not None and version not in seen:
                    seen.add(version)
                    pending += load(snap, version).values()


def _space(version: int) -> str:
    return f"recipes/{version}"
