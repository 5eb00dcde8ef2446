"""Keeps a small data team's tables current, correct and accountable.

Names load on first use, so that a tick with nothing to do imports no database.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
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
    from tablewright.derived.contracts.quarantine import QuarantineReport
    from tablewright.derived.contracts.retention import RetentionReport
    from tablewright.derived.report import (
        Discharged,
        Refresh,
        RefreshReport,
        SinkWrite,
        StageRefresh,
    )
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
    from tablewright.masters.master import Master
    from tablewright.pipelines.context import Context
    from tablewright.pipelines.notify import notify
    from tablewright.pipelines.outcomes import Run
    from tablewright.pipelines.project import Project, load
    from tablewright.report.page import write_report
    from tablewright.storage.commits import Commit
    from tablewright.storage.compress import compress
    from tablewright.storage.compress_table import apply_compress
    from tablewright.storage.releases import Release
    from tablewright.storage.writes import Write
    from tablewright.store.handle import Diff, TableHandle
    from tablewright.store.reading import TableReader
    from tablewright.store.store import Store, open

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
    "derived.contracts.quarantine": ["QuarantineReport"],
    "derived.contracts.retention": ["RetentionReport"],
    "derived.report": ["Discharged", "Refresh", "RefreshReport", "SinkWrite", "StageRefresh"],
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
    "masters.master": ["Master"],
    "pipelines.context": ["Context"],
    "pipelines.notify": ["notify"],
    "pipelines.outcomes": ["Run"],
    "pipelines.project": ["Project", "load"],
    "report.page": ["write_report"],
    "storage.commits": ["Commit"],
    "storage.compress": ["compress"],
    "storage.compress_table": ["apply_compress"],
    "storage.releases": ["Release"],
    "storage.writes": ["Write"],
    "store.handle": ["Diff", "TableHandle"],
    "store.reading": ["TableReader"],
    "store.store": ["Store", "open"],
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
    # Python binds a subpackage to its name here when it first imports it. Having done that now,
    # it will not do it again over the function of the same name.
    importlib.import_module("tablewright.derived")
    del globals()["derived"]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'tablewright' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"tablewright.{_MODULES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
