"""Reads a SAS, Stata or SPSS dataset into Arrow, in bounded memory and linear time."""

import struct
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import File
from tablewright.declarations.labels import Code, Labels, file_labels
from tablewright.errors import DataError
from tablewright.formats.datasets.cells import Cells, Decoder, UnreadableFile, pyreadstat
from tablewright.formats.datasets.sas import Sas7bdat, Xport, catalog_labels
from tablewright.formats.datasets.spss import Sav
from tablewright.formats.datasets.stata import Dta
from tablewright.formats.datasets.times import Scale, format_name, time_scale
from tablewright.formats.labels import with_labels

SPECIAL_MISSING = pa.schema({"row": pa.int64(), "variable": pa.string(), "code": pa.string()})

_DECODERS: dict[str, type[Decoder]] = {"sas": Sas7bdat, "xpt": Xport, "stata": Dta, "spss": Sav}
# Stata narrows and widens its integers as their values allow, so all three are one type here.
_TYPES = {"string": "text", "double": "double", "float": "real"}
_ARROW = {"text": pa.string(), "double": pa.float64(), "real": pa.float32(), "integer": pa.int32()}


@dataclass(frozen=True)
class Variable:
    """A dataset's column."""

    name: str
    type: str
    label: str | None = None
    format: str | None = None


class Dataset:
    """A dataset's columns and row count, and its rows on demand.

    Blank text is these programs' missing text, and becomes NULL like every missing number.
    """

    def __init__(self, file: File, declared: Callable[[str], str | None] = lambda _: None) -> None:
        """`declared` gives the type that a column is to have in the table, if it is known."""
        self._file, self._declared = file, declared
        with self._open() as decoder:
            found = decoder.metadata
            self.rows, self.language = decoder.rows, decoder.language
            self.columns = [
                Variable(
                    name,
                    _TYPES.get(found.readstat_variable_types[name], "integer"),
                    found.column_names_to_labels[name],
                    found.original_variable_types[name],
                )
                for name in found.column_names
            ]
            if not self.columns or not all(found.column_names):
                raise UnreadableFile("it has no columns, or one without a name")
            self._value_labels = found.variable_value_labels
            self._missing_ranges = found.missing_ranges
            self._scales: dict[str, Scale] = {}
            self._choose_time_types(decoder)

    @property
    def schema(self) -> pa.Schema:
        empty = pa.nulls(0, pa.float64())
        return pa.schema(
            with_labels(pa.field(c.name, self._typed(c, empty).type), self.labels(c))
            for c in self.columns
        )

    def labels(self, column: Variable) -> Labels:
        values = self._value_labels.get(column.name)
        is_text = column.type == "text"
        return file_labels(self.language, column.label, values, column.format, text=is_text)

    def missing_labels(self, column: Variable) -> dict[Code, str]:
        """Return the labels of a column's special missing values, by their codes as text."""
        labels, ranges = self.labels(column), self._missing_ranges.get(column.name, ())
        spelled = str.upper if self.language == "sas" else str.lower
        found: dict[Code, str] = {spelled(mark): text for mark, text in labels.special.items()}
        for code, text in labels.values.items():
            if any(each["lo"] <= code <= each["hi"] for each in ranges):
                found[str(code)] = text
        return found

    def value_labels(self, catalog: str | PathLike[str]) -> dict[str, dict[object, str]]:
        """Take the value labels of the columns' formats from a sas7bcat file, and return them."""
        with _reading(Path(catalog), str(catalog)) as file:
            found = catalog_labels(file, self._file.encoding)
        labels = {format_name(name): values for name, values in found.items()}
        formats = {column.name: format_name(column.format) for column in self.columns}
        self._value_labels = {c: labels[name] for c, name in formats.items() if name in labels}
        return dict(self._value_labels)

    def cells(self, names: Collection[str]) -> Iterator[dict[str, Cells]]:
        """Yield pieces of these columns, each in its own type."""
        columns = [column for column in self.columns if column.name in names]
        with self._open() as decoder:
            for piece in decoder.read([column.name for column in columns]):
                if self._file.encoding is None:
                    _refuse_mislabelled_utf8(piece, decoder.metadata.file_encoding)
                yield {
                    column.name: replace(cells, values=self._typed(column, cells.values))
                    for column, cells in zip(columns, piece, strict=True)
                }

    def read(self) -> Iterator[tuple[pa.RecordBatch, pa.Table]]:
        """Yield each batch with its special missing values: row (from 0), variable, code (`.A`)."""
        first_row, schema = 0, self.schema
        for piece in self.cells(set(schema.names)):
            special = [SPECIAL_MISSING.empty_table()] + [
                _special_missing(name, cells.special, first_row)
                for name, cells in piece.items()
                if cells.special is not None
            ]
            batch = pa.record_batch([cells.values for cells in piece.values()], schema=schema)
            first_row += batch.num_rows
            yield batch, pa.concat_tables(special)

    def _choose_time_types(self, decoder: Decoder) -> None:
        """Choose date and time types from the whole file, so that no later value misfits."""
        scales = {
            column.name: scale
            for column in self.columns
            if column.type != "text" and (scale := time_scale(self.language, column.format or ""))
        }
        for name, scale in scales.items():
            if "time" in scale.types and self._declared(name) == "interval":
                scales[name] = replace(scale, types=("interval",))
        for piece in decoder.read(list(scales)) if scales else ():
            for (name, scale), cells in zip(scales.items(), piece, strict=True):
                types = tuple(each for each in scale.types if scale.holds(each, cells.values))
                scales[name] = replace(scale, types=types)
        self._scales = {name: scale for name, scale in scales.items() if scale.types}
        self.columns = [
            replace(column, type=scale.types[0], format=scale.format)
            if (scale := self._scales.get(column.name))
            else column
            for column in self.columns
        ]

    def _typed(self, column: Variable, values: pa.Array) -> pa.Array:
        if scale := self._scales.get(column.name):
            return scale.convert(column.type, values)
        values = values.cast(_ARROW[column.type])
        return pc.if_else(pc.equal(values, ""), None, values) if column.type == "text" else values

    @contextmanager
    def _open(self) -> Iterator[Decoder]:
        with _reading(self._file.path, str(self._file)) as file:
            decoder = _DECODERS[self._file.format](file, self._file.encoding)
            if self._file.special_missing == "value":
                decoder.metadata.missing_ranges = {}
            yield decoder


