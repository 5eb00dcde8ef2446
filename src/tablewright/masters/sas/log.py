"""Finds the datasets that a SAS log reports as read and written.

A log may print patient data, in any encoding. It is searched as bytes, and only names are returned.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

_LONGEST_NOTE = 400
_NAME = rb"(\w{1,32})\.(\w{1,32})"
_READ = re.compile(rb"NOTE: There (?:were|was) \d+ observations? read from the data set " + _NAME)
_WRITTEN = re.compile(
    rb"NOTE: (?:The data set %s has \d+ observations?|Table %s created,)" % (_NAME, _NAME)
)
# A header has the page number, the title and the time; a narrow page gives the time its own line.
_PAGE_HEADER = re.compile(rb"\f|\d*+\s++The SAS System\b|\s++\d\d:\d\d \w+day, ")


class Access(NamedTuple):
    verb: Literal["read", "wrote"]
    libref: str
    member: str


def accesses(lines: Iterable[bytes]) -> Iterator[Access]:
    """Yield the reads and writes in SAS's own notes, in order, with names in lower case."""
    for note in _notes(lines):
        if match := _READ.match(note) or _WRITTEN.match(note):
            libref, member = (name.decode().lower() for name in match.groups() if name)
            yield Access("read" if match.re is _READ else "wrote", libref, member)


def _notes(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each note as one line, rejoined across wrapping and page breaks."""
    note = b""
    for raw in lines:
        # UTF-16 is ASCII with zeros between, as far as these notes go.
        line = raw.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")[:_LONGEST_NOTE]
        if line.startswith(b"\fNOTE:"):
            line = line[1:]
        if not line.strip() or _PAGE_HEADER.match(line):
            continue
        if line[:1].isspace():
            if 0 < len(note) < _LONGEST_NOTE:
                note = b" ".join([note, *line.split()])
            continue
        if note:
            yield note
        note = b" ".join(line.split()) if line.startswith(b"NOTE:") else b""
    if note:
        yield note
