"""A plain table: it owns nothing, and writes go straight to it."""

from collections.abc import Mapping
from typing import Any

from tablewright.declarations.names import fold
from tablewright.kinds.base import TableKind
from tablewright.storage import erasure, labels, schema
from tablewright.storage.transaction import Transaction


class PlainTable(TableKind):
    def require_writable(self) -> None:
        pass

    def after_rename(self, tx: Transaction, names: Mapping[str, str | None]) -> None:
        schema.set_options(tx, self.table, _renamed_options(self.table.options, names))

    def erase(self, tx: Transaction, match: erasure.Match) -> int:
        if self.owned_tables():
            return super().erase(tx, match)
        return erasure.erase(tx, self.table, match)

    def drop(self, tx: Transaction) -> None:
        from tablewright.kinds.dependants import require_unneeded

        tables = [self.table, *self.owned_tables()]
        for table in tables:
            require_unneeded(tx, table)
        for table in tables:
            schema.drop_table(tx, table)


def _renamed_options(options: Mapping[str, Any], names: Mapping[str, str | None]) -> dict[str, Any]:
    """The options that name columns, under the new names and without the dropped columns."""

    def follow(columns: list[str]) -> list[str | None]:
        renamed = [names.get(fold(column), column) for column in columns]
        return [] if None in renamed else renamed

    changed = {
        "indexes": [new for old in options.get("indexes", ()) if (new := follow(old))],
        "alt_keys": {
            n: new for n, old in options.get("alt_keys", {}).items() if (new := follow(old))
        },
    }
    for option in labels.OPTIONS:
        declared = options.get(option, {})
        changed[option] = {new[0]: declared[old] for old in declared if (new := follow([old]))}
    return {name: value for name, value in changed.items() if name in options}
