"""Builds Arrow arrays from Python values without importing pandas.

`pyarrow.array` and `pyarrow.scalar` import pandas if it is installed, which takes longer than a
small write. So the common types are written straight into buffers here.
"""

from array import array
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def texts(values: Sequence[str | None]) -> pa.Array:
    filled: Any = [value or "" for value in values] if None in values else values
    joined = "".join(filled)
    lengths = map(len, filled if joined.isascii() else map(str.encode, filled))
    offsets = array("q", accumulate(lengths, initial=0))
    return _array(pa.large_string(), values, offsets, joined.encode()).cast(pa.string())


def integers(values: Sequence[int | None]) -> pa.Array:
    return _array(pa.int64(), values, array("q", [value or 0 for value in values]))


def floats(values: Sequence[float | None]) -> pa.Array:
    return _array(pa.float64(), values, array("d", [0 if v is None else v for v in values]))


@cache
def constant(text: str | None, arrow_type: pa.DataType | None = None) -> pa.Scalar:
    """Return a scalar for a compute function, from its text."""
    return texts([text]).cast(arrow_type or pa.string())[0]


def any_true(mask: pa.Array) -> bool:
    return bool(pc.any(mask).as_py())


def any_match(text: pa.Array, regex: str) -> bool:
    return len(text) > 0 and any_true(pc.match_substring_regex(text, regex))


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values) if any_true(mask) else values


def map_distinct(
    values: pa.Array,
    function: Callable[[Any], Any],
    build: Callable[[list[Any]], pa.Array] = texts,
) -> pa.Array:
    """Apply a Python function once to each distinct value, where Arrow has no kernel to use."""
    encoded = values.dictionary_encode()
    results = [function(value) for value in encoded.dictionary.to_pylist()]
    return build(results).take(encoded.indices)


def _array(arrow_type: pa.DataType, values: Sequence[object], *buffers: object) -> pa.Array:
    validity = None
    if None in values:
        present = pa.py_buffer(bytes([value is not None for value in values]))
        flags = pa.Array.from_buffers(pa.uint8(), len(values), [None, present])
        validity = flags.cast(pa.bool_()).buffers()[1]
    return pa.Array.from_buffers(arrow_type, len(values), [validity, *map(pa.py_buffer, buffers)])
