"""Keeps a small data team's tables current, correct and accountable.

Names load on first use, so that a tick with nothing to do imports no database.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tablewright.api.check import StoreCheck as StoreCheck
    from tablewright.api.handle import Diff as Diff, TableHandle as TableHandle
    from tablewright.api.master import Master as Master
    from tablewright.api.reader import TableReader as TableReader
    from tablewright.api.store import Store as Store, open as open
    from tablewright.declarations.conditions import (
        arrives_within as arrives_within,
        conserves as conserves,
        no_drop as no_drop,
        overall as overall,
        references as references,
        unique as unique,
    )
    from tablewright.declarations.delta import delta as delta
    from tablewright.declarations.derived import Derived as Derived, derived as derived
    from tablewright.declarations.files import file as file
    from tablewright.declarations.folder import folder as folder
    from tablewright.declarations.labels import Labels as Labels
    from tablewright.declarations.pipeline import pipeline as pipeline, resource as resource
    from tablewright.declarations.plans import Skip as Skip, grid as grid, weeks as weeks
    from tablewright.declarations.publishing import (
        files as files,
        insert as insert,
        replace as replace,
        upsert as upsert,
    )
    from tablewright.declarations.table import Table as Table
    from tablewright.errors import (
        ContractError as ContractError,
        CorrectionError as CorrectionError,
        DataError as DataError,
        DefinitionError as DefinitionError,
        Error as Error,
        LimitError as LimitError,
        LockError as LockError,
        MasterError as MasterError,
        NotFoundError as NotFoundError,
        PipelineError as PipelineError,
        PostconditionError as PostconditionError,
        PreconditionError as PreconditionError,
        QueryError as QueryError,
        RefreshError as RefreshError,
        SchemaError as SchemaError,
        StoreError as StoreError,
    )
    from tablewright.pipelines.calls.context import Context as Context
    from tablewright.pipelines.calls.notify import notify as notify
    from tablewright.pipelines.project import Project as Project, load as load
    from tablewright.pipelines.tick.result import Run as Run
    from tablewright.refresh.enforcement.quarantine import QuarantineReport as QuarantineReport
    from tablewright.refresh.enforcement.retention import RetentionReport as RetentionReport
    from tablewright.refresh.report import (
        Discharged as Discharged,
        Refresh as Refresh,
        RefreshReport as RefreshReport,
        SinkWrite as SinkWrite,
        StageRefresh as StageRefresh,
    )
    from tablewright.report.page import write_report as write_report
    from tablewright.storage.commits import Commit as Commit
    from tablewright.storage.compress.apply import apply_compress as apply_compress
    from tablewright.storage.compress.plan import compress as compress
    from tablewright.storage.releases import Release as Release
    from tablewright.storage.writes import Write as Write

_NAMES = {
    "api.check": "StoreCheck",
    "api.handle": "Diff TableHandle",
    "api.master": "Master",
    "api.reader": "TableReader",
    "api.store": "Store open",
    "declarations.conditions": "arrives_within conserves no_drop overall references unique",
    "declarations.delta": "delta",
    "declarations.derived": "Derived derived",
    "declarations.files": "file",
    "declarations.folder": "folder",
    "declarations.labels": "Labels",
    "declarations.pipeline": "pipeline resource",
    "declarations.plans": "Skip grid weeks",
    "declarations.publishing": "files insert replace upsert",
    "declarations.table": "Table",
    "errors": """
        ContractError CorrectionError DataError DefinitionError Error LimitError LockError
        MasterError NotFoundError PipelineError PostconditionError PreconditionError QueryError
        RefreshError SchemaError StoreError
    """,
    "pipelines.calls.context": "Context",
    "pipelines.calls.notify": "notify",
    "pipelines.project": "Project load",
    "pipelines.tick.result": "Run",
    "refresh.enforcement.quarantine": "QuarantineReport",
    "refresh.enforcement.retention": "RetentionReport",
    "refresh.report": "Discharged Refresh RefreshReport SinkWrite StageRefresh",
    "report.page": "write_report",
    "storage.commits": "Commit",
    "storage.compress.apply": "apply_compress",
    "storage.compress.plan": "compress",
    "storage.releases": "Release",
    "storage.writes": "Write",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'tablewright' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"tablewright.{_MODULES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
