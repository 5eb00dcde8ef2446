"""Declares how a run is split into plans (`for_each`, `select`), with `tw.grid` and `tw.weeks`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, timedelta
from itertools import islice, product
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from tablewright.declarations.limits import MAX_PLANS
from tablewright.declarations.publishing import Publishing
from tablewright.errors import DefinitionError, LimitError

Arguments = dict[str, Any]
Function = Callable[..., Any]


class Skip(Exception):
    """Raised by a plan that has nothing to publish yet. Its scope's rows are left unchanged."""


class Work(NamedTuple):
    """How a pipeline is split into plans, and where their results go."""

    for_each: list[Arguments] | Function | None = None
    select: Function | None = None
    analyses: list[Arguments] | Function | None = None
    args: Mapping[str, Any] = MappingProxyType({})
    writes: Publishing = Publishing()
    skip_unchanged: bool = False

    @classmethod
    def declare(cls, given: Mapping[str, Any]) -> Work:
        """Check the keywords of `tw.pipeline` that concern plans, and ignore the others."""
        if given.keys().isdisjoint(cls._fields):
            return _PLAIN
        for_each, select, analyses, args, writes, skip_unchanged = map(given.get, cls._fields)
        if select is not None and not callable(select):
            raise DefinitionError("select= takes a function that returns one plan's data.")
        if args is not None and not _is_arguments(args):
            raise DefinitionError("args= takes a dict of the arguments that all plans share.")
        publishing = Publishing.declare(writes)
        if skip_unchanged and (select is None or not publishing.tables):
            raise DefinitionError(
                "skip_unchanged=True needs select=, whose data it compares, and a table in writes=."
            )
        if skip_unchanged and publishing.files:
            raise DefinitionError(
                "skip_unchanged=True does not go with tw.files, which needs every plan's files."
            )
        return cls(
            _listed(for_each, "for_each"),
            select,
            _listed(analyses, "analyses"),
            dict(args or {}),
            publishing,
            bool(skip_unchanged),
        )

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of the tables written."""
        return tuple(target.name for target in self.writes.tables)

    @property
    def plain(self) -> bool:
        """Whether the pipeline is one call whose return value is its artifact."""
        return self.for_each is self.select is self.analyses is None and not self.writes

    @property
    def functions(self) -> tuple[Function, ...]:
        """The user's functions, besides the pipeline's own, whose parameters are filled by name."""
        candidates = (self.for_each, self.select, self.analyses, self.writes.fresh)
        return tuple(candidate for candidate in candidates if callable(candidate))


_PLAIN = Work()


def argument_list(entries: Any, keyword: str) -> list[Arguments]:
    """Return `entries` as a list of dicts. Raise on anything else, or on too many."""
    if isinstance(entries, str | bytes | Mapping) or not isinstance(entries, Iterable):
        raise DefinitionError(
            f"{keyword} must be a list of dicts, such as tw.grid(week=...), or a function that "
            f"returns one; got {type(entries).__name__}."
        )
    listed = list(islice(entries, MAX_PLANS + 1))
    _check_count(len(listed), keyword)
    for position, entry in enumerate(listed):
        if not _is_arguments(entry):
            raise DefinitionError(
                f"{keyword}: entry {position} is {type(entry).__name__}, not a dict of named "
                "arguments. tw.grid(name=values) makes such dicts."
            )
    return [entry if type(entry) is dict else dict(entry) for entry in listed]


def grid(**axes: Any) -> list[Arguments]:
    """One dict for each combination of the values given; the last name varies fastest."""
    values = [_axis(axis) for axis in axes.values()]
    _check_count(math.prod(map(len, values)), "tw.grid")
    return [dict(zip(axes, combination, strict=True)) for combination in product(*values)]


def weeks(
    n: int | None = None,
    *,
    since: date | str | None = None,
    until: date | str | None = None,
    system: Literal["iso", "mmwr"] = "iso",
    form: Literal["start", "end", "label"] = "start",
) -> list[Any]:
    """The last `n` weeks, or those `since` a day, through the one holding `until`; oldest first.

    ISO weeks start on Monday and MMWR weeks on Sunday. Each is given as the date it starts,
    the date it ends, or a label such as `2026-W05`. `until` defaults to today.
    """
    if (n is None) == (since is None):
        raise DefinitionError("tw.weeks takes either a number of weeks or since=.")
    if system not in ("iso", "mmwr") or form not in ("start", "end", "label"):
        raise DefinitionError(
            "tw.weeks takes system='iso' or 'mmwr', and form='start', 'end' or 'label'."
        )
    last = _week_start(date.today() if until is None else until, system)
    if since is not None:
        n = max(0, (last - _week_start(since, system)).days // 7 + 1)
    if not isinstance(n, int) or not 0 <= n <= (last - date.min).days // 7:
        raise DefinitionError(f"tw.weeks cannot list {n!r} weeks. Give a count from 0.")
    starts = [last - timedelta(weeks=back) for back in reversed(range(n))]
    if form == "label":
        return [_week_label(start) for start in starts]
    return starts if form == "start" else [start + timedelta(days=6) for start in starts]


def _week_start(day: date | str, system: str) -> date:
    if isinstance(day, datetime):
        day = day.date()
    elif not isinstance(day, date):
        try:
            day = date.fromisoformat(day)
        except (TypeError, ValueError):
            raise DefinitionError(f"tw.weeks: {day!r} is not a date like 2026-01-31.") from None
    return day - timedelta(days=day.weekday() if system == "iso" else day.isoweekday() % 7)


def _week_label(start: date) -> str:
    # In both systems a week belongs to the year that holds its fourth day.
    middle = start + timedelta(days=3)
    return f"{middle.year:04d}-W{(middle.timetuple().tm_yday + 6) // 7:02d}"


def _axis(values: Any) -> list[Any]:
    if hasattr(values, "to_pylist"):
        return list(values.to_pylist())
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    return list(islice(values, MAX_PLANS + 1))


def _listed(entries: Any, keyword: str) -> list[Arguments] | Function | None:
    return entries if entries is None or callable(entries) else argument_list(entries, keyword)


def _is_arguments(entry: Any) -> bool:
    return isinstance(entry, Mapping) and all(isinstance(name, str) for name in entry)


def _check_count(count: int, what: str) -> None:
    if count > MAX_PLANS:
        raise LimitError(
            f"{what} has more than {MAX_PLANS:,} entries, the limit for one run. "
            "Let each plan cover more."
        )
