"""Runs a refresh: updates derived tables upstream first, and isolates their failures."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.errors import DefinitionError, Error, LockError, RefreshError, StoreError
from tablewright.refresh import graph, plan_cache, recipes, records
from tablewright.refresh.fallback import PlanFailed
from tablewright.refresh.feeds import ChangePool
from tablewright.refresh.operators.join import Join
from tablewright.refresh.operators.rowwise import Scan
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.query_step import QueryStep
from tablewright.refresh.report import Refresh, SinkWrite, StageRefresh
from tablewright.refresh.step import ContractCheck, Held, Options, Step, StepContext
from tablewright.storage.database import Database
from tablewright.storage.transaction import Transaction


def refresh(
    db: Database,
    nodes: Sequence[Any],
    seen: set[str],
    /,
    *,
    known: Iterable[Derived] = (),
    upstream: bool = True,
    raise_errors: bool = True,
    **options: Any,
) -> Refresh:
    """Refresh `nodes` (by default all) and what they read. `known` overrides stored definitions.

    `seen` has the folded names of the tables that the caller has refreshed before, and gains these.
    A bad definition is raised before anything is written. Any other failure is raised once the
    unrelated nodes have committed. Without `raise_errors` both are only reported.
    """
    given = {key: value for key, value in options.items() if value is not None}
    if unknown := set(given) - set(Options.__dataclass_fields__):
        raise DefinitionError(f"refresh has no option {min(unknown)!r}.")
    refresher = _Refresher(db, seen, Options(**given), raise_errors)
    result = db.retrying(partial(refresher.run, nodes, list(known), upstream))
    for stage in result if raise_errors else ():
        if stage.error is not None:
            raise stage.error
    return result


class _Replay(Exception):
    """Roll the transaction back and run it again, skipping or recomputing what failed."""


class _PurgeUnfinished(Exception):
    """A purge of release 0.1 crashed before it had erased the derived tables."""


class _RecipesMissing(Exception):
    """A release of 0.1 has no recipes yet, and an edited contract may drop what they need."""


class _Refresher:
    def __init__(self, db: Database, seen: set[str], options: Options, strict: bool) -> None:
        self.db, self.seen, self.options, self.strict = db, seen, options, strict
        self.joined = db.in_transaction
        self.nodes: dict[str, graph.DerivedNode] = {}
        self.plans: dict[str, QueryPlan] = {}
        self.done: dict[str, StageRefresh] = {}
        self.recompute: dict[str, str] = {}
        self.failures: dict[str, PlanFailed] = {}
        self.repaired: set[str] = set()
        self.failed_audits: set[str] = set()

    def run(self, wanted: Sequence[Any], known: Iterable[Derived], upstream: bool) -> Refresh:
        resolved = False
        while not resolved or len(self.done) < len(self.nodes):
            try:
                with self._transaction() as tx:
                    if not resolved:
                        self.nodes = graph.resolve(tx, wanted, known, upstream=upstream)
                        self._detect_unfinished_purge(tx)
                        self._detect_missing_recipes(tx)
                        self._check_definitions(tx)
                        resolved = True
                    committed = self._queries(tx)
            except _Replay:
                continue
            except _PurgeUnfinished:
                from tablewright.refresh.purging import erase_descendants

                erase_descendants(self.db)
                continue
            except _RecipesMissing:
                from tablewright.refresh.recall import remember_releases

                remember_releases(self.db)
                continue
            self.done |= committed
            for key in self.nodes:
                if self.nodes[key].declaration.query is None and self._ready(key, self.done):
                    self._function(key)
        if self.failed_audits:
            # Otherwise the next tick would carry on from the state that the audit found wrong.
            with self._transaction() as tx:
                for name in self.failed_audits:
                    records.mark_suspect(tx, name)
        for node in self.nodes.values():
            if node.declaration.code_version:
                node.declaration.code_version.ignore_changes()
        self.seen.update(self.nodes)
        return Refresh([self.done[key] for key in self.nodes])

    def _detect_unfinished_purge(self, tx: Transaction) -> None:
        epochs = {table.id: table.epoch for table in tx.tables()}
        if any(epochs.values()) and any(r.holds_purged_rows(epochs) for r in records.load_all(tx)):
            raise _PurgeUnfinished

    def _detect_missing_recipes(self, tx: Transaction) -> None:
        for key, node in self.nodes.items() if recipes.missing(tx) and not self.joined else ():
            record = records.load(tx, key)
            if (
                record
                and record.node.contract
                and record.fingerprint != node.declaration.fingerprint
            ):
                raise _RecipesMissing

    def _check_definitions(self, tx: Transaction) -> None:
        """Plan every query against the columns that its inputs are going to have."""
        coming: dict[str, tuple[str, dict[str, str]]] = {}
        unknown: set[str] = set()
        for key, node in self.nodes.items():
            declaration, table = node.declaration, tx.find(node.declaration.name)
            try:
                if node.error is not None:
                    raise node.error
                if unknown & set(map(fold, node.inputs)):
                    unknown.add(key)
                elif declaration.query is None:
                    for name in node.inputs:
                        plan_cache.schema_of(tx, declaration, name, coming)
                    self._validate_contract(tx, declaration, None)
                    unknown.add(key)
                else:
                    plan = plan_cache.get_plan(tx, declaration, node.inputs, coming).plan
                    self._validate_contract(tx, declaration, plan)
                    self.plans[key] = plan
                    coming[key] = (table.name if table else declaration.name, plan.columns)
            except Error as error:
                if self.strict or tx.session.failed:
                    raise
                unknown.add(key)
                self.done[key] = self._stage(tx, key)
                self.done[key].error = error

    def _validate_contract(self, tx: Transaction, node: Derived, plan: QueryPlan | None) -> None:
        if node.contract:
            from tablewright.refresh.enforcement.enforcement import validate_contract

            upstream = [(self.nodes[key].declaration, its) for key, its in self.plans.items()]
            validate_contract(tx, node, plan, upstream, self.options.route)

    def _ready(self, key: str, done: dict[str, StageRefresh]) -> bool:
        """Whether a node can run now. One whose input failed or is held is marked as waiting."""
        inputs = [name for name in map(fold, self.nodes[key].inputs) if name in self.nodes]
        if key in done or not all(name in done for name in inputs):
            return False
        for stage in map(done.__getitem__, inputs):
            if stage.outcome in ("failed", "held"):
                cause = stage.waiting_for or stage.node
                name = self.nodes[key].declaration.name
                done[key] = StageRefresh(name, held=f"waiting for {cause}", waiting_for=cause)
                done[key].write = SinkWrite("skipped", None)
                return False
        return True

    def _queries(self, tx: Transaction) -> dict[str, StageRefresh]:
        """Refresh every query that can run before the next function, in this one transaction."""
        done, pool = dict(self.done), self._pool(tx)
        for key, node in self.nodes.items():
            if node.declaration.query is not None and self._ready(key, done):
                done[key] = self._stage(tx, key)
                context = self._context(tx, pool, key)
                with self._isolated(key, done[key], context):
                    QueryStep(context, node.declaration, done[key]).run()
                    self._audit(tx, done[key])
        return done

    def _function(self, key: str) -> None:
        from tablewright.refresh.function_step import FunctionStep, Pause

        node, calls = self.nodes[key].declaration, None
        with ExitStack() as files:
            while key not in self.done:
                try:
                    with self._transaction() as tx:
                        stage = self._stage(tx, key)
                        context = self._context(tx, ChangePool(tx), key)
                        with self._isolated(key, stage, context):
                            FunctionStep(context, node, stage).run(calls)
                            self._audit(tx, stage)
                    self.done[key] = stage
                except Pause as pause:
                    calls = pause.calls
                except _Replay:
                    calls = None
                if calls is not None and calls.outcome is None:
                    calls.make(files)

    def _audit(self, tx: Transaction, stage: StageRefresh) -> None:
        if self.options.audit:
            from tablewright.refresh.verify import audit

            try:
                stage.unverified = "; ".join(audit(tx, stage)) or None
            except RefreshError:
                self.failed_audits.add(stage.node)
                raise

    def _transaction(self) -> AbstractContextManager[Transaction]:
        return self.db.write(message=self.options.message, run=self.options.run)

    def _context(self, tx: Transaction, pool: ChangePool, key: str) -> StepContext:
        so_far = self.recompute.get(key), self.failures, self.repaired
        record = records.load(tx, key)
        options = self.options
        if record and record.suspect:
            options = replace(options, strategy="full")
        return StepContext(tx, options, pool, _enforcement, _wrong_rows, self.joined, *so_far)

    @contextmanager
    def _isolated(self, key: str, stage: StageRefresh, context: StepContext) -> Iterator[None]:
        """Record a table's failure. With no savepoints, undoing its writes means a `_Replay`."""
        steps = context.tx.steps
        try:
            yield
        except LockError:
            raise
        except PlanFailed as failed:
            if self.joined:
                context.tx.aborted = True
                raise RefreshError(
                    f"{stage.node} could not be refreshed: {failed.reason.rstrip('.')}. Refresh it "
                    "outside a transaction, where a query can be tried in another way."
                ) from None
            self.failures[failed.table] = failed
            raise _Replay from None
        except (Error, Held) as error:
            stage.strategy, stage.reason, stage.report = "unchanged", "", None
            stage.write, stage.schema_changed, stage.repaired = SinkWrite("skipped", None), False, 0
            if isinstance(error, Held):
                stage.held, stage.held_error = error.reason, error.error
            elif isinstance(error, StoreError):
                message = f"{stage.node} could not be refreshed, and keeps its rows. {error}"
                stage.error = RefreshError(message)
            else:
                stage.error = error
            untouched = context.tx.steps == steps and not context.tx.session.failed
            if self.joined and not untouched:
                context.tx.aborted = True
                raise stage.error or stage.held_error or error from None
            if context.maintaining and context.recompute is None and stage.error is not None:
                # The touched partitions do not fit the table, so call the function on all.
                self.recompute[key] = f"maintaining failed: {error}"
                raise _Replay from None
            self.done[key] = stage
            if not untouched:
                raise _Replay from None

    def _stage(self, tx: Transaction, key: str) -> StageRefresh:
        node = self.nodes[key].declaration
        stage = StageRefresh(node.name, node.transform if node.transform != node.name else None)
        if key not in self.seen:
            table = tx.find(node.name)
            stage.started = (
                f"resumed from {node.name}@v{table.head.version}" if table else "computed"
            )
        return stage

    def _pool(self, tx: Transaction) -> ChangePool:
        """A pool that knows which columns of each source the queries and contracts will read."""
        pool = ChangePool(tx)
        for key, plan in self.plans.items():
            joins = any(isinstance(operator, Join) for operator in plan.operators)
            for scan in plan.operators:
                if isinstance(scan, Scan):
                    pool.expect(scan.table, scan.reads.values(), 2 if joins else 1)
            for source, conditions in self.nodes[key].declaration.contract.requires.items():
                from tablewright.contracts.expressions import columns_read

                read = (columns_read(condition, source).get(source, ()) for condition in conditions)
                pool.expect(source, chain.from_iterable(read), 1)
        return pool


def _enforcement(step: Step) -> ContractCheck:
    # Contracts need sqlglot, which a refresh from stored plans otherwise never imports.
    from tablewright.refresh.enforcement.enforcement import Enforcement

    return Enforcement(step)


def _wrong_rows(tx: Transaction, record: records.DerivedRecord) -> int | None:
    from tablewright.refresh.verify import wrong_rows

    return wrong_rows(tx, record)
