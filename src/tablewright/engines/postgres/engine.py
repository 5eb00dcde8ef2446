"""A pool of connections to a PostgreSQL store."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tablewright.engines.base import Engine, Session
from tablewright.engines.heads import Versions
from tablewright.engines.location import Location
from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.engines.postgres.session import PostgresSession


class PostgresEngine(Engine):
    dialect = POSTGRES
    beyond_wipe = (
        "PostgreSQL's write-ahead log and replicas",
        "old pages that another open transaction can still see, until the next vacuum",
    )

    def __init__(self, location: Location, lock_timeout: float) -> None:
        self.location = location
        self._lock_timeout = lock_timeout
        self._idle: dict[int, list[PostgresSession]] = {}

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[Session]:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            session = idle.pop()
        except IndexError:
            session = PostgresSession(self.location, self._lock_timeout)
        try:
            yield session
        finally:
            if session.is_idle:
                idle.append(session)
            else:
                session.connection.close()

    def cache_heads(self, heads: Callable[[], Versions] | None) -> None:
        """Nothing is cached, since other hosts write too."""

    def wipe_deleted(self, tables: Sequence[str]) -> None:
        with self.hold(write=True) as session:
            for table in (*tables, "pg_catalog.pg_statistic"):
                session.execute(f"vacuum full {table}")

    def close(self) -> None:
        for session in self._idle.pop(os.getpid(), ()):
            session.connection.close()

    def __del__(self) -> None:
        self.close()
