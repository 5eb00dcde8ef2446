"""The snapshot load in dlt, SQLMesh or dbt. Runs in the peer's environment, in an empty folder.

Each function loads the first snapshot, and returns the second load (which is timed), the table,
and its column that is NULL in current rows. Imports, set-up and parsing are left out of the time.
"""

import json
import shutil
import sys
import time
from importlib.metadata import version
from pathlib import Path

import duckdb

DATABASE = "peer.duckdb"
FEED = Path("feed.parquet").absolute()


def with_dlt(first, second, key):
    import dlt

    # dlt needs a hash of each row. It gets one for free, and imports the files as they are.
    for name, path in (("first", first), ("second", second)):
        hashed = f"select *, (hash(t) >> 1)::bigint as row_hash from '{path}' t"
        duckdb.execute(f"copy ({hashed}) to '{name}.parquet'")
    pipeline = dlt.pipeline(
        "bench", "pipelines", destination=dlt.destinations.duckdb(DATABASE), dataset_name="data"
    )
    history = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"}

    def load(name):
        sample = duckdb.sql(f"from '{name}.parquet' limit 0").to_arrow_table()
        item = dlt.mark.with_file_import(f"{name}.parquet", "parquet", hints=sample)
        pipeline.run(dlt.resource([item], name="t", write_disposition=history))

    load("first")
    return lambda: load("second"), "data.t", "_dlt_valid_to"


def with_sqlmesh(first, second, key):
    from sqlmesh import Context

    _write(
        "config.yaml",
        f"gateways: {{local: {{connection: {{type: duckdb, database: {DATABASE}}}}}}}\n"
        "model_defaults: {dialect: duckdb, start: '2026-01-01'}\n"
        "disable_anonymized_analytics: true\n",
    )
    typed = ", ".join([*(f"{name}::int as {name}" for name in key), "value::double as value"])
    _write(
        "models/t.sql",
        f"MODEL (name data.t, cron '@daily', kind SCD_TYPE_2_BY_COLUMN (unique_key "
        f"({', '.join(key)}), columns [value], invalidate_hard_deletes true));\n"
        f"select {typed} from read_parquet('{FEED}')",
    )
    shutil.copy(first, FEED)
    context = Context(paths=".")
    context.plan(auto_apply=True, no_prompts=True, execution_time="2026-01-02 01:00")
    shutil.copy(second, FEED)

    def load():
        context.run(execution_time="2026-01-03 01:00", skip_janitor=True)
        context.close()

    return load, "data.t", "valid_to"


def with_dbt(first, second, key):
    from dbt.cli.main import dbtRunner

    _write("dbt_project.yml", "name: bench\nprofile: bench\n")
    output = f"{{type: duckdb, path: {DATABASE}}}"
    _write("profiles.yml", f"bench: {{target: local, outputs: {{local: {output}}}}}\n")
    _write(
        "snapshots/t.sql",
        f"{{% snapshot t %}}{{{{ config(unique_key={key}, strategy='check', check_cols=['value'], "
        f"hard_deletes='invalidate') }}}} select * from read_parquet('{FEED}') {{% endsnapshot %}}",
    )
    runner = dbtRunner(manifest=dbtRunner().invoke(["parse", "--quiet"]).result)

    def load():
        result = runner.invoke(["snapshot", "--quiet"])
        assert result.success, result.exception

    shutil.copy(first, FEED)
    load()
    shutil.copy(second, FEED)
    return load, "main.t", "dbt_valid_to"


def _write(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)


def main(peer, first, second, *key):
    prepare = {"dlt": with_dlt, "sqlmesh": with_sqlmesh, "dbt": with_dbt}[peer]
    load, table, until = prepare(first, second, list(key))
    started = time.perf_counter()
    load()
    seconds = time.perf_counter() - started
    current = f"filter (where {until} is null)"
    query = f"select count(*) {current}, sum(value) {current}, count({until}) from {table}"
    outcome = duckdb.connect(DATABASE).execute(query).fetchone()
    name = f"{peer} {version('dbt-core' if peer == 'dbt' else peer)} (DuckDB {duckdb.__version__})"
    _write("result.json", json.dumps({"name": name, "seconds": seconds, "outcome": outcome}))


if __name__ == "__main__":
    main(*sys.argv[1:])
