from concurrent.futures import ThreadPoolExecutor

import pytest

import tablewright as tw
from tests.api.helpers import pairs, rows_of, simple


def test_several_writes_make_one_commit_that_others_see_only_whole(store, url):
    a, b = simple(store, "a"), simple(store, "b")
    with tw.open(url) as other, store.transaction(message="both"):
        a.insert(pairs((1, 1), (2, 2)))
        a.upsert(pairs((1, 10)))
        b.insert(pairs((1, 1)))
        assert a.count() == 2
        assert other.table("a").count() == 0
        with ThreadPoolExecutor() as pool:
            assert pool.submit(a.count).result() == 0
    [commit] = store.log()
    assert (commit.message, commit.tables) == ("both", {"a": (2, 0, 0), "b": (1, 0, 0)})
    assert a.history().num_rows == 2


def test_an_exception_undoes_everything(store):
    t = simple(store)
    with pytest.raises(KeyError), store.transaction():
        t.insert(pairs((1, 1)))
        made = simple(store, "made")
        made.insert(pairs((1, 1)))
        raise KeyError
    assert (store.version, store.tables(), t.count()) == (0, ["t"], 0)
    assert made.insert(pairs((1, 1))).version == 1


@pytest.mark.parametrize("key", ["id", None])
def test_clearing_and_writing_back_changes_only_what_differs(store, key):
    t = simple(store, key=key)
    t.insert(pairs((1, 1), (2, None), (3, 3)))
    for last in (3, 30):
        with store.transaction():
            t.delete("true")
            t.insert(pairs((1, 1), (2, None)))
            t.insert(pairs((3, last)))
    assert [c.tables["t"] for c in store.log()] == [(0, 1, 0) if key else (1, 0, 1), (3, 0, 0)]
    assert t.history().num_rows == 4
    store.check()


def test_a_refused_write_can_be_caught_but_a_failed_statement_spoils_the_commit(store):
    t = simple(store)
    with store.transaction():
        t.insert(pairs((1, 1)))
        with pytest.raises(tw.DataError):
            t.insert(pairs((1, 1)))
    with pytest.raises(tw.StoreError, match="earlier step"), store.transaction():
        t.insert(pairs((2, 2)))
        with pytest.raises(tw.QueryError):
            t.delete("cast('x' || id as integer) = 1")
    assert rows_of(t.read()) == [(1, 1)]


def test_a_token_commits_once(store):
    t = simple(store)
    with store.transaction(token="once"):
        t.insert(pairs((1, 1)))
    with pytest.raises(tw.StoreError, match="already committed"), store.transaction(token="once"):
        t.insert(pairs((2, 2)))
    assert (store.committed("once"), store.committed("never"), t.count()) == (1, None, 1)


def test_threads_share_a_store(store):
    t = simple(store)
    with ThreadPoolExecutor(4) as pool:
        writes = list(pool.map(lambda i: t.insert(pairs((i, t.count()))), range(20)))
    assert sorted(write.version for write in writes) == list(range(1, 21))
