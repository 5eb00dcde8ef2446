"""Reads JSON Lines files. Numbers stay text until their type is known, so no digit is lost."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.errors import DataError, LimitError
from tablewright.formats.arrays import map_distinct, texts
from tablewright.formats.cells import clean_text
from tablewright.formats.notation import BadValue
from tablewright.formats.objects import cell_field, from_objects
from tablewright.formats.source import Piece, Source, batch_of, place_by_number
from tablewright.formats.text_files import open_text, read_chunk

CHUNK = 2 * 2**20
MAX_DEPTH = 100


class _Number(str):
    """A number as it was written."""

    __slots__ = ()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("has a key twice")
    return members


DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_Number, parse_float=_Number, parse_constant=_Number
)


def json_lines_source(file: File) -> Source:
    return Source(str(file), lambda: _pieces(file), file, sparse=True)


def parse_lists(text: pa.Array) -> pa.Array:
    """Parse cells such as [1, 2] as lists of text."""

    def items(cell: str) -> list[str | None]:
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := DECODER.decode(cell), list):
                return [_as_text(item) for item in parsed]
        raise BadValue("is not a list such as [1, 2]")

    return map_distinct(text, items, lambda lists: from_objects("list", lists)[1])


@contextmanager
def json_limits(file: File) -> Iterator[None]:
    """Report what valid JSON can hold and a table cannot."""
    try:
        yield
    except RecursionError:
        raise LimitError(f"{file}: values nest over {MAX_DEPTH} deep.") from None
    except UnicodeEncodeError:
        raise DataError(f"{file}: a \\u escape is half of a character.") from None


def _pieces(file: File) -> Iterator[Piece]:
    first = 1
    with open_text(file) as stream, json_limits(file):
        while chunk := read_chunk(stream, file, CHUNK):
            lines = io.StringIO(chunk, newline="").readlines()
            numbers = [n for n, line in enumerate(lines, first) if line.strip() not in ("", "{}")]
            records = [_record(lines[number - first], number, file) for number in numbers]
            yield Piece(record_batch(records, file), place_by_number("line", numbers))
            first += len(lines)


def _record(line: str, number: int, file: File) -> dict[str, Any]:
    try:
        if isinstance(record := DECODER.decode(line), dict):
            return record
        problem = "is not an object"
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON ({error.msg} at character {error.colno})"
    except ValueError as error:
        problem = str(error)
    if line.lstrip().startswith("["):
        raise DataError(
            f'{file}, line {number} starts a JSON array. Set the option format to "json".'
        )
    raise DataError(
        f"{file}, line {number} {problem}. JSON Lines has one {{...}} object on each line, "
        "with no commas between them and no comments."
    )


def record_batch(records: Sequence[dict[str, Any]], file: File) -> pa.RecordBatch:
    names = dict.fromkeys(name for record in records for name in record)
    if len(names) > MAX_COLUMNS:
        raise LimitError(f"{file}: the objects have more than {MAX_COLUMNS:,} different keys.")
    columns = []
    for name in names:
        values = [record.get(name) for record in records]
        kinds = set(map(type, values)) - {type(None)}
        text = texts(values if kinds <= {str, _Number} else [_as_text(value) for value in values])
        role = "quoted" if kinds == {str} else "numbers" if kinds == {_Number} else "written"
        columns.append((cell_field(name, role), clean_text(text, file)))
    return batch_of(columns)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _json(value, 0)


def _json(value: Any, depth: int) -> str:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        pairs = (f"{_json(key, depth)}:{_json(item, depth + 1)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_json(item, depth + 1) for item in value) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
