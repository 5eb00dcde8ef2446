"""Checks that loaded rows equal the snapshot: aggregates first, then a sample, then every cell."""

import operator
import random
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.corrections.values import spelled
from tablewright.declarations.types import FLOATS
from tablewright.declarations.wording import first_few
from tablewright.masters import Progress
from tablewright.masters.staging_table import StagingTable

SAMPLE_ROWS = 100
_ORDERED = ("double", "real", "date", "smallint", "integer", "bigint")
_AGGREGATES_AT_ONCE = 1_500  # PostgreSQL selects at most 1,664 expressions


class Mismatch(Exception):
    """A check failed. The message has only counts and column names, never a value."""


def check_parity(staging: StagingTable, seed: int, progress: Progress) -> int:
    """Return the number of cells compared, or raise `Mismatch`."""
    parts = staging.file.num_row_groups
    _compare_aggregates(staging)
    if parts:
        rng = random.Random(seed)
        part = rng.randrange(parts)
        size = staging.read(part).num_rows
        _compare_cells(staging, part, sorted(rng.sample(range(size), min(size, SAMPLE_ROWS))))
    cells = 0
    for part in range(parts):
        cells += _compare_cells(staging, part)
        progress("Comparing every cell", part + 1, parts)
    return cells


def _compare_aggregates(staging: StagingTable) -> None:
    """Compare counts and extremes with the statistics in the Parquet footer."""
    metadata = staging.file.metadata
    groups = [metadata.row_group(part) for part in range(metadata.num_row_groups)]
    expected: list[tuple[str, str, Any]] = [("the row count", "count(*)", staging.count)]
    columns = zip(staging.types, staging.stored.items(), strict=True)
    # The statistics count the rows that were left out.
    for at, (name, (stored, type_name)) in enumerate(() if staging.barred else columns):
        found = [group.column(at).statistics for group in groups]
        if type_name.endswith("[]") or not all(s is not None and s.has_null_count for s in found):
            continue
        non_null = metadata.num_rows - sum(statistics.null_count for statistics in found)
        expected.append((f"the count of {name!r}", f"count({stored})", non_null))
        if type_name in _ORDERED and found and all(s.has_min_max for s in found):
            value = stored
            if type_name in FLOATS:  # Parquet's statistics leave NaN out
                double = staging.db.dialect.cast(stored, "double")
                value = f"nullif({double}, {staging.db.dialect.literal(float('nan'))})"
            low, high = min(s.min for s in found), max(s.max for s in found)
            expected.append((f"the minimum of {name!r}", f"min({value})", low))
            expected.append((f"the maximum of {name!r}", f"max({value})", high))
    for start in range(0, len(expected), _AGGREGATES_AT_ONCE):
        tests = expected[start : start + _AGGREGATES_AT_ONCE]
        with staging.db.read() as snap:
            selected = ", ".join(sql for _, sql, _ in tests)
            [values] = snap.session.fetch(f"select {selected} from {staging.table(snap)}")
        failed = [test[0] for test, value in zip(tests, values, strict=True) if test[2] != value]
        if failed:
            raise Mismatch(f"it differs in {first_few(failed, 5)}")


def _compare_cells(staging: StagingTable, part: int, sample: Sequence[int] | None = None) -> int:
    expected = staging.read(part)
    where = f"part = {part}"
    if sample:
        expected = expected.take(sample)
        where += f" and place in ({', '.join(map(str, sample))})"
    with staging.db.read() as snap:
        loaded = snap.session.arrow(
            f"select place, {', '.join(staging.stored)} from {staging.table(snap)} where {where}",
            columns={"place": "bigint"} | staging.stored,
        )
    if loaded.num_rows != expected.num_rows:
        raise Mismatch(f"it differs in the row count of row group {part}")
    places = loaded["place"]
    if not pc.all(pc.less(places[:-1], places[1:]), min_count=0).as_py():
        loaded = loaded.sort_by("place")
    differing = {
        repr(name): count
        for name, stored in zip(staging.types, staging.stored, strict=True)
        if (count := _differing(expected[name], loaded[stored]))
    }
    if differing:
        test = "the sample" if sample else f"row group {part}"
        count, columns = sum(differing.values()), first_few(list(differing), 5)
        raise Mismatch(f"{count:,} of the cells in {test} differ, in {columns}")
    return int(expected.num_rows * expected.num_columns)


def _differing(expected: pa.ChunkedArray, loaded: pa.ChunkedArray) -> int:
    if expected.equals(loaded):
        return 0
    # Compare as text, since in Arrow NaN differs from NaN.
    return sum(map(operator.ne, spelled(expected), spelled(loaded)))
