"""Puts the codes of a column NAME_missing back into NAME, as special missing values.

NAME_missing is written too, so a code that the format has no place for is not lost.
"""

from typing import Any, NamedTuple

import numpy as np
import polars
import pyarrow as pa
import pyarrow.compute as pc

from tablewright.formats.arrays import any_true
from tablewright.formats.writers.variables import FileColumn


class Restored(NamedTuple):
    """A column's values, missing codes and value labels, as pyreadstat takes them."""

    values: polars.Series
    missing: list[Any]
    labels: dict[Any, str]


def for_stata(variable: FileColumn, reasons: pa.Array | None) -> Restored | None:
    """Write `.a` to `.z`, and their labels. pyreadstat takes each as its letter."""
    labels = {mark[1]: text for mark, text in variable.labels.special.items()}
    letters = pa.nulls(len(variable.values), pa.string())
    if reasons is not None:
        fits = pc.and_(
            variable.values.is_null(), pc.match_substring_regex(reasons, r"^\.[a-zA-Z]$")
        )
        letters = pc.if_else(fits, pc.ascii_lower(pc.utf8_slice_codeunits(reasons, 1)), None)
    if not (missing := sorted({*labels, *letters.unique().drop_null().to_pylist()})):
        return None
    numbers = np.array(variable.values.to_pylist(), object)
    mixed = np.where(letters.is_null(), numbers, letters.to_numpy(zero_copy_only=False))
    values = polars.Series(mixed.tolist(), dtype=polars.Object)
    return Restored(values, missing, {**variable.labels.values, **labels})


def for_spss(variable: FileColumn, reasons: pa.Array | None) -> Restored | None:
    """Write the codes that have a label, and declare them missing if no real value would be too."""
    if reasons is None:
        return None
    values = variable.values.cast(pa.float64())
    spelled = {str(code): float(code) for code in variable.labels.values}
    found = pc.index_in(pc.if_else(values.is_null(), reasons, None), pa.array(spelled, pa.string()))
    codes = pa.array(spelled.values(), pa.float64()).take(found)
    missing: list[Any] = sorted(codes.unique().drop_null().to_pylist())
    ranges = [(code, code) for code in missing]
    if len(missing) > 3:  # SPSS takes three codes, or a range.
        ranges = [(missing[0], missing[-1])]
        missing = [{"lo": missing[0], "hi": missing[-1]}]
    within = (pc.and_(pc.greater_equal(values, lo), pc.less_equal(values, hi)) for lo, hi in ranges)
    if not missing or any(map(any_true, within)):
        return None
    merged = polars.Series(pc.coalesce(values, codes))
    return Restored(merged, missing, dict(variable.labels.values))
