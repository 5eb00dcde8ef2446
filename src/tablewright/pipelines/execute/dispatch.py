"""The order in which plans run: the first alone, the middle ones together, the last alone."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tablewright.pipelines.calls.binding import Site
from tablewright.pipelines.calls.calls import BATCH_SECONDS, Result, Task, run_in_worker, run_plan

if TYPE_CHECKING:
    from tablewright.pipelines.workers.worker import Parcel

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0
_FEW_PLANS = 3  # so few that no two may run at once

Run = Callable[[Site, Task], Result]
# A task is made anew for each attempt, so that no attempt sees the files of a failed one.
TaskMaker = Callable[[int], Task]


class Dispatcher:
    """Runs one job's tasks, here or on its executor, with its retries and timeout."""

    def __init__(self, site: Site, cleanup: ExitStack) -> None:
        self._site, self._pipeline = site, site.job.pipeline
        self.executor = site.job.executor
        if self.executor and not self.executor.shares_disk and self._pipeline.work.for_each is None:
            # One call gains nothing on a cluster, and would lose the store and the local files.
            self.executor = None
        self._parallel = self.executor is not None
        self._parcel: Parcel | None = None
        if self.executor is None and self._pipeline.timeout is not None:
            from tablewright.pipelines.workers.processes import ProcessExecutor

            self.executor = cleanup.enter_context(ProcessExecutor(site.job.root, 1))
        if self.executor is not None:
            from tablewright.pipelines.workers.worker import Parcel

            site.shares_disk = self.executor.shares_disk
            self._parcel = Parcel(site)
            plans = self._pipeline.work.for_each or ()
            if self._parallel and (callable(plans) or len(plans) > _FEW_PLANS):
                cleanup.enter_context(self.executor.warming(self._parcel))

    def run(self, indexes: Sequence[int], task: TaskMaker, take: Callable[[Result], bool]) -> None:
        """Run plans and hand each result to `take`, which says whether the plan succeeded."""
        if not self._parallel or len(indexes) <= _FEW_PLANS:
            all(take(self.one(index, task)) for index in indexes)
            return
        if take(self.one(indexes[0], task)):
            failures = sum(not take(result) for result in self._together(indexes[1:-1], task))
            if not failures:
                take(self.one(indexes[-1], task))

    def one(
        self, index: int, task: TaskMaker, run: Run = run_plan, *, here: bool = False
    ) -> Result:
        return self._with_retries([index], task, run, here)[0]

    def _together(self, indexes: Sequence[int], task: TaskMaker) -> Iterator[Result]:
        from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

        assert self.executor is not None
        capacity = self.executor.capacity
        largest = self.executor.batch if self._pipeline.timeout is None else 1
        waiting, size = deque(indexes), 1
        flying: dict[Future[list[Result]], tuple[list[int], float]] = {}
        threads = ThreadPoolExecutor(capacity)
        try:
            while waiting or flying:
                # One call more than the workers can take keeps them busy while a result is staged.
                while waiting and len(flying) <= capacity:
                    count = max(1, min(size, len(waiting) // (4 * capacity)))
                    batch = [waiting.popleft() for _ in range(count)]
                    future = threads.submit(self._with_retries, batch, task, run_plan, False)
                    flying[future] = batch, time.monotonic()
                future = wait(flying, return_when=FIRST_COMPLETED).done.pop()
                (batch, sent), results = flying.pop(future), future.result()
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
        self, indexes: list[int], task: TaskMaker, run: Run, here: bool
    ) -> list[Result]:
        results = self._attempt([task(index) for index in indexes], run, here)
        for place, result in enumerate(results):
            for attempt in range(self._pipeline.retries):
                pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(attempt, 10))
                if result.failure is None or self._stopped_within(pause):
                    break
                earlier = [*result.records, *self._retry_notice(result, attempt + 1)]
                [result] = self._attempt([task(result.position)], run, here)
                result.records = earlier + result.records
                results[place] = result
        return results

    def _attempt(self, tasks: list[Task], run: Run, here: bool) -> list[Result]:
        if self.executor is None or self._parcel is None or here:
            return [run(self._site, task) for task in tasks]
        try:
            results: list[Result] = self.executor.call(
                run_in_worker, run, tasks, parcels=[self._parcel], timeout=self._pipeline.timeout
            )
        except Exception as error:
            if len(tasks) > 1:
                # Any of them may be to blame. The caller sends the others again.
                return self._attempt(tasks[:1], run, here)
            return [Result(tasks[0].position).fail(error)]
        return results

    def _stopped_within(self, seconds: float) -> bool:
        if self.executor is not None:
            return self.executor.closed.wait(seconds)
        time.sleep(seconds)
        return False

    def _retry_notice(self, failed: Result, attempt: int) -> list[object]:
        assert failed.failure is not None
        attempts = self._pipeline.retries + 1
        problem = f"{failed.failure.type}: {failed.failure.message}"
        return self._site.logged(
            logging.WARNING, f"Attempt {attempt} of {attempts} failed. {problem}"
        )
