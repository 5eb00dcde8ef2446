"""`tw.compress`: lists the rows to upload, close, replace or delete in a versioned table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tablewright.declarations.names import fold, name_list
from tablewright.declarations.table import Names
from tablewright.declarations.types import is_number, widens
from tablewright.engines.base import Session
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.rows import Rows
from tablewright.engines.scratch import scratch
from tablewright.engines.types import arrow_schema
from tablewright.errors import DataError, DefinitionError, SchemaError
from tablewright.formats.read import read_rows
from tablewright.storage.diff import keyed_diff
from tablewright.storage.history import OPEN
from tablewright.storage.tables import Column


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The keywords of `compress`."""

    values: Names = "value"
    tol: float = 1e-6
    rel_tol: float = 0
    version: int | None = None
    include_unchanged: bool = False
    from_column: str = "ValidFromVersion"
    to_column: str = "ValidToVersion"
    action_column: str = "WhatToDo"
    open_marker: int = OPEN
    upload_text: str = "Upload new row"
    close_text: str = "Replace ValidToVersion in remote"
    replace_text: str = "Replace value in remote"
    delete_text: str = "Delete row in remote"
    unchanged_text: str = "No action"

    def split(self, types: Mapping[str, str]) -> tuple[list[Column], list[Column]]:
        """The key columns and the value columns."""
        values = name_list(self.values, "values")
        if missing := [name for name in values if fold(name) not in map(fold, types)]:
            raise SchemaError(f"There is no value column {missing[0]!r}. Name yours with values=.")
        columns = [
            Column(number, name, type_name)
            for number, (name, type_name) in enumerate(types.items())
            if not self.is_version(name)
        ]
        chosen = [column for column in columns if fold(column.name) in map(fold, values)]
        return [column for column in columns if column not in chosen], chosen

    def near(self, column: Column, new: str, old: str) -> str | None:
        if not is_number(column.type):
            return None
        tol, rel_tol = DUCKDB.literal(float(self.tol)), DUCKDB.literal(float(self.rel_tol))
        slack = f"greatest({tol}, {rel_tol} * abs(cast({old} as double)))"
        return f"isfinite(cast({old} as double)) and try(abs({new} - {old})) <= {slack}"

    def is_version(self, name: str) -> bool:
        return fold(name) in (fold(self.from_column), fold(self.to_column))


def compress(remote: Any, local: Any, **keywords: Any) -> pa.Table | None:
    """The rows that need action to bring the open rows `remote` to the new content `local`.

    Keywords: `values` ("value"), `tol` (1e-6, absolute), `rel_tol` (0), `version`,
    `include_unchanged`, `from_column`, `to_column`, `action_column`, `open_marker`, and the
    actions' `upload_text`, `close_text`, `replace_text`, `delete_text` and `unchanged_text`.
    """
    rules = Rules(**keywords)
    if remote is None and local is None:
        return None
    old, new = (
        None if x is None else loaded(x, {}, label)
        for x, label in ((remote, "remote"), (local, "local"))
    )
    types = _common_types(old, new, rules)
    if new is None:
        return arrow_schema(types | {rules.action_column: "text"}).empty_table()
    return plan_actions(_typed(old, types, "remote"), *versioned(new, types, rules), types, rules)


def plan_actions(
    old: Rows, new: Rows, version: int, types: dict[str, str], rules: Rules
) -> pa.Table:
    key, values = rules.split(types)
    named = ", ".join(f"{quote(c.name)} as {c.physical}" for c in (*key, *values))
    sides = ", ".join(f"{s}.{c.physical} as {s}{c.id}" for s in "no" for c in (*key, *values))
    since, still = quote(rules.from_column), f"{rules.open_marker:d}"
    earlier, now = f"since < {version}", f"since = {version}"
    closes = f"{earlier} and (present is null or differs)"
    uploads = f"present and (since is null or {earlier} and differs)"
    stays = "present and since is not null and not differs"
    # The action, whose values it shows, their first and last version, and when it applies.
    actions = [
        (rules.close_text, "o", "since", version - 1, closes),
        (rules.upload_text, "n", version, still, uploads),
        (rules.replace_text, "n", version, still, f"present and {now} and differs"),
        (rules.delete_text, "o", version, still, f"present is null and {now}"),
        (rules.unchanged_text, "o", "since", still, stays),
    ]
    session = scratch()
    with session.transaction(write=False):
        remote, local = session.stage(old).sql, session.stage(new).sql
        _require_sound(session, remote, local, key, version, rules)
        pairs = session.temp(
            keyed_diff(
                DUCKDB,
                f"select {named} from {local}",
                f"select {since} as rid, {named} from {remote}",
                key,
                values,
                selected=f"o.rid as since, n.present, {{differs}} as differs, {sides}",
                near=rules.near,
                null_keys=True,
                unchanged=rules.include_unchanged,
            )
        )
        parts = []
        for text, side, start, end, when in actions:
            cells = {fold(c.name): f"{side}{c.id}" for c in (*key, *values)}
            cells |= {fold(rules.from_column): str(start), fold(rules.to_column): str(end)}
            listed = ", ".join(f"{cells[fold(name)]} as {quote(name)}" for name in types)
            parts.append(f"select {listed}, {DUCKDB.literal(text)} from {pairs.sql} where {when}")
        order = ", ".join([*(quote(column.name) for column in key), since])
        query = f"select * from ({' union all '.join(parts)}) order by {order}"
        return session.arrow(query, (), types | {rules.action_column: "text"})


