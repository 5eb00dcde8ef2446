import datetime as dt
import decimal
import math
import uuid

import pyarrow as pa
import pytest

import tablewright as tw
from tests.api.helpers import bag, counts, pairs, rows_of, simple


def test_each_write_counts_keys_and_a_repeat_makes_no_commit(store):
    t = simple(store)
    assert t.replace(pairs((1, 1), (2, 2), (3, 3))) == tw.Write(1, 3, 0, 0)
    assert t.replace(pairs((1, 1), (2, 20), (4, 4))) == tw.Write(2, 1, 1, 1)
    assert t.replace(pairs((4, 4), (2, 20), (1, 1))) == tw.Write(2, 0, 0, 0)
    assert t.upsert(pairs((1, 10), (2, 20), (5, None))) == tw.Write(3, 1, 1, 0)
    assert t.insert(pairs((6, 6))) == tw.Write(4, 1, 0, 0)
    assert t.delete("value > ?", [15]) == tw.Write(5, 0, 0, 1)
    assert t.keep("value < 10") == tw.Write(6, 0, 0, 2)
    assert not t.delete("false")
    assert rows_of(t.read()) == [(4, 4), (6, 6)]
    assert [commit.version for commit in store.log()] == [6, 5, 4, 3, 2, 1]
    assert counts(t.replace([])) == (0, 0, 2)


@pytest.mark.parametrize("verb", ["replace", "upsert", "insert"])
def test_a_bad_key_refuses_the_whole_write(store, verb):
    t = simple(store)
    write = getattr(t, verb)
    with pytest.raises(tw.DataError, match="2 rows have a duplicate key"):
        write(pairs((1, 1), (1, 1)))
    t.insert(pairs((1, 1), (2, 2)))
    for rows, message in [
        (pairs((7, 7), (None, 1)), "1 row has a NULL in the key"),
        (pairs((7, 7), (7, 8)), "2 rows have a duplicate key"),
        (pairs((1, 1), (1, 1), (2, 2)), "2 rows have a duplicate key"),
        (pairs((1, 1), (1, 5)), "2 rows have a duplicate key"),
        (pairs((1, 1), (1, 1), (7, 7), (7, 7)), "4 rows have a duplicate key"),
    ]:
        with pytest.raises(tw.DataError, match=message) as refused:
            write(rows)
        assert refused.value.rows.num_rows == int(message[0])
    with pytest.raises(tw.DataError):
        write(None)
    assert rows_of(t.read()) == [(1, 1), (2, 2)]
    assert store.version == 1


def test_insert_refuses_a_stored_key(store):
    t = simple(store)
    t.insert(pairs((1, 1)))
    with pytest.raises(tw.DataError, match="already in the table"):
        t.insert(pairs((1, 1), (2, 2)))


def test_scopes(store):
    t = store.table("t", columns={"id": "int", "week": "date", "place": "text"}, key="id")

    def rows(*cells):
        return [{"id": i, "week": dt.date(2026, 1, day), "place": p} for i, day, p in cells]

    t.replace(rows((1, 1, "a"), (2, 1, None), (3, 8, "a"), (4, 15, "b"), (5, 15, "a")))
    assert counts(t.replace(rows((1, 1, "a")), {"week": ["2026-01-01", "2026-01-08"]})) == (0, 0, 2)
    assert counts(t.replace(rows((6, 15, "b")), ["week", "place"])) == (1, 0, 1)
    assert counts(t.replace(rows((7, 1, None)), {"place": [None]})) == (1, 0, 0)
    combinations = [{"week": "2026-01-01", "place": None}, {"week": "2026-01-15", "place": "a"}]
    assert counts(t.replace([], combinations)) == (0, 0, 2)
    assert not t.replace([], "week")
    assert not t.replace([], {"week": []})
    with pytest.raises(tw.DataError, match="1 row has a value outside the scope"):
        t.replace(rows((8, 1, "a"), (9, 8, "a")), {"week": dt.date(2026, 1, 1)})
    with pytest.raises(tw.DataError, match="already has outside the scope"):
        t.replace(rows((1, 8, "a")), "week")
    with pytest.raises(tw.SchemaError, match="Did you mean 'week'"):
        t.replace([], "weak")
    assert sorted(t.read("id")["id"].to_pylist()) == [1, 6]


