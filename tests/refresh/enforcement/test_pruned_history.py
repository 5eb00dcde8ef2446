"""A prune changes no verdict of a condition."""

import datetime as dt
import random

import pytest

import tablewright as tw
from tests.refresh.enforcement.test_lateness import event, events_in, timely, used

NOTHING = dt.timedelta(0)


@pytest.mark.parametrize("on_violation", ["quarantine", "hold"])
def test_a_row_that_has_not_been_judged_stays_late(store, on_violation):
    events, node = events_in(store), timely(on_violation=on_violation)
    events.insert([event(1, 0)])
    store.refresh(node)
    events.insert([event(2, 30)])
    events.insert([event(3, 1)])
    events.delete("id = 2")
    events.upsert([event(1, 2), event(3, 2)])
    for _ in range(2):
        store.prune(NOTHING)
        assert store.refresh(node)[node].outcome != "ok"
        assert used(store) == [1]
    store.admit_late(node, events)
    store.refresh(node)
    assert store.prune(NOTHING) >= 2
    assert used(store) == [1, 3]


@pytest.mark.parametrize("key", ["id", None])
def test_a_deleted_key_is_still_known_to_a_table_s_check(store, key):
    columns, checks = {"id": "integer", "seen": "timestamp"}, [tw.arrives_within("seen", "3 days")]
    events = store.table("events", columns=columns, key=key, checks=checks)
    for _ in range(2):
        events.replace([event(1, 0), event(2, 30)])
        events.delete("id = 1")
    assert store.prune(NOTHING) == 1
    events.insert([event(1, 0)])
    with pytest.raises(tw.ContractError, match="arrives_within"):
        events.insert([event(3, 0)])
    store.check()


def test_a_condition_on_the_clock_is_not_tested_again(store):
    events, soon = events_in(store), dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)
    node = tw.derived("d", "from events", requires={"events": ["id > 1 or seen > now()"]})
    events.insert([{"id": 1, "seen": soon.replace(tzinfo=None)}, event(2, 0)])
    store.refresh(node)
    events.upsert([event(2, 1)])
    store.prune(NOTHING)
    assert [check.rows for check in store.refresh(node)[node].report.preconditions] == [1]


@pytest.mark.parametrize(("key", "also"), [("id", ()), (None, ()), (None, [tw.unique("id")])])
def test_random_histories_give_the_same_rows_with_prunes(store, tmp_path, key, also):
    rng, node = random.Random(str(key)), timely(also=also)
    with tw.open(tmp_path / "unpruned.duckdb") as unpruned:
        for step in range(16):
            rows = [event(id, rng.choice([0, 2 * step])) for id in rng.sample(range(3 + step), 3)]
            for each in (store, unpruned):
                events_in(each, key).replace(rows)
            store.prune(NOTHING)
            if step % 3 == 0:
                stages = [each.refresh(node)[node] for each in (store, unpruned)]
                assert stages[0].quarantined == stages[1].quarantined
                assert used(store) == used(unpruned)
    store.check()
