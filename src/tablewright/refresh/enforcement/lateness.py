"""Records which keys of a source arrived late, so that a recompute finds the same ones late."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from tablewright.contracts.expressions import bind
from tablewright.contracts.watermark import Watermark, in_utc
from tablewright.declarations.conditions import ArrivesWithin, Condition, Unique
from tablewright.declarations.names import fold
from tablewright.errors import DefinitionError
from tablewright.refresh import records
from tablewright.refresh.enforcement import companions
from tablewright.storage import erasure, schema
from tablewright.storage.arrivals import Arrivals
from tablewright.storage.checks import StoredRows, shape_of
from tablewright.storage.reads import versioned_rows
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


class Lateness:
    """The late keys of one source, in a hidden table with the `cutoff` that each one missed.

    Its columns are named like the source's physical ones, and so outlast a rename.
    """

    def __init__(
        self,
        tx: Transaction,
        node: str,
        source: StoredTable,
        conditions: Sequence[Condition],
        now: dt.datetime | None = None,
    ) -> None:
        self._tx, self.source = tx, source
        [self.condition] = [c for c in conditions if isinstance(c, ArrivesWithin)]
        identity = next((c.columns for c in conditions if isinstance(c, Unique)), ())
        self.arrivals = Arrivals(source, self.condition, identity, now)
        columns = {c.physical: c.type for c in self.arrivals.identity} | {"cutoff": "timestamp"}
        table = companions.find_or_create(tx, node, companions.LATE, source, columns)
        if table.types != columns:
            table = schema.reshape(tx, table, columns)
        self.table = table
        self._key = companions.state_key(table)
        self.watermark = Watermark.from_json((tx.entry(self._key) or {}).get("watermark", {}))

    def catch_up(self, *, final: bool = True) -> None:
        """Test the rows added since the last call. At the first call, all rows count as on time.

        Pass `final=False` if this transaction may write the source again, under the same version.
        """
        if not self.judge():
            return
        if self.table.head.rows:
            self._tx.retire(self.table, f"not {self._of_rows('true')}")
        if final or self.source.head.version < self._tx.next_version:
            self.save(self.source.head.version)

    def judge(self) -> bool:
        """Record the keys that came late since the saved state. False if the source is as then."""
        tx, source, state = self._tx, self.source, self._tx.entry(self._key)
        column = source.column(self.condition.column).id
        if not (state and state["column"] == column and source.readable(state["version"])):
            self.watermark = self.arrivals.present_watermark()
            return True
        if state["version"] == source.head.version:
            return False
        late, self.watermark = self.arrivals.find_late(state["version"], self.watermark)
        if late:
            known = f"select 1 from {self._records} k where {self.arrivals.same_row('k', 'n')}"
            tx.append(self.table, f"select * from {late.sql} n where not exists ({known})")
        return True

    def late_rows(self, columns: Mapping[str, str]) -> str:
        """A query for the source's rows that are late, by alias and column name."""
        return self.arrivals.rows_of(self._records, columns)

    def admit(self, where: str) -> int:
        """Forget the lateness of the rows that match `where`, on the source's physical alias `t`.

        The watermark is recomputed from the rows now present, in case a wrong time had moved it.
        """
        admitted = self._tx.retire(self.table, self._of_rows(where))
        self.watermark = self.arrivals.present_watermark()
        self.save(self.source.head.version)
        return admitted

    def save(self, version: int) -> None:
        """Store the watermark, and that the source has been judged up to `version`."""
        state = {"version": version, "column": self.source.column(self.condition.column).id}
        self._tx.set_entry(self._key, state | {"watermark": self.watermark.to_json()})

    @property
    def _records(self) -> str:
        return f"({StoredRows(self.table).rows({name: name for name in self.table.types})})"

    def _of_rows(self, where: str) -> str:
        """A predicate for the records of rows that are still late and match `where`."""
        dialect, arrivals = self._tx.dialect, self.arrivals
        named = ", ".join(f"{c.physical} as {c.name}" for c in self.table.columns)
        stored = f"select {dialect.row_id} as rid, {named} from {self.table.current}"
        rows = f"select * from {self.source.current} t where {where}"
        on = f"{arrivals.same_row('s', 'k')} and {arrivals.time('s')} < k.cutoff"
        matched = f"select k.rid from ({stored}) k join ({rows}) s on {on}"
        return f"({dialect.among_rows('t', matched)})"


