"""Waits for tables that other clients are reading, without stalling the rest of the store.

Everyone who wants a table queues behind a request for its exclusive lock. So we queue only
briefly, and then watch the transactions that are in the way until they end.
"""

import time
from collections.abc import Callable, Sequence

from tablewright.engines.base import Session, TableInUse
from tablewright.errors import LockError

# Longer than the default deadlock_timeout, after which autovacuum gives up its lock.
QUEUE_SECONDS = 2
POLL_SECONDS = 0.05

_HOLDERS = (
    "select virtualtransaction, pid, relation::regclass::text from pg_locks "
    "where granted and pid is distinct from pg_backend_pid() "
    "and database = (select oid from pg_database where datname = current_database()) "
    "and relation = any(cast(cast($1 as text[]) as regclass[])) "
    "order by starts_with(relation::regclass::text, '_t')"  # a view's name says the most
)
_PROGRESS = (
    "select exists (select from pg_locks where virtualtransaction = any($1)), "
    "exists (select from pg_locks where not granted "
    "and pg_backend_pid() = any(pg_blocking_pids(pid)))"
)


def when_free(
    session: Session, tables: Sequence[str], attempt: Callable[[], object], timeout: float
) -> None:
    """Repeat `attempt`, which needs the tables for itself, while it raises `LockError`."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            attempt()
            return
        except LockError:
            holders = session.fetch(_HOLDERS, [list(tables)])
            if not holders and time.monotonic() >= deadline:
                raise
        if holders:
            _, process, table = holders[0]
            in_use = TableInUse(
                f"{table} cannot be changed while an open transaction of another connection "
                f"(PID {process}) has read it. End that transaction, and repeat the work.",
                [transaction for transaction, _, _ in holders],
            )
            wait_for_holders(session, in_use, deadline)


def wait_for_holders(session: Session, in_use: TableInUse, deadline: float) -> None:
    """Raise `in_use` at the deadline, or as soon as this session's locks keep someone waiting."""
    while time.monotonic() < deadline:
        [(is_held, is_in_the_way)] = session.fetch(_PROGRESS, [in_use.holders])
        if not is_held:
            return
        if is_in_the_way:
            break
        time.sleep(POLL_SECONDS)
    raise in_use
