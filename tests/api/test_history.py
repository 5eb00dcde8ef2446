import datetime as dt

import pytest

import tablewright as tw
from tests.api.helpers import pairs, rows_of, simple

OPEN = 2147483647


def test_a_row_that_returns_has_two_windows_and_no_net_change(store):
    t = simple(store)
    for rows in (pairs((1, None)), [], pairs((1, None)), pairs((1, 5))):
        t.replace(rows)
    assert rows_of(t.history()) == [(1, 5, 4, None), (1, None, 1, 2), (1, None, 3, 4)]
    assert rows_of(t.read(version=3)) == [(1, None)]
    assert t.changes(1, 3).num_rows == 0
    assert rows_of(t.changes(1)) == [("after", 1, 5), ("before", 1, None)]
    assert t.history("value = ?", [5]).num_rows == 1


def test_versions_by_release_and_time(store):
    t = simple(store)
    t.replace(pairs((1, 1)))
    store.release("v1")
    pinned = t.pinned()
    t.replace(pairs((1, 2)))
    first = store.log()[-1].time
    for when in ({"release": "v1"}, {"version": 1}, {"at": first}, {"at": first.isoformat()}):
        assert rows_of(t.read(**when)) == rows_of(store.sql("from t", **when)) == [(1, 1)]
    assert rows_of(pinned.read()) == [(1, 1)]
    assert rows_of(t.read(at=store.log()[0].time.date())) == [(1, 2)]
    for when in ({"release": "v2"}, {"version": 3}, {"at": dt.date(2000, 1, 1)}):
        with pytest.raises(tw.NotFoundError):
            t.read(**when)
    with pytest.raises(tw.DefinitionError, match="for good"):
        store.release("v1")
    with pytest.raises(tw.DefinitionError, match="only one"):
        t.read(version=1, release="v1")


def test_history_by_release(store):
    t = simple(store)
    t.replace(pairs((1, 1), (2, 2)))
    store.release("first")
    t.replace(pairs((1, 99), (2, 2), (3, 3)))
    t.replace(pairs((1, 1), (2, 20)))
    store.release("second")
    t.replace(pairs((1, 1), (4, 4)))
    expected = [(1, 1, 1, OPEN), (2, 2, 1, 1), (2, 20, 2, 2), (4, 4, 3, OPEN)]
    assert rows_of(t.history(by="release")) == expected


def test_sql_sees_every_table_at_one_version(store):
    a, b = simple(store, "anon.a"), simple(store, "b")
    a.replace(pairs((1, 7)))
    b.replace(pairs((1, 2)))
    a.replace([])
    query = """
        with b as (select * from b where value = $1)
        select anon.a.value / b.value as share, '$1 ?' as text from anon.a join b using (id)"""
    assert store.sql(query, [2], version=2).to_pylist() == [{"share": 3.5, "text": "$1 ?"}]
    assert store.sql(query, [2]).num_rows == 0
    for statement in ("delete from b", "select 1; drop view b", "create table x as select 1"):
        with pytest.raises(tw.DefinitionError):
            store.sql(statement)
    with pytest.raises(tw.NotFoundError):
        store.sql("select * from _tablewright_missing")


def test_prune_keeps_releases_and_recent_versions(store):
    t = simple(store)
    for value in range(1, 6):
        t.replace(pairs((1, value)))
        if value == 2:
            store.release("paper")
    assert store.prune(keep="1 day") == 0
    assert store.prune(keep=dt.timedelta(0)) == 3
    assert rows_of(t.read(release="paper")) == [(1, 2)]
    assert t.changes("paper").num_rows == 2
    for read in (lambda: t.read(version=3), lambda: t.changes(1), lambda: t.restore(4)):
        with pytest.raises(tw.NotFoundError, match="pruned"):
            read()
    store.check()


def test_restore_is_a_commit(store):
    t = simple(store)
    t.replace(pairs((1, 1), (2, 2)))
    t.replace(pairs((1, 10)))
    assert t.restore(version=1) == tw.Write(3, 1, 1, 0)
    assert rows_of(t.read()) == [(1, 1), (2, 2)]
    assert rows_of(t.read(version=2)) == [(1, 10)]


def test_batches_outlive_later_writes(store):
    t = simple(store)
    t.replace(pairs((1, 1)))
    reader = t.batches()
    t.replace([])
    store.close()
    assert rows_of(reader.read_all()) == [(1, 1)]


def test_a_query_never_drops_the_offset_of_a_time(store):
    with pytest.raises(tw.SchemaError, match="TIME WITH TIME ZONE"):
        store.sql("select timetz '10:00:00+02' as at_clock")
