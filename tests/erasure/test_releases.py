"""A purge makes each release again as it was, less the erased rows, or refuses."""

import datetime as dt

import pytest

import tablewright as tw
from tests.api.helpers import rows_of


@pytest.fixture
def visits(store):
    table = store.table("visits", columns={"id": "integer", "cost": "integer"}, key="id")
    table.replace({"id": [1, 2, 3], "cost": [1, 10, 10]})
    return table


def released(store, table, release="paper"):
    return rows_of(store.table(table).read(release=release))


def size(visits):
    return [{"n": visits.num_rows}]


def test_releases_on_each_side_of_a_refresh_that_changed_no_row(store, visits):
    counted = tw.derived("counted", "select count(*) as n from visits")
    store.refresh(counted)
    visits.replace({"id": [2, 3, 4], "cost": [10, 10, 10]})
    behind = store.release("behind")
    assert store.release("again").version == behind.version
    store.refresh(counted)
    assert store.release("again").version == behind.version
    store.release("paper")

    assert visits.purge("id = 1").amended == ("behind", "again")
    assert (released(store, "counted", "behind"), released(store, "counted")) == ([(2,)], [(3,)])


def test_a_release_keeps_its_query_columns_clock_and_quarantine(store, visits):
    query = "select id, cost, year(current_date) as year from visits"
    rules = {"requires": {"visits": ["id <> 3"]}, "on_violation": "quarantine"}
    store.refresh(tw.derived("seen", query, **rules), now=dt.datetime(2020, 6, 1, tzinfo=dt.UTC))
    store.release("paper")
    visits.alter(rename={"cost": "price"}, types={"price": "text"})
    store.refresh(tw.derived("seen", "select price from visits"))

    done = visits.purge("id = 1")

    assert (done.amended, done.lost) == (("paper",), ())
    assert released(store, "seen") == [(2, 10, 2020)]
    assert rows_of(store.table("seen").read()) == [("10",), ("10",)]
    store.check()


def test_what_the_rows_never_reached_is_left_alone(store, visits):
    dear = tw.derived("dear", "select * from visits where cost > 5")
    store.refresh(tw.derived("size", size, inputs=[dear]))
    store.release("paper")
    visits.insert({"id": [4], "cost": [0]})
    store.release("later")

    assert visits.purge("id = 4").amended == ("later",)
    assert [release.amended for release in store.releases()] == [False, True]
    done = visits.purge("id = 1")
    assert (done.lost, done.emptied) == ((), ())
    assert released(store, "size") == rows_of(store.table("size").read()) == [(2,)]


def test_a_held_table_is_made_from_what_it_had_read_even_after_a_prune(store, visits):
    copy = tw.derived("copy", "select * from visits")
    rules = {"requires": {"copy": ["cost < 99"]}, "on_violation": "hold"}
    store.refresh(copy, tw.derived("held", "select * from copy", **rules))
    visits.replace({"id": [2, 4], "cost": [11, 99]})
    store.refresh()
    store.release("paper")
    visits.delete("id = 4")
    store.refresh()
    store.prune("0 seconds")

    assert visits.purge("id = 1").amended == ("paper",)
    assert released(store, "held") == [(2, 10), (3, 10)]
    visits.purge("id = 3")
    assert released(store, "held") == [(2, 10)]


def test_a_release_of_an_earlier_version_works_out_what_was_read(store, visits):
    store.refresh(tw.derived("total", "select sum(cost) as cost from visits"))
    behind = visits.insert({"id": [4], "cost": [100]}).version
    store.refresh(tw.derived("total", "select max(cost) as cost from visits"))
    store.release("paper", version=behind)
    visits.purge("id = 1")
    assert released(store, "total") == [(20,)]


def test_a_loss_is_previewed_refused_and_then_explained(store, visits):
    store.refresh(
        tw.derived("by_cost", size, inputs=[visits], partition_by="cost"),
        tw.derived("sample", "select id, random() as draw from visits"),
        tw.derived("share", "select id, (1 / (count(*) over () - 2))::int as n from visits"),
    )
    store.release("paper")
    lost = (("by_cost", "paper"), ("sample", "paper"), ("share", "paper"))
    version = store.version

    preview = visits.purge("id = 2", dry_run=True)
    assert (preview.rows, preview.amended, preview.lost) == (1, ("paper",), lost)
    assert "by_cost in release 'paper'" in str(preview)
    with pytest.raises(tw.DataError, match=r"by_cost in release 'paper'.*--lose"):
        visits.purge("id = 2")
    assert (store.version, visits.count(), store.releases()[0].amended) == (version, 3, False)

    done = visits.purge("id = 2", lose=True)
    assert (done.lost, done.emptied) == (lost, ("by_cost", "share"))
    assert rows_of(store.table("by_cost").read()) == [(1, 1)]
    with pytest.raises(tw.NotFoundError, match="A purge removed by_cost from the release 'paper'"):
        released(store, "by_cost")


def test_an_empty_input_of_a_release_cannot_be_dropped(store, visits):
    store.table("refunds", columns={"id": "integer"})
    store.refresh(tw.derived("paid", "select id from visits except select id from refunds"))
    store.release("paper")
    store.refresh(tw.derived("paid", "select id from visits"))
    with pytest.raises(tw.DefinitionError, match="'paper' has a table made from it"):
        store.drop("refunds")


def test_a_row_that_was_late_at_a_release_stays_out_of_it(store):
    events = store.table("events", columns={"id": "integer", "day": "date"}, key="id")
    rules = {"events": [tw.arrives_within("day", "1 day")]}
    node = tw.derived("timely", "select id from events", requires=rules, on_violation="quarantine")
    for number, day in ((1, 20), (2, 20), (3, 1)):
        events.insert([{"id": number, "day": dt.date(2020, 1, day)}])
        store.refresh(node)
    store.release("paper")
    events.delete("id = 3")
    store.refresh(node)
    events.purge("id = 1")
    assert released(store, "timely") == [(2,)]
    events.purge("id = 2")
    assert released(store, "timely") == []
