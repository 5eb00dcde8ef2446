"""Opens text files, gzipped or not, and reads them in chunks of whole lines."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_CELL_BYTES
from tablewright.errors import DataError, LimitError

MAX_LINE = 4 * MAX_CELL_BYTES


@contextmanager
def open_text(file: File) -> Iterator[TextIO]:
    opener = gzip.open if file.path.suffix.lower() == ".gz" else open
    encoding = "utf-8-sig" if file.encoding in (None, "utf-8") else file.encoding
    try:
        with opener(file.path, "rt", encoding=encoding, newline="") as stream:
            yield stream
    except UnicodeError:
        raise DataError(
            f"{file.path} is not {(file.encoding or 'utf-8').upper()} text. Set the option "
            'encoding: Excel saves CSV as "cp1252" in western countries, and Unicode Text as '
            '"utf-16".'
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DataError(f"{file.path} is not a gzip file, or is damaged or cut short.") from None


def lines(stream: TextIO, file: File) -> Iterator[str]:
    while line := stream.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise LimitError(f"{file.path}: a line holds at most {MAX_LINE // 2**20} MiB.")
        yield line


def read_chunk(stream: TextIO, file: File, size: int) -> str:
    """Read about `size` characters, up to the end of a line."""
    return stream.read(size) + next(lines(stream, file), "")
