"""`tablewright demo`, as a new user meets it."""

import csv
import os
import shlex
import subprocess
import sys

import pytest

import tablewright as tw
from tablewright.cli import main

HEADER = "date,location,location_name,value,weekly_rate\n"
# Only what a plain install brings may be imported.
WITHOUT_EXTRAS = """
import sys
for name in ("pandas", "polars", "numpy", "psycopg", "dask", "deltalake", "apprise", "pyreadstat"):
    sys.modules[name] = None
from tablewright.cli import main
sys.exit(main())
"""


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    home = tmp_path_factory.mktemp("demo")
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, "demo", "my demo"],
        cwd=home,
        env=os.environ | {"TABLEWRIGHT_STORE": str(home / "production.duckdb")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return home / "my demo", done.stdout


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_it_tells_what_the_feed_did(played):
    folder, output = played
    feed = [rows_of(path) for path in sorted((folder / "feed").iterdir())]
    week = feed[0][-1]["date"]
    first, last = (sum(int(r["value"]) for r in feed[n] if r["date"] == week) for n in (0, -1))
    told = " ".join(output.split())
    assert first < last
    assert f"The week of {week} had a total of {first:,} on" in told
    assert f", {last:,} on" in told
    assert f"weekly still says {first:,}." in told
    updated = told.partition("a tick updated ")[2].partition(".")[0]
    assert sorted(updated.split(", ")) == ["admissions", "counts", "peaks", "triangle", "weekly"]
    listed = [line.split() for line in output.splitlines() if line.startswith("  2")]
    unusable = [sum(not row["value"].isdigit() for row in rows) for rows in feed]
    assert [int(line[-1]) if line[-1].isdigit() else 0 for line in listed] == unusable
    assert sum(unusable) == 2
    assert "4 of 4 promises" in told
    assert "leaves nothing in quarantine" in told
    assert len(output.splitlines()) <= 36
    assert max(map(len, output.splitlines())) <= 80


def test_the_correction_reaches_the_export(played):
    folder, _ = played
    feed, exported = rows_of(max((folder / "feed").iterdir())), rows_of(folder / "out/weekly.csv")
    week = feed[-1]["date"]
    reported = sum(int(r["value"]) for r in feed if r["date"] == week and r["value"] != "NA")
    assert [int(row["total"]) for row in exported if row["date"] == week] == [reported + 40]
    assert "Everything is fine" in (folder / "report.html").read_text(encoding="utf-8")
    with tw.open(folder / "warehouse.duckdb") as store:
        store.check()


def test_it_leaves_the_store_of_the_environment_alone(played):
    folder, output = played
    assert list(folder.parent.iterdir()) == [folder]
    assert "Unset TABLEWRIGHT_STORE" in output


def test_what_it_suggests_works(played, monkeypatch):
    folder, output = played
    lines = output.partition("Try next:")[2].splitlines()
    (_, target), *commands = (shlex.split(line) for line in lines if line.startswith("  "))
    monkeypatch.chdir(folder.parent / target)
    assert len(commands) >= 3
    assert [command for command in commands if main(command[1:])] == []


def test_a_folder_in_use_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["demo", str(tmp_path)]) == main(["demo", str(tmp_path / "notes.txt")]) == 1
    assert capsys.readouterr().err.count("Name a new or empty folder") == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_folder_that_is_no_feed_creates_nothing(tmp_path, capsys):
    (tmp_path / "flu.csv").write_text(HEADER)
    assert main(["demo", str(tmp_path / "demo"), "--data", str(tmp_path)]) == 1
    assert "has no feed" in capsys.readouterr().err
    assert not (tmp_path / "demo").exists()


@pytest.mark.parametrize(
    ("rows", "code", "said"),
    [
        ("2020-01-04,01,North,7,0.5\n", 0, "from 7 to 47"),
        ("2020-01-04,01,North,many,0.5\n", 1, "line 2"),
        ("2020-01-04,US,US,7,0.5\n", 1, "no usable count"),
    ],
)
def test_a_feed_of_ones_own(tmp_path, capsys, rows, code, said):
    (tmp_path / "flu_2020-01-04.csv").write_text(HEADER + rows)
    assert main(["demo", str(tmp_path / "demo"), "--data", str(tmp_path)]) == code
    assert said in " ".join("".join(capsys.readouterr()).split())
