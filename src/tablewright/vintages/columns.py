"""Creates a table's archive, and keeps its columns and key the same as the table's."""

from dataclasses import replace
from datetime import UTC, datetime

from tablewright.declarations.names import vintage_tables
from tablewright.declarations.table import Table
from tablewright.errors import DefinitionError
from tablewright.storage import schema
from tablewright.storage.commits import commit_times
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import KNOWN_UNTIL, vintage_moment
from tablewright.vintages.archive import FROM, KIND, UNTIL, Archive, scopes_name
from tablewright.vintages.dates import WHOLE, VintageDate, date_columns, write_dates


def create_archive(tx: Transaction, archive: Archive) -> None:
    """Create the three tables. Any rows become the first vintage, dated by their last change."""
    table, target = archive.table, archive.target
    if not table.key:
        raise DefinitionError(
            f"{table.name} needs a key for vintages, to follow a row through them."
        )
    names = vintage_tables(table.name)
    for name in filter(tx.find, names):
        raise DefinitionError(
            f"The vintages of {table.name} need the name {name!r}, which another table has. Drop "
            "that table, or give this one another name."
        )
    last = len(target.physical_types)
    layouts = [replace(layout, since=tx.next_version) for layout in target.layouts]
    options = {"columns_at_first": last, "indexes": [[KNOWN_UNTIL]]}
    own = tuple(archive.rows_layout(layout, last) for layout in target.layouts)
    own = tuple(replace(layout, since=tx.next_version) for layout in own)
    rows = schema.add_table(tx, names[0], KIND, False, own, options)
    dates = Table(names[1], key="as_of")
    schema.create_table(tx, dates, kind=KIND, columns=date_columns(archive.unit))
    scopes = tuple(map(archive.scopes_layout, layouts))
    schema.add_table(tx, scopes_name(table.name), KIND, True, scopes, {})
    if size := target.head.rows:
        changed = commit_times(tx, target.id).get(target.head.version, datetime.now(UTC))
        moment = vintage_moment(table, changed)
        values = {FROM: archive.literal(moment), UNTIL: archive.literal(None)}
        listed = ", ".join(values.get(c.physical, c.physical) for c in rows.columns)
        tx.append(rows, f"select {listed} from {target.current}")
        write_dates(tx, archive, [], [VintageDate(moment, size, size, 0, 0, WHOLE)])


def follow_columns(tx: Transaction, archive: Archive) -> None:
    """Make each change of the table's columns or key that the archive has not had yet."""
    last = archive.rows.options["columns_at_first"]
    for layout in archive.target.layouts[len(archive.rows.layouts) :]:
        for table, wanted in (
            (archive.rows, archive.rows_layout(layout, last)),
            (archive.scopes, archive.scopes_layout(layout)),
        ):
            schema.set_layout(tx, table, wanted.columns, wanted.key)
