"""A temporary DuckDB into which a store's rows are copied, to run users' SQL as they typed it."""

import datetime as dt
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property

import pyarrow as pa

from tablewright.declarations.names import split_name
from tablewright.declarations.types import DATES
from tablewright.engines.base import Session
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.rows import Rows
from tablewright.engines.scratch import temporary_database
from tablewright.storage.reads import rows_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable

_BEFORE_CHRIST = r"regexp_replace({}, '^(\S+)(.*) BC$', '\1 (BC)\2')"
# Macros with these names hide DuckDB's functions, which `current_timestamp` and its like call.
_CLOCK = {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), "{now}"),
    **dict.fromkeys(("current_date", "today"), "cast({now} as date)"),
    "current_localtimestamp": "cast({now} as timestamp)",
    "current_localtime": "cast(cast({now} as timestamp) as time)",
    "get_current_time": "cast({now} as timetz)",
}


class Reference(ExitStack):
    """The database is opened on first use, and leaves nothing behind when it is closed."""

    def __init__(self, snap: Snapshot) -> None:
        super().__init__()
        self.snap = snap
        self._limits = snap.session.limits()
        self._tables = 0
        self._copies: dict[tuple[int, int], str] = {}

    @cached_property
    def session(self) -> Session:
        return self.enter_context(temporary_database(self._limits))

    def copy(self, table: StoredTable, version: int) -> str:
        """Return the name of a copy of the table, with the columns that it had at that version."""
        key = table.id, min(version, table.head.version)
        if key not in self._copies:
            types = table.layout_at(version).types
            loaded = self.load(rows_sql(table, self.snap.dialect, version), types)
            self._copies[key] = loaded or self._create(types)
        return self._copies[key]

    def load(self, select: str, types: Mapping[str, str]) -> str | None:
        """Copy the result of a query on the store, batch by batch. Return None if it is empty."""
        sent = {f"c{position}": kind for position, kind in enumerate(types.values())}
        # Another engine's infinite and BC dates do not pass through Arrow.
        dates = [c for c in sent if sent[c] in DATES and self.snap.dialect.needs_translation]
        sent |= dict.fromkeys(dates, "text")
        items = ", ".join(f"cast({c} as text) as {c}" if c in dates else c for c in sent)
        values = ", ".join(_BEFORE_CHRIST.format(c) if c in dates else c for c in sent)
        name, select = None, f"select {items} from ({select}) q({', '.join(sent)})"
        for batch in self.snap.session.batches(select, columns=sent):
            if batch.num_rows:
                name = name or self._create(types)
                with self.session.transaction(write=True):
                    rows = self.session.stage(Rows(sent, len(batch), pa.table(batch)))
                    self.session.execute(f"insert into {name} select {values} from {rows.sql}")
        return name

    def run(self, select: str, types: Iterable[str]) -> str:
        """Store a query's result in the columns c0, c1 and so on, and return the table's name."""
        name = self._create({f"c{position}": kind for position, kind in enumerate(types)})
        self.session.execute(f"insert into {name} {select}")
        return name

    def show(self, table: str, select: str) -> None:
        """Make these the rows that a query finds under a table's name."""
        schema, own = split_name(table)
        for spelled in map(quote, [schema] if schema else ["main", "public"]):
            self.session.execute(
                f"create schema if not exists {spelled};"
                f"create or replace view memory.{spelled}.{quote(own)} as {select}"
            )

    def set_clock(self, instant: dt.datetime) -> None:
        now = DUCKDB.literal(instant)
        macros = [f"{quote(name)}() as {sql.format(now=now)}" for name, sql in _CLOCK.items()]
        macros.append(
            "age(a) as system.main.age(cast(today() as timestamp), a), "
            "(a, b) as system.main.age(a, b)"
        )
        self.session.execute(";".join(f"create or replace macro {macro}" for macro in macros))

    def _create(self, types: Mapping[str, str]) -> str:
        self._tables += 1
        name = f"_tw_rows_{self._tables}"
        columns = ", ".join(f"{quote(column)} {kind}" for column, kind in types.items())
        self.session.execute(f"create table {name} ({columns})")
        return name
