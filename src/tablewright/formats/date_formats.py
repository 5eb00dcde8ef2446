"""Regular expressions for the spellings of dates and times, and for the option `date_format`.

Groups are named by the letters of `strptime`. They are matched against shapes, ignoring case, so
they may ask for a digit but never for a certain one.
"""

import calendar
import re
from collections.abc import Iterable
from functools import cache

from tablewright.errors import DataError

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"


def _numbered(english: str, *local: Iterable[str]) -> dict[str, int]:
    """Number the names in English and in the program's locale, but for any with a digit."""
    lists = (*local, english.split(), [name[:3] for name in english.split()])
    found = {name.lower(): n for names in lists for n, name in enumerate(names, 1)}
    return {name: n for name, n in found.items() if not re.search(r"\d", name)}


MONTHS = _numbered(_MONTHS, calendar.month_name[1:], calendar.month_abbr[1:]) | {"sept": 9}
WEEKDAYS = _numbered(_DAYS, calendar.day_name, calendar.day_abbr)


def _one_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))


_MONTH = rf"(?P<b>{_one_of(MONTHS)})\.?"
CLOCK = r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)? ?(?P<p>[ap]m)?"
ZONE = r" ?(?P<z>z|utc|[+-]\d\d(?::?\d\d)?)"
BEFORE_CLOCK = "(?:[t:]|,? +)"
YEAR_FIRST = r"(?P<Y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)"
YEAR_LAST = r"(?P<d>\d\d?)[-/.](?P<m>\d\d?)[-/.](?P<Y>\d{4})"
MONTH_FIRST = r"(?P<m>\d\d?)[-/.](?P<d>\d\d?)[-/.](?P<Y>\d{4})"
NAMED_MONTH = (
    rf"(?P<d>\d\d?)\.?[- ]?{_MONTH}[- ]?(?P<Y>\d{{4}})",
    rf"{_MONTH} (?P<d>\d\d?),? (?P<Y>\d{{4}})",
)
ISO_WEEK = r"(?P<G>\d{4})-?w(?P<V>\d\d)(?:-?(?P<u>\d))?"
ANY_CLOCK = f"(?:{BEFORE_CLOCK}{CLOCK}(?:{ZONE})?)?"

WIDTHS = {"Y": 4, "G": 4, "j": 3, "u": 1, "w": 1} | dict.fromkeys("ymdHIMSVWU", 2)
"""The digits of each directive that is a number."""

_OTHERS = {
    "b": _one_of(MONTHS),
    "a": _one_of(WEEKDAYS),
    "p": "[ap]m",
    "f": r"\d+",
    "z": r"z|[+-]\d\d(?::?\d\d)?",
}
_SAME_AS = {"%B": "%b", "%A": "%a", "%X": "%H:%M:%S", "%T": "%H:%M:%S"}
_TOKEN = re.compile(r"%.?|[0-9]+|\s+|.", re.DOTALL)
# A year, and one way to tell the day in it. Without a day, a month or a week stands for its first.
_WHOLE_DAY = re.compile(r"[Yy](a?[bm]d?|a?dm|j)?|[UW][Yy][auw]|GV[auw]?")


@cache
def format_regex(date_format: str, century: int | None) -> str:
    """Translate a `strptime` pattern. Raise if it would ignore or guess a part of a date."""
    tokens = _TOKEN.findall("".join(_SAME_AS.get(t, t) for t in _TOKEN.findall(date_format)))
    letters = [token[1:] for token in tokens if token.startswith("%") and token != "%%"]
    if problem := _problem(letters, century):
        raise DataError(f"The date_format {date_format} {problem}.")
    digits = [token[1:] in WIDTHS if token[0] == "%" else token.isdigit() for token in tokens]
    parts = []
    for at, token in enumerate(tokens):
        if token[0] == "%" and (width := WIDTHS.get(token[1:])):
            # Between other digits, a missing zero leaves it open where a number ends.
            full = token in ("%Y", "%y", "%G") or sum(digits[max(at - 1, 0) : at + 2]) > 1
            parts.append(rf"(?P<{token[1]}>\d{{{width if full else 1},{width}}})")
        elif token[0] == "%":
            parts.append("%" if token == "%%" else f"(?P<{token[1]}>{_OTHERS[token[1]]})")
        elif token.isascii() and token.isdigit():
            parts.append(rf"(?P<is_{token}_{at}>\d{{{len(token)}}})")
        else:
            parts.append(r"\s+" if token.isspace() else re.escape(token))
    return "".join(parts) + ("" if set(letters) & set("HIz") else ANY_CLOCK)


def _problem(letters: list[str], century: int | None) -> str | None:
    for letter in letters:
        if letter not in WIDTHS and letter not in _OTHERS:
            return f"has %{letter}, which is not read" + ". For a zone, use %z" * (letter == "Z")
        if letters.count(letter) > 1:
            return f"has %{letter} twice. A month is %m, and a minute %M"
    day = "".join(sorted(set(letters) - set("HIMSfpz"), key="GVUWYyabdmjuw".index))
    if not _WHOLE_DAY.fullmatch(day):
        if set(day) & set("GVUW"):
            return (
                "does not tell which day a week stands for. For ISO weeks, which load as their "
                "Mondays, write the year as %G and the week as %V. %W and %U need a weekday, %w"
            )
        return "does not tell one day. A year is %Y, a month %m, and a day %d"
    clock = "".join(sorted(set(letters) & set("HIMSfp"), key="pHIMSf".index))
    if not re.fullmatch("((H|pI)(M(Sf?)?)?)?", clock):
        return "does not tell one time. Write %H:%M, or %I:%M %p for AM and PM. A month is %m"
    if "y" in letters and century is None:
        return (
            "has a year of two digits. Set the option century to the first of the hundred years "
            "that they fall in: with 1930, 55 is 1955 and 29 is 2029"
        )
    return None


def unnamed(regex: str) -> str:
    """Drop the names of groups, so that several spellings fit in one expression."""
    return re.sub(r"\?P<\w+>", "?:", regex)
