"""A release of 0.1 has no recipes, but is made again if its queries stood until the upgrade."""

import json

import duckdb
import psycopg
import pytest

import tablewright as tw
from tests.api.helpers import rows_of


@pytest.mark.parametrize("then", ["nothing", "a refresh", "an edit", "a new column"])
def test_a_release_made_before_the_upgrade_is_made_again(old, url, then):
    entry = {"ordinal": 2, "version": old.version, "amended": False, "time": "2026-03-04T00:00+00"}
    old.close()
    with (psycopg if "://" in url else duckdb).connect(url) as connection:
        values = f"'release/paper', '{json.dumps(entry)}'"
        connection.execute(f"insert into _tablewright.entries values ({values})")
    with tw.open(url) as store:
        table = store.table("anon.cases")
        table.insert([{"id": 5, "county": "Oslo", "n": 100}])
        if then == "a refresh":
            store.refresh()
        elif then == "an edit":
            store.refresh(tw.derived("anon.totals", "select count(*) as n from anon.cases"))
        elif then == "a new column":
            table.alter(add={"note": "text"})
            store.refresh()
            with store.database.write() as tx:  # as if 0.1 had done that, which kept no definitions
                tx.session.execute(
                    "delete from _tablewright.notes where space like 'definitions/%'"
                )

        assert table.purge("id = 1").lost == ()

        assert rows_of(store.table("anon.totals").read(release="paper")) == [("Oslo", 6, 1, 6)]
        assert store.table("ages").read(release="paper").to_pylist() == [{"age": 61}]
        store.check()
