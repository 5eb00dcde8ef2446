"""The catalog's tables: the commit log, small JSON entries, and notes for larger texts."""

import json
import os
from collections.abc import Iterable, Mapping

from tablewright.engines.base import Session
from tablewright.engines.location import CATALOG_SCHEMA
from tablewright.errors import StoreError

FORMAT = 2
COMMITS = f"{CATALOG_SCHEMA}.commits"
ENTRIES = f"{CATALOG_SCHEMA}.entries"
NOTES = f"{CATALOG_SCHEMA}.notes"
COLUMNS = {
    COMMITS: {"version": "bigint", "time": "timestamptz"}
    | dict.fromkeys(("author", "message", "run", "token", "detail"), "text"),
    ENTRIES: {"key": "text", "value": "text"},
    NOTES: {"space": "text", "key": "text", "value": "text"},
}
# Entries under this prefix describe one database's physical state, and are not copied.
LOCAL = "local/"


def new_id() -> str:
    return os.urandom(12).hex()


def exists(session: Session) -> bool:
    return session.has_table(CATALOG_SCHEMA, "entries")


def create(session: Session) -> None:
    session.lock_creation()
    if exists(session):
        return
    session.execute(f"create schema if not exists {CATALOG_SCHEMA}")
    for name, columns in COLUMNS.items():
        create_relation(session, name, columns)
    if session.needs_indexes:
        session.execute(
            f"alter table {COMMITS} add primary key (version);"
            f"create unique index on {COMMITS} (token); create index on {COMMITS} (time);"
            f"alter table {ENTRIES} add primary key (key); create index on {NOTES} (space)"
        )
    state = {"format": FORMAT, "id": new_id(), "version": 0, "time": None, "next_table": 1}
    write_entries(session, {"store": json.dumps(state)})


def create_relation(session: Session, relation: str, columns: Mapping[str, str]) -> None:
    dialect = session.dialect
    listed = ", ".join(f"{dialect.quote(n)} {dialect.type(t)}" for n, t in columns.items())
    session.execute(f"create table {relation} ({listed})")
    session.prepare_table(relation)


def lock_for_reading(session: Session) -> None:
    """Call before the first query: to an older snapshot, a rewritten table may look empty."""
    session.lock(ENTRIES, "read")


def lock_for_commit(session: Session) -> None:
    """Wait until this transaction is the only one that can commit."""
    session.lock(COMMITS, "write")


def lock_out_readers(session: Session, relations: Iterable[str]) -> None:
    """Wait for readers to finish, and block new ones, before relations are altered or dropped."""
    session.lock_alone([ENTRIES, *relations])


def read_entries(session: Session, known: Mapping[str, str], where: str) -> Mapping[str, str]:
    """Return all entries. Every write changes the `store` entry; if it has not, reuse `known`."""
    if (
        known
        and session.value(f"select value from {ENTRIES} where key = 'store'") == known["store"]
    ):
        return known
    entries: dict[str, str] = dict(session.fetch(f"select key, value from {ENTRIES}"))
    found = json.loads(entries["store"])["format"]
    if found > FORMAT:
        raise StoreError(
            f"{where} has store format {found}, and this Tablewright knows formats up to "
            f"{FORMAT}. Upgrade Tablewright; the store was not changed."
        )
    return entries


def write_entries(session: Session, entries: Mapping[str, str | None]) -> None:
    _upsert(session, ENTRIES, "", "", entries)


def write_notes(session: Session, space: str, notes: Mapping[str, str | None]) -> None:
    literal = session.dialect.literal(space)
    _upsert(session, NOTES, f"space = {literal} and ", f"{literal}, ", notes)


def _upsert(
    session: Session, table: str, within: str, leading: str, values: Mapping[str, str | None]
) -> None:
    if not values:
        return
    kept = {key: value for key, value in values.items() if value is not None}
    keys = ", ".join(map(session.dialect.literal, values))
    session.execute(f"delete from {table} where {within}key in ({keys})")
    texts = session.dialect.type("text[]")
    if kept:
        session.execute(
            f"insert into {table} "
            f"select {leading}unnest(cast($1 as {texts})), unnest(cast($2 as {texts}))",
            [list(kept), list(kept.values())],
        )
