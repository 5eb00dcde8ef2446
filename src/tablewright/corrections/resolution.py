"""Works out which corrections apply to a set of base rows, and why the others do not.

A correction names its row by the key that the base gave it. An identity correction is a
correction of that row's key, so it chains and goes stale as a cell's corrections do.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from tablewright.corrections.values import Key, Misfit, Text

Value = Text | Key | Misfit


@dataclass(frozen=True)
class Correction:
    """An accepted or baked correction. `variable` is None for an identity correction."""

    id: int
    key: Key
    variable: str | None
    prior: Value
    value: Value
    prior_known: bool = True
    baked: bool = False
    has_variable: bool = True


@dataclass
class Resolution:
    """What the corrections change, and which are stale. Rows are named by their base key."""

    shown_keys: dict[Key, Key] = field(default_factory=dict)
    cells: dict[Key, dict[str, Text]] = field(default_factory=dict)
    stale: dict[int, str] = field(default_factory=dict)
    rows: dict[int, Key] = field(default_factory=dict)
    """The row that each correction found."""


class Identities:
    """The links between keys that identity corrections make."""

    def __init__(self, corrections: Iterable[Correction]) -> None:
        self._later: defaultdict[Key, list[Key]] = defaultdict(list)
        self._linked: defaultdict[Key, set[Key]] = defaultdict(set)
        for correction in corrections:
            if correction.variable is None:
                self.link(correction.key, correction.value)

    def link(self, key: Key, new_key: Value) -> None:
        if isinstance(new_key, tuple):
            self._later[key].append(new_key)
            self._linked[key].add(new_key)
            self._linked[new_key].add(key)

    def groups(self, keys: Iterable[Key]) -> list[list[Key]]:
        """These keys with all those linked to them, in groups that resolve independently."""
        seen: set[Key] = set()
        groups = []
        for key in keys:
            if key not in seen:
                seen.add(key)
                group = [key]
                for member in group:
                    further = self._linked.get(member, set()) - seen
                    seen |= further
                    group += further
                groups.append(group)
        return groups

    def locate(self, key: Key, base: Collection[Key]) -> Key | None:
        """The row with this key or, once the base has taken over a new key, the row with that."""
        waiting, seen = [key], set()
        while waiting:
            if (candidate := waiting.pop()) in base:
                return candidate
            if candidate not in seen:
                seen.add(candidate)
                waiting += self._later.get(candidate, ())
        return None


def resolve(
    corrections: Sequence[Correction], base: Collection[Key], cell: Callable[[Key, str], Text]
) -> Resolution:
    """Apply `corrections`, in order of decision, to the rows `base`, whose values `cell` gives."""
    result = Resolution()
    identities = Identities(corrections)
    chains: defaultdict[tuple[Key, str | None], list[Correction]] = defaultdict(list)
    shown: dict[tuple[Key, str | None], Value] = {}
    taken: dict[Value, Key] = {}
    for correction in corrections:
        row = identities.locate(correction.key, base)
        if row is None or not correction.has_variable:
            gone = "no_record" if correction.has_variable else "no_variable"
            result.stale[correction.id] = "bake_lost" if correction.baked else gone
            continue
        result.rows[correction.id] = row
        place = (row, correction.variable)
        chains[place].append(correction)
        if correction.baked:
            continue
        if place not in shown:
            shown[place] = row if correction.variable is None else cell(row, correction.variable)
        value, reason = correction.value, _why_not(correction, shown[place])
        if reason is None and isinstance(value, tuple):
            holder = value if value in base else taken.setdefault(value, row)
            reason = None if holder == row else "key_collision"
        if reason is not None:
            result.stale[correction.id] = reason
            continue
        shown[place] = value
        if isinstance(value, tuple):
            result.shown_keys[row] = value
        elif correction.variable is not None and not isinstance(value, Misfit):
            result.cells.setdefault(row, {})[correction.variable] = value
    for (row, variable), chain in chains.items():
        held = row if variable is None else cell(row, variable)
        # A baked value is not lost if the base has moved on to a later correction's.
        for correction in reversed(chain):
            if correction.value == held:
                break
            if correction.baked:
                result.stale[correction.id] = "bake_lost"
    return result


def _why_not(correction: Correction, shown: Value) -> str | None:
    if not correction.prior_known:
        return "prior_unknown"
    if Misfit.MISFIT in (correction.prior, correction.value):
        return "does_not_cast"
    if shown == correction.value:
        return "already_applied"
    return None if shown == correction.prior else "prior_mismatch"


def collides(identity: Correction, earlier: Sequence[Correction], base: Collection[Key]) -> bool:
    """Whether the new key is another row's, in the base or through a correction in force.

    A key that a correction has freed stays taken. Were it reused, then after a rebuild nothing
    could tell which of the two rows the older corrections under it meant.
    """
    identities = Identities(earlier)
    row = identities.locate(identity.key, base)
    if row is None:
        return False
    return (identity.value in base and identity.value != row) or any(
        other.variable is None
        and identity.value in (other.key, other.value)
        and identities.locate(other.key, base) != row
        for other in earlier
    )