def test_a_scope_of_many_values(store):
    t = simple(store)
    t.replace(pairs(*((i, i) for i in range(1500))))
    assert counts(t.replace(pairs((5, 0)), {"id": range(1000)})) == (0, 1, 999)


def test_a_large_comparison_is_made_in_key_ranges(store, monkeypatch):
    monkeypatch.setattr("tablewright.storage.slices.ROWS_PER_SLICE", 100)
    t = simple(store)
    t.replace(pairs(*((i, i) for i in range(1000))))
    rows = pairs(*((i, i + (i % 10 == 0)) for i in range(-5, 1005) if i != 501))
    for bad, fault in (((None, 0), "NULL in the key"), ((700, 701), "duplicate key")):
        with pytest.raises(tw.DataError, match=fault):
            t.replace(rows + pairs(bad))
    assert counts(t.replace(rows)) == (10, 100, 1)
    assert t.read().sort_by("id").to_pylist() == rows


def test_a_table_without_a_key_is_a_bag(store):
    t = simple(store, key=None)
    t.insert(pairs((1, None), (1, None), (1, None), (2, 2)))
    assert counts(t.replace(pairs((1, None), (2, 2), (2, 2), (2, 2)))) == (2, 0, 2)
    assert bag(t.read()) == {(1, None): 1, (2, 2): 3}
    assert bag(t.changes(1)) == {("removed", 1, None): 2, ("added", 2, 2): 2}
    with pytest.raises(tw.DataError, match="no key"):
        t.upsert(pairs((1, 1)))


def test_tolerance(store):
    t = store.table("t", columns={"id": "int", "value": "double"}, key="id", tolerance=1e-6)
    cases = [
        (1e6, 1e6 + 0.5, False),
        (1e6, 1e6 + 2, True),
        (0.0, 5e-7, False),
        (0.001, 0.001 + 5e-7, True),
        (math.nan, math.nan, False),
        (math.nan, 1.0, True),
        (1.0, math.nan, True),
        (math.inf, 1.0, True),
        (math.inf, math.inf, False),
        (1.7e308, -1.7e308, True),
        (None, 0.0, True),
        (0.0, None, True),
    ]
    t.replace(pairs(*((i, case[0]) for i, case in enumerate(cases))))
    t.replace(pairs(*((i, case[1]) for i, case in enumerate(cases))))
    assert set(t.changes(1)["id"].to_pylist()) == {i for i, case in enumerate(cases) if case[2]}
    assert rows_of(t.read(where="id = 0")) == [(0, 1e6)]


def test_diff_writes_nothing(store):
    t = simple(store)
    t.replace(pairs((1, 1), (2, 2), (3, 3)))
    diff = t.diff(pairs((1, 1), (2, 20), (4, 4)))
    assert counts(diff) == (1, 1, 1)
    assert diff.rows["change"].to_pylist() == ["before", "after", "removed", "added"]
    assert not t.diff(pairs((1, 1)), "id")
    assert store.version == 1


def test_every_type_comes_back_exactly(store):
    texts = ["", 'a,"b"\r\n\\.', "\ufeffNULL 😀\\"]
    columns = {
        "boolean": [True, False],
        "tinyint": [-128, 127],
        "bigint": [-(2**63), 2**63 - 1],
        "hugeint": [decimal.Decimal(10**30)],
        "real": [0.5, 3.4028234663852886e38],
        "double": [0.1 + 0.2, 5e-324, -math.inf],
        "decimal(25,3)": [decimal.Decimal("82544000000000707.520")],
        "decimal(20,15)": [decimal.Decimal("1E-15")],
        "text": texts,
        "blob": [b"", b"\x00\xff\\"],
        "date": [dt.date(1, 1, 1), dt.date(9999, 12, 31)],
        "time": [dt.time(23, 59, 59, 999_999)],
        "timestamp": [dt.datetime(1583, 1, 1, 0, 0, 0, 1)],
        "timestamptz": [dt.datetime(2026, 3, 29, 1, 30, tzinfo=dt.UTC)],
        "interval": [pa.MonthDayNano((14, -2, 3_000_001_000))],
        "uuid": [str(uuid.UUID(int=7))],
        "text[]": [[], [None, *texts]],
        "double[]": [[1.5, None]],
    }
    rows = [
        {"id": i} | {name: cells[i] if i < len(cells) else None for name, cells in columns.items()}
        for i in range(4)
    ]
    for name, key in (("keyed", "id"), ("bag", None)):
        t = store.table(name, columns={"id": "int"} | {kind: kind for kind in columns}, key=key)
        t.replace(rows)
        assert t.read().sort_by("id").to_pylist() == rows
        assert not t.replace(t.read())
        assert not t.replace(t.batches(), [name for name in columns if "[" not in name])
        assert counts(t.replace([])) == (0, 0, 4)


