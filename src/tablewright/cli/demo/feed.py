"""Finds or generates the demo's feed: a file a week, each the whole series as known then."""

import math
import random
from datetime import date, timedelta
from pathlib import Path

from tablewright.errors import NotFoundError

_FILES, _WEEKS_IN_FIRST = 6, 104
# The share of a week's admissions that is known at first, a week later, and so on.
_COMPLETENESS = (0.72, 0.9, 0.97)
_POPULATIONS = {
    "Capital": 2_400_000,
    "Coast": 1_300_000,
    "Delta": 900_000,
    "Forest": 450_000,
    "Highlands": 380_000,
    "Islands": 210_000,
    "Lakes": 760_000,
    "North": 520_000,
    "Plains": 1_100_000,
    "Valley": 840_000,
}


def vintages(folder: Path) -> dict[date, bytes]:
    """Return a feed's files by the dates that end their names, oldest first."""
    found = {}
    for path in folder.glob("*.csv"):
        try:
            day = date.fromisoformat(path.stem[-10:])
        except ValueError:
            continue
        if day.isoformat() == path.stem[-10:]:
            found[day] = path.read_bytes()
    if not found:
        raise NotFoundError(
            f"{folder} has no feed. --data takes a folder of files such as flu_2024-11-30.csv, "
            "with the columns date, location, location_name and value."
        )
    return dict(sorted(found.items()))


def generate(last: date) -> dict[date, bytes]:
    """Return the files of a made-up feed that ends on `last`, with the same numbers on any day."""
    latest = _WEEKS_IN_FIRST + _FILES - 2
    days = [last - timedelta(weeks=latest - week) for week in range(latest + 1)]
    noise = random.Random(1)
    rates = {
        (week, name): (1 + 24 * math.cos(math.pi * (latest - week) / 52) ** 12)
        * noise.uniform(0.8, 1.2)
        for week in range(latest + 1)
        for name in _POPULATIONS
    }
    files = {}
    for known in range(_WEEKS_IN_FIRST - 1, latest + 1):
        lines = ["date,location,location_name,value\n"]
        for week in range(known + 1):
            share = _COMPLETENESS[known - week] if known - week < len(_COMPLETENESS) else 1
            for code, (name, people) in enumerate(_POPULATIONS.items(), 1):
                count = str(round(rates[week, name] * share * people / 100_000))
                if (name, week, known) == ("Lakes", latest - 3, latest - 3):
                    count = f"-{count}"  # an error, which the next file fixes
                if (name, week) == ("Islands", latest):
                    count = "NA"  # a gap, which is left to a correction
                lines.append(f"{days[week]},{code:02},{name},{count}\n")
        files[days[known]] = "".join(lines).encode()
    return files
