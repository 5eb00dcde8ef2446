"""`requires` and `ensures`: how each is established, and what a violation does."""

import json
import subprocess
import sys

import pytest

import tablewright as tw
from tests.contracts.shop import ids, order, orders_in, pairs

TOTALS = "select customer, sum(amount) as total from orders group by customer"


def hows(discharged):
    return {entry.condition: entry.how for entry in discharged}


def test_each_condition_is_discharged_the_cheapest_way(store):
    orders = orders_in(store, checks=["amount > 0"])
    orders.insert([order(1), order(2, customer=2)])
    totals = tw.derived(
        "totals",
        TOTALS,
        requires={"orders": [tw.unique("id", "note"), "amount >= 0", "customer is not null"]},
        ensures=["total > 0", tw.unique("customer"), "customer is not null", "total < 1000"],
    )
    doubled = tw.derived(
        "doubled",
        "select customer, total * 2 as twice from totals",
        requires={totals: ["total between 0 and 5000", tw.unique("customer"), "customer < 9"]},
        ensures=["twice < 2000"],
    )
    refresh = store.refresh(totals, doubled)
    assert hows(refresh["totals"].preconditions) == {
        "unique(id, note)": "schema",
        "amount >= 0": "schema",
        "customer is not null": "data",
    }
    assert list(hows(refresh["totals"].postconditions).values()) == ["proof"] * 3 + ["data"]
    assert list(hows(refresh["doubled"].preconditions).values()) == ["upstream"] * 2 + ["data"]
    assert hows(refresh["doubled"].postconditions) == {"twice < 2000": "proof"}
    assert [entry.rows for entry in refresh["totals"].preconditions] == [0, 0, 2]


def test_data_is_checked_in_full_once_and_then_where_it_changed(url):
    paid = tw.derived(
        "paid",
        "select id, amount from orders",
        requires={"orders": "amount > 0"},
        ensures="id < 99",
    )
    with tw.open(url) as store:
        orders_in(store).insert([order(n) for n in range(50)])
        first = store.refresh(paid)["paid"]
        assert (first.preconditions[0].rows, first.postconditions[0].rows) == (50, 50)
    with tw.open(url) as store:
        resumed = store.refresh(paid)["paid"]
        assert (resumed.preconditions, resumed.report) == ([], None)
        store.table("orders").insert([order(50), order(51)])
        stage = store.refresh(paid)["paid"]
    assert stage.summary() == (
        "paid: orders v1→v3 (+2 −0), requires checked on 2 rows, ensures checked on 2 rows, "
        "merge v4: +2 −0"
    )
    assert json.loads(json.dumps(stage.to_dict()))["route"]["kind"] == "exact"


def test_a_dropped_table_check_is_noticed(store):
    orders = orders_in(store, checks=["amount > 0"])
    orders.insert([order(1)])
    node = tw.derived("totals", TOTALS, requires={"orders": "amount > 0"})
    store.refresh(node)
    store.table("orders", checks=[]).insert([order(2, amount=-1)])
    with pytest.raises(tw.PreconditionError):
        store.refresh(node)


def test_a_broken_precondition_fails_only_its_node(store):
    orders = orders_in(store)
    orders.insert([order(1)])
    strict = tw.derived("strict", TOTALS, requires={"orders": ["amount >= 0"]})
    below = tw.derived("below", "select count(*) as n from strict")
    lax = tw.derived("lax", TOTALS)
    store.refresh(strict, below, lax)
    orders.insert([order(2, amount=-77), order(3)])
    with pytest.raises(
        tw.PreconditionError, match=r"strict.*`amount >= 0` fails on 1 row"
    ) as raised:
        store.refresh(strict, below, lax)
    assert ids(raised.value.rows) == [2] and "77" not in str(raised.value)
    assert pairs(store, "strict") == [(1, 1)]
    assert pairs(store, "lax") == [(1, -75)]


def test_hold_waits_and_then_catches_up(store):
    orders = orders_in(store)
    orders.insert([order(1)])
    held = tw.derived("held", TOTALS, requires={"orders": ["amount >= 0"]}, on_violation="hold")
    below = tw.derived("below", "select max(total) as most, count(*) as n from held")
    store.refresh(held, below)
    orders.insert([order(2, amount=-5)])
    for number in (3, 4):
        orders.insert([order(number)])
        refresh = store.refresh(held, below)
        assert refresh["held"].outcome == "held" and "hold" in refresh["held"].notable
        assert ids(refresh["held"].held_error.rows) == [2]
        assert refresh["below"].held == "waiting for held"
        assert pairs(store, "below") == [(1, 1)]
    orders.upsert([order(2, amount=5)])
    refresh = store.refresh(held, below)
    assert refresh.ok and refresh["held"].strategy == "incremental"
    assert pairs(store, "below") == [(8, 1)]


def test_a_lost_parent_breaks_a_reference_though_the_query_does_not_read_it(store):
    customers = store.table("customers", columns={"id": "integer"}, key="id")
    customers.insert([{"id": 1}, {"id": 2}])
    orders_in(store).insert([order(1), order(2, customer=2)])
    link = tw.references("customer", customers)
    node = tw.derived("totals", TOTALS, requires={"orders": link}, ensures=link)
    assert store.refresh(node)["totals"].postconditions[0].how == "proof"
    customers.delete("id = 2")
    with pytest.raises(tw.PreconditionError) as raised:
        store.refresh(node)
    assert ids(raised.value.rows) == [2]


