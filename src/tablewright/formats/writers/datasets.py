"""Writes the datasets of Stata, SPSS and SAS through pyreadstat.

It cuts and rounds without a word, so each column is first checked, and converted to the integers,
doubles or text that the file will hold.
"""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold
from tablewright.errors import DataError, LimitError, SchemaError
from tablewright.formats.labels import field_labels
from tablewright.formats.to_text import as_text, significant_digits
from tablewright.formats.writers.programs import PROGRAMS, STATA_LONG, Program, check_labels

with needs_extra("stats", "Writing a file for Stata, SPSS or SAS"):
    import polars
    import pyreadstat

    from tablewright.formats.datasets.times import time_scale

MAX_BYTES = 2**30
"""The most rows, by their size in Arrow. pyreadstat takes a whole table."""

_OTHER_FORMAT = "Convert the column in a query, or export to Parquet or CSV."


@dataclass(frozen=True)
class _Variable:
    """A column as the file holds it. `width` is that of its longest text, and 0 for numbers."""

    name: str
    values: pa.Array
    labels: Labels
    display: str | None
    width: int


def write_dataset(batches: pa.RecordBatchReader, path: Path, format: str, target: Path) -> int:
    """Write a dta, sav or xpt file at `path`, which is to be renamed to `target`."""
    program = PROGRAMS[format]
    _check_names(program, batches.schema.names)
    table = _whole(program, batches)
    variables: list[_Variable] = []
    for field in table.schema:
        variable = _Column(program, field, table[field.name].combine_chunks()).variable()
        position = sum(bool(earlier.labels.values) for earlier in variables)
        check_labels(program, field.name, variable.labels, variable.width, position)
        variables.append(variable)
        table = table.drop_columns(field.name)
    frame = polars.DataFrame({each.name: polars.Series(each.values) for each in variables})
    options: dict[str, Any] = {
        "column_labels": [each.labels.label for each in variables],
        "variable_format": {each.name: each.display for each in variables if each.display},
    }
    codes = {each.name: dict(each.labels.values) for each in variables if each.labels.values}
    try:
        if format == "stata":
            _check_label_sets(list(codes))
            # Stata 14's layout: the next one is for more than 32,767 columns.
            pyreadstat.write_dta(frame, path, version=14, variable_value_labels=codes, **options)
        elif format == "spss":
            options["variable_measure"] = {
                each.name: "nominal" if each.width or each.name in codes else "scale"
                for each in variables
            }
            options["compress" if target.suffix == ".zsav" else "row_compress"] = True
            pyreadstat.write_sav(frame, path, variable_value_labels=codes, **options)
        else:
            pyreadstat.write_xport(frame, path, **options, **_transport(variables, target.stem))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"The file for {program.title} could not be written: {error}.") from None
    return frame.height


def _check_names(program: Program, names: list[str]) -> None:
    counts = Counter(map(fold, names))
    for name in names:
        program.check_name(name)
        if counts[fold(name)] > 1:
            raise SchemaError(f"Several columns are called {name!r}. Give each its own name.")


def _check_label_sets(names: list[str]) -> None:
    """Raise if pyreadstat, which appends a number to the column's name, would mix two sets up."""
    taken: dict[str, str] = {}
    for position, name in enumerate(names):
        if (other := taken.setdefault(f"{name}{position}", name)) != name:
            raise SchemaError(
                f"The value labels of {other!r} and {name!r} would get the same name in Stata. "
                "Put the columns in another order, with the option columns."
            )


def _whole(program: Program, batches: pa.RecordBatchReader) -> pa.Table:
    kept, size = [], 0
    for batch in batches:
        kept.append(batch)
        size += batch.nbytes
        if size > MAX_BYTES:
            raise LimitError(
                f"A file for {program.title} is built in memory, from at most 1 GiB of rows. "
                "Choose fewer with the options where and columns, or export to Parquet or CSV."
            )
    return pa.Table.from_batches(kept, batches.schema)


def _transport(variables: list[_Variable], title: str) -> dict[str, Any]:
    """Choose version 5, which every program reads, unless only version 8 holds the table."""
    if all(each.width and each.values[-1:].to_pylist() == [""] for each in variables):
        raise LimitError(
            "The last row has only NULL text, which an xpt file cannot tell from its padding. "
            "Leave that row out, or export a column that has a value in it."
        )
    short = all(
        len(each.name) <= 8
        and len((each.labels.label or "").encode()) <= 40
        and len((each.display or "").rstrip("0123456789.")) <= 8
        and each.width <= 200
        for each in variables
    )
    named = re.fullmatch(r"[A-Za-z]\w*", title, re.ASCII) and len(title) <= (8 if short else 32)
    return {
        "file_format_version": 5 if short else 8,
        "table_name": title.upper() if named else None,
    }


