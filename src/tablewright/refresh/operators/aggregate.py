"""GROUP BY and DISTINCT: a row of accumulators for each group."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tablewright.refresh.operators.accumulators import KINDS, Accumulator, Pick
from tablewright.refresh.operators.evaluation import CheaperToRecompute, Evaluation, any_null
from tablewright.refresh.operators.operator import Stateful, listed, mentioned, union_all

_MEASURE = re.compile(r"\b(?:n|x\d+_\w*)\b")


@dataclass(eq=False)
class Aggregate(Stateful):
    """`results` are computed from `slots` (kind, name, type, SQL) and the group's row count `n`.

    Without keys there is always exactly one group, even of no rows.
    """

    keys: dict[str, str]
    slots: list[list[str]]
    results: dict[str, str]

    @property
    def accumulators(self) -> list[Accumulator]:
        return [KINDS[kind](*fields) for kind, *fields in self.slots]

    @property
    def state_columns(self) -> dict[str, str]:
        return self.keys | self._measures

    @property
    def settled(self) -> bool:
        return all(accumulator.settled for accumulator in self.accumulators)

    @property
    def _measures(self) -> dict[str, str]:
        return {"n": "bigint"} | {c: t for a in self.accumulators for c, t in a.columns.items()}

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return f"select {listed(_named(self._values()))} from ({run.stored(self, old=old)}) g"

    def computed(self, run: Evaluation) -> str:
        fresh = self._grouped(run, self.inputs[0].rows(run))
        if self.settled or not run.remembers:
            return fresh
        values = self._reread({column: f"s.{column}" for column in self._measures})
        return (
            f"select {listed((f'f.{key}' for key in self.keys), _named(values))} from ({fresh}) f "
            f"left join {run.state(self)} s on {run.same(self.keys, 'f', 's')}"
        )

    def changes(self, run: Evaluation) -> str | None:
        changes = run.changes(self.inputs[0])
        if changes is None:
            return None
        if self in run.closed:
            changes = self._reopen(run, changes)
        merged = run.temp(self._merged(run, changes))
        if not merged.count:
            return None
        touched = run.groups[self] = self._with_rereads(run, merged.sql)
        alive = f"select {listed(self.state_columns)} from {touched} where {self._alive}"
        earlier = listed(self.keys, (f"old_{c} as {c}" for c in self._measures))
        stored = f"select {earlier} from {touched} where old_n is not null"
        run.replace_keys(self, self.keys, f"select * from {touched}", touched, stored, alive)
        visible = dict.fromkeys(_MEASURE.findall(" ".join(self.results.values())))
        moved = [f"{column} is distinct from old_{column}" for column in visible]
        differs = " or ".join(["old_n is null", "n = 0", *moved])
        differing = f"from {touched} where ({differs})"
        return union_all(
            f"select {listed(values, [f'{sign} as w'])} {differing} and {exists}"
            for values, sign, exists in (
                (_named(self._values(old=True)), -1, "old_n is not null"),
                (_named(self._values()), 1, self._alive),
            )
        )

    def changed_groups(self, run: Evaluation, shown: list[str]) -> tuple[str, str]:
        """After `changes`: the keys of the groups that differ in these columns, and their rows."""
        before, after = self._values(old=True), self._values()
        moved = [f"({before[c]}) is distinct from ({after[c]})" for c in shown if c in self.results]
        differs = " or ".join(["old_n is null", f"not ({self._alive})", *moved])
        groups = f"from {run.groups[self]} where ({differs})"
        values = listed(f"{after[name]} as r{position}" for position, name in enumerate(shown))
        return f"select {listed(self.keys)} {groups}", f"select {values} {groups} and {self._alive}"

    def keep(self, needed: set[str]) -> set[str]:
        super().keep(needed)
        self.results = {name: sql for name, sql in self.results.items() if name in needed}
        used = mentioned(*self.results.values())
        self.slots = [slot for slot in self.slots if slot[1] in used]
        return set(self.keys) | mentioned(*(slot[3] for slot in self.slots))

    def describe(self) -> str:
        name = "aggregate" if self.results else "distinct"
        if not all(accumulator.merges for accumulator in self.accumulators):
            return f"{name}: recompute touched groups"
        if any(accumulator.stale() for accumulator in self.accumulators):
            return f"{name}: accumulators; recompute a group where merging is not exact"
        return f"{name}: accumulators"

    @property
    def _alive(self) -> str:
        return "n > 0" if self.keys else "true"

    def _values(self, *, old: bool = False) -> dict[str, str]:
        """Each column of a group, from its accumulators or from their `old_*` values."""
        prefixed = r"old_\g<0>" if old else r"\g<0>"
        results = {name: _MEASURE.sub(prefixed, sql) for name, sql in self.results.items()}
        return {name: results.get(name, name) for name in self.columns}

    def _by_group(self, values: Mapping[str, str], rows: str) -> str:
        group = f" group by {listed(self.keys)}" if self.keys else ""
        return f"select {listed(self.keys, _named(values))} from ({rows}) i{group}"

    def _grouped(self, run: Evaluation, rows: str) -> str:
        values = {"n": "count(*)"}
        for accumulator in self.accumulators:
            values |= accumulator.computed(run.dialect)
        picks = [a for a in self.accumulators if isinstance(a, Pick)]
        if picks and run.remembers:
            values |= {pick.name: pick.tie_keeping for pick in picks}
            rows = (
                f"select i.*, {listed(f's.{pick.name} as was_{pick.name}' for pick in picks)} "
                f"from ({rows}) i left join {run.state(self)} s on {run.same(self.keys, 'i', 's')}"
            )
        return self._by_group(values, rows)

    def _merged(self, run: Evaluation, changes: str) -> str:
        """Each touched group: its stored values as `old_*`, and its values after the merge."""
        partial, merged = {"n": "coalesce(sum(w), 0)"}, {"n": "coalesce(s.n, 0) + d.n"}
        for accumulator in self.accumulators:
            partial |= accumulator.partial(run.dialect)
            merged |= accumulator.merged()
        values = {key: f"d.{key}" for key in self.keys} | {"stored_at": f"s.{run.dialect.row_id}"}
        for column, kind in self._measures.items():
            values[f"old_{column}"] = f"s.{column}"
            # By DuckDB's rules only counts widen in the merge, and each cast adds planning time.
            exact = run.dialect.infers_reference_types and kind != "bigint"
            values[column] = merged[column] if exact else run.dialect.cast(merged[column], kind)
        if doubts := [test for a in self.accumulators if (test := a.stale())]:
            values["stale"] = f"coalesce({' or '.join(doubts)}, false)"
        return (
            f"select {listed(_named(values))} from ({self._by_group(partial, changes)}) d "
            f"left join {run.state(self)} s on {run.same(self.keys, 'd', 's')}"
        )

    def _with_rereads(self, run: Evaluation, merged: str) -> str:
        if not any(accumulator.stale() for accumulator in self.accumulators):
            return merged
        stale = f"select * from {merged} where stale and {self._alive}"
        groups, rows, nulls, total = run.row(
            f"select count(*), sum(n), count(*) filter (where {any_null(self.keys)}), "
            f"(select sum(n) from {run.state(self)}) from ({stale}) t"
        )
        if not groups:
            return merged
        run.weigh(self, float(rows), float(total or 0), "the grouped rows")
        members = self.inputs[0].rows(run)
        if self.keys:
            members = run.matching(members, stale, run.same(self.keys, "i", "k", nulls=nulls > 0))
        reread = self._reread({column: f"t.old_{column}" for column in self._measures})
        kept = [*self.keys, "stored_at", *(f"old_{column}" for column in self._measures)]
        values = {column: f"t.{column}" for column in kept}
        for column, kind in self._measures.items():
            choice = f"case when f.n is null then t.{column} else {reread[column]} end"
            values[column] = run.dialect.cast(choice, kind)
        return run.temp(
            f"select {listed(_named(values))} from {merged} t "
            f"left join ({self._grouped(run, members)}) f on {run.same(self.keys, 't', 'f')}"
        ).sql

    def _reread(self, before: dict[str, str]) -> dict[str, str]:
        values = {"n": "f.n"}
        for accumulator in self.accumulators:
            values |= accumulator.reread(before)
        return values

    def _reopen(self, run: Evaluation, changes: str) -> str:
        """Restate the touched groups whose accumulators were dropped, as they were before."""
        changes = f"select * from {run.temp(changes).sql}"
        closed = run.kept(f"select * from ({changes}) d where {run.closed[self]}")
        if closed and not self.settled:
            raise CheaperToRecompute("a closed time bucket changed")
        if closed:
            before = self.inputs[0].rows(run, old=True)
            members = run.matching(before, closed, run.same(self.keys, "i", "k"))
            run.execute(f"delete from {run.state(self)} where {run.closed[self]}")
            run.execute(f"insert into {run.state(self)} {self._grouped(run, members)}")
        return changes


def _named(values: Mapping[str, str]) -> list[str]:
    return [f"{sql} as {name}" for name, sql in values.items()]
