"""The CSV parser: Arrow's, on text whose quotes and widths have been checked.

Arrow drops a stray quote without a word, knows no line numbers, and wants rows of one width. So
text is first cut into chunks of whole records, by one grammar that also finds what is wrong.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tablewright.declarations.files import File
from tablewright.declarations.limits import MAX_COLUMNS
from tablewright.errors import DataError, LimitError
from tablewright.formats.arrays import any_match, texts
from tablewright.formats.text_files import MAX_LINE, count_line_ends, read_chunk

CHUNK = 2 * 2**20

_MAX_CELLS = 2**14  # Excel pads a line to at most this many.
_OPEN = r'"[^"]*(?:""[^"]*)*'
_END = r"(?:\r\n|\r|\n|\Z)"


@dataclass(frozen=True)
class Chunk:
    """Whole records, the number of their first line, and how many line ends they hold."""

    text: str
    line: int
    line_ends: int

    @classmethod
    def of(cls, text: str, line: int) -> "Chunk":
        return cls(text, line, count_line_ends(text))


class CsvParser:
    """Parses one file's text with one delimiter. A record is a row's text, of one line or more."""

    def __init__(self, file: File, delimiter: str) -> None:
        self._file, self.delimiter = file, delimiter
        self._quoting = file.quote is not False
        mark = rf"\x{ord(delimiter):02x}"
        space = "" if file.verbatim or delimiter == " " else " "
        pad, ends = space and " *", rf"\r\n{mark}"
        bare = rf'{pad}(?:[^"{space}{ends}][^{ends}]*)?' if self._quoting else f"[^{ends}]*"
        cell = f'(?:{pad}{_OPEN}"{pad}|{bare})' if self._quoting else bare
        record = rf'(?:[^"\r\n]*(?![^\r\n])|(?>{cell}(?:{mark}{cell})*))'
        # Arrow runs the first two, and Python the others.
        self._tidy = rf'\A(?:{_OPEN}"|{bare})(?:[{ends}](?:{_OPEN}"|{bare}))*\z'
        self._padded = rf'{pad}({_OPEN}"){pad}|([^{ends}]+)'
        self._record = re.compile(f"({record}){_END}")
        self._records = re.compile(f"(?:(?>{record}{_END}))*")
        self._unfinished = re.compile(rf"(?>(?:{cell}{mark})*){pad}(?>{_OPEN})\Z")
        self._quoted_cell = re.compile(rf'(?<![^{mark}]){_OPEN}"')
        self._lone_quote = rf'(?:^|[{ends}])"(?:[{ends}]|$)'
        self.is_filled = re.compile(rf'[^\s{mark}"]' if self._quoting else rf"[^\s{mark}]").search

    def chunks(self, stream: TextIO, line: int) -> Iterator[Chunk]:
        """Yield the rest of a stream, which is at `line`. Raise at a quote that is out of place."""
        rest = ""
        while more := read_chunk(stream, self._file, max(CHUNK, len(rest))):
            text, rest = self._whole_records(rest + more)
            chunk = Chunk.of(text, line)
            yield chunk
            line += chunk.line_ends
            if rest and (len(rest) > MAX_LINE or not self._unfinished.match(rest)):
                break
        if rest:
            raise self.quote_error(line)

    def records(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        """Yield each record with the number of its first line."""
        line = chunk.line
        for match in self._record.finditer(chunk.text):
            if match[0]:
                yield line, match[1]
                line += 1 + (count_line_ends(match[1]) if '"' in match[1] else 0)

    def width(self, record: str) -> int:
        """Count a record's cells."""
        if self._has_quotes(record):
            record = self._quoted_cell.sub("", record)
        return record.count(self.delimiter) + 1

    def columns(self, text: str, width: int) -> list[pa.Array]:
        """Parse records of one width, or raise ArrowInvalid. A bare empty cell is NULL."""
        # Arrow takes a byte order mark off the start, and wants some text.
        data = ("\ufeff" + text if text.startswith("\ufeff") else text).encode()
        names = [str(position) for position in range(width)]
        if not data:
            return [texts([])] * width
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self._has_quotes(text) and '"',
                newlines_in_values=self._has_quotes(text),
                ignore_empty_lines=width > 1,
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
        records: dict[int, str] = {}
        stray: dict[int, Sequence[str]] = {}
        line, rest = 1, "".join(lines)
        while rest:
            text, rest = self._whole_records(rest)
            records.update(self.records(Chunk.of(text, line)))
            line += count_line_ends(text)
            if not rest or (len(records) > 1 and self._unfinished.match(rest)):
                break
            stray[line] = lines[line - 1].rstrip("\r\n").split(self.delimiter, _MAX_CELLS)
            line, rest = line + 1, rest[len(lines[line - 1]) :]
        rows = dict(zip(records, self._cells(list(records.values())), strict=True))
        return sorted((rows | stray).items()), set(stray)

    def merged_rows(self, chunk: Chunk, width: int) -> int | None:
        """Return the line of a record that is as likely to be several rows with stray quotes."""
        start, quoted = self._quoted_part(chunk.text)
        # Quoted text may well hold a line end and a comma, but hardly a tab or a lone quote.
        if self.delimiter != "\t" and not any_match(texts([quoted]), self._lone_quote):
            return None
        first = chunk.line + count_line_ends(chunk.text[:start])
        for line, record in self.records(Chunk(quoted, first, 0)):
            lines = re.split(r"[\r\n]+", record) if '"' in record else []
            if len(lines) > 1 and all(each.count(self.delimiter) + 1 == width for each in lines):
                ends = (lines[0].split(self.delimiter), lines[-1].split(self.delimiter))
                if self.delimiter == "\t" or all('"' in cells for cells in ends):
                    return line
        return None

    def quote_error(self, line: int) -> DataError:
        return DataError(
            f"{self._file}, line {line}: a quote is not closed, or text follows its closing. If "
            "quotes are plain characters in this file, set the option quote to False. Otherwise "
            'put the whole cell in quotes, and write a quote inside it as "".'
        )

    def _has_quotes(self, text: str) -> bool:
        return self._quoting and '"' in text

    def _quoted_part(self, text: str) -> tuple[int, str]:
        """Return the lines from the first quote to the last, and where they start."""
        if not self._has_quotes(text):
            return 0, ""
        start = text.rfind("\n", 0, text.index('"')) + 1
        return start, text[start : text.find("\n", text.rindex('"')) + 1 or None]

    def _whole_records(self, text: str) -> tuple[str, str]:
        """Split text after its last good record, and take the spaces from around quoted cells."""
        start, quoted = self._quoted_part(text)
        if not quoted or any_match(texts([quoted]).cast(pa.binary()), self._tidy):
            return text, ""
        good = self._records.match(text, start)
        end = good.end() if good else start
        tidied = pc.replace_substring_regex(texts([text[:end]]), self._padded, r"\1\2")
        return tidied[0].as_py(), text[end:]

    def _cells(self, records: Sequence[str]) -> Iterable[Sequence[str]]:
        widths = [self.width(record) for record in records]
        if (most := max(widths, default=1)) > _MAX_CELLS:
            raise LimitError(f"{self._file}: over {MAX_COLUMNS:,} columns, the most in a table.")
        pairs = zip(records, widths, strict=True)
        even = "".join(record + self.delimiter * (most - width) + "\n" for record, width in pairs)
        rows = zip(*(column.to_pylist() for column in self.columns(even, most)), strict=True)
        return ([c or "" for c in row[:width]] for row, width in zip(rows, widths, strict=True))
