"""Folders and file sinks in a project: ticks, `refresh`, `status`, the report and alerts."""

import shutil
import subprocess
import sys

import pytest

import tablewright as tw
from tablewright.cli import main

PROJECT = """
    cases = tw.Table("cases", key="id", columns={"site": "text", "id": "integer"},
                     source=tw.folder("inbox/{site}.csv"), stale_after="2 days")
    tw.derived("total", "select count(*) as n from cases", sink=tw.file("share/total.csv"))
"""


def deliver(project, site, *ids):
    (project.root / "inbox").mkdir(exist_ok=True)
    (project.root / "inbox" / f"{site}.csv").write_text("\n".join(["id", *map(str, ids), ""]))


def total(project):
    return int((project.root / "share" / "total.csv").read_text().split()[1])


def test_a_tick_loads_files_and_mends_a_sink_and_otherwise_rests(anywhere):
    assert "does not exist" in anywhere.write(PROJECT).tick("2026-05-01").trouble()
    deliver(anywhere, "a", 1)
    assert anywhere.tick("2026-05-01").ok and total(anywhere) == 1
    assert not anywhere.tick("2026-05-01").stages
    deliver(anywhere, "b", 2)
    deliver(anywhere, "c", "x")
    assert "c.csv: some values" in anywhere.tick("2026-05-01").trouble() and total(anywhere) == 2
    idle = anywhere.tick("2026-05-01")
    assert not idle.stages and "c.csv" in idle.trouble()
    (anywhere.root / "inbox" / "c.csv").unlink()
    (anywhere.root / "share" / "total.csv").unlink()
    assert anywhere.tick("2026-05-01").ok and total(anywhere) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who is writing a file")
def test_a_tick_looks_again_at_a_file_that_was_open(folder):
    deliver(folder.write(PROJECT), "a", 1)
    with (folder.root / "inbox" / "a.csv").open("a"):
        assert folder.tick("2026-05-01").refresh["cases"].files.waiting
    assert folder.tick("2026-05-01").ok and total(folder) == 1


def test_only_a_delivery_counts_for_stale_after(folder):
    deliver(folder.write(PROJECT), "a", 1)
    folder.tick("2026-05-01")
    deliver(folder, "b", "x")
    assert "is stale" in folder.tick("2026-05-04").notices[0]
    deliver(folder, "a", 1)
    assert not folder.tick("2026-05-05").notices


def test_a_pattern_that_never_matched_and_a_missing_inbox_get_a_notice(folder):
    folder.write(PROJECT.replace('.csv"), stale', '.csv", on_missing="ignore"), stale'))
    (inbox := folder.root / "inbox").mkdir()
    assert "no file matches inbox/{site}.csv" in folder.tick("2026-05-01").notices[0]
    deliver(folder, "a", 1)
    assert not folder.tick("2026-05-01").notices
    (inbox / "a.csv").unlink()
    assert not folder.tick("2026-05-01").notices
    inbox.rmdir()
    assert "the folder inbox is missing" in folder.tick("2026-05-01").notices[0]


def test_a_tick_loads_the_rows_of_a_person_whose_bar_is_lifted(folder):
    deliver(folder.write(PROJECT.replace('key="id"', 'key="id", corrections=True')), "a", 1, 2)
    for undo, expected in ((False, 1), (True, 2)):
        folder.tick("2026-05-01")
        with tw.load(folder.root, store=folder.url).open_store() as store:
            store.forget({"id": 1}, undo=undo)
        assert folder.tick("2026-05-01").ok and total(folder) == expected


def test_a_moved_project_loads_nothing(folder, tmp_path):
    folder.write(PROJECT).configure(store="w.duckdb")
    deliver(folder, "a", 1)
    folder.tick("2026-05-01")
    shutil.copytree(folder.root, tmp_path / "moved")
    shutil.rmtree(folder.root)
    refresh = tw.load(tmp_path / "moved").run(now="2026-05-01", quiet=True).refresh
    assert refresh.ok and refresh["cases"].files.loaded == []
    assert refresh["total sink"].write.mode == "skipped"


def test_the_command_loads_and_status_and_the_report_show_what_is_wrong(folder, capsys, tmp_path):
    at = ["--project", str(folder.write(PROJECT).root)]
    deliver(folder, "a", 1)
    deliver(folder, "b", 2)
    assert main(["refresh", *at]) == 0 and total(folder) == 2
    deliver(folder, "a", "secret")
    (folder.root / "inbox" / "b.csv").rename(folder.root / "inbox" / "b.xlsx")
    assert main(["refresh", "cases", *at]) == 1
    capsys.readouterr()
    assert main(["status", *at]) == 1
    tw.write_report(folder.load(), tmp_path / "report.html")
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert all(word in text for word in ("a.csv: some values", "b.csv", "b.xlsx"))
        assert "secret" not in text


def test_alerts_tell_of_each_bad_file_once(folder, mailbox):
    folder.write(PROJECT).configure(alerts=[mailbox.url()])
    deliver(folder, "a", 1)
    for b, c in (("x", 3), ("x", 3), ("x", "x"), (2, 3)):
        deliver(folder, "b", b)
        deliver(folder, "c", c)
        folder.tick("2026-05-01")
    first, second, ended = (message.get_body().get_content() for message in mailbox.messages)
    assert "b.csv: some values" in first and "c.csv" not in first
    assert "(also c.csv)" in second and "no longer" not in second and "recovered" in ended


def test_an_idle_tick_imports_no_engine(folder):
    deliver(folder.write(PROJECT), "a", 1)
    assert folder.tick(None).ok
    program = (
        "import sys; from tablewright.cli import main; code = main(['run', '--quiet']);"
        "heavy = 'duckdb sqlglot pyarrow z3 cyclopts filelock'.split();"
        "print(code, [name for name in heavy if name in sys.modules])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder.root, capture_output=True, text=True
    )
    assert done.stdout == "0 []\n", done
