"""Titles, headers, totals and notes: the same rule for text files and workbooks."""

import pytest
import xlsxwriter

import tablewright as tw
from tablewright.formats import csv_parser
from tests.formats.reading import read, values

COLUMNS = {"region": "text", "cases": "bigint", "deaths": "bigint"}
HEADER, BODY = "region,cases,deaths\n", "North,10,2\nSouth,31,4\n"
ROWS = [("North", 10, 2), ("South", 31, 4)]
EITHER = pytest.mark.parametrize("declared", [COLUMNS, None], ids=["declared", "inferred"])


@pytest.fixture(params=["csv", "xlsx"])
def table(request, saved, tmp_path):
    """Saves lines of cells between commas as a CSV file, or as a workbook."""

    def save(text, **options):
        with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            for number, line in enumerate(text.splitlines()):
                cells = [int(cell) if cell.isdigit() else cell for cell in line.split(",")]
                sheet.write_row(number, 0, cells)
        return tw.file(tmp_path / "rows.xlsx", **options)

    return saved if request.param == "csv" else save


@EITHER
@pytest.mark.parametrize(
    "text",
    [
        "Tabell 1\n" + HEADER + BODY,
        "Title:,Attendances,\nPeriod:,January 2026,\n,,\n" + HEADER + BODY,
        "Cases, deaths, and more\n\n" + HEADER + BODY,
        "# exported by hand\n" + HEADER + BODY,
        HEADER + "\n" + BODY,
        HEADER + BODY.replace("\nS", "\n" + HEADER + "S"),
        HEADER + BODY.replace("\nS", "\n\ufeff" + HEADER + "S"),
    ],
)
def test_what_cannot_be_a_row_is_left_out(table, text, declared):
    assert read(table(text), declared) == (COLUMNS, ROWS)


@EITHER
@pytest.mark.parametrize(
    ("footer", "count"),
    [
        ("Totalt,41,6\n", 1),
        ("合計,41,6\n", 1),
        (",41,6\n", 1),
        ("Yhteensä,41,\n", 1),
        ("Insgesamt,41,6\n\nQuelle: Register\n", 2),
        ("Ukupno,41,6\n,,\nIzvor,,\nPrivremeno,,\n", 3),
        ("\nProvisoire,,\n", 1),
        ("Källa: registret,,\n", 1),
        ("* under five,,\n", 1),
        ("Source:,registry,\n", 1),
        ("\nward,beds,staff\nA,1,2\n", 2),
    ],
)
def test_totals_and_notes_are_noticed_in_any_language(table, footer, count, declared):
    with pytest.raises(tw.DataError, match=rf"skip_footer to {count}\b"):
        read(table(HEADER + BODY + footer), declared)
    assert read(table(HEADER + BODY + footer, skip_footer=count), declared) == (COLUMNS, ROWS)


def test_a_row_that_adds_up_is_data_if_the_option_says_so(table):
    assert read(table(HEADER + BODY + "West,41,6\n", skip_footer=0))[1] == [*ROWS, ("West", 41, 6)]


@pytest.mark.parametrize("total", ["1.249.975.000;12,5", "1249975000;"])
def test_a_total_of_many_chunks_is_noticed(saved, monkeypatch, total):
    monkeypatch.setattr(csv_parser, "CHUNK", 100_000)
    text = "ward;n;rate\n" + "".join(f"w{n};{n};1,5\n" for n in range(50_000))
    with pytest.raises(tw.DataError, match="line 50002 looks like a row of totals"):
        read(saved(f"{text}I alt;{total}\n"))
    assert len(read(saved(f"{text}Last;1149975000;1,5\n"))[1]) == 50_001


