"""Keeps the visible table equal to its base with the accepted corrections applied."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.corrections.log import CorrectionLog, staged_records
from tablewright.corrections.lookup import RowLookup, among, in_batches, stage, stage_keys
from tablewright.corrections.resolution import Correction, Identities, Resolution, resolve
from tablewright.corrections.values import Key, Text, typed
from tablewright.engines.base import Relation
from tablewright.formats.arrays import integers
from tablewright.storage import writes
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


@dataclass(frozen=True)
class Resolved:
    """The resolution for a group of keys that no correction links to any key outside it."""

    keys: list[Key]
    corrections: list[Correction]
    base: RowLookup
    resolution: Resolution

    @property
    def shown_keys(self) -> list[Key]:
        """The key under which each of the base's rows is shown."""
        return [self.resolution.shown_keys.get(key, key) for key in self.base.keys]


def affecting(log: CorrectionLog, keys: Iterable[Key]) -> tuple[list[Correction], list[Key]]:
    """The corrections in force on these keys, and every key that they involve."""
    groups = Identities(log.in_force("variable is null")).groups(keys)
    involved = [key for group in groups for key in group]
    if not involved or not log.decisions.head.rows:
        return [], involved
    table = log.table
    staged = stage_keys(table.snapshot.session, table.key_columns, involved)
    return log.in_force(log.has_key_in(staged.sql)), involved


def resolve_in(
    base: StoredTable,
    corrections: Sequence[Correction],
    keys: Iterable[Key] = (),
    version: int | None = None,
) -> Iterator[Resolved]:
    """Resolve corrections against the base. `keys` are looked at even if none names them."""
    ranks: defaultdict[Key, list[int]] = defaultdict(list)
    for rank, correction in enumerate(corrections):
        ranks[correction.key].append(rank)

    def of(group: Iterable[Key]) -> list[Correction]:
        return [corrections[rank] for rank in sorted(r for key in group for r in ranks[key])]

    def variables(group: list[Key]) -> set[str]:
        return {c.variable for c in of(group) if c.variable and c.has_variable}

    groups = Identities(corrections).groups([*ranks, *keys])
    for batch, wanted in in_batches(groups, variables):
        involved = [key for group in batch for key in group]
        found = RowLookup(base, base.key, involved, wanted, version)
        theirs = of(involved)
        yield Resolved(involved, theirs, found, resolve(theirs, found.positions, found.cell_at))


def publish(
    tx: Transaction,
    log: CorrectionLog,
    base: StoredTable,
    parts: Iterable[Resolved],
    withdrawn: Sequence[int] = (),
    changing: Set[Key] = frozenset(),
) -> None:
    """Write resolved rows and their stale entries. `withdrawn` ones are no longer in force.

    Rows known to be `changing` need no comparison, which on a wide table is half the work.
    """
    # Leave out the tolerance: even the smallest correction must be written.
    table = dataclasses.replace(log.table, options={})
    judged, stale = list(withdrawn), []
    for part in parts:
        shown = part.shown_keys
        all_change = changing >= set(part.base.keys)
        leaving = set(part.keys) - set(() if all_change else shown)
        if leaving and table.head.rows:
            staged = stage_keys(tx.session, table.key_columns, leaving)
            tx.change(table).writes += bool(tx.retire(table, among(table.key_columns, staged.sql)))
        if shown and all_change:
            tx.append(table, f"select * from {corrected_rows(base, part).sql} q")
        elif shown:
            writes.upsert(tx, table, corrected_rows(base, part))
        judged += [correction.id for correction in part.corrections]
        stale += [
            {"correction_id": str(c.id), "variable": c.variable, "reason": reason}
            for c in part.corrections
            if (reason := part.resolution.stale.get(c.id))
        ]
    cleared = set(judged) - {int(record["correction_id"] or 0) for record in stale}
    if cleared and log.stale.head.rows:
        writes.delete(tx, log.stale, log.has_id_in(sorted(cleared)))
    if stale:
        writes.upsert(tx, log.stale, staged_records(log.stale, stale))


def corrected_rows(base: StoredTable, part: Resolved) -> Relation:
    """Base rows joined with a patch that has only the keys and the corrected columns."""
    session, rows, shown = base.snapshot.session, part.base.rows, part.shown_keys
    changes: defaultdict[str, dict[int, Text]] = defaultdict(dict)
    for key, cells in part.resolution.cells.items():
        for name, value in cells.items():
            changes[name][part.base.positions[key][0]] = value
    types: dict[str, str] = {}
    arrays = []
    for at, column in enumerate(base.key_columns):
        types |= {f"was_{column.physical}": column.type, column.physical: column.type}
        arrays += [rows[column.name], typed([key[at] for key in shown], column.type)]
    positions = integers(range(rows.num_rows))
    for column in base.select(changes):
        types[column.physical] = column.type
        arrays.append(_patched(rows[column.name], positions, changes[column.name], column.type))
    selected = ", ".join(
        f"{'p' if c.physical in types else 't'}.{c.physical} as {session.dialect.quote(c.name)}"
        for c in base.columns
    )
    equal = " and ".join(f"t.{c.physical} = p.was_{c.physical}" for c in base.key_columns)
    patch = stage(session, types, arrays)
    return Relation(
        f"(select {selected} from {base.current} t join {patch.sql} p on {equal})", patch.count
    )


def _patched(
    values: pa.ChunkedArray, positions: pa.Array, changes: Mapping[int, Text], type_name: str
) -> pa.ChunkedArray:
    which = pc.index_in(positions, value_set=integers(list(changes)))
    return pc.if_else(
        which.is_valid(), typed(list(changes.values()), type_name).take(which), values
    )
