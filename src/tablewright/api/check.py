"""`store.check`, which verifies the history and every derived table."""

from dataclasses import dataclass

from tablewright.declarations.wording import counted
from tablewright.errors import StoreError
from tablewright.kinds.registry import kind_of
from tablewright.storage.database import Database
from tablewright.storage.invariants import broken_invariants


@dataclass(frozen=True, repr=False)
class StoreCheck:
    """A check that found no damage: the derived tables that it `verified`, and why others not."""

    verified: list[str]
    unverified: dict[str, str]

    def __repr__(self) -> str:
        lines = [f"No damage found; {counted(len(self.verified), 'derived table')} verified."]
        lines += [f"{name} is not fully verified: {why}." for name, why in self.unverified.items()]
        return "\n".join(lines)


def check(db: Database, store: str) -> StoreCheck:
    result = StoreCheck([], {})
    with db.read() as snap:
        problems = list(broken_invariants(snap))
        for table in snap.tables():
            problems += kind_of(table).verify()
        if any(table.kind == "derived" for table in snap.tables()):
            from tablewright.refresh.verify import verify_all

            for name, faults, doubts in verify_all(snap):
                problems += faults
                if doubts:
                    result.unverified[name] = "; ".join(doubts)
                else:
                    result.verified.append(name)
    if problems:
        raise StoreError("\n  ".join([f"{store} is damaged:", *problems]))
    return result
