"""Converts the parts of a file's name to the values of its scope."""

import unicodedata
from collections.abc import Mapping
from datetime import date, datetime

from tablewright.api.files.memory import Scope, value_text
from tablewright.declarations.file_pattern import FilePattern
from tablewright.declarations.names import fold
from tablewright.declarations.types import INTEGER_DIGITS
from tablewright.errors import DataError

THE_FILE = "<file>"
"""Stands for the name in an error, which is stored."""


def scope_of(name: str, pattern: FilePattern, types: Mapping[str, str]) -> Scope:
    """Raise unless the name has exactly one reading. `types` are by folded column."""
    if name.encode(errors="replace").decode() != name:
        raise DataError(f"The name of {THE_FILE} is not UTF-8. Rename it.")
    scopes, errors = [], []
    for reading in pattern.readings(name):
        try:
            scopes.append({fold(n): _value(text, n, types[fold(n)]) for n, text in reading.items()})
        except DataError as error:
            errors.append(error)
    if len(scopes) > 1:
        raise DataError(
            f"The name of {THE_FILE} fits {pattern.text} in more than one way. Rename it, put "
            "more of it in the pattern, or declare the types of those columns."
        )
    if errors and not scopes:
        raise errors[0]
    if not scopes:
        raise DataError(f"The path of {THE_FILE} gives one name of {pattern.text} two values.")
    return scopes[0]


def _value(text: str, column: str, type_name: str) -> str:
    if type_name == "text":
        return unicodedata.normalize("NFC", text)
    if type_name in INTEGER_DIGITS and text.isascii() and text.isdigit():
        return str(int(text))  # Names are often padded, as in week_07.
    from tablewright.formats.conversion import to_type

    value: object = None
    try:
        # These also read the forms without hyphens and colons, which names often have.
        if type_name == "date":
            value = date.fromisoformat(text)
        elif type_name.startswith("timestamp"):
            value = datetime.fromisoformat(text)
        else:
            value = to_type([text], type_name)[0].as_py()
    except (ValueError, DataError):
        pass
    if value is None:
        example = {"date": ", such as 2026-01-31 or 20260131"}.get(type_name, "")
        raise DataError(
            f"In the name of {THE_FILE}, {{{column}}} is not of the type {type_name}{example}. "
            "Rename it, or move it out of the folder."
        )
    return value_text(value)
