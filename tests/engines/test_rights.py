"""Who owns a PostgreSQL store's objects, and that no change widens anyone's rights."""

import pytest

import tablewright as tw
from tests.api.helpers import pairs, rows_of, simple

TOTALS = tw.derived("anon.totals", "select value, count(*) n from anon.t group by value")
USERS_OWN = "not starts_with(nspname, 'pg_') and nspname <> 'information_schema'"


def owners(site):
    return set(
        site.sql(
            "select relowner::regrole::text from pg_class join pg_namespace n "
            f"on n.oid = relnamespace where {USERS_OWN} union select nspowner::regrole::text "
            f"from pg_namespace where {USERS_OWN} and nspname <> 'public'"
        )
    )


def readable(site):
    """Every column, of any table or view, that the analyst may select."""
    found = site.sql(
        "select relname || '.' || attname from pg_attribute join pg_class c on c.oid = attrelid "
        f"join pg_namespace n on n.oid = relnamespace where {USERS_OWN} and attnum > 0 "
        "and has_column_privilege('analyst', c.oid, attnum, 'select')"
    )
    return {name for (name,) in found}


def work(site, role, folder):
    with tw.open(site.url(role)) as store:
        simple(store, "anon.t", corrections=True).upsert(pairs((store.version, 1)))
        store.refresh(TOTALS)
        store.copy_to(folder / f"{role}.duckdb")
        assert store.log()[0].author == role


@pytest.mark.parametrize("first", ["alice", "postgres"])
def test_the_owning_role_owns_what_others_create(site, tmp_path, first):
    # A copy creates the ledger too.
    with tw.open(tmp_path / "empty.duckdb") as empty:
        empty.copy_to(site.url(first))
    work(site, first, tmp_path)
    assert owners(site) == {("etl",)}
    work(site, "etl", tmp_path)


def test_a_store_in_someone_elses_database_stays_with_its_creator(site, tmp_path):
    site.lend_to_etl()
    tw.open(site.url("etl")).close()
    for role in ("postgres", "alice"):
        work(site, role, tmp_path)
    assert owners(site) == {("etl",)}


@pytest.mark.parametrize("fixer", ["alice", "postgres"])
def test_what_a_member_owns_is_handed_over_when_it_connects(site, fixer):
    with tw.open(site.url("etl")) as store:
        simple(store, "anon.t").replace(pairs((1, 1)))
    made = ("schema anon", "schema _tw_anon", "table _tw_anon.t1", "view anon.t")
    site.sql(";".join(f"alter {each} owner to alice" for each in made))
    site.sql("create view mine as select * from _tw_anon.t1_past", "alice")
    with tw.open(site.url("etl")) as store, pytest.raises(tw.Error, match="open the store once"):
        store.table("anon.t").read()
    tw.open(site.url(fixer)).close()
    assert site.sql("select viewowner from pg_views where viewname = 'mine'") == [("alice",)]
    site.sql("drop view mine")
    assert owners(site) == {("etl",)}


def test_a_role_with_grants_only_reads_but_creates_nothing(site):
    with tw.open(site.url("etl")) as store:
        simple(store).replace(pairs((1, 1)))
    site.sql(
        "grant all on schema _tablewright, _tw_main, public to guest;"
        "grant all on all tables in schema _tablewright, _tw_main to guest"
    )
    with tw.open(site.url("guest")) as store:
        assert rows_of(store.table("t").read()) == [(1, 1)]
        with pytest.raises(tw.StoreError, match="Only etl"):
            simple(store, "other")
    assert owners(site) == {("etl",)}


@pytest.mark.parametrize("corrections", [False, True])
def test_no_change_of_a_table_widens_rights(site, corrections):
    site.sql("alter default privileges for role etl grant select on tables to analyst, public")
    with tw.open(site.url("etl")) as store:
        t = store.table("t", columns={"id": "integer", "n": "integer", "ssn": "text"}, key="id")
        first = t.replace([{"id": 1, "n": 2, "ssn": "3"}]).version
        site.sql(
            "revoke all on t from analyst, public; grant select (id, n) on t to analyst;"
            "alter view t set (security_barrier)"
        )
        store.table("t", corrections=corrections)
        for change, columns in [
            (lambda: t.alter(add={"more": "text"}), {"id", "n"}),
            (lambda: t.alter(types={"n": "bigint"}), {"id", "n"}),
            (lambda: t.alter(rename={"n": "count"}, types={"count": "text"}), {"id", "count"}),
            (lambda: corrections or t.alter(key=["id", "count"]), {"id", "count"}),
            (lambda: t.alter(rename={"count": "n"}, drop="more"), {"id", "n"}),
            (lambda: t.restore(first), {"id", "n"}),
            (lambda: t.alter(drop="n", rename={"ssn": "n"}, types={"n": "integer"}), {"id"}),
        ]:
            change()
            assert readable(site) == {f"t.{name}" for name in columns}
    options = site.sql("select reloptions from pg_class where relname = 't'")
    assert options == [(["security_barrier=true"],)]


def test_vintages_start_with_the_rights_of_their_table(site):
    site.sql("alter default privileges for role etl grant select on tables to analyst")
    with tw.open(site.url("etl")) as store:
        simple(store, "closed")
        site.sql("revoke all on closed from analyst; grant select (id) on closed to analyst")
        store.table("closed", vintages=True)
        assert readable(site) == {"closed.id", "closed_vintages.id"}
        t = simple(store, vintages=True)
        site.sql("create view own as select id, known_from from t_vintages")
        t.alter(add={"more": "text"})
    assert {"t_vintages.known_until", "t_vintages.more", "t_vintage_dates.as_of"} < readable(site)


@pytest.mark.parametrize(
    ("change", "role"),
    [
        ("revoke select on t from analyst", "analyst"),
        ("revoke select on t from analyst; grant select (id) on t to analyst", "analyst"),
        ("grant select (value) on t_vintages to public", "public"),
        ("revoke select on t, t_vintages from analyst", None),
    ],
)
def test_status_names_who_can_read_more_of_the_vintages_than_of_the_table(
    site, tmp_path, change, role
):
    site.sql("alter default privileges for role etl grant select on tables to analyst")
    with tw.open(site.url("etl")) as store:
        simple(store, vintages=True).replace(pairs((1, 1)))
    site.sql(change)
    (tmp_path / "pipelines").mkdir()
    found = tw.load(tmp_path, store=site.url("etl")).standing().problems
    expected = [("t", "exposed", "problem", role)] if role else []
    assert [(f.name, f.condition, f.severity, f.brief.split()[0]) for f in found] == expected


def test_an_edited_query_and_a_quarantine_widen_no_rights(site):
    with tw.open(site.url("etl")) as store:
        simple(store).replace(pairs((1, 1), (2, -1)))
        store.refresh(tw.derived("d", "select id, value from t"))
        site.sql(
            "grant select (id) on d to analyst;"
            "alter default privileges for role etl grant select on tables to analyst"
        )
        rules = {"requires": {"t": ["value > 0"]}, "on_violation": "quarantine"}
        edited = tw.derived("d", "select sum(value) as value, id from t group by id", **rules)
        store.refresh(edited)
        assert store.quarantined(edited, "t").num_rows == 1
    assert readable(site) == {"d.id"}
