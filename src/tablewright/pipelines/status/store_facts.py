"""Reads what the store knows of a project's health. A tick reads it only if a table has changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tablewright.declarations.names import fold
from tablewright.engines.heads import Versions, versions_from_json
from tablewright.errors import Error
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.settings import Settings

if TYPE_CHECKING:
    from tablewright.api.catalog import TableDetails
    from tablewright.api.store import Store
    from tablewright.ledger.writer import Ledger
    from tablewright.refresh.report import Notice
    from tablewright.storage.releases import Release

_CACHE = "store facts"  # the key of a mark


class TableFacts(NamedTuple):
    """A table in the store, as JSON can hold it."""

    name: str
    kind: str
    is_behind: bool
    """Whether it is derived, and an input was written after its last refresh."""
    quarantined: dict[str, int]
    """The rows set aside, by source."""
    corrections: dict[str, int]
    """By state."""
    lacks: dict[str, int]
    """For a master, the corrections that its build did not include, by parent."""
    vintages: tuple[str, float, Sequence[str]] | None = None
    """The fields of its `VintageFacts`, if it has vintages."""


class StoreFacts(NamedTuple):
    """The store's content by folded name, or the `error` that kept it from being read.

    A tick does not keep the fields after `error`. `notices` are those of the tables' sources.
    """

    heads: dict[str, int]
    tables: dict[str, TableFacts]
    error: Error | None = None
    details: Sequence[TableDetails] = ()
    releases: Sequence[Release] = ()
    version: int = 0
    notices: Mapping[str, Sequence[Notice] | None] = {}


def read_store(settings: Settings, graph: Graph, commits: int = 0) -> StoreFacts:
    """Read the facts, with each table's last `commits`. A missing store has no tables."""
    try:
        if (store := settings.existing_store()) is None:
            return StoreFacts({}, {})
        with store:
            return _read(store, graph, commits)
    except Error as error:
        return StoreFacts({}, {}, error)


def read_store_if_changed(
    settings: Settings, graph: Graph, ledger: Ledger, read_heads: Callable[[], Versions]
) -> StoreFacts:
    """Return the facts that an earlier tick saved in the ledger, or read and save them."""
    try:
        versions = read_heads()
    except Error as error:
        return StoreFacts({}, {}, error)
    saved_versions, saved = ledger.marks().get(_CACHE, [{}, {}])
    if versions == versions_from_json(saved_versions):
        heads = {key: version.number for key, version in versions.items()}
        return StoreFacts(heads, {key: TableFacts(*fields) for key, fields in saved.items()})
    # After a write meanwhile, the facts are newer than `versions`, and are read again next time.
    facts = read_store(settings, graph)
    if not facts.error:
        with ledger.transaction():
            ledger.set_mark(_CACHE, [versions, facts.tables])
    return facts._replace(notices={})  # so that every tick goes by its marks


def _read(store: Store, graph: Graph, commits: int) -> StoreFacts:
    from tablewright.api.catalog import masters_behind, table_details, vintage_facts
    from tablewright.api.refresh import source_notices

    heads = {fold(name): version for name, version in store.heads().items()}
    details, tables = table_details(store, graph.tables, commits), {}
    lags = [lag for lag in masters_behind(store) if lag.corrections]
    for info, _, _, quarantined, behind, *_ in details:
        takes_corrections = info.options.get("corrections")
        tables[fold(info.name)] = TableFacts(
            info.name,
            info.kind,
            bool(behind),
            quarantined,
            store.corrections(info.name).counts() if takes_corrections else {},
            {lag.parent: lag.corrections for lag in lags if fold(lag.child) == fold(info.name)},
            vintage_facts(store, info.name) if info.options.get("vintages") else None,
        )
    declared = {key: node.table for key, node in graph.tables.items() if node.table}
    notices = {key: source_notices(store, t) for key, t in declared.items() if t.source}
    return StoreFacts(heads, tables, None, details, store.releases(), store.version, notices)
