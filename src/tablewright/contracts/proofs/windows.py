"""Models window functions for the prover. A frame is a group of the window's input rows."""

from collections.abc import Callable

from sqlglot import exp

from tablewright.contracts.proofs.aggregates import Group, Member
from tablewright.contracts.proofs.terms import FALSE, Model, Unmodelled, Value, choose, null_of
from tablewright.sql.functions import is_repeatable

_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)
_NEIGHBOURS = (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)


class Frames:
    """The window frames of one row."""

    def __init__(self, model: Model, current: Member, any_row: Callable[[], Member]) -> None:
        self._model, self._current, self._any_row = model, current, any_row
        self._groups: dict[exp.Expr, Group] = {}
        self._ranks: dict[exp.Expr, Value] = {}

    def value(self, window: exp.Window) -> Value:
        model, function = self._model, window.this
        if isinstance(function, _RANKS):
            # QUALIFY repeats the window whose alias it names, and must get the same value.
            if window not in self._ranks or not is_repeatable(window):
                self._ranks[window] = model.unknown("bigint", FALSE)
                model.assume(self._ranks[window].term >= 1)
            return self._ranks[window]
        if isinstance(function, exp.Ntile) and function.this.is_int:
            tile = model.unknown("bigint", FALSE)
            model.assume(tile.term >= 1, tile.term <= max(int(function.this.name), 1))
            return tile
        if isinstance(function, exp.PercentRank | exp.CumeDist):
            share = model.unknown("double", FALSE)
            model.assume(share.term >= 0, share.term <= 1)
            return share
        if isinstance(function, _NEIGHBOURS):
            return self._neighbour(function)
        frame = window.copy()
        frame.set("this", None)
        if frame not in self._groups or not is_repeatable(frame):
            known = [self._current] if _includes_current_row(window) else []
            self._groups[frame] = Group(model, self._any_row, *known)
        return self._groups[frame].aggregate(function)

    def _neighbour(self, function: exp.Expr) -> Value:
        other = self._any_row()
        value = other.row.value(function.this)
        if function.args.get("default"):
            raise Unmodelled("a default for LAG or LEAD")
        return choose(other.holds, value, null_of(value.type))


def _includes_current_row(window: exp.Window) -> bool:
    if window.args.get("alias"):  # A named window, whose frame is written elsewhere.
        return False
    spec = window.args.get("spec")
    if spec is None:
        return True

    def reaches(bound: str, side: str) -> bool:
        offset = spec.args.get(bound)
        if isinstance(offset, exp.Expr) and not (isinstance(offset, exp.Literal) and offset.is_int):
            return False
        return str(spec.args.get(f"{bound}_side") or side).lower() == side

    return (
        not spec.args.get("exclude")
        and reaches("start", "preceding")
        and reaches("end", "following")
    )
