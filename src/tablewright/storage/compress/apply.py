"""`tw.apply_compress`: carries out a `compress` plan on a user's own database table."""

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tablewright.declarations.names import fold, name_list, split_name
from tablewright.declarations.table import Names
from tablewright.engines.base import Session
from tablewright.engines.dialect import Dialect, quote
from tablewright.engines.location import Location
from tablewright.engines.registry import open_engine
from tablewright.engines.rows import Rows
from tablewright.errors import DataError, DefinitionError, NotFoundError, SchemaError
from tablewright.storage.compress.plan import (
    Rules,
    loaded,
    plan_actions,
    require_same_columns,
    versioned,
)
from tablewright.storage.database import LOCK_TIMEOUT_SECONDS
from tablewright.storage.tables import Column


def apply_compress(
    url: str | os.PathLike[str], table: str, local: Any, *, scope: Names, **keywords: Any
) -> pa.Table:
    """Carry out `compress` on a database table, in one transaction, and return the plan.

    The remote rows are the table's open rows whose `scope` columns occur in `local`.
    """
    rules = Rules(**keywords)
    location, scoped = Location.parse(url), name_list(scope or (), "scope")
    if not scoped:
        raise DefinitionError("scope must name a column, or all rows not in local would be closed.")
    if location.is_missing:
        raise NotFoundError(f"There is no database at {location.display}.")
    new = loaded(local, {}, "local")
    engine = open_engine(
        location, lock_timeout=LOCK_TIMEOUT_SECONDS, linger=0, memory_limit=None, is_store=False
    )
    schema, own = split_name(table)
    target = f"{quote(schema or engine.dialect.default_schema)}.{quote(own)}"
    with engine.hold(write=True) as session, session.transaction(write=True):
        session.lock(target, "write")
        types = session.describe(f"select * from {target}")
        require_same_columns(types, new.columns, rules)
        new, version = versioned(new, types, rules)
        old = _open_rows(session, target, types, new, scoped, version, rules)
        plan = plan_actions(old, new, version, types, rules)
        _carry_out(session, target, types, plan, rules)
        return plan


def _open_rows(
    session: Session,
    target: str,
    types: dict[str, str],
    new: Rows,
    scope: Sequence[str],
    version: int,
    rules: Rules,
) -> Rows:
    key, _ = rules.split(types)
    scoped = [column for column in key if fold(column.name) in map(fold, scope)]
    if len(scoped) != len(scope):
        raise SchemaError(f"scope must name key columns, which are {[c.name for c in key]}.")
    matches = _matches(session.dialect, scoped)
    rows = (
        f"from {target} t where exists (select 1 from {session.stage(new).sql} p where {matches})"
    )
    until, still = quote(rules.to_column), f"{rules.open_marker:d}"
    if session.value(f"select count(*) {rows} and {until} <> {still} and {until} >= {version}"):
        raise DataError(f"The table already has rows that were closed after version {version}.")
    found = session.arrow(f"select * {rows} and {until} = {still}", (), types)
    return Rows(types, len(found), found)


def _carry_out(
    session: Session, target: str, types: dict[str, str], plan: pa.Table, rules: Rules
) -> None:
    dialect, (key, values) = session.dialect, rules.split(types)
    staged = session.stage(Rows(types | {rules.action_column: "text"}, len(plan), plan)).sql

    def planned(text: str) -> str:
        return f"{staged} p where p.{dialect.quote(rules.action_column)} = {dialect.literal(text)}"

    found = f"t.{quote(rules.to_column)} = {rules.open_marker:d} and {_matches(dialect, key)}"
    session.execute(f"delete from {target} t using {planned(rules.delete_text)} and {found}")
    closing = [name for name in types if fold(name) == fold(rules.to_column)]
    for text, names in (
        (rules.replace_text, [c.name for c in values]),
        (rules.close_text, closing),
    ):
        assigned = ", ".join(f"{quote(name)} = p.{dialect.quote(name)}" for name in names)
        session.execute(f"update {target} t set {assigned} from {planned(text)} and {found}")
    listed = ", ".join(map(dialect.quote, types))
    session.execute(f"insert into {target} select {listed} from {planned(rules.upload_text)}")


def _matches(dialect: Dialect, columns: Sequence[Column]) -> str:
    return " and ".join(
        dialect.same(f"t.{quote(c.name)}", f"p.{dialect.quote(c.name)}", c.type) for c in columns
    )
