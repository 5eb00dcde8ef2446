"""The operator for GROUP BY and DISTINCT, which stores a row of accumulators for each group."""

from collections.abc import Mapping
from dataclasses import dataclass

from tablewright.refresh.operators.accumulators import Accumulator, Pick
from tablewright.refresh.operators.evaluation import CheaperToRecompute, Evaluation, any_null
from tablewright.refresh.operators.operator import Stateful, aliased, listed, signed, union_all


@dataclass(frozen=True)
class Formula:
    """An aggregate's result. In `template`, {0}, {1}, ... stand for the state's `columns`."""

    template: str
    columns: list[str]

    def sql(self, prefix: str) -> str:
        return self.template.format(*(prefix + column for column in self.columns))


@dataclass(eq=False)
class Aggregate(Stateful):
    """Computes `results` from the `accumulators` and the row count `n` of each group.

    Without keys there is always exactly one group, even if there are no rows.
    """

    keys: dict[str, str]
    accumulators: list[Accumulator]
    results: dict[str, Formula]

    @property
    def state_columns(self) -> dict[str, str]:
        return self.keys | self._accumulated

    @property
    def deterministic(self) -> bool:
        return all(accumulator.deterministic for accumulator in self.accumulators)

    @property
    def _accumulated(self) -> dict[str, str]:
        return {"n": "bigint"} | {c: t for a in self.accumulators for c, t in a.columns.items()}

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return f"select {listed(aliased(self._values()))} from ({run.stored(self, old=old)}) g"

    def computed(self, run: Evaluation) -> str:
        computed = self._group_rows(run, self.inputs[0].rows(run))
        if self.deterministic or not run.has_state:
            return computed
        keys = [f"f.{key}" for key in self.keys]
        values = self._recomputed({column: f"s.{column}" for column in self._accumulated})
        return (
            f"select {listed(keys, aliased(values))} from ({computed}) f "
            f"left join {run.states[self]} s on {run.same(self.keys, 'f', 's')}"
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
        touched = run.groups[self] = self._recompute_stale(run, merged.sql)
        remaining = f"select {listed(self.state_columns)} from {touched} where {self._exists}"
        earlier = listed(self.keys, (f"old_{c} as {c}" for c in self._accumulated))
        stored = f"select {earlier} from {touched} where old_n is not null"
        run.replace_keys(self, self.keys, f"select * from {touched}", touched, stored, remaining)
        visible = dict.fromkeys(c for result in self.results.values() for c in result.columns)
        changed = [f"{column} is distinct from old_{column}" for column in visible]
        differs = " or ".join(["old_n is null", "n = 0", *changed])
        differing = f"{touched} where ({differs})"
        removed = signed(aliased(self._values(old=True)), f"{differing} and old_n is not null", -1)
        added = signed(aliased(self._values()), f"{differing} and {self._exists}", 1)
        return union_all([removed, added])

    def changed_groups(self, run: Evaluation, shown: list[str]) -> tuple[str, str]:
        """After `changes`, return the keys and the rows of the groups where `shown` differ."""
        before, after = self._values(old=True), self._values()
        results = [column for column in shown if column in self.results]
        changed = [f"({before[c]}) is distinct from ({after[c]})" for c in results]
        differs = " or ".join(["old_n is null", f"not ({self._exists})", *changed])
        groups = f"from {run.groups[self]} where ({differs})"
        values = listed(f"{after[name]} as r{position}" for position, name in enumerate(shown))
        keys = f"select {listed(self.keys)} {groups}"
        return keys, f"select {values} {groups} and {self._exists}"

    def prune(self, needed: set[str]) -> set[str]:
        super().prune(needed)
        self.results = {name: result for name, result in self.results.items() if name in needed}
        used = {column for result in self.results.values() for column in result.columns}
        self.accumulators = [a for a in self.accumulators if a.name in used]
        return {*self.keys, *(column for a in self.accumulators for column in a.reads)}

    def describe(self) -> str:
        name = "aggregate" if self.results else "distinct"
        if any(accumulator.stale() == "true" for accumulator in self.accumulators):
            return f"{name}: recompute touched groups"
        if any(accumulator.stale() for accumulator in self.accumulators):
            return f"{name}: accumulators; recompute a group where merging is not exact"
        return f"{name}: accumulators"

    @property
    def _exists(self) -> str:
        return "n > 0" if self.keys else "true"

    def _values(self, *, old: bool = False) -> dict[str, str]:
        """Return each output column's SQL, over the accumulators or their `old_*` values."""
        results = {name: r.sql("old_" if old else "") for name, r in self.results.items()}
        return {name: results.get(name, name) for name in self.columns}

    def _by_group(self, values: Mapping[str, str], rows: str) -> str:
        group = f" group by {listed(self.keys)}" if self.keys else ""
        return f"select {listed(self.keys, aliased(values))} from ({rows}) i{group}"

    def _group_rows(self, run: Evaluation, rows: str) -> str:
        values = {"n": "count(*)"}
        for accumulator in self.accumulators:
            values |= accumulator.computed(run.dialect)
        picks = [a for a in self.accumulators if isinstance(a, Pick)]
        if picks and run.has_state:
            values |= {pick.name: pick.tie_preserving for pick in picks}
            rows = (
                f"select i.*, {listed(f's.{pick.name} as was_{pick.name}' for pick in picks)} "
                f"from ({rows}) i left join {run.states[self]} s on {run.same(self.keys, 'i', 's')}"
            )
        return self._by_group(values, rows)

    def _merged(self, run: Evaluation, changes: str) -> str:
        """Return a query for the touched groups: stored values as `old_*`, and merged values."""
        partial, merged = {"n": "coalesce(sum(w), 0)"}, {"n": "coalesce(s.n, 0) + d.n"}
        for accumulator in self.accumulators:
            partial |= accumulator.partial(run.dialect)
            merged |= accumulator.merged()
        values = {key: f"d.{key}" for key in self.keys} | {"stored_at": f"s.{run.dialect.row_id}"}
        for column, kind in self._accumulated.items():
            values[f"old_{column}"] = f"s.{column}"
            # By DuckDB's rules only counts widen in the merge, and each cast adds planning time.
            exact = run.dialect.infers_reference_types and kind != "bigint"
            values[column] = merged[column] if exact else run.dialect.cast(merged[column], kind)
        if stale_tests := [test for a in self.accumulators if (test := a.stale())]:
            values["stale"] = f"coalesce({' or '.join(stale_tests)}, false)"
        return (
            f"select {listed(aliased(values))} from ({self._by_group(partial, changes)}) d "
            f"left join {run.states[self]} s on {run.same(self.keys, 'd', 's')}"
        )

    def _recompute_stale(self, run: Evaluation, merged: str) -> str:
        if not any(accumulator.stale() for accumulator in self.accumulators):
            return merged
        stale = f"select * from {merged} where stale and {self._exists}"
        [(groups, rows, nulls, total)] = run.session.fetch(
            f"select count(*), sum(n), count(*) filter (where {any_null(self.keys)}), "
            f"(select sum(n) from {run.states[self]}) from ({stale}) t"
        )
        if not groups:
            return merged
        run.require_small_share(self, float(rows), float(total or 0), "the grouped rows")
        members = self.inputs[0].rows(run)
        if self.keys:
            members = run.matching(members, stale, run.same(self.keys, "i", "k", nulls=nulls > 0))
        recomputed = self._recomputed({column: f"t.old_{column}" for column in self._accumulated})
        unchanged = [*self.keys, "stored_at", *(f"old_{column}" for column in self._accumulated)]
        values = {column: f"t.{column}" for column in unchanged}
        for column, kind in self._accumulated.items():
            choice = f"case when f.n is null then t.{column} else {recomputed[column]} end"
            values[column] = run.dialect.cast(choice, kind)
        return run.temp(
            f"select {listed(aliased(values))} from {merged} t "
            f"left join ({self._group_rows(run, members)}) f on {run.same(self.keys, 't', 'f')}"
        ).sql

    def _recomputed(self, before: dict[str, str]) -> dict[str, str]:
        values = {"n": "f.n"}
        for accumulator in self.accumulators:
            values |= accumulator.after_recompute(before)
        return values

    def _reopen(self, run: Evaluation, changes: str) -> str:
        """Restore the dropped accumulators of the closed time buckets that the changes touch."""
        changes = f"select * from {run.temp(changes).sql}"
        closed = run.materialize(f"select * from ({changes}) d where {run.closed[self]}")
        if closed and not self.deterministic:
            raise CheaperToRecompute("a closed time bucket changed")
        if closed:
            before = self.inputs[0].rows(run, old=True)
            members = run.matching(before, closed, run.same(self.keys, "i", "k"))
            run.session.execute(f"delete from {run.states[self]} where {run.closed[self]}")
            run.session.execute(f"insert into {run.states[self]} {self._group_rows(run, members)}")
        return changes
