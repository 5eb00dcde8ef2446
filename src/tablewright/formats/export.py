"""Exports rows to a CSV, TSV, JSON Lines, Parquet or xlsx file. Add a new format's writer here."""

import gzip
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.files import file_format
from tablewright.errors import DataError, DefinitionError
from tablewright.formats.arrays import any_true, constant, texts
from tablewright.formats.source import numbered
from tablewright.formats.to_text import as_json, as_text, is_number, quoted, with_text_columns

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^-?\d*\.?\d*$"


def export_rows(
    batches: pa.RecordBatchReader,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    escape_formulas: bool = True,
) -> int:
    """Write the rows in the format that the suffix names, and return their count.

    In CSV and TSV, text that a spreadsheet would run as a formula gets an apostrophe in front,
    unless `escape_formulas` is off.
    """
    path = Path(path).expanduser()
    format = file_format(path, format)
    zipped = path.suffix.lower() == ".gz"
    if format not in ("csv", "tsv", "jsonl") and (zipped or format not in ("parquet", "xlsx")):
        raise DefinitionError(f"Cannot write {path.name}. Use csv, tsv, jsonl, parquet or xlsx.")
    with replacing(path) as draft:
        if format == "parquet":
            return _write_parquet(batches, draft)
        if format == "xlsx":
            from tablewright.formats.excel.writer import write_workbook

            return write_workbook(batches, draft)
        with gzip.open(draft, "wb", 6) if zipped else draft.open("wb") as stream:
            return write_text(batches, stream, format, escape_formulas=escape_formulas)


def write_text(
    batches: pa.RecordBatchReader,
    stream: IO[bytes] | gzip.GzipFile,
    format: str,
    *,
    escape_formulas: bool = True,
) -> int:
    """Write CSV, TSV or JSON Lines to an open stream, in UTF-8."""
    names = batches.schema.names
    delimiter = "\t" if format == "tsv" else ","
    if format != "jsonl":
        header = [_cells(texts([name]), escape_formulas) for name in names]
        stream.write(_lines(header, delimiter))
    count = 0
    for piece in numbered(iter(batches)):
        if not piece.batch.num_rows:
            continue
        count += piece.batch.num_rows
        if format == "jsonl":
            stream.write(_lines(_json_members(piece.batch), ""))
        else:
            stream.write(_lines([_cells(c, escape_formulas) for c in piece.batch], delimiter))
    return count


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft file, which atomically replaces `path` if the block succeeds."""
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                if not target.is_file():
                    raise DataError(f"Cannot write {path}: it is not a regular file.")
                shutil.copymode(target, draft)
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from None


def _write_parquet(batches: pa.RecordBatchReader, path: Path) -> int:
    import pyarrow.parquet as pq

    # Parquet has no type for an interval, so it is written as text.
    intervals = [field.name for field in batches.schema if "interval" in str(field.type)]
    batches = with_text_columns(batches, intervals)
    count = 0
    with pq.ParquetWriter(path, batches.schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
            count += batch.num_rows
    return count


def _cells(values: pa.Array, escape_formulas: bool) -> pa.Array:
    text = as_text(values)
    if not is_number(values.type) and not pa.types.is_temporal(values.type):
        if escape_formulas and any_true(risky := pc.match_substring_regex(text, _FORMULA)):
            risky = pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
            text = pc.if_else(risky, pc.binary_replace_slice(text, 0, 0, "'"), text)
        # Semicolons too: a spreadsheet set to them would otherwise start a new cell there.
        if any_true(special := pc.match_substring_regex(text, r'[,;\t|"\r\n]|^\s|\s$|^$')):
            text = pc.if_else(special, quoted(pc.replace_substring(text, '"', '""')), text)
    return text.fill_null(constant(""))


def _json_members(batch: pa.RecordBatch) -> list[pa.Array | pa.Scalar]:
    parts = []
    for position, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        key = ("," if position else "{") + json.dumps(name, ensure_ascii=False) + ":"
        parts += [texts([key])[0], as_json(column)]
    return [*parts, constant("}")]


def _lines(parts: Sequence[pa.Array | pa.Scalar], between: str) -> pa.Buffer:
    lines = pc.binary_join_element_wise(*parts, constant(between))
    lines = pc.binary_join_element_wise(lines, constant("\n"), constant(""))
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
