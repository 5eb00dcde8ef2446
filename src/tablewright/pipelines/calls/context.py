"""`tw.Context`: the `ctx` parameter, which tells a pipeline's functions about their run."""

from __future__ import annotations

from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tablewright.errors import PipelineError

if TYPE_CHECKING:
    from logging import Logger

    from tablewright.api.store import Store
    from tablewright.pipelines.calls.tasks import RunningTask


class Context:
    """Given to any function of a pipeline that has a parameter named `ctx`.

    `index` is the plan's position, from 0. `first` and `last` are each true for one call of the
    run, and `first_in_plan` and `last_in_plan` for one of each plan's analyses.
    """

    def __init__(self, running: RunningTask, log: Logger) -> None:
        self._running, self._runtime, self._task = running, running.runtime, running.task
        self.log = log
        self.index = self._task.position
        self.first_in_plan = self.last_in_plan = False

    @property
    def first(self) -> bool:
        return self._task.first and self.first_in_plan

    @property
    def last(self) -> bool:
        return self._task.last and self.last_in_plan

    @property
    def slot(self) -> datetime:
        """The scheduled time that this run serves, in the pipeline's zone."""
        return self._runtime.job.slot

    @property
    def today(self) -> date:
        """The slot's date. Unlike the clock's, it is right in a retry and in a backfill."""
        return self.slot.date()

    @property
    def inputs(self) -> dict[str, Any]:
        """Input pipelines' return values and input tables, by name."""
        return self._runtime.inputs()

    @property
    def store(self) -> Store:
        """The project's store, for reading other tables and for writing by hand."""
        return self._runtime.store()

    @property
    def state(self) -> dict[str, Any]:
        """A small JSON dict, such as an API's cursor. Changes commit with the run's rows."""
        return self._running.state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._running.state = state

    @property
    def token(self) -> str:
        """An id of this call in this slot, which stays the same after a crash or a failure.

        `if not store.committed(ctx.token): with store.transaction(token=ctx.token): ...`
        makes a hand-written commit happen once.
        """
        return f"{self._runtime.job.token}/{self._running.call_key()}"

    @property
    def folder(self) -> Path:
        """Where to write the files that `tw.files` publishes."""
        if self._task.folder is None:
            raise PipelineError(
                "ctx.folder exists only while a plan of a pipeline with "
                "writes=tw.files(folder) runs."
            )
        return self._task.folder

    def metric(self, name: str, value: float) -> None:
        """Record a number with the run."""
        if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
            raise PipelineError(f"The metric {name!r} must be a number.")
        number = value if type(value) is int else float(value)
        self._running.result.metrics.append((str(name), number))
