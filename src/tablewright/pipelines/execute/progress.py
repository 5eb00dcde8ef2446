"""Progress bars on a terminal. Pipelines that run at the same time share one display."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_lock = threading.Lock()
_display = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeRemainingColumn(),
    console=Console(file=sys.__stderr__),
    transient=True,
    redirect_stdout=False,
    redirect_stderr=False,
)


@contextmanager
def progress_bar(name: str, total: int) -> Iterator[Callable[[], None]]:
    """Show a bar, and yield the function that advances it by one step."""
    with _lock:
        bar = _display.add_task(name, total=total)
        _display.start()
    try:
        yield lambda: _display.advance(bar)
    finally:
        with _lock:
            _display.remove_task(bar)
            if not _display.task_ids:
                _display.stop()
