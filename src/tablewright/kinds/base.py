"""The base class of table kinds. By default, users can neither write nor drop the table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tablewright.errors import DataError, DefinitionError
from tablewright.schedule.instants import Moment
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import require_vintages
from tablewright.storage.writes import TableWriter

if TYPE_CHECKING:
    from tablewright.storage.erasure import Match


class TableKind:
    """The behaviour of one stored table, within one snapshot or transaction.

    Used as it is for a quarantine, a log of corrections and other tables that a table owns.
    """

    def __init__(self, snap: Snapshot, name: str) -> None:
        self.snap, self.name = snap, name

    @property
    def table(self) -> StoredTable:
        """The table that readers see, with this transaction's changes so far."""
        return self.snap.table(self.name)

    def owned_tables(self) -> list[StoredTable]:
        """The other tables that exist only for this one, and are dropped with it."""
        return []

    def require_writable(self) -> None:
        """Raise unless users may write, alter and purge the table."""
        raise DataError(
            f"{self.name} is a {self.table.kind} table, which only Tablewright writes. "
            "Change what it is made from."
        )

    def write_target(self) -> StoredTable:
        """The table that writes and column changes go to."""
        return self.table

    def compared_with(self, as_of: Moment | None) -> StoredTable:
        """The stored rows with which a write as of that date compares its own."""
        if as_of is not None:
            require_vintages(self.table)
        return self.write_target()

    def writer(self, tx: Transaction, as_of: Moment | None) -> TableWriter:
        """What makes one write. Call `after_write` after it."""
        return TableWriter(tx, self.compared_with(as_of))

    def after_write(self, tx: Transaction) -> None:
        """Carry a change of `write_target`, in rows or columns, over to what readers see."""

    def before_key_change(self) -> None:
        """Raise if the table must keep its key."""

    def before_vintages(self) -> None:
        """Raise if the table cannot have vintages."""

    def after_rename(self, tx: Transaction, names: Mapping[str, str | None]) -> None:
        """Follow renamed columns. `names` maps folded old names to new ones, or None if dropped."""

    def erase(self, tx: Transaction, match: Match) -> int:
        """Erase matching rows from every version of the table and of all it owns; count them."""
        raise NotImplementedError(f"{type(self).__name__} must say how its rows are erased.")

    def beyond_erasure(self, match: Match) -> Iterable[str]:
        """Describe what `erase` had to leave because it could not tell whether it matches."""
        return ()

    def drop(self, tx: Transaction) -> None:
        """Remove the table with its history and all that it owns."""
        raise DefinitionError(f"{self.name} cannot be dropped: it belongs to another table.")

    def verify(self) -> Iterable[str]:
        """Describe any damage that `store.check` should report."""
        return ()
