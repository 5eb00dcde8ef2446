"""Stata and SPSS datasets give their values, or a message that names the cause."""

import datetime as dt
import random
import struct
import zlib

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

import tablewright as tw
from tablewright.formats.datasets import cells, spss
from tests.formats.reading import read

WRITERS = {
    "114.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=114),
    "117.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=117),
    "118.dta": lambda frame, path: frame.to_stata(
        path, write_index=False, version=118, byteorder=">"
    ),
    "plain.sav": pyreadstat.write_sav,
    "rows.sav": lambda frame, path: pyreadstat.write_sav(frame, path, row_compress=True),
    "a.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(cells, "PIECE_BYTES", 10_000)
    monkeypatch.setattr(spss, "_CHUNK", 1_001)


@pytest.fixture
def saved(tmp_path):
    def save(name, columns, **options):
        write = pyreadstat.write_dta if name.endswith(".dta") else pyreadstat.write_sav
        write(pd.DataFrame(columns), tmp_path / name, **options)
        return tmp_path / name

    return save


def random_rows(count):
    chance = random.Random(count)
    numbers = [None, -99.0, 151.0, 152.0, 0.1, struct.unpack("d", bytes([253] * 8))[0]]
    texts = [None, " a", "Tromsø", "ý" * 8, "x" + " " * 20 + "y" * 200]
    return [(float(n), chance.choice(numbers), chance.choice(texts)) for n in range(count)]


def written(path, rows):
    WRITERS[path.name](pd.DataFrame(rows, columns=["id", "x", "s"]), path)
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_read_in_pieces_gives_each_row_once(tmp_path, small_pieces, name):
    rows = random_rows(300)
    path = written(tmp_path / name, rows)
    assert read(path) == ({"id": "double", "x": "double", "s": "text"}, rows)
    assert read(path, {"x": "double"}, extra="ignore")[1] == [row[1:2] for row in rows]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_never_loses_rows_silently(tmp_path, name):
    rows = random_rows(20)
    path = written(tmp_path / name, rows)
    whole = path.read_bytes()
    trailer = 48 if name.endswith("zsav") else 0
    for size in range(len(whole) - trailer - 16, 0, -(len(whole) // 40 // 8 * 8 or 8)):
        path.write_bytes(whole[:size])
        with pytest.raises(tw.DataError, match=f"{name} cannot be read"):
            read(path)


def test_a_zsav_of_several_blocks_and_no_count_of_rows(tmp_path, small_pieces):
    rows = random_rows(300)
    plain = written(tmp_path / "rows.sav", rows).read_bytes()
    start = plain.index(struct.pack("<ii", 999, 0)) + 8
    head = b"$FL3" + plain[4:72] + struct.pack("<iii", 2, 0, -1) + plain[84:start]
    blocks = b"".join(zlib.compress(plain[at : at + 999]) for at in range(start, len(plain), 999))
    where = struct.pack("<qqq", start, start + 24 + len(blocks), 24)
    (tmp_path / "b.zsav").write_bytes(head + where + blocks + bytes(24))
    assert read(tmp_path / "b.zsav")[1] == rows


def test_the_bytes_decoded_grow_with_the_file_not_its_square(tmp_path, small_pieces, monkeypatch):
    sizes, real = [], pyreadstat.read_sav

    def measuring(file, **options):
        if not options.get("metadataonly"):
            sizes.append(len(file.getvalue()))
        return real(file, **options)

    monkeypatch.setattr(pyreadstat, "read_sav", measuring)
    assert len(read(written(tmp_path / "rows.sav", random_rows(1000)))[1]) == 1000
    assert max(sizes) < 12_000 and len(sizes) < 30


def test_statas_types_and_long_texts(tmp_path):
    frame = pd.DataFrame(
        {"b": [1, -127], "l": [2**31 - 28, 0], "f": [0.5, None], "s": ["é" * 3000, ""]}
    )
    frame = frame.astype({"b": "int8", "l": "int32", "f": "float32"})
    frame.to_stata(tmp_path / "a.dta", write_index=False, version=118)
    assert read(tmp_path / "a.dta") == (
        {"b": "integer", "l": "integer", "f": "real", "s": "text"},
        [(1, 2**31 - 28, 0.5, "é" * 3000), (-127, 0, None, None)],
    )


def since(epoch, moment, unit):
    return (moment - dt.datetime(*epoch)) / dt.timedelta(**{unit: 1})


MOMENT = dt.datetime(2026, 4, 3, 14, 30, 59, 123_000)
STATA_MOMENT = since((1960, 1, 1), MOMENT, "milliseconds")
SPSS_MOMENT = since((1582, 10, 14), MOMENT, "seconds")
NEW_YEAR_2017 = since((1960, 1, 1), dt.datetime(2017, 1, 1), "milliseconds")
TIMES = {
    "a.dta": [
        ("%td", -1, dt.date(1959, 12, 31)),
        ("%-tdDD/NN/CCYY", 366, dt.date(1961, 1, 1)),
        ("%dD_m_Y", 0.5, dt.datetime(1960, 1, 1, 12)),
        ("%tc", STATA_MOMENT, MOMENT),
        ("%tC", STATA_MOMENT + 27_000, MOMENT),
        ("%tC", NEW_YEAR_2017 + 25_000, dt.datetime(2016, 12, 31, 23, 59, 59)),
        ("%tC", NEW_YEAR_2017 + 26_000, NEW_YEAR_2017 + 26_000),
        ("%tcHH:MM:SS", 61_000, dt.time(0, 1, 1)),
        ("%tcHH:MM", STATA_MOMENT, MOMENT),
        ("%tw", 66 * 52 + 1, dt.date(2026, 1, 8)),
        ("%tm", -1, dt.date(1959, 12, 1)),
        ("%tq", 5, dt.date(1961, 4, 1)),
        ("%th", 3, dt.date(1961, 7, 1)),
        ("%ty", 2026, 2026),
        ("%td", 1e9, 1e9),
    ],
    "a.sav": [
        ("EDATE10", 86_400, dt.date(1582, 10, 15)),
        ("MOYR8", SPSS_MOMENT // 86_400 * 86_400, MOMENT.date()),
        ("ADATE10", SPSS_MOMENT, MOMENT),
        ("DATETIME23.2", SPSS_MOMENT, MOMENT),
        ("TIME8", 61.5, dt.time(0, 1, 1, 500_000)),
        ("TIME8", 90_000, pa.MonthDayNano([0, 1, 3600 * 10**9])),
        ("DTIME12", -60, pa.MonthDayNano([0, 0, -60 * 10**9])),
        ("WKDAY9", 2, 2),
    ],
}


@pytest.mark.parametrize("name", TIMES)
def test_dates_and_times(saved, name):
    formats, numbers, expected = zip(*TIMES[name], strict=True)
    columns = {f"c{n}": [float(number), None] for n, number in enumerate(numbers)}
    path = saved(name, columns, variable_format=dict(zip(columns, formats, strict=True)))
    assert read(path)[1] == [expected, (None,) * len(expected)]


def test_a_time_of_day_fits_a_declared_interval(saved):
    path = saved("a.sav", {"a": [60.0]}, variable_format={"a": "TIME8"})
    assert read(path, {"a": "interval"})[1] == [(pa.MonthDayNano([0, 0, 60 * 10**9]),)]


@pytest.fixture(params=["a.dta", "a.sav"])
def survey(request, saved, small_pieces):
    """A file whose last two ages are missing for a reason, and the codes of those reasons."""
    ages = [40.0] * 2000 + [None]
    if request.param == "a.dta":
        codes = {"missing_user_values": {"age": ["a", "z"]}}
        return saved("a.dta", {"age": [*ages, "a", "z"]}, **codes), [".a", ".z"]
    codes = {"missing_ranges": {"age": [99, {"lo": float("-inf"), "hi": -1}]}}
    return saved("a.sav", {"age": [*ages, 99, -2.5]}, **codes), ["99", "-2.5"]


def test_special_missing_values_are_null_with_their_codes_beside_them(survey):
    path, codes = survey
    expected = [(40, None), (None, None), (None, codes[0]), (None, codes[1])]
    columns = {"age": "double", "age_missing": "text"}
    for declared in (None, columns):
        found, rows = read(path, declared)
        assert (found, rows[-4:]) == (columns, expected)


def test_a_table_without_room_for_the_codes_needs_the_option(survey):
    path, _ = survey
    for extra in ("error", "ignore"):
        with pytest.raises(tw.DataError, match=r"row 2002, column 'age'.*'age_missing'.*special_m"):
            read(path, {"age": "double"}, extra=extra)
    merged = tw.file(path, special_missing="null")
    assert read(merged, {"age": "integer"})[1][-4:] == [(40,), (None,), (None,), (None,)]
    if path.suffix == ".sav":
        assert read(tw.file(path, special_missing="value"))[1][-2:] == [(99,), (-2.5,)]
    else:
        with pytest.raises(tw.DefinitionError, match="is for SPSS"):
            read(tw.file(path, special_missing="value"))


def test_the_column_of_codes_fits_a_later_file_without_any(saved):
    columns = {"age": "double", "age_missing": "text"}
    assert read(saved("a.dta", {"age": [1.0]}), columns)[1] == [(1, None)]
    assert read(saved("a.dta", {"age": [1.0], "age_missing": ["x"]}), columns)[1] == [(1, "x")]
    clash = saved("a.sav", {"age": [9.0], "age_missing": ["x"]}, missing_ranges={"age": [9]})
    with pytest.raises(tw.DataError, match="rename the file's own column 'age_missing'"):
        read(clash)


def test_spss_text_can_be_declared_missing(saved):
    path = saved("a.sav", {"s": ["a", "NK", ""]}, missing_ranges={"s": ["NK"]})
    assert read(path)[1] == [("a", None), (None, "NK"), (None, None)]


def test_an_old_stata_file_does_not_state_its_encoding(tmp_path):
    path = written(tmp_path / "114.dta", [(1.0, 1.0, "aXXb")])
    path.write_bytes(path.read_bytes().replace(b"aXXb", "aøb".encode()))
    with pytest.raises(tw.DataError, match='encoding="utf-8"'):
        read(path)
    assert read(tw.file(path, encoding="utf-8"))[1] == [(1, 1, "aøb")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.dta", b"id,name\n1,a\n", "does not start as a dta"),
        ("a.sav", b"id,name\n1,a\n", "does not start as a sav"),
        ("a.sav", b"\x1c" + bytes(7) + b"ENCRYPTEDSAV" + bytes(99), "password"),
    ],
)
def test_another_kind_of_file_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tw.DataError, match=cause):
        read(tmp_path / name)


def test_labels_of_a_column_that_does_not_exist_do_not_crash_the_process(saved):
    path = saved("a.sav", {"a": [1.0]}, variable_value_labels={"a": {1: "x" * 8}}, note="Note")
    assert read(path)[1] == [(1,)]
    applied = struct.pack("<iii", 4, 1, 1)
    path.write_bytes(path.read_bytes().replace(applied, struct.pack("<iii", 4, 1, 9)))
    with pytest.raises(tw.DataError, match="damaged"):
        read(path)


def test_labels_and_formats_reach_the_table(store, saved):
    stata = saved(
        "a.dta",
        {"sex": [1, "a"], "month": [1.0, 2.0]},
        column_labels={"sex": "Sex at birth"},
        variable_value_labels={"sex": {1: "Female", "a": "Refused"}},
        missing_user_values={"sex": ["a"]},
        variable_format={"month": "%tm"},
    )
    sav = saved(
        "a.sav",
        {"sex": [1.0, 9.0]},
        column_labels={"sex": "Sex at birth"},
        variable_value_labels={"sex": {1: "Female", 9: "Refused"}},
        missing_ranges={"sex": [9]},
    )
    for name, path in [("stata", stata), ("spss", sav)]:
        store.table(name).replace(path)
        labels = store.table(name).labels
        assert (labels["sex"].label, labels["sex"].values[1]) == ("Sex at birth", "Female")
        for again in (path.with_name(f"{name}.dta"), path.with_name(f"{name}.sav")):
            store.table(name).export(again)
            assert [row[-1] for row in read(again)[1]].count(None) == 1
    assert store.table("stata").labels["sex"].special == {".a": "Refused"}
    assert (labels["sex"].values[9], labels["sex"].format_in("spss")) == ("Refused", "F8.2")
    assert store.table("stata").labels["month"].format_in("stata") == "%tdCCYY!mnn"
