"""A table with `vintages=True`: another kind of table, whose writes also go to an archive.

It also owns the archive, the table of its dates, and the hidden table of their scopes.
"""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import partial

from tablewright.kinds.base import TableKind
from tablewright.schedule.instants import Moment
from tablewright.storage import schema
from tablewright.storage.erasure import Match
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import vintage_moment
from tablewright.storage.writes import TableWriter
from tablewright.vintages import invariants
from tablewright.vintages.archive import Archive
from tablewright.vintages.columns import follow_table
from tablewright.vintages.dates import dates_around
from tablewright.vintages.writer import VintageWriter, known_then


class VintageTable(TableKind):
    def __init__(self, inner: TableKind) -> None:
        super().__init__(inner.snap, inner.name)
        self._inner = inner

    @property
    def archive(self) -> Archive:
        return Archive(self.table, self.write_target())

    def owned_tables(self) -> list[StoredTable]:
        return [*self._inner.owned_tables(), *self._own_tables()]

    def require_writable(self) -> None:
        self._inner.require_writable()

    def write_target(self) -> StoredTable:
        return self._inner.write_target()

    def compared_with(self, as_of: Moment | None) -> StoredTable:
        archive = self.archive
        moment = vintage_moment(archive.table, datetime.now(UTC) if as_of is None else as_of)
        return known_then(archive, dates_around(archive, moment), moment)

    def writer(self, tx: Transaction, as_of: Moment | None) -> TableWriter:
        return VintageWriter(tx, self.archive, as_of)

    def after_write(self, tx: Transaction) -> None:
        follow_table(tx, self.archive)
        self._inner.after_write(tx)
        if tx.change(self.table).altered:
            schema.share_labels(tx, self.table)

    def before_key_change(self) -> None:
        self._inner.before_key_change()

    def after_rename(self, tx: Transaction, names: Mapping[str, str | None]) -> None:
        self._inner.after_rename(tx, names)

    def erase(self, tx: Transaction, match: Match) -> int:
        from tablewright.vintages.purging import erase_with_vintages

        return erase_with_vintages(tx, self.archive, match, partial(self._inner.erase, tx))

    def beyond_erasure(self, match: Match) -> Iterable[str]:
        return self._inner.beyond_erasure(match)

    def drop(self, tx: Transaction) -> None:
        from tablewright.kinds.dependants import require_unneeded

        tables = self._own_tables()
        for table in tables:
            require_unneeded(tx, table)
        self._inner.drop(tx)
        for table in tables:
            schema.drop_table(tx, table)

    def verify(self) -> Iterable[str]:
        return [*self._inner.verify(), *invariants.verify(self.archive)]

    def _own_tables(self) -> list[StoredTable]:
        archive = self.archive
        return [archive.rows, archive.dates, archive.scopes]
