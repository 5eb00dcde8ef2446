"""Copies an input table, as Arrow, for a worker that cannot reach the store."""

from __future__ import annotations

import threading
import weakref
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tablewright.errors import PipelineError

if TYPE_CHECKING:
    from tablewright.api.reader import TableReader

_READS = ("read", "batches", "count", "export")
_loading = threading.Lock()


class TableCopy:
    """Reads like a pinned handle. It has the rows of that one version, and no history."""

    def __init__(self, name: str, version: int, handle: TableReader | None) -> None:
        self.name, self.version = name, version
        self.columns = {} if handle is None else dict(handle.columns)
        self.key = () if handle is None else handle.key
        self.labels = {} if handle is None else handle.labels
        self._stream: pa.Buffer | None = None
        self._local: TableReader | None = None
        if handle is not None:
            sink, batches = pa.BufferOutputStream(), handle.batches()
            options = pa.ipc.IpcWriteOptions(compression="zstd")
            with pa.ipc.new_stream(sink, batches.schema, options=options) as writer:
                for batch in batches:
                    writer.write_batch(batch)
            self._stream = sink.getvalue()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._reader().__arrow_c_stream__(requested_schema)

    def __getattr__(self, name: str) -> Any:
        if name not in _READS:
            raise AttributeError(
                f"On a cluster an input table has {', '.join(_READS)} and columns, but no {name}."
            )
        return partial(self._read, name)

    def _read(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        if keywords.get("as_of") is not None:
            raise PipelineError(
                f"A cluster gets one copy of {self.name!r}, which cannot be read as of a date. "
                "Use backfill, or workers on this machine."
            )
        return getattr(self._handle(), method)(*arguments, **keywords)

    def _reader(self) -> pa.RecordBatchReader:
        if self._stream is None:
            raise PipelineError(
                f"The table {self.name!r} was not sent to the cluster. Take it as a parameter."
            )
        return pa.ipc.open_stream(self._stream)

    def _handle(self) -> TableReader:
        """Load the rows into a private store, so that `where=` works as it does on the original."""
        from tablewright.api.store import Store
        from tablewright.engines.temporary import TemporaryFolder

        with _loading:
            if self._local is None:
                rows, cleanup = self._reader(), ExitStack()
                weakref.finalize(self, cleanup.close)
                folder = cleanup.enter_context(TemporaryFolder())
                store = cleanup.enter_context(Store(folder / "input.duckdb"))
                table = store.table(self.name, columns=self.columns, key=self.key or None)
                table.insert(rows)
                self._local = table
            return self._local
