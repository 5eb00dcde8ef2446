"""Updating a Delta sink, against a hand-written merge that is handed the changed rows for free."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

import tablewright as tw
from benchmarks.harness import Figure, Options, scratch_folder, timed
from benchmarks.snapshots import SIX_KEYS, snapshots


def run(options: Options) -> Iterator[Figure]:
    rows = 20_000 if options.quick else 5_000_000
    first, second = snapshots(SIX_KEYS, rows)
    with scratch_folder() as folder, tw.open(folder / "store.duckdb") as store:
        sink, by_hand = folder / "sink", folder / "by-hand"
        table = store.table("t", columns=SIX_KEYS.columns, key=SIX_KEYS.key, sink=tw.delta(sink))
        table.replace(first)
        store.refresh(table)
        write_deltalake(by_hand, table.batches())
        ours, theirs = [], []
        for old, new in [(first, second), (second, first)] * (1 if options.quick else 3):
            changes = _changes(old, new)
            table.replace(new)
            ours.append(timed(partial(store.refresh, table)))
            theirs.append(timed(partial(_merge, by_hand, changes)))
            assert _digest(DeltaTable(sink).scan()) == _digest(DeltaTable(by_hand).scan())
        assert _digest(DeltaTable(sink).scan()) == _digest(table.batches())
    medians = statistics.median(ours), statistics.median(theirs)
    name = f"Delta sink of {rows:,} rows, 1.2% changed"
    yield Figure(name, *medians, "a hand-written merge", at_most=1.2)


def _changes(old: Path, new: Path) -> pa.Table:
    key = ", ".join(SIX_KEYS.key)
    return duckdb.sql(
        f"select {key}, n.value, n.value is null as gone from '{new}' n "
        f"full join '{old}' o using ({key}) where n.value is distinct from o.value"
    ).to_arrow_table()


def _merge(path: Path, changes: pa.Table) -> None:
    same = " and ".join(f"t.{name} = s.{name}" for name in SIX_KEYS.key)
    merge = DeltaTable(path).merge(changes, same, "s", "t").when_matched_delete("s.gone")
    merge = merge.when_matched_update_all(except_cols=["gone"])
    merge.when_not_matched_insert_all("not s.gone", except_cols=["gone"]).execute()


def _digest(stream: object) -> tuple:
    rows = duckdb.from_arrow(pa.RecordBatchReader.from_stream(stream))
    return rows.aggregate(f"count(*), sum(hash({', '.join(SIX_KEYS.columns)}))").fetchall()[0]
