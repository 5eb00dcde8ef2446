"""SAS datasets give their values, or a message that names the cause."""

import csv
import datetime as dt
import random

import pyreadstat
import pytest

import tablewright as tw
from tablewright.errors import DataError
from tablewright.formats.datasets import cells
from tablewright.formats.datasets.reader import Dataset
from tests.formats.reading import read
from tests.masters.sas_files import write_sas7bdat, write_xpt

COLUMNS = [("id", None, None), ("name", 12, None), ("seen", None, "DATE"), ("score", None, None)]
EPOCH = dt.date(1960, 1, 1)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(cells, "PIECE_BYTES", 2_000)


def rows_of(path, encoding=None):
    return read(tw.file(path, encoding=encoding, special_missing="null"))[1]


def special_missing(path):
    pieces = Dataset(tw.file(path)).read()
    return [tuple(row.values()) for _, found in pieces for row in found.to_pylist()]


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"deleted": {0, 25, 26, 27, 499, *range(100, 200)}},
        {"compress": True},
        {"compress": True, "deleted": {0, 1, 300, 499}, "moved": [5, 250, 498]},
    ],
    ids=["plain", "deleted", "compressed", "compressed-deleted-moved"],
)
def test_a_file_read_in_pieces_gives_each_live_row_once(tmp_path, small_pieces, layout):
    stored = [
        (n, f"né {n}" if n % 7 else None, n, "B" if n % 50 == 3 else n / 3) for n in range(500)
    ]
    path = write_sas7bdat(tmp_path / "a.sas7bdat", COLUMNS, stored, **layout)
    live = [row for row in stored if row[0] not in layout.get("deleted", ())]

    whole = pyreadstat.read_sas7bdat(path, output_format="dict")[0]
    assert whole["id"] == [row[0] for row in live]
    assert len(list(Dataset(tw.file(path)).read())) > 5
    assert rows_of(path) == [
        (n, name, EPOCH + dt.timedelta(seen), None if score == "B" else score)
        for n, name, seen, score in live
    ]
    assert special_missing(path) == [
        (at, "score", ".B") for at, row in enumerate(live) if row[3] == "B"
    ]


def test_the_bytes_decoded_grow_with_the_file_not_its_square(tmp_path, small_pieces, monkeypatch):
    decoded, real = [], pyreadstat.read_sas7bdat

    def counting(piece, **options):
        decoded.append(len(piece.getvalue()))
        return real(piece, **options)

    monkeypatch.setattr(pyreadstat, "read_sas7bdat", counting)
    totals = []
    for count in (500, 5_000):
        path = write_sas7bdat(tmp_path / "a.sas7bdat", COLUMNS, [(1, "a", 1, 1)] * count)
        assert len(rows_of(path)) == count
        totals.append(sum(decoded))
        decoded.clear()
    assert totals[1] <= 11 * totals[0]


def test_xpt_numbers_text_and_times_are_exact(tmp_path, small_pieces):
    numbers = random.Random(1)
    values = [0.0, -1.5, 2.0**53, 1e-60, None] + [numbers.uniform(-1e9, 1e9) for _ in range(295)]
    columns = {
        "x": values,
        "text": [" lead", "", "Zoë"] * 100,
        "day": [-137_696.0, 0.0, None] * 100,
        "moment": [-11_896_934_399.75, 1.000001, None] * 100,
        "clock": [86_399.0, 0.5, None] * 100,
    }
    formats = {"day": "YYMMDD10.", "moment": "E8601DT26.6", "clock": "TIME8."}
    rows = rows_of(write_xpt(tmp_path / "a.xpt", columns, formats=formats))
    assert [row[0] for row in rows] == values
    assert [row[1:] for row in rows[-3:]] == [
        (
            " lead",
            dt.date(1583, 1, 1),
            dt.datetime(1583, 1, 1, 0, 0, 0, 250_000),
            dt.time(23, 59, 59),
        ),
        (None, EPOCH, dt.datetime(1960, 1, 1, 0, 0, 1, 1), dt.time(0, 0, 0, 500_000)),
        ("Zoë", None, None, None),
    ]


def test_xpt_keeps_special_missing_values(tmp_path):
    path = write_xpt(tmp_path / "a.xpt", {"x": [None, None, 1.0, None]})
    missing = b"." + bytes(7)
    path.write_bytes(path.read_bytes().replace(missing * 2, b"Z" + bytes(7) + b"_" + bytes(7)))
    assert rows_of(path) == [(None,), (None,), (1.0,), (None,)]
    assert special_missing(path) == [(0, "x", ".Z"), (1, "x", "._")]


def test_a_late_value_that_its_format_cannot_hold_is_not_altered(tmp_path, small_pieces):
    columns = {"stay": [60.0] * 400 + [129_600.0], "midpoint": [1.0] * 400 + [1.5]}
    path = write_xpt(tmp_path / "a.xpt", columns, formats={"stay": "TIME8.", "midpoint": "DATE9."})
    assert rows_of(path)[-1] == (129_600.0, dt.datetime(1960, 1, 2, 12))


def test_files_without_rows_keep_their_columns(tmp_path):
    path = write_sas7bdat(tmp_path / "a.sas7bdat", COLUMNS, [])
    assert read(path) == ({"id": "double", "name": "text", "seen": "date", "score": "double"}, [])


