"""Cuts a large comparison into key ranges, so that each join fits in memory."""

from bisect import bisect_right
from itertools import pairwise

from tablewright.declarations.types import decimal_digits
from tablewright.engines.base import Session
from tablewright.storage.tables import StoredTable, physical_names

ROWS_PER_SLICE = 4_000_000
# If the new rows are in another order than the stored ones, each slice reads all of them.
_MAX_SLICES = 16
_SAMPLE = 512


def key_ranges(session: Session, table: StoredTable, rows: int) -> list[str]:
    """Conditions on one physical key column, of which every row meets exactly one.

    The table must be stored in that column's order, so that the engine skips the blocks outside
    a range. Any other column would make each slice read the whole table.
    """
    slices = min(rows // ROWS_PER_SLICE, _MAX_SLICES)
    ordered = [
        column
        for column in table.key_columns
        if column.type in ("text", "date", "timestamp") or decimal_digits(column.type)
    ]
    if slices < 2 or not ordered or not session.skips_blocks or not table.head.rows:
        return ["true"]
    row_id = session.dialect.row_id
    sample = session.fetch(
        f"select {physical_names(ordered)} from {table.current} t "
        f"where {row_id} % {table.head.rows // _SAMPLE | 1} = 0 order by {row_id}"
    )
    best = ["true"]
    for column, values in zip(ordered, zip(*sample, strict=True), strict=False):
        ranked = sorted(values)
        bounds = sorted({ranked[len(ranked) * n // slices] for n in range(1, slices)} - {ranked[0]})
        visits = [bisect_right(bounds, value) for value in values]
        in_order = sum(a != b for a, b in pairwise(visits)) <= 3 * len(bounds)
        if in_order and bounds and len(bounds) + 2 > len(best):
            name, limits = column.physical, [session.dialect.literal(bound) for bound in bounds]
            between = [f"{name} >= {low} and {name} < {high}" for low, high in pairwise(limits)]
            best = [f"{name} is null", f"{name} < {limits[0]}", *between, f"{name} >= {limits[-1]}"]
    return best
