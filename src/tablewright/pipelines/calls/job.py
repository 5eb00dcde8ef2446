"""A request to run one pipeline at one slot (`Job`), and its result (`Outcome`)."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tablewright.errors import Error

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.declarations.pipeline import Pipeline
    from tablewright.engines.location import Location
    from tablewright.pipelines.definition.parameters import Resources
    from tablewright.pipelines.workers.executors import Executor

_OUR_MODULES = ("tablewright.", "contextlib")
_OUR_FILES = (os.path.join(Path(__file__).parents[2], ""), contextlib.__file__)

Action = Literal["clear", "write", "swap", "fail", "not run", "skip"]


class Job(NamedTuple):
    """A request to run one pipeline once.

    `token` stays the same when a crashed run is resumed, and changes when the slot is to be
    published again. `results` and `tables` (name and pinned version) are keyed by parameter name.
    `loaded_at` is when the project's files were read, as `time.time()`.
    """

    pipeline: Pipeline
    slot: datetime
    run_id: str
    token: str
    root: Path
    location: Location
    store: Callable[[], Store]
    resources: Resources
    results: dict[str, Any]
    tables: dict[str, tuple[str, int]]
    executor: Executor | None = None
    send: bool = True
    restart: bool = False
    progress: bool = False
    loaded_at: float = float("inf")
    on_records: Callable[[list[Any]], None] | None = None


class Failure(NamedTuple):
    """An exception, in a form that can always be stored. `plan` is the plan's label, if any."""

    type: str
    message: str
    traceback: str
    plan: str = ""
    exception: BaseException | None = None

    @classmethod
    def of(cls, error: BaseException, plan: str = "") -> Failure:
        import traceback

        # Hide Tablewright's frames above the user's, unless the bug is in Tablewright.
        start = error.__traceback__
        while start and start.tb_frame.f_globals.get("__name__", "").startswith(_OUR_MODULES):
            start = start.tb_next
        if start is None and not isinstance(error, Error):
            start = error.__traceback__
        report = traceback.TracebackException(type(error), error, start, compact=True)
        # For a tw.Error, which is raised on purpose, hide those below the user's too.
        link: traceback.TracebackException | None = report if isinstance(error, Error) else None
        while link:
            link.stack[:] = [f for f in link.stack if not f.filename.startswith(_OUR_FILES)]
            link = link.__cause__ or link.__context__
        trace = "".join(report.format())
        # Free the frames' local variables, as the failure is kept until the run ends.
        traceback.clear_frames(error.__traceback__)
        return cls(type(error).__name__, str(error), trace, plan, error)


class PlanEvent(NamedTuple):
    """What one plan did to one table. `table` is empty where a plan has none."""

    plan: int
    label: str
    table: str
    action: Action
    rows: int | None = None


class Outcome:
    """The result of a job. `wrote` has each table published, with its new version if it changed."""

    def __init__(self) -> None:
        self.state: Literal["succeeded", "failed", "skipped"] = "succeeded"
        self.artifact: Any = None
        self.reason = ""
        self.errors: list[Failure] = []
        self.records: list[Any] = []
        self.metrics: list[tuple[str, Any]] = []
        self.events: list[PlanEvent] = []
        self.wrote: dict[str, int | None] = {}
