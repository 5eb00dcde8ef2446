"""Works out and checks what a write would change, before `writes` applies it."""

from dataclasses import dataclass, replace

from tablewright.engines.base import Relation, Session
from tablewright.errors import DataError, StoreError
from tablewright.storage.commits import Counts
from tablewright.storage.diff import keyed_diff, net_rows, within_tolerance
from tablewright.storage.forgotten import leave_out
from tablewright.storage.key_checks import (
    require_new_keys,
    require_valid_given_key,
    require_valid_key,
    require_within,
)
from tablewright.storage.scopes import ReplaceScope, ScopeLike, resolve_scope
from tablewright.storage.slices import key_ranges
from tablewright.storage.tables import StoredTable, physical_names

_MAX_PROBED_COLUMNS = 16


@dataclass(frozen=True)
class Changeset:
    """Queries for the rows to add (under physical names) and for the ids of those to remove.

    `barred` counts the given rows that were left out, because they are of forgotten people.
    """

    counts: Counts
    arriving: str
    leaving: str = ""
    barred: int = 0


def physical_rows(session: Session, table: StoredTable, relation: Relation) -> str:
    named = ", ".join(f"q.{session.dialect.quote(c.name)} as {c.physical}" for c in table.columns)
    return f"select {named} from {relation.sql} q"


def inserting(session: Session, table: StoredTable, relation: Relation) -> Changeset:
    new, barred = leave_out(table, physical_rows(session, table, relation))
    return replace(_adding(session, table, new, relation.count - barred), barred=barred)


def upserting(session: Session, table: StoredTable, relation: Relation) -> Changeset:
    if not table.key:
        raise DataError(f"{table.name} has no key, so upsert cannot match rows. Use insert.")
    if not table.head.rows or not relation.count:
        return inserting(session, table, relation)
    new, barred = leave_out(table, physical_rows(session, table, relation))
    require_valid_given_key(session, table, new, relation.count)
    changeset, _ = _keyed(session, table, new, relation.count - barred, "true", removals=False)
    return replace(changeset, barred=barred)


def replacing(
    session: Session, table: StoredTable, relation: Relation, scope: ScopeLike | ReplaceScope
) -> Changeset:
    given = physical_rows(session, table, relation)
    # A group is replaced even if all its given rows are left out.
    part = scope if isinstance(scope, ReplaceScope) else resolve_scope(session, table, given, scope)
    new, barred = leave_out(table, given)
    count = relation.count - barred
    if part is not None and count:
        require_within(session, table, new, part)
    if not table.head.rows:
        changeset = _adding(session, table, new, count)
    elif table.key:
        changeset = _replacing_by_key(session, table, new, count, part)
    else:
        changeset = netting(
            session,
            table,
            f"select q.*, 1 as weight from ({new}) q union all "
            f"select {physical_names(table.columns)}, -1 from {table.current} t "
            f"where {part.where if part else 'true'}",
        )
    return replace(changeset, barred=barred)


def netting(session: Session, table: StoredTable, signed: str) -> Changeset:
    """The changeset for physical rows with a `weight`: the copies to add, or to remove."""
    dialect = session.dialect
    names = [column.physical for column in table.columns]
    net = session.temp(net_rows(signed, names, "weight"))
    if not net.count:
        return Changeset(Counts(0, 0, 0), "")
    # Plain equality can use an index or skip blocks, so find the columns that allow it.
    probed = table.key_columns or table.columns[:_MAX_PROBED_COLUMNS]
    keys = physical_names(table.key_columns)
    rows_in, rows_out, most, distinct, *has_null = session.fetch(
        "select coalesce(sum(weight) filter (where weight > 0), 0), "
        "coalesce(-sum(weight) filter (where weight < 0), 0), max(weight), "
        f"{f'count(distinct ({keys}))' if keys else '0'}, "
        f"{', '.join(f'bool_or({c.physical} is null and weight < 0)' for c in probed)} "
        f"from {net.sql}"
    )[0]
    rows_in, rows_out = int(rows_in), int(rows_out)
    plain = {column.id for column, null in zip(probed, has_null, strict=True) if not null}
    equal = " and ".join(
        f"t.{c.physical} = s.{c.physical}"
        if c.id in plain
        else dialect.same(f"t.{c.physical}", f"s.{c.physical}", c.type)
        for c in table.columns
    )
    matched = f"from {table.current} t join {net.sql} s on {equal} where s.weight < 0"
    leaving = f"select t.{dialect.row_id} {matched}"
    if not table.key:
        leaving = (
            f"select rid from (select t.{dialect.row_id} as rid, s.weight, row_number() over "
            f"(partition by s.{dialect.row_id} order by t.valid_from desc) as nth {matched}) q "
            "where nth <= -weight"
        )
    repeated = dialect.repeat("s.weight") if most > 1 else ""
    arriving = f"select {', '.join(names)} from {net.sql} s {repeated} where s.weight > 0"
    changed = rows_in + rows_out - distinct if keys else 0
    return Changeset(Counts(rows_in - changed, changed, rows_out - changed), arriving, leaving)


