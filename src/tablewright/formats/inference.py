"""Infers a source's column types, decimal marks and date order from all of its cells."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import pyarrow as pa

from tablewright.declarations.types import DATES, INTEGER_DIGITS, decimal_digits, is_number, widens
from tablewright.errors import DataError, SchemaError
from tablewright.formats.evidence import (
    UNFORMATTED,
    ColumnEvidence,
    DistinctNumbers,
    of_cells,
    of_values,
)
from tablewright.formats.matching import Matcher
from tablewright.formats.notation import Notation
from tablewright.formats.objects import cell_role
from tablewright.formats.patterns import COMMA, DATE_ORDERS, GROUPED, NOT_ROUND, POINT, type_of
from tablewright.formats.source import Piece, Source
from tablewright.formats.threads import in_threads

_LIKE_A_NUMBER = re.compile(r"(%[^bBaA])+(\.%\w)?")


class Profile:
    """The evidence in each column of a source. Nothing is ever decided by a sample.

    A `lazy` one reads a piece at each `advance`. Until it is `complete`, its notations only say
    what no later cell could change without itself being refused.
    """

    def __init__(self, source: Source, matcher: Matcher, *, lazy: bool = False) -> None:
        self.source = source
        self._matcher = matcher
        self.columns: dict[str, ColumnEvidence] = {}
        self.pieces_read = 0
        self.complete = False
        self._elsewhere: set[str] = set()
        self._found = in_threads(self._scan, matched_pieces(source, matcher))
        while not lazy and not self.complete:
            self.advance()

    def advance(self) -> None:
        if (found := next(self._found, None)) is not None:
            self.pieces_read += 1
            for name, evidence in found.items():
                self.columns.setdefault(name, ColumnEvidence()).add(evidence)
        else:
            self.complete = True
            self._apply_date_formats()
            for name in _merging(self.columns, [self]):
                self.columns[name].patterns.add("text")
        self._elsewhere = self._signs()

    def close(self) -> None:
        self._found.close()

    def notation(self, name: str) -> Notation:
        file, own = self.source.file, self._patterns(name)
        given = Notation.of(file, name)
        if file is None:
            return given
        order = own & DATE_ORDERS
        if self.complete and not order:
            order = self._elsewhere & DATE_ORDERS
            if not order and "dotted date" in own:
                order = {"day first"}
        signs = {None: frozenset(), ";": POINT | COMMA}.get(self.source.delimiter, POINT)
        decided = self.complete or own & signs
        return replace(
            given,
            decimal=file.decimal or self._decimal_mark(name),
            grouped=given.grouped or bool(decided and own & GROUPED),
            day_first="day first" in order if len(order) == 1 else None,
        )

    def is_in_doubt(self, name: str) -> bool:
        """Return whether the column has cells that an earlier notation read, and this refuses."""
        own = self._patterns(name)
        undecided = "1.234" in own and self.notation(name).decimal is None
        return undecided or bool(own & POINT and own & COMMA) or own >= DATE_ORDERS

    def cell_types(self, name: str) -> set[str]:
        if self._holds_lists(name):
            return {"text"}
        found = type_of(self._patterns(name), self.notation(name))
        return {found} if found else set()

    def written_cells(self, names: Collection[str]) -> Iterator[tuple[str, pa.Array]]:
        """Read these columns again."""
        for piece, positions in matched_pieces(self.source, self._matcher):
            for name in positions.keys() & names:
                if cell_role(piece.batch.field(positions[name])) == "written":
                    yield name, piece.batch.column(positions[name])

    def _patterns(self, name: str) -> set[str]:
        return self.columns[name].patterns if name in self.columns else set()

    def _scan(self, matched: tuple[Piece, Mapping[str, int]]) -> dict[str, ColumnEvidence]:
        (piece, positions), found = matched, {}
        for name, position in positions.items():
            field, values = piece.batch.field(position), piece.batch.column(position)
            declared, given = self._matcher.known.get(name), Notation.of(self.source.file, name)
            if not cell_role(field):
                if declared is None:
                    found[name] = of_values(field, values, given)
            elif declared is None:
                settled = "text" in self._patterns(name) and (
                    not given.date_format or UNFORMATTED in self.columns[name].formatted
                )
                found[name] = ColumnEvidence() if settled else of_cells(field, values, given, False)
            elif self.source.file and (is_number(declared) or declared in DATES):
                found[name] = of_cells(field, values, given, True)
        return found

    def _apply_date_formats(self) -> None:
        """Make dates of the undeclared columns that the option `date_format` is meant for."""
        given = self.source.file.date_format if self.source.file else None
        # A pattern such as %Y%m%d may fit a column of ids too.
        numeric = isinstance(given, str) and _LIKE_A_NUMBER.fullmatch(given)
        meant = [name for name, kind in self._matcher.known.items() if kind in DATES]
        numbers = []
        for name, evidence in self.columns.items():
            types = evidence.formatted - {UNFORMATTED}
            own = not isinstance(given, str) and Notation.of(self.source.file, name).date_format
            if own and name not in self._matcher.known:
                evidence.patterns = types or {"timestamp" if re.search("%[HIXT]", own) else "date"}
            elif types and numeric and not evidence.patterns & set(DATES):
                evidence.patterns = types
                numbers.append(name)
            elif types and UNFORMATTED not in evidence.formatted:
                evidence.patterns = types
        if numbers and len(meant := meant + numbers) > 1:
            raise DataError(
                f"{self.source.label}: the date_format {given} fits the columns "
                f"{', '.join(map(repr, meant[:10]))}, and some may hold numbers. Give it for each "
                f'column of dates: date_format={{"{meant[-1]}": "{given}"}}, or in a command '
                f"--date-format '{meant[-1]}={given}'."
            )

    def _holds_lists(self, name: str) -> bool:
        """Among commas, or as text in a workbook, "1,5" is as likely to be a list."""
        comma = self.source.file and self.source.file.decimal == ","
        return (
            self._patterns(name) & COMMA == {"1,5"}
            and self.source.delimiter in (",", None)
            and not comma
            and name not in self._matcher.known
        )

    def _may_be_counts(self, name: str) -> bool:
        """Return whether whole numbers beside 3.400 suggest that its point marks thousands."""
        if name in self._matcher.known or "12" not in self._patterns(name):
            return False
        # Offices that write 3400 so seldom put commas between cells, and a true number has no
        # last zero. Whatever pads 3.4 to three decimals would pad the whole numbers too.
        return self.source.delimiter not in (",", None) or 3 in self.columns[name].padded

    def _signs(self) -> set[str]:
        """Return the decimal marks of all columns of numbers, and the orders of all dates."""
        found: set[str] = set()
        for name, evidence in self.columns.items():
            kind = self._matcher.known.get(name)
            if kind is None and not self._holds_lists(name):
                kind = type_of(evidence.patterns, Notation())
            if kind and is_number(kind):
                found |= evidence.patterns & (POINT | COMMA)
            elif kind in DATES:
                found |= evidence.patterns & DATE_ORDERS
        return found

    def _decimal_mark(self, name: str) -> str | None:
        own, delimiter = self._patterns(name), self.source.delimiter
        # In a workbook, 1.5 may be a true number, which shows nothing about a 1,234 typed as text.
        if own & POINT and (delimiter or "1,234.5" in own or "1,234" not in own):
            return "."
        point, comma = bool(self._elsewhere & POINT), bool(self._elsewhere & COMMA)
        if own & COMMA and (delimiter == ";" or "1.234" not in own):
            return ","
        if not self.complete:
            return None if comma or delimiter == ";" else "."
        # 1,234 has one reading as a whole number. Where it could be decimals, 25,000 has two.
        is_count = self._matcher.known.get(name) in INTEGER_DIGITS
        thousands = is_count and (NOT_ROUND in own or delimiter == ",")
        if delimiter == ";":
            if comma != point:
                return "," if comma else "."
            return "," if thousands and not point and "1,234" not in own else None
        # With any other delimiter, 1.234 is a fraction unless another cell suggests otherwise.
        if "1.234" in own:
            lists = not delimiter and any(map(self._holds_lists, self.columns))
            doubt = "1,234" in own or is_count or lists or self._may_be_counts(name)
            return None if comma or (doubt and not (point and delimiter)) else "."
        if comma:
            return None if point else ","
        return "." if thousands or (point and delimiter) else None


def matched_pieces(source: Source, matcher: Matcher) -> Iterator[tuple[Piece, dict[str, int]]]:
    """Yield each piece with the positions of the table's columns in it."""
    for piece in source.pieces():
        if names := piece.batch.schema.names:
            yield piece, matcher.match(names, source.label, complete=not source.sparse)


