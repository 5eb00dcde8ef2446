"""The codebook, and labels in `tablewright tables`."""

import csv
import json
from decimal import Decimal

import pytest

import tablewright as tw
from tablewright.cli import main
from tests.labels.labelled import SEX, labelled, patients


def codes(store, table, column, **when):
    rows = store.codebook(table, **when).to_pylist()
    own = [row for row in rows if row["column"] == column and not row["type"]]
    return [(row["code"], row["code_label"], row["count"]) for row in own]


def test_it_counts_rows_and_codes_now_and_at_a_release(store):
    table = patients(store)
    store.release("first")
    table.replace({"id": [1, 2, 3, 4], "sex": [1, 1, 10, None], "age": [5] * 4})
    store.table("patients", comments={"sex": "Gender"})
    store.table("later").replace([{"tags": ["a"]}])
    described = [tuple(row.values())[:8] for row in store.codebook().to_pylist() if row["type"]]
    assert described == [
        ("later", "tags", "text[]", None, None, 1, 0, 1),
        ("patients", "id", "bigint", None, None, 4, 0, 4),
        ("patients", "sex", "bigint", "Gender", "%8.0g", 4, 1, 2),
        ("patients", "age", "bigint", "Age", None, 4, 0, 1),
    ]
    refused = (".a", "Refused", None)
    now = [("1", "Male", 2), ("2", "Female", 0), ("10", None, 1), refused]
    assert codes(store, table, "sex") == now
    then = [("1", "Male", 2), ("2", "Female", 1), refused]
    assert codes(store, None, "sex", release="first") == then
    assert set(store.codebook(release="first")["table"].to_pylist()) == {"patients"}


@pytest.mark.parametrize(
    ("kind", "code", "other", "expected"),
    [
        ("real", 0.1, float("nan"), ["0.1", "nan"]),
        ("decimal(4,2)", Decimal("0.1"), 2, ["0.1", "2"]),
        ("boolean", False, True, ["false", "true"]),
        ("text", "'); --", "b", ["'); --", "b"]),
    ],
)
def test_codes_of_each_type_are_counted(store, kind, code, other, expected):
    table = store.table("t", columns={"a b": kind}, value_labels={"a b": {code: "It"}})
    table.replace({"a b": [code, code, other]})
    assert codes(store, "t", "a b") == [(expected[0], "It", 2), (expected[1], None, 1)]


@pytest.mark.parametrize("count", [51, 200])
def test_the_values_of_a_measurement_are_summed(store, count):
    table = store.table("t", value_labels={"kg": {999: "Unknown", 998: "Refused"}})
    table.replace({"kg": [*range(count), 0, 999]})
    summed = (None, f"({count} other values)", count + 1)
    assert codes(store, "t", "kg") == [("998", "Refused", 0), ("999", "Unknown", 1), summed]


def test_it_shows_no_key_or_cell_of_a_corrected_table(store, url, capsys):
    rows = {"id": [70707, 80808], "sex": [1, 55555]}
    table = store.table("people", key="id", corrections=True, vintages=True)
    table.replace(labelled(rows, id=tw.Labels("Who", {70707: "Kari"}), sex=SEX))
    store.refresh(tw.derived("d", "from people_vintages"), tw.derived("e", "from d"))
    names = ["people", "people_vintages", "e"]
    assert all(codes(store, name, "sex")[2] == (None, "(1 other value)", 1) for name in names)
    store.close()
    for words in (["codebook", *names], ["tables", "people"], ["tables", "e", "--json"]):
        assert main([*words, "--store", url]) == 0
        printed = capsys.readouterr().out
        assert [x for x in ("Who", "70707", "Kari", "55555") if x in printed] == ["Who"]


def test_the_commands_print_and_write_labels(duckdb_url, tmp_path, capsys):
    with tw.open(duckdb_url) as store:
        patients(store)

    def run(*words):
        assert main([*words, "--store", duckdb_url]) == 0
        return capsys.readouterr().out

    assert "1 = Male, 2 = Female, .a = Refused" in run("tables", "patients")
    listed = json.loads(run("tables", "patients", "--json"))[1]
    assert (listed["label"], listed["value_labels"][0]) == ("Sex", [1, "Male"])
    lines = [line.split() for line in run("codebook").splitlines()]
    assert lines[4:6] == [["sex", "bigint", "%8.0g", "0", "2", "Sex"], ["1", "2", "Male"]]
    run("codebook", "patients", "--output", str(tmp_path / "book.csv"))
    written = list(csv.DictReader((tmp_path / "book.csv").read_text().splitlines()))
    assert [row["code_label"] for row in written] == ["", "", "Male", "Female", "Refused", ""]
