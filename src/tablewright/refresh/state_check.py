"""Compares each operator's stored state with the state that its input gives from scratch.

State means nothing without its plan, so unlike `audit` this uses the operators. It never decides
that a table's rows are right.
"""

from decimal import Decimal
from itertools import chain

from tablewright.contracts.subject import Subject
from tablewright.contracts.totals import Totals
from tablewright.declarations.conditions import Conserves, Overall
from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.refresh import plan_cache
from tablewright.refresh.audit.bags import Difference, stored_difference
from tablewright.refresh.audit.findings import Findings
from tablewright.refresh.audit.reference import Reference
from tablewright.refresh.enforcement.filtered_feed import exclude_quarantined
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.accumulators import FloatTotal, Unordered
from tablewright.refresh.operators.aggregate import Aggregate
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Stateful, listed
from tablewright.refresh.operators.repeats import repeated_groups
from tablewright.refresh.operators.rowwise import Select
from tablewright.refresh.operators.window import Window
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.records import DerivedRecord, SourcePosition
from tablewright.sql.recursion import deep_recursion
from tablewright.storage.checks import shape_of
from tablewright.storage.reads import rows_sql
from tablewright.storage.snapshot import Snapshot


@deep_recursion()
def check_state(reference: Reference, record: DerivedRecord, found: Findings) -> None:
    """Add what is wrong with the state from which the next refresh would carry on."""
    snap, table = reference.snap, reference.snap.table(record.node.name)
    if record.tz != snap.tz or not (table.states or record.memory.get("totals")):
        return
    snap.session.set_zone(record.tz)
    feeds = {fold(n): Feed(snap.table(n), at=at.version) for n, at in record.sources.items()}
    if record.node.contract:
        exclude_quarantined(snap, record.node, feeds)
        _check_totals(record, feeds | {fold(table.name): Feed(table)}, found)
    plan = plan_cache.as_computed(snap, record)
    # Otherwise the next refresh makes the state anew.
    if plan and table.states and _can_continue(snap, record, plan):
        _check_operators(reference, record, plan, feeds, found)


def _can_continue(snap: Snapshot, record: DerivedRecord, plan: QueryPlan) -> bool:
    for name, position in record.sources.items():
        source = snap.table(name)
        if position.obstacle(source, SourcePosition.at_head(source, plan.used.get(name, []))):
            return False
    return True


def _check_totals(record: DerivedRecord, feeds: dict[str, Feed], found: Findings) -> None:
    """Check the running sums of `overall` and `conserves`."""
    node, kept = record.node, record.memory.get("totals", {})
    discharged = chain.from_iterable(record.memory.get("discharged", {}).values())
    on_data = {(fold(name), text) for name, text, how in discharged if how == "data"}
    totals: list[tuple[str, str]] = []
    for name, conditions in (*node.contract.requires.items(), (node.name, node.contract.ensures)):
        for c in conditions:
            if isinstance(c, Overall | Conserves) and (fold(name), str(c)) in on_data:
                totals.append((name, c.sql))
                totals += [(c.source, c.source_sql or c.sql)] if isinstance(c, Conserves) else []
    for name, sql in totals:
        feed, fresh = feeds[fold(name)], Totals({})
        if feed.table.layout_at(feed.at) is feed.table.layout:
            subject = Subject(shape_of(feed.table), feed, incremental=False)
            fresh.value(feed.table.snapshot.session, subject, sql)
        for label in fresh.kept.keys() & kept.keys():
            if _as_numbers(fresh.kept[label]) != _as_numbers(kept[label]):
                found.damage.append(f"{node.name} has a wrong running total of `{sql}`")


def _as_numbers(totals: list[list[str]]) -> list[Decimal]:
    return [Decimal(number) for total in totals for number in total]


def _check_operators(
    reference: Reference,
    record: DerivedRecord,
    plan: QueryPlan,
    feeds: dict[str, Feed],
    found: Findings,
) -> None:
    snap, table = reference.snap, reference.snap.table(record.node.name)
    run = Evaluation(snap.session, feeds, plan.states(table))
    shown = plan.root
    while isinstance(shown, Select):
        shown = shown.inputs[0]
    for operator in plan.stateful:
        columns = operator.state_columns
        computed = f"select {listed(columns)} from ({operator.computed(run)}) q"
        if record.closed and operator is plan.top_aggregate:
            computed += f" where ({record.closed}) is not true"
        stored = f"select {listed(columns)} from {run.states[operator]}"
        apart = stored_difference(reference, stored, computed, list(columns.values()))
        what = f"the state of its {type(operator).__name__.lower()}"
        wrong, open_ = _judge(run, operator, apart) if apart else (0, 0)
        if repeated := repeated_groups(run, operator):
            wrong += run.session.value(f"select count(*) from ({repeated}) q")
        if wrong:
            found.damage.append(f"{table.name} has {counted(wrong, 'wrong row')} in {what}")
            return  # The operators above read this state.
        # What the table shows of the state is verified with its rows.
        if open_ and operator is not shown:
            found.doubts.append(f"{what} depends on the order of rows")
    if not (plan.deterministic or record.closed or found.damage):
        # The table and the state might each hold a valid answer, but not the same one.
        sides = rows_sql(table, snap.dialect), plan.typed(plan.root.rows(run), snap.dialect)
        apart = stored_difference(reference, *sides, list(table.types.values()))
        if apart and (wrong := apart.count()):
            found.damage.append(f"{table.name} differs from its state in {counted(wrong, 'row')}")


def _judge(run: Evaluation, operator: Stateful, apart: Difference) -> tuple[int, int]:
    """Count the rows that are wrong, and those that another order of rows might explain."""
    columns = list(operator.state_columns)

    def count(rows: Difference, names: set[str]) -> int:
        return rows.count([n for n, name in enumerate(columns) if name in names])

    if isinstance(operator, Aggregate):
        # A drift is a bound on past rounding, which no recompute can give.
        drifts = {f"{a.name}_drift" for a in operator.accumulators if isinstance(a, FloatTotal)}
        loose = {a.name for a in operator.accumulators if type(a) is Unordered}
        known = set(columns) - drifts
        return count(apart, known - loose), count(apart, known)
    if not isinstance(operator, Window) or _is_reproduced(run, operator):
        return apart.count(), 0
    positions = set(operator.positions.values())
    if operator.where and not set(operator.where.columns) <= positions:
        return 0, apart.count()
    rows = count(apart, set(operator.keys if operator.where else operator.carried))
    return max(rows, count(apart, {*operator.keys, *positions})), apart.count()


def _is_reproduced(run: Evaluation, window: Window) -> bool:
    """Whether computing a window again, with ties going to the stored rows, must give those."""
    if not window.exact or not window.tie_preserving:
        return window.exact
    # Equal rows cannot be told apart, and a filter may have dropped rows that came earlier.
    same = f"group by {listed(window.carried)}" if window.carried else ""
    doubts = [f"select 1 from ({window.inputs[0].rows(run)}) i {same} having count(*) > 1"]
    if window.where:
        positions = set(window.positions.values())
        if len(positions) > 1 or set(window.where.columns) != positions:
            return False
        partition = f"group by {listed(window.keys)}" if window.keys else ""
        gap = f"max({positions.pop()}) > count(*)"
        doubts.append(f"select 1 from ({window.computed(run)}) i {partition} having {gap}")
    return not any(run.session.fetch(f"{query} limit 1") for query in doubts)
