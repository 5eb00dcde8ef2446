"""Running one pipeline at one slot. A plain pipeline gets by without any heavy import."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from tablewright.pipelines.calls.binding import Site
from tablewright.pipelines.calls.calls import Result, Task, supervised
from tablewright.pipelines.calls.context import Context
from tablewright.pipelines.calls.job import Failure, Job, Outcome
from tablewright.pipelines.calls.outcome import Tally
from tablewright.pipelines.execute.dispatch import Dispatcher

if TYPE_CHECKING:
    from tablewright.pipelines.execute.plan_run import Plan


def execute(job: Job) -> Outcome:
    """Run the job's plans and publish their results. What goes wrong is in the outcome."""
    tally, site = Tally(job), Site(job)
    try:
        with ExitStack() as cleanup:
            dispatcher = Dispatcher(site, cleanup)
            if job.pipeline.work.plain:
                site.check(job.pipeline.function)
                tally.conclude(dispatcher.one(0, lambda position: Task(position, {})))
            else:
                from tablewright.pipelines.execute.plan_run import PlanRun

                PlanRun(site, dispatcher, tally).run()
    except Exception as error:
        tally.fail(Failure.of(error))
    return tally.outcome


def call_predicate(job: Job, function: Callable[..., Any]) -> Outcome:
    """Call a function, such as `run_if`, in this process. Its value is the outcome's artifact."""
    tally, site = Tally(job), Site(job)

    def work(ctx: Context, result: Result) -> None:
        result.values.append(site.call(function, ctx))

    tally.conclude(supervised(site, Task(0, {}), work))
    return tally.outcome


def debug(job: Job, /, **arguments: Any) -> Plan:
    """The first plan that has these arguments, with its selected data. Nothing is published."""
    from tablewright.pipelines.execute.plan_run import find_plan

    return find_plan(Site(job), arguments)
