"""Converts a column of Python objects to Arrow, without coercing mixed types to one."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import accumulate
from numbers import Integral
from typing import Any
from uuid import UUID

import pyarrow as pa

from tablewright.errors import DataError
from tablewright.formats.arrays import floats, integers, texts

_ROLE = b"tablewright.cells"
_EPOCH = date(1970, 1, 1).toordinal()
_KINDS = (str, bool, Integral, float, datetime, date, time, timedelta, Decimal, UUID, bytes)


def cell_field(name: str, role: str = "written") -> pa.Field:
    """Return the field of a text column whose real type is still to be inferred.

    The role is `written` for a file's cells, `quoted` for those a file marks as text, and `mixed`
    for Python objects of several types.
    """
    return pa.field(name, pa.string(), metadata={_ROLE: role.encode()})


def cell_role(field: pa.Field) -> str | None:
    return (field.metadata or {}).get(_ROLE, b"").decode() or None


def is_mixed(field: pa.Field) -> bool:
    return cell_role(field) == "mixed"


def from_objects(name: str, values: Sequence[Any]) -> tuple[pa.Field, pa.Array]:
    """Return a field and array. Values of mixed types become text, to be parsed strictly later."""
    types = set(map(type, values)) - {type(None)}
    if any(kind.__module__.startswith(("numpy", "pandas")) for kind in types):
        values = [_to_builtin(value) for value in values]
        types = set(map(type, values)) - {type(None)}
    kinds = {_kind(name, kind) for kind in types}
    try:
        if not kinds:
            array = pa.nulls(len(values))
        elif kinds == {Integral, float} and all(
            isinstance(value, float | None) or abs(value) < 2**53 for value in values
        ):
            array = floats(values)
        elif kinds == {list}:
            return _lists(name, values)
        else:
            array = _typed_array(kinds.pop(), values) if len(kinds) == 1 else None
        if array is None:
            return cell_field(name, "mixed"), texts([value_text(value) for value in values])
    except UnicodeEncodeError:
        raise DataError(f"Column {name!r} holds text that is not valid Unicode.") from None
    return pa.field(name, array.type), array


def value_text(value: Any) -> str | None:
    """Return the text that converts back to this value."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"P{value.days}DT{value.seconds}.{value.microseconds:06}S"
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    return str(Decimal(value) if isinstance(value, int) else value)


def _kind(name: str, python_type: type) -> type:
    if python_type.__name__ == "MonthDayNano":
        return python_type
    if issubclass(python_type, list | tuple):
        return list
    if issubclass(python_type, bytearray | memoryview):
        return bytes
    for kind in _KINDS:
        if issubclass(python_type, kind):
            return kind
    raise DataError(
        f"Column {name!r} holds a {python_type.__name__}, which a table cannot. "
        "Convert it to text, or split it into plain columns."
    )


def _to_builtin(value: Any) -> Any:
    """Return the plain Python value of a NumPy or pandas scalar."""
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):
        return None
    if kind in ("Period", "Interval"):
        # pandas makes (0, 18] into (0.0, 18.0] if the column has a gap.
        return re.sub(r"\.0(?=[,)\]])", "", str(value))
    if kind in ("datetime64", "timedelta64"):
        return _to_builtin(pa.array(value.reshape(1))[0].as_py())
    return value.tolist() if hasattr(value, "tolist") else value


def _typed_array(kind: type, values: Sequence[Any]) -> pa.Array | None:
    """Build an array from values of one kind. Return None if no one Arrow type holds them."""
    if kind is str:
        return texts(values)
    if kind is float:
        return floats(values)
    if kind is date:
        days = integers([value and value.toordinal() - _EPOCH for value in values])
        return days.cast(pa.int32()).cast(pa.date32())
    if kind is UUID:
        return pa.array([value and value.bytes for value in values], pa.uuid())
    try:
        if kind in (Integral, bool):
            return integers(values).cast(pa.bool_() if kind is bool else pa.int64())
        if kind in (datetime, time):
            zoned = {value.tzinfo is not None for value in values if value is not None}
            if len(zoned) > 1 or (kind is time and True in zoned):
                return None
            as_strings = texts([value_text(value) for value in values])
            if kind is datetime:
                return as_strings.cast(pa.timestamp("us", "UTC" if True in zoned else None))
        if kind is timedelta and any(getattr(value, "nanoseconds", 0) for value in values):
            return pa.array(values, pa.duration("ns"))
        array = pa.array(values)
        # Use the widest decimal, since later values may have more digits.
        return array.cast(pa.decimal128(38, array.type.scale)) if kind is Decimal else array
    except (OverflowError, TypeError, pa.ArrowInvalid):
        return None


def _lists(name: str, values: Sequence[Any]) -> tuple[pa.Field, pa.Array]:
    field, items = from_objects(name, [item for value in values for item in value or ()])
    if is_mixed(field):
        raise DataError(f"The lists in column {name!r} mix values of several types.")
    offsets = integers(list(accumulate((len(value or ()) for value in values), initial=0)))
    missing = integers([value is None for value in values]).cast(pa.bool_())
    array = pa.ListArray.from_arrays(offsets.cast(pa.int32()), items, mask=missing)
    return pa.field(name, array.type), array
