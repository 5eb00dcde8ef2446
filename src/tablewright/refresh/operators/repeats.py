"""Finds groups that are stored twice, the only damage to state that a recompute would keep."""

from collections.abc import Iterable

from tablewright.refresh.operators.aggregate import Aggregate
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Stateful, listed


def repeated_groups(run: Evaluation, operator: Stateful) -> str | None:
    """Return a query for the ids of the extra rows, if a recompute joins to the stored groups."""
    if not isinstance(operator, Aggregate) or operator.deterministic:
        return None
    group = f"partition by {listed(operator.keys)}" if operator.keys else ""
    numbered = f"{run.dialect.row_id} as id, row_number() over ({group}) as nth"
    return f"select id from (select {numbered} from {run.states[operator]}) q where nth > 1"


def drop_repeated_groups(run: Evaluation, operators: Iterable[Stateful]) -> None:
    for operator in operators:
        if repeated := repeated_groups(run, operator):
            gone = run.dialect.among_rows("s", repeated)
            run.session.execute(f"delete from {run.states[operator]} as s where {gone}")
