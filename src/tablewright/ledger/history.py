"""Reads the run ledger. Every read uses an index, and none creates a ledger."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, Self

from tablewright.engines.heads import versions_from_json
from tablewright.engines.location import Location
from tablewright.errors import NotFoundError
from tablewright.ledger.drivers import connect
from tablewright.ledger.records import (
    ErrorRecord,
    LogRecord,
    PipelineState,
    RunDetails,
    RunRecord,
    TableEvent,
)
from tablewright.schedule.catch_up import Missed
from tablewright.schedule.instants import local

LAST_TICK = "last tick"  # the key of a mark
_MAX_NAMES_IN_QUERY = 500
_RECENT_SUCCESSES = 6


class History:
    """A store's record of runs. Use it as a context manager."""

    _creates = False

    def __init__(self, location: Location) -> None:
        self.connection = connect(location, create=self._creates)
        self._decoded: dict[str, tuple[str, PipelineState]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.connection.close()

    def runs(
        self, pipeline: str | None = None, *, limit: int = 100, before: int | None = None
    ) -> list[RunRecord]:
        """Return the latest runs, newest first. With `before`, only those with a lower id."""
        filters = {"pipeline = ?": pipeline, "id < ?": before}
        filters = {condition: value for condition, value in filters.items() if value is not None}
        where = " and ".join(filters) or "true"
        return self._runs(f"{where} order by id desc limit ?", [*filters.values(), max(limit, 0)])

    def run(self, run: int) -> RunRecord:
        if found := self.runs_by_id([run] if 0 < run < 2**63 else []):
            return found[run]
        raise NotFoundError(f"There is no run {run}. `tablewright logs` lists the latest ones.")

    def runs_by_id(self, runs: Collection[int]) -> dict[int, RunRecord]:
        listed = ", ".join(f"{run:d}" for run in runs)
        return {run.id: run for run in self._runs(f"id in ({listed})")} if runs else {}

    def details(self, run: int) -> RunDetails:
        """Return a run's log records, errors, metrics and table events."""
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
        """Return the latest failed, crashed or blocked run whose slot has not succeeded since."""
        return self._first_run(
            "pipeline = ? and state in ('failed', 'crashed', 'blocked') and not exists ("
            "select 1 from ledger_runs later where later.pipeline = ledger_runs.pipeline and "
            "later.slot = ledger_runs.slot and later.state = 'succeeded' and "
            "later.id + 0 > ledger_runs.id) order by id desc",
            [pipeline],
        )

    def last_served(self, pipeline: str, until: int) -> RunRecord | None:
        """Return the successful run of the latest slot up to `until`."""
        return self._first_run(
            "pipeline = ? and slot <= ? and state = 'succeeded' order by slot desc",
            [pipeline, until],
        )

    def last_attempt(self, pipeline: str, slot: int) -> RunRecord | None:
        """Return the run that was last started for the latest slot up to `slot`."""
        return self._first_run(
            "pipeline = ? and slot <= ? and token is not null order by slot desc, id desc",
            [pipeline, slot],
        )

    def missed_after(self, pipeline: str, run: int) -> Missed | None:
        """Return the slots that were recorded as missed after a run, as one range."""
        [(first, last, slots, uncounted)] = self.connection.execute(
            "select min(slot), max(last_slot), sum(slots), count(*) - count(slots) "
            "from ledger_runs where pipeline = ? and id > ? and state = 'missed'",
            [pipeline, run],
        )
        return None if first is None else Missed(first, last, None if uncounted else int(slots))

    def first_slot(self, pipeline: str, state: str, after: float | None) -> int | None:
        """Return the earliest slot after a time whose run ended in `state`."""
        where = "pipeline = ? and slot > ? and state = ? order by slot"
        run = self._first_run(where, [pipeline, int(after or -(2**62)), state])
        return int(run.slot.timestamp()) if run else None

    def longest_success(self, pipeline: str, after: float) -> float | None:
        """Return the seconds of the longest successful run of the slots after a time."""
        [(seconds,)] = self.connection.execute(
            "select max(ended - started) from ledger_runs "
            "where pipeline = ? and slot > ? and state = 'succeeded'",
            [pipeline, int(after)],
        )
        return None if seconds is None else float(seconds)

    def longest_gap(self, pipeline: str, until: float) -> int:
        """Return the most seconds between the last few successful slots up to a time."""
        slots = self.connection.execute(
            "select slot from ledger_runs where pipeline = ? and slot <= ? and "
            f"state = 'succeeded' order by slot desc limit {_RECENT_SUCCESSES}",
            [pipeline, int(until)],
        )
        return max((int(later - earlier) for (later,), (earlier,) in pairwise(slots)), default=0)

    def states(self, pipelines: Collection[str] | None = None) -> dict[str, PipelineState]:
        """Return the states of these pipelines, or of all. A pipeline never seen has none."""
        query, names = "select name, state from ledger_pipelines", []
        if pipelines is not None and 0 < len(pipelines) <= _MAX_NAMES_IN_QUERY:
            names = list(pipelines)
            query += f" where name in ({', '.join('?' * len(names))})"
        rows = self.connection.execute(query, names)
        for name, text in rows:
            if name not in self._decoded or self._decoded[name][0] != text:
                self._decoded[name] = text, PipelineState.from_json(text)
        return {name: self._decoded[name][1] for name, _ in rows}

    def marks(self) -> dict[str, Any]:
        """Return the marks: small values that ticks store by key, such as `LAST_TICK`."""
        rows = self.connection.execute("select key, value from ledger_marks")
        return {key: json.loads(value) for key, value in rows}

    def tick_state(self, tick: int) -> str:
        """Return `running`, `ended`, or `crashed` once another tick has found it dead."""
        [(state,)] = self.connection.execute("select state from ledger_ticks where id = ?", [tick])
        return str(state)

    def open_ticks(self) -> set[int]:
        """Return the ticks that are recorded as running. A tick is recorded at its first run."""
        rows = self.connection.execute("select id from ledger_ticks where state = 'running'")
        return {tick for (tick,) in rows}

    def dead_ticks(self) -> set[int]:
        """Return the ticks that are recorded as running but whose process is gone."""
        unlocked = [tick for tick in self.open_ticks() if not self.connection.is_tick_locked(tick)]
        # One may have ended normally since the first query.
        return {tick for tick in unlocked if self.tick_state(tick) == "running"}

    def _first_run(self, where: str, params: Sequence[object]) -> RunRecord | None:
        return next(iter(self._runs(f"{where} limit 1", params)), None)

    def _runs(self, where: str, params: Sequence[object] = ()) -> list[RunRecord]:
        rows = self.connection.execute(f"select * from ledger_runs where {where}", params)
        return [_run_record(dict(zip(RunRecord._fields, row, strict=True))) for row in rows]


def _run_record(fields: dict[str, Any]) -> RunRecord:
    for name in ("slot", "started", "ended", "last_slot"):
        fields[name] = None if fields[name] is None else local(fields[name])
    fields["versions"] = versions_from_json(json.loads(fields["versions"] or "{}"))
    return RunRecord(**fields)


def pinned_versions(location: Location) -> set[int]:
    """Return the table versions that running pipelines read, and crashed ones will reread."""
    with History(location) as history:
        runs = [run for s in history.states().values() for run in (s.running, s.crashed) if run]
        read = [run.versions for run in history.runs_by_id(runs).values()]
    return {version.number for versions in read for version in versions.values()}
