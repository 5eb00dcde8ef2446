"""The executor that wraps a user's `concurrent.futures.Executor`."""

from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from tablewright.pipelines.workers.base import Executor, Send, timed_out
from tablewright.pipelines.workers.remote import Broadcast, handle


class FuturesExecutor(Executor):
    """Submits calls to `inner`, which its owner shuts down."""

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
