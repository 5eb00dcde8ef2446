"""Reads CSV and TSV files.

Arrow reads each chunk that is plain: one row a line, all of one width, quotes only around whole
cells. It would silently misread other chunks, so those go to Python's strict parser.
"""

import csv
import io
import re
import sys
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice

import pyarrow as pa
import pyarrow.csv

from tablewright.declarations.files import File
from tablewright.errors import DataError
from tablewright.formats.arrays import any_match, texts
from tablewright.formats.cells import Block, cell_pieces
from tablewright.formats.header import HEAD_ROWS, Header, Line, find_header, num_filled, num_known
from tablewright.formats.source import Piece, Source, read_ahead
from tablewright.formats.text_files import MAX_LINE, lines, open_text, read_chunk

CHUNK = 8 * 2**20
_DELIMITERS = ",;\t|"


def delimited_source(file: File, known: Mapping[str, str]) -> Source:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with open_text(file) as stream:
        first = list(islice(lines(stream, file), (file.header or 0) + HEAD_ROWS))
    if first and "\0" in first[0]:
        raise DataError(
            f'{file.path} is not plain text. If it is "utf-16", set the option encoding.'
        )
    delimiter = file.delimiter
    if first and (hint := re.fullmatch(r'"?sep=([ -~\t])"?\s*', first[0])):
        delimiter, first[0] = delimiter or hint[1], "\n"
    delimiter = delimiter or _find_delimiter(first, file, known)
    label = str(file.path)
    header = find_header(_head(first, delimiter), file, known, label, "line")
    reader = _DelimitedReader(file, delimiter, header)

    def pieces() -> Iterator[Piece]:
        found = cell_pieces(reader.blocks(), header.names, file, label, "line")
        return read_ahead(found) if file.path.stat().st_size > CHUNK else found

    return Source(label, pieces, file, delimiter=delimiter)


def _head(first: Iterable[str], delimiter: str) -> list[Line]:
    reader = csv.reader(first, delimiter=delimiter, skipinitialspace=delimiter != " ")
    head: list[Line] = []
    number = 1
    with suppress(csv.Error):
        for cells in reader:
            head.append((number, cells))
            number = reader.line_num + 1
    return head


def _find_delimiter(first: list[str], file: File, known: Collection[str]) -> str:
    """Choose the delimiter that gives the table's column names, or the most equal-width lines."""
    usual = "\t" if file.format == "tsv" else ","

    def score(delimiter: str) -> tuple[int, int, bool]:
        rows = [cells for _, cells in _head(first, delimiter) if cells]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        even = max(widths.values(), default=0)
        # One line that happens to hold the character does not make it the delimiter.
        if delimiter != usual and even == 1 and len(rows) > 1:
            even = 0
        named = max((num_known(cells, known) for cells in rows[:20]), default=0)
        return named, 0 if named else even, delimiter == usual

    return max((d for d in _DELIMITERS if d == usual or any(d in x for x in first)), key=score)


class _DelimitedReader:
    def __init__(self, file: File, delimiter: str, header: Header) -> None:
        self._file = file
        self._delimiter = delimiter
        self._header = header
        self._width = len(header.names)
        self._named_width = max(n for n, name in enumerate(header.names, 1) if name)
        mark = f"\\x{ord(delimiter):02x}"
        cell = rf'(?:"(?:[^"\r\n]|"")*"| *(?:[^" \r\n{mark}][^\r\n{mark}]*)?)'
        self._plain = rf"\A{cell}(?:[\r\n{mark}]{cell})*\z"

    def blocks(self) -> Iterator[Block]:
        start, end = self._header.first_row, self._footer_start()
        with open_text(self._file) as stream:
            rest = lines(stream, self._file)
            # The header is parsed, not counted, because a name may hold a line break.
            deque(islice(rest, self._header.line - 1), 0)
            _, _, number = next(self._records(rest, self._header.line))
            deque(islice(rest, max(start - number, 0)), 0)
            number = max(start, number)
            while number < end and (chunk := read_chunk(stream, self._file, CHUNK)):
                columns = self._plain_columns(chunk)
                if columns and number + len(columns[0]) <= end:
                    yield columns, range(number, number + len(columns[0]))
                    number += len(columns[0])
                else:
                    block, number = self._strict_block(chunk, rest, number, end)
                    yield block

    def _plain_columns(self, chunk: str) -> list[pa.Array] | None:
        if '"' in chunk and not any_match(texts([chunk]).cast(pa.binary()), self._plain):
            return None
        data = chunk.encode()
        names = [str(position) for position in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=len(data) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _strict_block(
        self, chunk: str, rest: Iterator[str], number: int, end: int
    ) -> tuple[Block, int]:
        """Return the rows that start in the chunk, and the number of the line after them."""
        own = io.StringIO(chunk, newline="").readlines()
        stop = min(number + len(own), end)
        rows, numbers = [], []
        for first, cells, after in self._records(chain(own, rest), number):
            if len(cells) == self._width or num_filled(cells):
                rows.append(cells if len(cells) == self._width else self._resized(cells, first))
                numbers.append(first)
            if after >= stop:
                break
        columns = zip(*rows, strict=True) if rows else [()] * self._width
        return ([texts(column) for column in columns], numbers), after

    def _records(self, text: Iterable[str], start: int) -> Iterator[tuple[int, list[str], int]]:
        """Yield each row with the number of its first line, and of the line after it."""
        padded = not self._file.verbatim and self._delimiter != " "
        reader = csv.reader(text, delimiter=self._delimiter, skipinitialspace=padded, strict=True)
        number = start
        try:
            for cells in reader:
                yield number, cells, start + reader.line_num
                number = start + reader.line_num
        except csv.Error:
            raise DataError(
                f"{self._file.path}, line {number}: a quote is not closed, or text follows its "
                'closing. Put the whole cell in quotes, and write a quote inside it as "".'
            ) from None

    def _resized(self, cells: list[str], number: int) -> Sequence[str]:
        """Fit a row to the header's width. Raise unless only trailing empty cells differ."""
        if len(cells) >= self._named_width and not num_filled(cells[self._width :]):
            return (cells + [""] * self._width)[: self._width]
        cause = (
            "A cell that holds the delimiter needs quotes"
            if len(cells) > self._width
            else "The file may be cut short. If notes follow the table, set the option skip_footer"
        )
        raise DataError(
            f"{self._file.path}, line {number}: {len(cells)} cell{'s' * (len(cells) != 1)}, but "
            f"the header on line {self._header.line} has {self._width}, separated by "
            f"{self._delimiter!r}. {cause}."
        )

    def _footer_start(self) -> int:
        if not self._file.skip_footer:
            return sys.maxsize
        with open_text(self._file) as stream:
            rest = islice(lines(stream, self._file), self._header.line - 1, None)
            records = self._records(rest, self._header.line)
            starts = (number for number, cells, _ in records if "".join(cells).strip())
            return deque(starts, self._file.skip_footer)[0]
