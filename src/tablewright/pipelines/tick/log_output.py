"""Showing pipelines' output as it comes, on the console or in a rotated file."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from tablewright.errors import PipelineError
from tablewright.ledger.records import LogRecord
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.listing import printable

DEFAULT_LOG_FILE = "tablewright.log"
_OLD_FILES = 3


@contextmanager
def echoing(settings: Settings) -> Iterator[Callable[[list[LogRecord]], None]]:
    """A function that passes records on to the outlets that the settings name."""
    outlets: list[logging.Handler] = []

    def echo(records: list[LogRecord]) -> None:
        for record in records:
            line = logging.makeLogRecord({"msg": printable(str(record))})
            for outlet in outlets:
                outlet.handle(line)

    with ExitStack() as cleanup:
        if settings.log_to_console:
            outlets.append(logging.StreamHandler(sys.stderr))
        if settings.log_to_file:
            outlets.append(cleanup.enter_context(closing(_log_file(settings))))
        yield echo


def _log_file(settings: Settings) -> logging.Handler:
    from logging.handlers import RotatingFileHandler

    name = settings.log_to_file
    path = settings.root / (DEFAULT_LOG_FILE if isinstance(name, bool) else name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return RotatingFileHandler(
            path, maxBytes=settings.log_file_max_bytes, backupCount=_OLD_FILES, encoding="utf-8"
        )
    except OSError as error:
        raise PipelineError(f"log_to_file cannot be written: {error}") from None
