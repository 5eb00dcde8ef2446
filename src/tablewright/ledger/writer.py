"""Writes the run ledger: ticks, runs, pipelines' states, and recovery after a crash."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Self

from tablewright.engines.heads import Versions
from tablewright.engines.location import Location
from tablewright.ledger.connection import FORMAT
from tablewright.ledger.history import History
from tablewright.ledger.records import MessageCounts, PipelineState, RunDetails, RunRecord
from tablewright.schedule.catch_up import Missed

# Quick runs share a sync to disk. A power cut can lose this many seconds of runs, which repeat.
_SYNC_INTERVAL = 0.1
MANUAL_CAUSES = ("invoke", "retry", "backfill", "all", "needed")


class Ledger(History):
    """A ledger opened for one command. Every write must be inside `transaction()`."""

    _creates = True

    def __init__(self, location: Location, command: str, now: float) -> None:
        super().__init__(location)
        self.tick_id: int | None = None
        """This command's id, from its first run on. An idle tick leaves no row."""
        self._command = command
        self._clock_offset = now - time.time()
        self._synced = time.monotonic()

    def __exit__(self, error: object, *_: object) -> None:
        # An interrupted tick stays `running`, so that the next one recovers its work.
        try:
            if self.tick_id and error is None:
                with self.transaction(durable=True):
                    self._end_tick(self.tick_id, "ended")
        finally:
            self.connection.close()

    def clock(self) -> float:
        """Return the command's `now` plus the time that has passed since it began."""
        return time.time() + self._clock_offset

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Hold the ledger's write lock, so that what is read stays true until the commit."""
        if durable := durable or time.monotonic() - self._synced > _SYNC_INTERVAL:
            self._synced = time.monotonic()
        with self.connection.transaction(durable=durable):
            if self.connection.format < FORMAT:  # so that release 0.1 does not misread it
                self.set_mark("format", FORMAT)
            yield

    def save(self, pipeline: str, state: PipelineState) -> None:
        self._decoded[pipeline] = (text := state.to_json()), state
        self._upsert("ledger_pipelines", "name", "state", pipeline, text)

    def set_mark(self, key: str, value: Any) -> None:
        """Store a small JSON value."""
        self._upsert("ledger_marks", "key", "value", key, json.dumps(value))

    def register_tick(self) -> int:
        """Return this command's id. The first call records the tick and takes its lock."""
        if self.tick_id is None:
            host = os.environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname()[1]
            [(self.tick_id,)] = self.connection.execute(
                "insert into ledger_ticks select coalesce(max(id), 0) + 1, ?, 'running', ?, ?, ?, "
                "null from ledger_ticks returning id",
                [self._command, host, os.getpid(), self.clock()],
            )
            self._lock_tick(self.tick_id)
        return self.tick_id

    def start_run(
        self, pipeline: str, slot: int, cause: str, token: str | None, versions: Versions
    ) -> int:
        """Record a run as `running`, and return its id."""
        pinned = json.dumps(versions) if versions else None
        return self._add_run(pipeline, slot, cause, token, "running", versions=pinned)

    def end_run(
        self,
        run: int,
        state: str,
        reason: str,
        counts: MessageCounts,
        details: RunDetails | None = None,
    ) -> None:
        self.connection.execute(
            "update ledger_runs set state = ?, reason = ?, ended = ?, errors = ?, warnings = ?, "
            "messages = ? where id = ?",
            [state, _storable(reason), self.clock(), *counts, run],
        )
        if details and any(details):
            document = json.dumps(details._asdict(), default=str)
            self._upsert("ledger_details", "run", "document", run, document)

    def record_missed(self, pipeline: str, missed: Missed) -> None:
        """Record a range of missed slots as one row, however long the outage was."""
        first, last, slots = missed
        self._add_run(pipeline, first, "schedule", None, "missed", last_slot=last, slots=slots)

    def recover(self) -> list[RunRecord]:
        """Mark the runs of dead ticks as crashed, release their pipelines, and return the runs."""
        if not self.dead_ticks():
            return []
        with self.transaction(durable=True):
            dead = self.dead_ticks()
            for tick in dead:
                self._end_tick(tick, "crashed")
                self.connection.remove_tick_lock(tick)
            return list(self._release_pipelines(dead))

    def _release_pipelines(self, dead: Collection[int]) -> Iterator[RunRecord]:
        for name, before in self.states().items():
            state = before._replace(reserved_by=None) if before.reserved_by in dead else before
            if state.running and (run := self.run(state.running)).tick in dead:
                self.end_run(run.id, "crashed", "its process died", MessageCounts(errors=1))
                state = state._replace(running=None, failure=f"crash in run {run.id}")
                if run.cause not in MANUAL_CAUSES:
                    state = state._replace(crashed=run.id, crashes=state.crashes + 1)
                yield run
            if state != before:
                self.save(name, state)

    def _lock_tick(self, tick: int) -> None:
        self.connection.lock_tick(tick)

    def _end_tick(self, tick: int, state: str) -> None:
        self.connection.execute(
            "update ledger_ticks set state = ?, ended = ? where id = ?", [state, self.clock(), tick]
        )

    def _add_run(
        self,
        pipeline: str,
        slot: int,
        cause: str,
        token: str | None,
        state: str,
        versions: str | None = None,
        last_slot: int | None = None,
        slots: int | None = None,
    ) -> int:
        identity = [self.register_tick(), pipeline, slot, cause, token, state, self.clock()]
        [(run,)] = self.connection.execute(
            "insert into ledger_runs values ((select coalesce(max(id), 0) + 1 from ledger_runs), "
            "?, ?, ?, ?, ?, ?, '', ?, null, 0, 0, 0, ?, ?, ?) returning id",
            [*identity, versions, last_slot, slots],
        )
        return int(run)

    def _upsert(self, table: str, key: str, column: str, *values: object) -> None:
        self.connection.execute(
            f"insert into {table} values (?, ?) "
            f"on conflict ({key}) do update set {column} = excluded.{column}",
            values,
        )


class DryRunLedger(Ledger):
    """A ledger for a dry run: all of it happens in one transaction that is never committed."""

    _creates = False

    def __enter__(self) -> Self:
        self.connection.begin(write=True, durable=False)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.connection.roll_back()
        self.connection.close()

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        yield

    def _lock_tick(self, tick: int) -> None:
        """No lock is needed, since no other process sees this tick."""


def _storable(text: str) -> str:
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
