"""The two ways to say which rows a purge erases."""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from tablewright.corrections.lookup import stage
from tablewright.corrections.values import typed
from tablewright.declarations.names import fold
from tablewright.kinds.master import STAGING_KIND, STAGING_SUFFIX
from tablewright.kinds.registry import kind_of
from tablewright.sql.parse import bind_parameters, parse
from tablewright.storage.erasure import Match
from tablewright.storage.forgotten import stored_as
from tablewright.storage.former_columns import ColumnHistory, history_of
from tablewright.storage.person import Person, spelling_sql
from tablewright.storage.queries import Parameters, predicate
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable


@dataclass(frozen=True)
class Matching:
    """The rows of one table that meet a SQL condition, over today's column names."""

    table: str
    sql: str = field(repr=False)
    params: Parameters = field(default=None, repr=False)

    def tables(self, snap: Snapshot) -> list[str]:
        if snap.find(self.table) or not snap.find(self.table + STAGING_SUFFIX):
            kind_of(snap.table(self.table)).require_writable()
        return [self.table]

    def match(self, table: StoredTable) -> Match:
        test = predicate(table.snapshot, table.types, self.sql, self.params)
        tree, by_name = parse(bind_parameters(self.sql, self.params)), table.layout.by_name
        named = {fold(column.name) for column in tree.find_all(exp.Column)}
        read = tested = [column for name, column in by_name.items() if name in named]
        if tree.find(exp.Columns, exp.PositionalColumn) or named - by_name.keys():
            read = list(table.columns)
        columns = {column.name: history_of(table, column) for column in read}
        return Match(test, columns, tuple(columns[c.name].ids for c in tested or read))


@dataclass(frozen=True)
class Having:
    """One person's rows, in every table that has or ever had all the columns of their id."""

    person: Person

    def tables(self, snap: Snapshot) -> list[str]:
        wanted, found = set(self.person.columns), []
        for table in snap.tables():
            names = {name for layout in table.layouts for name in layout.by_name}
            if table.kind == STAGING_KIND:
                found.append(table.name.removesuffix(STAGING_SUFFIX))
            elif table.kind == "table" and not table.hidden and wanted <= names:
                found.append(table.name)
        return list(dict.fromkeys(found))

    def may_be_in(self, file: Path) -> bool:
        """Whether a file of staged rows has the id's columns, or is too incomplete to tell."""
        try:
            return set(self.person.columns) <= set(map(fold, pq.read_schema(file).names))
        except FileNotFoundError:
            return False
        except pa.ArrowInvalid:
            return True

    def match(self, table: StoredTable) -> Match:
        session, tests, tested = table.snapshot.session, [], []
        columns: dict[str, ColumnHistory] = {}
        for name in self.person.columns:
            # Staged, so that the id is in no statement that a server might log.
            staged = stage(session, {"v": "text"}, [typed(self.person.spellings(name), "text")])
            stored = stored_as(table, name)
            equal = [
                f"{spelling_sql(session.dialect, [column])} in (select v from {staged.sql} s)"
                for column in stored
            ]
            columns |= {column.physical: history_of(table, column) for column in stored}
            tests.append(f"({' or '.join(equal) or 'false'})")
            tested.append(frozenset(column.id for column in stored))
        return Match(" and ".join(tests), columns, tuple(tested))
