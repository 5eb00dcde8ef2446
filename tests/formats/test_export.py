"""Exported files read back to the same values, and hold no formula."""

import csv
import json
import os
import sys
import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import polars
import pyarrow as pa
import pytest
import python_calamine

import tablewright as tw
from tablewright.engines.types import arrow_schema
from tablewright.formats.export import export_rows
from tests.formats.reading import read

VALUES = {
    "text": ['Zürich, "old"\ntown\\', "007", "NA"],
    "bigint": [2**63 - 1, -5, 0],
    "hugeint": [Decimal(10**30 + 1), Decimal(1), Decimal(10**20)],
    "double": [0.1 + 0.2, float("-inf"), 1e300],
    "real": [0.5, 0.1, 3.0],
    "decimal(25,9)": [Decimal("8254400000000070.52"), Decimal("-0.000000001"), Decimal(0)],
    "boolean": [True, False, None],
    "date": [date(2026, 4, 3), date(1850, 1, 1), date(9999, 12, 31)],
    "time": [time(1, 2, 3), time(0), time(23, 59, 59, 999_999)],
    "timestamp": [datetime(2026, 4, 3, 1, 2, 3), datetime(2026, 4, 3, 0, 0, 0, 1), None],
    "timestamptz": [datetime(2026, 4, 3, 1, tzinfo=UTC), None, None],
    "interval": [pa.MonthDayNano([14, -3, 1_500_000]), pa.MonthDayNano([0, 0, 10**11]), None],
    "blob": [b"\0\xff", b"", None],
    "text[]": [["a", None, '"'], [], None],
    "date[]": [[date(2026, 4, 3)], None, None],
}
COLUMNS = {f"a {type_name}": type_name for type_name in VALUES}
TABLE = pa.table(list(VALUES.values()), schema=arrow_schema(COLUMNS))
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1", "\t1", "{=1}", "<r><t>x</t></r>", "a;=1"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "parquet", "xlsx"])
def test_every_type_reads_back(tmp_path, suffix):
    path = tmp_path / "new" / f"rows.{suffix}"
    assert export_rows(TABLE.to_reader(2), path) == 3
    assert read(path, COLUMNS)[1] == read(TABLE, COLUMNS)[1]
    assert os.listdir(path.parent) == [path.name]
    assert export_rows(TABLE[:0].to_reader(), path) == 0
    assert read(path, COLUMNS)[1] == []


def test_json_lines_are_valid_json(tmp_path):
    export_rows(pa.table({'"': [float("nan"), 1.0, None]}).to_reader(), tmp_path / "a.jsonl")
    lines = (tmp_path / "a.jsonl").read_text().splitlines()
    assert [json.loads(line)['"'] for line in lines] == ["NaN", 1.0, None]


def test_csv_cells_do_not_run_as_formulas(tmp_path):
    path = tmp_path / "a.csv"
    table = pa.table({"=name": [*FORMULAS, "-5"]})
    export_rows(table.to_reader(), path)
    for delimiter in ",;":
        with path.open(newline="") as stream:
            cells = [cell for row in csv.reader(stream, delimiter=delimiter) for cell in row]
        assert cells == ["'=name", *(f"'{text}" for text in FORMULAS[:6]), *FORMULAS[6:], "-5"]
    export_rows(table.to_reader(), path, escape_formulas=False)
    assert read(tw.file(path, verbatim=True))[1] == list(zip([*FORMULAS, "-5"]))


def test_xlsx_cells_do_not_run_as_formulas(tmp_path):
    path = tmp_path / "a.xlsx"
    export_rows(pa.table({"=name": FORMULAS}).to_reader(), path)
    with zipfile.ZipFile(path) as workbook:
        assert b"<f>" not in workbook.read("xl/worksheets/sheet1.xml")
    assert read(tw.file(path, verbatim=True)) == ({"=name": "text"}, list(zip(FORMULAS)))


