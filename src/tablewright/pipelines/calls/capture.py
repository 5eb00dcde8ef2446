"""Captures what a pipeline logs, warns and prints, separately for each concurrent task."""

from __future__ import annotations

import logging
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from contextvars import ContextVar
from typing import Any, TextIO

from tablewright.declarations.pipeline import LOG_LEVELS
from tablewright.ledger.records import MAX_RECORDS, LogRecord, abridged
from tablewright.pipelines.secrets import redact

MAX_MESSAGE_LENGTH = 20_000

pipeline_log = logging.getLogger("tablewright.pipeline")
pipeline_log.setLevel(logging.DEBUG)
pipeline_log.propagate = False
_current: ContextVar[Capture | None] = ContextVar("capture", default=None)


class Capture:
    """The log records of one task."""

    def __init__(self, pipeline: str, log_level: str) -> None:
        self.pipeline = pipeline
        self.threshold = LOG_LEVELS[log_level]
        self.records: list[LogRecord] = []
        self.on_main_thread = threading.current_thread() is threading.main_thread()
        self._partial_lines = {"stdout": "", "stderr": ""}

    def add(self, level: int, source: str, message: str) -> None:
        if level < self.threshold:
            return
        if len(message) > MAX_MESSAGE_LENGTH:
            message = redact(message[: 2 * MAX_MESSAGE_LENGTH])[:MAX_MESSAGE_LENGTH] + " [cut]"
        name = logging.getLevelName(level)
        self.records.append(LogRecord(time.time(), self.pipeline, name, source, redact(message)))
        if len(self.records) >= 2 * MAX_RECORDS:
            self.records = abridged(self.records)

    def write(self, stream: str, text: str) -> None:
        *lines, rest = (self._partial_lines[stream] + text).split("\n")
        # A progress bar redraws its line, so keep only what follows the last carriage return.
        self._partial_lines[stream] = rest[rest.rfind("\r", 0, -1) + 1 :][: MAX_MESSAGE_LENGTH + 1]
        for line in lines:
            if shown := line.rstrip().rpartition("\r")[2]:
                self.add(logging.INFO, stream, shown)

    def finish(self) -> None:
        for stream, rest in self._partial_lines.items():
            if rest:
                self.write(stream, "\n")


def _fix_arguments(record: logging.LogRecord) -> bool:
    """Append arguments that do not fit a message's format, so that logging it cannot fail."""
    try:
        record.getMessage()
    except Exception:
        record.msg, record.args = f"{record.msg} {record.args!r}", None
    return True


class _Hooks(logging.Handler):
    """The process-wide hooks on logging, warnings and streams, installed while any capture runs."""

    def __init__(self) -> None:
        super().__init__()
        self._captures: list[Capture] = []
        self._lock = threading.Lock()
        self._undo = ExitStack()

    def active_capture(self) -> Capture | None:
        """Return this thread's capture. In a pipeline's own threads `_current` is unset."""
        if capture := _current.get():
            return capture
        captures = self._captures[:]
        return captures[0] if len(captures) == 1 and captures[0].on_main_thread else None

    def add(self, capture: Capture) -> None:
        with self._lock:
            if not self._captures:
                self._install()
            self._captures.append(capture)
            root = logging.getLogger()
            if capture.threshold < root.level:
                self._undo.callback(root.setLevel, root.level)
                root.setLevel(capture.threshold)

    def remove(self, capture: Capture) -> None:
        with self._lock:
            self._captures.remove(capture)
            if not self._captures:
                self._undo.close()

    def emit(self, record: logging.LogRecord) -> None:
        if capture := self.active_capture():
            _fix_arguments(record)
            capture.add(record.levelno, "log", self.format(record))

    def _install(self) -> None:
        undo, root = self._undo, logging.getLogger()
        root.addHandler(self)
        undo.callback(root.removeHandler, self)
        undo.enter_context(redirect_stdout(_Stream(sys.stdout, "stdout")))
        undo.enter_context(redirect_stderr(_Stream(sys.stderr, "stderr")))
        undo.enter_context(warnings.catch_warnings())
        # After the user's own filters, so that what they silenced stays silent.
        warnings.simplefilter("always", append=True)
        show = warnings.showwarning

        def record(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if capture := self.active_capture():
                capture.add(logging.WARNING, "warning", f"{category.__name__}: {message}")
            else:
                show(message, category, *place)

        warnings.showwarning = record  # type: ignore[assignment]


class _Stream:
    def __init__(self, original: TextIO, name: str) -> None:
        self._original, self._name = original, name

    def write(self, text: str) -> int:
        if capture := _hooks.active_capture():
            capture.write(self._name, text)
            return len(text)
        return self._original.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def isatty(self) -> bool:
        return _hooks.active_capture() is None and self._original.isatty()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


_hooks = _Hooks()
pipeline_log.addHandler(_hooks)
pipeline_log.addFilter(_fix_arguments)


@contextmanager
def capture(pipeline: str, log_level: str) -> Iterator[Capture]:
    """Collect this thread's output at `log_level` and above. Prints count as INFO."""
    captured = Capture(pipeline, log_level)
    _hooks.add(captured)
    token = _current.set(captured)
    try:
        yield captured
    finally:
        _current.reset(token)
        _hooks.remove(captured)
        captured.finish()
