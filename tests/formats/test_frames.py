"""Frames, dicts, cursors, iterators and Parquet as rows."""

import sqlite3
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.formats import spool
from tablewright.formats.conversion import to_type
from tablewright.formats.read import read_rows
from tests.formats.reading import read, values

COLUMNS = {"id": "integer", "name": "text"}
DATA = {"name": ["a", None], "id": [1, 2]}
QUERY = "select 'a' as name, 1 as id union all select null, 2"
RECORDS = [{"name": "a", "id": 1}, {"id": 2, "name": None}]
AN_ID = "12345678-1234-5678-1234-567812345678"

SOURCES = {
    "dicts": lambda: RECORDS,
    "generator of dicts": lambda: iter(RECORDS),
    "columns": lambda: DATA,
    "arrow": lambda: pa.table(DATA),
    "reader": lambda: pa.table(DATA).to_reader(),
    "pandas": lambda: pd.DataFrame(DATA),
    "filtered pandas": lambda: pd.DataFrame(DATA, index=[7, 3]),
    "indexed pandas": lambda: pd.DataFrame(DATA).set_index("id"),
    "pandas objects": lambda: pd.DataFrame(DATA, dtype=object),
    "polars": lambda: pl.DataFrame(DATA),
    "categories": lambda: pl.DataFrame(DATA).cast({"name": pl.Categorical}),
    "lazy polars": lambda: pl.LazyFrame(DATA),
    "relation": lambda: duckdb.sql(QUERY),
    "duckdb cursor": lambda: duckdb.connect().execute(QUERY),
    "sqlite cursor": lambda: sqlite3.connect(":memory:").execute(QUERY),
    "frames": lambda: iter([pl.DataFrame(RECORDS[:1]), pd.DataFrame(), pa.table(DATA)[1:], []]),
    "other case": lambda: {" Name": DATA["name"], "ID": DATA["id"]},
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_rows(kind):
    assert read(SOURCES[kind](), COLUMNS) == (COLUMNS, [(1, "a"), (2, None)])
    assert read(SOURCES[kind](), {"id": "integer"}, extra="add")[1] == [(1, "a"), (2, None)]
    assert read(SOURCES[kind](), {"id": "integer"}, extra="ignore")[1] == [(1,), (2,)]


@pytest.mark.parametrize(
    "empty", [[], {}, iter(()), pd.DataFrame(), pl.DataFrame(), pd.DataFrame(columns=[*COLUMNS])]
)
def test_nothing_is_an_empty_table(empty):
    assert read(empty, COLUMNS) == (COLUMNS, [])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (None, "got None"),
        (iter([None]), "got None"),
        (5, "got int"),
        ([(1, "a")], "must be a dict"),
        ({"id": 1, "name": "a"}, "put the dict in a list"),
        ([{"id": 1}], "missing column 'name'"),
        ([{"id": 1, "name": "a"}, {"id": 2}], "Row 2 lacks 'name'"),
        ([{"id": 1, "name": "a", "age": 3}], "has no column 'age'"),
        ([{"id": 1, "ID": 1, "name": "a"}], "more than once"),
        ([{"id": 1, "name": {"first": "a"}}], "holds a dict"),
        ([{"id": 1, "name": "a"}, {"id": 2, "name": 7}], "not text"),
        ("nowhere.csv", "does not exist"),
    ],
)
def test_what_is_not_the_tables_rows_is_refused(rows, message):
    with pytest.raises(tw.DataError, match=message):
        read(rows, COLUMNS)


@pytest.mark.parametrize(
    ("given", "type_name", "expected"),
    [
        ([1.0, None], "integer", [1, None]),
        ([1, 2.5], "double", [1.0, 2.5]),
        ([2**53], "double", [2.0**53]),
        ([2**70], "hugeint", [2**70]),
        ([0.1, 1e-2], "decimal(9,2)", [Decimal("0.10"), Decimal("0.01")]),
        ([12], "decimal(4,2)", [Decimal(12)]),
        ([Decimal("0.10")], "double", [0.1]),
        ([Decimal("3.00")], "tinyint", [3]),
        ([0.5, 0.1], "real", [0.5, float(np.float32(0.1))]),
        (["1e+05", " 7 ", "+3", "12.0", "NA", ""], "integer", [100_000, 7, 3, 12, None, None]),
        (["NA", "", " a "], "text", ["NA", "", " a "]),
        ([0, 1], "boolean", [False, True]),
        (["Yes", "FALSE", None], "boolean", [True, False, None]),
        ([datetime(2026, 4, 3), date(2026, 4, 4)], "date", [date(2026, 4, 3), date(2026, 4, 4)]),
        ([date(1, 1, 1), None], "timestamp", [datetime(1, 1, 1), None]),
        (["2026-04-03T12:00+02:00"], "timestamptz", [datetime(2026, 4, 3, 10, tzinfo=UTC)]),
        ([time(1, 2), None], "time", [time(1, 2), None]),
        (["1:02 PM"], "time", [time(13, 2)]),
        ([timedelta(days=2, seconds=1)], "interval", [pa.MonthDayNano([0, 2, 10**9])]),
        ([UUID(AN_ID), None], "uuid", [AN_ID, None]),
        ([AN_ID.replace("-", "")], "uuid", [AN_ID]),
        ([b"\0"], "blob", [b"\0"]),
        ([[1, None], None, []], "smallint[]", [[1, None], None, []]),
        ([[1, 2.5]], "double[]", [[1.0, 2.5]]),
        ([np.int32(3), pd.NA], "bigint", [3, None]),
        ([pd.Timestamp("2026-04-03"), pd.NaT], "date", [date(2026, 4, 3), None]),
    ],
)
def test_values_that_fit_are_converted(given, type_name, expected):
    assert values({"a": given}, type_name) == expected
    assert to_type(given, type_name).to_pylist() == expected


