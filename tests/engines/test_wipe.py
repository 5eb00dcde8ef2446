"""What a purge leaves in PostgreSQL's own files."""

import os

import pytest

import tablewright as tw

MARKER = "MARKER-OF-A-PERSON"


@pytest.fixture
def on_disk(site, postgres_server):
    def files_with_marker():
        site.sql("checkpoint")
        [(oid,)] = site.sql("select oid from pg_database where datname = current_database()")
        folder = postgres_server.folder / "data" / "base" / str(oid)
        return [path.name for path in folder.iterdir() if MARKER.encode() in path.read_bytes()]

    return files_with_marker


def people(store, name="t", **keywords):
    table = store.table(name, key="id", **keywords)
    table.replace([{"id": n, "name": MARKER if n < 50 else "x"} for n in range(300)])
    return table


def test_pruned_dropped_and_refused_rows_leave_no_bytes(site, on_disk):
    with tw.open(site.url("etl")) as store:
        t = people(store, indexes=["name"], checks=["id < 1000"])
        t.alter(add={"long": "text"})
        t.upsert([{"id": 1, "name": MARKER, "long": MARKER + os.urandom(9_000).hex()}])
        t.alter(drop="long")
        t.delete("true")
        with pytest.raises(tw.ContractError):
            t.insert([{"id": 1000, "name": MARKER}])
        people(store, "dropped")
        store.drop("dropped")
        store.prune("0 seconds")
        assert on_disk()
        result = t.purge("id < 50")
    assert result.rows == 0 and on_disk() == []
    assert "pg_statistic" not in str(result)


def test_in_someone_elses_database_only_indexed_text_is_sampled(site, on_disk):
    site.lend_to_etl()
    with tw.open(site.url("etl")) as store:
        people(store).purge("id < 50")
        assert on_disk() == []
        indexed = people(store, "indexed", indexes=["name"])
        sampled = f"select tablename from pg_stats where most_common_vals::text ~ '{MARKER}'"
        assert site.sql(sampled) == [("t2",)]
        assert "VACUUM FULL pg_statistic" in str(indexed.purge("id < 50"))
        assert site.sql(sampled) == []
    with tw.open(site.url("postgres")) as store:
        assert "pg_statistic" not in str(store.table("indexed").purge("id < 50"))
    assert on_disk() == []


def test_rows_that_an_older_transaction_can_see_are_named(site, on_disk):
    with tw.open(site.url("etl"), lock_timeout=1) as store:
        t = people(store)
        with site.open_transaction("select 1", "begin isolation level repeatable read"):
            assert "repeat the purge" in str(t.purge("id < 50")) and on_disk()
        assert "repeat the purge" not in str(t.purge("id < 50"))
    assert on_disk() == []
