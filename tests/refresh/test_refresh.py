"""Chains, failures, restarts, changed definitions and schemas, and the choice of strategy."""

import datetime as dt
import json
import math
import subprocess
import sys

import pyarrow as pa
import pytest

import tablewright as tw
from tablewright.cli import main
from tests.refresh.helpers import assert_equals_plain, load, rows

PAIRS = "g text, x integer"
totals = tw.derived("totals", "select g, count(*) as n, sum(x) as total from t group by g")


def maintained(store, node):
    stage = store.refresh(node, audit=True)[node]
    assert stage.strategy == "incremental", stage
    return rows(store, node.name)


@pytest.mark.parametrize(
    ("query", "before", "after", "expected"),
    [
        (
            "select g, count(*), sum(x) from t group by g",
            [("a", 5), ("a", None), ("a", 6)],
            [("a", None)],
            [("a", 1, None)],
        ),
        ("select count(*) from (select rank() over (order by x) from t)", [], [("a", 1)], [(1,)]),
        ("select count(*), max(x) from t", [("a", 1), ("b", 2)], [], [(0, None)]),
        (
            "select g, max(x) from t group by g",
            [(None, 9), (None, 4), (None, 1), ("a", 7)],
            [(None, 4), (None, 1), ("a", 7)],
            [("a", 7), (None, 4)],
        ),
        (
            "select x from t union all select x from t",
            [],
            [("a", 1), ("a", 2), ("a", 3)],
            [(1,), (1,), (2,), (2,), (3,), (3,)],
        ),
        (
            "select x from t where g = 'a' and x not in (select x from t where g = 'b')",
            [("a", 1), ("b", 2), ("b", None)],
            [("a", 1), ("b", 2)],
            [(1,)],
        ),
    ],
)
def test_cases_that_are_easy_to_get_wrong(store, query, before, after, expected):
    node = tw.derived("d", query)
    load(store, "t", PAIRS, *before)
    store.refresh(node)
    load(store, "t", PAIRS, *after)
    assert maintained(store, node) == expected


@pytest.mark.parametrize(
    "query",
    [
        "select n, count(x) as k from generate_series(1, 3) s(n) left join t on x = n group by n",
        "with s(n) as (values (1), (2)) select n, g from s join t on x = n",
        "select label from (select * rename (g as label) from t)",
    ],
)
def test_constant_rows_and_renamed_columns_are_maintained(store, query):
    node, t = tw.derived("d", query), load(store, "t", PAIRS, ("a", 1))
    store.refresh(node)
    t.insert([{"g": "b", "x": 2}])
    maintained(store, node)
    assert_equals_plain(store, node, "t")


def test_a_pivot_needs_its_values_listed(duckdb_url):
    with tw.open(duckdb_url) as store:
        load(store, "t", PAIRS, ("a", 1), ("a", 2))
        store.refresh(tw.derived("d", "pivot t on g in ('a', 'b') using sum(x)"))
        assert rows(store, "d") == [(3, None)]
        with pytest.raises(tw.DefinitionError, match="list the values"):
            store.refresh(tw.derived("d", "pivot t on g using sum(x)"))


def test_a_row_inserted_and_updated_between_refreshes_counts_as_its_last_image(store):
    t = load(store, "t", PAIRS, ("a", 1), key="g")
    store.refresh(totals)
    t.insert([{"g": "b", "x": 10}])
    t.upsert([{"g": "b", "x": 20}])
    assert maintained(store, totals) == [("a", 1, 1), ("b", 1, 20)]


def test_an_edited_query_is_recomputed_and_readers_get_a_small_change(store):
    load(store, "t", PAIRS, *[("a", x) for x in range(50)])
    reader = tw.derived("reader", "select sum(x) as total from kept")
    store.refresh(tw.derived("kept", "select x from t where x < 40"), reader)

    result = store.refresh(tw.derived("kept", "select x from t where x < 41"), reader)

    assert (result["kept"].strategy, result["kept"].reason) == ("full", "the definition changed")
    assert (result["kept"].write.inserted, result["kept"].write.deleted) == (1, 0)
    assert result["reader"].strategy == "incremental"
    assert rows(store, "reader") == [(sum(range(41)),)]


