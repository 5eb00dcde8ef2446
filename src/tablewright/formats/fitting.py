"""A source's pieces as batches of the table's columns, or an error that points at the bad cells."""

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
from tablewright.formats.conversion import SHOWN, convert, first_unfit, show
from tablewright.formats.matching import Matcher
from tablewright.formats.notation import Notation, Unfit
from tablewright.formats.objects import is_mixed
from tablewright.formats.pieces import Piece, Source
from tablewright.formats.survey import Survey

_STANDS_FOR_MISSING = re.compile(r"[.?–—-]+|#N/A|unk(nown)?|missing|none|n\.a\.", re.IGNORECASE)
_LARGE_EXPONENT = re.compile(rb"E\+[1-3]")
_SHORTENED = r"^-?[1-9][.,][0-9]{4,5}E\+(1[1-9]|[23][0-9])$"


def fit(
    source: Source, types: Mapping[str, str], matcher: Matcher, survey: Survey | None
) -> Iterator[pa.RecordBatch]:
    """A file in plain notation is read once. Any other is surveyed when that shows."""
    schema = arrow_schema(types)
    if survey is None and source.delimiter == ";":
        survey = Survey(source, matcher)
    seen: set[str] = set()
    for piece in source.pieces():
        if not piece.batch.num_columns:
            continue
        positions = matcher.match(
            piece.batch.schema.names, source.label, complete=not source.sparse
        )
        seen.update(positions)
        arrays = []
        for field in schema:
            name = field.name
            if name not in positions:
                arrays.append(pa.nulls(piece.batch.num_rows, field.type))
                continue
            array = _attempt(source, piece, positions[name], name, types[name], survey)
            if array is None and survey is None and source.file:
                survey = Survey(source, matcher)
                if any(map(survey.is_ambiguous, types)):
                    # Cells that were read already are in doubt now. This finds and reports them.
                    deque(fit(source, types, matcher, survey), 0)
                array = _attempt(source, piece, positions[name], name, types[name], survey)
            if array is None:
                raise _bad_cells(source, piece, positions, types, survey, matcher.private)
            _check_size(array, source, piece, name)
            if source.delimiter and name in matcher.known:
                _check_digits(piece.batch.column(positions[name]), types[name], source, piece, name)
            arrays.append(array)
        if piece.batch.num_rows and arrays:
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)
    if source.sparse:
        matcher.require(seen, source.label)


def _notation(source: Source, survey: Survey | None, name: str) -> Notation:
    return survey.notation(name) if survey else Notation.of(source.file)


def _attempt(
    source: Source, piece: Piece, position: int, name: str, type_name: str, survey: Survey | None
) -> pa.Array | None:
    if type_name == "text" and is_mixed(piece.batch.schema.field(position)):
        raise DataError(
            f"{source.label}: column {name!r} holds values that are not text, or of several "
            "types. Convert them to one type, or declare the column's."
        )
    try:
        return convert(piece.batch.column(position), type_name, _notation(source, survey, name))
    except Unfit:
        return None


def _bad_cells(
    source: Source,
    piece: Piece,
    positions: Mapping[str, int],
    types: Mapping[str, str],
    survey: Survey | None,
    private: bool,
) -> DataError:
    found = []
    for name, position in positions.items():
        attempt = partial(convert, type_name=types[name], notation=_notation(source, survey, name))
        bad = first_unfit(piece.batch.column(position), attempt)
        found += [(index, position, name, problem) for index, problem in bad]
        if len(found) > 10 * SHOWN:
            break
    found = sorted(found)[:SHOWN]
    lines = [
        f"  {piece.place(index)}, column {name!r} ({types[name]}): "
        f"{'the value' if private else show(piece.batch.column(position), index)} {problem}."
        for index, position, name, problem in found
    ]
    cells = [piece.batch.column(position)[index] for index, position, *_ in found]
    if source.file and any(_STANDS_FOR_MISSING.fullmatch(str(cell)) for cell in cells):
        lines.append("If such a text stands for a missing value, name it in the option nulls.")
    rows = [piece.batch.slice(index, 1) for index in sorted({index for index, *_ in found})]
    return DataError(
        f"{source.label}: some values do not fit their columns. The first:\n" + "\n".join(lines),
        rows=pa.Table.from_batches(rows, piece.batch.schema),
    )


def _check_digits(cells: pa.Array, type_name: str, source: Source, piece: Piece, name: str) -> None:
    """Excel saves a number of 12 digits or more as it shows it: 123456789012 as 1.23457E+11."""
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
