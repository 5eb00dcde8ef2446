"""Holds older vintages to the table's checks on single rows, so that no order lets a bad row in.

The other checks are about the table as a whole, which shows only the latest vintage.
"""

from dataclasses import dataclass

from tablewright.storage.reads import added_at, removed_at
from tablewright.storage.tables import physical_names
from tablewright.storage.transaction import Transaction
from tablewright.vintages.archive import UNTIL, Archive, stand_in


@dataclass(frozen=True)
class OlderRowsCheck:
    """Call it before the commit. Equal objects check the same rows."""

    tx: Transaction
    name: str

    def __call__(self) -> None:
        from tablewright.storage.checks import validate_rows

        tx, table = self.tx, self.tx.find(self.name)
        if table is None:
            return
        rows, values = Archive(table, table).rows, physical_names(table.columns)
        # A row whose dates only moved was there before, perhaps before the check.
        new = tx.session.temp(
            f"{added_at(rows, values, tx.next_version)} and {UNTIL} is not null "
            f"except {removed_at(rows, values, tx.next_version)}"
        )
        if new.count:
            validate_rows(stand_in(table, new), "Its earlier vintages must keep the check too.")
