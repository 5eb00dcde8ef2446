"""The run ledger as anyone reads it. Every read uses an index, and none creates a ledger."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Self

from tablewright.errors import NotFoundError
from tablewright.ledger.connection import Address, connect
from tablewright.ledger.records import ErrorRecord, LogRecord, RunDetails, TableEvent
from tablewright.ledger.state import PipelineState
from tablewright.schedule.instants import local

_NAMES_IN_A_QUERY = 500


class RunRecord(NamedTuple):
    """One run of one pipeline. Times are in UTC.

    `state` is running, succeeded, failed, crashed, skipped, blocked or missed. A missed record
    covers the `slots` slots from `slot` to `last_slot`. `cause` is schedule, inputs, tables,
    recovery, invoke, retry, backfill, all, or needed (for its return value).
    """

    id: int
    tick: int
    pipeline: str
    slot: datetime
    cause: str
    token: str | None
    state: str
    reason: str
    started: datetime
    ended: datetime | None
    errors: int
    warnings: int
    messages: int
    versions: dict[str, int]
    last_slot: datetime | None
    slots: int | None

    @property
    def seconds(self) -> float | None:
        """How long it took."""
        return None if self.ended is None else (self.ended - self.started).total_seconds()


class History:
    """A store's record of runs. Use it as a context manager."""

    _creates = False

    def __init__(self, address: Address) -> None:
        self.connection = connect(address, create=self._creates)
        self._decoded: dict[str, tuple[str, PipelineState]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.connection.close()

    def runs(
        self, pipeline: str | None = None, *, limit: int = 100, before: int | None = None
    ) -> list[RunRecord]:
        """The latest runs, newest first; `before` pages on from a run's id."""
        tests = {"pipeline = ?": pipeline, "id < ?": before}
        tests = {test: value for test, value in tests.items() if value is not None}
        where = " and ".join(tests) or "true"
        return self._runs(f"{where} order by id desc limit ?", [*tests.values(), max(limit, 0)])

    def run(self, run: int) -> RunRecord:
        """The run with this id."""
        if found := self.runs_by_id([run] if 0 < run < 2**63 else []):
            return found[run]
        raise NotFoundError(f"There is no run {run}. `tablewright logs` lists the latest ones.")

    def runs_by_id(self, runs: Collection[int]) -> dict[int, RunRecord]:
        listed = ", ".join(f"{run:d}" for run in runs)
        return {run.id: run for run in self._runs(f"id in ({listed})")} if runs else {}

    def details(self, run: int) -> RunDetails:
        """A run's log records, errors, metrics and table events."""
        rows = self.connection.execute("select document from ledger_details where run = ?", [run])
        if not rows:
            return RunDetails()
        document = json.loads(rows[0][0])
        return RunDetails(
            tuple(LogRecord(*fields) for fields in document["logs"]),
            tuple(ErrorRecord(*fields) for fields in document["errors"]),
            tuple((name, value) for name, value in document["metrics"]),
            tuple(TableEvent(*fields) for fields in document["events"]),
        )

    def last_unfinished(self, pipeline: str) -> RunRecord | None:
        """The latest run that failed, crashed or was blocked, unless its slot succeeded since."""
        runs = self._runs(
            "pipeline = ? and state in ('failed', 'crashed', 'blocked') and not exists ("
            "select 1 from ledger_runs later where later.pipeline = ledger_runs.pipeline and "
            "later.slot = ledger_runs.slot and later.state = 'succeeded' and "
            "later.id + 0 > ledger_runs.id) order by id desc limit 1",
            [pipeline],
        )
        return runs[0] if runs else None

    def last_served(self, pipeline: str, until: int) -> RunRecord | None:
        """The successful run of the latest slot up to `until`."""
        runs = self._runs(
            "pipeline = ? and slot <= ? and state = 'succeeded' order by slot desc limit 1",
            [pipeline, until],
        )
        return runs[0] if runs else None

    def last_attempt(self, pipeline: str, slot: int) -> RunRecord | None:
        """The run that was last started for the latest slot up to `slot`."""
        runs = self._runs(
            "pipeline = ? and slot <= ? and token is not null order by slot desc, id desc limit 1",
            [pipeline, slot],
        )
        return runs[0] if runs else None

    def states(self, pipelines: Collection[str] | None = None) -> dict[str, PipelineState]:
        """What is remembered of these pipelines, or of all. One never seen is absent."""
        query, names = "select name, state from ledger_pipelines", []
        if pipelines is not None and 0 < len(pipelines) <= _NAMES_IN_A_QUERY:
            names = list(pipelines)
            query += f" where name in ({', '.join('?' * len(names))})"
        rows = self.connection.execute(query, names)
        for name, text in rows:
            if name not in self._decoded or self._decoded[name][0] != text:
                self._decoded[name] = text, PipelineState.from_json(text)
        return {name: self._decoded[name][1] for name, _ in rows}

    def marks(self) -> dict[str, Any]:
        """Small values that ticks keep, such as the time of the last one."""
        rows = self.connection.execute("select key, value from ledger_marks")
        return {key: json.loads(value) for key, value in rows}

    def tick_state(self, tick: int) -> str:
        """Whether a tick is `running`, has `ended`, or has been found `crashed`."""
        [(state,)] = self.connection.execute("select state from ledger_ticks where id = ?", [tick])
        return str(state)

    def dead_ticks(self) -> set[int]:
        """The ticks that are recorded as running but whose process is gone."""
        running = self.connection.execute("select id from ledger_ticks where state = 'running'")
        unheld = [tick for (tick,) in running if not self.connection.is_held(tick)]
        # One may have ended in good order since the first query.
        return {tick for tick in unheld if self.tick_state(tick) == "running"}

    def pinned_versions(self) -> set[int]:
        """The table versions that running pipelines read, and crashed ones will read again."""
        runs = [run for s in self.states().values() for run in (s.running, s.crashed) if run]
        return {v for run in self.runs_by_id(runs).values() for v in run.versions.values()}

    def _runs(self, where: str, params: Sequence[object] = ()) -> list[RunRecord]:
        rows = self.connection.execute(f"select * from ledger_runs where {where}", params)
        return [_record(dict(zip(RunRecord._fields, row, strict=True))) for row in rows]


def _record(fields: dict[str, Any]) -> RunRecord:
    for name in ("slot", "started", "ended", "last_slot"):
        fields[name] = None if fields[name] is None else local(fields[name])
    return RunRecord(**fields | {"versions": json.loads(fields["versions"] or "{}")})


def pinned_versions(address: Address) -> set[int]:
    """The versions of a store that must stay readable for its pipelines."""
    with History(address) as history:
        return history.pinned_versions()
