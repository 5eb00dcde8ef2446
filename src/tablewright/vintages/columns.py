"""Keeps the archive's columns and key the same as the table's, in every vintage."""

from itertools import pairwise

from tablewright.errors import DataError, DefinitionError, SchemaError
from tablewright.storage import schema, writes
from tablewright.storage.changesets import physical_rows
from tablewright.storage.forgotten import bars_on
from tablewright.storage.key_checks import refuse, require_valid_key
from tablewright.storage.reads import select_list
from tablewright.storage.retyping import converted_rows
from tablewright.storage.tables import Column, Layout, StoredTable, follow_columns, physical_names
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import KNOWN_FROM, KNOWN_UNTIL
from tablewright.vintages import scopes
from tablewright.vintages.archive import FROM, SCOPE_COLUMNS, SCOPE_DATE, UNTIL, Archive
from tablewright.vintages.dates import EDITED, read_dates, recounted, write_dates


def require_fitting_columns(archive: Archive) -> None:
    name, layout = archive.table.name, archive.target.layout
    if not layout.key:
        raise DefinitionError(f"{name} needs a key for vintages, to follow a row through them.")
    for taken in {KNOWN_FROM, KNOWN_UNTIL} & layout.by_name.keys():
        raise SchemaError(
            f"{name} cannot have both vintages and a column {taken!r}, which its archive adds. "
            "Rename that column."
        )


def follow_table(tx: Transaction, archive: Archive) -> None:
    """Make each change of the table's columns or key that the archive has not had yet."""
    layouts = archive.target.layouts[len(archive.rows.layouts) - 1 :]
    if len(layouts) == 1:
        return
    require_fitting_columns(archive)
    for before, after in pairwise(layouts):
        became = follow_columns(before.columns, [before, after])
        _forget_lost_scopes(tx, archive, became)
        moved = {
            physical_names(shape): physical_names(sorted(became[c] for c in shape))
            for shape in scopes.shapes(archive)
        }
        place = [column.physical for column in archive.rows.columns].index(FROM)
        try:
            _set_layout(tx, archive.rows, archive.rows_layout(after, place))
            _set_layout(tx, archive.scopes, archive.scopes_layout(after))
        except DataError as error:
            raise DataError(
                f"The new types must also fit the earlier vintages, in {archive.rows.name}. {error}"
            ) from None
        _rename_shapes(tx, archive.scopes, {a: b for a, b in moved.items() if a != b})
    barred = sum(
        tx.retire(table, is_barred)
        for _, is_barred in bars_on(archive.target)
        for table in (archive.rows, archive.scopes)
    )
    first, last = layouts[0], layouts[-1]
    lost_values = {c.id for c in first.columns} - {c.id for c in last.columns}
    if barred or lost_values or _key_ids(first) != _key_ids(last):
        _require_one_row_for_each_key(tx, archive)
        _merge_neighbours(tx, archive)
        dates = read_dates(archive)
        write_dates(tx, archive, dates, recounted(archive, dates))


def _key_ids(layout: Layout) -> set[int]:
    return {column.id for column in layout.columns if column.name in layout.key}


def _set_layout(tx: Transaction, table: StoredTable, layout: Layout) -> None:
    became = follow_columns(table.columns, [table.layout, layout])
    if all(old.id == new.id for old, new in became.items()):
        schema.set_layout(tx, table, layout.columns, layout.key)
        return
    with converted_rows(table, layout.types) as rows:
        tx.retire(table)
        table = schema.set_layout(tx, table, layout.columns, layout.key)
        tx.append(table, physical_rows(tx.session, table, rows))


def _forget_lost_scopes(tx: Transaction, archive: Archive, became: dict[Column, Column]) -> None:
    """Once a column of a scope is dropped, only the changes of its vintage are known."""
    lost = [s for s in scopes.shapes(archive) if not became.keys() >= set(s)]
    if not lost:
        return
    theirs = " or ".join(map(scopes.has_shape, lost))
    query = f"select distinct {SCOPE_DATE} from {archive.scopes.current} where {theirs}"
    moments, dates = {moment for (moment,) in tx.session.fetch(query)}, read_dates(archive)
    marked = [each._replace(written=EDITED) if each.as_of in moments else each for each in dates]
    write_dates(tx, archive, dates, marked)
    tx.retire(archive.scopes, theirs)


def _rename_shapes(tx: Transaction, table: StoredTable, renamed: dict[str, str]) -> None:
    for old, new in renamed.items():
        values = (f"'{new}'" if c.physical == SCOPE_COLUMNS else c.physical for c in table.columns)
        theirs = f"{SCOPE_COLUMNS} = '{old}'"
        tx.append(table, f"select {', '.join(values)} from {table.current} where {theirs}")
        tx.retire(table, theirs)


def _require_one_row_for_each_key(tx: Transaction, archive: Archive) -> None:
    rows, key = archive.rows, archive.target.key_columns
    require_valid_key(tx.session, rows, f"select * from {rows.current}")
    following = f"lead({FROM}) over (partition by {physical_names(key)} order by {FROM})"
    overlapping = (
        f"select * from (select t.*, {following} as following from {rows.current} t) q "
        f"where following is not null and ({UNTIL} is null or following < {UNTIL})"
    )
    fault = f"a key ({', '.join(archive.target.key)}) that another row of its vintage has"
    refuse(tx.session, rows, overlapping, fault)


def _merge_neighbours(tx: Transaction, archive: Archive) -> None:
    """Join the rows that differed only in what the table has lost."""
    rows, values = archive.rows, physical_names(archive.target.columns)
    in_order = f"over (partition by {values} order by {FROM})"
    marked = f"select t.*, lag({UNTIL}) {in_order} as previous from {rows.current} t"
    starts = f"count(*) filter (where previous is distinct from {FROM}) {in_order}"
    merged = (
        f"select {values}, min({FROM}) as {FROM}, "
        f"case when count({UNTIL}) = count(*) then max({UNTIL}) end as {UNTIL} "
        f"from (select m.*, {starts} as run from ({marked}) m) q group by {values}, run"
    )
    named = f"select {select_list(rows, tx.dialect, rows.columns)} from ({merged}) t"
    writes.replace(tx, rows, tx.session.temp(named))
