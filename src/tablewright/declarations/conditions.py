"""Conditions on rows and tables: one vocabulary for `checks`, `requires` and `ensures`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from tablewright.declarations.durations import UNIT_SECONDS, Duration, positive_seconds
from tablewright.declarations.names import fold, name_list, table_name
from tablewright.errors import DefinitionError

_PERCENT = re.compile(r"(\d+(?:\.\d+)?) *%")


@dataclass(frozen=True)
class Predicate:
    """A SQL expression that is true for every row. NULL fails."""

    sql: str

    def __str__(self) -> str:
        return self.sql


@dataclass(frozen=True)
class Unique:
    columns: tuple[str, ...]
    keep_last: str | None = None

    def __str__(self) -> str:
        latest = f", keep_last={self.keep_last}" if self.keep_last else ""
        return f"unique({', '.join(self.columns)}{latest})"


@dataclass(frozen=True)
class References:
    columns: tuple[str, ...]
    table: str
    to: tuple[str, ...] | None = None

    def __str__(self) -> str:
        parent = f"{self.table}({', '.join(self.to)})" if self.to else self.table
        return f"references({', '.join(self.columns)} → {parent})"


@dataclass(frozen=True)
class Overall:
    sql: str

    def __str__(self) -> str:
        return f"overall({self.sql})"


@dataclass(frozen=True)
class Conserves:
    sql: str
    source: str
    source_sql: str | None = None

    def __str__(self) -> str:
        return f"conserves({self.sql} = {self.source_sql or self.sql} of {self.source})"


@dataclass(frozen=True)
class NoDrop:
    share: float

    def __str__(self) -> str:
        return f"no_drop({self.share * 100:g}%)"


@dataclass(frozen=True)
class ArrivesWithin:
    column: str
    seconds: int

    def __str__(self) -> str:
        unit = [name for name, size in UNIT_SECONDS.items() if self.seconds % size == 0][-1]
        count = self.seconds // UNIT_SECONDS[unit]
        return f"arrives_within({self.column}, {count} {unit}{'' if count == 1 else 's'})"


Condition: TypeAlias = (
    Predicate | Unique | References | Overall | Conserves | NoDrop | ArrivesWithin
)
Conditions: TypeAlias = Condition | str | Iterable[Condition | str] | None
Place: TypeAlias = Literal["checks", "requires", "ensures"]

_KINDS: dict[str, type[Condition]] = {
    "predicate": Predicate,
    "unique": Unique,
    "references": References,
    "overall": Overall,
    "conserves": Conserves,
    "no_drop": NoDrop,
    "arrives_within": ArrivesWithin,
}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}
_ONLY_IN: dict[type[Condition], tuple[Place, ...]] = {
    NoDrop: ("checks",),
    Conserves: ("checks", "ensures"),
    ArrivesWithin: ("checks", "requires"),
}


def unique(*columns: str | Iterable[str], keep_last: str | None = None) -> Unique:
    """No two rows share these columns; NULLs count as equal.

    Under quarantine, `keep_last` keeps the row that is latest by that column.
    """
    names = _columns([name for group in columns for name in _columns(group, "unique")], "unique")
    if keep_last is not None and fold(_text(keep_last, "keep_last")) in map(fold, names):
        raise DefinitionError(
            f"unique: keep_last={keep_last!r} is one of the unique columns, so it orders nothing."
        )
    return Unique(names, keep_last)


def references(
    columns: str | Iterable[str], table: Any, to: str | Iterable[str] | None = None
) -> References:
    """Each row with no NULL in `columns` has a parent in `table`, matched on `to` or its key."""
    names = _columns(columns, "references")
    targets = None if to is None else _columns(to, "references")
    condition = References(names, table_name(table), targets)
    if targets and len(targets) != len(names):
        raise DefinitionError(f"{condition}: both sides need the same number of columns.")
    return condition


def overall(sql: str) -> Overall:
    """An aggregate expression, such as `count(*) > 0`, is true of the table as a whole."""
    return Overall(_text(sql, "overall"))


def conserves(sql: str, source: Any, equals: str | None = None) -> Conserves:
    """An aggregate is equal on this table and on the kept rows of `source`.

    `equals` is the aggregate of the source, where it reads differently there.
    """
    other = None if equals is None else _text(equals, "conserves")
    return Conserves(_text(sql, "conserves"), table_name(source), other)


def no_drop(share: str | float = "0%") -> NoDrop:
    """A write removes at most this share of the table's keys, as `"5%"` or `0.05`."""
    return NoDrop(_share(share, "no_drop"))


def arrives_within(column: str, delay: Duration) -> ArrivesWithin:
    """A key first arrives at most `delay` behind the latest `column` of earlier commits."""
    seconds = math.ceil(positive_seconds(delay, "arrives_within: delay"))
    return ArrivesWithin(_text(column, "arrives_within"), seconds)


