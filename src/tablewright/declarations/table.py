"""`tw.Table`: declares a table's columns, key and options."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from tablewright.declarations.durations import positive_seconds
from tablewright.declarations.labels import label_options
from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.declarations.links import as_sink, as_source
from tablewright.declarations.names import fold, name_list, suggestion, table_name
from tablewright.declarations.registry import register
from tablewright.declarations.types import canonical_type
from tablewright.errors import DefinitionError, LimitError

if TYPE_CHECKING:
    from datetime import timedelta

    from tablewright.declarations.conditions import Conditions

Extra = Literal["error", "ignore", "add"]
Names = str | Iterable[str]


class Table:
    """A table's name, shape and rules, without a store. A keyword left out stays as stored.

    Args:
        name: `table` or `schema.table`.
        columns: SQL type names by column. Without them the first write decides.
        key: The columns that identify a row: unique, and never NULL.
        checks: Conditions that every commit must keep.
        indexes: Columns, or lists of columns, to index on PostgreSQL.
        tolerance: Floats this close to the stored value, relatively, count as unchanged.
        extra: What an undeclared column does: "error" (default), "ignore" or "add".
        missing: What a column that the rows leave out is: an "error" (default) or "null".
        vintages: Whether to keep what was known at each date; "timestamptz" for each instant.
        corrections: Whether readers see accepted corrections on top of what is written.
        alt_keys: Other ways to name a row in a correction, by name.
        deciders: The only users who may decide on corrections.
        evidence_types: Kinds of evidence for corrections, besides the built-in ones.
        stale_after: Alert when no load has succeeded for this long.
        description: What the table holds.
        comments: The label of each column: what it holds.
        value_labels: For each coded column, the label of each code.
        source: The `tw.file`, `tw.folder` or `tw.delta` that a refresh loads it from.
        sink: A `tw.file` or `tw.delta` that a refresh keeps equal to it.
    """

    def __init__(
        self,
        name: str,
        *,
        columns: Mapping[str, str] | None = None,
        key: Names | None = None,
        checks: Conditions = None,
        indexes: Iterable[Names] | None = None,
        tolerance: float | None = None,
        extra: Extra | None = None,
        missing: Literal["error", "null"] | None = None,
        vintages: bool | Literal["date", "timestamptz"] | None = None,
        corrections: bool | None = None,
        alt_keys: Mapping[str, Names] | None = None,
        deciders: Names | None = None,
        evidence_types: Names | None = None,
        stale_after: str | float | timedelta | None = None,
        description: str | None = None,
        comments: Mapping[str, str] | None = None,
        value_labels: Mapping[str, Mapping[Any, str]] | None = None,
        source: Any = None,
        sink: Any = None,
    ) -> None:
        self.name = table_name(name)
        self.columns = None if columns is None else checked_columns(columns, self.name)
        self.source = as_source(source, self.name)
        self.sink = as_sink(sink, self.name, self.source)
        if self.source:
            self.columns = self.source.table_columns(self.name, self.columns, bool(vintages))
        self.key = None if key is None else self._names(key, "key")
        self.checks = None
        if checks is not None:
            from tablewright.declarations.conditions import as_conditions

            self.checks = as_conditions(checks, "checks")
        indexes = [indexes] if isinstance(indexes, str) else indexes
        self.indexes = None if indexes is None else [self._names(i, "indexes") for i in indexes]
        self.alt_keys = alt_keys and {n: self._names(k, "alt_keys") for n, k in alt_keys.items()}
        if tolerance is not None and not (
            isinstance(tolerance, int | float) and 0 <= tolerance < 1
        ):
            raise DefinitionError(f"{self.name}: tolerance is a small share, such as 1e-6.")
        if extra not in (None, "error", "ignore", "add"):
            raise DefinitionError(
                f"{self.name}: extra is 'error', 'ignore' or 'add', not {extra!r}."
            )
        if missing not in (None, "error", "null"):
            raise DefinitionError(f"{self.name}: missing is 'error' or 'null', not {missing!r}.")
        self.missing = missing
        if vintages not in (None, True, False, "date", "timestamptz"):
            raise DefinitionError(
                f"{self.name}: vintages is True, for dates, or 'timestamptz', not {vintages!r}."
            )
        self.vintages = "date" if vintages in (True, "date") else vintages
        self.tolerance = tolerance
        self.extra = extra
        self.corrections = corrections
        self.deciders = _texts(deciders)
        self.evidence_types = _texts(evidence_types)
        self.stale_after = None
        if stale_after is not None:
            self.stale_after = positive_seconds(stale_after, "stale_after")
        self.description = description
        labels = label_options(self.name, comments, value_labels)
        self.comments, self.value_labels = labels.get("comments"), labels.get("value_labels")
        register(self)

    def options(self) -> dict[str, Any]:
        """Return the declared options, besides columns and key, as JSON values."""
        declared: dict[str, Any] = {
            "indexes": self.indexes and [list(index) for index in self.indexes],
            "tolerance": self.tolerance,
            "extra": self.extra,
            "missing": self.missing,
            "vintages": self.vintages,
            "corrections": self.corrections,
            "alt_keys": self.alt_keys and {name: list(k) for name, k in self.alt_keys.items()},
            "deciders": self.deciders,
            "evidence_types": self.evidence_types,
            "stale_after": self.stale_after,
            "description": self.description,
            "comments": self.comments,
            "value_labels": self.value_labels,
        }
        if self.checks is not None:
            from tablewright.declarations.conditions import to_json

            declared["checks"] = to_json(self.checks)
        return {name: value for name, value in declared.items() if value is not None}

    def __repr__(self) -> str:
        return f"Table({self.name!r})"

    def _names(self, names: Names, keyword: str) -> tuple[str, ...]:
        listed = name_list(names, f"the {keyword} of {self.name}")
        if self.columns is None:
            return listed
        by_folded = {fold(name): name for name in self.columns}
        for name in listed:
            if fold(name) not in by_folded:
                raise DefinitionError(
                    f"{self.name}: {keyword} names {name!r}, which is not one of its columns."
                    + suggestion(name, self.columns)
                )
        return tuple(by_folded[fold(name)] for name in listed)


def checked_columns(columns: Mapping[str, str], table: str) -> dict[str, str]:
    """Return the columns with canonical types. Raise on a repeated name or an unknown type."""
    if not isinstance(columns, Mapping) or not columns:
        raise DefinitionError(f"{table}: columns maps names to types, as in {{'week': 'date'}}.")
    if len(columns) > MAX_COLUMNS:
        raise LimitError(f"{table} has {len(columns)} columns; the limit is {MAX_COLUMNS}.")
    checked = {}
    for name in name_list(columns, table):
        try:
            checked[name] = canonical_type(columns[name])
        except DefinitionError as error:
            raise DefinitionError(f"{table}, column {name!r}: {error}") from None
    return checked


def _texts(values: Names | None) -> list[str] | None:
    if values is None:
        return None
    return [values] if isinstance(values, str) else list(values)
