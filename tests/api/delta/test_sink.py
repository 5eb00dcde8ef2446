"""A Delta sink stays equal to its table, as Polars reads it."""

import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import tablewright as tw

COLUMNS = {"id": "integer", 'the "v"': "text", "x": "double"}


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


def bag(rows):
    """Text, so that NaN equals NaN; the store holds -0.0 and 0.0 equal."""
    return Counter(repr(row).replace("-0.0", "0.0") for row in rows)


def publish(store, lake, name="t", **options):
    stage = store.refresh(tw.Table(name, sink=tw.delta(lake, **options)))[f"{name} sink"]
    assert bag(pl.read_delta(str(lake)).to_dicts()) == bag(store.table(name).read().to_pylist())
    return stage


def rows(*ids, v="a"):
    return [dict(zip(COLUMNS, (n, v, 1.0), strict=True)) for n in ids]


@pytest.mark.parametrize("key", ["id", None])
def test_random_changes_are_merged(store, lake, key):
    table, chance = store.table("t", columns=COLUMNS, key=key), random.Random(1)
    modes = []
    for _ in range(12):
        ids = chance.sample(range(12), 9) if key else chance.choices([1, 2, None], k=20)
        cells = [["a", "", None], [0.0, -0.0, float("nan"), -float("nan"), None]]
        table.replace(
            [dict(zip(COLUMNS, (n, *map(chance.choice, cells)), strict=True)) for n in ids]
        )
        modes.append(publish(store, lake).write.mode)
    assert modes == ["created"] + ["merge"] * 11
    version = DeltaTable(lake).version()
    assert (publish(store, lake).write.mode, DeltaTable(lake).version()) == ("skipped", version)
    table.replace([])
    publish(store, lake)


def test_a_copy_that_cannot_be_merged_into_is_rewritten(store, lake):
    table = store.table("t", columns=COLUMNS, key="id")
    table.insert(rows(1, 2))
    publish(store, lake)
    table.insert(rows(3))
    publish(store, lake)
    DeltaTable(lake).optimize.compact()
    table.insert(rows(4))
    assert publish(store, lake).write.mode == "merge"
    DeltaTable(lake).delete("id = 1")
    assert "something else wrote" in publish(store, lake).reason
    table.purge("id = 2")
    assert "purged" in publish(store, lake).reason
    table.delete("id = 3")
    store.prune("0 seconds")
    assert "pruned" in publish(store, lake).reason
    table.alter(rename={"x": "y"})
    assert "columns" in publish(store, lake).reason


def test_a_restored_backup_is_not_taken_for_the_store(duckdb_url, lake, tmp_path):
    with tw.open(duckdb_url) as store:
        store.table("t", columns=COLUMNS).insert(rows(1))
        store.backup(tmp_path / "backup.duckdb")
        store.table("t").insert(rows(2))
        publish(store, lake)
        store.copy_to(tmp_path / "moved.duckdb")
    with tw.open(tmp_path / "moved.duckdb") as moved:
        assert publish(moved, lake).write.mode == "skipped"
    with tw.open(tmp_path / "backup.duckdb") as restored:
        restored.table("t").insert(rows(3))
        assert publish(restored, lake).write.mode == "overwrite"


