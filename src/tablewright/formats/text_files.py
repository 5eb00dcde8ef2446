"""Opens text files, and reads them in chunks of whole lines."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_CELL_BYTES
from tablewright.errors import DataError, LimitError

MAX_LINE = 4 * MAX_CELL_BYTES

_LINE_END = re.compile(rb"\n|\r(?=[^\n])")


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
            raise _too_long(file)
        yield line


def read_chunk(stream: TextIO, file: File, size: int) -> str:
    """Read about `size` characters, up to the end of a line."""
    return stream.read(size) + next(lines(stream, file), "")


def utf8_chunks(file: File, above: str, size: int) -> Iterator[bytes]:
    """Yield what follows the text `above`, as whole lines of about `size` bytes in UTF-8."""
    with open_text(file) as stream:
        if file.encoding not in (None, "utf-8"):
            stream.read(len(above))
            while text := read_chunk(stream, file, size):
                yield text.encode()
            return
        raw = stream.buffer
        has_mark = raw.read(3) == codecs.BOM_UTF8
        raw.seek(3 * has_mark + len(above.encode()))
        while data := _read_lines(raw, file, size):
            if not data.isascii():
                data.decode()  # Raises if it is not UTF-8.
            yield data


def count_line_ends(data: bytes) -> int:
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def _read_lines(raw: BinaryIO, file: File, size: int) -> bytes:
    """Read `size` bytes and up to the next line end, which is found first to save a copy."""
    start, length = raw.tell(), size - 1
    raw.seek(start + length)
    while (more := raw.read(2**12)) and not (end := _LINE_END.search(more)):
        if (length := length + len(more)) - size > MAX_LINE:
            raise _too_long(file)
    raw.seek(start)
    return raw.read(length + (end.end() if more and end else 0))


def _too_long(file: File) -> LimitError:
    return LimitError(f"{file}: a line holds at most {MAX_LINE // 2**20} MiB.")
