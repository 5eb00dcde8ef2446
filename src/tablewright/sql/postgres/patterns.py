"""Rewrites the pattern of a DuckDB regular expression (RE2) in PostgreSQL's syntax.

Both engines agree on whether a text matches. If it can match in several ways, RE2 takes the first
match and PostgreSQL the longest, so extracting or replacing needs an unambiguous pattern.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, combinations, takewhile

from tablewright.engines.scratch import scratch
from tablewright.sql.postgres.rules import refusal

Ranges = tuple[tuple[int, int], ...]
_MAX_REPEATS = 255
_ANCHORS = {"^": "^", "$": "$", r"\A": "^", r"\z": "$", r"\b": r"\y"}
_TOKEN = re.compile(
    r"""(?P<repeat>(?:[*+?]|\{(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\})\??)
    | (?P<group>\((?:\?:|\?P?<\w+>|(?!\?)))
    | (?P<unknown>\(\?|\\[0-9BCEQ])
    | \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]
    | \\[pPx]\{[^}]*\} | \\x.. | \\[pP]. | \\. | .""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class _Piece:
    """A character class (`ranges`), a group (`branches`) or else an anchor, with its repeats."""

    ranges: Ranges = ()
    branches: tuple[tuple[_Piece, ...], ...] = ()
    captures: bool = False
    min_count: int = 1
    max_count: int | None = 1
    lazy: bool = False

    @property
    def body_can_be_empty(self) -> bool:
        return not self.ranges and (not self.branches or any(map(_can_be_empty, self.branches)))

    @property
    def first(self) -> Ranges:
        return self.ranges + tuple(span for b in self.branches for span in _first(b, ()))

    def walk(self) -> Iterator[_Piece]:
        yield self
        for piece in chain.from_iterable(self.branches):
            yield from piece.walk()


class Pattern:
    """A parsed pattern. `translated` matches the same texts and has the same `groups`."""

    def __init__(self, text: str, flags: str = "") -> None:
        self._text, self.translated = text, ""
        leading = re.match(r"(?:\(\?([is]+)\))?", text)
        assert leading
        self._flags = flags + (leading[1] or "")
        self._tokens = _TOKEN.finditer(text, leading.end())
        self._root = self._group(captures=False)
        self.groups = sum(piece.captures for piece in self._root.walk())
        self.has_anchors = any(not (p.ranges or p.branches) for p in self._root.walk())

    def for_locating(self, *, repeatedly: bool = False) -> str:
        """Return `translated`. Raise unless both engines also find the same match and groups."""
        pieces = list(self._root.walk())
        if any(piece.lazy for piece in pieces):
            raise self._refusal("has a lazy repeat (use a class such as [^,]* instead)")
        if repeatedly and self._root.body_can_be_empty:
            raise self._refusal("can match nothing")
        # In a plain run of repeated characters, the greediest match is also the longest.
        groups = [piece for piece in pieces if piece.branches]
        plain = all(len(g.branches) == g.min_count == g.max_count == 1 for g in groups)
        if not plain and not _is_unambiguous(self._root, ()):
            raise self._refusal("may match one text in several ways")
        return self.translated

    def _refusal(self, problem: str) -> Exception:
        return refusal(f"The pattern '{self._text[:100]}', which {problem},")

    def _group(self, *, captures: bool) -> _Piece:
        branches: list[list[_Piece]] = [[]]
        for token in self._tokens:
            text, pieces = token[0], branches[-1]
            if text == ")":
                break
            if token["unknown"] or (token["repeat"] and not pieces):
                raise self._refusal(f"has {text}")
            if text == "|":
                self.translated += text
                branches.append([])
            elif token["repeat"]:
                pieces.append(self._repeated(pieces.pop(), text))
            elif token["group"]:
                self.translated += text if text == "(?:" else "("
                pieces.append(self._group(captures=text != "(?:"))
                self.translated += ")"
            elif text in _ANCHORS:
                self.translated += _ANCHORS[text]
                pieces.append(_Piece())
            else:
                ranges = _characters(text, self._flags)
                if not ranges:
                    raise self._refusal(f"has {text}")
                self.translated += _class_of(ranges)
                pieces.append(_Piece(ranges))
        return _Piece(branches=tuple(map(tuple, branches)), captures=captures)

    def _repeated(self, piece: _Piece, text: str) -> _Piece:
        lazy = len(text) > 1 and text.endswith("?")
        repeat = text[:-1] if lazy else text
        bounds = {"*": "0,", "+": "1,", "?": "0,1"}.get(repeat, repeat[1:-1]).split(",")
        min_count, max_count = int(bounds[0]), int(bounds[-1]) if bounds[-1] else None
        if max(min_count, max_count or 0) > _MAX_REPEATS:
            raise self._refusal(f"repeats over {_MAX_REPEATS} times")
        if not (piece.ranges or piece.branches):
            raise self._refusal("repeats an anchor")
        self.translated += repeat
        return _Piece(piece.ranges, piece.branches, piece.captures, min_count, max_count, lazy)


@lru_cache(maxsize=1024)
def _characters(atom: str, flags: str) -> Ranges:
    """Ask DuckDB which code points a letter, escape or class matches."""
    if len(atom) == 1 and atom != "." and "i" not in flags:
        return ((ord(atom), ord(atom)),)
    if atom.isascii() and not re.search(r"\\[pPx0-9]", atom):
        # Beyond ASCII, such an atom tells apart only the long s and the Kelvin sign.
        points = [*range(1, 0x181), 0x2129, 0x212A, 0x212B, sys.maxunicode]
    else:
        points = [*range(1, 0xD800), *range(0xE000, sys.maxunicode + 1)]
    [(runs,)] = scratch().fetch(
        "select regexp_extract_all($1, $2)", ["".join(map(chr, points)), f"(?{flags}:{atom})+"]
    )
    return tuple((ord(run[0]), ord(run[-1])) for run in runs)


def _class_of(ranges: Ranges) -> str:
    def point(code: int) -> str:
        return chr(code) if chr(code).isalnum() and code < 128 else f"\\U{code:08x}"

    spans = [point(low) if low == high else f"{point(low)}-{point(high)}" for low, high in ranges]
    return spans[0] if ranges[0][0] == ranges[-1][1] else f"[{''.join(spans)}]"


def _can_be_empty(pieces: tuple[_Piece, ...]) -> bool:
    return all(not piece.min_count or piece.body_can_be_empty for piece in pieces)


def _first(pieces: tuple[_Piece, ...], after: Ranges) -> Ranges:
    """Return the characters that can come first, if one of `after` follows the pieces."""
    for piece in reversed(pieces):
        after = piece.first + (after if _can_be_empty((piece,)) else ())
    return after


def _overlap(left: Ranges, right: Ranges) -> bool:
    return any(a <= d and c <= b for a, b in left for c, d in right)


def _exclusive(left: tuple[_Piece, ...], right: tuple[_Piece, ...]) -> bool:
    """Whether two branches cannot both match at one place."""
    words = (
        takewhile(lambda p: p.ranges and p.min_count == p.max_count == 1, b) for b in (left, right)
    )
    return not _overlap(_first(left, ()), _first(right, ())) or any(
        not _overlap(a.ranges, b.ranges) for a, b in zip(*words, strict=False)
    )


def _is_unambiguous(piece: _Piece, after: Ranges) -> bool:
    """Whether the text alone decides each step, so that the first match is the longest."""
    if piece.min_count != piece.max_count and _overlap(piece.first, after):
        return False
    if (piece.min_count, piece.max_count) != (1, 1) and piece.body_can_be_empty:
        return False
    if piece.max_count != 1:
        if any(inner.captures for inner in piece.walk() if inner is not piece):
            return False
        after += piece.first
    if len(piece.branches) > 1 and piece.body_can_be_empty:
        return False
    if not all(_exclusive(*pair) for pair in combinations(piece.branches, 2)):
        return False
    for branch in piece.branches:
        following = after
        for inner in reversed(branch):
            if not _is_unambiguous(inner, following):
                return False
            following = _first((inner,), following)
    return True
