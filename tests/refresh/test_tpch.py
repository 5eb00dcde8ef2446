"""All of TPC-H is maintained, and stays equal to plain DuckDB while every table changes."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import tablewright as tw
from benchmarks.tpch_queries import KEYS, QUERIES
from tests.refresh.generator import bag

UPDATES = {
    "region": "r_name = case r_name when 'AFRICA' then 'ASIA' else r_name end",
    "nation": "n_regionkey = (n_regionkey + 1) % 5",
    "supplier": "s_nationkey = 20, s_comment = 'Customer Complaints'",
    "customer": "c_acctbal = c_acctbal + 100, c_mktsegment = 'BUILDING'",
    "part": "p_size = 15, p_brand = 'Brand#23', p_container = 'MED BOX', p_name = 'forest green'",
    "partsupp": "ps_supplycost = ps_supplycost / 2",
    "orders": "o_orderstatus = 'F', o_orderdate = o_orderdate - 200",
    "lineitem": "l_quantity = l_quantity * 3, l_discount = 0.06",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpch")
    program = shutil.which("tpchgen-cli", path=Path(sys.executable).parent) or "tpchgen-cli"
    subprocess.run([program, "parquet", "-s", "0.007", "-o", folder], check=True)
    return folder


def test_every_query_is_maintained_and_equal(store, data):
    plain = duckdb.connect()
    nodes = {number: tw.derived(f"q{number}", sql) for number, sql in QUERIES.items()}
    answered = set()
    for step in range(3):
        for name, key in KEYS.items():
            # A few of each table's rows are absent and a few altered, others at every step.
            size = {"region": 5, "nation": 25, "supplier": 20}.get(name, 40)
            share = f"({' + '.join(key)}) % {size}"
            absent = {"region": (0, 4, 0), "nation": (0, 1, 4)}.get(name, (0, 1, 2))[step]
            plain.execute(
                f"create or replace table {name} as select distinct on ({', '.join(key)}) * "
                f"from read_parquet(?) where {share} <> {absent}",
                [str(data / f"{name}.parquet")],
            )
            plain.execute(
                f"update {name} set {UPDATES[name]} where {share} = {(step * 4 + 1) % size}"
            )
            store.table(name, key=key).replace(plain.table(name).to_arrow_table())
        result = store.refresh(*nodes.values(), strategy="incremental")
        for number, node in nodes.items():
            expected = bag(plain.sql(QUERIES[number]).to_arrow_table())
            assert bag(store.table(node.name).read()) == expected, node.name
            assert result[node].strategy == ("incremental" if step else "full"), result[node]
            if any(value is not None for row in expected for value in row):
                answered.add(number)
    assert set(QUERIES) - answered == set()
