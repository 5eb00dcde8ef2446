"""Each limit in docs/limits.md: input at the limit works, and input past it is refused.

Endless input shows that a refusal does not wait for the end. Where input at a limit would take
minutes, the limit is lowered for the test.
"""

import importlib
import itertools
import json
import re
from pathlib import Path

import pyarrow as pa
import pytest

import tablewright as tw
from tablewright.declarations import limits
from tests.masters.builds import build, lift, master

PAGE = (Path(__file__).resolve().parents[2] / "docs/limits.md").read_text(encoding="utf-8")
EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "chart 7"}
STATED = {
    "Columns of a table": "declarations.limits.MAX_COLUMNS",
    "Bytes in a cell": "declarations.limits.MAX_CELL_BYTES",
    "Characters in a name": "declarations.limits.MAX_NAME_LENGTH",
    "Characters of SQL": "declarations.limits.MAX_SQL_LENGTH",
    "Levels of nesting in SQL": "declarations.limits.MAX_SQL_DEPTH",
    "Plans in a run": "declarations.limits.MAX_PLANS",
    "Slots in a backfill": "pipelines.tick.scheduler.MAX_BACKFILL_SLOTS",
    "Runs in a listing": "pipelines.status.forecast.MAX_ENTRIES",
    "A line of a CSV": "formats.text_files.MAX_LINE",
    "Levels of nesting in JSON": "formats.json_lines.MAX_DEPTH",
    "Different keys": "formats.json_lines.MAX_COLUMNS",
    "Proposals in a file": "corrections.proposal_files.MAX_PROPOSALS",
    "Cells that a SAS program fixes": "masters.backfill.MAX_FIXES",
    "Bytes of `master.yml`": "masters.config.MAX_CONFIG_BYTES",
    "Steps of a derived query": "refresh.planning.builder.MAX_STEPS",
    "Operators of a derived query": "refresh.planning.planner.MAX_WRITTEN_OPERATORS",
    "Log records of a run": "ledger.records.MAX_RECORDS",
    "Characters of a log message": "pipelines.calls.capture.MAX_MESSAGE_LENGTH",
    "Crashes on one slot": "pipelines.tick.triggers.MAX_CRASHES",
}


@pytest.mark.parametrize("row", STATED)
def test_the_page_states_the_limit_in_force(row):
    module, _, name = f"tablewright.{STATED[row]}".rpartition(".")
    number, unit = re.search(rf"\| {re.escape(row)}[^|]*\| ([\d,]+)( Mi)?", PAGE).groups()
    stated = int(number.replace(",", "")) * (2**20 if unit else 1)
    assert stated == getattr(importlib.import_module(module), name)


@pytest.fixture
def file_store(duckdb_url):
    with tw.open(duckdb_url) as store:
        yield store


def wide(count):
    return pa.table({f"c{n}": pa.array([n], pa.int16()) for n in range(count)})


def test_columns(store):
    table = store.table("wide", key=["c0"])
    with pytest.raises(tw.LimitError):
        table.replace(wide(limits.MAX_COLUMNS + 1))
    with pytest.raises(tw.LimitError):
        tw.Table("wide", columns=dict.fromkeys(map(str, range(limits.MAX_COLUMNS + 1)), "text"))
    rows = wide(limits.MAX_COLUMNS)
    table.replace(rows)
    changed = rows.set_column(1, "c1", pa.array([7], pa.int16()))
    assert table.replace(changed).changed == 1
    assert (table.read(version=1), table.read()) == (rows, changed)
    assert table.changes(since=1).num_rows == 2
    with pytest.raises(tw.LimitError, match="over its history"):
        table.alter(drop=["c1"], add={"new": "text"})