@pytest.mark.parametrize(
    ("value", "type_name"),
    [
        (1.5, "integer"),
        ("1.2", "integer"),
        ("0x23", "integer"),
        ("007", "integer"),
        ("+007", "integer"),
        ("1e-999", "double"),
        ("0000-01-01", "date"),
        ("1_000", "integer"),
        ("1,5", "double"),
        ("1e999", "double"),
        ("1e999999999999999999999", "integer"),
        ("9" * 50, "decimal(38,0)"),
        (float("nan"), "integer"),
        (float("inf"), "decimal(9,2)"),
        (128, "tinyint"),
        (2**63, "bigint"),
        (2**53 + 1, "double"),
        (str(2**53 + 1), "double"),
        (float(2**53 + 1), "bigint"),
        (2**24 + 1, "real"),
        (0.123456789012, "real"),
        (1e300, "real"),
        (0.125, "decimal(9,2)"),
        (100, "decimal(4,2)"),
        (Decimal("82544000000000707.52"), "double"),
        (True, "integer"),
        (2, "boolean"),
        (2, "text"),
        (datetime(2026, 4, 3, 1), "date"),
        (datetime(1960, 4, 3, 1), "date"),
        (datetime(2026, 4, 3, tzinfo=UTC), "timestamp"),
        (datetime(2026, 4, 3), "timestamptz"),
        ("2026-04-03T00:00Z", "timestamp"),
        (pd.Timestamp("2026-04-03 00:00:00.000000001"), "timestamp"),
        ("2026-02-30", "date"),
        ("03/04/2026", "date"),
        (20260403, "date"),
        ([1.5], "integer[]"),
        ("not-an-id", "uuid"),
    ],
)
def test_a_value_that_would_change_is_refused(value, type_name):
    with pytest.raises(tw.DataError, match="row 2, column 'a'"):
        values({"a": [None, value]}, type_name)
    with pytest.raises(tw.DataError, match="The prior"):
        to_type([value], type_name, what="The prior")


def test_neighbours_do_not_coerce_a_value():
    with pytest.raises(tw.DataError, match="row 1"):
        values({"a": [2**53 + 1, 0.5]}, "double")
    with pytest.raises(tw.DataError, match="row 2"):
        values({"a": [datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 1)]}, "timestamptz")


def test_a_pandas_period_is_not_stored_as_its_ordinal():
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2020-01", None], freq="M")})
    for rows in (
        frame,
        frame.to_dict("records"),
        frame.astype("category"),
        frame.set_index("month"),
    ):
        assert read(rows) == ({"month": "text"}, [("2020-01",), (None,)])
    with pytest.raises(tw.DataError, match="period"):
        read(pa.Table.from_pandas(frame[:1]))


def test_the_bins_of_cut_are_their_labels():
    frame = pd.DataFrame({"age": pd.cut([5, 50, 500], [0, 18, 100])})
    for rows in (frame, frame.to_dict("records")):
        assert read(rows) == ({"age": "text"}, [("(0, 18]",), ("(18, 100]",), (None,)])


def test_gaps_in_pandas_records_are_null():
    full = {"s": "a", "n": 1, "day": date(2026, 1, 2), "ok": True}
    records = pd.DataFrame([full, {}]).to_dict("records")
    declared = {"s": "text", "n": "integer", "day": "date", "ok": "boolean"}
    assert read(records, declared)[1] == [tuple(full.values()), (None,) * 4]
    assert read(records[1:], declared)[1] == [(None,) * 4]
    assert read(records, {"n": "integer"}, extra="add")[0] == declared
    assert np.isnan(read(records, {"n": "double"}, extra="ignore")[1][1][0])


