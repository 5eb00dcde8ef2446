"""Reads each of a source's files by itself, into the same columns, in bounded memory."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from tablewright.api.files.memory import value_text
from tablewright.api.files.names import THE_FILE
from tablewright.api.files.survey import Delivery, Survey
from tablewright.api.inputs import input_rules
from tablewright.declarations.files import File, file
from tablewright.declarations.names import fold
from tablewright.engines.rows import Rows
from tablewright.engines.temporary import TemporaryFolder, temporary_folder_errors
from tablewright.errors import DataError, DefinitionError, LimitError
from tablewright.formats.read import read_rows
from tablewright.formats.spool import (
    MEMORY_BYTES,
    TemporarySpool,
    fits_parquet,
    new_file,
    write_file,
)

_FAULTS = (DataError, DefinitionError, LimitError)
_NO_ROWS = f"{THE_FILE} has column names, but no rows. Did its export fail?"
_MERGED_BYTES = 8 * 2**20


class FileReader:
    """Gives files their `rows`, which last until `stack` is closed, or else an entry in `errors`.

    `columns` are those of the table once these files are in it.
    """

    def __init__(self, survey: Survey, stack: ExitStack) -> None:
        self._survey, self._stack = survey, stack
        self._held = 0
        self.errors: dict[Delivery, str] = {}
        stored = set(map(fold, survey.columns))
        self._added = {name: "text" for name in survey.source.filled if fold(name) not in stored}
        self.columns = survey.columns and survey.columns | self._added

    def read(self, files: Sequence[Delivery]) -> None:
        for each in files:
            self._read(each)
        if read := [(each, each.rows.columns) for each in files if each.rows]:
            known, self.columns = self.columns, self._common_columns(read)
            is_adding = self._survey.options.get("extra") == "add"
            new = dict.fromkeys(self.columns.keys() - known.keys() if is_adding else ())
            for each, columns in read:
                if list(columns.items()) != list(self.columns.items()):
                    self._read(each, new)

    def _common_columns(self, read: list[tuple[Delivery, dict[str, str]]]) -> dict[str, str]:
        """The columns for all the files, with types that are inferred from all their cells."""
        if not self.columns and self._survey.options.get("extra") != "add":
            # A stray file must not decide the columns.
            usual = Counter(frozenset(map(fold, each)) for _, each in read).most_common(1)[0][0]
            read = [pair for pair in read if usual == set(map(fold, pair[1]))]
        layouts = Counter(tuple(columns.items()) for _, columns in read)
        common = {n: t for layout, _ in reversed(layouts.most_common()) for n, t in layout}
        if len(layouts) > 1:
            files, fill = [self._file(each) for each, _ in read], dict.fromkeys(common)
            with suppress(*_FAULTS), self._rows(files, self._fill(read[0][0], fill)) as rows:
                common = rows.columns
        filled = set(map(fold, self._added))
        return {name: "text" if fold(name) in filled else common[name] for name in common}

    def _read(self, each: Delivery, blank: Mapping[str, None] | None = None) -> None:
        each.rows = None
        try:
            with ExitStack() as own:
                rows = own.enter_context(self._rows(self._file(each), self._fill(each, blank)))
                if rows.count:
                    _require_scope(rows, each)
                elif not (source := self._survey.source).allow_empty:
                    option = "" if source.pattern.single else " If not, give allow_empty=True."
                    raise DataError(f"{_NO_ROWS}{option}")
                if isinstance(rows.data, tuple):
                    self._stack.enter_context(own.pop_all())
                each.rows = self._bounded(rows)
        except _FAULTS as error:
            self.errors[each] = str(error).replace(str(self._survey.folder / each.name), THE_FILE)

    def _fill(self, each: Delivery, blank: Mapping[str, None] | None) -> dict[str, object]:
        spelled = {fold(name): name for name in (*self._added, *self.columns)}
        named = {spelled[name]: value for name, value in each.scope.items() if name in spelled}
        return {**(blank or {}), **named}

    def _file(self, each: Delivery) -> File:
        options = self._survey.source.options
        if "catalog" in options:
            options = options | {"catalog": self._survey.root / options["catalog"]}
        return replace(file(self._survey.folder / each.name, **options), label=THE_FILE)

    def _rows(self, files: object, fill: Mapping[str, object]) -> AbstractContextManager[Rows]:
        rules = input_rules(self._survey.declaration.name, self.columns, self._survey.options)
        # An error is stored and sent in alerts, so it must not quote a cell.
        rules["private"] = True
        return read_rows(files, **rules, fill=fill)

    def _bounded(self, rows: Rows) -> Rows:
        if isinstance(rows.data, tuple):
            return rows
        self._held += rows.data.nbytes
        if self._held <= MEMORY_BYTES or not fits_parquet(rows.columns):
            return rows
        with temporary_folder_errors():
            return replace(
                rows, data=(write_file(new_file(self._spill), [rows.data], rows.columns),)
            )

    @cached_property
    def _spill(self) -> Path:
        return self._stack.enter_context(TemporaryFolder())


def _require_scope(rows: Rows, each: Delivery) -> None:
    for batch in rows.batches() if each.scope else ():
        for name in rows.columns:
            value = each.scope.get(fold(name))
            if value and set(map(value_text, batch[name].unique()[:2].to_pylist())) != {value}:
                raise DataError(
                    f"The column {name!r} of {THE_FILE} has a value other than the one that its "
                    "name gives. Mend it, or rename the file."
                )


@contextmanager
def combined(parts: Sequence[Rows], columns: dict[str, str]) -> Iterator[Rows]:
    """The rows of several files, or of none, as one."""
    if len(parts) == 1:
        yield parts[0]
        return
    with closing(TemporarySpool(columns)) as spool:
        small: list[pa.RecordBatch] = []
        size = 0
        for batch in (batch for part in parts for batch in part.batches()):
            small.append(batch)
            # An engine is slow to load thousands of tiny batches.
            if (size := size + batch.get_total_buffer_size()) > _MERGED_BYTES:
                spool.add(pa.concat_batches(small), resident=False)
                small, size = [], 0
        if small:
            spool.add(pa.concat_batches(small), resident=False)
        labels = tuple(pair for part in parts for pair in part.labels)
        yield replace(spool.rows(), labels=labels)
