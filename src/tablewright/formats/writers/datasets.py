"""Writes the datasets of Stata, SPSS and SAS through pyreadstat.

It cuts and rounds without a word, so each column is first checked and converted.
"""

import logging
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.labels import missing_column
from tablewright.declarations.names import fold
from tablewright.declarations.wording import first_few
from tablewright.errors import DataError, Error, LimitError, SchemaError
from tablewright.formats.writers.programs import PROGRAMS, Program, check_labels

with needs_extra("stats", "Writing a file for Stata, SPSS or SAS"):
    import polars
    import pyreadstat

    from tablewright.formats.writers.special_missing import for_spss, for_stata
    from tablewright.formats.writers.variables import Converter, FileColumn

MAX_BYTES = 2**30
"""The most rows, by their size in Arrow. pyreadstat takes a whole table."""

_MAX_PROBLEMS = 10


def write_dataset(
    batches: pa.RecordBatchReader, path: Path, format: str, target: Path, approximate: bool
) -> int:
    """Write a dta, sav or xpt file at `path`, which is to be renamed to `target`."""
    program = PROGRAMS[format]
    variables, unlabelled = _variables(program, batches, approximate)
    columns = {each.name: polars.Series(each.values) for each in variables}
    codes = {each.name: dict(each.labels.values) for each in variables}
    reasons = {fold(each.name): each.values for each in variables if each.width}
    missing = {}
    restore = {"stata": for_stata, "spss": for_spss}.get(format)
    for each in variables:
        beside = fold(missing_column(each.name))
        if restore and not each.width and (found := restore(each, reasons.get(beside))):
            columns[each.name], missing[each.name], codes[each.name] = found
        if codes[each.name]:  # The column itself has the labels of its missing codes too.
            unlabelled.pop(beside, None)
    frame = polars.DataFrame(columns)
    codes = {name: labels for name, labels in codes.items() if labels}
    options: dict[str, Any] = {
        "column_labels": [each.labels.label for each in variables],
        "variable_format": {each.name: each.display for each in variables if each.display},
    }
    try:
        if format == "stata":
            _check_label_sets(list(codes))
            options |= {"variable_value_labels": codes, "missing_user_values": missing}
            # Stata 14's layout: the next one is for more than 32,767 columns.
            pyreadstat.write_dta(frame, path, version=14, **options)
        elif format == "spss":
            options |= {"variable_value_labels": codes, "missing_ranges": missing}
            options["variable_measure"] = {
                each.name: "nominal" if each.width or each.name in codes else "scale"
                for each in variables
            }
            options["compress" if target.suffix == ".zsav" else "row_compress"] = True
            pyreadstat.write_sav(frame, path, **options)
        else:
            pyreadstat.write_xport(frame, path, **options, **_transport(variables, target.stem))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"The file for {program.title} could not be written: {error}.") from None
    if unlabelled:
        logging.getLogger("tablewright").warning(
            "%s has the codes of %s without their labels, since %s. Hand over a codebook with it, "
            "or set the option decode to write the labels in place of the codes.",
            target.name,
            first_few([*map(repr, unlabelled.values())], 5),
            "Stata labels only whole numbers" if format == "stata" else "xpt has no value labels",
        )
    return frame.height


def _variables(
    program: Program, batches: pa.RecordBatchReader, approximate: bool
) -> tuple[list[FileColumn], dict[str, str]]:
    """Convert the columns, or raise with all that do not fit.

    Also return the names, by their folded form, of those with codes that the format cannot label.
    """
    counts = Counter(map(fold, batches.schema.names))
    for name in batches.schema.names:
        if counts[fold(name)] > 1:
            raise SchemaError(f"Several columns are called {name!r}. Give each its own name.")
    table = _whole(program, batches)
    variables: list[FileColumn] = []
    unlabelled: dict[str, str] = {}
    problems: list[Error] = []
    for field in table.schema:
        values, table = table[field.name].combine_chunks(), table.drop_columns(field.name)
        try:
            program.check_name(field.name)
            variable = Converter(program, field, values, approximate).variable()
            held = program.held_labels(variable.labels)
            if held.values != variable.labels.values:
                unlabelled[fold(field.name)] = field.name
            position = sum(bool(v.labels.values or v.labels.special) for v in variables)
            check_labels(program, field.name, held, variable.width, position)
            variables.append(replace(variable, labels=held))
        except (SchemaError, LimitError) as error:
            problems.append(error)
    if problems:
        more = [f"And {len(problems) - _MAX_PROBLEMS} more."] if problems[_MAX_PROBLEMS:] else []
        raise type(problems[0])("\n".join([*map(str, problems[:_MAX_PROBLEMS]), *more]))
    return variables, unlabelled


def _check_label_sets(names: list[str]) -> None:
    """Raise if pyreadstat, which appends a number to the column's name, would mix two sets up."""
    taken: dict[str, str] = {}
    for position, name in enumerate(names):
        if (other := taken.setdefault(f"{name}{position}", name)) != name:
            raise SchemaError(
                f"The value labels of {other!r} and {name!r} would get the same name in Stata. "
                "Put the columns in another order, with the option columns."
            )


def _whole(program: Program, batches: pa.RecordBatchReader) -> pa.Table:
    kept, size = [], 0
    for batch in batches:
        kept.append(batch)
        size += batch.nbytes
        if size > MAX_BYTES:
            raise LimitError(
                f"A file for {program.title} is built in memory, from at most 1 GiB of rows. "
                "Choose fewer with the options where and columns, or export to Parquet or CSV."
            )
    return pa.Table.from_batches(kept, batches.schema)


def _transport(variables: list[FileColumn], title: str) -> dict[str, Any]:
    """Choose version 5, which every program reads, unless only version 8 holds the table."""
    if all(each.width and each.values[-1:].to_pylist() == [""] for each in variables):
        raise LimitError(
            "The last row has only NULL text, which an xpt file cannot tell from its padding. "
            "Leave that row out, or export a column that has a value in it."
        )
    short = all(
        len(each.name) <= 8
        and len((each.labels.label or "").encode()) <= 40
        and len((each.display or "").rstrip("0123456789.")) <= 8
        and each.width <= 200
        for each in variables
    )
    named = re.fullmatch(r"[A-Za-z]\w*", title, re.ASCII) and len(title) <= (8 if short else 32)
    return {
        "file_format_version": 5 if short else 8,
        "table_name": title.upper() if named else None,
    }