def _adding(session: Session, table: StoredTable, new: str, count: int) -> Changeset:
    if table.key and count:
        require_valid_given_key(session, table, new, count)
        if table.head.rows:
            require_new_keys(session, table, new, "is already in the table; upsert changes rows")
    return Changeset(Counts(count, 0, 0), new)


def _replacing_by_key(
    session: Session, table: StoredTable, new: str, count: int, scope: ReplaceScope | None
) -> Changeset:
    stored = table.head.rows
    if scope is not None:
        stored = session.value(f"select count(*) from {table.current} t where {scope.where}")
    changeset, added = _keyed(
        session, table, new, count, scope.where if scope else "true", removals=True
    )
    # Stored keys are unique, so the matched rows of both sides are equally many unless a new key
    # repeats. That leaves only the added rows to check, not the whole input.
    if count - changeset.counts.added != stored - changeset.counts.removed:
        require_valid_key(session, table, new)
        raise StoreError(
            f"{table.name}: the rows changed while they were being read, or the table was "
            "modified from outside. Nothing was written; `store.check()` tests for the latter."
        )
    if changeset.counts.added:
        try:
            require_valid_key(session, table, added)
        except DataError:
            require_valid_key(session, table, new)  # counts the offenders in the whole input
            raise
        if scope is not None and not set(scope.columns) <= set(table.key_columns):
            require_new_keys(session, table, added, "the table already has outside the scope")
    return changeset


def _keyed(
    session: Session, table: StoredTable, new: str, count: int, where: str, *, removals: bool
) -> tuple[Changeset, str]:
    """Compare by key. Return the changeset, and a query for only its rows with new keys."""
    dialect, key = session.dialect, table.key_columns
    names = physical_names(table.columns)
    stored = f"select {dialect.row_id} as rid, {names} from {table.current} t where {where}"
    parts = [
        session.temp(
            keyed_diff(
                dialect,
                f"select * from ({new}) t where {within}",
                f"{stored} and {within}",
                key,
                [column for column in table.columns if column not in key],
                selected="o.rid, n.*",
                near=within_tolerance(table.options.get("tolerance"), dialect),
                removals=removals,
            )
        )
        for within in key_ranges(session, table, count)
    ]
    united = " union all ".join(f"select * from {part.sql}" for part in parts)
    # Each subquery takes time to plan, in every statement that reads the difference.
    whole = f"({united}) d" if len(parts) > 1 else parts[0].sql
    diff = Relation(whole, sum(part.count for part in parts))
    leaving, arriving = 0, 0
    if diff.count:
        leaving, arriving = session.fetch(f"select count(rid), count(present) from {diff.sql}")[0]
    changed = leaving + arriving - diff.count
    changeset = Changeset(
        Counts(arriving - changed, changed, leaving - changed),
        f"select {names} from {diff.sql} where present",
        f"select rid from {diff.sql} where rid is not null",
    )
    return changeset, f"select {names} from {diff.sql} where rid is null"
