"""Recomputes a table that an earlier release made, and counts the rows that it had got wrong."""

from collections.abc import Callable

from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.records import DerivedRecord, SourcePosition
from tablewright.refresh.step import Step
from tablewright.storage.writes import Write

UPGRADED = "Tablewright was upgraded"


class Repair:
    """Make it before the step begins, while the table and its quarantines are as they were left."""

    def __init__(self, step: Step, record: DerivedRecord, plan: QueryPlan) -> None:
        self._step, self._plan = step, plan
        moved = {
            name
            for name, then in record.sources.items()
            if not then.has_rows_of(SourcePosition.at_head(step.tx.table(name), ()))
        }
        # Unless an input has new rows, all that the recompute changes was wrong.
        self._has_new_input = not moved <= step.context.repaired
        self._wrong: int | None = 0 if plan.volatile else None
        if not (plan.volatile or step.helper) and (self._has_new_input or not plan.operators):
            self._wrong = step.context.wrong_rows(step.tx, record)

    @classmethod
    def if_due(cls, step: Step, plan: QueryPlan) -> "Repair | None":
        record = step.record
        if record is None or record.fingerprint != step.node.fingerprint:
            return None
        return cls(step, record, plan) if record.is_from_earlier_release else None

    def run(self, recompute: Callable[[], Write]) -> Write | None:
        step = self._step
        same_input = all(f.since is not None and not f.changed for f in step.feeds.values())
        # Operators keep ties and rounding by themselves. The query as written would move them.
        if same_input and self._wrong == 0 and not self._plan.operators:
            return None
        write = recompute()
        if self._has_new_input:
            step.stage.repaired = self._wrong or 0
        elif write:
            step.stage.repaired = max(write.added, write.removed)
            step.context.repaired.add(step.tx.table(step.node.name).name)
        if step.stage.repaired:
            step.tx.message = step.tx.message or "Repair rows that an earlier release got wrong"
        return write
