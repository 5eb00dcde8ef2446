"""The operator for outer, semi and anti joins and subqueries."""

from __future__ import annotations

from dataclasses import dataclass, field

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import (
    Expression,
    Operator,
    columns_of,
    listed,
    select_items,
    signed,
    union_all,
)

# The placeholder for the right side's rows. No query can contain this character.
RIGHT = "\0"


@dataclass(eq=False)
class Lookup(Operator):
    """Looks up each left row in the right input.

    `clause` is a join or a WHERE, and `values` are subqueries; one of them contains `RIGHT`. A
    right row affects only the left rows for which `match` is true. Under the three-valued logic
    of IN, a NULL in either column of `nullable` matches everything.
    """

    kind: str
    match: Expression
    clause: Expression | None = None
    values: dict[str, Expression] = field(default_factory=dict)
    nullable: list[str] = field(default_factory=list)
    has_ties: bool = False

    @classmethod
    def left_join(cls, left: Operator, right: Operator, kind: str, match: Expression) -> Lookup:
        clause = Expression(f"left join {RIGHT} on {match}", match.columns)
        return cls([left, right], left.columns | right.columns, kind, match, clause)

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        left, right = (source.rows(run, old=old) for source in self.inputs)
        return self._apply(left, right, [])

    def changes(self, run: Evaluation) -> str | None:
        left, right = self.inputs
        left_changes, right_changes = run.changes(left), run.changes(right)
        affected = right_changes and self._affected_rows(run, right_changes)
        # Look these up in the old right side: the changed left rows, and the affected ones.
        removed = affected and signed(left.columns, affected, -1)
        probes: str | None = union_all(filter(None, [left_changes, removed]))
        before, after = right.rows(run, old=True), right.rows(run)
        if probes and run.is_large(right) and self.match.sql != "true" and not self.nullable:
            probes = run.materialize(probes)
            if probes:
                before, after = self._matched_right_rows(run, probes, right_changes)
        if not probes:
            return None
        if not affected:
            return run.materialize(self._apply(probes, before, ["w"]))
        again = signed(left.columns, affected, 1)
        sides = [self._apply(probes, before, ["w"]), self._apply(again, after, ["w"])]
        return run.materialize(run.net(self.columns, union_all(sides)))

    def prune(self, needed: set[str]) -> set[str]:
        self.values = {name: sql for name, sql in self.values.items() if name in needed}
        used = columns_of(self.match, self.clause, *self.values.values()) | set(self.nullable)
        return super().prune(needed) | used

    @property
    def deterministic(self) -> bool:
        return not self.has_ties

    def describe(self) -> str:
        if self.match.sql == "true":
            return f"{self.kind}: recompute every row when the right side changes"
        return f"{self.kind}: recompute touched keys"

    def _affected_rows(self, run: Evaluation, changes: str) -> str | None:
        left = self.inputs[0]
        rows, match = left.rows(run), self.match.sql
        unknown = []
        if self.nullable:
            value, option = self.nullable
            if run.session.value(f"select count(*) from ({changes}) d where {option} is null"):
                match = "true"
            else:
                unknown = [f"select * from ({rows}) i where {value} is null"]
        found = run.matching(rows, changes, match)
        if match == "true":
            found = f"select * from ({rows}) i where exists ({changes})"
        affected = run.temp(union_all([found, *unknown]))
        total = run.estimate(left).size
        run.require_small_share(left, affected.count, total, f"the rows of a {self.kind}")
        return affected.sql if affected.count else None

    def _matched_right_rows(
        self, run: Evaluation, probes: str, changes: str | None
    ) -> tuple[str, str]:
        """Return the old and new right rows that match `probes`, scanning the right side once."""
        right = self.inputs[1]
        matched = run.temp(run.matching(right.rows(run), probes, self.match.sql)).sql
        after = f"select * from {matched}"
        if changes is None:
            return after, after
        reached = run.matching(changes, probes, self.match.sql)
        undone = f"select {listed(right.columns, ['-w'])} from ({reached}) d"
        before = run.net(right.columns, union_all([signed(right.columns, matched, 1), undone]))
        return f"select {listed(right.columns)} from ({before}) d", after

    def _apply(self, left: str, right: str, sign: list[str]) -> str:
        items = select_items(self.columns, self.values)
        sql = f"select {listed(items, sign)} from ({left}) l {self.clause or ''}"
        return sql.replace(RIGHT, f"({right}) r")
