"""Finds what each table is made from at a version, and so whether it has a past to read."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.errors import NotFoundError
from tablewright.refresh import recipes, records
from tablewright.sql.recursion import deep_recursion
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.vintages import vintages_owner


class Derivation(NamedTuple):
    """A derived table's definition, and its inputs by their folded names."""

    node: Derived
    inputs: dict[str, StoredTable]
    reads_clock: bool


class Ancestry:
    def __init__(self, snap: Snapshot, version: int | None) -> None:
        self._snap, self._version = snap, version
        self._derivations: dict[str, Derivation | None] = {}
        self._has_past: dict[str, bool] = {}

    def derivation(self, table: StoredTable) -> Derivation | None:
        if table.name not in self._derivations:
            self._derivations[table.name] = self._find(table)
        return self._derivations[table.name]

    def with_vintages(self, tables: Iterable[StoredTable]) -> list[StoredTable]:
        """The tables with vintages that these are, list, or derive from."""
        return list(filter(None, map(vintages_owner, self._above(tables, lambda _: True))))

    @deep_recursion()
    def has_past(self, table: StoredTable) -> bool:
        """Whether its rows depend on the date: through vintages, or through a query's clock."""
        if table.name not in self._has_past:
            made = self.derivation(table)
            if made and made.node.query:
                found = made.reads_clock or any(map(self.has_past, made.inputs.values()))
            else:
                found = bool(self.with_vintages([table]))
            self._has_past[table.name] = found
        return self._has_past[table.name]

    def without_past(self, tables: Iterable[StoredTable]) -> list[str]:
        """The names of the tables that a read of these as of a date takes as they stand."""
        return [t.name for t in self._above(tables, self.has_past) if not self.has_past(t)]

    def _above(
        self, tables: Iterable[StoredTable], follow: Callable[[StoredTable], bool]
    ) -> list[StoredTable]:
        """These tables, and at any depth the inputs of those that `follow` accepts."""
        pending, found = list(tables), {}
        for table in pending:
            if table.name not in found:
                found[table.name] = table
                if follow(table) and (made := self.derivation(table)):
                    pending += made.inputs.values()
        return list(found.values())

    @cached_property
    def _released(self) -> dict[int, recipes.Recipe]:
        return {} if self._version is None else recipes.load(self._snap, self._version)

    def _find(self, table: StoredTable) -> Derivation | None:
        snap, version, name = self._snap, self._version, table.name
        record = records.load(snap, name)
        if record is None or (version is not None and version < table.layouts[0].since):
            return None
        if (recipe := self._released.get(table.id)) and recipe.definition:
            ids = {source: read[0] for source, read in recipe.inputs.items()}
            return self._with_inputs(recipe.node, ids, bool(recipe.now))
        if version is not None and version < snap.latest:
            record = records.as_defined_at(snap, name, version)
        if record is None:
            raise NotFoundError(
                f"The store does not know how {name} was defined at version {version}. "
                "Read a later version."
            )
        ids = {source: position.id for source, position in record.sources.items()}
        return self._with_inputs(record.node, ids, bool(record.clock))

    def _with_inputs(self, node: Derived, ids: dict[str, int], reads_clock: bool) -> Derivation:
        inputs = {}
        for name, table_id in ids.items():
            table = self._snap.find(name)
            if table is None or table.id != table_id:
                raise NotFoundError(
                    f"{node.name} was made from a table {name!r} that has since been dropped. "
                    "Refresh it, and read its present version."
                )
            inputs[fold(name)] = table
        return Derivation(node, inputs, reads_clock)
