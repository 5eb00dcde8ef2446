"""Converts a source's rows to the table's columns, or raises an error that lists the bad cells."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import WORKBOOKS
from tablewright.declarations.limits import MAX_CELL_BYTES
from tablewright.declarations.names import fold, suggestion
from tablewright.declarations.types import DATES, decimal_digits
from tablewright.engines.types import arrow_schema
from tablewright.errors import DataError, LimitError, SchemaError
from tablewright.formats.arrays import constant
from tablewright.formats.cells import as_cells
from tablewright.formats.conversion import (
    MAX_BAD_CELLS,
    convert,
    first_bad,
    preview,
    to_type,
    without_nulls,
)
from tablewright.formats.date_formats import format_regex
from tablewright.formats.inference import Profile, matched_pieces
from tablewright.formats.matching import Matcher
from tablewright.formats.notation import BadValue, Notation, own_date_formats
from tablewright.formats.objects import cell_role, is_mixed
from tablewright.formats.source import Piece, Source
from tablewright.formats.text_arrays import text_bytes
from tablewright.formats.threads import in_threads

_Matched = tuple[Piece, Mapping[str, int]]
_Notations = Mapping[str, Notation]

_STANDS_FOR_MISSING = re.compile(r"[.?–—-]+|#N/A|unk(nown)?|missing|none|n\.a\.", re.IGNORECASE)
_SHORTENED = r"^-?[1-9][.,][0-9]{4,5}E\+(1[1-9]|[23][0-9])$"


class Conformer:
    """Converts one source to the columns in `types`.

    A file in plain notation is read once. When a cell fails to convert, the file is profiled from
    its start, as far as it takes to settle that cell's notation.
    """

    def __init__(
        self, source: Source, types: Mapping[str, str], matcher: Matcher, profile: Profile | None
    ) -> None:
        self._source, self._types, self._matcher = source, types, matcher
        self._schema = arrow_schema(types)
        self._profile = profile or Profile(source, matcher, lazy=True)
        self._given = {name: Notation.of(source.file, name) for name in types}
        self._notations = self._known_notations()

    def batches(self) -> Iterator[pa.RecordBatch]:
        source, seen, written = self._source, set[str](), set[str]()
        self._check_date_formats()
        matched = matched_pieces(source, self._matcher)
        # A frame needs little conversion, and its iterator should not be read ahead.
        tried = in_threads(self._try, matched) if source.file else (self._try(m) for m in matched)
        with closing(self._profile), closing(tried):
            for number, ((piece, positions), notations, arrays) in enumerate(tried, 1):
                if number == 1 and not source.sparse:
                    _require_formatted(source, piece.batch.schema.names)
                seen.update(positions)
                written.update(piece.batch.schema.names)
                if arrays is None or notations is not self._notations:
                    arrays = self._settle((piece, positions), number)
                if piece.batch.num_rows and arrays:
                    yield pa.RecordBatch.from_arrays(arrays, schema=self._schema)
        if source.sparse and written:  # JSON without objects is no rows of whatever columns.
            self._matcher.require(seen, source.label)
            _require_formatted(source, written)

    def _known_notations(self) -> _Notations:
        if self._source.file is None:
            return self._given
        return {name: self._profile.notation(name) for name in self._types}

    def _try(self, matched: _Matched) -> tuple[_Matched, _Notations, list[pa.Array] | None]:
        """Convert a piece by the notations known so far. No arrays if a cell does not fit."""
        (piece, positions), notations = matched, self._notations
        try:
            arrays = [
                self._column(piece, positions[field.name], field.name, notations)
                if field.name in positions
                else self._left_out(field, piece.batch.num_rows)
                for field in self._schema
            ]
        except BadValue:
            return matched, notations, None
        return matched, notations, arrays

    def _settle(self, matched: _Matched, number: int) -> list[pa.Array]:
        """Profile the file until this piece, the `number`th, converts. Raise if it never does."""
        profile, (piece, _) = self._profile, matched
        _, _, arrays = self._try(matched)
        can_learn = self._source.file and any(map(cell_role, piece.batch.schema))
        while arrays is None and can_learn and not profile.complete:
            profile.advance()
            in_doubt = any(map(profile.is_in_doubt, self._types))
            if not profile.complete and (profile.pieces_read < number or in_doubt):
                continue
            if (notations := self._known_notations()) != self._notations:
                self._notations = notations
                _, _, arrays = self._try(matched)
            if in_doubt:
                # Cells that were already converted may be refused now. Read again to report them.
                deque(self.batches(), 0)
        if arrays is None:
            raise self._bad_cells_error(*matched)
        return arrays

    def _check_date_formats(self) -> None:
        for name, notation in self._given.items():
            if notation.date_format:
                format_regex(notation.date_format, notation.century)
                declared = self._matcher.known.get(name, "date")
                if declared not in DATES and own_date_formats(self._source.file):
                    raise SchemaError(
                        f"{self._source.label}: the option date_format names the column {name!r}, "
                        f"which is {declared}. Leave it out, or change the column's type."
                    )

    def _left_out(self, field: pa.Field, count: int) -> pa.Array:
        value, type_name = self._matcher.optional.get(field.name), self._types[field.name]
        if value is None or not count:
            return pa.nulls(count, field.type)
        what = f"For the {type_name} column {field.name!r}, the value"
        one = to_type([value], type_name, what=what, private=self._matcher.private)
        return one.take(pa.repeat(constant("0", pa.int8()), count))

    def _column(self, piece: Piece, position: int, name: str, notations: _Notations) -> pa.Array:
        source, field, cells = self._source, piece.batch.field(position), piece.batch[position]
        if self._types[name] == "text" and is_mixed(field):
            raise DataError(
                f"{source.label}: column {name!r} holds values that are not text, or of several "
                "types. Convert them to one type, or declare the column's."
            )
        array = self._convert(name, field, notations, cells)
        _check_size(array, source, piece, name)
        if source.delimiter and name in self._matcher.known:
            _check_digits(cells, self._types[name], source, piece, name)
        return array

    def _convert(self, name: str, field: pa.Field, known: _Notations, cells: pa.Array) -> pa.Array:
        role, type_name = cell_role(field), self._types[name]
        notation = known[name] if role else self._given[name]
        if role == "numbers":
            notation = replace(notation, decimal=".", grouped=True)
        nulls = self._source.file.nulls if self._source.file else ()
        if nulls and not role:
            cells = without_nulls(cells, nulls, notation)
        if type_name == "text" and self._source.file and self._source.file.format in WORKBOOKS:
            cells = as_cells(cells)  # Another of the files has text in this column.
        array = convert(cells, type_name, notation)
        # The reader has left out the cells that are spelled just so, but not -99.0 for -99.
        return without_nulls(array, nulls, notation) if nulls and type_name != "text" else array

    def _bad_cells_error(self, piece: Piece, positions: Mapping[str, int]) -> DataError:
        batch, label, private = piece.batch, self._source.label, self._matcher.private
        found = []
        for name, position in positions.items():
            attempt = partial(self._convert, name, batch.field(position), self._notations)
            bad = first_bad(batch.column(position), attempt)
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


def _require_formatted(source: Source, written: Collection[str]) -> None:
    """Raise if the option `date_format` names a column that the file does not have."""
    for name in own_date_formats(source.file):
        if fold(name.strip()) not in {fold(each.strip()) for each in written}:
            raise SchemaError(
                f"{source.label}: the option date_format names the column {name!r}, which is not "
                f"in the file.{suggestion(name, written)}"
            )


def _check_digits(cells: pa.Array, type_name: str, source: Source, piece: Piece, name: str) -> None:
    """Raise if Excel seems to have shortened a number, saving 123456789012 as 1.23457E+11."""
    exact = type_name == "text" or decimal_digits(type_name)
    if not exact or not source.file or source.file.verbatim:
        return
    if b"+" in (data := text_bytes(cells)) and b"E+" in data:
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
