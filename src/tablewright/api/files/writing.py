"""Writes files' rows in one commit. If that is refused, finds the files at fault by trial."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from tablewright.api.declare import declare, extend
from tablewright.api.files.memory import Scope, scope_key, value_text
from tablewright.api.files.names import THE_FILE
from tablewright.api.files.reading import combined
from tablewright.api.files.survey import Delivery, Survey
from tablewright.declarations.conditions import Predicate, from_json
from tablewright.declarations.file_pattern import AS_OF
from tablewright.declarations.names import fold
from tablewright.engines.rows import Rows
from tablewright.errors import ContractError, DataError, NotFoundError
from tablewright.storage.changesets import physical_rows
from tablewright.storage.key_checks import require_valid_key
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write

if TYPE_CHECKING:
    from tablewright.api.store import Store

_FEW = 4
T = TypeVar("T")
Finish = Callable[[Transaction, Sequence[Delivery], list[Write]], T]


class Refusal(NamedTuple):
    """Why a file's rows were refused. Unless the fault is its `own`, other rows can clear it."""

    error: str
    own: bool


class _RollBack(Exception):
    """Ends a trial."""


class FileWriter:
    """Writes the files that can be written together, and adds the others to `refused`."""

    def __init__(
        self,
        store: Store,
        survey: Survey,
        columns: dict[str, str],
        refused: dict[Delivery, Refusal],
    ) -> None:
        self._db, self._survey, self._columns = store.database, survey, columns
        self._handle = store.table(survey.declaration)
        self._refused = refused

    def write(self, files: list[Delivery], finish: Finish[T]) -> T:
        """Commit, after calling `finish` with the files that were written."""
        try:
            return self._attempt(files, finish)
        except DataError as error:
            if not files:
                raise
            return self._attempt(self._sift(files, error), finish)

    def _sift(self, files: list[Delivery], error: DataError | None) -> list[Delivery]:
        # Those that no error points to are tried together, since keys may move between them.
        accepted, suspects = files, list[Delivery]()
        while error:
            named = _named_by(error, accepted)
            if faulty := self._with_bad_keys(named):
                accepted = [each for each in accepted if each not in faulty]
            else:
                named = self._culprit(named, accepted) or named
                suspects += named
                accepted = [each for each in accepted if each not in named]
            error = self._trial(accepted)
        # A file that is already loaded has the first claim to a key.
        suspects.sort(key=lambda each: not each.record.name)
        while suspects and self._admit(suspects, accepted):
            suspects = [
                each for each in suspects if each in self._refused and not self._refused[each].own
            ]
        return accepted

    def _culprit(self, named: dict[Delivery, None], files: list[Delivery]) -> dict[Delivery, None]:
        """Of a few files that clash, the one without which all is well. A new file comes first."""
        by_claim = sorted(named, key=lambda each: not each.record.name)
        for each in reversed(by_claim) if 1 < len(named) <= _FEW else ():
            if not self._trial([other for other in files if other is not each]):
                return {each: None}
        return {}

    def _admit(self, files: list[Delivery], accepted: list[Delivery]) -> bool:
        """Add what fits to `accepted`, by halving. Return whether anything did."""
        error = self._trial(accepted + files)
        if error is None:
            accepted += files
            for each in files:
                self._refused.pop(each, None)
            return True
        if len(files) == 1:
            checks = from_json(self._survey.options.get("checks"))
            by_row = all(isinstance(check, Predicate) for check in checks)
            self._refuse(files[0], error, own=by_row and isinstance(error, ContractError))
            return False
        half = len(files) // 2
        return self._admit(files[:half], accepted) | self._admit(files[half:], accepted)

    def _with_bad_keys(self, files: dict[Delivery, None]) -> set[Delivery]:
        """Refuse the files that have NULL or repeated keys by themselves."""
        with suppress(_RollBack, DataError), self._db.write() as tx:
            table = self._table(tx)
            for each in files if table.key else ():
                try:
                    with tx.session.temp_scope():
                        if each.rows:
                            rows = physical_rows(tx.session, table, tx.session.stage(each.rows))
                            require_valid_key(tx.session, table, rows)
                except DataError as error:
                    self._refuse(each, error, own=True)
            raise _RollBack
        return files.keys() & self._refused.keys()

    def _refuse(self, file: Delivery, error: DataError, *, own: bool) -> None:
        text = str(error).replace(" Nothing was written.", "")
        text = text.removeprefix(f"{self._survey.declaration.name}: ")
        if not own and error.rows is not None and not isinstance(error, ContractError):
            text += " Each key can be in only one file."
        self._refused[file] = Refusal(f"{THE_FILE}: {text}", own)

    def _trial(self, files: list[Delivery]) -> DataError | None:
        def roll_back() -> None:
            raise _RollBack

        try:
            with suppress(_RollBack):
                # The table's checks run just before these callbacks.
                self._attempt(files, lambda tx, *_: tx.before_commit.append(roll_back))
        except DataError as error:
            if not files:
                raise
            return error
        return None

    def _attempt(self, files: list[Delivery], finish: Finish[T]) -> T:
        # Rows are deleted only while some file that is still there has rows.
        standing = (each.record.name for each in self._survey.present.values())
        if not any(each.rows for each in files) and not any(standing):
            files = []
        with ExitStack() as stack:
            steps = [
                (as_of, scopes, stack.enter_context(combined(parts, self._columns)))
                for as_of, scopes, parts in self._steps(files)
            ]

            def work(tx: Transaction) -> T:
                if files:
                    self._table(tx)
                writes = [
                    self._handle.replace(rows, scopes if scopes[0] else None, as_of=as_of)
                    for as_of, scopes, rows in steps
                ]
                for each in files:
                    if not each.rows and AS_OF in each.scope:
                        scope = dict(scope_key(each.scope)) or None
                        with suppress(NotFoundError):  # It was dropped or replaced by hand.
                            writes.append(self._handle.drop_vintage(each.scope[AS_OF], scope))
                return finish(tx, files, writes)

            message = f"from {self._survey.source.path}"
            staged = [steps[-1][2]] if steps else []
            return self._db.transact(work, message=message, rows=staged)

    def _steps(self, files: list[Delivery]) -> list[tuple[str | None, list[Scope], list[Rows]]]:
        """One `replace` for each vintage, after one for any scopes of an earlier pattern."""
        scopes: dict[tuple[str, bool, tuple[str, ...]], list[Scope]] = defaultdict(list)
        parts = defaultdict(list)
        columns = set(map(fold, self._columns))
        for each in files:
            as_of = each.scope.get(AS_OF, "")
            if as_of and not each.rows:
                continue
            former = [r.scope for r in each.supersedes.values() if r.scope.get(AS_OF, "") == as_of]
            for scope in (*former, each.scope):
                values = dict(scope_key(scope))
                step = (as_of, scope.keys() == self._survey.types.keys(), tuple(values))
                if values.keys() <= columns:
                    scopes[step].append(values)
            if each.rows:
                parts[step].append(each.rows)
        return [(step[0] or None, scopes[step], parts[step]) for step in sorted(scopes)]

    def _table(self, tx: Transaction) -> StoredTable:
        declaration = self._survey.declaration
        table = tx.find(declaration.name) or declare(tx, declaration, self._columns)
        new = {name: kind for name, kind in self._columns.items() if name not in table.types}
        return extend(tx, table, table.types | new)


def _named_by(error: DataError, files: list[Delivery]) -> dict[Delivery, None]:
    """The files that an error's rows are from, or all if they do not tell."""
    names = [name for name, _ in scope_key(files[-1].scope)]
    columns = {fold(name): name for name in getattr(error.rows, "column_names", ())}
    if error.rows is None or not names or not columns.keys() >= set(names):
        return dict.fromkeys(files)
    values = (map(value_text, error.rows[columns[name]].to_pylist()) for name in names)
    scopes = {tuple(zip(names, row, strict=True)) for row in zip(*values, strict=True)}
    return dict.fromkeys([each for each in files if scope_key(each.scope) in scopes] or files)
