"""CSV and TSV files as people save them."""

import csv
import gzip
import io
import math
import os
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import pytest
from hypothesis import given, settings, strategies as st

import tablewright as tw
from tablewright.formats import csv_parser
from tests.formats.reading import read, values

COLUMNS = {"week": "date", "code": "text", "name": "text", "cases": "bigint", "rate": "double"}
CLEAN = """week,code,name,cases,rate
2024-01-06,01,Zürich,1234,0.25
2024-01-13,NA,"Washington, DC",NA,-1234.5
2024-02-03,US,,7,
"""
ROWS = [
    (date(2024, 1, 6), "01", "Zürich", 1234, 0.25),
    (date(2024, 1, 13), "NA", "Washington, DC", None, -1234.5),
    (date(2024, 2, 3), "US", None, 7, None),
]
GERMAN = """week;code;name;cases;rate
06.01.2024;01;Zürich;1.234;0,25
13.01.2024;NA;Washington, DC;NA;-1.234,5
03.02.2024;US;;7;
"""


def dated(*spellings):
    text = CLEAN
    for row, spelling in zip(ROWS, spellings, strict=True):
        text = text.replace(row[0].isoformat(), spelling)
    return text


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "tabs": CLEAN.replace(",", "\t").replace("\t DC", ", DC"),
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": CLEAN.replace("25\n", "25\n\n   \n,,,,\n") + "\n,,\n",
    "title": "Weekly cases, final\n\n" + CLEAN,
    "padded title": "Weekly cases,,,,\n,,,,\n" + CLEAN,
    "group names": "When,,,Counts,\n" + CLEAN,
    "padding": CLEAN.replace(",", ", ").replace(",  DC", ", DC"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("rate\n", "rate,\n"),
    "separator after a row": CLEAN.replace("25\n", "25,\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "thousands": CLEAN.replace("1234,", '"1,234",').replace("-1234.5", '"−1,234.5"'),
    "spaced thousands": CLEAN.replace("1234", "1\u00a0234"),
    "day first": dated("06/01/2024", "13/01/2024", "03/02/2024"),
    "month first": dated("1/6/2024", "1/13/2024", "2/3/2024"),
    "year first": dated("2024/01/06", "2024/1/13", "2024.02.03"),
    "month names": dated("6 Jan 2024", '"January 13, 2024"', "03FEB2024"),
}


@pytest.mark.parametrize("declared", [COLUMNS, None], ids=["declared", "inferred"])
@pytest.mark.parametrize("variant", SAME)
def test_a_variant_reads_as_the_clean_file(saved, variant, declared):
    assert read(saved(SAME[variant]), declared) == (COLUMNS, ROWS)


def test_header_case_and_gzip_make_no_difference(saved):
    assert read(saved(CLEAN.replace("week,code", "WEEK , Code")), COLUMNS)[1] == ROWS
    assert read(saved(gzip.compress(CLEAN.encode()), "rows.CSV.gz"))[1] == ROWS


@pytest.mark.parametrize("declared", [COLUMNS, None], ids=["declared", "inferred"])
@pytest.mark.parametrize(
    ("text", "option", "setting"),
    [
        (CLEAN.encode("cp1252"), "encoding", "cp1252"),
        (CLEAN.encode("utf-16"), "encoding", "utf-16"),
        (CLEAN.encode("utf-16-le"), "encoding", "utf-16-le"),
        (CLEAN + "Total,,,1241,\n", "skip_footer", 1),
        (CLEAN + "\nSource: somewhere\nProvisional\n", "skip_footer", 2),
        (CLEAN.replace("rate\n", "rate\n,,,people,per 1000\n"), "first_row", 3),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(saved, declared, text, option, setting):
    with pytest.raises(tw.DataError, match=f"option {option}"):
        read(saved(text), declared)
    assert read(saved(text, **{option: setting}), declared) == (COLUMNS, ROWS)


@pytest.mark.parametrize(
    ("cells", "type_name", "options", "expected"),
    [
        ("03/04/2026", "date", {"date_format": "%d/%m/%Y"}, date(2026, 4, 3)),
        ("03/04/2026", "date", {"date_format": "%m/%d/%Y"}, date(2026, 3, 4)),
        ("03/04/26", "date", {"date_format": "%d/%m/%y", "century": 1950}, date(2026, 4, 3)),
        ("20260403", "date", {"date_format": "%Y%m%d"}, date(2026, 4, 3)),
        ('"1,234"', "double", {"decimal": ","}, 1.234),
        ('"1,234"', "double", {"decimal": "."}, 1234),
        ("25.000", "integer", {"decimal": ","}, 25_000),
        ("25.000", "integer", {"decimal": "."}, 25),
        ("007", "integer", {"zero_padded": True}, 7),
        (
            "2026-07-01 12:00",
            "timestamptz",
            {"tz": "Europe/Oslo"},
            datetime(2026, 7, 1, 10, tzinfo=UTC),
        ),
    ],
)
def test_an_ambiguous_cell_names_its_option(saved, cells, type_name, options, expected):
    with pytest.raises(tw.DataError, match=f"line 2.*option {next(iter(options))}"):
        values(saved(f"a\n{cells}\n"), type_name)
    assert values(saved(f"a\n{cells}\n", **options), type_name) == [expected]


@pytest.mark.parametrize(
    "text", ["a;b\n1.234;x\n", "a;b\n1,234;x\n", "a\tb\n1.234\t1,5\n", "a,b\n03/04/2026,x\n"]
)
def test_ambiguity_is_refused_without_declared_types_too(saved, text):
    with pytest.raises(tw.DataError, match="Set the option"):
        read(saved(text))


def test_a_late_decimal_comma_casts_doubt_on_earlier_points(saved, monkeypatch):
    monkeypatch.setattr(csv_parser, "CHUNK", 10)
    text = "a\tb\n1.234\t1\n" + "1\t1\n" * 10 + "1\t1,5\n"
    with pytest.raises(tw.DataError, match="line 2, column 'a'"):
        read(saved(text), {"a": "double", "b": "double"})


def test_a_local_time_that_happens_twice_is_refused(saved):
    with pytest.raises(tw.DataError, match="clock change"):
        values(saved("a\n2026-10-25 02:30\n", tz="Europe/Oslo"), "timestamptz")


@pytest.mark.parametrize(
    ("last", "kind", "value"), [("007", "text", "007"), ("1.5", "double", 1.5)]
)
def test_the_whole_file_decides_a_type(saved, monkeypatch, last, kind, value):
    monkeypatch.setattr(csv_parser, "CHUNK", 50_000)
    file = saved("a\n" + "".join(f"{n}\n" for n in range(30_000)) + last)
    types, rows = read(file)
    assert (types, rows[-1]) == ({"a": kind}, (value,))
    with pytest.raises(tw.DataError, match=r"rows\.csv.*\n.*line 30002, column 'a'"):
        values(file, "integer")


def test_a_long_decimal_is_exact(saved):
    file = saved("a\n82544000000000707.52\n")
    assert values(file, "decimal(25,3)") == [Decimal("82544000000000707.520")]
    assert read(file)[1] == [("82544000000000707.52",)]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ("1 -2 NA 9007199254740993", "bigint"),
        ("1 1e+05 .5 NaN", "double"),
        ("0.5 9007199254740993", "text"),
        ("12345678901234567890", "text"),
        ("0.1234567890123456789", "text"),
        ("+4712345678", "text"),
        ("1E5 2E10", "text"),
        ('"1,2" 3', "text"),
        ("T F", "text"),
        ("NA", "text"),
        ("true FALSE", "boolean"),
        ("08:30:00", "time"),
        ("2026-01-01 2026-01-01T08:30", "timestamp"),
        ("2026-01-01T08:30Z", "timestamptz"),
    ],
)
def test_an_inferred_type_alters_no_cell(saved, cells, kind):
    text = "a,b\n" + "".join(f"{cell},x\n" for cell in cells.split())
    assert read(saved(text))[0]["a"] == kind


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ('a,b\n1,"x\n2,y\n', "line 2: a quote"),
        ('a,b\n1,"x\n2,"y"\n', "line 2: a quote"),
        ('a,b\n1,x\n2,"y', "line 3: a quote"),
        ("a,b\n1,x\n2", "line 3: 1 cell,"),
        ("a,b\n1,x,y\n", "line 2: 3 cells"),
        ("a,b,A\n1,x,2\n", "more than once"),
        ("a\n", "missing column 'b'"),
        ('a,b\n\n1,"x\ny"\nbad,z\n', "line 5, column 'a'"),
        ("a,b\n#DIV/0!,x\n", "is not a number"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(saved, text, message):
    with pytest.raises(tw.DataError, match=message):
        read(saved(text), {"a": "integer", "b": "text"})


def test_the_first_bad_cells_are_listed_in_order(saved):
    with pytest.raises(tw.DataError) as error:
        read(saved("a,b\n1,x\ny,2\n" + "z,z\n" * 50), {"a": "integer", "b": "integer"})
    places = [line.split("(")[0].strip() for line in str(error.value).splitlines()[1:]]
    assert places[:3] == ["line 2, column 'b'", "line 3, column 'a'", "line 4, column 'a'"]
    assert len(places) == 5


def test_a_file_without_a_header_is_not_taken_for_one_with(saved):
    with pytest.raises(tw.DataError, match="option header"):
        read(saved("1,2\n3,4\n"))
    assert read(saved("2019,2020\n3,4\n", header=1))[1] == [(3, 4)]
    with pytest.raises(tw.DataError) as error:
        read(saved("id,Smith\nE5,Jones\n"), {"id": "text", "name": "text"}, private=True)
    assert "Smith" not in str(error.value)


@pytest.mark.parametrize("text", ["name\nA|B\nC|D\n", "a,,\nx,y,z\nu,v,w\n"])
def test_a_header_is_not_skipped_as_a_title_on_a_guess(saved, text):
    with pytest.raises(tw.DataError, match="option header"):
        read(saved(text))


def test_declared_names_and_types_settle_doubts(saved):
    assert values(saved("a\nA|B\nC|D\n"), "text") == ["A|B", "C|D"]
    assert len(read(saved("a,b\nUS,US\n1,2\n3,4\n"), {"a": "text", "b": "text"})[1]) == 3


def test_row_names_are_one_more_column(saved):
    file = saved('"","a"\n"1",5\n')
    assert read(file, {"a": "integer"}, extra="ignore")[1] == [(5,)]
    assert read(file)[0] == {"column1": "bigint", "a": "bigint"}


def test_options_for_nulls_and_spaces(saved):
    text = "a,b\n-99, x \n1,.\n"
    assert read(saved(text, nulls=["-99", "."]))[1] == [(None, "x"), (1, None)]
    assert read(saved(text, verbatim=True))[1][0] == (-99, " x ")


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.text('ab ,;"\n\r', min_size=1, max_size=4)] * 2), max_size=8),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 7, 1000]),
)
def test_any_text_reads_back_wherever_the_chunks_end(tmp_path_factory, rows, quoting, chunk):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", newline="") as stream:
        csv.writer(stream, quoting=quoting).writerows([("x", "y"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_parser, "CHUNK", chunk)
        assert read(tw.file(path, verbatim=True, quote=True), {"x": "text", "y": "text"})[1] == rows


def as_python_reads(text, skip):
    """The rows of two cells below the header, or the lines on which something is wrong."""
    reader, rows, bad, line = csv.reader(io.StringIO(text, newline=""), strict=True), [], [], 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        bad.append(line)
    rows = [(n, cells) for n, cells in rows[1:] if any(cells)]
    rows = rows if bad or not skip else rows[:-skip]
    bad += [n for n, cells in rows if len(cells) < 2 or any(cells[2:])]
    return bad, [tuple(cell or None for cell in cells[:2]) for _, cells in rows]


def test_any_text_is_read_as_pythons_strict_parser_reads_it(saved, monkeypatch):
    parts = [
        "a",
        "ø",
        "a,b\n",
        "a,b\n",
        '"a,\nb",',
        '"a""",b\r\n',
        ",",
        "\n",
        "\r",
        '"a',
        'a"',
        '""',
    ]
    outcomes = Counter()
    for seed in range(int(os.environ.get("TABLEWRIGHT_CSV_CASES", "120"))):
        random = Random(seed)
        text = "x,y\n" + "".join(random.choices(parts, k=random.randrange(8)))
        skip, encoding = random.choice([0, 0, 1, 2]), random.choice(["utf-8", "utf-16"])
        monkeypatch.setattr(csv_parser, "CHUNK", random.choice([1, 5, 1000]))
        options = {"header": 1, "first_row": 2, "quote": True, "verbatim": True}
        file = saved(text.encode(encoding), skip_footer=skip, encoding=encoding, **options)
        bad, rows = as_python_reads(text, skip)
        outcomes[bool(bad)] += 1
        try:
            found = read(file, {"x": "text", "y": "text"})[1]
        except tw.DataError as error:
            assert any(f"line {line}:" in str(error) for line in bad), text
        else:
            assert (bad, found) == ([], rows), text
    assert min(outcomes[True], outcomes[False]) > outcomes.total() / 5


def test_the_flu_vintages_read_as_pythons_parser_reads_them(shared):
    columns = {"date": "date", "location": "text", "value": "integer", "weekly_rate": "double"}
    paths = sorted((shared / "flu").glob("target-*.csv"))
    assert len(paths) == 12
    for path in paths:
        with path.open(newline="") as stream:
            expected = list(csv.DictReader(stream))
        _, rows = read(path, columns, extra="ignore")
        assert [row[1] for row in rows] == [row["location"] for row in expected]
        rates = [float(row["weekly_rate"]) for row in expected if row["weekly_rate"] != "NA"]
        assert math.fsum(row[3] or 0 for row in rows) == math.fsum(rates)
        assert read(path)[0].items() >= (columns | {"value": "bigint"}).items()


@pytest.mark.parametrize("type_name", ["text", "bigint", "decimal(18,2)"])
def test_a_long_number_that_excel_shortened_is_refused(tmp_path, type_name):
    path = tmp_path / "ids.csv"
    path.write_text("a\n1E+12\n1.23457E+11\n")
    with pytest.raises(tw.DataError, match=r"line 3, column 'a': .* cut to 6 digits") as refusal:
        values(path, type_name)
    assert "23457" not in str(refusal.value)
    assert values(path, "double") == [1e12, 1.23457e11]
    assert float(values(tw.file(path, verbatim=True), type_name)[1]) == 1.23457e11


def test_a_mark_for_missing_values_names_the_option_that_reads_it(tmp_path):
    path = tmp_path / "sas.csv"
    path.write_text("a\n1\n.\n")
    with pytest.raises(tw.DataError, match="option nulls"):
        values(path, "integer")
    assert values(tw.file(path, nulls="."), "integer") == [1, None]
