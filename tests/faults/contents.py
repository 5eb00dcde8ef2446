"""All that a store holds, in a form that two runs of the same work give alike."""

from collections import Counter
from typing import NamedTuple

import tablewright as tw


class Contents(NamedTuple):
    """One table. Version numbers and times are left out, as a repeat may shift them."""

    columns: dict
    key: tuple
    current: Counter
    past: Counter


def contents(url):
    """Every table by name, hidden ones too."""
    with tw.open(url) as store, store.database.read() as snap:
        return {table.name: _contents(snap, table) for table in snap.tables()}


def _contents(snap, table):
    columns = ", ".join(c for c, kind in table.physical_types.items() if kind != "timestamptz")
    rows = snap.session.fetch(
        f"select true, {columns} from {table.current} "
        f"union all select false, {columns} from {table.past}"
    )
    current, past = (Counter(repr(r[1:]) for r in rows if r[0] is live) for live in (True, False))
    return Contents(table.types, table.key, current, past)
