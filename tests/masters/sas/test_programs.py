"""The parsers of SAS programs and logs."""

import re
import sys

import pytest
from hypothesis import given, settings, strategies as st

from tablewright.masters.sas.log import accesses
from tablewright.masters.sas.program import inline_fixes, members_read

PROGRAM_PIECES = [
    *[
        "if",
        "then",
        "else",
        "do",
        "end;",
        "in",
        "and",
        "or",
        "eq",
        "set",
        "merge",
        "from",
        "join",
        "select",
        "where",
        "k",
        "x",
        "lib",
        "lib.",
        "cards",
    ],
    *[
        ";",
        "(",
        ")",
        ",",
        "=",
        ".",
        "*",
        "%*",
        "/*",
        "*/",
        "'",
        '"',
        "''",
        "'a'",
        "1",
        "1e",
        "-",
        "&",
        "%'",
        "\n",
        "\x0c",
        "é",
        "'01JAN2020'd",
    ],
    "if k = 1 then do;",
    "if k in (1, 2) and ",
    "x = 1;",
]
LOG_PIECES = [
    *(b"NOTE:", b"NOTE: There were 1 observations read from the data set", b"A.B", b"1", b" "),
    *(b"\n", b"\n  ", b"\r\n", b"\f", b"\0", b"\xff", b"The SAS System", b"NOTE: Table "),
]


def fixes_in(program):
    fixes, unparsed = inline_fixes(program, ["K"])
    return [
        (
            fix.line,
            {name: value.text for name, value in match},
            change.variable,
            change.value.text,
        )
        for fix in fixes
        for match in fix.matches
        for change in fix.assignments
    ], unparsed


def test_case_breaks_comments_and_quotes_make_no_difference():
    program = """* if k = 'no' then x = 1, and don't;
        /* if k = 'no' then x = 2; */ IF K
           EQ 'a;b' /* ; */ THEN X = 'O''Neil; /* */';
        else if (k = "c" or k in ('d' 'e')) & day = '03feb2020'D then do;
            x = -1.5e3; %* note; y = .A;
        end;
        if other = 1 then x = 2; put "if k = 'no' then x = 3;";
        cards;
        if k = 'no' then x = 4 '
        ;
        if k = 5 then 'odd name'n = '';"""
    day = {"day": "03feb2020"}
    assert fixes_in(program) == (
        [
            (2, {"k": "a;b"}, "x", "O'Neil; /* */"),
            *(
                (4, {"k": k} | day, *change)
                for k in "cde"
                for change in (("x", "-1.5e3"), ("y", "."))
            ),
            (11, {"k": "5"}, "odd name", ""),
        ],
        [],
    )


@pytest.mark.parametrize(
    "statement",
    [
        "if k = 'a' then delete;",
        "if k = 'a' then x = x + 1;",
        "if k = 'a' then x = 1 + 1;",
        "if k ne 'a' then x = 1;",
        "if k =: 'a' then x = 1;",
        "if not (k = 'a') then x = 1;",
        "if k = 'a' and age > 1 then do; x = 1; y = 2; end;",
        'if k = "&id" then x = 1;',
        "if k = &id then x = 1;",
        "if k = 'a';",
        "where k = 'a';",
        "update t set x = 1 where k = 'a';",
        "select (k); when ('a') x = 1; otherwise; end;",
        "x = ifn(k = 'a', 1, x);",
        "if k = 'a' then do; if y = 1 then do; x = 1; end; end;",
        "title 'never closed;",
    ],
)
def test_other_statements_on_a_key_are_reported(statement):
    assert fixes_in("x = k;\n" + statement) == ([], [2])


def test_a_block_ends_at_its_own_end():
    program = "if k = 1 then do;\ndo i = 1 to 2; z = 1; end;\nx = 1; end;\nelse x = 2;\ny = 3;"
    assert fixes_in(program) == ([(1, {"k": "1"}, "x", "1")], [2, 4])


