"""Reads SAS datasets (sas7bdat and xpt) into Arrow, in bounded memory and linear time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.engines.types import arrow_schema
from tablewright.errors import DataError
from tablewright.formats.sas import cells as sas_cells
from tablewright.formats.sas.pages import DamagedFile
from tablewright.formats.sas.times import exact_type, format_name, temporal_kind, to_temporal

SPECIAL_MISSING = pa.schema({"row": pa.int64(), "variable": pa.string(), "code": pa.string()})


@dataclass(frozen=True)
class SasColumn:
    name: str
    type: str
    label: str | None = None
    format: str | None = None


class SasFile:
    """A dataset's columns and row count, and its rows on demand.

    Blank text is SAS's missing text, and becomes NULL like every missing number.
    """

    def __init__(self, path: str | PathLike[str], encoding: str | None = None) -> None:
        self.path, self._encoding = Path(path), encoding
        with self._open() as source:
            found = source.metadata
            self.rows: int = source.rows
            columns = [
                SasColumn(
                    name,
                    "text" if found.readstat_variable_types[name] == "string" else "double",
                    found.column_names_to_labels[name],
                    found.original_variable_types[name],
                )
                for name in found.column_names
            ]
            self._kinds = {
                column.name: kind
                for column in columns
                if column.type == "double" and (kind := temporal_kind(column.format))
            }
            types = self._temporal_types(source)
        self.columns = [replace(c, type=types.get(c.name, c.type)) for c in columns]
        self.schema = arrow_schema({column.name: column.type for column in self.columns})

    def read(self) -> Iterator[tuple[pa.RecordBatch, pa.Table]]:
        """Yield each batch with its special missing values: row (from 0), variable, code (`.A`)."""
        first_row = 0
        with self._open() as source:
            for piece in source.read(self.schema.names):
                arrays, special = [], [SPECIAL_MISSING.empty_table()]
                for column, cells in zip(self.columns, piece, strict=True):
                    arrays.append(self._typed(column, cells.values))
                    if cells.special is not None:
                        special.append(_special_missing(column.name, cells.special, first_row))
                batch = pa.record_batch(arrays, schema=self.schema)
                first_row += batch.num_rows
                yield batch, pa.concat_tables(special)

    def value_labels(self, catalog: str | PathLike[str]) -> dict[str, dict[object, str]]:
        """Return the value labels of each column whose format is in a sas7bcat file."""
        with _reading(Path(catalog)) as file:
            found = sas_cells.catalog_labels(file, self._encoding)
        labels = {format_name(name): values for name, values in found.items()}
        formats = {column.name: format_name(column.format) for column in self.columns}
        return {column: labels[name] for column, name in formats.items() if name in labels}

    def _temporal_types(self, source: sas_cells.Sas7bdat | sas_cells.Xport) -> dict[str, str]:
        """Choose date and time types from the whole file, so that no later value misfits."""
        types = dict(self._kinds)
        for piece in source.read(list(types)) if types else ():
            for (name, kind), cells in zip(self._kinds.items(), piece, strict=True):
                if types[name] != "double" and (needed := exact_type(kind, cells.values)) != kind:
                    types[name] = needed
        return types

    def _typed(self, column: SasColumn, values: pa.Array) -> pa.Array:
        if column.type == "text":
            return pc.if_else(pc.equal(values, ""), None, values)
        if column.type == "double":
            return values
        return to_temporal(values, self._kinds[column.name], column.type)

    @contextmanager
    def _open(self) -> Iterator[sas_cells.Sas7bdat | sas_cells.Xport]:
        reader = sas_cells.Xport if self.path.suffix.lower() == ".xpt" else sas_cells.Sas7bdat
        with _reading(self.path) as file:
            yield reader(file, self._encoding)


def read_sas(path: str | PathLike[str], encoding: str | None = None) -> pa.RecordBatchReader:
    """Stream a sas7bdat or xpt file. `encoding` overrides the one in its header."""
    file = SasFile(path, encoding)
    return pa.RecordBatchReader.from_batches(file.schema, (batch for batch, _ in file.read()))


def _special_missing(name: str, letters: pa.Array, first_row: int) -> pa.Table:
    rows = pc.add(pc.indices_nonzero(letters.is_valid()).cast(pa.int64()), first_row)
    codes = pc.binary_join_element_wise(".", letters.drop_null(), "")
    return pa.table([rows, pa.repeat(name, len(rows)), codes], schema=SPECIAL_MISSING)


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    """Open a file, and turn failures into errors that do not quote its bytes."""
    bad_text = 'its text is not in the expected encoding. Pass the right one, as encoding="cp1252"'
    try:
        with path.open("rb") as file:
            yield file
        return
    except OSError as error:
        cause = error.strerror or "it could not be opened"
    except (DamagedFile, sas_cells.WrongEncoding) as error:
        cause = str(error)
    except UnicodeError:
        cause = bad_text
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        cause = str(error)
    except sas_cells.LIBRARY_ERRORS as error:
        is_text = "encoding" in str(error) or "character set" in str(error)
        cause = bad_text if is_text else f"it is damaged or not supported ({error})"
    raise DataError(f"{path.name} cannot be read: {cause}.")
