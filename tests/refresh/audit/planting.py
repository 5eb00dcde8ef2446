"""Damages a store behind its back, and follows the repair that a message names."""

import re
import shlex

import pytest

import tablewright as tw


def plant(store, name, statement, state=None):
    """Run a statement in which {} is the table's stored rows, or one of its state tables."""
    with store.database.write() as tx:
        table = tx.table(name)
        target = table.current if state is None else table.state(list(table.states)[state])
        assert tx.session.execute(statement.format(target, target))


def assert_caught_and_repaired(store, name, match=""):
    with pytest.raises(tw.RefreshError, match=f"audit failed.*{match}"):
        store.refresh(name, audit=True)
    with pytest.raises(tw.StoreError, match=match) as error:
        store.check()
    [command] = re.findall(rf"`(tablewright refresh {name} .*)`", str(error.value))
    _, _, *names, _, strategy = shlex.split(command)
    store.refresh(*names, strategy=strategy)
    return store.check()
