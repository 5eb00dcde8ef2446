"""Refuses to drop a table that a check, a derived table or a release still needs."""

from tablewright.errors import DefinitionError
from tablewright.refresh import recipes, records
from tablewright.storage.checks import dependants
from tablewright.storage.reads import rows_sql
from tablewright.storage.releases import releases
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def require_unneeded(tx: Transaction, table: StoredTable) -> None:
    readers = [*(other.name for other in dependants(tx, table)), *records.readers(tx, table.name)]
    if readers:
        raise DefinitionError(
            f"{table.name} cannot be dropped: it is read by {', '.join(readers)}."
        )
    for release in releases(tx):
        if table.readable(release.version) and tx.session.fetch(
            f"select 1 from ({rows_sql(table, tx.dialect, release.version)}) q limit 1"
        ):
            raise DefinitionError(
                f"{table.name} cannot be dropped: the release {release.name!r} has rows of it."
            )
    for name in recipes.releases_made_from(tx, table.id):
        raise DefinitionError(
            f"{table.name} cannot be dropped: the release {name!r} has a table made from it."
        )
