"""Finds the folders on this machine in which pipelines stage a store's rows.

For a server's store, the folder is named after the store and its database, never its address. The
database is in the name so that a store and its copy do not stage into each other's runs.
"""

from contextlib import suppress
from pathlib import Path

from tablewright.declarations.names import fold
from tablewright.engines.base import Session
from tablewright.engines.location import Location, name_digest

_DATABASE = (
    "select system_identifier || '.' || oid from pg_catalog.pg_control_system(), "
    "pg_catalog.pg_database where datname = current_database()"
)
_NAMED_BY_ADDRESS = "[0-9a-f]" * 16


class StagingFolders:
    """One folder for each table, so that a purge can delete all that is staged for it."""

    def __init__(self, location: Location, session: Session, store_id: str) -> None:
        self._by_address = self._own = location.side_folder
        self._others: list[str] = []
        if location.is_postgres:
            database = session.value(_DATABASE)
            self._own = self._by_address.with_name(f"{store_id}-{database}")
            self._others = [f"{store_id}-*", f"*-{database}", _NAMED_BY_ADDRESS]

    def for_run(self, table: str) -> Path:
        """The folder to stage in. What release 0.1 staged under the same address moves to it."""
        if self._others and not self._own.exists() and (self._by_address / "staging").exists():
            with suppress(OSError):  # another process moved it first
                self._by_address.rename(self._own)
        return self._own / _inside(table)

    def for_purge(self, table: str) -> list[Path]:
        """Every existing folder that may hold this table's rows.

        That includes those from before the store was moved or made anew, and those of release
        0.1, whose names do not tell which store they are from.
        """
        return [folder for side in self._sides() if (folder := side / _inside(table)).exists()]

    def of_all_tables(self) -> list[Path]:
        """The same for every table, also those that are not in the store yet."""
        return [folder for side in self._sides() for folder in side.glob("staging/*/")]

    def _sides(self) -> list[Path]:
        home = self._own.parent
        return sorted({self._own, *(s for pattern in self._others for s in home.glob(pattern))})


def _inside(table: str) -> Path:
    return Path("staging", name_digest(fold(table))[:32])
