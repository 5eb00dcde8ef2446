"""Erases the value labels of codes that only erased or barred rows had.

Such a label may be a name: Stata's `encode` turns any text into codes with labels. No row that
stays loses its label. Declared labels are definitions, and are left as they are.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tablewright.declarations.labels import Code, Labels, as_code
from tablewright.storage.labels import Document, rewrite_labels
from tablewright.storage.tables import Column, StoredTable
from tablewright.storage.transaction import Transaction

# Most codes are found among so many rows, which saves reading the rest.
_FIRST_ROWS = 10_000


def erase_labels(
    tx: Transaction, tables: Sequence[StoredTable], is_suspect: Callable[[int, Code, str], bool]
) -> set[str]:
    """Erase, from every version, the suspect labels whose codes no row has. Return their texts.

    `tables` are the labelled table and those that store its rows under the same column ids.
    `is_suspect` is given a column's id, a code and its label.
    """
    erased: set[str] = set()

    def edit(document: Document) -> None:
        for number, parts in document.items():
            column = Column(int(number), "", tables[0].physical_types[f"c{number}"])
            labels = Labels.from_json(parts.get("loaded", {})).fitted(column.type)
            suspect = [c for c, text in labels.values.items() if is_suspect(column.id, c, text)]
            if gone := _unused(tables, column, suspect):
                erased.update(labels.values[code] for code in gone)
                parts["loaded"] = _without(labels, gone).to_json()

    rewrite_labels(tx, tables[0], edit)
    return erased


def without_codes_of(
    table: StoredTable, rows: str, loaded: Mapping[Column, Labels]
) -> dict[Column, Labels]:
    """`loaded`, less the codes that the relation `rows` has and no stored row of the table has."""
    kept = dict(loaded)
    for column, labels in loaded.items():
        if labels.values:
            theirs = codes_in(table, rows, column.id) & labels.values.keys()
            kept[column] = _without(labels, _unused([table], column, theirs))
    return kept


def codes_in(table: StoredTable, rows: str, column: int) -> set[Code]:
    """The values of a column in a relation that has the table's physical column names."""
    found = table.snapshot.session.fetch(f"select distinct c{column} from {rows} q")
    return {code for (value,) in found if (code := as_code(value)) is not None}


def _unused(tables: Sequence[StoredTable], column: Column, codes: Iterable[Code]) -> set[Code]:
    import pyarrow as pa

    from tablewright.engines.rows import Rows

    unused, physical, snap = set(codes), column.physical, tables[0].snapshot
    if not unused:
        return unused
    among = "true"
    if column.type != "boolean":
        # Staged, so that an id is in no statement that a server might log.
        kind, convert = ("text", str) if column.type == "text" else ("double", float)
        listed = pa.table({"v": list(map(convert, unused))})
        staged = snap.session.stage(Rows({"v": kind}, len(listed), listed))
        among = f"{snap.dialect.cast(physical, kind)} in (select v from {staged.sql} s)"
    for first in (f"limit {_FIRST_ROWS}", ""):
        for table in (each for each in tables if physical in each.physical_types):
            for relation in (table.current, table.past):
                rows = f"(select {physical} from {relation} {first})"
                rows = f"(select * from {rows} q where {among})"
                unused -= codes_in(table, rows, column.id) if unused else set()
    return unused


def _without(labels: Labels, codes: set[Code]) -> Labels:
    return labels._replace(values={c: text for c, text in labels.values.items() if c not in codes})
