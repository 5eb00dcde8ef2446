"""The command `codebook`."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from tablewright.cli.options import HERE, NOW, Json, When, Where
from tablewright.cli.output import print_json, print_rows, print_written, progress, say
from tablewright.cli.query import KnownAt
from tablewright.declarations.wording import counted


def codebook(
    *tables: str,
    output: Path | None = None,
    json: Json = False,
    as_of: KnownAt = None,
    when: When = NOW,
    place: Where = HERE,
) -> None:
    """Describe tables' columns: their types, labels and counts, and the count of each code.

    Parameters
    ----------
    tables
        By default, all.
    output
        Write it to this file, in the format of its suffix.
    """
    with place.open_existing() as store, progress("Counting"):
        book = store.codebook(tables or None, output, **vars(when), as_of=as_of)
    if output:
        print_written(output, len(book), json)
    elif json:
        print_json(book)
    elif not book:
        say("No tables yet.")
    else:
        for number, (name, rows) in enumerate(groupby(book.to_pylist(), itemgetter("table"))):
            _print_table(name, list(rows), first=not number)


def _print_table(name: str, rows: list[dict[str, Any]], *, first: bool) -> None:
    if not first:
        say("")
    say(f"{name}: {counted(rows[0]['rows'], 'row')}")
    for row in rows:
        if row["type"] is None:
            row |= {"column": None, "label": row["code_label"]}
    shown = ("column", "type", "format", "missing", "distinct", "code", "count", "label")
    print_rows(rows, columns=[c for c in shown if any(row[c] is not None for row in rows)])
