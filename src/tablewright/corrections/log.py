"""The log of a table's corrections: three tables, of proposals, decisions and stale ones."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from tablewright.corrections.lookup import stage
from tablewright.corrections.resolution import Correction, Value
from tablewright.corrections.values import Misfit, Text, keys_of, respell, spelled, typed
from tablewright.declarations.names import fold
from tablewright.declarations.table import checked_columns
from tablewright.declarations.types import widens
from tablewright.engines.base import Relation
from tablewright.storage import schema, writes
from tablewright.storage.former_columns import history_of
from tablewright.storage.reads import rows_sql
from tablewright.storage.tables import Column, Layout, StoredTable
from tablewright.storage.transaction import Transaction

KIND = "corrections"
PROPOSAL_COLUMNS = {
    "variable": "text",
    "prior": "text",
    "value": "text",
    "prior_known": "boolean",
    "evidence_type": "text",
    "evidence_ref": "text",
    "proposed_by": "text",
    "proposed_user": "text",
    "proposed_at": "timestamptz",
    "variable_id": "integer",
    "fingerprint": "text",
}
DECISION_COLUMNS = {
    "decision_id": "bigint",
    "correction_id": "bigint",
    "decision": "text",
    "reason": "text",
    "decided_by": "text",
    "decided_user": "text",
    "decided_at": "timestamptz",
}
STALE_COLUMNS = {"correction_id": "bigint", "variable": "text", "reason": "text"}
AS_RECORDED = " (as recorded)"
"""Ends the name of a column that keeps the keys which a change of type would have lost."""
_OWN = {"correction_id": "bigint"} | PROPOSAL_COLUMNS


def stored_name(column: str) -> str:
    """A key column's name in the proposals table, prefixed if one of its own columns has it."""
    bare = fold(column)
    while bare.startswith("key_"):
        bare = bare.removeprefix("key_")
    return f"key_{column}" if bare in _OWN else column


def alt_keys(table: StoredTable) -> dict[str, tuple[Column, ...]]:
    """The declared alternate keys whose columns the table has."""
    return {
        name: table.select(columns)
        for name, columns in table.options.get("alt_keys", {}).items()
        if all(fold(column) in table.layout.by_name for column in columns)
    }


def naming_columns(table: StoredTable) -> list[Column]:
    """The columns of the key, then those of the alternate keys."""
    others = [column for columns in alt_keys(table).values() for column in columns]
    return list(dict.fromkeys([*table.key_columns, *others]))


def table_names(name: str) -> tuple[str, str, str]:
    return f"{name}_corrections", f"{name}_correction_decisions", f"{name}_corrections_stale"


def proposal_columns(table: StoredTable) -> dict[str, str]:
    naming = {stored_name(column.name): column.type for column in naming_columns(table)}
    return {"correction_id": "bigint"} | naming | PROPOSAL_COLUMNS


class CorrectionLog:
    """Reads the log of one table, within one snapshot."""

    def __init__(self, table: StoredTable) -> None:
        self.table, self._snap = table, table.snapshot
        self.proposals, self.decisions, self.stale = map(self._snap.table, table_names(table.name))

    def sql(self, table: StoredTable) -> str:
        return f"({rows_sql(table, self._snap.dialect)})"

    def decided_sql(self) -> str:
        """Each proposal with its latest `decision` and `decision_id`, which may be NULL."""
        decisions = self.sql(self.decisions)
        latest = f"select max(decision_id) from {decisions} d group by correction_id"
        return (
            f"(select p.*, d.decision as _tw_decision, d.decision_id as _tw_order "
            f"from {self.sql(self.proposals)} p left join "
            f"(select * from {decisions} d where decision_id in ({latest})) d "
            "using (correction_id))"
        )

    def read(self, where: str) -> pa.Table:
        """Proposals (alias `p`) with their latest decisions, in order of decision."""
        types = self.proposals.types | {"_tw_decision": "text", "_tw_order": "bigint"}
        return self._snap.session.arrow(
            f"select * from {self.decided_sql()} p where {where} order by _tw_order, correction_id",
            columns=types,
        )

    def in_force(self, where: str = "true") -> list[Correction]:
        """Accepted and baked corrections, in order of decision."""
        if not self.decisions.head.rows:
            return []
        return self.as_corrections(self.read(f"_tw_decision in ('accept', 'bake') and {where}"))

    def stale_reasons(self) -> dict[int, str]:
        stale = self.sql(self.stale)
        return dict(self._snap.session.fetch(f"select correction_id, reason from {stale} s"))

    def has_key_in(self, keys: str) -> str:
        """A predicate on `p`, for a relation of keys under the table's physical names."""
        quote = self._snap.dialect.quote
        equal = " and ".join(
            f"s.{c.physical} = p.{quote(stored_name(c.name))}" for c in self.table.key_columns
        )
        return f"exists (select 1 from {keys} s where {equal})"

    def has_id_in(self, ids: Sequence[int], column: str = "correction_id") -> str:
        staged = stage(self._snap.session, {"id": "bigint"}, [typed(list(map(str, ids)), "bigint")])
        return f"{column} in (select id from {staged.sql} s)"

    def as_corrections(self, rows: pa.Table) -> list[Correction]:
        """Rows of `read`, with values written for the types that the columns have now."""
        keys = keys_of(rows, [stored_name(name) for name in self.table.key])
        needed = ("correction_id", "variable", "variable_id", "prior", "value", "prior_known")
        records = rows.select([*needed, "_tw_decision"]).to_pylist()
        by_id = {column.id: column for column in self.table.columns}
        # A column that was retyped has a new id, and may have another name than it had then.
        gone = {record["variable_id"] for record in records} - {None, *by_id}
        for old in {c for x in self.table.layouts for c in x.columns if c.id in gone}:
            for successor in history_of(self.table, old).ids & by_id.keys():
                by_id[old.id] = by_id[successor]
        columns = [
            by_id.get(record["variable_id"])
            or self.table.layout.by_name.get(fold(record["variable"] or ""))
            for record in records
        ]
        priors, values = (self._values(records, columns, part) for part in ("prior", "value"))
        return [
            Correction(
                record["correction_id"],
                key,
                column.name if column else record["variable"],
                prior,
                value,
                record["prior_known"],
                baked=record["_tw_decision"] == "bake",
                has_variable=record["variable"] is None
                or (column is not None and column.name not in self.table.key),
            )
            for record, key, column, prior, value in zip(
                records, keys, columns, priors, values, strict=True
            )
        ]

    def _values(
        self, records: list[dict[str, Any]], columns: list[Column | None], part: str
    ) -> list[Value]:
        key_types = [column.type for column in self.table.key_columns]
        cells: list[list[tuple[Text, str]]] = []
        for record, column in zip(records, columns, strict=True):
            if record["variable"] is not None:
                cells.append([(record[part], column.type if column else "text")])
            else:
                key = json.loads(record[part])
                cells.append(
                    list(zip(key, key_types, strict=True)) if len(key) == len(key_types) else []
                )
        flat = [cell for group in cells for cell in group]
        now = iter(respell([text for text, _ in flat], [type_name for _, type_name in flat]))
        values: list[Value] = []
        for record, group in zip(records, cells, strict=True):
            pairs = [(text, next(now)) for text, _ in group]
            kept = tuple(new for _, new in pairs if not isinstance(new, Misfit))
            # The text NA, in a column that has become a number, is not NULL.
            lost = any(old is not None and new is None for old, new in pairs)
            if not group or lost or len(kept) < len(group):
                values.append(Misfit.MISFIT)
            else:
                values.append(kept if record["variable"] is None else kept[0])
        return values


