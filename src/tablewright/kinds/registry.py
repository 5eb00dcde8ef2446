"""Finds the kind of a stored table. Kinds that need Arrow or sqlglot are imported on first use."""

from tablewright.kinds.base import TableKind
from tablewright.kinds.mirror import MirrorTable, source_entry
from tablewright.kinds.plain import PlainTable
from tablewright.storage.tables import StoredTable
from tablewright.storage.vintages import has_vintages


def kind_of(table: StoredTable) -> TableKind:
    kind = _without_vintages(table)
    if not has_vintages(table):
        return kind
    from tablewright.kinds.vintages import VintageTable

    return VintageTable(kind)


def _without_vintages(table: StoredTable) -> TableKind:
    snap = table.snapshot
    if table.is_owned:
        return TableKind(snap, table.name)
    if table.kind == "derived":
        from tablewright.kinds.derived import DerivedTable

        return DerivedTable(snap, table.name)
    is_mirror = source_entry(table.name) in snap.raw_entries
    if not table.options.get("corrections"):
        return (MirrorTable if is_mirror else PlainTable)(snap, table.name)
    from tablewright.kinds.corrected import CorrectedMirror, CorrectedTable
    from tablewright.kinds.master import MasterTable, lift_tables

    if lift_tables(snap, table.name):
        return MasterTable(snap, table.name)
    return (CorrectedMirror if is_mirror else CorrectedTable)(snap, table.name)
