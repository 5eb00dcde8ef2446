"""The watermark of `arrives_within`: the latest time seen, ignoring outliers far ahead."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

# Local times without a zone can be this far ahead of the clock.
_ZONE_SLACK = timedelta(days=1)
_MAX_JUMP = timedelta(days=366)


@dataclass(frozen=True)
class Watermark:
    """Naive UTC times: the `latest`, and a `stray` outlier that no other time has confirmed."""

    latest: datetime | None = None
    stray: datetime | None = None

    def cutoff(self, delay: timedelta) -> datetime | None:
        """Return the time before which a new row is late."""
        return None if self.latest is None else self.latest - min(delay, self.latest - datetime.min)

    def advanced(self, times: Iterable[datetime], delay: timedelta, now: datetime) -> Watermark:
        latest, stray = self.latest, self.stray
        for time in sorted(times):
            if time > now and (latest is None or time - latest > delay):
                if time - now > _ZONE_SLACK:
                    continue
                time = now
            confirmed = stray is not None and time != stray and abs(time - stray) <= _MAX_JUMP
            if latest is not None and time - latest > _MAX_JUMP and not confirmed:
                stray = time
            elif latest is None or time > latest:
                latest = time
        return Watermark(latest, stray if stray and latest and stray > latest else None)

    def to_json(self) -> dict[str, str]:
        return {name: time.isoformat() for name, time in vars(self).items() if time}

    @classmethod
    def from_json(cls, document: Mapping[str, str]) -> Watermark:
        return cls(**{name: datetime.fromisoformat(time) for name, time in document.items()})


def in_utc(value: str, type_name: str) -> str:
    """SQL for a date or time as a `timestamp`, which does not depend on the store's zone."""
    if type_name == "timestamptz":
        return f"timezone('UTC', {value})"
    return f"cast({value} as timestamp)"
