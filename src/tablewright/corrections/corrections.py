"""The corrections of one table: what `store.corrections(name)` returns."""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

import pyarrow as pa

from tablewright.corrections import proposals
from tablewright.corrections.base import is_enabled
from tablewright.corrections.decisions import DECISIONS, Decided, decide
from tablewright.corrections.log import CorrectionLog
from tablewright.corrections.lookup import RowLookup
from tablewright.corrections.privacy import private_errors
from tablewright.corrections.proposals import Draft
from tablewright.corrections.values import Key, Refused, spell_value
from tablewright.declarations.files import File, file
from tablewright.declarations.names import fold, table_name
from tablewright.errors import CorrectionError, DataError
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import Column, StoredTable

STATES = ("pending", "applied", "stale", "baked", "rejected", "superseded")
_STATE_AFTER = {
    None: "pending",
    "accept": "applied",
    "bake": "baked",
    "reject": "rejected",
    "supersede": "superseded",
}


@dataclass(frozen=True)
class Proposal:
    id: int


@dataclass(frozen=True)
class Proposals:
    """The ids that a file added, and how many of its rows had been proposed before.

    `emptying` are those of the ids whose value is NULL, as in a row that was left unanswered.
    `barred` counts the rows that were left out, because they are of forgotten people.
    """

    ids: tuple[int, ...]
    skipped: int
    emptying: tuple[int, ...] = ()
    barred: int = 0

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[int]:
        return iter(self.ids)


class Corrections:
    """Proposes, decides and lists the corrections of one table.

    A key is a dict by column, or a bare value for a key of one column.
    No error raised here repeats a key or a value.
    """

    def __init__(self, db: Database, name: object) -> None:
        self._db, self.name = db, table_name(name)

    def __repr__(self) -> str:
        return f"Corrections({self.name!r})"

    @private_errors
    def propose(
        self,
        key: Any,
        variable: str,
        *,
        prior: Any,
        value: Any,
        evidence_type: str,
        evidence_ref: str,
        by: str | None = None,
        alt_key: str | None = None,
    ) -> Proposal:
        """Propose that one cell change from `prior`, which the table must show, to `value`."""
        with self._refusing(), self._db.write(message="Propose a correction") as tx:
            table = self._table(tx)
            column = proposals.correctable(table, variable)
            old, new = (
                spell_value(given, column.type, f"the {part} for {column.name!r}")
                for part, given in (("prior", prior), ("value", value))
            )
            row = _address(table, key, alt_key)
            draft = Draft(*row, column.name, old, new, evidence_type, evidence_ref, _text(by, "by"))
            return Proposal(*proposals.record(tx, table, [_checked(table, draft)]))

    @private_errors
    def propose_key(
        self,
        key: Any,
        new_key: Any,
        *,
        evidence_type: str,
        evidence_ref: str,
        by: str | None = None,
        alt_key: str | None = None,
    ) -> Proposal:
        """Propose another primary key for a row. Its cell corrections follow it."""
        with self._refusing(), self._db.write(message="Propose an identity correction") as tx:
            table = self._table(tx)
            row, new = _address(table, key, alt_key), _key(table.key_columns, new_key)
            draft = Draft(*row, None, None, new, evidence_type, evidence_ref, _text(by, "by"))
            return Proposal(*proposals.record(tx, table, [_checked(table, draft)]))

    @private_errors
    def propose_file(
        self,
        path: str | PathLike[str] | File,
        *,
        evidence_type: str | None = None,
        evidence_ref: str | None = None,
        by: str | None = None,
        alt_key: str | None = None,
    ) -> Proposals:
        """Propose every row of a file, or none. Rows proposed before are skipped.

        The keywords apply where the file has no such column, or an empty cell in it.
        """
        from tablewright.corrections.proposal_files import read_proposals
        from tablewright.formats.unpack import plain_files

        if not isinstance(path, str | PathLike | File):
            raise CorrectionError("propose_file takes a file's path. Save the rows to one first.")
        source = path if isinstance(path, File) else file(path)
        with self._db.read(before_write=True) as snap:
            as_read = self._table(snap)
        with self._refusing(DataError), plain_files([source]) as [plain]:
            given = {"evidence_type": evidence_type, "evidence_ref": evidence_ref, "by": by}
            defaults = {name: _text(value, name) for name, value in given.items()}
            found = read_proposals(plain, as_read, alt_key, defaults)
        problems = {at: d for at, d in enumerate(found.drafts) if isinstance(d, Refused)}
        drafts = {at: d for at, d in enumerate(found.drafts) if isinstance(d, Draft)}
        with self._db.write(message="Propose corrections from a file") as tx:
            table = self._table(tx)
            if table.layout != as_read.layout:
                raise CorrectionError(f"{self.name} changed its columns meanwhile. Try again.")
            barred = proposals.of_forgotten(table, list(drafts.values()))
            drafts = {at: d for nth, (at, d) in enumerate(drafts.items()) if nth not in barred}
            seen = proposals.known_fingerprints(
                CorrectionLog(table), [draft.fingerprint for draft in drafts.values()]
            )
            first = {d.fingerprint: at for at, d in reversed(drafts.items())}
            new = sorted(at for mark, at in first.items() if mark not in seen)
            checked = dict(
                zip(new, proposals.check(table, [drafts[at] for at in new]), strict=True)
            )
            problems |= {at: why for at, why in checked.items() if isinstance(why, Refused)}
            if problems:
                listed = {found.places[at]: problems[at] for at in sorted(problems)}
                raise proposals.refusal(table, str(source.path), listed)
            records = [record for record in checked.values() if isinstance(record, dict)]
            ids = tuple(proposals.record(tx, table, records))
            emptying = (n for n, r in zip(ids, records, strict=True) if r["value"] is None)
            return Proposals(ids, len(drafts) - len(new), tuple(emptying), len(barred))

    @private_errors
    def decide(
        self,
        ids: int | Iterable[int],
        decision: str,
        *,
        by: str | None = None,
        reason: str | None = None,
    ) -> Decided:
        """`accept`, `reject`, `supersede` or `bake` corrections, all or none, in one commit."""
        with self._refusing():
            if decision not in DECISIONS:
                raise Refused(f"a decision is one of {', '.join(DECISIONS)}")
            numbers, by, reason = _ids(ids), _text(by, "by"), _text(reason, "reason")
        with self._db.write() as tx:
            decided = decide(tx, self._table(tx), numbers, decision, by, reason)
            count = len(decided.ids)
            which = f"correction {decided.ids[0]}" if count == 1 else f"{count} corrections"
            tx.message = tx.message or f"{decision.capitalize()} {which} of {self.name}"
            return decided

    def pending(self) -> pa.Table:
        """The proposals on which nobody has decided."""
        with self._db.read() as snap:
            rows = CorrectionLog(self._table(snap)).read("_tw_decision is null")
        return rows.drop_columns(["variable_id", "fingerprint", "_tw_decision", "_tw_order"])

    def stale(self) -> pa.Table:
        """The accepted corrections that do not apply, and baked ones whose value is gone again."""
        with self._db.read() as snap:
            log = CorrectionLog(self._table(snap))
            return snap.session.arrow(
                f"select * from {log.sql(log.stale)} s order by correction_id",
                columns=log.stale.types,
            )

    def counts(self) -> dict[str, int]:
        """How many are `pending`, `applied`, `stale`, `baked`, `rejected` and `superseded`."""
        with self._db.read() as snap:
            log = CorrectionLog(self._table(snap))
            groups = snap.session.fetch(
                f"select _tw_decision, s.reason, count(*) from {log.decided_sql()} p "
                f"left join {log.sql(log.stale)} s using (correction_id) group by 1, 2"
            )
        counts: Counter[str] = Counter()
        for decision, reason, count in groups:
            counts["stale" if reason else _STATE_AFTER[decision]] += count
        return {state: counts[state] for state in STATES}

    @private_errors
    def explain(self, key: Any, variable: str, *, alt_key: str | None = None) -> pa.Table:
        """One cell's base values, proposals and decisions in order, ending with what is shown."""
        from tablewright.corrections.explain import cell_history

        with self._refusing(), self._db.read() as snap:
            table = self._table(snap)
            column = proposals.correctable(table, variable)
            by_columns, address = _address(table, key, alt_key)
            found = RowLookup(table, by_columns, [address], [column.name])
            if len(found.keys) != 1 or None in address:
                raise Refused(f"{len(found.keys) or 'no'} rows have that {', '.join(by_columns)}")
            [shown] = found.keys
            origin = proposals.base_keys(table, [shown]).get(shown, shown)
            return cell_history(table, origin, column, found.cell(0, column.name))

    def _table(self, snap: Snapshot) -> StoredTable:
        table = snap.table(self.name)
        if not is_enabled(snap, table):
            raise CorrectionError(f"{table.name} takes no corrections. Declare corrections=True.")
        return table

    @contextmanager
    def _refusing(self, *others: type[Exception]) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            text = f"{self.name}: {error}"
        except others as error:
            raise CorrectionError(str(error), rows=getattr(error, "rows", None)) from None
        else:
            return
        raise CorrectionError(text if text.endswith((".", "?")) else f"{text}.") from None


