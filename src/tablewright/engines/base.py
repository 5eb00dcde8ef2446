"""The interface that every engine implements: `Engine` for a store, `Session` for a connection."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from tablewright.engines.dialect import Dialect
from tablewright.engines.heads import Versions
from tablewright.engines.location import Location
from tablewright.errors import Error, LockError

if TYPE_CHECKING:
    import pyarrow as pa

    from tablewright.engines.rows import Rows

T = TypeVar("T")
Params = Sequence[object]
LockMode = Literal["read", "write"]
RIGHTS_ADVICE = (
    "Connect as the role that owns the store, or as a member of it. If another role made this "
    "object, open the store once as that role or as a superuser, which hands it to the owner."
)


class Relation(NamedTuple):
    """Something to select from: a table's name or a query in parentheses, without an alias."""

    sql: str
    count: int  # type: ignore[assignment]


class Limits(NamedTuple):
    """The threads and the bytes of memory that an engine may use."""

    threads: int
    memory: int


class TableInUse(LockError):
    """A change gave up waiting for the transactions, `holders`, that have read its table."""

    def __init__(self, message: str, holders: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.holders = list(holders)


class Session(ABC):
    """One connection. Placeholders are $1, $2 and so on. A failed statement aborts the transaction.

    The methods that are not abstract suit an engine that needs nothing special.
    """

    dialect: Dialect
    # Finds rows through indexes and plans from statistics, both of which we must maintain.
    needs_indexes: bool
    # Keeps rows in insertion order, and skips the blocks that a range filter excludes.
    skips_blocks: bool

    def __init__(self) -> None:
        self.failed = False
        self._numbers = itertools.count()
        self._staged: list[tuple[Rows, Relation]] = []

    @abstractmethod
    def execute(self, sql: str, params: Params = ()) -> int:
        """Run a statement and return the number of rows it wrote."""

    @abstractmethod
    def fetch(self, sql: str, params: Params = ()) -> list[tuple[Any, ...]]:
        """Return a small result as Python values."""

    @abstractmethod
    def batches(
        self, sql: str, params: Params = (), columns: Mapping[str, str] | None = None
    ) -> pa.RecordBatchReader:
        """Stream a result of any size. Read it to its end before the next statement.

        `columns` gives the result's names and types, in order, where the caller knows them.
        """

    @abstractmethod
    def set_zone(self, name: str) -> None:
        """Set the time zone of `current_date`, and of casts to and from `timestamptz`."""

    @abstractmethod
    def describe(self, sql: str) -> dict[str, str]:
        """The names and canonical types of a query's columns."""

    @abstractmethod
    def temp(self, select: str, params: Params = ()) -> Relation:
        """Store a query's result in a temporary table, until the transaction ends."""

    @abstractmethod
    def begin(self, *, write: bool) -> None: ...

    @abstractmethod
    def finish(self, *, commit: bool) -> None:
        """End the transaction, and drop what `temp` and `stage` made."""

    @abstractmethod
    def has_table(self, schema: str, name: str) -> bool: ...

    @abstractmethod
    def current_user(self) -> str:
        """The account that commits and decisions are logged under."""

    @abstractmethod
    def lock(self, table: str, mode: LockMode) -> None:
        """Lock a table until the transaction ends.

        `read` blocks only `lock_alone`, and `write` also blocks other writers.
        """

    @abstractmethod
    def lock_creation(self) -> None:
        """Wait until no other transaction is creating the store."""

    @abstractmethod
    def _load(self, rows: Rows) -> Relation: ...

    @abstractmethod
    def _translate(self, error: Exception) -> Error | None:
        """Convert a driver's error to one of ours, without any cell value that it quotes."""

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """Commit a write if the block succeeds. Roll back a failure, and every read."""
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

    def temp_scope(self) -> AbstractContextManager[None]:
        """What `temp` and `stage` make inside the block may be overwritten after it."""
        return nullcontext()

    def lock_alone(self, tables: Sequence[str]) -> None:  # noqa: B027
        """Lock everyone else out of tables and views, until the transaction ends.

        Raises `TableInUse` rather than keep other work waiting while their readers take long.
        """

    def wait_for_holders(self, in_use: TableInUse, deadline: float) -> None:
        """Return once the error's holders have ended, or raise it at the monotonic deadline."""
        raise in_use

    def parameter(self, number: int) -> str:
        """SQL for a number, such as a version, in a statement that is otherwise always the same."""
        return f"{number:d}"

    def qualified_schema(self, schema: str) -> str:
        """The unambiguous form of a quoted schema name."""
        return schema

    def ensure_schema(self, schema: str) -> None:
        self.execute(f"create schema if not exists {schema}")

    def prepare_table(self, table: str) -> None:  # noqa: B027
        """Finish a table that the store has just created. Only the store's owner may read it."""

    def revoke_all(self, relation: str) -> None:  # noqa: B027
        """Remove what default privileges gave others on a new table or view."""

    def replace_view(self, view: str, query: str, renamed: Mapping[str, str]) -> None:
        """Redefine a view in place. `renamed` maps old column names to new ones."""
        self.execute(f"create or replace view {view} as {query}")

    def view_grants(self, view: str, columns: Mapping[str, str], onto: str) -> list[str]:
        """Statements that give `onto` a view's privileges. `columns` maps old names to new ones."""
        return []

    def other_readers(self, view: str, than: str) -> list[str]:
        """The roles that may read a column of `view`, and not the column of that name in `than`."""
        return []

    def analyze(self, columns: Mapping[str, Sequence[str]]) -> None:  # noqa: B027
        """Update the planner's statistics for these columns, or if none, all, of these tables."""

    def limits(self) -> Limits | None:
        """The engine's present limits, or None if a client cannot set them."""
        return None

    def set_limits(self, limits: Limits) -> None:
        """Needed only where `limits` returns some."""
        raise NotImplementedError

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


class Engine(ABC):
    """Hands out connections to one store."""

    location: Location
    dialect: Dialect
    # The store is one file, which `copy_file` can back up.
    is_file = False
    # Where deleted rows may remain after `wipe_deleted`, in words for the user.
    beyond_wipe: tuple[str, ...] = ()

    @abstractmethod
    def hold(self, *, write: bool) -> AbstractContextManager[Session]:
        """Borrow a connection. It is outside any transaction."""

    @abstractmethod
    def cache_heads(self, heads: Callable[[], Versions] | None) -> None:
        """Offer the tables' latest versions for `heads.cached_heads`. None clears the cache."""

    @abstractmethod
    def wipe_deleted(self) -> tuple[str, ...]:
        """Rewrite the store's files without deleted rows, and return where some may remain."""

    @abstractmethod
    def close(self) -> None: ...

    def shrink(self) -> None:  # noqa: B027
        """Give back the disk space that a large transaction took before it was rolled back."""

    def restrict_to(self, source: Location) -> None:  # noqa: B027
        """Make the store's file no more open than `source`, creating it if it is missing."""

    def copy_file(self, path: Path) -> None:
        """Copy the store's file, with no writer at work. Needed only where `is_file` is set."""
        raise NotImplementedError
