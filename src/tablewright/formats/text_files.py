"""Opens text files, and reads them in chunks of whole lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_CELL_BYTES
from tablewright.errors import DataError, LimitError

MAX_LINE = 4 * MAX_CELL_BYTES


@contextmanager
def open_text(file: File) -> Iterator[TextIO]:
    encoding = "utf-8-sig" if file.encoding in (None, "utf-8") else file.encoding
    try:
        with file.path.open(encoding=encoding, newline="") as stream:
            yield stream
    except UnicodeError:
        raise DataError(
            f"{file} is not {(file.encoding or 'utf-8').upper()} text. Set the option "
            'encoding: Excel saves CSV as "cp1252" in western countries, and Unicode Text as '
            '"utf-16". If it is no text at all, set the option format.'
        ) from None


def lines(stream: TextIO, file: File) -> Iterator[str]:
    while line := stream.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise LimitError(f"{file}: a line holds at most {MAX_LINE // 2**20} MiB.")
        yield line


def read_chunk(stream: TextIO, file: File, size: int) -> str:
    """Read about `size` characters, up to the end of a line."""
    return stream.read(size) + next(lines(stream, file), "")


def count_line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
