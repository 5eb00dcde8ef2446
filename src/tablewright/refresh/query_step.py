"""Refreshes one derived query: chooses a strategy, then maintains or recomputes the table."""

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.engines.base import Relation
from tablewright.refresh import fallback, plan_cache
from tablewright.refresh.operators.aggregate import Aggregate
from tablewright.refresh.operators.evaluation import CheaperToRecompute, Evaluation
from tablewright.refresh.operators.operator import Operator, listed
from tablewright.refresh.operators.repeats import drop_repeated_groups
from tablewright.refresh.operators.rowwise import Select
from tablewright.refresh.plan import STATE_PREFIX, QueryPlan
from tablewright.refresh.repair import UPGRADED, Repair
from tablewright.refresh.report import StageRefresh
from tablewright.refresh.step import Step, StepContext
from tablewright.sql.recursion import deep_recursion
from tablewright.storage import changesets, schema, writes
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write

# Beyond this, the database takes longer to plan a difference than to recompute a small input.
_MAX_SQL_SIZE_FOR_SMALL_INPUT = 100


class QueryStep(Step):
    plan: QueryPlan

    def __init__(
        self, context: StepContext, node: Derived, stage: StageRefresh, helper: str | None = None
    ) -> None:
        super().__init__(context, node, stage, helper)
        retry = self.options.strategy == "full"
        planned = plan_cache.get_plan(self.tx, node, self.inputs, helper=bool(helper), retry=retry)
        self._failed = context.failures.get(node.name)
        if self._failed:
            self.failure = self._failed.reason
            if self._failed.gives_up and planned.plan.direct:
                planned = planned.without_operators(self.failure)
        elif self.record and (planned.gave_up or planned.signature == self.record.signature):
            self.failure = self.record.failure
        self._planned, self.gave_up = planned, planned.gave_up
        self.plan, self.signature = planned.plan, planned.signature

    def columns_used(self, table: StoredTable) -> list[str]:
        return self.plan.used.get(table.name, [])

    @deep_recursion()
    def run(self) -> None:
        plan, tx, repair = self.plan, self.tx, Repair.if_due(self, self.plan)
        self.begin()
        if plan.clock:
            values = plan.over(plan.clock, self.feeds, tx.dialect, self.options.now)
            self.clock = plan_cache.digest(repr(tx.session.fetch(values)))
        reason, write = self.reason_to_recompute(), None
        if reason is None and not any(self.feeds[fold(name)].changed for name in plan.reads):
            strategy, reason = "unchanged", "no source changed"
        else:
            # State tables are written directly, and a joined transaction must know that.
            tx.steps += 1
            reason = reason or plan.reason or (self._failed and self._failed.reason) or None
            try:
                if reason is None:
                    with fallback.maintaining(self.node.name, failed_before=bool(self.failure)):
                        write, self.failure = self._maintain(), ""
            except CheaperToRecompute as cheaper:
                reason = str(cheaper)
            if reason:
                with fallback.recomputing(self.node.name, plan):
                    if repair and reason == UPGRADED:
                        write = repair.run(self._recompute)
                    else:
                        write = self._recompute()
            strategy = "full" if reason else "incremental"
            reason = reason or "maintained from the changes"
        self.stage.not_maintained = plan.reason
        plan_cache.save(tx, self.node.name, self._planned)
        self.finish(strategy, reason, write)

    def reason_to_recompute(self) -> str | None:
        record = self.record
        if record is None or record.fingerprint != self.node.fingerprint or record.tz != self.tx.tz:
            return "; ".join(filter(None, [super().reason_to_recompute(), self.plan.reason]))
        # Another plan may read other columns, which must not be taken for a change in them.
        if record.is_from_earlier_release and record.clock == self.clock:
            return UPGRADED
        if record.gave_up != self.gave_up:
            return self.plan.reason or "asked for"
        return super().reason_to_recompute()

    def _maintain(self) -> Write | None:
        plan, tx, table = self.plan, self.tx, self.tx.table(self.node.name)
        top = plan.top_aggregate
        closed: dict[Operator, str] = {top: self.closed} if top and self.closed else {}
        forced = self.options.strategy == "incremental"
        run = Evaluation(tx.session, self.feeds, plan.states(table), forced=forced, closed=closed)
        size, work = run.estimate(plan.root)
        run.require_small_share(plan.root, work, size, "its input")
        is_long = plan.sql_size > _MAX_SQL_SIZE_FOR_SMALL_INPUT
        if is_long and not forced and not run.is_large(plan.root):
            raise CheaperToRecompute("the query is long and its input is small")
        changes = run.changes(plan.root)
        if changes is None:
            return None
        if found := _one_row_per_group(plan):
            return _replace_groups(tx, table, run, *found)
        exact = tx.dialect.infers_reference_types
        named = [
            f"{own if exact else tx.dialect.cast(own, column.type)} as {column.physical}"
            for own, column in zip(plan.root.columns, table.columns, strict=True)
        ]
        signed = f"select {listed(named)}, w as weight from ({changes}) q"
        return writes.apply(tx, table, changesets.netting(tx.session, table, signed))

    def _recompute(self) -> Write:
        plan, tx = self.plan, self.tx
        table = self.create_or_alter(plan.columns)
        has_state = self.record is not None and self.record.signature == self.signature
        if not has_state:
            schema.drop_states(tx, table)
            for number, operator in enumerate(plan.stateful):
                schema.create_state(tx, table, f"{STATE_PREFIX}{number}", operator.state_columns)
        self.closed = None
        if plan.operators:
            run = Evaluation(tx.session, self.feeds, plan.states(table), has_state=has_state)
            if has_state and self.options.strategy == "full":
                drop_repeated_groups(run, plan.stateful)
            for operator in plan.stateful:
                operator.rebuild(run)
                if tx.session.needs_indexes:
                    tx.session.execute(f"analyze {run.states[operator]}")
            rows = plan.root.rows(run)
        else:
            rows = plan.over(plan.direct or "", self.feeds, tx.dialect, self.options.now)
        # The table has no key, so the write needs to know only that there may be rows.
        result = Relation(f"({plan.typed(rows, tx.dialect)})", 1)
        return writes.replace(tx, tx.table(table.name), result)


def _one_row_per_group(plan: QueryPlan) -> tuple[Aggregate, list[str]] | None:
    """If the result is just an aggregate's groups, return the aggregate and the columns used."""
    root = plan.root
    if not isinstance(root, Select) or root.where or root.copies:
        return None
    top = root.inputs[0]
    shown = [root.values[name].sql.strip('"') for name in root.columns]
    if isinstance(top, Aggregate) and set(top.keys) <= set(shown) <= set(top.columns):
        return top, shown
    return None


def _replace_groups(
    tx: Transaction, table: StoredTable, run: Evaluation, top: Aggregate, shown: list[str]
) -> Write:
    """Replace the changed groups' rows by key. Groups are unique, so nothing needs netting."""
    old_keys, new_rows = top.changed_groups(run, shown)
    stored = dict(zip(shown, table.columns, strict=True))
    same = [
        tx.dialect.same(f"t.{stored[key].physical}", f"k.{key}", kind)
        for key, kind in top.keys.items()
    ]
    removed = tx.retire(table, " and ".join(same) or "true", using=f"({old_keys}) k")
    added = tx.append(table, new_rows)
    if added or removed:
        tx.change(table).writes += 1
    return Write(table.head.version, added, 0, removed)
