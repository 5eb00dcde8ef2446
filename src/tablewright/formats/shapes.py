"""The shapes that written cells take, and the type that holds a set of them."""

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.formats import dates
from tablewright.formats.arrays import any_true
from tablewright.formats.notation import Notation, Unfit
from tablewright.formats.numbers import SPACES

_WHOLE = r"(0|[1-9]\d*)"
_LEAD = r"[1-9]\d{0,2}"
_SPACED = rf"{_LEAD}([{SPACES}]\d{{3}})+"
_EXPONENT = r"(e[+-]?\d{1,3})?"

# The first pattern that matches names the shape. A leading zero or plus sign marks a code.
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
_SHAPES = {shape: f"[-−]?({pattern})" for shape, pattern in _NUMBERS.items()} | {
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
_MOMENTS = {"date", "timestamp", "timestamptz"}


def shapes_of(cells: pa.Array, given: Notation) -> set[str]:
    """Every shape among trimmed cells that hold a value; "text" stands for any other."""
    if given.date_format and len(cells) and (found := _formatted_dates(cells, given)):
        return found
    found = set()
    rest = cells
    for shape, pattern in _SHAPES.items():
        if not len(rest):
            break
        matches = pc.match_substring_regex(rest, f"^({pattern})$", ignore_case=True)
        if any_true(matches):
            found.add(shape)
            found |= _particulars(shape, rest.filter(matches))
            rest = rest.filter(pc.invert(matches))
    return found | {"text"} if len(rest) else found


def type_of(shapes: set[str], notation: Notation) -> str | None:
    """The type that holds cells of these shapes unchanged; None if there are no cells."""
    shapes = shapes - _DATE_HINTS.keys()
    if not shapes:
        return None
    # A spreadsheet error or a number like (12) is to be reported, not to make its column text.
    shapes = shapes - {"broken"} or {"text"}
    if shapes <= NUMBERS | {"fraction"}:
        thousands = {".": "1,234", ",": "1.234", None: ""}[notation.decimal]
        if shapes <= {"12", "long", "1 234", thousands, "1,234.5", "1.234,5"}:
            return "bigint"
        return "text" if "long" in shapes else "double"
    if shapes <= _MOMENTS:
        zoned = "timestamptz" in shapes or (notation.tz and "timestamp" in shapes)
        return "timestamptz" if zoned else max(shapes)
    return shapes.pop() if len(shapes) == 1 else "text"


def _particulars(shape: str, cells: pa.Array) -> set[str]:
    if shape in _MOMENTS:
        return {hint for hint, pattern in _DATE_HINTS.items() if _any(cells, pattern)}
    if shape == "long":
        try:
            cells.cast(pa.int64())
        except pa.ArrowInvalid:
            return {"text"}
    elif shape in POINT | COMMA:
        # A double holds 17 digits at best. A longer number stays as it was written.
        if _any(cells, r"^[^1-9]*[1-9]([.,]?\d){16,}[.,]?[1-9]0*$|^-?\d{16}"):
            return {"text"}
        if _any(cells, r"\.\d+$" if shape in POINT else r",\d+$"):
            return {"fraction"}
    return set()


def _formatted_dates(cells: pa.Array, given: Notation) -> set[str]:
    found = set()
    for cell in cells:
        try:
            moment = dates.read_moment(cell.as_py(), given)
        except Unfit:
            return set()
        timed = ":" in cell.as_py() or moment.time() != moment.time().min
        found.add("timestamptz" if moment.tzinfo else "timestamp" if timed else "date")
    return found


def _any(cells: pa.Array, pattern: str) -> bool:
    return any_true(pc.match_substring_regex(cells, pattern))
