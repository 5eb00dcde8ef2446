"""Every error Tablewright raises. Messages name the cause and never carry a stored value."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


class Error(Exception):
    """The base class of all errors. `rows` holds the offending rows, if there are any."""

    def __init__(self, message: str, *, rows: pa.Table | None = None) -> None:
        super().__init__(message)
        self.rows = rows


class DefinitionError(Error):
    """A declaration, query, condition or argument is invalid."""


class LimitError(Error):
    """The input is past a documented limit of size or nesting."""


class NotFoundError(Error):
    """No table, version, release, pipeline or correction has that name."""


class DataError(Error):
    """Rows or a file were refused; nothing was written."""


class SchemaError(DataError):
    """Columns or types do not match the table's."""


class ContractError(DataError):
    """Rows break a condition."""


class PreconditionError(ContractError):
    """A source breaks what a derived table requires of it."""


class PostconditionError(ContractError):
    """A derived table's result breaks what it ensures."""


class StoreError(Error):
    """The database could not be opened, or could not do what was asked."""


class LockError(StoreError):
    """Another process held the store for longer than `lock_timeout`."""


class QueryError(StoreError):
    """The database refused or failed a query."""


class RefreshError(Error):
    """A derived table could not be refreshed; it keeps its earlier rows."""


class Conflict(RefreshError):
    """Another writer committed first. A refresh tries again."""


class PipelineError(Error):
    """A pipeline could not be built, run or published."""


class CorrectionError(Error):
    """A proposal or a decision was refused."""


class MasterError(Error):
    """A master dataset could not be snapshotted, lifted or backfilled."""
