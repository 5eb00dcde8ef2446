"""`resume=True`: staging that outlives a run, with one file for each plan and table."""

from __future__ import annotations

import json
from pathlib import Path

from tablewright.declarations.plans import Arguments
from tablewright.errors import DataError, PipelineError
from tablewright.pipelines.calls.calls import Result, Task, supervised
from tablewright.pipelines.calls.context import Context
from tablewright.pipelines.calls.returned_rows import Piece, Shape
from tablewright.pipelines.digests import digest
from tablewright.pipelines.publish.publisher import OutageError, Publisher
from tablewright.pipelines.publish.saved_rows import Kept, keep, read_kept, settle
from tablewright.pipelines.publish.staging import staging_removed

_INTENT = "committing.json"
_RESTART = "The staged plans were kept. If they are wrong, run again with --restart."


class Checkpoint(Publisher):
    def recover(self) -> bool:
        """First drop what an earlier run committed and did not live to remove."""
        for folder in self._kept:
            if (folder / _INTENT).exists():
                token, keys = json.loads((folder / _INTENT).read_bytes())
                self._drop(keys if self.committed(token) else [])
        return super().recover()

    def begin(self, plans: list[Arguments]) -> list[int]:
        positions = super().begin(plans)
        self._keys = self._scopes.keys("resume=True")
        if self._writes.unit:
            self._scopes.require_argument(self._writes.unit, "unit")
        self._fresh = self._select_fresh()
        self._skipped_units: set[str] = set()
        if not self._job.restart:
            self._staged = self._already_staged([p for p in positions if p not in self._fresh])
        wanted = {f"{self._keys[position]}.parquet" for position in self._staged}
        for folder in self._kept:
            for path in folder.glob("*"):
                if path.name not in wanted:
                    path.unlink()
        if self._staged:
            notice = f"Resuming: {len(self._staged):,} of {len(plans):,} plans are already staged."
            self._tally.log(self._site.notice(notice))
        return sorted(set(positions).difference(self._staged))

    def take(self, result: Result, label: str) -> None:
        super().take(result, label)
        if result.state == "skipped" and self._writes.unit:
            self._skipped_units.add(self._unit(result.position))

    def finish(self) -> None:
        staged = sorted(self._staged)
        self._staged = [position for position in staged if not self._waits(position)]
        if waiting := len(staged) - len(self._staged):
            notice = f"{waiting:,} plans wait in staging, as a plan of their unit was skipped."
            self._tally.log(self._site.notice(notice))
        if len(self._staged) < len(self._keys):
            self._scopes.require_distinct("Publishing only some plans", self.shapes)
        keys = [self._keys[position] for position in self._staged]
        try:
            self._pile_up()
            for folder in self._kept if keys else ():
                draft = folder / "committing.draft"
                draft.write_text(json.dumps([self._job.token, keys]), encoding="utf-8")
                settle(draft, folder / _INTENT)
            super().finish()
        except OutageError:
            self._drop(keys)
            raise
        except DataError as error:
            raise type(error)(f"{error} {_RESTART}", rows=error.rows) from None
        self._drop(keys)

    def _drop(self, keys: list[str]) -> None:
        for folder in self._kept:
            for key in keys:
                (folder / f"{key}.parquet").unlink(missing_ok=True)
        for folder in self._kept:
            (folder / _INTENT).unlink(missing_ok=True)

    @property
    def _kept(self) -> list[Path]:
        return [folder / "kept" for folder in self._folders]

    def _stage(self, position: int, pieces: list[list[Piece]], label: str) -> None:
        for pile, own, folder in zip(self._new_piles(), pieces, self._kept, strict=True):
            for piece in own:
                pile.add(piece, label)
            keep(pile, self._path(folder, position), slot=self._job.slot.timestamp())
            pile.discard()

    def _pile_up(self) -> None:
        for position in self._staged:
            label = self._label(position)
            for pile, folder in zip(self._piles, self._kept, strict=True):
                if (kept := read_kept(self._path(folder, position))) is None:
                    raise staging_removed()
                try:
                    pile.add(kept.piece, label)
                except DataError as error:
                    raise type(error)(f"Plan {label}: {error}") from None
        self._saw_rows([pile.count for pile in self._piles])

    def _path(self, folder: Path, position: int) -> Path:
        return folder / f"{self._keys[position]}.parquet"

    def _already_staged(self, positions: list[int]) -> list[int]:
        rows: dict[int, int] = {}
        for position in positions:
            found = [read_kept(self._path(folder, position)) for folder in self._kept]
            if all(map(self._is_usable, found, self.shapes)):
                rows[position] = sum(kept.piece.rows for kept in found if kept)
        # Nothing but empty plans is what an outage leaves, and no work worth keeping.
        return list(rows) if any(rows.values()) else []

    def _is_usable(self, kept: Kept | None, shape: Shape) -> bool:
        if kept is None:
            return False
        age = max(kept.age, self._job.slot.timestamp() - kept.facts["slot"])
        return age <= self._writes.max_age and kept.fits(shape)

    def _select_fresh(self) -> set[int]:
        fresh, chosen = self._writes.fresh, set()

        def work(ctx: Context, result: Result) -> None:
            for ctx.index, plan in enumerate(self._scopes.plans):
                if fresh and self._site.call(fresh, ctx, plan):
                    chosen.add(ctx.index)

        result = supervised(self._site, Task(0, {}), work)
        self._tally.note(result)
        if result.state != "done":
            cause = result.failure.exception if result.failure else None
            raise PipelineError(f"The function given as fresh= raised {cause!r}.") from cause
        return chosen

    def _waits(self, position: int) -> bool:
        blocked = self._skipped_units and self._unit(position) in self._skipped_units
        return bool(blocked) and position not in self._fresh

    def _unit(self, position: int) -> str:
        return digest(self._scopes.arguments(position)[self._writes.unit or ""])
