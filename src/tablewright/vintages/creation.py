"""Switches a table's vintages on."""

from dataclasses import replace

from tablewright.declarations.names import vintage_tables
from tablewright.declarations.table import Table
from tablewright.errors import DefinitionError
from tablewright.storage import schema, views
from tablewright.storage.commits import commit_times
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import KNOWN_UNTIL, vintage_moment
from tablewright.vintages.archive import FROM, KIND, UNTIL, Archive, scopes_name
from tablewright.vintages.columns import require_fitting_columns
from tablewright.vintages.dates import WHOLE, VintageDate, date_columns, write_dates


def create_archive(tx: Transaction, archive: Archive) -> None:
    """Create the three tables. Any rows become the first vintage, dated by their last change."""
    table, target = archive.table, archive.target
    require_fitting_columns(archive)
    names = vintage_tables(table.name)
    for name in filter(tx.find, names):
        raise DefinitionError(
            f"The vintages of {table.name} need the name {name!r}, which another table has. Drop "
            "that table, or give this one another name."
        )
    # The former layouts too, so that a purge can follow a column through its history.
    layouts = [replace(layout, since=tx.next_version) for layout in target.layouts]
    own = tuple(archive.rows_layout(layout, len(layout.columns)) for layout in layouts)
    rows = schema.add_table(tx, names[0], KIND, False, own, {"indexes": [[KNOWN_UNTIL]]})
    columns = date_columns(archive.unit)
    dates = schema.create_table(tx, Table(names[1], key="as_of"), kind=KIND, columns=columns)
    scopes = tuple(map(archive.scopes_layout, layouts))
    schema.add_table(tx, scopes_name(table.name), KIND, True, scopes, {})
    views.copy_grants(tx, table, rows, table.types)
    views.copy_grants(tx, table, dates, ())
    if size := target.head.rows:
        changed = commit_times(tx, target.id).get(target.head.version, tx.began)
        moment = vintage_moment(table, changed)
        values = {FROM: archive.literal(moment), UNTIL: archive.literal(None)}
        listed = ", ".join(values.get(c.physical, c.physical) for c in rows.columns)
        tx.append(rows, f"select {listed} from {target.current}")
        write_dates(tx, archive, [], [VintageDate(moment, size, size, 0, 0, WHOLE)])
