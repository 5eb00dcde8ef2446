"""`read_rows`: reads any frame or file into a table's columns, choosing the reader by format."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from itertools import chain, islice, zip_longest
from typing import Any

from tablewright.declarations.files import File, file
from tablewright.engines.rows import Rows
from tablewright.errors import DataError
from tablewright.formats.conform import Conformer
from tablewright.formats.frames import frame_source
from tablewright.formats.inference import Profile, infer_types
from tablewright.formats.labels import LabelCollector
from tablewright.formats.matching import Matcher
from tablewright.formats.signature import as_signed
from tablewright.formats.source import Source, numbered
from tablewright.formats.spool import TemporarySpool
from tablewright.formats.unpack import plain_files

on_progress: ContextVar[Callable[[int], object] | None] = ContextVar("on_progress", default=None)
"""Called after each batch with the number of rows read so far."""


@contextmanager
def read_rows(
    source: Any,
    *,
    columns: Mapping[str, str],
    extra: str = "error",
    table: str,
    private: bool = False,
    missing: str | None = None,
    fill: Mapping[str, object] | None = None,
) -> Iterator[Rows]:
    """Read `source` to its end, match its columns by name, and convert its values exactly.

    One of `columns` that it leaves out gets its value from `fill`, or else is refused or NULL, as
    `missing` says. Others are refused, ignored or added with an inferred type, as `extra` says.
    With `private`, no message holds a value. Temporary files last until the exit.
    """
    nulls = dict.fromkeys(columns if missing == "null" else ())
    matcher = Matcher(
        columns, extra, table, private, {**nulls, **(fill or {})}, missing is not None
    )
    if isinstance(source, Rows) and _has_columns(source, matcher):
        yield source
        return
    source = listed_if_paths(source)
    with plain_files(files_of(source)) as files, closing(TemporarySpool(dict(columns))) as spool:
        if files and all(each.options() == {"format": "parquet"} for each in files):
            from tablewright.formats.parquet import naming_damage, rows_in_place

            if rows := rows_in_place([each.path for each in files], matcher):
                with naming_damage(files):
                    yield LabelCollector().in_place(rows)
                return
        if files:
            sources = [file_source(each, matcher) for each in files]
        elif isinstance(source, Rows):
            sources = [Source("The rows", lambda: numbered(source.batches()))]
        else:
            sources = [frame_source(source, matcher)]
        labels = LabelCollector(source.labels if isinstance(source, Rows) else ())
        sources = [labels.watching(each) for each in sources]
        profiles: list[Profile] = []
        if extra == "add":
            sources = [spool.repeatable(each) for each in sources]
            profiles = [Profile(each, matcher) for each in sources]
            inferred = infer_types(profiles, columns)
            spool.columns |= _filled_types(matcher, inferred) | inferred
        for each, profile in zip_longest(sources, profiles):
            for batch in Conformer(each, spool.columns, matcher, profile).batches():
                spool.add(batch, resident=each.resident)
                if report := on_progress.get():
                    report(spool.count)
        yield labels.labelled(spool.rows())


def _filled_types(matcher: Matcher, inferred: Mapping[str, str]) -> dict[str, str]:
    """The types of the new columns that only `fill` gives."""
    new = [name for name in matcher.optional if name not in matcher.known and name not in inferred]
    if not new or not (inferred or matcher.known):
        return {}
    with read_rows(
        [{n: matcher.optional[n] for n in new}], columns={}, extra="add", table=""
    ) as row:
        return row.columns


def _has_columns(rows: Rows, matcher: Matcher) -> bool:
    if matcher.optional.keys() - rows.columns.keys():
        return False
    if matcher.extra == "add":
        ordered = list(rows.columns)[: len(matcher.known)] == list(matcher.known)
        return ordered and rows.columns.items() >= matcher.known.items()
    return list(rows.columns.items()) == list(matcher.known.items())


def listed_if_paths(source: Any) -> Any:
    """Turn a generator of paths, such as `Path.glob` returns, or of nothing, into a list."""
    if not isinstance(source, Generator | map | filter):
        return source
    first = list(islice(source, 1))
    items = chain(first, source)
    return list(items) if all(map(_is_file, first)) else items


def files_of(source: Any) -> list[File]:
    """Return the files that `source` is or lists, or none if it is anything else."""
    items = source if isinstance(source, list | tuple) else [source]
    if not all(map(_is_file, items)):
        return []
    for item in items:
        # Before its suffix is looked at, since text that is no path at all has none.
        if isinstance(item, str | os.PathLike) and not os.path.exists(os.path.expanduser(item)):
            raise DataError(f"The file {str(item)[:500]} does not exist.")
    return [item if isinstance(item, File) else file(item) for item in items]


def _is_file(item: object) -> bool:
    return isinstance(item, str | os.PathLike | File) or callable(getattr(item, "readline", None))


def file_source(file: File, matcher: Matcher) -> Source:
    """Open a file with the reader for its format. Add a new format's reader here."""
    file = as_signed(file)
    match file.format:
        case "csv" | "tsv":
            from tablewright.formats.delimited import delimited_source

            return delimited_source(file, matcher.known)
        case "xlsx" | "xls" | "ods":
            from tablewright.formats.excel.reader import excel_source

            return excel_source(file, matcher)
        case "jsonl":
            from tablewright.formats.json_lines import json_lines_source

            return json_lines_source(file)
        case "json":
            from tablewright.formats.json_array import json_array_source

            return json_array_source(file)
        case "parquet" if file.path.is_dir():
            from tablewright.formats.parquet_folder import parquet_folder_source

            return parquet_folder_source(file, matcher)
        case "parquet":
            from tablewright.formats.parquet import parquet_source

            return parquet_source(file, matcher)
        case "arrow":
            from tablewright.formats.arrow import arrow_source

            return arrow_source(file, matcher)
        case "sas" | "xpt" | "stata" | "spss":
            from tablewright.formats.datasets.source import dataset_source

            return dataset_source(file, matcher)
    raise DataError(f"{file}: there is no reader for the format {file.format}.")
