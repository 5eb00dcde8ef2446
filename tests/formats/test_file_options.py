"""What `tw.file` takes: options, packed files and open files. And files without a row."""

import bz2
import gzip
import io
import tempfile
import zipfile
from dataclasses import fields
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tablewright as tw
from tablewright.declarations.files import Reading, ReadingOptions
from tablewright.formats import unpack
from tests.formats.reading import read

TEXT = "id,town\n1,Bærum\n2,Oslo\n"
ROWS = [(1, "Bærum"), (2, "Oslo")]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def parquet():
    pq.write_table(pa.table({"id": [1, 2], "town": ["Bærum", "Oslo"]}), buffer := io.BytesIO())
    return buffer.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


class Pipe(io.RawIOBase):
    """Has no name, cannot seek, and gives a few bytes at a time."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:5])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.parquet", {"delimiter": ";"}),
        ("a.parquet", {"header": False}),
        ("a.csv.gz", {"sheet": 1}),
        ("a.xlsx", {"encoding": "cp1252"}),
        ("a.xlsx", {"quote": False}),
        ("a.jsonl", {"skip_footer": 0}),
        ("a.dta", {"names": ["a"]}),
    ],
)
def test_an_option_that_does_not_apply_is_refused(name, options):
    with pytest.raises(tw.DefinitionError, match=f"option {next(iter(options))} does not apply"):
        tw.file(name, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"header": 0},
        {"names": "a,b"},
        {"quote": "'"},
        {"century": 19},
        {"sep": ";"},
        {"tz": "CEST"},
    ],
)
def test_an_impossible_option_is_refused(options):
    with pytest.raises(tw.DefinitionError, match=f"{next(iter(options))}|time zone"):
        tw.file("a.csv", **options)


@pytest.mark.parametrize("suffix", PACKERS)
def test_any_format_may_be_compressed(saved, suffix):
    pack, data = PACKERS[suffix], TEXT.encode()
    assert read(saved(pack(data[:9]) + pack(data[9:]), f"a.csv.{suffix}"))[1] == ROWS
    assert read(saved(pack(parquet()), f"a.parquet.{suffix}"))[1] == ROWS
    assert read(saved(pack(data), "download", format=f"csv.{suffix}"))[1] == ROWS
    for damaged in (pack(data)[:-6], data):
        with pytest.raises(tw.DataError, match=r"a\.csv\.\w+ is not a .* damaged or cut short"):
            read(saved(damaged, f"a.csv.{suffix}"))


def test_a_zip_of_one_file_is_that_file(saved):
    members = {"data/": "", "data/a.csv": TEXT, "__MACOSX/data/._a.csv": "x"}
    assert read(saved(zipped(members), "a.zip"))[1] == ROWS
    assert read(saved(zipped({"a.parquet": parquet()}), "a.zip"))[1] == ROWS
    assert read(saved(zipped({"a.dat": TEXT}), "a.zip", format="csv"))[1] == ROWS
    for members, message in [
        ({"a.csv": TEXT, "b.csv": TEXT}, r"'a.csv'.*'b.csv'.*one file"),
        ({}, "holds no file"),
        ({"a.dat": TEXT}, "option format"),
        ({"a.csv": ""}, "is empty"),
        ({"a.csv": TEXT + "3,x,y\n"}, r"a\.zip, line 4"),
    ]:
        with pytest.raises(tw.Error, match=message):
            read(saved(zipped(members), "a.zip"))
    with pytest.raises(tw.DefinitionError, match="option sheet does not apply"):
        read(saved(zipped({"a.csv": TEXT}), "a.zip", sheet=1))


def test_unpacking_is_limited_and_leaves_nothing(saved, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(unpack, "MAX_UNPACKED", 10)
    data = b"a\n" + b"1\n" * 500_000
    for packed, name in [(bz2.compress(data), "a.csv.bz2"), (zipped({"a.csv": data}), "a.zip")]:
        with pytest.raises(tw.LimitError, match="unpacks to more than"):
            read(saved(packed, name))
    assert read(saved(gzip.compress(TEXT.encode()), "a.csv.gz"))[1] == ROWS
    assert list(scratch.iterdir()) == []


def test_open_files(saved):
    path = saved(gzip.compress(TEXT.encode()), "a.csv.gz").path
    with (
        path.open("rb") as raw,
        gzip.open(path) as binary,
        gzip.open(path, "rt", encoding="utf-8") as text,
        zipfile.ZipFile(io.BytesIO(zipped({"a.parquet": parquet()}))).open("a.parquet") as member,
        tempfile.TemporaryFile() as numbered,
    ):
        numbered.write(TEXT.encode())
        numbered.seek(0)
        for source in (
            *(raw, binary, text, member, numbered),
            io.StringIO(TEXT),
            Pipe(TEXT.encode()),
            tw.file(Pipe(TEXT.encode("cp1252")), encoding="cp1252"),
            tw.file(Pipe(parquet()), format="parquet"),
            [io.StringIO("id,town\n1,Bærum\n"), io.StringIO("id,town\n2,Oslo\n")],
        ):
            assert read(source)[1] == ROWS
        assert not raw.closed
        with pytest.raises(tw.DataError, match=r"seek\(0\)"):
            read(raw)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: tw.file(io.StringIO(TEXT), encoding="cp1252"), "open as text"),
        (lambda: io.StringIO('{"id": 1}\n'), "option format"),
        (lambda: io.BytesIO(parquet()), "option format"),
        (lambda: io.BytesIO(gzip.compress(TEXT.encode())), "option format"),
        (lambda: io.TextIOWrapper(io.BytesIO(TEXT.encode()), "ascii"), "encoding"),
    ],
)
def test_an_open_file_that_cannot_be_read_says_why(source, message):
    with pytest.raises(tw.Error, match=message):
        read(source())


def test_files_without_a_row_remove_rows_only_if_allowed(store, saved):
    towns, empty = store.table("towns", key="id"), saved("id,town\n", "empty.csv")
    towns.replace(saved(TEXT))
    version = store.version
    for rows, scope in [
        (empty.path, None),
        ([empty, io.StringIO("id,town\n")], None),
        (empty.path.parent.glob("empty.*"), None),
        (empty, {"id": 1}),
    ]:
        with pytest.raises(tw.DataError, match="allow_empty=True"):
            towns.replace(rows, scope)
    with pytest.raises(tw.DataError, match="allow_empty=True"):
        towns.replace([], allow_empty=False)
    assert not towns.replace(empty, ["id"]) and not towns.replace([empty, saved(TEXT)])
    assert (store.version, towns.count()) == (version, 2)
    assert towns.replace([], {"id": 1}).removed == 1
    assert towns.replace(empty, allow_empty=True).removed == 1
    assert not towns.replace(empty)


def test_a_glob_without_a_match_empties_nothing(store, tmp_path):
    table = store.table("t")
    table.replace([{"a": 1}])
    with pytest.raises(tw.DataError, match="allow_empty"):
        table.replace(tmp_path.glob("*.csv"))
    assert table.replace(tmp_path.glob("*.csv"), allow_empty=True).removed == 1


@pytest.mark.parametrize("date_format", ["%d/%m/%y", {"seen": "%d/%m/%y", "day": "%d/%m/%y"}])
@pytest.mark.parametrize("declared", [False, True])
def test_date_format_reads_text_in_a_typed_file(tmp_path, date_format, declared):
    (part := tmp_path / "day=05%2F06%2F26").mkdir()
    pq.write_table(pa.table({"code": ["12", "NA"], "seen": ["03/04/26", None]}), part / "a.parquet")
    columns = {"code": "text", "seen": "date", "day": "date"}
    found = read(tw.file(tmp_path, date_format=date_format, century=2000), declared and columns)
    day = date(2026, 6, 5)
    assert found == (columns, [("12", date(2026, 4, 3), day), ("NA", None, day)])


def test_type_checkers_are_shown_every_option():
    assert list(ReadingOptions.__annotations__) == [each.name for each in fields(Reading)]
