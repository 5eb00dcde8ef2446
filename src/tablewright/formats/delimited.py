"""Reads CSV and TSV files: finds the delimiter, and fits each record to the header."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow as pa

from tablewright.declarations.files import File
from tablewright.errors import DataError
from tablewright.formats.arrays import texts
from tablewright.formats.cells import Block, cell_pieces
from tablewright.formats.contents import column_contents, content_of
from tablewright.formats.csv_parser import Chunk, CsvParser
from tablewright.formats.footer import UnevenRow
from tablewright.formats.header import Header, Line, find_header, head_size, num_known
from tablewright.formats.signature import SignedFile, unescaped
from tablewright.formats.source import Source
from tablewright.formats.text_files import lines, open_text
from tablewright.formats.threads import in_threads

_DELIMITERS = ",;\t|"


def delimited_source(file: File, known: Mapping[str, str]) -> Source:
    with open_text(file) as stream:
        first = list(islice(lines(stream, file), head_size(file)))
    if first and "\0" in first[0]:
        raise DataError(
            f'{file} is not plain text. If it is "utf-16", set the option encoding; if it is no '
            "CSV file, set the option format."
        )
    if first and re.match(r'\[?\s*\{\s*"[^"]*"\s*:', first[0]) and file.header is None:
        raise DataError(f"{file} looks like JSON. Set the option format to jsonl or json.")
    delimiter = file.delimiter
    signed = isinstance(file, SignedFile)
    if first and not signed and (hint := re.fullmatch(r'"?sep=([ !#-~\t])"?\s*', first[0])):
        delimiter, first[0] = delimiter or hint[1], "\n"
    above = min((file.header or (file.header is False and file.first_row) or 1) - 1, len(first))
    first[:above] = ["\n"] * above
    parser, head, stray = _parsed_head(first, delimiter, file, file.names or known)
    header = find_header(head, file, known, str(file), "line")
    if header.line in stray and not file.names:
        raise parser.quote_error(header.line)
    if len(header.names) == 1 and not delimiter and not num_known(header.names, known):
        _refuse_spaced([cells[0] for number, cells in head if number >= header.line], file)
    if signed:
        header = replace(header, names=unescaped(texts(header.names)).to_pylist())
    reader = _DelimitedReader(file, parser, header)
    return Source(
        str(file),
        lambda: cell_pieces(
            reader.unescaped if signed else reader.blocks, header, file, str(file), "line"
        ),
        file,
        delimiter=parser.delimiter,
    )


def _parsed_head(
    first: list[str], given: str | None, file: File, known: Collection[str]
) -> tuple[CsvParser, list[Line], set[int]]:
    """Parse with the delimiter that gives the table's column names, or the most even lines."""
    usual = "\t" if file.format == "tsv" else ","
    double_spaced = "".join(first[:2]).endswith("\r\r\n")  # As text mode writes CSV on Windows.
    found = []
    for delimiter in given or _DELIMITERS:
        if given or delimiter == usual or any(delimiter in line for line in first):
            parser = CsvParser(file, delimiter, double_spaced)
            head, stray = parser.head(first)
            rows = [cells for number, cells in head if number not in stray and any(cells)]
            widths = Counter(len(cells) for cells in rows if len(cells) > 1)
            even = max(widths.values(), default=0)
            # One line that happens to hold the character does not make it the delimiter.
            if delimiter != usual and widths.total() == 1 and len(rows) > 1:
                even = 0
            named = max((num_known(cells, known) for cells in rows[:20]), default=0)
            found.append(((named, 0 if named else even), delimiter == usual, parser, head, stray))
    found.sort(key=lambda each: each[:2], reverse=True)
    if len(found) > 1 and found[0][0] == found[1][0] and found[0][0][1]:
        raise DataError(
            f"{file}: both {found[0][2].delimiter!r} and {found[1][2].delimiter!r} may be what "
            "separates the cells. Set the option delimiter."
        )
    return found[0][2:]


def _refuse_spaced(cells: Sequence[str], file: File) -> None:
    """Raise if the only column splits at its spaces into names above numbers or dates."""
    names, *rows = [cell.split() for cell in cells if cell.strip()]
    even = len(names) > 1 and all(len(row) == len(names) for row in rows)
    if (
        even
        and any(column_contents(rows, len(names), file))
        and content_of(names[0], file) == "text"
    ):
        raise DataError(
            f'{file}: spaces seem to separate its cells. Set the option delimiter to " " if so, '
            'or to "," to read it as one column.'
        )


class _LineNumbers(Sequence[int]):
    """The lines of a block's rows, worked out only if a message needs them."""

    def __init__(self, find: Iterator[int]) -> None:
        self._find = find

    @cached_property
    def _numbers(self) -> list[int]:
        return list(self._find)

    def __getitem__(self, index: Any) -> Any:
        return self._numbers[index]

    def __len__(self) -> int:
        return len(self._numbers)


