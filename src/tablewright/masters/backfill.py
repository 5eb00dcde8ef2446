"""Records the inline fixes of a SAS build program as corrections already applied to the base."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tablewright.corrections import proposals
from tablewright.corrections.base import base_of
from tablewright.corrections.decisions import decide
from tablewright.corrections.log import CorrectionLog, naming_columns
from tablewright.corrections.proposals import Draft, ProposalRecord
from tablewright.corrections.values import Misfit, Text, respell
from tablewright.errors import LimitError, MasterError
from tablewright.masters import records
from tablewright.masters.config import MasterConfig
from tablewright.masters.sas.literals import literal_text
from tablewright.masters.sas.program import Fix, inline_fixes
from tablewright.masters.sas.tokens import Token
from tablewright.storage.database import Database
from tablewright.storage.tables import Column, StoredTable
from tablewright.storage.transaction import Transaction

MAX_FIXES = 500_000


@dataclass(frozen=True, order=True)
class Unresolved:
    line: int
    reason: str


@dataclass(frozen=True)
class Backfill:
    """`resolved` counts the fixed cells, and `new` those of them that were not recorded before."""

    dry_run: bool
    resolved: int
    new: int
    unresolved: list[Unresolved]


@dataclass(frozen=True)
class _CellFix:
    """One assignment to one row: the literals of its condition, then the assigned literal."""

    line: int
    literals: list[tuple[Column, Token]]


def backfill(config: MasterConfig, db: Database, *, dry_run: bool) -> Backfill:
    program, source = config.program_text(), config.build_program.name
    with db.read() if dry_run else db.write(message=f"Backfill the fixes in {source}") as snap:
        if not records.lifts(snap, config.name):
            raise MasterError(f"{config.name} has no passing lift in this store. Lift it first.")
        table = snap.table(config.name)
        fixes, unparsed = inline_fixes(program, [c.name for c in naming_columns(table)])
        if sum(len(fix.matches) * len(fix.assignments) for fix in fixes) > MAX_FIXES:
            raise LimitError(f"{source} fixes more than {MAX_FIXES:,} cells. Split the program.")
        unresolved = {Unresolved(line, "unparsed") for line in unparsed}
        drafts = _drafts(list(_cell_fixes(table, fixes, unresolved)), source, unresolved)
        resolved = _resolve(table, drafts, unresolved)
        known = proposals.known_fingerprints(CorrectionLog(table), list(resolved))
        new = [record for digest, record in resolved.items() if digest not in known]
        if new and not dry_run:
            assert isinstance(snap, Transaction)
            ids = proposals.record(snap, table, new)
            # The base already has these values, so readers see no change and no approver is needed.
            decide(snap, table, ids, "bake", None, f"Written in {source}", restricted=False)
    return Backfill(dry_run, len(resolved), len(new), sorted(unresolved))


def _cell_fixes(
    table: StoredTable, fixes: Sequence[Fix], unresolved: set[Unresolved]
) -> Iterator[_CellFix]:
    columns, naming = table.layout.by_name, naming_columns(table)
    for fix in fixes:
        assigned = {columns.get(change.variable) for change in fix.assignments}.difference(naming)
        for match in fix.matches:
            if any(name not in columns for name, _ in match):
                unresolved.add(Unresolved(fix.line, "no_variable"))
                continue
            # Drop conditions on assigned columns: they test values that the fix overwrote.
            terms = [
                (columns[name], value) for name, value in match if columns[name] not in assigned
            ]
            for change in fix.assignments:
                column = columns.get(change.variable)
                if column is None:
                    unresolved.add(Unresolved(fix.line, "no_variable"))
                elif column.name in table.key:
                    unresolved.add(Unresolved(fix.line, "key_variable"))
                elif not terms:
                    unresolved.add(Unresolved(fix.line, "unparsed"))
                else:
                    yield _CellFix(fix.line, [*terms, (column, change.value)])


def _drafts(
    fixes: Sequence[_CellFix], source: str, unresolved: set[Unresolved]
) -> list[tuple[int, Draft]]:
    literals = [pair for fix in fixes for pair in fix.literals]
    raw = [literal_text(token, column.type) for column, token in literals]
    canonical = respell(
        [None if isinstance(text, Misfit) else text for text in raw],
        [column.type for column, _ in literals],
    )
    texts = (r if isinstance(r, Misfit) else e for r, e in zip(raw, canonical, strict=True))
    drafts = []
    for fix in fixes:
        found = [(column.name, next(texts)) for column, _ in fix.literals]
        valid: list[tuple[str, Text]] = [(n, t) for n, t in found if not isinstance(t, Misfit)]
        if len(valid) < len(found):
            unresolved.add(Unresolved(fix.line, "does_not_cast"))
            continue
        *terms, (variable, value) = valid
        address = dict(sorted(terms, key=lambda term: term[0]))
        if len(address) < len(set(terms)):  # one column would have to equal two values
            unresolved.add(Unresolved(fix.line, "no_record"))
            continue
        row = tuple(address), tuple(address.values())
        evidence = "legacy_sas_inline", f"{source}:{fix.line}"
        draft = Draft(*row, variable, None, value, *evidence, by=None, prior_known=False)
        drafts.append((fix.line, draft))
    return drafts


def _resolve(
    table: StoredTable, drafts: Sequence[tuple[int, Draft]], unresolved: set[Unresolved]
) -> dict[str, ProposalRecord]:
    """Return the records of the fixes found in the base, by fingerprint, in program order."""
    base, found = base_of(table.snapshot, table), {}
    for at, lookup, positions in proposals.locate(table, [draft for _, draft in drafts], base):
        line, draft = drafts[at]
        if len(positions) != 1:
            unresolved.add(Unresolved(line, "ambiguous" if positions else "no_record"))
        elif lookup.cell(positions[0], str(draft.variable)) != draft.value:
            unresolved.add(Unresolved(line, "not_in_snapshot"))
        else:
            digest = proposals.fingerprint(lookup.keys[positions[0]], draft.variable, draft.value)
            found[at] = digest, proposals.record_of(table, draft, lookup, positions[0])
    resolved: dict[str, ProposalRecord] = {}
    for _, (digest, record) in sorted(found.items()):
        resolved.setdefault(digest, record | {"fingerprint": digest})
    return resolved
