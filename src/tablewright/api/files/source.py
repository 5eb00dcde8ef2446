"""Loads the new and changed files of a table's source, in one commit."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from tablewright.api.files.arrival import finished_hash, has_changed, let_settle
from tablewright.api.files.memory import FileRecord, scope_key, stored_rows
from tablewright.api.files.names import THE_FILE
from tablewright.api.files.notices import notices_of
from tablewright.api.files.reading import FileReader
from tablewright.api.files.survey import Delivery, Survey, digest
from tablewright.api.files.writing import FileWriter, Refusal
from tablewright.declarations.file_pattern import FILE
from tablewright.declarations.names import fold
from tablewright.declarations.table import Table
from tablewright.declarations.wording import counted
from tablewright.errors import Conflict, DataError, NotFoundError, RefreshError
from tablewright.kinds.registry import kind_of
from tablewright.refresh.report import Notice, SinkWrite, StageRefresh
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write

if TYPE_CHECKING:
    from tablewright.api.store import Store

_PURGED = f"{THE_FILE} has rows that were purged, so it is not read. Take them out of it."


def load(store: Store, declaration: Table, *, full: bool) -> StageRefresh:
    """Bring the table up to date. With `full`, unchanged files are read too."""
    handle = store.table(declaration)
    with store.database.read(before_write=True) as snap:
        if table := snap.find(declaration.name):
            kind_of(table).require_writable()
    survey = Survey(store, declaration, before_write=True)
    # With a key, a file that repeats a row of the table is set aside.
    if table and not table.key and not survey.has_loaded and survey.source.pattern.has_star:
        loose = handle.count(f"{FILE} is null" if FILE in table.layout.by_name else None)
        if loose:
            raise DataError(
                f"{table.name} has {counted(loose, 'row')} with no value in the column {FILE}, "
                "which the files could double. Delete them, give them one, or declare a key."
            )
    return _FolderLoad(store, survey, full).run()


def notices(store: Store, declaration: Table) -> list[Notice] | None:
    """What is wrong with the source now, or None if its folder cannot be seen from here."""
    with suppress(RefreshError):
        if not (survey := Survey(store, declaration, before_write=False)).is_missing:
            return notices_of(survey, survey.report({}))
    return None


class _FolderLoad:
    def __init__(self, store: Store, survey: Survey, full: bool) -> None:
        self._store, self._survey, self._full = store, survey, full
        self._records: dict[str, FileRecord | None] = dict.fromkeys(survey.obsolete)
        self._refused: dict[Delivery, Refusal] = {}
        self._waiting: list[str] = []
        self._written: Sequence[Delivery] = ()
        self._writes: list[Write] = []
        self._is_load = False

    def run(self) -> StageRefresh:
        survey, changed = self._survey, self._to_read()
        with ExitStack() as stack:
            reader = FileReader(survey, stack)
            reader.read(changed)
            for each in changed:
                if has_changed(survey.folder / each.name, each.stamp):
                    self._waiting.append(each.name)
                    each.rows = None
                elif each in reader.errors:
                    self._refused[each] = Refusal(reader.errors[each], own=True)
            ready = [each for each in changed if each.rows]
            self._find_superseded(ready)
            files = [*self._removals(ready), *ready]
            if files or self._records or self._refused:
                writer = FileWriter(self._store, survey, reader.columns, self._refused)
                self._records = writer.write(files, self._remember)
        return self._stage()

    def _to_read(self) -> list[Delivery]:
        survey = self._survey
        due = {each for each in survey.present.values() if self._full or survey.is_due(each)}
        others = [each for each in survey.present.values() if each not in due]
        changed = self._changed(due, again=self._full)
        if any(e.record.name and e.record.scope.keys() != e.scope.keys() for e in changed):
            # The scopes of an earlier pattern may hold rows of any file.
            changed += self._changed(others, again=True)
        elif changed or self._removals([]):
            # These were refused for other rows, which may be about to change.
            rules = survey.rules + survey.versions
            changed += self._changed([e for e in others if e.record.rules == rules], again=False)
        return sorted(changed, key=lambda each: each.name)

    def _changed(self, files: Collection[Delivery], *, again: bool) -> list[Delivery]:
        """Hash the files, and return those to read. With `again`, also if they are as loaded."""
        survey, found = self._survey, []
        let_settle(survey.folder / each.name for each in files)
        for each in files:
            if (hashed := self._hash(each)) is None:
                continue
            # A `*` is left out, so that a file is known again under another name.
            named = [each.scope[fold(name)] for name in survey.source.pattern.names]
            each.content, record = f"{hashed} {digest(hashed, named)}", each.record
            is_same = record.content.startswith(hashed)
            purged = survey.memory.purged & {each.content, is_same and record.content}
            is_loaded = (record.content, record.reading) == (each.content, survey.reading)
            if (is_loaded and (purged or not again)) or (purged and is_same and not record.name):
                kept = record._replace(stamp=each.stamp, reading=survey.reading, error="", rules="")
                self._records[each.key] = kept
                self._is_load |= _modified(record.stamp) != _modified(each.stamp)
            elif purged:
                self._refused[each] = Refusal(_PURGED, own=True)
            else:
                found.append(each)
        return found

    def _hash(self, file: Delivery) -> str | None:
        path, hashed, error = self._survey.folder / file.name, None, ""
        try:
            hashed = finished_hash(path)
        except OSError as cause:
            error = f"{THE_FILE} cannot be read: {cause.strerror}."
        if not (hashed or error) or has_changed(path, file.stamp):
            self._waiting.append(file.name)
            return None
        # With no rules it is tried at each refresh, since the cause may lie outside the file.
        record = file.record._replace(stamp=file.stamp, error=error, rules="")
        if error and record != file.record:
            self._records[file.key] = record
        return hashed

    def _find_superseded(self, files: list[Delivery]) -> None:
        """Give each file the records of its own former scope, and of those it has come in for."""
        gone = self._survey.gone
        by_scope = {frozenset(record.scope.items()): key for key, record in gone.items()}
        # A rename keeps the time, which another file with the same content would not have.
        by_content = {
            (record.content, _modified(record.stamp)): key for key, record in gone.items()
        }
        loaded = (each for each in self._survey.present.values() if each.record.name)
        taken = {frozenset(each.scope.items()) for each in loaded}
        for each in files:
            keys = [by_scope.get(frozenset(each.scope.items())), by_scope.get(frozenset())]
            keys.append(by_content.get((each.content, _modified(each.stamp))))
            # A single file is the whole table.
            keys += [] if each.scope else gone
            each.supersedes = {key: gone[key] for key in keys if key}
            former = each.record.scope
            if each.record.name and former != each.scope and frozenset(former.items()) not in taken:
                each.supersedes[each.key] = each.record

    def _removals(self, files: list[Delivery]) -> list[Delivery]:
        survey = self._survey
        # A file that waits, or that is not read because of a purge, may be one of them renamed.
        if survey.source.on_missing != "delete" or self._waiting:
            return []
        taken = {key for each in files for key in each.supersedes}
        errors = [each.record.error for each in survey.present.values() if not each.rows]
        if _PURGED in (*errors, *(refusal.error for refusal in self._refused.values())):
            taken |= {key for key, r in survey.gone.items() if r.content in survey.memory.purged}
        return [
            Delivery(record.name, key, "", record.scope, record)
            for key, record in sorted(survey.gone.items())
            if key not in taken and record.scope.keys() == survey.types.keys()
        ]

    def _remember(
        self, tx: Transaction, written: Sequence[Delivery], writes: list[Write]
    ) -> dict[str, FileRecord | None]:
        """Save and return the records that change."""
        survey, name = self._survey, self._survey.declaration.name
        # A large Parquet file is not read until now.
        late = (each for each in written if each.rows and isinstance(each.rows.data, tuple))
        if not survey.memory.is_current(tx) or any(
            has_changed(survey.folder / each.name, each.stamp) for each in late
        ):
            raise Conflict(f"The files of {name} keep changing, or another refresh loads them.")
        rules, versions = survey.rules_in(tx), survey.versions_in(tx)
        records = dict(self._records)
        for each, (error, own) in self._refused.items():
            rests_on = rules if own else rules + versions
            records[each.key] = each.record._replace(stamp=each.stamp, error=error, rules=rests_on)
        counts = None
        if any(write.barred for write in writes):
            counts = stored_rows(tx.table(name), [each.scope for each in written])
        for each in written:
            record = FileRecord(each.stamp, each.content, survey.reading, each.name, each.scope)
            if counts is not None and not counts[scope_key(each.scope)]:
                record = record.without_name()
            records |= dict.fromkeys(each.supersedes)
            records[each.key] = record if each.rows else None
        if records:
            survey.memory.save(tx, records)
        self._written, self._writes = written, writes
        return records

    def _stage(self) -> StageRefresh:
        survey, writes = self._survey, self._writes
        records = (survey.memory.records | self._records).values()
        report = replace(
            survey.report(self._records),
            loaded=[r.name for each in self._written if (r := self._records[each.key]) and r.name],
            removed=[each.name for each in self._written if not each.rows],
            waiting=sorted(self._waiting),
        )
        stage = StageRefresh(
            survey.declaration.name,
            transform=survey.source.path,
            files=report,
            notices=notices_of(survey, report),
            barred=sum(write.barred for write in writes),
            is_load=self._is_load or any(each.rows for each in self._written),
            is_settled=not (self._waiting or any(r and r.error and not r.rules for r in records)),
        )
        if writes:
            rows_in = sum(write.added + write.changed for write in writes)
            rows_out = sum(write.removed + write.changed for write in writes)
            version = max(write.version for write in writes)
            stage.strategy = "full" if self._full else "incremental"
            stage.write = SinkWrite(
                "merge" if any(writes) else "skipped", version, rows_in, rows_out
            )
        elif not survey.has_loaded:
            # What reads the table must not take it for empty.
            if survey.is_missing:
                place = survey.source.path if survey.source.pattern.single else survey.folder
                stage.error = NotFoundError(f"{place} does not exist.")
            elif report.set_aside:
                stage.error = DataError(f"No file has loaded yet. {stage.notices[0].detail}")
            elif not report.waiting:
                stage.reason = "no file matches"
        return stage


def _modified(stamp: str) -> str:
    return stamp and stamp.split()[1]