def _special_missing(name: str, codes: pa.Array, first_row: int) -> pa.Table:
    rows = pc.add(pc.indices_nonzero(codes.is_valid()).cast(pa.int64()), first_row)
    return pa.table([rows, pa.repeat(name, len(rows)), codes.drop_null()], schema=SPECIAL_MISSING)


def _refuse_mislabelled_utf8(piece: Sequence[Cells], stated: str | None) -> None:
    """Raise if the header says Latin-1 or the like, but the text is UTF-8 and would be garbled."""
    if not stated or not stated.upper().startswith(("ISO-8859", "WINDOWS-125")):
        return
    texts = [cells.values for cells in piece if cells.values.type == pa.string()]
    accented = [text.filter(pc.invert(pc.string_is_ascii(text))) for text in texts]
    joined = " ".join(pa.chunked_array(accented, pa.string()).unique().to_pylist())
    try:
        is_utf8 = bool(joined.encode(stated).decode("utf-8"))
    except UnicodeError:
        return
    if is_utf8:
        raise UnreadableFile(
            f"its header gives the encoding {stated}, but its text looks like UTF-8. "
            f'Pass encoding="utf-8", or encoding="{stated}" if the header is right'
        )


@contextmanager
def _reading(path: Path, label: str) -> Iterator[BinaryIO]:
    """Open a file, and turn failures into errors that do not quote its bytes."""
    bad_text = 'its text is not in the expected encoding. Pass the right one, as encoding="cp1252"'
    try:
        with path.open("rb") as file:
            yield file
        return
    except OSError as error:
        cause = error.strerror or "it could not be opened"
    except UnreadableFile as error:
        cause = str(error)
    except UnicodeError:
        cause = bad_text
    except (struct.error, zlib.error):
        cause = "it is damaged or cut short"
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        cause = str(error)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        is_text = "encoding" in str(error) or "character set" in str(error)
        cause = bad_text if is_text else f"it is damaged, cut short or not supported ({error})"
    raise DataError(f"{label} cannot be read: {cause}.")
