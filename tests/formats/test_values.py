"""Numbers and dates in files: each cell gets its one sensible value, or a message."""

import os
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings, strategies as st

import tablewright as tw
from tablewright.formats import csv_parser
from tests.formats.reading import read, values

EXAMPLES = int(os.environ.get("TABLEWRIGHT_VALUES_EXAMPLES", "25"))


@pytest.fixture
def saved(tmp_path):
    def save(text, name="rows.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return tw.file(tmp_path / name, **options)

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(*rows):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([("a", "b"), *rows]):
                sheet.write_row(number, 0, row)
        return tmp_path / "a.xlsx"

    return save


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(csv_parser, "CHUNK", 40)


def column(*cells):
    return "a,b\n" + "".join(f'"{cell}",x\n' for cell in cells)


def first(file, type_name=None):
    """The type and the values of the column `a`."""
    types, rows = read(file, type_name and {"a": type_name}, extra="add")
    return types["a"], [row[0] for row in rows]


def test_lists_in_a_text_column_say_nothing_about_decimals(saved):
    text = 'a,b\n"12,500","1,2"\n987,"3,4"\n'
    with pytest.raises(tw.DataError, match=r"(?s)line 2.*option decimal"):
        read(saved(text))
    assert read(saved(text), {"a": "integer"}, extra="add")[1] == [(12_500, "1,2"), (987, "3,4")]
    assert read(saved('a,b\n1.125,"1,2"\n'))[1] == [(1.125, "1,2")]


def test_numbers_typed_into_a_workbook_as_text_cast_doubt_on_each_other(workbook):
    assert read(workbook((1.125, "1,2"), (2.375, "3,4")))[1] == [(1.125, "1,2"), (2.375, "3,4")]
    for rate in ("0,25", "1.234,5"):
        with pytest.raises(tw.DataError, match="option decimal"):
            read(workbook(("1.234", "17,5"), ("12", rate)))
    assert read(workbook(("1", "17,5"), ("2", "1.234,5")))[1] == [(1, 17.5), (2, 1234.5)]


@pytest.mark.parametrize("text", ["a\tb\n3.401\tx\n987\ty\n", "a,b\n3.400,x\n987,y\n"])
def test_a_point_among_whole_numbers_may_mark_thousands(saved, text):
    with pytest.raises(tw.DataError, match="option decimal"):
        read(saved(text))
    assert read(saved(text, decimal=","))[1][0][0] in (3400, 3401)
    assert read(saved(text.replace("987", "9.87")))[1][0][0] in (3.4, 3.401)
    assert read(saved(text), {"a": "double", "b": "text"})[1][0][0] in (3.4, 3.401)


def test_a_true_number_has_no_last_zero(workbook):
    with pytest.raises(tw.DataError, match="option decimal"):
        read(workbook(("3.400", "x"), (987, "y")))
    assert [row[0] for row in read(workbook((3.401, 1), (987, 2), ("NA", 3)))[1]] == [
        3.401,
        987,
        None,
    ]


def test_codes_with_points_say_nothing_about_decimals(saved):
    with pytest.raises(tw.DataError, match="option decimal"):
        read(saved("a;b\n1.234;250.0\n7;250.00\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n"1,234",x\n"12,500",y\n987,z\n', [1234, 12_500, 987]),
        ('a,b\n"25,000",x\n', [25_000]),
        ("a;b\n1.234;x\n25.000;y\n", [1234, 25_000]),
        ("a\tb\n1,234\tx\n", [1234]),
        ("a;b\n1.234.567;x\n5.;y\n", [1_234_567, 5]),
        ("a,b\n12.0,x\n100.00,y\n0.0,z\n10,w\n", [12, 100, 0, 10]),
    ],
)
def test_a_whole_number_has_one_reading(store, saved, text, expected):
    table = store.table("t", columns={"a": "integer"}, extra="ignore")
    table.replace(saved(text))
    assert sorted(table.read()["a"].to_pylist()) == sorted(expected)


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n25.000;1\n",
        "a\tb\n25,000\t1\n",
        "a,b\n1.234,1\n",
        "a;b\n1,234;1\n",
        "a;b\n1.234;1.5\n",
    ],
)
def test_a_fraction_is_not_taken_for_thousands(saved, text):
    with pytest.raises(tw.DataError, match="line 2, column 'a'"):
        read(saved(text), {"a": "integer", "b": "double"})


