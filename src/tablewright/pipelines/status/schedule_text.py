"""Puts a pipeline's schedule in words, such as "every day at 06:00 Europe/Oslo, on Mon, Thu"."""

from __future__ import annotations

from calendar import month_abbr
from itertools import islice
from statistics import mode

from tablewright.pipelines.definition.nodes import PipelineNode
from tablewright.pipelines.status.overview import WEEKDAYS
from tablewright.schedule.cadence import MONTH, Cadence
from tablewright.schedule.instants import DAY, local, midnight
from tablewright.schedule.keywords import DEFAULT_EVERY, parse_filters


def schedule_text(node: PipelineNode, now: float) -> str:
    keywords, cadence = node.pipeline.cadence, node.cadence
    if cadence is None:
        return f"after {', '.join(parent.name for parent in node.parents)}"
    if keywords.get("cron"):
        return f"cron {keywords['cron']} {node.tz}"
    every = keywords.get("every") or DEFAULT_EVERY
    step = f"every {every.removeprefix('1 ')}" if " " in every else every
    filters = parse_filters(*map(keywords.get, ("hours", "days", "months")))
    limits = {
        "in the hours": _runs_of(filters.hours),
        "on days": _runs_of(filters.days),
        "on": ", ".join(WEEKDAYS[day] for day in filters.weekdays),
        "in": ", ".join(month_abbr[month] for month in filters.months),
    }
    phase = _phase(cadence, every, now)
    return ", ".join([step + phase, *(f"{word} {text}" for word, text in limits.items() if text)])


def _phase(cadence: Cadence, every: str, now: float) -> str:
    """Say when in each step the slots fall, going by the slots themselves."""
    # Several, since a short month or a change of the clocks moves one.
    times = [local(slot, cadence.tz) for slot in islice(cadence.between(now), 3)]
    if not times:
        return ""
    if cadence.period < DAY:
        first = cadence.after(midnight(times[0].date(), cadence.tz) - 1)
        return f" from {local(first or now, cadence.tz):%H:%M} {cadence.tz}"
    day = ""
    if "week" in every.lower():
        day = f" on {WEEKDAYS[times[0].weekday()]}"
    elif cadence.period >= MONTH and "day" not in every.lower():
        months = sorted(
            {local(slot, cadence.tz).month for slot in islice(cadence.between(now), 12)}
        )
        day = f" on day {max(time.day for time in times)}"
        day += f" of {', '.join(month_abbr[month] for month in months)}" * (cadence.period > MONTH)
    return f"{day} at {mode(f'{time:%H:%M}' for time in times)} {cadence.tz}"


def _runs_of(numbers: tuple[int, ...]) -> str:
    """Return sorted numbers as text, such as "8-17, 20"."""
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))