def test_an_edit_that_changes_the_columns_keeps_earlier_versions(store):
    load(store, "t", PAIRS, ("a", 1))
    version = store.refresh(totals)[totals].write.version
    stage = store.refresh(tw.derived("totals", "select x::text as n from t"))["totals"]
    assert "schema change" in stage.notable
    assert store.table("totals").read().to_pylist() == [{"n": "1"}]
    assert store.table("totals").read(version=version).column_names == ["g", "n", "total"]


def test_a_commit_whose_acknowledgement_is_lost_is_not_applied_twice(url, monkeypatch):
    with tw.open(url) as store:
        t = load(store, "t", PAIRS, ("a", 1))
        store.refresh(totals)
        t.insert([{"g": "a", "x": 2}])
        with store.database.read() as snap:
            session, finish = type(snap.session), type(snap.session).finish

        def lost(self, *, commit):
            finish(self, commit=commit)
            if commit:
                raise tw.StoreError("the connection was lost")

        with monkeypatch.context() as patch, pytest.raises(tw.StoreError):
            patch.setattr(session, "finish", lost)
            store.refresh(totals)
        assert store.refresh(totals)[totals].strategy == "unchanged"
        assert rows(store, "totals") == [("a", 2, 3)]


def test_a_diamond_changes_in_one_commit_and_is_found_by_name(store):
    t = load(store, "t", PAIRS, ("a", 1), ("b", 2))
    store.refresh(
        tw.derived("both", "select * from low join high using (g)"),
        tw.derived("low", "select g, min(x) as low from t group by g"),
        tw.derived("high", "select g, max(x) as high from t group by g"),
    )
    t.insert([{"g": "a", "x": 0}, {"g": "a", "x": 5}])
    before = store.version

    result = store.refresh("both")

    assert [stage.node for stage in result][-1] == "both"
    assert {stage.write.version for stage in result} == {before + 1} == {store.version}
    assert rows(store, "both") == [("a", 0, 5), ("b", 2, 2)]
    assert store.refresh().ok and store.version == before + 1


def test_a_failure_holds_its_descendants_and_nothing_else(store):
    t = load(store, "t", PAIRS, ("1", 1))
    nodes = [
        totals,
        tw.derived("numbers", "select g::integer as n from t"),
        tw.derived("doubled", "select n * 2 as n from numbers"),
        tw.derived("last", "select max(x) as x from t"),
    ]
    store.refresh(*nodes)
    t.insert([{"g": "secret", "x": 2}])

    with pytest.raises(tw.RefreshError, match="numbers") as raised:
        store.refresh(*nodes)

    assert "secret" not in str(raised.value)
    assert [rows(store, n) for n in ("numbers", "doubled", "last")] == [[(1,)], [(2,)], [(2,)]]
    assert len(rows(store, "totals")) == 2
    result = store.refresh(*nodes, raise_errors=False)
    assert (result["numbers"].outcome, result["doubled"].held) == ("failed", "waiting for numbers")
    load(store, "t", PAIRS, ("1", 1), ("4", 2))
    assert maintained(store, nodes[2]) == [(2,), (8,)]


