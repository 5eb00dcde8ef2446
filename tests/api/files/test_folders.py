"""Which files a source loads, and what becomes of their rows."""

import os
import shutil
import sys
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.api.files import reading, source
from tests.api.files.inbox import COLUMNS

STARRED = {"columns": {"id": "integer", "n": "integer"}}


def test_only_new_and_changed_files_load_in_one_commit(inbox):
    inbox.put("a.csv", "1,10", "2,20")
    inbox.put("b.csv", "3,30")
    assert inbox.load().loaded == ["a.csv", "b.csv"] and inbox.store.version == 1
    assert inbox.refresh().summary().endswith("t: unchanged")
    inbox.put("a.csv", "1,11")
    inbox.put("c.csv", "4,40")
    assert inbox.load().loaded == ["a.csv", "c.csv"] and inbox.store.version == 2
    assert inbox.rows() == [("a", 1, 11), ("b", 3, 30), ("c", 4, 40)]


def test_a_single_file_is_the_whole_table(store, tmp_path):
    path = tmp_path / "odd {name}.data"
    table = tw.Table("t", key="id", source=tw.file(path, format="csv", delimiter=":"))
    with pytest.raises(tw.NotFoundError, match="does not exist"):
        store.refresh(table)
    for text, expected in (("1:5\n2:6", [5, 6]), ("2:7", [7]), ("", [7]), ("2:x", [7])):
        path.write_text(f"id:n\n{text}")
        assert store.refresh(table).ok == (text[-1:].isdigit())
        assert sorted(store.table("t").read()["n"].to_pylist()) == expected
    path.unlink()
    assert store.refresh(table)["t"].files.gone == [path.name] and store.table("t").count() == 1


def test_content_decides_and_not_size_or_time(duck):
    path = duck.put("a.csv", "1,10")
    duck.load()
    os.utime(path, (5, 5))
    assert duck.load().loaded == []
    duck.put("a.csv", "1,99")
    os.utime(path, (5, 5))
    assert duck.load().loaded == ["a.csv"] and duck.rows("n") == [(99,)]


def test_names_are_converted_and_must_agree_with_the_file(duck):
    duck.declare("{week}/{site}_{day}.csv", columns=COLUMNS | {"week": "integer", "day": "date"})
    duck.put("07/new_york_20260131.csv", "1,1")
    duck.put("8/b_2026-02-01.CSV", "2,2,b", header="id,n,site")
    duck.put("8/c_2026-02-01.csv", "3,3,c", "4,4,d", header="id,n,site")
    duck.put("8/d_latest.csv", "5,5")
    errors = duck.load().set_aside
    assert duck.rows("site", "week", "day") == [
        ("b", 8, date(2026, 2, 1)),
        ("new_york", 7, date(2026, 1, 31)),
    ]
    assert "column 'site' of 8/c_2026-02-01.csv" in errors["8/c_2026-02-01.csv"]
    assert "{day} is not of the type date" in errors["8/d_latest.csv"]


def test_a_name_with_two_readings_is_set_aside(duck):
    duck.declare("{site}_*.csv")
    duck.put("a_1.csv", "1,1")
    duck.put("new_york_1.csv", "2,2")
    assert "more than one way" in duck.load().set_aside["new_york_1.csv"]
    assert duck.rows("site", "file") == [("a", "a_1.csv")]


def test_of_two_files_with_one_scope_the_loaded_one_stays(duck):
    duck.put("a.csv", "1,1")
    duck.load()
    for name in ("a.CSV", "b.csv", "b.CSV"):
        duck.put(name, "2,2")
    assert list(duck.load().set_aside) == ["a.CSV", "b.CSV", "b.csv"]
    for name in ("a.csv", "b.csv", "b.CSV"):
        duck.remove(name)
    assert not duck.refresh().notices and duck.rows() == [("a", 2, 2)]


