"""Streaming a result without holding the store while the reader takes its time."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from tablewright.engines.spools import filling, new_spool


def spooled(reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Drain `reader` now, to memory or a nameless file, and give the same batches at leisure."""
    spool = new_spool()
    with filling(spool), pa.ipc.new_stream(spool, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
    return pa.RecordBatchReader.from_batches(reader.schema, _replay(spool))


def _replay(spool: IO[bytes]) -> Iterator[pa.RecordBatch]:
    with spool:
        spool.seek(0)
        yield from pa.ipc.open_stream(spool)
