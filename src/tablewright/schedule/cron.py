"""The cadence of `cron=`. cronsim matches wall-clock times, and this handles clock changes."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice, pairwise

from cronsim import CronSim, CronSimError

from tablewright.errors import DefinitionError
from tablewright.schedule.cadence import Cadence
from tablewright.schedule.instants import DAY, instant_of, local, wall_clock

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class CronCadence(Cadence):
    """The slots of a cron expression. With `*` for the hour they follow elapsed time."""

    def __init__(self, tz: tzinfo, first: int | None, expression: str) -> None:
        fields = _SHORTHANDS.get(expression.strip().lower(), expression).split()
        self._expression = " ".join(fields)
        try:
            # cronsim takes a sixth field for seconds, so one star too many would run hourly.
            if len(fields) != 5:
                raise CronSimError(f"it needs 5 fields, and has {len(fields)}")
            sample = list(islice(CronSim(self._expression, datetime(2024, 1, 1)), 8))
        except CronSimError as error:
            raise DefinitionError(
                f"cron={expression!r} is not a cron expression: {str(error).lower()}. "
                'Write minute, hour, day, month and weekday, such as "30 6 * * Mon-Fri", '
                'or a shorthand such as "@daily".'
            ) from None
        gaps = [int((later - earlier).total_seconds()) for earlier, later in pairwise(sample)]
        super().__init__(tz, first, min(gaps, default=DAY), self._expression)
        self._hourly = fields[1] == "*"

    def _search(self, instant: int, direction: int) -> int | None:
        # Around a clock change, wall-clock times and instants are ordered differently. So start
        # at the furthest wall-clock time that could matter, and go on until none could be nearer.
        offsets = self._offsets(instant)
        start = wall_clock(instant - direction, UTC) + offsets[::direction][0]
        best: int | None = None
        horizon = None
        for wall in CronSim(self._expression, start, reverse=direction < 0):
            for slot in self._slots_at(wall):
                if direction * (slot - instant) >= 0 and (
                    best is None or direction * (slot - best) < 0
                ):
                    best = slot
                    horizon = wall_clock(slot, UTC) + self._offsets(slot)[::direction][-1]
            if horizon is not None and direction * (wall - horizon) >= timedelta():
                break
        return best

    def _offsets(self, instant: int) -> list[timedelta]:
        around = (local(instant + shift, self.tz).utcoffset() for shift in (-DAY, DAY))
        return sorted(offset or timedelta() for offset in around)

    def _slots_at(self, wall: datetime) -> set[int]:
        if not self._hourly:
            return {instant_of(wall, self.tz)}
        slots = {instant_of(wall, self.tz, fold) for fold in (0, 1)}
        return {slot for slot in slots if wall_clock(slot, self.tz) == wall}
