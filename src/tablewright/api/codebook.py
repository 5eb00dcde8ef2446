"""`store.codebook`: the columns of tables, with their types, labels and counts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from tablewright.api.privacy import private_tables, shown_labels
from tablewright.declarations.labels import Code, Labels, as_code
from tablewright.declarations.names import fold, table_name
from tablewright.declarations.wording import counted
from tablewright.engines.types import arrow_schema
from tablewright.storage.reads import Viewpoint
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import Column, StoredTable
from tablewright.storage.unwritten import table_to_read

_COLUMNS = (
    dict.fromkeys(("table", "column", "type", "label", "format"), "text")
    | dict.fromkeys(("rows", "missing", "distinct"), "bigint")
    | {"code": "text", "code_label": "text", "count": "bigint"}
)
# With more, a column is a measurement that has a few special codes.
_MAX_UNLABELLED = 50
# Each count of distinct values needs its own memory.
_COLUMNS_AT_ONCE = 16


def codebook(snap: Snapshot, tables: Any, view: Viewpoint) -> pa.Table:
    """A row for each column, followed by one for each of its codes."""
    if tables is None:
        version = snap.latest if view.version is None else view.version
        existing = (t for t in snap.tables() if t.layouts[0].since <= version or not t.head.version)
        chosen = sorted((t for t in existing if not t.is_owned), key=lambda t: fold(t.name))
    else:
        several = isinstance(tables, Iterable) and not isinstance(tables, str)
        chosen = [table_to_read(snap, table_name(t)) for t in (tables if several else [tables])]
    private = private_tables(snap)
    rows = chain.from_iterable(_describe(t, view, fold(t.name) in private) for t in chosen)
    return pa.Table.from_pylist(list(rows), arrow_schema(_COLUMNS))


def _describe(table: StoredTable, view: Viewpoint, private: bool) -> Iterator[dict[str, Any]]:
    view.include([table])
    labelled, columns = shown_labels(table, view.version), table.select(None, view.version)
    for column, counts in zip(columns, _counts(table, view, columns), strict=True):
        labels = labelled.get(column.name, Labels())
        place = {"table": table.name, "column": column.name}
        yield place | {"type": column.type, "label": labels.label, "format": labels.format} | counts
        for code, label, count in _codes(table, view, column, labels, counts, private):
            yield place | {"code": code, "code_label": label, "count": count}


def _counts(
    table: StoredTable, view: Viewpoint, columns: Sequence[Column]
) -> Iterator[dict[str, int]]:
    snap = table.snapshot
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        names = [column.name for column in columns[start : start + _COLUMNS_AT_ONCE]]
        listed = ", ".join(
            f"count({n}), count(distinct {n})" for n in map(snap.dialect.quote, names)
        )
        query = f"select count(*), {listed} from ({view.rows(table, names)}) t"
        [(rows, *found)] = snap.session.fetch(query)
        for present, distinct in zip(found[::2], found[1::2], strict=True):
            yield {"rows": rows, "missing": rows - present, "distinct": distinct}


def _codes(
    table: StoredTable,
    view: Viewpoint,
    column: Column,
    labels: Labels,
    counts: Mapping[str, int],
    private: bool,
) -> Iterator[tuple[str | None, str | None, int | None]]:
    """Each code with its label and count. Those without a label are listed, or else summed."""
    if labels.values:
        is_short = counts["distinct"] <= len(labels.values) + _MAX_UNLABELLED
        found = _frequencies(table, view, column, None if is_short else labels.values)
        others = [code for code in found if code not in labels.values]
        if private or len(others) > _MAX_UNLABELLED:
            found, others = {c: found[c] for c in found if c in labels.values}, []
        for code in sorted([*labels.values, *others], key=lambda c: (isinstance(c, str), c)):
            text = str(code).lower() if isinstance(code, bool) else str(code)
            yield text, labels.values.get(code), found.get(code, 0)
        if rest := counts["rows"] - counts["missing"] - sum(found.values()):
            yield None, f"({counted(counts['distinct'] - len(found), 'other value')})", rest
    # The table has NULL for each of these, so they cannot be counted apart.
    yield from ((mark, label, None) for mark, label in sorted(labels.special.items()))


def _frequencies(
    table: StoredTable, view: Viewpoint, column: Column, only: Iterable[Code] | None
) -> dict[Code, int]:
    dialect = table.snapshot.dialect
    value = dialect.quote(column.name)
    if column.type == "real":
        # By way of text, since the real 0.1 is not the double 0.1.
        value = dialect.cast(dialect.cast(value, "text"), "double")
    wanted = "is not null" if only is None else f"in ({', '.join(map(dialect.literal, only))})"
    rows = view.rows(table, [column.name])
    query = f"select {value}, count(*) from ({rows}) t where {value} {wanted} group by 1"
    found = table.snapshot.session.fetch(query)
    return {str(v) if (code := as_code(v)) is None else code: count for v, count in found}
