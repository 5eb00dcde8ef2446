"""Sends a job's tasks to its executor, with batching, retries and timeouts."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.calls.tasks import Task, TaskResult, run_plan

if TYPE_CHECKING:
    from tablewright.pipelines.workers.remote import Broadcast

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0
_FEW_PLANS = 3  # the first and the last run alone, so no two of these run at once

Run = Callable[[JobRuntime, Task], TaskResult]
# Each attempt gets a new task, so that it does not see the files of a failed attempt.
TaskMaker = Callable[[int], Task]


class Dispatcher:
    """Runs a job's tasks: the first alone, the middle ones in parallel, then the last alone."""

    def __init__(self, runtime: JobRuntime, cleanup: ExitStack) -> None:
        self._runtime, self._pipeline = runtime, runtime.job.pipeline
        self.executor = runtime.job.executor
        if self.executor and not self.executor.shares_disk and self._pipeline.work.for_each is None:
            # One call gains nothing on a cluster, and would lose the store and the local files.
            self.executor = None
        self._parallel = self.executor is not None
        self._broadcast: Broadcast | None = None
        if self.executor is None and self._pipeline.timeout is not None:
            from tablewright.pipelines.workers.processes import ProcessExecutor

            self.executor = cleanup.enter_context(ProcessExecutor(runtime.job.root, 1))
        if self.executor is not None:
            from tablewright.pipelines.workers.shipping import broadcast_job

            runtime.shares_disk = self.executor.shares_disk
            self._broadcast = broadcast_job(runtime)
            plans = self._pipeline.work.for_each or ()
            if self._parallel and (callable(plans) or len(plans) > _FEW_PLANS):
                cleanup.enter_context(self.executor.warm_up(self._broadcast))

    def run(
        self, positions: list[int], make_task: TaskMaker, on_result: Callable[[TaskResult], bool]
    ) -> None:
        """Run plans and pass each result to `on_result`, which returns whether to go on."""
        if not self._parallel or len(positions) <= _FEW_PLANS:
            for position in positions:
                if not on_result(self.run_one(position, make_task)):
                    break
        elif on_result(self.run_one(positions[0], make_task)):
            middle = list(map(on_result, self._run_parallel(positions[1:-1], make_task)))
            if all(middle):
                on_result(self.run_one(positions[-1], make_task))

    def run_one(
        self, position: int, make_task: TaskMaker, run: Run = run_plan, *, here: bool = False
    ) -> TaskResult:
        return self._with_retries([position], make_task, run, here)[0]

    def _run_parallel(self, positions: list[int], make_task: TaskMaker) -> Iterator[TaskResult]:
        from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

        from tablewright.pipelines.workers.remote import BATCH_SECONDS

        assert self.executor is not None
        capacity = self.executor.capacity
        largest = self.executor.batch if self._pipeline.timeout is None else 1
        waiting, size = deque(positions), 1
        in_flight: dict[Future[list[TaskResult]], tuple[list[int], float]] = {}
        threads = ThreadPoolExecutor(capacity)
        try:
            while waiting or in_flight:
                # One call more than the workers can take keeps them busy while a result is staged.
                while waiting and len(in_flight) <= capacity:
                    count = max(1, min(size, len(waiting) // (4 * capacity)))
                    batch = [waiting.popleft() for _ in range(count)]
                    future = threads.submit(self._with_retries, batch, make_task, run_plan, False)
                    in_flight[future] = batch, time.monotonic()
                future = wait(in_flight, return_when=FIRST_COMPLETED).done.pop()
                (batch, sent), results = in_flight.pop(future), future.result()
                if self.executor.closed.is_set():
                    waiting.clear()
                else:
                    waiting.extendleft(reversed(batch[len(results) :]))
                if len(results) < len(batch):
                    size = len(results)
                elif time.monotonic() - sent < 2 * BATCH_SECONDS:
                    size = min(largest, 2 * size)
                yield from results
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _with_retries(
        self, positions: list[int], make_task: TaskMaker, run: Run, here: bool
    ) -> list[TaskResult]:
        results = self._attempt([make_task(position) for position in positions], run, here)
        retries = self._pipeline.retries
        for at, result in enumerate(results):
            for attempt in range(retries):
                pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(attempt, 10))
                if result.failure is None or self._stopped_within(pause):
                    break
                problem = f"{result.failure.type}: {result.failure.message}"
                message = f"Attempt {attempt + 1} of {retries + 1} failed. {problem}"
                earlier = result.records + self._runtime.log_records(message, logging.WARNING)
                [result] = self._attempt([make_task(result.position)], run, here)
                result.records = earlier + result.records
                results[at] = result
        return results

    def _attempt(self, tasks: list[Task], run: Run, here: bool) -> list[TaskResult]:
        if self.executor is None or self._broadcast is None or here:
            return [run(self._runtime, task) for task in tasks]
        from tablewright.pipelines.workers.remote import run_batch

        try:
            results: list[TaskResult] = self.executor.call(
                run_batch, run, tasks, broadcasts=[self._broadcast], timeout=self._pipeline.timeout
            )
        except Exception as error:
            if len(tasks) > 1:
                # Any task may have caused it, so try the first alone. The caller resends the rest.
                return self._attempt(tasks[:1], run, here)
            return [TaskResult(tasks[0].position).fail(error)]
        return results

    def _stopped_within(self, seconds: float) -> bool:
        if self.executor is not None:
            return self.executor.closed.wait(seconds)
        time.sleep(seconds)
        return False
