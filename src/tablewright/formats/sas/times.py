"""Converts SAS dates and times, which are days or seconds since 1960, depending on the format."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_FORMATS = {
    "date": r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAT[EX]|WEEKDAY"
    r"|WEEK[UVW]|WORDDAT[EX]|YEAR|YYMON|NENGO|MINGUO|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?"
    r"|(B|E|IS)8601DA|NLDATE[A-Z]*|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)",
    "timestamp": r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|EURDFDT"
    r"|(B|E|IS)8601(DN|DT|DX|DZ|LX)|NLDATM[A-Z]*",
    "time": r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(TM|TX|TZ|LZ)|NLTIM(E|AP)",
}
_DAY = 86_400
_DAYS_TO_1970 = 3_653
_FIRST_DAY, _END_DAY = -715_509, 2_936_550  # the years 1 to 9999
_RANGES = {
    "date": (_FIRST_DAY, _END_DAY),
    "timestamp": (_FIRST_DAY * _DAY, _END_DAY * _DAY),
    "time": (0, _DAY - 1e-6),
}


def format_name(sas_format: str | None) -> str:
    """Return a format without its width and decimals: `DATE` for `date9.`."""
    return (sas_format or "").upper().partition(".")[0].rstrip("0123456789")


def temporal_kind(sas_format: str | None) -> str | None:
    """Return `date`, `timestamp` or `time` if the format displays one, or else None."""
    name = format_name(sas_format)
    return next((kind for kind, names in _FORMATS.items() if re.fullmatch(names, name)), None)


def exact_type(kind: str, numbers: pa.Array) -> str:
    """Return the type that holds these numbers unchanged. A `TIME` of 36 hours stays a number."""
    if numbers.null_count == len(numbers):
        return kind
    extremes = pc.min_max(numbers).as_py()
    low, high = _RANGES[kind]
    if not low <= extremes["min"] <= extremes["max"] < high:
        return "double"
    if kind == "date" and not pc.all(pc.equal(pc.floor(numbers), numbers)).as_py():
        return "timestamp"
    return kind


def to_temporal(numbers: pa.Array, kind: str, type_name: str) -> pa.Array:
    """Convert numbers displayed as `kind` to the type that `exact_type` chose."""
    if type_name == "date":
        return pc.subtract(numbers, _DAYS_TO_1970).cast(pa.int32()).cast(pa.date32())
    seconds = pc.multiply(numbers, _DAY) if kind == "date" else numbers
    # Split off whole seconds, as a double of microseconds is not exact after 285 years.
    whole = pc.floor(seconds)
    fraction = pc.round(pc.multiply(pc.subtract(seconds, whole), 1e6)).cast(pa.int64())
    micros = pc.add(pc.multiply(whole.cast(pa.int64()), 10**6), fraction)
    if type_name == "time":
        return micros.cast(pa.time64("us"))
    return pc.subtract(micros, _DAYS_TO_1970 * _DAY * 10**6).cast(pa.timestamp("us"))
