"""The operator for ORDER BY with LIMIT or OFFSET."""

from dataclasses import dataclass, field

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Stateful, listed


@dataclass(eq=False)
class Limit(Stateful):
    """Stores the selected rows as its state. `clause` sorts by `keys` and applies the limit."""

    keys: dict[str, str]
    clause: str
    carried: dict[str, str] = field(default_factory=dict)

    strategy = "maintain what is beneath, then pick"

    @property
    def state_columns(self) -> dict[str, str]:
        return self.carried

    @property
    def deterministic(self) -> bool:
        return False

    def computed(self, run: Evaluation) -> str:
        rows = f"select {listed(self.carried)} from ({self.inputs[0].rows(run)}) i"
        if not run.has_state:
            return f"{rows} {self.clause}"
        # In a tie, a stored row that is still in the input wins over a new row.
        stored, pick = f"select * from {run.states[self]} s", "select * from pick_"
        arrived = "select * from arrived_"
        tied = run.matching(f"{stored} except all {pick}", arrived, run.same(self.keys, "i", "k"))
        present = run.matching(rows, "select * from tied_", run.same(self.carried, "i", "k"))
        survivors = f"(({present}) except all {pick}) intersect all select * from tied_"
        peers = f"partition by {listed(self.keys)}" if self.keys else ""
        ranked = (
            f"select *, row_number() over ({peers} order by new_) as rank_, "
            f"sum(new_) over ({peers}) as places_ from (select *, 0 as new_ from ({survivors}) i "
            "union all select *, 1 from arrived_) i"
        )
        return (
            f"with pick_ as materialized ({rows} {self.clause}), "
            f"arrived_ as materialized ({pick} except all {stored}), "
            f"tied_ as materialized ({tied}) ({pick} intersect all {stored}) "
            f"union all select {listed(self.carried)} from ({ranked}) i where rank_ <= places_"
        )

    def changes(self, run: Evaluation) -> str | None:
        if run.changes(self.inputs[0]) is None:
            return None
        before = run.temp(f"select *, {run.dialect.row_id} as stored_at from {run.states[self]}")
        after = run.temp(self.computed(run))
        return self.replace_result(run, {}, "select 1", before.sql, after.sql)

    def prune(self, needed: set[str]) -> set[str]:
        super().prune(needed)
        available = self.inputs[0].columns
        used = needed | set(self.keys) or set(list(available)[:1])
        self.carried = {name: kind for name, kind in available.items() if name in used}
        return used
