"""Erases rows from a corrected table, its base and its corrections, under any key they had."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from tablewright.corrections.log import CorrectionLog, naming_texts
from tablewright.corrections.lookup import among, stage_keys
from tablewright.corrections.overlay import publish, resolve_in
from tablewright.corrections.resolution import Correction, Identities
from tablewright.corrections.values import Key, Text, keys_of
from tablewright.storage import erasure, writes
from tablewright.storage.reads import added_without_match
from tablewright.storage.tables import Column, StoredTable
from tablewright.storage.transaction import Transaction


def erase_everywhere(tx: Transaction, table: StoredTable, base: StoredTable, where: str) -> int:
    """Erase the matching rows and their corrections. Return the number of stored rows."""
    log = CorrectionLog(table)
    recorded = log.read("true")
    proposed = log.as_corrections(recorded)
    active = log.in_force()
    renames = [c for c in active if c.variable is None]
    parts = list(resolve_in(base, renames))
    moved = {key for part in parts for key in part.resolution.shown_keys}
    # A new key that collides belongs to another row, which must not be erased.
    stale = {number: why for part in parts for number, why in part.resolution.stale.items()}
    held = {key for part in parts for key in part.base.keys}
    same_row = Identities(
        c
        for c in renames
        if stale.get(c.id) != "key_collision" and not (c.key in held and c.value in held)
    )

    shown, in_base = (_KeyCounts(tx, each, each.key_columns) for each in (table, base))
    former = [_KeyCounts(tx, base, key) for key in _former_keys(base)]
    shown_count, base_count = (erasure.erase(tx, each, where) for each in (table, base))
    if not shown_count and not base_count:
        return 0
    (shown_hit, shown_gone), (base_hit, base_gone) = shown.losses(), in_base.losses()
    # A row that got a new key left an old row behind. Erasing that does not erase the key.
    erased_keys = {
        key for group in same_row.groups(base_gone | (shown_gone - moved)) for key in group
    }
    hit = {key for group in same_row.groups(shown_hit | base_hit) for key in group}
    shown_count += _erase_aliases(tx, table, base, [c for c in proposed if c.key in erased_keys])
    shown_count += _erase_keys(tx, table, erased_keys)
    base_count += _erase_keys(tx, base, erased_keys)

    # A row that stays keeps only its applied corrections: the others may quote what was erased.
    applied = {c.id for c in active if not c.baked} - log.stale_reasons().keys()
    once_named = _naming_any(recorded, (key for each in former for key in each.losses()[0]))
    ids = [
        c.id
        for c in proposed
        if c.key in erased_keys
        or ((c.key in hit or c.value in erased_keys or c.id in once_named) and c.id not in applied)
    ]
    theirs = log.has_id_in(ids)
    for records in (log.proposals, log.decisions, log.stale):
        tests = (
            writes.matching(records, tx.dialect, r, theirs) for r in (records.current, records.past)
        )
        erasure.erase_rows(tx, records, *tests)
    log = CorrectionLog(tx.table(table.name))
    publish(tx, log, base, resolve_in(base, log.in_force()))
    return max(shown_count, base_count)


class _KeyCounts:
    """Counts the stored rows of each key before an erasure, to find out what it removed."""

    def __init__(self, tx: Transaction, table: StoredTable, key: Sequence[Column]) -> None:
        self._session = tx.session
        self._types = {column.physical: table.physical_types[column.physical] for column in key}
        self._names = names = ", ".join(self._types)
        # A row from the time of another key may lack this one.
        complete = " and ".join(f"{name} is not null" for name in self._types)
        self._counts = (
            f"select {names}, count(*) as n from (select {names} from {table.current} "
            f"union all select {names} from {table.past}) q where {complete} group by {names}"
        )
        self._before = tx.session.temp(self._counts)

    def losses(self) -> tuple[set[Key], set[Key]]:
        """The keys that have lost some rows since, and those that have lost all."""
        rows = self._session.arrow(
            f"select {self._names}, a.n from {self._before.sql} b left join ({self._counts}) a "
            f"using ({self._names}) where a.n is distinct from b.n",
            columns=self._types | {"left": "bigint"},
        )
        gone = rows.filter(rows["left"].is_null())
        return set(keys_of(rows, list(self._types))), set(keys_of(gone, list(self._types)))


def _former_keys(table: StoredTable) -> list[list[Column]]:
    keys = {}
    for layout in table.layouts:
        key = [column for column in layout.columns if column.name in layout.key]
        keys[frozenset(column.id for column in key)] = key
    del keys[frozenset(column.id for column in table.key_columns)]
    return [key for key in keys.values() if key]


def _naming_any(recorded: pa.Table, keys: Iterable[Key]) -> set[int]:
    """The ids of corrections that contain every part of one of these keys, in any columns."""
    by_first: defaultdict[Text, list[Key]] = defaultdict(list)
    for key in keys:
        by_first[key[0]].append(key)
    if not by_first:
        return set()
    return {
        number
        for number, texts in zip(
            recorded["correction_id"].to_pylist(), naming_texts(recorded), strict=True
        )
        if any(texts.issuperset(key) for text in texts for key in by_first.get(text, ()))
    }


def _erase_keys(tx: Transaction, table: StoredTable, keys: Collection[Key]) -> int:
    listed = among(table.key_columns, stage_keys(tx.session, table.key_columns, keys).sql)
    return erasure.erase_rows(tx, table, listed, listed)


def _erase_aliases(
    tx: Transaction, table: StoredTable, base: StoredTable, corrections: list[Correction]
) -> int:
    """Erase past rows that were shown under a corrected key which the base then lacked."""
    key = table.key_columns
    aliases = {c.value for c in corrections if isinstance(c.value, tuple)}
    borrowed = (
        f"{among(key, stage_keys(tx.session, key, aliases).sql)} "
        f"and {added_without_match(base, key, base.options['since'])}"
    )
    return erasure.erase_rows(tx, table, "false", borrowed)
