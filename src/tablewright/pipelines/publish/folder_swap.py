"""Replaces a folder safely: gathers the new files beside it, then swaps them in by renaming."""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from tablewright.errors import PipelineError
from tablewright.pipelines.calls.files import MANIFEST, files_in, prepare_path
from tablewright.pipelines.digests import digest, file_digest

# File browsers and open spreadsheets leave these behind, and they are safe to delete.
_IGNORED_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", "~$", ".~lock.")


def sync_file(path: Path) -> None:
    """Wait until the file's bytes would survive a power cut."""
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """Return the folder's manifest, or None if Tablewright did not make the folder."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and "tablewright" in manifest else None


class Folder:
    """The next contents of one published folder.

    They are built in an owner-only sibling, so that publishing is two renames on one file
    system. Once `ready` exists there, the contents are complete and only the renames remain.
    """

    def __init__(self, path: Path, pipeline: str) -> None:
        self.path, self._pipeline = path.resolve(), pipeline
        self._work = self.path.parent / f".tablewright-{digest([self.path.name, pipeline])[:16]}"
        self.gathered, self._ready = self._work / "gathered", self._work / "ready"
        self._files: dict[str, dict[str, Any]] = {}
        self._writers: dict[str, str] = {}

    def published_token(self) -> str | None:
        return (read_manifest(self.path) or {}).get("token")

    def ready_token(self) -> str | None:
        """Return the token of a run that stopped with its files sealed but not published."""
        return (read_manifest(self._ready) or {}).get("token")

    def half_swapped(self) -> bool:
        return (self._work / "replaced").exists()

    def begin(self) -> None:
        self._check_replaceable()
        self.discard()
        self._work.mkdir(mode=0o700, parents=True)
        self.gathered.mkdir()

    def new_plan_folder(self, *, last: bool) -> Path:
        """Create a folder for one plan to write in. The last plan's has all the others' files."""
        plan_folder = Path(tempfile.mkdtemp(dir=self._work))
        if last:
            shutil.copytree(self.gathered, plan_folder, dirs_exist_ok=True)
        return plan_folder

    def gather(self, plan_folder: Path, plan: str, label: str, *, last: bool) -> int:
        """Move in a finished plan's files, and return how many it wrote."""
        written = dict(files_in(plan_folder))
        if last:
            for name in self._files.keys() - written.keys():
                (self.gathered / name).unlink()
                del self._files[name], self._writers[name.casefold()]
        count = 0
        for name, path in written.items():
            entry = {"sha256": file_digest(path), "bytes": path.stat().st_size, "plan": plan}
            if last and self._files.get(name, {}).get("sha256") == entry["sha256"]:
                continue
            # Copy a link's target, which may change or vanish later.
            linked = path.resolve() != plan_folder / name
            (shutil.copyfile if linked else os.replace)(path, self._add_file(name, entry, label))
            count += 1
        shutil.rmtree(plan_folder)
        return count

    def carry_over(self, plan: str, label: str) -> None:
        """Keep the files that a skipped plan published last time."""
        for name, entry in (read_manifest(self.path) or {}).get("files", {}).items():
            if entry["plan"] == plan and (source := self.path / name).is_file():
                found = {"sha256": file_digest(source), "bytes": source.stat().st_size}
                shutil.copy2(source, self._add_file(name, entry | found, label))

    def seal(self, **metadata: Any) -> None:
        """Write the manifest. From here on the files survive a crash."""
        self._check_replaceable()
        if not self._files:
            raise PipelineError(
                f"No plan wrote a file into ctx.folder, so {self.path} was left as it is. "
                "Raise tw.Skip when there is nothing to export."
            )
        manifest = {"tablewright": 1, "pipeline": self._pipeline, **metadata}
        manifest["files"] = dict(sorted(self._files.items()))
        (self.gathered / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
        for _, path in files_in(self.gathered):
            with suppress(PermissionError):  # a plan may have made its file read-only
                sync_file(path)
        self.gathered.rename(self._ready)

    def publish(self) -> None:
        self._check_replaceable()
        if self.path.exists():
            self.path.rename(self._work / "replaced")
        self._ready.rename(self.path)
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)

    def _add_file(self, name: str, entry: dict[str, Any], label: str) -> Path:
        if name.casefold() == MANIFEST:
            raise PipelineError(f"The name {MANIFEST} is taken by the folder's own manifest.")
        # Names that differ only in case are one name on Windows and macOS.
        if name.casefold() in self._writers:
            raise PipelineError(
                f"The file {name!r} was also written by the plan {self._writers[name.casefold()]}. "
                "Put the plan's arguments in the file's name."
            )
        self._files[name], self._writers[name.casefold()] = entry, label
        return prepare_path(self.gathered, name)

    def _check_replaceable(self) -> None:
        if not self.path.exists():
            return
        manifest = read_manifest(self.path)
        if manifest is None and (not self.path.is_dir() or any(self.path.iterdir())):
            raise PipelineError(
                f"{self.path} was not made by Tablewright, so it is not replaced. "
                "Move it away, or publish to another folder."
            )
        if manifest and manifest["pipeline"] != self._pipeline:
            raise PipelineError(
                f"{self.path} belongs to the pipeline {manifest['pipeline']!r}, so it is not "
                "replaced. Publish to another folder, or delete this one."
            )
        ours = {MANIFEST, *(manifest or {}).get("files", ())}
        for name, path in files_in(self.path):
            if name not in ours and not path.name.startswith(_IGNORED_FILES):
                raise PipelineError(
                    f"{path} was not put there by this pipeline, and replacing the folder would "
                    "delete it. Move it away."
                )
