"""Files that are set aside, and files whose rows were erased."""

import pytest

import tablewright as tw
from tablewright.api.files import reading


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read."""
    names, read = [], reading.read_rows

    def noting(file, **options):
        names.append(file.path.name)
        return read(file, **options)

    monkeypatch.setattr(reading, "read_rows", noting)
    return names


def test_bad_files_keep_their_rows_and_are_not_read_again(inbox, reads):
    inbox.declare(checks=["n >= 0"])
    for number, site in enumerate("abcdef"):
        inbox.put(f"{site}.csv", f"{number},0")
    inbox.load()
    inbox.put("a.csv", "0,secret")
    inbox.put("b.csv", "1,1", "1,2")
    inbox.put("c.csv", "2,-1")
    inbox.put("d.csv")
    (inbox.path / "e.csv").write_bytes(b"\xff\xfe\0")
    inbox.put("f.csv", "5,1")
    refresh = inbox.store.refresh(inbox.table)
    errors = refresh["t"].files.set_aside
    causes = {"a": "line 2", "b": "duplicate key", "c": "n >= 0", "d": "no rows", "e": "e.csv is"}
    assert all(cause in errors[f"{site}.csv"] for site, cause in causes.items()), errors
    assert not refresh.ok and "secret" not in str(refresh) and inbox.store.version == 2
    assert inbox.rows("n") == [(0,)] * 5 + [(1,)]
    reads.clear()
    inbox.put("f.csv", "5,2")
    assert inbox.load().set_aside == errors and reads == ["f.csv"]
    assert "c.csv" in inbox.declare(checks=[]).load().loaded
    inbox.put("a.csv", "0,0")
    assert list(inbox.load().set_aside) == ["b.csv", "d.csv", "e.csv"]


def test_it_is_an_error_while_no_file_has_loaded(duck):
    duck.put("a.csv", "1,x")
    with pytest.raises(tw.DataError, match=r"No file has loaded yet.*a\.csv"):
        duck.load()


def test_a_file_that_cannot_be_opened_stops_no_other(duck):
    duck.put("a.csv", "1,1")
    (duck.path / "b.csv").symlink_to("b.csv")
    files = duck.load()
    assert files.loaded == ["a.csv"] and "cannot be read" in files.set_aside["b.csv"]


def test_keys_move_between_files(inbox):
    inbox.put("a.csv", "1,1", "3,3")
    inbox.put("b.csv", "2,2")
    inbox.load()
    inbox.put("a.csv", "2,2", "3,3")
    inbox.put("b.csv", "1,1")
    inbox.put("c.csv", "3,0")
    assert "only one file" in inbox.load().set_aside["c.csv"]
    assert inbox.rows("site", "id") == [("a", 2), ("a", 3), ("b", 1)]
    inbox.put("a.csv", "2,2")
    assert inbox.load().loaded == ["a.csv", "c.csv"]


def test_a_file_loads_once_the_rows_that_it_refers_to_are_there(duck):
    sites = duck.store.table("sites", columns={"site": "text"}, key="site")
    sites.insert([{"site": "a"}])
    duck.declare(checks=[tw.references("site", "sites")])
    duck.put("a.csv", "1,1")
    duck.put("b.csv", "2,2")
    assert list(duck.load().set_aside) == ["b.csv"]
    sites.insert([{"site": "b"}])
    assert duck.load().loaded == ["b.csv"]


def test_a_check_can_refuse_the_removal_of_a_file(duck):
    duck.declare(options={"on_missing": "delete"}, checks=[tw.no_drop("10%")])
    duck.put("a.csv", "1,1", "2,2", "3,3")
    duck.put("b.csv", "4,4")
    duck.load()
    duck.remove("a.csv")
    duck.put("c.csv", "5,5")
    files = duck.load()
    assert files.loaded == ["c.csv"] and "no_drop" in files.set_aside["a.csv"]
    assert len(duck.rows()) == 5


def remembered(store):
    with store.database.read() as snap:
        notes = snap.session.fetch("select key, value from _tablewright.notes")
        return f"{snap.raw_entries} {notes} {store.log()}"


def test_purged_rows_do_not_come_back_from_unchanged_files(inbox):
    inbox.declare("*.csv", columns={"id": "integer", "n": "integer"})
    inbox.put("K7001.csv", "1,1")
    inbox.put("b.csv", "2,2", "3,3")
    inbox.put("c.csv", "4,4")
    inbox.load()
    assert "K7001" in remembered(inbox.store)
    assert "source files" in str(inbox.store.table("t").purge("id < 3"))
    assert inbox.load(strategy="full").loaded == ["c.csv"] and not inbox.refresh().notices
    inbox.declare("*.csv", {"nulls": "?", "on_missing": "delete"}, columns=None)
    assert "purged" in inbox.load().set_aside["b.csv"]
    inbox.rename("b.csv", "moved.csv")
    assert "purged" in inbox.load().set_aside["moved.csv"]
    assert inbox.rows("id") == [(3,), (4,)] and "K7001" not in remembered(inbox.store)
    inbox.put("moved.csv", "3,3")
    assert not inbox.refresh().notices and inbox.rows("id") == [(3,), (4,)]


def test_a_forgotten_persons_files_leave_no_name(inbox):
    inbox.declare("{site}/*.csv")
    inbox.put("K7001/first.csv", "1,1")
    inbox.put("K7001/bad.csv", "2,x")
    inbox.put("K8002/first.csv", "3,3")
    inbox.load()
    inbox.store.forget({"site": "K7001"})
    inbox.put("K7001/later.csv", "4,4")
    assert inbox.refresh().barred == 1 and inbox.rows("id") == [(3,)]
    assert "K7001" not in remembered(inbox.store) and "K8002" in remembered(inbox.store)
    inbox.store.forget({"site": "K7001"}, undo=True)
    inbox.load()
    assert inbox.rows("id") == [(1,), (3,), (4,)]


def test_a_file_without_rows_is_a_nil_return_once_that_is_allowed(inbox):
    inbox.put("a.csv", "1,1")
    inbox.put("b.csv", "2,2")
    inbox.load()
    inbox.put("a.csv")
    inbox.put("c.csv")
    assert "allow_empty=True" in inbox.load().set_aside["a.csv"] and len(inbox.rows()) == 2
    files = inbox.declare(options={"allow_empty": True}).load()
    assert (files.loaded, files.set_aside, inbox.rows("id")) == (["a.csv", "c.csv"], {}, [(2,)])
    inbox.remove("c.csv")
    assert not inbox.refresh().notices
    with pytest.raises(tw.DefinitionError, match="needs columns="):
        inbox.declare(options={"allow_empty": True}, columns=None)
