"""Removing a table that nothing needs any more."""

from tablewright.derived import upkeep
from tablewright.errors import DefinitionError
from tablewright.storage.checks import dependants
from tablewright.storage.reads import rows_sql
from tablewright.storage.releases import releases
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def drop(tx: Transaction, table: StoredTable) -> None:
    def refusal(reason: str) -> DefinitionError:
        return DefinitionError(f"{table.name} cannot be dropped: {reason}.")

    if table.hidden or table.kind not in ("table", "derived"):
        raise refusal("it belongs to another table")
    if table.options.get("corrections"):
        raise refusal("its corrections are an audit trail, which is kept for good")
    readers = [*(other.name for other in dependants(tx, table)), *upkeep.readers(tx, table.name)]
    if readers:
        raise refusal(f"it is read by {', '.join(readers)}")
    for release in releases(tx):
        if table.readable(release.version) and tx.session.fetch(
            f"select 1 from ({rows_sql(table, tx.dialect, release.version)}) q limit 1"
        ):
            raise refusal(f"the release {release.name!r} has rows of it")
    upkeep.drop(tx, table)