@pytest.mark.parametrize(
    "claim",
    [
        "total < 10",
        tw.unique("total"),
        tw.overall("count(*) < 3"),
        tw.references("customer", "orders", to="id"),
        tw.conserves("sum(total)", "orders", equals="sum(amount)"),
    ],
    ids=str,
)
def test_a_failed_postcondition_fails_the_node(store, claim):
    orders = orders_in(store)
    orders.insert([order(1, amount=1), order(2, customer=2, amount=2)])
    node = tw.derived("totals", TOTALS.replace(" group", " where id < 9 group"), ensures=claim)
    assert store.refresh(node)["totals"].postconditions[0].how == "data"
    orders.insert([order(3, amount=2)])
    store.refresh(node)
    orders.insert([order(4, 7, 12), order(5, 8, 12), order(9)])
    with pytest.raises(tw.PostconditionError, match="totals"):
        store.refresh(node)
    assert pairs(store, "totals") == [(1, 3), (2, 2)]
    orders.delete("id > 3")
    assert store.refresh(node).ok


def test_float_totals_are_conserved_within_rounding(store):
    rows = [{"g": n % 3, "x": x} for n, x in enumerate([1e15, 0.1, -1e15, 0.2, -0.3, 0.7, -0.7])]
    store.table("t", columns={"g": "integer", "x": "double"}).insert(rows)
    node = tw.derived(
        "s", "select g, sum(x) as x from t group by g", ensures=tw.conserves("sum(x)", "t")
    )
    assert store.refresh(node)["s"].postconditions[0].how == "data"


def test_on_unproved_error_refuses_the_definition_with_a_counterexample(store):
    orders_in(store).insert([order(1)])
    other = tw.derived("other", "select 1 as one")
    node = tw.derived("totals", TOTALS, ensures="total is null or total >= 0", on_unproved="error")
    with pytest.raises(tw.DefinitionError, match=r"amount = -1.*requires: amount >= 0"):
        store.refresh(other, node)
    assert list(store.heads()) == ["orders"]


@pytest.mark.parametrize(
    ("contract", "named"),
    [
        ({"requires": {"orders": "amuont > 0"}}, "`amuont > 0`"),
        ({"requires": {"ordres": "amount > 0"}}, "Did you mean 'orders'"),
        ({"ensures": "amount > 0"}, "`amount > 0`"),
        ({"ensures": "total >> "}, "`total >> `"),
        ({"ensures": tw.conserves("sum(total)", "orders")}, "equals="),
        (
            {"requires": {"orders": "current_date > '2020-01-01'"}, "on_violation": "quarantine"},
            "reads the clock",
        ),
    ],
)
def test_a_bad_contract_is_refused_before_any_write(duckdb_url, contract, named):
    with tw.open(duckdb_url) as store:
        orders_in(store).insert([order(1)])
        with pytest.raises(tw.DefinitionError, match=named):
            store.refresh(
                tw.derived("other", "select 1 as one"), tw.derived("t", TOTALS, **contract)
            )
        assert list(store.heads()) == ["orders"]


def test_a_proof_that_does_not_carry_over_is_checked_on_data(store, url):
    orders_in(store, checks="note in ('I', 'II')").insert([order(1, note="I")])
    node = tw.derived(
        "notes",
        "select lower(note) as note from orders",
        ensures="note in ('i', 'ii')",
        on_unproved="error",
    )
    stage = store.refresh(node)["notes"]
    found = (stage.route.engine, stage.route.reach, stage.route.kind, stage.postconditions[0].how)
    if url.startswith("postgres"):
        assert found == ("postgres", "translated", "checked", "data")
        with pytest.raises(tw.DefinitionError, match="route='exact'"):
            store.refresh(node, route="exact")
    else:
        assert found == ("duckdb", "native", "exact", "proof")
        assert store.refresh(node, route="exact").ok


def test_a_python_node_has_contracts_too(store):
    orders = orders_in(store)
    orders.insert([order(1), order(2, amount=-1), order(3, customer=2)])

    @tw.derived(
        "counts",
        inputs=[orders],
        partition_by="customer",
        requires={"orders": "amount > 0"},
        ensures="n < 3",
        on_violation="quarantine",
    )
    def counts(orders):
        return [{"customer": orders["customer"][0].as_py(), "n": len(orders)}]

    assert store.refresh(counts)["counts"].quarantined == 1
    assert pairs(store, "counts") == [(1, 1), (2, 1)]
    orders.upsert([order(2)])
    assert store.refresh(counts)["counts"].quarantine[0].released == 1
    assert pairs(store, "counts") == [(1, 2), (2, 1)]
    orders.insert([order(4)])
    with pytest.raises(tw.PostconditionError):
        store.refresh(counts)


def test_an_unchanged_definition_never_loads_z3_again(duckdb_url):
    script = f"""
import sys
import tablewright as tw
with tw.open(sys.argv[1]) as store:
    store.table("orders").insert([dict(id=int(sys.argv[2]), customer=1, amount=1)])
    node = tw.derived("t", {TOTALS!r}, requires=dict(orders="amount > 0"), ensures="total > 0")
    assert store.refresh(node)["t"].write.inserted == 1
print("z3" in sys.modules)
"""
    runs = [[sys.executable, "-c", script, duckdb_url, number] for number in "12"]
    assert [subprocess.check_output(run, text=True).strip() for run in runs] == ["True", "False"]
