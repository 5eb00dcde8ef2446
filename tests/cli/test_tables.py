"""The commands on tables and their history."""

import io
import json
import sys
from pathlib import Path

import pytest

import tablewright as tw
from tablewright.cli import main


@pytest.fixture
def cli(url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TABLEWRIGHT_STORE", url)
    Path("one.csv").write_text("week,county,cases\n1,301,5\n1,302,6\n2,301,7\n")
    Path("two.csv").write_text("week,county,cases\n1,301,8\n")

    def run(*arguments, fails=False):
        code = main(arguments)
        out, err = capsys.readouterr()
        assert code == int(fails), err
        return err if fails else json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture
def loaded(cli):
    first = cli("load", "t", "one.csv", "--key", "week,county", "--type", "county=text")
    assert first == "t v1: +3 ~0 −0\n"
    cli("release", "2026")
    cli("load", "t", "two.csv", "--scope", "week", "--message", "revised")
    return cli


def test_load_and_drop_vintages(cli):
    new = cli("load", "t", "two.csv", "--key", "week,county", "--as-of", "2204-01-13")
    assert new == "t as of 2204-01-13, v1: +1 ~0 −0\n"
    old = ("load", "t", "one.csv", "--as-of", "2024-01-06")
    assert cli(*old, "--dry-run") == "t as of 2024-01-06 would change: +3 ~0 −0\n"
    assert cli(*old) == "t as of 2024-01-06, v2: +3 ~0 −0\n"
    assert cli("drop-vintage", "t", "2204-01-13", "--json")["added"] == 2
    assert cli("restore", "t", "--version", "1", "--as-of", "2024-01-13", "--json")["removed"] == 2
    cli("load", "plain", "one.csv", "--key", "week,county")
    assert "no vintages" in cli("load", "plain", *old[2:], fails=True)
    cli("load", "plain", *old[2:], "--vintages")


def test_load_modes(loaded):
    assert loaded("load", "t", "one.csv", "--dry-run") == "t would change: +1 ~1 −0\n"
    assert "already in the table" in loaded("load", "t", "two.csv", "--mode", "insert", fails=True)
    assert loaded("load", "t", "one.csv", "--mode", "upsert", "--json") == {
        "table": "t",
        "version": 3,
        "added": 1,
        "changed": 1,
        "removed": 0,
        "barred": 0,
    }
    assert loaded("load", "t", "one.csv", "--type", "county=text") == "t unchanged at v3\n"
    assert "differs" in loaded("load", "t", "one.csv", "--type", "county=date", fails=True)
    assert "replace only" in loaded(
        "load", "t", "one.csv", "--mode=insert", "--dry-run", fails=True
    )


def test_load_from_standard_input_with_names(cli, store, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'"A\t1\nB"\t2\n')))
    cli("load", "t", "-", "--no-header", "--names", "id,n", "--no-quote")
    assert store.table("t").read().to_pydict() == {"id": ['"A', 'B"'], "n": [1, 2]}


def test_a_failed_first_load_leaves_no_table(cli, store):
    assert "key" in cli("load", "t", "one.csv", "--key", "week", fails=True)
    Path("odd.csv").write_bytes("day,name,n\n03/04/2026,Bærum,-99\n".encode("cp1252"))
    assert "option encoding" in cli("load", "t", "odd.csv", fails=True)
    assert store.tables() == []
    cli("load", "t", "odd.csv", "--encoding=cp1252", "--date-format=%d/%m/%Y", "--nulls", "-99")
    assert cli("sql", "from t", "--json") == [{"day": "2026-04-03", "name": "Bærum", "n": None}]


def test_a_new_table_is_made_as_the_project_declares_it(cli, store):
    Path("pipelines").mkdir()
    Path("pipelines/tables.py").write_text(
        "import tablewright as tw\n"
        "t = tw.Table('t', columns={'county': 'text', 'week': 'integer'}, extra='ignore')\n"
    )
    cli("load", "t", "one.csv", "two.csv")
    assert store.table("t").columns == {"county": "text", "week": "integer"}
    assert store.table("t").count() == 4


