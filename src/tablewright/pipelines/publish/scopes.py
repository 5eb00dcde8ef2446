"""What identifies each plan of a run: its arguments, and the part of each table that it covers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tablewright.declarations.names import fold
from tablewright.declarations.plans import Arguments
from tablewright.declarations.publishing import TableTarget
from tablewright.errors import PipelineError
from tablewright.pipelines.calls.outcome import plan_label
from tablewright.pipelines.calls.returned_rows import Shape, typed
from tablewright.pipelines.digests import UnhashableError, digest


class Scopes:
    def __init__(
        self, plans: list[Arguments], shared: Mapping[str, Any], targets: Sequence[TableTarget]
    ) -> None:
        self.plans, self.targets, self._shared = plans, targets, shared
        self._distinct = False
        self._keys: list[str] = []
        for target in targets:
            for name in target.scope:
                self.require_argument(name, "scope")

    def arguments(self, position: int) -> Arguments:
        return {**self._shared, **self.plans[position]}

    def of(self, target: TableTarget, positions: Iterable[int]) -> list[Arguments] | None:
        """These plans' scopes, as `replace` takes them."""
        if not target.scope:
            return None
        every = map(self.arguments, positions)
        return [{name: arguments[name] for name in target.scope} for arguments in every]

    def values(
        self, target: TableTarget, positions: Sequence[int], columns: Mapping[str, str]
    ) -> list[tuple[Any, ...]]:
        """These plans' scopes in the columns' types, where those are known."""
        types = {fold(name): type_name for name, type_name in columns.items()}
        axes = []
        for name in target.scope:
            axis = [self.plans[at].get(name, self._shared.get(name)) for at in positions]
            known = types.get(fold(name))
            axes.append(typed(axis, name, known).to_pylist() if known else axis)
        return list(zip(*axes, strict=True)) if axes else [()] * len(positions)

    def keys(self, feature: str) -> list[str]:
        """For each plan, a name that does not depend on its position."""
        if not self._keys:
            try:
                keys = [digest(self.arguments(position)) for position in range(len(self.plans))]
            except UnhashableError as error:
                raise PipelineError(
                    f"{feature} recognises a plan by its arguments, and one of the type {error} "
                    "cannot be compared between runs. Use text, numbers and dates."
                ) from None
            if twins := _first_twins(keys):
                raise PipelineError(
                    f"{feature} recognises a plan by its arguments, but two plans have the same: "
                    f"{plan_label(self.plans[twins[0]])}."
                )
            self._keys = keys
        return self._keys

    def require_argument(self, name: str, keyword: str) -> None:
        for plan in () if name in self._shared else self.plans:
            if name not in plan:
                has = f"has only {', '.join(plan)}" if plan else "has none"
                raise PipelineError(
                    f"{keyword}={name!r} must name an argument of every plan, but one plan {has}."
                )

    def require_distinct(self, feature: str, shapes: Sequence[Shape]) -> None:
        """Replacing only some plans' scopes would otherwise remove the other plans' rows."""
        for target, shape in () if self._distinct else zip(self.targets, shapes, strict=True):
            if target.mode != "replace":
                continue
            scopes = self.values(target, range(len(self.plans)), shape.columns)
            if twins := _first_twins(_comparable(scope) for scope in scopes):
                first, second = (plan_label(self.plans[position]) for position in twins)
                raise PipelineError(
                    f"{feature} needs each plan to have its own scope in {target.name!r}, but the "
                    f"plans ({first}) and ({second}) share one. Name the arguments that tell them "
                    "apart in scope=."
                )
        self._distinct = True


def _comparable(scope: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(repr(v) if isinstance(v, list) or v != v else v for v in scope)


def _first_twins(items: Iterable[Any]) -> tuple[int, int] | None:
    seen: dict[Any, int] = {}
    for position, item in enumerate(items):
        if seen.setdefault(item, position) != position:
            return seen[item], position
    return None
