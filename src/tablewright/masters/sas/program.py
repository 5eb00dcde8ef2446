"""Parses a SAS program for the datasets that it reads and the inline fixes that it makes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from tablewright.masters.sas.tokens import Token, statements

MAX_NESTING = 20
MAX_TERMS = 20
MAX_COMBINATIONS = 100

_CONDITION_WORDS = ("if", "%if", "where", "when", "while", "until", "ifn", "ifc")
_LIST_ENDS = ("where", "group", "order", "having", "select", "union", "except", "intersect")

Match = tuple[tuple[str, Token], ...]
"""Columns and the literals that they must all equal. A missing number has the kind `missing`."""


@dataclass(frozen=True)
class Assignment:
    variable: str
    value: Token


@dataclass
class Fix:
    """`if <one of the matches> then <the assignments>`."""

    line: int
    matches: list[Match]
    assignments: list[Assignment] = field(default_factory=list)


class _Unparsed(Exception):
    """A statement is not in the form of a simple fix."""


def members_read(program: str, libref: str) -> set[str]:
    """Return the library's members that `set`, `merge`, `from` or `join` name, in lower case.

    A name that a macro variable decides keeps its `&` or `%`.
    """
    found: set[str] = set()
    for tokens in statements(program):
        reading = False
        for index, token in enumerate(tokens):
            if token.is_any("set", "merge"):
                reading = index == 0 or tokens[index - 1].is_any("then", "else", "%then", "%else")
            elif token.is_any("from", "join"):
                reading = True
            elif token.is_any(*_LIST_ENDS) and not _is_option(tokens, index):
                reading = False
            elif reading and token.is_any(libref.lower()) and index + 2 < len(tokens):
                dot, member = tokens[index + 1 : index + 3]
                if dot.is_any(".") and not tokens[index - 1].is_any("."):
                    found.add(member.text if member.kind == "word" else "&")
    return found


def writes_member(program: str, libref: str, member: str) -> bool:
    """Return whether a `data` statement, `create table` or `out=` names this library member."""
    for tokens in statements(program):
        for index in range(1, len(tokens) - 2):
            if [token.text for token in tokens[index : index + 3]] == [libref, ".", member] and (
                tokens[0].is_any("data")
                or tokens[index - 1].is_any("table")
                or [token.text for token in tokens[index - 2 : index]] == ["out", "="]
            ):
                return True
    return False


def _is_option(tokens: Sequence[Token], index: int) -> bool:
    return index + 1 < len(tokens) and tokens[index + 1].is_any("=")


def inline_fixes(program: str, key_columns: Collection[str]) -> tuple[list[Fix], list[int]]:
    """Return the fixes whose condition uses a key column, and the lines of any unparsed ones."""
    keys = {name.lower() for name in key_columns}
    fixes: list[Fix] = []
    unparsed: list[int] = []
    # For each open `do` or `select`: whether its condition uses a key, and the fix it belongs to.
    blocks: list[tuple[bool, Fix | None]] = []
    after_keyed = False
    for tokens in statements(program):
        first = tokens[0]
        if len(tokens) == 1 and first.is_any("end"):
            after_keyed = bool(blocks) and blocks.pop()[0]
            continue
        if first.is_any("run", "quit", "data", "proc") and not _is_option(tokens, 0):
            blocks.clear()
        inside_keyed, enclosing = blocks[-1] if blocks else (False, None)
        keyed = _conditions_on(tokens, keys)
        is_else = first.is_any("else") and not (tokens[1:] and tokens[1].is_any("if"))
        fix = None
        try:
            if tokens[-1].kind == "unclosed" or (is_else and after_keyed):
                raise _Unparsed
            if inside_keyed:
                if enclosing is None:
                    raise _Unparsed
                enclosing.assignments.append(_assignment(tokens))
            elif keyed:
                fix = _fix(tokens[first.is_any("else") :])
                fixes.append(fix)
        except _Unparsed:
            # A block whose own condition is unreadable was reported once, at its first line.
            if enclosing is not None or not inside_keyed or keyed or tokens[-1].kind == "unclosed":
                unparsed.append(first.line)
        if _opens_block(tokens):
            blocks.append((keyed or inside_keyed, fix))
        after_keyed = keyed
    return fixes, unparsed


def _conditions_on(tokens: Sequence[Token], keys: Collection[str]) -> bool:
    in_condition = len(tokens) > 1 and tokens[0].is_any("select") and tokens[1].is_any("(")
    for token in tokens:
        if token.is_any(*_CONDITION_WORDS):
            in_condition = True
        elif token.is_any("then", "%then", "order", "group"):
            in_condition = False
        elif in_condition and token.kind == "word" and token.text in keys:
            return True
    return False


def _opens_block(tokens: Sequence[Token]) -> bool:
    if tokens[0].is_any("do"):
        return not _is_option(tokens, 0)
    if tokens[0].is_any("select"):
        return len(tokens) == 1 or (tokens[1].is_any("(") and tokens[-1].is_any(")"))
    return any(
        before.is_any("then", "else", "otherwise", ")") and token.is_any("do")
        for before, token in pairwise(tokens)
    )


def _fix(tokens: Sequence[Token]) -> Fix:
    parser = _FixParser(tokens)
    parser.expect("if")
    fix = Fix(tokens[0].line, parser.alternatives(0))
    parser.expect("then")
    action = tokens[parser.position :]
    if not (len(action) == 1 and action[0].is_any("do")):
        fix.assignments.append(_assignment(action))
    return fix


def _assignment(tokens: Sequence[Token]) -> Assignment:
    parser = _FixParser(tokens)
    variable = parser.name()
    parser.expect("=")
    value = parser.literal()
    if parser.position < len(tokens):
        raise _Unparsed
    return Assignment(variable, value)


class _FixParser:
    """Recursive descent over equalities with literals, joined by `and` and `or`."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens, self.position = tokens, 0

    def alternatives(self, depth: int) -> list[Match]:
        matches = self._conjunction(depth)
        while self._accept("or", "|"):
            matches += self._conjunction(depth)
        return matches

    def _conjunction(self, depth: int) -> list[Match]:
        matches = self._term(depth)
        while self._accept("and", "&"):
            others = self._term(depth)
            if len(matches) * len(others) > max(len(matches), len(others), MAX_COMBINATIONS):
                raise _Unparsed
            matches = [match + other for match in matches for other in others]
            if max(map(len, matches)) > MAX_TERMS:
                raise _Unparsed
        return matches

    def _term(self, depth: int) -> list[Match]:
        if depth < MAX_NESTING and self._accept("("):
            matches = self.alternatives(depth + 1)
            self.expect(")")
            return matches
        name = self.name()
        if self._accept("=", "eq"):
            return [((name, self.literal()),)]
        self.expect("in")
        return [((name, value),) for value in self._list()]

    def _list(self) -> Iterator[Token]:
        self.expect("(")
        yield self.literal()
        while not self._accept(")"):
            self._accept(",")
            yield self.literal()

    def name(self) -> str:
        token = self._next()
        if token.kind != "word" or "&" in token.text or "%" in token.text:
            raise _Unparsed
        return token.text

    def literal(self) -> Token:
        token = self._next()
        if token.is_any("."):
            # `.A` to `.Z` and `._` are missing too.
            ahead = self._tokens[self.position : self.position + 1]
            self.position += any(t.kind == "word" and len(t.text) == 1 for t in ahead)
            return token._replace(kind="missing")
        if token.is_any("-", "+") and (number := self._next()).kind == "number":
            return number._replace(text=token.text + number.text)
        if token.kind not in ("number", "string", "d", "dt", "t"):
            raise _Unparsed
        return token

    def expect(self, text: str) -> None:
        if not self._accept(text):
            raise _Unparsed

    def _accept(self, *texts: str) -> bool:
        found = self.position < len(self._tokens) and self._tokens[self.position].is_any(*texts)
        self.position += found
        return found

    def _next(self) -> Token:
        if self.position == len(self._tokens):
            raise _Unparsed
        self.position += 1
        return self._tokens[self.position - 1]