def test_an_error_that_only_a_difference_meets_falls_back_to_recomputing(store):
    # The new divisor 0 is only ever paired with a row that is leaving.
    node = tw.derived("ratios", "select t.x // u.x as q from u join t using (g)")
    for name in ("t", "u"):
        load(store, name, PAIRS, ("a", 4))
    store.refresh(node)
    load(store, "u", PAIRS, ("a", 0), ("b", 2), ("c", 1))
    load(store, "t", PAIRS, ("b", 6))
    assert "maintaining failed" in store.refresh(node)[node].reason
    assert rows(store, "ratios") == [(3,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("selec * from t", "cannot be read|one SELECT"),
        ("select nope from t", "nope"),
        ("select * from tt", "no such table. Did you mean 't'"),
        ("select * from bad", "cycle: bad → bad"),
        ("select x, x from t", "twice"),
        ("select x from t; select 1", "one SQL statement"),
        ("delete from t", "one SELECT"),
        ("select * from read_csv('cases.csv')", "Load it into a table"),
        ("select x from t where x = $1", "parameters"),
        ("select {'a': x} as s from t", "cannot hold"),
        ("select " + "abs(" * 2000 + "1" + ")" * 2000, "depth|nested"),
    ],
)
def test_a_bad_definition_is_refused_by_name_before_any_write(duckdb_url, query, message):
    with tw.open(duckdb_url) as store:
        load(store, "t", PAIRS, ("a", 1))
        with pytest.raises(tw.Error, match=f"(?s)(?=.*bad).*({message})"):
            store.refresh(totals, tw.derived("bad", query))
        assert list(store.heads()) == ["t"]


def test_a_cycle_through_a_stored_definition_is_refused(store):
    load(store, "t", PAIRS, ("a", 1))
    store.refresh(tw.derived("a", "from t"), tw.derived("b", "from a"))
    with pytest.raises(tw.DefinitionError, match="cycle"):
        store.refresh(tw.derived("a", "from b"))
    with pytest.raises(tw.DefinitionError, match="not derived"):
        store.refresh(tw.derived("t", "select 1 as x"))
    with pytest.raises(tw.Error, match="derived"):
        store.table("a").insert([{"g": "b", "x": 2}])


