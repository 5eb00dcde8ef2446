"""`arrives_within` as a precondition, and the retention that it allows."""

import datetime as dt
import os
import random
from collections import Counter

import pytest

import tablewright as tw
from tests.contracts.shop import ids, pairs

# The full 1,000 days are run in batches of this many; benchmarks/contracts.py goes day by day.
DAYS_A_BATCH = int(os.environ.get("TABLEWRIGHT_RETENTION_BATCH", "25"))
START = dt.datetime(2020, 1, 1)
DAILY = "select cast(seen as date) as day, count(*) as n from events group by 1"


def events_in(store, key="id"):
    return store.table("events", columns={"id": "integer", "seen": "timestamp"}, key=key)


def event(id, day):
    return {"id": id, "seen": START + dt.timedelta(days=day)}


def timely(query="select id from events", on_violation="quarantine", also=()):
    requires = {"events": [tw.arrives_within("seen", "3 days"), *also]}
    return tw.derived("timely", query, requires=requires, on_violation=on_violation)


def used(store):
    return ids(store.table("timely").read())


@pytest.mark.parametrize("key", ["id", None])
def test_lateness_is_judged_commit_by_commit_and_only_once(store, key):
    events, node = events_in(store, key), timely()
    events.insert([event(1, 0), event(2, 10)])
    store.refresh(node)
    events.insert([event(3, 7), event(4, 20), event(5, 6)])
    events.insert([event(6, 16), event(7, 17)])
    assert store.refresh(node)[node].quarantined == 2
    assert used(store) == [1, 2, 3, 4, 7]
    assert set(store.quarantined(node, events)["conditions"].to_pylist()) == {
        "arrives_within(seen, 3 days)"
    }
    store.refresh(node, strategy="full", audit=True)
    store.refresh(timely("select id, seen from events"))
    assert used(store) == [1, 2, 3, 4, 7]


def test_a_revision_is_not_late_and_a_corrected_time_is_released(store):
    events, node = events_in(store), timely()
    events.insert([event(1, 0), event(2, 10)])
    store.refresh(node)
    events.upsert([event(1, 1), event(3, 2), event(4, 2)])
    store.refresh(node)
    assert used(store) == [1, 2]
    events.upsert([event(3, 9), event(4, 3)])
    assert store.refresh(node)[node].quarantine[0].released == 1
    assert used(store) == [1, 2, 3]


def test_without_a_table_key_a_required_key_identifies_rows(store):
    events, node = events_in(store, None), timely(also=[tw.unique("id", keep_last="seen")])
    events.insert([event(1, 0), event(2, 10)])
    store.refresh(node)
    events.insert([event(1, 1), event(3, 1)])
    store.refresh(node, audit=True)
    assert used(store) == [1, 2]
    assert ids(store.quarantined(node, events)) == [1, 3]


@pytest.mark.parametrize("on_violation", ["quarantine", "hold"])
def test_an_operator_admits_late_rows(store, on_violation):
    events, node = events_in(store), timely(on_violation=on_violation)
    events.insert([event(1, 10)])
    store.refresh(node)
    events.insert([event(2, 0), event(3, 1), event(4, 10)])
    assert store.refresh(node)[node].outcome in ("quarantined", "held")
    assert store.admit_late(node, events, "id = 2") == 1
    assert store.refresh(node)[node].outcome in ("quarantined", "held")
    assert used(store) == ([1] if on_violation == "hold" else [1, 2, 4])
    assert store.admit_late(node, events) == 1
    assert store.refresh(node, audit=True)[node].outcome == "ok"
    assert used(store) == [1, 2, 3, 4]


def test_deleting_the_late_row_unblocks_a_failing_node(store):
    events, node = events_in(store), timely(on_violation="error")
    events.insert([event(1, 10)])
    store.refresh(node)
    events.insert([event(2, 0), event(3, 10)])
    with pytest.raises(tw.PreconditionError, match="arrives_within") as raised:
        store.refresh(node)
    assert ids(raised.value.rows) == [2]
    events.delete("id = 2")
    store.refresh(node)
    assert used(store) == [1, 3]


@pytest.mark.parametrize("wild", [dt.datetime(9999, 12, 31), dt.datetime(2023, 1, 1)], ids=str)
def test_one_wild_timestamp_blocks_nothing(store, wild):
    events, node = events_in(store), timely()
    for number in range(4):
        events.insert([event(number, number)] + [{"id": 9, "seen": wild}] * (number == 1))
        assert store.refresh(node)[node].outcome == "ok"
    events.insert([event(8, -1)])
    assert store.refresh(node)[node].quarantined == 1


