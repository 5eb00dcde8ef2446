"""Room for a result that may not fit in memory: a file that has no name."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from tablewright.errors import StoreError

_IN_MEMORY_BYTES = 32 * 2**20


def new_spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)


@contextmanager
def filling(spool: IO[bytes]) -> Iterator[None]:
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
