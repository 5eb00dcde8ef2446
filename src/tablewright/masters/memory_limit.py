"""Bounds DuckDB's memory while it writes a wide table.

Left alone it fills most of the machine's memory, and each of its threads gathers a whole row
group: 0.7 GiB at 750 columns. Its settings last only while the file is open, so every
transaction sets them anew.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tablewright.engines.rows import Rows
from tablewright.errors import StoreError
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

LEAST_BYTES = 1_100 * 2**20
_ROW_GROUP_ROWS = 122_880
_HEADROOM = 1.35


class FrugalDatabase:
    """Opens snapshots and transactions as `Database` does, until it is closed."""

    def __init__(self, db: Database, row_bytes: int) -> None:
        self._db, self.dialect = db, db.dialect
        self._limit = max(LEAST_BYTES, int(_HEADROOM * _ROW_GROUP_ROWS * row_bytes))
        self._before: tuple[int, int] | None = None

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        with self._db.read(before_write=True) as snap:
            self._restrain(snap)
            yield snap

    @contextmanager
    def write(self, message: str | None = None, rows: Sequence[Rows] = ()) -> Iterator[Transaction]:
        with self._db.write(message=message, rows=rows) as tx:
            self._restrain(tx)
            yield tx

    def close(self) -> None:
        """Give DuckDB its settings back."""
        if self._before is not None:
            # A store that cannot be opened any more has no settings left to restore.
            with suppress(StoreError), self._db.read(before_write=True) as snap:
                _apply(snap, *self._before)

    def _restrain(self, snap: Snapshot) -> None:
        if self.dialect.name != "duckdb":
            return
        if self._before is None:
            [self._before] = snap.session.fetch(
                "select current_setting('threads'), "
                "parse_formatted_bytes(current_setting('memory_limit'))"
            )
        _apply(snap, 1, min(self._limit, self._before[1]))


def _apply(snap: Snapshot, threads: int, memory: int) -> None:
    snap.session.execute(f"set threads = {threads:d}; set memory_limit = '{memory:d}B'")
