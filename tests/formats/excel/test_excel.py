"""Workbooks as rows."""

import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import xlsxwriter

import tablewright as tw
from tablewright.formats.excel import xlsx_scan
from tests.formats.reading import read, values

COLUMNS = {"week": "date", "code": "text", "cases": "bigint", "rate": "double", "ok": "boolean"}
ROWS = [(date(2024, 1, 6), "01", 12, 1.234, True), (date(2024, 1, 13), "NA", None, 2.0, False)]
TABLE = [list(COLUMNS), *ROWS]


@pytest.fixture
def saved(tmp_path):
    def save(*sheets, corner=(0, 0), hide=None, date_1904=False, **options):
        path = tmp_path / "rows.xlsx"
        settings = {"default_date_format": "yyyy-mm-dd hh:mm", "date_1904": date_1904}
        with xlsxwriter.Workbook(path, settings) as workbook:
            for position, rows in enumerate(sheets):
                sheet = workbook.add_worksheet()
                for number, row in enumerate(rows, corner[0]):
                    for column, cell in enumerate(row, corner[1]):
                        if isinstance(cell, str) and cell.startswith("#"):
                            sheet.write_formula(number, column, "=1/0", None, cell)
                        else:
                            sheet.write(number, column, cell)
                if position == hide:
                    sheet.hide()
        return tw.file(path, **options)

    return save


@pytest.mark.parametrize("declared", [COLUMNS, None], ids=["declared", "inferred"])
def test_variants_read_as_the_clean_sheet(saved, declared):
    notes = [["Notes"], ["Provisional"]]
    typed = [TABLE[0], ("6 Jan 2024", " 01 ", "12", "1.234", "TRUE"), [], ROWS[1]]
    for sheets, options in [
        ([TABLE], {}),
        ([TABLE], {"corner": (120, 3)}),
        ([TABLE], {"date_1904": True}),
        ([[["Weekly cases"], [], *TABLE]], {}),
        ([notes, TABLE, []], {}),
        ([TABLE, TABLE], {"hide": 1}),
        ([typed], {}),
        ([[*TABLE, ["Total", None, 12]]], {"skip_footer": 1}),
    ]:
        assert read(saved(*sheets, **options), declared) == (COLUMNS, ROWS)


def test_two_sheets_that_fit_need_the_option(saved):
    with pytest.raises(tw.DataError, match=r"option sheet.*Sheet1.*Sheet2"):
        read(saved(TABLE, TABLE[:2]), COLUMNS)
    for sheet in (2, "2", "sheet2"):
        assert read(saved(TABLE, TABLE[:2], sheet=sheet), COLUMNS)[1] == ROWS[:1]
    with pytest.raises(tw.DataError, match="has no sheet 'Data'"):
        read(saved(TABLE, sheet="Data"))


def test_a_bad_cell_is_named_by_its_row_in_the_sheet(saved):
    with pytest.raises(tw.DataError, match=r"sheet 'Sheet1', row 6, column 'a'.*#DIV/0!"):
        read(saved([["a"], [1], ["#DIV/0!"]], corner=(3, 2)))


def test_numbers_are_taken_as_excel_shows_them(saved):
    assert values(saved([["a"], [0.1 + 0.7]]), "decimal(3,1)") == [Decimal("0.8")]
    assert values(saved([["a"], [7], ["x"], [1.5]]), "text") == ["7", "x", "1.5"]
    assert values(saved([["a"], [1.234], ["1,5"]], decimal=","), "double") == [1.234, 1.5]
    moments = [datetime(2024, 1, 1), datetime(2024, 1, 1, 23, 59, 59)]
    assert [row[0] for row in read(saved([["a"], *zip(moments)]))[1]] == moments
    with pytest.raises(tw.DataError, match="only 15 digits"):
        values(saved([["a"], [1234567890123456789]]), "bigint")


def test_what_is_no_workbook_is_refused(saved, tmp_path):
    with pytest.raises(tw.DataError, match="empty"):
        read(saved([]))
    (tmp_path / "text.xlsx").write_text("a,b\n1,2\n")
    with pytest.raises(tw.DataError, match="not a workbook"):
        read(tmp_path / "text.xlsx")


def test_a_stray_cell_far_away_does_not_exhaust_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", " ")
    with pytest.raises(tw.LimitError, match="stray"):
        read(tmp_path / "far.xlsx")


def workbook_with(path, edit):
    """Two sheets, of which the second holds the table, away from the corner."""
    with xlsxwriter.Workbook(path) as workbook:
        workbook.add_worksheet().write_formula(5, 2, "=1+1", None, "")
        sheet = workbook.add_worksheet()
        for number, row in enumerate([["ward", "n", "note"], ["A", 1], [None, 2], [], ["B", 3]], 2):
            sheet.write_row(number, 1, row)
        edit(sheet)
    return path


def test_a_cell_merged_over_rows_belongs_to_each_that_has_data(tmp_path):
    path = workbook_with(tmp_path / "r.xlsx", lambda sheet: sheet.merge_range(3, 1, 5, 1, "A"))
    assert read(path)[1] == [("A", 1, None), ("A", 2, None), ("B", 3, None)]


