"""Workbooks as rows."""

from datetime import date, datetime
from decimal import Decimal

import pytest
import xlsxwriter

import tablewright as tw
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
    with pytest.raises(tw.DataError, match=r"sheet 'Sheet1'.*\n.*row 6, column 'a'.*#DIV/0!"):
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
