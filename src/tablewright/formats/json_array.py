"""Reads a JSON file that is one array of objects, a bounded number of objects at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from tablewright.declarations.files import File
from tablewright.errors import DataError, LimitError
from tablewright.formats import json_lines
from tablewright.formats.source import Piece, Source, place_by_number
from tablewright.formats.text_files import MAX_LINE, open_text

_NOT_SPACE = re.compile(r"[^ \t\r\n]")


def json_array_source(file: File) -> Source:
    def pieces() -> Iterator[Piece]:
        with open_text(file) as stream, json_lines.json_limits(file):
            for records in _ArrayReader(stream, file).records():
                batch = json_lines.record_batch(list(records.values()), file)
                yield Piece(batch, place_by_number("object", list(records)))

    return Source(str(file), pieces, file, sparse=True)


class _ArrayReader:
    def __init__(self, stream: TextIO, file: File) -> None:
        self._stream, self._file = stream, file
        self._text, self._at = "", 0
        self._lines = self._reads = 0

    def records(self) -> Iterator[dict[int, dict[str, Any]]]:
        """Yield groups of objects, by their numbers from 1."""
        if self._peek() != "[":
            raise DataError(
                f"{self._file} is not a JSON array such as [{{...}}, {{...}}]. "
                'If it has one object on each line, set the option format to "jsonl".'
            )
        self._at += 1
        group, number, reads = {}, 0, self._reads
        while self._peek() != "]":
            if number:
                self._expect(",", "a comma or ] is missing")
                self._at += 1
            self._expect("{", "an item is not an object")
            number += 1
            if record := self._object():
                group[number] = record
            if group and reads != self._reads:
                yield group
                group, reads = {}, self._reads
        self._at += 1
        self._expect("", "there is more after the array")
        if group:
            yield group

    def _object(self) -> dict[str, Any]:
        while True:
            try:
                record, self._at = json_lines.DECODER.raw_decode(self._text, self._at)
                return dict(record)
            except json.JSONDecodeError as error:
                # A word such as -Infinity, or a string, may only be cut by the end of the chunk.
                unfinished = error.pos > len(self._text) - 16 or "Unterminated" in error.msg
                if unfinished and len(self._text) - self._at >= MAX_LINE:
                    limit = f"an object holds at most {MAX_LINE // 2**20} MiB"
                    raise LimitError(f"{self._file}: {limit}.") from None
                if not (unfinished and self._read_more()):
                    raise self._error(error.msg, error.pos) from None
            except ValueError as error:
                raise self._error(f"an object {error}", self._at) from None

    def _peek(self) -> str:
        """Skip spaces and return the next character, which is empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _expect(self, character: str, problem: str) -> None:
        if (found := self._peek()) != character:
            raise self._error(problem if found else "it is cut short", self._at)

    def _read_more(self) -> bool:
        # Doubling, so that a long object is parsed only a few times.
        more = self._stream.read(max(json_lines.CHUNK, len(self._text) - self._at))
        if more:
            self._lines += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
            self._reads += 1
        return bool(more)

    def _error(self, problem: str, at: int) -> DataError:
        line = 1 + self._lines + self._text.count("\n", 0, at)
        return DataError(
            f"{self._file}, line {line}: not a valid JSON array of objects ({problem})."
        )
