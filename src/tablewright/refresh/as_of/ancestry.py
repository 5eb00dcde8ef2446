"""Finds what each table is made from at a version, and so whether it has a past to read."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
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
        self._derivation, self._has_past = cache(self._find), cache(self._depends_on_date)

    def derivation(self, table: StoredTable) -> Derivation | None:
        return self._derivation(table.name)

    def above(self, tables: Iterable[StoredTable], *, with_past: bool = False) -> list[StoredTable]:
        """These tables and all that they are made from, or only the inputs of those with a past."""
        found = list({table.id: table for table in tables}.values())
        seen = {table.id for table in found}
        for table in found:
            for source in self._inputs(table) if not with_past or self.has_past(table) else ():
                if source.id not in seen:
                    seen.add(source.id)
                    found.append(source)
        return found

    def have_vintages(self, tables: Iterable[StoredTable]) -> bool:
        """Whether any of these tables has vintages, or derives from some."""
        return any(map(vintages_owner, self.above(tables)))

    @deep_recursion()
    def has_past(self, table: StoredTable) -> bool:
        """Whether its rows depend on the date: through vintages, or through a query's clock."""
        return self._has_past(table.name)

    def without_past(self, tables: Iterable[StoredTable]) -> list[str]:
        """The names of the tables that a read as of a date must take as they stand."""
        return [t.name for t in self.above(tables, with_past=True) if not self.has_past(t)]

    def _depends_on_date(self, name: str) -> bool:
        table = self._snap.table(name)
        made = self.derivation(table)
        if made is None or made.node.query is None:
            return self.have_vintages([table])
        return made.reads_clock or any(self._has_past(t.name) for t in made.inputs.values())

    def _inputs(self, table: StoredTable) -> Iterator[StoredTable]:
        if made := self.derivation(table):
            yield from made.inputs.values()

    @cached_property
    def _released(self) -> dict[int, recipes.Recipe]:
        return {} if self._version is None else recipes.load(self._snap, self._version)

    def _find(self, name: str) -> Derivation | None:
        snap, version, table = self._snap, self._version, self._snap.table(name)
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
