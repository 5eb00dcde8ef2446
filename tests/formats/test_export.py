"""Exported files read back to the same values, and hold no formula."""

import csv
import json
import os
import sys
import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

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
    if suffix != "jsonl":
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