def test_hidden_and_partial_files_are_passed_over_and_near_misses_named(duck):
    duck.declare("cases_{site}.csv")
    quiet = [".cases_h.csv", "~$cases_a.csv", "cases_p.csv.part", "cases_a.csv.md5", "deaths_a.csv"]
    near = ["Cases_b.csv", "cases-c.csv", "cases_d.xlsx", "cases_e.csv.gz"]
    for number, name in enumerate(["cases_a.csv", "old/cases_o.csv", *quiet, *near]):
        duck.put(name, f"{number},0")
    files = duck.load()
    assert (files.loaded, files.unmatched, files.set_aside) == (["cases_a.csv"], near, {})
    duck.declare("**/cases_{site}.csv")
    assert "old/cases_o.csv" in duck.load().loaded and duck.rows("site") == [("a",), ("o",)]


def test_a_renamed_file_takes_its_rows_along_and_a_copy_does_not(duck):
    duck.declare("*.csv", **STARRED, key=())
    duck.put("a.csv", "1,1")
    duck.load()
    duck.rename("a.csv", "b.csv")
    assert not duck.refresh().notices and duck.rows("file") == [("b.csv",)]
    duck.put("c.csv", "1,1")
    duck.remove("b.csv")
    assert duck.load().gone == ["b.csv"] and duck.rows("file") == [("b.csv",), ("c.csv",)]


def test_a_notice_of_a_missing_file_ends_with_its_rows(inbox):
    inbox.put("a.csv", "1,1")
    inbox.put("b.csv", "2,2")
    inbox.load()
    inbox.remove("a.csv")
    assert inbox.load().gone == ["a.csv"]
    assert inbox.declare(options={"on_missing": "ignore"}).load().gone == []
    inbox.store.table("t").delete("site = 'a'")
    assert inbox.declare().load().gone == [] and inbox.rows("id") == [(2,)]


