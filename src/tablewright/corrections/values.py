"""Converts cell values to and from the text in which corrections are stored and compared.

Text outlives a change of the column's type, and within one type each value has one spelling.
"""

import enum
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tablewright.errors import DataError
from tablewright.formats.arrays import texts
from tablewright.formats.conversion import convert, to_type
from tablewright.formats.notation import PLAIN, BadValue, Notation
from tablewright.formats.to_text import as_text

Text = str | None
Key = tuple[Text, ...]


class Refused(Exception):
    """Why one proposal cannot be made. It never quotes what was given, which may be a value."""


class Misfit(enum.Enum):
    """Marks text that cannot be converted to the type asked for."""

    MISFIT = enum.auto()


def spelled(values: pa.Array | pa.ChunkedArray) -> list[Text]:
    whole = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    found: list[Text] = as_text(whole).to_pylist()
    if pa.types.is_floating(values.type):
        return ["0" if text == "-0.0" else text and text.removesuffix(".0") for text in found]
    return found


def typed(cells: Sequence[Text], type_name: str) -> pa.Array:
    """Convert stored texts back to values of this type."""
    return convert(texts(cells), type_name)


def spell_value(value: Any, type_name: str, what: str) -> Text:
    """Convert one Python value to text. Refuse it unless it fits the type exactly."""
    try:
        [text] = spelled(to_type([value], type_name, what=what, private=True))
    except DataError as error:
        raise Refused(str(error)) from None
    if text is None and isinstance(value, str):
        raise Refused(f"{what} is text that stands for no {type_name}. NULL is written None")
    return text


def respell(
    cells: Sequence[Text], type_names: Sequence[str], notation: Notation = PLAIN
) -> list[Text | Misfit]:
    """Rewrite each text in the canonical form of its type."""
    positions = defaultdict(list)
    for position, type_name in enumerate(type_names):
        positions[type_name].append(position)
    result: list[Text | Misfit] = [None] * len(cells)
    for type_name, group in positions.items():
        found = _respell([cells[position] for position in group], type_name, notation)
        for position, text in zip(group, found, strict=True):
            result[position] = text
    return result


def _respell(cells: list[Text], type_name: str, notation: Notation) -> list[Text | Misfit]:
    try:
        return list(spelled(convert(texts(cells), type_name, notation)))
    except BadValue:
        if len(cells) == 1:
            return [Misfit.MISFIT]
    half = len(cells) // 2
    return _respell(cells[:half], type_name, notation) + _respell(cells[half:], type_name, notation)


def is_printed_as(held: Text, given: Text) -> bool:
    """Whether two doubles agree in the 15 digits that a spreadsheet keeps of one."""
    return (
        held is not None and given is not None and f"{float(held):.15g}" == f"{float(given):.15g}"
    )


def keys_of(rows: pa.Table, columns: Sequence[str]) -> list[Key]:
    return list(zip(*(spelled(rows[name]) for name in columns), strict=True))
