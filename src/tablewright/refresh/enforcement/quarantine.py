"""Keeps the quarantine of one source up to date, during a refresh."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tablewright.contracts.assessment import Requirement
from tablewright.declarations.conditions import Contract
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, unused_name
from tablewright.declarations.wording import counted
from tablewright.refresh import records
from tablewright.refresh.enforcement.companions import QUARANTINE, find_or_create
from tablewright.refresh.enforcement.filtered_feed import FilteredFeed
from tablewright.refresh.enforcement.lateness import Lateness
from tablewright.refresh.enforcement.quarantine_query import (
    COPY,
    ReferencedTable,
    quarantine_query,
    verdict_column,
)
from tablewright.refresh.feeds import Feed
from tablewright.refresh.query_step import QueryStep
from tablewright.refresh.report import StageRefresh
from tablewright.refresh.step import Step
from tablewright.storage.checks import StoredRows
from tablewright.storage.reads import versioned_rows
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable, physical_names

if TYPE_CHECKING:
    import pyarrow as pa

_DEFAULT_SHARE, _DEFAULT_ROWS = 0.05, 100


@dataclass(frozen=True)
class QuarantineReport:
    """The rows that entered and left a quarantine in one refresh, and the `total` afterwards.

    `released` rows are now used, as they were or corrected; `deleted` ones have left the source.
    """

    source: str
    table: str
    quarantined: int
    released: int
    deleted: int
    total: int

    def __str__(self) -> str:
        moved = f"{self.quarantined} quarantined, {self.released} released, {self.deleted} deleted"
        return f"{self.source}: {moved}"


class Quarantine:
    """The quarantine of one source. It is written only with its derived table, so they agree."""

    def __init__(self, step: Step, requirement: Requirement) -> None:
        self._step, self._requirement = step, requirement
        self._feed = step.feeds[fold(requirement.source.name)]
        self._source = source = self._feed.table
        columns = source.types | {verdict_column(source.types): "text"}
        table = find_or_create(step.tx, step.node.name, QUARANTINE, source, columns)
        self.name, self._before = table.name, table.head

    @property
    def table(self) -> StoredTable:
        return self._step.tx.table(self.name)

    @property
    def was_empty(self) -> bool:
        return not self._before.rows

    def maintain(
        self, parents: Mapping[str, ReferencedTable], late: Lateness | None, *, clean: bool
    ) -> bool:
        """Bring the table up to date. Return whether that meant reading the whole source.

        While it is empty and the batches are `clean`, there is nothing to do: the skipped changes
        are read when it is next maintained.
        """
        step, needed = self._step, self._requirement
        query = quarantine_query(needed.source, needed.on_data, parents, late)
        helper, record = Derived(self.name, query), records.load(step.tx, self.name)
        same = record and record.fingerprint == helper.fingerprint
        current = record and same and not record.is_from_earlier_release
        thorough = step.options.audit or step.options.strategy == "full"
        if clean and self.was_empty and current and not thorough:
            return False
        stage = StageRefresh(self.name)
        QueryStep(step.context, helper, stage, fold(step.node.name)).run()
        return stage.strategy == "full"

    def filtered_feed(self, *, restart: bool) -> Feed:
        """The source's feed without these rows. With `restart`, it forces a recompute."""
        table, source, feed, before = self.table, self._source, self._feed, self._before
        if self.was_empty and not table.head.rows:
            return feed
        moved = table.head.rows_in + table.head.rows_out - before.rows_in - before.rows_out
        # Rows without a key are matched on all columns, which must then be the same as before.
        reshaped = not source.key and source.layout_at(feed.since) is not source.layout
        followed = not (restart or reshaped or before.version == self._step.tx.next_version)
        aside = Feed(table, before.version if followed else None, moved, feed.pool)
        return FilteredFeed(feed, aside, source.key, self._requirement.on_data)

    def excess(self, contract: Contract) -> str | None:
        """Return the message for a quarantine over `max_quarantined`, or None if within it."""
        total, size, limit = self.table.head.rows, self._source.head.rows, contract.max_quarantined
        if limit is None:
            over, allowed = total > max(_DEFAULT_ROWS, _DEFAULT_SHARE * size), "5% and 100 rows"
        elif isinstance(limit, float):
            over, allowed = total > 0 and total / size > limit, f"{limit * 100:g}%"
        else:
            over, allowed = total > limit, counted(limit, "row")
        if not over:
            return None
        mostly = ", ".join(f"`{cause}` on {rows:,}" for cause, rows, _ in causes(self.table)[:3])
        return (
            f"{total:,} of the {counted(size, 'row')} of {self._source.name!r} would be in "
            f"quarantine ({mostly}), over max_quarantined ({allowed}). "
            "Fix the source, or raise the limit."
        )

    def report(self) -> QuarantineReport:
        table, source, before = self.table, self._source, self._before
        moved = (0, 0, 0)
        if self.was_empty:
            moved = (table.head.rows, 0, 0)
        elif table.head.version > before.version:
            moved = self._movements()
        return QuarantineReport(source.name, table.name, *moved, table.head.rows)

    def _movements(self) -> tuple[int, int, int]:
        source, table, session = self._source, self.table, self._step.tx.session
        identity = {c.physical: c for c in source.select(source.key or None)}
        named = {alias: column.name for alias, column in identity.items()}
        named["v"] = table.columns[-1].name
        signed = StoredRows(table, self._before.version).changes(named)
        copy, keys = f"v = {session.dialect.text(COPY)}", ", ".join(identity)
        net = session.temp(
            f"select {keys}, sum(w) as total, bool_or(w < 0 and {copy}) as copies "
            f"from ({signed}) c group by {keys} having sum(w) <> 0"
        )
        same = " and ".join(
            f"s.{a} = n.{a}" if source.key else session.dialect.same(f"s.{a}", f"n.{a}", c.type)
            for a, c in identity.items()
        )
        [(entered, left, released)] = session.fetch(
            "select sum(greatest(total, 0)), sum(greatest(-total, 0)), "
            f"(select -sum(total) from {net.sql} n where total < 0 and not copies and exists "
            f"(select 1 from {source.current} s where {same})) from {net.sql}"
        )
        return int(entered or 0), int(released or 0), int((left or 0) - (released or 0))


def causes(table: StoredTable) -> list[tuple[str, int, int]]:
    """Each verdict, with its number of rows and their earliest version; the commonest first."""
    verdict = table.columns[-1].physical
    return table.snapshot.session.fetch(
        f"select {verdict}, count(*), min(_tw_version) from {versioned_rows(table, verdict)} q "
        "group by 1 order by 2 desc, 1"
    )


def shown_columns(types: Mapping[str, str]) -> dict[str, str]:
    return {**types, unused_name("first_seen", types): "bigint"}


def read_quarantine(snap: Snapshot, table: StoredTable, limit: int | None = None) -> pa.Table:
    columns = physical_names(table.columns)
    select = f"select * from {versioned_rows(table, columns)} q order by _tw_version"
    select += f" limit {limit}" if limit else ""
    return snap.session.arrow(select, columns=shown_columns(table.types))
