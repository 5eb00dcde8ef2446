"""Buffers a query's result in memory or, once it is large, in an anonymous temporary file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import pyarrow as pa

from tablewright.errors import StoreError

_IN_MEMORY_BYTES = 32 * 2**20


def new_spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)


@contextmanager
def filling(spool: IO[bytes]) -> Iterator[None]:
    """Wrap the writes to a spool, to report a full disk clearly."""
    try:
        yield
        spool.flush()
    except OSError as error:
        with suppress(OSError):
            spool.close()
        raise StoreError(
            f"The result could not be kept in {tempfile.gettempdir()}: {error.strerror}. "
            "Make room there, or set TMPDIR to another folder."
        ) from None


def spooled(reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Read all batches now and replay them later, so that a slow reader does not hold the store."""
    spool = new_spool()
    with filling(spool), pa.ipc.new_stream(spool, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
    return pa.RecordBatchReader.from_batches(reader.schema, _replay(spool))


def _replay(spool: IO[bytes]) -> Iterator[pa.RecordBatch]:
    with spool:
        spool.seek(0)
        yield from pa.ipc.open_stream(spool)