def test_cells(store, tmp_path):
    table, text = store.table("notes", key=["id"]), "é" * (limits.MAX_CELL_BYTES // 2)
    table.replace([{"id": 1, "text": text}])
    assert table.read()["text"][0].as_py() == text
    (tmp_path / "long.csv").write_text(f"id,text\n1,{text}x\n", encoding="utf-8")
    too_long = pa.table({"id": [1], "text": [text + "x"]})
    for rows in (too_long, itertools.repeat(too_long), tmp_path / "long.csv"):
        with pytest.raises(tw.LimitError):
            table.replace(rows)
    assert store.version == 1


def test_names(store):
    name = "é" * limits.MAX_NAME_LENGTH
    store.table(name).replace([{name: 1}])
    assert store.sql(f'select "{name}" from "{name}"').to_pylist() == [{name: 1}]
    with pytest.raises(tw.LimitError):
        store.table(name + "x")
    with pytest.raises(tw.LimitError):
        store.table("t").replace([{name + "x": 1}])


def nested_queries(depth):
    return "select n from (" * depth + "select n from t" + ") q" * depth


def nested_calls(depth):
    return f"select {'abs(' * depth}n{')' * depth} as n from t"


def nested_cases(depth):
    return f"select {'case when n < 0 then 0 else ' * depth}n{' end' * depth} as n from t"


def nested_parentheses(depth):
    return f"select {'(0 + ' * depth}n{')' * depth} as n from t"


@pytest.mark.parametrize("nested", [nested_queries, nested_calls, nested_cases, nested_parentheses])
def test_sql_nesting(store, nested):
    store.table("t").replace([{"n": 1}])
    query = nested(limits.MAX_SQL_DEPTH - 2)
    assert store.sql(query).to_pylist() == [{"n": 1}]
    store.refresh(tw.derived("deep", query))
    assert store.table("deep").read().to_pylist() == [{"n": 1}]
    for depth in (3 * limits.MAX_SQL_DEPTH, 10_000):
        with pytest.raises(tw.LimitError):
            store.sql(nested(depth))
    with pytest.raises(tw.LimitError):
        store.refresh(tw.derived("deeper", nested(10_000)))


def test_a_long_chain_of_conditions_is_not_nesting(store):
    store.table("t").replace([{"n": 1}, {"n": 2}])
    chain = " or ".join(f"n = {2 * n}" for n in range(1_000))
    assert store.table("t").read(where=chain).to_pylist() == [{"n": 2}]


def test_sql_length(file_store):
    file_store.table("t").replace([{"n": 1}])
    query = "select n from t".ljust(limits.MAX_SQL_LENGTH)
    assert file_store.sql(query).num_rows == 1
    with pytest.raises(tw.LimitError):
        file_store.sql(query + ";")
    with pytest.raises(tw.LimitError):
        tw.derived("long", query + ";")


def test_plans():
    assert len(tw.grid(a=range(1_000), b=range(1_000))) == limits.MAX_PLANS
    for axes in ({"a": itertools.count()}, dict.fromkeys("abcd", range(1_000))):
        with pytest.raises(tw.LimitError):
            tw.grid(**axes)


def test_pipelines(tmp_path, monkeypatch):
    (tmp_path / "pipelines").mkdir()
    (tmp_path / "pipelines/p.py").write_text(
        "import itertools, tablewright as tw\n"
        "@tw.pipeline(every='1 second')\n"
        "def often(): pass\n"
        "@tw.pipeline(for_each=lambda: itertools.repeat({}))\n"
        "def endless(): pass\n"
    )
    project = tw.load(tmp_path)
    [error] = project.invoke("endless", quiet=True).errors["endless"]
    assert error.type == "LimitError"
    with pytest.raises(tw.LimitError):
        project.backfill("often", "2024-01-01", now="2026-01-01", quiet=True)
    monkeypatch.setattr("tablewright.pipelines.tick.scheduler.MAX_BACKFILL_SLOTS", 3)
    run = project.backfill("often", "2024-01-01 00:00:01", "2024-01-01 00:00:03", quiet=True)
    assert [entry.state for entry in run.status] == ["succeeded"] * 3
    monkeypatch.setattr("tablewright.pipelines.status.forecast.MAX_ENTRIES", 50)
    assert len(project.run_sequence(50)) == 50
    with pytest.raises(tw.LimitError):
        project.run_sequence(end="2100-01-01")


def test_lines(file_store, tmp_path):
    path, table = tmp_path / "wide.csv", file_store.table("t")
    path.write_text("a,b,c,d\n" + ",".join(["x" * (limits.MAX_CELL_BYTES - 2)] * 4) + "\n")
    assert table.replace(path).added == 1
    path.write_text("x" * 4 * limits.MAX_CELL_BYTES + "x")
    with pytest.raises(tw.LimitError):
        table.replace(path)


def test_json_lines(file_store, tmp_path):
    path = tmp_path / "rows.jsonl"
    table = file_store.table("t", columns={"id": "integer"}, extra="ignore")

    def load(line):
        path.write_text(line + "\n")
        return table.insert(path).added

    def deep(depth):
        return '{"id": 1, "x": ' + "[" * depth + "1" + "]" * depth + "}"

    def broad(keys):
        return json.dumps({"id": 1} | dict.fromkeys(map(str, range(keys - 1)), 1))

    assert load(deep(98)) == load(broad(limits.MAX_COLUMNS)) == 1
    for line in (deep(102), deep(100_000), broad(limits.MAX_COLUMNS + 1)):
        with pytest.raises(tw.LimitError):
            load(line)


def test_xlsx(file_store, tmp_path):
    table, path = file_store.table("t"), tmp_path / "out.xlsx"
    table.replace([{"text": "x" * 32_767}])
    table.export(path)
    assert not table.diff(path)
    table.replace([{"text": "x" * 32_768}])
    with pytest.raises(tw.LimitError):
        table.export(path)
    file_store.table("long").replace(pa.table({"n": pa.nulls(1_048_576, pa.int8())}))
    with pytest.raises(tw.LimitError):
        file_store.table("long").export(tmp_path / "long.xlsx")
    assert [file.name for file in tmp_path.glob("*xlsx*")] == ["out.xlsx"]


def test_proposals_and_fixes(file_store, tmp_path, monkeypatch):
    monkeypatch.setattr("tablewright.corrections.proposal_files.MAX_PROPOSALS", 1)
    monkeypatch.setattr("tablewright.masters.backfill.MAX_FIXES", 1)
    build(tmp_path)
    fixes = "if ccfid = 'K1' then age = 66;\n", "if ccfid = 'K2' then age = 50;\n"
    loaded = master(tmp_path, "".join(fixes))
    lift(tmp_path, loaded, file_store)
    with pytest.raises(tw.LimitError):
        loaded.backfill(file_store)
    assert master(tmp_path, fixes[0]).backfill(file_store).resolved == 1
    path, lines = tmp_path / "review.csv", "ccfid,variable,prior,value\nK3,age,70,71\n"
    path.write_text(lines + "K2,age,50,51\n")
    with pytest.raises(tw.LimitError):
        file_store.corrections("cardiac").propose_file(path, **EVIDENCE)
    path.write_text(lines)
    assert len(file_store.corrections("cardiac").propose_file(path, **EVIDENCE)) == 1


def test_the_size_of_a_configuration(tmp_path):
    master(tmp_path)
    path = tmp_path / "master.yml"
    path.write_bytes((path.read_bytes() + b"#").ljust(1_000_000))
    tw.Master.load(path)
    path.write_bytes(path.read_bytes() + b" ")
    with pytest.raises(tw.MasterError, match="larger than"):
        tw.Master.load(path)
