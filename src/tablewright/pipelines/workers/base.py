"""The base class of executors, which run calls in worker processes or on a cluster."""

import concurrent.futures as futures
import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from tablewright.errors import PipelineError
from tablewright.pipelines.workers.remote import Broadcast, pack
from tablewright.pipelines.workers.shipping import broadcast_project

Request = tuple[list[str], list[bytes] | None, bytes | None]
Send = Callable[[Request, float | None], bytes | None]


class Executor(futures.Executor):
    """Runs at most `capacity` calls at once, in workers that can import the project's modules.

    A subclass implements `_channel`. `shares_disk` says whether workers see this machine's files,
    and `batch` how many quick plans to send in one call.
    """

    batch = 1
    _channel_is_one_worker = False

    def __init__(self, root: Path, capacity: int, *, shares_disk: bool) -> None:
        self.capacity = capacity
        self.shares_disk = shares_disk
        self.closed = threading.Event()
        self._close_reason = "The run was stopped."
        self._code = broadcast_project(root, shares_disk)
        self._free_workers = threading.BoundedSemaphore(capacity)
        self._submitted = futures.ThreadPoolExecutor(capacity)

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        broadcasts: Sequence[Broadcast] = (),
        timeout: float | None = None,
    ) -> Any:
        """Call `function` in a worker with the broadcasts' values, then `arguments`, and wait."""
        with self._free_workers:
            if self.closed.is_set():
                raise PipelineError(self._close_reason)
            return self._call(function, arguments, broadcasts, timeout)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> futures.Future[Any]:
        return self._submitted.submit(self.call, partial(fn, *args, **kwargs))

    def warm_up(self, broadcast: Broadcast) -> AbstractContextManager[None]:
        """Start the idle workers and load `broadcast` in them, in the background."""
        return nullcontext()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self.closed.set()
        self._submitted.shutdown(wait=False, cancel_futures=True)

    def _abort(self, reason: str) -> PipelineError:
        """Mark the workers as lost, so that later calls fail at once. Return the error."""
        self._close_reason = reason
        self.closed.set()
        return PipelineError(reason)

    def _channel(self) -> AbstractContextManager[Send]:
        """Yield a function that has a worker run `remote.handle` on a request, within a timeout."""
        raise NotImplementedError

    def _preload(self, send: Send, broadcasts: Sequence[Broadcast]) -> None:
        """Have a worker load the project and the broadcasts, without making a call."""
        needed = [self._code, *broadcasts]
        _unpack(send(([b.key for b in needed], [b.packed for b in needed], None), None))

    def _call(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        broadcasts: Sequence[Broadcast],
        timeout: float | None,
    ) -> Any:
        try:
            call = pack((function, arguments))
        except Exception as error:
            raise PipelineError(
                f"The arguments cannot be sent to a worker ({error}). Pass plain values, "
                "and build connections in a @tw.resource function."
            ) from None
        needed = [self._code, *broadcasts]
        keys = [broadcast.key for broadcast in needed]
        with self._channel() as send:
            packed = None
            if self._channel_is_one_worker and timeout is not None:
                # Starting a worker and importing the project do not count against the limit.
                self._preload(send, broadcasts)
            while (reply := send((keys, packed, call), timeout)) is None:
                packed = [broadcast.packed for broadcast in needed]
        return _unpack(reply)


def timed_out(timeout: float | None, action: str) -> TimeoutError:
    return TimeoutError(f"It ran past its timeout of {timeout:g} seconds and was {action}.")


def _unpack(reply: bytes | None) -> Any:
    assert reply is not None
    error, result = pickle.loads(reply)
    if error is not None:
        raise error
    return result
