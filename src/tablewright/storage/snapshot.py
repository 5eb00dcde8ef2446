"""A consistent, read-only view of the store's catalog and tables."""

import json
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any

from tablewright.declarations.names import fold, suggestion, table_name
from tablewright.declarations.table import Table
from tablewright.engines.base import Session
from tablewright.engines.heads import TableVersion, Versions
from tablewright.errors import NotFoundError
from tablewright.storage.catalog import COMMITS, NOTES
from tablewright.storage.tables import Head, StoredTable, parse_table


class Snapshot:
    # Declarations by folded name, for reading tables that are not stored yet.
    declared: Mapping[str, Table] = MappingProxyType({})

    def __init__(self, session: Session, entries: Mapping[str, str]) -> None:
        self.session = session
        self.dialect = session.dialect
        self.raw_entries = entries
        self.version: int = self.entry("store")["version"]

    @property
    def latest(self) -> int:
        """The newest version visible here, which in a transaction may be its own."""
        return self.version

    @property
    def store_id(self) -> str:
        """The store's identity. Its backups and copies share it; a store made anew has another."""
        return str(self.entry("store")["id"])

    def commit_ids(self, versions: Collection[int]) -> dict[int, str]:
        """The id of each of these versions that the log has.

        A commit of format 1 was given none, and goes by its time in microseconds.
        """
        listed = ", ".join(f"{version:d}" for version in versions) or "null"
        query = f"select version, time, detail from {COMMITS} where version in ({listed})"
        return {
            version: json.loads(detail).get("id") or str(round(time.timestamp() * 1e6))
            for version, time, detail in self.session.fetch(query)
        }

    @property
    def tz(self) -> str:
        """The time zone in which the store's SQL runs."""
        return self.entry("tz") or "UTC"

    def entry(self, key: str) -> Any:
        """A small JSON document, or None. This runs no query."""
        text = self.raw_entries.get(key)
        return None if text is None else json.loads(text)

    def entries(self, prefix: str) -> dict[str, Any]:
        """The documents whose keys start with `prefix`, by their whole keys."""
        return {k: json.loads(v) for k, v in self.raw_entries.items() if k.startswith(prefix)}

    def notes(self, space: str) -> dict[str, str]:
        """The notes of one namespace. Unlike entries, they are read from the database each time."""
        return dict(self.session.fetch(f"select key, value from {NOTES} where space = $1", [space]))

    def committed(self, token: str) -> int | None:
        """The version of the commit that carries `token`."""
        found = self.session.fetch(f"select version from {COMMITS} where token = $1", [token])
        return found[0][0] if found else None

    def tokens(self, prefix: str) -> set[str]:
        query = f"select token from {COMMITS} where starts_with(token, $1)"
        return {token for (token,) in self.session.fetch(query, [prefix])}

    def head(self, table_id: int) -> Head:
        return Head(*self.entry(f"head/{table_id}") or ())

    def heads(self) -> dict[str, int]:
        return {table.name: table.head.version for table in self.tables() if not table.hidden}

    def table_versions(self) -> Versions:
        """Like `heads`, with each commit's id."""
        heads = {table.name: table.head for table in self.tables() if not table.hidden}
        return {name: TableVersion(head.version, head.commit) for name, head in heads.items()}

    def has_version(self, name: str, version: TableVersion) -> bool:
        """Whether a remembered version is in this table's history, and not merely its number."""
        if (table := self.find(name)) is None:
            return False
        head, number = table.head, version.number
        if number == head.version:
            return TableVersion(number, head.commit).matches(version)
        if number == 0:  # every table begins empty
            return True
        if not table.layouts[0].since <= number < head.version:
            return False
        return TableVersion(number, self.commit_ids([number])[number]).matches(version)

    def find(self, name: object) -> StoredTable | None:
        text = self.raw_entries.get(f"table/{fold(table_name(name))}")
        return None if text is None else StoredTable(**parse_table(text), snapshot=self)

    def table(self, name: object) -> StoredTable:
        found = self.find(name)
        if found is None:
            hint = suggestion(table_name(name), self.heads())
            raise NotFoundError(f"There is no table {table_name(name)!r} in this store.{hint}")
        return found

    def any_table_has(self, option: str) -> bool:
        return any(parse_table(text)["options"].get(option) for text in self._table_entries())

    def _table_entries(self) -> list[str]:
        return [text for key, text in self.raw_entries.items() if key.startswith("table/")]

    def tables(self) -> list[StoredTable]:
        """Every table, hidden ones too, oldest first."""
        tables = [StoredTable(**parse_table(text), snapshot=self) for text in self._table_entries()]
        return sorted(tables, key=lambda table: table.id)
