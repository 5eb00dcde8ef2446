"""All that the ledger must remember of one pipeline to decide what it does next."""

from __future__ import annotations

import json
from typing import NamedTuple

from tablewright.schedule.catch_up import Cursor


class Signal(NamedTuple):
    """A pipeline's latest run by a tick, which those that follow it have or have not yet seen."""

    run: int
    state: str
    slot: int
    tick: int


class Backoff(NamedTuple):
    """A table-triggered pipeline failed `failures` times running on these table versions."""

    failures: int
    until: float
    versions: dict[str, int]
    token: str


def backoff_seconds(failures: int) -> float:
    """Five minutes after the first failure, doubling up to six hours."""
    return min(300.0 * 2.0 ** min(failures - 1, 10), 6 * 3600.0)


class PipelineState(NamedTuple):
    """One small document a pipeline, so that a tick's cost does not grow with history."""

    cursor: Cursor | None = None
    running: int | None = None
    """The run in progress."""
    reserved_by: int | None = None
    """The tick that needs its return value, and so must be the one to run it."""
    crashed: int | None = None
    """The crashed run that is to be taken up."""
    crashes: int = 0
    signal: Signal | None = None
    seen: dict[str, int] = {}  # noqa: RUF012
    """For each input pipeline, the last of its runs that has been acted on."""
    versions: dict[str, int] | None = None
    """The input tables' versions at the last success."""
    backoff: Backoff | None = None
    last_run: int | None = None
    last_success: float | None = None
    failure: str | None = None
    """The exception's type and the run's id, for as long as the pipeline is failing."""
    rewound: int | None = None
    """Slots up to here were taken back, and so publish anew."""

    def to_json(self) -> str:
        fields = zip(self._fields, self, strict=True)
        return json.dumps({field: value for field, value in fields if value is not None})

    @classmethod
    def from_json(cls, text: str) -> PipelineState:
        fields = json.loads(text)
        for field, kind in _NESTED.items():
            if field in fields:
                fields[field] = kind(*fields[field])
        return cls(**fields)


_NESTED = {"cursor": Cursor, "signal": Signal, "backoff": Backoff}
