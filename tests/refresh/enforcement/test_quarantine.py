"""Quarantine. TABLEWRIGHT_QUARANTINE_CASES sets the number of random change sequences."""

import os
import random
from collections import Counter

import pytest

import tablewright as tw
from tests.contracts.shop import ids, order, orders_in, pairs

CASES = int(os.environ.get("TABLEWRIGHT_QUARANTINE_CASES", "2"))


def clean(requires, query="select id, amount from orders", **options):
    requires = requires if isinstance(requires, dict) else {"orders": requires}
    return tw.derived("clean", query, requires=requires, on_violation="quarantine", **options)


def refreshed(store, node):
    stage = store.refresh(node, audit=True)[node]
    store.check()
    return stage


def moved(stage):
    return [(report.quarantined, report.released, report.deleted) for report in stage.quarantine]


def blamed(store, source="orders"):
    rows = store.quarantined("clean", source).to_pylist()
    return sorted((row["id"], row["conditions"]) for row in rows)


def test_bad_rows_are_set_aside_in_the_sources_schema_and_leave_by_themselves(store):
    orders = orders_in(store, "restricted.orders")
    orders.insert([order(1), order(2, amount=-1), order(3, None, None)])
    node = clean(
        {orders: ["amount >= 0", "customer is not null"]},
        "select count(*) as n, sum(amount) as total from restricted.orders",
    )
    first = refreshed(store, node)
    assert (first.outcome, first.quarantined, moved(first)) == ("quarantined", 2, [(2, 0, 0)])
    assert first.quarantine_table == "restricted.orders_quarantine_clean"
    assert ids(store.sql(f"select id from {first.quarantine_table}")) == [2, 3]
    assert blamed(store, orders) == [(2, "amount >= 0"), (3, "amount >= 0; customer is not null")]
    assert pairs(store, "clean") == [(1, 1)]

    orders.insert([order(4, amount=-4)])
    second = refreshed(store, node)
    assert "quarantine movement" in second.notable and second.strategy == "incremental"
    seen = {row["id"]: row["first_seen"] for row in store.quarantined(node, orders).to_pylist()}
    assert seen == {2: 2, 3: 2, 4: 4}

    orders.insert([order(5)])
    assert refreshed(store, node).summary().endswith("+1 −1, 3 quarantined")

    orders.upsert([order(2, amount=10)])
    orders.delete("id in (3, 4)")
    last = refreshed(store, node)
    assert (last.outcome, last.quarantined, moved(last)) == ("ok", 0, [(0, 1, 2)])
    assert pairs(store, "clean") == [(3, 12)]
    with pytest.raises(tw.DataError):
        store.table(first.quarantine_table).delete("true")


def test_the_query_never_meets_a_row_that_is_set_aside(store):
    orders = orders_in(store)
    orders.insert([order(1, note="7"), order(2, note="seven")])
    query = "select id, cast(note as integer) as n from orders where cast(note as integer) > 0"
    node = clean("note between '0' and '9'", query)
    refreshed(store, node)
    orders.insert([order(3, note="8"), order(4, note="eight")])
    assert refreshed(store, node).strategy == "incremental"
    assert pairs(store, "clean") == [(1, 7), (3, 8)]


def test_a_shared_key_pulls_the_published_row_but_an_exact_copy_does_not(store):
    orders = orders_in(store, key=None)
    orders.insert([order(1), order(2)])
    node = clean(["amount > 0", tw.unique("id")], ensures=tw.unique("id"), on_unproved="error")
    refreshed(store, node)
    orders.insert([order(1), order(2, amount=5), order(1, amount=-1)])
    assert moved(refreshed(store, node)) == [(4, 0, 0)]
    assert pairs(store, "clean") == [(1, 1)]
    assert blamed(store) == [
        (1, "amount > 0"),
        (1, "unique: an exact copy of another row"),
        (2, "unique(id)"),
        (2, "unique(id)"),
    ]
    orders.replace([order(1), order(2, amount=5)])
    assert moved(refreshed(store, node)) == [(0, 1, 3)]
    assert pairs(store, "clean") == [(1, 1), (2, 5)]