def append(tx: Transaction, table: StoredTable, records: Sequence[Mapping[str, Text]]) -> range:
    """Add records, given as text, under the next ids in the table's first column."""
    # Counted apart from the rows, so that a purge cannot make an id be used twice.
    counter = f"corrections/{table.id}"
    first = tx.entry(counter) or 1
    ids = range(first, first + len(records))
    if records:
        tx.set_entry(counter, ids.stop)
        numbered = [
            {**r, table.key[0]: str(number)} for number, r in zip(ids, records, strict=True)
        ]
        tx.append(table, f"select * from {staged_records(table, numbered).sql} q")
    return ids


def staged_records(table: StoredTable, records: Sequence[Mapping[str, Text]]) -> Relation:
    arrays = [typed([r.get(c.name) for r in records], c.type) for c in table.columns]
    return stage(table.snapshot.session, table.types, arrays)


def follow_keys(tx: Transaction, table: StoredTable, before: Layout) -> None:
    """Rename and retype the key columns in the proposals table, as the table's have been."""
    proposals = CorrectionLog(table).proposals
    now = {column.id: column for column in table.columns}
    carried = {}
    for name, type_name in proposals.types.items():
        old = next((c for c in before.columns if stored_name(c.name) == name), None)
        new = old and (now.get(old.id) or table.layout.by_name.get(fold(old.name)))
        # A live column takes a name over from one that the table has dropped.
        if new:
            carried[stored_name(new.name)] = (name, new.type)
        else:
            carried.setdefault(name, (name, type_name))
    for name, type_name in proposal_columns(table).items():
        carried[name] = (carried.get(name, ("",))[0], type_name)
    if all((name, proposals.types.get(name)) == source for name, source in carried.items()):
        return
    rows = tx.session.arrow(rows_sql(proposals, tx.dialect), columns=proposals.types)
    types, arrays = {}, []
    for name, (old_name, type_name) in carried.items():
        if name.endswith(AS_RECORDED) and name.removesuffix(AS_RECORDED) in proposals.types:
            continue  # rebuilt with its column
        cells = as_recorded(rows, old_name) if old_name else [None] * rows.num_rows
        fitted = [
            c if isinstance(c, str) else None for c in respell(cells, [type_name] * len(cells))
        ]
        types[name] = type_name
        arrays.append(typed(fitted, type_name))
        at_risk = old_name + AS_RECORDED in proposals.types or not widens(
            proposals.types.get(old_name, type_name), type_name
        )
        if at_risk and fitted != cells:
            types[name + AS_RECORDED] = "text"
            arrays.append(typed(cells, "text"))
    types = checked_columns(types, proposals.name)
    # Renamed in place, so that each proposal keeps the version that recorded it.
    new_names = {old: name for name, (old, _) in carried.items() if name in types}
    kept = [c._replace(name=new_names[c.name]) for c in proposals.columns if c.name in new_names]
    schema.set_layout(tx, proposals, kept, proposals.key)
    proposals = schema.reshape(tx, proposals, types, proposals.key)
    writes.replace(tx, proposals, stage(tx.session, types, arrays))


def naming_texts(rows: pa.Table) -> list[set[Text]]:
    """For each row of `CorrectionLog.read`, the values of all its keys, present and former."""
    others = (*_OWN, "_tw_decision", "_tw_order")
    return [
        set(cells) for cells in keys_of(rows, [n for n in rows.column_names if n not in others])
    ]


def as_recorded(rows: pa.Table, name: str) -> list[Text]:
    """A key column of `CorrectionLog.read`, with the keys that its present type cannot hold."""
    cells = spelled(rows[name])
    if name + AS_RECORDED not in rows.column_names:
        return cells
    kept = spelled(rows[name + AS_RECORDED])
    return [now if then is None else then for now, then in zip(cells, kept, strict=True)]
