"""Classifies text cells by pattern, such as "1,234.5" or "date", to infer a column's type."""

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.types import DATES
from tablewright.formats import dates
from tablewright.formats.arrays import any_match, any_true
from tablewright.formats.notation import BadValue, Notation
from tablewright.formats.numbers import SPACES

_WHOLE = r"(0|[1-9]\d*)"
_LEAD = r"[1-9]\d{0,2}"
_SPACED = rf"{_LEAD}([{SPACES}]\d{{3}})+"
_EXPONENT = r"(e[+-]?\d{1,3})?"

# The first match wins. A cell with a leading zero or plus sign is a code, and stays text.
_NUMBERS = {
    "12": r"0|[1-9]\d{0,14}",
    "long": r"[1-9]\d{15,18}",
    "1.234": rf"{_LEAD}\.\d{{3}}",
    "1.5": rf"({_WHOLE}\.\d+|\.\d+){_EXPONENT}",
    "1e+05": r"[1-9]e[+-]\d{1,3}|nan|inf|infinity",
    "1,234": rf"{_LEAD},\d{{3}}",
    "1,5": rf"{_WHOLE},\d+{_EXPONENT}",
    "1 234": _SPACED,
    "1,234.5": rf"({_LEAD}(,\d{{3}})+|{_SPACED})(\.\d+)?",
    "1.234,5": rf"({_LEAD}(\.\d{{3}})+|{_SPACED})(,\d+)?",
}
NUMBERS = frozenset(_NUMBERS)
POINT = frozenset({"1.5", "1,234.5"})
COMMA = frozenset({"1,5", "1.234,5"})

_DAY = f"({dates.YEAR_FIRST}|{dates.YEAR_LAST}|{dates.DAY_MONTH_NAME}|{dates.MONTH_NAME_DAY})"
_STAMP = _DAY + dates.BEFORE_CLOCK + dates.CLOCK
_PATTERNS = {name: f"[-−]?({regex})" for name, regex in _NUMBERS.items()} | {
    "date": _DAY,
    "timestamp": _STAMP,
    "timestamptz": _STAMP + dates.ZONE,
    "time": r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?",
    "boolean": "true|false",
    "broken": r"#(div/0!|n/a|name\?|null!|num!|ref!|value!|#+)|\(\d[\d.,]*\)|\d[\d.,]*-|[０-９．]+",
}
_OVER_12 = r"(1[3-9]|2\d|3[01])"
_DATE_HINTS = {
    "day first": rf"^{_OVER_12}[-/.]\d{{1,2}}[-/.]\d{{4}}",
    "month first": rf"^\d{{1,2}}[-/.]{_OVER_12}[-/.]\d{{4}}",
    "dotted date": r"^\d{1,2}\.\d{1,2}\.\d{4}",
}


def patterns_of(cells: pa.Array, given: Notation) -> set[str]:
    """Return the patterns found among trimmed, non-null cells. "text" is any other cell."""
    if given.date_format and len(cells) and (found := _formatted_dates(cells, given)):
        return found
    found = set()
    rest = cells
    for pattern, regex in _PATTERNS.items():
        if not len(rest):
            break
        matches = pc.match_substring_regex(rest, f"^({regex})$", ignore_case=True)
        if any_true(matches):
            found.add(pattern)
            found |= _details(pattern, rest.filter(matches))
            rest = rest.filter(pc.invert(matches))
    return found | {"text"} if len(rest) else found


def type_of(patterns: set[str], notation: Notation) -> str | None:
    """Return the type that holds cells of these patterns unchanged, or None if there are none."""
    patterns = patterns - _DATE_HINTS.keys()
    if not patterns:
        return None
    # Report a spreadsheet error or a number like (12), rather than make its column text.
    patterns = patterns - {"broken"} or {"text"}
    if patterns <= NUMBERS | {"fraction"}:
        thousands = {".": "1,234", ",": "1.234", None: ""}[notation.decimal]
        if patterns <= {"12", "long", "1 234", thousands, "1,234.5", "1.234,5"}:
            return "bigint"
        return "text" if "long" in patterns else "double"
    if patterns.issubset(DATES):
        zoned = "timestamptz" in patterns or (notation.tz and "timestamp" in patterns)
        return "timestamptz" if zoned else max(patterns)
    return patterns.pop() if len(patterns) == 1 else "text"


def _details(pattern: str, cells: pa.Array) -> set[str]:
    if pattern in DATES:
        return {hint for hint, regex in _DATE_HINTS.items() if any_match(cells, regex)}
    if pattern == "long":
        try:
            cells.cast(pa.int64())
        except pa.ArrowInvalid:
            return {"text"}
    elif pattern in POINT | COMMA:
        # A double holds 17 digits at best. A longer number stays as it was written.
        if any_match(cells, r"^[^1-9]*[1-9]([.,]?\d){16,}[.,]?[1-9]0*$|^-?\d{16}"):
            return {"text"}
        if any_match(cells, r"\.\d+$" if pattern in POINT else r",\d+$"):
            return {"fraction"}
    return set()


def _formatted_dates(cells: pa.Array, given: Notation) -> set[str]:
    found = set()
    for cell in cells:
        try:
            moment = dates.parse_datetime(cell.as_py(), given)
        except BadValue:
            return set()
        timed = ":" in cell.as_py() or moment.time() != moment.time().min
        found.add("timestamptz" if moment.tzinfo else "timestamp" if timed else "date")
    return found
