"""`tablewright check` and `tablewright quarantine`."""

import datetime as dt
import json
import subprocess
import sys

import pytest

import tablewright as tw
from tablewright.cli import main

PROJECT = """
import tablewright as tw

cases = tw.Table(
    "cases", columns={"id": "integer", "day": "date", "n": "integer"}, key="id", checks=["id > 0"]
)
daily = tw.derived(
    "daily",
    "select day, sum(n) as n from cases group by day",
    requires={cases: ["n >= 0", "id <> 0", tw.arrives_within("day", "3 days")]},
    ensures=["n >= 0", tw.unique("day"), "n < 1000"],
    on_violation="quarantine",
)
peak = tw.derived("peak", "select max(n) as n from daily", requires={daily: "n > -1"})
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "pipelines").mkdir()
    monkeypatch.chdir(tmp_path)

    def write(text=PROJECT):
        (tmp_path / "pipelines" / "flu.py").write_text(text, encoding="utf-8")

    write()
    return write


def test_check_proves_without_a_store(project, tmp_path, capsys):
    assert main(["check"]) == 0
    printed = capsys.readouterr().out
    for line in [
        "requires of cases `id <> 0`: follows from the table's key and checks",
        "ensures `unique(day)`: proved",
        "ensures `n < 1000`: checked on data\n    counterexample: cases has (n = ",
        "requires of daily `n > -1`: follows from what the input ensures",
        "0 pipelines, 1 table, 2 derived tables: no problems.",
    ]:
        assert line in printed
    assert not (tmp_path / "warehouse.duckdb").exists()


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"id > 0"', '"idd > 0"', "`idd > 0`"),
        ('"n < 1000"', '"m < 1000"', "`m < 1000`"),
        ("sum(n)", "sum(m)", "daily"),
        ("on_violation", 'on_unproved="error", on_violation', "`n < 1000`: REFUSED"),
        ("peak =", "peak", "flu.py"),
    ],
)
def test_check_fails_on_a_bad_definition(project, capsys, old, new, named):
    project(PROJECT.replace(old, new))
    assert main(["check"]) == 1
    assert named in capsys.readouterr().out


def test_check_takes_undeclared_columns_from_the_store(project, url, capsys):
    project(PROJECT.replace('columns={"id": "integer", "day": "date", "n": "integer"}, ', ""))

    def hows():
        assert main(["check", "--json", "--store", url]) == 0
        return {finding["how"] for finding in json.loads(capsys.readouterr().out)["findings"]}

    assert hows() == {"unknown"}
    with tw.open(url) as store:
        store.table("cases", key="id").insert([{"id": 1, "day": dt.date(2020, 1, 1), "n": 1}])
    assert hows() == {"schema", "upstream", "proof", "data"}


def test_check_shows_progress_beside_its_json(project, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert main(["check", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["ok"] and "peak" in printed.err


def test_checking_an_unchanged_project_does_not_load_z3(project):
    script = "import sys, tablewright.cli as cli; cli.main(['check']); print('z3' in sys.modules)"
    assert main(["check"]) == 0
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.endswith("no problems.\nFalse\n")


def test_quarantine_counts_shows_and_admits(project, url, capsys):
    def run(*arguments):
        capsys.readouterr()
        assert main([*arguments, "--store", url]) == 0
        return capsys.readouterr().out

    def load(*rows):
        with tw.open(url) as store:
            days = [{"id": id, "day": dt.date(2020, 1, day), "n": n} for id, day, n in rows]
            store.table(tw.load().tables["cases"]).insert(days)
        run("refresh")

    load((1, 20, 5))
    assert run("quarantine") == "Nothing is in quarantine.\n"
    load((2, 20, -77), (3, 1, 1), (4, 2, 1))
    counts = json.loads(run("quarantine", "--json"))
    assert [(c["node"], c["source"], c["conditions"], c["rows"]) for c in counts] == [
        ("daily", "cases", "arrives_within(day, 3 days)", 2),
        ("daily", "cases", "n >= 0", 1),
    ]
    assert "-77" not in run("quarantine") and "-77" in run("quarantine", "daily")
    assert run("quarantine", "daily", "--admit", "--where", "id = 3").startswith(
        "Admitted 1 late row"
    )
    assert sorted(
        row["id"] for row in json.loads(run("quarantine", "daily", "cases", "--json"))
    ) == [2, 4]
    for wrong in (["dayly"], ["daily", "other"], ["--admit"], ["peak"]):
        assert main(["quarantine", *wrong, "--store", url]) == 1


@pytest.mark.parametrize("on_violation", ["quarantine", "hold"])
def test_a_tick_takes_up_rows_that_were_admitted(project, url, on_violation):
    project(PROJECT.replace('"quarantine"', repr(on_violation)))
    for number, day in ((1, 20), (2, 1)):
        with tw.open(url) as store:
            row = {"id": number, "day": dt.date(2020, 1, day), "n": number}
            store.table(tw.load().tables["cases"]).insert([row])
        main(["run", "--store", url])
    with tw.open(url) as store:
        assert store.admit_late("daily", "cases") == 1
    assert main(["run", "--store", url]) == 0
    with tw.open(url) as store:
        assert store.table("peak").read().to_pylist() == [{"n": 2}]
        store.check()


def test_check_compares_declarations_with_the_store(project, duckdb_url, capsys):
    with tw.open(duckdb_url) as store:
        store.table(tw.load().tables["cases"])
    project(PROJECT.replace('key="id"', 'key=["id", "day"]'))
    assert main(["check", "--store", duckdb_url]) == 1
    assert "has the key ['id', 'day'], not ['id']" in capsys.readouterr().out


def test_quarantine_makes_no_store(project, tmp_path):
    assert main(["quarantine", "--store", "typo.duckdb"]) == 1
    assert not (tmp_path / "typo.duckdb").exists()
