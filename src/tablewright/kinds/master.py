"""A master: a corrected table that `master lift` loads from snapshots.

It also owns the record of its lifts and, during a lift, the hidden table where the rows wait.
"""

from tablewright.errors import DefinitionError
from tablewright.kinds.corrected import CorrectedTable
from tablewright.storage import schema
from tablewright.storage.erasure import Match
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

PARITY_KIND, PARITY_SUFFIX = "parity", "_parity"
STAGING_KIND, STAGING_SUFFIX = "lift", " (lift)"


class MasterTable(CorrectedTable):
    def owned_tables(self) -> list[StoredTable]:
        return [*super().owned_tables(), *lift_tables(self.snap, self.name)]

    def before_vintages(self) -> None:
        raise DefinitionError(
            f"{self.name} is a master, which cannot have vintages. Make a release of each lift."
        )

    def erase(self, tx: Transaction, match: Match) -> int:
        drop_unfinished_lift(tx, self.name)
        return super().erase(tx, match)


def lift_tables(snap: Snapshot, name: str) -> list[StoredTable]:
    """The tables that lifts have made for the table of this name."""
    found = (snap.find(name + suffix) for suffix in (STAGING_SUFFIX, PARITY_SUFFIX))
    return [table for table in found if table and table.kind in (STAGING_KIND, PARITY_KIND)]


def drop_unfinished_lift(tx: Transaction, name: str) -> int | None:
    """Drop the rows of an interrupted lift, which can start again from its snapshot.

    Returns their number, or None if there is no such lift.
    """
    staging = tx.find(name + STAGING_SUFFIX)
    if staging is None:
        return None
    rows = staging.head.rows
    schema.drop_table(tx, staging)
    return rows
