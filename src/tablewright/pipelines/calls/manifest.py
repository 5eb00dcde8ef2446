"""Reads the manifest of a published folder. Imports nothing heavy, so an idle tick can use it."""

import json
from pathlib import Path
from typing import Any

from tablewright.declarations.names import fold
from tablewright.declarations.pipeline import Pipeline
from tablewright.engines.heads import TableVersion, Versions

MANIFEST = "manifest.json"


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the folder's manifest, which is empty if Tablewright did not make the folder."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) and "tablewright" in manifest else {}


def published_versions(root: Path, pipeline: Pipeline) -> Versions | None:
    """Return what a pipeline's files were made from, if they are in one known folder."""
    target = pipeline.work.writes.files
    if target is None or "{" in target.template:
        return None
    manifest = read_manifest(root / Path(target.template).expanduser())
    return manifest_versions(manifest) if manifest.get("pipeline") == pipeline.name else None


def manifest_versions(manifest: dict[str, Any]) -> Versions:
    commits = manifest.get("commits", {})
    return {
        fold(table): TableVersion(number, commits.get(table, ""))
        for table, number in manifest["inputs"].items()
    }
