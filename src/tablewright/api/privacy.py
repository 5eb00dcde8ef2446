"""What descriptions leave out, since a table with corrections holds people's data."""

from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold
from tablewright.kinds.registry import kind_of
from tablewright.refresh import records
from tablewright.storage.labels import labels_of
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable


def private_tables(snap: Snapshot) -> set[str]:
    """The folded names of the tables with corrections, and of all that is made from those."""
    lineages = {record.node.name: record.lineage for record in records.load_all(snap)}
    found = _corrected(snap)
    for table in found:
        readers = (snap.table(name) for name, read in lineages.items() if str(table.id) in read)
        known = {each.id for each in found}
        found += [t for t in (*kind_of(table).owned_tables(), *readers) if t.id not in known]
    return {fold(table.name) for table in found}


def shown_labels(table: StoredTable, version: int | None = None) -> dict[str, Labels]:
    """A table's labels, less the value labels of a corrected table's keys, which name people."""
    shown = labels_of(table, version)
    coded = [name for name in shown if shown[name].values]
    for corrected in _corrected(table.snapshot) if coded else ():
        alt_keys = corrected.options.get("alt_keys", {}).values()
        keys = {column.id for key in (corrected.key, *alt_keys) for column in corrected.select(key)}
        for when in {None, version if corrected.readable(version or 0) else None}:
            own = labels_of(corrected, when)
            named = [own[c.name].values for c in corrected.select(own, when) if c.id in keys]
            shown |= {n: shown[n]._replace(values={}) for n in coded if shown[n].values in named}
    return shown


def _corrected(snap: Snapshot) -> list[StoredTable]:
    return [table for table in snap.tables() if table.options.get("corrections")]