def test_keep_last_keeps_the_latest_unless_it_is_tied(store):
    orders = orders_in(store)
    orders.insert([order(1, amount=1), order(2, amount=2), order(3, amount=None)])
    node = clean(tw.unique("customer", keep_last="amount"))
    refreshed(store, node)
    assert pairs(store, "clean") == [(2, 2)]
    orders.insert([order(4, amount=2)])
    refreshed(store, node)
    assert pairs(store, "clean") == []
    orders.delete("amount = 2")
    refreshed(store, node)
    assert pairs(store, "clean") == [(1, 1)]


def test_an_orphan_follows_its_parent_in_and_out_of_quarantine(store):
    customers = store.table("customers", columns={"id": "integer", "name": "text"}, key="id")
    orders_in(store).insert([order(1), order(2, customer=None)])
    node = clean(
        {"orders": tw.references("customer", customers), "customers": "name is not null"},
        "select o.id, customer, name from orders o left join customers c on c.id = o.customer",
        ensures="customer is null or name is not null",
        on_unproved="error",
    )
    for parents, used in [
        ([], [2]),
        ([{"id": 1, "name": "a"}], [1, 2]),
        ([{"id": 1, "name": None}], [2]),
        ([{"id": 1, "name": "b"}], [1, 2]),
        ([], [2]),
    ]:
        customers.replace(parents)
        store.refresh(node)
        assert ids(store.table("clean").read()) == used


@pytest.mark.parametrize(
    ("limit", "size", "allowed"),
    [(None, 200, 100), (None, 4000, 200), (3, 200, 3), ("10%", 200, 20)],
)
def test_too_much_quarantine_holds_the_node(store, limit, size, allowed):
    orders = orders_in(store)
    node = clean("amount > 0", "select count(*) as n from orders", max_quarantined=limit)
    for bad, outcome in ((allowed, "quarantined"), (allowed + 1, "held")):
        orders.replace([order(n, amount=-1 if n < bad else 1) for n in range(size)])
        stage = store.refresh(node)[node]
        assert (stage.outcome, stage.quarantined) == (outcome, allowed)
        assert pairs(store, "clean") == [(size - allowed,)]
    assert "max_quarantined" in stage.held and len(stage.held_error.rows) == allowed + 1
    assert len(store.quarantined(node, orders)) == allowed


def test_conditions_on_the_whole_see_the_kept_rows(store):
    orders = orders_in(store, checks=tw.overall("count(*) > 1"))
    orders.insert([order(1), order(2), order(3, amount=-9)])
    total = tw.conserves("sum(amount)", orders)
    node = clean(
        ["amount > 0", tw.overall("count(*) > 1")],
        "select id, amount from orders where id > 0",
        ensures=total,
    )
    assert refreshed(store, node).outcome == "quarantined"
    orders.upsert([order(3, amount=9), order(2, amount=-2)])
    assert refreshed(store, node).outcome == "quarantined"
    orders.upsert([order(1, amount=-1)])
    stage = store.refresh(node)[node]
    assert "count(*) > 1" in stage.held and stage.quarantine == []
    assert ids(store.quarantined(node, orders)) == [2]


@pytest.mark.parametrize("key", ["id", None])
def test_quarantine_follows_changes_of_schema_and_contract(store, key):
    orders = orders_in(store, key=key)
    orders.insert([order(1), order(2, amount=-1)])
    node = clean("amount > 0")
    refreshed(store, node)
    orders = store.table("orders", columns={**orders.columns, "conditions": "text"})
    orders.insert([order(3, amount=-1) | {"conditions": "theirs"}])
    refreshed(store, node)
    aside = store.quarantined(node, orders)
    assert aside.column_names[-3:] == ["conditions", "conditions_", "first_seen"]
    assert (ids(aside), pairs(store, "clean")) == ([2, 3], [(1, 1)])
    orders.alter(rename={"note": "remark"})
    refreshed(store, node)
    refreshed(store, clean("id <> 1"))
    assert ids(store.table("clean").read()) == [2, 3]
    refreshed(store, tw.derived("clean", node.query))
    assert ids(store.table("clean").read()) == [1, 2, 3]
    assert sorted(store.heads()) == ["clean", "orders"]


def test_a_new_table_check_releases_the_last_rows(store):
    orders = orders_in(store)
    orders.insert([order(1), order(2, amount=-1)])
    node = clean("amount > 0")
    refreshed(store, node)
    orders.upsert([order(2)])
    store.table("orders", checks="amount > 0")
    assert refreshed(store, node).preconditions[0].how == "schema"
    assert pairs(store, "clean") == [(1, 1), (2, 1)]
    assert len(store.quarantined(node, orders)) == 0


