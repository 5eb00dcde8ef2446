"""The executor of a Dask cluster. No disk is shared: code and rows go through the scheduler."""

import logging
import math
import time
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from tablewright.declarations.extras import needs_extra
from tablewright.errors import PipelineError
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.workers.base import Executor, Request, Send, timed_out
from tablewright.pipelines.workers.remote import handle, release

with needs_extra("dask", "Running on Dask"):
    import dask.config
    import distributed
    from distributed.client import ClosedClientError

_MAX_IN_FLIGHT = 512
_POLL_SECONDS = 5.0
_SECONDS_WITHOUT_WORKERS = 120
_NO_WORKERS = (
    f"The Dask scheduler has had no workers for {_SECONDS_WITHOUT_WORKERS} seconds. "
    "Start some with `dask worker ADDRESS`."
)
_DISCONNECTED = (OSError, CancelledError, ClosedClientError)
_LARGE_TASK_WARNING = "distributed.admin.large-graph-warning-threshold"


class DaskExecutor(Executor):
    """Dask reruns a dead worker's calls, which is safe because only the coordinator commits."""

    batch = 128

    def __init__(self, spec: Any, root: Path, workers: int) -> None:
        with ExitStack() as cleanup:
            # Input tables travel inside tasks on purpose: such a task survives any worker's death.
            cleanup.enter_context(dask.config.set({_LARGE_TASK_WARNING: "1TB"}))
            self._client = _connect(spec, workers, cleanup) if isinstance(spec, str) else spec
            if not (threads := self._await_workers()):
                raise PipelineError(_NO_WORKERS)
            self._cleanup = cleanup.pop_all()
        super().__init__(root, min(_MAX_IN_FLIGHT, max(threads, workers)), shares_disk=False)
        self._broadcast_keys: set[str] = set()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown()
        broadcasts, self._broadcast_keys = list(self._broadcast_keys), set()
        with self._cleanup, suppress(*_DISCONNECTED):
            if broadcasts and self._client.status == "running":
                self._client.run(release, broadcasts, on_error="ignore")

    def _channel(self) -> AbstractContextManager[Send]:
        return nullcontext(self._send)

    def _send(self, request: Request, timeout: float | None) -> bytes | None:
        self._broadcast_keys.update(request[0])
        try:
            future = self._client.submit(handle, *request, key=f"tablewright-{uuid4().hex}")
            if self._ends_within(future, timeout or math.inf):
                reply: bytes | None = future.result()
                return reply
        except distributed.KilledWorker:
            raise PipelineError(
                "Each Dask worker that took this on died: it was killed, ran out of memory, or "
                "crashed in native code."
            ) from None
        except _DISCONNECTED:
            raise self._abort("The connection to the Dask scheduler was lost.") from None
        future.release()
        raise timed_out(timeout, "abandoned")

    def _ends_within(self, future: Any, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                error = future.exception(min(left, _POLL_SECONDS))
                if isinstance(error, ImportError):
                    raise self._abort(f"The Dask workers need Tablewright installed: {error}")
                return True
            if self.closed.is_set():
                raise PipelineError(self._close_reason)
            if not self._await_workers():
                raise self._abort(_NO_WORKERS)
        return False

    def _await_workers(self) -> int:
        """Wait for a worker, and return the cluster's thread count, or 0 if none appears."""
        deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                break
            time.sleep(0.2)
        return int(threads)


def _connect(spec: str, workers: int, cleanup: ExitStack) -> Any:
    address: Any = spec.partition(":")[2]
    if not address:
        address = cleanup.enter_context(
            distributed.LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=workers if workers > 1 else None,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
            )
        )
    try:
        client = distributed.Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise PipelineError(
            redact(
                f"The Dask scheduler at {address} cannot be reached ({error}). Check that it "
                "runs, and that the executor reads like dask:tcp://HOST:8786."
            )
        ) from None
    return cleanup.enter_context(client)
