"""The id of one person, and how its spelling is compared with columns of different types."""

import datetime as dt
import itertools
import numbers
import re
import uuid
from collections.abc import Iterable, Mapping
from decimal import Decimal

from tablewright.declarations.names import fold, name_list
from tablewright.declarations.types import FLOATS, decimal_digits, is_number
from tablewright.engines.dialect import Dialect
from tablewright.errors import DefinitionError
from tablewright.storage.tables import Column

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_MIDNIGHT = " 00:00:00"
_PATTERNS = {"date": _MOMENT, "timestamp": _MOMENT, "uuid": _UUID}


class Person:
    """Values by column, which together identify one person. No error or repr shows them."""

    def __init__(self, identity: Mapping[str, object]) -> None:
        if not isinstance(identity, Mapping) or not identity:
            raise DefinitionError("Name a person by column and value, as in {'patient_id': ID}.")
        texts = {fold(n): _text(n, identity[n]) for n in name_list(identity, "the person's id")}
        self.texts = dict(sorted(texts.items()))
        self.columns = tuple(self.texts)

    def fits(self, column: str, type_name: str) -> bool:
        """Whether a column of this type could hold that part of the id."""
        form = _NUMBER if is_number(type_name) else _PATTERNS.get(type_name)
        return bool(form.fullmatch(self.texts[column])) if form else type_name == "text"

    def forms(self, column: str) -> list[str]:
        """The ways to write one part of the id, as text or as a number. The first is as given."""
        return list(dict.fromkeys(form for _, form in _forms(self.texts[column])))

    def spellings(self, *columns: str) -> list[str]:
        """Every text that `spelling_sql` can give for the id, or for these parts of it.

        The first is as it was given.
        """
        forms = (_forms(self.texts[column]) for column in columns or self.columns)
        return [
            "".join(f"|{mark}{form.replace('|', '||')}" for mark, form in parts)
            for parts in itertools.product(*forms)
        ]


def can_hold_id(type_name: str) -> bool:
    return type_name == "text" or type_name in _PATTERNS or is_number(type_name)


def spelling_sql(dialect: Dialect, columns: Iterable[Column]) -> str:
    """SQL for the id in these columns of the alias `t`, as the same text on every engine."""
    return " || ".join(_spelled(dialect, f"t.{c.physical}", c.type) for c in columns)


def _spelled(dialect: Dialect, value: str, type_name: str) -> str:
    text = dialect.cast(value, "text")
    if type_name in FLOATS:
        # Engines differ in when they print an exponent, and whether a whole number ends in .0.
        whole = dialect.cast(dialect.cast(value, "bigint"), "text")
        is_whole = f"{value} = trunc({value}) and abs({value}) < 9e18"
        return f"'|n' || case when {is_whole} then {whole} else {text} end"
    if digits := decimal_digits(type_name):
        return f"'|n' || rtrim(rtrim({text}, '0'), '.')" if digits[1] else f"'|n' || {text}"
    if type_name == "timestamp":
        text = f"replace({text}, '{_MIDNIGHT}', '')"
    return f"'|t' || replace(trim({text}, ' '), '|', '||')"


def _forms(text: str) -> list[tuple[str, str]]:
    """An id as text (t) and as a number (n). 007 is the number 7, but not the text 7."""
    texts, as_number = [text], []
    if _NUMBER.fullmatch(text):
        number = _plain(Decimal(text))
        as_number = [("n", number)]
        # A whole number that has passed through a float column ends in .0.
        if text.removesuffix(".0") == number and "." not in number:
            texts += [number, f"{number}.0"]
    elif _UUID.fullmatch(text):
        texts += [text.lower(), text.upper()]
    elif _MOMENT.fullmatch(text):
        texts.append(text.replace(_MIDNIGHT, ""))
    return [("t", each) for each in dict.fromkeys(texts)] + as_number


def _text(column: str, value: object) -> str:
    text = ""
    if isinstance(value, str | uuid.UUID | dt.date):
        text = str(value).strip(" ")
    elif isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value))
        text = _plain(number) if number.is_finite() else ""
    if not text or not text.isprintable():
        raise DefinitionError(
            f"The value for {column!r} must be one id: printable text, a number, a date or a UUID."
        )
    return text


def _plain(number: Decimal) -> str:
    text = f"{number:f}" if number else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text
