"""Prints tables: `format_table` for a terminal, and `Listing`, a list that prints as a table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

Entry = TypeVar("Entry")
_MAX_CELL_WIDTH = 100


class Listing(list[Entry]):
    """A list of dataclasses that prints as a table, without the columns that are all empty."""

    def __init__(self, entries: Iterable[Entry] = (), empty: str = "Nothing.") -> None:
        super().__init__(entries)
        self._empty = empty

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return each entry's fields by name."""
        return [dict(vars(entry)) for entry in self]

    def table(self, *columns: str) -> str:
        """Return the entries as aligned text, with all columns or only these."""
        rows = self._cells(columns)
        return format_table(rows) if rows else self._empty

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        from html import escape

        rows = [
            "".join(f"<{tag} style='text-align:left'>{escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(self._cells(()))
            for tag in ["td" if number else "th"]
        ]
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>" if rows else escape(self._empty)

    def _cells(self, columns: tuple[str, ...]) -> list[tuple[str, ...]]:
        names = columns or (vars(self[0]) if self else ())
        texts = {name: [cell_text(getattr(entry, name)) for entry in self] for name in names}
        shown = [(name, *cells) for name, cells in texts.items() if any(cells)]
        return list(zip(*shown, strict=True))


def format_table(
    rows: Sequence[Sequence[str]],
    *,
    underline: bool = False,
    right: Collection[int] = (),
    width_of: Callable[[str], int] = len,
) -> str:
    """Align rows of text, the header first. The columns numbered in `right` align to the right."""
    columns = []
    for number, cells in enumerate(zip(*rows, strict=True)):
        width = max(map(width_of, cells))
        if underline:
            cells = (cells[0], "-" * width, *cells[1:])
        pads = [" " * (width - width_of(cell)) for cell in cells]
        pairs = zip(cells, pads, strict=True)
        columns.append([pad + cell if number in right else cell + pad for cell, pad in pairs])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def cell_text(value: object) -> str:
    """Return a value as one short line, with its control characters escaped."""
    if value is None or value is False:
        return ""
    if value is True:
        return "yes"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}{f':{value:%S}' if value.second else ''} {value:%Z}".strip()
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = printable(text.partition("\n")[0])
    return text if len(text) <= _MAX_CELL_WIDTH else text[: _MAX_CELL_WIDTH - 3] + "..."


def printable(text: str) -> str:
    """Return `text` with its control characters escaped, except line breaks and tabs."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