def test_a_failed_export_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.xlsx"
    path.write_text("old")
    with pytest.raises(tw.LimitError, match="32,767 characters"):
        export_rows(pa.table({"a": ["x" * 40_000]}).to_reader(), path)
    assert (os.listdir(tmp_path), path.read_text()) == (["a.xlsx"], "old")
    with pytest.raises(tw.DataError, match="Cannot write"):
        export_rows(TABLE.to_reader(), path / "inside.csv")
    with pytest.raises(tw.DefinitionError, match="format"):
        export_rows(TABLE.to_reader(), tmp_path / "a.docx")


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_a_replaced_file_keeps_its_permissions(tmp_path):
    private, new, usual = (tmp_path / name for name in ("private.csv", "new.csv", "usual"))
    private.touch(0o600)
    usual.touch()
    for path in (private, new):
        export_rows(TABLE.to_reader(), path)
    assert private.stat().st_mode & 0o777 == 0o600
    assert new.stat().st_mode == usual.stat().st_mode


def test_a_cell_is_measured_as_excel_measures_it(store, tmp_path):
    table = store.table("t", key="id")
    table.insert({"id": [1, 2], "v": ["😀" * 16_383 + "x", "😀" * 20_000]})
    with pytest.raises(tw.LimitError, match=r"Row 2, column 'v'.*32,767"):
        table.export(tmp_path / "a.xlsx")
    table.export(tmp_path / "a.xlsx", where="id = 1")
    assert read(tmp_path / "a.xlsx")[1] == [(1, "😀" * 16_383 + "x")]


@pytest.mark.parametrize(
    "value", ["date 'infinity'", "timestamptz '-infinity'", "time '24:00'", "[date '10000-01-01']"]
)
def test_a_date_off_the_calendar_is_refused_where_it_has_no_spelling(tmp_path, value):
    with tw.open(tmp_path / "w.duckdb") as store:
        rows = store.sql(f"select {value} as v")
    for suffix in ("csv", "json", "xlsx", "dta"):
        with pytest.raises(tw.LimitError, match="'v' has infinity, 24:00 or a year"):
            export_rows(rows.to_reader(), tmp_path / f"a.{suffix}")
    assert export_rows(rows.to_reader(), tmp_path / "a.parquet") == 1


@pytest.mark.parametrize("odd", [("Total", 11_325), (None, None), ("a\n1\tb", 1)])
def test_a_long_table_keeps_rows_that_other_files_would_lose(tmp_path, odd):
    rows = [(f"n{number}", number) for number in range(151)] + [("zero", 0)] * 150
    rows.insert(len(rows) if odd[0] == "Total" else 140, odd)
    table = pa.table(list(zip(*rows, strict=True)), ["name", "n"])
    export_rows(table.to_reader(70), tmp_path / "a.tsv")
    assert read(tmp_path / "a.tsv", {"name": "text", "n": "bigint"})[1] == rows


