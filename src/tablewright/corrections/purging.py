"""Erases rows from a corrected table, its base and its corrections, under any key they had."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa

from tablewright.corrections.key_history import KeyHistory, stored_keys
from tablewright.corrections.log import CorrectionLog, as_recorded, naming_texts, stored_name
from tablewright.corrections.lookup import among, stage, stage_keys
from tablewright.corrections.overlay import publish, resolve_in
from tablewright.corrections.resolution import Correction, Identities
from tablewright.corrections.values import Key, Text, respell, typed
from tablewright.formats.arrays import integers
from tablewright.storage import erasure, writes
from tablewright.storage.erasure import Match
from tablewright.storage.former_columns import history_of
from tablewright.storage.reads import added_without_match
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def erase_everywhere(tx: Transaction, table: StoredTable, base: StoredTable, match: Match) -> int:
    """Erase the matching rows and their corrections. Return the number of stored rows."""
    log, keys = CorrectionLog(table), KeyHistory(base)
    recorded = log.read("true")
    proposed = keys.corrections(log, recorded)
    active = log.in_force()
    same_row, moved = _identities(base, active, proposed)

    def linked(some: Iterable[Key]) -> set[Key]:
        return {key for group in same_row.groups(some) for key in group}

    def without_rows(some: set[Key], *tables: StoredTable) -> set[Key]:
        return some.difference(*(keys.still_stored(each, some) for each in tables))

    # Test everything before erasing anything, since the condition may itself read the table.
    found = [(each, *erasure.find(each, match)) for each in (table, base)]
    # A prune may have left only the corrections, so what they quote is tested too.
    quoting = [(c, key) for c, key, met in _test_quoted(base, recorded, proposed, match) if met]
    erased = erasure.Erased(tx).kept
    shown_count, base_count = (erasure.erase_rows(tx, *rows) for rows in found)
    shown_hit, base_hit = (keys.of_rows(each, erased.get(each.id)) for each in (table, base))
    quoted, hit = linked(key for _, key in quoting), linked(shown_hit | base_hit)
    if not (shown_count or base_count or quoted):
        return 0
    # A row that got a new key left an old row behind. Erasing that does not erase the key.
    gone = linked(without_rows(base_hit, base) | (without_rows(shown_hit, table) - moved))
    by_key = {c for column in base.key_columns for c in history_of(base, column).ids}
    if all(ids & by_key for ids in match.tested):
        gone |= quoted
    else:
        gone |= quoted - linked(quoted - without_rows(quoted, table, base))

    aliases = {c.value for c in proposed if c.key in gone and isinstance(c.value, tuple)}
    shown_count += _erase_aliases(tx, table, base, keys, aliases)
    for whole in keys.matches(gone):
        shown_count += erasure.erase(tx, table, whole)
        base_count += erasure.erase(tx, base, whole)

    # A row that stays keeps only its applied corrections: the others may quote what was erased.
    applied = {c.id for c in active if not c.baked} - log.stale_reasons().keys()
    former = (k for other in keys.others for k in stored_keys(base, erased.get(base.id), other))
    naming = _naming_any(recorded, former) | {c.id for c, _ in quoting}
    theirs = log.has_id_in(
        [
            c.id
            for c in proposed
            if c.key in gone
            or ((c.key in hit or c.value in gone or c.id in naming) and c.id not in applied)
        ]
    )
    for records in (log.proposals, log.decisions, log.stale):
        tests = (
            writes.matching(records, tx.dialect, r, theirs) for r in (records.current, records.past)
        )
        erasure.erase_rows(tx, records, *tests)
    log = CorrectionLog(tx.table(table.name))
    publish(tx, log, base, resolve_in(base, log.in_force()))
    return max(shown_count, base_count)


def count_untestable(table: StoredTable, base: StoredTable, match: Match) -> int:
    """Count the corrections that have no stored row, and lack a column that `match` tests."""
    log, keys = CorrectionLog(table), KeyHistory(base)
    recorded = log.read("true")
    proposed = keys.corrections(log, recorded)
    unknown = {c.key for c in proposed}
    unknown -= {key for _, key, _ in _test_quoted(base, recorded, proposed, match)}
    groups = Identities(proposed).groups(unknown)
    involved = [key for group in groups for key in group]
    stored = keys.still_stored(base, involved) | keys.still_stored(table, involved)
    unknown -= {key for group in groups if stored.intersection(group) for key in group}
    return sum(c.key in unknown for c in proposed)


def _identities(
    base: StoredTable, active: list[Correction], proposed: list[Correction]
) -> tuple[Identities, set[Key]]:
    """The links between the keys of one row, and the keys that are now shown as others."""
    renames = {c.id: c for c in active if c.variable is None}
    parts = list(resolve_in(base, list(renames.values())))
    stale = {number: why for part in parts for number, why in part.resolution.stale.items()}
    held = {key for part in parts for key in part.base.keys}
    # A new key that collides belongs to another row, which must not be erased.
    same_row = Identities(
        c
        for c in proposed
        if c.id in renames
        and stale.get(c.id) != "key_collision"
        and not (c.key in held and c.value in held)
    )
    return same_row, {key for part in parts for key in part.resolution.shown_keys}


def _test_quoted(
    base: StoredTable, recorded: pa.Table, proposed: list[Correction], match: Match
) -> list[tuple[Correction, Key, bool]]:
    """Test the rows that corrections quote, of those that have every column of the condition."""
    rows = [
        (correction, key, cells)
        for correction, key, cells in _quoted_rows(base, recorded, proposed)
        if all(ids & cells.keys() for ids in match.tested)
    ]
    if not rows:
        return []
    types, arrays = {"place": "bigint"}, [integers(range(len(rows)))]
    for number in {number for column in match.columns.values() for number in column.ids}:
        types[f"c{number}"] = kind = base.physical_types[f"c{number}"]
        texts = respell([cells.get(number) for *_, cells in rows], [kind] * len(rows))
        arrays.append(typed([text if isinstance(text, str) else None for text in texts], kind))
    session = base.snapshot.session
    quoted = session.temp(f"select * from {stage(session, types, arrays).sql} q").sql
    matching = session.dialect.among_rows("t", match.row_ids(base, quoted))
    places = {place for (place,) in session.fetch(f"select place from {quoted} t where {matching}")}
    return [(c, key, place in places) for place, (c, key, _) in enumerate(rows)]


def _quoted_rows(
    base: StoredTable, recorded: pa.Table, proposed: list[Correction]
) -> Iterator[tuple[Correction, Key, dict[int, Text]]]:
    """What each correction says of its row before and after it, as texts by stored column id."""
    columns = {column.id: column for layout in base.layouts for column in layout.columns}
    ids = {number: history_of(base, column).ids for number, column in columns.items()}
    named = {stored_name(c.name): c.id for layout in base.layouts for c in layout.columns}
    naming = {named[n]: as_recorded(recorded, n) for n in recorded.column_names if n in named}
    records = recorded.select(["variable_id", "prior", "value"]).to_pylist()
    for at, (correction, record) in enumerate(zip(proposed, records, strict=True)):
        cells = {each: texts[at] for number, texts in naming.items() for each in ids[number]}
        changed = ids.get(record["variable_id"], frozenset())
        prior = dict.fromkeys(changed, record["prior"]) if correction.prior_known else {}
        yield correction, correction.key, cells | prior
        if isinstance(correction.value, tuple):
            parts = zip(base.key_columns, correction.value, strict=True)
            yield (
                correction,
                correction.value,
                {each: text for c, text in parts for each in ids[c.id]},
            )
        elif changed:
            yield correction, correction.key, cells | dict.fromkeys(changed, record["value"])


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


def _erase_aliases(
    tx: Transaction, table: StoredTable, base: StoredTable, keys: KeyHistory, shown: Collection[Key]
) -> int:
    """Erase past rows that were shown under a corrected key which the base then lacked."""
    erased = 0
    for form, fitting in keys.in_each_form(shown):
        if all(column.physical in table.physical_types for column in form):
            listed = among(form, stage_keys(tx.session, form, fitting).sql)
            borrowed = f"{listed} and {added_without_match(base, form, base.options['since'])}"
            erased += erasure.erase_rows(tx, table, "false", borrowed)
    return erased
