"""Where calls run: one interface to worker processes, a Dask cluster or anyone's executor."""

from __future__ import annotations

import concurrent.futures as futures
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from tablewright.errors import PipelineError
from tablewright.pipelines.workers.shipping import ProjectCode
from tablewright.pipelines.workers.worker import Parcel, handle, pack

Request = tuple[list[str], list[bytes] | None, bytes | None]
Send = Callable[[Request, float | None], bytes | None]


class Executor(futures.Executor):
    """Runs at most `capacity` calls at once, in workers that can import the project's modules.

    `shares_disk` says whether workers see this machine's files, and `batch` how many quick
    plans are worth sending in one call.
    """

    batch = 1
    _one_worker_a_channel = False

    def __init__(self, root: Path, capacity: int, *, shares_disk: bool) -> None:
        self.capacity = capacity
        self.shares_disk = shares_disk
        self.closed = threading.Event()
        self._why_closed = "The run was stopped."
        self._code = Parcel(ProjectCode(root, shares_disk))
        self._places = threading.BoundedSemaphore(capacity)
        self._submitted = futures.ThreadPoolExecutor(capacity)

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        parcels: Sequence[Parcel] = (),
        timeout: float | None = None,
    ) -> Any:
        """Call `function` in a worker, with the parcels' values and then `arguments`, and wait."""
        with self._places:
            if self.closed.is_set():
                raise PipelineError(self._why_closed)
            return self._call(function, arguments, parcels, timeout)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> futures.Future[Any]:
        return self._submitted.submit(self.call, partial(fn, *args, **kwargs))

    def warming(self, parcel: Parcel) -> AbstractContextManager[None]:
        """Have the idle workers start and open `parcel` meanwhile, for they will all be needed."""
        return nullcontext()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self.closed.set()
        self._submitted.shutdown(wait=False, cancel_futures=True)

    def _give_up(self, reason: str) -> PipelineError:
        """The workers are gone for good, so that no later call need wait to find that out."""
        self._why_closed = reason
        self.closed.set()
        return PipelineError(reason)

    def _channel(self) -> AbstractContextManager[Send]:
        raise NotImplementedError

    def _deliver(self, send: Send, parcels: Sequence[Parcel]) -> None:
        """Have a worker open the project and the parcels, without a call."""
        needed = [self._code, *parcels]
        _unpack(send(([p.key for p in needed], [p.packed for p in needed], None), None))

    def _call(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        parcels: Sequence[Parcel],
        timeout: float | None,
    ) -> Any:
        try:
            call = pack((function, arguments))
        except Exception as error:
            raise PipelineError(
                f"The arguments cannot be sent to a worker ({error}). Pass plain values, "
                "and build connections in a @tw.resource function."
            ) from None
        needed = [self._code, *parcels]
        keys = [parcel.key for parcel in needed]
        with self._channel() as send:
            packed = None
            if self._one_worker_a_channel and timeout is not None:
                # Starting a worker and importing the project do not count against the limit.
                self._deliver(send, parcels)
            while (reply := send((keys, packed, call), timeout)) is None:
                packed = [parcel.packed for parcel in needed]
        return _unpack(reply)


class ForeignExecutor(Executor):
    """Any `concurrent.futures.Executor`. It stays its owner's to shut down."""

    def __init__(self, inner: futures.Executor, root: Path, workers: int) -> None:
        local = isinstance(inner, futures.ThreadPoolExecutor | futures.ProcessPoolExecutor)
        # The standard offers no way to ask for the size; the pools that have one agree on this.
        capacity = workers if workers > 1 else getattr(inner, "_max_workers", 4)
        super().__init__(root, capacity, shares_disk=local)
        self._inner = inner

    def _channel(self) -> AbstractContextManager[Send]:
        return nullcontext(lambda request, timeout: self._wait(timeout, handle, *request))

    def _call(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        parcels: Sequence[Parcel],
        timeout: float | None,
    ) -> Any:
        if isinstance(self._inner, futures.ThreadPoolExecutor):
            return self._wait(timeout, function, *(parcel.value for parcel in parcels), *arguments)
        return super()._call(function, arguments, parcels, timeout)

    def _wait(self, timeout: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            future = self._inner.submit(function, *arguments)
            if futures.wait([future], timeout).done:
                return future.result()
        except futures.BrokenExecutor as error:
            raise self._give_up(f"A worker died, and its executor with it: {error}") from None
        future.cancel()
        raise timed_out(timeout, "abandoned")


def timed_out(timeout: float | None, fate: str) -> TimeoutError:
    return TimeoutError(f"It ran past its timeout of {timeout:g} seconds and was {fate}.")


@contextmanager
def open_executor(spec: Any, *, workers: int = 1, root: Path) -> Iterator[Executor | None]:
    """The executor that `spec` names; None means this process."""
    executor: Executor
    if spec is None and workers <= 1:
        yield None
        return
    if spec is None:
        from tablewright.pipelines.workers.processes import ProcessExecutor

        executor = ProcessExecutor(root, workers)
    elif isinstance(spec, futures.Executor):
        executor = ForeignExecutor(spec, root, workers)
    elif str(spec).partition(":")[0] == "dask" or hasattr(spec, "get_executor"):
        from tablewright.pipelines.workers.dask import DaskExecutor

        executor = DaskExecutor(spec, root, workers)
    else:
        raise PipelineError(
            "The executor is 'dask', 'dask:ADDRESS', a Dask Client or a "
            "concurrent.futures.Executor. For local processes, give only `workers`."
        )
    with executor:
        yield executor


def _unpack(reply: bytes | None) -> Any:
    assert reply is not None
    error, result = pickle.loads(reply)
    if error is not None:
        raise error
    return result
