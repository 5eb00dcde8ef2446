"""Checks that a snapshot's key and alternate keys are unique."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tablewright.declarations.names import fold
from tablewright.masters.config import MasterConfig

_MAX_LISTED = 10_000


@dataclass(frozen=True)
class KeyVerdict:
    """`verdict` is `unique`, `not unique` or `absent`. Columns are spelled as in the snapshot."""

    columns: Sequence[str]
    verdict: str
    duplicate_rows: int = 0
    incomplete_rows: int = 0


def key_verdicts(config: MasterConfig, parquet: Path) -> tuple[KeyVerdict, dict[str, KeyVerdict]]:
    """Return the verdict on the key, and on each alternate key."""
    with pq.ParquetFile(parquet) as file:
        return _check_key(file, config.key, may_be_null=False), {
            name: _check_key(file, columns, may_be_null=True)
            for name, columns in config.alt_keys.items()
        }


def repeated_keys(parquet: Path, columns: Sequence[str]) -> pa.Table:
    """Return the first duplicated values of a key, each with its row count."""
    names = list(columns)
    counts = pq.read_table(parquet, columns=names).drop_null().group_by(names)
    counted = counts.aggregate([([], "count_all")])
    return counted.filter(pc.field("count_all") > 1).slice(0, _MAX_LISTED)


def _check_key(file: pq.ParquetFile, columns: Sequence[str], *, may_be_null: bool) -> KeyVerdict:
    by_folded = {fold(name): name for name in file.schema_arrow.names}
    if any(fold(name) not in by_folded for name in columns):
        return KeyVerdict(list(columns), "absent")
    names = [by_folded[fold(name)] for name in columns]
    complete = file.read(names).drop_null()
    duplicates = complete.num_rows - complete.group_by(names).aggregate([]).num_rows
    incomplete = file.metadata.num_rows - complete.num_rows
    is_unique = not duplicates and (may_be_null or not incomplete)
    return KeyVerdict(names, "unique" if is_unique else "not unique", duplicates, incomplete)
