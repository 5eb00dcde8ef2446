"""Checks proposals against what the table shows, and records them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from tablewright.corrections import log as logs
from tablewright.corrections.base import base_of
from tablewright.corrections.log import CorrectionLog
from tablewright.corrections.lookup import RowLookup, in_batches, stage
from tablewright.corrections.overlay import affecting, resolve_in
from tablewright.corrections.resolution import Correction, collides
from tablewright.corrections.values import Key, Refused, Text, is_printed_as, typed
from tablewright.declarations.names import fold, suggestion
from tablewright.errors import CorrectionError
from tablewright.storage.forgotten import bars_on
from tablewright.storage.tables import Column, StoredTable
from tablewright.storage.transaction import Transaction

EVIDENCE_TYPES = ("chart_review", "source_document", "investigator_return", "legacy_sas_inline")
COLLISION = "the new key is, or was, another row's"
_SHOWN = 10


@dataclass(frozen=True)
class Draft:
    """A proposal as given. An identity correction has no `variable`, and a key for a `value`."""

    by_columns: tuple[str, ...]
    address: Key
    variable: str | None
    prior: Text
    value: Text | Key
    evidence_type: str | None
    evidence_ref: str | None
    by: str | None
    fingerprint: str | None = None
    prior_known: bool = True
    also: tuple[tuple[str, Text], ...] = ()
    """Values of other keys' columns, which the row must have too where they are given."""


ProposalRecord = dict[str, Text]


def fingerprint(*parts: object) -> str:
    """A hash that identifies a proposal, so that reading a file again adds nothing."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def known_fingerprints(log: CorrectionLog, candidates: Sequence[Text]) -> set[str]:
    session = log.table.snapshot.session
    staged = stage(session, {"candidate": "text"}, [typed(candidates, "text")])
    found = session.fetch(
        f"select fingerprint from {log.sql(log.proposals)} p "
        f"where fingerprint in (select candidate from {staged.sql} s)"
    )
    return {text for (text,) in found}


def evidence_types(table: StoredTable) -> list[str]:
    return [*EVIDENCE_TYPES, *table.options.get("evidence_types", ())]


def correctable(table: StoredTable, variable: object) -> Column:
    name = variable.strip() if isinstance(variable, str) else ""
    column = table.layout.by_name.get(fold(str(variable))) or table.layout.by_name.get(fold(name))
    if column is None:
        hint = suggestion(name, table.types).removesuffix("?")
        raise Refused(f"the variable is not one of the table's columns{hint and '.' + hint + '?'}")
    if column.name in table.key:
        raise Refused(f"{column.name!r} is a key column, which only propose_key corrects")
    return column


def addressing(table: StoredTable, given: Sequence[str], alt_key: str | None) -> tuple[Column, ...]:
    """Choose the key whose columns are all `given`: `alt_key`, else the primary or any other."""
    keys: dict[str | None, tuple[Column, ...]] = {None: table.key_columns}
    keys.update(logs.alt_keys(table).items())
    listed = " or ".join(
        f"{name or 'the key'} ({', '.join(column.name for column in columns)})"
        for name, columns in keys.items()
    )
    if alt_key not in keys:
        raise Refused(f"alt_key names no alternate key. A row is named by {listed}")
    names = {fold(name) for name in given}
    for columns in keys.values() if alt_key is None else [keys[alt_key]]:
        if all(fold(column.name) in names for column in columns):
            return columns
    raise Refused(f"the key is incomplete. A row is named by {listed}")


def check(table: StoredTable, drafts: Sequence[Draft]) -> list[ProposalRecord | Refused]:
    """For each draft, its record or what is wrong with it."""
    log, results = CorrectionLog(table), dict[int, ProposalRecord | Refused]()
    found: dict[int, tuple[Key, ProposalRecord]] = {}
    for at, lookup, position in locate(table, drafts):
        try:
            _check_draft(table, drafts[at], lookup, position)
        except Refused as refusal:
            results[at] = refusal
        else:
            found[at] = lookup.keys[position[0]], record_of(table, drafts[at], lookup, position[0])
    origins = base_keys(table, [key for key, _ in found.values()])
    for at, (shown, record) in found.items():
        origin, value = origins.get(shown, shown), drafts[at].value
        record |= dict(zip(map(logs.stored_name, table.key), origin, strict=True))
        results[at] = record
        if isinstance(value, tuple):
            record["prior"] = json.dumps(shown, ensure_ascii=False)
            if value == shown:
                results[at] = Refused("the new key is the key that the row has")
            elif _would_collide(log, Correction(0, origin, None, shown, value)):
                results[at] = Refused(COLLISION)
    return [results[at] for at in range(len(drafts))]


def of_forgotten(table: StoredTable, drafts: Sequence[Draft]) -> set[int]:
    """The indexes of the drafts that name a forgotten person, or would make a row theirs."""
    session, found = table.snapshot.session, set[int]()
    for columns, is_barred in bars_on(table):
        names = [column.name for column in columns]
        rows: dict[int, dict[str, Text]] = {}
        for at, lookup, positions in locate(table, drafts, also=names):
            draft = drafts[at]
            rows[at] = row = dict(zip(draft.by_columns, draft.address, strict=True))
            row |= dict(draft.also) | {n: lookup.cell(p, n) for p in positions[:1] for n in names}
            if positions and isinstance(draft.value, tuple):
                row |= zip(table.key, draft.value, strict=True)
            elif positions and isinstance(draft.value, str):
                row[str(draft.variable)] = draft.value
        cells = [typed([row.get(c.name) for row in rows.values()], c.type) for c in columns]
        types = {"place": "bigint"} | {column.physical: column.type for column in columns}
        staged = stage(session, types, [typed(list(map(str, rows)), "bigint"), *cells])
        matches = session.fetch(f"select place from {staged.sql} t where {is_barred}")
        found.update(at for (at,) in matches)
    return found


def locate(
    table: StoredTable,
    drafts: Sequence[Draft],
    rows: StoredTable | None = None,
    also: Sequence[str] = (),
) -> Iterator[tuple[int, RowLookup, list[int]]]:
    """Yield each draft's index, a lookup in `rows` or the table, and its rows' positions there."""
    naming = [column.name for column in logs.naming_columns(table)]
    ways = defaultdict(list)
    for at, draft in enumerate(drafts):
        ways[draft.by_columns].append(at)
    for by_columns, group in ways.items():
        for batch, wanted in in_batches(group, lambda at: {drafts[at].variable or table.key[0]}):
            addresses = {drafts[at].address for at in batch}
            lookup = RowLookup(rows or table, by_columns, addresses, [*naming, *also, *wanted])
            for at in batch:
                yield at, lookup, lookup.positions.get(drafts[at].address, [])


def base_keys(table: StoredTable, shown: Sequence[Key]) -> dict[Key, Key]:
    """The base's key for each of these rows whose key has been corrected."""
    identities = CorrectionLog(table).in_force("variable is null")
    moved = {correction.value for correction in identities}.intersection(shown)
    parts = resolve_in(base_of(table.snapshot, table), identities) if moved else ()
    return {new: old for part in parts for old, new in part.resolution.shown_keys.items()}