def infer_types(profiles: Sequence[Profile], known: Collection[str]) -> dict[str, str]:
    """Return the type of each undeclared column, in order of appearance. The default is text."""
    names = dict.fromkeys(name for profile in profiles for name in profile.columns)
    totals = {name: ColumnEvidence() for name in names if name not in known}
    for profile in profiles:
        for name in totals.keys() & profile.columns.keys():
            totals[name].add(profile.columns[name])
            totals[name].types |= profile.cell_types(name)
    for name in _merging(totals, profiles) if len(profiles) > 1 else ():
        totals[name].types = {"text"}
    return {
        name: reduce(partial(common_type, name), _types(total)) for name, total in totals.items()
    }


def _types(total: ColumnEvidence) -> list[str]:
    return sorted(total.types) or [min(total.empty_types, default="text")]


def _merging(columns: Mapping[str, ColumnEvidence], profiles: Sequence[Profile]) -> list[str]:
    """Return the columns whose distinct cells would become one number, as 2.1 and 2.10 would."""
    nulls = {null for each in profiles if each.source.file for null in each.source.file.nulls}
    suspects = {}
    for name in (name for name, evidence in columns.items() if evidence.may_merge()):
        marks = {p.notation(name).decimal for p in profiles if p.cell_types(name) == {"double"}}
        if marks:
            suspects[name] = DistinctNumbers("".join(m or "." for m in marks), list(nulls))
    for profile in profiles if suspects else ():
        for name, cells in profile.written_cells(suspects):
            suspects[name].add(cells)
    return [name for name, numbers in suspects.items() if numbers.would_merge()]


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