def test_any_name_works(store):
    long = "é" * 40
    names = ["select", "two words", "q\"uo'te", "valid_from", "valid_to", "rowid", "xmin", "c1"]
    names += [
        "sign",
        "change",
        "weight",
        "present",
        "rid",
        "%s $1 ?",
        "a.b",
        long + "1",
        long + "2",
    ]
    for key in (["select", long + "1"], None):
        t = store.table(
            f'Ordre "x".{long}; drop {key}', columns=dict.fromkeys(names, "int"), key=key
        )
        first, second = ({name: i + shift for i, name in enumerate(names)} for shift in (0, 1))
        t.replace([first])
        t.replace([first | {"xmin": 0}, second], ["valid_from", "rowid"])
        assert t.read(where=f'xmin = 7 and "{long}2" = 17').to_pylist() == [second]
        assert t.changes().column_names == ["change_", *names]
        assert t.history().num_rows == t.history(by="release").num_rows + 1 == 3
        assert counts(t.delete("rowid = 5 and valid_from = 3")) == (0, 0, 1)
    store.check()


def test_names_ignore_case_and_the_default_schema(store):
    simple(store, "Cases").replace([{"ID": 1, "Value": 2}])
    assert store.table("public.cases").count() == store.table("main.CASES").count() == 1
    assert store.tables() == ["Cases"]
    with pytest.raises(tw.NotFoundError, match="Did you mean 'Cases'"):
        store.table("case").read()


def test_the_widest_table(store):
    row = {f"column {i}": i for i in range(1500)}
    t = store.table("wide", columns=dict.fromkeys(row, "smallint"), key="column 0")
    t.replace([row])
    assert counts(t.replace([row | {"column 1499": 0}])) == (0, 1, 0)
    with pytest.raises(tw.LimitError):
        store.table("wider", columns=dict.fromkeys([*row, "one more"], "int"))


def test_conditions_are_only_conditions(store):
    t = simple(store)
    t.replace(pairs((1, 1), (2, 2)))
    for where in ["1=1; drop table t", "id = 1) or (true", "c1 = 1", "valid_from = 1", "id", ""]:
        with pytest.raises(tw.DefinitionError):
            t.delete(where)
    assert not t.delete("cast(id as text) = $text", {"text": "1' or '1'='1"})
    simple(store, "other").replace(pairs((2, 0)))
    assert counts(t.delete("id in (select id from other)")) == (0, 0, 1)


def test_a_driver_error_quotes_no_cell(store):
    t = store.table("t", columns={"name": "text"})
    t.insert([{"name": "SECRET"}])
    with pytest.raises(tw.QueryError) as failed:
        t.delete("cast(name as integer) > 0")
    assert "SECRET" not in str(failed.value)
    assert failed.value.__context__ is None
    assert t.count() == 1


@pytest.mark.parametrize("key", [["a"], ["a", "b"]])
@pytest.mark.parametrize(
    ("first", "last", "fault"),
    [(0, 49_998, "duplicate"), (0, 7, "duplicate"), (None, 49_999, "NULL"), (0, None, "NULL")],
)
def test_one_bad_key_among_many_sorted_rows_is_refused(store, key, first, last, fault):
    table = store.table("t", key=key)
    rows = pa.table({"a": [first, *range(1, 49_999), last], "b": ["x"] * 50_000})
    with pytest.raises(tw.DataError, match=fault):
        table.insert(rows)
