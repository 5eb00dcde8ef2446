"""JSON Lines files as rows."""

from datetime import date
from decimal import Decimal

import pytest

import tablewright as tw
from tablewright.formats import json_lines
from tests.formats.reading import read, values


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "CHUNK", 10)

    def save(*lines):
        (tmp_path / "rows.jsonl").write_bytes("\r\n".join(lines).encode())
        return tmp_path / "rows.jsonl"

    return save


def test_types_come_from_the_whole_file(saved):
    types, rows = read(
        saved(
            '\ufeff{"zip": "12345", "n": 1, "day": "2026-04-03", "more": {"a": [1.50, null]}}',
            "  ",
            '{"n": 1e5, "zip": " ", "late": true}',
        )
    )
    assert types == {"zip": "text", "n": "double", "day": "date", "more": "text", "late": "boolean"}
    assert rows == [
        ("12345", 1.0, date(2026, 4, 3), '{"a":[1.50,null]}', None),
        (" ", 100_000.0, None, None, True),
    ]


def test_numbers_keep_their_digits(saved):
    path = saved('{"a": 82544000000000707.52}', '{"a": "1"}', '{"a": null}')
    assert values(path, "decimal(25,3)") == [Decimal("82544000000000707.52"), 1, None]
    assert values(saved('{"a": [1, null]}', '{"a": []}'), "integer[]") == [[1, None], []]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['{"a": 1}', "", '{"a": 1.5}'], "line 3, column 'a'"),
        (['{"a": 1}', '{"a": '], "line 2 is not valid JSON"),
        (['[{"a": 1}]'], "JSON array"),
        (["5"], "not an object"),
        (['{"b": 1}'], "missing column 'a'"),
        (['{"a": 1, "a": 2}'], "line 1 has a key twice"),
        (['{"a": "\\ud800"}'], "half of a character"),
        (['{"a": ' + "[" * 5000 + "]" * 5000 + "}"], "nest"),
    ],
)
def test_a_broken_file_is_refused(saved, lines, message):
    with pytest.raises(tw.Error, match=message):
        read(saved(*lines), {"a": "integer"}, extra="ignore")
