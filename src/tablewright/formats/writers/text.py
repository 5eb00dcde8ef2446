"""Writes CSV, TSV, JSON Lines and JSON, in UTF-8."""

import json
from collections.abc import Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.formats import signature
from tablewright.formats.arrays import any_match, constant, texts
from tablewright.formats.source import numbered
from tablewright.formats.to_text import as_json, as_text, is_number


class TextWriter:
    """Writes rows, and notes in `needs_signature` whether the usual reading would change any."""

    def __init__(self, names: Sequence[str], format: str, escape_formulas: bool = True) -> None:
        self._format, self._escape = format, escape_formulas
        self._delimiter = "\t" if format == "tsv" else ","
        self._names = texts(names)
        self._changed = False

    @property
    def needs_signature(self) -> bool:
        # A signed CSV file loses its escapes on loading, so one without them stays unsigned.
        return self._changed and (self._escape or self._format.startswith("json"))

    def start(self, *, signed: bool) -> bytes:
        """Return what comes before the rows."""
        if self._format.startswith("json"):
            return (signature.JSON_START if signed else b"") + b"[" * (self._format == "json")
        names = signature.escaped(self._names) if self._escape else self._names
        self._changed |= names != self._names
        return signature.header_line(names.to_pylist(), self._delimiter, signed=signed).encode()

    def write(self, batches: pa.RecordBatchReader, stream: IO[bytes]) -> int:
        """Write the whole file, unsigned, and return the number of rows."""
        stream.write(self.start(signed=False))
        count = 0
        for batch in (piece.batch for piece in numbered(iter(batches)) if piece.batch.num_rows):
            if self._format == "json":
                stream.write(_joined([constant(",\n"), *self._members(batch)])[0 if count else 1 :])
            elif self._format == "jsonl":
                stream.write(_joined([*self._members(batch), constant("\n")]))
            else:
                cells = [self._cells(column).fill_null(constant("")) for column in batch.columns]
                lines = pc.binary_join_element_wise(*cells, constant(self._delimiter))
                stream.write(_joined([lines, constant("\n")]))
            count += batch.num_rows
        if self._format == "json":
            stream.write(b"\n]\n")
        return count

    def _cells(self, values: pa.Array) -> pa.Array:
        text = as_text(values)
        if _is_plain(values.type) or not any_match(text, signature.NOT_PLAIN):
            return text
        self._changed = self._changed or signature.is_misread(text)
        safe = signature.escaped(text) if self._escape else text
        self._changed |= safe != text
        return signature.cells(safe)

    def _members(self, batch: pa.RecordBatch) -> list[pa.Array | pa.Scalar]:
        parts = []
        for position, (name, column) in enumerate(zip(batch.schema.names, batch, strict=True)):
            key = ("," if position else "{") + json.dumps(name, ensure_ascii=False) + ":"
            parts += [texts([key])[0], as_json(column)]
            if not _is_plain(column.type):
                self._changed = self._changed or signature.is_decomposed(parts[-1])
        return [*parts, constant("}")]


def _is_plain(kind: pa.DataType) -> bool:
    return is_number(kind) or pa.types.is_temporal(kind) or pa.types.is_boolean(kind)


def _joined(parts: Sequence[pa.Array | pa.Scalar]) -> pa.Buffer:
    lines = pc.binary_join_element_wise(*parts, constant(""))
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
