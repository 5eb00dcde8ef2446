"""Looks up the columns and known conditions of a contract's tables, stored or only declared."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tablewright.contracts.assessment import Assessment, assess
from tablewright.contracts.counterexamples import explain
from tablewright.contracts.expressions import bind
from tablewright.contracts.facts import Facts, key_conditions
from tablewright.contracts.prover import Prover
from tablewright.declarations.conditions import Condition, Conserves
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.declarations.table import Table
from tablewright.engines.dialect import Dialect
from tablewright.errors import DefinitionError
from tablewright.refresh import records
from tablewright.refresh.plan import QueryPlan
from tablewright.storage.checks import facts_of, shape_of
from tablewright.storage.snapshot import Snapshot

_ROUTES = (None, "exact", "checked")


class Catalog:
    """Facts about tables. A declaration takes precedence over what is stored."""

    def __init__(self, snap: Snapshot | None, dialect: Dialect) -> None:
        self._snap = snap
        self.dialect = dialect
        self._declared: dict[str, tuple[Facts, Iterable[Condition]]] = {}

    def declare_table(self, table: Table) -> None:
        stored = self._snap.find(table.name) if self._snap else None
        if table.columns is None and stored is None:
            return
        columns = {**(stored.types if stored else {}), **(table.columns or {})}
        spelled = {fold(name): name for name in columns}
        key = tuple(spelled.get(fold(n), n) for n in table.key or (stored.key if stored else ()))
        checks = table.checks
        if checks is None:
            checks = facts_of(stored).conditions if stored else ()
        shape = Facts(table.name, columns, key_conditions(key), key)
        self._declared[fold(table.name)] = shape, checks

    def declare_node(self, node: Derived, columns: Mapping[str, str]) -> None:
        self._declared[fold(node.name)] = Facts(node.name, columns, derived=True), _guarantees(node)

    def shape(self, name: str) -> Facts | None:
        if fold(name) in self._declared:
            return self._declared[fold(name)][0]
        table = self._snap.find(name) if self._snap else None
        return shape_of(table) if table and not table.hidden else None

    def facts(self, name: str) -> Facts | None:
        shape = self.shape(name)
        if shape is None:
            return None
        if fold(name) in self._declared:
            conditions = self._declared[fold(name)][1]
        else:
            assert self._snap is not None
            record = records.load(self._snap, name)
            if record is None:
                return facts_of(self._snap.table(name))
            shape, conditions = replace(shape, derived=True), _guarantees(record.node)
        return shape.given(bind(c, shape, self.shape, self.dialect) for c in conditions)

    def assess(
        self, node: Derived, plan: QueryPlan | None, columns: Mapping[str, str], prover: Prover
    ) -> Assessment:
        """Assess a contract. A function has no `plan`, and no `columns` before its first call."""
        sql, inputs = (plan.sql, tuple(plan.reads)) if plan else (None, node.inputs)
        output = Facts(node.name, columns)
        return assess(output, node.contract, sql, inputs, self.facts, self.dialect, prover)


def require_proofs(
    node: Derived, assessment: Assessment, prover: Prover, route: str | None
) -> None:
    """Raise if `on_unproved='error'` or `route='exact'` demands a proof that is missing."""
    if route not in _ROUTES:
        raise DefinitionError(f"route={route!r}: use 'exact' or 'checked'.")
    if node.contract.on_unproved == "error" and node.contract.ensures:
        if assessment.query is None:
            raise DefinitionError(
                f"{node.name}: nothing can be proved of a Python function. Use on_unproved='check'."
            )
        for verdict in assessment.ensures:
            if not verdict.provable:
                why = "; ".join(explain(assessment.query, verdict.condition, prover))
                raise DefinitionError(
                    f"{node.name}: `{verdict.condition}` is not proved ({why}). Strengthen "
                    "requires, or let on_unproved='check' test it on the data."
                )
    if route == "exact" and assessment.route.kind != "exact":
        weak = ", ".join(f"`{v.condition}`" for v in assessment.verdicts if v.is_engine_bound)
        raise DefinitionError(
            f"{node.name}: the proof of {weak} holds for DuckDB, but on {assessment.route.engine} "
            "it depends on the server's locale. Without route='exact' it is checked on the data."
        )


def _guarantees(node: Derived) -> list[Condition]:
    return [claim for claim in node.contract.ensures if not isinstance(claim, Conserves)]
