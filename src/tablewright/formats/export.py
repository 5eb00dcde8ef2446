"""Exports rows to a file, choosing the writer by format. Add a new format's writer here."""

import gzip
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tablewright.declarations.files import compression, file_format
from tablewright.declarations.table import Names
from tablewright.engines.temporary import TemporaryFolder
from tablewright.errors import DataError, DefinitionError
from tablewright.formats.source import numbered
from tablewright.formats.to_text import with_text_columns
from tablewright.formats.writers.prepare import prepared, within_calendar
from tablewright.formats.writers.text import CsvWriter, JsonWriter

_TEXT = ("csv", "tsv", "jsonl", "json")
_BINARY = ("parquet", "arrow", "xlsx", "stata", "spss", "xpt")


def export_rows(
    batches: pa.RecordBatchReader,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    decode: bool | Names = False,
    labels: bool = True,
    tz: str | None = None,
    approximate: bool = False,
    escape_formulas: bool = True,
) -> int:
    """Write the rows, with the labels on their schema, and return their count.

    Args:
        format: Such as csv, csv.gz or stata, when the suffix does not tell.
        decode: Write value labels in place of codes: in every column, or in those named.
        labels: Whether to store labels and display formats, in a format that has them.
        tz: Write `timestamptz` columns as this zone's clock times, without the zone.
        approximate: For Stata, SPSS and SAS, write empty text and NaN as missing, drop trailing
            spaces, and round fractions and times as they require. Otherwise these are refused.
        escape_formulas: In CSV and TSV, put an apostrophe before text that a spreadsheet would
            run as a formula.
    """
    path = Path(path).expanduser()
    format, packing = _written_format(path, format)
    batches = prepared(batches, decode=decode, labels=labels, tz=tz)
    with replacing(path) as draft:
        if format in ("parquet", "arrow"):
            return _write_columns(batches, draft, ".arrows" if path.suffix == ".arrows" else format)
        batches = within_calendar(batches)
        if format in _TEXT:
            return _write_text(batches, draft, format, packing, escape_formulas)
        if format == "xlsx":
            from tablewright.formats.excel.writer import write_workbook

            return write_workbook([("Sheet1", batches)], draft)[0]
        from tablewright.formats.writers.datasets import write_dataset

        return write_dataset(batches, draft, format, path, approximate)


def export_sheets(
    sheets: Iterable[tuple[str, Callable[[], pa.RecordBatchReader]]],
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    decode: bool = False,
    labels: bool = True,
    tz: str | None = None,
    approximate: bool = False,
    escape_formulas: bool = True,
) -> dict[str, int]:
    """Write a workbook from each sheet's name and the function that reads its rows.

    The options are those of `export_rows`. A workbook has neither labels nor formulas.
    """
    path, sheets = Path(path).expanduser(), list(sheets)
    if _written_format(path, format)[0] != "xlsx":
        raise DefinitionError(f"Only an xlsx file holds several tables, and {path.name} is none.")
    if not isinstance(decode, bool):
        raise DefinitionError("For several tables, decode is True or False.")
    from tablewright.formats.excel.writer import check_sheet_names, write_workbook

    names = [name for name, _ in sheets]
    check_sheet_names(names)
    with replacing(path) as draft:
        rows = ((n, within_calendar(prepared(read(), decode=decode, tz=tz))) for n, read in sheets)
        return dict(zip(names, write_workbook(rows, draft), strict=True))


def print_csv(batches: pa.RecordBatchReader, stream: IO[bytes], **options: Any) -> None:
    """Write to an open stream what an exported CSV file would hold."""
    with TemporaryFolder() as folder:
        export_rows(batches, folder / "rows.csv", **options)
        with (folder / "rows.csv").open("rb") as file:
            shutil.copyfileobj(file, stream)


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


def _written_format(path: Path, given: str | None) -> tuple[str, str | None]:
    """Return the format and the compression. Raise if there is no writer for them."""
    packing = compression(Path(f"_.{given}")) or compression(path)
    format = None if packing == "zip" else file_format(path, given)
    if format is None or format not in (_TEXT if packing else _TEXT + _BINARY):
        raise DefinitionError(
            f"Cannot write {path.name}. Use .parquet, .arrow, .xlsx, .dta, .sav or .xpt (for SAS), "
            "or .csv, .tsv, .jsonl or .json, which may end in .gz, .bz2 or .zst."
        )
    return format, packing


def _write_text(
    batches: pa.RecordBatchReader, path: Path, format: str, packing: str | None, escape: bool
) -> int:
    count = 0
    with _output(path, packing) as stream:
        writer = (
            CsvWriter(stream, batches.schema, format, escape)
            if format in ("csv", "tsv")
            else JsonWriter(stream, array=format == "json")
        )
        for piece in numbered(iter(batches)):
            if piece.batch.num_rows:
                writer.write(piece.batch)
                count += piece.batch.num_rows
        needs_signature = writer.finish()
    if needs_signature:  # Known only now, and it goes first.
        with (
            replacing(path) as signed,
            pa.input_stream(str(path), packing) as source,
            _output(signed, packing) as stream,
        ):
            source.read(len(writer.start))
            block = writer.signed_start
            while following := source.read(2**20):
                stream.write(block)
                block = following
            stream.write(block[:-1] if writer.signed_without_line_end else block)
    return count


def _output(path: Path, packing: str | None) -> Any:
    # Arrow's gzip has only the slowest level.
    return gzip.open(path, "wb", 6) if packing == "gzip" else pa.output_stream(str(path), packing)


def _write_columns(batches: pa.RecordBatchReader, path: Path, format: str) -> int:
    if format == "parquet":
        import pyarrow.parquet as pq

        # Parquet has no type for an interval, so it is written as text.
        intervals = [field.name for field in batches.schema if "interval" in str(field.type)]
        batches = with_text_columns(batches, intervals)
        writer = pq.ParquetWriter(path, batches.schema, compression="zstd")
    else:
        new = pa.ipc.new_stream if format == ".arrows" else pa.ipc.new_file
        writer = new(str(path), batches.schema, options=pa.ipc.IpcWriteOptions(compression="lz4"))
    count = 0
    with writer:
        for batch in batches:
            writer.write_batch(batch)
            count += batch.num_rows
    return count