def test_refreshing_twice_in_one_transaction(store):
    orders = orders_in(store)
    orders.insert([order(1)])
    node = clean("amount > 0", ensures="id < 9")
    store.refresh(node)
    orders.insert([order(2, amount=-1)])
    with store.transaction():
        store.refresh(node)
        orders.upsert([order(2), order(3, amount=-1)])
        store.refresh(node)
    refreshed(store, node)
    assert pairs(store, "clean") == [(1, 1), (2, 1)]


def test_a_purge_reaches_quarantine_and_spares_releases(store):
    orders = orders_in(store)
    orders.insert([order(1), order(2), order(3, amount=-1), order(4, amount=-1)])
    node = clean("amount > 0")
    aside = store.refresh(node)[node].quarantine_table
    store.release("v1")
    orders.insert([order(5)])
    store.refresh(node)
    orders.purge("id in (2, 3)")
    assert ids(store.table(aside).history()) == [4]
    assert ids(store.table("clean").read(release="v1")) == [1]
    assert ids(store.table("clean").read()) == [1, 5]


def test_dropping_a_node_takes_its_quarantine_along(store):
    orders_in(store).insert([order(1, amount=-1)])
    store.refresh(clean("amount > 0"))
    store.drop("clean")
    assert list(store.heads()) == ["orders"]


def expected_kept(rows, parents):
    """Quarantine's rules, written plainly. Rows are (id, customer, amount, note)."""
    good = {row for row in rows if row[2] is not None and row[2] >= 0}

    def rank(row):
        return (row[3] is not None, row[3] or "")

    latest = [a for a in good if all(rank(b) < rank(a) for b in good if b[0] == a[0] and b != a)]
    return Counter(row for row in latest if row[1] is None or row[1] in parents)


@pytest.mark.parametrize("seed", range(CASES))
def test_under_random_changes_every_row_is_used_or_quarantined(url, seed):
    rng = random.Random(seed)
    requires = {
        "orders": [
            "amount >= 0",
            tw.unique("id", keep_last="note"),
            tw.references("customer", "customers", to="id"),
        ],
        "customers": [tw.unique("id"), "name is not null"],
    }
    joined = "from orders o left join customers c on c.id = o.customer"
    used = clean(requires, f"select o.* {joined}")
    totals = tw.derived(
        "totals",
        f"select count(*) as n, count(name) as named, sum(amount) as total {joined}",
        requires=requires,
        on_violation="quarantine",
    )

    def bag(table):
        return Counter(tuple(row.values())[:4] for row in table.to_pylist())

    rows, people, strategies = [], [(n, "a") for n in range(3)], Counter()
    for turn in range(10):
        rows = [row for row in rows if rng.random() < 0.8]
        for _ in range(rng.randrange(5)):
            amount, note = rng.choice([None, -1, 0, 1, 2, 3]), rng.choice([None, "a", "B"])
            fresh = (rng.choice([None, *range(5)]), rng.choice([None, 0, 1, 2, 3]), amount, note)
            rows.append(rng.choice(rows) if rows and rng.random() < 0.2 else fresh)
        people = [person for person in people if rng.random() < 0.85]
        people += [(rng.randrange(4), rng.choice([None, "a", "b"]))][: rng.randrange(2)]
        names = Counter(id for id, name in set(people) if name)
        parents = {id for id in names if names[id] == 1}
        if turn in (0, 4, 5):  # Clean batches, during which the quarantine's query is skipped.
            rows = list(expected_kept(rows, parents))
            people = list({(id, name) for id, name in people if name and id in parents})
        with tw.open(url) as store:
            orders_in(store, key=None).replace([order(*row) for row in rows])
            customers = store.table("customers", columns={"id": "integer", "name": "text"})
            customers.replace([{"id": id, "name": name} for id, name in people])
            if turn and rng.random() < 0.15:
                continue
            refresh = store.refresh(used, totals, strategy="incremental")
            strategies.update(stage.strategy for stage in refresh)
            kept = expected_kept(rows, parents)
            assert bag(store.table("clean").read()) == kept
            assert bag(store.quarantined(used, "orders")) + kept == Counter(rows)
            named = sum(row[1] is not None for row in kept)
            total = sum(row[2] for row in kept) if kept else None
            assert pairs(store, "totals") == [(len(kept), named, total)]
    assert strategies["full"] == 2 and strategies["incremental"] > 6
