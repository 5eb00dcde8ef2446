"""One commit for the run, whose rows are held over for a retry if the store cannot take them."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from tablewright.declarations.plans import Arguments
from tablewright.errors import QueryError, StoreError
from tablewright.pipelines.digests import UnhashableError, digest
from tablewright.pipelines.publish.publisher import Publisher
from tablewright.pipelines.publish.saved_rows import keep, read_kept


class Holdover(Publisher):
    """A locked file or a lost connection at the very end does not cost the slot its plans."""

    def recover(self) -> bool:
        if published := super().recover():
            self._drop()
        return published

    def begin(self, plans: list[Arguments]) -> list[int]:
        positions = super().begin(plans)
        found = [kept for path in self._paths if (kept := read_kept(path))]
        usable = len(found) == len(self.shapes) and all(
            kept.facts["run"] == self._identity()
            and kept.age <= self._writes.max_age
            and kept.fits(shape)
            for kept, shape in zip(found, self.shapes, strict=True)
        )
        if not usable or self._job.restart:
            self._drop()
            return positions
        for pile, kept in zip(self._piles, found, strict=True):
            pile.add(kept.piece, "")
        self._staged, self._has_rows = found[0].facts["positions"], found[0].facts["has_rows"]
        self._tally.log(self._site.notice("Publishing the rows that the last attempt staged."))
        return []

    def finish(self) -> None:
        try:
            super().finish()
        except StoreError as error:
            if isinstance(error, QueryError) or (run := self._identity()) is None:
                raise
            for pile, path in zip(self._piles, self._paths, strict=True):
                if not path.exists():
                    keep(pile, path, run=run, positions=self._staged, has_rows=self._has_rows)
            advice = "The staged rows were kept: `tablewright retry` publishes them."
            raise type(error)(f"{error} {advice}") from None
        self._drop()

    @property
    def _paths(self) -> list[Path]:
        return [folder / "held.parquet" for folder in self._folders]

    def _identity(self) -> str | None:
        with suppress(UnhashableError):
            return digest([self._job.token, self._scopes.plans, dict(self._job.pipeline.work.args)])
        return None

    def _drop(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)