def test_an_edited_workbook_is_read_like_any_other(tmp_path):
    export_rows(pa.table({"v": [" a "]}).to_reader(), tmp_path / "a.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"By>Tablewright", b"By>Someone"))
    assert [read(tmp_path / name)[1] for name in ("a.xlsx", "b.xlsx")] == [[(" a ",)], [("a",)]]


@pytest.mark.parametrize("names", [["phone"], ["id", "phone"], ["2025", "2026"]])
def test_a_signed_file_suits_other_readers_and_survives_windows_line_ends(tmp_path, names):
    path = tmp_path / "a.csv"
    export_rows(pa.table(dict.fromkeys(names, ("+47", "x"))).to_reader(), path)
    seen = {name: ["'+47", "x"] for name in names}
    assert duckdb.read_csv(str(path), header=True).to_arrow_table().to_pydict() == seen
    assert polars.read_csv(path).to_dict(as_series=False) == seen
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read(path)[1] == [("+47",) * len(names), ("x",) * len(names)]


def test_decoding_keeps_distinct_codes_distinct(store, tmp_path):
    columns = {"id": "integer", "a": "integer", "b": "double", "c": "decimal(4,2)", "d": "boolean"}
    codes = {
        "a": {1: "Yes", 8: "Unknown", 9: "Unknown"},
        "b": {999: "Refused"},
        "c": {0.1: "Low"},
        "d": {True: "Dead"},
    }
    table = store.table("t", columns=columns, key="id", comments={"a": "A"}, value_labels=codes)
    rows = [
        [1, 1, 999, 0.1, True],
        [2, 8, 34, 1, False],
        [3, 9, 0.5, None, None],
        [4, 5, *[None] * 3],
    ]
    table.insert([dict(zip(columns, row, strict=True)) for row in rows])
    table.export(tmp_path / "a.csv", decode=True)
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == [
        "1,Yes,Refused,Low,Dead",
        "2,Unknown (8),34,1.00,false",
        "3,Unknown (9),0.5,,",
        "4,5,,,",
    ]
    table.export(tmp_path / "a.parquet", decode="A")
    store.table("copy").insert(tmp_path / "a.parquet")
    assert store.table("copy").labels == table.labels | {"a": tw.Labels("A")}
    with pytest.raises(tw.DefinitionError, match="'id', which is no column with value labels"):
        table.export(tmp_path / "a.csv", decode=["id"])
    store.table("t", value_labels={"a": {1: "5"}})
    with pytest.raises(tw.DataError, match="reads like the label of another"):
        table.export(tmp_path / "a.csv", decode=True)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows"])
def test_parquet_and_arrow_keep_labels(duckdb_url, tmp_path, suffix):
    with tw.open(duckdb_url) as store:
        labels = {"comments": {"wait": "Until seen"}, "value_labels": {"sex": {1: "Male"}}}
        table = store.table("t", columns={"sex": "integer", "wait": "interval"}, **labels)
        table.insert([{"sex": 1, "wait": "P1D"}])
        table.export(tmp_path / f"a.{suffix}")
        store.table("copy").insert(tmp_path / f"a.{suffix}")
        assert store.table("copy").labels == {
            "sex": tw.Labels(values={1: "Male"}),
            "wait": tw.Labels("Until seen"),
        }


def sheets(path):
    workbook = python_calamine.load_workbook(path)
    return {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
        for name in workbook.sheet_names
    }


def test_several_tables_become_the_sheets_of_one_workbook(store, tmp_path):
    path = tmp_path / "a.xlsx"
    people = store.table("people", columns={"sex": "integer"}, value_labels={"sex": {1: "Male"}})
    people.insert({"sex": [1]})
    visits = store.table("clinic.visits", key="id")
    visits.insert({"id": [2, 1]})
    store.release("paper")
    before = visits.pinned()
    visits.insert({"id": [3]})
    counts = store.export(path, ["people", visits], release="paper", decode=True)
    assert counts == {"people": 1, "clinic.visits": 2}
    assert sheets(path) == {"people": [["sex"], ["Male"]], "clinic.visits": [["id"], [1], [2]]}
    assert store.export(path, {"Then": before, "Now": visits}) == {"Then": 2, "Now": 3}
    for name in ["x" * 32, "😀" * 16, "a/b", "'a", "", "History", "NOW"]:
        with pytest.raises(tw.DefinitionError, match="No sheet can be called"):
            store.export(path, {"Now": visits, name: people})
    with pytest.raises(tw.NotFoundError):
        store.export(path, ["people", "nobody"])
    with pytest.raises(tw.DefinitionError, match="Only an xlsx file"):
        store.export(tmp_path / "a.csv", ["people", visits])
    assert list(sheets(path)) == ["Then", "Now"]


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "json", "jsonl", "xlsx"])
@pytest.mark.parametrize("names", [["v"], ["id", "v"], ["id", "2026"]])
def test_hard_text_loads_back_unchanged(tmp_path, suffix, names):
    path = tmp_path / f"a.{suffix}"
    hard = [*FORMULAS, "+4712345678", "'=1", "'-5", " a ", "", "e\u0301", "1.23457E+11", "Total"]
    for last in [*hard, None, "v"]:
        rows = [(None, "NA"), ("x", "y"), (None, last)]
        table = pa.table(list(zip(*rows, strict=True)), ["id", names[-1]]).select(names)
        export_rows(table.to_reader(), path)
        assert read(path, dict.fromkeys(names, "text"))[1] == [row[-len(names) :] for row in rows]


@pytest.mark.parametrize(
    "header", ["id,v\n", '"id","v"\n', '"id",v\n', "v\n", '"v"\n', '"v"\r\n', '"id","v"\r\n']
)
def test_other_peoples_files_keep_their_apostrophes(tmp_path, header):
    row = "1," * ("," in header) + "'=x " + header[len(header.rstrip()) :]
    (tmp_path / "a.csv").write_bytes((header + row).encode())
    assert read(tmp_path / "a.csv")[1][0][-1] == "'=x"


def test_a_file_with_quotes_on_everything_is_not_signed(tmp_path):
    (tmp_path / "a.csv").write_text('"v"\n"\'=x"')
    assert read(tmp_path / "a.csv")[1] == [("'=x",)]
