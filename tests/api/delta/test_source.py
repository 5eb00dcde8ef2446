"""A table follows its Delta source."""

import shutil
from collections import Counter

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import tablewright as tw

FEED = {"delta.enableChangeDataFeed": "true"}


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


def write(lake, rows, mode="append", feed=True, **options):
    frame = pa.table(dict(zip(["id", "v", "w"], zip(*rows, strict=True), strict=False)))
    write_deltalake(lake, frame, mode=mode, configuration=FEED if feed else None, **options)


def bag(table):
    return Counter(tuple(row.values()) for row in table.to_pylist())


def follow(store, table):
    """Refresh, check that the two are equal, and give the report."""
    stage = store.refresh(table)[table]
    assert bag(store.table(table.name).read()) == bag(pa.table(DeltaTable(table.source.uri).scan()))
    return stage


@pytest.mark.parametrize("key", ["id", None])
def test_a_mirror_follows_every_kind_of_change(store, lake, key):
    table = tw.Table("mirror", key=key, source=tw.delta(lake))
    write(lake, [(1, "a"), (2, None), (3, "c")])
    assert follow(store, table).write.mode == "created"
    version = store.version
    assert (follow(store, table).strategy, store.version) == ("unchanged", version)

    def merge():
        merging = DeltaTable(lake).merge(
            pa.table({"id": [2, 5], "v": ["b", "e"]}), "t.id = s.id", "s", "t"
        )
        merging.when_matched_update_all().when_not_matched_insert_all().execute()

    for change, moved in [
        (lambda: write(lake, [(4, "d")]), (1, 0)),
        (merge, (2, 1)),
        (lambda: DeltaTable(lake).delete("id = 1"), (0, 1)),
        (lambda: DeltaTable(lake).optimize.compact(), (0, 0)),
        (lambda: (write(lake, [(9, "z")]), DeltaTable(lake).delete("id = 9")), (0, 0)),
        (lambda: write(lake, [(2, "b"), (6, "f")], "overwrite"), (1, 3)),
    ]:
        change()
        stage = follow(store, table)
        assert (stage.strategy, stage.write.inserted, stage.write.deleted) == (
            "incremental",
            *moved,
        )

    write(lake, [(7, "g")])
    write(lake, [(2, "b"), (8, "h")], "overwrite")
    DeltaTable(lake).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "vacuum" in follow(store, table).reason

    shutil.rmtree(lake)
    with pytest.raises(tw.NotFoundError, match="no Delta table"):
        store.refresh(table)
    for number in range(20):
        write(lake, [(number, "new")])
    assert "recreated" in follow(store, table).reason

    write(lake, [(30, "x", 1.5)], schema_mode="merge")
    assert "columns changed" in follow(store, table).reason
    store.table("mirror").delete("id = 30")
    assert "written to" in follow(store, table).reason
    assert store.table("mirror").read(version=version).num_rows == 3


@pytest.mark.parametrize("later", [1, 2])
def test_a_source_that_is_put_back_is_compared_in_full(store, lake, tmp_path, later):
    table = tw.Table("mirror", key="id", source=tw.delta(lake))
    write(lake, [(1, "a")])
    shutil.copytree(lake, tmp_path / "backup")
    write(lake, [(2, "undone")])
    follow(store, table)
    shutil.rmtree(lake)
    shutil.copytree(tmp_path / "backup", lake)
    for number in range(later):
        write(lake, [(3 + number, "c")])
    assert "restored" in follow(store, table).reason
    write(lake, [(9, "z")])
    assert follow(store, table).strategy == "incremental"


def rewrite(lake, **columns):
    write_deltalake(lake, pa.table(columns), mode="overwrite", schema_mode="overwrite")


@pytest.mark.parametrize("key", ["id", None])
def test_a_mirror_follows_columns_that_are_widened_retyped_and_dropped(store, lake, key):
    table = tw.Table("mirror", key=key, source=tw.delta(lake))
    for columns, types in [
        ({"id": [1], "v": pa.array([1], pa.int32())}, {"id": "bigint", "v": "integer"}),
        ({"id": [1], "v": [2**40]}, {"id": "bigint", "v": "bigint"}),
        ({"id": [1], "v": ["text"]}, {"id": "bigint", "v": "text"}),
        ({"id": ["a"], "w": [0.5]}, {"id": "text", "w": "double"}),
    ]:
        rewrite(lake, **columns)
        version = store.version
        follow(store, table)
        assert (store.table("mirror").columns, store.version) == (types, version + 1)
    assert store.table("mirror").read(version=1).to_pylist() == [{"id": 1, "v": 1}]
    store.check()


def test_a_mirror_follows_a_source_that_renames_every_column(store, lake):
    table = tw.Table("mirror", source=tw.delta(lake))
    for name in "ab":
        rewrite(lake, **{name: [1]})
        follow(store, table)
        assert list(store.table("mirror").columns) == [name]


def test_a_type_that_was_altered_in_the_store_stays(store, lake):
    table = tw.Table("mirror", source=tw.delta(lake))
    rewrite(lake, day=["2026-01-01"], v=[1])
    store.refresh(table)
    store.table("mirror").alter(types={"day": "date"})
    rewrite(lake, day=["2026-01-02"])
    store.refresh(table)
    assert store.table("mirror").columns == {"day": "date"}


