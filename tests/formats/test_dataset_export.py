"""Files for Stata, SPSS and SAS, as pyreadstat and pandas read them."""

from datetime import UTC, date, datetime, time, timedelta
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
    for suffix, expected in [("sav", [*formats.values()]), ("dta", ["%8.1f", "%td", "%8.0f"])]:
        table.export(tmp_path / f"out.{suffix}")
        assert [*read(tmp_path / f"out.{suffix}")[1].original_variable_types.values()] == expected


@pytest.mark.parametrize(
    ("suffixes", "type_name", "value", "reason"),
    [
        (ALL, "bigint", 2**53 + 1, "2\\^53"),
        (ALL, "decimal(20,2)", Decimal("12345678901234.56"), "15 digits"),
        (ALL, "double", float("nan"), "NaN"),
        (ALL, "double", float("-inf"), "this large"),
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


def test_codes_that_the_format_cannot_label_are_written_with_a_warning(local, tmp_path, caplog):
    codes = {"sex": SEXES, "county": {"0301": "Oslo"}}
    table = local.table("t", columns={"sex": "integer", "county": "text"}, value_labels=codes)
    table.insert({"sex": [1], "county": ["0301"]})
    path = tmp_path / "t.dta"
    table.export(path)
    assert pd.read_stata(path).to_dict("list") == {"sex": ["Mann"], "county": ["0301"]}
    table.export(path, decode=["county"])
    assert pd.read_stata(path).to_dict("list") == {"sex": ["Mann"], "county": ["Oslo"]}
    table.export(path, labels=False)
    assert pd.read_stata(path).to_dict("list") == {"sex": [1], "county": ["0301"]}
    table.export(tmp_path / "t.xpt")
    assert [message.partition(" without")[0] for message in caplog.messages] == [
        "t.dta has the codes of 'county'",
        "t.xpt has the codes of 'sex', 'county'",
    ]


@pytest.mark.parametrize("suffix", READERS)
def test_all_problems_are_told_at_once_and_approximate_settles_them(local, tmp_path, suffix):
    table = local.table("t", key="id")
    late = datetime(1959, 12, 31, 23, 59, 59, 999_999)
    rows = {"id": [1, 2], "a": ["", "x  "], "b": [float("nan"), 1.5], "at": [late, None]}
    table.insert(pa.table(rows))
    path = tmp_path / f"t.{suffix}"
    with pytest.raises(tw.LimitError, match=r"'a'.*option approximate.\n.*'b'.*option approximate"):
        table.export(path)
    table.export(path, approximate=True)
    values = read(path)[0]
    assert (values["a"], values["b"]) == (["", "x"], [None, 1.5])
    assert timedelta(0) <= late - values["at"][0] < timedelta(milliseconds=1)


def test_doubles_that_are_all_whole_show_no_decimals(local, tmp_path):
    local.table("t").insert({"fnr": [31_129_912_345.0], "sex": [1.0], "bmi": [21.5]})
    local.table("t").export(tmp_path / "t.sav")
    formats = read(tmp_path / "t.sav")[1].original_variable_types
    assert formats == {"fnr": "F11.0", "sex": "F8.0", "bmi": "F8.2"}


def test_special_missing_values_go_back_to_stata(store, tmp_path, caplog):
    codes = {"n": {1: "One", "a": "Refused", "b": "Not asked"}}
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "n": [1, "a", None, "z"]})
    letters = {"n": ["a", "b", "z"]}
    path = tmp_path / "t.dta"
    pyreadstat.write_dta(frame, path, missing_user_values=letters, variable_value_labels=codes)
    table = store.table("t", key="id")
    table.insert(path)
    table.upsert([{"id": 5, "n": 7, "n_missing": ".a"}, {"id": 6, "n": None, "n_missing": ".A"}])
    table.export(tmp_path / "t.csv", decode=True)
    assert (tmp_path / "t.csv").read_text().splitlines()[1:3] == ["1.0,One,", "2.0,,Refused"]
    table.export(path)
    found = pd.read_stata(path, convert_missing=True, convert_categoricals=False)["n"]
    assert list(map(str, found)) == ["1", ".a", ".", ".z", "7", ".a"]
    assert pyreadstat.read_dta(path, user_missing=True)[1].variable_value_labels == codes
    assert not caplog.messages
    assert table.diff(path).added == table.diff(path).changed == 0


@pytest.mark.parametrize(
    ("real", "codes", "ranges"),
    [
        (40, [8, 999], [(8, 8), (999, 999)]),
        (40, [96, 97, 98, 99], [(96, 99)]),
        (5, [1, 2, 3, 9], []),
    ],
)
def test_special_missing_values_go_back_to_spss(local, tmp_path, real, codes, ranges):
    labels = {"n": {code: f"Reason {code}" for code in codes}}
    table = local.table("t", columns={"n": "integer", "n_missing": "text"}, value_labels=labels)
    table.insert({"n": [real, *[None] * len(codes)], "n_missing": [None, *map(str, codes)]})
    path = tmp_path / "t.sav"
    table.export(path)
    values, found = pyreadstat.read_sav(path, user_missing=True, output_format="dict")
    assert [(each["lo"], each["hi"]) for each in found.missing_ranges.get("n", ())] == ranges
    assert set(values["n"]) == {real, *(codes if ranges else [None])}
    assert table.diff(path).added == table.diff(path).changed == 0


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
