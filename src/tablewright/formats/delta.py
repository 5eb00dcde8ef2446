"""Reading and writing Delta tables, through the `deltalake` package."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.delta import Delta
from tablewright.declarations.extras import needs_extra
from tablewright.engines.dialect import quote
from tablewright.errors import Error, RefreshError
from tablewright.formats.arrays import constant, texts
from tablewright.formats.pieces import no_rows
from tablewright.formats.spelling import with_text_columns

with needs_extra("delta", "Delta Lake"):
    import deltalake
    from deltalake.exceptions import CommitFailedError, TableNotFoundError

_MARK = "tablewright"
_UPKEEP = ("OPTIMIZE", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES")
_MOST_UPKEEP_COMMITS = 100


class Conflict(RefreshError):
    """Another writer committed first."""


class DeltaFolder:
    """A Delta table at the version it had when this was made. It may not exist yet."""

    def __init__(self, delta: Delta) -> None:
        self.delta = delta
        self._options = delta.storage_options or None
        self._table: Any = None
        with self._translating(), suppress(TableNotFoundError):
            self._table = deltalake.DeltaTable(delta.uri, storage_options=self._options)

    @property
    def exists(self) -> bool:
        return self._table is not None

    @property
    def version(self) -> int:
        return int(self._table.version())

    @property
    def identity(self) -> str:
        """Differs when the table is dropped and made again."""
        return str(self._table.metadata().id)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self._table.schema().to_arrow())

    @property
    def has_feed(self) -> bool:
        settings = self._table.metadata().configuration
        return str(settings.get("delta.enableChangeDataFeed")).lower() == "true"

    def rows(self) -> Iterator[pa.RecordBatch]:
        with self._translating():
            reader = pa.RecordBatchReader.from_stream(self._table.scan())
            yield no_rows(reader.schema)
            yield from reader

    def changes(self, since: int, weight: str) -> Iterator[pa.RecordBatch]:
        """Rows that came after version `since` with a `weight` of 1, those that went with -1."""
        names, arrivals = self.schema.names, texts(["insert", "update_postimage"])
        with self._translating():
            feed = self._table.load_cdf(since + 1, self.version)
            for batch in pa.RecordBatchReader.from_stream(feed):
                arrived = pc.is_in(batch["_change_type"].cast(pa.string()), value_set=arrivals)
                signs = pc.if_else(arrived, constant("1", pa.int32()), constant("-1", pa.int32()))
                yield batch.select(names).append_column(weight, signs)

    def written_by(self, writer: str) -> bool:
        with self._translating():
            return self._table.transaction_version(writer) is not None

    def last_mark(self) -> dict[str, Any] | None:
        """What the latest commit that changed rows was marked with, if it was ours."""
        with self._translating():
            for commit in self._table.history(_MOST_UPKEEP_COMMITS):
                if commit.get("operation") not in _UPKEEP:
                    return json.loads(commit.get(_MARK, "null"))  # type: ignore[no-any-return]
        return None

    def overwrite(self, rows: pa.RecordBatchReader, mark: Mapping[str, Any]) -> None:
        if self.exists:
            self._write(rows, mark, mode="overwrite", schema_mode="overwrite")
        else:
            self._write(rows, mark, mode="error")

    def append(self, rows: pa.Table, mark: Mapping[str, Any]) -> None:
        self._write(rows.to_reader(), mark, mode="append")

    def merge(self, rows: pa.Table, key: Sequence[str], mark: Mapping[str, Any]) -> None:
        """Rows whose last column is true are deleted, and the others upserted or, keyless, added.

        Without a key, every copy of a deleted row goes.
        """
        rows = _storable(rows.to_reader()).read_all()
        *names, flag = rows.column_names
        gone = f"s.{quote(flag)}"
        if key:
            same = [_same(rows.schema.field(name), nullable=False) for name in key]
        else:
            leaving = rows.filter(rows[flag])
            same = [gone, *(_same(rows.schema.field(n), leaving[n].null_count > 0) for n in names)]
        with self._translating():
            merge = self._table.merge(
                rows,
                " and ".join(same),
                source_alias="s",
                target_alias="t",
                streamed_exec=False,
                commit_properties=_properties(mark),
            ).when_matched_delete(gone)
            if key:
                merge = merge.when_matched_update_all(except_cols=[flag])
            merge.when_not_matched_insert_all(f"not {gone}", except_cols=[flag]).execute()

    def _write(self, rows: pa.RecordBatchReader, mark: Mapping[str, Any], **how: Any) -> None:
        target = self._table if self.exists else self.delta.uri
        with self._translating():
            deltalake.write_deltalake(
                target,
                _storable(rows),
                storage_options=self._options,
                commit_properties=_properties(mark),
                **how,
            )
            if not self.exists:
                self._table = deltalake.DeltaTable(target, storage_options=self._options)

    @contextmanager
    def _translating(self) -> Iterator[None]:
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
            kind = Conflict if "already exists" in cause else RefreshError
            raise kind(f"The Delta table {self.delta} failed: {cause[:400]}") from None


def can_merge(columns: Mapping[str, str], key: Sequence[str]) -> bool:
    """The package cannot match on lists, nor quote a backtick."""
    matched = [columns[name] for name in key] or columns.values()
    return not any(kind.endswith("[]") for kind in matched) and "`" not in "".join(columns)


def _properties(mark: Mapping[str, Any]) -> Any:
    """The mark commits with the rows. No retry: after another's commit, the plan is out of date."""
    return deltalake.CommitProperties(
        custom_metadata={_MARK: json.dumps(mark)},
        max_commit_retries=0,
        app_transactions=[deltalake.Transaction(mark["writer"], mark["version"])],
    )


def _same(field: pa.Field, nullable: bool) -> str:
    stored, given = f"t.{quote(field.name)}", f"s.{quote(field.name)}"
    if pa.types.is_floating(field.type):
        # The merge compares bits, where the store holds -0.0 equal to 0.0, and all NaNs equal.
        both_nan = f"isnan({stored}) and isnan({given})"
        return f"((({stored} + 0.0) is not distinct from ({given} + 0.0)) or ({both_nan}))"
    return f"({stored} is not distinct from {given})" if nullable else f"{stored} = {given}"


def _storable(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Delta has no type for a time of day or an interval, so these become text."""
    spelled = {f.name for f in rows.schema if "time64" in str(f.type) or "interval" in str(f.type)}
    return with_text_columns(rows, spelled)
