"""Gives a dataset as a source of rows, with its labels and its special missing values."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import File
from tablewright.declarations.labels import Labels, missing_column
from tablewright.declarations.names import fold
from tablewright.errors import DataError, DefinitionError
from tablewright.formats.datasets.cells import Cells
from tablewright.formats.datasets.reader import Dataset, Variable
from tablewright.formats.labels import with_labels
from tablewright.formats.matching import Matcher
from tablewright.formats.source import Source, batch_of, no_rows, numbered


def dataset_source(file: File, matcher: Matcher) -> Source:
    if file.special_missing == "value" and file.format != "spss":
        raise DefinitionError(
            f'{file}: special_missing="value" is for SPSS. In this format, they are not numbers.'
        )
    dataset = Dataset(file, matcher.type_of)
    if file.catalog:
        dataset.value_labels(file.catalog)
    elif dataset.language == "sas":
        _use_catalog_beside(dataset, Path(file.label))
    batches = _DatasetBatches(dataset, file, matcher)
    # Decoding is slow, so `once` has the pieces saved if they are needed twice.
    return Source(
        str(file), lambda: numbered(batches.read()), file, once=True, sparse=matcher.extra == "add"
    )


def _use_catalog_beside(dataset: Dataset, path: Path) -> None:
    """Take value labels from the catalog with the dataset's name, or else from SAS's default."""
    candidates = [path.with_name(f"{name}.sas7bcat") for name in (path.stem, "formats")]
    if path.is_file() and (catalog := next(filter(Path.is_file, candidates), None)):
        try:
            dataset.value_labels(catalog)
        except DataError as error:  # Nobody asked for it, so it does not stop the load.
            logging.getLogger("tablewright").warning("%s %s gets no value labels.", error, path)


class _DatasetBatches:
    """A special missing value is NULL, and its code goes into a text column, NAME_missing."""

    def __init__(self, dataset: Dataset, file: File, matcher: Matcher) -> None:
        self._dataset, self._file, self._matcher = dataset, file, matcher
        self._schema = dataset.schema
        self._columns = [column for column in dataset.columns if matcher.reads(column.name)]
        self._fields = {field.name: field for field in self._schema}
        self._taken = {fold(name) for name in self._fields}

    def read(self) -> Iterator[pa.RecordBatch]:
        declared = [self._code_field(column) for column in self._columns if self._has_codes(column)]
        yield no_rows(pa.schema([*self._schema, *declared]))
        first_row = 1
        for piece in self._dataset.cells({column.name for column in self._columns}):
            arrays = [(self._fields[name], cells.values) for name, cells in piece.items()]
            for column in self._columns:
                if (codes := self._codes(column, piece, first_row)) is not None:
                    arrays.append((self._code_field(column), codes))
            batch = batch_of(arrays)
            first_row += batch.num_rows
            yield batch

    def _has_codes(self, column: Variable) -> bool:
        """Return whether the table has a column for the codes, which the file itself lacks."""
        name = missing_column(column.name)
        return self._matcher.type_of(name) == "text" and fold(name) not in self._taken

    def _codes(self, column: Variable, piece: dict[str, Cells], first_row: int) -> pa.Array | None:
        cells = piece[column.name]
        codes = None if self._file.special_missing else cells.special
        if self._has_codes(column):
            return pa.nulls(len(cells.values), pa.string()) if codes is None else codes
        name = missing_column(column.name)
        if codes is None or (self._matcher.extra == "add" and fold(name) not in self._taken):
            return codes
        if self._repeats(piece, name, codes):
            return None
        row = first_row + pc.index(codes.is_valid(), True).as_py()
        keep = f'add the text column {name!r} to the table, or set extra to "add"'
        if fold(name) in self._taken:
            keep = f"rename the file's own column {name!r}"
        raise DataError(
            f"{self._file}, row {row}, column {column.name!r} has a special missing value. "
            f"To keep such codes, {keep}. To load them as plain NULL, set the option "
            'special_missing to "null"'
            + ('; as ordinary values, to "value".' if self._file.format == "spss" else ".")
        )

    def _repeats(self, piece: dict[str, Cells], name: str, codes: pa.Array) -> bool:
        """Return whether the file's own column has these codes, as in a file that we exported."""
        own = next((cells.values for key, cells in piece.items() if fold(key) == fold(name)), None)
        if own is None or own.type != pa.string():
            return False
        given = own.filter(codes.is_valid())
        return bool(pc.ascii_lower(given) == pc.ascii_lower(codes.drop_null()))

    def _code_field(self, column: Variable) -> pa.Field:
        labels = Labels(f"Why {column.name} is missing", self._dataset.missing_labels(column))
        return with_labels(pa.field(missing_column(column.name), pa.string()), labels)
