"""A table with `corrections=True`: writes go to a hidden base, and corrections are applied on top.

It owns the base, and the tables of its proposals, decisions and stale corrections.
"""

from collections.abc import Iterable

from tablewright.corrections import base, invariants, log, purging
from tablewright.declarations.wording import counted
from tablewright.errors import DefinitionError, SchemaError
from tablewright.kinds.mirror import MirrorTable
from tablewright.kinds.plain import PlainTable
from tablewright.storage.erasure import Match
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


class CorrectedTable(PlainTable):
    def owned_tables(self) -> list[StoredTable]:
        names = (base.base_name(self.name), *log.table_names(self.name))
        return [self.snap.table(name) for name in names]

    def write_target(self) -> StoredTable:
        return base.base_of(self.snap, self.table)

    def after_write(self, tx: Transaction) -> None:
        base.base_changed(tx, self.table)

    def before_key_change(self) -> None:
        raise SchemaError(f"The corrections of {self.name} name rows by its key, so that stays.")

    def erase(self, tx: Transaction, match: Match) -> int:
        return purging.erase_everywhere(tx, self.table, self.write_target(), match)

    def beyond_erasure(self, match: Match) -> Iterable[str]:
        if count := purging.count_untestable(self.table, self.write_target(), match):
            yield (
                f"{counted(count, 'correction')} in {log.table_names(self.name)[0]} whose rows are "
                f"no longer stored: a purge by {', '.join(self.table.key)} reaches those"
            )

    def drop(self, tx: Transaction) -> None:
        if log.CorrectionLog(self.table).proposals.head.rows:
            raise DefinitionError(f"{self.name} cannot be dropped: it has corrections on record.")
        super().drop(tx)

    def verify(self) -> Iterable[str]:
        return invariants.verify(self.table)


class CorrectedMirror(MirrorTable, CorrectedTable):
    """A mirror with corrections. Its source is written to the base."""
