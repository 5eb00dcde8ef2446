"""Formats states, times and amounts for the report."""

import math
from datetime import UTC, datetime
from typing import Literal

from tablewright.declarations.wording import counted

Tone = Literal["bad", "warn", "busy", "good", "idle"]
TONES: tuple[Tone, ...] = ("bad", "warn", "busy", "good", "idle")
_STATES: dict[Tone, tuple[str, ...]] = {
    "bad": ("failed", "failing", "crashed", "held", "undeclared"),
    "warn": ("blocked", "waiting", "quarantined", "stale", "missed", "missing"),
    "busy": ("running", "behind"),
    "good": ("succeeded", "ok"),
}
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def tone(state: str) -> Tone:
    """Return the colour class of a pipeline's, a run's or a table's state."""
    return next((tone for tone, states in _STATES.items() if state in states), "idle")


def urgency(state: str) -> int:
    """Return a sort key that puts what needs attention first, and is equal for the rest."""
    return min(TONES.index(tone(state)), TONES.index("good"))


def timestamp(time: datetime | None) -> str:
    return "" if time is None else f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def relative_time(time: datetime, now: datetime) -> str:
    """Return text such as "3 hours ago" or "in 2 days"."""
    seconds = (time - now).total_seconds()
    for unit, length in _UNITS:
        if abs(seconds) >= (length if unit == "minute" else 2 * length):
            amount = counted(round(abs(seconds) / length), unit)
            return f"in {amount}" if seconds > 0 else f"{amount} ago"
    return "now"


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
