"""Counts the corrections of a parent master that a child's build does not include."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from tablewright.corrections.base import base_of, is_enabled
from tablewright.corrections.log import CorrectionLog
from tablewright.corrections.overlay import resolve_in
from tablewright.kinds.master import PARITY_KIND, PARITY_SUFFIX
from tablewright.masters import records
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable


@dataclass(frozen=True)
class Behind:
    child: str
    parent: str
    parent_release: str | None
    corrections: int


def corrections_behind(snap: Snapshot) -> list[Behind]:
    """Return one entry for each lifted master whose parent takes corrections in this store."""
    found = []
    for table in snap.tables():
        if table.kind != PARITY_KIND:
            continue
        child = table.name.removesuffix(PARITY_SUFFIX)
        last = records.lifts(snap, child)[-1]
        parent = last["parent"] and snap.find(last["parent"])
        if parent and is_enabled(snap, parent):
            count = _unseen(parent, _version_read(snap, parent, last))
            found.append(Behind(child, parent.name, last["parent_release"], count))
    return found


def _version_read(snap: Snapshot, parent: StoredTable, child: records.LiftRecord) -> int | None:
    """Return the parent's version after the lift of the build that the child read, or None."""
    base = base_of(snap, parent)
    versions = [
        lift["version"]
        for lift in records.lifts(snap, parent.name)
        if PurePosixPath(lift["file"]).stem.lower() == child["parent_release"]
        and lift["built_at"] <= child["built_at"]
        and base.readable(lift["version"])
    ]
    return versions[-1] if versions else None


def _unseen(parent: StoredTable, version: int | None) -> int:
    """Count the applied corrections that the base lacked at `version`, or lacks now if None."""
    base, active = base_of(parent.snapshot, parent), CorrectionLog(parent).in_force()
    stale = {
        n: why for part in resolve_in(base, active) for n, why in part.resolution.stale.items()
    }
    then = base.layout_at(version)
    if not set(base.key_columns) <= set(then.columns):
        version, then = None, base.layout
    # A baked correction is stale exactly when the base lacks its value, so treat all as baked.
    as_baked = [
        replace(c, baked=True, has_variable=c.variable is None or c.variable in then.types)
        for c in active
        if stale.get(c.id, "already_applied") == "already_applied"
    ]
    return sum(len(part.resolution.stale) for part in resolve_in(base, as_baked, (), version))