def test_bad_files_name_their_cause(tmp_path):
    sas = write_sas7bdat(tmp_path / "a.sas7bdat", COLUMNS, [(1, "é", 1, 1)] * 99).read_bytes()
    xpt = write_xpt(tmp_path / "a.xpt", {"text": ["é" * 100] * 9}).read_bytes()
    for name, content, cause in [
        ("b.sas7bdat", b"id,name", "does not start as"),
        ("b.sas7bdat", sas[:-1], "shorter than its header"),
        ("b.sas7bdat", sas.replace("é".encode(), b"\xe9 "), "encoding"),
        ("b.sas7bdat", sas[:70] + b"\x1d" + sas[71:], 'looks like UTF-8. Pass encoding="utf-8"'),
        ("b.xpt", b"id,name", "does not start as"),
        ("b.xpt", xpt[:-160], "middle of a row"),
        ("b.xpt", xpt + xpt[240:], "several datasets"),
        ("b.xpt", xpt.replace("é".encode(), b"\xe9\xe9"), "encoding"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DataError, match=cause):
            rows_of(tmp_path / name)
    assert rows_of(tmp_path / "b.xpt", "cp1252")[0] == ("é" * 200,)


@pytest.mark.parametrize("compress", [False, True])
def test_a_damaged_file_gives_rows_or_a_clear_error(tmp_path, compress):
    path = write_sas7bdat(
        tmp_path / "a.sas7bdat", COLUMNS, [(1, "a", 1, 1)] * 40, compress=compress
    )
    intact, chance, refused = path.read_bytes(), random.Random(2), 0
    for _ in range(300):
        damaged = bytearray(intact)
        for _ in range(8):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        path.write_bytes(damaged)
        try:
            rows_of(path)
        except tw.Error:
            refused += 1
    assert 0 < refused < 300


def as_expected(text, found):
    if text.strip() in ("", "NaN", "NA"):
        return None
    if isinstance(found, float):
        return pytest.approx(float(text), abs=1e-8)
    if isinstance(found, dt.date) and text.isdigit():
        return EPOCH + dt.timedelta(int(text))
    if isinstance(found, dt.date | dt.time):
        return type(found).fromisoformat(text if text[1] != ":" else "0" + text)
    return text


@pytest.mark.parametrize(
    ("dataset", "expected", "encoding"),
    [
        ("sample.sas7bdat", "sample.csv", None),
        ("sample.xpt", "sample.csv", None),
        ("dates.sas7bdat", "dates.csv", None),
        ("missing_test.sas7bdat", "missing_unformatted.csv", None),
        ("test2.sas7bdat", "test1.csv", None),
        ("test12.sas7bdat", "test1.csv", None),
        ("test14.sas7bdat", "test1.csv", None),
        ("test16.sas7bdat", "test2.csv", "utf-8"),
        ("comp_deleted.sas7bdat", "comp_deleted.csv", None),
        ("all_rand_normal_with_deleted.sas7bdat", "all_rand_normal_with_deleted.csv", None),
    ],
)
def test_files_written_by_sas_give_their_values(shared, dataset, expected, encoding):
    rows = rows_of(shared / "sas" / dataset, encoding)
    _, *lines = csv.reader((shared / "sas" / expected).read_text("utf-8-sig").splitlines())
    for row, line in zip(rows, lines, strict=True):
        assert list(row) == [as_expected(*pair) for pair in zip(line, row, strict=True)]


def test_odd_files_written_by_sas(shared):
    folder = shared / "sas"
    assert rows_of(folder / "cp950.sas7bdat") == [("\u6211\u611b\u4f60",)]
    moment = dt.datetime(2015, 2, 2, 14, 42, 12)
    assert rows_of(folder / "datetime.sas7bdat")[0] == (moment, *[moment.date()] * 3, moment.time())
    codes = [code for _, _, code in special_missing(folder / "missing_test.sas7bdat")]
    assert codes == [".A", ".B", ".C", ".X", ".Y", ".Z", "._"]
    labels = Dataset(tw.file(folder / "hadley.sas7bdat")).value_labels(folder / "formats.sas7bcat")
    assert labels == {"workshop": {1: "R", 2: "SAS"}, "gender": {"f": "Female", "m": "Male"}}
    with pytest.raises(DataError, match="no columns"):
        read(folder / "zero_variables.sas7bdat")
    with pytest.raises(DataError, match="header gives the encoding ISO-8859-1"):
        rows_of(folder / "test16.sas7bdat")


def test_a_catalog_beside_the_dataset_or_named_gives_value_labels(shared, store, tmp_path, caplog):
    def codes(name, file):
        store.table(name).replace(file)
        return store.table(name).labels["gender"].values

    dataset, catalog = shared / "sas" / "hadley.sas7bdat", shared / "sas" / "formats.sas7bcat"
    copy = tmp_path / "a.sas7bdat"
    copy.write_bytes(dataset.read_bytes())
    expected = {"f": "Female", "m": "Male"}
    assert codes("beside", dataset) == codes("named", tw.file(copy, catalog=catalog)) == expected
    (tmp_path / "a.sas7bcat").write_text("damaged")
    assert codes("without", copy) == {}
    assert "a.sas7bcat cannot be read" in caplog.text
    with pytest.raises(tw.DataError, match=r"a\.sas7bcat cannot be read"):
        read(tw.file(copy, catalog=tmp_path / "a.sas7bcat"))


def test_special_missing_values_keep_their_codes_in_a_load(tmp_path):
    path = write_sas7bdat(tmp_path / "a.sas7bdat", COLUMNS[:1], [(1,), (None,), ("B",)])
    assert read(path)[1] == [(1, None), (None, None), (None, ".B")]
