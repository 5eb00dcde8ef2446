"""The options of a refresh."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tablewright.errors import DefinitionError

if TYPE_CHECKING:
    from concurrent.futures import Executor

_STRATEGIES = ("auto", "incremental", "full")


@dataclass(frozen=True)
class Options:
    strategy: str = "auto"
    audit: bool = False
    route: str | None = None
    now: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC))
    executor: Executor | None = None
    message: str | None = None
    run: str | None = None

    def __post_init__(self) -> None:
        if self.strategy not in _STRATEGIES:
            raise DefinitionError(f"strategy={self.strategy!r}: use {', '.join(_STRATEGIES)}.")
        if not isinstance(self.now, dt.datetime) or self.now.tzinfo is None:
            raise DefinitionError("now= takes a datetime with a time zone.")
