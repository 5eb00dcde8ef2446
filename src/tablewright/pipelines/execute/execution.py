"""The entry points that run a job. A plain pipeline runs without any heavy import."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from tablewright.pipelines.calls.collector import ResultCollector
from tablewright.pipelines.calls.job import Failure, Job, Outcome
from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.calls.tasks import RunningTask, Task
from tablewright.pipelines.execute.dispatch import Dispatcher

if TYPE_CHECKING:
    from tablewright.pipelines.execute.plan_run import Plan


def execute(job: Job) -> Outcome:
    """Run the job's plans and publish their results. Errors are returned in the outcome."""
    collector, runtime = ResultCollector(job), JobRuntime(job)
    try:
        with ExitStack() as cleanup:
            dispatcher = Dispatcher(runtime, cleanup)
            if job.pipeline.work.plain:
                runtime.bind_parameters(job.pipeline.function)
                collector.set_result(dispatcher.run_one(0, lambda position: Task(position, {})))
            else:
                from tablewright.pipelines.execute.plan_run import PlanRun

                PlanRun(runtime, dispatcher, collector).run()
    except Exception as error:
        collector.fail(Failure.of(error))
    return collector.outcome


def call_predicate(job: Job, function: Callable[..., Any]) -> Outcome:
    """Call a function, such as `run_if`, in this process. Its value is the outcome's artifact."""
    collector, runtime = ResultCollector(job), JobRuntime(job)
    running = RunningTask(runtime, Task(0, {}))
    collector.set_result(running.run(lambda ctx: [runtime.call(function, ctx)]))
    return collector.outcome


def debug(job: Job, /, **arguments: Any) -> Plan:
    """Return the first plan with these arguments, and its selected data. Publish nothing."""
    from tablewright.pipelines.execute.plan_run import find_plan

    return find_plan(JobRuntime(job), arguments)
