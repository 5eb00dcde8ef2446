"""The bar on forgotten people: keyed hashes of their ids, and the SQL that finds their rows.

An entry holds the key and the barred columns, so that a store with no bar runs no statement for
it. The hashes are notes.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tablewright.storage.catalog import NOTES
from tablewright.storage.person import Person, spelling_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import Column, StoredTable, equal_keys, physical_names
from tablewright.storage.transaction import Transaction

FORGOTTEN = "forgotten"
_UNBARRED = "unbarred"


class Barred(NamedTuple):
    """The folded names of the columns that a bar tests, and the id of its table or 0 for all."""

    columns: tuple[str, ...]
    table: int = 0


def bars(snap: Snapshot) -> list[Barred]:
    listed = (snap.entry(FORGOTTEN) or {}).get("bars", ())
    return [Barred(tuple(columns), table) for columns, table in listed]


def bar(tx: Transaction, person: Person, misfiled: Mapping[Barred, Iterable[str]]) -> bool:
    """Keep a person out of later writes, and return whether that is new.

    `misfiled` has the spellings of other ids under which single tables receive their rows.
    """
    if FORGOTTEN not in tx.raw_entries:
        tx.set_entry(FORGOTTEN, {"key": os.urandom(32).hex()})
    owner, stored, notes = _owner(tx, person), tx.notes(FORGOTTEN), {}
    for barred, spellings in {Barred(person.columns): person.spellings(), **misfiled}.items():
        # Each person has notes of their own, since two may share a spelling.
        for digest in (_sha256(_salt(tx, barred) + spelling) for spelling in spellings):
            notes[json.dumps([owner, *barred, digest[:16]])] = digest
    tx.set_notes(FORGOTTEN, notes)
    _list_bars(tx, stored | notes)
    return not notes.keys() <= stored.keys()


def unbar(tx: Transaction, person: Person) -> bool:
    """Let a person in again. Return whether they were barred."""
    if FORGOTTEN not in tx.raw_entries:
        return False
    owner, stored = _owner(tx, person), tx.notes(FORGOTTEN)
    theirs = {key for key in stored if json.loads(key)[0] == owner}
    tx.set_notes(FORGOTTEN, dict.fromkeys(theirs))
    _list_bars(tx, stored.keys() - theirs)
    return bool(theirs)


def mark_unbarred(tx: Transaction, tables: Iterable[StoredTable]) -> None:
    marks = {str(table.id): tx.next_version for table in tables}
    tx.set_entry(_UNBARRED, (tx.entry(_UNBARRED) or {}) | marks)


def unbarred_at(table: StoredTable) -> int:
    """The last version at which a bar on the table was lifted, or 0."""
    return int((table.snapshot.entry(_UNBARRED) or {}).get(str(table.id), 0))


def bars_on(table: StoredTable) -> Iterator[tuple[tuple[Column, ...], str]]:
    """Yield the table's columns for each bar, and a predicate on the alias `t` for barred rows."""
    for barred in bars(table.snapshot):
        if barred.table in (0, table.id) and (columns := id_columns(table, barred.columns)):
            yield columns, is_barred(table.snapshot, barred, columns)


def is_barred(snap: Snapshot, barred: Barred, columns: Iterable[Column]) -> str:
    """A predicate on these columns of the alias `t`, which stand for the bar's."""
    spelling = f"'{_salt(snap, barred)}' || {spelling_sql(snap.dialect, columns)}"
    hashes = f"select value from {NOTES} where space = '{FORGOTTEN}'"
    return f"{snap.dialect.sha256(spelling)} in ({hashes})"


def leave_out(table: StoredTable, rows: str, weight: str = "1") -> tuple[str, int]:
    """Filter a query under physical names. Return it, and the sum of `weight` over those left out.

    Only tables that users write are filtered: any other follows what it is made from.
    """
    snap, count = table.snapshot, 0
    if FORGOTTEN not in snap.raw_entries or not _is_written(table):
        return rows, count
    for columns, test in bars_on(table):
        listed = physical_names(columns)
        # Hash once here, since a write reads its rows several times.
        found = snap.session.temp(
            f"select {listed}, sum({weight}) as n from ({rows}) t where {test} group by {listed}"
        )
        if found.count:
            count += int(snap.session.value(f"select sum(n) from {found.sql}"))
            theirs = f"select 1 from {found.sql} f where {equal_keys('f', 't', columns)}"
            rows = f"select * from ({rows}) t where not exists ({theirs})"
    return rows, count


def stored_as(table: StoredTable, name: str) -> list[Column]:
    """The last column to have this folded name, as stored before and after each change of type.

    It may have been renamed or dropped since.
    """
    from tablewright.storage.former_columns import history_of

    named = [layout.by_name[name] for layout in table.layouts if name in layout.by_name]
    ids = history_of(table, named[-1]).ids if named else ()
    return list({c.id: c for x in table.layouts for c in x.columns if c.id in ids}.values())


def id_columns(table: StoredTable, names: Sequence[str]) -> tuple[Column, ...]:
    """Today's columns for these names, or () if the table lacks one."""
    found = tuple(c for name in names for c in stored_as(table, name) if c in table.columns)
    return found if len(found) == len(names) else ()


def _is_written(table: StoredTable) -> bool:
    # The caller's copy of a corrected table may lack its options.
    corrected = table.snapshot.table(table.name).options.get("corrections")
    return table.kind == "base" or (table.kind == "table" and not corrected)


def _list_bars(tx: Transaction, notes: Iterable[str]) -> None:
    found = {Barred(tuple(columns), table) for _, columns, table, _ in map(json.loads, notes)}
    tx.set_entry(FORGOTTEN, tx.entry(FORGOTTEN) | {"bars": sorted(found)} if found else None)


def _owner(snap: Snapshot, person: Person) -> str:
    return _sha256(_salt(snap, Barred(person.columns)) + person.spellings()[0])[:32]


def _salt(snap: Snapshot, barred: Barred) -> str:
    return _sha256(json.dumps([snap.entry(FORGOTTEN)["key"], *barred]))[:32]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
