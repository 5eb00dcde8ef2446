"""`tw.Labels`: one column's label, value labels and display format, as plain data."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, SupportsFloat, get_args

from tablewright.declarations.names import name_list
from tablewright.declarations.types import INTEGER_DIGITS, is_number
from tablewright.errors import DefinitionError

Code = bool | int | float | str
Language = Literal["sas", "stata", "spss"]

_SPECIAL_MISSING = re.compile(r"\.[A-Za-z_]")
_NUMBER = re.compile(r"[+-]?\d{1,40}(\.\d+)?", re.ASCII)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_TRUTH: dict[Code, bool] = {1: True, 0: False, "1": True, "0": False, "true": True, "false": False}


class Labels(NamedTuple):
    """What a column means. False if it says nothing.

    Attributes:
        label: What the column holds.
        values: The label of each code. A whole number is an `int`, whatever the column's type.
        special: The labels of special missing values, `.a` to `.z` and `._`, which load as NULL.
        format: How `language` displays the column, such as `DATE9.` or `%td`.
        language: The program that `format` is for: "sas", "stata" or "spss".
    """

    label: str | None = None
    values: Mapping[Code, str] = {}
    special: Mapping[str, str] = {}
    format: str | None = None
    language: Language | None = None

    def __bool__(self) -> bool:
        return any(self)

    def __repr__(self) -> str:
        given = (f"{name}={part!r}" for name, part in self._asdict().items() if part)
        return f"Labels({', '.join(given)})"

    def format_in(self, language: Language) -> str | None:
        """Return the display format, if it is one of this program's."""
        return self.format if self.language == language else None

    def fitted(self, type_name: str) -> Labels:
        """Return these labels for a column of this type, less the codes that it cannot hold."""
        usual = str if type_name == "text" else int if is_number(type_name) else None
        if set(map(type, self.values)) <= {usual}:
            return self
        values, special = {}, dict(self.special)
        for code, meaning in self.values.items():
            if type_name != "text" and _SPECIAL_MISSING.fullmatch(str(code)):
                special[str(code).lower()] = meaning
            elif (fitting := _fitted(code, type_name)) is not None:
                values[fitting] = meaning
        return self._replace(values=values, special=special)

    def to_json(self) -> dict[str, Any]:
        # Pairs, since the keys of a JSON object can only be text.
        parts = self._asdict() | {"values": [list(pair) for pair in self.values.items()]}
        return {name: part for name, part in parts.items() if part}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Labels:
        codes = {part: dict(document.get(part, ())) for part in ("values", "special")}
        return cls(**{**document, **codes})

    def is_valid(self) -> bool:
        """Whether each part is of its type, as those read from a file need not be."""
        texts = [self.label or "", self.format or "", *self.values.values(), *self.special.values()]
        return (
            all(map(_is_text, texts))
            and all(as_code(code) is not None for code in self.values)
            and all(map(_SPECIAL_MISSING.fullmatch, self.special))
            and self.language in (None, *get_args(Language))
        )


def file_labels(
    language: Language,
    label: str | None,
    values: Mapping[Any, str] | None,
    format: str | None,
    *,
    text: bool,
) -> Labels:
    """Return a column's labels from what pyreadstat gives for it. `text`: it is a text column.

    In any other column, a code that is a letter names a special missing value.
    """
    codes, special = {}, {}
    for given, meaning in (values or {}).items():
        if not text and _SPECIAL_MISSING.fullmatch(mark := f".{given}".replace("..", ".")):
            special[mark.lower()] = meaning
        elif (code := as_code(given)) is not None:
            codes[code] = meaning
    return Labels(label or None, codes, special, format or None, language if format else None)


def missing_column(name: str) -> str:
    """Return the name of the column for the codes of a column's special missing values."""
    return f"{name}_missing"


def label_options(table: str, comments: Any, value_labels: Any) -> dict[str, Any]:
    """Check `comments=` and `value_labels=`, and return those that were given as JSON values."""
    options: dict[str, Any] = {}
    if comments is not None:
        options["comments"] = dict(comments) if isinstance(comments, Mapping) else {"": 0}
        if not all(text is None or _is_text(text) for text in options["comments"].values()):
            raise DefinitionError(
                f"{table}: comments maps columns to text, as in {{'age': 'Age in years'}}."
            )
    if value_labels is not None:
        given = value_labels if isinstance(value_labels, Mapping) else {"": None}
        options["value_labels"] = {name: _pairs(table, codes) for name, codes in given.items()}
        name_list(given, f"the value_labels of {table}")
    return options


def as_code(value: object) -> Code | None:
    """Return a value as a code, or None if it is not text, a finite number or a truth value."""
    if isinstance(value, str):
        return value if _is_text(value) else None
    if isinstance(value, bool):
        return value
    if isinstance(value, SupportsFloat) and math.isfinite(value):
        whole = int(value)  # type: ignore[call-overload]
        return whole if whole == value else float(value)
    return None


def _pairs(table: str, labels: object) -> list[list[Any]]:
    given = labels.items() if isinstance(labels, Mapping) else [(None, None)]
    pairs = [[as_code(code), meaning] for code, meaning in given]
    if not all(code is not None and _is_text(meaning) for code, meaning in pairs):
        raise DefinitionError(
            f"{table}: value_labels maps each column to the text of its codes, as in "
            "{'sex': {1: 'Male', 2: 'Female'}}. A code is a number, text, True or False."
        )
    return pairs


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not _NOT_TEXT.search(value)


def _fitted(code: Code, type_name: str) -> Code | None:
    if type_name == "text":
        return str(code).lower() if isinstance(code, bool) else str(code)
    if type_name == "boolean":
        return _TRUTH.get(code)
    if not is_number(type_name) or (isinstance(code, str) and not _NUMBER.fullmatch(code)):
        return None
    number = as_code(float(code) if "." in str(code) or isinstance(code, float) else int(code))
    return None if isinstance(number, float) and type_name in INTEGER_DIGITS else number
