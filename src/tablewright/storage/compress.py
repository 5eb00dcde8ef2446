"""Keeping a release-versioned table by hand: which rows to upload, close, replace or delete."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tablewright.declarations.names import fold, name_list, split_name
from tablewright.declarations.table import Names
from tablewright.declarations.types import FLOATS, decimal_digits, widens
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.duckdb import scratch
from tablewright.engines.location import Location
from tablewright.engines.rows import Rows
from tablewright.engines.session import Session, open_engine
from tablewright.engines.types import arrow_schema
from tablewright.errors import DataError, DefinitionError, NotFoundError, SchemaError
from tablewright.formats.sources import read_rows
from tablewright.storage.database import LOCK_TIMEOUT_SECONDS
from tablewright.storage.diff import keyed_diff
from tablewright.storage.history import OPEN
from tablewright.storage.tables import Column


@dataclass(frozen=True, kw_only=True)
class _Rules:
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

    def is_version(self, name: str) -> bool:
        return fold(name) in (fold(self.from_column), fold(self.to_column))


def compress(remote: Any, local: Any, **keywords: Any) -> pa.Table | None:
    """The rows that need action to bring the open rows `remote` to the new content `local`.

    Keywords: `values` ("value"), `tol` (1e-6, absolute), `rel_tol` (0), `version`,
    `include_unchanged`, `from_column`, `to_column`, `action_column`, `open_marker`, and the
    actions' `upload_text`, `close_text`, `replace_text`, `delete_text` and `unchanged_text`.
    """
    rules = _Rules(**keywords)
    if remote is None and local is None:
        return None
    old, new = (
        None if x is None else _loaded(x, {}, label)
        for x, label in ((remote, "remote"), (local, "local"))
    )
    types = _common_types(old, new, rules)
    if new is None:
        return arrow_schema(types | {rules.action_column: "text"}).empty_table()
    return _plan(_typed(old, types, "remote"), *_versioned(new, types, rules), types, rules)


def apply_compress(
    url: str | os.PathLike[str], table: str, local: Any, *, scope: Names, **keywords: Any
) -> pa.Table:
    """Carry out `compress` on a plain database table, in one transaction; gives the plan.

    The remote rows are the table's open rows whose `scope` columns occur in `local`.
    """
    rules = _Rules(**keywords)
    location, scoped = Location.parse(url), name_list(scope or (), "scope")
    if not scoped:
        raise DefinitionError(
            "scope must name a column, or every row not in local would be closed."
        )
    if not location.is_postgres and not location.path.exists():
        raise NotFoundError(f"There is no database at {location.display}.")
    new = _loaded(local, {}, "local")
    engine = open_engine(location, lock_timeout=LOCK_TIMEOUT_SECONDS, linger=0, memory_limit=None)
    schema, own = split_name(table)
    target = f"{quote(schema or engine.dialect.default_schema)}.{quote(own)}"
    with engine.hold(write=True) as session:
        try:
            session.begin(write=True)
            if location.is_postgres:
                session.execute(f"lock table {target} in exclusive mode")
            plan = _apply(session, target, new, scoped, rules)
        except BaseException:
            session.finish(commit=False)
            raise
        session.finish(commit=True)
    return plan


def _apply(
    session: Session, target: str, local: Rows, scope: Sequence[str], rules: _Rules
) -> pa.Table:
    dialect, types = session.dialect, session.describe(f"select * from {target}")
    _require_same_columns(types, local.columns, rules)
    new, version = _versioned(local, types, rules)
    key, values = rules.split(types)
    scoped = [column for column in key if fold(column.name) in map(fold, scope)]
    if len(scoped) != len(scope):
        raise SchemaError(f"scope must name key columns, which are {[c.name for c in key]}.")

    def matches(columns: Sequence[Column]) -> str:
        same = (
            dialect.same(f"t.{quote(c.name)}", f"p.{dialect.quote(c.name)}", c.type)
            for c in columns
        )
        return " and ".join(same)

    is_open = f"t.{quote(rules.to_column)} = {rules.open_marker:d}"
    in_scope = f"exists (select 1 from {session.stage(new).sql} p where {matches(scoped)})"
    latest = f"greatest({quote(rules.from_column)}, nullif({quote(rules.to_column)}, {rules.open_marker:d}))"
    if session.value(f"select count(*) from {target} t where {latest} > {version} and {in_scope}"):
        raise DataError(f"The table already has rows from after version {version}.")
    old = session.arrow(f"select * from {target} t where {is_open} and {in_scope}", (), types)
    plan = _plan(Rows(types, len(old), old), new, version, types, rules)
    staged = session.stage(Rows(types | {rules.action_column: "text"}, len(plan), plan)).sql

    def doing(text: str) -> str:
        return f"p.{dialect.quote(rules.action_column)} = {dialect.literal(text)}"

    found = f"{is_open} and {matches(key)}"
    session.execute(
        f"delete from {target} t using {staged} p where {doing(rules.delete_text)} and {found}"
    )
    updates = {rules.replace_text: [c.name for c in values], rules.close_text: [rules.to_column]}
    for text, names in updates.items():
        assigned = ", ".join(f"{quote(name)} = p.{dialect.quote(name)}" for name in names)
        session.execute(
            f"update {target} t set {assigned} from {staged} p where {doing(text)} and {found}"
        )
    session.execute(
        f"insert into {target} select {', '.join(map(dialect.quote, types))} from {staged} p "
        f"where {doing(rules.upload_text)}"
    )
    return plan


def _plan(old: Rows, new: Rows, version: int, types: dict[str, str], rules: _Rules) -> pa.Table:
    key, values = rules.split(types)
    named = ", ".join(f"{quote(c.name)} as {c.physical}" for c in (*key, *values))
    since, until = quote(rules.from_column), quote(rules.to_column)
    session = scratch()
    session.begin(write=True)
    try:
        remote, local = session.stage(old).sql, session.stage(new).sql
        keys = ", ".join(quote(column.name) for column in key) or "()"
        faults = {
            "remote rows are not open": f"from {remote} where {until} is distinct from {rules.open_marker:d}",
            f"remote rows are newer than version {version}": f"from {remote} where ({since} <= {version}) is not true",
            "keys occur more than once in remote": f"select 1 from {remote} group by {keys} having count(*) > 1",
            "keys occur more than once in local": f"select 1 from {local} group by {keys} having count(*) > 1",
        }
        for fault, query in faults.items():
            if count := session.value(f"select count(*) from ({query})"):
                raise DataError(f"Cannot compress: {count:,} {fault}.")

        def slack(column: Column, stored: str) -> str | None:
            if column.type not in FLOATS and decimal_digits(column.type) is None:
                return None
            if column.type not in FLOATS and rules.tol < 1 and not rules.rel_tol:
                # As doubles, large exact numbers that differ would count as equal.
                return (
                    DUCKDB.cast(DUCKDB.literal(float(rules.tol)), "decimal(18,17)")
                    if "decimal" in column.type
                    else None
                )
            tol, rel_tol = (DUCKDB.literal(float(x)) for x in (rules.tol, rules.rel_tol))
            return f"greatest({tol}, {rel_tol} * abs({stored}))"

        sides = ", ".join(f"{s}.{c.physical} as {s}{c.id}" for s in "no" for c in (*key, *values))
        pairs = session.temp(
            keyed_diff(
                DUCKDB,
                f"select {named} from {local}",
                f"select {since} as rid, {named} from {remote}",
                key,
                values,
                selected=f"o.rid as since, n.present, {{differs}} as differs, {sides}",
                slack=slack,
                null_keys=True,
                unchanged=rules.include_unchanged,
            )
        )
        v, still = str(version), f"{rules.open_marker:d}"
        actions = [
            (
                rules.close_text,
                "o",
                "since",
                f"{v} - 1",
                f"since < {v} and (present is null or differs)",
            ),
            (
                rules.upload_text,
                "n",
                v,
                still,
                f"present and (since is null or since < {v} and differs)",
            ),
            (rules.replace_text, "n", v, still, f"present and since = {v} and differs"),
            (rules.delete_text, "o", v, still, f"present is null and since = {v}"),
            (
                rules.unchanged_text,
                "o",
                "since",
                still,
                "present and since is not null and not differs",
            ),
        ]
        parts = []
        for text, side, start, end, when in actions:
            cells = {fold(c.name): f"{side}{c.id}" for c in (*key, *values)}
            cells |= {fold(rules.from_column): start, fold(rules.to_column): end}
            listed = ", ".join(f"{cells[fold(name)]} as {quote(name)}" for name in types)
            parts.append(f"select {listed}, {DUCKDB.literal(text)} from {pairs.sql} where {when}")
        order = ", ".join([*(quote(column.name) for column in key), since])
        query = f"select * from ({' union all '.join(parts)}) order by {order}"
        return session.arrow(query, (), types | {rules.action_column: "text"})
    finally:
        session.finish(commit=False)


def _loaded(source: Any, types: dict[str, str], label: str) -> Rows:
    with read_rows(source, columns=types, extra="ignore" if types else "add", table=label) as rows:
        data = pa.Table.from_batches(rows.batches(), arrow_schema(rows.columns))
        return Rows(rows.columns, rows.count, data)


def _typed(rows: Rows | None, types: dict[str, str], label: str) -> Rows:
    return _loaded(rows.data if rows and rows.count else [], types, label)


def _versioned(local: Rows, types: dict[str, str], rules: _Rules) -> tuple[Rows, int]:
    """The local rows without their version columns, and the one version that those give."""
    versions = set() if rules.version is None else {rules.version}
    for name in filter(rules.is_version, local.columns):
        column = _typed(local, {name: "bigint"}, "local").data
        versions |= set(column[0].unique().to_pylist())  # type: ignore[attr-defined]
    if not versions:
        raise DefinitionError("local has no rows or no version columns, so give version=.")
    if len(versions) > 1 or None in versions:
        raise DataError(
            f"{rules.from_column} and {rules.to_column} of local, and version= if given, "
            "must all be one and the same version."
        )
    content = {name: kind for name, kind in types.items() if not rules.is_version(name)}
    return _typed(local, content, "local"), int(versions.pop())


def _common_types(old: Rows | None, new: Rows | None, rules: _Rules) -> dict[str, str]:
    sides = [rows for rows in (old, new) if rows is not None and rows.columns]
    if len(sides) == 2:
        _require_same_columns(sides[0].columns, sides[1].columns, rules)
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
    numbers = all(kind in FLOATS or decimal_digits(kind) for kind in kinds)
    return "double" if numbers else first


def _require_same_columns(
    remote: Mapping[str, str], local: Mapping[str, str], rules: _Rules
) -> None:
    for name in (rules.from_column, rules.to_column):
        if fold(name) not in map(fold, remote):
            raise SchemaError(f"remote has no column {name!r}.")
    for label, own, other in (("remote", remote, local), ("local", local, remote)):
        alone = [n for n in own if not rules.is_version(n) and fold(n) not in map(fold, other)]
        if alone and local:
            raise SchemaError(f"remote and local need the same columns; only {label} has {alone}.")
