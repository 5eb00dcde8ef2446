"""What storage needs from a database: one connection inside one transaction."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from tablewright.engines.dialect import Dialect
from tablewright.engines.location import Location
from tablewright.errors import Error

if TYPE_CHECKING:
    import pyarrow as pa

    from tablewright.engines.rows import Rows

T = TypeVar("T")
Params = Sequence[object]


class Relation(NamedTuple):
    """Something to select from: a table's name or a query in parentheses, without an alias."""

    sql: str
    count: int  # type: ignore[assignment]


class Session(ABC):
    """Placeholders are $1, $2 and so on. A failed statement aborts the transaction."""

    dialect: Dialect

    def __init__(self) -> None:
        self.failed = False
        self._numbers = itertools.count()
        self._staged: list[tuple[Rows, Relation]] = []

    @abstractmethod
    def execute(self, sql: str, params: Params = ()) -> int:
        """Run a statement, and give the number of rows it wrote."""

    @abstractmethod
    def fetch(self, sql: str, params: Params = ()) -> list[tuple[Any, ...]]:
        """A small result as Python values."""

    @abstractmethod
    def batches(
        self, sql: str, params: Params = (), columns: Mapping[str, str] | None = None
    ) -> pa.RecordBatchReader:
        """A result of any size, to be read to its end before the next statement.

        `columns` gives the result's names and types, in order, where the caller knows them.
        """

    @abstractmethod
    def describe(self, sql: str) -> dict[str, str]:
        """The names and canonical types of a query's columns."""

    @abstractmethod
    def temp(self, select: str, params: Params = ()) -> Relation:
        """Keep a query's result until the transaction ends."""

    @abstractmethod
    def begin(self, *, write: bool) -> None: ...

    @abstractmethod
    def finish(self, *, commit: bool) -> None:
        """End the transaction, and drop what `temp` and `stage` made."""

    @abstractmethod
    def _load(self, rows: Rows) -> Relation: ...

    @abstractmethod
    def _translate(self, error: Exception) -> Error | None:
        """Tablewright's error for one of the driver's, free of cell values."""

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """Commits a write that ends well, and rolls back anything else."""
        try:
            self.begin(write=write)
            yield
        except BaseException:
            self.finish(commit=False)
            raise
        self.finish(commit=write)

    def value(self, sql: str, params: Params = ()) -> Any:
        return self.fetch(sql, params)[0][0]

    def arrow(
        self, sql: str, params: Params = (), columns: Mapping[str, str] | None = None
    ) -> pa.Table:
        return self._guarded(self.batches(sql, params, columns).read_all)

    def stage(self, rows: Rows) -> Relation:
        """Make rows selectable under their column names. The same rows are loaded only once."""
        for staged, relation in self._staged:
            if staged is rows:
                return relation
        relation = self._guarded(lambda: self._load(rows))
        self._staged.append((rows, relation))
        return relation

    def _temp_name(self) -> str:
        return f"_tw_{next(self._numbers)}"

    def _guarded(self, call: Callable[[], T]) -> T:
        try:
            return call()
        except BaseException as error:
            self.failed = True
            translated = self._translate(error) if isinstance(error, Exception) else None
            if translated is None:
                raise
        # Raised out here so that the driver's error, which may quote cells, is not its context.
        raise translated


class Engine(Protocol):
    """Hands out connections to one store."""

    location: Location
    dialect: Dialect

    def hold(self, *, write: bool) -> AbstractContextManager[Session]: ...

    def lock_commits(self, session: Session) -> None:
        """Wait until this transaction is the only one that can commit."""

    def note_heads(self, heads: Callable[[], dict[str, int]] | None) -> None:
        """Learn how to list the tables' latest versions; None before a commit changes them."""

    def close(self) -> None: ...
