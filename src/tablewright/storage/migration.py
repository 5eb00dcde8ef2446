"""Upgrades a store of format 1, as part of the first transaction that writes to it.

That transaction holds the commit lock, so one process upgrades, and a failure undoes every step.
"""

import dataclasses
import json
import logging
from collections.abc import Callable, Mapping

from tablewright.engines.base import Session
from tablewright.storage import catalog
from tablewright.storage.labels import keep_from_the_start
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

_UPGRADED = (
    f"upgraded from store format 1 to {catalog.FORMAT}, which gives the store and each commit an "
    "id. No rows changed. Tablewright 0.1 can no longer open it"
)


def readable_entries(session: Session, entries: Mapping[str, str]) -> Mapping[str, str]:
    """Add to the entries of a format 1 store what readers expect, without writing anything."""
    if json.loads(entries["store"])["format"] == catalog.FORMAT:
        return entries
    ids = _ids(Snapshot(session, entries))
    return {**entries, **{key: json.dumps(value) for key, value in ids.items()}}


def upgrade(tx: Transaction) -> bool:
    """Bring the store to the present format, and return whether there was anything to do."""
    if tx.entry("store")["format"] == catalog.FORMAT:
        return False
    for step in _STEPS:
        step(tx)
    tx.set_entry("store", tx.entry("store") | {"format": catalog.FORMAT})
    tx.remarks.append(_UPGRADED)
    return True


def announce_upgrade(store: str) -> None:
    logging.getLogger("tablewright").warning("%s was %s.", store, _UPGRADED)


def _ids(snap: Snapshot) -> dict[str, object]:
    """The entries that hold ids. These come from the log, so every copy of a store agrees."""
    heads = {key: snap.head(int(key.split("/")[1])) for key in snap.entries("head/")}
    ids = snap.commit_ids({1, *(head.version for head in heads.values())})
    found: dict[str, object] = {
        key: head._replace(commit=ids.get(head.version, "")) for key, head in heads.items()
    }
    return found | {"store": snap.entry("store") | {"id": ids.get(1, "0")}}


def _store_ids(tx: Transaction) -> None:
    for key, value in _ids(tx).items():
        tx.set_entry(key, value)
    if not tx.version:  # with no commit, nothing tells it from another empty store
        tx.set_entry("store", tx.entry("store") | {"id": catalog.new_id()})


def _version_comments(tx: Transaction) -> None:
    """A master's comments came from its last build, and give way to those of the next."""
    masters = {t.name.removesuffix("_parity") for t in tx.tables() if t.kind == "parity"}
    for table in tx.tables():
        keep_from_the_start(tx, table, as_loaded=table.name in masters)
        if table.name in masters:
            tx.save(dataclasses.replace(table, options=table.options | {"comments": {}}))


_STEPS: list[Callable[[Transaction], None]] = [_store_ids, _version_comments]
