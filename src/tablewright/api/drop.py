"""Removing a table that nothing needs any more."""

from tablewright.corrections.base import base_name, landing_name
from tablewright.corrections.ledger import CorrectionLog, table_names
from tablewright.errors import DefinitionError
from tablewright.refresh import upkeep
from tablewright.storage.checks import dependants
from tablewright.storage.reads import rows_sql
from tablewright.storage.releases import releases
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def drop(tx: Transaction, table: StoredTable) -> None:
    if table.hidden or table.kind not in ("table", "derived"):
        raise DefinitionError(f"{table.name} cannot be dropped: it belongs to another table.")
    doomed = [table]
    if table.options.get("corrections"):
        if CorrectionLog(table).proposals.head.rows:
            raise DefinitionError(f"{table.name} cannot be dropped: it has corrections on record.")
        name = table.name
        names = (base_name(name), landing_name(name), *table_names(name), f"{name}_parity")
        found = [other for other in map(tx.find, names) if other is not None]
        doomed += [
            other for other in found if other.kind not in ("table", "derived") or other.hidden
        ]
    for each in doomed:
        _require_unneeded(tx, each)
    for each in doomed:
        upkeep.drop(tx, each)


def _require_unneeded(tx: Transaction, table: StoredTable) -> None:
    readers = [*(other.name for other in dependants(tx, table)), *upkeep.readers(tx, table.name)]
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
