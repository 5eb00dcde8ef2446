"""Publishing plans' rows: all in one commit, or each plan in its own."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from tablewright.api.declare import grown, require_plain
from tablewright.declarations.plans import Arguments
from tablewright.declarations.publishing import TableTarget
from tablewright.declarations.table import Table
from tablewright.errors import DataError, PipelineError
from tablewright.pipelines.calls.binding import Site
from tablewright.pipelines.calls.calls import Result
from tablewright.pipelines.calls.outcome import Tally, plan_label
from tablewright.pipelines.calls.returned_rows import Piece, Shape, check_plan
from tablewright.pipelines.calls.unchanged import Fingerprints
from tablewright.pipelines.digests import digest
from tablewright.pipelines.publish.scopes import Scopes
from tablewright.pipelines.publish.staging import Pile
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write


class OutageError(DataError):
    """No plan returned a row, and publishing that would remove some."""


class Publisher:
    """Stages each plan's rows as it ends, and commits them together."""

    def __init__(self, site: Site, tally: Tally) -> None:
        self._site, self._job, self._tally = site, site.job, tally
        self._writes = site.job.pipeline.work.writes
        self._targets = self._writes.tables
        own = digest(self._job.pipeline.name)
        self._folders = [self._job.location.staging_for(t.name) / own for t in self._targets]
        self._store = site.job.store()
        self._piles = self._new_piles()
        self._staged: list[int] = []
        self._has_rows = [False] * len(self._targets)
        self._fingerprints: Fingerprints | None = None
        self.shapes: tuple[Shape, ...] = ()
        self.written: dict[str, Write] = {}

    def __enter__(self) -> Self:
        self._clear()
        self._read_shapes()
        return self

    def __exit__(self, *exception: object) -> None:
        self._clear()

    def committed(self, token: str) -> bool:
        return self._store.committed(token) is not None

    def recover(self) -> bool:
        """Whether this slot's commit was made by a run that did not live to say so."""
        if not self.committed(self._job.token):
            return False
        self._tally.log(self._site.notice("This slot's rows were already published."))
        self._report_unwritten()
        return True

    def begin(self, plans: list[Arguments]) -> list[int]:
        """Check the plans against the tables, and return the positions of those to run."""
        work = self._job.pipeline.work
        self._scopes = Scopes(plans, work.args, self._targets)
        if work.skip_unchanged:
            self._scopes.require_distinct("skip_unchanged=True", self.shapes)
            self._fingerprints = Fingerprints(self._job.pipeline.name, self._scopes)
            with self._store.database.read(before_write=True) as snap:
                self._fingerprints.load(snap)
        return list(range(len(plans)))

    def known(self, position: int) -> str | None:
        return self._fingerprints.known(position) if self._fingerprints else None

    def take(self, result: Result, label: str) -> None:
        position = result.position
        if result.state == "skipped":
            self._scopes.require_distinct("tw.Skip", self.shapes)
        elif result.state == "unchanged":
            assert self._fingerprints is not None
            self._saw_rows(self._fingerprints.had_rows(position))
        else:
            for target, pieces in zip(self._targets, result.pieces, strict=True):
                check_plan(target, pieces, self._scopes.arguments(position))
            counts = [sum(piece.rows for piece in pieces) for pieces in result.pieces]
            if self._fingerprints:
                self._fingerprints.expect(position, result.fingerprint, counts)
            self._saw_rows(counts)
            self._stage(position, result.pieces, label)
            for target, count in zip(self._targets, counts, strict=True):
                cleared = target.mode == "replace" and not count
                self._tally.event(
                    position, label, target.name, "clear" if cleared else "write", count
                )
            self._staged_plan(position)

    def finish(self) -> None:
        if self._staged:
            try:
                self._commit(sorted(self._staged), self._piles, self._job.token)
            except Exception:
                last = max(self._staged)
                for target in self._targets:
                    self._tally.event(last, self._label(last), target.name, "fail")
                raise
        self._report_unwritten()

    def _stage(self, position: int, pieces: list[list[Piece]], label: str) -> None:
        for pile, own in zip(self._piles, pieces, strict=True):
            for piece in own:
                pile.add(piece, label)

    def _staged_plan(self, position: int) -> None:
        self._staged.append(position)

    def _commit(self, positions: list[int], piles: list[Pile], token: str) -> None:
        rows = [pile.rows() if pile.count else None for pile in piles]
        name = self._job.pipeline.name
        with self._store.database.write(
            message=f"{name} for {self._site.slot:%Y-%m-%d %H:%M}",
            run=self._job.run_id,
            token=token,
            rows=[staged for staged in rows if staged is not None],
        ) as tx:
            if self._fingerprints:
                self._fingerprints.forget_overwritten(tx)
            writes = [
                self._write(tx, target, [] if staged is None else staged, positions)
                for target, staged in zip(self._targets, rows, strict=True)
            ]
            for target, write, has_rows in zip(self._targets, writes, self._has_rows, strict=True):
                if write.removed and not has_rows and not target.allow_empty:
                    raise OutageError(
                        f"No plan returned a row for {target.name!r}, and publishing that would "
                        f"remove {write.removed:,}. That looks like an outage of the source, so "
                        "they were kept. If it is right, give tw.replace allow_empty=True."
                    )
            if self._fingerprints:
                self._fingerprints.record(tx, positions)
        for target, write, pile in zip(self._targets, writes, piles, strict=True):
            so_far = self.written[target.name]
            self.written[target.name] = Write(
                write.version,
                so_far.added + write.added,
                so_far.changed + write.changed,
                so_far.removed + write.removed,
            )
            if write:
                self._tally.outcome.wrote[target.name] = write.version
            last = positions[-1]
            self._tally.event(last, self._label(last), target.name, "swap", pile.count)

    def _write(
        self, tx: Transaction, target: TableTarget, rows: object, positions: list[int]
    ) -> Write:
        declared = target.declaration
        if rows == [] and not (tx.find(target.name) or (declared and declared.columns)):
            # Without a row, nothing says what the new table's columns are.
            return Write(0, 0, 0, 0)
        table = self._store.table(declared or target.name)
        if target.mode == "replace":
            return table.replace(rows, scope=self._scopes.of(target, positions))
        return table.upsert(rows) if target.mode == "upsert" else table.insert(rows)

    def _read_shapes(self) -> None:
        """The columns that the tables will have. A declaration takes effect with the commit."""
        shapes = []
        with self._store.database.read(before_write=True) as snap:
            for target, folder in zip(self._targets, self._folders, strict=True):
                table = snap.find(target.name)
                shapes.append(
                    _shape(target, table, folder / "run" if self._site.shares_disk else None)
                )
                version = table.head.version if table else 0
                self.written.setdefault(target.name, Write(version, 0, 0, 0))
        self.shapes = tuple(shapes)

    def _new_piles(self) -> list[Pile]:
        return [
            Pile(target.name, folder / "run")
            for target, folder in zip(self._targets, self._folders, strict=True)
        ]

    def _saw_rows(self, counts: Sequence[int]) -> None:
        self._has_rows = [seen or bool(n) for seen, n in zip(self._has_rows, counts, strict=True)]

    def _label(self, position: int) -> str:
        return plan_label(self._scopes.plans[position])

    def _report_unwritten(self) -> None:
        for target in self._targets:
            self._tally.outcome.wrote.setdefault(target.name, None)

    def _clear(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder / "run", ignore_errors=True)
            if not self._writes.resume:
                shutil.rmtree(folder / "kept", ignore_errors=True)
            for emptied in (folder / "kept", folder):
                with contextlib.suppress(OSError):
                    emptied.rmdir()


