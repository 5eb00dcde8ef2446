"""Refuses a write whose keys are NULL, repeated or taken, or whose rows are out of scope."""

from collections.abc import Sequence

from tablewright.engines.base import Session
from tablewright.errors import DataError
from tablewright.storage.reads import added_at
from tablewright.storage.scopes import ReplaceScope
from tablewright.storage.tables import Column, StoredTable, physical_names
from tablewright.storage.transaction import Transaction

_MAX_OFFENDERS = 10_000
_MANY_ROWS = 50_000


def require_valid_key(
    session: Session, table: StoredTable, rows: str, key: Sequence[Column] | None = None
) -> None:
    """Refuse NULL and repeated keys among `rows`, a query under physical names."""
    key = table.key_columns if key is None else key
    names = physical_names(key)
    missing = " or ".join(f"{column.physical} is null" for column in key)
    # A collision of hashes only leads to the exact test below.
    if not session.value(session.dialect.key_faults([column.physical for column in key], rows)):
        return
    spelled = ", ".join(column.name for column in key)
    nulls = f"select * from ({rows}) t where {missing}"
    refuse(session, table, nulls, f"a NULL in the key ({spelled})")
    repeated = f"select {names} from ({rows}) t group by {names} having count(*) > 1"
    duplicates = f"select * from ({rows}) t where ({names}) in ({repeated}) order by {names}"
    refuse(session, table, duplicates, f"a duplicate key ({spelled})")


def require_valid_given_key(session: Session, table: StoredTable, rows: str, count: int) -> None:
    """The same for about `count` rows of a write. Many are checked at once if they are sorted."""
    if count >= _MANY_ROWS:
        key = [column.physical for column in table.key_columns]
        lags = ", ".join(f"lag({name}) over () as {name}_before" for name in key)
        names, before = ", ".join(key), ", ".join(f"{name}_before" for name in key)
        # Other rows end this at their first step down.
        if not session.fetch(
            f"select 1 from (select {names}, {lags} from ({rows}) t) t where "
            f"{' or '.join(f'{name} is null' for name in key)} "
            f"or ({key[0]}_before is not null and ({names}) <= ({before})) limit 1"
        ):
            return
    require_valid_key(session, table, rows)


def require_valid_added_keys(tx: Transaction, table: StoredTable) -> None:
    """Refuse NULL and repeated keys among the rows that this transaction has added."""
    key = physical_names(table.key_columns)
    rows = (
        f"{added_at(table, '*', tx.next_version)} union all select * from {table.current} "
        f"where valid_from < {tx.next_version} "
        f"and ({key}) in ({added_at(table, key, tx.next_version)})"
    )
    require_valid_key(tx.session, table, rows)


def require_within(session: Session, table: StoredTable, rows: str, scope: ReplaceScope) -> None:
    if not scope.from_rows:
        outside = f"select * from ({rows}) t where ({scope.where}) is not true"
        spelled = ", ".join(column.name for column in scope.columns) or "which is empty"
        refuse(session, table, outside, f"a value outside the scope ({spelled})")


def require_new_keys(session: Session, table: StoredTable, rows: str, advice: str) -> None:
    names = physical_names(table.key_columns)
    taken = f"select * from ({rows}) t where ({names}) in (select {names} from {table.current} s)"
    refuse(session, table, taken, f"a key ({', '.join(table.key)}) that {advice}")


def refuse(session: Session, table: StoredTable, offenders: str, fault: str) -> None:
    """Raise if the query `offenders` has any rows."""
    count = session.value(f"select count(*) from ({offenders}) q")
    if not count:
        return
    names = physical_names(table.columns)
    rows = session.arrow(
        f"select {names} from ({offenders}) q limit {_MAX_OFFENDERS}", (), table.types
    )
    raise DataError(
        f"{table.name}: {count:,} {'row has' if count == 1 else 'rows have'} {fault}. "
        "Nothing was written.",
        rows=rows,
    )
