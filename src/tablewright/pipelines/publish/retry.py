"""The default publisher: one commit, whose rows are saved for a retry if the store is down."""

from pathlib import Path

from tablewright.declarations.plans import Arguments
from tablewright.errors import QueryError, StoreError
from tablewright.pipelines.digests import UnhashableError, digest
from tablewright.pipelines.publish.publisher import Publisher
from tablewright.pipelines.publish.saved_rows import load_rows, save_rows


class RetryPublisher(Publisher):
    """Saves the staged rows if the commit meets a locked file or a lost connection."""

    def recover(self) -> bool:
        if published := super().recover():
            self._delete_saved()
        return published

    def begin(self, plans: list[Arguments]) -> list[int]:
        positions = super().begin(plans)
        found = [saved for path in self._paths if (saved := load_rows(path))]
        usable = len(found) == len(self.specs) and all(
            saved.metadata["run"] == self._run_key()
            and saved.age <= self._writes.max_age
            and saved.fits(spec)
            for saved, spec in zip(found, self.specs, strict=True)
        )
        if not usable or self._job.restart:
            self._delete_saved()
            return positions
        for target, staged, saved in zip(self._targets, self._staging, found, strict=True):
            staged.add(self._scopes.as_of(target, 0), saved.rows, "")
        metadata = found[0].metadata
        self._staged_plans, self._has_rows = metadata["positions"], metadata["has_rows"]
        self._log("Publishing the rows that the last attempt staged.")
        return []

    def finish(self) -> None:
        try:
            super().finish()
        except StoreError as error:
            if isinstance(error, QueryError) or (run := self._run_key()) is None:
                raise
            metadata = {"run": run, "positions": self._staged_plans, "has_rows": self._has_rows}
            for target, staged, path in zip(self._targets, self._staging, self._paths, strict=True):
                if not path.exists():
                    save_rows(staged[self._scopes.as_of(target, 0)], path, **metadata)
            advice = "The staged rows were kept: `tablewright retry` publishes them."
            raise type(error)(f"{error} {advice}") from None
        self._delete_saved()

    @property
    def _paths(self) -> list[Path]:
        return [folder / "held.parquet" for folder in self._folders]

    def _run_key(self) -> str | None:
        """Identify the run. None if its rows cannot be saved, as those of several vintages."""
        if any(len(set(dates)) > 1 for dates in self._scopes.dates.values()):
            return None
        # A store that comes back from a backup has an older cursor, which these rows would pass.
        if self._runtime.pending_state.changes():
            return None
        try:
            return digest([self._job.token, self._scopes.plans, dict(self._job.pipeline.work.args)])
        except UnhashableError:
            return None

    def _delete_saved(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)