@pytest.mark.parametrize(
    "text",
    [
        "age,share\nyoung,33.3\nmiddle,33.3\nold,33.3\nall,100.0\n",
        "ward,n\nNorth,412\nSouth,<5\nEast,380\nWest,205\nAll,1000\n",
        "year,n\n2023,12\n2024,*\n2025,7\nTotal,23\n",
        "ward,n\nA,10\nB,*\nC,30\nTotal,47\n",
        "ward,n\nA,10\nB,<5\nC,33\nInsgesamt*,46\n",
        "ward,rate\nA,1.5\nB,2.5\nGrand total:,2.2\n",
        "year,ward,n\n2026,A,10\n2026,B,*\n2026,合計,14\n",
        "ward,n\nA,10\nTotal,\n",
        "ward\nA\nB\nTotal\n",
    ],
)
def test_a_total_of_rounded_or_suppressed_numbers_is_noticed(table, text):
    with pytest.raises(tw.DataError, match="totals"):
        read(table(text))


@pytest.mark.parametrize(
    "text",
    [
        "city,n\nOslo,1\nBergen,2\nMolde,3\n",
        "id,name,n\n1,Ann,1\n2,Bob,3\n3,Cyd,4\n",
        "ward,n\nward1,1\nward2,3\nward3,4\n",
        "city,n\nOslo,0\nBergen,5\nMolde,5\n",
        "city,n,m\nOslo,1,7\nBergen,3,2\nMolde,4,5\n",
        HEADER + BODY + "West,,\n",
        HEADER + BODY + "West:,NA,NA\n",
        HEADER + BODY + "West,unknown,\nEast,1,1\n",
        HEADER + "N,*,*\n" + BODY,
        HEADER + "N,<5,..\n" + BODY,
        "name,town\nAnn,Oslo\nBob,\n",
        "age,n\n1,12\n2,30\n3,7\nunknown,20\n",
        "code,name\nUS,United States\n10,Delaware\n11,Columbia\n",
        "full name\nAnn Lee\nBob Ray\n",
        "Country,2024,2025\nA,1,2\nB,3,4\n",
        "place,2026-01-05,2026-01-12\nA,1,2\nB,3,4\n",
        "age,0-4,5-9\nA,1,2\nB,3,4\n",
        "id,total,mean,1\nA,1,2,3\nB,3,4,5\n",
        "sex,year,n\nTotal,2025,9\nMen,2025,4\nMen,2026,5\nTotal,2026,11\n",
        "grade,n\nGood,10\nPoor,3\nBad,2\nAverage,7\n",
        "code,label\n1,Men\n2,Women\n9,Total\n",
        "operation,n\nStent,4\nBypass,9\nTotal knee,7\n",
        "age,n\n0-4,1\n5-9,2\n>=10,\n",
        "ward,25%,50%\nA,1,2\nB,3,4\n",
    ],
)
def test_a_clean_file_needs_no_option(table, text):
    header, *rows = text.splitlines()
    columns, found = read(table(text))
    assert (list(columns), len(found)) == (header.split(","), len(rows))


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (HEADER + ",-,-\n" + BODY, "first_row to 3"),
        (HEADER + ",n,%\n" + BODY, "first_row to 3"),
        (HEADER + "------,--,--\n" + BODY, "first_row to 3"),
        (HEADER + "East,x,x\n" + BODY, "option nulls"),
        ("Where,Count\nregion,cases\nNorth,10\nSouth,31\n", "header to 2"),
        ("Office,Oslo\nregion,n\nNorth,10\nSouth,31\n", "header to 2"),
        ("Weekly cases,Norway\n\nregion,cases\nNorth,10\nSouth,31\n", "header to 3"),
        ("North,NA\nSouth,31\n", "header to its number, or to False"),
    ],
)
def test_a_doubt_about_the_top_rows_names_its_option(table, text, option):
    with pytest.raises(tw.DataError, match=option):
        read(table(text))


@pytest.mark.parametrize(
    ("footer", "count"),
    [
        ("Average,21\n", 1),
        ("Moyenne,21.3\n", 1),
        ("Mean,21.33\nTotal,64\n", 2),
        ("Total,64\nAverage,21.33\n", 2),
    ],
)
def test_a_row_of_averages_is_noticed(table, footer, count):
    with pytest.raises(tw.DataError, match=rf" 5 looks like a row of .*skip_footer to {count}\b"):
        read(table("ward,n\nA,10\nB,0\nC,54\n" + footer))