def test_a_stream_that_resumes_after_years_moves_the_watermark(store):
    events, node = events_in(store), timely()
    for number, day in enumerate([0, 900, 901, 1]):
        events.insert([event(number, day)])
        store.refresh(node)
    assert used(store) == [0, 1, 2]


def test_a_purge_erases_the_record_of_a_late_key_and_keeps_the_others(store):
    events, node = events_in(store), timely()
    events.insert([event(1, 10)])
    store.refresh(node)
    events.insert([event(2, 0), event(3, 0)])
    store.refresh(node)
    events.purge("id = 2")
    assert (used(store), ids(store.quarantined(node, events))) == ([1], [3])
    with store.database.read() as snap:
        [late] = [table for table in snap.tables() if table.kind == "late"]
        stored = f"select c1 from {late.current} union all select c1 from {late.past}"
        assert snap.session.fetch(stored) == [(3,)]


def test_a_purge_leaves_no_trace_of_the_time_that_set_the_watermark(store):
    events, node = events_in(store), timely()
    events.insert([event(1, 9), event(2, 10.5)])
    store.refresh(node)
    events.insert([event(3, 7)])
    store.refresh(node)
    events.purge("id = 2")
    with store.database.read() as snap:
        assert "2020-01-11" not in str(dict(snap.raw_entries))
        [late] = [table for table in snap.tables() if table.kind == "late"]
        [(cutoff,)] = snap.session.fetch(f"select c2 from {late.current}")
        assert cutoff != event(0, 7.5)["seen"]
    events.insert([event(4, 6.5), event(5, 5.5)])
    store.refresh(node, audit=True)
    assert (used(store), ids(store.quarantined(node, events))) == ([1, 4], [3, 5])


def test_a_change_in_a_closed_bucket_restates_it(store):
    events, node = events_in(store), timely(DAILY)
    events.insert([event(day, day) for day in range(10)] + [event(100, 0)])
    [retention] = store.refresh(node)[node].retention
    assert (retention.open, retention.dropped, retention.bound) == (4, 6, 4)
    events.delete("id in (100, 1)")
    events.upsert([event(2, 3)])
    events.insert([event(101, 4)])
    store.refresh(node)
    store.admit_late(node, events)
    stage = store.refresh(node, audit=True)[node]
    assert (stage.strategy, stage.retention[0].open) == ("incremental", 4)
    counts = [(0, 1), (3, 2), (4, 2), *((day, 1) for day in range(5, 10))]
    assert pairs(store, "timely") == [(event(0, day)["seen"].date(), n) for day, n in counts]


def test_state_stays_within_the_bound_over_a_thousand_days(store):
    rng, expected, numbers = random.Random(0), Counter(), iter(range(10**6))
    events, node = events_in(store), timely(DAILY)
    latest = None
    for first in range(0, 1000, DAYS_A_BATCH):
        days = [day - rng.choice([0, 0, 1, 2]) for day in range(first, first + DAYS_A_BATCH)] * 3
        days += [first - 30] * (first % 200 == 100)
        events.insert([event(next(numbers), day) for day in days])
        expected.update(day for day in days if latest is None or day >= latest - 3)
        latest = max(*days, latest or 0)
        [retention] = store.refresh(node)[node].retention
        with store.database.read() as snap:
            table = snap.table("timely")
            held = sum(
                snap.session.value(f"select count(*) from {table.state(s)}") for s in table.states
            )
        assert held == retention.rows == retention.open <= retention.bound == 4
    assert pairs(store, "timely") == [
        (event(0, d)["seen"].date(), n) for d, n in sorted(expected.items())
    ]
    assert len(store.quarantined(node, events)) == 5


@pytest.mark.parametrize(
    ("bucket", "bound"),
    [
        ("date_trunc('hour', seen)", 73),
        ("time_bucket(interval 6 hour, seen)", 13),
        ("cast(date_trunc('month', seen) as date)", 2),
    ],
)
def test_the_bound_follows_the_width_of_a_bucket(duckdb_url, bucket, bound):
    with tw.open(duckdb_url) as store:
        events_in(store).insert([event(n, n / 24) for n in range(32 * 24)])
        node = timely(f"select {bucket} as bucket, count(*) as n from events group by 1")
        [retention] = store.refresh(node)[node].retention
    assert retention.open == retention.bound == bound
