"""The entry point that runs a job. A plain pipeline runs without any heavy import."""

from contextlib import ExitStack
from functools import wraps

from tablewright.pipelines.calls.job import Failure, Job, Outcome
from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.calls.tasks import RunningTask
from tablewright.pipelines.execute.dispatch import Dispatcher


def execute(job: Job) -> Outcome:
    """Check `run_if`, run the job's plans and publish their results. Errors are in the outcome."""
    runtime = JobRuntime(job)
    check = _check_run_if(runtime)
    if check.state != "succeeded":
        return check
    outcome, pending = Outcome(job.on_records), runtime.pending_state
    outcome.records, outcome.metrics = check.records, check.metrics
    try:
        with ExitStack() as cleanup:
            dispatcher = Dispatcher(runtime, cleanup)
            if job.pipeline.work.plain:
                runtime.bind_parameters(job.pipeline.function)
                result = dispatcher.run_one(0, lambda _: runtime.task())
                outcome.set_result(result)
                pending.shared += result.state_changes
            else:
                from tablewright.pipelines.execute.plan_run import PlanRun

                PlanRun(runtime, dispatcher, outcome).run()
        if outcome.state == "succeeded":
            # What no commit of rows has taken along.
            runtime.save_state(pending.changes())
    except Exception as error:
        outcome.fail(Failure.of(error))
    return outcome


def _check_run_if(runtime: JobRuntime) -> Outcome:
    check, run_if = Outcome(runtime.job.on_records), runtime.job.pipeline.run_if
    if run_if is not None:
        # bool() runs inside the call, so that a result with no truth value fails only this run.
        as_bool = wraps(run_if)(lambda *args, **kwargs: bool(run_if(*args, **kwargs)))
        running = RunningTask(runtime, runtime.task())
        result = running.run(lambda ctx: [runtime.call(as_bool, ctx)])
        check.set_result(result)
        runtime.pending_state.shared += result.state_changes
        if check.artifact is False:
            check.skip("run_if was false")
    return check
