"""Sends the project's code and a job's inputs to a worker, and rebuilds them there."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tablewright.declarations.pipeline import Pipeline, Resource
from tablewright.engines.location import Location
from tablewright.engines.temporary import TemporaryFolder
from tablewright.errors import PipelineError
from tablewright.pipelines.calls.files import source_files, write_folder
from tablewright.pipelines.calls.job import Job
from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.definition.loader import Declarations
from tablewright.pipelines.definition.parameters import Resources, parameters_of
from tablewright.pipelines.workers.remote import Broadcast, pack

if TYPE_CHECKING:
    from tablewright.api.store import Store


def broadcast_project(root: Path, shares_disk: bool) -> Broadcast:
    """Broadcast the project's folder, or a copy of its source if the workers cannot see it."""

    def recipe() -> Callable[[], LoadedProject]:
        if shares_disk:
            return partial(LoadedProject, root)
        copies = {p.relative_to(root).as_posix(): p.read_bytes() for p in source_files(root)}
        return partial(LoadedProject, copies)

    return Broadcast(root, recipe)


def broadcast_job(runtime: JobRuntime) -> Broadcast:
    return Broadcast(runtime, partial(_job_recipe, runtime))


class LoadedProject:
    """The project as loaded in a worker, with its resources and its store."""

    def __init__(self, source: Path | dict[str, bytes]) -> None:
        self._copy: TemporaryFolder | None = None
        self._store: Store | None = None
        self._lock = threading.Lock()
        if isinstance(source, Path):
            self.root = source
        else:
            self._copy = TemporaryFolder()
            self.root = self._copy.path.resolve()
            write_folder(self.root, source)
        self.declared = declared = Declarations(self.root)
        self.pipelines = {p.name: p for p in declared.pipelines if isinstance(p, Pipeline)}
        resources = [d for d, _, _ in declared.entries if isinstance(d, Resource)]
        self.resources = Resources(resources, None)
        self.resources.given = _LazyValues()

    def activate(self) -> None:
        self.declared.modules.activate()

    def store(self, location: Location | None) -> Store:
        if location is None:
            raise PipelineError(
                "A plan on a cluster cannot use ctx.store or tw.notify, as only the coordinator "
                "reaches the store. Take input tables as parameters, return rows to writes=, and "
                "notify from a pipeline without for_each."
            )
        from tablewright.pipelines.definition.graph import Graph
        from tablewright.pipelines.definition.settings import read_settings

        with self._lock:
            if self._store is None:
                settings = read_settings(self.root, store=location.url)
                declared = Graph(self.declared, settings.tz).declared_tables
                self._store = settings._replace(declared=declared).open_store()
            return self._store

    def close(self) -> None:
        try:
            self.resources.close()
        finally:
            if self._store is not None:
                self._store.close()
            if self._copy is not None:
                self._copy.cleanup()


class _Pickled(NamedTuple):
    """A pickled value, or the reason that it could not be pickled."""

    packed: bytes | None
    problem: str = ""


def _pickle_each(values: Mapping[str, Any]) -> dict[str, _Pickled]:
    pickled = {}
    for name, value in values.items():
        try:
            pickled[name] = _Pickled(pack(value))
        except Exception as error:
            pickled[name] = _Pickled(None, str(error))
    return pickled


class _LazyValues(dict[str, Any]):
    """Unpickles each value on first use, so a missing one fails only the calls that need it."""

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if not isinstance(value, _Pickled):
            return value
        if value.packed is None:
            raise PipelineError(
                f"{name!r} cannot be sent to a worker ({value.problem}). Build it in a "
                "@tw.resource function, which each worker calls for itself."
            )
        self[name] = unpacked = pickle.loads(value.packed)
        return unpacked


def _job_recipe(runtime: JobRuntime) -> Callable[[LoadedProject], JobRuntime]:
    job, work = runtime.job, runtime.job.pipeline.work
    parameters = {
        name for f in (job.pipeline.function, *work.functions) for name in parameters_of(f)
    }
    results = {name: value for name, value in job.results.items() if {name, "ctx"} & parameters}
    given = job.resources.given if parameters & job.resources.names else {}
    tables = None
    if not runtime.shares_disk:
        from tablewright.pipelines.workers.table_copies import TableCopy

        tables = {
            key: TableCopy(name, version.number, runtime.table(key) if key in parameters else None)
            for key, (name, version) in job.tables.items()
        }
    fields = {
        "slot": job.slot,
        "run_id": job.run_id,
        "token": job.token,
        "tables": job.tables,
        "send": job.send,
        "backfill": job.backfill,
        "results": dict.fromkeys(job.results) | _pickle_each(results),
        # The address may hold a password, and is of no use on a cluster.
        "location": job.location if runtime.shares_disk else None,
    }
    # What the coordinator works out once, so that every plan sees the same.
    known: dict[str, Any] = {}
    if work.skip_unchanged:
        known["shared_fingerprint"] = runtime.shared_fingerprint
    if work.for_each is not None and "ctx" in parameters:
        known["stored_state"] = runtime.stored_state
    return partial(_rebuild, job.pipeline.name, fields, _pickle_each(given), tables, known)


def _rebuild(
    name: str,
    fields: dict[str, Any],
    given: dict[str, Any],
    tables: dict[str, Any] | None,
    known: dict[str, Any],
    project: LoadedProject,
) -> JobRuntime:
    if name not in project.pipelines:
        problems = "; ".join(map(str, project.declared.errors)) or "its file no longer declares it"
        raise PipelineError(f"The worker could not load the pipeline {name!r}: {problems}")
    for resource, value in given.items():
        project.resources.given.setdefault(resource, value)
    project.resources.names |= given.keys()
    fields["results"] = _LazyValues(fields["results"])
    if project.pipelines[name].work.tables:
        # Load Arrow now, so that it does not count against the first plan's timeout.
        import_module("tablewright.pipelines.calls.returned_rows")
        import_module("pyarrow.parquet")
        import_module("pyarrow").array([0])  # its first conversion imports pandas, if installed
    job = Job(
        pipeline=project.pipelines[name],
        root=project.root,
        store=partial(project.store, fields["location"]),
        resources=project.resources,
        **fields,
    )
    runtime = JobRuntime(job)
    vars(runtime).update(known)
    runtime.handles.update(tables or {})
    return runtime
