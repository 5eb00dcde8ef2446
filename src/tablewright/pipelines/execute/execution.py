"""The entry point that runs a job. A plain pipeline runs without any heavy import."""

from contextlib import ExitStack
from functools import wraps

from tablewright.pipelines.calls.job import Failure, Job, Outcome
from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.calls.tasks import RunningTask, Task
from tablewright.pipelines.execute.dispatch import Dispatcher


def execute(job: Job) -> Outcome:
    """Check `run_if`, run the job's plans and publish their results. Errors are in the outcome."""
    check = _check_run_if(job)
    if check.state != "succeeded":
        return check
    outcome, runtime = Outcome(job.on_records), JobRuntime(job)
    outcome.records, outcome.metrics = check.records, check.metrics
    try:
        with ExitStack() as cleanup:
            dispatcher = Dispatcher(runtime, cleanup)
            if job.pipeline.work.plain:
                runtime.bind_parameters(job.pipeline.function)
                outcome.set_result(dispatcher.run_one(0, lambda position: Task(position, {})))
            else:
                from tablewright.pipelines.execute.plan_run import PlanRun

                PlanRun(runtime, dispatcher, outcome).run()
    except Exception as error:
        outcome.fail(Failure.of(error))
    return outcome


def _check_run_if(job: Job) -> Outcome:
    check, run_if = Outcome(job.on_records), job.pipeline.run_if
    if run_if is not None:
        # bool() runs inside the call, so that a result with no truth value fails only this run.
        as_bool = wraps(run_if)(lambda *args, **kwargs: bool(run_if(*args, **kwargs)))
        runtime = JobRuntime(job)
        running = RunningTask(runtime, Task(0, {}))
        check.set_result(running.run(lambda ctx: [runtime.call(as_bool, ctx)]))
        if check.artifact is False:
            check.skip("run_if was false")
    return check
