"""Remembers what each scoped vintage covered, so that an older one can be loaded before it.

A row of the hidden table has a date, the stored names of the scope's columns, and their values.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from tablewright.storage.forgotten import leave_out
from tablewright.storage.scopes import ReplaceScope
from tablewright.storage.tables import Column, physical_names, same_values
from tablewright.storage.transaction import Transaction
from tablewright.vintages.archive import SCOPE_COLUMNS, SCOPE_DATE, Archive

Shape = tuple[Column, ...]


def record_scope(tx: Transaction, archive: Archive, moment: date, scope: ReplaceScope) -> None:
    if not scope.groups:
        return
    scopes, shape = archive.scopes, tuple(sorted(scope.columns))
    names, at = physical_names(shape), archive.literal(moment)
    new = (
        f"select {names} from {scope.groups} q except select {names} from {scopes.current} "
        f"where {SCOPE_DATE} = {at} and {has_shape(shape)}"
    )
    values = ", ".join(
        f"{c.physical if c in shape else tx.dialect.cast('null', c.type)} as {c.physical}"
        for c in archive.target.columns
    )
    rows = f"select {at} as moment, '{names}' as shape, {values} from ({new}) q"
    tx.append(scopes, leave_out(archive.target, rows)[0])


def without_forgotten(archive: Archive, scope: ReplaceScope, given: str) -> ReplaceScope:
    """Leave out the groups that only forgotten people have rows in, since they may be ids."""
    names, others = physical_names(scope.columns), leave_out(archive.target, given)[0]
    theirs = (
        f"select {names} from ({given}) q except select {names} from ({others}) q "
        f"except select {names} from {archive.rows.current} q"
    )
    return replace(scope, groups=f"(select {names} from {scope.groups} q except ({theirs}))")


def shapes(archive: Archive, where: str = "true") -> list[Shape]:
    """The lists of columns by which the chosen scopes go."""
    scopes = archive.scopes
    query = f"select distinct {SCOPE_COLUMNS} from {scopes.current} where {where} order by 1"
    stored = {c.physical: c for layout in scopes.layouts for c in layout.columns}
    found = scopes.snapshot.session.fetch(query) if scopes.head.rows else []
    return [tuple(stored[name] for name in names.split(", ")) for (names,) in found]


def has_shape(shape: Shape) -> str:
    return f"{SCOPE_COLUMNS} = '{physical_names(shape)}'"


def first_covering(
    archive: Archive, among: Sequence[Shape], where: str, limit: date | None
) -> tuple[str, str]:
    """SQL for the first chosen date whose scope covers the row `t`, or else `limit`.

    Returns an expression, and the joins that it needs.
    """
    dialect, ends, joins = archive.table.snapshot.dialect, [archive.literal(limit)], []
    for number, shape in enumerate(among):
        names, alias = physical_names(shape), f"s{number}"
        ends.append(f"{alias}.moment")
        joins.append(
            f"left join (select {names}, min({SCOPE_DATE}) as moment from {archive.scopes.current} "
            f"where {where} and {has_shape(shape)} group by {names}) {alias} "
            f"on {same_values(dialect, alias, 't', shape)}"
        )
    return f"least({', '.join(ends)})" if joins else ends[0], " ".join(joins)
