"""A table under check: SQL for its rows, and for its changes since the last check."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from tablewright.contracts.expressions import aliases
from tablewright.contracts.facts import Facts


class RowSource(Protocol):
    """A table's rows and net changes since the last check. `columns` maps aliases to names."""

    @property
    def size(self) -> int: ...

    @property
    def changed(self) -> int:
        """At least the number of changed rows, and 0 if there are none."""

    def rows(self, columns: Mapping[str, str]) -> str: ...

    def changes(self, columns: Mapping[str, str]) -> str:
        """Return the changes, with a column `w` that is 1 for added rows and -1 for removed."""


@dataclass(frozen=True)
class Subject:
    """A table to check. Without `incremental`, its changes are unknown and every row is read."""

    facts: Facts
    source: RowSource
    incremental: bool

    @property
    def is_unchanged(self) -> bool:
        return self.incremental and not self.source.changed

    def named(self, columns: Iterable[str]) -> dict[str, str]:
        short = aliases(self.facts.columns)
        # A query needs at least one column.
        return {short[name]: name for name in list(columns) or list(short)[:1]}

    def rows(self, columns: Iterable[str]) -> str:
        return f"({self.source.rows(self.named(columns))})"

    def signed(self, columns: Iterable[str]) -> str:
        """Return the rows to check: the changes, or else every row as if it were new."""
        if self.incremental:
            return f"({self.source.changes(self.named(columns))})"
        return f"(select r.*, 1 as w from {self.rows(columns)} r)"
