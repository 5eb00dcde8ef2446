"""Declaring vintages, and writing as of a date."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pytest
from deltalake import write_deltalake

import tablewright as tw
from tests.api.helpers import counts, pairs, rows_of, simple
from tests.corrections.cardiac import EVIDENCE
from tests.masters.builds import build, lift, master
from tests.vintages.helpers import APR, FEB, JAN, MAR, archive, dates


@pytest.fixture
def t(store):
    table = simple(store, vintages=True)
    table.replace(pairs((1, 10), (2, 20)), as_of=JAN)
    table.replace(pairs((1, 11), (2, 20)), as_of="2024-03-01")
    return table


@pytest.fixture
def duck(duckdb_url):
    with tw.open(duckdb_url) as store:
        yield store


def test_an_old_vintage_is_a_commit_that_leaves_the_table_alone(store, t):
    rows = pairs((1, 11), (3, 30))
    pending = t.diff(rows, as_of=FEB)
    assert rows_of(pending.rows) == [
        ("added", 3, 30),
        ("after", 1, 11),
        ("before", 1, 10),
        ("removed", 2, 20),
    ]
    write = t.replace(rows, as_of=FEB, message="found in a drawer")
    assert counts(write) == counts(pending) == (1, 1, 1)
    assert (write.version, store.version, t.log()[0].message) == (2, 3, "found in a drawer")
    assert rows_of(t.read()) == [(1, 11), (2, 20)]
    assert archive(store) == [
        (1, 10, JAN, FEB),
        (1, 11, FEB, None),
        (2, 20, JAN, FEB),
        (2, 20, MAR, None),
        (3, 30, FEB, MAR),
    ]
    assert not t.replace(rows, as_of=FEB) and store.version == 3


def test_what_cannot_have_vintages_is_refused(duck):
    simple(duck, "taken_vintage_dates")
    simple(duck, vintages=True)
    for name, keywords, message in [
        ("a", {"key": None}, "needs a key"),
        ("a", {"vintages": "week"}, "'timestamptz', not 'week'"),
        ("a", {"columns": {"id": "integer", "Known_From": "date"}}, "column 'known_from'"),
        ("taken", {}, "which another table has"),
        ("t", {"vintages": False}, "cannot be switched off"),
        ("t", {"vintages": "timestamptz"}, "cannot be switched off or changed"),
    ]:
        declared = {"columns": {"id": "integer", "value": "integer"}, "key": "id", "vintages": True}
        with pytest.raises(tw.Error, match=message):
            duck.table(name, **declared | keywords)
    assert duck.tables() == ["t", "t_vintage_dates", "t_vintages", "taken_vintage_dates"]
    plain = duck.table("taken_vintage_dates")
    for call in (
        lambda: plain.replace(pairs((1, 1)), as_of=JAN),
        lambda: plain.diff(pairs((1, 1)), as_of=JAN),
        lambda: plain.drop_vintage(JAN),
    ):
        with pytest.raises(tw.DefinitionError, match="has no vintages"):
            call()


def test_the_two_tables_are_read_only_and_are_dropped_with_their_table(store, t):
    for name in ("t_vintages", "t_vintage_dates"):
        for call in (lambda h: h.delete("true"), lambda h: h.purge("true"), store.drop):
            with pytest.raises(tw.Error, match=r"only Tablewright writes|belongs to another"):
                call(store.table(name))
    store.refresh(tw.derived("sizes", "select as_of, rows from t_vintage_dates"))
    with pytest.raises(tw.DefinitionError, match="read by sizes"):
        store.drop("t")
    store.drop("sizes")
    store.drop("t")
    assert store.tables() == []
    assert not simple(store, vintages=True).count() and archive(store) == []


def test_rows_that_are_there_become_the_first_vintage_in_the_zone_of_the_store(url):
    # At any time, one of these two zones has another date than UTC.
    zone = "Etc/GMT-14" if datetime.now(UTC).hour >= 11 else "Etc/GMT+12"
    with tw.open(url, tz=zone) as store:
        simple(store).replace(pairs((1, 10)))
        today = store.log()[0].time.astimezone(ZoneInfo(zone)).date()
        t = store.table("t", vintages=True)
        assert archive(store) == [(1, 10, today, None)]
        t.replace(pairs((1, 9)), as_of=JAN)
        t.upsert(pairs((2, 20)))
        assert dates(store) == {JAN: (1, 1, 0, 0), today: (2, 1, 1, 0)}


def test_instants_are_finer_than_dates(url):
    with tw.open(url, tz="Europe/Oslo") as store:
        t = simple(store, vintages="timestamptz")
        t.replace(pairs((1, 12)), as_of="2024-01-01T12:00")
        t.replace(pairs((1, 0)), as_of=JAN)
        t.replace(pairs((1, 13)), as_of=datetime(2024, 1, 1, 11, tzinfo=UTC))
        midnight, noon = (
            datetime(2023, 12, 31, 23, tzinfo=UTC),
            datetime(2024, 1, 1, 11, tzinfo=UTC),
        )
        assert archive(store) == [(1, 0, midnight, noon), (1, 13, noon, None)]
        with store.transaction():
            t.upsert(pairs((2, 1)))
            t.upsert(pairs((3, 1)))
        assert len(dates(store)) == 3
        store.check()


def test_a_mistyped_date_is_noticed_and_can_be_dropped(store, t):
    before = archive(store), dates(store)
    t.replace(pairs((1, 12)), as_of="2204-04-01")
    with pytest.raises(tw.DataError, match=r"drop_vintage\('2204-04-01'\)"):
        t.replace(pairs((1, 13)))
    assert counts(t.drop_vintage("2204-04-01")) == (1, 1, 0)
    assert (archive(store), dates(store)) == before
    assert rows_of(t.read()) == [(1, 11), (2, 20)]
    with pytest.raises(tw.NotFoundError, match="no vintage of 2204-04-01"):
        t.drop_vintage("2204-04-01")


def test_one_scope_of_a_date_can_be_dropped(store, t):
    before = archive(store), dates(store)
    for number in (1, 2):
        t.replace(pairs((number, 0)), {"id": number}, as_of=FEB)
    t.drop_vintage(FEB, {"id": 1})
    assert dates(store)[FEB] == (2, 0, 1, 0) and (1, 10, JAN, MAR) in archive(store)
    for day in (FEB, MAR):
        with pytest.raises(tw.NotFoundError, match="not written by that scope"):
            t.drop_vintage(day, {"id": 1})
    t.drop_vintage(FEB, {"id": 2})
    assert (archive(store), dates(store)) == before


def test_stating_an_edited_vintage_whole_lets_an_older_one_in(store, t):
    t.delete("id = 2", as_of=APR)
    with pytest.raises(tw.DataError, match="First state that vintage whole"):
        t.replace(pairs((3, 30)), as_of="2024-03-15")
    t.replace(t.read(), as_of=APR)
    t.replace(pairs((3, 30)), as_of="2024-03-15")
    assert rows_of(t.read()) == [(1, 11)] and dates(store)[APR] == (1, 1, 0, 1)


def test_restore_writes_a_vintage_and_keeps_the_columns(store, t):
    t.alter(add={"note": "text"}, rename={"value": "n"})
    t.replace([{"id": 1, "n": 11, "note": "late"}], as_of=MAR)
    with pytest.raises(tw.DataError, match="later vintage"):
        t.restore(1, as_of=FEB)
    t.restore(1, as_of=APR)
    assert rows_of(t.read()) == [(1, 10, None), (2, 20, None)]
    assert (1, 11, MAR, APR, "late") in archive(store)
    t.alter(drop="n")
    with pytest.raises(tw.SchemaError, match=r"had the columns \['value'\]"):
        t.restore(1)


def test_a_change_of_key_or_type_must_fit_every_vintage(store):
    t = store.table(
        "t", columns={"id": "integer", "a": "text", "b": "text"}, key="id", vintages=True
    )
    t.replace([{"id": 1, "a": "x", "b": "p"}], as_of=JAN)
    t.replace([{"id": 1, "a": "x", "b": "p"}, {"id": 2, "a": "x", "b": "q"}], as_of=FEB)
    t.replace([{"id": 3, "a": "7", "b": "p"}], as_of=MAR)
    for change, message in [
        ({"key": "a"}, "another row of its vintage has"),
        ({"key": []}, "needs a key"),
        ({"types": {"a": "integer"}}, "t_vintages"),
        ({"add": {"known_until": "date"}}, "Rename that column"),
    ]:
        with pytest.raises(tw.Error, match=message):
            t.alter(**change)
    assert dates(store)[MAR] == (1, 1, 0, 2)
    t.alter(key="b")
    assert dates(store)[MAR] == (1, 0, 1, 1)
    store.check()


def test_a_key_moves_between_scopes_only_once_it_has_left_the_first(store):
    t = simple(store, vintages=True)
    t.replace(pairs((1, 20)), {"value": 20}, as_of=MAR)
    with pytest.raises(tw.DataError, match="a later vintage has in another scope"):
        t.replace(pairs((1, 10)), {"value": 10}, as_of=JAN)
    t.replace([], {"value": 10}, as_of=FEB)
    t.alter(types={"value": "text"})
    t.replace(pairs((1, "10")), {"value": "10"}, as_of=JAN)
    assert archive(store) == [(1, "10", JAN, FEB), (1, "20", MAR, None)]


def test_a_vintage_whose_scope_lost_its_column_counts_as_edited(duck):
    t = simple(duck, vintages=True)
    t.replace(pairs((1, 10)), {"value": 10}, as_of=FEB)
    t.alter(drop="value")
    with pytest.raises(tw.DataError, match="is open"):
        t.replace([{"id": 2}], as_of=JAN)


def test_old_vintages_may_lack_later_columns(store):
    t = store.table("t", key="id", extra="add", missing="null", vintages=True)
    t.replace([{"id": 1, "value": 10, "rate": 0.5}], as_of=FEB)
    t.replace(pairs((1, 10)), as_of=JAN)
    assert archive(store) == [(1, 10, 0.5, FEB, None), (1, 10, None, JAN, FEB)]


def test_a_tolerance_spares_the_table_and_leaves_the_archive_exact(store):
    columns = {"id": "integer", "value": "double"}
    t = store.table("t", columns=columns, key="id", tolerance=0.01, vintages=True)
    t.replace(pairs((1, 100.0), (2, 1.0), (3, 1.0)), as_of=JAN)
    t.replace(pairs((1, 100.5), (2, 2.0)), as_of=FEB)
    assert rows_of(t.read()) == [(1, 100.0), (2, 2.0)]
    assert archive(store)[:2] == [(1, 100.0, JAN, FEB), (1, 100.5, FEB, None)]
    assert tuple(t.log()[0].tables["t"]) == (0, 1, 1)
    store.check()


def test_checks_on_rows_hold_in_any_order_from_when_they_are_declared(store, t):
    store.table("t", checks=["value > 10", tw.no_drop()])
    with pytest.raises(tw.ContractError, match="Its earlier vintages"):
        t.replace(pairs((1, 5)), as_of=FEB)
    with pytest.raises(tw.ContractError, match="Its earlier vintages"), store.transaction():
        t.replace(pairs((1, 5), (2, 20)), as_of=APR)
        t.replace(pairs((1, 12), (2, 20)), as_of="2024-05-01")
    t.replace(pairs((1, 12)), as_of=FEB)
    assert list(dates(store)) == [JAN, FEB, MAR]


def test_corrections_apply_to_the_table_alone(store, t):
    published = archive(store)
    corrections = store.corrections(store.table("t", corrections=True))
    proposal = corrections.propose(2, "value", prior=20, value=21, **EVIDENCE)
    corrections.decide(proposal.id, "accept")
    t.replace(pairs((1, 12), (2, 20)), as_of=APR)
    t.replace(pairs((1, 10), (2, 20)), as_of=FEB)
    assert rows_of(t.read()) == [(1, 12), (2, 21)]
    assert [row for row in archive(store) if row[0] == 2] == published[2:] == [(2, 20, JAN, None)]
    t.alter(add={"note": "text"})
    store.check()


def test_a_prune_and_a_copy_lose_no_vintage(store, t, tmp_path):
    t.replace(pairs((2, 21)), {"id": 2}, as_of=APR)
    before = archive(store), dates(store)
    assert store.prune("0 seconds")
    with tw.open(store.backup(tmp_path / "copy.duckdb")) as copy:
        assert (archive(copy), dates(copy)) == before
        copy.table("t").replace(pairs((1, 5), (2, 5)), as_of="2024-03-15")
        assert rows_of(copy.table("t").read()) == [(1, 5), (2, 21)]


def test_each_refresh_of_a_mirror_is_a_vintage_of_its_day(duck, tmp_path):
    mirror = tw.Table("t", key="id", vintages=True, source=tw.delta(tmp_path / "lake"))
    feed = {"delta.enableChangeDataFeed": "true"}
    for number in (1, 2):
        rows = pa.Table.from_pylist(pairs((number, 5)))
        write_deltalake(tmp_path / "lake", rows, mode="append", configuration=feed)
        duck.table(mirror)
        duck.refresh(tw.derived("n", "select count(*) as n from t_vintages"))
        assert rows_of(duck.table("n").read()) == [(number,)]
    write_deltalake(
        tmp_path / "lake", rows.select(["id"]), mode="overwrite", schema_mode="overwrite"
    )
    with pytest.raises(tw.SchemaError, match="vintages of t depend"):
        duck.refresh(mirror)


def test_a_master_has_no_vintages(duck, tmp_path):
    build(tmp_path)
    lift(tmp_path, master(tmp_path), duck)
    with pytest.raises(tw.DefinitionError, match="is a master"):
        duck.table("cardiac", vintages=True)
    simple(duck, vintages=True)
    with pytest.raises(tw.MasterError, match="has vintages"):
        lift(tmp_path, master(tmp_path, name="t"), duck)


def test_the_triangle_is_maintained_incrementally(store, t):
    query = """select a.id, d.as_of, sum(a.value) as cases from t_vintages a join t_vintage_dates d
        on d.as_of >= a.known_from and (a.known_until is null or d.as_of < a.known_until)
        group by all"""
    triangle = tw.derived("triangle", query)
    store.refresh(triangle)
    for day, value in ((APR, 13), (FEB, 12)):
        t.replace(pairs((1, value), (2, 20)), as_of=day)
        assert store.refresh(triangle, strategy="incremental")[triangle].strategy == "incremental"
    first = store.sql("select cases from triangle where id = 1 order by as_of")
    assert first["cases"].to_pylist() == [10, 12, 11, 13]


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("t2 set c10002 = date '2024-02-01' where c2 = 10", "a date that is no vintage"),
        ("t2 set c10002 = null where c2 = 10", "known at the same time"),
        ("t2 set c2 = 11 where c2 = 10", "equal rows follow each other"),
        ("t1 set c2 = 0", "differ from the table's"),
        ("t3 set c4 = 7", "other counts"),
    ],
)
def test_check_finds_a_damaged_archive(duck, duckdb_url, damage, fault):
    t = simple(duck, vintages=True)
    t.replace(pairs((1, 10)), as_of=JAN)
    t.replace(pairs((1, 11)), as_of=MAR)
    duck.close()
    with duckdb.connect(duckdb_url) as outside:
        outside.execute(f"update _tw_main.{damage}")
    with pytest.raises(tw.StoreError, match=fault):
        duck.check()