def as_conditions(values: Conditions, place: Place) -> tuple[Condition, ...]:
    """Normalise a user's conditions, dropping repeats. Raise if one is not allowed in `place`."""
    if values is None:
        return ()
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    listed: list[Any] = list(values) if several else [values]  # type: ignore[arg-type]
    conditions: list[Condition] = []
    for value in listed:
        condition = Predicate(_text(value, place)) if isinstance(value, str) else value
        if not isinstance(condition, Condition):
            raise DefinitionError(
                f"{place}: {value!r} is not a condition. "
                "Give SQL such as 'cases >= 0', or tw.unique(...) and its like."
            )
        places = _ONLY_IN.get(type(condition), (place,))
        if place not in places:
            raise DefinitionError(f"{condition} belongs in {' or '.join(places)}, not in {place}.")
        if isinstance(condition, Unique) and condition.keep_last and place != "requires":
            raise DefinitionError(
                f"{condition}: keep_last sets rows aside, which only requires can."
            )
        conditions.append(condition)
    return tuple(dict.fromkeys(conditions))


def other_table(condition: Condition) -> str | None:
    """Return the second table that a condition reads, if any."""
    if isinstance(condition, References):
        return condition.table
    return condition.source if isinstance(condition, Conserves) else None


def to_json(conditions: Iterable[Condition]) -> list[dict[str, Any]]:
    """Return conditions as the JSON values that a store keeps."""
    return [
        {"kind": _KIND_NAMES[type(condition)]}
        | {k: list(v) if isinstance(v, tuple) else v for k, v in vars(condition).items()}
        for condition in conditions
    ]


def from_json(documents: Iterable[Mapping[str, Any]] | None) -> tuple[Condition, ...]:
    return tuple(map(_from_document, documents or ()))


@dataclass(frozen=True)
class Contract:
    """What a derived table requires of each input and ensures of its rows. False when empty.

    `max_quarantined` is a number of rows (an int) or a share of the source (a float).
    """

    requires: Mapping[str, tuple[Condition, ...]] = field(default_factory=dict)
    ensures: tuple[Condition, ...] = ()
    on_violation: str = "error"
    on_unproved: str = "check"
    max_quarantined: int | float | None = None

    @classmethod
    def declare(
        cls,
        requires: Mapping[Any, Conditions] | None,
        ensures: Conditions,
        on_violation: str,
        on_unproved: str,
        max_quarantined: int | float | str | None,
    ) -> Contract:
        """Build a contract from the keywords of `tw.derived`."""
        if requires is not None and not isinstance(requires, Mapping):
            raise DefinitionError(
                "requires maps each input to its conditions, as in {'orders': ['amount >= 0']}."
            )
        _check_choice("on_violation", on_violation, ("error", "hold", "quarantine"))
        _check_choice("on_unproved", on_unproved, ("check", "error"))
        if max_quarantined is not None:
            if on_violation != "quarantine":
                raise DefinitionError("max_quarantined needs on_violation='quarantine'.")
            if type(max_quarantined) is not int or max_quarantined < 0:
                max_quarantined = _share(max_quarantined, "max_quarantined")
        by_source: dict[str, tuple[Condition, ...]] = {}
        for source, values in (requires or {}).items():
            name = table_name(source)
            if fold(name) in map(fold, by_source):
                raise DefinitionError(f"requires names {name!r} twice.")
            if conditions := as_conditions(values, "requires"):
                by_source[name] = conditions
        ensured = as_conditions(ensures, "ensures")
        return cls(by_source, ensured, on_violation, on_unproved, max_quarantined)

    @property
    def by_input(self) -> dict[str, tuple[Condition, ...]]:
        """`requires`, by each input's folded name."""
        return {fold(name): conditions for name, conditions in self.requires.items()}

    def __bool__(self) -> bool:
        return bool(self.requires or self.ensures)

    def __hash__(self) -> int:
        return hash((tuple(sorted(self.requires)), self.ensures, self.on_violation))

    @property
    def tables(self) -> tuple[str, ...]:
        """The other tables that its conditions refer to."""
        every = [*(c for group in self.requires.values() for c in group), *self.ensures]
        names = filter(None, map(other_table, every))
        return tuple({fold(name): name for name in names}.values())

    def to_json(self) -> dict[str, Any]:
        requires = {source: to_json(group) for source, group in self.requires.items()}
        return vars(self) | {"requires": requires, "ensures": to_json(self.ensures)}

    @classmethod
    def from_json(cls, document: Mapping[str, Any] | None) -> Contract:
        if not document:
            return cls()
        requires = {source: from_json(group) for source, group in document["requires"].items()}
        return cls(**{**document, "requires": requires, "ensures": from_json(document["ensures"])})


def _from_document(document: Mapping[str, Any]) -> Condition:
    fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in document.items()}
    return _KINDS[fields.pop("kind")](**fields)


def _text(value: object, keyword: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise DefinitionError(f"{keyword}: expected a column name or SQL, but got {value!r}.")
    return value


def _columns(value: str | Iterable[str], keyword: str) -> tuple[str, ...]:
    names = name_list(value, keyword)
    if not names:
        raise DefinitionError(f"{keyword} needs at least one column.")
    return names


def _share(value: object, keyword: str) -> float:
    share = None
    if isinstance(value, str) and (match := _PERCENT.fullmatch(value.strip())):
        share = float(match[1]) / 100
    elif isinstance(value, float) or (type(value) is int and value == 0):
        share = float(value)
    if share is None or not 0 <= share <= 1:
        raise DefinitionError(f"{keyword}: {value!r} is not a share. Write it as '5%' or 0.05.")
    return share


def _check_choice(keyword: str, value: str, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise DefinitionError(f"{keyword}={value!r}: use one of {', '.join(allowed)}.")
