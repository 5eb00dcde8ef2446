"""The run ledger as a tick writes it: who runs what, and how each run ended."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from tablewright.ledger.connection import Address
from tablewright.ledger.history import History, RunRecord
from tablewright.ledger.records import Counts, RunDetails
from tablewright.ledger.state import PipelineState
from tablewright.schedule.catch_up import Missed

# Quick runs share one sync to disk. A power cut can forget this much, and so repeat it.
_SYNC_INTERVAL = 0.1
MANUAL_CAUSES = ("invoke", "retry", "backfill", "all", "needed")


class Ledger(History):
    """A ledger opened for one command. Whatever changes it runs inside `changing()`."""

    _creates = True

    def __init__(self, address: Address, command: str, now: float) -> None:
        super().__init__(address)
        self.tick: int | None = None
        """This command's id, from its first run on. An idle tick leaves no row."""
        self._command = command
        self._clock_offset = now - time.time()
        self._synced = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        # An interrupted tick stays `running`, so that the next one takes up what it left.
        try:
            if self.tick and error is None:
                with self.changing(durable=True):
                    self._end_tick(self.tick, "ended")
        finally:
            self.connection.close()

    def clock(self) -> float:
        """The time, running on from the tick's `now`."""
        return time.time() + self._clock_offset

    @contextmanager
    def changing(self, *, durable: bool = False) -> Iterator[None]:
        """Hold the ledger's one write lock, so that what is read stays true until the commit."""
        if durable := durable or time.monotonic() - self._synced > _SYNC_INTERVAL:
            self._synced = time.monotonic()
        with self.connection.transaction(durable=durable):
            yield

    def save(self, pipeline: str, state: PipelineState) -> None:
        self._decoded[pipeline] = (text := state.to_json()), state
        self._upsert("ledger_pipelines", "name", "state", pipeline, text)

    def set_mark(self, key: str, value: Any) -> None:
        """Keep a small JSON value."""
        self._upsert("ledger_marks", "key", "value", key, json.dumps(value))

    def own_tick(self) -> int:
        """This command's id, registering it and its proof of life on first use."""
        if self.tick is None:
            host = os.environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname()[1]
            [(self.tick,)] = self.connection.execute(
                "insert into ledger_ticks select coalesce(max(id), 0) + 1, ?, 'running', ?, ?, ?, "
                "null from ledger_ticks returning id",
                [self._command, host, os.getpid(), self.clock()],
            )
            self._hold(self.tick)
        return self.tick

    def start_run(
        self,
        pipeline: str,
        slot: int,
        cause: str,
        token: str | None,
        versions: Mapping[str, int] | None = None,
    ) -> int:
        """Record a run as `running`, and return its id."""
        pinned = json.dumps(versions) if versions else None
        return self._add_run(pipeline, slot, cause, token, "running", pinned, None, None)

    def end_run(
        self, run: int, state: str, reason: str, counts: Counts, details: RunDetails | None = None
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
        """One row stands for a whole stretch of slots, however long the outage was."""
        first, last, slots = missed
        self._add_run(pipeline, first, "schedule", None, "missed", None, last, slots)

    def recover(self) -> list[RunRecord]:
        """Mark the runs of ticks that died as crashed, and return them. Frees what they held."""
        if not self.dead_ticks():
            return []
        with self.changing(durable=True):
            dead = self.dead_ticks()
            for tick in dead:
                self._end_tick(tick, "crashed")
                self.connection.forget(tick)
            return list(self._free(dead))

    def _free(self, dead: Collection[int]) -> Iterator[RunRecord]:
        for name, before in self.states().items():
            state = before._replace(reserved_by=None) if before.reserved_by in dead else before
            if state.running and (run := self.run(state.running)).tick in dead:
                self.end_run(run.id, "crashed", "its process died", Counts(errors=1))
                state = state._replace(running=None, failure=f"crash in run {run.id}")
                if run.cause not in MANUAL_CAUSES:
                    state = state._replace(crashed=run.id, crashes=state.crashes + 1)
                yield run
            if state != before:
                self.save(name, state)

    def _hold(self, tick: int) -> None:
        self.connection.hold(tick)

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
        versions: str | None,
        last_slot: int | None,
        slots: int | None,
    ) -> int:
        identity = [self.own_tick(), pipeline, slot, cause, token, state, self.clock()]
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


class Rehearsal(Ledger):
    """A ledger for a dry run: all of it happens in one transaction that is never committed."""

    _creates = False

    def __enter__(self) -> Self:
        self.connection.begin(write=True, durable=False)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.connection.roll_back()
        self.connection.close()

    @contextmanager
    def changing(self, *, durable: bool = False) -> Iterator[None]:
        yield

    def _hold(self, tick: int) -> None:
        """Nobody else will ever see this tick."""


def _storable(text: str) -> str:
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