def judge_before_rewrite(
    tx: Transaction, rewritten: Collection[int], incomplete: Collection[int]
) -> None:
    """Judge the commits of derived sources while their history is there, and go on from this one.

    Rows that return to an `incomplete` source cannot be told from new ones, so it starts afresh.
    """
    tables = {table.id: table for table in tx.tables() if table.id in rewritten}
    for record in records.load_all(tx):
        node = record.node
        required = node.contract.by_input
        for source, late in companions.companions(tx, node.name, companions.LATE).items():
            if source in incomplete:
                tx.set_entry(companions.state_key(late), None)
            elif table := tables.get(source):
                own = [
                    c for c in required[fold(table.name)] if isinstance(c, ArrivesWithin | Unique)
                ]
                # A condition whose column is gone fails the table's refresh, but not the purge.
                with suppress(DefinitionError):
                    bound = [bind(condition, shape_of(table), lambda _: None) for condition in own]
                    lateness = Lateness(tx, node.name, table, bound)
                    lateness.judge()
                    lateness.save(tx.next_version)


def erase_late_keys(tx: Transaction, purged: Collection[int]) -> None:
    """Erase from the records of late arrivals the keys that the `purged` tables no longer have."""
    tables = {table.id: table for table in tx.tables()}
    for record in records.load_all(tx):
        delays = {
            fold(name): condition.seconds
            for name, conditions in record.node.contract.requires.items()
            for condition in conditions
            if isinstance(condition, ArrivesWithin)
        }
        for source, late in companions.companions(tx, record.node.name, companions.LATE).items():
            if (table := tables.get(source)) and source in purged:
                _forget_erased(tx, late, table, delays[fold(table.name)])


def _forget_erased(tx: Transaction, late: StoredTable, source: StoredTable, seconds: float) -> None:
    """After a purge of the source, erase the records of keys, and times, that it no longer has."""
    tests = []
    # A record has its key in the columns of its time, and NULL in those of other times.
    for identity in (layout.columns[:-1] for layout in late.layouts):
        same = " and ".join(
            tx.dialect.same(f"s.{c.name}", f"t.{c.physical}", c.type) for c in identity
        )
        has_key = " or ".join(f"t.{c.physical} is not null" for c in identity)
        tests.append(
            f"({has_key}) and not exists (select 1 from {source.current} s where {same}) "
            f"and not exists (select 1 from {source.past} s where {same})"
        )
    gone = " or ".join(tests)
    erasure.erase_rows(tx, late, gone, gone)
    key = companions.state_key(late)
    state = tx.entry(key)
    column = next((c for c in source.columns if state and c.id == state["column"]), None)
    if column is None:
        tx.set_entry(key, None)
        return
    keys = ", ".join(c.name for c in late.columns[:-1])
    seen = f"{in_utc(column.physical, column.type)} as seen"
    rows = versioned_rows(source, f"{keys}, {seen}", past=True)
    mark, literal = Watermark.from_json(state["watermark"]), tx.dialect.literal
    [(latest, stray)] = tx.session.fetch(
        f"select max(seen) filter (where seen <= {literal(mark.latest)}), "
        f"max(seen) filter (where seen = {literal(mark.stray)}) from {rows} s "
        f"where _tw_version <= {state['version']:d} and seen >= {literal(dt.datetime.min)}"
    )
    tx.set_entry(key, state | {"watermark": Watermark(latest, stray).to_json()})
    # A cutoff is an earlier watermark less the delay, so it can reveal an erased time. Lower such
    # a cutoff as far as leaves the same rows of its key late.
    cutoff, delay = f"t.{late.columns[-1].physical}", literal(dt.timedelta(seconds=seconds))
    least = f"select max(seen) + interval '1 microsecond' from {rows} s where {same}"
    for part in (late.current, late.past):
        tx.session.execute(
            f"update {part} t set {late.columns[-1].physical} = ({least} and seen < {cutoff}) "
            f"where not exists (select 1 from {rows} s where seen = {cutoff} + {delay})"
        )
