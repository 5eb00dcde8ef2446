"""Chooses the executor that a run's settings name.

To add one, subclass `base.Executor` in a module of this package, and add it to `open_executor`.
"""

from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from tablewright.errors import PipelineError
from tablewright.pipelines.workers.base import Executor, Send, timed_out
from tablewright.pipelines.workers.remote import Broadcast, handle


def open_executor(spec: Any, root: Path, workers: int = 1) -> Executor:
    """Start the executor that `spec` names, or local processes for None. Use it in `with`."""
    if spec is None:
        from tablewright.pipelines.workers.processes import ProcessExecutor

        return ProcessExecutor(root, workers)
    if isinstance(spec, futures.Executor):
        return FuturesExecutor(spec, root, workers)
    if str(spec).partition(":")[0] == "dask" or hasattr(spec, "get_executor"):
        from tablewright.pipelines.workers.dask import DaskExecutor

        return DaskExecutor(spec, root, workers)
    raise PipelineError(
        "The executor is 'dask', 'dask:ADDRESS', a Dask Client or a "
        "concurrent.futures.Executor. For local processes, give only `workers`."
    )


class FuturesExecutor(Executor):
    """Submits calls to a user's `concurrent.futures.Executor`, which its owner shuts down."""

    def __init__(self, inner: futures.Executor, root: Path, workers: int) -> None:
        local = isinstance(inner, futures.ThreadPoolExecutor | futures.ProcessPoolExecutor)
        # There is no public way to ask for a pool's size, but the usual pools have this attribute.
        capacity = workers if workers > 1 else getattr(inner, "_max_workers", 4)
        super().__init__(root, capacity, shares_disk=local)
        self._inner = inner

    def _channel(self) -> AbstractContextManager[Send]:
        return nullcontext(lambda request, timeout: self._wait(timeout, handle, *request))

    def _call(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        broadcasts: Sequence[Broadcast],
        timeout: float | None,
    ) -> Any:
        if isinstance(self._inner, futures.ThreadPoolExecutor):
            return self._wait(timeout, function, *(each.value for each in broadcasts), *arguments)
        return super()._call(function, arguments, broadcasts, timeout)

    def _wait(self, timeout: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            future = self._inner.submit(function, *arguments)
            if futures.wait([future], timeout).done:
                return future.result()
        except futures.BrokenExecutor as error:
            raise self._abort(f"A worker died, and its executor with it: {error}") from None
        future.cancel()
        raise timed_out(timeout, "abandoned")
