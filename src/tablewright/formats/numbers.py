"""Parses numbers, and converts between numeric types without rounding."""

import re
from contextlib import suppress
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.types import FLOATS, INTEGER_DIGITS, decimal_digits
from tablewright.engines.types import arrow_type
from tablewright.formats.arrays import any_match, any_true, constant, map_distinct
from tablewright.formats.notation import BadValue, Notation
from tablewright.formats.text_arrays import holds, shapes_of, text_bytes, translated

SPACES = " \u00a0\u202f\u2009'’"
"""Thousands separators that go with either decimal mark."""

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_AMBIGUOUS = (
    'has a mark that may stand for decimals or for thousands. Set the option decimal to "." or ","'
)
_COMMA_TO_POINT = bytes.maketrans(b",", b".")
_EXACT = Context(prec=80, traps=[Inexact, InvalidOperation])
_WHOLE_IN_FLOAT = {pa.float64(): 2**53, pa.float32(): 2**24}


def parse_numbers(text: pa.Array, type_name: str, notation: Notation) -> pa.Array:
    """Parse trimmed text as numbers of a type."""
    data = text_bytes(text)
    if not data.isascii():
        text = pc.replace_substring(text, "−", "-")
    # Otherwise a German 25.000 would silently become 25.
    is_count = type_name in INTEGER_DIGITS and not notation.grouped and b"." in data
    if is_count and any_match(text.filter(pc.ends_with(text, ".000")), r"^-?[1-9]\d?\d?\.000$"):
        raise BadValue(_AMBIGUOUS)
    text = _plain_notation(text, data, notation)
    # Arrow's own casts would read 007 as 7, and 0x23 as 35.
    if holds(data, b"xX") and any_match(text, "^-?0[xX]"):
        raise BadValue("is not a decimal number")
    if not notation.zero_padded and _has_leading_zeros(text, data):
        raise BadValue(
            "has leading zeros, which a number would lose. "
            "Declare the column as text, or set the option zero_padded"
        )
    return _parse_floats(text, type_name) if type_name in FLOATS else _parse_exact(text, type_name)


def convert_numbers(values: pa.Array, type_name: str) -> pa.Array:
    """Convert to another numeric type. A float counts as the shortest decimal that prints it."""
    target = arrow_type(type_name)
    if values.type == pa.float16():
        values = values.cast(pa.float32())
    floating = pa.types.is_floating(values.type)
    if type_name in FLOATS:
        if floating:
            return values.cast(target) if type_name == "double" else _to_real(values)
        if pa.types.is_integer(values.type) and _largest(values) <= _WHOLE_IN_FLOAT[target]:
            return values.cast(target)
        text = values.cast(pa.string())
        result = _parse_floats(text, type_name)
        if pa.types.is_decimal(values.type) and values.type.precision > 15:
            long = pc.greater(pc.binary_length(text), constant("15", pa.int32()))
            map_distinct(text.filter(long), _check_float_digits)
        return result
    if floating and _largest(values) >= _WHOLE_IN_FLOAT[values.type]:
        raise BadValue(f"is a float too large to be exact, so it may not be the {type_name} meant")
    if pa.types.is_integer(target) and not pa.types.is_decimal(values.type):
        try:
            return values.cast(target)
        except pa.ArrowInvalid:
            raise BadValue(f"is not a whole number in the range of {type_name}") from None
    return _parse_exact(values.cast(pa.string()), type_name)


def _has_leading_zeros(text: pa.Array, data: bytes) -> bool:
    """Return whether a cell starts like 07. Text from 00 up to 0: does, as : follows 9."""
    for sign in ("", "-", "+"):
        if sign.encode() not in data:
            continue
        zeros = text.filter(pc.starts_with(text, f"{sign}0"))
        above = pc.greater_equal(zeros, constant(f"{sign}00"))
        if any_true(pc.and_(above, pc.less(zeros, constant(f"{sign}0:")))):
            return True
    return False


def _plain_notation(text: pa.Array, data: bytes, notation: Notation) -> pa.Array:
    """Rewrite numbers with a decimal point and no thousands separators."""
    mark = notation.decimal
    if mark is None and holds(data, b".,") and any_match(text, r"^[-+]?\d[\d.,]*[.,]\d+$"):
        raise BadValue(_AMBIGUOUS)
    other = {".": ",", ",": "."}.get(mark or "", "")
    between = [each for each in SPACES + other if each.encode()[0] in data]
    if notation.grouped and between:
        marks = f"[{''.join(between)}]"
        shapes = shapes_of(text)
        shapes = shapes.filter(pc.match_substring_regex(shapes, marks))
        grouped = rf"^[-+]?(1\d{{0,2}}({marks}\d{{3}})+([{mark or '.'}]\d*)?|\d+\.)$"
        if not any_true(pc.invert(pc.match_substring_regex(shapes, grouped))):
            for each in between:
                text = pc.replace_substring(text, each, "")
    if mark != ",":
        return text
    if b"." in text_bytes(text) and any_match(text, r"^[-+]?\d*\.\d"):
        raise BadValue("has a decimal point, where the file has decimal commas")
    return translated(text, _COMMA_TO_POINT) if b"," in data else text