@pytest.mark.parametrize(("corrections", "left"), [(True, "id"), (False, "v")])
def test_a_mirror_gives_up_its_key_or_a_corrected_column_only_when_told(
    store, lake, corrections, left
):
    table = tw.Table("mirror", key="id", corrections=corrections, source=tw.delta(lake))
    rewrite(lake, id=[1], v=pa.array([1], pa.int32()))
    follow(store, table)
    rewrite(lake, id=[1], v=[2**40])
    follow(store, table)
    rewrite(lake, **{left: [2]})
    with pytest.raises(tw.SchemaError, match="alter"):
        store.refresh(table)
    assert store.table("mirror").read().to_pylist() == [{"id": 1, "v": 2**40}]


def test_options_need_not_be_text(store, lake):
    write(lake, [(1, "a")])
    options = {"AWS_SESSION_TOKEN": None, "allow_http": True, "max_retries": 3}
    source = tw.delta(lake, storage_options=options)
    assert source.storage_options == {"allow_http": "true", "max_retries": "3"}
    follow(store, tw.Table("mirror", source=source))


def test_without_a_feed_only_the_difference_is_written(store, lake):
    table = tw.Table("mirror", key="id", source=tw.delta(lake))
    write(lake, [(1, "a"), (2, "b")], feed=False)
    follow(store, table)
    write(lake, [(3, "c")], feed=False)
    stage = follow(store, table)
    assert (stage.strategy, stage.write.inserted, stage.write.deleted) == ("full", 1, 0)


def test_a_feed_that_was_off_for_a_while_misses_nothing(store, lake):
    table = tw.Table("mirror", source=tw.delta(lake))
    write(lake, [(1, "a"), (1, "a"), (2, "b")])
    follow(store, table)
    DeltaTable(lake).alter.set_table_properties({"delta.enableChangeDataFeed": "false"})
    DeltaTable(lake).delete("id = 2")
    DeltaTable(lake).alter.set_table_properties(FEED)
    write(lake, [(1, "a")])
    follow(store, table)


@pytest.mark.parametrize("bad", [[(1, "a")], [(1, "other")], [(5, "e"), (5, "e")], [(None, "x")]])
def test_a_broken_key_in_the_source_is_refused_until_it_is_fixed(store, lake, bad):
    table = tw.Table("mirror", key="id", source=tw.delta(lake))
    write(lake, [(1, "a")])
    follow(store, table)
    write(lake, [*bad, (2, "b")])
    with pytest.raises(tw.DataError, match="key"):
        store.refresh(table)
    assert store.refresh(table, raise_errors=False)[table].outcome == "failed"
    assert store.table("mirror").count() == 1
    write(lake, [(1, "a"), (2, "b")], "overwrite")
    follow(store, table)


def test_declared_columns_pick_and_convert(store, lake):
    table = tw.Table("mirror", columns={"id": "smallint"}, extra="ignore", source=tw.delta(lake))
    write(lake, [(1, "a")], partition_by="v")
    store.refresh(table)
    write(lake, [(1, "b")])
    assert store.refresh(table)[table].strategy == "incremental"
    assert store.table(table).read().to_pydict() == {"id": [1, 1]}


def test_a_change_reaches_derived_tables_and_their_sinks(store, lake, tmp_path):
    store.table("mirror", key="id", source=tw.delta(lake))
    counts = tw.derived(
        "counts", "select v, count(*) as n from mirror group by v", sink=tw.delta(tmp_path / "out")
    )
    write(lake, [(1, "a"), (2, "b")])
    store.refresh(counts)
    write(lake, [(3, "a")])
    refresh = store.refresh(counts, strategy="incremental")
    assert [(stage.node, stage.strategy) for stage in refresh] == [
        ("mirror", "incremental"),
        ("counts", "incremental"),
        ("counts sink", "incremental"),
    ]
    assert bag(pa.table(DeltaTable(tmp_path / "out").scan())) == Counter([("a", 2), ("b", 1)])


def test_credentials_are_not_shown():
    delta = tw.delta("abfs://me:secret@host/t?sig=secret", storage_options={"key": "secret"})
    assert (str(delta), "secret" in repr(delta)) == ("abfs://me@host/t", False)


def test_a_tick_carries_a_change_from_source_to_sink(url, lake, tmp_path, monkeypatch):
    monkeypatch.setenv("TABLEWRIGHT_STORE", url)
    (tmp_path / "pipelines").mkdir()
    (tmp_path / "pipelines" / "lake.py").write_text(
        "import tablewright as tw\n"
        f"mirror = tw.Table('mirror', key='id', source=tw.delta({str(lake)!r}))\n"
        f"sink = tw.delta({str(tmp_path / 'out')!r})\n"
        "total = tw.derived('total', 'select count(*) as n from mirror', sink=sink)\n"
    )
    project = tw.load(tmp_path)
    for number in (1, 2):
        write(lake, [(number, "a")])
        assert project.run(tick="5 minutes", quiet=True).ok
        assert pa.table(DeltaTable(tmp_path / "out").scan()).to_pylist() == [{"n": number}]


@pytest.mark.parametrize("corrections", [False, True])
def test_a_dropped_mirror_starts_afresh(store, lake, corrections):
    table = tw.Table("mirror", key="id", corrections=corrections, source=tw.delta(lake))
    write(lake, [(1, "a")])
    follow(store, table)
    store.drop("mirror")
    assert store.tables() == []
    assert follow(store, table).reason == "first refresh"