@EITHER
def test_a_total_at_the_top_is_noticed(table, declared):
    text = HEADER + "Total,45,6\n" + BODY
    with pytest.raises(tw.DataError, match=r"totals\. Set the option first_row to 3 .* or to 2"):
        read(table(text), declared)
    assert read(table(text, first_row=3), declared)[1] == ROWS
    assert read(table(text, first_row=2), declared)[1] == [("Total", 45, 6), *ROWS]


def test_a_cross_table_has_numbers_for_names(table):
    columns, rows = read(table(",0,1,2\n0,27,29,10\n1,59,53,14\n"))
    assert list(columns) == ["0", "1", "2", "column1"]
    assert rows == [(27, 29, 10, 0), (59, 53, 14, 1)]
    assert read(table(",0\n0,27\n1,59\n"))[1] == [(27, 0), (59, 1)]
    with pytest.raises(tw.DataError, match="option header"):
        read(table(",27,29,10\n1,59,53,14\n"))


def test_a_column_without_a_name_loads_again(store, table):
    cases = store.table("cases")
    cases.replace(table(",n,,m,k\nA,1,x,2,3\nB,2,,3,4\n"))
    cases.replace(table(",n,,m,k\nC,3,,4,5\n"))
    assert cases.read().to_pylist() == [{"column1": "C", "n": 3, "m": 4, "k": 5, "column3": None}]


def test_a_title_above_years(table):
    columns, rows = read(table("Deaths by year,,\n,,\nCountry,2024,2025\nA,1,2\nB,3,4\n"))
    assert (list(columns), rows) == (["Country", "2024", "2025"], [("A", 1, 2), ("B", 3, 4)])


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (BODY + HEADER, COLUMNS),
        ("East,1,\n" + HEADER + BODY, COLUMNS),
        ("East,,\n" + HEADER + "West,,\n" + BODY, COLUMNS),
        ("1,,\nid,a,b\n2,3,4\n", {"id": "bigint", "a": "bigint", "b": "bigint"}),
        ("Ann,Oslo\nname,town\nBob,Molde\n", {"name": "text", "town": "text"}),
    ],
)
def test_a_line_that_fits_the_columns_is_never_skipped(table, text, columns):
    with pytest.raises(tw.DataError, match=r"(line|row) 1 looks like a row.*option header to"):
        read(table(text), columns)


def test_names_for_a_file_without_a_header(table):
    names = list(COLUMNS)
    for options in ({}, {"names": names}):
        with pytest.raises(tw.DataError, match=r"option header.*False"):
            read(table(BODY, **options))
    with pytest.raises(tw.DataError, match="option names"):
        read(table(BODY, header=False), COLUMNS)
    with pytest.raises(tw.DataError, match="option names"):
        read(table(BODY), COLUMNS)
    assert read(table(BODY, header=False, names=names), COLUMNS) == (COLUMNS, ROWS)
    assert read(table("A title\n" + BODY, header=False, first_row=2, names=names))[1] == ROWS
    columns, rows = read(table(BODY, header=False))
    assert (list(columns), rows) == (["column1", "column2", "column3"], ROWS)


def test_names_never_cost_a_row_of_text(table):
    with pytest.raises(tw.DataError, match="option header"):
        read(table("Ann,Oslo\nBob,Molde\n", names=["name", "town"]))


@pytest.mark.parametrize(
    ("header", "options"),
    [("region,n,n\n", {}), ("region,Number of,\n,cases,deaths\n", {"first_row": 3})],
)
def test_names_replace_a_header_that_will_not_do(table, header, options):
    with pytest.raises(tw.DataError, match=r"(option|set) names"):
        read(table(header + BODY))
    assert read(table(header + BODY, names=list(COLUMNS), **options)) == (COLUMNS, ROWS)
    for names in (["a", "b"], ["a", "b", "c", "d"]):
        with pytest.raises(tw.DataError, match=f"3 columns, but the option names has {len(names)}"):
            read(table(header + BODY, names=names, **options))


