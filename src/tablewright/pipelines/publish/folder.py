"""`tw.files` in a run: handing each plan a folder, and publishing once across crashes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Self

from tablewright.declarations.plans import Arguments
from tablewright.pipelines.calls.binding import Site
from tablewright.pipelines.calls.calls import Result, Task
from tablewright.pipelines.digests import UnhashableError, digest
from tablewright.pipelines.publish.folder_swap import Folder, read_folder, write_folder


class Export:
    def __init__(self, site: Site) -> None:
        target = site.job.pipeline.work.writes.files
        assert target is not None
        self._site, self._job = site, site.job
        self.name = target.template
        self.published: Path | None = None
        path = site.job.root / Path(target.folder(site.slot)).expanduser()
        self._folder = Folder(path, site.job.pipeline.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # Sealed files may belong to a commit that went through. The next run decides.
        if self._folder.ready_token() is None:
            self._folder.discard()

    def recover(self, committed: Callable[[str], bool] | None) -> bool:
        """Roll an earlier run's files forward, and say whether this slot's are published."""
        token = self._folder.ready_token()
        if token is not None and (not committed or self._folder.half_swapped() or committed(token)):
            self._folder.publish()
        self._folder.discard()
        if self._folder.published_token() == self._job.token:
            self.published = self._folder.path
        return self.published is not None

    def begin(self) -> None:
        self._folder.begin()

    def equip(self, task: Task) -> Task:
        if self._site.shares_disk:
            return task._replace(folder=self._folder.desk(last=task.last))
        return task._replace(files=read_folder(self._folder.gathered) if task.last else {})

    def take(self, result: Result, arguments: Arguments, label: str, *, last: bool) -> int:
        try:
            plan = digest(arguments)
        except UnhashableError:
            plan = digest(result.position)
        if result.state != "done":
            self._folder.carry_over(plan, label)
            return 0
        desk = result.folder or self._folder.desk(last=False)
        write_folder(desk, result.files or {})
        return self._folder.gather(desk, plan, label, last=last)

    def seal(self) -> None:
        self._folder.seal(
            slot=self._site.slot.isoformat(),
            run=self._job.run_id,
            token=self._job.token,
            inputs=self._site.input_versions,
        )

    def publish(self) -> None:
        self._folder.publish()
        self.published = self._folder.path
