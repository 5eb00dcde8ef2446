"""A pool of connections to a PostgreSQL store."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from tablewright.engines.base import Engine, Session
from tablewright.engines.heads import Versions
from tablewright.engines.location import Location
from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.engines.postgres.locks import QUEUE_SECONDS
from tablewright.engines.postgres.session import PostgresSession
from tablewright.engines.postgres.wipe import wipe


class PostgresEngine(Engine):
    dialect = POSTGRES
    beyond_wipe = (
        "PostgreSQL's write-ahead log, replicas and subscribers",
        "rows that pipelines staged on other hosts or as other users, in their ~/.tablewright",
    )

    def __init__(self, location: Location, lock_timeout: float, *, is_store: bool) -> None:
        self.location = location
        self._lock_timeout = lock_timeout
        self._is_store = is_store
        self._idle: dict[int, list[PostgresSession]] = {}

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[Session]:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            session = idle.pop()
        except IndexError:
            session = PostgresSession(self.location, self._lock_timeout, is_store=self._is_store)
        try:
            yield session
        finally:
            if session.is_idle:
                idle.append(session)
            else:
                session.connection.close()

    def cache_heads(self, heads: Callable[[], Versions] | None) -> None:
        """Nothing is cached, since other hosts write too."""

    def wipe_deleted(self) -> tuple[str, ...]:
        session = PostgresSession(self.location, min(self._lock_timeout, QUEUE_SECONDS))
        with closing(session.connection):
            return (*self.beyond_wipe, *wipe(session, self._lock_timeout))

    def close(self) -> None:
        for session in self._idle.pop(os.getpid(), ()):
            session.connection.close()

    def __del__(self) -> None:
        self.close()