def test_names_for_the_row_names_that_r_writes(saved):
    text = '"id"\t"n"\n"1"\t"A"\t5\n"2"\t"B"\t6\n'
    for columns in (None, {"id": "text", "n": "bigint"}):
        with pytest.raises(tw.DataError, match="option names"):
            read(saved(text, "r.tsv"), columns)
    assert read(saved(text, "r.tsv", names=["row", "id", "n"]))[1] == [(1, "A", 5), (2, "B", 6)]


def test_a_header_again_among_text_may_be_a_row(table):
    text = "name,type\nid,text\nname,type\n"
    with pytest.raises(tw.DataError, match=r"(line|row) 3 has the column names again"):
        read(table(text))
    assert read(table(text, header=1))[1] == [("id", "text"), ("name", "type")]


def test_an_empty_cell_in_the_only_column_is_null(table, saved):
    assert values(table("a\n1\n\n2\n\n\n"), "integer") == [1, None, 2]
    assert values(table("a\n1\n\n2\n\nSource\n", skip_footer=1), "integer") == [1, None, 2]
    assert values(saved('a\n\n1\n""\n'), "integer") == [None, 1, None]
    assert values(saved('a\r\r\n1\r\r\n""\r\r\n2\r\r\n'), "integer") == [1, None, 2]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('id\tplace\nA\t"\nB\t"\nC\tx\n', [("A", '"'), ("B", '"'), ("C", "x")]),
        ('id,place,n\nA,",1\nB,",2\n', [("A", '"', 1), ("B", '"', 2)]),
        ('id\tsize\nA\t"big\nB\t5"\n', [("A", '"big'), ("B", '5"')]),
        ('id\tname\nA\t"Big" one\n', [("A", '"Big" one')]),
        ('"a" b\tname\nA\tx\n', [("A", "x")]),
        ('id\ta\tb\nA\t"\t"\n', [("A", '"', '"')]),
    ],
)
def test_quotes_that_are_plain_characters(saved, text, rows):
    with pytest.raises(tw.DataError, match=r"line [12].*option quote to False"):
        read(saved(text))
    assert read(saved(text, quote=False))[1] == rows


def test_a_cell_of_several_lines(saved):
    assert read(saved('id,to\nA,"Main St\nOslo, Norway"\n'))[1] == [("A", "Main St\nOslo, Norway")]
    assert read(saved('id\tto\nA\t"x\ny\tz"\n', quote=True))[1] == [("A", "x\ny\tz")]
    assert read(saved('id,"two\nlines"\nA,1\n')) == (
        {"id": "text", "two\nlines": "bigint"},
        [("A", 1)],
    )


@pytest.mark.parametrize(
    ("text", "delimiter", "rows"),
    [
        ("id name n\nA x 5\nB y 6\n", " ", [("A", "x", 5), ("B", "y", 6)]),
        ("id;rate, %\nA;1,5\nB;2,5\n", ";", [("A", 1.5), ("B", 2.5)]),
    ],
)
def test_a_delimiter_in_doubt_is_asked_for(saved, text, delimiter, rows):
    with pytest.raises(tw.DataError, match="option delimiter"):
        read(saved(text, "rows.txt"))
    assert read(saved(text, "rows.txt", delimiter=delimiter))[1] == rows


def test_a_dropped_column_names_the_remedies(store, saved):
    cases, feed = store.table("cases", columns=COLUMNS), saved("region,cases\nNorth,1\n")
    cases.replace(saved(HEADER + BODY, "whole.csv"))
    with pytest.raises(tw.SchemaError, match=r"alter\(drop=\['deaths'\]\).*missing=.null"):
        cases.replace(feed)
    cases.alter(drop=["deaths"])
    store.table("cases").replace(feed)
    assert cases.read().to_pylist() == [{"region": "North", "cases": 1}]
