"""Publishes `tw.files`: gathers plans' files beside the folder, then swaps them in by renaming."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tablewright.declarations.names import fold
from tablewright.declarations.plans import Arguments
from tablewright.errors import PipelineError
from tablewright.pipelines.calls.files import files_in, prepare_path, read_folder, write_folder
from tablewright.pipelines.calls.manifest import MANIFEST, manifest_versions, read_manifest
from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.calls.tasks import Task, TaskResult
from tablewright.pipelines.digests import UnhashableError, digest, file_digest

# File browsers and open spreadsheets leave these behind, and they are safe to delete.
_IGNORED_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", "~$", ".~lock.")


def sync_file(path: Path) -> None:
    """Wait until the file's bytes would survive a power cut."""
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


class Folder:
    """The next contents of one published folder.

    They are built in an owner-only sibling, so that publishing is two renames on one file
    system. Once `ready` exists there, the contents are complete and only the renames remain.
    The steps are `recover`, `begin`, `add_result` for each plan, `seal` and `publish`.
    """

    def __init__(self, runtime: JobRuntime) -> None:
        job, target = runtime.job, runtime.job.pipeline.work.writes.files
        assert target is not None
        self._runtime, self._pipeline = runtime, job.pipeline.name
        self.name = target.template
        self.path = (job.root / Path(target.folder(job.slot)).expanduser()).resolve()
        key = digest([self.path.name, self._pipeline])[:16]
        self._work = self.path.parent / f".tablewright-{key}"
        self._gathered, self._ready = self._work / "gathered", self._work / "ready"
        self._files: dict[str, dict[str, Any]] = {}
        self._writers: dict[str, str] = {}

    def is_published(self) -> bool:
        """Return whether the folder holds this slot's files, made from versions still there."""
        job, manifest = self._runtime.job, read_manifest(self.path)
        if manifest.get("token") != job.token:
            return False
        read = manifest_versions(manifest)
        if read == {fold(name): version for name, version in job.tables.values()}:
            return True
        from tablewright.api.runs import has_versions

        return has_versions(job.store(), read)

    def recover(self, committed: Callable[[str], bool] | None) -> None:
        """Finish the swap of a run that crashed after sealing, unless its commit did not happen."""
        token = read_manifest(self._ready).get("token")
        half_swapped = (self._work / "replaced").exists()
        if token is not None and (not committed or half_swapped or committed(token)):
            self.publish()
        self._discard()

    def begin(self) -> None:
        self._check_replaceable()
        self._discard()
        self._work.mkdir(mode=0o700, parents=True)
        self._gathered.mkdir()

    def with_folder(self, task: Task) -> Task:
        """Give a task a folder to write in. The last plan's has all the others' files."""
        if not self._runtime.shares_disk:
            return task._replace(files=read_folder(self._gathered) if task.last else {})
        plan_folder = Path(tempfile.mkdtemp(dir=self._work))
        if task.last:
            shutil.copytree(self._gathered, plan_folder, dirs_exist_ok=True)
        return task._replace(folder=plan_folder)

    def add_result(
        self, result: TaskResult, arguments: Arguments, label: str, *, last: bool
    ) -> int:
        """Take in a finished plan's files, and return how many it wrote."""
        try:
            plan = digest(arguments)
        except UnhashableError:
            plan = digest(result.position)
        if result.state != "done":
            self._carry_over(plan, label)
            return 0
        plan_folder = result.folder or Path(tempfile.mkdtemp(dir=self._work))
        write_folder(plan_folder, result.files or {})
        return self._gather(plan_folder, plan, label, last=last)

    def seal(self) -> None:
        """Write the manifest. From here on the files survive a crash."""
        self._check_replaceable()
        if not self._files:
            raise PipelineError(
                f"No plan wrote a file into ctx.folder, so {self.path} was left as it is. "
                "Raise tw.Skip when there is nothing to export."
            )
        job = self._runtime.job
        manifest = {
            "tablewright": 1,
            "pipeline": self._pipeline,
            "slot": job.slot.isoformat(),
            "run": job.run_id,
            "token": job.token,
            "inputs": self._runtime.input_versions,
            "commits": {name: version.commit for name, version in job.tables.values()},
            "files": dict(sorted(self._files.items())),
        }
        (self._gathered / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
        for _, path in files_in(self._gathered):
            with suppress(PermissionError):  # a plan may have made its file read-only
                sync_file(path)
        self._gathered.rename(self._ready)

    def publish(self) -> None:
        self._check_replaceable()
        if self.path.exists():
            self.path.rename(self._work / "replaced")
        self._ready.rename(self.path)
        self._discard()

    def close(self) -> None:
        # Keep sealed files, as their commit may have succeeded. The next run checks.
        if "token" not in read_manifest(self._ready):
            self._discard()

    def _discard(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)

    def _gather(self, plan_folder: Path, plan: str, label: str, *, last: bool) -> int:
        written = dict(files_in(plan_folder))
        if last:
            for name in self._files.keys() - written.keys():
                (self._gathered / name).unlink()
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

    def _carry_over(self, plan: str, label: str) -> None:
        """Keep the files that a skipped plan published last time."""
        for name, entry in read_manifest(self.path).get("files", {}).items():
            if entry["plan"] == plan and (source := self.path / name).is_file():
                found = {"sha256": file_digest(source), "bytes": source.stat().st_size}
                shutil.copy2(source, self._add_file(name, entry | found, label))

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
        return prepare_path(self._gathered, name)

    def _check_replaceable(self) -> None:
        if not self.path.exists():
            return
        manifest = read_manifest(self.path)
        if not manifest and (not self.path.is_dir() or any(self.path.iterdir())):
            raise PipelineError(
                f"{self.path} was not made by Tablewright, so it is not replaced. "
                "Move it away, or publish to another folder."
            )
        if manifest and manifest["pipeline"] != self._pipeline:
            raise PipelineError(
                f"{self.path} belongs to the pipeline {manifest['pipeline']!r}, so it is not "
                "replaced. Publish to another folder, or delete this one."
            )
        ours = {MANIFEST, *manifest.get("files", ())}
        for name, path in files_in(self.path):
            if name not in ours and not path.name.startswith(_IGNORED_FILES):
                raise PipelineError(
                    f"{path} was not put there by this pipeline, and replacing the folder would "
                    "delete it. Move it away."
                )
