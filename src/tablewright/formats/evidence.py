"""What a column's cells show about its type and notation. A `Profile` adds it up."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.engines.types import column_type
from tablewright.formats.arrays import texts
from tablewright.formats.conversion import convert, without_missing
from tablewright.formats.notation import Notation
from tablewright.formats.objects import cell_role
from tablewright.formats.patterns import NUMBERS, formatted_type, patterns_of
from tablewright.formats.text_arrays import shapes_of

UNFORMATTED = "unformatted"
"""Among `formatted`: some cell does not fit the date format."""

_PLAIN_NUMBER = r"^-?\d*[.,]?\d+$"
_TRIED_ALONE = 20


@dataclass
class ColumnEvidence:
    """All that was seen in one column.

    `patterns` are those of its written cells, and `formatted` the types that the option
    `date_format` reads them as. `types` are those of its typed values, and `empty_types` those of
    pieces without any. `decimals` has each number of decimals, and `padded` those that end in 0.
    """

    patterns: set[str] = field(default_factory=set)
    formatted: set[str] = field(default_factory=set)
    types: set[str] = field(default_factory=set)
    empty_types: set[str] = field(default_factory=set)
    decimals: set[int] = field(default_factory=set)
    padded: set[int] = field(default_factory=set)

    def add(self, other: "ColumnEvidence") -> None:
        for each in fields(self):
            getattr(self, each.name).update(getattr(other, each.name))

    def may_merge(self) -> bool:
        """Return whether two cells can differ only in their last zeros, as 2.1 and 2.10 do."""
        return bool(self.padded) and max(self.padded) > min(self.decimals)


def of_values(column: pa.Field, values: pa.Array, given: Notation) -> ColumnEvidence:
    """Return the evidence of values that have a type."""
    if column.type == pa.null():
        return ColumnEvidence()
    if getattr(column.type, "value_type", None) == pa.null():
        return ColumnEvidence(empty_types={"text[]"})
    found = column_type(column)
    found = "timestamptz" if found == "timestamp" and given.tz else found
    if values.null_count == len(values):
        return ColumnEvidence(empty_types={found})
    if found == "text" and given.date_format:
        return ColumnEvidence({"text"}, _formatted(without_missing(convert(values, found)), given))
    return ColumnEvidence(types={found})


def of_cells(column: pa.Field, cells: pa.Array, given: Notation, declared: bool) -> ColumnEvidence:
    """Return the evidence of cells that are written as text."""
    cells = without_missing(cells)
    if cells.null_count == len(cells):
        return ColumnEvidence()
    role, shapes = cell_role(column), shapes_of(cells)
    found = ColumnEvidence(patterns_of(cells, shapes))
    if role == "numbers" and (neutral := found.patterns & {"1.5", "1.234", "1E5"}):
        # Certainly numbers, and no sign of how any other cell is written.
        found.patterns = found.patterns - neutral | {"1e+05"}
    if declared:
        found.patterns.discard("text")  # Conversion reports a bad cell.
        return found
    if role == "quoted" and found.patterns & {*NUMBERS, "-1E5", "boolean"}:
        found.patterns = {"text"}
    if given.date_format:
        found.formatted = _formatted(cells, given)
    if role != "numbers" and "text" not in found.patterns:
        numbers = shapes.filter(pc.match_substring_regex(shapes, _PLAIN_NUMBER))
        fractions = pc.replace_substring_regex(numbers, r"^-?\d*[.,]?", "", max_replacements=1)
        found.decimals = _lengths(fractions)
        found.padded = _lengths(fractions.filter(pc.ends_with(fractions, "0")))
    return found


class DistinctNumbers:
    """Finds out whether two distinct cells are one number, other than one that stands for NULL."""

    def __init__(self, mark: str, nulls: Sequence[str]) -> None:
        self._last_zeros = rf"([{mark}]\d*[1-9])0+$|[{mark}]0+$"
        self._nulls = self._shortest(texts(nulls))
        self._seen = [texts([])]
        self._merge = False

    def add(self, cells: pa.Array) -> None:
        if not self._merge:
            self._seen.append(pc.unique(without_missing(cells)).drop_null())
            # Each time they have doubled, so that memory follows the distinct cells.
            if sum(map(len, self._seen)) > 2 * len(self._seen[0]):
                self.would_merge()

    def would_merge(self) -> bool:
        if len(self._seen) > 1:
            self._seen = [pc.unique(pa.chunked_array(self._seen))]
            numbers = self._shortest(self._seen[0])
            numbers = numbers.filter(pc.invert(pc.is_in(numbers, value_set=self._nulls)))
            self._merge = pc.count_distinct(numbers).as_py() < len(numbers)
        return self._merge

    def _shortest(self, cells: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(cells, self._last_zeros, r"\1")


def _formatted(cells: pa.Array, given: Notation) -> set[str]:
    if cells.null_count == len(cells):
        return set()
    if found := formatted_type(cells, given):
        return {found}
    first = cells.drop_null().slice(0, _TRIED_ALONE)
    alone = (formatted_type(first.slice(at, 1), given) for at in range(len(first)))
    return {UNFORMATTED, *filter(None, alone)}


def _lengths(text: pa.Array) -> set[int]:
    return set(pc.unique(pc.binary_length(text)).to_pylist())
