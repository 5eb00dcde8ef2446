"""Plans' keys and scopes (the part of a table that each replaces), and the checks on them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.api.runs import WriteTarget
from tablewright.declarations.names import fold
from tablewright.declarations.plans import Arguments
from tablewright.declarations.publishing import TableTarget
from tablewright.errors import DataError, PipelineError, SchemaError
from tablewright.formats.conversion import to_type
from tablewright.pipelines.calls.job import Job, plan_label
from tablewright.pipelines.calls.returned_rows import ReturnedRows, TableSpec
from tablewright.pipelines.digests import UnhashableError, digest


class Scopes:
    """`dates` has, for each table with vintages, the date of each plan's."""

    def __init__(self, plans: list[Arguments], job: Job, tables: Sequence[WriteTarget]) -> None:
        work = job.pipeline.work
        self.plans, self.targets, self._shared = plans, work.writes.tables, work.args
        self._distinct = False
        self._keys: list[str] = []
        self.dates: dict[str, list[date]] = {}
        for target, table in zip(self.targets, tables, strict=True):
            for name in target.scope:
                self.require_argument(name, "scope")
            if unit := table.vintages:
                self.dates[target.name] = [table.vintage(job.as_of(plan, unit)) for plan in plans]

    def as_of(self, target: TableTarget, position: int) -> date | None:
        return self.dates[target.name][position] if target.name in self.dates else None

    def by_date(self, target: TableTarget, positions: list[int]) -> dict[date | None, list[int]]:
        """Group plans by the vintage that they write, oldest first. Without vintages, as one."""
        if target.name not in self.dates:
            return {None: positions}
        dates = self.dates[target.name]
        ordered = sorted(positions, key=dates.__getitem__)
        return {as_of: list(group) for as_of, group in groupby(ordered, dates.__getitem__)}

    def arguments(self, position: int) -> Arguments:
        return {**self._shared, **self.plans[position]}

    def for_replace(self, target: TableTarget, positions: Iterable[int]) -> list[Arguments] | None:
        """Return these plans' scopes in the form that `replace` takes."""
        if not target.scope:
            return None
        every = map(self.arguments, positions)
        return [{name: arguments[name] for name in target.scope} for arguments in every]

    def values(
        self, target: TableTarget, positions: Sequence[int], columns: Mapping[str, str]
    ) -> list[tuple[Any, ...]]:
        """Return these plans' scopes, converted to the columns' types where those are known."""
        types = {fold(name): type_name for name, type_name in columns.items()}
        axes = []
        for name in target.scope:
            axis = [self.plans[at].get(name, self._shared.get(name)) for at in positions]
            known = types.get(fold(name))
            axes.append(_as_column(axis, name, known).to_pylist() if known else axis)
        return list(zip(*axes, strict=True)) if axes else [()] * len(positions)

    def keys(self, feature: str) -> list[str]:
        """Return a key for each plan that does not depend on its position."""
        if not self._keys:
            try:
                keys = [digest(self.arguments(position)) for position in range(len(self.plans))]
            except UnhashableError as error:
                raise PipelineError(
                    f"{feature} recognises a plan by its arguments, and one of the type {error} "
                    "cannot be compared between runs. Use text, numbers and dates."
                ) from None
            if duplicate := _first_duplicate(keys):
                raise PipelineError(
                    f"{feature} recognises a plan by its arguments, but two plans have the same: "
                    f"{plan_label(self.plans[duplicate[0]])}."
                )
            self._keys = keys
        return self._keys

    def require_argument(self, name: str, keyword: str) -> None:
        if name in self._shared:
            return
        for plan in self.plans:
            if name not in plan:
                has = f"has only {', '.join(plan)}" if plan else "has none"
                raise PipelineError(
                    f"{keyword}={name!r} must name an argument of every plan, but one plan {has}."
                )

    def require_distinct(self, feature: str, specs: Sequence[TableSpec]) -> None:
        """Raise if two plans share a scope, as publishing one would remove the other's rows."""
        if self._distinct:
            return
        for target, spec in zip(self.targets, specs, strict=True):
            if target.mode != "replace":
                continue
            scopes = self.values(target, range(len(self.plans)), spec.columns)
            dated = ((*scope, self.as_of(target, at)) for at, scope in enumerate(scopes))
            if duplicate := _first_duplicate(map(_comparable, dated)):
                first, second = (plan_label(self.plans[position]) for position in duplicate)
                raise PipelineError(
                    f"{feature} needs each plan to have its own scope in {target.name!r}, but the "
                    f"plans ({first}) and ({second}) share one. Name the arguments that tell them "
                    "apart in scope=."
                )
        self._distinct = True


def _comparable(scope: tuple[Any, ...]) -> tuple[Any, ...]:
    """Replace lists, which have no hash, and NaN, which does not equal itself, by their text."""
    return tuple(repr(v) if isinstance(v, list) or v != v else v for v in scope)


def _first_duplicate(items: Iterable[Any]) -> tuple[int, int] | None:
    seen: dict[Any, int] = {}
    for position, item in enumerate(items):
        if seen.setdefault(item, position) != position:
            return seen[item], position
    return None


def _as_column(values: list[Any], column: str, type_name: str) -> pa.Array:
    """Convert plans' arguments to a column's type, by the same rules as rows."""
    return to_type(values, type_name, what=f"For the {type_name} column {column!r}, the value")


def check_plan(
    target: TableTarget, results: list[ReturnedRows], arguments: Mapping[str, Any]
) -> None:
    """Raise if a plan's rows lie outside its scope, or lack a value that `expect` lists."""
    nonempty = [rows for rows in results if rows.num_rows]
    if not nonempty:
        return
    for rows in nonempty:
        for argument in target.scope:
            column = _column(rows, argument, "scope", target.name)
            if outside := _count_outside(rows, column, arguments[argument]):
                raise DataError(
                    f"{outside:,} of the plan's {rows.num_rows:,} rows for {target.name!r} have "
                    f"another {column!r} than the plan. A plan's rows must lie in its own scope."
                )
    for name, expected in target.expect.items():
        missing = expected
        for rows in nonempty:
            column = _column(rows, name, "expect", target.name)
            for table in () if column in rows.untyped else rows.tables(column):
                wanted = _as_column(missing, column, rows.columns[column])
                found = pc.is_in(wanted, value_set=table[column]).to_pylist()
                missing = [value for value, there in zip(missing, found, strict=True) if not there]
        if missing:
            shown = ", ".join(map(str, missing[:5])) + (", ..." if missing[5:] else "")
            raise DataError(
                f"The plan's rows for {target.name!r} lack {len(missing):,} of the "
                f"{len(expected):,} values expected in {name!r}: {shown}."
            )


def _count_outside(rows: ReturnedRows, column: str, value: Any) -> int:
    if column in rows.untyped:
        return 0 if value is None else rows.num_rows
    scope = _as_column([value], column, rows.columns[column])
    return rows.num_rows - sum(
        pc.is_in(values, value_set=scope).true_count
        for part in rows.tables(column)
        for values in part.column(0).chunks
    )


def _column(rows: ReturnedRows, name: str, keyword: str, table: str) -> str:
    for column in (name,) if name in rows.columns else rows.columns:
        if fold(column) == fold(name):
            return column
    raise SchemaError(f"{keyword}= names {name!r}, but the rows for {table!r} have no such column.")
