"""Converts a source's rows to the table's columns, or raises an error that lists the bad cells."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.limits import MAX_CELL_BYTES
from tablewright.declarations.types import decimal_digits
from tablewright.engines.types import arrow_schema
from tablewright.errors import DataError, LimitError
from tablewright.formats.arrays import constant
from tablewright.formats.conversion import MAX_BAD_CELLS, convert, first_bad, preview, to_type
from tablewright.formats.inference import Profile
from tablewright.formats.matching import Matcher
from tablewright.formats.notation import BadValue, Notation
from tablewright.formats.objects import is_mixed
from tablewright.formats.source import Piece, Source

_STANDS_FOR_MISSING = re.compile(r"[.?–—-]+|#N/A|unk(nown)?|missing|none|n\.a\.", re.IGNORECASE)
_LARGE_EXPONENT = re.compile(rb"E\+[1-3]")
_SHORTENED = r"^-?[1-9][.,][0-9]{4,5}E\+(1[1-9]|[23][0-9])$"


class Conformer:
    """Converts one source to the columns in `types`.

    A file in plain notation is read once. Any other is profiled when a cell first fails to convert.
    """

    def __init__(
        self, source: Source, types: Mapping[str, str], matcher: Matcher, profile: Profile | None
    ) -> None:
        self._source, self._types, self._matcher, self._profile = source, types, matcher, profile
        if profile is None and source.delimiter == ";":
            self._profile = Profile(source, matcher)

    def batches(self) -> Iterator[pa.RecordBatch]:
        source, schema = self._source, arrow_schema(self._types)
        seen: set[str] = set()
        for piece in source.pieces():
            if not piece.batch.num_columns:
                continue
            names = piece.batch.schema.names
            positions = self._matcher.match(names, source.label, complete=not source.sparse)
            seen.update(positions)
            arrays = [
                self._column(piece, positions, field.name)
                if field.name in positions
                else self._left_out(field, piece.batch.num_rows)
                for field in schema
            ]
            if piece.batch.num_rows and arrays:
                yield pa.RecordBatch.from_arrays(arrays, schema=schema)
        if source.sparse:
            self._matcher.require(seen, source.label)

    def _left_out(self, field: pa.Field, count: int) -> pa.Array:
        value, type_name = self._matcher.optional.get(field.name), self._types[field.name]
        if value is None or not count:
            return pa.nulls(count, field.type)
        what = f"For the {type_name} column {field.name!r}, the value"
        one = to_type([value], type_name, what=what, private=self._matcher.private)
        return one.take(pa.repeat(constant("0", pa.int8()), count))

    def _column(self, piece: Piece, positions: Mapping[str, int], name: str) -> pa.Array:
        source, cells = self._source, piece.batch.column(positions[name])
        if self._types[name] == "text" and is_mixed(piece.batch.schema.field(positions[name])):
            raise DataError(
                f"{source.label}: column {name!r} holds values that are not text, or of several "
                "types. Convert them to one type, or declare the column's."
            )
        try:
            array = self._convert(name, cells)
        except BadValue:
            array = None
        if array is None:
            if self._profile or not source.file:
                raise self._bad_cells_error(piece, positions)
            self._profile = Profile(source, self._matcher)
            if any(map(self._profile.is_ambiguous, self._types)):
                # Cells that were already read are now ambiguous. Read again to report them.
                deque(self.batches(), 0)
            return self._column(piece, positions, name)
        _check_size(array, source, piece, name)
        if source.delimiter and name in self._matcher.known:
            _check_digits(cells, self._types[name], source, piece, name)
        return array

    def _convert(self, name: str, cells: pa.Array) -> pa.Array:
        notation = self._profile.notation(name) if self._profile else Notation.of(self._source.file)
        return convert(cells, self._types[name], notation)

    def _bad_cells_error(self, piece: Piece, positions: Mapping[str, int]) -> DataError:
        batch, label, private = piece.batch, self._source.label, self._matcher.private
        found = []
        for name, position in positions.items():
            bad = first_bad(batch.column(position), partial(self._convert, name))
            found += [(index, position, name, problem) for index, problem in bad]
            if len(found) > 10 * MAX_BAD_CELLS:
                break
        found = sorted(found)[:MAX_BAD_CELLS]
        lines = [
            f"  {piece.place(index)}, column {name!r} ({self._types[name]}): "
            f"{'the value' if private else preview(batch.column(position), index)} {problem}."
            for index, position, name, problem in found
        ]
        cells = [batch.column(position)[index] for index, position, *_ in found]
        if self._source.file and any(_STANDS_FOR_MISSING.fullmatch(str(cell)) for cell in cells):
            lines.append("If such a text stands for a missing value, name it in the option nulls.")
        rows = [batch.slice(index, 1) for index in sorted({index for index, *_ in found})]
        return DataError(
            f"{label}: some values do not fit their columns. The first:\n" + "\n".join(lines),
            rows=pa.Table.from_batches(rows, batch.schema),
        )


def _check_digits(cells: pa.Array, type_name: str, source: Source, piece: Piece, name: str) -> None:
    """Raise if Excel seems to have shortened a number, saving 123456789012 as 1.23457E+11."""
    exact = type_name == "text" or decimal_digits(type_name)
    if not exact or not source.file or source.file.verbatim:
        return
    if _LARGE_EXPONENT.search(cells.buffers()[2] or b""):
        shortened = pc.indices_nonzero(pc.match_substring_regex(cells, _SHORTENED))
        if len(shortened):
            raise DataError(
                f"{source.label}, {piece.place(shortened[0].as_py())}, column {name!r}: this looks "
                "like a long number that Excel cut to 6 digits when it saved the file. Export it "
                "again without Excel, or load the workbook. To keep it, set the option verbatim."
            )


def _check_size(array: pa.Array, source: Source, piece: Piece, name: str) -> None:
    if array.type in (pa.string(), pa.binary()) and array.nbytes > MAX_CELL_BYTES:
        lengths = pc.binary_length(array)
        if (longest := pc.max(lengths)).as_py() > MAX_CELL_BYTES:
            raise LimitError(
                f"{source.label}, {piece.place(pc.index(lengths, longest).as_py())}, column "
                f"{name!r}: a cell holds at most {MAX_CELL_BYTES // 2**20} MiB."
            )
