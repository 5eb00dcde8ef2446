"""The hidden table that a lift loads, one row group per commit, before it proves parity."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tablewright.declarations.table import Table
from tablewright.engines.base import Relation
from tablewright.engines.rows import Rows
from tablewright.engines.temporary import TemporaryFolder
from tablewright.errors import MasterError
from tablewright.kinds.master import STAGING_KIND, STAGING_SUFFIX
from tablewright.masters import Progress
from tablewright.masters.memory_limit import LimitedDatabase
from tablewright.storage import schema
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

# As wide as a past row's two versions, so a row too wide for history fails while it is staged.
_PLACE = {"part": "bigint", "place": "bigint"}


def places(rows: pa.Table) -> pa.Array:
    """The numbers of the rows, from 0."""
    return pc.indices_nonzero(pa.repeat(True, rows.num_rows)).cast(pa.int64())


@contextmanager
def _as_rows(columns: dict[str, str], rows: pa.Table, on_disk: bool) -> Iterator[Rows]:
    if not on_disk:
        yield Rows(columns, rows.num_rows, rows)
        return
    with TemporaryFolder() as folder:
        pq.write_table(rows, folder / "rows.parquet", compression="none", use_dictionary=False)
        yield Rows(columns, rows.num_rows, (folder / "rows.parquet",))


class StagingTable:
    """The staged rows. The columns are `part` and `place` in the file, then `c1` and so on.

    The rows at the `barred` positions of the file are left out.
    """

    def __init__(
        self,
        db: LimitedDatabase,
        name: str,
        file: pq.ParquetFile,
        types: Mapping[str, str],
        digest: str,
        barred: Sequence[int],
    ) -> None:
        self.db, self.file, self.types = db, file, dict(types)
        self.stored = {f"c{at}": type_name for at, type_name in enumerate(types.values(), 1)}
        self._name, self._digest = name + STAGING_SUFFIX, f"{digest}{barred or ''}"
        self._barred, self.barred = pa.array(barred, pa.int64()), len(barred)
        self.count: int = file.metadata.num_rows - len(barred)

    def read(self, part: int) -> pa.Table:
        """One row group of the file, as it is to be stored."""
        rows = self.file.read_row_group(part)
        if not self.barred:
            return rows
        start = sum(self.file.metadata.row_group(earlier).num_rows for earlier in range(part))
        return rows.filter(pc.invert(pc.is_in(pc.add(places(rows), start), self._barred)))

    def load(self, progress: Progress, *, on_disk: bool) -> int:
        """Load the row groups that are not there yet, and return how many already were.

        Within one transaction they must pass `on_disk`, since it would keep them all in memory.
        """
        with self.db.write() as tx:
            resumed = self._prepare(tx)
        columns = _PLACE | self.stored
        for part in range(resumed, self.file.num_row_groups):
            rows = self.read(part).rename_columns(list(self.stored))
            rows = rows.append_column("place", places(rows))
            rows = rows.append_column("part", pa.repeat(part, rows.num_rows))
            with _as_rows(columns, rows, on_disk) as staged, self.db.write(rows=[staged]) as tx:
                owner = self._owner(tx, loaded=part)
                source = tx.session.stage(staged).sql
                tx.session.execute(f"insert into {owner.state('rows')} select * from {source} q")
                schema.set_options(tx, owner, {"loaded": part + 1})
            progress("Loading", part + 1, self.file.num_row_groups)
        return resumed

    def table(self, snap: Snapshot) -> str:
        """The loaded rows' physical table."""
        return self._owner(snap, loaded=self.file.num_row_groups).state("rows")

    def relation(self, snap: Snapshot) -> Relation:
        """The loaded rows under the master's column names."""
        pairs = zip(self.stored, self.types, strict=True)
        named = ", ".join(f"{stored} as {snap.dialect.quote(name)}" for stored, name in pairs)
        return Relation(f"(select {named} from {self.table(snap)})", self.count)

    def discard(self, tx: Transaction) -> None:
        owner = tx.find(self._name)
        if owner is not None and owner.options["snapshot"] == self._digest:
            schema.drop_table(tx, owner)

    def _prepare(self, tx: Transaction) -> int:
        if (owner := tx.find(self._name)) is not None:
            if owner.options["snapshot"] == self._digest:
                return int(owner.options["loaded"])
            schema.drop_table(tx, owner)
        owner = schema.create_table(
            tx, Table(self._name), kind=STAGING_KIND, hidden=True, columns=_PLACE
        )
        schema.set_options(tx, owner, {"snapshot": self._digest, "loaded": 0})
        rows = schema.create_state(tx, owner, "rows", _PLACE | self.stored)
        if tx.session.needs_indexes:
            tx.session.execute(f"create index on {rows} (part)")
        return 0

    def _owner(self, snap: Snapshot, loaded: int) -> StoredTable:
        owner = snap.find(self._name)
        state = owner and (owner.options["snapshot"], owner.options["loaded"])
        if owner is None or state != (self._digest, loaded):
            raise MasterError(
                "Another lift or a purge of this master has taken over. This lift published "
                "nothing; run it again when that has finished."
            )
        return owner
