import duckdb
import psycopg
import pytest

import tablewright as tw
from tests.api.helpers import rows_of

OPEN = 2147483647
UPLOAD, CLOSE = "Upload new row", "Replace ValidToVersion in remote"
REPLACE, DELETE = "Replace value in remote", "Delete row in remote"


def frame(*rows):
    names = ("place", "value", "ValidFromVersion", "ValidToVersion")
    return [dict(zip(names, row, strict=True)) for row in rows]


def test_each_case_of_the_table():
    remote = frame(
        *((f"{case} {v}", 1.0, v, OPEN) for case in ("same", "other", "gone") for v in (1, 3)),
        (None, None, 1, OPEN),
    )
    local = frame(
        *((f"same {v}", 1.0000001, 3, 3) for v in (1, 3)),
        *((f"other {v}", 2.0, 3, 3) for v in (1, 3)),
        ("new", 5.0, 3, 3),
        (None, None, 3, 3),
    )
    assert rows_of(tw.compress(remote, local)) == [
        ("gone 1", 1.0, 1, 2, CLOSE),
        ("gone 3", 1.0, 3, OPEN, DELETE),
        ("new", 5.0, 3, OPEN, UPLOAD),
        ("other 1", 1.0, 1, 2, CLOSE),
        ("other 1", 2.0, 3, OPEN, UPLOAD),
        ("other 3", 2.0, 3, OPEN, REPLACE),
    ]
    everything = tw.compress(remote, local, include_unchanged=True)
    assert everything["WhatToDo"].to_pylist().count("No action") == 3


def test_missing_and_empty_sides():
    remote, local = frame(("a", 1, 1, OPEN)), frame(("a", 1.5, 2, 2))
    assert tw.compress(None, None) is None
    assert rows_of(tw.compress(None, local)) == [("a", 1.5, 2, OPEN, UPLOAD)]
    assert tw.compress(remote, None).num_rows == 0
    assert rows_of(tw.compress(remote, [], version=2)) == [("a", 1, 1, 1, CLOSE)]
    assert tw.compress(remote, local, rel_tol=0.6).num_rows == 0
    assert tw.compress(frame(("a", 2**60, 1, OPEN)), frame(("a", 2**60 + 1, 2, 2))).num_rows == 2


def test_names_and_texts_are_keywords():
    plan = tw.compress(
        [{"k": 1, "x": 1, "y": "a", "from": 1, "to": 9999}],
        [{"k": 1, "x": 1, "y": "b", "from": 1, "to": 1}],
        values=["x", "y"],
        from_column="from",
        to_column="to",
        open_marker=9999,
        action_column="do",
        replace_text="it's new",
    )
    assert plan.to_pylist() == [{"k": 1, "x": 1, "y": "b", "from": 1, "to": 9999, "do": "it's new"}]


@pytest.mark.parametrize(
    ("remote", "local", "message"),
    [
        (frame(("a", 1, 1, OPEN)), [frame(("a", 1, 2, 2))[0] | {"x": 1}], "same columns"),
        (
            frame(("a", 1, 1, OPEN)),
            frame(("a", 1, 2, 2), ("a", 2, 2, 2)),
            "more than once in local",
        ),
        (frame(("a", 1, 1, OPEN), ("a", 1, 1, OPEN)), frame(("a", 1, 2, 2)), "once in remote"),
        (frame(("a", 1, 1, OPEN)), frame(("a", 1, 2, 3)), "one and the same version"),
        (frame(("a", 1, 1, 1)), frame(("a", 1, 2, 2)), "not open"),
        (frame(("a", 1, 3, OPEN)), frame(("a", 1, 2, 2)), "newer"),
        (frame(("a", 1, 1, OPEN)), [], "version="),
    ],
)
def test_refusals(remote, local, message):
    with pytest.raises(tw.Error, match=message):
        tw.compress(remote, local)


def test_apply_compress_changes_only_its_scope(url):
    connect = psycopg.connect if url.startswith("postgresql") else duckdb.connect
    with connect(url) as connection:
        connection.execute(
            'create table facts (country text, place text, value float8, "ValidFromVersion" int, '
            f"\"ValidToVersion\" int); insert into facts values ('GH', 'a', 1, 1, {OPEN}), "
            f"('GH', null, 1, 2, {OPEN}), ('GH', 'c', 1, 2, {OPEN}), ('ZA', 'a', 1, 1, {OPEN})"
        )
    local = [row | {"country": "GH"} for row in frame(("a", 2, 2, 2), (None, 3, 2, 2))]
    assert tw.apply_compress(url, "facts", local, scope=["country"]).num_rows == 4
    assert tw.apply_compress(url, "facts", local, scope="country").num_rows == 0
    with pytest.raises(tw.DefinitionError, match="scope"):
        tw.apply_compress(url, "facts", local, scope=[])
    with connect(url) as connection:
        assert connection.execute("select * from facts order by 1, 3, 4").fetchall() == [
            ("GH", "a", 1, 1, 1),
            ("GH", "a", 2, 2, OPEN),
            ("GH", None, 3, 2, OPEN),
            ("ZA", "a", 1, 1, OPEN),
        ]
