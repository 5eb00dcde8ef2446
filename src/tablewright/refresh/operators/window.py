"""The operator for window functions with one partitioning, and the filter that follows them."""

from dataclasses import dataclass, field

from tablewright.refresh.operators.evaluation import Evaluation, any_null
from tablewright.refresh.operators.operator import (
    Expression,
    Stateful,
    aliased,
    columns_of,
    listed,
    union_all,
)


@dataclass(eq=False)
class Window(Stateful):
    """Stores its result as its state, since ties and rounding could make a recompute differ.

    `tie_preserving` repeats the order-sensitive `functions`, with ties sorted by `was_<position>`:
    the row's number at the last refresh. `positions` names that column for each of them. `peers`
    are the ORDER BY columns, if they are plain columns.
    """

    keys: dict[str, str]
    functions: dict[str, Expression]
    types: dict[str, str]
    tie_preserving: dict[str, Expression]
    positions: dict[str, str]
    exact: bool
    where: Expression | None = None
    peers: list[str] = field(default_factory=list)
    carried: dict[str, str] = field(default_factory=dict)

    strategy = "recompute touched partitions"

    @property
    def state_columns(self) -> dict[str, str]:
        return self.carried | self.types

    @property
    def deterministic(self) -> bool:
        return self.exact and not self.tie_preserving

    def computed(self, run: Evaluation) -> str:
        rows = self.inputs[0].rows(run)
        if not (run.has_state and self.tie_preserving):
            return self._apply(run, rows, None)
        if not (self.where and self.peers and len(set(self.positions.values())) == 1):
            return self._apply(run, rows, run.states[self])
        # Preserving ties doubles the cost, so do it only in partitions where a tie was lost.
        plain = f"select * from {run.temp(self._apply(run, rows, None)).sql}"
        lost = self._lost_ties(run, rows, plain)
        if lost is None:
            return plain
        same = run.same(self.keys, "i", "k")
        again = self._apply(run, run.matching(rows, lost, same), run.states[self])
        return union_all([run.matching(plain, lost, same, found=False), again])

    def changes(self, run: Evaluation) -> str | None:
        changes = run.changes(self.inputs[0])
        if changes is None:
            return None
        state = run.states[self]
        if not self.exact:
            # Rows that were removed and added again would be summed in another order.
            changes = run.net(self.inputs[0].columns, changes)
        keys = run.temp(f"select distinct {listed(self.keys)} from ({changes}) d")
        if not keys.count:
            return None
        [(nulls, stored, *_)] = run.session.fetch(
            f"select count(*), (select count(*) from {state}) from {keys.sql} "
            f"where {any_null(self.keys)}"
        )
        condition = run.same(self.keys, "i", "k", nulls=nulls > 0)
        touched = f"select * from {keys.sql}"
        located = f"select *, {run.dialect.row_id} as stored_at from {state}"
        before = run.temp(run.matching(located, touched, condition))
        run.require_small_share(self, before.count, stored, "the partitioned rows")
        members = run.matching(self.inputs[0].rows(run), touched, condition)
        after = run.temp(self._apply(run, members, before.sql))
        return self.replace_result(run, self.keys, touched, before.sql, after.sql)

    def prune(self, needed: set[str]) -> set[str]:
        super().prune(needed)
        used = needed | columns_of(self.where)
        used |= {position for name, position in self.positions.items() if name in used}
        for name in self.functions.keys() - used:
            for by_name in (self.functions, self.types, self.tie_preserving, self.positions):
                by_name.pop(name, None)
        used |= set(self.keys) | columns_of(*self.functions.values())
        if not used:
            used = set(list(self.inputs[0].columns)[:1])
        self.carried = {c: t for c, t in self.inputs[0].columns.items() if c in used}
        return used

    def _lost_ties(self, run: Evaluation, rows: str, plain: str) -> str | None:
        """Return the stored rows that are still in the input, but lost a tie to another row."""
        stored, identical = run.stored(self, old=False), run.same(self.state_columns, "i", "k")
        gone = run.matching(stored, plain, identical, found=False)
        arrived = run.matching(plain, stored, identical, found=False)
        peers = self.keys | {name: self.carried[name] for name in self.peers}
        tied = run.materialize(run.matching(gone, arrived, run.same(peers, "i", "k")))
        return tied and run.materialize(run.matching(rows, tied, run.same(self.carried, "i", "k")))

    def _apply(self, run: Evaluation, rows: str, stored: str | None) -> str:
        functions = self.functions
        if stored and self.tie_preserving:
            functions = functions | self.tie_preserving
            positions = sorted(set(self.positions.values()))
            was = listed(self.carried, (f"min({name}) as was_{name}" for name in positions))
            group = f" group by {listed(self.carried)}" if self.carried else ""
            rows = (
                f"select {listed(['i.*'], (f's.was_{name}' for name in positions))} "
                f"from ({rows}) i left join (select {was} from {stored} s{group}) s "
                f"on {run.same(self.carried, 'i', 's')}"
            )
        computed = f"select {listed(self.carried, aliased(functions))} from ({rows}) i"
        return f"select * from ({computed}) i where {self.where}" if self.where else computed
