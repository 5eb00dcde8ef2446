"""A snapshot on disk, a Parquet file with its `.meta.json`, and the checks of its hash and keys."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tablewright.declarations.names import fold
from tablewright.errors import MasterError
from tablewright.masters import Progress
from tablewright.masters.config import MasterConfig

META_FORMAT = 1
_BLOCK = 8 * 2**20
_MAX_LISTED = 10_000
_NEEDED = ("master", "source", "parquet_sha256", "n_rows", "columns", "key", "lineage")


@dataclass(frozen=True)
class SnapshotFile:
    parquet: Path
    meta: dict[str, Any]

    @classmethod
    def open(cls, parquet: Path) -> "SnapshotFile":
        if parquet.suffix != ".parquet":
            raise MasterError(
                f"{parquet} is not a snapshot. Take a snapshot of the build, and lift the "
                ".parquet file that this writes."
            )
        path = meta_path(parquet)
        if not parquet.is_file() or not path.is_file():
            absent = path if parquet.is_file() else parquet
            raise MasterError(f"{absent} does not exist. Take a snapshot of the build first.")
        try:
            meta = json.loads(path.read_bytes())
        except ValueError:
            meta = None
        if not isinstance(meta, dict) or any(name not in meta for name in _NEEDED):
            raise MasterError(f"{path} is not a snapshot's description. Take the snapshot again.")
        if meta.get("format") != META_FORMAT:
            raise MasterError(f"{path} was written by a newer Tablewright. Upgrade to read it.")
        return cls(parquet, meta)

    @property
    def types(self) -> dict[str, str]:
        return {column["name"]: column["type"] for column in self.meta["columns"]}

    def is_intact(self, progress: Progress) -> bool:
        return bool(sha256(self.parquet, progress) == self.meta["parquet_sha256"])


def meta_path(parquet: Path) -> Path:
    return parquet.with_suffix(".meta.json")


def sha256(path: Path, progress: Progress) -> str:
    digest, size = hashlib.sha256(), path.stat().st_size
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            digest.update(block)
            progress(f"Hashing {path.name}", file.tell(), size)
    return digest.hexdigest()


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