def _parse_floats(text: pa.Array, type_name: str) -> pa.Array:
    try:
        values = text.cast(pa.float64())
    except pa.ArrowInvalid:
        raise BadValue("is not a number") from None
    if _largest(values) >= 2**53:
        large = pc.greater_equal(pc.abs(values), constant(str(2**53), pa.float64()))
        map_distinct(text.filter(large), _check_large_float)
    if holds(text_bytes(text), b"eE") and any_match(
        text.filter(pc.equal(values, constant("0", pa.float64()))), "[1-9].*[eE]"
    ):
        raise BadValue("is too close to zero for a float")
    return values if type_name == "double" else _to_real(values)


def _to_real(values: pa.Array) -> pa.Array:
    """Convert doubles to reals. Raise unless each is the same number or prints as it."""
    single = values.cast(pa.float32())
    differs = pc.and_(pc.not_equal(single.cast(pa.float64()), values), pc.invert(pc.is_nan(values)))
    printed = single.filter(differs).cast(pa.string()).cast(pa.float64())
    if any_true(pc.not_equal(printed, values.filter(differs))):
        raise BadValue("has more digits than a real holds. Declare the column as double")
    return single


def _parse_exact(text: pa.Array, type_name: str) -> pa.Array:
    """Parse text as an integer or decimal type."""
    target = arrow_type(type_name)
    precision, scale = decimal_digits(type_name) or (0, 0)
    if pa.types.is_integer(target):
        if b"." in text_bytes(text):
            text = _without_zero_fractions(text)
        with suppress(pa.ArrowInvalid):
            return text.cast(target)
    whole = f"[0-9]{{1,{precision - scale}}}" if precision > scale else "0"
    fraction = rf"(\.[0-9]{{1,{scale}}})?" if scale else ""
    usual = f"^-?{whole}{fraction}$"
    if any_true(pc.invert(pc.match_substring_regex(shapes_of(text), usual))):
        unusual = pc.invert(pc.match_substring_regex(text, usual))
        rewritten = map_distinct(text.filter(unusual), lambda cell: _plain_digits(cell, type_name))
        text = pc.replace_with_mask(text, unusual, rewritten)
    try:
        return text.cast(target)
    except pa.ArrowInvalid:
        raise BadValue(f"is out of the range of {type_name}") from None


def _without_zero_fractions(text: pa.Array) -> pa.Array:
    """Rewrite 12.0 as 12, if no cell has another use for a point."""
    shapes = shapes_of(text)
    if any_true(pc.invert(pc.match_substring_regex(shapes, r"^-?\d+(\.0*)?$"))):
        return text
    cut = pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    return pc.if_else(
        pc.greater_equal(pc.find_substring(text, "."), constant("0", pa.int32())), cut, text
    )


def _plain_digits(cell: str, type_name: str) -> str:
    """Rewrite a number such as 1e+05 or +1.50 in plain digits, at the type's scale."""
    precision, scale = decimal_digits(type_name) or (0, 0)
    if not _NUMBER.fullmatch(cell):
        raise BadValue("is not a number")
    try:
        number = Decimal(cell)
        if number.copy_abs() >= 10 ** (precision - scale):
            raise BadValue(f"is out of the range of {type_name}")
        return f"{number.quantize(Decimal(1).scaleb(-scale), context=_EXACT):f}"
    except DecimalException:
        raise BadValue(
            f"has more decimals than {type_name} holds" if scale else "is not a whole number"
        ) from None


def _check_large_float(cell: str) -> None:
    """Raise if a double would change the number: past 2^53 it skips integers, past 1e308 all."""
    if _NUMBER.fullmatch(cell) and ("e" not in cell.lower() or abs(float(cell)) == float("inf")):
        _check_float_digits(cell)


def _check_float_digits(cell: str) -> None:
    if abs(number := float(cell)) == float("inf"):
        raise BadValue("is out of the range of a float")
    if Decimal(cell) not in (Decimal(number), Decimal(repr(number))):
        raise BadValue(
            "has more digits than a float holds. Declare the column as bigint or decimal"
        )


def _largest(values: pa.Array) -> float:
    extremes = pc.min_max(values).as_py()
    return max(abs(extremes["min"] or 0), abs(extremes["max"] or 0))
