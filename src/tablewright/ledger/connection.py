"""The ledger's schema, and the interface of its two drivers: statements and locks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tablewright.errors import StoreError

# Format 2 notes a commit's id with each table version. It also reads those of format 1.
FORMAT = 2
LOCK_WAIT_SECONDS = 120

# Times are seconds since 1970. The same statements serve SQLite and PostgreSQL.
TABLES = {
    "ledger_marks": "key text primary key, value text not null",
    "ledger_pipelines": "name text primary key, state text not null",
    "ledger_ticks": "id {id}, command text not null, state text not null, host text not null, "
    "pid bigint not null, started double precision not null, ended double precision",
    "ledger_runs": "id {id}, tick bigint not null, pipeline text not null, "
    "slot bigint not null, cause text not null, token text, state text not null, "
    "reason text not null, started double precision not null, ended double precision, "
    "errors integer not null, warnings integer not null, messages integer not null, "
    "versions text, last_slot bigint, slots bigint",
    "ledger_details": "run {id}, document text not null",
}
_INDEXES = (
    "ledger_ticks_running on ledger_ticks (id) where state = 'running'",
    "ledger_runs_pipeline on ledger_runs (pipeline, id)",
    "ledger_runs_slot on ledger_runs (pipeline, slot)",
    "ledger_runs_running on ledger_runs (tick) where state = 'running'",
    "ledger_runs_unwell on ledger_runs (pipeline, id) "
    "where state in ('failed', 'crashed', 'blocked')",
)


class Connection(ABC):
    """One thread's connection to a ledger. Placeholders are `?`."""

    id_type: str
    format = FORMAT

    @abstractmethod
    def execute(self, sql: str, params: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """Run a statement and return its rows."""

    @abstractmethod
    def insert_many(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Add whole rows."""

    @abstractmethod
    def has_tables(self) -> bool:
        """Return whether a ledger has been created here."""

    @abstractmethod
    def begin(self, *, write: bool, durable: bool) -> None:
        """Start a transaction. With `write`, wait for the ledger's single write lock."""

    @abstractmethod
    def lock_tick(self, tick: int) -> None:
        """Take a tick's lock, which is freed when this connection closes or its process dies."""

    @abstractmethod
    def is_tick_locked(self, tick: int) -> bool:
        """Return whether a tick is alive. Unlike a process id, its lock cannot be reused."""

    @abstractmethod
    def remove_tick_lock(self, tick: int) -> None:
        """Remove whatever is left of a dead tick's lock."""

    def wipe_deleted(self) -> None:  # noqa: B027
        """Remove replaced text from the ledger's files, unless the store's own wipe covers them."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect, and free the tick's lock."""

    @contextmanager
    def transaction(self, *, write: bool = True, durable: bool = False) -> Iterator[None]:
        """Commit the block, or roll it back. Only a `durable` commit survives a power cut."""
        self.begin(write=write, durable=durable)
        try:
            yield
            self.execute("commit")
        except BaseException:
            self.roll_back()
            raise

    def roll_back(self) -> None:
        """Roll back the open transaction, if there is one."""
        with suppress(StoreError):
            self.execute("rollback")

    def create_tables(self) -> None:
        with self.transaction(durable=True):
            if self.has_tables():
                return
            for table, columns in TABLES.items():
                self.execute(f"create table {table} ({columns.format(id=self.id_type)})")
            for index in _INDEXES:
                self.execute(f"create index {index}")
            self.execute("insert into ledger_marks values ('format', ?)", [str(FORMAT)])

    def check_format(self) -> None:
        [(found,)] = self.execute("select value from ledger_marks where key = 'format'")
        self.format = int(found)
        if self.format > FORMAT:
            raise StoreError(
                f"The run ledger has format {found}, and this Tablewright knows up to {FORMAT}. "
                "Upgrade Tablewright; the ledger was not touched."
            )
