import pytest

import tablewright as tw
from tests.api.helpers import pairs, rows_of, simple


def test_the_order_of_declared_columns_changes_nothing(store):
    simple(store).replace(pairs((1, 2)))
    t = store.table("t", columns={"value": "int4", "id": "INTEGER"}, key=["id"])
    assert not t.replace([{"value": 2, "id": 1}])
    assert store.version == 1


def test_adding_and_widening_just_work(store):
    simple(store).replace(pairs((1, 2)))
    t = store.table("t", columns={"id": "bigint", "value": "double", "note": "text"}, key="id")
    t.upsert([{"id": 2**40, "value": 0.5, "note": "new"}])
    assert rows_of(t.read()) == [(1, 2.0, None), (2**40, 0.5, "new")]
    old = t.read(version=1)
    assert (old.column_names, str(old["value"].type)) == (["id", "value"], "int32")


def test_extra_columns(store):
    row = [{"id": 1, "value": 1, "more": "x"}]
    with pytest.raises(tw.SchemaError, match="more"):
        simple(store).replace(row)
    simple(store, extra="ignore").replace(row)
    assert list(store.table("t").columns) == ["id", "value"]
    assert simple(store, extra="add").replace(row) == tw.Write(4, 0, 1, 0)
    assert rows_of(simple(store).read()) == [(1, 1, "x")]


@pytest.mark.parametrize(
    "declared",
    [
        {"columns": {"id": "int"}},
        {"columns": {"id": "int", "value": "smallint"}},
        {"columns": {"id": "int", "renamed": "int"}},
        {"key": "value"},
    ],
)
def test_a_change_that_could_lose_data_needs_alter(store, declared):
    simple(store).replace(pairs((1, 2)))
    with pytest.raises(tw.SchemaError, match="alter"):
        store.table("t", **declared)


def test_alter_keeps_old_versions_and_restore_undoes_it(store):
    t = store.table(
        "t", columns={"id": "int", "a": "text", "b": "int"}, key="id", indexes=["a", "b"]
    )
    t.replace([{"id": 1, "a": "10", "b": 5}, {"id": 2, "a": "20", "b": 5}])
    before = t.read().sort_by("id")
    t.alter(rename={"a": "b", "b": "a"})
    t.alter(drop="a", types={"b": "integer"}, key="b", add={"a": "date"})
    assert (t.columns, t.key) == ({"id": "integer", "b": "integer", "a": "date"}, ("b",))
    assert rows_of(t.read()) == [(1, 10, None), (2, 20, None)]
    assert t.read(version=1).sort_by("id") == before
    assert {"a@2", "b@2"} <= set(t.history().column_names)
    t.restore(1)
    assert (t.read().sort_by("id"), t.key) == (before, ("id",))
    store.check()


def test_a_refused_alter_changes_nothing(store):
    t = simple(store)
    t.replace(pairs((1, 70_000), (2, 70_000)))
    for change in ({"types": {"value": "smallint"}}, {"key": "value"}, {"drop": "id"}):
        with pytest.raises(tw.DataError):
            t.alter(**change)
    with pytest.raises(tw.DefinitionError, match="twice"):
        t.alter(rename={"value": "ID"})
    assert (store.version, t.columns) == (1, {"id": "integer", "value": "integer"})
