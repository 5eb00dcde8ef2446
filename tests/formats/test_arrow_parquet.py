"""Arrow files, folders of Parquet, and the index that pandas saves in either."""

import random
from datetime import date

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tests.formats.reading import read

TABLE = pa.table({"id": [1, 2, 3], "code": ["007", None, ""]})
ROWS = [(1, "007"), (2, None), (3, "")]


def write_ipc(path, opener, table=TABLE):
    with pa.OSFile(str(path), "wb") as file, opener(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    return path


@pytest.mark.parametrize("opener", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_gives_every_row_or_an_error(tmp_path, opener):
    columns = {"id": "bigint", "code": "text"}
    assert read(write_ipc(tmp_path / "a.arrow", opener, TABLE[:0])) == (columns, [])
    path = write_ipc(tmp_path / "a.feather", opener)
    assert read(path) == (columns, ROWS)
    whole = path.read_bytes()
    for size in range(8, len(whole), 8):
        path.write_bytes(whole[:size])
        with pytest.raises(tw.DataError, match="cut short"):
            read(path)
    chance, refused = random.Random(1), 0
    for _ in range(100):
        at = chance.randrange(len(whole))
        path.write_bytes(whole[:at] + b"\x7f" + whole[at + 1 :])
        try:
            read(path)
        except tw.Error:
            refused += 1
    assert 0 < refused < 100


def test_a_second_arrow_stream_is_not_left_out(tmp_path):
    path = write_ipc(tmp_path / "a.arrow", pa.ipc.new_stream)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(tw.DataError, match="more than one"):
        read(path)


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_the_index_that_pandas_saved(tmp_path, suffix):
    def saved(index):
        getattr(pd.DataFrame({"n": [5, 6]}, index=index), f"to_{suffix}")(path)
        return path

    path = tmp_path / f"a.{suffix}"
    years = pd.RangeIndex(2020, 2024, 2, name="year")
    assert read(saved(years)) == ({"year": "bigint", "n": "bigint"}, [(2020, 5), (2022, 6)])
    assert read(saved(["a", "b"])) == ({"n": "bigint", "index": "text"}, [(5, "a"), (6, "b")])
    assert read(saved([7, 1])) == read(saved(None)) == ({"n": "bigint"}, [(5,), (6,)])
    with pytest.raises(tw.DataError, match="'month' holds pandas periods"):
        read(saved(pd.period_range("2020", periods=2, freq="M", name="month")))


def test_an_index_that_no_longer_fits_its_rows_is_refused(tmp_path):
    frame = pd.DataFrame({"n": [5, 6]}, index=pd.RangeIndex(2020, 2022, name="year"))
    pq.write_table(pa.Table.from_pandas(frame)[1:], tmp_path / "a.parquet")
    with pytest.raises(tw.DataError, match="only the bounds of the index 'year'"):
        read(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", {"n": "bigint"}, extra="ignore")[1] == [(6,)]


PARTED = pa.table(
    {
        "n": [1, 2, 3],
        "year": [2025, 2026, None],
        "day": [date(2026, 1, 2)] * 3,
        "code": ["007", "12", "7"],
        "place": ["a/b=c ø%", "NA", None],
    }
)


@pytest.mark.parametrize("writer", ["arrow", "polars"])
def test_a_folder_gives_its_partition_columns_unchanged(store, tmp_path, writer):
    folder, parts = tmp_path / "parted", PARTED.column_names[1:]
    if writer == "arrow":
        pq.write_to_dataset(PARTED, folder, partition_cols=parts)
    else:
        pl.from_arrow(PARTED).write_parquet(folder, partition_by=parts)
    (folder / "_SUCCESS").touch()
    (folder / ".part.crc").write_text("x")
    table = store.table("t")
    table.replace(folder)
    assert table.read().sort_by("n").equals(PARTED)
    assert not table.replace(folder)


def test_a_folder_is_read_whole_or_refused(tmp_path):
    with pytest.raises(tw.DataError, match="holds no Parquet file"):
        read(tmp_path)
    (tmp_path / "month=01").mkdir()
    pq.write_table(TABLE, tmp_path / "month=01" / "000000_0")
    columns = {"id": "integer", "code": "text", "month": "integer"}
    with pytest.raises(tw.DataError, match=r"month=01.000000_0, row 1, column 'month'"):
        read(tmp_path, columns)
    assert read(tw.file(tmp_path, zero_padded=True), columns)[1] == [(*row, 1) for row in ROWS]
    (tmp_path / "month=01").rename(tmp_path / "id=1")
    with pytest.raises(tw.DataError, match="'id' differs from the name of its folder"):
        read(tmp_path)
    (tmp_path / "a.csv").write_text("id\n1\n")
    with pytest.raises(tw.DataError, match=r"a\.csv is not a Parquet file"):
        read(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(tw.DataError, match="Delta table"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "folder"])
def test_labels_in_the_metadata_reach_the_table(store, tmp_path, suffix):
    labels = {"comments": {"sex": "Sex"}, "value_labels": {"sex": {1: "Female"}}}
    table = store.table("a", columns={"sex": "integer"}, **labels)
    table.insert([{"sex": 1}])
    path = tmp_path / f"a.{suffix}"
    table.export(path / "year=2026" / "0.parquet" if suffix == "folder" else path)
    store.table("b").replace(path)
    assert store.table("b").labels == {"sex": tw.Labels("Sex", {1: "Female"})}


def test_a_damaged_page_behind_a_sound_footer_is_refused(store, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(TABLE, path)
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 20 + whole[24:])
    with pytest.raises(tw.DataError, match=r"a\.parquet.*damaged"):
        store.table("t").replace(path)