class _Column:
    """Converts one column, and raises at the first value that would change."""

    def __init__(self, program: Program, field: pa.Field, values: pa.Array) -> None:
        self._program, self._name, self._values = program, field.name, values
        self._labels = field_labels(field)
        self._given = self._labels.format_in(program.language) or ""

    def variable(self) -> _Variable:
        kind, width = self._values.type, 0
        display: str | None
        if pa.types.is_date(kind):
            values, display = self._times("date")
        elif pa.types.is_timestamp(kind):
            values, display = self._times("timestamp")
        elif pa.types.is_time(kind):
            values, display = self._times("time")
        elif pa.types.is_floating(kind):
            values, display = self._floats(), self._number_format()
        elif pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            values, display = self._exact_numbers()
        else:
            values, width, display = self._text()
        return _Variable(self._name, values, self._labels, display, width)

    def _floats(self) -> pa.Array:
        values, program = self._values, self._program
        if values.type != pa.float64():  # The 0.1 that it prints as, not 0.10000000149.
            values = values.cast(pa.string()).cast(pa.float64())
        size = pc.abs(values)
        self._refuse(pc.invert(pc.is_finite(values)), "has neither NaN nor infinity")
        self._refuse(pc.greater_equal(size, program.largest), "has no number this large")
        tiny = pc.and_(pc.less(size, program.smallest), pc.greater(size, 0.0))
        self._refuse(tiny, "has no number this close to 0")
        return values

    def _exact_numbers(self) -> tuple[pa.Array, str]:
        values, scale = self._values, getattr(self._values.type, "scale", 0)
        if pa.types.is_decimal(values.type):
            values = as_text(values)  # Arrow's own cast to a double is not the nearest.
            if scale:
                self._refuse(pc.greater(significant_digits(values), 15), "keeps 15 digits")
        values = values.cast(pa.float64(), safe=False)
        self._refuse(pc.greater_equal(pc.abs(values), 2.0**53), "rounds numbers from 2^53 up")
        ends = [end or 0 for end in pc.min_max(values).as_py().values()]
        width = max(len(f"{end:.{scale}f}") for end in ends)
        small = [*map(int, ends), *self._labels.values]
        if not scale and all(isinstance(n, int) and int(n) in STATA_LONG for n in small):
            values = values.cast(pa.int32())
            codes: dict[Any, str] = {int(code): text for code, text in self._labels.values.items()}
            self._labels = self._labels._replace(values=codes)
        return values, self._number_format() or self._program.fixed_format(width, scale)

    def _number_format(self) -> str | None:
        program, given = self._program, self._given
        if given and not re.match(program.text_mark, given):
            return None if time_scale(program.language, given) else given
        return program.translated(self._labels.format)

    def _times(self, type_name: str) -> tuple[pa.Array, str]:
        values, program = self._values, self._program
        display = program.time_formats[type_name]
        scale, given = (time_scale(program.language, each) for each in (display, self._given))
        assert scale
        if given and given.types[0] == type_name and given.format == self._given:
            display = self._given
        if getattr(values.type, "tz", None):
            raise SchemaError(
                f"Column {self._name!r}: {program.title} has no time zones. Name the zone whose "
                'clock times to write with the option tz, such as "UTC" or "Europe/Oslo".'
            )
        is_time = type_name == "time"
        moments = values.cast(pa.time64("us") if is_time else pa.timestamp("us"), safe=False)
        self._refuse(pc.not_equal(moments.cast(values.type), values), "has no nanoseconds")
        micros = moments.cast(pa.int64())
        if not is_time:
            first = pa.scalar(program.first_day).cast(moments.type)
            self._refuse(pc.less(moments, first), f"has only the days from {program.first_day} on")
            micros = pc.subtract(micros, scale.epoch)
        # Whole units apart, since a double does not hold so many microseconds.
        whole = pc.divide(micros, scale.unit)
        rest = pc.subtract(micros, pc.multiply(whole, scale.unit))
        numbers = pc.add(whole.cast(pa.float64()), pc.divide(rest, float(scale.unit)))
        if program.language == "stata":
            self._refuse(pc.not_equal(rest, 0), "keeps times to the millisecond")
        elif pc.any(pc.not_equal(rest, 0)).as_py():
            rounded = pc.not_equal(scale.convert(type_name, numbers), values)
            self._refuse(rounded, "would round these microseconds")
        return numbers, display

    def _text(self) -> tuple[pa.Array, int, str | None]:
        text, program = as_text(self._values), self._program
        sizes = pc.binary_length(text)
        self._refuse(pc.equal(sizes, 0), "cannot tell the empty string from NULL")
        self._refuse(pc.greater(sizes, program.text_size), f"holds {program.text_size:,} bytes")
        self._refuse(pc.ends_with(text, " "), "takes trailing spaces for padding")
        self._refuse(pc.match_substring(text, "\0"), "ends a text at a NUL character")
        width = pc.max(sizes).as_py() or 1
        display = f"%-{min(width, 80)}s" if program.language == "stata" else None
        if re.match(program.text_mark, self._given):
            display = self._given
        return text.fill_null(""), width, display

    def _refuse(self, wrong: pa.Array, reason: str) -> None:
        if (index := pc.index(wrong, True).as_py()) >= 0:
            raise LimitError(
                f"Row {index + 1}, column {self._name!r}: {self._program.title} {reason}. "
                + _OTHER_FORMAT
            )