def test_a_new_process_resumes_without_planning(url):
    with tw.open(url) as store:
        t = load(store, "t", PAIRS, ("a", 1))
        version = store.refresh(totals)[totals].write.version
        t.insert([{"g": "a", "x": 2}])
    script = (
        "import sys, tablewright as tw\n"
        "with tw.open(sys.argv[1]) as store: stage = store.refresh('totals')['totals']\n"
        "print(stage.started, stage.strategy, 'sqlglot' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, url], text=True)
    assert printed.strip() == f"resumed from totals@v{version} incremental False"


def test_a_schema_change_matters_only_in_a_column_that_is_read(store):
    load(store, "t", PAIRS, ("a", 1))
    everything = tw.derived("everything", "from t")
    store.refresh(totals, everything)

    load(store, "t", PAIRS + ", note text", ("a", 1, None), ("a", 2, "new"))
    store.check()
    result = store.refresh(totals, everything, audit=True)
    assert [stage.strategy for stage in result] == ["incremental", "full"]

    load(store, "t", "g text, x bigint, note text", ("a", 2**40, None))
    assert store.refresh(totals)[totals].reason == "a column that it reads changed"
    assert rows(store, "totals") == [("a", 1, 2**40)]


def test_a_reader_whose_version_was_pruned_recomputes(store):
    t = load(store, "t", PAIRS, ("a", 1))
    store.refresh(totals)
    for x in (2, 3):
        t.replace([{"g": "a", "x": x}])
    store.prune(keep="0 seconds")
    assert "pruned" in store.refresh(totals)[totals].reason
    assert rows(store, "totals") == [("a", 1, 3)]


def test_a_refresh_inside_a_transaction_notices_later_writes(store):
    t = load(store, "t", PAIRS, ("a", 1), key="g")
    store.refresh(totals)
    with store.transaction():
        t.upsert([{"g": "a", "x": 2}])
        store.refresh(totals)
    t.upsert([{"g": "a", "x": 3}])
    assert maintained(store, totals) == [("a", 1, 3)]
    with store.transaction():
        t.upsert([{"g": "a", "x": 4}])
        store.refresh(totals)
        t.upsert([{"g": "a", "x": 5}])
    store.refresh(totals)
    assert rows(store, "totals") == [("a", 1, 5)]


@pytest.mark.parametrize("visitor", [1e20, float("nan"), float("inf")])
def test_a_float_sum_recovers_from_what_came_and_went(store, visitor):
    node = tw.derived("d", "select sum(f) as total, avg(f) as mean from t")
    values = [0.1 * n for n in range(1, 50)]
    t = load(store, "t", "id integer, f double", *enumerate(values), key="id")
    store.refresh(node)
    t.insert([{"id": -1, "f": visitor}])
    assert repr(maintained(store, node)[0][0]) == repr(visitor)
    t.delete("id = -1")
    [(total, mean)] = maintained(store, node)
    assert (total, mean * 49) == pytest.approx((math.fsum(values),) * 2, rel=1e-12)


def test_the_order_of_summation_makes_no_new_version(store):
    node = tw.derived("d", "select sum(f) as total, stddev(f) as spread from t")
    values = [(-1) ** n * 1.1**n for n in range(200)]
    t = load(store, "t", "id integer, f double", *enumerate(values[:100]), key="id")
    store.refresh(node)
    for start in range(100, 200, 25):
        t.insert([{"id": n, "f": values[n]} for n in range(start, start + 25)])
        store.refresh(node)
    load(store, "t", "id integer, f double", *enumerate(reversed(values)), key="id")
    for strategy in ("incremental", "full"):
        assert store.refresh(node, strategy=strategy)[node].write.mode == "skipped"


@pytest.mark.parametrize(
    "query",
    [
        "select g from t qualify row_number() over (order by x) = 1",
        "select distinct on (x) g from t where x = 1",
        "select g from t order by x limit 1",
        "select g from t limit 1",
        "select arg_min(g, x) as g from t",
        "select any_value(g) as g from t group by x",
        "select first(g order by x) as g from t",
    ],
)
def test_the_stored_side_of_a_tie_is_kept(store, query):
    node = tw.derived("d", query)
    t = load(store, "t", PAIRS, ("m", 1))
    store.refresh(node)
    t.replace([])
    t.insert([{"g": g, "x": 1} for g in "abmyz"])
    for strategy in ("incremental", "full"):
        store.refresh(node, strategy=strategy, audit=True)
        assert rows(store, "d") == [("m",)]
    t.delete("g = 'm'")
    assert maintained(store, node)[0][0] in "abyz"
    store.check()


def test_a_query_on_the_clock_is_refreshed_when_its_value_moves(store):
    load(store, "t", "day date", *[(dt.date(2030, 1, day),) for day in (1, 2, 3)])
    node = tw.derived("recent", "select count(*) as n from t where day >= current_date - 1")
    noon = dt.datetime(2030, 1, 2, 12, tzinfo=dt.UTC)
    stages = [
        store.refresh(node, now=noon + dt.timedelta(hours=hours))[node] for hours in (0, 6, 12)
    ]
    assert [stage.strategy for stage in stages] == ["full", "unchanged", "full"]
    assert (stages[-1].reason, rows(store, "recent")) == ("the clock moved", [(2,)])


def test_a_random_query_is_recomputed_only_when_an_input_changes(store):
    t = load(store, "t", PAIRS, ("a", 1))
    node = tw.derived("d", "select x, random() as r from t")
    store.refresh(node)
    assert store.refresh(node, audit=True)[node].strategy == "unchanged"
    t.insert([{"g": "b", "x": 2}])
    assert "random()" in store.refresh(node, strategy="incremental")[node].reason


@pytest.mark.parametrize(
    "value",
    [
        "current_user",
        "current_user()",
        "session_user",
        "current_catalog",
        "current_schemas(true)[1]",
    ],
)
def test_a_query_on_the_connection_is_recomputed(tmp_path, value):
    with tw.open(tmp_path / "store.duckdb") as store:  # PostgreSQL refuses these functions
        t = load(store, "t", PAIRS, ("a", 1))
        node = tw.derived("d", f"select x, {value} as v from t")
        store.refresh(node)
        t.insert([{"g": "b", "x": 2}])
        stage = store.refresh(node, strategy="incremental")[node]
        assert stage.strategy == "full" and value.partition("(")[0] in stage.reason


def test_the_top_row_is_found_after_the_former_one_is_deleted_from_a_reopened_store(store):
    t = load(store, "t", PAIRS, ("a", 1), ("b", 900))
    top = tw.derived("top", "from t order by x desc limit 1")
    store.refresh(top)
    store.close()
    t.replace([{"g": "a", "x": 1}, {"g": "b", "x": 700}])
    assert store.sql(top.query).to_pylist() == [{"g": "b", "x": 700}]
    store.refresh(top)
    assert rows(store, "top") == [("b", 700)]


def test_the_items_of_a_list_of_reals_are_compared_as_reals(store):
    load(store, "t", "g text, x real", ("a", 0.1))
    query = "select g, list(x order by x)[1] = 0.1 as found from t group by g"
    store.refresh(tw.derived("d", query))
    assert rows(store, "d") == [("a", True)]
    assert store.sql(query)["found"].to_pylist() == [True]


def test_the_strategy_follows_the_size_of_the_change_and_of_what_it_touches(store):
    t = store.table("t", key="id")
    t.replace(pa.table({"id": range(60_000), "x": [n % 2 for n in range(60_000)]}))
    sums = tw.derived("sums", "select x, sum(id) from t group by x")
    medians = tw.derived("medians", "select x, median(id) from t group by x")
    store.refresh(sums, medians)

    t.delete("id < 10")
    result = store.refresh(sums, medians)
    assert result[sums].strategy == "incremental"
    assert result[medians].reason == "the change touches 100% of the grouped rows"
    t.delete("id < 5000")
    t.insert(pa.table({"id": range(-9_000, 0), "x": [3] * 9_000}))
    assert store.refresh(sums)[sums].strategy == "full"
    assert store.refresh(medians, strategy="incremental")[medians].strategy == "incremental"
    for node in (sums, medians):
        assert_equals_plain(store, node, "t")


def test_a_long_query_over_a_small_input_is_recomputed(store):
    t = load(store, "t", PAIRS, ("a", 1))
    node = tw.derived("d", f"select {', '.join(f'sum(x + {n})' for n in range(60))} from t")
    store.refresh(node)
    t.insert([{"g": "a", "x": 2}])
    assert store.refresh(node)[node].reason == "the query is long and its input is small"


def test_an_audit_and_a_check_find_tampering(store):
    t = load(store, "t", PAIRS, ("a", 1), ("b", 2))
    store.refresh(totals)
    with store.database.write() as tx:
        tx.session.execute(f"update {tx.table('totals').current} set c3 = 99 where c1 = 'b'")
    t.insert([{"g": "a", "x": 2}])
    with pytest.raises(tw.StoreError, match="totals differs from its query in 2 rows"):
        store.check()
    with pytest.raises(tw.RefreshError, match="differs from its query in 2 rows"):
        store.refresh(totals, audit=True)
    assert rows(store, "totals") == [("a", 1, 1), ("b", 1, 99)]
    store.refresh(totals, strategy="full")
    store.check()


def test_other_dialects_files_and_ibis(store, tmp_path):
    import ibis

    t = load(store, "anon.t", PAIRS, ("a", 7), ("b", None))
    (tmp_path / "q.sql").write_text("select g from anon.t -- the groups\n")
    table = ibis.table({"g": "string", "x": "int32"}, name="t", database="anon")
    halves = "select x / 2 as h from anon.t order by x desc limit 2"
    least = "select top 1 isnull(x, 0) as [a b] from anon.t order by 1"
    nodes = {
        tw.derived("pg", halves, dialect="postgres"): [(4,), (None,)],
        tw.derived("ms", least, dialect="tsql"): [(0,)],
        tw.derived("file", tmp_path / "q.sql"): [("a",), ("a",), ("b",)],
        tw.derived("ib", table.group_by("g").aggregate(s=table.x.sum())): [("a", 16), ("b", None)],
    }
    store.refresh(*nodes)
    t.insert([{"g": "a", "x": 9}])
    assert [maintained(store, node) for node in nodes] == list(nodes.values())


def test_any_names_and_long_conditions(store):
    odd = ["w", "n", "sign", "valid_from", "xmin", "Ü " + "long " * 20]
    t = store.table("select.a b", columns=dict.fromkeys(odd, "integer"))
    t.replace([dict.fromkeys(odd, 1)])
    test = " or ".join(f"w = {number}" for number in range(600))
    node = tw.derived("group.it's", f'select * from "select"."a b" where {test}')
    store.refresh(node)
    t.insert([dict.fromkeys(odd, 2), dict.fromkeys(odd, 700)])
    assert maintained(store, node) == [(1,) * 6, (2,) * 6]
    assert store.table(node.name).read().column_names == odd


def test_the_report(store):
    t = load(store, "t", PAIRS, ("hidden", 1))
    first = store.refresh(totals)[totals]
    assert (first.started, first.report, first.notable) == ("computed", None, ["first computation"])
    assert str(first) == "totals\n  start: computed\n  write: created v2: +1 −0"
    t.insert([{"g": "hidden", "x": 2}])

    result = store.refresh(totals)

    assert result.summary() == "totals: t v1→v3 (+1 −0), merge v4: +1 −1"
    document = json.loads(result.to_json())["totals"]
    assert (document["outcome"], document["report"]["strategy"]) == ("ok", "incremental")
    assert "hidden" not in result.to_json()
    assert store.refresh(totals).summary() == "totals: unchanged"


def test_a_new_description_is_stored_without_a_recompute(store):
    load(store, "t", PAIRS, ("a", 1))
    for text in ("Totals", "Totals by group"):
        stage = store.refresh(tw.derived("totals", totals.query, description=text))["totals"]
        with store.database.read() as snap:
            assert snap.table("totals").options["description"] == text
    assert stage.strategy == "unchanged"


def test_explain_shows_strategies_reasons_and_sql_and_writes_nothing(store):
    load(store, "t", PAIRS, ("a", 1))
    query = "select g, median(a.x) from t a left join t b using (g) group by g order by 2 limit 3"
    text = store.explain(tw.derived("d", query))
    for expected in ("recompute touched groups", "outer join: recompute touched keys", "then pick"):
        assert expected in text
    assert '"t changes"' in text and '"t before"' in text
    assert "the query uses the clock" in store.explain(tw.derived("d", "select now() as n"))
    assert list(store.heads()) == ["t"]


def test_the_commands(tmp_path, capsys):
    (tmp_path / "pipelines").mkdir()
    (tmp_path / "pipelines" / "numbers.sql").write_text("select g::integer as n from t")
    project = ["--project", str(tmp_path)]
    with tw.open(tmp_path / "warehouse.duckdb") as store:
        load(store, "t", PAIRS, ("1", 1))
    assert main(["refresh", "--json", *project]) == 0
    assert json.loads(capsys.readouterr().out)["numbers"]["write"]["mode"] == "created"
    assert main(["explain", "numbers", *project]) == 0
    assert "computed from t@v1" in capsys.readouterr().out
    with tw.open(tmp_path / "warehouse.duckdb") as store:
        load(store, "t", PAIRS, ("one", 1))
    assert main(["refresh", "numbers", *project]) == 1
    assert "could not be converted" in capsys.readouterr().out
    assert main(["explain", "numbers", "--store", str(tmp_path / "typo.duckdb"), *project]) == 1
    assert not (tmp_path / "typo.duckdb").exists()
