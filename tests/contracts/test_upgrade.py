"""What an earlier prover proved is proved again, or else checked on all the stored rows."""

import pytest

import tablewright as tw
from tablewright.contracts import prover
from tablewright.contracts.proofs import claims
from tests.contracts.shop import order, orders_in


def test_proofs_of_an_earlier_prover_are_not_trusted(store, monkeypatch):
    orders_in(store).insert([order(1), order(2), order(3, customer=2)])
    query = "select id, customer from orders"
    true, lucky, false = (
        tw.derived(name, query, ensures=[claim])
        for name, claim in [("a", tw.unique("id")), ("b", "id < 9"), ("c", tw.unique("customer"))]
    )
    with monkeypatch.context() as earlier:
        earlier.setattr(prover, "_PROVER_VERSION", prover._PROVER_VERSION - 1)
        earlier.setattr(claims, "proves", lambda *question: True)
        stages = store.refresh(true, lucky, false)
    assert [stage.postconditions[0].how for stage in stages] == ["proof"] * 3

    stages = store.refresh(true, lucky)
    assert stages["a"].postconditions == []
    assert [(found.how, found.rows) for found in stages["b"].postconditions] == [("data", 3)]
    with pytest.raises(tw.PostconditionError, match="fails on 2 rows"):
        store.refresh(false)