def test_a_formula_without_its_result_is_not_an_empty_cell(tmp_path):
    def uncomputed(row, column):
        return workbook_with(
            tmp_path / "r.xlsx", lambda sheet: sheet.write_formula(row, column, "=1+1", None, "")
        )

    declared = {"ward": "text", "n": "integer"}
    for columns in (declared, None):
        with pytest.raises(tw.DataError, match=r"row 5, column 'n': a formula was saved without"):
            read(uncomputed(4, 2), columns)
    assert len(read(uncomputed(4, 3), declared, extra="ignore")[1]) == 3
    assert len(read(tw.file(uncomputed(6, 2), skip_footer=1), declared, extra="ignore")[1]) == 2


def formatted(path, cells, **settings):
    """A column of numbers, each with its format."""
    with xlsxwriter.Workbook(path, settings) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "a")
        for row, (number, shown) in enumerate(cells, 1):
            sheet.write(row, 0, number, workbook.add_format({"num_format": shown}))
    return path


def hours(count):
    return pa.MonthDayNano([0, count // 24, count % 24 * 3600 * 10**9])


@pytest.mark.parametrize("shown", ["h:mm", 20, "[h]:mm:ss", '[$-409]h:mm" days"'])
@pytest.mark.parametrize("date_1904", [False, True])
def test_a_time_past_24_hours_makes_its_column_intervals(tmp_path, shown, date_1904):
    cells = [(count / 24, shown) for count in (12, 24, 25)]
    path = formatted(tmp_path / "a.xlsx", cells, date_1904=date_1904)
    assert values(path, "interval") == [hours(12), hours(24), hours(25)]


def test_times_and_early_dates_stay_what_they_are(tmp_path):
    path = formatted(tmp_path / "a.xlsx", [(0, "h:mm"), (0.5, "h:mm")])
    assert read(path) == ({"a": "time"}, [(time(0),), (time(12),)])
    assert values(path, "interval") == [hours(0), hours(12)]
    path = formatted(path, [(25 / 24, "d.m.yy h:mm"), (45_000.5, "h:mm")])
    assert values(path, "timestamp") == [datetime(1900, 1, 1, 1), datetime(2023, 3, 15, 12)]
    assert values(formatted(path, [(0, 14)], date_1904=True), "date") == [date(1904, 1, 1)]
    assert read(formatted(path, [(-1704, '0" days"')]))[1] == [(-1704,)]


@pytest.mark.parametrize("declared", [None, "text", "date", "time"])
def test_a_date_before_1900_is_not_a_time(tmp_path, declared):
    path = formatted(tmp_path / "a.xlsx", [(-1704, "yyyy-mm-dd")])
    with pytest.raises(tw.DataError, match=r"row 2, column 'a': a date before.*as text"):
        read(path, declared and {"a": declared})


def test_a_long_number_is_refused_unless_it_is_a_measurement(saved):
    for rows in ([[1], [9876543210987650]], [["x"], [9876543210987650]]):
        with pytest.raises(tw.DataError, match="row 3, column 'a': Excel keeps only 15 digits"):
            read(saved([["a"], *rows]))
    assert values(saved([["a"], [1e20]]), "double") == [1e20]
    numbers = [(6.02e23,), (1e-7,), (12345678901.5,)]
    assert read(saved([["a"], *numbers]))[1] == numbers


def test_an_error_is_not_text(saved):
    rows = [["id", "name"], [1, "x"], [2, "#N/A"], [3, "#REF!"]]
    for declared in (None, {"id": "integer", "name": "text"}):
        with pytest.raises(tw.DataError, match=r"row 4, column 'name'.*#REF!.*option nulls"):
            read(saved(rows, nulls="#N/A"), declared)
    assert read(saved(rows, nulls="#N/A", skip_footer=1))[1] == [(1, "x"), (2, None)]
    assert read(saved(rows), {"id": "integer"}, extra="ignore")[1] == [(1,), (2,), (3,)]


def ods(path, *rows):
    """Each cell is its attributes and its text."""
    space = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{space}:{name}:1.0"' for name in ("office", "table", "text"))
    cell = "<table:table-cell {}><text:p>{}</text:p></table:table-cell>"
    written = ["".join(cell.format(*c) if c[1] else c[0] for c in row) for row in rows]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in written)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="s">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def ods_cell(kind, value, more=""):
    attribute = "value" if kind == "float" else f"{kind}-value"
    return f'office:value-type="{kind}" office:{attribute}="{value}" {more}', value


def test_ods_gives_merged_cells_durations_and_early_dates(tmp_path):
    path = ods(
        tmp_path / "a.ods",
        [ods_cell("string", name) for name in ("ward", "born", "stay")],
        [
            ods_cell("float", 7, 'table:number-rows-spanned="2"'),
            ods_cell("date", "1895-05-01"),
            ods_cell("time", "PT25H00M00S"),
        ],
        [
            ("<table:covered-table-cell/>", ""),
            ods_cell("date", "2026-04-03"),
            ods_cell("time", "PT12H00M00S"),
        ],
    )
    expected = [(7, date(1895, 5, 1), hours(25)), (7, date(2026, 4, 3), hours(12))]
    for file in (path, tw.file(path, format="xls")):
        assert read(file, {"ward": "integer", "born": "date", "stay": "interval"})[1] == expected


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ((ods_cell("float", 0, 'table:formula="of:=1/0"')[0], "#DIV/0!"), "error #DIV/0!"),
        ((ods_cell("string", "", 'table:formula="of:=X"')[0], "Err:502"), "error Err:502"),
        (('<table:table-cell table:formula="of:=1+1"/>', ""), "without its result"),
    ],
)
def test_an_ods_formula_that_failed_is_not_null_or_zero(tmp_path, cell, message):
    path = ods(tmp_path / "a.ods", [ods_cell("string", "a")], [ods_cell("float", 1)], [cell])
    with pytest.raises(tw.DataError, match=f"row 3, column 'a'.*{message}"):
        read(path)


