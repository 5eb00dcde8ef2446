"""The bar on forgotten people: keyed hashes of their ids, and the SQL that finds their rows.

An entry holds the key and the barred columns, so that a store with no bar runs no statement for
it. The hashes are notes.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence

from tablewright.declarations.names import fold
from tablewright.storage.catalog import NOTES
from tablewright.storage.person import Person, spelling_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import Column, Layout, StoredTable, equal_keys, physical_names
from tablewright.storage.transaction import Transaction

FORGOTTEN = "forgotten"


def barred_columns(snap: Snapshot) -> list[tuple[str, ...]]:
    """Each set of column names by which someone was forgotten."""
    return [tuple(names) for names in (snap.entry(FORGOTTEN) or {}).get("columns", ())]


def bar(tx: Transaction, person: Person) -> bool:
    """Keep a person out of later writes. Return whether that is new."""
    entry = tx.entry(FORGOTTEN) or {"key": os.urandom(32).hex()}
    tx.set_entry(FORGOTTEN, entry | {"columns": sorted({*barred_columns(tx), person.columns})})
    notes = _notes(tx, person)
    is_new = not notes.keys() <= tx.notes(FORGOTTEN).keys()
    tx.set_notes(FORGOTTEN, notes)
    return is_new


def unbar(tx: Transaction, person: Person) -> bool:
    """Let a person in again. Return whether they were barred."""
    if person.columns not in barred_columns(tx):
        return False
    stored, theirs = tx.notes(FORGOTTEN).keys(), _notes(tx, person).keys()
    tx.set_notes(FORGOTTEN, dict.fromkeys(theirs))
    left = sorted({tuple(json.loads(key)[0]) for key in stored - theirs})
    tx.set_entry(FORGOTTEN, tx.entry(FORGOTTEN) | {"columns": left} if left else None)
    return bool(stored & theirs)


def bars_on(table: StoredTable) -> Iterator[tuple[tuple[Column, ...], str]]:
    """Yield the table's columns for each bar, and a predicate on the alias `t` for barred rows."""
    hashes = f"select value from {NOTES} where space = '{FORGOTTEN}'"
    for names in barred_columns(table.snapshot):
        if columns := id_columns(table, names)[-1]:
            yield columns, f"{_hash_sql(table, names, columns)} in ({hashes})"


def leave_out(table: StoredTable, rows: str, weight: str = "1") -> tuple[str, int]:
    """Filter a query under physical names. Return it, and the sum of `weight` over those left out.

    Only tables that users write are filtered: any other follows what it is made from.
    """
    snap, count = table.snapshot, 0
    if FORGOTTEN not in snap.raw_entries or not _is_written(table):
        return rows, count
    for columns, is_barred in bars_on(table):
        listed = physical_names(columns)
        # Hash once here, since a write reads its rows several times.
        found = snap.session.temp(
            f"select {listed}, sum({weight}) as n from ({rows}) t "
            f"where {is_barred} group by {listed}"
        )
        if found.count:
            count += int(snap.session.value(f"select sum(n) from {found.sql}"))
            theirs = f"select 1 from {found.sql} f where {equal_keys('f', 't', columns)}"
            rows = f"select * from ({rows}) t where not exists ({theirs})"
    return rows, count


def rows_of(table: StoredTable, person: Person, columns: Sequence[Column]) -> str:
    """A predicate on the alias `t` for one barred person. It holds hashes, and not the id."""
    hashes = ", ".join(f"'{digest}'" for digest in _notes(table.snapshot, person).values())
    return f"{_hash_sql(table, person.columns, columns)} in ({hashes})"


def id_columns(table: StoredTable, names: Sequence[str]) -> list[tuple[Column, ...]]:
    """For each of a table's layouts, the columns that hold an id, or () if any is missing.

    A column is followed through renames and changes of type, from the last layout with its name.
    """
    lineages = []
    for name in names:
        layouts = table.layouts
        last = max((at for at, x in enumerate(layouts) if name in x.by_name), default=None)
        if last is None:
            return [()] * len(layouts)
        earlier, later = _follow(name, layouts[last::-1]), _follow(name, layouts[last:])
        lineages.append(earlier[:0:-1] + later)
    found = zip(*lineages, strict=True)
    return [tuple(filter(None, columns)) if all(columns) else () for columns in found]


def _follow(name: str, layouts: Sequence[Layout]) -> list[Column | None]:
    known, found = layouts[0].by_name[name], []
    for layout in layouts:
        same = next((column for column in layout.columns if column.id == known.id), None)
        column = same or layout.by_name.get(fold(known.name)) or layout.by_name.get(name)
        found.append(column)
        known = column or known
    return found


def _is_written(table: StoredTable) -> bool:
    # The caller's copy of a corrected table may lack its options.
    corrected = table.snapshot.table(table.name).options.get("corrections")
    return table.kind == "base" or (table.kind == "table" and not corrected)


def _hash_sql(table: StoredTable, names: Sequence[str], columns: Iterable[Column]) -> str:
    dialect, types = table.snapshot.dialect, table.physical_types
    parts = [spelling_sql(dialect, f"t.{c.physical}", types[c.physical]) for c in columns]
    return dialect.sha256(" || ".join([f"'{_salt(table.snapshot, names)}'", *parts]))


def _notes(snap: Snapshot, person: Person) -> dict[str, str]:
    """The hash of each spelling, under a key of this person's own, since two may share one."""
    salt = _salt(snap, person.columns)
    hashes = [_sha256(salt + spelling) for spelling in person.spellings()]
    return {json.dumps([person.columns, hashes[0], at]): h for at, h in enumerate(hashes)}


def _salt(snap: Snapshot, names: Sequence[str]) -> str:
    return _sha256(json.dumps([snap.entry(FORGOTTEN)["key"], *names]))[:32]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
