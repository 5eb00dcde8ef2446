"""Writes CSV, TSV, JSON Lines and JSON, in UTF-8, and finds out whether they need a signature."""

import json
from collections import deque
from collections.abc import Sequence
from math import isclose
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import file
from tablewright.engines.temporary import TemporaryFolder
from tablewright.errors import Error
from tablewright.formats import signature
from tablewright.formats.arrays import any_match, any_true, constant, texts
from tablewright.formats.delimited import delimited_source
from tablewright.formats.to_text import as_json, as_text, is_number

_SAMPLE_ROWS = 100  # The reader judges a file's layout by at most so many rows at each end.


class JsonWriter:
    """Writes one object a line: as JSON Lines, or in an array."""

    def __init__(self, stream: IO[bytes], *, array: bool) -> None:
        self._stream, self._array = stream, array
        self._is_first, self._decomposed = True, False
        self.start = b"[" if array else b""
        self.signed_start = signature.JSON_START + self.start
        self.signed_without_line_end = False
        stream.write(self.start)

    def write(self, batch: pa.RecordBatch) -> None:
        parts = []
        for position, (name, column) in enumerate(zip(batch.schema.names, batch, strict=True)):
            key = ("," if position else "{") + json.dumps(name, ensure_ascii=False) + ":"
            parts += [texts([key])[0], as_json(column)]
            if not self._decomposed and not _is_plain(column.type):
                self._decomposed = signature.is_decomposed(parts[-1])
        if self._array:
            lines = _joined([constant(",\n"), *parts, constant("}")])
            self._stream.write(lines[1:] if self._is_first else lines)
        else:
            self._stream.write(_joined([*parts, constant("}\n")]))
        self._is_first = False

    def finish(self) -> bool:
        """End the file, and return whether it needs a signature."""
        if self._array:
            self._stream.write(b"\n]\n")
        elif self._is_first:
            self._stream.write(b"\n")  # Zero bytes are what a failed export leaves.
        return self._decomposed


class CsvWriter:
    """Writes CSV or TSV. Without escapes it is never signed, as loading would then undo some."""

    def __init__(self, stream: IO[bytes], schema: pa.Schema, format: str, escape: bool) -> None:
        self._stream, self._schema, self._format, self._escape = stream, schema, format, escape
        self._delimiter = "\t" if format == "tsv" else ","
        names = signature.escaped(texts(schema.names)).to_pylist() if escape else schema.names
        self.start = signature.header_line(names, self._delimiter, signed=False).encode()
        self.signed_start = signature.header_line(names, self._delimiter, signed=True).encode()
        self.signed_without_line_end = self._signs_at_end = signature.signs_at_end(names)
        self._misread = names != schema.names or signature.is_misread(texts(names))
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=_SAMPLE_ROWS)
        self._sums = dict.fromkeys(range(len(schema)), 0.0)
        self._has_total = False
        stream.write(self.start + b"\n")

    def write(self, batch: pa.RecordBatch) -> None:
        cells = [self._cells(column).fill_null(constant("")) for column in batch.columns]
        lines = pc.binary_join_element_wise(*cells, constant(self._delimiter))
        self._stream.write(_joined([lines, constant("\n")]))
        self.signed_without_line_end = self._signs_at_end and lines[-1].as_py() != ""
        if self._escape and not self._misread:
            self._observe(batch, lines)

    def finish(self) -> bool:
        """Return whether the file needs a signature."""
        return self._escape and (self._misread or self._has_total or self._layout_misleads())

    def _cells(self, values: pa.Array) -> pa.Array:
        text = as_text(values)
        if _is_plain(values.type) or not any_match(text, signature.NOT_PLAIN):
            return text
        safe = signature.escaped(text) if self._escape else text
        self._misread = self._misread or safe != text or signature.is_misread(text)
        if len(self._schema) > 1:  # Each of a cell's lines may look like a row.
            self._misread = self._misread or any_match(text, r"[\r\n]")
        return signature.cells(safe)

    def _observe(self, batch: pa.RecordBatch, lines: pa.Array) -> None:
        """Keep the rows at both ends, and look between them for what the reader would drop."""
        room = _SAMPLE_ROWS - len(self._head)
        self._head += lines[:room].to_pylist()
        self._tail.extend(lines[room:][-_SAMPLE_ROWS:].to_pylist())
        if batch.num_columns == 1:
            return
        dropped = texts([self.start.decode(), self._delimiter * (batch.num_columns - 1)])
        self._misread = any_true(pc.is_in(lines, value_set=dropped))
        self._has_total = False
        for position, column in enumerate(batch.columns):
            if is_number(column.type):
                numbers = column.cast(pa.float64(), safe=False)
                self._sums[position] += pc.sum(numbers).as_py() or 0
                last = numbers[-1].as_py()
                if last and len(self._tail) == _SAMPLE_ROWS:
                    self._has_total |= isclose(2 * last, self._sums[position], rel_tol=0.01)

    def _layout_misleads(self) -> bool:
        """Return whether the reader takes a row at either end for a title, units or a note."""
        lines = [*self._head, *self._tail]
        declared = {field.name: _rough_type(field.type) for field in self._schema}
        with TemporaryFolder() as folder:
            path = folder / f"sample.{self._format}"
            path.write_bytes("\n".join([self.start.decode(), *lines, ""]).encode())
            try:
                for known in (declared, {}):
                    read = [piece.batch for piece in delimited_source(file(path), known).pieces()]
                    if read[0].schema.names != self._schema.names or sum(map(len, read)) != len(
                        lines
                    ):
                        return True
            except Error:
                return True
        return False


def _rough_type(kind: pa.DataType) -> str:
    is_date = pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    return "double" if is_number(kind) else "date" if is_date else "text"


def _is_plain(kind: pa.DataType) -> bool:
    return is_number(kind) or pa.types.is_temporal(kind) or pa.types.is_boolean(kind)


def _joined(parts: Sequence[pa.Array | pa.Scalar]) -> pa.Buffer:
    lines = pc.binary_join_element_wise(*parts, constant(""))
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