def record_of(table: StoredTable, draft: Draft, lookup: RowLookup, position: int) -> ProposalRecord:
    naming = {
        logs.stored_name(column.name): lookup.cell(position, column.name)
        for column in logs.naming_columns(table)
    }
    value = draft.value
    return naming | {
        "variable": draft.variable,
        "variable_id": draft.variable and str(table.column(draft.variable).id),
        # The prior may have been given rounded.
        "prior": lookup.cell(position, draft.variable)
        if draft.variable and draft.prior_known
        else None,
        "value": json.dumps(value, ensure_ascii=False) if isinstance(value, tuple) else value,
        "prior_known": str(draft.prior_known),
        "evidence_type": draft.evidence_type,
        "evidence_ref": draft.evidence_ref,
        "proposed_by": draft.by,
        "fingerprint": draft.fingerprint,
    }


def record(tx: Transaction, table: StoredTable, records: Sequence[ProposalRecord]) -> range:
    """Append checked proposals, and return their ids."""
    logs.follow_keys(tx, table, table.layout)
    user = tx.session.current_user()
    stamp = {"proposed_user": user, "proposed_at": datetime.now(UTC).isoformat()}
    stamped = [{**r, **stamp, "proposed_by": r["proposed_by"] or user} for r in records]
    return logs.append(tx, CorrectionLog(table).proposals, stamped)


def refusal(table: StoredTable, source: str, problems: Mapping[str, object]) -> CorrectionError:
    """One error for several refused lines."""
    lines = [f"  {place}: {problem}".rstrip(".?") for place, problem in problems.items()]
    more = [f"  and {len(lines) - _SHOWN:,} more"] if len(lines) > _SHOWN else []
    return CorrectionError(
        f"{source}: nothing was proposed for {table.name}, because of\n"
        + "\n".join(lines[:_SHOWN] + more)
    )


def _check_draft(table: StoredTable, draft: Draft, lookup: RowLookup, positions: list[int]) -> None:
    allowed = evidence_types(table)
    if draft.evidence_type not in allowed:
        raise Refused(f"evidence_type must be one of {', '.join(allowed)}")
    if not isinstance(draft.evidence_ref, str) or not draft.evidence_ref.strip():
        raise Refused("evidence_ref must be text that says where the evidence is")
    named = ", ".join(draft.by_columns)
    if None in draft.address:
        raise Refused(f"a part of the key ({named}) is missing")
    if isinstance(draft.value, tuple) and not all(part and part.strip() for part in draft.value):
        raise Refused(f"a part of the new key ({', '.join(table.key)}) is missing")
    if len(positions) != 1:
        raise Refused(f"{len(positions) or 'no'} rows have that {named}, and exactly one must")
    for name, text in draft.also:
        if text is not None and text != lookup.cell(positions[0], name):
            raise Refused(f"the row with that {named} has another {name!r}")
    if draft.variable is None:
        return
    shown = lookup.cell(positions[0], draft.variable)
    is_double = table.types[draft.variable] == "double"
    if shown != draft.prior and not (is_double and is_printed_as(shown, draft.prior)):
        hint = ""
        if draft.prior in ("", "NaN"):
            hint = ". NULL is written None"
        elif is_double and draft.prior and "." in draft.prior:
            hint = ". If it is rounded, give it to 15 digits"
        raise Refused(f"the prior is not what the table shows in {draft.variable!r}{hint}")
    if draft.value in (draft.prior, shown):
        raise Refused(f"the value is what the table already shows in {draft.variable!r}")


def _would_collide(log: CorrectionLog, correction: Correction) -> bool:
    assert isinstance(correction.value, tuple)
    active, keys = affecting(log, [correction.key, correction.value])
    base = base_of(log.table.snapshot, log.table)
    rows = RowLookup(base, base.key, keys).positions
    return collides(correction, active, rows)
