"""Infers a source's column types, decimal marks and date order from all of its cells."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.types import INTEGER_DIGITS, decimal_digits, widens
from tablewright.engines.types import column_type
from tablewright.errors import SchemaError
from tablewright.formats.conversion import without_missing
from tablewright.formats.matching import Matcher
from tablewright.formats.notation import Notation
from tablewright.formats.objects import cell_role
from tablewright.formats.patterns import COMMA, NUMBERS, POINT, patterns_of, type_of
from tablewright.formats.source import Source

_DATE_ORDERS = {"day first", "month first"}


class Profile:
    """The patterns and types in each column of a source, from a full pass, never a sample."""

    def __init__(self, source: Source, matcher: Matcher) -> None:
        self._source = source
        self._given = Notation.of(source.file)
        self._declared = matcher.known
        self.patterns: dict[str, set[str]] = defaultdict(set)
        self.types: dict[str, set[str]] = {}
        self.types_without_values: dict[str, str] = {}
        for piece in source.pieces():
            schema = piece.batch.schema
            if not schema.names:
                continue
            positions = matcher.match(schema.names, source.label, complete=not source.sparse)
            for name, position in positions.items():
                field, declared = schema.field(position), matcher.known.get(name)
                if declared is None or (declared != "text" and source.file and cell_role(field)):
                    self._scan(name, field, piece.batch.column(position), declared is not None)
        self._all_patterns = set().union(*(s for s in self.patterns.values() if "text" not in s))

    def notation(self, name: str) -> Notation:
        own = self.patterns[name]
        if self._source.file is None:
            return self._given
        order = own & _DATE_ORDERS or self._all_patterns & _DATE_ORDERS
        if not order and "dotted date" in own:
            order = {"day first"}
        return replace(
            self._given,
            decimal=self._source.file.decimal or self._decimal_mark(name),
            grouped=bool(own & {"1,234", "1.234", "1 234", "1,234.5", "1.234,5"}),
            day_first="day first" in order if len(order) == 1 else None,
        )

    def cell_types(self, name: str) -> set[str]:
        patterns = self.patterns[name]
        if "1,5" in patterns and self._source.delimiter == "," and self._given.decimal != ",":
            return {"text"}  # Among commas, "1,5" is as likely to be a list.
        found = type_of(patterns, self.notation(name))
        return {found} if found else set()

    def _scan(self, name: str, field: pa.Field, values: pa.Array, declared: bool) -> None:
        types = self.types.setdefault(name, set())
        if role := cell_role(field):
            patterns = self.patterns[name]
            if declared or "text" not in patterns:
                distinct = without_missing(pc.unique(values)).drop_null()
                found = patterns_of(distinct, self._given)
                if role == "quoted" and not declared and found & {*NUMBERS, "boolean"}:
                    found = {"text"}
                # Ignore a bad cell in a declared column. Conversion reports it later.
                patterns |= found - {"text"} if declared else found
        elif field.type != pa.null():
            if getattr(field.type, "value_type", None) == pa.null():
                self.types_without_values[name] = "text[]"
            elif values.null_count < len(values):
                types.add(column_type(field))
            else:
                self.types_without_values[name] = column_type(field)

    def is_ambiguous(self, name: str) -> bool:
        """Return whether the column has cells like 1.234 whose decimal mark is undecided."""
        return "1.234" in self.patterns[name] and self.notation(name).decimal is None

    def _decimal_mark(self, name: str) -> str | None:
        own = self.patterns[name]
        if own & POINT:
            return "."
        point, comma = bool(self._all_patterns & POINT), bool(self._all_patterns & COMMA)
        if self._source.delimiter == ";":
            if own & COMMA or comma != point:
                return "," if own & COMMA or comma else "."
            return None
        # With any other delimiter, 1.234 is a fraction unless another cell suggests otherwise.
        if "1.234" in own:
            doubt = "1,234" in own or self._declared.get(name) in INTEGER_DIGITS
            return None if comma or (doubt and not point) else "."
        if own & COMMA or (comma and not point):
            return ","
        # In a workbook, numeric cells do not show the notation of numbers typed as text.
        return "." if point and not comma and self._source.delimiter else None


def infer_types(profiles: Sequence[Profile], known: Iterable[str]) -> dict[str, str]:
    """Return the type of each undeclared column, in order of appearance. The default is text."""
    names = dict.fromkeys(name for profile in profiles for name in profile.types)
    inferred = {}
    for name in names.keys() - set(known):
        types: set[str] = set()
        fallback = "text"
        for profile in profiles:
            types |= profile.types.get(name, set()) | profile.cell_types(name)
            fallback = profile.types_without_values.get(name, fallback)
        inferred[name] = reduce(lambda a, b: common_type(name, a, b), sorted(types or {fallback}))
    return {name: inferred[name] for name in names if name in inferred}


def common_type(name: str, first: str, second: str) -> str:
    """Return a type for values of both types. Conversion later checks that each value fits."""
    if first.endswith("[]") and second.endswith("[]"):
        return common_type(name, first[:-2], second[:-2]) + "[]"
    if widens(first, second) or widens(second, first):
        return second if widens(first, second) else first
    if "text" in (first, second):
        return "text"
    digits = [decimal_digits(first), decimal_digits(second)]
    if all(digits):
        return f"decimal(38,{max(found[1] for found in digits if found)})"
    if any(digits) and {first, second} & {"real", "double"}:
        return "double"
    raise SchemaError(f"Column {name!r} holds both {first} and {second}. Declare its type.")
