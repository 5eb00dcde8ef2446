"""Formats states, times and amounts for the report."""

import math
from datetime import datetime, tzinfo
from typing import Literal

from tablewright.pipelines.status.findings import CONDITIONS, span_text, time_text

Tone = Literal["bad", "warn", "busy", "good", "idle"]
TONES: tuple[Tone, ...] = ("bad", "warn", "busy", "good", "idle")
_STATES: dict[Tone, tuple[str, ...]] = {
    "bad": ("failed", "crashed"),
    "warn": ("waiting", "affected", "unknown"),
    "busy": ("running", "behind"),
    "good": ("succeeded", "ok"),
}
_SEVERITY_TONES: dict[str, Tone] = {"problem": "bad", "notice": "warn"}
_STATE_NAMES = {"not_due": "never run", "new": "not written"}


def tone(state: str) -> Tone:
    """Return the colour class of a pipeline's, a run's or a table's state, or of a severity."""
    severity = CONDITIONS[state][0] if state in CONDITIONS else state
    others = _SEVERITY_TONES.get(severity, "idle")
    return next((tone for tone, states in _STATES.items() if state in states), others)


def state_name(state: str) -> str:
    return _STATE_NAMES.get(state, state)


def urgency(state: str) -> int:
    """Return a sort key that puts what needs attention first, and is equal for the rest."""
    return min(TONES.index(tone(state)), TONES.index("good"))


def timestamp(time: datetime | None, tz: tzinfo) -> str:
    return "" if time is None else time_text(time.timestamp(), tz)


def relative_time(time: datetime, now: datetime) -> str:
    """Return text such as "3 hours ago" or "in 2 days"."""
    seconds = time.timestamp() - now.timestamp()
    if abs(seconds) < 60:
        return "now"
    return f"in {span_text(seconds)}" if seconds > 0 else f"{span_text(-seconds)} ago"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7_200 else f"{seconds / 3_600:.1f} h"


def log_percent(count: int, largest: int) -> int:
    """Return a bar's height on a log scale, so that a first load does not dwarf later changes."""
    return round(100 * math.log1p(count) / math.log1p(largest)) if largest else 0
