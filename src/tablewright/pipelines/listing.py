"""Lists of dataclasses that print as tables, in a terminal and in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar

Entry = TypeVar("Entry")
_WIDEST_CELL = 100


class Listing(list[Entry]):
    """A list whose text is a table. Columns that are empty throughout are left out of it."""

    def __init__(self, entries: Iterable[Entry] = (), empty: str = "Nothing.") -> None:
        super().__init__(entries)
        self._empty = empty

    def to_dicts(self) -> list[dict[str, Any]]:
        """Each entry's fields by name."""
        return [dict(vars(entry)) for entry in self]

    def table(self, *columns: str) -> str:
        """The entries as aligned text, with all columns or only these."""
        rows = self._cells(columns)
        if not rows:
            return self._empty
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join(lines)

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


def cell_text(value: object) -> str:
    """A value on one line, without anything that a terminal would act on."""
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
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def printable(text: str) -> str:
    """`text` with its control characters spelled out, line breaks and tabs aside."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
