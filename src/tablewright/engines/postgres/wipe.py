"""Removes deleted rows from the files of a PostgreSQL store, and from the planner's statistics."""

import time
from functools import partial

from tablewright.engines.base import RIGHTS_ADVICE
from tablewright.engines.postgres.locks import POLL_SECONDS, when_free
from tablewright.engines.postgres.ownership import IS_PRIVATE
from tablewright.engines.postgres.session import PostgresSession
from tablewright.errors import StoreError

_SNAPSHOT_WAIT_SECONDS = 10
_STATISTICS = "pg_catalog.pg_statistic"
_TABLES = (
    "select c.oid::regclass::text, pg_has_role(relowner, 'usage'), "
    "not exists (select from pg_attribute where attrelid = c.oid and attnum > 0 and attnotnull) "
    "from pg_class c join pg_namespace n on n.oid = relnamespace "
    f"where relkind = 'r' and {IS_PRIVATE}"
)
# Whatever may still see the state before transaction $1. Autovacuum, with no user, does not count.
_OLDER_SNAPSHOTS = (
    "select exists (select from ("
    "select backend_xmin from pg_stat_activity "
    "where usesysid is not null and (datname is null or datname = current_database()) "
    "union all select xmin from pg_replication_slots"
    ") s (oldest) where age(oldest) >= age(cast(cast($1 as text) as xid8)::xid))"
)
# The rewrite was skipped, or kept old samples for a logical replication slot.
_STATISTICS_REMAIN = (
    f"select pg_relation_filenode('{_STATISTICS}') = $1 "
    "or exists (select from pg_replication_slots where catalog_xmin is not null)"
)
_STILL_SEEN = (
    "old rows in PostgreSQL's files, which a transaction or standby that began before the purge "
    "could still see: repeat the purge once it has ended"
)
_SAMPLES = (
    "values that PostgreSQL's planner once sampled: have the database's owner run "
    "VACUUM FULL pg_statistic"
)


def wipe(session: PostgresSession, timeout: float) -> list[str]:
    """Rewrite every table, and return what was not reached. The session's lock waits are brief."""
    tables = []
    for table, is_ours, allows_nulls in session.fetch(_TABLES):
        # ANALYZE and VACUUM would only warn, and skip it.
        if not is_ours:
            raise StoreError(f"{table} belongs to another role. {RIGHTS_ADVICE}")
        when_free(session, [table], partial(_resample, session, table, allows_nulls), timeout)
        tables.append(table)
    missed = [] if _outlast_snapshots(session, timeout) else [_STILL_SEEN]
    for table in tables:
        _rewrite(session, table, timeout)
    if not session.owner.owns_database:
        session.execute("set role none")  # whoever connected may have more rights than the store
    before = session.value("select pg_relation_filenode($1)", [_STATISTICS])
    _rewrite(session, _STATISTICS, timeout)
    if session.value(_STATISTICS_REMAIN, [before]):
        missed.append(_SAMPLES)
    return missed


def _resample(session: PostgresSession, table: str, allows_nulls: bool) -> None:
    with session.transaction(write=True):
        # ANALYZE keeps an empty table's old statistics, so give it a row meanwhile.
        needs_row = allows_nulls and not session.fetch(f"select from {table} limit 1")
        row = needs_row and session.value(f"insert into {table} default values returning ctid")
        session.analyze({table: ()})
        if row:
            session.execute(f"delete from {table} where ctid = '{row}'")


def _outlast_snapshots(session: PostgresSession, timeout: float) -> bool:
    """Wait for older transactions to end, since VACUUM FULL copies the rows that they can see."""
    deadline = time.monotonic() + min(timeout, _SNAPSHOT_WAIT_SECONDS)
    marker = session.value("select pg_current_xact_id()::text")
    while session.value(_OLDER_SNAPSHOTS, [marker]):
        if time.monotonic() >= deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def _rewrite(session: PostgresSession, table: str, timeout: float) -> None:
    when_free(session, [table], partial(session.execute, f"vacuum full {table}"), timeout)
