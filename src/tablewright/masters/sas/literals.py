"""Converts SAS literals to text in a column's type."""

import datetime as dt
import re
from decimal import Decimal

from tablewright.corrections.values import Misfit, Text
from tablewright.declarations.types import is_number
from tablewright.masters.sas.tokens import Token

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(r"(\d{1,2})[-/ ]?([a-z]{3})[-/ ]?(\d{4}|\d\d)(?:[: ](.+))?")
_EPOCH = dt.datetime(1960, 1, 1)
_FIRST_SHORT_YEAR = 1926  # SAS 9.4's YEARCUTOFF


def literal_text(literal: Token, type_name: str) -> Text | Misfit:
    """Return text that `respell` reads as the literal's value. A quoted number is a misfit."""
    if literal.kind == "missing":
        return None
    if literal.kind == "string":
        # SAS pads text with blanks, and blank text is missing.
        text = literal.text.rstrip(" ")
        return text or None if type_name == "text" or not text else Misfit.MISFIT
    try:
        number = _number(literal)
        if is_number(type_name) or type_name == "boolean":
            return str(number)
        if type_name == "date" or (type_name == "timestamp" and literal.kind == "d"):
            return (_EPOCH + dt.timedelta(days=float(number))).isoformat()
        moment = _EPOCH + dt.timedelta(seconds=float(number))
    except (ValueError, ArithmeticError):
        return Misfit.MISFIT
    if type_name == "time" and moment.date() == _EPOCH.date():
        return moment.time().isoformat()
    return moment.isoformat() if type_name == "timestamp" else Misfit.MISFIT


def _number(literal: Token) -> Decimal:
    """Return a literal as SAS stores it: days for a date, seconds for a time or a datetime."""
    text = literal.text.strip().lower()
    if literal.kind == "number":
        return Decimal(text)
    if literal.kind == "t":
        return _seconds(text)
    match = _DATE.fullmatch(text)
    if not match or (literal.kind == "dt") != bool(match[4]):
        raise ValueError
    year = int(match[3])
    if len(match[3]) == 2:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    days = (dt.datetime(year, _MONTHS.index(match[2]) + 1, int(match[1])) - _EPOCH).days
    return days * 86_400 + _seconds(match[4]) if match[4] else Decimal(days)


def _seconds(clock: str) -> Decimal:
    match = re.fullmatch(r"(\d{1,6}):(\d\d?)(?::(\d\d?(?:\.\d+)?))? ?([ap]m)?", clock)
    if not match:
        raise ValueError
    hours = int(match[1]) % 12 + 12 * (match[4] == "pm") if match[4] else int(match[1])
    return hours * 3_600 + int(match[2]) * 60 + Decimal(match[3] or 0)
