"""Records a decision on corrections, in one commit with its effect on the table."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from tablewright.corrections import log as logs
from tablewright.corrections.base import base_of
from tablewright.corrections.log import CorrectionLog
from tablewright.corrections.lookup import RowLookup
from tablewright.corrections.overlay import Resolved, affecting, publish, resolve_in
from tablewright.corrections.proposals import COLLISION
from tablewright.corrections.resolution import Correction, collides
from tablewright.corrections.values import Key, keys_of
from tablewright.errors import CorrectionError, NotFoundError
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

DECISIONS = ("accept", "reject", "supersede", "bake")
_ABOUT_DECIDING = ["correction_id", "proposed_by", "proposed_user", "_tw_decision"]


@dataclass(frozen=True)
class Decided:
    """What a decision did. `ids` leaves out the corrections that already had that decision.

    `stale` gives the reason for each correction of the same rows that does not apply now.
    """

    version: int
    decision: str
    ids: tuple[int, ...]
    stale: dict[int, str]


def decide(
    tx: Transaction,
    table: StoredTable,
    ids: Sequence[int],
    decision: str,
    by: str | None,
    reason: str | None,
    *,
    restricted: bool = True,
) -> Decided:
    """Check a decision, then record and apply it. `restricted` enforces the table's `deciders`."""
    log, user = CorrectionLog(table), tx.session.current_user()
    rows = log.read(log.has_id_in(ids))
    records = {r["correction_id"]: r for r in rows.select(_ABOUT_DECIDING).to_pylist()}
    if unknown := len(set(ids) - records.keys()):
        # An id that is not one may be a key typed in its place, so it is not repeated.
        raise NotFoundError(f"{table.name} has no correction with {unknown} of the given ids.")
    if restricted and (deciders := table.options.get("deciders")):
        if user not in deciders:
            raise CorrectionError(
                f"Only {', '.join(deciders)} may decide on corrections of {table.name}, "
                f"and you are connected as {user}."
            )
        for number, record in records.items():
            if record["proposed_user"] == user or record["proposed_by"] in (by, user):
                raise CorrectionError(
                    f"Correction {number} is your own proposal. Another decider must decide on it."
                )
    changing = [n for n in dict.fromkeys(ids) if records[n]["_tw_decision"] != decision]
    if not changing:
        return Decided(tx.head(table.id).version, decision, (), {})

    known = {correction.id: correction for correction in log.as_corrections(rows)}
    decided = {n: dataclasses.replace(known[n], baked=decision == "bake") for n in changing}
    keys = [key for c in decided.values() for key in (c.key, c.value) if isinstance(key, tuple)]
    active, involved = affecting(log, keys)
    active = [correction for correction in active if correction.id not in decided]
    takes_effect = decision in ("accept", "bake")
    base = base_of(tx, table)
    parts = list(resolve_in(base, [*active, *(decided.values() if takes_effect else ())], involved))
    for part in parts if decision == "accept" else ():
        _refuse_conflicts(part, decided)
    if decision == "accept":
        _refuse_shared_alt_keys(table, base, parts, decided)

    entry = {"decision": decision, "reason": reason, "decided_by": by or user}
    entry |= {"decided_user": user, "decided_at": datetime.now(UTC).isoformat()}
    logs.append(tx, log.decisions, [entry | {"correction_id": str(n)} for n in changing])
    rows_changing = _surely_changed(parts, decided) if decision == "accept" else set()
    publish(tx, log, base, parts, () if takes_effect else changing, rows_changing)
    stale = {number: why for part in parts for number, why in part.resolution.stale.items()}
    return Decided(tx.next_version, decision, tuple(changing), dict(sorted(stale.items())))


def _surely_changed(parts: Sequence[Resolved], accepted: dict[int, Correction]) -> set[Key]:
    """The rows with a cell on which exactly one of these applies; two might cancel out."""
    applied = Counter(
        (row, accepted[number].variable)
        for part in parts
        for number, row in part.resolution.rows.items()
        if number in accepted and number not in part.resolution.stale
    )
    return {row for (row, _), count in applied.items() if count == 1}


def _refuse_shared_alt_keys(
    table: StoredTable,
    base: StoredTable,
    parts: Sequence[Resolved],
    accepted: dict[int, Correction],
) -> None:
    """Raise if a correction would give two rows the same alternate key."""
    for name, columns in logs.alt_keys(table).items():
        names = [column.name for column in columns]
        changed = {
            row: number
            for part in parts
            for number, row in part.resolution.rows.items()
            if number in accepted
            and accepted[number].variable in names
            and number not in part.resolution.stale
        }
        if not changed:
            continue
        involved = {key for part in parts for key in part.keys}
        cells = {row: new for part in parts for row, new in part.resolution.cells.items()}
        held = RowLookup(base, base.key, involved, names)
        after = {
            row: tuple(cells.get(row, {}).get(n, cell) for n, cell in zip(names, old, strict=True))
            for row, old in zip(held.keys, keys_of(held.rows, names), strict=True)
        }
        wanted = {after[row] for row in changed if None not in after[row]}
        others = RowLookup(table, names, wanted)
        holders = Counter(after.values()) + Counter(
            address
            for address, positions in others.positions.items()
            if any(others.keys[at] not in involved for at in positions)
        )
        for row, number in changed.items():
            if after[row] in wanted and holders[after[row]] > 1:
                raise CorrectionError(
                    f"Correction {number} would give two rows the same alternate key {name} "
                    f"({', '.join(names)}). Correct the other row first, or accept both "
                    "corrections together. Nothing was decided."
                )


def _refuse_conflicts(part: Resolved, accepted: dict[int, Correction]) -> None:
    """Raise if a correction conflicts with another. A changed base only makes it stale."""
    resolution = part.resolution
    in_force: dict[tuple[Key | None, str | None], int] = {}
    earlier: list[Correction] = []
    for correction in part.corrections:
        place = (resolution.rows.get(correction.id), correction.variable)
        reason = resolution.stale.get(correction.id)
        if correction.id in accepted:
            if reason == "prior_mismatch" and place in in_force:
                raise CorrectionError(
                    f"Correction {correction.id} conflicts with the accepted correction "
                    f"{in_force[place]}. Supersede that one first, or propose a change from its "
                    "value. Nothing was decided."
                )
            if correction.variable is None and collides(correction, earlier, part.base.positions):
                raise CorrectionError(
                    f"Correction {correction.id} would collide: {COLLISION}. Nothing was decided."
                )
        if not correction.baked and reason in (None, "already_applied"):
            in_force[place] = correction.id
        if correction.variable is None:
            earlier.append(correction)
