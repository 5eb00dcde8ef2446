"""Classifies text cells by pattern, such as "1,234.5" or "date", to infer a column's type."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.types import DATES
from tablewright.formats import date_formats
from tablewright.formats.arrays import any_match, any_true
from tablewright.formats.date_parsing import parse_dates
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
    "1e+05": rf"{_WHOLE}e[+-]\d{{1,3}}|(?-i:\de\d\d?)|nan|inf|infinity",
    "1,234": rf"{_LEAD},\d{{3}}",
    "1,5": rf"{_WHOLE},\d+{_EXPONENT}",
    "1 234": _SPACED,
    "1,234.5": rf"({_LEAD}(,\d{{3}})+|{_SPACED})(\.\d+)?",
    "1.234,5": rf"({_LEAD}(\.\d{{3}})+|{_SPACED})(,\d+)?",
}
NUMBERS = frozenset(_NUMBERS)
POINT = frozenset({"1.5", "1,234.5"})
COMMA = frozenset({"1,5", "1.234,5"})
GROUPED = frozenset({"1,234", "1.234", "1 234", "1,234.5", "1.234,5"})
DATE_ORDERS = frozenset({"day first", "month first"})
NOT_ROUND = "not round"
"""Some cell like 1,234 does not end in 000, so it is a whole number only if read as thousands."""

_DAY = "|".join((date_formats.YEAR_FIRST, date_formats.YEAR_LAST, *date_formats.NAMED_MONTH))
_STAMP = date_formats.unnamed(f"({_DAY}){date_formats.BEFORE_CLOCK}{date_formats.CLOCK}")
_PATTERNS = {name: f"[-−]?({regex})" for name, regex in _NUMBERS.items()} | {
    "-1E5": rf"[-−]{_WHOLE}e\d{{1,3}}",
    "1E5": rf"{_WHOLE}e\d{{1,3}}",  # Alone, as likely to be a code.
    "date": date_formats.unnamed(_DAY) + r"|\d{4}-w\d\d(-\d)?",
    "timestamp": _STAMP,
    "timestamptz": _STAMP + date_formats.unnamed(date_formats.ZONE),
    "time": r"\d\d:\d\d:\d\d(\.\d{1,6})?",
    "interval": r"(?-i:P(-?\d{1,6}M)?-?\d{1,6}DT(-?\d{1,6}H)?(-?\d{1,6}M)?(-?[\d.]+S)?)",
    "boolean": "true|false",
    "broken": r"#(div/0!|n/a|name\?|null!|num!|ref!|value!|#+)|\(\d[\d.,]*\)|\d[\d.,]*-|[０-９．]+",
}
_OVER_12 = r"(1[3-9]|2\d|3[01])"
_ORDER_SIGNS = {
    "day first": rf"^{_OVER_12}[-/.]\d\d?[-/.]",
    "month first": rf"^\d\d?[-/.]{_OVER_12}[-/.]",
    "dotted date": r"^\d\d?\.\d\d?\.",
}
_REMARKS = {*_ORDER_SIGNS, NOT_ROUND}


def patterns_of(cells: pa.Array, shapes: pa.Array) -> set[str]:
    """Return the patterns found among trimmed cells. "text" is any other cell."""
    found = set()
    rest = shapes
    for pattern, regex in _PATTERNS.items():
        if not len(rest):
            break
        matches = pc.match_substring_regex(rest, f"^({regex})$", ignore_case=True)
        if any_true(matches):
            found |= {pattern} | _details(pattern, rest.filter(matches), cells)
            rest = rest.filter(pc.invert(matches))
    return found | {"text"} if len(rest) else found


def type_of(patterns: set[str], notation: Notation) -> str | None:
    """Return the type that holds cells of these patterns unchanged, or None if there are none."""
    patterns = patterns - _REMARKS
    if not patterns:
        return None
    # Report a spreadsheet error or a number like (12), rather than make its column text.
    patterns = patterns - {"broken"} or {"text"}
    if patterns & {"-1E5", "1e+05", "fraction"}:
        patterns = patterns - {"-1E5", "1E5"} | {"1e+05"}
    if patterns <= NUMBERS | {"fraction"}:
        thousands = {".": "1,234", ",": "1.234", None: ""}[notation.decimal]
        if patterns <= {"12", "long", "1 234", thousands, "1,234.5", "1.234,5"}:
            return "bigint"
        return "text" if "long" in patterns else "double"
    if patterns.issubset(DATES):
        zoned = "timestamptz" in patterns or (notation.tz and "timestamp" in patterns)
        return "timestamptz" if zoned else max(patterns)
    return patterns.pop() if patterns in ({"time"}, {"interval"}, {"boolean"}) else "text"


def formatted_type(cells: pa.Array, given: Notation) -> str | None:
    """Return the type as which the option `date_format` reads all these cells, or None."""
    timed = any_true(pc.match_substring(cells, ":"))
    for type_name in DATES[timed:]:
        with suppress(BadValue):
            parse_dates(cells, type_name, given)
            return type_name
    return None


def _details(pattern: str, shapes: pa.Array, cells: pa.Array) -> set[str]:
    """Return what else there is to know about the cells, some of which have these shapes."""
    if pattern in DATES and any_match(shapes, r"^\d\d?[-/.]\d"):
        starts = pc.unique(pc.binary_slice(cells.view(pa.binary()), 0, 6))
        return {sign for sign, regex in _ORDER_SIGNS.items() if any_match(starts, regex)}
    if pattern == "time" and any_match(cells, r"^([3-9]|2[4-9])\d?:|:[6-9]"):
        return {"text"}
    if pattern == "long":
        try:
            cells.filter(pc.match_substring_regex(cells, r"^-?\d{19}$")).cast(pa.int64())
        except pa.ArrowInvalid:
            return {"text"}
    elif pattern in ("1,234", "1.234") and any_match(shapes, r"1\d?\d?$"):
        return {NOT_ROUND}
    elif pattern in POINT | COMMA:
        # A double holds 17 digits at best. A longer number stays as it was written.
        if any_match(shapes, r"^[^1-9]*[1-9]([.,]?\d){16,}[.,]?[1-9]0*$|^-?\d{16}"):
            return {"text"}
        if any_match(shapes, r"\.\d+$" if pattern in POINT else r",\d+$"):
            return {"fraction"}
    return set()
