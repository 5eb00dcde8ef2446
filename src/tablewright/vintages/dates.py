"""`NAME_vintage_dates`: each vintage, how it was written, and its counts against the one before."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from tablewright.engines.dialect import Dialect
from tablewright.storage.commits import Counts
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
    archive: Archive, dates: Sequence[VintageDate], version: int | None = None
) -> list[VintageDate]:
    """Count the changes and the rows of every vintage again."""
    counted = count_changes(archive, [each.as_of for each in dates], version)
    return with_counts(dates, counted)


def count_changes(
    archive: Archive, moments: Collection[date], version: int | None = None
) -> dict[date, Counts]:
    """Count the keys that the archive adds, changes and removes at each of these dates."""
    if not moments:
        return {}
    dialect, names = archive.table.snapshot.dialect, archive.rows.layout_at(version).key[:-1]
    key = [f"k{number}" for number in range(len(names))]
    starts, ends = (
        f"select * from ({rows_sql(archive.rows, dialect, version, [*names, column])}) "
        f"q({', '.join(key)}, moment) where moment in ({', '.join(map(archive.literal, moments))})"
        for column in (KNOWN_FROM, KNOWN_UNTIL)
    )
    found = archive.table.snapshot.session.fetch(
        "select moment, count(s.moment), count(e.moment), count(*) "
        f"from ({starts}) s full join ({ends}) e using ({', '.join(key)}, moment) group by 1"
    )
    return dict.fromkeys(moments, Counts(0, 0, 0)) | {
        moment: Counts(keys - ended, started + ended - keys, keys - started)
        for moment, started, ended, keys in found
    }


def with_counts(
    dates: Iterable[VintageDate], counted: Mapping[date, Counts], rows: int = 0
) -> list[VintageDate]:
    """Give some vintages new counts, and all their number of rows, going on from `rows`."""
    result = []
    for moment, _, added, changed, removed, written in dates:
        added, changed, removed = counted.get(moment, (added, changed, removed))
        rows += added - removed
        result.append(VintageDate(moment, rows, added, changed, removed, written))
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
