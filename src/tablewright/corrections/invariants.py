"""Checks a corrected table against its base and its corrections, for `store.check`."""

from collections.abc import Iterator

from tablewright.corrections.base import base_of
from tablewright.corrections.log import CorrectionLog
from tablewright.corrections.lookup import among, stage_keys
from tablewright.corrections.overlay import corrected_rows, resolve_in
from tablewright.storage.tables import StoredTable, physical_names


def verify(table: StoredTable) -> Iterator[str]:
    """Describe any rows, or entries in the list of stale corrections, that are wrong."""
    snap = table.snapshot
    base, log = base_of(snap, table), CorrectionLog(table)
    parts = list(resolve_in(base, log.in_force()))
    keys = stage_keys(snap.session, base.key_columns, [k for p in parts for k in p.keys])
    stored = physical_names(table.columns)
    corrected = among(base.key_columns, keys.sql)
    expected = " union all ".join(
        [
            f"select {stored} from {base.current} t where not {corrected}",
            *(f"select * from {corrected_rows(base, part).sql} q" for part in parts),
        ]
    )
    # Both sides have unique keys, so equal counts make one direction enough.
    absent = snap.session.value(
        f"select count(*) from (({expected}) except select {stored} from {table.current}) q"
    )
    if wrong := max(absent, abs(base.head.rows - table.head.rows)):
        yield f"{table.name}: rows differ from the base with its corrections ({wrong:,})."
    stale = {n: reason for part in parts for n, reason in part.resolution.stale.items()}
    if wrong := len(stale.items() ^ log.stale_reasons().items()):
        yield f"{log.stale.name}: entries are missing or out of date ({wrong:,})."