def test_polars_objects_are_their_values_and_not_their_addresses():
    frame = pl.DataFrame({"id": pl.Series([UUID(AN_ID), None], dtype=pl.Object), "s": ["a", "b"]})
    for rows in (frame, frame.lazy(), iter([frame])):
        assert read(rows) == ({"id": "uuid", "s": "text"}, [(AN_ID, "a"), (None, "b")])
    with pytest.raises(tw.DataError, match="holds a dict"):
        read(pl.DataFrame({"a": pl.Series([{}], dtype=pl.Object)}))


def test_an_unnamed_index_of_labels_is_a_column():
    frame = pd.DataFrame({"n": [1, 2]}, index=["north", "south"])
    assert read(frame) == ({"index": "text", "n": "bigint"}, [("north", 1), ("south", 2)])
    assert read(pa.Table.from_pandas(frame))[1] == [(1, "north"), (2, "south")]
    with pytest.raises(tw.SchemaError, match="no column 'index'"):
        read(frame, {"n": "integer"})
    assert read(frame, {"n": "integer"}, extra="ignore")[1] == [(1,), (2,)]


def test_a_private_error_shows_no_value():
    with pytest.raises(tw.DataError) as error:
        read([{"a": "E1234"}], {"a": "integer"}, private=True)
    assert "row 1" in str(error.value)
    assert "E1234" not in str(error.value)
    assert error.value.__context__ is None
    assert error.value.rows.to_pylist() == [{"a": "E1234"}]


def test_a_reused_dict_gives_each_of_its_rows():
    def rows(record):
        for record["a"] in range(3):
            yield record

    assert values(rows({}), "integer") == [0, 1, 2]


def test_every_frame_has_a_say_in_an_undeclared_type():
    frames = [{"a": [None], "b": [1]}, {"a": [date(2026, 1, 1)], "b": [1.5], "c": [None]}]
    types, rows = read(pa.table(frame) for frame in frames)
    assert types == {"a": "date", "b": "double", "c": "text"}
    assert rows == [(None, 1.0, None), (date(2026, 1, 1), 1.5, None)]


def test_too_many_columns_and_too_large_a_cell_are_refused():
    with pytest.raises(tw.LimitError, match="1,500 columns"):
        read({f"c{n}": [1] for n in range(1501)})
    with pytest.raises(tw.LimitError, match=r"row 2.*16 MiB"):
        values({"a": ["", "x" * (2**24 + 1)]}, "text")


def test_a_long_iterator_goes_to_private_files_that_are_removed(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    frames = (pa.table({"a": range(n, n + 100)}) for n in range(0, 1000, 100))
    with read_rows(frames, columns={}, extra="add", table="t") as rows:
        [path] = rows.data
        assert sys.platform == "win32" or path.parent.stat().st_mode & 0o077 == 0
        assert pq.read_table(path)["a"].to_pylist() == list(range(1000))
    assert not path.parent.exists()


def test_lists_of_intervals_stay_in_memory_past_the_limit(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1)
    frames = iter([{"a": [pa.MonthDayNano([0, 1, 0])]}])
    with read_rows(frames, columns={"a": "interval[]"}, table="t") as rows:
        assert rows.data["a"].to_pylist() == [[(0, 1, 0)]]


def test_parquet_that_fits_is_not_copied(tmp_path):
    paths = (tmp_path / "1.parquet", tmp_path / "2.parquet")
    for path in paths:
        pq.write_table(pa.table(DATA), path)
    with read_rows(paths, columns={"id": "bigint"}, extra="ignore", table="t") as rows:
        assert (rows.data, rows.count) == (paths, 4)
    assert len(read(tmp_path.glob("*.parquet"), COLUMNS)[1]) == 4
    pq.write_table(pa.table({"id": [2.0], "NAME": pa.nulls(1)}), paths[1])
    assert read(paths, COLUMNS)[1] == [(1, "a"), (2, None), (2, None)]
    pq.write_table(pa.table({"a": pa.array([1], pa.timestamp("ns"))}), paths[0])
    with pytest.raises(tw.DataError, match="finer than a microsecond"):
        read(paths[0])
    paths[0].write_bytes(paths[1].read_bytes()[:-20])
    with pytest.raises(tw.DataError, match="cut short"):
        read(paths[0])


def test_a_small_write_does_not_import_pandas(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n1,NA,2026-01-01\n")
    script = """
import sys, datetime
from tablewright.formats.read import read_rows
for rows in [{"a": 1, "b": 1.5, "c": datetime.date.today()}], "a.csv":
    with read_rows(rows, columns={"a": "integer", "b": "double"}, extra="add", table="t"):
        assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