@pytest.mark.parametrize(
    "cells", [("250.00", "250.0", "345.10"), ("2026.1", "2026.10"), ("250", "7.5", "250.0")]
)
@pytest.mark.parametrize("between", [0, 60])
def test_cells_that_would_become_equal_stay_text(saved, small_pieces, cells, between):
    cells = [cells[0], *(f"{n}.5" for n in range(between)), *cells[1:]]
    assert first(saved(column(*cells))) == ("text", cells)


def test_cells_of_two_files_that_would_become_equal_stay_text(saved):
    files = [saved(column("2026.1"), "1.csv"), saved(column("2026.10"), "2.csv")]
    assert first(files) == ("text", ["2026.1", "2026.10"])


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (("1.50", "2.5", "3", "1.50"), "double", [1.5, 2.5, 3, 1.5]),
        (("-1e1", "2"), "double", [-10, 2]),
        (("-1E1", "2E3"), "double", [-10, 2000]),
        (("1e3", "12e-2"), "double", [1000, 0.12]),
        (("2026-W05", "2020-W53-7"), "date", [date(2026, 1, 26), date(2021, 1, 3)]),
        (("P1DT1H",), "interval", [(0, 1, 3600 * 10**9)]),
        (("08:30:00", "25:00:00"), "text", ["08:30:00", "25:00:00"]),
        (("08:30:00", "23:59:59.5"), "time", [time(8, 30), time(23, 59, 59, 500_000)]),
    ],
)
def test_inferred_values(saved, cells, kind, expected):
    assert first(saved(column(*cells))) == (kind, expected)


@pytest.mark.parametrize("declared", ["date", None])
@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("24/03/55", {"date_format": "%d/%m/%y", "century": 1930}, date(1955, 3, 24)),
        ("24/03/29", {"date_format": "%d/%m/%y", "century": 1930}, date(2029, 3, 24)),
        ("24/03/30", {"date_format": "%d/%m/%y", "century": 1930}, date(1930, 3, 24)),
        ("01121980", {"date_format": "%d%m%Y"}, date(1980, 12, 1)),
        ("2026-03", {"date_format": "%G-%V"}, date(2026, 1, 12)),
        ("2026-03-0", {"date_format": "%Y-%U-%w"}, date(2026, 1, 18)),
        ("2024/366", {"date_format": "%Y/%j"}, date(2024, 12, 31)),
        ("2026-03", {"date_format": "%Y-%m"}, date(2026, 3, 1)),
        ("Fri 3 April 2026", {"date_format": "%a %d %B %Y"}, date(2026, 4, 3)),
        ("2026年4月3日", {"date_format": "%Y年%m月%d日"}, date(2026, 4, 3)),
        ("2026-03-04T00", {"date_format": "%Y-%d-%mT00"}, date(2026, 4, 3)),
        ("2026-04-03", {"date_format": "%d/%m/%Y"}, date(2026, 4, 3)),
    ],
)
def test_a_date_format_gives_the_day_meant(saved, declared, cell, options, expected):
    assert first(saved(column(cell), **options), declared) == ("date", [expected])


@pytest.mark.parametrize("declared", ["date", None])
@pytest.mark.parametrize(
    ("cells", "date_format", "message"),
    [
        (["24/03/55"], "%d/%m/%y", "option century"),
        (["24031980", "1121980"], "%d%m%Y", r"(?s)line 3.*leading zero"),
        (["2026-03"], "%Y-%W", "%G"),
        (["2026-03"], "%Y-%V", "%G"),
        (["03/04/2026"], "%d/%M/%Y", "a month %m"),
        (["3/4/2026 03:00 PM"], "%d/%m/%Y %H:%M %p", "%I"),
        (["3/4/2026 12:00"], "%d/%m/%Y %I:%M", "%p"),
        (["3/4/2026 CET"], "%d/%m/%Y %Z", "%z"),
        (["2025-53"], {"a": "%G-%V"}, "not a week"),
        (["2025/366"], {"a": "%Y/%j"}, "of that year"),
        (["2026-03-04T01"], {"a": "%Y-%d-%mT00"}, "does not match"),
        (["2025-W53"], None, "not a week"),
    ],
)
def test_a_date_is_never_guessed(saved, declared, cells, date_format, message):
    with pytest.raises(tw.DataError, match=message):
        first(saved(column(*cells), date_format=date_format), declared)


