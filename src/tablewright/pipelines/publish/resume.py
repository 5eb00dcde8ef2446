"""`resume=True`: saves each plan's rows, so that a later run need not run the plan again."""

import json
from pathlib import Path

from tablewright.api.runs import has_versions
from tablewright.declarations.plans import Arguments
from tablewright.engines.heads import versions_from_json
from tablewright.errors import DataError, PipelineError
from tablewright.pipelines.calls.context import Context
from tablewright.pipelines.calls.returned_rows import ReturnedRows, TableSpec
from tablewright.pipelines.calls.tasks import RunningTask, TaskResult
from tablewright.pipelines.digests import digest
from tablewright.pipelines.publish.publisher import OutageError, Publisher
from tablewright.pipelines.publish.saved_rows import SavedRows, load_rows, rename_durably, save_rows
from tablewright.pipelines.publish.staging import staging_removed

_INTENT = "committing.json"
_RESTART = "The staged plans were kept. If they are wrong, run again with --restart."


class ResumePublisher(Publisher):
    def recover(self) -> bool:
        # A run that crashed just after its commit left files that must not be published again.
        for folder in self._saved_folders:
            if (folder / _INTENT).exists():
                token, keys = json.loads((folder / _INTENT).read_bytes())
                self._delete_saved(keys if self.committed(token) else [])
        return super().recover()

    def begin(self, plans: list[Arguments]) -> list[int]:
        positions = super().begin(plans)
        self._keys = self._scopes.keys("resume=True")
        if self._writes.unit:
            self._scopes.require_argument(self._writes.unit, "unit")
        self._fresh = self._select_fresh()
        state = RunningTask(self._runtime, self._runtime.task()).state
        self._cursor = digest(state) if state else None
        self._skipped_units: set[str] = set()
        if not self._job.restart:
            self._staged_plans = self._reusable([p for p in positions if p not in self._fresh])
        for folder in self._saved_folders:
            wanted = {self._path(folder, position) for position in self._staged_plans}
            for path in set(folder.glob("*")) - wanted:
                path.unlink()
        if self._staged_plans:
            resumed = len(self._staged_plans)
            self._log(f"Resuming: {resumed:,} of {len(plans):,} plans are already staged.")
        return sorted(set(positions).difference(self._staged_plans))

    def add_result(self, result: TaskResult, label: str) -> None:
        super().add_result(result, label)
        if result.state == "skipped" and self._writes.unit:
            self._skipped_units.add(self._unit(result.position))

    def finish(self) -> None:
        staged = sorted(self._staged_plans)
        self._staged_plans = [p for p in staged if not self._unit_was_skipped(p)]
        self._runtime.pending_state.discard(set(staged).difference(self._staged_plans))
        if waiting := len(staged) - len(self._staged_plans):
            self._log(f"{waiting:,} plans wait in staging, as a plan of their unit was skipped.")
        if len(self._staged_plans) < len(self._keys):
            self._scopes.require_distinct("Publishing only some plans", self.specs)
        keys = [self._keys[position] for position in self._staged_plans]
        try:
            self._stage_saved()
            for folder in self._saved_folders if keys else ():
                draft = folder / "committing.draft"
                draft.write_text(json.dumps([self._job.token, keys]), encoding="utf-8")
                rename_durably(draft, folder / _INTENT)
            super().finish()
        except OutageError:
            self._delete_saved(keys)
            raise
        except DataError as error:
            raise type(error)(f"{error} {_RESTART}", rows=error.rows) from None
        self._delete_saved(keys)

    def _delete_saved(self, keys: list[str]) -> None:
        for folder in self._saved_folders:
            for key in keys:
                (folder / f"{key}.parquet").unlink(missing_ok=True)
        for folder in self._saved_folders:
            (folder / _INTENT).unlink(missing_ok=True)

    @property
    def _saved_folders(self) -> list[Path]:
        return [folder / "kept" for folder in self._folders]

    def _stage(self, position: int, rows: list[list[ReturnedRows]], label: str) -> None:
        staging = [each[None] for each in self._new_staging()]
        for staged, returned, folder in zip(staging, rows, self._saved_folders, strict=True):
            for part in returned:
                staged.add(part, label)
            path, slot = self._path(folder, position), self._job.slot.timestamp()
            state = self._runtime.pending_state.changes([position])
            inputs = dict(self._job.tables.values())
            save_rows(staged, path, slot=slot, inputs=inputs, cursor=self._cursor, state=state)
            staged.delete_files()

    def _stage_saved(self) -> None:
        for position in self._staged_plans:
            label = self._label(position)
            for target, staged, folder in zip(
                self._targets, self._staging, self._saved_folders, strict=True
            ):
                if (saved := load_rows(self._path(folder, position))) is None:
                    raise staging_removed()
                try:
                    staged.add(self._scopes.as_of(target, position), saved.rows, label)
                    state = saved.metadata.get("state", [])
                    self._runtime.pending_state.add(position, state, label, alone=False)
                except DataError as error:
                    raise type(error)(f"Plan {label}: {error}") from None
        self._mark_nonempty([staged.count for staged in self._staging])

    def _path(self, folder: Path, position: int) -> Path:
        return folder / f"{self._keys[position]}.parquet"

    def _reusable(self, positions: list[int]) -> list[int]:
        rows: dict[int, int] = {}
        for position in positions:
            found = [load_rows(self._path(folder, position)) for folder in self._saved_folders]
            if all(map(self._is_usable, found, self.specs)):
                rows[position] = sum(saved.rows.num_rows for saved in found if saved)
        # If every saved plan is empty, the source was probably down, so run them all again.
        return list(rows) if any(rows.values()) else []

    def _is_usable(self, saved: SavedRows | None, spec: TableSpec) -> bool:
        # Rows that were pulled from another cursor may leave a gap.
        if saved is None or saved.metadata.get("cursor") != self._cursor:
            return False
        age = max(saved.age, self._job.slot.timestamp() - saved.metadata["slot"])
        if age > self._writes.max_age or not saved.fits(spec):
            return False
        # Rows made from a version that a restore undid must not be published.
        inputs = versions_from_json(saved.metadata.get("inputs", {}))
        return inputs == dict(self._job.tables.values()) or has_versions(self._store, inputs)

    def _select_fresh(self) -> set[int]:
        fresh = self._writes.fresh

        def select(ctx: Context) -> list[int]:
            chosen = []
            for position, plan in enumerate(self._scopes.plans):
                ctx.index = position
                if fresh and self._runtime.call(fresh, ctx, plan):
                    chosen.append(position)
            return chosen

        result = RunningTask(self._runtime, self._runtime.task()).run(select)
        self._runtime.pending_state.shared += result.state_changes
        self._outcome.add_output(result)
        if result.state != "done":
            cause = result.failure.exception if result.failure else None
            raise PipelineError(f"The function given as fresh= raised {cause!r}.") from cause
        return set(result.values)

    def _unit_was_skipped(self, position: int) -> bool:
        blocked = self._skipped_units and self._unit(position) in self._skipped_units
        return bool(blocked) and position not in self._fresh

    def _unit(self, position: int) -> str:
        return digest(self._scopes.arguments(position)[self._writes.unit or ""])
