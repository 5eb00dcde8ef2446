"""Writes pipelines' logs as they arrive, for `log_to_console` and `log_to_file`."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from io import TextIOWrapper
from pathlib import Path

from tablewright.engines.permissions import open_restricted
from tablewright.errors import PipelineError
from tablewright.ledger.log_files import record_log_file
from tablewright.ledger.records import LogRecord
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.listing import printable
from tablewright.schedule.instants import zone

DEFAULT_LOG_FILE = "tablewright.log"
_BACKUP_COUNT = 3


def log_writer(settings: Settings, cleanup: ExitStack) -> Callable[[list[LogRecord]], None]:
    """Return a function that writes log records to the console, a rotated file, or both."""
    handlers: list[logging.Handler] = []
    if settings.log_to_console:
        handlers.append(logging.StreamHandler(sys.stderr))
    if settings.log_to_file:
        handlers.append(cleanup.enter_context(closing(_log_file(settings))))

    def write(records: list[LogRecord]) -> None:
        for record in records:
            line = logging.makeLogRecord({"msg": printable(record.line(zone(settings.tz)))})
            for handler in handlers:
                handler.handle(line)

    return write


def log_path(settings: Settings) -> Path:
    name = settings.log_to_file
    return settings.root / (DEFAULT_LOG_FILE if isinstance(name, bool) else name)


def _log_file(settings: Settings) -> logging.Handler:
    from logging.handlers import RotatingFileHandler

    class RestrictedHandler(RotatingFileHandler):
        def _open(self) -> TextIOWrapper:
            opener = partial(open_restricted, store=settings.location)
            return open(self.baseFilename, "a", encoding="utf-8", opener=opener)

    path = log_path(settings)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        record_log_file(settings.location, path)
        return RestrictedHandler(
            path, maxBytes=settings.log_file_max_bytes, backupCount=_BACKUP_COUNT
        )
    except OSError as error:
        raise PipelineError(f"log_to_file cannot be written: {error}") from None
