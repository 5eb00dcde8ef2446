"""`ctx.state`: what a call changed in a pipeline's state, and how the changes add up."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tablewright.errors import LimitError, PipelineError

MAX_STATE_BYTES = 256 * 2**10
_MAX_DEPTH = 20

State = dict[str, Any]
# The keys that lead to a value, and a list of its new value. The list is empty if it was removed.
Change = tuple[list[str], list[Any]]


def state_text(state: Any) -> str:
    """Return the state as JSON. Raise unless it is small, and would be read back the same."""
    if not isinstance(state, dict):
        raise PipelineError(f"A pipeline's state is a dict, not a {type(state).__name__}.")
    _require_json(state, "state", 0)
    text = json.dumps(state, separators=(",", ":"))
    if len(text) > MAX_STATE_BYTES:
        raise LimitError(
            f"A pipeline's state is at most {MAX_STATE_BYTES // 2**10} KiB. Keep more in a table."
        )
    return text


def changes_between(before: State, after: State) -> list[Change]:
    """List the changed values. Nested dicts are compared by key, so that plans can share one."""
    return list(_changes(before, json.loads(state_text(after)), []))


def applied(state: State, changes: Iterable[Change]) -> State:
    """Make the changes in `state`, and return it."""
    for (*outer, key), value in changes:
        place = state
        for name in outer:
            if not isinstance(place.get(name), dict):
                place[name] = {}
            place = place[name]
        if not value:
            place.pop(key, None)
        elif value != [{}] or not isinstance(place.get(key), dict):
            [place[key]] = json.loads(json.dumps(value))
    return state


class PendingState:
    """A run's changes that are not yet committed: those made before its plans, and each plan's."""

    def __init__(self) -> None:
        self.shared: list[Change] = []
        self.by_plan: dict[int, list[Change]] = {}
        self._set_by: dict[tuple[str, ...], tuple[list[Any], str]] = {}

    def add(self, position: int, changes: list[Change], label: str, *, alone: bool) -> None:
        """Hold a plan's changes. Raise if the result would depend on which plans finish, or when.

        A plan that commits `alone` shares no value, or it would move the cursor of one that failed.
        """
        for keys, value in changes:
            earlier, other = self._set_by.get(tuple(keys), (value, None))
            if other is not None and (earlier != value or (alone and value != [{}])):
                raise PipelineError(
                    f"The plan ({other}) also sets ctx.state{''.join(f'[{k!r}]' for k in keys)}. "
                    "Give each plan a key of its own, or set it once, in for_each."
                )
        self._set_by |= {tuple(keys): (value, label) for keys, value in changes}
        if changes:
            self.by_plan[position] = changes

    def changes(self, positions: Iterable[int] | None = None) -> list[Change]:
        """Return these plans' changes, or else all."""
        if positions is None:
            return self.shared + self.changes(sorted(self.by_plan))
        return [change for position in positions for change in self.by_plan.get(position, ())]

    def discard(self, positions: Iterable[int] | None = None) -> None:
        """Drop these plans' changes, or else all."""
        if positions is None:
            self.shared, self.by_plan = [], {}
        for position in positions or ():
            self.by_plan.pop(position, None)


def _changes(before: State, after: State, outer: list[str]) -> Iterator[Change]:
    yield from (([*outer, key], []) for key in before if key not in after)
    for key, value in after.items():
        old = before.get(key)
        if isinstance(value, dict):
            if not isinstance(old, dict):
                yield [*outer, key], [{}]
            yield from _changes(old if isinstance(old, dict) else {}, value, [*outer, key])
        elif key not in before or repr(old) != repr(value):
            yield [*outer, key], [value]


def _require_json(value: Any, place: str, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise LimitError(f"A pipeline's state is nested at most {_MAX_DEPTH} levels deep.")
    if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
        raise PipelineError(f"The keys of {place} must be text. Use str(key).")
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _require_json(item, f"{place}[{key!r}]", depth + 1)
    elif not isinstance(value, str | int | float | None):
        raise PipelineError(
            f"{place} is a {type(value).__name__}, which JSON cannot hold. Store text or a "
            "number, such as a date's .isoformat()."
        )