def test_sql_and_export(loaded):
    query = "select county, cases from t where county = $c order by week"
    assert loaded("sql", query, "--param", "c=301").splitlines() == [
        "county  cases",
        "------  -----",
        "301         8",
        "301         7",
    ]
    assert loaded("sql", query, "--param=c=301", "--release=2026", "--csv") == (
        "county,cases\n301,5\n301,7\n"
    )
    assert loaded("sql", "select '\x1b[2J' as a").splitlines()[2] == "\\x1b[2J"
    assert len(loaded("sql", "from t", "--limit", "1").splitlines()) == 3
    assert loaded("sql", "from t", "--output", "all.jsonl", "--json")["rows"] == 2
    loaded("export", "t", "out.csv", "--version", "1", "--columns", "cases", "--where", "week = 1")
    assert Path("out.csv").read_text() == "cases\n5\n6\n"
    assert "no table 'u'" in loaded("export", "u", "out.csv", fails=True)


def test_export_decodes_and_writes_several_sheets(loaded, url):
    with tw.open(url) as store:
        store.table("t", value_labels={"county": {301: "Oslo"}})
        store.table("u").insert({"phone": ["+47"]})
    loaded("export", "t", "out.txt", "--decode-columns", "county", "--format", "tsv")
    assert Path("out.txt").read_text().splitlines()[1] == "Oslo\t1\t8"
    assert loaded("export", "t", "u", "all.xlsx", "--sheets", "A,B", "--json")["rows"] == 3
    loaded("load", "copy", "all.xlsx", "--sheet", "B")
    assert loaded("sql", "from copy", "--csv", "--raw") == "phone\n+47\n"
    assert "one table" in loaded("export", "t", "u", "all.xlsx", "--where", "true", fails=True)
    assert "of its own" in loaded("export", "t", "u", "all.xlsx", "--sheets", "A", fails=True)
    assert "--output" in loaded("sql", "from t", "--decode", fails=True)


def test_log_diff_release_and_restore(loaded):
    latest, first = loaded("log", "--json")
    assert (latest["message"], first["message"], first["releases"]) == (
        "revised",
        "one.csv",
        ["2026"],
    )
    assert latest["tables"] == {"t": {"added": 0, "changed": 1, "removed": 1}}
    assert "t +0 ~1 −1" in loaded("log", "t", "--limit", "1")
    changes = loaded("diff", "t", "--json")
    assert [(row["change"], row["cases"]) for row in changes] == [
        ("before", 5),
        ("after", 8),
        ("removed", 6),
    ]
    assert loaded("diff", "t", "--since", "2026", "--until", "v2", "--json") == changes
    assert len(loaded("diff", "t", "--until", "1", "--json")) == 3
    assert [release["name"] for release in loaded("release", "--json")] == ["2026"]
    assert "Say what to restore" in loaded("restore", "t", fails=True)
    assert loaded("restore", "t", "--release", "2026") == "t v3: +1 ~1 −0\n"
    assert loaded("prune", "--keep", "0 days", "--json") == {"rows": 1}


def test_purge_asks_first(loaded):
    purge = ("purge", "t", "--where", "county = '301'")
    assert "add --yes" in loaded(*purge, fails=True)
    outcome = loaded(*purge, "--yes", "--json")
    assert (outcome["rows"], outcome["amended"]) == (3, ["2026"])
    assert loaded("sql", "select county from t", "--release=2026", "--json") == [{"county": "302"}]


def test_backup_and_copy(loaded, url):
    loaded("backup", "backup.duckdb")
    assert loaded("copy", url, "copy.duckdb", "--json")["tables"] == ["t"]
    for path in ("backup.duckdb", "copy.duckdb"):
        with tw.open(path) as store:
            assert store.table("t").count(release="2026") == 3
    assert "new file" in loaded("backup", "backup.duckdb", fails=True)


def test_a_mistyped_store_is_not_created(tmp_path, capsys):
    assert main(["log", "--store", str(tmp_path / "typo.duckdb")]) == 1
    assert "no store at" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_terminal_sees_progress(duckdb_url, tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    (tmp_path / "a.csv").write_text("a\n1\n2\n")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["load", "t", str(tmp_path / "a.csv"), "--store", duckdb_url]) == 0
    assert "Loading t: 2 rows read" in sys.stderr.getvalue()


def test_an_ascii_terminal_gets_readable_output(duckdb_url, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_bytes("a\nZürich\n".encode())
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    main(["load", "t", str(tmp_path / "a.csv"), "--store", duckdb_url])
    main(["sql", "from t", "--store", duckdb_url])
    sys.stdout.seek(0)
    first, *_, last = sys.stdout.read().splitlines()
    assert (first, last) == ("t v1: +1 ~0 -0", "Z\\xfcrich")
