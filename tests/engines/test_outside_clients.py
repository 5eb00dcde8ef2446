"""What other SQL clients can and cannot do, and what happens when they damage a store."""

import json
from contextlib import contextmanager
from pathlib import Path

import duckdb
import psycopg
import pytest

import tablewright as tw
from tests.api.helpers import pairs, simple


@contextmanager
def client(url):
    postgres = url.startswith("postgresql")
    with psycopg.connect(url, autocommit=True) if postgres else duckdb.connect(url) as connection:
        yield connection


def test_a_table_is_an_ordinary_relation_that_refuses_writes(store, url):
    simple(store, "warehouse.cases", description="it's a table").replace(pairs((1, 2)))
    store.close()
    name = "warehouse.cases" if url.startswith("postgresql") else "warehouse.warehouse.cases"
    with client(url) as outside:
        assert outside.execute(f"select * from {name}").fetchall() == [(1, 2)]
        for write in ("insert into {} values (2, 2)", "update {} set value = 0", "delete from {}"):
            with pytest.raises((duckdb.Error, psycopg.Error)):
                outside.execute(write.format(name))


def test_a_table_of_someone_else_is_never_replaced(url):
    with client(url) as outside:
        outside.execute("create table t as select 42 as answer")
    with tw.open(url) as store, pytest.raises(tw.Error, match=r"already exists|Existing object"):
        simple(store)
    with client(url) as outside:
        assert outside.execute("select * from t").fetchall() == [(42,)]


def test_a_role_reads_its_own_schema_and_nothing_else(postgres_server, postgres_url):
    role = f"analyst_{postgres_url.rpartition('_')[2]}"
    with tw.open(postgres_url) as store, client(postgres_url) as admin:
        for name in ("anon.cases", "restricted.names"):
            simple(store, name).replace(pairs((1, 1)))
            store.table(name).replace(pairs((1, 2)))
        admin.execute(
            f"create role {role} login; grant usage on schema anon to {role};"
            f"grant all on all tables in schema anon to {role}"
        )
        store.table("anon.cases").alter(types={"value": "bigint"})
        relations = admin.execute(
            "select oid::regclass::text from pg_class where relkind in ('r', 'v') and "
            "relnamespace::regnamespace::text not in ('pg_catalog', 'information_schema')"
        ).fetchall()
    with client(postgres_url.replace("postgres@", f"{role}@")) as analyst:
        assert analyst.execute("select * from anon.cases").fetchall() == [(1, 2)]
        assert len(relations) >= 9
        for (name,) in set(relations) - {("anon.cases",)}:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                analyst.execute(f"select * from {name}")


def test_users_own_views_are_never_dropped(postgres_url):
    with tw.open(postgres_url) as store, client(postgres_url) as outside:
        t = simple(store, indexes=["value"])
        t.replace(pairs((1, 2)))
        outside.execute("create view mine as select id, value from t")
        t.alter(add={"more": "text"}, rename={"value": "amount"})
        with pytest.raises(tw.StoreError, match="mine depends on view"):
            t.alter(drop="amount")
        assert outside.execute("select * from mine").fetchall() == [(1, 2)]
        indexes = outside.execute("select indexdef from pg_indexes where tablename = 't1'")
        assert {row[0].rpartition(" ")[2] for row in indexes} == {"(c1)", "(c2)", "(valid_from)"}


def test_a_newer_format_is_refused_untouched(store, url):
    simple(store).replace(pairs((1, 1)))
    store.close()
    newer = json.dumps({"format": 99})
    with client(url) as outside:
        outside.execute(f"update _tablewright.entries set value = '{newer}' where key = 'store'")
    content = None if store.location.is_postgres else Path(url).read_bytes()
    with pytest.raises(tw.StoreError, match="format 99"):
        tw.open(url)
    store.close()
    assert store.location.is_postgres or Path(url).read_bytes() == content


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("delete from _tw_main.t1", "lost from outside"),
        ("update _tw_main.t1 set valid_from = 1", "valid at the same time"),
        ("update _tw_main.t1_past set valid_to = 9", "impossible validity"),
        ("delete from _tablewright.commits where version = 1", "The log"),
    ],
)
def test_check_finds_damage(store, url, damage, message):
    simple(store).replace(pairs((1, 1)))
    simple(store).replace(pairs((1, 2)))
    store.check()
    store.close()
    with client(url) as outside:
        outside.execute(damage)
    with pytest.raises(tw.StoreError, match=message):
        store.check()


def test_wrong_addresses(tmp_path, postgres_server):
    (tmp_path / "cases.csv").write_text("a,b\n1,2\n")
    with pytest.raises(tw.StoreError, match="Cannot open"):
        tw.open(tmp_path / "cases.csv")
    with pytest.raises(tw.NotFoundError):
        tw.open(tmp_path / "typo.duckdb", create=False)
    with pytest.raises(tw.DefinitionError, match="postgresql://"):
        tw.open("sqlite:///x.db")
    with pytest.raises(tw.StoreError, match="does not exist") as refused:
        tw.open(postgres_server.url("absent", user="postgres:hunter2"))
    assert "hunter2" not in str(refused.value)
    assert not (tmp_path / "typo.duckdb").exists()
    assert (tmp_path / "cases.csv").read_text() == "a,b\n1,2\n"
