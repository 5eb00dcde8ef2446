"""The two ways to say which rows a purge erases."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from tablewright.corrections.lookup import stage
from tablewright.corrections.values import respell, typed
from tablewright.declarations.names import fold
from tablewright.errors import NotFoundError
from tablewright.kinds.master import STAGING_KIND, STAGING_SUFFIX
from tablewright.kinds.registry import kind_of
from tablewright.sql.parse import bind_parameters, parse
from tablewright.storage.erasure import Match
from tablewright.storage.former_columns import history_of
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
    """The rows with these values, in every table that has or ever had all of these columns."""

    values: Mapping[str, object] = field(repr=False)

    def tables(self, snap: Snapshot) -> list[str]:
        wanted, found = set(map(fold, self.values)), []
        for table in snap.tables():
            names = {name for layout in table.layouts for name in layout.by_name}
            if table.kind == STAGING_KIND:
                found.append(table.name.removesuffix(STAGING_SUFFIX))
            elif not table.is_owned and wanted <= names:
                found.append(table.name)
        if not found:
            raise NotFoundError(
                f"No table in this store has ever had {' and '.join(map(repr, self.values))} "
                "among its columns. Check the spelling."
            )
        return list(dict.fromkeys(found))

    def match(self, table: StoredTable) -> Match:
        stored = {column.id: column for layout in table.layouts for column in layout.columns}
        columns, tests, tested = {}, [], []
        for name, value in self.values.items():
            named = (layout.by_name.get(fold(name)) for layout in table.layouts)
            ids = frozenset(n for column in named if column for n in history_of(table, column).ids)
            equal = []
            for column in map(stored.__getitem__, ids):
                [text] = respell([str(value)], [column.type])
                if isinstance(text, str):
                    # Staged, so that the value is in no statement that a server might log.
                    types, cell = {"v": column.type}, typed([text], column.type)
                    staged = stage(table.snapshot.session, types, [cell])
                    equal.append(f"t.{column.physical} in (select v from {staged.sql} s)")
                    columns[column.physical] = history_of(table, column)
            tests.append(f"({' or '.join(equal) or 'false'})")
            tested.append(ids)
        return Match(" and ".join(tests), columns, tuple(tested))
