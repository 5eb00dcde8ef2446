"""A snapshot on disk: a Parquet file, and the `.meta.json` with its hash and description."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tablewright.errors import MasterError
from tablewright.masters.progress import Progress

META_FORMAT = 1
_BLOCK = 8 * 2**20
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
