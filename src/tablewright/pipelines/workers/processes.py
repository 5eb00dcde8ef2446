"""The executor of worker processes on this machine.

They are fresh interpreters that do not import the caller's main module, so a script needs no
`__main__` guard; and one can be killed, or die, without disturbing the others.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from tablewright.errors import PipelineError
from tablewright.pipelines.workers.base import Executor, Request, Send, timed_out
from tablewright.pipelines.workers.remote import Broadcast

_TEARDOWN_SECONDS = 30
_SERVE = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from tablewright.pipelines.workers.remote import serve; serve()"
)


class ProcessExecutor(Executor):
    _channel_is_one_worker = True

    def __init__(self, root: Path, capacity: int) -> None:
        super().__init__(root, capacity, shares_disk=True)
        self._lock = threading.Lock()
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()

    @contextlib.contextmanager
    def warm_up(self, broadcast: Broadcast) -> Iterator[None]:
        def warm() -> None:
            # An error here recurs in the first plan, which reports it.
            with contextlib.suppress(Exception), self._channel() as send:
                self._preload(send, [broadcast])
            self._free_workers.release()

        threads: list[threading.Thread] = []
        while len(threads) < self.capacity and self._free_workers.acquire(blocking=False):
            threads.append(threading.Thread(target=warm, daemon=True))
        for thread in threads:
            thread.start()
        yield
        # A worker that is still busy at the shutdown is killed, without its teardown.
        for thread in threads:
            thread.join()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            super().shutdown()
            idle, self._idle = self._idle, []
            for process in self._busy:
                process.kill()
        for process in idle:
            process.ask_to_stop()
        for process in idle:
            process.reap(_TEARDOWN_SECONDS)

    @contextlib.contextmanager
    def _channel(self) -> Iterator[Send]:
        with self._lock:
            if self.closed.is_set():
                raise PipelineError(self._close_reason)
            while self._idle and not self._idle[-1].alive:
                self._idle.pop().reap(0)
            process = self._idle.pop() if self._idle else _Process()
            self._busy.add(process)
        reusable = False
        try:
            yield process.send
            reusable = True
        finally:
            with self._lock:
                self._busy.remove(process)
                if reusable and not self.closed.is_set():
                    self._idle.append(process)
                else:
                    process.reap(0)


class _Process:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # In a group of its own, so that a kill also reaches the programs that a plan started.
            process_group=None if sys.platform == "win32" else 0,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._timed_out = False

    @property
    def alive(self) -> bool:
        return self._process.poll() is None and not self._timed_out

    def send(self, request: Request, timeout: float | None) -> bytes | None:
        timer = threading.Timer(timeout or 0, self._expire)
        if timeout is not None:
            timer.start()
        try:
            self._write(request)
            reply: bytes | None = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            if self._timed_out:
                raise timed_out(timeout, "killed") from None
            self.reap(1)
            raise PipelineError(
                f"The worker died (exit code {self._process.returncode}): it was killed, ran out "
                "of memory, or crashed in native code."
            ) from None
        finally:
            timer.cancel()
        return reply

    def ask_to_stop(self) -> None:
        with contextlib.suppress(OSError):
            self._write(None)

    def kill(self) -> None:
        if self._process.poll() is None:
            if sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()

    def reap(self, timeout: float) -> None:
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            self._process.wait()
        for pipe in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                pipe.close()

    def _write(self, request: Request | None) -> None:
        pickle.dump(request, self._requests)
        self._requests.flush()

    def _expire(self) -> None:
        self._timed_out = True
        self.kill()
