"""The worker's side of every executor: unpickles a call, makes it, and pickles the reply."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

from tablewright.errors import Error, PipelineError

if TYPE_CHECKING:
    from tablewright.pipelines.calls.tasks import Task, TaskResult

BATCH_SECONDS = 0.25
_BATCH_BYTES = 16 * 2**20
_CACHED_BROADCASTS = 16

_local_broadcasts: weakref.WeakValueDictionary[tuple[int, str], Broadcast]
_local_broadcasts = weakref.WeakValueDictionary()
_cache: dict[str, Any] = {}
_cache_lock = threading.Lock()


class Broadcast:
    """A value that many calls need. It is sent to a worker only if that worker lacks it.

    What is sent is `recipe()`: a function that rebuilds the value from the broadcasts before it.
    """

    def __init__(self, value: Any, recipe: Callable[[], Callable[..., Any]]) -> None:
        self.key = os.urandom(16).hex()
        self.value, self._recipe = value, recipe
        _local_broadcasts[os.getpid(), self.key] = self

    @cached_property
    def packed(self) -> bytes:
        return pack(self._recipe())


def pack(value: Any) -> bytes:
    import cloudpickle

    packed: bytes = cloudpickle.dumps(value)
    return packed


def if_picklable(error: BaseException) -> BaseException | None:
    """Return `error` if it survives pickling, which many exception classes do not."""
    try:
        pickle.loads(pack(error))
    except Exception:
        return None
    return error


def handle(keys: list[str], broadcasts: list[bytes] | None, call: bytes | None) -> bytes | None:
    """Make a call, passing first the values of all broadcasts but the project's code.

    Return the pickled pair of error and result, or None to ask for the broadcasts.
    """
    try:
        values = _load(keys, broadcasts)
        if values is None:
            return None
        if call is None:
            return pack((None, None))
        function, arguments = pickle.loads(call)
        return _reply(function(*values[1:], *arguments))
    except BaseException as error:
        sent = if_picklable(error) or PipelineError(f"{type(error).__name__}: {error}")
        if not isinstance(error, Error):
            sent.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
        return pack((sent, None))


def run_batch(runtime: Any, run: Callable[..., TaskResult], tasks: list[Task]) -> list[TaskResult]:
    """Run tasks until the batch's time or memory limit. The caller resends the rest."""
    results, size, deadline = [], 0, time.monotonic() + BATCH_SECONDS
    for task in tasks:
        results.append(result := run(runtime, task))
        if (failure := result.failure) and failure.exception:
            result.failure = failure._replace(exception=if_picklable(failure.exception))
        size += sum(rows.size for returned in result.rows for rows in returned)
        if size > _BATCH_BYTES or time.monotonic() > deadline:
            break
    return results


def release(keys: Iterable[str] | None = None) -> None:
    """Drop cached broadcasts (by default all), closing what they hold."""
    with _cache_lock:
        dropped = [_cache.pop(key) for key in list(keys or _cache) if key in _cache]
    for value in reversed(dropped):
        if hasattr(value, "close"):
            value.close()


def _reply(result: Any) -> bytes:
    try:
        return pack((None, result))
    except Exception as error:
        raise PipelineError(
            f"The result cannot be sent back from the worker ({error}). Return plain values."
        ) from None


def _load(keys: list[str], broadcasts: list[bytes] | None) -> list[Any] | None:
    values: list[Any] = []
    with _cache_lock:
        for position, key in enumerate(keys):
            if (own := _local_broadcasts.get((os.getpid(), key))) is not None:
                values.append(own.value)
                continue
            if key not in _cache:
                if broadcasts is None:
                    return None
                if not _cache:
                    from multiprocessing.util import Finalize

                    # Unlike atexit, this also runs in the children of a process pool.
                    Finalize(None, release, exitpriority=0)
                _cache[key] = pickle.loads(broadcasts[position])(*values)
            _cache[key] = _cache.pop(key)
            values.append(_cache[key])
            if not position:
                values[0].activate()
        # Projects are counted apart, so that one run's many pipelines do not evict another run's.
        projects = [key for key, value in _cache.items() if hasattr(value, "close")]
        others = [key for key in _cache if key not in projects]
    if stale := projects[:-_CACHED_BROADCASTS] + others[:-_CACHED_BROADCASTS]:
        release(stale)
    return values


def serve() -> None:
    """Answer requests on standard input until told to stop. Users' code gets neither pipe."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    is_new = True
    while (request := inbox.get()) is not None:
        pickle.dump(handle(*request), replies)
        replies.flush()
        if is_new and request[-1] is None:
            # Only modules are loaded so far. Searching them for garbage would delay the exit.
            gc.freeze()
        is_new = False
    release()


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue[Any]) -> None:
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(request := pickle.load(requests))
            if request is None:
                return
    # The coordinator is dead and the next tick will resume its run, so stop even in mid-plan.
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
