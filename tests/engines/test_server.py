"""A PostgreSQL store among other clients, and on servers that are set up in other ways."""

import datetime as dt
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import tablewright as tw
from tests.api.helpers import pairs, rows_of, simple

SUMS = "select value, sum(id) n from t group by value"


@pytest.fixture(autouse=True)
def _queue_briefly(monkeypatch):
    monkeypatch.setattr("tablewright.engines.postgres.locks.QUEUE_SECONDS", 0.2)


def wait_until(site, query):
    deadline = time.monotonic() + 60
    while not site.sql(query):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_for_the_change_to_wait(site):
    wait_until(
        site, "select from pg_stat_activity where query ^@ 'select exists (select from pg_l'"
    )


def test_the_databases_settings_change_no_value(site, tmp_path):
    settings = {
        "array_nulls": "off",
        "bytea_output": "escape",
        "transform_null_equals": "on",
        "standard_conforming_strings": "off",
        "timezone_abbreviations": "Australia",
        "DateStyle": "German",
        "IntervalStyle": "sql_standard",
        "extra_float_digits": "-10",
        "client_encoding": "LATIN1",
        "quote_all_identifiers": "on",
        "search_path": "public', 'pg_catalog",
        "idle_in_transaction_session_timeout": "100",
    }
    site.sql(
        "create function public.upper(text) returns text return 'hijacked';"
        + ";".join(f"alter database {site.database} set {k} = '{v}'" for k, v in settings.items())
    )
    row = {
        "b": b"ab12\\",
        "l": ["x", None],
        "s": "\\n€",
        "d": dt.date(2026, 1, 2),
        "i": pa.MonthDayNano([-1, 2, -5_000]),
        "f": 0.1 + 0.2,
    }
    with tw.open(site.url("etl")) as store:
        with store.transaction():
            store.table("t").insert([row])
            time.sleep(0.2)
        assert store.table("t").read().to_pylist() == [row]
        assert rows_of(store.sql("select upper(s) u, f = null as e from t")) == [("\\N€", None)]


def test_commits_are_durable_whatever_the_default(site):
    with tw.open(site.url("etl")) as store:
        simple(store)
    site.sql(
        f"alter database {site.database} set synchronous_commit = off;"
        "alter table _tw_main.t1 add check (current_setting('synchronous_commit') <> 'off')"
    )
    with tw.open(site.url("etl")) as store:
        assert simple(store).insert(pairs((1, 1))).added == 1


@pytest.mark.parametrize("without_identity", [False, True])
def test_a_publication_of_all_tables_blocks_nothing(site, tmp_path, without_identity):
    with tw.open(tmp_path / "local.duckdb") as local:
        simple(local).replace(pairs((1, 1), (2, 1)))
        local.refresh(tw.derived("d", SUMS))
        local.copy_to(site.url("etl"))
    if without_identity:
        for (name,) in site.sql(
            "select oid::regclass::text from pg_class where relreplident = 'f'"
        ):
            site.sql(f"alter table {name} replica identity default")
    site.sql("create publication everything for all tables")
    with tw.open(site.url("etl")) as store:
        store.table("t").upsert(pairs((1, 2)))
        store.set_notes("space", {"key": None})
        store.refresh()
        store.table("t").purge("id = 2")
        assert rows_of(store.table("d").read()) == [(2, 1)]


def test_a_long_transaction_holds_a_bounded_number_of_locks(site):
    def write(numbers):
        for n in numbers:
            t.upsert(pairs((n % 7, n)))
            t.replace(pairs((100 + n, -n)), scope={"value": [-n, 1 - n]})
        return site.sql("select count(*) from pg_locks where relation >= 16384")

    with tw.open(site.url("etl")) as store:
        t = simple(store)
        with store.transaction():
            assert write(range(10, 35)) == write(range(35, 45))
        assert set(rows_of(t.read())) == {(144, -44), *((n % 7, n) for n in range(38, 45))}
        store.check()


def test_a_key_too_long_to_index_is_a_stated_limit(site):
    with tw.open(site.url("etl")) as store:
        t = store.table("t", columns={"a": "text"}, key="a")
        t.insert([{"a": os.urandom(1_300).hex()}])
        for size in (1_500, 10_000):
            with pytest.raises(tw.LimitError, match="2,704 bytes"):
                t.insert([{"a": os.urandom(size).hex()}])


CHANGES = {
    "alter": lambda store: store.table("t").alter(add={"z": "text"}),
    "declare": lambda store: store.table("t", columns={"id": "bigint", "value": "integer"}),
    "indexes": lambda store: simple(store, indexes=[["value", "id"]]),
    "refresh": lambda store: store.refresh(tw.derived("d", "select id from t")),
    "drop": lambda store: store.drop("d"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_waits_for_an_idle_client_while_other_work_goes_on(site, change):
    with tw.open(site.url("etl")) as store, ThreadPoolExecutor() as pool:
        simple(store, indexes=["value"]).replace(pairs((1, 1)))
        store.refresh(tw.derived("d", SUMS))
        columns = "select attrelid, attname, atttypid from pg_attribute where attrelid >= 16384"
        before = site.sql(columns)
        with site.open_transaction("select * from t, d"):
            changing = pool.submit(CHANGES[change], store)
            wait_for_the_change_to_wait(site)
            with tw.open(site.url("etl"), lock_timeout=20) as other:
                simple(other, "other").insert(pairs((1, 1)))
                other.table("t").insert(pairs((2, 1)))
                other.drop("other")
            assert site.sql("select count(*) from t") == [(2,)]
            assert not changing.done()
        changing.result()
        assert set(site.sql(columns)) != set(before)


def test_a_client_that_outlasts_the_timeout_is_named(site):
    with tw.open(site.url("etl"), lock_timeout=0.4) as store:
        t = simple(store)
        with site.open_transaction("select * from t") as client:
            for change in (lambda: t.alter(add={"z": "text"}), lambda: t.purge("id = 1")):
                with pytest.raises(tw.StoreError, match=f"PID {client.info.backend_pid}"):
                    change()


def test_a_backup_is_consistent_while_a_query_is_edited(site, tmp_path):
    with tw.open(site.url("etl")) as store, ThreadPoolExecutor() as pool:
        simple(store, "first").replace(pairs((1, 1)))
        simple(store).replace(pairs(*((n, 0) for n in range(200))))
        store.refresh(tw.derived("d", SUMS))
        with site.open_transaction("lock table _tw_main.t1"):
            backup = pool.submit(store.backup, tmp_path / "backup.duckdb")
            wait_until(site, "select from pg_locks where not granted")
            edit = pool.submit(store.refresh, tw.derived("d", SUMS.replace("(id)", "(-id)")))
            wait_for_the_change_to_wait(site)
        edit.result()
    with tw.open(backup.result()) as copy:
        copy.table("t").insert(pairs((200, 0)))
        assert copy.refresh()["d"].strategy == "incremental"
        assert rows_of(copy.table("d").read()) == [(0, sum(range(201)))]
