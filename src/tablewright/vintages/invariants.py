"""Checks a table's vintages, for `store.check`. It shares no SQL with what writes them."""

from collections.abc import Iterator

from tablewright.declarations.types import FLOATS
from tablewright.storage.reads import rows_sql
from tablewright.vintages.archive import Archive


def verify(archive: Archive) -> Iterator[str]:
    snap = archive.table.snapshot
    rows, dates = (rows_sql(table, snap.dialect) for table in (archive.rows, archive.dates))
    for fault, query in _tests(archive):
        tables = f"with archive as ({rows}), dates as ({dates})"
        if count := snap.session.value(f"{tables} select count(*) from ({query}) q"):
            yield f"{archive.rows.name}: {fault} ({count:,})."


def _tests(archive: Archive) -> Iterator[tuple[str, str]]:
    """Yield each possible fault, with a query for its cases."""
    target, dialect = archive.target, archive.table.snapshot.dialect
    key, values = (", ".join(map(dialect.quote, names)) for names in (target.key, target.types))
    yield (
        "rows are known for no time, or from or until a date that is no vintage",
        "select 1 from archive where known_until <= known_from "
        "or known_from not in (select as_of from dates) "
        "or (known_until is not null and known_until not in (select as_of from dates))",
    )

    def with_next(same: str) -> str:
        start = f"lead(known_from) over (partition by {same} order by known_from)"
        return f"(select known_until, {start} as next_from from archive) a"

    yield (
        "rows of one key are known at the same time",
        f"select 1 from {with_next(key)} "
        "where next_from is not null and (known_until <= next_from) is not true",
    )
    yield (
        "equal rows follow each other, where there should be one",
        f"select 1 from {with_next(values)} where known_until = next_from",
    )
    loose = FLOATS if target.options.get("tolerance") else ()
    exact = [name for name, kind in target.types.items() if kind not in loose or name in target.key]
    latest = f"select {', '.join(map(dialect.quote, exact))} from archive where known_until is null"
    shown = rows_sql(target, dialect, columns=exact)
    yield (
        "rows of the latest vintage differ from the table's",
        f"({latest} except {shown}) union all ({shown} except {latest})",
    )
    counted = (
        "select as_of, coalesce(s.n, 0) as starts, coalesce(e.n, 0) as ends, "
        "coalesce(e.followed, 0) as followed from dates "
        "left join (select known_from, count(*) as n from archive group by 1) s "
        "on known_from = as_of "
        "left join (select known_until, count(*) as n, "
        "count(*) filter (where known_until = next_from) as followed "
        f"from {with_next(key)} group by 1) e on known_until = as_of"
    )
    yield (
        "vintages have other counts than their rows give",
        'select as_of, "rows", added, changed, removed from dates except '
        "select as_of, sum(starts - ends) over (order by as_of), starts - followed, followed, "
        f"ends - followed from ({counted}) c",
    )
