"""What a refresh does when a plan's own SQL fails, where the user's query may not.

If maintaining fails, the operators recompute the table. If that fails, or maintaining fails in two
refreshes running, the plan gives up its operators and the query is run as it was written.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tablewright.declarations.types import CAST_THE_SUM
from tablewright.errors import Error, LockError, QueryError, StoreError
from tablewright.refresh.operators.evaluation import CheaperToRecompute
from tablewright.refresh.plan import QueryPlan


class PlanFailed(Exception):
    """Asks for the transaction to be run again, with this table computed in a simpler way."""

    def __init__(self, table: str, what: str, cause: Exception, *, gives_up: bool) -> None:
        ours = isinstance(cause, Error)
        said = str(cause).partition("\n")[0] if ours else type(cause).__name__
        self.table, self.reason, self.gives_up = table, f"{what} failed: {said}", gives_up
        super().__init__(self.reason)


@contextmanager
def maintaining(table: str, *, failed_before: bool) -> Iterator[None]:
    """Changes can fail where the rows do not: a new divisor of 0 may meet a row that is leaving."""
    try:
        yield
    except (CheaperToRecompute, LockError):
        raise
    except Exception as error:
        gives_up = failed_before and not _is_about_machine(error)
        raise PlanFailed(table, "maintaining", error, gives_up=gives_up) from error


@contextmanager
def recomputing(table: str, plan: QueryPlan) -> Iterator[None]:
    """Without operators to give up, a failure is the query's own."""
    try:
        yield
    except Exception as error:
        if plan.operators and plan.direct and not _is_about_machine(error):
            raise PlanFailed(table, "the planner's SQL", error, gives_up=True) from error
        if isinstance(error, QueryError) and plan.sums and "out of range" in str(error):
            raise QueryError(f"{error} {CAST_THE_SUM}") from None
        raise


def _is_about_machine(error: Exception) -> bool:
    """Whether it says nothing of the plan, as with a lock, a full disk or a lost connection."""
    is_store = isinstance(error, StoreError) and not isinstance(error, QueryError)
    return is_store or isinstance(error, OSError | MemoryError)
