"""`tw.derived`: declares a table that is computed by a query or a function."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

from tablewright.declarations.code import CodeVersion
from tablewright.declarations.conditions import Conditions, Contract
from tablewright.declarations.labels import label_options
from tablewright.declarations.limits import MAX_SQL_LENGTH
from tablewright.declarations.links import as_sink
from tablewright.declarations.names import fold, name_list, table_name
from tablewright.declarations.registry import register
from tablewright.declarations.types import canonical_type
from tablewright.errors import DefinitionError, LimitError


@dataclass(frozen=True, eq=False, repr=False)
class Derived:
    """A table that `refresh` keeps equal to a query, or to a function of other tables.

    `inputs` are a function's; a query's are read from its text. One made from a function can
    still be called like that function.
    """

    name: str
    query: str | None = None
    dialect: str = "duckdb"
    function: Callable[..., Any] | None = None
    inputs: tuple[str, ...] = ()
    partition_by: tuple[str, ...] = ()
    columns: Mapping[str, str] | None = None
    contract: Contract = field(default_factory=Contract)
    description: str | None = None
    label_options: dict[str, Any] = field(default_factory=dict)
    sink: Any = None
    transform: str | None = None
    code: str | None = None
    upstream: tuple[Derived, ...] = ()
    code_version: CodeVersion | None = None

    def __repr__(self) -> str:
        return f"Derived({self.name!r})"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.function is None:
            raise DefinitionError(f"{self.name!r} has no function to call; refresh it instead.")
        return self.function(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # The decorator took the function's place in its module, so pickle cannot find the function.
        module = getattr(self.function, "__module__", "")
        name = getattr(self.function, "__qualname__", "")
        if getattr(sys.modules.get(module), name, None) is self:
            return _imported, (module, name)
        return super().__reduce_ex__(protocol)

    def to_json(self) -> dict[str, Any]:
        """Return the parts of the definition that determine the rows, as a store keeps them."""
        return {
            "name": self.name,
            "query": self.query,
            "dialect": self.dialect,
            "inputs": list(self.inputs),
            "partition_by": list(self.partition_by),
            "columns": dict(self.columns) if self.columns else None,
            "contract": self.contract.to_json() if self.contract else None,
            "code": self.code_version.digest if self.code_version else self.code,
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Derived:
        """Load a stored definition. A function is not stored, so its table cannot be refreshed."""
        converted = {
            "inputs": tuple(document["inputs"]),
            "partition_by": tuple(document["partition_by"]),
            "contract": Contract.from_json(document["contract"]),
        }
        return cls(**{**document, **converted})

    @property
    def fingerprint(self) -> str:
        """A hash of the definition, which is the same in every process."""
        return self._hash() if self.code_version else self._fixed_hash

    @cached_property
    def labels_hash(self) -> str:
        """A hash of the declared labels, which are no part of the fingerprint."""
        return _digest(json.dumps(self.label_options)) if self.label_options else ""

    @cached_property
    def _fixed_hash(self) -> str:
        return self._hash()

    def _hash(self) -> str:
        return _digest(json.dumps(self.to_json() | {"name": fold(self.name)}))


@overload
def derived(name: Any, query: None = None, **options: Any) -> Callable[[Any], Derived]: ...
@overload
def derived(name: Any, query: object, **options: Any) -> Derived: ...
def derived(  # type: ignore[misc]
    name: Any,
    query: object = None,
    *,
    dialect: str = "duckdb",
    inputs: Iterable[Any] = (),
    partition_by: str | Iterable[str] = (),
    columns: Mapping[str, str] | None = None,
    version: str | int | None = None,
    requires: Mapping[Any, Conditions] | None = None,
    ensures: Conditions = None,
    on_violation: str = "error",
    on_unproved: str = "check",
    max_quarantined: int | float | str | None = None,
    description: str | None = None,
    comments: Mapping[str, str] | None = None,
    value_labels: Mapping[str, Mapping[Any, str]] | None = None,
    sink: Any = None,
) -> Derived | Callable[[Any], Derived]:
    """Declare a derived table from SQL, a `.sql` path or Ibis, or decorate a function as one.

    A function is called with one `pyarrow.Table` for each of `inputs`, once for each changed
    value of `partition_by`. Editing it, or the helpers and values that it uses, recomputes the
    table. So does a new `version`, for what else it depends on, such as a file or a library.
    `comments` and `value_labels` are as for `tw.Table`, and hide those that a query inherits.
    """
    name = table_name(name)
    contract = Contract.declare(requires, ensures, on_violation, on_unproved, max_quarantined)
    listed = [inputs] if isinstance(inputs, str) or hasattr(inputs, "name") else list(inputs)
    partition = name_list(partition_by, "partition_by")
    node = Derived(
        name,
        contract=contract,
        description=description,
        label_options=label_options(name, comments, value_labels),
        sink=as_sink(sink, name),
        upstream=tuple(source for source in listed if isinstance(source, Derived)),
    )

    def decorate(function: Callable[..., Any]) -> Derived:
        if not listed:
            raise DefinitionError(f"{name!r}: give it a query, or a function and its inputs=[...].")
        declared = replace(
            node,
            function=function,
            inputs=tuple(map(table_name, listed)),
            partition_by=partition,
            columns=columns and {name: canonical_type(kind) for name, kind in columns.items()},
            transform=getattr(function, "__name__", None),
            code_version=CodeVersion(function, version),
        )
        register(declared)
        return declared

    if query is None:
        return decorate
    if callable(query):
        return decorate(query)
    if partition or columns or version is not None:
        raise DefinitionError(
            f"{name!r}: partition_by, columns and version are for functions; a query needs none."
        )
    node = replace(node, query=_query_text(name, query), dialect=dialect.lower())
    register(node)
    return node


def derived_from_file(path: Path) -> Derived:
    """Declare the table of `NAME.sql`. A first line `-- dialect: postgres` names a dialect."""
    text = _query_text(path.stem, path)
    label, _, dialect = text.partition("\n")[0].partition(":")
    named = label.replace(" ", "").lower() == "--dialect"
    return derived(path.stem, text, dialect=dialect.strip() if named else "duckdb")


def _query_text(name: str, query: object) -> str:
    if isinstance(query, Path):
        try:
            query = query.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise DefinitionError(f"{name!r}: cannot read {query} as UTF-8: {error}") from None
    elif type(query).__module__.partition(".")[0] == "ibis":
        query = str(sys.modules["ibis"].to_sql(query, dialect="duckdb"))
    if not isinstance(query, str) or not query.strip():
        raise DefinitionError(f"{name!r}: a query is SQL text, a .sql path or an Ibis expression.")
    if len(query) > MAX_SQL_LENGTH:
        raise LimitError(
            f"{name!r}: the query has over {MAX_SQL_LENGTH:,} characters. "
            "Load long lists of values into a table and join to it."
        )
    return query.strip()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def _imported(module: str, name: str) -> Any:
    from importlib import import_module

    return getattr(import_module(module), name)
