"""A build's labels: as its snapshot describes them, and as a lift gives them to the master."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.declarations.labels import Labels, file_labels
from tablewright.engines.rows import Rows
from tablewright.masters.snapshot_file import SnapshotFile
from tablewright.storage import schema
from tablewright.storage.label_erasure import without_codes_of
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def described(name: str, type_name: str, labels: Labels) -> dict[str, Any]:
    """A column as a snapshot's `.meta.json` lists it."""
    column: dict[str, Any] = {"name": name, "type": type_name}
    column |= {"label": labels.label, "format": labels.format}
    if labels.language not in (None, "sas"):
        column["language"] = labels.language
    if codes := [*labels.fitted("text").values.items(), *labels.special.items()]:
        column["value_labels"] = dict(codes)
    return column


def lift_labels(
    tx: Transaction,
    table: StoredTable,
    snapshot: SnapshotFile,
    file: pq.ParquetFile,
    barred: Sequence[int],
) -> None:
    """Give the master the build's labels, in place of the last build's."""
    table = tx.table(table.name)
    loaded = {table.column(c["name"]): _labels(c) for c in snapshot.meta["columns"]}
    coded = [column for column, labels in loaded.items() if labels.values]
    if barred and coded:
        cells = {c.physical: file.read([c.name]).column(0).take(barred) for c in coded}
        theirs = Rows({c.physical: c.type for c in coded}, len(barred), pa.table(cells))
        loaded = without_codes_of(table, tx.session.stage(theirs).sql, loaded)
    schema.set_labels(tx, table, loaded)


def _labels(column: Mapping[str, Any]) -> Labels:
    parts = column["label"], column.get("value_labels"), column["format"]
    found = file_labels(column.get("language", "sas"), *parts, text=column["type"] == "text")
    return found.fitted(column["type"])
