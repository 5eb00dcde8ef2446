"""Derived tables that are Python functions."""

import functools
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import polars as pl
import pyarrow.compute as pc
import pytest

import tablewright as tw
from tests.refresh.helpers import load, rows

CASES = "county text, n integer"


def counting(calls, **options):
    @tw.derived("peaks", inputs=["cases"], partition_by="county", **options)
    def peak(cases):
        calls.append(cases["county"][0].as_py())
        return [{"peak": pc.max(cases["n"]).as_py()}]

    return peak


def test_only_touched_partitions_are_called(store):
    calls = []
    node = counting(calls)
    load(store, "cases", CASES, ("a", 1), ("b", 2), ("c", 3), (None, 4))
    assert store.refresh(node)[node].heading == "peak → peaks"
    calls.clear()

    load(store, "cases", CASES, ("a", 1), ("b", None), (None, 4), (None, 5))

    assert store.refresh(node)[node].strategy == "incremental"
    assert calls == ["b", None]
    assert rows(store, "peaks") == [("a", 1), ("b", None), (None, 5)]
    assert store.refresh(node)[node].strategy == "unchanged"
    load(store, "cases", CASES)
    store.refresh(node, audit=True)
    assert rows(store, "peaks") == []


def test_a_function_is_a_boundary_between_commits(store):
    load(store, "raw", CASES, ("a", 1), ("a", -1))
    cases = tw.derived("cases", "select * from raw where n > 0")
    total = tw.derived("total", "select sum(peak) as total from peaks")
    result = store.refresh(total, counting([]), cases)
    assert [(s.node, s.write.version) for s in result] == [("cases", 2), ("peaks", 3), ("total", 4)]
    load(store, "raw", CASES, ("a", 7))
    assert "not given" in store.refresh("total")["peaks"].summary()
    store.refresh(total, counting([]))
    assert rows(store, "total") == [(7,)]


def test_an_input_without_the_partition_columns_is_passed_whole(store):
    @tw.derived("scaled", inputs=["cases", "settings"], partition_by=["county"])
    def scaled(cases, settings):
        return pl.DataFrame(cases).with_columns(pl.col("n") * settings["factor"][0].as_py())

    load(store, "cases", CASES, ("a", 1), ("b", 2))
    load(store, "settings", "factor integer", (2,))
    store.refresh(scaled)
    load(store, "settings", "factor integer", (3,))
    assert "every partition reads" in store.refresh(scaled)[scaled].reason
    assert rows(store, "scaled") == [("a", 3), ("b", 6)]


def test_the_store_is_free_while_the_function_runs_and_a_write_meanwhile_is_not_lost(url):
    script = "import sys, tablewright as tw; tw.open(sys.argv[1], lock_timeout=20).table('cases')"
    pending = [script + ".insert([{'county': 'b', 'n': 2}])"]

    @tw.derived("copied", inputs=["cases"], partition_by="county")
    def copied(cases):
        if pending:
            subprocess.run([sys.executable, "-c", pending.pop(), url], check=True)
        return cases

    with tw.open(url) as store:
        load(store, "cases", CASES, ("a", 1))
        store.refresh(copied)
        assert rows(store, "copied") == [("a", 1)]
        store.refresh(copied)
        assert rows(store, "copied") == [("a", 1), ("b", 2)]


@pytest.mark.parametrize(
    "pool",
    [
        ThreadPoolExecutor,
        functools.partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")),
    ],
)
def test_partitions_run_on_an_executor(duckdb_url, pool):
    from tests.refresh.nodes import sizes

    with tw.open(duckdb_url) as store, pool(2) as executor:
        load(store, "cases", CASES, *[(f"c{n % 100}", n) for n in range(300)])
        store.refresh(sizes, executor=executor)
        assert rows(store, "sizes") == sorted((f"c{n}", 3) for n in range(100))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda cases: 1 / 0, "ZeroDivisionError"),
        (lambda cases: None, "returned None"),
        (lambda cases: [{"county": "elsewhere"}], "another 'county'"),
    ],
)
def test_a_failing_function_leaves_the_table_as_it_was(store, function, message):
    load(store, "cases", CASES, ("a", 1))
    store.refresh(counting([]))
    with pytest.raises(tw.Error, match=f"peaks.*{message}"):
        store.refresh(tw.derived("peaks", function, inputs=["cases"], partition_by="county"))
    assert rows(store, "peaks") == [("a", 1)]


def test_a_partition_that_needs_a_wider_type_recomputes_all(store):
    @tw.derived("halves", inputs=["cases"], partition_by="county")
    def halves(cases):
        n = cases["n"][0].as_py()
        return [{"half": n / 2 if n % 2 else n // 2}]

    load(store, "cases", CASES, ("a", 2))
    store.refresh(halves)
    load(store, "cases", CASES, ("a", 2), ("b", 3))
    assert store.refresh(halves)[halves].strategy == "full"
    assert rows(store, "halves") == [("a", 1.0), ("b", 1.5)]


def test_an_audit_finds_a_function_that_is_not_pure(store, tmp_path):
    outside = tmp_path / "value"
    outside.write_text("1")
    node = tw.derived(
        "d", lambda c: [{"v": outside.read_text()}], inputs=["cases"], partition_by="county"
    )
    load(store, "cases", CASES, ("a", 1))
    store.refresh(node)
    outside.write_text("2")
    with pytest.raises(tw.RefreshError, match="audit"):
        store.refresh(node, audit=True)


def test_the_fingerprint_follows_the_code_and_not_its_place():
    def fingerprint(source, **options):
        space = {"__name__": "edited"}
        exec(source, space)
        return tw.derived("d", space["f"], inputs=["t"], **options).fingerprint

    source = "LIMIT = 1\ndef g(t): return t[:LIMIT]\ndef f(t): return g(t)"
    assert fingerprint(source) == fingerprint("# a comment\n\n" + source)
    edits = [source, source.replace("= 1", "= 2"), source.replace(":LIMIT", "LIMIT:")]
    assert len({*map(fingerprint, edits), fingerprint(source, version=2)}) == 4


def test_a_purge_erases_only_the_partitions_of_the_erased_rows(store):
    cases = load(store, "cases", CASES, ("a", 1), ("b", 2), ("b", 3))
    whole = tw.derived("whole", lambda cases: cases, inputs=["cases"])
    nodes = [counting([]), tw.derived("total", "select sum(peak) as total from peaks"), whole]
    store.refresh(*nodes)
    store.release("paper")

    assert cases.purge("county = 'b'", lose=True).lost == (("whole", "paper"),)

    assert store.table("peaks").read(release="paper").to_pylist() == [{"county": "a", "peak": 1}]
    assert store.table("total").read(release="paper")["total"].to_pylist() == [1]
    assert rows(store, "whole") == []
    store.refresh(*nodes)
    assert rows(store, "peaks") == rows(store, "whole") == [("a", 1)]
    store.check()
