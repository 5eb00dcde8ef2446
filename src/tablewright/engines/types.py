"""Converts between column types and Arrow types."""

from collections.abc import Mapping

import pyarrow as pa

from tablewright.declarations.types import canonical_type, decimal_digits
from tablewright.errors import SchemaError

_ARROW = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double": pa.float64(),
    "uuid": pa.string(),
    "text": pa.string(),
    "blob": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "interval": pa.month_day_nano_interval(),
}
_COLUMN = {arrow: name for name, arrow in _ARROW.items()} | {
    pa.uint8(): "smallint",
    pa.uint16(): "integer",
    pa.uint32(): "bigint",
    pa.uint64(): "hugeint",
    pa.float16(): "real",
    pa.large_string(): "text",
    pa.string_view(): "text",
    pa.large_binary(): "blob",
    pa.binary_view(): "blob",
    pa.date64(): "date",
}


def arrow_type(type_name: str) -> pa.DataType:
    """The Arrow type for a canonical column type."""
    if type_name in _ARROW:
        return _ARROW[type_name]
    if type_name.endswith("[]"):
        return pa.list_(arrow_type(type_name[:-2]))
    return pa.decimal128(*decimal_digits(type_name) or ())


def arrow_schema(columns: Mapping[str, str]) -> pa.Schema:
    return pa.schema([(name, arrow_type(type_name)) for name, type_name in columns.items()])


def column_type(field: pa.Field) -> str:
    """The canonical type that holds an Arrow column."""
    arrow = field.type
    if isinstance(arrow, pa.BaseExtensionType):
        if arrow.extension_name == "arrow.uuid":
            return "uuid"
        return column_type(field.with_type(arrow.storage_type))
    if arrow in _COLUMN:
        return _COLUMN[arrow]
    if pa.types.is_dictionary(arrow):
        return column_type(field.with_type(arrow.value_type))
    if pa.types.is_decimal(arrow) and arrow.precision <= 38:
        return canonical_type(f"decimal({arrow.precision},{arrow.scale})")
    if pa.types.is_timestamp(arrow):
        return "timestamptz" if arrow.tz else "timestamp"
    if pa.types.is_time(arrow):
        return "time"
    if pa.types.is_duration(arrow):
        return "interval"
    if pa.types.is_fixed_size_binary(arrow):
        return "blob"
    if hasattr(arrow, "value_type") and not pa.types.is_nested(arrow.value_type):
        return column_type(field.with_type(arrow.value_type)) + "[]"
    raise SchemaError(
        f"Column {field.name!r} has the type {arrow}, which a table cannot hold. "
        "Declare its type, or split it into plain columns."
    )
