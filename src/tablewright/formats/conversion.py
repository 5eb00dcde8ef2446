"""Converts an array to a column's type, and raises if any value would change."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.types import DATES, canonical_type, is_number
from tablewright.engines.types import arrow_type, column_type
from tablewright.errors import DataError, SchemaError
from tablewright.formats import dates
from tablewright.formats.arrays import any_true, constant, map_distinct, null_where, texts
from tablewright.formats.date_parsing import parse_dates
from tablewright.formats.notation import MISSING, PLAIN, BadValue, Notation
from tablewright.formats.numbers import convert_numbers, parse_numbers
from tablewright.formats.objects import from_objects, is_mixed
from tablewright.formats.text_arrays import holds, text_bytes, trimmed

MAX_BAD_CELLS = 5
"""How many bad cells an error lists."""

_MISSING = texts(MISSING)
_TRUE, _FALSE = texts(["true", "t", "yes", "y", "1"]), texts(["false", "f", "no", "n", "0"])
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def to_type(
    values: Iterable[object] | pa.Array | pa.ChunkedArray,
    type_name: str,
    *,
    what: str = "The value",
    private: bool = False,
) -> pa.Array:
    """Convert Python values or an Arrow array. Raise `DataError` if any value would change.

    `what` opens the message, as in "The scope's 'week'". With `private`, no value is shown.
    """
    type_name = canonical_type(type_name)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if not isinstance(values, pa.Array):
        field, values = from_objects(what, list(values))
        if is_mixed(field) and type_name == "text":
            raise DataError(f"{what} is not text. Give it as a string.")
    array: pa.Array = values
    try:
        return convert(array, type_name)
    except BadValue:
        index, problem = first_bad(array, lambda part: convert(part, type_name))[0]
        raise DataError(
            f"{what} {'' if private else preview(array, index) + ' '}{problem}."
        ) from None


def convert(values: pa.Array, type_name: str, notation: Notation = PLAIN) -> pa.Array:
    """Convert to the Arrow type of `type_name`. Raise `BadValue` if any value would change."""
    target = arrow_type(type_name)
    if values.type == target and type_name not in ("uuid", "uuid[]"):
        return values
    if values.null_count < len(values):
        values = _decoded(values)
    if values.null_count == len(values):
        return pa.nulls(len(values), target)
    source = values.type
    if source in _TEXT:
        text = values.cast(pa.string())
        return text if type_name == "text" else _parse(text, type_name, notation)
    if source == target and type_name != "uuid[]":
        return values
    numeric = pa.types.is_integer(source) or pa.types.is_floating(source)
    if (numeric or pa.types.is_decimal(source)) and is_number(type_name):
        return convert_numbers(values, type_name)
    if numeric and type_name == "boolean":
        return _booleans(values.cast(pa.string()))
    if (pa.types.is_timestamp(source) or pa.types.is_date(source)) and type_name in DATES:
        return dates.convert_dates(values, type_name, notation.tz)
    if pa.types.is_time(source) and type_name == "time":
        return dates.convert_times(values)
    if pa.types.is_duration(source) and type_name == "interval":
        return dates.convert_durations(values)
    if (source in _BYTES or pa.types.is_fixed_size_binary(source)) and type_name == "blob":
        return values.cast(target)
    if hasattr(source, "value_field") and type_name.endswith("[]"):
        return _lists(values, type_name[:-2], notation)
    raise BadValue(f"is of type {source}, not {type_name}. Convert it, or declare another type")


def first_bad(values: pa.Array, attempt: Callable[[pa.Array], object]) -> list[tuple[int, str]]:
    """Return the position and problem of the first values that `attempt` refuses, by bisection."""

    def search(start: int, length: int) -> Iterator[tuple[int, str]]:
        try:
            attempt(values.slice(start, length))
        except BadValue as problem:
            if length == 1:
                yield start, str(problem)
            else:
                yield from search(start, length // 2)
                yield from search(start + length // 2, length - length // 2)

    return list(islice(search(0, len(values)), MAX_BAD_CELLS))


def preview(values: pa.Array, index: int) -> str:
    """Return one value, shortened for a message."""
    try:
        text = values.slice(index, 1).cast(pa.string())[0].as_py()
    except pa.ArrowException:
        text = str(values[index])
    return repr(text if len(text) <= 40 else text[:40] + "…")


def without_missing(text: pa.Array) -> pa.Array:
    """Trim text, and replace each marker of a missing value with NULL."""
    text = trimmed(text)
    if holds(text_bytes(text), b"Nn"):
        return null_where(pc.is_in(text, value_set=_MISSING), text)
    return null_where(pc.equal(text, constant("")), text)


def without_nulls(values: pa.Array, nulls: Sequence[str], notation: Notation) -> pa.Array:
    """Replace with NULL each value that equals one of `nulls`, read in the values' own type."""
    try:
        type_name = column_type(pa.field("", values.type))
        comparable = convert(values, type_name)
    except (SchemaError, BadValue):
        return values  # Conversion reports it.
    if type_name == "boolean" or type_name.endswith("[]"):
        return values
    markers = [comparable.slice(0, 0)]
    for marker in nulls:
        for spelling in (notation, PLAIN):
            with suppress(BadValue):
                markers.append(convert(texts([marker]), type_name, spelling))
                break
    return null_where(pc.is_in(comparable, value_set=pa.concat_arrays(markers)), comparable)


