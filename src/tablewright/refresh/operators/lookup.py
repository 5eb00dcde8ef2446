"""Outer, semi and anti joins and subqueries: each left row looks something up on the right."""

from __future__ import annotations

from dataclasses import dataclass, field

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Operator, listed, mentioned, signed, union_all

# Marks the place of the right side's rows. No query can contain this character.
RIGHT = "\0"


@dataclass(eq=False)
class Lookup(Operator):
    """`clause` is a join or a WHERE, and `values` are subqueries; one of them holds `RIGHT`.

    A right row can only matter to the left rows for which `match` is true. Under the
    three-valued logic of IN, a NULL in either column of `nullable` matches everything.
    """

    kind: str
    match: str
    clause: str = ""
    values: dict[str, str] = field(default_factory=dict)
    nullable: list[str] = field(default_factory=list)
    open_ties: bool = False

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        left, right = (source.rows(run, old=old) for source in self.inputs)
        return self._over(left, right, [])

    def changes(self, run: Evaluation) -> str | None:
        left, right = self.inputs
        moved, looked_up = run.changes(left), run.changes(right)
        touched = looked_up and self._touched(run, looked_up)
        # The rows to look up as the right side was: those that came or went, and those touched.
        asked = union_all(filter(None, [moved, touched and signed(left.columns, touched, -1)]))
        before, after = right.rows(run, old=True), right.rows(run)
        if asked and run.large(right) and self.match != "true" and not self.nullable:
            asked = run.kept(asked) or ""
            before, after = self._within_reach(run, asked, looked_up) if asked else ("", "")
        if not asked:
            return None
        if not touched:
            return run.kept(self._over(asked, before, ["w"]))
        again = signed(left.columns, touched, 1)
        sides = [self._over(asked, before, ["w"]), self._over(again, after, ["w"])]
        return run.kept(run.net(self.columns, union_all(sides)))

    def keep(self, needed: set[str]) -> set[str]:
        self.values = {name: sql for name, sql in self.values.items() if name in needed}
        used = mentioned(self.match, self.clause, *self.values.values(), *self.nullable)
        return super().keep(needed) | used

    @property
    def settled(self) -> bool:
        return not self.open_ties

    def describe(self) -> str:
        scope = "every row when the right side changes" if self.match == "true" else "touched keys"
        return f"{self.kind}: recompute {scope}"

    def _touched(self, run: Evaluation, changes: str) -> str | None:
        left = self.inputs[0]
        rows, match = left.rows(run), self.match
        unknown = []
        if self.nullable:
            value, option = self.nullable
            if run.row(f"select count(*) from ({changes}) d where {option} is null")[0]:
                match = "true"
            else:
                unknown = [f"select * from ({rows}) i where {value} is null"]
        found = run.matching(rows, changes, match)
        if match == "true":
            found = f"select * from ({rows}) i where exists ({changes})"
        touched = run.temp(union_all([found, *unknown]))
        run.weigh(left, touched.count, run.estimate(left).size, f"the rows of a {self.kind}")
        return touched.sql if touched.count else None

    def _within_reach(self, run: Evaluation, asked: str, changes: str | None) -> tuple[str, str]:
        """The old and new right rows that matter to `asked`, from one pass over the right side."""
        right = self.inputs[1]
        near = run.temp(run.matching(right.rows(run), asked, self.match)).sql
        after = f"select * from {near}"
        if changes is None:
            return after, after
        reached = run.matching(changes, asked, self.match)
        undone = f"select {listed(right.columns, ['-w'])} from ({reached}) d"
        before = run.net(right.columns, union_all([signed(right.columns, near, 1), undone]))
        return f"select {listed(right.columns)} from ({before}) d", after

    def _over(self, left: str, right: str, sign: list[str]) -> str:
        items = [f"{self.values[c]} as {c}" if c in self.values else c for c in self.columns]
        sql = f"select {listed(items, sign)} from ({left}) l {self.clause}"
        return sql.replace(RIGHT, f"({right}) r")
