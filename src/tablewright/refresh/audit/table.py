"""Checks one derived table against its query and its contract, at the versions that it read."""

import datetime as dt

from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.engines.dialect import quote
from tablewright.errors import DefinitionError, QueryError, StoreError
from tablewright.refresh.audit.conditions import Copied, judge
from tablewright.refresh.audit.findings import Findings
from tablewright.refresh.audit.reference import Reference
from tablewright.refresh.audit.rows import compare
from tablewright.refresh.enforcement.companions import QUARANTINE, companions
from tablewright.refresh.records import DerivedRecord
from tablewright.sql.parse import duckdb_text
from tablewright.storage.snapshot import Snapshot


def lost_input(snap: Snapshot, record: DerivedRecord) -> str | None:
    """Say why the rows that the table was made from can no longer be read, if so."""
    for name, position in record.sources.items():
        source = snap.find(name)
        if source is None or (source.id, source.epoch) != (position.id, position.epoch):
            return f"{name} was purged or made anew after it was read"
        if not position.final:
            return f"{name} may have been written after it was read, in the same transaction"
        if position.version < source.head.version and not source.readable(position.version):
            return f"version {position.version} of {name}, which it read, was pruned"
    return None


def check_table(reference: Reference, record: DerivedRecord, found: Findings) -> None:
    """Add what is wrong with the table's rows. `lost_input` must have found nothing."""
    node, table = record.node, reference.snap.table(record.node.name)
    if node.query is None and not node.contract:
        return
    stored, inputs = reference.copy(table, table.head.version), _inputs(reference, record)
    reference.session.set_zone(record.tz)
    reference.set_clock(dt.datetime.fromisoformat(record.now or str(dt.datetime.now(dt.UTC))))
    if node.query:
        for name, source in inputs.items():
            reference.show(name, f"from {source.kept}")
        _check_rows(reference, record, stored, found)
    inputs[fold(table.name)] = Copied(stored, stored, ())
    for name, conditions in (*node.contract.requires.items(), (table.name, node.contract.ensures)):
        for condition in conditions:
            judge(reference.session, condition, name, inputs, found)


def _inputs(reference: Reference, record: DerivedRecord) -> dict[str, Copied]:
    snap, inputs = reference.snap, {}
    quarantines = companions(snap, record.node.name, QUARANTINE)
    for name, position in record.sources.items():
        source, aside = snap.table(name), quarantines.get(position.id)
        whole = kept = reference.copy(source, position.version)
        if aside and aside.head.rows:
            columns = ", ".join(map(quote, list(aside.types)[:-1]))
            without = f"select {columns} from {reference.copy(aside, aside.head.version)}"
            kept = f"(from {whole} except all {without})"
        inputs[fold(name)] = Copied(whole, kept, source.layout_at(position.version).key)
    return inputs


def _check_rows(reference: Reference, record: DerivedRecord, stored: str, found: Findings) -> None:
    node, table = record.node, reference.snap.table(record.node.name)
    try:
        query = duckdb_text(node.query or "", node.dialect)
        differing, valid, surplus = compare(reference, query, stored, list(table.types.values()))
    except (DefinitionError, QueryError, StoreError) as error:
        found.doubts.append(f"its query could not be run as written ({str(error).rstrip('.')})")
        return
    rows = counted(differing, "row")
    if valid is False and record.clock and not record.now:
        found.doubts.append("its query reads the clock, and the time of its refresh is not known")
    elif valid is False:
        found.damage.append(f"{table.name} differs from its query in {rows}")
        found.wrong_rows = (differing + abs(surplus)) // 2  # A changed row differs on both sides.
    elif valid:
        found.wrong_rows = 0
    else:
        found.doubts.append(
            f"it differs from one run of its query in {rows}, "
            "which ties, rounding or a function such as random() may explain"
        )
