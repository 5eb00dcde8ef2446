"""Reads and writes Delta Lake tables, through the `deltalake` package."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.delta import Delta
from tablewright.declarations.extras import needs_extra
from tablewright.engines.dialect import quote
from tablewright.errors import Conflict, DataError, Error, RefreshError
from tablewright.formats.arrays import constant, texts
from tablewright.formats.source import no_rows
from tablewright.formats.to_text import with_text_columns

with needs_extra("delta", "Delta Lake"):
    import deltalake
    from deltalake.exceptions import CommitFailedError, TableNotFoundError

    from tablewright.formats.delta_files import DeltaFiles

_MARK = "tablewright"
_MAINTENANCE = ("OPTIMIZE", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES")
_MAX_MAINTENANCE_COMMITS = 100
# Another refresh has made the table first, or has just deleted its earlier versions.
_OVERTAKEN = re.compile("already exists|earliest available|^(?=.*_delta_log).*not found")
# For how long a checkpoint names removed files, and with them their partitions' values.
_RETENTION = "delta.deletedFileRetentionDuration"
_NO_RETENTION, _DEFAULT_RETENTION = "interval 0 microseconds", "interval 1 week"
# How far from 1970 `deltalake` can take a date: some 260,000 years.
_MAX_DAYS = 95_000_000


class DeltaFolder:
    """A Delta table at the version it had when it was opened. It may not exist yet."""

    def __init__(self, delta: Delta) -> None:
        self.delta = delta
        self._options = delta.storage_options or None
        self._table: Any = None
        with self._translate_errors(), suppress(TableNotFoundError):
            self._table = deltalake.DeltaTable(delta.uri, storage_options=self._options)

    @property
    def exists(self) -> bool:
        return self._table is not None

    @property
    def version(self) -> int:
        return int(self._table.version())

    @property
    def identity(self) -> str:
        """The table's id, which changes if it is dropped and created again."""
        return str(self._table.metadata().id)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self._table.schema().to_arrow())

    @property
    def has_feed(self) -> bool:
        settings = self._table.metadata().configuration
        return str(settings.get("delta.enableChangeDataFeed")).lower() == "true"

    def commit_id(self, version: int) -> str | None:
        """What tells a version from one of the same number after the table was restored."""
        with self._translate_errors():
            return DeltaFiles(self.delta).commit_id(version)

    def rows(self) -> Iterator[pa.RecordBatch]:
        with self._translate_errors():
            reader = pa.RecordBatchReader.from_stream(self._table.scan())
            yield no_rows(reader.schema)
            yield from reader

    def changes(self, since: int, weight: str) -> Iterator[pa.RecordBatch]:
        """Yield the rows added since version `since` with `weight` 1, and those removed with -1."""
        names, additions = self.schema.names, texts(["insert", "update_postimage"])
        with self._translate_errors():
            feed = self._table.load_cdf(since + 1, self.version)
            for batch in pa.RecordBatchReader.from_stream(feed):
                added = pc.is_in(batch["_change_type"].cast(pa.string()), value_set=additions)
                signs = pc.if_else(added, constant("1", pa.int32()), constant("-1", pa.int32()))
                yield batch.select(names).append_column(weight, signs)

    def written_by(self, writer: str) -> bool:
        with self._translate_errors():
            return self._table.transaction_version(writer) is not None

    def erased_epoch(self, writer: str) -> int:
        """The epoch of the writer's table, as of which no earlier version holds purged rows."""
        with self._translate_errors():
            return self._table.transaction_version(f"{writer}/erased") or 0

    def last_mark(self) -> dict[str, Any] | None:
        """Return the mark on the latest commit that changed rows, or None if it was not ours."""
        with self._translate_errors():
            for commit in self._table.history(_MAX_MAINTENANCE_COMMITS):
                if _MARK in commit or commit.get("operation") not in _MAINTENANCE:
                    return json.loads(commit.get(_MARK, "null"))  # type: ignore[no-any-return]
        return None

    def overwrite(
        self, rows: pa.RecordBatchReader, mark: Mapping[str, Any], erased: int | None
    ) -> None:
        """Replace the rows and the columns. `erased` is a new value for `erased_epoch`."""
        if not self.exists:
            self._write(rows, _properties(mark, erased), mode="error")
            return
        partitions = self._table.metadata().partition_columns
        self._write(
            rows,
            _properties(mark, erased),
            mode="overwrite",
            schema_mode="overwrite",
            partition_by=partitions if set(partitions) < set(rows.schema.names) else [],
        )

    def erase_history(self, mark: Mapping[str, Any]) -> None:
        """Delete the earlier versions' data and change files, and the log with its statistics."""
        with self._translate_errors():
            table, files = self._table, DeltaFiles(self.delta)
            retention = table.metadata().configuration.get(_RETENTION, _DEFAULT_RETENTION)
            if retention == _NO_RETENTION:  # an earlier attempt was interrupted
                noted = (commit[_RETENTION] for commit in table.history() if _RETENTION in commit)
                retention = next(noted, _DEFAULT_RETENTION)
            history = files.history(table.file_uris())
            # After this commit, no other refresh can commit a file that was listed as unused.
            set_properties = table.alter.set_table_properties
            started = _properties(mark)
            started.custom_metadata[_RETENTION] = retention
            set_properties({_RETENTION: _NO_RETENTION}, commit_properties=started)
            table.create_checkpoint()
            files.delete(history)
            finished = _properties(mark, erased=mark["epoch"])
            set_properties({_RETENTION: retention}, commit_properties=finished)

    def append(self, rows: pa.Table, mark: Mapping[str, Any]) -> None:
        self._write(rows.to_reader(), _properties(mark), mode="append")

    def merge(self, rows: pa.Table, key: Sequence[str], mark: Mapping[str, Any]) -> None:
        """Delete the rows whose last column is true. Upsert the others, or add them if keyless.

        Without a key, every copy of a deleted row is removed.
        """
        rows = _storable(rows.to_reader()).read_all()
        *names, flag = rows.column_names
        deleted, field = f"s.{quote(flag)}", rows.schema.field
        if key:
            same = [_equals(field(name), nullable=False) for name in key]
        else:
            removed = rows.filter(rows[flag])
            same = [deleted, *(_equals(field(n), removed[n].null_count > 0) for n in names)]
        with self._translate_errors():
            merge = self._table.merge(
                rows,
                " and ".join(same),
                source_alias="s",
                target_alias="t",
                streamed_exec=False,
                commit_properties=_properties(mark),
            ).when_matched_delete(deleted)
            if key:
                merge = merge.when_matched_update_all(except_cols=[flag])
            merge.when_not_matched_insert_all(f"not {deleted}", except_cols=[flag]).execute()

    def _write(self, rows: pa.RecordBatchReader, properties: Any, **how: Any) -> None:
        target = self._table if self.exists else self.delta.uri
        with self._translate_errors():
            deltalake.write_deltalake(
                target,
                _storable(rows),
                storage_options=self._options,
                commit_properties=properties,
                **how,
            )
            if not self.exists:
                self._table = deltalake.DeltaTable(target, storage_options=self._options)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except CommitFailedError:
            raise Conflict(f"Another writer keeps changing the Delta table {self.delta}.") from None
        except Exception as error:  # The package raises plain Exception too.
            cause = (str(error).splitlines() or [type(error).__name__])[0]
            cause = cause.replace(self.delta.uri, str(self.delta))
            for secret in self.delta.storage_options.values():
                cause = cause.replace(secret, "***") if len(secret) > 5 else cause
            kind = Conflict if _OVERTAKEN.search(cause) else RefreshError
            raise kind(f"The Delta table {self.delta} failed: {cause[:400]}") from None


