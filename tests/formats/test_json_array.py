"""JSON arrays as rows."""

import json
from decimal import Decimal

import pytest

import tablewright as tw
from tablewright.formats import json_lines
from tests.formats.reading import read, values


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "rows.json").write_bytes(text.encode())
        return tmp_path / "rows.json"

    return save


@pytest.mark.parametrize("indent", [None, 2])
def test_the_rows_do_not_depend_on_where_chunks_end(saved, monkeypatch, indent):
    records = [{"n": n * 1e5, "s": 'ø😀"},{' * n, "ok": n > 1, "none": None} for n in range(4)]
    path = saved("\ufeff" + json.dumps(records, indent=indent) + "\r\n")
    for size in (*range(1, 40), 10_000):
        monkeypatch.setattr(json_lines, "CHUNK", size)
        assert read(path)[1] == [tuple(record.values()) for record in records]


def test_numbers_keep_their_digits_and_an_empty_array_has_no_rows(saved):
    number = "82544000000000707.52"
    assert values(saved(f'[{{"a": {number}}}]'), "decimal(25,3)") == [Decimal(number)]
    assert values(saved(" [ ] "), "integer") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1}, {"a": 1.5}]', "object 2, column 'a'"),
        ('[{"a": 1},\n{"a": 2}', "line 2.*cut short"),
        ('[{"a": 1},\n\n{"a": "2', "line 3.*Unterminated"),
        ('[{"a": 1} {"a": 2}]', "a comma or ] is missing"),
        ('[{"a": 1}][{"a": 2}]', "more after the array"),
        ("[[1]]", "not an object"),
        ('{"a": 1}\n{"a": 2}', 'format to "jsonl"'),
        ('[{"a": 1, "a": 2}]', "has a key twice"),
        ('[{"a": "\\ud800"}]', "half of a character"),
        ('[{"a": ' + "[" * 5000 + "]" * 5000 + "}]", "nest"),
    ],
    ids=range(10),
)
def test_a_broken_file_is_refused(saved, monkeypatch, text, message):
    monkeypatch.setattr(json_lines, "CHUNK", 7)
    with pytest.raises(tw.Error, match=message):
        read(saved(text), {"a": "integer"})


def test_a_number_is_a_number_whatever_the_notation_of_text(saved):
    path = saved('[{"a": 1.125, "b": 12E5, "c": "1,5"}, {"a": 1.1250, "b": 1e5, "c": "2"}]')
    rows = [(1.125, 1_200_000, 1.5), (1.125, 100_000, 2)]
    assert read(tw.file(path, decimal=","), {"c": "double"}, extra="add")[1] == [
        (c, a, b) for a, b, c in rows
    ]
