"""What a purge leaves of the tables that read a derived table."""

import datetime as dt

import pytest

import tablewright as tw

MIDDLE = tw.derived("middle", "select * from visits")
TIMELY = tw.derived(
    "timely",
    "select id from middle",
    requires={"middle": [tw.unique("id"), tw.arrives_within("day", "3 days")]},
    on_violation="quarantine",
)


def visit(number, day):
    return {"id": number, "site": "A" if day < 15 else "B", "day": dt.date(2026, 3, day)}


def ids(rows):
    return sorted(rows["id"].to_pylist())


@pytest.fixture
def visits(store):
    table = store.table("visits", key="id")
    table.insert([visit(1, 10), visit(2, 10)])
    return table


@pytest.mark.parametrize("read_before_the_purge", [0, 1, 2])
def test_a_row_that_was_not_judged_yet_is_still_late(store, visits, read_before_the_purge):
    store.refresh(MIDDLE, TIMELY)
    for count, rows in enumerate([[visit(3, 20), visit(4, 1)], [visit(5, 2)]]):
        visits.insert(rows)
        if count < read_before_the_purge:
            store.refresh(MIDDLE)

    visits.purge("id = 1")

    assert ids(store.table("timely").read()) == [2, 3]
    assert ids(store.quarantined("timely", "middle")) == [4, 5]
    store.check()


def test_a_late_row_that_was_not_judged_yet_can_be_the_one_to_go(store, visits):
    store.refresh(MIDDLE, TIMELY)
    visits.insert([visit(3, 1), visit(4, 1)])
    store.refresh(MIDDLE)

    visits.purge("id = 3")
    visits.insert([visit(3, 9)])
    store.refresh(TIMELY)

    assert ids(store.table("timely").read()) == [1, 2, 3]
    assert ids(store.quarantined("timely", "middle")) == [4]
    store.check()


def test_a_condition_that_no_longer_fits_does_not_stop_a_purge(store, visits):
    store.refresh(MIDDLE, TIMELY)
    store.refresh(tw.derived("middle", "select id from visits"))
    visits.purge("id = 1")
    assert ids(store.table("middle").read()) == [2]
    assert 1 not in ids(store.table("timely").read())


def test_the_readers_of_an_incomplete_function_are_named_and_wait_for_it(store, visits):
    middle = tw.derived("middle", lambda rows: rows, inputs=[visits], partition_by="site")
    store.refresh(middle, TIMELY)
    visits.insert([visit(3, 20)])
    store.refresh(middle, TIMELY)

    preview, done = visits.purge("id = 1", dry_run=True), visits.purge("id = 1")
    store.refresh(middle, TIMELY)

    assert preview.emptied == done.emptied
    assert {"middle", "timely"} <= set(done.emptied)
    assert ids(store.table("timely").read()) == [2, 3]
    store.check()