def holding(lake, marker):
    """The paths under a folder that have the marker in their names, bytes or rows."""

    def content(path):
        rows = pq.ParquetFile(path).read().to_pylist() if path.suffix == ".parquet" else ""
        return f"{rows} {path.read_bytes()}" if path.is_file() else ""

    return [path for path in lake.rglob("*") if marker in f"{path.name} {content(path)}"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_purge_reaches_the_log_partitions_and_change_files(store, lake, monkeypatch, interrupted):
    settings = {
        "delta.enableChangeDataFeed": "true",
        "delta.deletedFileRetentionDuration": "interval 2 days",
    }
    schema = pa.schema({"id": pa.int32(), "ward": pa.string(), "name": pa.string()})
    DeltaTable.create(lake, schema, partition_by="ward", configuration=settings)
    write_deltalake(lake / "other", pa.table({"theirs": [1]}))
    table = store.table("t", columns={"id": "integer", "ward": "text", "name": "text"}, key="id")
    for name in ("MARKED", "MARKED too"):
        table.upsert(pa.table({"id": [1, 2], "ward": ["MARKED ø/%", "A"], "name": [name, "B"]}))
        publish(store, lake, overwrite=True)
        DeltaTable(lake).create_checkpoint()
    places = {path.relative_to(lake).parts[0].partition("%")[0] for path in holding(lake, "MARKED")}
    assert places == {"_delta_log", "_change_data", "ward=MARKED"}
    table.purge("id = 1")
    if interrupted:
        with monkeypatch.context() as patch, pytest.raises(tw.RefreshError):
            patch.setattr(DeltaTable, "create_checkpoint", lambda self: 1 / 0)
            publish(store, lake)
    publish(store, lake)
    assert holding(lake, "MARKED") == []
    assert DeltaTable(lake).metadata().configuration == settings
    assert pl.read_delta(str(lake / "other")).to_dicts() == [{"theirs": 1}]
    after = DeltaTable(lake).version()
    table.insert([{"id": 3, "ward": "A", "name": "C"}])
    assert publish(store, lake).write.mode == "merge"
    assert pl.read_delta(str(lake), version=after)["id"].to_list() == [2]


@pytest.mark.parametrize("kind", ["date", "timestamptz", "date[]"])
def test_an_infinite_date_is_refused_by_name(duckdb_url, lake, kind, capfd):
    """PostgreSQL refuses such a value earlier, as it does for any read."""
    store = tw.open(duckdb_url)
    value = "cast(day as date)" if kind != "timestamptz" else "cast(day as timestamptz)"
    query = f"select id, {f'[{value}]' if '[]' in kind else value} as ends from t"
    table = store.table("t", columns={"id": "integer", "day": "text"})
    copy = tw.derived("copy", query, sink=tw.delta(lake))
    finite, infinite = {"id": 1, "day": "2026-01-01"}, {"id": 2, "day": "-infinity"}
    for content in ([infinite], [finite, infinite], [infinite]):  # created, appended to, merged
        table.replace(content)
        with pytest.raises(tw.DataError, match="'ends' of copy has an infinite"):
            store.refresh(copy)
        table.replace([finite])
        store.refresh(copy)
    assert "panicked" not in capfd.readouterr().err


@pytest.mark.parametrize("partition_by", [None, "ward"])
def test_another_delta_table_is_replaced_only_when_asked(store, lake, partition_by):
    write_deltalake(lake, pa.table({"theirs": [1], "ward": ["A"]}), partition_by=partition_by)
    store.table("t", columns=COLUMNS).insert(rows(1))
    with pytest.raises(tw.RefreshError, match="overwrite=True"):
        publish(store, lake)
    assert DeltaTable(lake).version() == 0
    publish(store, lake, overwrite=True)
    assert publish(store, lake).write.mode == "skipped"


def test_every_type_is_carried(store, lake):
    kept = {
        "tinyint": 1,
        "hugeint": Decimal(10**30),
        "decimal(9,2)": Decimal("1.50"),
        "real": 0.5,
        "boolean": True,
        "blob": b"\0",
        "date": date(2026, 4, 3),
        "timestamp": datetime(2026, 4, 3, 1, 2, 3, 4),
        "timestamptz": datetime(2026, 4, 3, tzinfo=UTC),
        "text[]": ["a", None],
        "uuid": "12345678-1234-5678-1234-567812345678",
    }
    row = kept | {"time": time(1, 2), "interval": timedelta(days=1)}
    table = store.table("t", columns={n: n for n in row}, key="tinyint", sink=tw.delta(lake))
    for number, mode in [(1, "created"), (2, "merge")]:
        table.replace([row | {"tinyint": number}])
        assert store.refresh(table)["t sink"].write.mode == mode
        spelled = {"tinyint": number, "time": "01:02:00", "interval": "P0M1DT0S"}
        assert pl.read_delta(str(lake)).to_dicts() == [kept | spelled]


def test_racing_refreshes_append_once(store, lake):
    table = store.table("t", columns=COLUMNS, sink=tw.delta(lake))
    with ThreadPoolExecutor(4) as pool:
        for number in range(3):
            table.insert(rows(number))
            list(pool.map(store.refresh, [table] * 4))
    assert publish(store, lake).write.mode == "skipped"


def test_racing_refreshes_erase_a_purged_row_and_no_other(duckdb_url, lake):
    with tw.open(duckdb_url) as store, ThreadPoolExecutor(3) as pool:
        table = store.table("t", columns=COLUMNS, sink=tw.delta(lake))
        table.insert(rows(1, v="MARKED") + rows(2))
        store.refresh(table)
        table.purge("id = 1")
        list(pool.map(lambda _: store.refresh(table, raise_errors=False), range(3)))
        publish(store, lake)
    assert holding(lake, "MARKED") == []


KILLED = """
import os, sys, deltalake, tablewright as tw
url, lake, when = sys.argv[1:]
def dying(commit):
    def call(*arguments, **options):
        if when == "after":
            commit(*arguments, **options)
        os._exit(9)
    return call
deltalake.write_deltalake = dying(deltalake.write_deltalake)
deltalake.table.TableMerger.execute = dying(deltalake.table.TableMerger.execute)
tw.open(url).refresh(tw.Table("t", sink=tw.delta(lake)))
"""


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_around_the_commit_loses_and_doubles_nothing(store, url, lake, when):
    table = store.table("t", columns=COLUMNS)
    for content in (rows(1, 1), rows(1, 1, 2), rows(1, 3)):  # created, appended to, merged
        table.replace(content)
        assert subprocess.run([sys.executable, "-c", KILLED, url, lake, when]).returncode == 9
        assert (publish(store, lake).write.mode == "skipped") == (when == "after")
