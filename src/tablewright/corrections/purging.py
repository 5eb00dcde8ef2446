"""A purge of a corrected table, whose rows are in its base and its ledger too, under any key."""

from collections.abc import Collection

from tablewright.corrections.ledger import Ledger
from tablewright.corrections.lookup import among, stage_keys
from tablewright.corrections.overlay import publish, resolve_in
from tablewright.corrections.resolution import Identities, Standing
from tablewright.corrections.values import Key, keys_of
from tablewright.storage import erasure, writes
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def erase_everywhere(
    tx: Transaction, table: StoredTable, base: StoredTable, where: erasure.Where
) -> int:
    ledger = Ledger(table)
    proposed = ledger.as_standing(ledger.read("true"))
    standing = ledger.standing()
    renames = [c for c in standing if c.variable is None]
    parts = list(resolve_in(base, renames))
    moved = {key for part in parts for key in part.resolution.shown_keys}
    # A new key that collides is another row's, and that row must stay.
    stale = {number: why for part in parts for number, why in part.resolution.stale.items()}
    held = {key for part in parts for key in part.base.keys}
    same_row = Identities(
        c
        for c in renames
        if stale.get(c.id) != "key_collision" and not (c.key in held and c.value in held)
    )

    shown_count, shown_hit, shown_gone = _erase(tx, table, where)
    base_count, base_hit, base_gone = _erase(tx, base, where)
    if not shown_count and not base_count:
        return 0
    # A re-keyed row's last image under its old key is an earlier row, which condemns no key.
    doomed = {key for group in same_row.groups(base_gone | (shown_gone - moved)) for key in group}
    hit = {key for group in same_row.groups(shown_hit | base_hit) for key in group}
    shown_count += _erase_aliases(tx, table, base, [c for c in proposed if c.key in doomed])
    shown_count += _erase_keys(tx, table, doomed)
    base_count += _erase_keys(tx, base, doomed)

    # Of a row that stays, only corrections in effect do: the others may quote what was erased.
    applied = {c.id for c in standing if not c.baked} - ledger.stale_reasons().keys()
    ids = [
        c.id
        for c in proposed
        if c.key in doomed or ((c.key in hit or c.value in doomed) and c.id not in applied)
    ]
    theirs = ledger.has_id_in(ids)
    for records in (ledger.proposals, ledger.decisions, ledger.stale):
        tests = (
            writes.matching(records, tx.dialect, r, theirs) for r in (records.current, records.past)
        )
        erasure.erase_rows(tx, records, *tests)
    ledger = Ledger(tx.table(table.name))
    publish(tx, ledger, base, resolve_in(base, ledger.standing()))
    return max(shown_count, base_count)


def _erase(
    tx: Transaction, table: StoredTable, where: erasure.Where
) -> tuple[int, set[Key], set[Key]]:
    """The number of rows erased, the keys that lost some, and those that lost all."""
    key = table.key_columns
    names = ", ".join(column.physical for column in key)
    counts = (
        f"select {names}, count(*) as n from (select {names} from {table.current} "
        f"union all select {names} from {table.past}) q group by {names}"
    )
    before = tx.session.temp(counts)
    if not (erased := erasure.erase(tx, table, where)):
        return 0, set(), set()
    rows = tx.session.arrow(
        f"select {names}, a.n from {before.sql} b left join ({counts}) a using ({names}) "
        "where a.n is distinct from b.n",
        columns={column.physical: column.type for column in key} | {"left": "bigint"},
    )
    physical = [column.physical for column in key]
    gone = rows.filter(rows["left"].is_null())
    return erased, set(keys_of(rows, physical)), set(keys_of(gone, physical))


def _erase_keys(tx: Transaction, table: StoredTable, keys: Collection[Key]) -> int:
    listed = among(table.key_columns, stage_keys(tx.session, table.key_columns, keys).sql)
    return erasure.erase_rows(tx, table, listed, listed)


def _erase_aliases(
    tx: Transaction, table: StoredTable, base: StoredTable, corrections: list[Standing]
) -> int:
    """Rows once shown under a proposed key, at a time when the base had no row with that key."""
    key = table.key_columns
    aliases = {c.value for c in corrections if isinstance(c.value, tuple)}
    equal = " and ".join(f"b.{column.physical} = t.{column.physical}" for column in key)
    then = f"{equal} and b.valid_from <= t.valid_from"
    borrowed = (
        f"{among(key, stage_keys(tx.session, key, aliases).sql)} "
        f"and t.valid_from >= {base.options['since']} "
        f"and not exists (select 1 from {base.current} b where {then}) "
        f"and not exists (select 1 from {base.past} b where {then} and b.valid_to > t.valid_from)"
    )
    return erasure.erase_rows(tx, table, "false", borrowed)
