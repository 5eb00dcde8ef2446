"""`tablewright check`: validates and proves a project's declarations without reading a row."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from tablewright.contracts.counterexamples import explain
from tablewright.contracts.expressions import bind
from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import other_table
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold, vintage_tables
from tablewright.declarations.table import Table
from tablewright.errors import DefinitionError, LimitError
from tablewright.refresh.enforcement.catalog import Catalog
from tablewright.refresh.graph import input_names
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.plan_cache import naming_errors
from tablewright.refresh.planning.planner import plan_query
from tablewright.storage.vintages import KNOWN_FROM, KNOWN_UNTIL
from tablewright.vintages.dates import date_columns


@dataclass(frozen=True)
class ReviewItem:
    """The result for one condition of a table, or for its definition as a whole.

    `how` is a `Verdict`'s, or `refused`, or `unknown` while the table has no columns yet.
    """

    table: str
    place: str
    condition: str
    how: str
    notes: list[str] = field(default_factory=list)


def review(
    tables: Iterable[Table],
    nodes: Iterable[Derived],
    catalog: Catalog,
    prover: Prover,
    progress: Callable[[int, str], None] = lambda done, name: None,
) -> list[ReviewItem]:
    """Review declarations that have no cycle among them, upstream first.

    `progress` is told how many derived tables are done, and the name of the next.
    """
    tables, by_name = list(tables), {fold(node.name): node for node in nodes}
    reviewer = _Reviewer(catalog, prover)
    for table in tables:
        reviewer.declare(table)
    findings = [finding for table in tables for finding in reviewer.review_table(table)]
    inputs = {key: [*map(fold, input_names(node))] for key, node in by_name.items()}
    ordered = [by_name[key] for key in TopologicalSorter(inputs).static_order() if key in by_name]
    for done, node in enumerate(ordered):
        progress(done, node.name)
        findings += reviewer.review_derived(node)
    return findings


class _Reviewer:
    def __init__(self, catalog: Catalog, prover: Prover) -> None:
        self._catalog, self._prover = catalog, prover
        # Tables whose columns are unknown until their first write, or their function's first call.
        self.untyped: set[str] = set()

    def declare(self, table: Table) -> None:
        self._catalog.declare_table(table)
        shape = self._catalog.shape(table.name)
        if shape is None:
            self.untyped.add(fold(table.name))
        if unit := table.vintages:
            rows, dates = vintage_tables(table.name)
            archive = Table(rows)
            if shape:
                columns = {**shape.columns, KNOWN_FROM: unit, KNOWN_UNTIL: unit}
                archive = Table(rows, columns=columns, key=[*shape.key, KNOWN_FROM])
            self.declare(archive)
            self.declare(Table(dates, columns=date_columns(unit), key="as_of"))

    def review_table(self, table: Table) -> Iterator[ReviewItem]:
        shape = self._catalog.shape(table.name)
        for check in table.checks or ():
            how, notes = "data", []
            if shape is None or fold(other_table(check) or "") in self.untyped:
                how = "unknown"
            else:
                try:
                    bind(check, shape, self._catalog.shape, self._catalog.dialect)
                except (DefinitionError, LimitError) as error:
                    how, notes = "refused", [str(error)]
            yield ReviewItem(table.name, "checks", str(check), how, notes)

    def review_derived(self, node: Derived) -> list[ReviewItem]:
        waiting = [name for name in input_names(node) if fold(name) in self.untyped]
        self.untyped.add(fold(node.name))
        if waiting:
            note = f"the columns of {waiting[0]} are not known yet"
            return [ReviewItem(node.name, "definition", "", "unknown", [note])]
        dialect = self._catalog.dialect
        try:
            with naming_errors(node):
                plan = plan_query(node, self._columns, dialect) if node.query else None
                stored = self._catalog.shape(node.name)
                columns = plan.columns if plan else node.columns or (stored and stored.columns)
                findings = list(self._review_contract(node, plan, columns or {}))
        except (DefinitionError, LimitError) as error:
            return [ReviewItem(node.name, "definition", "", "refused", [str(error)])]
        if columns:
            self._catalog.declare_node(node, columns)
            self.untyped.remove(fold(node.name))
        return findings

    def _columns(self, name: str) -> tuple[str, Mapping[str, str]] | None:
        shape = self._catalog.shape(name)
        return (shape.name, shape.columns) if shape else None

    def _review_contract(
        self, node: Derived, plan: QueryPlan | None, columns: Mapping[str, str]
    ) -> Iterator[ReviewItem]:
        assessment = self._catalog.assess(node, plan, columns, self._prover)
        for needed in assessment.requires:
            for verdict in needed.verdicts:
                place = f"requires of {needed.source.name}"
                yield ReviewItem(node.name, place, str(verdict.condition), verdict.how)
        strict = node.contract.on_unproved == "error"
        for claim in () if columns else node.contract.ensures:
            yield ReviewItem(node.name, "ensures", str(claim), "refused" if strict else "unknown")
        for verdict in assessment.ensures:
            how, notes = verdict.how, []
            if verdict.is_engine_bound:
                notes = [f"proved for DuckDB, but not for {assessment.dialect.name}"]
            elif not verdict.provable:
                how = "refused" if strict else how
                notes = ["nothing can be proved of a Python function"]
                if assessment.query:
                    notes = explain(assessment.query, verdict.condition, self._prover)
            yield ReviewItem(node.name, "ensures", str(verdict.condition), how, notes)
