"""A cache of the prover's answers, so that z3 is loaded only for a new question."""

import hashlib
from collections.abc import Mapping

from tablewright.contracts.facts import Facts, Query
from tablewright.declarations.conditions import Condition, Predicate, Unique

# Raise this with any change to what the prover concludes: stored answers are then asked again.
_PROVER_VERSION = 4


class Prover:
    """Proves claims. `answers` can be saved as JSON and passed to a later prover as `earlier`."""

    def __init__(self, earlier: Mapping[str, bool] | None = None) -> None:
        self._earlier = earlier or {}
        self.answers: dict[str, bool] = {}

    def proves(self, query: Query, claim: Condition, *, portable: bool = False) -> bool:
        """Whether `claim` is certain to hold of the query's rows. False means only unproved.

        A `portable` proof uses nothing that another engine may do differently from DuckDB.
        """
        question = repr((_PROVER_VERSION, query, claim, portable))
        digest = hashlib.sha256(question.encode(errors="backslashreplace")).hexdigest()[:32]
        if digest in self._earlier:
            self.answers[digest] = self._earlier[digest]
        elif digest not in self.answers:
            from tablewright.contracts.proofs.claims import proves

            self.answers[digest] = proves(query, claim, portable)
        return self.answers[digest]

    def implies(self, table: Facts, claim: Condition, *, portable: bool = False) -> bool:
        """Whether what is known of a table makes `claim` true of it."""
        if claim in table.conditions:
            return True
        if isinstance(claim, Unique):
            keys = (known.columns for known in table.conditions if isinstance(known, Unique))
            return any(set(key) <= set(claim.columns) for key in keys)
        if not isinstance(claim, Predicate):
            return False
        alone = Facts("t", table.columns, table.conditions)
        query = Query("select * from t", (alone,), table.columns)
        return self.proves(query, claim, portable=portable)
