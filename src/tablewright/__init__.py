"""Keeps a small data team's tables current, correct and accountable.

Names load on first use, so that a tick with nothing to do imports no database.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tablewright.api.handle import Diff, TableHandle
    from tablewright.api.master import Master
    from tablewright.api.reader import TableReader
    from tablewright.api.store import Store, open
    from tablewright.declarations.conditions import (
        arrives_within,
        conserves,
        no_drop,
        overall,
        references,
        unique,
    )
    from tablewright.declarations.delta import delta
    from tablewright.declarations.derived import Derived, derived
    from tablewright.declarations.files import file
    from tablewright.declarations.pipeline import pipeline
    from tablewright.declarations.plans import Skip, grid, weeks
    from tablewright.declarations.publishing import files, insert, replace, upsert
    from tablewright.declarations.resources import resource
    from tablewright.declarations.table import Table
    from tablewright.errors import (
        ContractError,
        CorrectionError,
        DataError,
        DefinitionError,
        Error,
        LimitError,
        LockError,
        MasterError,
        NotFoundError,
        PipelineError,
        PostconditionError,
        PreconditionError,
        QueryError,
        RefreshError,
        SchemaError,
        StoreError,
    )
    from tablewright.pipelines.calls.context import Context
    from tablewright.pipelines.calls.notify import notify
    from tablewright.pipelines.project import Project, load
    from tablewright.pipelines.tick.result import Run
    from tablewright.refresh.enforcement.quarantine import QuarantineReport
    from tablewright.refresh.enforcement.retention import RetentionReport
    from tablewright.refresh.report import (
        Discharged,
        Refresh,
        RefreshReport,
        SinkWrite,
        StageRefresh,
    )
    from tablewright.report.page import write_report
    from tablewright.storage.commits import Commit
    from tablewright.storage.compress.apply import apply_compress
    from tablewright.storage.compress.plan import compress
    from tablewright.storage.releases import Release
    from tablewright.storage.writes import Write

_NAMES = {
    "declarations.conditions": [
        "arrives_within",
        "conserves",
        "no_drop",
        "overall",
        "references",
        "unique",
    ],
    "declarations.delta": ["delta"],
    "declarations.derived": ["Derived", "derived"],
    "declarations.files": ["file"],
    "declarations.pipeline": ["pipeline"],
    "declarations.plans": ["Skip", "grid", "weeks"],
    "declarations.publishing": ["files", "insert", "replace", "upsert"],
    "declarations.resources": ["resource"],
    "declarations.table": ["Table"],
    "refresh.enforcement.quarantine": ["QuarantineReport"],
    "refresh.enforcement.retention": ["RetentionReport"],
    "refresh.report": ["Discharged", "Refresh", "RefreshReport", "SinkWrite", "StageRefresh"],
    "errors": [
        "ContractError",
        "CorrectionError",
        "DataError",
        "DefinitionError",
        "Error",
        "LimitError",
        "LockError",
        "MasterError",
        "NotFoundError",
        "PipelineError",
        "PostconditionError",
        "PreconditionError",
        "QueryError",
        "RefreshError",
        "SchemaError",
        "StoreError",
    ],
    "api.master": ["Master"],
    "pipelines.calls.context": ["Context"],
    "pipelines.calls.notify": ["notify"],
    "pipelines.tick.result": ["Run"],
    "pipelines.project": ["Project", "load"],
    "report.page": ["write_report"],
    "storage.commits": ["Commit"],
    "storage.compress.plan": ["compress"],
    "storage.compress.apply": ["apply_compress"],
    "storage.releases": ["Release"],
    "storage.writes": ["Write"],
    "api.handle": ["Diff", "TableHandle"],
    "api.reader": ["TableReader"],
    "api.store": ["Store", "open"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = [
    "Commit",
    "Context",
    "ContractError",
    "CorrectionError",
    "DataError",
    "DefinitionError",
    "Derived",
    "Diff",
    "Discharged",
    "Error",
    "LimitError",
    "LockError",
    "Master",
    "MasterError",
    "NotFoundError",
    "PipelineError",
    "PostconditionError",
    "PreconditionError",
    "Project",
    "QuarantineReport",
    "QueryError",
    "Refresh",
    "RefreshError",
    "RefreshReport",
    "Release",
    "RetentionReport",
    "Run",
    "SchemaError",
    "SinkWrite",
    "Skip",
    "StageRefresh",
    "Store",
    "StoreError",
    "Table",
    "TableHandle",
    "TableReader",
    "Write",
    "apply_compress",
    "arrives_within",
    "compress",
    "conserves",
    "delta",
    "derived",
    "file",
    "files",
    "grid",
    "insert",
    "load",
    "no_drop",
    "notify",
    "open",
    "overall",
    "pipeline",
    "references",
    "replace",
    "resource",
    "unique",
    "upsert",
    "weeks",
    "write_report",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'tablewright' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"tablewright.{_MODULES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
