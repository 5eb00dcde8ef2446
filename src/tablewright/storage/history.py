"""The queries behind `changes`, `diff` and `history`."""

from collections.abc import Sequence
from typing import NamedTuple

from tablewright.declarations.names import unused_name
from tablewright.engines.dialect import Dialect
from tablewright.storage.changesets import Changeset
from tablewright.storage.diff import net_rows
from tablewright.storage.reads import changes_sql, select_list
from tablewright.storage.releases import Release
from tablewright.storage.tables import Column, StoredTable, physical_names

OPEN = 2_147_483_647


class SortedQuery(NamedTuple):
    """A query, the names and types of its columns, and how to sort it."""

    sql: str
    columns: dict[str, str]
    order: Sequence[str]


def changes(table: StoredTable, dialect: Dialect, since: int, until: int | None) -> SortedQuery:
    """The net change, under a `change` column: added, removed, or a key's before and after."""
    layout = table.layout_at(until)
    sign = unused_name("sign", layout.types)
    signed = changes_sql(table, dialect, since, until, sign=sign)
    net = net_rows(signed, [dialect.quote(name) for name in layout.types], dialect.quote(sign))
    return _labelled(dialect, net, layout.types, layout.key, sign)


def pending_changes(table: StoredTable, dialect: Dialect, changeset: Changeset) -> SortedQuery:
    """What a changeset would do, in the shape of `changes`."""
    sign = unused_name("sign", table.types)
    selected = f"select {select_list(table, dialect, table.columns)}"
    parts = [f"{selected}, 0 as {dialect.quote(sign)} from {table.current} t where false"]
    if changeset.counts.added or changeset.counts.changed:
        parts.append(f"{selected}, 1 from ({changeset.arriving}) t")
    if changeset.counts.removed or changeset.counts.changed:
        leaving = dialect.among_rows("t", changeset.leaving)
        parts.append(f"{selected}, -1 from {table.current} t where {leaving}")
    return _labelled(dialect, " union all ".join(parts), table.types, table.key, sign)


def by_version(table: StoredTable, dialect: Dialect) -> SortedQuery:
    """Each stored row, valid from `valid_from` up to but not including `valid_to`."""
    columns = _all_columns(table)
    types = {column.name: column.type for column in columns}
    start, end = unused_name("valid_from", types), unused_name("valid_to", types)
    selected = (
        f"select {select_list(table, dialect, columns)}, t.valid_from as {dialect.quote(start)}"
    )
    return SortedQuery(
        f"{selected}, t.valid_to as {dialect.quote(end)} from {table.past} t union all "
        f"{selected}, null from {table.current} t",
        types | {start: "bigint", end: "bigint"},
        [dialect.quote(name) for name in (*table.key, start)],
    )


def by_release(table: StoredTable, dialect: Dialect, releases: Sequence[Release]) -> SortedQuery:
    """Each row with the first and last release that has it, as ordinals."""
    columns = _all_columns(table)
    names = physical_names(columns)

    def first_release_from(version: str) -> str:
        cases = "".join(f"when {version} <= {r.version} then {r.ordinal} " for r in releases)
        return f"case {cases}else {len(releases) + 1} end" if cases else "1"

    # A row enters at one ordinal and leaves at another. Where it does both at the same one, as
    # when it changed and changed back between two releases, the two events cancel.
    enters, leaves = first_release_from("valid_from"), first_release_from("valid_to")
    events = net_rows(
        f"select {names}, {enters} as ordinal, 1 as weight from {table.current} "
        f"union all select {names}, {enters}, 1 from {table.past} "
        f"union all select {names}, {leaves}, -1 from {table.past}",
        [names, "ordinal"],
        "weight",
    )
    numbered = (
        f"select {names}, ordinal, weight > 0 as enters, row_number() over "
        f"(partition by {names}, weight > 0 order by ordinal) as nth "
        f"from ({events}) e {dialect.repeat('abs(weight)')}"
    )
    types = {column.name: column.type for column in columns}
    start, end = unused_name("ValidFromVersion", types), unused_name("ValidToVersion", types)
    return SortedQuery(
        f"select {select_list(table, dialect, columns)}, "
        f"min(ordinal) filter (where enters) as {dialect.quote(start)}, "
        f"coalesce(min(ordinal - 1) filter (where not enters), {OPEN}) as {dialect.quote(end)} "
        f"from ({numbered}) t group by {names}, nth",
        types | {start: "integer", end: "integer"},
        [dialect.quote(name) for name in (*table.key, start)],
    )


def _labelled(
    dialect: Dialect, signed: str, types: dict[str, str], key: Sequence[str], sign: str
) -> SortedQuery:
    label, weight = unused_name("change", types), dialect.quote(sign)
    paired, copies = "false", dialect.repeat(f"abs({weight})")
    if key:
        keys = ", ".join(map(dialect.quote, key))
        across = f"over (partition by {keys})"
        paired = f"min({weight}) {across} < 0 and max({weight}) {across} > 0"
    return SortedQuery(
        f"select case when {paired} then case when {weight} > 0 then 'after' else 'before' end "
        f"when {weight} > 0 then 'added' else 'removed' end as {dialect.quote(label)}, "
        f"{', '.join(f's.{dialect.quote(name)}' for name in types)} from ({signed}) s {copies}",
        {label: "text"} | types,
        [*map(dialect.quote, key or list(types)[:1]), f"{dialect.quote(label)} desc"],
    )


def _all_columns(table: StoredTable) -> list[Column]:
    """Today's columns, then each former one as `name@version`, after its last version."""
    columns = {column.id: column for column in table.columns}
    for layout, following in reversed(list(zip(table.layouts, table.layouts[1:], strict=False))):
        for column in layout.columns:
            if column.id not in columns:
                taken = [known.name for known in columns.values()]
                name = unused_name(f"{column.name}@{following.since - 1}", taken)
                columns[column.id] = column._replace(name=name)
    return list(columns.values())
