"""Tells numbers and dates from words, in any language, so that rows can be told from the rest.

This only looks at a few lines at either end of a file. `patterns` decides a column's type.
"""

import re
from collections import Counter
from collections.abc import Sequence

from tablewright.declarations.files import File
from tablewright.formats.notation import MISSING

_SAMPLE_ROWS = 20

_CONTENTS = re.compile(
    r"(?P<gap>[-*.:?–—…]*|[<>≤≥] ?[\d.,]+|NaN|nan|#[A-Z/0]+[!?]?)"
    r"|(?P<date>(\d{1,4}([-/.])\d\d?\4\d{1,4}|\d\d?\W{0,2}[^\W\d]{3,9}\W{0,2}(\d\d){1,2}"
    r"|[^\W\d]{3,9} \d\d?, \d{4}|\d{4}-W\d\d)([ T]\d\d?:.*)?|\d\d?:\d\d(:[\d.]+)?)"
    r"|(?P<number>[-+−]?[.,]?\d+([\s.,']\d+)*([eE][-+]?\d+)?( ?%)?)"
)


def content_of(cell: str, file: File) -> str | None:
    """Return "number", "date" or "text", or None for a cell that is empty or marks a gap."""
    cell = cell.strip()
    if cell in MISSING or cell in file.nulls:
        return None
    match = _CONTENTS.fullmatch(cell) if len(cell) < 50 else None
    content = match.lastgroup if match else "text"
    return None if content == "gap" else content


def column_contents(rows: Sequence[Sequence[str]], width: int, file: File) -> list[str | None]:
    """Return "number" or "date" for each column that mostly holds these, and None for others."""
    found = []
    for position in range(width):
        cells = [row[position] for row in rows[:_SAMPLE_ROWS] if position < len(row)]
        contents = Counter(filter(None, (content_of(cell, file) for cell in cells)))
        usual = max(("number", "date"), key=lambda content: contents[content])
        found.append(usual if contents[usual] and contents[usual] >= contents["text"] else None)
    return found


def count_fits(cells: Sequence[str], contents: Sequence[str | None], file: File) -> tuple[int, int]:
    """Count a line's cells that fit their column of numbers or dates, and those that do not."""
    pairs = zip(cells, contents, strict=False)
    fits = [
        own == content for cell, content in pairs if content and (own := content_of(cell, file))
    ]
    return sum(fits), len(fits) - sum(fits)


def num_filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))