def test_each_column_can_have_a_date_format(store, saved):
    text = "id,Seen,left\n10010101,20260324,03/24/2026\n"
    formats = {"seen": "%Y%m%d", "left": "%m/%d/%Y"}
    table = store.table("t")
    with pytest.raises(tw.DataError, match=r"'id', 'Seen'.*--date-format 'Seen=%Y%m%d'"):
        table.replace(saved(text, date_format="%Y%m%d"))
    with pytest.raises(tw.DataError, match=r"'left'.*Each column can have a format"):
        table.replace(saved(text.replace("10010101", "1"), date_format="%Y%m%d"))
    table.replace(saved(text, date_format=formats))
    day = date(2026, 3, 24)
    assert table.read().to_pylist() == [{"id": 10010101, "Seen": day, "left": day}]
    assert not table.replace(saved(text, date_format=formats))
    with pytest.raises(tw.DataError, match=r"'sen', which is not in the file.*Seen"):
        table.replace(saved(text, date_format={"sen": "%Y%m%d"}))
    with pytest.raises(tw.DataError, match="'id', which is bigint"):
        table.replace(saved(text, date_format=formats | {"id": "%Y%m%d"}))


def test_a_column_with_a_format_of_its_own_is_a_date_even_if_empty(saved):
    file = saved("id,a,b\n1,,\n", date_format={"a": "%d%m%Y", "b": "%d%m%Y %H"})
    assert read(file)[0] == {"id": "bigint", "a": "date", "b": "timestamp"}


@pytest.mark.parametrize("declared", ["date", None])
@pytest.mark.parametrize("date_format", ["%Y%m%d", {"a": "%Y%m%d"}])
def test_a_date_format_applies_to_a_workbooks_true_numbers(workbook, declared, date_format):
    file = tw.file(workbook((20260324, "x")), date_format=date_format)
    assert first(file, declared) == ("date", [date(2026, 3, 24)])


def test_a_format_meant_for_a_declared_column_makes_no_date_of_an_id(saved):
    with pytest.raises(tw.DataError, match="some may hold numbers"):
        first(saved("id,a\n10010101,20260324\n", date_format="%Y%m%d"), "date")
    assert read(saved("id,a\n7,20260324\n", date_format="%Y%m%d"))[1] == [(7, date(2026, 3, 24))]


def test_nulls_are_matched_by_value_among_numbers_and_as_written_in_text(saved):
    text = "a;b;c\n-99,0;-99.0;1\n-99;x;-99\n-99,00;-99;2\n1,5;y;3\n"
    expected = [(None, "-99.0", 1), (None, "x", None), (None, None, 2), (1.5, "y", 3)]
    assert read(saved(text, nulls=-99))[1] == expected
    assert first(saved("a;b\n99.000;1,5\n", nulls=99), "integer")[1] == [99_000]


@pytest.mark.parametrize("declared", [True, False])
def test_nulls_and_tz_apply_to_a_typed_file(store, tmp_path, declared):
    rows = {
        "n": [-99, 5],
        "x": [-99.0, 0.5],
        "code": pa.array(["-99", "a"]).dictionary_encode(),
        "day": [date(9999, 12, 31), date(2026, 1, 1)],
        "at": [None, datetime(2026, 7, 1, 12)],
    }
    pq.write_table(pa.table(rows), tmp_path / "a.parquet")
    columns = {"n": "integer", "x": "double", "code": "text", "day": "date", "at": "timestamptz"}
    table = store.table("t", columns=columns if declared else None)
    table.replace(tw.file(tmp_path / "a.parquet", nulls=[-99, "9999-12-31"], tz="Europe/Oslo"))
    found = [tuple(row.values()) for row in store.sql("from t order by n nulls last").to_pylist()]
    noon = datetime(2026, 7, 1, 10, tzinfo=UTC)
    assert found == [(5, 0.5, "a", date(2026, 1, 1), noon), (None,) * 5]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("1", "1.5"),
        ("1", "007"),
        ("1", "word"),
        ("12.0", "9007199254740993"),
        ("46000", "2026-01-01"),
        ("2026-01-01", "46000"),
        ("2026-01-01", "2026-01-01 10:00"),
        ("2026-01-01 10:00", "2026-01-01 10:00Z"),
        ("true", "2"),
    ],
)
def test_a_second_load_is_refused_rather_than_bent_to_an_inferred_type(saved, before, after):
    types, _ = read(saved(column(before)))
    with pytest.raises(tw.DataError, match="line 2, column 'a'"):
        read(saved(column(after)), types)


