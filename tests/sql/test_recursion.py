"""Deeply nested SQL works in any thread, and leaves the process's recursion limit as it was."""

import subprocess
import sys

SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor

import tablewright as tw
from tablewright.declarations.limits import MAX_SQL_DEPTH

depth, limit = MAX_SQL_DEPTH - 2, sys.getrecursionlimit()
nested = f"select {'abs(' * depth}n{')' * depth} as n from t"
chain = ", ".join(f"c{n + 1} as (select n + 1 as n from c{n})" for n in range(200))
chained = tw.derived("chained", f"with c0 as (from t), {chain} select n from c200")
with tw.open(sys.argv[1]) as store, ThreadPoolExecutor(3) as pool:
    store.table("t").replace([{"n": -1}])
    assert list(pool.map(lambda _: store.sql(nested).to_pylist(), range(6))) == [[{"n": 1}]] * 6
    pool.submit(store.refresh, chained).result()
    store.table("t").insert([{"n": 0}])
    stage = pool.submit(store.refresh, chained, strategy="incremental").result()[chained]
    assert stage.strategy == "incremental"
    store.check()
assert sys.getrecursionlimit() == limit
"""


def test_the_limit_is_raised_only_while_it_is_needed(duckdb_url):
    subprocess.run([sys.executable, "-c", SCRIPT, duckdb_url], check=True)
