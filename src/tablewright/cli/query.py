"""The commands that read rows: `export` and `sql`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from tablewright.cli.options import (
    HERE,
    NOW,
    JsonOutcome,
    TableName,
    When,
    Where,
    split_names,
    split_pairs,
)
from tablewright.cli.output import output_rows, print_written, progress
from tablewright.errors import DefinitionError

KnownAt = Annotated[
    str | None,
    Parameter(group="When", help="A date or a time: the rows as known then, from vintages."),
]


def export(
    table: TableName,
    path: Path,
    /,
    *,
    columns: list[str] | None = None,
    where: str | None = None,
    format: Literal["csv", "tsv", "jsonl", "parquet", "xlsx"] | None = None,
    raw: bool = False,
    json: JsonOutcome = False,
    as_of: KnownAt = None,
    when: When = NOW,
    place: Where = HERE,
) -> None:
    """Write a table to a file, sorted by its key.

    Parameters
    ----------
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
    """
    with place.open_existing() as store, progress(f"Exporting {table}"):
        count = store.table(table).export(
            path,
            split_names(columns),
            where,
            **vars(when),
            as_of=as_of,
            format=format,
            escape_formulas=not raw,
        )
    print_written(path, count, json)


def sql(
    query: str,
    /,
    *,
    param: list[str] | None = None,
    output: Path | None = None,
    csv: bool = False,
    json: bool = False,
    limit: int = 100,
    as_of: KnownAt = None,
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
        params = split_pairs(param, "--param", "county=0301") or None
        rows = store.sql(query, params, **vars(when), as_of=as_of)
    if csv:
        sys.stdout.flush()
        write_text(rows.to_reader(), sys.stdout.buffer, "csv")
    else:
        output_rows(rows, output, limit, json)
