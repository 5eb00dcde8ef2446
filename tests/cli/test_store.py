"""Listing and dropping tables, and loading a file without rows."""

import json

import pytest

from tablewright.cli import main


@pytest.fixture
def command(url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.csv").write_text("id,n\n1,5\n2,6\n")

    def run(line):
        code = main([*line.split(), "--store", url, "--json"])
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out)

    run("load cases cases.csv --key id --type id=integer --type n=integer")
    return run


def test_tables_lists_tables_and_columns(command):
    assert command("tables") == [
        {"table": "cases", "kind": "table", "rows": 2, "columns": 2, "key": ["id"], "version": 1}
    ]
    assert command("tables cases") == [
        {"column": "id", "type": "integer", "key": True},
        {"column": "n", "type": "integer", "key": False},
    ]


def test_drop_asks_first(command):
    assert "cases has 2 rows" in command("drop cases")
    assert len(command("tables")) == 1
    command("drop cases --yes")
    assert command("tables") == []


def test_a_file_without_rows_empties_a_table_only_when_asked(command, tmp_path):
    (tmp_path / "empty.csv").write_text("id,n\n")
    assert "--allow-empty" in command("load cases empty.csv")
    assert command("tables")[0]["rows"] == 2
    assert command("load cases empty.csv --allow-empty")["removed"] == 2


def test_status_and_report_need_only_a_store(command, url, tmp_path):
    assert command("status")["problems"] == []
    assert main(["report", "--store", url]) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "cases" in page and "Everything is fine" in page
    assert main(["status", "--store", "mistyped.duckdb"]) == 1
