"""What commands print: tables for people, JSON for programs, and progress on a terminal."""

import dataclasses
import json
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

from tablewright.declarations.wording import counted
from tablewright.pipelines.listing import format_table

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: str, *, aside: bool = False) -> None:
    """Print a line, whatever the terminal's encoding. An `aside` goes to standard error."""
    stream = sys.stderr if aside else sys.stdout
    encoding = stream.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.replace("−", "-").replace("→", "->")
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def print_json(value: object) -> None:
    """Print dataclasses, Arrow tables, dates and plain values as one valid JSON document."""
    print(json.dumps(_json_value(value), indent=2))


def print_result(result: object, text: str, json: bool) -> None:
    """Print what a command did, as JSON or in words."""
    if json:
        print_json(result)
    else:
        say(text)


def print_rows(
    rows: Any, *, json: bool = False, columns: Sequence[str] | None = None, empty: str = "No rows."
) -> None:
    """Print an Arrow table, or a list of dicts or dataclasses. JSON has all of their columns."""
    if json:
        print_json(rows)
        return
    if hasattr(rows, "column_names"):
        rows = rows.select(columns) if columns else rows
        names = rows.column_names
        cells = list(zip(*map(_column_values, rows.columns), strict=True))
    else:
        records = [row if isinstance(row, Mapping) else _fields(row) for row in rows]
        names = list(columns or dict.fromkeys(name for record in records for name in record))
        cells = [tuple(record.get(name) for name in names) for record in records]
    say(_table(names, cells) if cells else empty)


def output_rows(rows: Any, path: Path | None, limit: int, json: bool) -> None:
    """Write an Arrow table to `path`, or print it: all rows as JSON, or `limit` as a table."""
    if path:
        from tablewright.formats.export import export_rows

        print_written(path, export_rows(rows.to_reader(), path), json)
    elif not json and 0 < limit < len(rows):
        print_rows(rows[:limit])
        say(f"{limit:,} of {counted(len(rows), 'row')}. --limit 0 shows all.", aside=True)
    else:
        print_rows(rows, json=json)


def print_written(path: Path, count: int, json: bool) -> None:
    print_result({"path": path, "rows": count}, f"Wrote {counted(count, 'row')} to {path}.", json)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show progress, on a terminal only. Yield `update(done=None, description=None)`."""
    if not sys.stderr.isatty():
        yield lambda done=None, description=None: None
        return
    from rich import progress as bars
    from rich.console import Console

    parts: list[bars.ProgressColumn] = [
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        *([bars.BarColumn(), bars.MofNCompleteColumn()] if total else []),
        bars.TimeElapsedColumn(),
    ]
    console = Console(stderr=True)
    with bars.Progress(*parts, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(description, total=total)
        yield lambda done=None, description=None: display.update(
            task, completed=done, description=description
        )


def _table(names: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    numeric = {
        number
        for number, values in enumerate(zip(*rows, strict=True))
        if all(type(value) in (int, float, Decimal, type(None)) for value in values)
    }
    cells = [list(map(_cell, row)) for row in (names, *rows)]
    return format_table(cells, underline=True, right=numeric, width_of=_display_width)


def _cell(value: object) -> str:
    """Return a value as one line, with its control characters escaped."""
    if isinstance(value, datetime):
        text = value.isoformat(" ")
    elif isinstance(value, list | tuple) and not hasattr(value, "n_fields"):
        text = ", ".join(map(_cell, value))
    else:
        text = "" if value is None else str(_json_value(value))
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)


def _column_values(column: Any) -> list[Any]:
    """Return an Arrow column's values, as text where Python lacks the type or prints it badly."""
    from tablewright.formats.to_text import as_text

    if str(column.type) not in ("month_day_nano_interval", "float"):
        with suppress(OverflowError, ValueError):
            return list(column.to_pylist())
    texts = as_text(column.combine_chunks()).to_pylist()
    return [cell and float(cell) for cell in texts] if str(column.type) == "float" else [*texts]


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _json_value(value: Any) -> Any:
    if isinstance(value, Enum):
        return _json_value(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if hasattr(value, "column_names"):
        rows = zip(*map(_column_values, value.columns), strict=True)
        return [_json_value(dict(zip(value.column_names, row, strict=True))) for row in rows]
    if hasattr(value, "to_dict"):
        return _json_value(value.to_dict())
    if dataclasses.is_dataclass(value):
        return _json_value(_fields(value))
    if isinstance(value, Mapping):
        return {str(key): _json_value(item) for key, item in value.items()}
    return [_json_value(item) for item in value] if isinstance(value, Iterable) else str(value)
