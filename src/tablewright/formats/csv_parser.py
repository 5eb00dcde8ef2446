"""The CSV parser: Arrow's, on text whose quotes and widths have been checked.

Arrow drops a stray quote without a word, knows no line numbers, and wants rows of one width. So
text is first cut into chunks of whole records, by one grammar that also finds what is wrong.
"""

import codecs
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.errors import DataError, LimitError
from tablewright.formats.arrays import any_match, texts
from tablewright.formats.text_files import MAX_LINE, count_line_ends, utf8_chunks

CHUNK = 2 * 2**20

_MAX_CELLS = 2**14  # Excel pads a line to at most this many.
_OPEN = r'"[^"]*(?:""[^"]*)*'
# Python's repeats hold memory unless possessive, and before 3.11.5 those need an atomic group.
_PY_OPEN = r'"[^"]*(?:(?>""[^"]*))*+'
_END = r"(?:\r\n|\r|\n|\Z)"


@dataclass(frozen=True)
class Chunk:
    """Whole records in UTF-8, the number of their first line, and how many line ends they hold."""

    data: bytes
    line: int
    line_ends: int

    @classmethod
    def of(cls, data: bytes, line: int) -> "Chunk":
        return cls(data, line, count_line_ends(data))


class CsvParser:
    """Parses one file's text with one delimiter. A record is a row's text, of one line or more."""

    def __init__(self, file: File, delimiter: str, double_spaced: bool = False) -> None:
        self._double_spaced = double_spaced
        self._file, self.delimiter, self.mark = file, delimiter, delimiter.encode()
        self._quoting = file.quote is not False
        mark = rf"\x{ord(delimiter):02x}"
        space = "" if file.verbatim or delimiter == " " else " "
        pad, ends = space and " *", rf"\r\n{mark}"
        bare = rf'{pad}(?:[^"{space}{ends}][^{ends}]*)?' if self._quoting else f"[^{ends}]*"
        cell = f'(?:{pad}{_PY_OPEN}"{pad}|{bare})' if self._quoting else bare
        record = rf'(?:[^"\r\n]*+(?![^\r\n])|(?>{cell}(?:(?>{mark}{cell}))*+))'
        # Arrow runs the first three, and Python the others.
        self._tidy = rf'\A(?:{_OPEN}"|{bare})(?:[{ends}](?:{_OPEN}"|{bare}))*\z'
        self._padded = rf'{pad}({_OPEN}"){pad}|([^{ends}]+)'
        self._lone_quote = rf'(?:^|[{ends}])"(?:[{ends}]|$)'
        self._record = _compiled(f"({record}){_END}")
        self._records = _compiled(f"(?:(?>{record}{_END}))*+")
        self._unfinished = _compiled(rf"(?:(?>{cell}{mark}))*+{pad}{_PY_OPEN}\Z")
        self._quoted_cell = _compiled(rf'(?<![^{mark}]){_PY_OPEN}"')
        empty = '|" *"(?!")' * self._quoting
        self._blank = _compiled(rf"(?:(?>[\s{mark}]+|\xc2\xa0{empty}))*+")

    def chunks(self, above: Sequence[str], width: int) -> Iterator[Chunk]:
        """Yield what follows the lines `above`. Raise at a quote that is out of place."""
        line, rest, waiting = len(above) + 1, b"", 0
        size = CHUNK * min(width // 128 + 1, 8)  # Each column of a chunk has a fixed cost.
        for more in chain(utf8_chunks(self._file, "".join(above), size), [b""]):
            rest += more
            # A long cell is looked at again only once it has doubled.
            if more and len(rest) < 2 * waiting:
                continue
            data, rest = self._whole_records(rest)
            chunk, waiting = Chunk.of(data, line), len(rest)
            yield chunk
            line += chunk.line_ends
            if rest and (not more or len(rest) > MAX_LINE or not self._unfinished.match(rest)):
                raise self.quote_error(line)

    def records(self, data: bytes, line: int) -> Iterator[tuple[int, bytes]]:
        """Yield each record with the number of its first line, counting from `line`."""
        for match in self._record.finditer(data):
            if match[0]:
                yield line, match[1]
                line += 1 + (count_line_ends(match[1]) if b'"' in match[1] else 0)

    def empty_line_is_row(self, width: int) -> bool:
        """Return whether an empty line is an empty cell of the only column."""
        return width == 1 and not self._double_spaced

    def is_filled(self, data: bytes) -> bool:
        """Return whether records have any cell that is not empty."""
        return not self._blank.fullmatch(data)

    def width(self, record: bytes) -> int:
        """Count a record's cells."""
        if self._has_quotes(record):
            record = self._quoted_cell.sub(b"", record)
        return record.count(self.mark) + 1

    def columns(self, data: bytes, width: int) -> list[pa.Array]:
        """Parse records of one width, or raise ArrowInvalid. A bare empty cell is NULL."""
        if not data:
            return [texts([])] * width
        if data.startswith(codecs.BOM_UTF8):  # Arrow takes one off, but this is a cell's.
            data = codecs.BOM_UTF8 + data
        names = [str(position) for position in range(width)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self._has_quotes(data) and '"',
                newlines_in_values=self._has_quotes(data),
                ignore_empty_lines=not self.empty_line_is_row(width),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def head(self, lines: Sequence[str]) -> tuple[list[tuple[int, Sequence[str]]], set[int]]:
        """Parse a file's first lines, of any widths. Also return those with a stray quote.

        These are only split, since a title may hold anything.
        """
        records: dict[int, bytes] = {}
        stray: dict[int, Sequence[str]] = {}
        line, rest = 1, "".join(lines).encode()
        while rest:
            data, rest = self._whole_records(rest)
            records.update(self.records(data, line))
            line += count_line_ends(data)
            if not rest or (len(records) > 1 and self._unfinished.match(rest)):
                break
            stray[line] = lines[line - 1].rstrip("\r\n").split(self.delimiter, _MAX_CELLS)
            line, rest = line + 1, rest[len(lines[line - 1].encode()) :]
        rows = dict(zip(records, self._cells(list(records.values())), strict=True))
        return sorted((rows | stray).items()), set(stray)

    def merged_rows(self, chunk: Chunk, width: int) -> int | None:
        """Return the line of a record that is as likely to be several rows with stray quotes."""
        start, quoted = self._quoted_part(chunk.data)
        # Quoted text may well hold a line end and a comma, but hardly a tab or a lone quote.
        if self.mark != b"\t" and not any_match(_as_cell(quoted), self._lone_quote):
            return None
        for line, record in self.records(quoted, chunk.line):
            lines = record.splitlines()
            if len(lines) < 2 or any(each and each.count(self.mark) != width - 1 for each in lines):
                continue
            if self.mark == b"\t" or all(b'"' in lines[n].split(self.mark) for n in (0, -1)):
                return line + count_line_ends(chunk.data[:start])
        return None

    def quote_error(self, line: int) -> DataError:
        return DataError(
            f"{self._file}, line {line}: a quote is not closed, or text follows its closing. If "
            "quotes are plain characters in this file, set the option quote to False (--no-quote). "
            'Otherwise put the whole cell in quotes, and write a quote inside it as "".'
        )

    def _has_quotes(self, data: bytes) -> bool:
        return self._quoting and b'"' in data

    def _quoted_part(self, data: bytes) -> tuple[int, bytes]:
        """Return the lines from the first quote to the last, and where they start."""
        if not self._has_quotes(data):
            return 0, b""
        start = data.rfind(b"\n", 0, data.index(b'"')) + 1
        return start, data[start : data.find(b"\n", data.rindex(b'"')) + 1 or None]

    def _whole_records(self, data: bytes) -> tuple[bytes, bytes]:
        """Split data after its last good record, and take the spaces from around quoted cells."""
        start, quoted = self._quoted_part(data)
        if not quoted or any_match(_as_cell(quoted), self._tidy):
            return data, b""
        good = self._records.match(data, start)
        end = good.end() if good else start
        if any_match(_as_cell(data[start:end]), self._tidy):
            return data[:end], data[end:]
        tidied = pc.replace_substring_regex(_as_cell(data[:end]), self._padded, r"\1\2")
        return tidied[0].as_py(), data[end:]

    def _cells(self, records: Sequence[bytes]) -> Iterable[Sequence[str]]:
        widths = [self.width(record) for record in records]
        if (most := max(widths, default=1)) > _MAX_CELLS:
            raise LimitError(f"{self._file}: over {MAX_COLUMNS:,} columns, the most in a table.")
        pairs, most = zip(records, widths, strict=True), max(most, 2)  # No line is then empty.
        even = b"".join(record + self.mark * (most - width) + b"\n" for record, width in pairs)
        rows = zip(*(column.to_pylist() for column in self.columns(even, most)), strict=True)
        return ([c or "" for c in row[:width]] for row, width in zip(rows, widths, strict=True))


def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


def _as_cell(data: bytes) -> pa.Array:
    offsets = pa.py_buffer(array("q", [0, len(data)]))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
