"""Enforces a derived table's contract in a refresh: checks its inputs, then its output."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tablewright.contracts.assessment import Assessment, Requirement, Verdict
from tablewright.contracts.checking import MAX_OFFENDERS, Breach, Checker, breach_message
from tablewright.contracts.expressions import columns_read
from tablewright.contracts.prover import Prover
from tablewright.contracts.subject import Subject
from tablewright.contracts.totals import Totals
from tablewright.declarations.conditions import (
    ArrivesWithin,
    Condition,
    Conserves,
    Overall,
    References,
    other_table,
)
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.errors import PostconditionError, PreconditionError
from tablewright.refresh import plan_cache, records
from tablewright.refresh.enforcement import companions
from tablewright.refresh.enforcement.catalog import Catalog, require_proofs
from tablewright.refresh.enforcement.lateness import Lateness
from tablewright.refresh.enforcement.quarantine import Quarantine, read_quarantine
from tablewright.refresh.enforcement.quarantine_query import ReferencedTable
from tablewright.refresh.enforcement.retention import close_buckets
from tablewright.refresh.feeds import Feed
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.report import Discharged
from tablewright.refresh.step import Held, Step
from tablewright.storage.checks import shape_of, subject
from tablewright.storage.snapshot import Snapshot


def validate_contract(
    snap: Snapshot,
    node: Derived,
    plan: QueryPlan | None,
    upstream: Iterable[tuple[Derived, QueryPlan]],
    route: str | None,
) -> None:
    """Raise if a new or changed contract is invalid. `upstream` is about to be refreshed."""
    record = records.load(snap, node.name)
    if record and record.fingerprint == node.fingerprint and route is None:
        return
    catalog = Catalog(snap, snap.dialect)
    for earlier, its_plan in upstream:
        catalog.declare_node(earlier, its_plan.columns)
    prover = Prover(record.memory.get("proofs") if record else None)
    assessment = catalog.assess(node, plan, plan.columns if plan else {}, prover)
    require_proofs(node, assessment, prover, route)


class Enforcement:
    """The contract of one step.

    Between refreshes, the step's `memory` holds the `proofs`, the running `totals`, how each
    condition was `discharged`, and what is `established`: a digest of the conditions checked on
    data and of their columns. While that digest stays the same, only changes need checking.
    """

    def __init__(self, step: Step) -> None:
        self._step, self._tx, self._node = step, step.tx, step.node
        self._whole = dict(step.feeds)
        # A full refresh is also the repair, so it trusts no stored proof or total.
        trusted = {} if step.options.strategy == "full" else step.memory
        self._prover = Prover(trusted.get("proofs"))
        self._totals = Totals(trusted.get("totals", {}))
        self._established: dict[str, str] = {}
        self._catalog = Catalog(step.tx, step.tx.dialect)
        self._quarantines: dict[str, Quarantine] = {}
        self._lateness: dict[str, Lateness] = {}
        self._table_before = step.table

    def check_inputs(self) -> None:
        """Establish the preconditions, and take quarantined rows out of the step's feeds."""
        step = self._step
        self._report_quarantined()
        self._assessment = self._assess(step.plan.columns if step.plan else {})
        for requirement in self._assessment.requires:
            self._require(requirement)
        self._drop_unused()

    def check_output(self) -> None:
        """Establish the postconditions on what the step wrote, and complete its report."""
        step, table = self._step, self._tx.table(self._node.name)
        if not self._node.contract:
            step.memory.clear()
            return
        if step.plan is None:
            self._assessment = self._assess(table.types)
        verdicts = self._assessment.ensures
        conditions = [verdict.condition for verdict in verdicts if verdict.how == "data"]
        since = step.version_before
        epoch = self._table_before.epoch if self._table_before else 0
        known = self._is_established("ensures", table.name, verdicts, epoch)
        readable = since is not None and since < self._tx.next_version and table.readable(since)
        incremental = known and readable
        checker = self._checker(subject(table, since if incremental else None), ensures=True)
        if breaches := checker.check(conditions):
            raise PostconditionError(
                f"{table.name} would break what it ensures, so it keeps its earlier rows. "
                f"{breach_message(table.name, breaches)}",
                rows=checker.offenders(breaches),
            )
        lists = step.stage.postconditions, step.checked_after
        self._report(table.name, verdicts, checker.rows_checked, incremental, *lists)
        step.stage.quarantine = [quarantine.report() for quarantine in self._quarantines.values()]
        self._report_quarantined()
        if step.stage.strategy != "unchanged":
            closed = (close_buckets(step, lateness) for lateness in self._lateness.values())
            step.stage.retention = [report for report in closed if report]
        required = [(needed.source.name, needed.verdicts) for needed in self._assessment.requires]
        discharged = {
            part: [[name, str(v.condition), v.how] for name, group in groups for v in group]
            for part, groups in (("requires", required), ("ensures", [(table.name, verdicts)]))
        }
        step.memory.update(
            proofs=self._prover.answers,
            totals=self._totals.kept,
            established=self._established,
            discharged=discharged,
        )

    def _assess(self, columns: Mapping[str, str]) -> Assessment:
        step = self._step
        assessment = self._catalog.assess(self._node, step.plan, columns, self._prover)
        step.stage.route = assessment.route if self._node.contract else None
        require_proofs(self._node, assessment, self._prover, step.options.route)
        return assessment

    def _require(self, needed: Requirement) -> None:
        step, name = self._step, fold(needed.source.name)
        feed, conditions = step.feeds[name], needed.on_data
        known = self._is_established(f"requires {name}", feed.table.name, needed.verdicts)
        incremental = known and feed.since is not None
        late = None
        if any(isinstance(condition, ArrivesWithin) for condition in conditions):
            every = [verdict.condition for verdict in needed.verdicts]
            late = Lateness(self._tx, self._node.name, feed.table, every, step.options.now)
            late.catch_up(final=not step.context.joined)
            self._lateness[name] = late
        checker = self._checker(Subject(needed.source, feed, incremental))
        on_rows = [condition for condition in conditions if not isinstance(condition, Overall)]
        if on_rows and self._node.contract.on_violation == "quarantine":
            rows = self._quarantine(needed, on_rows, checker, late, known)
            kept = step.feeds[name]
            checker = self._checker(Subject(needed.source, kept, known and kept.since is not None))
            breaches = checker.check([c for c in conditions if c not in on_rows])
        else:
            breaches = checker.check(conditions)
            rows = checker.rows_checked
            if late and late.table.head.rows:
                late_rows = late.late_rows(subject(feed.table, None).named(feed.table.types))
                count = counted(late.table.head.rows, "row")
                detail = f"fails on {count}, which admit_late can let in"
                breaches.append(Breach(late.condition, detail, late_rows))
        if breaches:
            self._refuse(breach_message(feed.table.name, breaches), checker.offenders(breaches))
        lists = step.stage.preconditions, step.checked_before
        self._report(feed.table.name, needed.verdicts, rows, incremental, *lists)

    def _quarantine(
        self,
        needed: Requirement,
        conditions: Sequence[Condition],
        checker: Checker,
        late: Lateness | None,
        known: bool,
    ) -> int:
        """Update the source's quarantine and feed. Return the number of rows checked."""
        step, name = self._step, fold(needed.source.name)
        feed, quarantine = step.feeds[name], Quarantine(step, needed)
        parents = {
            parent: ReferencedTable(
                shape_of(step.feeds[parent].table),
                self._quarantines[parent].name if parent in self._quarantines else None,
            )
            for parent in (fold(c.table) for c in conditions if isinstance(c, References))
        }
        clean = known and feed.since is not None and not (late and late.table.head.rows)
        # If rows are in quarantine the conditions did not hold before, so checking changes
        # is not enough.
        clean = clean and quarantine.was_empty and not checker.check(conditions)
        in_full = quarantine.maintain(parents, late, clean=clean)
        if excess := quarantine.excess(self._node.contract):
            self._refuse(excess, read_quarantine(self._tx, quarantine.table, MAX_OFFENDERS))
        self._quarantines[name] = quarantine
        step.feeds[name] = quarantine.filtered_feed(restart=not known)
        if in_full or feed.since is None:
            return feed.size
        return next(s.rows_in for s in step.sources if fold(s.table) == name)

    def _refuse(self, why: str, rows: Any) -> None:
        error = PreconditionError(f"{self._node.name} cannot take its input. {why}", rows=rows)
        raise error if self._node.contract.on_violation == "error" else Held(why, error)

    def _checker(self, table: Subject, *, ensures: bool = False) -> Checker:
        def other(condition: Condition) -> Subject:
            name = fold(other_table(condition) or "")
            whole = ensures and not isinstance(condition, Conserves)
            is_self = name == fold(table.facts.name)
            feed = (self._whole if whole or is_self else self._step.feeds)[name]
            return Subject(shape_of(feed.table), feed, table.incremental and feed.since is not None)

        return Checker(self._tx.session, table, other, self._totals)

    def _is_established(
        self, part: str, table: str, verdicts: Sequence[Verdict], epoch: int = 0
    ) -> bool:
        """Save the digest of these conditions, and return whether it is unchanged."""
        own = self._tx.table(table)
        seen: list[object] = [own.id, own.key, epoch, self._node.contract.on_violation]
        for verdict in verdicts:
            seen.append([str(verdict.condition), verdict.how])
            for name, columns in columns_read(verdict.condition, table).items():
                seen.append(self._tx.table(name).select(columns))
        self._established[part] = plan_cache.digest(seen)
        return bool(self._step.memory.get("established", {}).get(part) == self._established[part])

    def _report(
        self,
        table: str,
        verdicts: Sequence[Verdict],
        rows: int,
        incremental: bool,
        in_full: list[Discharged],
        on_batch: list[Discharged],
    ) -> None:
        for verdict in verdicts:
            on_data = verdict.how == "data"
            done = Discharged(table, str(verdict.condition), verdict.how, rows if on_data else 0)
            if not incremental:
                in_full.append(done)
            elif on_data and any(feed.changed for feed in self._step.feeds.values()):
                on_batch.append(done)

    def _report_quarantined(self) -> None:
        aside = companions.companions(self._tx, self._node.name, companions.QUARANTINE).values()
        self._step.stage.quarantined = sum(table.head.rows for table in aside)
        self._step.stage.quarantine_table = ", ".join(table.name for table in aside) or None

    def _drop_unused(self) -> None:
        step, node = self._step, self._node.name
        in_use = {companions.QUARANTINE: [*self._quarantines], companions.LATE: [*self._lateness]}
        for kind, used in in_use.items():
            wanted = {self._whole[name].table.id for name in used}
            for source, table in companions.companions(self._tx, node, kind).items():
                if source in wanted:
                    continue
                for name, feed in step.feeds.items():
                    if feed.table.id == source and table.head.rows:
                        step.feeds[name] = Feed(feed.table, pool=feed.pool)
                companions.drop(self._tx, node, table)
        self._report_quarantined()
