"""Gives a table the labels that came with rows, or those that it had at an earlier version."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold, vintage_tables
from tablewright.declarations.wording import counted
from tablewright.errors import DataError, DefinitionError
from tablewright.schedule.instants import Moment
from tablewright.storage import schema
from tablewright.storage.forgotten import bars_on
from tablewright.storage.label_erasure import without_codes_of
from tablewright.storage.labels import archive_of, labels_of, loaded_labels, options_at
from tablewright.storage.reads import rows_sql
from tablewright.storage.tables import Column, StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import vintage_moment

if TYPE_CHECKING:
    from tablewright.engines.rows import Rows


def load_labels(
    tx: Transaction,
    table: StoredTable,
    target: StoredTable,
    rows: Rows,
    barred: int,
    as_of: Moment | None,
) -> None:
    """Take on the labels of rows that were just written to `target`, all but `barred` of them."""
    # The labels must also hold for the rows of other vintages.
    whole = (archive_of(table) or target).head.rows <= rows.count - barred
    is_older = as_of is not None and _has_later_vintage(table, as_of)
    loaded = _arriving(table, rows.labels, whole=whole and not is_older, is_older=is_older)
    named = ", ".join(f"{tx.dialect.quote(c.name)} as {c.physical}" for c in target.columns)
    for _, is_barred in bars_on(target) if barred else ():
        staged = f"(select {named} from {tx.session.stage(rows).sql} q)"
        theirs = tx.session.temp(f"select * from {staged} t where {is_barred}")
        loaded = without_codes_of(target, theirs.sql, loaded)
    schema.set_labels(tx, table, loaded)


def restore_labels(tx: Transaction, table: StoredTable, version: int) -> None:
    """Give a table whose columns are again those of a version the labels of then."""
    table = tx.table(table.name)
    loaded = {table.column(c.name): labels for c, labels in loaded_labels(table, version).items()}
    schema.set_labels(tx, schema.set_options(tx, table, options_at(table, version)), loaded)


def require_fitting_codes(table: StoredTable, value_labels: Mapping[str, Any]) -> None:
    """Raise unless each of the declared codes could be a value of its column."""
    for name, pairs in value_labels.items():
        if table.options.get("extra") == "add" and fold(name) not in table.layout.by_name:
            continue
        column = table.column(name)
        fitting = Labels(values=dict(pairs)).fitted(column.type)
        if len(fitting.values) + len(fitting.special) < len(pairs):
            raise DefinitionError(
                f"{table.name}: value_labels gives {name!r} a code twice, or one that its type, "
                f"{column.type}, cannot hold. Only numbers, text and booleans have value labels."
            )


def _has_later_vintage(table: StoredTable, as_of: Moment) -> bool:
    snap = table.snapshot
    dates = rows_sql(snap.table(vintage_tables(table.name)[1]), snap.dialect)
    later = f"as_of > {snap.dialect.literal(vintage_moment(table, as_of))}"
    return bool(snap.session.value(f"select count(*) from ({dates}) q where {later}"))


def _arriving(
    table: StoredTable, given: Iterable[tuple[str, Labels]], *, whole: bool, is_older: bool
) -> dict[Column, Labels]:
    """The table's loaded labels after a write whose files or frames have the labels `given`.

    A column that comes without labels keeps its own. Unless the write replaces the `whole` table,
    so do the codes that it does not name, since earlier rows may have them. The labels of an older
    vintage only fill gaps.
    """
    loaded, shown = loaded_labels(table), labels_of(table)
    declared = set(map(fold, table.options.get("value_labels", ())))
    arrived: dict[Column, Labels] = {}
    for name, labels in given:
        if column := table.layout.by_name.get(fold(name.strip())):
            earlier = arrived.get(column, Labels() if whole else loaded.get(column, Labels()))
            earlier = earlier.fitted(column.type)
            labels = _with_catalog_of(loaded.get(column, Labels()), labels).fitted(column.type)
            if labels == shown.get(column.name) and column not in arrived:
                # Rows that were read from this table have its declared labels among theirs.
                arrived[column] = loaded.get(column, Labels())
                continue
            if fold(column.name) not in declared:
                _require_agreement(table, column, earlier, labels)
            arrived[column] = _merged(labels, earlier) if is_older else _merged(earlier, labels)
    return loaded | arrived


def _with_catalog_of(earlier: Labels, later: Labels) -> Labels:
    """A SAS file only names its value labels, by their format. The same name keeps them."""
    is_same = later.format_in("sas") and later.format == earlier.format
    if is_same and not (later.values or later.special):
        return later._replace(values=earlier.values, special=earlier.special)
    return later


def _merged(earlier: Labels, later: Labels) -> Labels:
    formatted = later if later.format else earlier
    return Labels(
        later.label or earlier.label,
        {**earlier.values, **later.values},
        {**earlier.special, **later.special},
        formatted.format,
        formatted.language,
    )


def _require_agreement(table: StoredTable, column: Column, earlier: Labels, later: Labels) -> None:
    """Raise if a code would stand for two things. The message has no code, which is a value."""
    differing = [
        code
        for code in earlier.values.keys() & later.values.keys()
        if earlier.values[code].casefold().split() != later.values[code].casefold().split()
    ]
    if differing:
        raise DataError(
            f"Nothing was written: rows for {table.name} label {counted(len(differing), 'code')} "
            f"of {column.name!r} differently from its other rows. If the codes have changed their "
            "meaning, recode one side. If only the wording has, replace the whole table from one "
            "file, or declare that column's value_labels=."
        )
