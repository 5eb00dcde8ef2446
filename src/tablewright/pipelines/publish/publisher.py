"""Publishes plans' rows to tables: all in one commit, or each plan in its own."""

import contextlib
import shutil
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Self

from tablewright.api.runs import committed_tokens, run_transaction, staging_folders, write_target
from tablewright.declarations.plans import Arguments
from tablewright.declarations.publishing import TableTarget
from tablewright.declarations.table import Table
from tablewright.declarations.wording import left_out
from tablewright.engines.rows import Rows
from tablewright.errors import DataError, PipelineError
from tablewright.pipelines.calls.job import Action, Outcome, plan_label
from tablewright.pipelines.calls.returned_rows import ReturnedRows, TableSpec
from tablewright.pipelines.calls.runtime import JobRuntime
from tablewright.pipelines.calls.tasks import TaskResult
from tablewright.pipelines.digests import digest
from tablewright.pipelines.publish.scopes import Scopes, check_plan
from tablewright.pipelines.publish.staging import Staging
from tablewright.pipelines.publish.unchanged import Fingerprints
from tablewright.storage.writes import Write


class OutageError(DataError):
    """No plan returned a row, and publishing that would remove some."""

    @classmethod
    def of(cls, what: str, removed: int) -> Self:
        return cls(
            f"No plan returned a row for {what}, and publishing that would remove {removed:,}. "
            "That looks like an outage of the source, so they were kept. If it is right, give "
            "tw.replace allow_empty=True."
        )


class Publisher:
    """Stages each plan's rows as it ends, and commits them together.

    The steps are `recover`, `begin`, `add_result` for each plan, and `finish`.
    """

    def __init__(self, runtime: JobRuntime, outcome: Outcome) -> None:
        self._runtime, self._job, self._outcome = runtime, runtime.job, outcome
        self._writes = runtime.job.pipeline.work.writes
        self._targets = self._writes.tables
        self._store = runtime.job.store()
        folders = staging_folders(self._store, [target.name for target in self._targets])
        self._folders = [folder / digest(self._job.pipeline.name) for folder in folders]
        self._staging = self._new_staging()
        self._staged_plans: list[int] = []
        self._has_rows = [False] * len(self._targets)
        self._fingerprints: Fingerprints | None = None
        self.specs: tuple[TableSpec, ...] = ()
        self.written: dict[str, Write] = {}

    def __enter__(self) -> Self:
        self._remove_staging()
        self._read_specs()
        return self

    def __exit__(self, *exception: object) -> None:
        self._remove_staging()

    def committed(self, token: str) -> bool:
        return self._store.committed(token) is not None

    def recover(self) -> bool:
        """Return whether an earlier run committed this slot and then crashed."""
        if not self.committed(self._job.token):
            return False
        self._log("This slot's rows were already published.")
        self._record_tables()
        return True

    def begin(self, plans: list[Arguments]) -> list[int]:
        """Check the plans against the tables, and return the positions of those to run."""
        work = self._job.pipeline.work
        self._scopes = Scopes(plans, self._job, self._tables)
        if work.skip_unchanged:
            self._scopes.require_distinct("skip_unchanged=True", self.specs)
            self._fingerprints = Fingerprints(self._store, self._job.pipeline.name, self._scopes)
        return list(range(len(plans)))

    def last_fingerprint(self, position: int) -> str | None:
        return self._fingerprints.last_fingerprint(position) if self._fingerprints else None

    def add_result(self, result: TaskResult, label: str) -> None:
        position = result.position
        if result.state == "skipped":
            self._scopes.require_distinct("tw.Skip", self.specs)
        elif result.state == "unchanged":
            assert self._fingerprints is not None
            self._mark_nonempty(self._fingerprints.had_rows(position))
        else:
            for target, returned in zip(self._targets, result.rows, strict=True):
                check_plan(target, returned, self._scopes.arguments(position))
            counts = [sum(rows.num_rows for rows in returned) for returned in result.rows]
            if self._fingerprints:
                self._fingerprints.set_pending(position, result.fingerprint, counts)
            self._mark_nonempty(counts)
            self._stage(position, result.rows, label)
            for target, count in zip(self._targets, counts, strict=True):
                action: Action = "clear" if target.mode == "replace" and not count else "write"
                self._outcome.add_event(position, label, target.name, action, count)
            self._plan_staged(position)

    def finish(self) -> None:
        if self._staged_plans:
            try:
                self._commit(sorted(self._staged_plans), self._staging, self._job.token)
            except Exception:
                last = max(self._staged_plans)
                for target in self._targets:
                    self._outcome.add_event(last, self._label(last), target.name, "fail")
                raise
        self._record_tables()

    def _stage(self, position: int, rows: list[list[ReturnedRows]], label: str) -> None:
        for target, staged, returned in zip(self._targets, self._staging, rows, strict=True):
            for part in returned:
                staged.add(self._scopes.as_of(target, position), part, label)

    def _plan_staged(self, position: int) -> None:
        self._staged_plans.append(position)

    def _commit(self, positions: list[int], staging: list[Staging], token: str) -> None:
        rows = [{as_of: part.rows() for as_of, part in s.items() if part.count} for s in staging]
        name, pending = self._job.pipeline.name, self._runtime.pending_state
        # The run's own commit takes all changes of the state, and a plan's only that plan's.
        is_last = token == self._job.token

        def publish() -> list[Write]:
            if self._fingerprints:
                self._fingerprints.forget_overwritten()
            writes = [
                self._write(target, new, positions)
                for target, new in zip(self._targets, rows, strict=True)
            ]
            for target, write, has_rows in zip(self._targets, writes, self._has_rows, strict=True):
                if write.removed and not has_rows and not target.allow_empty:
                    raise OutageError.of(repr(target.name), write.removed)
            if self._fingerprints:
                self._fingerprints.record(positions)
            self._runtime.save_state(pending.changes(None if is_last else positions))
            return writes

        writes = run_transaction(
            self._store,
            publish,
            [new for by_date in rows for new in by_date.values()],
            message=f"{name} for {self._job.slot:%Y-%m-%d %H:%M}",
            run=self._job.run_id,
            token=token,
        )
        if is_last:
            pending.discard()
        for target, write, staged in zip(self._targets, writes, staging, strict=True):
            self.written[target.name] = _total([self.written[target.name], write])
            if write.barred:
                self._log(f"{target.name}: {left_out(write.barred)}.")
            self._outcome.wrote[target.name] = write.version
            last = positions[-1]
            self._outcome.add_event(last, self._label(last), target.name, "swap", staged.count)

    def _write(
        self, target: TableTarget, rows: Mapping[date | None, Rows], positions: list[int]
    ) -> Write:
        declared = target.declaration
        if not (rows or self._store.table(target.name).exists or (declared and declared.columns)):
            # A new table's columns cannot be inferred without a row.
            return Write(0, 0, 0, 0)
        table, writes = self._store.table(declared or target.name), []
        for as_of, plans in self._scopes.by_date(target, positions).items():
            new: object = rows.get(as_of, [])
            if target.mode != "replace":
                writes.append(getattr(table, target.mode)(new, as_of=as_of))
                continue
            writes.append(table.replace(new, self._scopes.for_replace(target, plans), as_of=as_of))
            if as_of and writes[-1].removed and not (new or target.scope or target.allow_empty):
                raise OutageError.of(f"{target.name!r} as of {as_of}", writes[-1].removed)
        return _total(writes)

    def _read_specs(self) -> None:
        """Read the columns that the tables will have once the commit applies their declarations."""
        specs = []
        declared = (target.declaration or Table(target.name) for target in self._targets)
        self._tables = [write_target(self._store, table) for table in declared]
        for target, table, folder in zip(self._targets, self._tables, self._folders, strict=True):
            if target.mode == "upsert" and not table.has_key:
                raise PipelineError(
                    f"tw.upsert needs a key. Give it tw.Table({target.name!r}, key=[...]) for the "
                    "name."
                )
            spill = folder / "run" if self._runtime.shares_disk else None
            specs.append(TableSpec(**table.rules, scope=target.scope, spill_folder=spill))
            self.written.setdefault(target.name, Write(table.version, 0, 0, 0))
        self.specs = tuple(specs)

    def _new_staging(self) -> list[Staging]:
        return [
            Staging(target.name, folder / "run")
            for target, folder in zip(self._targets, self._folders, strict=True)
        ]

    def _mark_nonempty(self, counts: Sequence[int]) -> None:
        self._has_rows = [seen or bool(n) for seen, n in zip(self._has_rows, counts, strict=True)]

    def _log(self, message: str) -> None:
        self._outcome.log(self._runtime.log_records(message))

    def _label(self, position: int) -> str:
        return plan_label(self._scopes.plans[position])

    def _record_tables(self) -> None:
        for target in self._targets:
            self._outcome.wrote.setdefault(target.name, None)

    def _remove_staging(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder / "run", ignore_errors=True)
            if not self._writes.resume:
                shutil.rmtree(folder / "kept", ignore_errors=True)
            for emptied in (folder / "kept", folder):
                with contextlib.suppress(OSError):
                    emptied.rmdir()