class PlanByPlan(Publisher):
    """`commit="plan"`. A plan that would only remove rows waits until another has returned some."""

    def begin(self, plans: list[Arguments]) -> list[int]:
        positions = super().begin(plans)
        self._scopes.require_distinct("commit='plan'", self.shapes)
        self._keys = self._scopes.keys("commit='plan'")
        self._doubted: list[tuple[int, list[Pile]]] = []
        with self._store.database.read(before_write=True) as snap:
            done = snap.tokens(f"{self._job.token}/")
        pending = [position for position in positions if self._token(position) not in done]
        if len(pending) < len(positions):
            self._saw_rows([1] * len(self._targets))
            notice = f"{len(positions) - len(pending):,} plans of this slot were already published."
            self._tally.log(self._site.notice(notice))
        return pending

    def finish(self) -> None:
        self._commit_doubted()
        super().finish()

    def take(self, result: Result, label: str) -> None:
        self._piles, had_rows = self._new_piles(), self._has_rows
        super().take(result, label)
        if self._has_rows != had_rows:
            with contextlib.suppress(OutageError):
                self._commit_doubted()

    def _staged_plan(self, position: int) -> None:
        try:
            self._commit_plan(position, self._piles)
        except OutageError:
            for pile in self._piles:
                pile.flush()
            self._doubted.append((position, self._piles))

    def _commit_doubted(self) -> None:
        while self._doubted:
            self._commit_plan(*self._doubted[-1])
            self._doubted.pop()

    def _commit_plan(self, position: int, piles: list[Pile]) -> None:
        self._commit([position], piles, self._token(position))
        for pile in piles:
            pile.discard()
        if any(not shape.columns for shape in self.shapes):
            self._read_shapes()

    def _token(self, position: int) -> str:
        return f"{self._job.token}/plan/{self._keys[position]}"


def _shape(target: TableTarget, table: StoredTable | None, spill: Path | None) -> Shape:
    declared = target.declaration or Table(target.name)
    columns, options = declared.columns or {}, declared.options()
    if table is not None:
        require_plain(table)
        columns, options = grown(table, declared), table.options | options
    if target.mode == "upsert" and not (table.key if table else declared.key):
        raise PipelineError(
            f"tw.upsert needs a key. Give it tw.Table({target.name!r}, key=[...]) for the name."
        )
    extra = options.get("extra", "error") if columns else "add"
    return Shape(target.name, columns, extra, bool(options.get("corrections")), spill)
