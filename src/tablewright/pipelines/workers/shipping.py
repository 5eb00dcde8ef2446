"""What travels to a worker: the project's code, and a job's inputs."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from tablewright.engines.location import Location
from tablewright.errors import PipelineError
from tablewright.pipelines.calls.binding import Site
from tablewright.pipelines.calls.job import Job
from tablewright.pipelines.definition.importer import PACKAGE
from tablewright.pipelines.definition.loader import load_for_worker
from tablewright.pipelines.definition.parameters import parameters_of
from tablewright.pipelines.digests import digest
from tablewright.pipelines.publish.folder_swap import write_folder
from tablewright.pipelines.workers.worker import pack

if TYPE_CHECKING:
    from tablewright.api.store import Store

_CODE = (".py", ".sql")
_LARGEST_DATA_FILE = 2**20


def source_files(root: Path) -> Iterator[Path]:
    """The project's modules and packages, and the small files that lie among its pipelines."""
    imported = {name.partition(".")[0] for name in list(sys.modules)}
    for entry in sorted(root.iterdir()):
        if entry.is_file() and entry.suffix in _CODE:
            yield entry
        elif entry.name == PACKAGE or entry.name in imported or _is_package(entry):
            for parent, folders, names in os.walk(entry):
                folders[:] = sorted(n for n in folders if not n.startswith((".", "__pycache__")))
                for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
                    small = entry.name == PACKAGE and _is_small(path)
                    if small or (path.suffix in _CODE and path.is_file()):
                        yield path


def source_digest(root: Path, loaded_at: float) -> str:
    """A file edited since the project was loaded differs from both its old and its new self."""
    return digest(
        [
            (path.relative_to(root).as_posix(), path.read_bytes(), path.stat().st_mtime > loaded_at)
            for path in source_files(root)
        ]
    )


class ProjectCode(NamedTuple):
    root: Path
    shares_disk: bool

    def recipe(self) -> Callable[[], InstalledCode]:
        if self.shares_disk:
            return partial(InstalledCode, self.root)
        files = source_files(self.root)
        copies = {path.relative_to(self.root).as_posix(): path.read_bytes() for path in files}
        return partial(InstalledCode, copies)


class InstalledCode:
    """The project as loaded in a worker, with its resources and its store."""

    def __init__(self, source: Path | dict[str, bytes]) -> None:
        self._copy: TemporaryDirectory[str] | None = None
        self._store: Store | None = None
        self._lock = threading.Lock()
        if isinstance(source, Path):
            self.root = source
        else:
            self._copy = TemporaryDirectory(prefix="tablewright-")
            self.root = Path(self._copy.name).resolve()
            write_folder(self.root, source)
        self.project = load_for_worker(self.root, {})
        self.project.resources.given = self.given = _Packed()

    def activate(self) -> None:
        self.project.modules.activate()

    def store(self, location: Location | None) -> Store:
        if location is None:
            raise PipelineError(
                "A plan on a cluster cannot use ctx.store or tw.notify, as only the coordinator "
                "reaches the store. Take input tables as parameters, return rows to writes=, and "
                "notify from a pipeline without for_each."
            )
        from tablewright.pipelines.definition.settings import read_settings

        with self._lock:
            if self._store is None:
                self._store = read_settings(self.root, store=location.url).open_store()
            return self._store

    def close(self) -> None:
        try:
            self.project.resources.close()
        finally:
            if self._store is not None:
                self._store.close()
            if self._copy is not None:
                self._copy.cleanup()


class _Packed(dict[str, Any]):
    """Values that are unpacked on first use. One that could not travel fails only its users."""

    class Value(NamedTuple):
        packed: bytes | None
        problem: str = ""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> dict[str, _Packed.Value]:
        packed = {}
        for name, value in values.items():
            try:
                packed[name] = cls.Value(pack(value))
            except Exception as error:
                packed[name] = cls.Value(None, str(error))
        return packed

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if not isinstance(value, _Packed.Value):
            return value
        if value.packed is None:
            raise PipelineError(
                f"{name!r} cannot be sent to a worker ({value.problem}). Build it in a "
                "@tw.resource function, which each worker calls for itself."
            )
        self[name] = unpacked = pickle.loads(value.packed)
        return unpacked


def site_recipe(site: Site) -> Callable[[InstalledCode], Site]:
    job, work = site.job, site.job.pipeline.work
    taken = {name for f in (job.pipeline.function, *work.functions) for name in parameters_of(f)}
    results = {name: value for name, value in job.results.items() if {name, "ctx"} & taken}
    given = job.resources.given if taken & job.resources.names else {}
    tables = None
    if not site.shares_disk:
        from tablewright.pipelines.workers.table_copies import TableCopy

        tables = {
            parameter: TableCopy(
                name, version, site.table(parameter) if parameter in taken else None
            )
            for parameter, (name, version) in job.tables.items()
        }
    fields = {
        "slot": job.slot,
        "run_id": job.run_id,
        "token": job.token,
        "tables": job.tables,
        "send": job.send,
        "results": dict.fromkeys(job.results) | _Packed.of(results),
        # The address may hold a password, and is of no use on a cluster.
        "location": job.location if site.shares_disk else None,
    }
    surroundings = site.surroundings if work.skip_unchanged else ""
    return partial(_rebuild, job.pipeline.name, fields, _Packed.of(given), tables, surroundings)


def _rebuild(
    name: str,
    fields: dict[str, Any],
    given: dict[str, Any],
    tables: dict[str, Any] | None,
    surroundings: Any,
    code: InstalledCode,
) -> Site:
    project = code.project
    if name not in project.pipelines:
        problems = "; ".join(map(str, project.errors)) or "its file no longer declares it"
        raise PipelineError(f"The worker could not load the pipeline {name!r}: {problems}")
    for resource, value in given.items():
        code.given.setdefault(resource, value)
    project.resources.names |= given.keys()
    fields["results"] = _Packed(fields["results"])
    if project.pipelines[name].work.tables:
        # Now, so that loading Arrow does not count against the first plan's timeout.
        import_module("tablewright.pipelines.calls.returned_rows")
        import_module("pyarrow").array([0])  # its first conversion imports pandas, if installed
    job = Job(
        pipeline=project.pipelines[name],
        root=code.root,
        store=partial(code.store, fields["location"]),
        resources=project.resources,
        **fields,
    )
    site = Site(job)
    site.surroundings = surroundings
    site.handles.update(tables or {})
    return site


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _LARGEST_DATA_FILE
