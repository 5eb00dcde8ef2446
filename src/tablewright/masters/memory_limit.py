"""Limits the engine's memory while a lift writes a wide table.

By default DuckDB fills most of the machine's memory, and each of its threads gathers a whole row
group: 0.7 GiB at 750 columns. Its settings last only while the file is open, so every
transaction sets them anew.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tablewright.engines.base import Limits
from tablewright.engines.rows import Rows
from tablewright.errors import StoreError
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

LEAST_BYTES = 1_100 * 2**20
_ROW_GROUP_ROWS = 122_880
_HEADROOM = 1.35


class LimitedDatabase:
    """Opens snapshots and transactions like `Database`, with one thread and limited memory."""

    def __init__(self, db: Database, row_bytes: int) -> None:
        self._db, self.dialect = db, db.dialect
        self._limit = max(LEAST_BYTES, int(_HEADROOM * _ROW_GROUP_ROWS * row_bytes))
        self._before: Limits | None = None

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        with self._db.read(before_write=True) as snap:
            self._apply_limits(snap)
            yield snap

    @contextmanager
    def write(self, message: str | None = None, rows: Sequence[Rows] = ()) -> Iterator[Transaction]:
        with self._db.write(message=message, rows=rows) as tx:
            self._apply_limits(tx)
            yield tx

    def close(self) -> None:
        """Restore the engine's own limits."""
        if self._before is not None:
            # A store that cannot be opened any more has no settings left to restore.
            with suppress(StoreError), self._db.read(before_write=True) as snap:
                snap.session.set_limits(self._before)

    def _apply_limits(self, snap: Snapshot) -> None:
        self._before = self._before or snap.session.limits()
        if self._before is not None:
            snap.session.set_limits(Limits(1, min(self._limit, self._before.memory)))
