"""Compares a source's folder with what its table remembers. No file is opened."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tablewright import __version__
from tablewright.api.files.memory import FileMemory, FileRecord, Scope, scope_key, stored_rows
from tablewright.api.files.names import THE_FILE, scope_of
from tablewright.api.files.sink import sink_paths
from tablewright.declarations.conditions import from_json, other_table
from tablewright.declarations.file_pattern import AS_OF, FolderListing
from tablewright.declarations.files import file_format
from tablewright.declarations.folder import FileSource
from tablewright.declarations.names import fold, vintage_tables
from tablewright.declarations.table import Table
from tablewright.errors import DataError, DefinitionError, RefreshError
from tablewright.kinds.registry import kind_of
from tablewright.refresh.report import FileReport
from tablewright.storage.forgotten import unbarred_at
from tablewright.storage.reads import rows_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.vintages import has_vintages, vintage_moment

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.engines.rows import Rows


@dataclass(eq=False)
class Delivery:
    """A file that may have to be loaded or, without `rows` in the end, one whose rows are to go.

    `supersedes` has the records whose rows it takes the place of, by key.
    """

    name: str
    key: str
    stamp: str
    scope: Scope
    record: FileRecord
    content: str = ""
    rows: Rows | None = None
    supersedes: dict[str, FileRecord] = field(default_factory=dict)


class Survey:
    """The files that are `present` by name, and the records of those that are `gone` by key.

    `obsolete` has the keys of records that no longer say anything.
    """

    def __init__(self, store: Store, declaration: Table, *, before_write: bool) -> None:
        assert isinstance(declaration.source, FileSource)
        self.declaration, self.source = declaration, declaration.source
        self.root = store.root or Path.cwd()
        self.folder = self.root / self.source.pattern.base
        # The memory is read first, so that the listing is never the older of the two.
        with store.database.read(before_write=before_write) as snap:
            self.memory = FileMemory(snap, declaration.name)
            self._read_rules(snap)
            self.rules, self.versions = self.rules_in(snap), self.versions_in(snap)
            sinks = [] if self.source.pattern.single else sink_paths(snap, self.root)
        if declaration.sink:
            sinks.append(Path(os.path.realpath(self.root / declaration.sink.address())))
        self.is_missing, self.misnamed = False, dict[str, str]()
        files, self._others = self._listing(sinks)
        keys = {name: self.memory.key(name) for name in files}
        self.present = self._one_for_each_scope(self._with_scopes(files, keys))
        records = self.memory.records
        absent = {key: records[key] for key in records.keys() - keys.values()}
        self.gone = {key: record for key, record in absent.items() if record.name}
        if self.gone and self.source.on_missing != "ignore":
            with store.database.read() as snap:
                self.gone = _with_rows(snap.table(declaration.name), self.gone)
        # A folder that is not mounted may come back as it was.
        self.obsolete = absent.keys() - self.gone.keys() if files else set()

    def is_due(self, file: Delivery) -> bool:
        record = file.record
        if record.stamp != file.stamp:
            return True
        if record.error:
            return record.rules not in (self.rules, self.rules + self.versions)
        return record.reading != self.reading

    @property
    def has_loaded(self) -> bool:
        return any(record.content for record in self.memory.records.values())

    def rules_in(self, snap: Snapshot) -> str:
        """A hash of all that a file must fit."""
        table = snap.find(self.declaration.name)
        shape = (table.types, table.key) if table else self.declaration.key
        options = sorted(self.options.items())
        return digest(self.reading, shape, options, self.source.allow_empty, __version__)

    def versions_in(self, snap: Snapshot) -> str:
        """A hash of the versions of all that a write's success depends on."""
        if (table := snap.find(self.declaration.name)) is None:
            return digest()
        others = filter(None, map(other_table, from_json(self.options.get("checks"))))
        tables = [table, *kind_of(table).owned_tables(), *filter(None, map(snap.find, others))]
        return digest([each.head.version for each in tables])

    def report(self, saved: dict[str, FileRecord | None]) -> FileReport:
        """What is wrong with the folder, once these records are saved."""
        records = self.memory.records | saved
        errors = {
            name: record.error
            for name, file in self.present.items()
            if (record := records.get(file.key)) and record.error
        }
        gone = [record for key in self.gone if (record := records[key])]
        if self.source.on_missing == "delete":
            errors |= {record.name: record.error for record in gone if not record.stamp}
        return FileReport(
            set_aside={
                _shown(name): error.replace(THE_FILE, _shown(name))
                for name, error in sorted((errors | self.misnamed).items())
            },
            gone=[] if self.source.on_missing == "ignore" else sorted(r.name for r in gone),
            unmatched=sorted(map(_shown, filter(self._almost_matches, self._others))),
        )

    def _read_rules(self, snap: Snapshot) -> None:
        declaration, source = self.declaration, self.source
        table = snap.find(declaration.name)
        self.options = (table.options if table else {}) | declaration.options()
        self.columns = table.types if table else declaration.columns or {}
        stored = {fold(name): type_name for name, type_name in self.columns.items()}
        self.types = {fold(name): stored.get(fold(name), "text") for name in source.filled}
        if AS_OF in source.pattern.names:
            self.types[AS_OF] = self.options["vintages"]
        # Only where columns are ignored can a file that was loaded hold one that is new.
        is_choosing = self.options.get("extra") == "ignore" and declaration.columns
        wanted = sorted(stored) if is_choosing else None
        unbarred = unbarred_at(table) if table else 0
        self.reading = digest(source.options, sorted(self.types.items()), wanted, unbarred)

    def _listing(self, sinks: list[Path]) -> FolderListing:
        try:
            files, others = self.source.pattern.scan(self.root)
        except (FileNotFoundError, NotADirectoryError):
            self.is_missing = True
            return FolderListing({}, [])
        except OSError as error:
            raise RefreshError(
                f"{self.source.path} cannot be listed: {error.strerror}. "
                f"{self.declaration.name} is unchanged."
            ) from None
        if self.source.pattern.single and (self.folder / self.source.pattern.text).is_dir():
            raise DefinitionError(
                f"{self.source.path} is a folder. Name its files, as in "
                f"tw.folder({self.source.path + '/*.parquet'!r})."
            )
        # A table must not be fed with its own copy, or with one of what derives from it.
        base = Path(os.path.realpath(self.folder))
        ours = {sink.relative_to(base).as_posix() for sink in sinks if sink.is_relative_to(base)}
        for name in ours:
            files.pop(name, None)
        return FolderListing(files, [name for name in others if name not in ours])

    def _with_scopes(self, files: dict[str, str], keys: dict[str, str]) -> list[Delivery]:
        found, pattern, unseen = [], self.source.pattern, FileRecord()
        # Another pattern may split the same name otherwise.
        mark = " " + digest(pattern.text)[:6]
        for name in sorted(files):
            record = self.memory.records.get(keys[name], unseen)
            is_known = record.reading == self.reading and record.stamp.endswith(mark)
            try:
                if is_known and record.name and not record.error:
                    scope = record.scope
                else:
                    scope = scope_of(name, pattern, self.types)
                found.append(Delivery(name, keys[name], files[name] + mark, scope, record))
            except DataError as error:
                self.misnamed[name] = str(error)
        return found

    def _one_for_each_scope(self, files: list[Delivery]) -> dict[str, Delivery]:
        """Of several files with one scope, keep only the one that has loaded it, if any has."""
        by_scope = defaultdict(list)
        for file in files:
            by_scope[frozenset(file.scope.items())].append(file)
        for rivals in (rivals for rivals in by_scope.values() if len(rivals) > 1):
            for file in (file for file in rivals if file.record.scope != file.scope):
                self.misnamed[file.name] = (
                    f"{THE_FILE} is for the same {' and '.join(file.scope)} as another file. "
                    "Remove one of them."
                )
        return {file.name: file for file in files if file.name not in self.misnamed}

    def _almost_matches(self, name: str) -> bool:
        pattern, path = self.source.pattern, Path(name)
        if not pattern.almost_matches(name):
            return False
        if "**" not in pattern.parts and len(path.parts) < len(pattern.parts):
            return True
        # A README or a checksum beside the data is no near miss.
        suffix = path.suffix.lower()
        try:
            is_data = suffix == ".zip" or (suffix != ".txt" and bool(file_format(path)))
        except DefinitionError:
            is_data = False
        return is_data or suffix == Path(pattern.text).suffix.lower()


def _with_rows(table: StoredTable, records: dict[str, FileRecord]) -> dict[str, FileRecord]:
    """Leave out the records whose rows were deleted by hand, or whose vintage was dropped."""
    snap, counts = table.snapshot, stored_rows(table, [r.scope for r in records.values()])
    dates = set()
    if has_vintages(table):
        listed = rows_sql(snap.table(vintage_tables(table.name)[1]), snap.dialect, None, [AS_OF])
        dates = {day for (day,) in snap.session.fetch(listed)}
    return {
        key: record
        for key, record in records.items()
        if counts[scope_key(record.scope)]
        and (AS_OF not in record.scope or vintage_moment(table, record.scope[AS_OF]) in dates)
    }


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]


def _shown(name: str) -> str:
    return name.encode(errors="replace").decode()
