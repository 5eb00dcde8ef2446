"""Chooses the executor that a run's settings name.

To add one, subclass `base.Executor` in a module of this package, and add it to `open_executor`.
"""

from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tablewright.errors import PipelineError
from tablewright.pipelines.workers.base import Executor
from tablewright.pipelines.workers.futures import FuturesExecutor

__all__ = ["Executor", "open_executor"]


@contextmanager
def open_executor(spec: Any, *, workers: int = 1, root: Path) -> Iterator[Executor | None]:
    """Yield the executor that `spec` names, or None to run in this process."""
    executor: Executor
    if spec is None and workers <= 1:
        yield None
        return
    if spec is None:
        from tablewright.pipelines.workers.processes import ProcessExecutor

        executor = ProcessExecutor(root, workers)
    elif isinstance(spec, futures.Executor):
        executor = FuturesExecutor(spec, root, workers)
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
