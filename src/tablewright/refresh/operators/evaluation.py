"""One pass over a plan's operators: their inputs, state tables and cached results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tablewright.refresh.operators.operator import Estimate, Operator, listed, union_all

if TYPE_CHECKING:
    from tablewright.engines.base import Relation, Session
    from tablewright.refresh.feeds import Feed

# Below this many rows any strategy takes milliseconds, and maintaining writes the least.
SMALL = 50_000
# Touched rows are found, evaluated and compared, so beyond this share recomputing is faster.
LARGEST_SHARE = 0.15


class CheaperToRecompute(Exception):
    """Raised when a change touches so much that recomputing is faster than maintaining."""


@dataclass(eq=False)
class Evaluation:
    """The context in which operators run.

    `states` names their state tables, and `has_state` says that these hold an earlier result.
    """

    session: Session
    feeds: Mapping[str, Feed]
    states: dict[Operator, str]
    has_state: bool = True
    forced: bool = False
    closed: Mapping[Operator, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.dialect = self.session.dialect
        # For each state table that this pass has changed, a query for its earlier rows.
        self._earlier: dict[Operator, str] = {}
        # For each aggregate, the table of the groups that this pass has touched.
        self.groups: dict[Operator, str] = {}
        self._changes: dict[Operator, str | None] = {}
        self._estimates: dict[Operator, Estimate] = {}

    def stored(self, operator: Operator, *, old: bool) -> str:
        return (old and self._earlier.get(operator)) or f"select * from {self.states[operator]} s"

    def replace_keys(
        self,
        operator: Operator,
        keys: Mapping[str, str],
        touched: str,
        located: str,
        before: str,
        after: str,
    ) -> None:
        """Replace the state's rows for the `touched` keys, `before`, with the rows `after`.

        The table `located` has the row ids of `before`, as `stored_at`.
        """
        state = self.states[operator]
        gone = self.dialect.among_rows("s", f"select stored_at from {located}")
        self.session.execute(f"delete from {state} as s where {gone}")
        self.session.execute(f"insert into {state} {after}")
        everything = f"select * from {state}"
        others = self.matching(everything, touched, self.same(keys, "i", "k"), found=False)
        self._earlier[operator] = union_all([others, before])

    def temp(self, select: str) -> Relation:
        return self.session.temp(select)

    def changes(self, operator: Operator) -> str | None:
        """Return an operator's changes. The first call also updates its and its inputs' state."""
        if operator not in self._changes:
            self._changes[operator] = operator.changes(self)
        return self._changes[operator]

    def materialize(self, changes: str) -> str | None:
        """Store changes in a temporary table. Return a query for it, or None if it is empty."""
        relation = self.temp(changes)
        return f"select * from {relation.sql}" if relation.count else None

    def estimate(self, operator: Operator) -> Estimate:
        if operator not in self._estimates:
            self._estimates[operator] = operator.estimate(self)
        return self._estimates[operator]

    def is_large(self, operator: Operator, times: int = 1) -> bool:
        """Whether reading its rows costs more than planning a few more statements."""
        return self.estimate(operator).size > times * SMALL

    def require_small_share(
        self, operator: Operator, touched: float, total: float, what: str
    ) -> None:
        """Raise CheaperToRecompute if `touched` is too large a share of `total`."""
        share = touched / max(total, 1)
        if not self.forced and share > LARGEST_SHARE and self.is_large(operator):
            raise CheaperToRecompute(f"the change touches {min(share, 1):.0%} of {what}")

    def same(self, columns: Mapping[str, str], left: str, right: str, *, nulls: bool = True) -> str:
        """Return a test that two aliases agree. Without `nulls` it is `=`, which skips blocks."""
        pairs = [(f"{left}.{name}", f"{right}.{name}", kind) for name, kind in columns.items()]
        tests = [self.dialect.same(*pair) if nulls else f"{pair[0]} = {pair[1]}" for pair in pairs]
        return " and ".join(tests) or "true"

    def matching(self, rows: str, others: str, condition: str, *, found: bool = True) -> str:
        """Return the `rows` (alias i) that have, or lack, a match in `others` (alias k)."""
        return self.dialect.semi_join(rows, others, condition, found=found)

    def net(self, columns: Iterable[str], changes: str) -> str:
        """Return changes without the pairs that cancel."""
        names = list(columns)
        grouped = (
            f"select {listed(names, ['sum(w) as total'])} from ({changes}) d"
            f"{' group by ' + listed(names) if names else ''} having sum(w) <> 0"
        )
        sign = "case when total > 0 then 1 else -1 end as w"
        copies = f"{self.dialect.series('abs(total)')} as copy_"
        repeated = f"select {listed(names, [sign, copies])} from ({grouped}) d"
        return f"select {listed(names, ['w'])} from ({repeated}) d"


def any_null(columns: Iterable[str]) -> str:
    return " or ".join(f"{name} is null" for name in columns) or "false"
