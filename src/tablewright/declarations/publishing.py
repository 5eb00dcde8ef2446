"""The targets of `writes=`: `tw.replace`, `tw.upsert`, `tw.insert` and `tw.files`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, Unpack

from tablewright.declarations.durations import Duration, positive_seconds
from tablewright.declarations.names import fold, table_name
from tablewright.errors import DefinitionError

if TYPE_CHECKING:
    from tablewright.declarations.table import Table


class Timing(TypedDict, total=False):
    """When staged rows are published. Given on one of a pipeline's tables, it holds for all."""

    commit: Literal["run", "plan"]
    resume: bool
    fresh: Callable[..., bool]
    unit: str
    max_age: Duration


class TableTarget(NamedTuple):
    """One table that a pipeline's returned rows are written to."""

    mode: Literal["replace", "upsert", "insert"]
    name: str
    declaration: Table | None
    scope: tuple[str, ...]
    allow_empty: bool
    expect: Mapping[str, list[Any]]
    timing: Mapping[str, Any]


class FilesTarget(NamedTuple):
    """The folder that a pipeline's files replace."""

    template: str

    def folder(self, slot: datetime) -> str:
        return self.template.format(slot=slot, today=slot.date())


class Publishing(NamedTuple):
    """Everything that one pipeline writes. False if it writes nothing."""

    tables: tuple[TableTarget, ...] = ()
    files: FilesTarget | None = None
    by_name: bool = False
    commit: Literal["run", "plan"] = "run"
    resume: bool = False
    fresh: Callable[..., bool] | None = None
    unit: str | None = None
    max_age: float = 7 * 86_400

    def __bool__(self) -> bool:
        return bool(self.tables or self.files)

    @classmethod
    def declare(cls, writes: Any) -> Publishing:
        if writes is None:
            return cls()
        several = type(writes) in (list, tuple)
        targets = list(writes) if several else [writes]
        tables = tuple(target for target in targets if isinstance(target, TableTarget))
        folders = [target for target in targets if isinstance(target, FilesTarget)]
        if len(tables) + len(folders) < len(targets):
            raise DefinitionError(
                "writes= takes tw.replace(table), tw.upsert(table), tw.insert(table), "
                "tw.files(folder), or a list of them."
            )
        if len(folders) > 1 or len({fold(target.name) for target in tables}) < len(tables):
            raise DefinitionError("writes= may name each table once, and one folder.")
        timing = _shared_timing(tables)
        if folders and (timing.get("resume") or timing.get("commit") == "plan"):
            raise DefinitionError(
                "tw.files needs every plan's files in one run, so it does not go with "
                "resume=True or commit='plan'. Export from a pipeline of its own."
            )
        return cls(tables, folders[0] if folders else None, several, **timing)


def replace(
    table: Table | str,
    scope: str | Sequence[str] = (),
    *,
    allow_empty: bool = False,
    expect: Mapping[str, Iterable[Any]] | None = None,
    **timing: Unpack[Timing],
) -> TableTarget:
    """Replace the table, or the `scope` of every plan, with the rows that the plans return."""
    names = tuple(scope) if isinstance(scope, list | tuple) else (scope,) if scope else ()
    columns = tuple(dict.fromkeys(name for name in names if isinstance(name, str)))
    if len(columns) < len(names):
        raise DefinitionError(
            "scope= names the plan arguments that are also columns, each once, as in scope='week'."
        )
    return _target("replace", table, expect, timing, columns, allow_empty)


def upsert(
    table: Table | str,
    *,
    expect: Mapping[str, Iterable[Any]] | None = None,
    **timing: Unpack[Timing],
) -> TableTarget:
    """Add the returned rows, replacing those with the same key."""
    return _target("upsert", table, expect, timing)


def insert(
    table: Table | str,
    *,
    expect: Mapping[str, Iterable[Any]] | None = None,
    **timing: Unpack[Timing],
) -> TableTarget:
    """Add the returned rows."""
    return _target("insert", table, expect, timing)


def files(folder: str | os.PathLike[str]) -> FilesTarget:
    """Replace `folder` with what the plans write into `ctx.folder`. It may hold `{slot:%G-%V}`."""
    try:
        target = FilesTarget(os.fspath(folder))
        name = os.path.basename(os.path.normpath(target.folder(datetime(2024, 1, 1))))
    except (TypeError, LookupError, ValueError, AttributeError):
        raise DefinitionError(
            f"tw.files({folder!r}): give a folder's path. It may hold {{slot}} and {{today}}, "
            "with a format as in 'out/{slot:%G-%V}'."
        ) from None
    if name in ("", ".", ".."):
        raise DefinitionError(f"tw.files({folder!r}): name a folder of its own, such as 'out'.")
    return target


def _target(
    mode: Literal["replace", "upsert", "insert"],
    table: Table | str,
    expect: Mapping[str, Iterable[Any]] | None,
    timing: Mapping[str, Any],
    scope: tuple[str, ...] = (),
    allow_empty: bool = False,
) -> TableTarget:
    from tablewright.declarations.table import Table

    if unknown := sorted(timing.keys() - Timing.__annotations__):
        raise DefinitionError(f"tw.{mode} has no option {unknown[0]!r}.")
    if not isinstance(expect or {}, Mapping) or any(
        isinstance(values, str) or not isinstance(values, Iterable)
        for values in (expect or {}).values()
    ):
        raise DefinitionError("expect= takes lists of values by column: {'county': counties}.")
    return TableTarget(
        mode,
        table_name(table),
        table if isinstance(table, Table) else None,
        scope,
        allow_empty,
        {column: list(values) for column, values in (expect or {}).items()},
        {option: value for option, value in timing.items() if value is not None},
    )


def _shared_timing(tables: Iterable[TableTarget]) -> dict[str, Any]:
    timing: dict[str, Any] = {}
    for target in tables:
        for option, value in target.timing.items():
            if timing.setdefault(option, value) != value:
                raise DefinitionError(
                    f"The tables of one pipeline are committed together, so {option}= "
                    "must be the same for all. Give it once."
                )
    if timing.get("commit", "run") not in ("run", "plan"):
        raise DefinitionError("commit= is 'run' (all plans together) or 'plan' (each by itself).")
    if timing.get("resume") and timing.get("commit") == "plan":
        raise DefinitionError(
            "resume=True keeps plans staged until all are in, and commit='plan' publishes "
            "each at once. Choose one."
        )
    for option in ("fresh", "unit", "max_age"):
        if option in timing and not timing.get("resume"):
            raise DefinitionError(f"{option}= needs resume=True.")
    if "fresh" in timing and not callable(timing["fresh"]):
        raise DefinitionError("fresh= takes a function that says whether to pull a plan again.")
    if not isinstance(timing.get("unit", ""), str):
        raise DefinitionError("unit= names one argument of the plans, as in unit='year'.")
    if "max_age" in timing:
        timing["max_age"] = positive_seconds(timing["max_age"], "max_age")
    return timing
