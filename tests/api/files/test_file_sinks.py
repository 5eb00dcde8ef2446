"""A file that is kept equal to a table."""

import os

import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.formats import export


def write(store, table):
    return store.refresh(table)[f"{table.name} sink"].write.mode


def test_a_sink_is_written_only_when_it_differs(store, tmp_path):
    path = tmp_path / "share" / "t.csv"
    table = tw.Table("t", columns={"id": "integer"}, key="id", sink=tw.file(path))
    handle = store.table(table)
    assert store.refresh(table).ok and not path.exists()
    handle.insert([{"id": 2}, {"id": 1}])
    assert [write(store, table), write(store, table)] == ["created", "skipped"]
    with path.open() as reader:
        handle.insert([{"id": 3}])
        assert write(store, table) == "replace" and reader.read() == "id\n1\n2\n"
    for disturb in (path.unlink, lambda: path.write_text("id\n1\n2\n4\n")):
        disturb()
        assert write(store, table) != "skipped" and path.read_text() == "id\n1\n2\n3\n"
    assert os.listdir(path.parent) == ["t.csv"] and store.version == 2


def test_a_sink_is_not_written_in_place_of_a_share_that_is_not_mounted(duck, tmp_path, monkeypatch):
    share = tmp_path / "share"
    table = tw.Table("t", sink=tw.file(share / "t.csv"))
    duck.store.table("t").insert([{"id": 1}])
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", share.resolve().__eq__)
        duck.store.refresh(table)
    (share / "t.csv").unlink()
    with pytest.raises(tw.Error, match="is not mounted"):
        duck.store.refresh(table)
    assert not os.listdir(share)
    (share / "t.csv").touch()
    assert write(duck.store, table) == "replace"
    (share / "t.csv").unlink()
    assert write(duck.store, table) == "created"


def test_a_sink_follows_labels(duck, tmp_path):
    path = tmp_path / "t.csv"
    duck.store.table("t").insert([{"sex": 1}])
    for label in ("male", "man"):
        sink = tw.file(path, decode=True)
        duck.store.refresh(tw.Table("t", value_labels={"sex": {1: label}}, sink=sink))
        assert path.read_text() == f"sex\n{label}\n"


def test_a_file_that_is_not_ours_is_left_alone(duck, tmp_path):
    path, store = tmp_path / "t.csv", duck.store
    path.write_text("mine")
    for name in "tu":
        store.table(name).insert([{name: 1}])
    with pytest.raises(tw.RefreshError, match="overwrite=True"):
        store.refresh(tw.Table("t", sink=tw.file(path)))
    assert path.read_text() == "mine"
    store.refresh(tw.Table("t", sink=tw.file(path, overwrite=True)))
    with pytest.raises(tw.RefreshError, match="not written by u"):
        store.refresh(tw.Table("u", sink=tw.file(path)))
    assert path.read_text() == "t\n1\n"


def test_a_sink_is_still_ours_after_a_crash_and_frees_the_store(duck, tmp_path, monkeypatch):
    table, real = tw.Table("t", sink=tw.file(tmp_path / "t.csv")), export.export_rows
    duck.store.table("t").insert([{"n": 1}])

    def crashing(*arguments, **options):
        duck.store.table("t").insert([{"n": 2}])
        real(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(export, "export_rows", crashing)
        duck.store.refresh(table)
    assert (tmp_path / "t.csv").read_text() == "n\n1\n"
    assert write(duck.store, table) == "replace"


def test_a_sink_in_a_sources_folder_is_not_loaded(duck):
    duck.declare(sink=tw.file(duck.path / "all.csv", overwrite=True))
    duck.put("all.csv", "9,9")
    duck.put("a.csv", "1,1")
    duck.load()
    assert (duck.path / "all.csv").read_text() == "site,id,n\na,1,1\n"
    assert not duck.refresh().notices and duck.rows() == [("a", 1, 1)]


def test_a_purge_rewrites_sinks_or_names_them(inbox, tmp_path):
    path, altered = tmp_path / "ids.parquet", tmp_path / "t.csv"
    inbox.declare(sink=tw.file(altered))
    inbox.put("a.csv", "1,1", "2,2")
    inbox.store.refresh(inbox.table, tw.derived("ids", "select id from t", sink=tw.file(path)))
    altered.write_text("edited")
    places = inbox.store.table("t").purge("id = 1").beyond_reach
    assert pq.read_table(path)["id"].to_pylist() == [2]
    assert [place for place in places if str(tmp_path) in place and "sink" in place] == [
        f"the sink {altered}, until its next refresh"
    ]
