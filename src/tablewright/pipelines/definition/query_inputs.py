"""Caches which tables each derived table reads, so that an idle tick parses no SQL."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tablewright.pipelines.definition.importer import PACKAGE

if TYPE_CHECKING:
    from tablewright.declarations.derived import Derived


class QueryInputs:
    """A disposable cache, kept with the project's bytecode and keyed by definition."""

    def __init__(self, root: Path) -> None:
        self._path = root / PACKAGE / "__pycache__" / "tablewright-inputs-1.json"
        self._used: dict[str, Any] = {}
        self._stored: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self._stored = json.loads(self._path.read_bytes())

    def lookup(self, derived: Derived) -> tuple[list[str], str | None]:
        """Return the names of a derived table's inputs, and how it depends on the clock."""
        entry = self._stored.get(derived.fingerprint)
        if entry is None:
            from tablewright.refresh.graph import clock, input_names

            entry = [list(input_names(derived)), clock(derived)]
        self._used[derived.fingerprint] = entry
        return entry[0], entry[1]

    def save(self) -> None:
        if self._used != self._stored:
            with suppress(OSError):
                self._path.parent.mkdir(exist_ok=True)
                self._path.write_text(json.dumps(self._used))