def test_a_missing_or_emptied_folder_never_empties_the_table(duck):
    duck.declare(options={"on_missing": "delete"})
    duck.put("a.csv", "1,1")
    duck.put("b.csv", "2,2")
    duck.load()
    shutil.rmtree(duck.path)
    assert "is missing" in duck.refresh().notices[0].detail
    duck.path.mkdir()
    assert duck.load().gone == ["a.csv", "b.csv"]
    duck.put("c.csv", "3,3", "3,4")
    assert duck.load().removed == [] and duck.rows("id") == [(1,), (2,)]
    duck.put("c.csv", "3,3")
    assert duck.load().removed and duck.rows("id") == [(3,)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who is writing a file")
def test_a_file_that_is_open_for_writing_waits(duck):
    duck.put("a.csv", "1,1")
    with (duck.path / "b.csv").open("w") as file:
        file.write("id,n\n2,2")
        file.flush()
        assert duck.load().waiting == ["b.csv"] and duck.rows("id") == [(1,)]
        file.write("2\n")
    assert duck.load().loaded == ["b.csv"] and duck.rows("n") == [(1,), (22,)]


def test_a_file_that_grows_while_it_is_read_waits(duck, monkeypatch):
    duck.put("a.csv", "1,1")
    read = reading.read_rows

    def growing(*arguments, **options):
        duck.put("a.csv", "1,1", "2,")
        return read(*arguments, **options)

    monkeypatch.setattr(reading, "read_rows", growing)
    assert duck.load().waiting == ["a.csv"] and duck.rows() == []


def test_changed_options_read_every_file_again(duck):
    duck.put("a.csv", "1,-99")
    duck.load()
    assert duck.declare(options={"nulls": "-99"}).load().loaded == ["a.csv"]
    assert duck.rows("n") == [(None,)]


def test_a_changed_pattern_leaves_no_row_twice(inbox):
    inbox.declare(key=())
    inbox.put("site_a.csv", "1,1")
    inbox.put("site_b.csv", "2,2")
    inbox.load()
    inbox.declare("site_{site}.csv", key=()).load()
    assert inbox.rows("site") == [("a",), ("b",)]
    inbox.declare("*_{site}.csv", key=()).load()
    assert inbox.rows("site", "file") == [("a", "site_a.csv"), ("b", "site_b.csv")]


def test_a_single_file_can_become_a_folder(duck):
    path = duck.put("a.csv", "1,1")
    duck.store.refresh(tw.Table("t", key="id", source=tw.file(path)))
    duck.put("b.csv", "2,2")
    duck.declare("*.csv", columns=None).load()
    assert duck.rows() == [(1, 1, "a.csv"), (2, 2, "b.csv")]


def test_writes_by_hand_last_until_the_file_changes_or_a_full_refresh(duck):
    duck.put("a.csv", "1,1")
    duck.load()
    duck.store.table("t").upsert([{"site": "a", "id": 1, "n": 5}, {"site": "z", "id": 9, "n": 9}])
    assert duck.load().loaded == [] and duck.rows("n") == [(5,), (9,)]
    assert duck.load(strategy="full").loaded == ["a.csv"] and duck.rows("n") == [(1,), (9,)]


def test_undeclared_types_come_from_all_files_and_columns_from_most(duck):
    duck.declare("*.csv", columns=None)
    duck.put("0.csv", "x,1", header="other,thing")
    for name, row in (("a", "1,"), ("b", "2,2"), ("c", "3,2.5")):
        duck.put(f"{name}.csv", row)
    assert list(duck.load().set_aside) == ["0.csv"]
    assert duck.rows("id", "n") == [(1, None), (2, 2), (3, 2.5)]


def test_a_new_column_is_added_if_the_table_allows_it(duck):
    duck.declare(extra="add")
    duck.put("a.csv", "1,1")
    duck.put("b.csv", "2,2,x", header="id,n,note")
    duck.load()
    assert duck.rows() == [("a", 1, 1, None), ("b", 2, 2, "x")]


def test_files_of_several_formats_load_beyond_the_memory_for_them(inbox, monkeypatch):
    monkeypatch.setattr(reading, "MEMORY_BYTES", 20)
    inbox.declare("*", **STARRED)
    inbox.put("a.csv", "1,1")
    inbox.put("b.csv", "2,2")
    pq.write_table(pa.table({"n": [3], "id": [3]}), inbox.path / "c.parquet")
    assert len(inbox.load().loaded) == 3 and inbox.rows("n") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("pattern", ["{as_of}_{site}.csv", "{as_of}_*.csv"])
def test_each_file_is_a_vintage_in_any_order(inbox, pattern):
    columns = COLUMNS if "site" in pattern else STARRED["columns"]
    inbox.declare(pattern, {"on_missing": "delete"}, columns=columns, vintages=True)
    inbox.put("2026-01-15_a.csv", "1,3")
    inbox.put("2026-01-01_a.csv", "1,1")
    inbox.put("2026-01-01_b.csv", "2,7")
    inbox.load()
    inbox.put("20260108_a.csv", "1,2")
    inbox.put("20260109_a.csv", "1,2", "1,5")
    assert list(inbox.load().set_aside) == ["20260109_a.csv"] and inbox.store.version == 2
    known = [inbox.rows("n", as_of=f"2026-01-{day:02}") for day in (1, 9, 15)]
    assert known == [[(1,), (7,)], [(2,), (7,)], [(3,), (7,)]]
    inbox.remove("2026-01-15_a.csv")
    assert inbox.load().removed and inbox.rows("n") == [(2,), (7,)]


def test_a_mistyped_vintage_is_kept_until_it_is_dropped(duck):
    duck.declare("{as_of}.csv", **STARRED, vintages="timestamptz")
    duck.put("2062-01-01T0800.csv", "1,1")
    duck.load()
    duck.rename("2062-01-01T0800.csv", "2026-01-01T0800.csv")
    assert duck.load().gone == ["2062-01-01T0800.csv"]
    duck.store.table("t").drop_vintage("2062-01-01 08:00")
    assert duck.load().gone == [] and duck.rows(as_of="2026-01-01 08:00") == [(1, 1)]


def test_corrections_outlast_a_reload(duck):
    duck.declare(corrections=True)
    duck.put("a.csv", "1,1", "2,2")
    duck.load()
    corrections = duck.store.corrections("t")
    evidence = {"evidence_type": "chart_review", "evidence_ref": "a chart"}
    proposal = corrections.propose({"id": 1}, "n", prior=1, value=5, **evidence)
    corrections.decide(proposal.id, "accept", reason="checked")
    duck.put("a.csv", "1,1", "2,3")
    duck.load()
    assert duck.rows("n") == [(3,), (5,)]


def test_labels_come_with_the_files(duck):
    labelled = duck.store.table("l", value_labels={"n": {1: "one"}}, comments={"n": "Count"})
    for number, site in enumerate("ab"):
        labelled.replace([{"id": number, "n": 1}])
        labelled.export(duck.path / f"{site}.parquet")
    duck.declare("{site}.parquet").load()
    assert duck.store.table("t").labels == labelled.labels != {}


def test_a_refresh_that_is_overtaken_starts_again(inbox, url, monkeypatch):
    inbox.put("a.csv", "1,1")
    write = source.FileWriter.write

    def overtaken(*arguments):
        monkeypatch.undo()
        inbox.put("a.csv", "1,2")
        with tw.open(url) as other:
            other.refresh(inbox.table)
        return write(*arguments)

    monkeypatch.setattr(source.FileWriter, "write", overtaken)
    assert inbox.load().loaded == [] and inbox.rows("n") == [(2,)]


def test_a_backup_and_a_table_made_anew_load_what_they_lack(inbox, tmp_path):
    inbox.put("a.csv", "1,1")
    inbox.load()
    backup = inbox.store.backup(tmp_path / "backup.duckdb")
    inbox.put("b.csv", "2,2")
    inbox.load()
    with tw.open(backup) as older:
        assert older.refresh(inbox.table)["t"].files.loaded == ["b.csv"]
    inbox.store.drop("t")
    assert inbox.load().loaded == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: tw.folder("inbox"), "has no"),
        (lambda: tw.folder("{a}{b}.csv"), "separator"),
        (lambda: tw.folder("{a.csv"), "brace"),
        (lambda: tw.folder("in/**.csv"), "only for folders"),
        (lambda: tw.folder("*.csv", on_missing="drop"), "on_missing is"),
        (lambda: tw.folder("*.csv", sheet=2), "does not apply"),
        (lambda: tw.Table("t", source="a.csv"), "a source is"),
        (lambda: tw.Table("t", sink=tw.folder("*.csv")), "a sink is"),
        (lambda: tw.Table("t", sink=tw.file("a.csv", header=2)), "does not apply to a sink"),
        (lambda: tw.Table("t", source=tw.file("a.csv"), sink=tw.file("./a.csv")), "the same"),
        (lambda: tw.Table("t", source=tw.folder("{as_of}.csv")), "vintages=True"),
        (lambda: tw.Table("t", columns=COLUMNS, source=tw.folder("{sit}.csv")), "mean 'site'"),
    ],
)
def test_a_wrong_declaration_is_refused(declare, message):
    with pytest.raises(tw.DefinitionError, match=message):
        declare()


def test_rows_from_before_the_source_are_not_doubled_by_its_files(inbox):
    table = inbox.store.table("t")
    table.insert(inbox.put("a.csv", "1,1"))
    inbox.declare("*.csv", columns=None, key=None)
    with pytest.raises(tw.DataError, match="1 row with no value in the column file"):
        inbox.load()
    table.delete("true")
    assert inbox.load().loaded == ["a.csv"] and inbox.rows("id") == [(1,)]
