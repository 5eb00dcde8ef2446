"""Files for Stata, SPSS and SAS, as pyreadstat and pandas read them."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

import tablewright as tw
from tablewright.formats.writers import datasets

READERS = {"dta": pyreadstat.read_dta, "sav": pyreadstat.read_sav, "xpt": pyreadstat.read_xport}
ALL = " ".join(READERS)
COLUMNS = {
    "id": "bigint",
    "fnr": "bigint",
    "sex": "tinyint",
    "county": "text",
    "dose": "decimal(9,2)",
    "crp": "real",
    "dead": "boolean",
    "born": "date",
    "seen": "timestamp",
    "clock": "time",
}
FIRST = [1, 31_129_912_345, 2, "Bærum", Decimal("0.07"), 0.1, True, date(1931, 4, 3)]
FIRST += [datetime(2026, 4, 3, 1, 2, 3), time(14, 30)]
SEXES = {1: "Mann", 2: "Kvinne"}


@pytest.fixture
def local(duckdb_url):
    with tw.open(duckdb_url) as store:
        yield store


def read(path):
    return READERS[path.suffix[1:]](path, output_format="dict")


@pytest.mark.parametrize(
    ("suffix", "formats"),
    [
        ("dta", "%8.0f %11.0f %8.0f %-6s %8.2f %10.0g %8.0f %td %tc %tcHH:MM:SS"),
        ("sav", "F8.0 F11.0 F8.0 A6 F8.2 F8.2 F8.0 DATE11 DATETIME20 TIME8"),
        ("xpt", "8. 11. 8. None 8.2 None 8. DATE9. DATETIME20. TIME8."),
    ],
)
def test_an_ordinary_table_arrives_with_its_types_and_labels(store, tmp_path, suffix, formats):
    table = store.table(
        "t", columns=COLUMNS, key="id", comments={"born": "Født"}, value_labels={"sex": SEXES}
    )
    table.insert([dict.fromkeys(COLUMNS) | {"id": 2}, dict(zip(COLUMNS, FIRST, strict=True))])
    path = tmp_path / f"patients.{suffix}"
    assert table.export(path) == 2
    values, found = read(path)
    assert [column[0] for column in values.values()] == [*FIRST[:4], 0.07, *FIRST[5:]]
    assert [column[1] for column in values.values()] == [2, None, None, "", *[None] * 6]
    assert " ".join(map(str, found.original_variable_types.values())) == formats
    assert found.column_names_to_labels["born"] == "Født"
    if suffix == "xpt":
        assert found.table_name == "PATIENTS"
        assert pd.read_sas(path, encoding="utf-8")["county"].tolist() == ["Bærum", ""]
    else:
        assert found.variable_value_labels == {"sex": SEXES}
    if suffix == "dta":
        frame = pd.read_stata(path)
        assert (frame["id"].dtype, frame["sex"][0]) == ("int32", "Kvinne")
        assert frame["born"][0] == pd.Timestamp("1931-04-03")


def test_display_formats_stay_in_their_program_and_decimals_cross_over(local, tmp_path):
    frame = pd.DataFrame({"bmi": [21.25], "day": [date(2026, 4, 3)], "pay": [5.0]})
    formats = {"bmi": "F5.1", "day": "EDATE10", "pay": "DOLLAR8.2"}
    pyreadstat.write_sav(frame, tmp_path / "in.sav", variable_format=formats)
    table = local.table("t")
    table.insert(tmp_path / "in.sav")
    for suffix, expected in [("sav", [*formats.values()]), ("dta", ["%8.1f", "%td", "%10.0g"])]:
        table.export(tmp_path / f"out.{suffix}")
        assert [*read(tmp_path / f"out.{suffix}")[1].original_variable_types.values()] == expected


@pytest.mark.parametrize(
    ("suffixes", "type_name", "value", "reason"),
    [
        (ALL, "bigint", 2**53 + 1, "2\\^53"),
        (ALL, "decimal(20,2)", Decimal("12345678901234.56"), "15 digits"),
        (ALL, "double", float("nan"), "NaN"),
        (ALL, "text", "", "empty string"),
        (ALL, "text", "a ", "trailing spaces"),
        (ALL, "text", "a\0b", "NUL"),
        (ALL, "date", date(99, 1, 1), "only the days"),
        ("dta xpt", "double", 1e308, "this large"),
        ("sav", "double", -1.7976931348623157e308, "this large"),
        ("xpt", "double", 1e-80, "close to 0"),
        ("sav xpt", "text", "ø" * 16_384, "32,767 bytes"),
        ("dta", "time", time(1, 2, 3, 4), "millisecond"),
        ("sav", "timestamp", datetime(2026, 4, 3, 1, 2, 3, 1), "microseconds"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_value_that_would_change_is_refused(local, tmp_path, suffixes, type_name, value, reason):
    table = local.table("t", columns={"id": "integer", "v": type_name}, key="id")
    table.insert(pa.table({"id": [1, 2], "v": [None, value]}))
    for suffix in suffixes.split():
        with pytest.raises(tw.LimitError, match=f"Row 2, column 'v'.*{reason}"):
            table.export(tmp_path / f"t.{suffix}")


def test_stata_gets_long_text_and_integers_that_are_its_missing_codes(local, tmp_path):
    rows = {"id": [2**31 - 28, 2**31 - 27, 2**31 - 1], "note": ["ø" * 3000, None, "None"]}
    local.table("t", key="id").insert(rows)
    local.table("t").export(tmp_path / "t.dta")
    found = pd.read_stata(tmp_path / "t.dta").to_dict("list")
    assert found == {"id": rows["id"], "note": ["ø" * 3000, "", "None"]}


def test_a_zone_is_dropped_only_for_a_named_clock(local, tmp_path):
    table = local.table("t", key="at")
    table.insert({"at": [datetime(year, 7, 1, tzinfo=UTC) for year in (2026, 2050)]})
    with pytest.raises(tw.SchemaError, match="option tz"):
        table.export(tmp_path / "t.dta")
    table.export(tmp_path / "t.dta", tz="Europe/Oslo")
    assert read(tmp_path / "t.dta")[0]["at"] == [datetime(2026, 7, 1, 2), datetime(2050, 7, 1, 2)]


def test_labels_that_do_not_fit_are_refused_with_a_way_out(local, tmp_path):
    codes = {"sex": SEXES, "county": {"0301": "Oslo"}}
    table = local.table("t", columns={"sex": "integer", "county": "text"}, value_labels=codes)
    table.insert({"sex": [1], "county": ["0301"]})
    path = tmp_path / "t.dta"
    with pytest.raises(tw.LimitError, match=r"decode=\['county'\].*labels=False"):
        table.export(path)
    table.export(path, decode=["county"])
    assert pd.read_stata(path).to_dict("list") == {"sex": ["Mann"], "county": ["Oslo"]}
    table.export(path, labels=False)
    assert pd.read_stata(path).to_dict("list") == {"sex": [1], "county": ["0301"]}


def test_stata_never_gets_two_sets_of_labels_under_one_name(local, tmp_path):
    names = [f"q{number}" for number in range(11, 0, -1)]
    codes = {name: {1: name} for name in names}
    table = local.table("t", columns=dict.fromkeys(names, "integer"), value_labels=codes)
    with pytest.raises(tw.SchemaError, match="'q11' and 'q1'"):
        table.export(tmp_path / "t.dta")
    table.export(tmp_path / "t.dta", columns=names[::-1])
    assert read(tmp_path / "t.dta")[1].variable_value_labels == codes


def test_a_table_past_the_limit_of_memory_is_refused(local, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "MAX_BYTES", 1000)
    local.table("t").insert({"n": list(range(200))})
    with pytest.raises(tw.LimitError, match="built in memory"):
        local.table("t").export(tmp_path / "t.sav")
    assert local.table("t").export(tmp_path / "t.sav", where="n < 100") == 100
