"""Puts labels in the metadata of Arrow fields, and reads them back."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from tablewright.declarations.labels import Labels
from tablewright.engines.rows import Rows
from tablewright.errors import DataError
from tablewright.formats.source import Piece, Source

_KEY = b"tablewright.labels"


def with_labels(field: pa.Field, labels: Labels) -> pa.Field:
    """Return the field with these labels in place of its own. Its other metadata stays."""
    metadata = {key: value for key, value in (field.metadata or {}).items() if key != _KEY}
    if labels:
        metadata[_KEY] = json.dumps(labels.to_json()).encode()
    return field.with_metadata(metadata) if metadata else field.remove_metadata()


def field_labels(field: pa.Field) -> Labels:
    """Return the field's labels, which are empty if it has none."""
    text = (field.metadata or {}).get(_KEY)
    if text is None:
        return Labels()
    with suppress(ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        if (labels := Labels.from_json(json.loads(text))).is_valid():
            return labels
    raise DataError(
        f"The labels of the column {field.name!r} are damaged. Export the file again, or "
        f"remove {_KEY.decode()!r} from that column's metadata."
    )


def labelled_schema(schema: pa.Schema, labels: Mapping[str, Labels]) -> pa.Schema:
    """Return the schema with labels on the fields that `labels` names."""
    fields = [with_labels(f, labels[f.name]) if f.name in labels else f for f in schema]
    return pa.schema(fields, schema.metadata)


def schema_labels(schema: pa.Schema) -> dict[str, Labels]:
    """Return the labels of the fields that have any, by name."""
    return {field.name: labels for field in schema if (labels := field_labels(field))}


def labelled_table(rows: pa.Table, labels: Mapping[str, Labels]) -> pa.Table:
    if not labels:
        return rows
    return pa.Table.from_arrays(rows.columns, schema=labelled_schema(rows.schema, labels))


def labelled_batches(
    reader: pa.RecordBatchReader, labels: Mapping[str, Labels]
) -> pa.RecordBatchReader:
    """Return the same rows, with labels on the schema of the reader and of each batch."""
    if not labels:
        return reader
    schema = labelled_schema(reader.schema, labels)
    batches = (pa.RecordBatch.from_arrays(batch.columns, schema=schema) for batch in reader)
    return pa.RecordBatchReader.from_batches(schema, batches)


class LabelCollector:
    """Collects the labels of the sources of one read, for its `Rows`."""

    def __init__(self, found: Iterable[tuple[str, Labels]] = ()) -> None:
        self._found = list(found)
        self._seen: set[tuple[str, bytes]] = set()

    def add(self, schema: pa.Schema) -> None:
        for field in schema:
            text = (field.metadata or {}).get(_KEY)
            if text and (field.name, text) not in self._seen:
                self._seen.add((field.name, text))
                self._found.append((field.name, field_labels(field)))

    def watching(self, source: Source) -> Source:
        """Return the same source, which gives its labels to this as it is read."""

        def pieces() -> Iterator[Piece]:
            for piece in source.pieces():
                self.add(piece.batch.schema)
                yield piece

        return replace(source, pieces=pieces)

    def in_place(self, rows: Rows) -> Rows:
        """Return rows that lie in users' Parquet files, with the labels of those."""
        import pyarrow.parquet as pq

        for path in rows.data:
            self.add(pq.read_schema(path))
        return self.labelled(rows)

    def labelled(self, rows: Rows) -> Rows:
        return replace(rows, labels=tuple(self._found))
