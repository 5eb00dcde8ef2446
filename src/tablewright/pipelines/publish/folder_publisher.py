"""Publishes `tw.files`: gives each plan a folder, and swaps in the result once for each slot."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from tablewright.declarations.plans import Arguments
from tablewright.pipelines.calls.files import read_folder, write_folder
from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.calls.tasks import Task, TaskResult
from tablewright.pipelines.digests import UnhashableError, digest
from tablewright.pipelines.publish.folder_swap import Folder


class FolderPublisher:
    def __init__(self, runtime: JobRuntime) -> None:
        target = runtime.job.pipeline.work.writes.files
        assert target is not None
        self._runtime, self._job = runtime, runtime.job
        self.name = target.template
        self.published: Path | None = None
        path = runtime.job.root / Path(target.folder(runtime.job.slot)).expanduser()
        self._folder = Folder(path, runtime.job.pipeline.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # Keep sealed files, as their commit may have succeeded. The next run checks.
        if self._folder.ready_token() is None:
            self._folder.discard()

    def recover(self, committed: Callable[[str], bool] | None) -> bool:
        """Finish a crashed run's swap, and return whether this slot's files are published."""
        token = self._folder.ready_token()
        if token is not None and (not committed or self._folder.half_swapped() or committed(token)):
            self._folder.publish()
        self._folder.discard()
        if self._folder.published_token() == self._job.token:
            self.published = self._folder.path
        return self.published is not None

    def begin(self) -> None:
        self._folder.begin()

    def with_folder(self, task: Task) -> Task:
        if self._runtime.shares_disk:
            return task._replace(folder=self._folder.new_plan_folder(last=task.last))
        return task._replace(files=read_folder(self._folder.gathered) if task.last else {})

    def add_result(
        self, result: TaskResult, arguments: Arguments, label: str, *, last: bool
    ) -> int:
        try:
            plan = digest(arguments)
        except UnhashableError:
            plan = digest(result.position)
        if result.state != "done":
            self._folder.carry_over(plan, label)
            return 0
        plan_folder = result.folder or self._folder.new_plan_folder(last=False)
        write_folder(plan_folder, result.files or {})
        return self._folder.gather(plan_folder, plan, label, last=last)

    def seal(self) -> None:
        self._folder.seal(
            slot=self._runtime.job.slot.isoformat(),
            run=self._job.run_id,
            token=self._job.token,
            inputs=self._runtime.input_versions,
        )

    def publish(self) -> None:
        self._folder.publish()
        self.published = self._folder.path
