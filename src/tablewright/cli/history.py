"""The commands on versions: `log`, `diff`, `release`, `restore`, `prune`, `purge` and others."""

from pathlib import Path
from typing import TYPE_CHECKING

from tablewright.cli.options import (
    HERE,
    NOW,
    Force,
    Json,
    JsonCounts,
    JsonOutcome,
    Message,
    TableName,
    When,
    Where,
)
from tablewright.cli.output import output_rows, print_result, print_rows, progress
from tablewright.declarations.wording import counted
from tablewright.errors import DefinitionError
from tablewright.schedule.instants import zone

if TYPE_CHECKING:
    from tablewright.api.purge import Purge


def log(
    table: str | None = None, /, *, limit: int = 20, json: Json = False, place: Where = HERE
) -> None:
    """List commits, newest first, with the rows added (+), changed (~) and removed (−).

    Parameters
    ----------
    table
        Only the commits that changed this table.
    limit
        How many to list; 0 lists all.
    """
    with place.open_existing() as store:
        commits = (store.table(table) if table else store).log(limit if limit > 0 else None)
        releases, tz = store.releases(), store.tz
    rows = []
    for commit in commits:
        named = [release.name for release in releases if release.version == commit.version]
        if json:
            tables = {name: counts._asdict() for name, counts in commit.tables.items()}
            rows.append(vars(commit) | {"tables": tables, "releases": named})
        else:
            rows.append(
                {
                    "version": commit.version,
                    f"time ({tz})": f"{commit.time.astimezone(zone(tz)):%Y-%m-%d %H:%M:%S}",
                    "author": commit.author,
                    "changes": [f"{name} {counts}" for name, counts in commit.tables.items()],
                    "release": named,
                    "message": "; ".join(filter(None, [commit.message, *commit.remarks])),
                }
            )
    print_rows(rows, json=json, empty="No commits yet.")


def diff(
    table: TableName,
    /,
    *,
    since: str | None = None,
    until: str | None = None,
    output: Path | None = None,
    limit: int = 100,
    json: bool = False,
    place: Where = HERE,
) -> None:
    """Show the rows that differ between two versions of a table.

    Parameters
    ----------
    since
        A release's name or a version. By default the one before the table's latest change.
    until
        A release's name or a version. By default the present.
    output
        Write all rows to this file, in the format of its suffix.
    limit
        How many rows to show as a table; 0 shows all.
    json
        Print all rows as JSON.
    """
    with place.open_existing() as store, progress(f"Comparing {table}"):
        named = {release.name: release.version for release in store.releases()}
        handle = store.table(table)
        first, last = _parse_version(since, named), _parse_version(until, named)
        if first is None:
            end = named.get(last) if isinstance(last, str) else last
            # A commit that changed only the table's rules has no rows to show.
            changes = (c for c in handle.log() if any(map(any, c.tables.values())))
            versions = (c.version for c in changes if end is None or c.version <= end)
            first = next(versions, 1) - 1
        rows = handle.changes(first, last)
    output_rows(rows, output, limit, json)


def release(
    name: str | None = None,
    /,
    *,
    version: int | None = None,
    json: Json = False,
    place: Where = HERE,
) -> None:
    """Name a version of the whole store for good, or list the releases.

    Parameters
    ----------
    name
        The new release's name. Without one, the releases are listed.
    version
        The commit to name. By default the latest.
    """
    if name is None and version is not None:
        raise DefinitionError("--version needs a name for the release.")
    with place.open_existing() as store:
        if name is None:
            print_rows(store.releases(), json=json, empty="No releases yet.")
        else:
            made = store.release(name, version)
            print_result(made, f"Release {made.name} names version {made.version}.", json)


def restore(
    table: TableName,
    /,
    *,
    as_of: str | None = None,
    message: Message = None,
    force: Force = False,
    json: JsonCounts = False,
    when: When = NOW,
    place: Where = HERE,
) -> None:
    """Put a table back as it was. This is a new commit, so it can be undone too.

    Parameters
    ----------
    as_of
        For a table with vintages, the date of the vintage that this writes; by default, today.
    """
    with place.open_existing() as store, progress(f"Restoring {table}"):
        write = store.table(table).restore(**vars(when), as_of=as_of, message=message, force=force)
    print_result({"table": table} | vars(write), f"{table} {write}", json)


def drop_vintage(
    table: TableName,
    as_of: str,
    /,
    *,
    message: Message = None,
    force: Force = False,
    json: JsonCounts = False,
    place: Where = HERE,
) -> None:
    """Take back what was written as of a date, such as a mistyped one, in a new commit.

    Parameters
    ----------
    as_of
        The vintage's date.
    """
    with place.open_existing() as store, progress(f"Dropping a vintage of {table}"):
        write = store.table(table).drop_vintage(as_of, message=message, force=force)
    print_result({"table": table} | vars(write), f"Dropped the vintage {as_of} of {table}.", json)


def prune(*, keep: str, json: bool = False, place: Where = HERE) -> None:
    """Drop the past rows that no release, running pipeline or recent version can see.

    Parameters
    ----------
    keep
        How far back every version stays readable, as in "90 days".
    json
        Print the count as JSON.
    """
    with place.open_existing() as store, progress("Pruning"):
        count = store.prune(keep)
    print_result({"rows": count}, f"Dropped {counted(count, 'past row')}.", json)


def purge(
    table: TableName,
    /,
    *,
    where: str,
    yes: bool = False,
    lose: bool = False,
    message: str | None = None,
    json: JsonOutcome = False,
    place: Where = HERE,
) -> None:
    """Erase rows from every version and release, and from what derives from them, for good.

    Parameters
    ----------
    where
        The SQL condition that the rows meet. It is not logged.
    yes
        Go ahead. Without it, the command only shows what it would do, and fails.
    lose
        Go ahead even if releases lose derived tables that cannot be made again.
    message
        A note for the log, such as the request's reference.
    """
    with place.open_existing() as store, progress(f"Purging {table}"):
        outcome = store.table(table).purge(where, message=message, lose=lose, dry_run=not yes)
    print_purge(outcome, json)


def print_purge(outcome: "Purge", json: bool) -> None:
    """Print what a purge did. A preview fails, so that no script takes it for an erasure."""
    print_result(outcome, str(outcome), json)
    if outcome.dry_run:
        flags = "--yes --lose" if outcome.lost else "--yes"
        raise DefinitionError(
            f"Nothing was erased. This cannot be undone: add {flags} to go ahead."
        )


def _parse_version(given: str | None, releases: dict[str, int]) -> int | str | None:
    """Return a release's name or a version. The name wins, since it may be 2026 or v2."""
    if given is None or given in releases or not given.removeprefix("v").isdecimal():
        return given
    return int(given.removeprefix("v"))
