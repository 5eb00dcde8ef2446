"""Formats values of any column type as text or JSON that reads back to the same values."""

import json
from collections.abc import Collection
from decimal import Decimal
from math import isfinite
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.formats.arrays import any_true, constant, map_distinct, texts
from tablewright.formats.objects import value_text


def as_text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return texts([None if value is None else _text_of(value) for value in values.to_pylist()])
    if pa.types.is_dictionary(kind):
        return as_text(values.dictionary_decode())
    if kind in (pa.binary(), pa.large_binary(), pa.month_day_nano_interval()):
        return map_distinct(values, _text_of)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        whole = pa.time32("s") if pa.types.is_time(kind) else pa.timestamp("s", kind.tz)
        seconds = values.cast(whole, safe=False)
        text, finer = seconds.cast(pa.string()), pc.not_equal(seconds.cast(kind), values)
        return pc.if_else(finer, values.cast(pa.string()), text) if any_true(finer) else text
    text = values.cast(pa.string())
    if pa.types.is_floating(kind):
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        ending = pc.if_else(is_whole, constant(".0"), constant(""))
        text = pc.binary_join_element_wise(text, ending, constant(""))
        return pc.replace_substring(text, "nan", "NaN") if any_true(pc.is_nan(values)) else text
    if pa.types.is_decimal(kind) and any_true(pc.match_substring(text, "E")):
        return map_distinct(values, lambda number: f"{number:f}")
    return text


def as_json(values: pa.Array) -> pa.Array:
    """Format values as JSON. NaN and infinity, which JSON lacks, become strings, as dates do."""
    text, kind = as_text(values), values.type
    if pa.types.is_floating(kind):
        text = pc.if_else(pc.is_finite(values), text, quoted(text))
    elif not (is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_nested(kind)):
        special = pc.match_substring_regex(text, r'["\\\x00-\x1f]')
        escaped = map_distinct(text.filter(special), lambda s: json.dumps(s, ensure_ascii=False))
        text = pc.replace_with_mask(quoted(text), special, escaped)
    return text.fill_null(constant("null"))


def with_text_columns(rows: pa.RecordBatchReader, names: Collection[str]) -> pa.RecordBatchReader:
    """Convert these columns to text, for a format that lacks their types."""
    if not names:
        return rows
    schema = pa.schema([f.with_type(pa.string()) if f.name in names else f for f in rows.schema])

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = zip(schema.names, batch.columns, strict=True)
        arrays = [as_text(column) if name in names else column for name, column in columns]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, map(converted, rows))


def quoted(text: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(constant('"'), text, constant('"'), constant(""))


def significant_digits(numbers: pa.Array) -> pa.Array:
    """Count the digits of numbers written without an exponent, less the zeros at their ends."""
    return pc.binary_length(pc.ascii_trim(pc.replace_substring(numbers, ".", ""), "-0"))


def is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _text_of(value: Any) -> str | None:
    if isinstance(value, pa.MonthDayNano):
        seconds = f"{Decimal(value.nanoseconds).scaleb(-9).normalize():f}"
        return f"P{value.months}M{value.days}DT{seconds}S"
    if isinstance(value, list | dict):
        return json.dumps(_json_value(value), ensure_ascii=False, separators=(",", ":"))
    return value_text(value)


def _json_value(value: Any) -> Any:
    """Convert a nested value to the types that JSON has."""
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, pa.MonthDayNano):
        return [_json_value(item) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
        return value
    return _text_of(value)
