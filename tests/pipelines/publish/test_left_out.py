"""Columns that rows leave out: filled from the plan's scope, or NULL under `missing="null"`."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tests.api.helpers import rows_of

SHAPES = {
    "dicts": '[{"county": "east", "n": week}, {"county": "west", "n": 0, "week": week}]',
    "frame": 'pa.table({"county": COUNTIES, "n": [week, 0]})',
    "csv": r'saved(Path(f"{FOLDER}/{week}.csv"), f"county,n\neast,{week}\nwest,0\n")',
    "parquet": 'saved(f"{FOLDER}/{week}.parquet", pa.table({"county": COUNTIES, "n": [week, 0]}))',
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("table", ["cases", "'cases'"])
def test_a_plan_s_scope_fills_the_column_that_its_rows_leave_out(duck, shape, table):
    duck.write(f"""
        from pathlib import Path
        import pyarrow.parquet as pq
        FOLDER = {str(duck.root)!r}

        def saved(path, rows):
            path.write_text(rows) if isinstance(rows, str) else pq.write_table(rows, path)
            return path

        @tw.pipeline(for_each=tw.grid(week=[1, 2]), writes=tw.replace({table}, scope="week"))
        def load(week):
            return {SHAPES[shape]}
    """)
    duck.succeed()
    with tw.open(duck.url) as store:
        found = rows_of(store.table("cases").read(["week", "county", "n"]))
    assert found == [(1, "east", 1), (1, "west", 0), (2, "east", 2), (2, "west", 0)]


def test_a_scope_is_converted_to_its_column_s_type_or_refused(lab):
    lab.write("""
        days = tw.Table("days", columns={"Day": "date", "n": "integer"})

        @tw.pipeline(for_each=lambda script: tw.grid(day=script["on"]),
                     writes=tw.replace(days, scope="day"))
        def load(day):
            return [{"n": 1}]
    """)
    lab.succeed(on=["2026-01-05"])
    assert "For the date column 'Day', the value" in lab.fail(on=["2026-02-30"])
    assert lab.table("days") == [(dt.date(2026, 1, 5), 1)]


def test_missing_null_lets_rows_leave_out_columns(store, tmp_path):
    columns = {"id": "integer", "ward": "text", "age": "integer"}
    rows = [{"id": 1, "ward": "A"}, {"id": 2}]
    table = store.table("t", columns=columns, key="id")
    with pytest.raises(tw.SchemaError, match='missing="null"'):
        table.insert(rows)

    table = store.table("t", missing="null", extra="ignore")
    table.insert(rows)
    (tmp_path / "a.csv").write_text("id,age\n3,40\n")
    pq.write_table(pa.table({"id": pa.array([4], pa.int32())}), tmp_path / "a.parquet")
    table.insert(tmp_path / "a.csv")
    table.insert(tmp_path / "a.parquet")
    expected = [(1, "A", None), (2, None, None), (3, None, 40), (4, None, None)]
    assert rows_of(table.read()) == expected

    with pytest.raises(tw.DataError, match="NULL in the key"):
        table.insert([{"ward": "B"}])
    with pytest.raises(tw.SchemaError, match="missing columns"):
        table.replace([{"other": 1}])
