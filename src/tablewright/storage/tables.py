"""A table's entry in the catalog: its columns, key, options and physical tables."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from tablewright.declarations.names import fold, split_name, suggestion
from tablewright.engines.dialect import Dialect, quote
from tablewright.engines.registry import portable_name
from tablewright.errors import NotFoundError, SchemaError

if TYPE_CHECKING:
    from tablewright.storage.snapshot import Snapshot

# The id of a table that is declared but not yet stored.
UNSTORED = 0


class Column(NamedTuple):
    """A stored column. Its id survives renames and widenings, and is never reused."""

    id: int
    name: str
    type: str

    @property
    def physical(self) -> str:
        return f"c{self.id}"


def physical_names(columns: Iterable[Column]) -> str:
    """The columns' stored names, as a list for SQL."""
    return ", ".join(column.physical for column in columns)


def equal_keys(left: str, right: str, columns: Iterable[Column]) -> str:
    """A predicate for two aliases that agree in these stored columns, none of them NULL."""
    return " and ".join(f"{left}.{c.physical} = {right}.{c.physical}" for c in columns)


def same_values(dialect: Dialect, left: str, right: str, columns: Iterable[Column]) -> str:
    """Like `equal_keys`, but NULL equals NULL."""
    pairs = ((f"{left}.{c.physical}", f"{right}.{c.physical}", c.type) for c in columns)
    return " and ".join(dialect.same(*pair) for pair in pairs)


class Head(NamedTuple):
    """The table's latest version and size, and how many rows were ever added and removed."""

    version: int = 0
    rows: int = 0
    rows_in: int = 0
    rows_out: int = 0
    # The id of the commit that made `version`. A restored store uses the number again, not this.
    commit: str = ""


@dataclass(frozen=True)
class Layout:
    """The columns and key that a table has from version `since` on."""

    since: int
    columns: tuple[Column, ...]
    key: tuple[str, ...]

    @cached_property
    def types(self) -> dict[str, str]:
        return {column.name: column.type for column in self.columns}

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {fold(column.name): column for column in self.columns}


def follow_columns(columns: tuple[Column, ...], layouts: Sequence[Layout]) -> dict[Column, Column]:
    """What became of each column that was not dropped, from the last of `layouts` to have them.

    A renamed column has its id and a new name. A retyped one has its name and a new id.
    """
    starts = (n for n, layout in enumerate(layouts) if layout.columns == columns)
    became = {column: column for column in columns}
    for before, after in pairwise(layouts[max(starts, default=0) :]):
        known, by_id = {c.id for c in before.columns}, {c.id: c for c in after.columns}
        by_name = {fold(c.name): c for c in after.columns if c.id not in known}
        became = {
            first: now
            for first, was in became.items()
            if (now := by_id.get(was.id) or by_name.get(fold(was.name)))
        }
    return became


@dataclass(frozen=True)
class StoredTable:
    """One table within one snapshot. A schema change gives a new object; `head` is live.

    `oldest` is the first version from which all are readable, and `kept` lists earlier ones
    that survived a prune. `epoch` counts the purges that rewrote its history.
    """

    id: int
    name: str
    kind: str
    hidden: bool
    layouts: tuple[Layout, ...]
    options: dict[str, Any]
    states: dict[str, dict[str, str]]
    oldest: int
    kept: tuple[int, ...]
    epoch: int
    snapshot: Snapshot = field(repr=False, compare=False)
    # Set while a past version is written, whose columns and key then apply.
    layout_version: int | None = None

    @property
    def layout(self) -> Layout:
        return self.layout_at(self.layout_version)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.layout.columns

    @property
    def types(self) -> dict[str, str]:
        return self.layout.types

    @property
    def key(self) -> tuple[str, ...]:
        return self.layout.key

    @property
    def key_columns(self) -> tuple[Column, ...]:
        return self.select(self.key)

    @property
    def is_owned(self) -> bool:
        """Whether it belongs to another table, as a base, a quarantine or a log does."""
        return self.hidden or self.kind not in ("table", "derived")

    @property
    def head(self) -> Head:
        return self.snapshot.head(self.id)

    @cached_property
    def physical_types(self) -> dict[str, str]:
        """Every column of any version, with its stored type: the widest that it has had."""
        return {c.physical: c.type for layout in self.layouts for c in layout.columns}

    @property
    def private_schema(self) -> str:
        return _private_schema(self.name)

    @property
    def current(self) -> str:
        return f"{self.private_schema}.t{self.id}"

    @property
    def past(self) -> str:
        return f"{self.private_schema}.t{self.id}_past"

    def state(self, suffix: str) -> str:
        return f"{self.private_schema}.{quote(portable_name(f't{self.id}_state_{suffix}'))}"

    def relations(self) -> dict[str, dict[str, str]]:
        """Each physical table that holds rows of this one, with its columns."""
        current = self.physical_types | {"valid_from": "bigint"}
        states = {self.state(suffix): columns for suffix, columns in self.states.items()}
        return {self.current: current, self.past: current | {"valid_to": "bigint"}} | states

    def layout_at(self, version: int | None) -> Layout:
        if version is None:
            return self.layouts[-1]
        return next((x for x in reversed(self.layouts) if x.since <= version), self.layouts[0])

    def column(self, name: str) -> Column:
        return self.select([name])[0]

    def select(self, names: Iterable[str] | None, version: int | None = None) -> tuple[Column, ...]:
        """The named columns, or all, as they were at a version."""
        layout = self.layout if version is None else self.layout_at(version)
        if names is None:
            return layout.columns
        chosen = []
        for name in names:
            if fold(name) not in layout.by_name:
                when = "" if layout is self.layout else f" at version {version}"
                raise SchemaError(
                    f"{self.name} has no column {name!r}{when}.{suggestion(name, layout.types)}"
                )
            chosen.append(layout.by_name[fold(name)])
        return tuple(chosen)

    def readable(self, version: int) -> bool:
        return version >= self.oldest or version in self.kept or version == 0

    def require_readable(self, version: int) -> None:
        if self.readable(version):
            return
        for key, release in self.snapshot.entries("release/").items():
            if release["version"] == version:
                raise NotFoundError(
                    f"A purge removed {self.name} from the release {key.partition('/')[2]!r}, "
                    "since it could not be made again without the erased rows. Compute it from "
                    "that release's other tables."
                )
        cause = "pruned, or erased by a purge" if self.epoch else "pruned"
        raise NotFoundError(
            f"Version {version} of {self.name} has been {cause}. Its releases, and versions "
            f"from {self.oldest} on, can still be read."
        )

    def document(self) -> dict[str, Any]:
        layouts = [{"since": x.since, "columns": x.columns, "key": x.key} for x in self.layouts]
        plain = ("id", "name", "kind", "hidden", "options", "states", "oldest", "kept", "epoch")
        return {name: getattr(self, name) for name in plain} | {"layouts": layouts}


@lru_cache(maxsize=4_096)
def _private_schema(table: str) -> str:
    schema = fold(split_name(table)[0] or "main")
    return quote(portable_name(f"_tw_{schema}"))


@lru_cache(maxsize=4_096)
def parse_table(text: str) -> dict[str, Any]:
    """The fields of a `StoredTable` from its entry. They are shared: do not modify them."""
    document: dict[str, Any] = json.loads(text)
    layouts = tuple(
        Layout(x["since"], tuple(Column(*column) for column in x["columns"]), tuple(x["key"]))
        for x in document["layouts"]
    )
    return document | {"layouts": layouts, "kept": tuple(document["kept"])}
