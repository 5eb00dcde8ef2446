"""Finds the history that conditions still need, so that a prune changes none of their verdicts."""

from collections.abc import Iterator

from tablewright.contracts.expressions import depends_on_clock
from tablewright.declarations.conditions import ArrivesWithin, from_json
from tablewright.declarations.names import fold
from tablewright.refresh import records
from tablewright.refresh.enforcement import companions
from tablewright.storage.pruning import NeededHistory
from tablewright.storage.snapshot import Snapshot


def needed_history(snap: Snapshot) -> Iterator[NeededHistory]:
    tables = {table.id: table for table in snap.tables()}
    for table in tables.values():
        if any(isinstance(c, ArrivesWithin) for c in from_json(table.options.get("checks"))):
            yield NeededHistory(table.id, snap.version, table.key_columns or table.columns)
    for record in records.load_all(snap):
        required = record.node.contract.by_input
        for name, position in record.sources.items():
            # Without the changes every row would be tested again, at a later time.
            if any(map(depends_on_clock, required.get(fold(name), ()))):
                yield NeededHistory(position.id, position.version)
        for source, late in companions.companions(snap, record.node.name, companions.LATE).items():
            judged = (snap.entry(companions.state_key(late)) or {}).get("version", snap.version)
            if owner := tables.get(source):
                listed = tuple(c for c in owner.columns if c.physical in late.types)
                yield NeededHistory(source, judged, owner.key_columns or listed)
