"""`NAME_vintage_dates`: each vintage, how it was written, and its counts against the one before."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date
from typing import NamedTuple

from tablewright.engines.dialect import Dialect
from tablewright.storage.reads import rows_sql
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import KNOWN_FROM, KNOWN_UNTIL
from tablewright.vintages.archive import Archive

# A whole vintage states every row, and a scoped one those of its scopes. An edited one was made
# from the vintage before it, by an insert, an upsert or a delete.
WHOLE, SCOPED, EDITED = "whole", "scoped", "edited"
COUNTS = ("rows", "added", "changed", "removed")
# Up to this many dates are faster to fetch than to choose from.
_FEW = 500


class VintageDate(NamedTuple):
    as_of: date
    rows: int
    added: int
    changed: int
    removed: int
    written: str


def date_columns(unit: str) -> dict[str, str]:
    return {"as_of": unit, **dict.fromkeys(COUNTS, "bigint"), "written": "text"}


def read_dates(archive: Archive, version: int | None = None) -> list[VintageDate]:
    """Every vintage, oldest first."""
    dates = archive.dates
    query = rows_sql(dates, dates.snapshot.dialect, version)
    return sorted(map(VintageDate._make, dates.snapshot.session.fetch(query)))


def dates_around(archive: Archive, moment: date) -> list[VintageDate]:
    """At least the last vintage before `moment`, and all from then on."""
    dates = archive.dates
    if dates.head.rows <= _FEW:
        return read_dates(archive)
    listed, at = rows_sql(dates, dates.snapshot.dialect), archive.literal(moment)
    previous = f"select coalesce(max(as_of), {at}) from ({listed}) p where as_of < {at}"
    query = f"select * from ({listed}) q where as_of >= ({previous})"
    return sorted(map(VintageDate._make, dates.snapshot.session.fetch(query)))


def recounted(
    archive: Archive,
    dates: Sequence[VintageDate],
    stale: Collection[date] | None = None,
    version: int | None = None,
) -> list[VintageDate]:
    """Count again the changes at the `stale` dates, or at all, and the rows from the first on."""
    dialect, names = archive.table.snapshot.dialect, archive.rows.layout_at(version).key[:-1]
    stored = rows_sql(archive.rows, dialect, version, [*names, KNOWN_FROM, KNOWN_UNTIL])
    key = ", ".join(f"k{number}" for number in range(len(names)))
    listed = ", ".join(map(archive.literal, stale or ()))
    events = " union all ".join(
        f"select {key}, {column} as moment, {sign} as sign from ({stored}) a({key}, starts, ends) "
        f"where {column} {f'in ({listed})' if listed else 'is not null'}"
        for column, sign in (("starts", 1), ("ends", -1))
    )
    counted = archive.table.snapshot.session.fetch(
        "select moment, count(*) filter (where net > 0), count(*) filter (where net = 0), "
        "count(*) filter (where net < 0) "
        f"from (select moment, sum(sign) as net from ({events}) e group by moment, {key}) q "
        "group by moment"
    )
    counts, rows, result = {moment: rest for moment, *rest in counted}, 0, []
    first = min(stale or (), default=None)
    for each in dates:
        _, _, added, changed, removed, _ = each
        if first and each.as_of < first:
            rows = each.rows
        else:
            if not stale or each.as_of in stale:
                added, changed, removed = counts.get(each.as_of, (0, 0, 0))
            rows += added - removed
        result.append(VintageDate(each.as_of, rows, added, changed, removed, each.written))
    return result


def write_dates(
    tx: Transaction, archive: Archive, old: Collection[VintageDate], new: Collection[VintageDate]
) -> None:
    """Write the difference between two lists of vintages."""
    table, literal = archive.dates, tx.dialect.literal
    leaving, arriving = set(old) - set(new), sorted(set(new) - set(old))
    if leaving:
        listed = ", ".join(literal(each.as_of) for each in leaving)
        tx.retire(table, f"t.{table.columns[0].physical} in ({listed})")
    if arriving:
        tx.append(table, as_values(tx.dialect, arriving))
    if leaving or arriving:
        change = tx.change(table)
        change.writes += 1
        change.changed = len({v.as_of for v in leaving} & {v.as_of for v in arriving})


def as_values(dialect: Dialect, dates: Iterable[VintageDate]) -> str:
    return "values " + ", ".join(f"({', '.join(map(dialect.literal, each))})" for each in dates)