def test_a_workbook_that_is_cut_short_is_refused(saved):
    path = saved(TABLE).path
    whole = path.read_bytes()
    for size in range(1, len(whole), 500):
        path.write_bytes(whole[:size])
        with pytest.raises(tw.DataError, match="cut short"):
            read(path)


def test_a_true_number_is_never_ambiguous(saved):
    rows = [["dose", "groups", "n"], [1.125, "1,2", 1.125], [2.375, "3,4", "NA"]]
    assert read(saved(rows))[1] == [(1.125, "1,2", 1.125), (2.375, "3,4", None)]


def test_options_reach_cells_of_every_kind(saved):
    rows = [["n", "at", "day"], [-99, datetime(2026, 1, 1, 1), 20260403], [1.5, None, 20260404]]
    types, found = read(saved(rows, nulls=-99, tz="Europe/Oslo"))
    assert list(types.values()) == ["double", "timestamptz", "bigint"]
    assert found[0] == (None, datetime(2026, 1, 1, tzinfo=UTC), 20260403)
    assert read(saved(rows, date_format={"day": "%Y%m%d"}))[1][0][2] == date(2026, 4, 3)


def test_a_column_is_text_if_one_of_several_workbooks_has_text_in_it(saved, tmp_path):
    first = saved([["a", "b"], [7, datetime(2026, 1, 1, 1)]]).path.rename(tmp_path / "first.xlsx")
    rows = read([first, saved([["a", "b"], ["x", "y"]], header=1)])[1]
    assert rows == [("7", "2026-01-01T01:00:00"), ("x", "y")]


def test_a_total_is_found_below_many_numbers(saved):
    rows = [["place", "n"], *[["x", n] for n in range(200)], ["I alt", sum(range(200))]]
    with pytest.raises(tw.DataError, match="row 202 looks like a row of totals"):
        read(saved(rows))


def test_the_scan_does_not_depend_on_where_its_blocks_end(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet, clock = workbook.add_worksheet(), workbook.add_format({"num_format": "h:mm"})
        sheet.write_row(0, 0, ["ward", "stay"])
        for row in range(1, 61, 2):
            sheet.merge_range(row, 0, row + 1, 0, f"w{row}")
            sheet.write_column(row, 1, [1, 1], clock)
    expected = [(f"w{row}", hours(24)) for row in range(1, 61, 2) for _ in range(2)]
    monkeypatch.setattr(xlsx_scan, "_LONGEST_CELL", 200)
    for size in (211, 307, 401, 10**6):
        monkeypatch.setattr(xlsx_scan, "_BLOCK", size)
        assert read(tmp_path / "a.xlsx")[1] == expected


def test_xls_gives_its_values_and_refuses_times_that_may_be_dates():
    path = Path(__file__).with_name("sheets.xls")
    assert read(tw.file(path, sheet="cases")) == (
        {"ward": "text", "day": "date", "n": "double", "at": "time"},
        [("007", date(2026, 4, 1), 12, time(0)), ("007", date(2026, 4, 2), 1.125, time(12))],
    )
    # Days before 1900; one of them below a later day; and 12:00 above 25:00.
    for sheet in ("early", "mixed", "long"):
        with pytest.raises(tw.DataError, match="Save the workbook as xlsx"):
            read(tw.file(path, sheet=sheet))


def test_a_password_is_not_called_damage():
    with pytest.raises(tw.DataError, match="has a password"):
        read(Path(__file__).with_name("password.xlsx"))


def test_names_must_fit_the_sheets_columns(saved):
    rows = [[1, None, "x"], [2, None, "y"]]
    assert read(saved(rows, header=False, names=["a", "b", "c"]))[1] == list(map(tuple, rows))
    for names in (["a", "b"], ["a", "b", "c", "d"]):
        with pytest.raises(tw.DataError, match="names"):
            read(saved(rows, header=False, names=names))
    assert read(saved([[1, " "], [2, " "]], header=False, names=["a"]))[1] == [(1,), (2,)]
