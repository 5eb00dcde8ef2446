"""Refreshes a derived table that is a Python function.

It takes two transactions. The first reads the touched partitions and is rolled back, the function
runs with the store free, and the second writes the result with the versions that were read.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa

from tablewright.declarations.names import fold, unused_name
from tablewright.engines.base import Relation
from tablewright.engines.rows import Rows
from tablewright.errors import DataError, DefinitionError, Error, RefreshError
from tablewright.formats.read import read_rows
from tablewright.refresh import partitions, plan_cache
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.operator import listed, union_all
from tablewright.refresh.step import Step
from tablewright.storage import writes
from tablewright.storage.reads import rows_sql
from tablewright.storage.tables import StoredTable
from tablewright.storage.writes import Write


@dataclass
class Calls:
    """The function calls that a step needs. `make` runs them and sets `outcome`."""

    step: FunctionStep
    reason: str | None
    # The partitions to write, unless nothing changed; then all of them, if an audit needs that.
    readings: list[tuple[pa.Table | None, list[partitions.Input]]]
    columns: Mapping[str, str]
    writes: bool
    outcome: list[Rows] | Error | None = None

    def make(self, files: ExitStack) -> None:
        node, self.outcome = self.step.node, []
        try:
            for keys, inputs in self.readings:
                tables = partitions.results(node, keys, inputs, self.step.options.executor)
                extra = "error" if node.columns else "add"
                reading = read_rows(tables, columns=self.columns, extra=extra, table=node.name)
                self.outcome.append(files.enter_context(reading))
        except Error as error:
            self.outcome = error


class Pause(Exception):
    """Asks the refresh to release the store, make these calls, and run the step again."""

    def __init__(self, calls: Calls) -> None:
        super().__init__()
        self.calls = calls


class FunctionStep(Step):
    def columns_used(self, table: StoredTable) -> list[str]:
        return list(table.types)

    def run(self, calls: Calls | None) -> None:
        if self.node.function is None:
            self.stage.reason = "its function was not given to this refresh"
            return
        self.begin()
        self.signature = plan_cache.digest([feed.table.types for feed in self._inputs])
        if calls is None or not self._continues(calls.step):
            reason = self.reason_to_recompute()
            changed = any(feed.changed for feed in self._inputs)
            if reason is None and not changed and not self.options.audit:
                self.finish("unchanged", "no source changed")
                return
            reason = reason or (self._reason_to_call_all() if changed else None)
            calls = self._read(reason, writes=changed or reason is not None)
            if not self.context.joined:
                raise Pause(calls)
        with ExitStack() as files:
            if calls.outcome is None:
                calls.make(files)
            self._write(calls)

    @property
    def _inputs(self) -> list[Feed]:
        return [self.feeds[fold(name)] for name in self.node.inputs]

    def _partitioned(self, feed: Feed) -> bool:
        names = self.node.partition_by
        return bool(names) and all(fold(name) in feed.table.layout.by_name for name in names)

    def _reason_to_call_all(self) -> str | None:
        if not self.node.partition_by:
            return "the function has no partition_by"
        whole = [f.table.name for f in self._inputs if f.changed and not self._partitioned(f)]
        if whole:
            return f"{whole[0]} changed, which every partition reads"
        return self.context.recompute

    def _continues(self, earlier: FunctionStep) -> bool:
        """Whether the earlier step's result still applies. If so, take over its source versions."""
        then, now = earlier.positions, self.positions
        if earlier.version_before != self.version_before or earlier.signature != self.signature:
            return False
        if any(then[name].epoch != now[name].epoch for name in now):
            return False
        if self.node.contract and then != now:
            return False
        self.positions, self.sources = then, earlier.sources
        return True

    def _read(self, reason: str | None, *, writes: bool) -> Calls:
        readings = [self._partitions(touched=reason is None)] if writes else []
        if self.options.audit and reason is None:
            readings.append(self._partitions(touched=False))
        stored = self.table.types if self.table and reason is None else {}
        return Calls(self, reason, readings, self.node.columns or stored, writes)

    def _partitions(self, *, touched: bool) -> tuple[pa.Table | None, list[partitions.Input]]:
        session, dialect = self.tx.session, self.tx.dialect
        if not self.node.partition_by:
            return None, [self._whole(feed) for feed in self._inputs]
        types = self._key_types()
        names = {f"k{position}": name for position, name in enumerate(types)}
        feeds = [feed for feed in self._inputs if self._partitioned(feed)]
        parts = [feed.changes(names) for feed in feeds if touched and feed.changed]
        parts = parts or [f"select * from ({f.rows(names)}) r where {not touched}" for f in feeds]
        keys = session.temp(
            f"select *, row_number() over (order by {listed(names)}) - 1 as number "
            f"from (select distinct {listed(names)} from ({union_all(parts)}) c) c"
        ).sql
        inputs = []
        for feed in self._inputs:
            if feed not in feeds:
                inputs.append(self._whole(feed))
                continue
            own = {column.physical: column.name for column in feed.table.columns}
            same = " and ".join(
                dialect.same(f"k.{key}", f"t.{feed.table.column(name).physical}", types[name])
                for key, name in names.items()
            )
            number = unused_name("number", feed.table.types)
            order = listed(["k.number"], (f"t.{c.physical}" for c in feed.table.key_columns))
            rows = session.arrow(
                f"select t.*, k.number from ({feed.rows(own)}) t join {keys} k on {same} "
                f"order by {order}",
                columns=feed.table.types | {number: "bigint"},
            )
            inputs.append(partitions.Input(rows.drop_columns(number), rows[number]))
        listing = f"select {listed(names)} from {keys} order by number"
        return session.arrow(listing, columns=types), inputs

    def _whole(self, feed: Feed) -> partitions.Input:
        rows = feed.rows({column.physical: column.name for column in feed.table.columns})
        return partitions.Input(self.tx.session.arrow(rows, columns=feed.table.types))

    def _key_types(self) -> dict[str, str]:
        feeds = filter(self._partitioned, self._inputs)
        found = [feed.table.select(self.node.partition_by) for feed in feeds]
        if len({tuple(column.type for column in columns) for columns in found}) != 1:
            raise DefinitionError(
                f"{self.node.name}: partition_by={list(self.node.partition_by)} must name columns "
                "of at least one input, with the same types in every input that has them."
            )
        return {column.name: column.type for column in found[0]}

    def _write(self, calls: Calls) -> None:
        tx, outcome = self.tx, calls.outcome
        # If the columns or types changed, every partition must be recomputed.
        self.context.maintaining = calls.reason is None and isinstance(outcome, DataError)
        if not isinstance(outcome, list):
            raise outcome or RefreshError(f"{self.node.name} was not computed.")
        rows, keys = outcome[0], calls.readings[0][0]
        if not calls.writes:
            write, strategy, reason = None, "unchanged", "no source changed"
        elif calls.reason is None and keys is not None:
            if rows.columns != calls.columns:
                self.context.maintaining = True
                raise DataError(f"{self.node.name}: the function returned a new column.")
            write = self._replace_partitions(rows, keys)
            strategy, reason = "incremental", f"touched partitions: {keys.num_rows:,}"
        else:
            known = self.table.types if self.table else keys is not None and self._key_types()
            columns = (rows.columns if rows.count or self.node.columns else known) or rows.columns
            if not columns:
                raise DefinitionError(f"{self.node.name} has no rows yet; declare its columns=.")
            staged = tx.session.stage(rows if rows.count else Rows(dict(columns), 0, ()))
            write = writes.replace(tx, self.create_or_alter(columns), staged)
            strategy, reason = "full", calls.reason or ""
        for audited in outcome[calls.writes :]:
            from tablewright.refresh.verify import audit_function

            audit_function(tx.table(self.node.name), audited)
        self.finish(strategy, reason, write)

    def _replace_partitions(self, rows: Rows, keys: pa.Table) -> Write:
        tx, dialect, table = self.tx, self.tx.dialect, self.tx.table(self.node.name)
        types = self._key_types()
        touched = tx.session.stage(Rows(types, keys.num_rows, keys)).sql
        same = " and ".join(
            dialect.same(f"k.{dialect.quote(name)}", f"t.{dialect.quote(own.name)}", own.type)
            for name, own in zip(types, table.select(types), strict=True)
        )
        sign = unused_name("sign", table.types)
        signed = (
            f"(select q.*, 1 as {sign} from {tx.session.stage(rows).sql} q union all "
            f"select t.*, -1 from ({rows_sql(table, dialect)}) t join {touched} k on {same})"
        )
        return writes.apply_signed(tx, table, Relation(signed, 0), sign)
