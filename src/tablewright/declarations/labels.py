"""`tw.Labels`: one column's label, value labels and display format, as plain data."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Code = bool | int | float | str
Language = Literal["sas", "stata", "spss"]

_SPECIAL_MISSING = re.compile(r"\.?[A-Za-z_]")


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

    def to_json(self) -> dict[str, Any]:
        # Pairs, since the keys of a JSON object can only be text.
        parts = self._asdict() | {"values": [list(pair) for pair in self.values.items()]}
        return {name: part for name, part in parts.items() if part}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Labels:
        return cls(**{**document, "values": dict(document.get("values", ()))})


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
    codes: dict[Code, str] = {}
    special = {}
    for code, meaning in (values or {}).items():
        if not text and isinstance(code, str) and _SPECIAL_MISSING.fullmatch(code):
            special[f".{code[-1].lower()}"] = meaning
        elif not isinstance(code, float):
            codes[code] = meaning
        elif math.isfinite(code):
            codes[int(code) if code.is_integer() else code] = meaning
    return Labels(label or None, codes, special, format or None, language if format else None)
