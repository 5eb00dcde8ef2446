"""The commands that read rows: `export` and `sql`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tablewright.cli.options import (
    HERE,
    NOW,
    JsonOutcome,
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


@Parameter(name="*", group="Writing")
@dataclass(frozen=True, kw_only=True)
class Writing:
    """How to write a file.

    Parameters
    ----------
    format
        Such as csv, csv.gz or stata, when the suffix does not tell.
    decode
        Write value labels in place of codes.
    decode_columns
        Do that only in these columns, with commas between them.
    no_labels
        Store no labels or display formats.
    tz
        Write times with a zone as this zone's clock times.
    approximate
        For Stata, SPSS and SAS: write empty text and NaN as missing, drop trailing spaces, and
        round fractions and times as they require.
    raw
        Put no apostrophe before CSV text that a spreadsheet would run as a formula.
    """

    format: str | None = None
    decode: bool = False
    decode_columns: list[str] | None = None
    no_labels: bool = False
    tz: str | None = None
    approximate: bool = False
    raw: bool = False

    def options(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "decode": split_names(self.decode_columns) or self.decode,
            "labels": not self.no_labels,
            "tz": self.tz,
            "approximate": self.approximate,
            "escape_formulas": not self.raw,
        }


USUAL = Writing()


def export(
    tables: list[str],
    path: Path,
    /,
    *,
    columns: list[str] | None = None,
    where: str | None = None,
    sheets: list[str] | None = None,
    json: JsonOutcome = False,
    writing: Writing = USUAL,
    as_of: KnownAt = None,
    when: When = NOW,
    place: Where = HERE,
) -> None:
    """Write a table to a file, or several to the sheets of a workbook, sorted by key.

    Parameters
    ----------
    tables
        The table, or several.
    path
        The file to write or replace: csv, tsv, jsonl, json, parquet, arrow, xlsx, dta, sav or xpt.
    columns
        Only these, with commas between them.
    where
        Only rows for which this SQL condition is true.
    sheets
        A name for each table's sheet, with commas between them.
    """
    options = {**writing.options(), **vars(when), "as_of": as_of}
    names = split_names(sheets) or tables
    is_workbook = bool(sheets) or len(tables) > 1
    if is_workbook and (columns or where):
        raise DefinitionError("--columns and --where go with one table, and not with --sheets.")
    if not len(set(names)) == len(names) == len(tables):
        raise DefinitionError("Each table needs a sheet of its own. Name them with --sheets.")
    with place.open_existing() as store, progress(f"Exporting {', '.join(tables)}"):
        if is_workbook:
            counts = store.export(path, dict(zip(names, tables, strict=True)), **options)
            count = sum(counts.values())
        else:
            count = store.table(tables[0]).export(path, split_names(columns), where, **options)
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
    writing: Writing = USUAL,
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
    from tablewright.formats.export import export_rows, print_csv

    if csv and (json or output):
        raise DefinitionError("--csv prints the rows, so it goes with neither --json nor --output.")
    if writing != USUAL and not (csv or output):
        raise DefinitionError("The options for writing a file go with --output or --csv.")
    with place.open_existing() as store, progress("Running the query"):
        params = split_pairs(param, "--param", "county=0301") or None
        rows = store.sql(query, params, **vars(when), as_of=as_of)
    if csv:
        sys.stdout.flush()
        print_csv(rows.to_reader(), sys.stdout.buffer, **writing.options())
    elif output:
        print_written(output, export_rows(rows.to_reader(), output, **writing.options()), json)
    else:
        output_rows(rows, None, limit, json)
