"""Keeps a file equal to a table.

An entry claims the path before the first write, and afterwards has the hash of what was written.
So a kill between the two can only cause one more write.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tablewright.api.reader import TableReader
from tablewright.declarations.folder import FileSink
from tablewright.declarations.names import fold
from tablewright.engines.results import spooled
from tablewright.errors import Conflict, Error, RefreshError
from tablewright.refresh.report import SinkWrite, StageRefresh
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable

if TYPE_CHECKING:
    from tablewright.api.store import Store

_PREFIX = "file sink/"


def publish(store: Store, name: str, sink: FileSink, label: str) -> StageRefresh:
    """Bring the file up to date. `label` names it in the report."""
    db, key = store.database, _PREFIX + fold(name)
    path = Path(os.path.realpath((store.root or Path.cwd()) / sink.path))
    with db.read() as snap:
        table, entry = snap.find(name), snap.entry(key) or {}
        if table is None or not (table.head.version or table.kind == "derived"):
            return StageRefresh(label, reason=f"{name} has not been written yet")
        state, head = _state(table), table.head
    found = _hash(path)
    mount = next(filter(os.path.ismount, path.parents), path.anchor)
    place = {"declared": sink.path, "path": str(path), "mount": str(mount)}
    is_claimed = entry.get("path") == str(path)
    is_intact = found is not None and found == entry.get("hash")
    if found and not (is_claimed or is_intact or sink.overwrite):
        raise RefreshError(
            f"{sink.path} was not written by {name} in this store, and is left as it is. Choose "
            "another path, remove the file, or give tw.file overwrite=True to replace it."
        )
    if is_claimed and not found and Path(mount) in Path(entry["mount"]).parents:
        raise RefreshError(
            f"{sink.path} was on a drive at {entry['mount']}, which is not mounted now. Mount it, "
            "or make an empty file at that path to have the sink written there."
        )
    if not is_claimed:
        entry = _claim(db, key, entry, entry | place)
    options = json.loads(json.dumps(sink.options))
    if is_intact and (entry["state"], entry["options"]) == (state, options):
        return StageRefresh(label, write=SinkWrite("skipped", head.version))
    rows = _write(db, name, entry, entry | place | {"state": state, "options": options})
    write = SinkWrite("replace" if found else "created", head.version, rows)
    return StageRefresh(label, strategy="full", write=write)


def sink_paths(snap: Snapshot, root: Path) -> list[Path]:
    """The files that the store's sinks write, also if the project has moved since."""
    entries = snap.entries(_PREFIX).values()
    return [Path(os.path.realpath(root / entry["declared"])) for entry in entries]


def current_sinks(snap: Snapshot) -> list[str]:
    """The tables whose sinks were written after their latest change."""
    return [table.name for table, entry in _written(snap) if entry["state"] == _state(table)]


def rewrite_sinks(db: Database, were_current: Collection[str]) -> Iterator[str]:
    """After a purge, write the sinks of the tables that it reached. Describe any that is left.

    Without its declaration, only a file that equalled its table is known to be a sink still.
    """
    with db.read() as snap:
        stale = [(t.name, e, _state(t)) for t, e in _written(snap) if e["state"][0] != t.epoch]
    for name, entry, state in stale:
        try:
            if name in were_current and _hash(Path(entry["path"])) == entry["hash"]:
                _write(db, name, entry, entry | {"state": state})
            else:
                yield f"the sink {entry['declared']}, until its next refresh"
        except Error as error:
            yield f"the sink {entry['declared']}, until its next refresh: {error}".rstrip(".")


def _written(snap: Snapshot) -> Iterator[tuple[StoredTable, dict[str, Any]]]:
    for key, entry in snap.entries(_PREFIX).items():
        if "state" in entry and (table := snap.find(key.removeprefix(_PREFIX))):
            yield table, entry


def _claim(
    db: Database, key: str, before: Mapping[str, Any], entry: dict[str, Any]
) -> dict[str, Any]:
    with db.write() as tx:
        if (tx.entry(key) or {}) != before:
            raise Conflict(f"Another refresh keeps writing {entry['declared']}.")
        for other, theirs in tx.entries(_PREFIX).items():
            if theirs["path"] == entry["path"]:
                tx.set_entry(other, None)
        tx.set_entry(key, entry)
    return entry


def _write(db: Database, name: str, before: Mapping[str, Any], entry: dict[str, Any]) -> int:
    """Export the table. The entry's state was read before, so it is never ahead of the file."""
    from tablewright.formats.export import export_rows

    key, path = _PREFIX + fold(name), Path(entry["path"])
    with db.read() as snap:
        batches = spooled(TableReader(db, name)._sorted(snap, None, None, None, None))
    rows = export_rows(batches, path, **entry["options"])
    hashed = _hash(path)
    with db.write() as tx:
        # Of two writers, it is not known whose file was the last to be swapped in.
        is_alone = tx.entry(key) == before
        tx.set_entry(key, entry | {"hash": hashed if is_alone else None})
    if not is_alone:
        raise Conflict(f"Another refresh keeps writing {entry['declared']}.")
    return rows


def _state(table: StoredTable) -> list[object]:
    return [table.epoch, table.head.version, table.head.commit, table.snapshot.tz]


def _hash(path: Path) -> str | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise RefreshError(f"Cannot read {path}: {error.strerror}.") from None
