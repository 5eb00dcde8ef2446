"""Parses text as dates and times, by rewriting the cells of each shape as ISO 8601 for Arrow."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.engines.types import arrow_type
from tablewright.formats import date_formats
from tablewright.formats.arrays import any_true, map_distinct
from tablewright.formats.dates import TOO_FINE, convert_dates
from tablewright.formats.notation import BadValue, Notation
from tablewright.formats.text_arrays import by_shape, joined, text_bytes

_NO_SUCH_DAY = "is not a day or time that exists"
_NO_SUCH_WEEK = "is not a week or a day of that year. Weeks other than ISO's are kept as text"
_ORDER = (
    "is a date with the day or the month first, and the other dates do not settle which. "
    'Set the option date_format, as in "%d/%m/%Y" or "%m/%d/%Y"'
)


def parse_dates(text: pa.Array, type_name: str, notation: Notation) -> pa.Array:
    """Parse trimmed text as a date, time, timestamp or timestamptz."""
    target = arrow_type(type_name)
    if text.null_count == len(text):
        return pa.nulls(len(text), target)
    if type_name == "time":
        return by_shape(text, _times)
    if notation.date_format is None:
        with suppress(BadValue):
            _from_iso(text.slice(0, 64), target)  # Arrow is slow to refuse many cells.
            return _from_iso(text, target)
    return by_shape(text, partial(_dates, type_name=type_name, notation=notation))


def _dates(shape: bytes, data: bytes, type_name: str, notation: Notation) -> pa.Array:
    cells = _Cells(_match_date(shape, notation), data)
    cells.check_fixed_digits(notation)
    iso = cells.day(notation.century)
    target = pa.date32()
    if cells.has("H") or cells.has("I") or cells.has("z"):
        iso += [b"T", *cells.clock(), *cells.zone()]
        target = arrow_type("timestamptz" if cells.has("z") else "timestamp")
    return convert_dates(_from_iso(joined(iso, cells.count), target), type_name, notation.tz)


def _times(shape: bytes, data: bytes) -> pa.Array:
    if not (match := _match(date_formats.CLOCK, shape)):
        raise BadValue("is not a time of day such as 14:30:00")
    cells = _Cells(match, data)
    iso = joined([*_places("1970-01-01T"), *cells.clock()], cells.count)
    return _from_iso(iso, pa.timestamp("us")).cast(pa.time64("us"))


def _from_iso(text: pa.Array, target: pa.DataType) -> pa.Array:
    # Arrow would take the year 0000, which neither Python nor PostgreSQL has.
    if not any_true(pc.starts_with(text, "0000")):
        with suppress(pa.ArrowInvalid):
            return text.cast(target)
    raise BadValue(_NO_SUCH_DAY)


def _match(regex: str, shape: bytes) -> re.Match[bytes] | None:
    return re.fullmatch(regex.encode(), shape, re.IGNORECASE)


def _match_date(shape: bytes, notation: Notation) -> re.Match[bytes]:
    clock = date_formats.ANY_CLOCK
    if given := notation.date_format:
        match = _match(date_formats.format_regex(given, notation.century), shape)
        # 2026-04-03 is read too, unless the format has the day after the year.
        if not match and not re.match(r"%Y.%d", given):
            match = _match(date_formats.YEAR_FIRST + clock, shape)
        if not match:
            raise _mismatch(shape, notation)
        return match
    for day in (date_formats.YEAR_FIRST, *date_formats.NAMED_MONTH, date_formats.ISO_WEEK):
        if match := _match(day + clock, shape):
            return match
    day = date_formats.YEAR_LAST if notation.day_first else date_formats.MONTH_FIRST
    if match := _match(day + clock, shape):
        if notation.day_first is None:
            raise BadValue(_ORDER)
        return match
    if _match(r"\d{5}(\.\d+)?", shape):
        raise BadValue("looks like a spreadsheet's day number. Format the cells as dates there")
    raise BadValue(
        "is not a date such as 2026-04-03. For another spelling, set the option date_format"
    )


def _mismatch(shape: bytes, notation: Notation) -> BadValue:
    advice = (
        "Without separators it needs every digit, also a leading zero"
        if shape.isdigit() and (notation.date_format or "").replace("%", "").isalpha()
        else "Each column can have a format of its own"
    )
    return BadValue(f"does not match the date_format {notation.date_format}. {advice}")


def _places(text: str) -> list[bytes]:
    return [character.encode() for character in text]


class _Cells:
    """Cells of one shape. Each method gives a part of their ISO spelling, as `joined` takes it."""

    def __init__(self, match: re.Match[bytes], data: bytes) -> None:
        self._match, self._data, self._width = match, data, len(match.string)
        self._found = {name: text for name, text in match.groupdict().items() if text}
        self.count = len(data) // self._width

    def has(self, name: str) -> bool:
        return name in self._found

    def check_fixed_digits(self, notation: Notation) -> None:
        """Raise unless the cells have the digits that the format spells out, as in 20%y."""
        for name in self._found:
            if name.startswith("is_"):
                digits = _places(name.split("_")[1])
                if self._part(name) != [digit * self.count for digit in digits]:
                    raise _mismatch(self._match.string, notation)

    def day(self, century: int | None) -> list[bytes]:
        year = self._part("Y") or self._part("G")
        if century is not None and self.has("y"):
            year = self._mapped(self._part("y"), lambda y: str(century + (int(y) - century) % 100))
        if self.has("j"):
            return self._mapped([*year, *self._part("j")], partial(_counted_day, "%Y%j"))
        for week in filter(self.has, "VWU"):
            weekday = (
                self._part("u") or self._part("w") or self._named("a", date_formats.WEEKDAYS, 1)
            )
            pattern = f"%{'G' if week == 'V' else 'Y'}%{week}%{'w' if self.has('w') else 'u'}"
            return self._mapped(
                [*year, *self._part(week), *weekday], partial(_counted_day, pattern)
            )
        month = self._part("m") or self._named("b", date_formats.MONTHS, 2)
        return [*year, b"-", *month, b"-", *(self._part("d") or _places("01"))]

    def clock(self) -> list[bytes]:
        hour, minute, second = (self._part(name) or _places("00") for name in "HMS")
        if self.has("p"):
            afternoon = self._found["p"].lower() == b"pm"
            hour = self._mapped(self._part("I") or hour, partial(_hour, afternoon))
        fraction = self._part("f")
        if any(place.strip(b"0") for place in fraction[6:]):
            raise BadValue(TOO_FINE)
        return [*hour, b":", *minute, b":", *second, *([b".", *fraction[:6]] if fraction else [])]

    def zone(self) -> list[bytes]:
        return [b"Z"] if self._found.get("z", b"").isalpha() else self._part("z")

    def _part(self, name: str) -> list[bytes]:
        if not self.has(name):
            return []
        places = [self._data[at :: self._width] for at in range(*self._match.span(name))]
        return [b"0"] * (date_formats.WIDTHS.get(name, 0) - len(places)) + places

    def _named(self, name: str, numbers: dict[str, int], width: int) -> list[bytes]:
        """Return the number of a month's or weekday's name, or 1 if there is none."""
        number = numbers[self._found[name].decode().lower()] if self.has(name) else 1
        return _places(f"{number:0{width}}")

    def _mapped(self, places: list[bytes], function: Callable[[str], str]) -> list[bytes]:
        data = text_bytes(map_distinct(joined(places, self.count), function))
        width = len(data) // self.count
        return [data[at::width] for at in range(width)]


def _hour(afternoon: bool, digits: str) -> str:
    if (hour := int(digits)) > 12 and not afternoon:
        raise BadValue(_NO_SUCH_DAY)
    return f"{hour if hour > 12 else hour % 12 + 12 * afternoon:02}"


def _counted_day(pattern: str, digits: str) -> str:
    """Return the date that a week and weekday, or a day of the year, stands for."""
    with suppress(ValueError):
        day: date = datetime.strptime(digits, pattern).date()
        # strptime would run on into the next year.
        if day.strftime(pattern) == digits:
            return day.isoformat()
    raise BadValue(_NO_SUCH_WEEK)