def test_a_second_load_into_inferred_text_keeps_each_cell(saved):
    types, _ = read(saved(column("1", "word")))
    cells = ["12.0", "1,5", "03/04/2026", "-1e1"]
    assert [row[0] for row in read(saved(column(*cells)), types)[1]] == cells


@pytest.mark.parametrize(
    ("kind", "early", "filler", "late", "line"),
    [
        ("double", "1,5", "1", "1.5", 2),
        ("double", "1.5", "1", "1,5", 43),
        ("date", "13.01.2026", "01.02.2026", "01.13.2026", 2),
    ],
)
@pytest.mark.parametrize("delimiter", ";\t")
def test_a_late_cell_in_another_notation_is_refused(
    saved, small_pieces, delimiter, kind, early, filler, late, line
):
    text = "".join(f"{cell}{delimiter}x\n" for cell in ["a", early, *[filler] * 40, late])
    with pytest.raises(tw.DataError, match=f"line {line}, column 'a'"):
        read(saved(text), {"a": kind}, extra="ignore")


def test_the_first_fault_is_reported_though_later_pieces_are_read_ahead(saved, small_pieces):
    text = "a,b\n" + "1,x\n" * 160 + "1,x,y\n" + "1,x\n" * 15 + '1,"open\n'
    with pytest.raises(tw.DataError, match="line 162: 3 cells"):
        read(saved(text), {"a": "integer", "b": "text"})


def test_a_late_cell_settles_the_earlier_ones(saved, small_pieces):
    text = "a;b\n" + "01.02.2026;1.234\n" * 40 + "01.13.2026;1,5\n"
    rows = read(saved(text), {"a": "date", "b": "double"})[1]
    assert rows == [(date(2026, 1, 2), 1234)] * 40 + [(date(2026, 1, 13), 1.5)]


SPELLINGS = [
    "{0:%d.%m.%Y %H:%M:%S}",
    "{0.day}/{0.month}/{0.year} {0.hour}:{0:%M:%S}",
    "{0:%b} {0.day}, {0.year} {0:%I:%M:%S %p}",
    "{0:%Y/%m/%d %H:%M:%S},000",
    "{0:%G-W%V-%uT%H:%M:%S}",
]
MOMENTS = st.datetimes(datetime(1890, 1, 1), datetime(2100, 1, 1)).map(
    lambda moment: moment.replace(microsecond=0)
)


@settings(max_examples=EXAMPLES)
@given(st.lists(st.none() | st.tuples(MOMENTS, st.sampled_from(SPELLINGS)), max_size=12))
def test_mixed_spellings_read_back_in_their_order(tmp_path_factory, cells):
    cells = [*cells, (datetime(2026, 1, 13), SPELLINGS[0])]
    path = tmp_path_factory.getbasetemp() / "moments.csv"
    path.write_text(column(*(cell[1].format(cell[0]) if cell else "NA" for cell in cells)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_parser, "CHUNK", 120)
        rows = read(tw.file(path, header=1, first_row=2), {"a": "timestamp"}, extra="ignore")[1]
    assert rows == [(cell and cell[0],) for cell in cells]


@pytest.mark.parametrize("zone", ["Europe/Oslo", "America/Sao_Paulo", "Australia/Lord_Howe"])
@pytest.mark.parametrize("year", [1968, 2018, 2050])
def test_local_times_get_the_offset_that_zoneinfo_gives(saved, zone, year):
    times = [datetime(year, 1, 1) + timedelta(minutes=311 * n) for n in range(1700)]
    zoned = [each.replace(tzinfo=ZoneInfo(zone)) for each in times]
    zoned = [each for each in zoned if each.utcoffset() == each.replace(fold=1).utcoffset()]
    file = saved("a\n" + "".join(f"{each:%Y-%m-%d %H:%M}\n" for each in zoned), tz=zone)
    assert values(file, "timestamptz") == [each.astimezone(UTC) for each in zoned]


@settings(max_examples=EXAMPLES)
@given(st.lists(st.integers(-(10**12), 10**12), max_size=8), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_numbers_read_back(tmp_path_factory, cents, marks):
    cents = [*cents, 123_456]
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_text("a;b\n" + "".join(f"{cell};x\n" for cell in cells))
    assert first(path, "double")[1] == [n / 100 for n in cents]
    assert [n * 100 for n in first(path, "decimal(15,2)")[1]] == cents