def test_a_program_reads_what_its_statements_name():
    program = """libname lib 'x'; * set lib.comment; /* from lib.block */ title "set lib.text";
        data lib.out; SET other.a LIB.One (where=(x > 1)) lib . two; run;
        data b; if _n_ = 1 then merge lib.three(in=a) mylib.no; set lib.&release; run;
        proc sql; create table lib.made as select * from x, lib.four f
            left join lib.five on f.id = 1 where lib.column = 1;"""
    assert members_read(program, "Lib") == {"one", "two", "three", "four", "five", "&release"}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_notes_are_read_across_wraps_and_page_headers(encoding):
    log = (
        "NOTE: There were 7 observations read from the data set\r\n"
        "\f2      Café registry        12:57 Saturday, August 15, 2015\r\n\r\n"
        "      LIB.BUILT_2020.\r\n"
        "12   put 'NOTE: There were 1 observations read from the data set LIB.ECHOED.';\r\n"
        "WARNING: The data set OUT.BROKEN may be incomplete.\r\n"
        "NOTE: The data set OUT.CHILD has 7\r\n      observations and 2 variables.\r\n"
        "NOTE: Table OUT.SQL created, with 1 rows and 1 columns."
    )
    assert list(accesses(log.encode(encoding).splitlines(keepends=True))) == [
        ("read", "lib", "built_2020"),
        ("wrote", "out", "child"),
        ("wrote", "out", "sql"),
    ]


def test_logs_written_by_sas(shared):
    found = {}
    for path in (shared / "sas" / "logs").iterdir():
        text = path.read_bytes()
        found[path.stem] = list(accesses(text.splitlines()))
        verbs = [access.verb for access in found[path.stem]]
        assert verbs.count("read") == text.count(b"observations read from the data set")
        assert verbs.count("wrote") == len(
            re.findall(rb" has \d+ observations|created, with", text)
        )
    assert ("read", "source", "advs") in found["WPCT-F.07.06"]
    assert ("read", "work", "sl_out_group_subset_info") in found["disposition_fda"]


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(PROGRAM_PIECES), max_size=40).map(" ".join))
def test_any_text_is_a_program(text):
    fixes, unparsed = inline_fixes(text, ["k"])
    assert all(1 <= line <= text.count("\n") + 1 for line in [f.line for f in fixes] + unparsed)
    assert all(member == member.lower() for member in members_read(text, "lib"))


@settings(max_examples=300)
@given(st.binary() | st.lists(st.sampled_from(LOG_PIECES), max_size=40).map(b" ".join))
def test_any_bytes_are_a_log(data):
    assert len(list(accesses(data.splitlines()))) <= data.replace(b"\0", b"").count(b"NOTE:")


def steps(work):
    """The lines of Python that `work` runs: a measure of time that no machine changes."""
    count = 0

    def counter(frame, event, argument):
        nonlocal count
        count += 1
        return counter

    previous = sys.gettrace()
    sys.settrace(counter)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


def parse_all(text):
    inline_fixes(text, ["k"])
    members_read(text, "lib")
    list(accesses(text.encode().splitlines()))


@settings(max_examples=40)
@given(
    st.sampled_from(["", "if k = 1 ", "if ", "set ", "NOTE: \n"]),
    st.lists(st.sampled_from(PROGRAM_PIECES), min_size=1, max_size=5).map(" ".join),
)
def test_work_grows_no_faster_than_the_text(start, unit):
    short, long = (steps(lambda n=n: parse_all(start + f"{unit} " * n)) for n in (30, 240))
    assert long <= 10 * short


@pytest.mark.parametrize(
    "unit", ["/*", "'", "'%'", '"a', "* ", "1", "1e", " ", "a&", "%*", "cards;"]
)
def test_a_megabyte_of_one_opening_does_not_hang(unit):
    # Steps inside a regular expression cannot be counted; a quadratic one would take hours here.
    text = unit * (1_000_000 // len(unit) if unit not in ("'%'", '"a', "cards;") else 60_000)
    assert inline_fixes(text, ["k"])[0] == []
    assert list(accesses([text.encode(), b"NOTE: " + text.encode()])) == []