class _DelimitedReader:
    def __init__(self, file: File, parser: CsvParser, header: Header) -> None:
        self._file, self._parser, self._header = file, parser, header
        self._width = len(header.names)
        self._keeps_empty = parser.empty_line_is_row(self._width)
        self._named_width = max((n for n, name in enumerate(header.names, 1) if name), default=0)

    def blocks(self) -> Iterator[Block]:
        with open_text(self._file) as stream:
            above = list(islice(lines(stream, self._file), self._header.first_row - 1))
        chunks = self._without_footer(self._parser.chunks(above, self._width))
        for chunk, is_last, columns in in_threads(self._parsed, chunks):
            if columns is None:
                self._refuse_merged(chunk)
                yield from self._evened(chunk, is_last)
            else:
                yield columns, self._numbers(chunk, len(columns[0]))

    def _parsed(self, marked: tuple[Chunk, bool]) -> tuple[Chunk, bool, list[pa.Array] | None]:
        """Add the chunk's columns, or None if its records differ in width."""
        try:
            return *marked, self._parser.columns(marked[0].data, self._width)
        except pa.ArrowInvalid:
            return *marked, None

    def unescaped(self) -> Iterator[Block]:
        return (([*map(unescaped, columns)], numbers) for columns, numbers in self.blocks())

    def _numbers(self, chunk: Chunk, count: int) -> Sequence[int]:
        if count == chunk.line_ends + (not chunk.data.endswith((b"\r", b"\n"))):
            return range(chunk.line, chunk.line + count)
        self._refuse_merged(chunk)
        records = self._parser.records(chunk.data, chunk.line)
        return _LineNumbers(line for line, record in records if record or self._keeps_empty)

    def _refuse_merged(self, chunk: Chunk) -> None:
        in_doubt = self._file.quote is None and self._width > 1
        if in_doubt and (line := self._parser.merged_rows(chunk, self._width)):
            raise DataError(
                f"{self._file}, line {line}: a quote joins lines that each look like a whole row. "
                "Set the option quote to False (--no-quote) if it is a plain character, as a "
                "ditto mark is, or to True (--quote) if they are one row."
            )

    def _without_footer(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, bool]]:
        """Leave out `skip_footer` rows and the empty lines at the end. Mark the last chunk."""
        skip, is_filled = self._file.skip_footer or 0, self._parser.is_filled
        if isinstance(self._file, SignedFile) and not skip:  # There an empty line is a NULL.
            yield from ((chunk, False) for chunk in chunks)
            return
        held: deque[Chunk] = deque()
        num_filled = 0
        for chunk in chunks:
            num_filled += bool(held and is_filled(chunk.data))
            held.append(chunk)
            # Each later chunk with a row in it shows that the footer starts one row further on.
            while num_filled > skip:
                yield held.popleft(), False
                num_filled -= bool(is_filled(held[0].data))
        data = b"".join(chunk.data for chunk in held)
        if skip:
            records = [each for _, each in self._parser.records(data, 1)]
            filled = [count for count, each in enumerate(records, 1) if is_filled(each)]
            data = b"\n".join(records[: filled[-skip - 1]]) if len(filled) > skip else b""
        yield Chunk.of(data.rstrip(b"\r\n"), held[0].line), True

    def _evened(self, chunk: Chunk, is_last: bool) -> Iterator[Block]:
        """Fit records to the header's width. Raise unless only empty cells at the end differ."""
        parser, mark = self._parser, self._parser.mark
        found = parser.records(chunk.data, chunk.line)
        records = [each for each in found if self._keeps_empty or parser.is_filled(each[1])]
        even = []
        for _, record in records:
            width = parser.width(record)
            kept, *extra = record.rsplit(mark, max(width - self._width, 0))
            if width < self._named_width or any(each.strip() not in (b"", b'""') for each in extra):
                break
            even.append(kept + mark * (self._width - width) + b"\n")
        yield parser.columns(b"".join(even), self._width), [n for n, _ in records[: len(even)]]
        if rest := records[len(even) :]:
            ends_file = is_last and all(parser.width(text) != self._width for _, text in rest)
            raise UnevenRow(self._uneven(*rest[0]), len(rest) if ends_file else 0)

    def _uneven(self, line: int, record: bytes) -> str:
        width, header = self._parser.width(record), self._header
        expected = f"the header on line {header.line}" if header.line else "the first row"
        if width < self._width:
            cause = "The file may be cut short, or a cell with a line end needs quotes."
        elif self._width == 1:
            cause = "If the file has one column, set the option delimiter to a character it lacks."
        elif line == header.first_row:
            cause = "If the header leaves out a column, list them all in the option names."
        else:
            cause = "A cell that holds the delimiter needs quotes."
        if b'"' in record and self._file.quote is None:
            cause += " If quotes are plain characters, set the option quote to False (--no-quote)."
        return (
            f"{self._file}, line {line}: {width} cell{'s' * (width != 1)}, but "
            f"{'the option names' if self._file.names else expected} has {self._width}, "
            f"separated by {self._parser.delimiter!r}. {cause}"
        )
