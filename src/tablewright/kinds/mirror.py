"""A mirror: a table that a refresh keeps equal to an outside source.

It owns an entry that records what it last read. Users may write to it too; the next refresh then
finds that its version has moved, and compares the whole source.
"""

from tablewright.declarations.names import fold
from tablewright.kinds.plain import PlainTable
from tablewright.storage.transaction import Transaction


class MirrorTable(PlainTable):
    def drop(self, tx: Transaction) -> None:
        super().drop(tx)
        tx.set_entry(source_entry(self.name), None)


def source_entry(name: str) -> str:
    return f"delta/{fold(name)}"
