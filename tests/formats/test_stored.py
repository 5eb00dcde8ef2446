"""Files and frames through a store, on both engines."""

import csv
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest

import tablewright as tw
from tests.formats.test_export import COLUMNS, TABLE


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_loading_an_export_changes_nothing(store, tmp_path, suffix):
    table = store.table("t", columns=COLUMNS)
    table.insert(TABLE)
    assert table.export(tmp_path / f"t.{suffix}") == 3
    assert not table.replace(tmp_path / f"t.{suffix}")


def test_a_bad_cell_far_down_leaves_the_table_as_it_was(store, tmp_path):
    path = tmp_path / "a.csv"
    table = store.table("t", columns={"a": "decimal(25,3)"})
    path.write_text("a\n82544000000000707.52\n")
    table.replace(path)
    path.write_text("a\n" + "1\n" * 30_000 + "007\n")
    with pytest.raises(tw.DataError, match="line 30002"):
        table.replace(path)
    assert table.read().to_pylist() == [{"a": Decimal("82544000000000707.520")}]


def test_the_callers_frame_is_not_modified(store):
    frame = pd.DataFrame({" Day": ["2026-04-03", None], "n": [1.0, None]}, dtype=object)
    before = frame.copy(deep=True)
    table = store.table("t", columns={"day": "date", "n": "integer"})
    table.insert(frame)
    assert table.read(where="n = 1").to_pylist() == [{"day": date(2026, 4, 3), "n": 1}]
    pd.testing.assert_frame_equal(frame, before)


def test_the_flu_vintages_give_the_expected_changes(store, shared):
    columns = {"date": "date", "location": "text", "location_name": "text"}
    columns |= {"value": "integer", "weekly_rate": "double"}
    table = store.table(
        "t", columns=columns, key=["date", "location"], extra="ignore", tolerance=1e-6
    )
    with (shared / "flu" / "expected.csv").open(newline="") as stream:
        for expected in csv.DictReader(stream):
            write = table.replace(shared / "flu" / expected["file"])
            found = write.added, write.changed, write.removed, table.count("value is null")
            names = "added", "changed", "removed", "null_values"
            assert found == tuple(int(expected[name]) for name in names)
