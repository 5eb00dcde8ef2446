"""Converts a column to the integers, doubles or text that Stata, SPSS or SAS will hold."""

import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.labels import Labels
from tablewright.errors import LimitError, SchemaError
from tablewright.formats.datasets.times import time_scale
from tablewright.formats.labels import field_labels
from tablewright.formats.to_text import as_text, significant_digits
from tablewright.formats.writers.programs import STATA_LONG, Program

_OTHER_FORMAT = "Convert the column in a query, or export to Parquet or CSV."


@dataclass(frozen=True)
class FileColumn:
    """A column as the file holds it. `width` is that of its longest text, and 0 for numbers."""

    name: str
    values: pa.Array
    labels: Labels
    display: str | None
    width: int


class Converter:
    """Converts one column, and raises at the first value that would change."""

    def __init__(
        self, program: Program, field: pa.Field, values: pa.Array, approximate: bool
    ) -> None:
        self._program, self._name, self._values = program, field.name, values
        self._approximate = approximate
        self._labels = field_labels(field)
        self._given = self._labels.format_in(program.language) or ""

    def variable(self) -> FileColumn:
        kind, width = self._values.type, 0
        display: str | None
        if pa.types.is_date(kind):
            values, display = self._times("date")
        elif pa.types.is_timestamp(kind):
            values, display = self._times("timestamp")
        elif pa.types.is_time(kind):
            values, display = self._times("time")
        elif pa.types.is_floating(kind):
            values, display = self._floats()
        elif pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            values, display = self._exact_numbers()
        else:
            values, width, display = self._text()
        return FileColumn(self._name, values, self._labels, display, width)

    def _floats(self) -> tuple[pa.Array, str | None]:
        values, program = self._values, self._program
        if values.type != pa.float64():  # The 0.1 that it prints as, not 0.10000000149.
            values = values.cast(pa.string()).cast(pa.float64())
        self._inexact(pc.is_nan(values), "has no NaN", "write it as missing")
        values = pc.if_else(pc.is_nan(values), None, values)
        size = pc.abs(values)
        self._refuse(pc.greater_equal(size, program.largest), "has no number this large")
        tiny = pc.and_(pc.less(size, program.smallest), pc.greater(size, 0.0))
        self._refuse(tiny, "has no number this close to 0")
        # SAS and SPSS have only doubles, also for ids and codes, which are not to show as 1.00.
        is_whole = pc.all(pc.and_(pc.equal(pc.floor(size), size), pc.less(size, 2.0**53))).as_py()
        usual = program.fixed_format(_width(values, 0), 0) if is_whole else None
        return values, self._number_format() or usual

    def _exact_numbers(self) -> tuple[pa.Array, str]:
        values, scale = self._values, getattr(self._values.type, "scale", 0)
        if pa.types.is_decimal(values.type):
            values = as_text(values)  # Arrow's own cast to a double is not the nearest.
            if scale:
                too_many = pc.greater(significant_digits(values), 15)
                self._inexact(too_many, "keeps 15 digits", "round it")
        values = values.cast(pa.float64(), safe=False)
        self._refuse(pc.greater_equal(pc.abs(values), 2.0**53), "rounds numbers from 2^53 up")
        width = _width(values, scale)
        small = [*map(int, _ends(values)), *self._labels.values]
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
        if program.language == "stata":
            self._inexact(pc.not_equal(rest, 0), "keeps times to the millisecond", "drop the rest")
            return pc.subtract(whole.cast(pa.float64()), pc.less(rest, 0).cast(pa.int8())), display
        numbers = pc.add(whole.cast(pa.float64()), pc.divide(rest, float(scale.unit)))
        if pc.any(pc.not_equal(rest, 0)).as_py():
            rounded = pc.not_equal(scale.convert(type_name, numbers), values)
            self._inexact(rounded, "would round these microseconds", "round them")
        return numbers, display

    def _text(self) -> tuple[pa.Array, int, str | None]:
        text, program = as_text(self._values), self._program
        empty = pc.equal(text, "")
        self._inexact(empty, "cannot tell the empty string from NULL", "write it as missing")
        self._inexact(
            pc.ends_with(text, " "), "files are read without trailing spaces", "drop them"
        )
        text = pc.utf8_rtrim(text, " ")
        sizes = pc.binary_length(text)
        self._refuse(pc.greater(sizes, program.text_size), f"holds {program.text_size:,} bytes")
        self._refuse(pc.match_substring(text, "\0"), "ends a text at a NUL character")
        width = pc.max(sizes).as_py() or 1
        display = f"%-{min(width, 80)}s" if program.language == "stata" else None
        if re.match(program.text_mark, self._given):
            display = self._given
        return text.fill_null(""), width, display

    def _inexact(self, changed: pa.Array, reason: str, remedy: str) -> None:
        if not self._approximate:
            self._refuse(changed, reason, f"To {remedy}, set the option approximate.")

    def _refuse(self, wrong: pa.Array, reason: str, step: str = _OTHER_FORMAT) -> None:
        if (index := pc.index(wrong, True).as_py()) >= 0:
            raise LimitError(
                f"Row {index + 1}, column {self._name!r}: {self._program.title} {reason}. {step}"
            )


def _ends(numbers: pa.Array) -> list[float]:
    return [end or 0 for end in pc.min_max(numbers).as_py().values()]


def _width(numbers: pa.Array, decimals: int) -> int:
    return max(len(f"{end:.{decimals}f}") for end in _ends(numbers))
