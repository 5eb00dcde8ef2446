"""Commands that read tables, and what the commands on tables share."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

from tablewright.cli.options import HERE, Where
from tablewright.cli.output import print_rows, progress, report, say
from tablewright.declarations.wording import counted
from tablewright.errors import DefinitionError


@Parameter(name="*", group="When")
@dataclass(frozen=True, kw_only=True)
class When:
    """Which version.

    Parameters
    ----------
    version
        A commit's number, as `log` shows it.
    release
        A release's name.
    at
        A time, in UTC unless it has an offset. A date means the end of that day.
    """

    version: int | None = None
    release: str | None = None
    at: str | None = None


NOW = When()


def export(
    table: str,
    path: Path,
    /,
    *,
    columns: list[str] | None = None,
    where: str | None = None,
    format: Literal["csv", "tsv", "jsonl", "parquet", "xlsx"] | None = None,
    raw: bool = False,
    json: bool = False,
    when: When = NOW,
    place: Where = HERE,
) -> None:
    """Write a table to a file, sorted by its key.

    Parameters
    ----------
    table
        The table.
    path
        The file to write or replace. Its suffix chooses the format.
    columns
        Only these, with commas between them.
    where
        Only rows for which this SQL condition is true.
    format
        The format, when the suffix does not tell.
    raw
        Put no apostrophe before CSV text that a spreadsheet would run as a formula.
    json
        Print the outcome as JSON.
    """
    with place.open_existing() as store, progress(f"Exporting {table}"):
        count = store.table(table).export(
            path, split_names(columns), where, **vars(when), format=format, escape_formulas=not raw
        )
    _report_file(path, count, json)


def sql(
    query: str,
    /,
    *,
    param: list[str] | None = None,
    output: Path | None = None,
    csv: bool = False,
    json: bool = False,
    limit: int = 100,
    when: When = NOW,
    place: Where = HERE,
) -> None:
    """Run a SELECT, with every table at one version.

    Parameters
    ----------
    query
        DuckDB's SQL, on either engine.
    param
        Text for a placeholder, as in county=0301 for $county. May be repeated.
    output
        Write all rows to this file, in the format of its suffix.
    csv
        Print all rows as CSV.
    json
        Print all rows as JSON.
    limit
        How many rows to show as a table; 0 shows all.
    """
    from tablewright.formats.export import write_text

    if csv and (json or output):
        raise DefinitionError("--csv prints the rows, so it goes with neither --json nor --output.")
    with place.open_existing() as store, progress("Running the query"):
        rows = store.sql(query, split_pairs(param, "--param", "county=0301") or None, **vars(when))
    if output:
        write_file(rows, output, json)
    elif csv:
        sys.stdout.flush()
        write_text(rows.to_reader(), sys.stdout.buffer, "csv")
    else:
        print_some(rows, limit, json)


def print_some(rows: Any, limit: int, json: bool) -> None:
    """All rows as JSON, or the first as a table."""
    cut = not json and 0 < limit < len(rows)
    print_rows(rows[:limit] if cut else rows, json=json)
    if cut:
        say(f"{limit:,} of {counted(len(rows), 'row')}. --limit 0 shows all.", aside=True)


def write_file(rows: Any, path: Path, json: bool) -> None:
    from tablewright.formats.export import export_rows

    _report_file(path, export_rows(rows.to_reader(), path), json)


def _report_file(path: Path, count: int, json: bool) -> None:
    report({"path": path, "rows": count}, f"Wrote {counted(count, 'row')} to {path}.", json)


def split_names(given: list[str] | None) -> list[str] | None:
    return given and [name.strip() for names in given for name in names.split(",")]


def split_pairs(given: list[str] | None, option: str, example: str) -> dict[str, str]:
    if any("=" not in pair for pair in given or ()):
        raise DefinitionError(f"{option} takes a name and a value, as in {example}.")
    return dict(pair.split("=", 1) for pair in given or ())