def _require_sound(
    session: Session, remote: str, local: str, key: Sequence[Column], version: int, rules: Rules
) -> None:
    repeated = f"group by ({', '.join(quote(c.name) for c in key)}) having count(*) > 1"
    closed = f"{quote(rules.to_column)} is distinct from {rules.open_marker:d}"
    newer = f"({quote(rules.from_column)} <= {version}) is not true"
    for fault, rows in {
        "remote rows are not open": f"{remote} where {closed}",
        f"remote rows are newer than version {version}": f"{remote} where {newer}",
        "keys occur more than once in remote": f"{remote} {repeated}",
        "keys occur more than once in local": f"{local} {repeated}",
    }.items():
        if count := session.value(f"select count(*) from (select 1 from {rows})"):
            raise DataError(f"Cannot compress: {count:,} {fault}.")


def loaded(source: Any, types: dict[str, str], label: str) -> Rows:
    with read_rows(source, columns=types, extra="ignore" if types else "add", table=label) as rows:
        data = pa.Table.from_batches(rows.batches(), arrow_schema(rows.columns))
        return Rows(rows.columns, rows.count, data)


def _typed(rows: Rows | None, types: dict[str, str], label: str) -> Rows:
    return loaded(rows.data if rows and rows.count else [], types, label)


def versioned(local: Rows, types: dict[str, str], rules: Rules) -> tuple[Rows, int]:
    """The local rows without their version columns, and the one version that those give."""
    versions = set() if rules.version is None else {rules.version}
    for name in filter(rules.is_version, local.columns):
        for batch in _typed(local, {name: "bigint"}, "local").batches():
            versions |= set(batch.column(0).unique().to_pylist())
    if not versions:
        raise DefinitionError("local has no rows or no version columns, so give version=.")
    if len(versions) > 1 or None in versions:
        raise DataError(
            f"{rules.from_column} and {rules.to_column} of local, and version= if given, "
            "must all be one and the same version."
        )
    content = {name: kind for name, kind in types.items() if not rules.is_version(name)}
    return _typed(local, content, "local"), int(versions.pop())


def _common_types(old: Rows | None, new: Rows | None, rules: Rules) -> dict[str, str]:
    sides = [rows for rows in (old, new) if rows is not None and rows.columns]
    if len(sides) == 2:
        require_same_columns(sides[0].columns, sides[1].columns, rules)
    names: dict[str, str] = {}
    found: dict[str, list[str]] = {}
    for rows in sides:
        for name, type_name in rows.columns.items():
            kinds = found.setdefault(names.setdefault(fold(name), name), [])
            # A column that is all NULL says nothing about its type.
            if rows.data[name].null_count < rows.count:  # type: ignore[call-overload]
                kinds.append(type_name)
    types = {name: _wider(kinds) for name, kinds in found.items()}
    for name in (rules.from_column, rules.to_column):
        types[names.get(fold(name), name)] = "integer" if rules.open_marker <= OPEN else "bigint"
    return types


def _wider(kinds: list[str]) -> str:
    if not kinds:
        return "text"
    first, last = kinds[0], kinds[-1]
    if widens(first, last) or widens(last, first):
        return last if widens(first, last) else first
    return "double" if all(map(is_number, kinds)) else first


def require_same_columns(remote: Mapping[str, str], local: Mapping[str, str], rules: Rules) -> None:
    for name in (rules.from_column, rules.to_column):
        if fold(name) not in map(fold, remote):
            raise SchemaError(f"remote has no column {name!r}.")
    for label, own, other in (("remote", remote, local), ("local", local, remote)):
        alone = [n for n in own if not rules.is_version(n) and fold(n) not in map(fold, other)]
        if alone and local:
            raise SchemaError(f"remote and local need the same columns; only {label} has {alone}.")
