"""Applies the options of an export that are the same for every format."""

from collections import Counter
from collections.abc import Callable
from datetime import tzinfo
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold, name_list
from tablewright.declarations.table import Names
from tablewright.errors import DataError, DefinitionError, LimitError
from tablewright.formats.arrays import any_true, map_distinct, texts
from tablewright.formats.labels import field_labels, schema_labels, with_labels
from tablewright.formats.objects import value_text
from tablewright.formats.to_text import as_text
from tablewright.schedule import instants

_PER_DAY = {"day": 1, "s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_FIRST_DAY, _END_DAY = -719_162, 2_932_897  # The years 1 to 9999, in days since 1970.


def prepared(
    rows: pa.RecordBatchReader,
    *,
    decode: bool | Names = False,
    labels: bool = True,
    tz: str | None = None,
) -> pa.RecordBatchReader:
    """Return the rows with codes decoded, labels left out, or times on one zone's clock."""
    if labels and not decode and tz is None:
        return rows
    zone = None if tz is None else instants.zone(tz)
    decoded = _decoded_names(rows.schema, decode)
    fields: list[pa.Field] = []
    changes: list[Callable[[pa.Array], pa.Array]] = []
    for field in rows.schema:
        own = field_labels(field)
        if fold(field.name) in decoded:
            changes.append(_decoder(field, own))
            field, own = field.with_type(pa.string()), Labels(own.label)
        elif zone and getattr(field.type, "tz", None):
            changes.append(partial(_clock_times, zone, field.name))
            field = field.with_type(pa.timestamp("us"))
        else:
            changes.append(lambda values: values)
        fields.append(with_labels(field, own if labels else Labels()))
    schema = pa.schema(fields, rows.schema.metadata)

    def changed(batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [change(column) for change, column in zip(changes, batch.columns, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, map(changed, rows))


def within_calendar(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Return the same rows. They raise at a date or time that only Parquet and Arrow hold."""

    def checked(batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            values = column.flatten() if pa.types.is_list(column.type) else column
            if _is_off_calendar(values):
                raise LimitError(
                    f"Column {name!r} has infinity, 24:00 or a year outside 1 to 9999. Convert "
                    "the column in a query, or export to Parquet."
                )
        return batch

    return pa.RecordBatchReader.from_batches(rows.schema, map(checked, rows))


def _is_off_calendar(values: pa.Array) -> bool:
    kind = values.type
    if not (pa.types.is_date32(kind) or pa.types.is_timestamp(kind) or pa.types.is_time(kind)):
        return False
    per_day = _PER_DAY[getattr(kind, "unit", "day")]
    first, end = (0, 1) if pa.types.is_time(kind) else (_FIRST_DAY, _END_DAY)
    ends = (each.value for each in pc.min_max(values).values() if each.is_valid)
    return not all(first * per_day <= each < end * per_day for each in ends)


def _decoded_names(schema: pa.Schema, decode: bool | Names) -> set[str]:
    coded = {fold(name) for name, labels in schema_labels(schema).items() if labels.values}
    if not decode or decode is True:
        return coded if decode else set()
    names = name_list(decode, "decode")
    if unknown := [name for name in names if fold(name) not in coded]:
        raise DefinitionError(f"decode names {unknown[0]!r}, which is no column with value labels.")
    return set(map(fold, names))


def _decoder(field: pa.Field, labels: Labels) -> Callable[[pa.Array], pa.Array]:
    """Return the function from codes to labels. Distinct codes stay distinct."""
    uses = Counter(labels.values.values())
    codes = texts([value_text(code) for code in labels.values])
    meanings = texts(
        [
            label if uses[label] == 1 else f"{label} ({code})"
            for code, label in labels.values.items()
        ]
    )
    fractional = pa.types.is_floating(field.type) or getattr(field.type, "scale", 0)

    def spelled(values: pa.Array) -> pa.Array:
        # Through doubles, so that 1.50, 1.5 and 15e-1 are one code.
        return values.cast(pa.float64()) if fractional else values

    def decode(values: pa.Array) -> pa.Array:
        text = as_text(values)
        found = meanings.take(pc.index_in(spelled(text), value_set=spelled(codes)))
        if pa.types.is_floating(field.type):
            text = pc.replace_substring_regex(text, r"\.0$", "")
        if any_true(pc.is_in(text.filter(found.is_null()), value_set=meanings)):
            raise DataError(
                f"Column {field.name!r} has a code without a label that reads like the label of "
                "another code. Give it a label, or do not decode this column."
            )
        return pc.coalesce(found, text)

    return decode


def _clock_times(zone: tzinfo, name: str, values: pa.Array) -> pa.Array:
    local = pc.local_timestamp(values.cast(pa.timestamp("us", str(zone))))
    # Arrow knows of no summer time after 2037.
    late = pc.greater(pc.year(local), 2036)
    try:
        clocks = map_distinct(values.filter(late), lambda at: f"{at.astimezone(zone):%F %T.%f}")
    except (OverflowError, ValueError):
        raise LimitError(f"Column {name!r} has a time past the year 9999. Leave out tz.") from None
    return pc.replace_with_mask(local, late, clocks.cast(local.type))
