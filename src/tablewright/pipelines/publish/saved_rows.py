"""Saves staged rows for a later run, as Parquet files with JSON metadata in the footer."""

import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.declarations.labels import Labels
from tablewright.declarations.types import widens
from tablewright.formats.spool import new_file, write_file
from tablewright.pipelines.calls.returned_rows import ReturnedRows, TableSpec
from tablewright.pipelines.publish.folder_swap import sync_file
from tablewright.pipelines.publish.staging import StagedTable

_FOOTER_KEY = b"tablewright"


class SavedRows(NamedTuple):
    """The rows of a saved file, with its age in seconds and its metadata."""

    rows: ReturnedRows
    age: float
    metadata: dict[str, Any]

    def fits(self, spec: TableSpec) -> bool:
        """Return whether the rows still fit the table, whose declaration may have changed."""
        columns = self.rows.columns
        if not self.rows.num_rows:
            return True
        if spec.columns.keys() - columns.keys():
            return False
        if spec.extra == "error" and columns.keys() - spec.columns.keys():
            return False
        typed = spec.columns.keys() - self.rows.untyped
        return all(widens(columns[name], spec.columns[name]) for name in typed)


def save_rows(staged: StagedTable, path: Path, **metadata: Any) -> None:
    metadata |= {"columns": staged.columns, "untyped": sorted(staged.untyped)}
    metadata["labels"] = [(name, labels.to_json()) for name, labels in staged.labels]
    footer = {_FOOTER_KEY: json.dumps(metadata)}
    draft = write_file(new_file(path.parent), staged.tables(), staged.columns, footer)
    rename_durably(draft, path)


def load_rows(path: Path) -> SavedRows | None:
    """Read a saved file's footer. Return None if the file is missing or damaged."""
    try:
        footer, written = pq.read_metadata(path), path.stat().st_mtime
    except (OSError, pa.ArrowException):
        return None
    metadata = json.loads(footer.metadata[_FOOTER_KEY])
    rows = ReturnedRows(metadata["columns"], footer.num_rows, path, frozenset(metadata["untyped"]))
    labels = tuple((name, Labels.from_json(own)) for name, own in metadata.get("labels", ()))
    return SavedRows(rows._replace(labels=labels), time.time() - written, metadata)


def rename_durably(draft: Path, path: Path) -> None:
    """Sync a file to disk before renaming it, so that a power cut cannot leave it partial."""
    sync_file(draft)
    os.replace(draft, path)