def can_merge(columns: Mapping[str, str], key: Sequence[str]) -> bool:
    """Return whether `deltalake` can merge: it cannot match on lists, or quote a backtick."""
    matched = [columns[name] for name in key] or columns.values()
    return not any(kind.endswith("[]") for kind in matched) and "`" not in "".join(columns)


def require_finite(rows: pa.Table | pa.RecordBatch, table: str) -> Any:
    """Return the rows, unless a date or a timestamp is infinite, which Delta cannot hold."""
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        values = pc.list_flatten(column) if pa.types.is_list(column.type) else column
        if pa.types.is_date(values.type):
            numbers, limit = values.cast(pa.int32()), _MAX_DAYS
        elif pa.types.is_timestamp(values.type):
            numbers, limit = values.cast(pa.int64()), _MAX_DAYS * 86_400 * 10**6
        else:
            continue
        if (pc.max(pc.abs(numbers)).as_py() or 0) > limit:
            raise DataError(
                f"Column {name!r} of {table} has an infinite date or timestamp, which Delta Lake "
                "cannot hold. Give the sink to a derived table that makes such values NULL: "
                f"case when isfinite({quote(name)}) then {quote(name)} end."
            )
    return rows


def _properties(mark: Mapping[str, Any], erased: int | None = None) -> Any:
    """Commit the mark with the rows. Never retry, as another commit makes the plan stale."""
    progress = [deltalake.Transaction(mark["writer"], mark["version"])]
    if erased is not None:
        progress.append(deltalake.Transaction(f"{mark['writer']}/erased", erased))
    return deltalake.CommitProperties(
        custom_metadata={_MARK: json.dumps(mark)}, max_commit_retries=0, app_transactions=progress
    )


def _equals(field: pa.Field, nullable: bool) -> str:
    stored, given = f"t.{quote(field.name)}", f"s.{quote(field.name)}"
    if pa.types.is_floating(field.type):
        # The merge compares bits, where the store holds -0.0 equal to 0.0, and all NaNs equal.
        both_nan = f"isnan({stored}) and isnan({given})"
        return f"((({stored} + 0.0) is not distinct from ({given} + 0.0)) or ({both_nan}))"
    return f"({stored} is not distinct from {given})" if nullable else f"{stored} = {given}"


def _storable(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Convert times of day and intervals, for which Delta has no type, to text."""
    as_text = {f.name for f in rows.schema if "time64" in str(f.type) or "interval" in str(f.type)}
    return with_text_columns(rows, as_text)
