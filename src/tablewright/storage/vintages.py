"""Reads a table as it was known on a date. The package `vintages` writes what is read here."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time

from tablewright.declarations.names import vintage_tables
from tablewright.engines.dialect import Dialect
from tablewright.errors import DefinitionError, NotFoundError
from tablewright.schedule.instants import Moment, parse_moment, zone
from tablewright.storage.reads import rows_sql
from tablewright.storage.tables import Head, StoredTable

KNOWN_FROM, KNOWN_UNTIL = "known_from", "known_until"
# A head has the random id of its commit, so no other store or later write has the same key.
_first_dates: dict[tuple[int, Head, int, int | None], date | None] = {}


def has_vintages(table: StoredTable) -> bool:
    return bool(table.options.get("vintages"))


def vintages_owner(table: StoredTable) -> StoredTable | None:
    """The table with vintages that this one is, or whose vintages it lists."""
    if table.kind != "vintages":
        return table if has_vintages(table) else None
    tables = filter(has_vintages, table.snapshot.tables())
    return next((owner for owner in tables if table.name in vintage_tables(owner.name)), None)


def require_vintages(table: StoredTable) -> None:
    if not has_vintages(table):
        raise DefinitionError(
            f"{table.name} has no vintages, so it takes no as_of. Declare it with vintages=True."
        )


def vintage_moment(table: StoredTable, as_of: Moment, *, day_at: time = time.min) -> date:
    """Return `as_of` in the table's unit: a date in the store's zone, or an instant.

    For instants, a day that is given without a time stands for its time `day_at`.
    """
    return moment_in(table.options["vintages"], table.snapshot.tz, as_of, day_at)


def moment_in(unit: str, zone_name: str, as_of: Moment, day_at: time = time.min) -> date:
    """Like `vintage_moment`, for a table that may not exist yet."""
    tz, moment = zone(zone_name), parse_moment(as_of, "as_of")
    if _is_day(as_of):
        moment = datetime.combine(moment, day_at)
    moment = moment.astimezone(tz) if moment.tzinfo else moment.replace(tzinfo=tz)
    return moment.date() if unit == "date" else moment.astimezone(UTC)


def rows_as_of(
    table: StoredTable,
    dialect: Dialect,
    as_of: Moment,
    version: int | None = None,
    columns: Iterable[str] | None = None,
) -> str:
    """Like `rows_sql`, for the rows as they were published at `as_of`, without corrections.

    A day includes all that was published on it. Raises before the version's first vintage.
    """
    require_vintages(table)
    snap, moment = table.snapshot, vintage_moment(table, as_of, day_at=time.max)
    archive, dates = map(snap.table, vintage_tables(table.name))
    first = _first_date(archive, dates, version)
    if first is None or moment < first:
        then = "" if version is None else f" at version {version}"
        known = f"Its first is of {spelled(table, first)}." if first else "It has none."
        raise NotFoundError(f"{table.name} has no vintage as of {as_of}{then}. {known}")
    names = [column.name for column in table.select(columns, version)]
    rows = rows_sql(archive, dialect, version, [*dict.fromkeys(names), KNOWN_FROM, KNOWN_UNTIL])
    selected = ", ".join(map(dialect.quote, names)) or "1 as _tw_row"
    return f"select {selected} from ({rows}) t where {known_at(dialect.literal(moment))}"


def archive_as_of(
    listing: StoredTable, table: StoredTable, as_of: Moment, version: int | None
) -> str:
    """The rows that one of the `vintage_tables` would have without the vintages after `as_of`."""
    dialect = table.snapshot.dialect
    rows_as_of(table, dialect, as_of, version)  # raises before the first vintage
    moment = dialect.literal(vintage_moment(table, as_of, day_at=time.max))
    rows = rows_sql(listing, dialect, version)
    if listing.name == vintage_tables(table.name)[1]:
        return f"select * from ({rows}) t where as_of <= {moment}"
    until = f"case when {KNOWN_UNTIL} <= {moment} then {KNOWN_UNTIL} end as {KNOWN_UNTIL}"
    names = listing.layout_at(version).types
    selected = ", ".join(until if name == KNOWN_UNTIL else dialect.quote(name) for name in names)
    return f"select {selected} from ({rows}) t where {KNOWN_FROM} <= {moment}"


def known_at(moment: str, start: str = KNOWN_FROM, end: str = KNOWN_UNTIL) -> str:
    """A predicate for the archive's rows that were known at `moment`, which is SQL."""
    return f"{start} <= {moment} and ({end} is null or {end} > {moment})"


def spelled(table: StoredTable, moment: date) -> str:
    """A vintage's date or time for a message, in the store's zone."""
    if isinstance(moment, datetime):
        moment = moment.astimezone(zone(table.snapshot.tz))
    return moment.isoformat()


def _first_date(archive: StoredTable, dates: StoredTable, version: int | None) -> date | None:
    """The date of the first vintage. It is cached, since finding it is a fifth of a small read."""
    snap, key = dates.snapshot, (dates.id, dates.head, archive.epoch, version)
    if key in _first_dates:
        return _first_dates[key]
    if version is None or dates.readable(version):
        listed = rows_sql(dates, snap.dialect, version, ["as_of"])
    else:  # a purge keeps the dates only at releases
        listed = rows_sql(archive, snap.dialect, version, [KNOWN_FROM])
    first: date | None = snap.session.value(f"select min(moment) from ({listed}) q(moment)")
    # Until the commit, the same head can come with other dates.
    if dates.head.version <= snap.version:
        _first_dates[key] = first
    return first


def _is_day(as_of: Moment) -> bool:
    if isinstance(as_of, str):
        with suppress(ValueError):
            as_of = date.fromisoformat(as_of.strip())
    return not isinstance(as_of, str | datetime)
