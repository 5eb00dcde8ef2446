"""Finds a person's id in free text, and masks it there."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote

from tablewright.storage.person import Person

MASK = "[forgotten]"
# From this length on, a run of only digits or only letters is taken for an id wherever it stands.
_DISTINCT_LENGTH = 6
# Neither K70 nor 0.123456 holds an id, but K7_scan.pdf, ?id%3DK7 and a quoted "\nK7" do.
_START = r"(?:(?<![^\W_])(?<!\d\.(?=\d))|(?<=\\[nrt])|(?<=%[0-9a-f]{2}))"
_END = r"(?![^\W_])(?!(?<=\d)\.\d)"
_AFTER_NAME = r"""(?:[\s\\'"=:#(\[]{1,8}|[_/-])"""
_BETWEEN_PARTS = r"""[\s\\'",;/|_-]{1,6}"""


class Mentions:
    """The places where a text names one person. `aliases` has other names of the id's columns.

    A short id such as 7 counts only after its column's name, as in `patient_id=7` or `patient 7`.
    An id of several parts counts only in a text that has them all.
    """

    def __init__(self, person: Person, aliases: Mapping[str, Iterable[str]]) -> None:
        forms = {name: person.forms(name) for name in person.columns}
        self.is_short = not all(_is_distinct(given) for given, *_ in forms.values())
        self._parts = [_pattern([name, *aliases[name]], forms[name]) for name in forms]
        orders = itertools.permutations(map(_any_of, forms.values())) if len(forms) > 1 else ()
        listed = "|".join(_BETWEEN_PARTS.join(order) for order in orders) or "(?!)"
        self._listed = re.compile(f"(?P<name>){_START}(?P<id>{listed}){_END}", re.IGNORECASE)

    def mask(self, text: str, mask_for: Callable[[str], str] = lambda _: MASK) -> str:
        patterns = [self._listed]
        if all(part.search(text) for part in self._parts):
            patterns += self._parts
        for pattern in patterns:
            text = pattern.sub(lambda found: (found["name"] or "") + mask_for(found["id"]), text)
        return text

    def star(self, text: str) -> str:
        """Mask with asterisks, which keep the text's size in bytes."""
        return self.mask(text, lambda found: "*" * len(found.encode()))

    def mask_json(self, text: str) -> str:
        """Mask the strings of a JSON document. One with no mention is returned as it is."""
        document = json.loads(text)
        masked = self._masked(document)
        return text if json.dumps(masked) == json.dumps(document) else json.dumps(masked)

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._masked, value))
        return self.mask(value) if isinstance(value, str) else value


def _pattern(names: Iterable[str], forms: list[str]) -> re.Pattern[str]:
    stems = {re.sub(r"(?<=\w)_(id|no|nr|number)$", "", name) for name in names}
    labels = "|".join(re.escape(n).replace("_", "[_ -]?") for n in sorted({*names, *stems}))
    distinct = _any_of(filter(_is_distinct, forms)) if _is_distinct(forms[0]) else "(?!)"
    return re.compile(
        rf"(?P<name>(?:(?<!\w)|(?<=\\[nrt]))(?:{labels}){_AFTER_NAME})?"
        f"(?P<id>(?(name){_any_of(forms)}|{_START}{distinct})){_END}",
        re.IGNORECASE,
    )


def _any_of(forms: Iterable[str]) -> str:
    """A pattern for these texts, also as Python, JSON, SQL and URLs escape them."""
    escaped = {
        spelled
        for form in forms
        for spelled in (
            form,
            repr(form)[1:-1],
            json.dumps(form)[1:-1],
            form.replace("'", "''"),
            quote(form, safe=""),
        )
    }
    return f"(?:{'|'.join(map(re.escape, sorted(escaped, key=len, reverse=True)))})"


def _is_distinct(text: str) -> bool:
    """Whether a text is unlikely to occur in a log by chance, as a count, a word or a date does."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return False
    is_mixed = any(map(str.isalpha, text)) and any(map(str.isdigit, text))
    return is_mixed or len(text.removesuffix(".0")) >= _DISTINCT_LENGTH
