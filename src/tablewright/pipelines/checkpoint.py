"""`resume=True`: staging that outlives a run, with one file for each plan and table."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path

import pyarrow as pa

from tablewright.declarations.plans import Arguments
from tablewright.declarations.types import widens
from tablewright.engines.types import arrow_schema
from tablewright.errors import DataError, PipelineError
from tablewright.pipelines.calls import Result, Task, supervised
from tablewright.pipelines.context import Context
from tablewright.pipelines.digests import digest
from tablewright.pipelines.pieces import Piece, Shape, new_file, read_about, write_file
from tablewright.pipelines.publishing import Publisher

_RESTART = "The staged plans were kept. If they are wrong, run again with --restart."


class Checkpoint(Publisher):
    def recover(self) -> bool:
        """First drop what an earlier run committed and did not live to remove."""
        for folder in self._kept:
            intent = folder / "committing.json"
            if intent.exists():
                token, keys = json.loads(intent.read_bytes())
                for key in keys if self.committed(token) else ():
                    (folder / f"{key}.parquet").unlink(missing_ok=True)
                intent.unlink()
        return super().recover()

    def begin(self, plans: list[Arguments]) -> list[int]:
        positions = super().begin(plans)
        self._keys = self._scopes.keys("resume=True")
        if self._writes.unit:
            self._scopes.require_argument(self._writes.unit, "unit")
        self._fresh = self._select_fresh()
        self._skipped_units: set[str] = set()
        self._staged = [
            position
            for position in (() if self._job.restart else positions)
            if position not in self._fresh and self._is_staged(position)
        ]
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
                _keep(draft, folder / "committing.json")
            super().finish()
        except DataError as error:
            raise type(error)(f"{error} {_RESTART}", rows=error.rows) from None
        for folder in self._kept:
            for name in [*(f"{key}.parquet" for key in keys), "committing.json"]:
                (folder / name).unlink(missing_ok=True)

    @property
    def _kept(self) -> list[Path]:
        return [folder / "kept" for folder in self._folders]

    def _stage(self, position: int, pieces: list[list[Piece]], label: str) -> None:
        for pile, own, folder in zip(self._new_piles(), pieces, self._kept, strict=True):
            for piece in own:
                pile.add(piece, label)
            about = {
                "columns": pile.columns,
                "untyped": sorted(pile.untyped),
                "slot": self._job.slot.timestamp(),
            }
            tables = pile.tables() if pile.count else ()
            draft = write_file(new_file(folder), tables, arrow_schema(pile.columns), about)
            _keep(draft, folder / f"{self._keys[position]}.parquet")
            pile.discard()

    def _pile_up(self) -> None:
        for position in self._staged:
            label = self._label(position)
            for pile, folder in zip(self._piles, self._kept, strict=True):
                try:
                    pile.add(self._read(folder, position)[0], label)
                except FileNotFoundError:
                    raise PipelineError(
                        "Staged rows were removed during the run, as a purge does. Nothing was "
                        "published; run the pipeline again."
                    ) from None
                except DataError as error:
                    raise type(error)(f"Plan {label}: {error}") from None
        self._saw_rows([pile.count for pile in self._piles])

    def _read(self, folder: Path, position: int) -> tuple[Piece, float]:
        """A plan's staged rows and their age, by the clock or by slots, whichever is more."""
        path = folder / f"{self._keys[position]}.parquet"
        about, rows = read_about(path)
        age = max(time.time() - path.stat().st_mtime, self._job.slot.timestamp() - about["slot"])
        return Piece(about["columns"], rows, path, frozenset(about["untyped"])), age

    def _is_staged(self, position: int) -> bool:
        try:
            found = [self._read(folder, position) for folder in self._kept]
        except (OSError, pa.ArrowException):
            return False
        return all(
            age <= self._writes.max_age and _still_fits(piece, shape)
            for (piece, age), shape in zip(found, self.shapes, strict=True)
        )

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


def _still_fits(piece: Piece, shape: Shape) -> bool:
    """Whether rows staged under an earlier declaration have the columns of the present one."""
    known = {name: piece.columns.get(name) for name in shape.columns}
    return not piece.rows or all(
        found is not None and (name in piece.untyped or widens(found, shape.columns[name]))
        for name, found in known.items()
    )


def _keep(draft: Path, path: Path) -> None:
    """Give a file its name only once its bytes would survive a power cut."""
    with open(draft, "rb+") as file:
        os.fsync(file.fileno())
    os.replace(draft, path)