class PerPlanPublisher(Publisher):
    """`commit="plan"`. A plan that would only remove rows waits until another returns some."""

    def begin(self, plans: list[Arguments]) -> list[int]:
        positions = super().begin(plans)
        self._scopes.require_distinct("commit='plan'", self.specs)
        self._keys = self._scopes.keys("commit='plan'")
        self._deferred: list[tuple[int, list[Staging]]] = []
        done = committed_tokens(self._store, f"{self._job.token}/")
        pending = [position for position in positions if self._token(position) not in done]
        if len(pending) < len(positions):
            self._mark_nonempty([1] * len(self._targets))
            published = len(positions) - len(pending)
            self._log(f"{published:,} plans of this slot were already published.")
        return pending

    def finish(self) -> None:
        self._commit_deferred()
        super().finish()

    def add_result(self, result: TaskResult, label: str) -> None:
        self._staging, had_rows = self._new_staging(), self._has_rows
        super().add_result(result, label)
        if self._has_rows != had_rows:
            with contextlib.suppress(OutageError):
                self._commit_deferred()

    def _plan_staged(self, position: int) -> None:
        try:
            self._commit_plan(position, self._staging)
        except OutageError:
            for staged in self._staging:
                staged.flush()
            self._deferred.append((position, self._staging))

    def _commit_deferred(self) -> None:
        while self._deferred:
            self._commit_plan(*self._deferred[-1])
            self._deferred.pop()

    def _commit_plan(self, position: int, staging: list[Staging]) -> None:
        self._commit([position], staging, self._token(position))
        for staged in staging:
            staged.delete_files()
        if any(not spec.columns for spec in self.specs):
            self._read_specs()

    def _token(self, position: int) -> str:
        return f"{self._job.token}/plan/{self._keys[position]}"


def _total(writes: Sequence[Write]) -> Write:
    """Add up writes that followed each other."""
    counts = ((write.added, write.changed, write.removed, write.barred) for write in writes)
    return Write(max(write.version for write in writes), *map(sum, zip(*counts, strict=True)))
