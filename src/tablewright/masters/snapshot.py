"""Takes snapshots: saves a master's builds as Parquet files with metadata."""

import datetime as dt
import itertools
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tablewright.errors import DefinitionError, Error, MasterError
from tablewright.masters import Progress, silent
from tablewright.masters.config import MasterConfig
from tablewright.masters.conversion import convert
from tablewright.masters.lineage import find_lineage
from tablewright.masters.snapshot_file import (
    META_FORMAT,
    SnapshotFile,
    key_verdicts,
    meta_path,
    sha256,
)

_BUILD_SUFFIXES = (".sas7bdat", ".xpt", ".parquet", ".csv")
_MISSING_SUFFIX = ".missing.parquet"


@dataclass(frozen=True)
class BuildSnapshot:
    """The result for one build. `status` is `written`, `skipped` or `failed`."""

    file: str
    status: str
    parquet: Path | None = None
    n_rows: int | None = None
    key_verdict: str | None = None
    parent_release: str | None = None
    parent_source: str | None = None
    error: str | None = None


def snapshot(
    config: MasterConfig, out: Path, which: str, progress: Progress
) -> list[BuildSnapshot]:
    if which not in ("current", "history", "all"):
        raise DefinitionError(f"which must be 'current', 'history' or 'all', not {which!r}.")
    if which == "history" and config.history is None:
        raise MasterError(f"{config.path} has no history pattern, so no older builds are known.")
    if not config.snapshots.is_dir():
        raise MasterError(f"The folder {config.snapshots} does not exist. Check snapshots.")
    results = []
    if which != "history":
        results.append(_snapshot_build(config, config.current, out, progress))
    if which != "current" and config.history:
        for file in _older_builds(config, config.history):
            try:
                results.append(_snapshot_build(config, file, out, progress))
            except Error as error:
                results.append(BuildSnapshot(file, "failed", error=str(error)))
    return results


def _older_builds(config: MasterConfig, pattern: re.Pattern[str]) -> list[str]:
    """Return the builds, at any depth, whose name or relative path matches `pattern`."""
    builds = []
    for path in sorted(config.snapshots.rglob("*")):
        file = path.relative_to(config.snapshots).as_posix()
        is_ours = path.name.endswith(_MISSING_SUFFIX) or (
            path.suffix == ".parquet" and meta_path(path).exists()
        )
        if (
            path.suffix.lower() in _BUILD_SUFFIXES
            and (pattern.search(file) or pattern.search(path.name))
            and path != config.snapshots / config.current
            and path.is_file()
            and not is_ours
        ):
            builds.append(file)
    return builds


def _snapshot_build(
    config: MasterConfig, file: str, out: Path, progress: Progress
) -> BuildSnapshot:
    build = config.snapshots / file
    try:
        stat = build.stat()
        source = {
            "file": file,
            "sha256": sha256(build, progress),
            "bytes": stat.st_size,
            "modified": dt.datetime.fromtimestamp(stat.st_mtime, dt.UTC).isoformat(),
            "encoding": config.encoding,
        }
        parquet, saved = _find_existing(config, source, out, progress)
        status = "skipped" if saved else "written"
        saved = saved or _write(config, source, stat, parquet, progress)
    except OSError as error:
        raise MasterError(
            f"No snapshot of {file} was taken: {error.strerror} ({error.filename or out})."
        ) from None
    meta, lineage = saved.meta, saved.meta["lineage"]
    verdict = key_verdicts(config, saved.parquet)[0].verdict
    return BuildSnapshot(
        file, status, parquet, meta["n_rows"], verdict, lineage["release"], lineage["source"]
    )


def _find_existing(
    config: MasterConfig, source: dict[str, Any], out: Path, progress: Progress
) -> tuple[Path, SnapshotFile | None]:
    """Return the path and file of an intact snapshot of this build, or a free path and None."""
    for parquet in _candidate_paths(out, Path(source["file"]), source["sha256"]):
        if not parquet.exists() and not meta_path(parquet).exists():
            break
        try:
            saved = SnapshotFile.open(parquet)
        except MasterError:
            continue
        same = all(saved.meta["source"][f] == source[f] for f in ("file", "sha256", "encoding"))
        if same and _matches_config(config, saved) and saved.is_intact(progress):
            return parquet, saved
    return parquet, None


def _matches_config(config: MasterConfig, saved: SnapshotFile) -> bool:
    """Return whether the snapshot's metadata still agrees with `master.yml`."""
    meta, lineage = saved.meta, saved.meta["lineage"]
    declared = config.declared_release if meta["source"]["file"] == config.current else None
    return (
        meta["master"] == config.name
        and lineage["parent"] == (config.parent and config.parent.master)
        and declared in (None, lineage["release"])
        and _catalog_sha256(config) in (None, meta.get("catalog_sha256"))
    )


def _catalog_sha256(config: MasterConfig) -> str | None:
    return sha256(config.catalog, silent) if config.catalog else None


def _candidate_paths(out: Path, file: Path, digest: str) -> Iterator[Path]:
    """Yield the build's own name, then names that do not overwrite an earlier snapshot."""
    folder = out if file.is_absolute() or ".." in file.parts else out / file.parent
    yield folder / f"{file.stem}.parquet"
    yield folder / f"{file.stem}-{digest[:12]}.parquet"
    for number in itertools.count(2):
        yield folder / f"{file.stem}-{digest[:12]}-{number}.parquet"


def _write(
    config: MasterConfig,
    source: dict[str, Any],
    stat: os.stat_result,
    parquet: Path,
    progress: Progress,
) -> SnapshotFile:
    build = config.snapshots / source["file"]
    lineage = find_lineage(config, build, is_current=source["file"] == config.current)
    parquet.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=parquet.parent) as folder:
        rows, missing, meta_file = (Path(folder, name) for name in ("rows", "missing", "meta"))
        n_rows, columns = convert(config, build, rows, missing, progress)
        after = build.stat()
        if (after.st_size, after.st_mtime_ns) != (stat.st_size, stat.st_mtime_ns):
            raise MasterError(f"{build.name} changed while it was read. Let its build finish.")
        special: Counter[str] = Counter()
        for column in columns:
            special.update(column.get("special_missing"))
        missing_file = parquet.with_suffix(_MISSING_SUFFIX)
        key, alt_keys = key_verdicts(config, rows)
        meta = {
            "format": META_FORMAT,
            "master": config.name,
            "taken": dt.datetime.now(dt.UTC).isoformat(),
            "source": source,
            "catalog_sha256": _catalog_sha256(config),
            "parquet_sha256": sha256(rows, lambda _, *n: progress(f"Hashing {parquet.name}", *n)),
            "n_rows": n_rows,
            "n_columns": len(columns),
            "key": asdict(key),
            "alt_keys": {name: asdict(verdict) for name, verdict in alt_keys.items()},
            "lineage": {"parent": config.parent and config.parent.master, **asdict(lineage)},
            "special_missing": {
                "count": special.total(),
                "file": missing_file.name if special else None,
            },
            "columns": columns,
        }
        meta_file.write_text(json.dumps(meta, indent=2, ensure_ascii=False) + "\n", "utf-8")
        # Create the file exclusively, so that only one of two concurrent snapshots wins.
        parquet.touch(exist_ok=False)
        rows.replace(parquet)
        if special:
            missing.replace(missing_file)
        meta_file.replace(meta_path(parquet))
    return SnapshotFile(parquet, meta)