def _checked(table: StoredTable, draft: Draft) -> proposals.ProposalRecord:
    if proposals.of_forgotten(table, [draft]):
        raise Refused("that is the id of a forgotten person. `forget --undo` lifts the bar")
    [result] = proposals.check(table, [draft])
    if isinstance(result, Refused):
        raise result
    return result


def _address(table: StoredTable, key: Any, alt_key: str | None) -> tuple[tuple[str, ...], Key]:
    names = table.options.get("alt_keys", {}).get(alt_key, table.key)
    columns = proposals.addressing(
        table, list(map(str, key)) if isinstance(key, Mapping) else names, alt_key
    )
    return tuple(column.name for column in columns), _key(columns, key)


def _key(columns: Sequence[Column], key: Any) -> Key:
    if not isinstance(key, Mapping):
        key = {columns[0].name: key}
    values = {fold(str(name)): value for name, value in key.items()}
    if values.keys() != {fold(column.name) for column in columns}:
        listed = ", ".join(column.name for column in columns)
        raise Refused(f"the key must be a dict with exactly the columns {listed}")
    return tuple(
        spell_value(values[fold(c.name)], c.type, f"the key's {c.name!r}") for c in columns
    )


def _ids(ids: Any) -> list[int]:
    ids = ids.to_pylist() if hasattr(ids, "to_pylist") else ids
    several = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
    try:
        given = [getattr(n, "id", n) for n in (ids if several else [ids])]
        # A mask of rows is not a list of ids, though True would pass for 1.
        numbers = [0 if isinstance(n, bool) else operator.index(n) for n in given]
    except TypeError:
        numbers = [0]
    if not all(0 < number < 2**63 for number in numbers):
        raise Refused("a correction's id is a whole number from 1")
    return numbers


def _text(value: object, name: str) -> str | None:
    if value is not None and not isinstance(value, str):
        raise Refused(f"{name} must be text")
    return value
