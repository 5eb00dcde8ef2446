"""The worker's end of every executor: open the parcels, make the call, pack the reply."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Iterable
from functools import cached_property
from typing import IO, Any

from tablewright.errors import Error, PipelineError

_KEPT_PARCELS = 16

_sent_from_here: weakref.WeakValueDictionary[tuple[int, str], Parcel]
_sent_from_here = weakref.WeakValueDictionary()
_opened: dict[str, Any] = {}
_opening = threading.Lock()


class Parcel:
    """A value that many calls need. It travels to a worker only when that worker lacks it.

    What travels is `value.recipe()`: a function that rebuilds it from the parcels before it.
    """

    def __init__(self, value: Any) -> None:
        self.key = os.urandom(16).hex()
        self.value = value
        _sent_from_here[os.getpid(), self.key] = self

    @cached_property
    def packed(self) -> bytes:
        return pack(self.value.recipe())


def pack(value: Any) -> bytes:
    import cloudpickle

    packed: bytes = cloudpickle.dumps(value)
    return packed


def portable(error: BaseException) -> BaseException | None:
    """`error` if it survives the trip to another process; many exception classes do not."""
    try:
        pickle.loads(pack(error))
    except Exception:
        return None
    return error


def handle(keys: list[str], parcels: list[bytes] | None, call: bytes | None) -> bytes | None:
    """Make a call, whose first arguments are the parcels after the project's code.

    Returns the packed pair of error and result, or None to ask for the parcels.
    """
    try:
        values = _open(keys, parcels)
        if values is None:
            return None
        if call is None:
            return pack((None, None))
        function, arguments = pickle.loads(call)
        return _reply(function(*values[1:], *arguments))
    except BaseException as error:
        sent = portable(error) or PipelineError(f"{type(error).__name__}: {error}")
        if not isinstance(error, Error):
            sent.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
        return pack((sent, None))


def release(keys: Iterable[str] | None = None) -> None:
    """Drop opened parcels (by default all), tearing down what they hold."""
    with _opening:
        dropped = [_opened.pop(key) for key in list(keys or _opened) if key in _opened]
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


def _open(keys: list[str], parcels: list[bytes] | None) -> list[Any] | None:
    values: list[Any] = []
    with _opening:
        for position, key in enumerate(keys):
            if (own := _sent_from_here.get((os.getpid(), key))) is not None:
                values.append(own.value)
                continue
            if key not in _opened:
                if parcels is None:
                    return None
                _close_at_exit()
                _opened[key] = pickle.loads(parcels[position])(*values)
            _opened[key] = _opened.pop(key)
            values.append(_opened[key])
            if not position:
                values[0].activate()
        # Projects are counted apart, so that one run's many pipelines do not evict another run's.
        projects = [key for key, value in _opened.items() if hasattr(value, "close")]
        others = [key for key in _opened if key not in projects]
    if stale := projects[:-_KEPT_PARCELS] + others[:-_KEPT_PARCELS]:
        release(stale)
    return values


def _close_at_exit() -> None:
    if not _opened:
        # Unlike atexit, this also runs in the children of a process pool.
        from multiprocessing.util import Finalize

        Finalize(None, release, exitpriority=0)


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
    # The coordinator is dead, and the next tick takes up its run: stop even in mid-plan.
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
