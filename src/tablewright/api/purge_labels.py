"""The step of a purge that erases value labels, here and where they were inherited."""

from collections.abc import Sequence
from functools import cache

from tablewright.declarations.labels import Code
from tablewright.kinds.registry import kind_of
from tablewright.refresh import records
from tablewright.refresh.purging import Descendants
from tablewright.storage.forgotten import stored_as
from tablewright.storage.label_erasure import codes_in, erase_labels
from tablewright.storage.labels import archive_of
from tablewright.storage.person import Person
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def purge_labels(
    tx: Transaction, table: StoredTable, descendants: Descendants, people: Sequence[Person]
) -> None:
    """Erase the labels of codes that only the erased rows had, or that stand for these people."""
    archives = list(filter(None, [archive_of(table)]))
    holders = [table, kind_of(table).write_target(), *archives]
    erased = {h.id: h for h in holders if h.id in descendants.erased.kept}.values()
    parts = [(name, person.forms(name)) for person in people for name in person.columns]
    ids = {column.id: forms for name, forms in parts for column in stored_as(table, name)}

    @cache
    def erased_codes(column: int) -> set[Code]:
        having = (holder for holder in erased if f"c{column}" in holder.physical_types)
        return set().union(*(codes_in(h, descendants.erased.kept[h.id], column) for h in having))

    def is_theirs(column: int, code: Code, text: str) -> bool:
        # A prune may have deleted a person's rows, and left their label.
        is_id = str(code) in ids.get(column, ()) or any(text in forms for _, forms in parts)
        return is_id or code in erased_codes(column)

    if gone := erase_labels(tx, holders, is_theirs):
        readers = (records.with_descendants(tx, each.name) for each in (table, *archives))
        for name in {each.name for each in descendants.rebuilt}.union(*readers) - {table.name}:
            erase_labels(tx, [tx.table(name)], lambda _, __, text: text in gone)