def _parse(text: pa.Array, type_name: str, notation: Notation) -> pa.Array:
    text = without_missing(text)
    if is_number(type_name):
        return parse_numbers(text, type_name, notation)
    if type_name in (*DATES, "time"):
        return parse_dates(text, type_name, notation)
    if type_name == "boolean":
        return _booleans(text)
    if type_name == "interval":
        return dates.parse_intervals(text)
    if type_name == "uuid":
        return map_distinct(text, _uuid)
    if type_name == "blob":
        return map_distinct(text, _blob, lambda blobs: pa.array(blobs, pa.binary()))
    from tablewright.formats.json_lines import parse_lists

    return _lists(parse_lists(text), type_name[:-2], PLAIN)


def _decoded(values: pa.Array) -> pa.Array:
    """Return the plain values of a dictionary, run-end or extension array."""
    if isinstance(values.type, pa.BaseExtensionType):
        if values.type.extension_name == "arrow.uuid":
            return map_distinct(values.storage, lambda raw: str(UUID(bytes=raw)))
        if not values.type.extension_name.startswith("arrow."):  # Such as pandas' periods.
            raise BadValue(
                f"is a {values.type.extension_name}, which a table cannot hold. Convert it"
            )
        return _decoded(values.storage)
    if pa.types.is_dictionary(values.type):
        distinct = values.dictionary
        distinct = distinct.cast(pa.string()) if distinct.type in _TEXT else distinct
        return _decoded(distinct.take(values.indices))
    return pc.run_end_decode(values) if pa.types.is_run_end_encoded(values.type) else values


def _booleans(text: pa.Array) -> pa.Array:
    text = pc.ascii_lower(text)
    true = pc.is_in(text, value_set=_TRUE)
    if any_true(pc.xor(pc.or_(true, pc.is_in(text, value_set=_FALSE)), text.is_valid())):
        raise BadValue("is not true or false")
    return null_where(text.is_null(), true)


def _lists(values: pa.Array, item_type: str, notation: Notation) -> pa.Array:
    lengths = pc.list_value_length(values).cast(pa.int32())
    zero = texts(["0"]).cast(pa.int32())
    offsets = pa.concat_arrays([zero, pc.cumulative_sum(lengths.fill_null(zero[0]))])
    items = convert(values.flatten(), item_type, notation)
    return pa.ListArray.from_arrays(offsets, items, mask=values.is_null())


def _uuid(cell: str) -> str:
    try:
        return str(UUID(cell))
    except ValueError:
        raise BadValue("is not a UUID") from None


def _blob(cell: str) -> bytes:
    if cell.startswith("\\x"):
        with suppress(ValueError):
            return bytes.fromhex(cell[2:])
    raise BadValue("is not bytes, which text spells as \\x and hexadecimal digits")
