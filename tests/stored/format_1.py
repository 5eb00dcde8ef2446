"""Writes the stores in format_1/, which every later release must go on opening.

    python -m tests.stored.format_1

Once a release has used format 1, never run this again: a new format gets a folder of its own.
"""

import datetime as dt
import decimal
import getpass
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import tablewright as tw
from tests.postgres_server import PostgresServer, find_binaries

FOLDER = Path(__file__).with_suffix("")
EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "chart 7"}
PIPELINES = """
import tablewright as tw

arrivals = tw.Table("arrivals", columns={"day": "date", "site": "text"})

@tw.pipeline(every="1 day", start="06:00", catch_up="all", for_each=tw.grid(site=["a", "b"]),
             writes=tw.insert(arrivals))
def load(site, ctx):
    ctx.log.info("Loading %s", site)
    return [{"day": ctx.today, "site": site}]

@tw.pipeline(inputs=[arrivals])
def count(arrivals):
    return arrivals.read().num_rows
"""
EVERY_TYPE = {
    "boolean": True,
    "tinyint": -8,
    "smallint": 16,
    "integer": 32,
    "bigint": 2**53 + 1,
    "hugeint": decimal.Decimal(10**30),
    "real": 0.5,
    "double": 0.1,
    "decimal(9,2)": decimal.Decimal("1.10"),
    "text": "Tromsø\n'\"",
    "blob": b"\0\xff",
    "date": dt.date(2026, 3, 1),
    "time": dt.time(6, 30),
    "timestamp": dt.datetime(2026, 3, 1, 6, 30, 0, 1),
    "timestamptz": dt.datetime(2026, 3, 1, 6, 30, tzinfo=dt.UTC),
    "text[]": ["a", None],
}
TOTALS = tw.derived(
    "anon.totals",
    "select county, sum(n) as n, count(*) as reports, max(n) as most "
    "from anon.cases group by county",
    requires={"anon.cases": ["n >= 0"]},
    on_violation="quarantine",
    ensures=[tw.unique("county")],
)
AGES = tw.derived("ages", "select avg(age) as age from restricted.patients")


def project(folder, url):
    (folder / "pipelines").mkdir(exist_ok=True)
    (folder / "pipelines/daily.py").write_text(PIPELINES, encoding="utf-8")
    return tw.load(folder, store=url)


def tick(loaded, day):
    return loaded.run(now=f"2026-03-{day:02} 06:05", tick="15 minutes", quiet=True)


def cases(*rows, count="n"):
    return [dict(zip(("id", "county", count), row, strict=True)) for row in rows]


def fill(folder, url):
    with tw.open(url) as store:
        columns = {"id": "integer", "county": "text", "count": "integer"}
        table = store.table("anon.cases", columns=columns, key=["id"], checks=["id > 0"])
        table.replace(cases((1, "Oslo", 5), (2, "Oslo", 6), (3, "Bodø", 2), count="count"))
        store.release("first")
        table.alter(rename={"count": "n"}, types={"n": "bigint"}, message="Rename count")
        store.refresh(TOTALS)
        table.replace(cases((1, "Oslo", 7), (2, "Oslo", 6), (4, "Molde", -1)))
        store.table("types", columns={kind: kind for kind in EVERY_TYPE}).insert([EVERY_TYPE])
        store.table("restricted.patients", key=["id"], corrections=True).replace(
            [{"id": "K1", "age": 70}, {"id": "K2", "age": 50}]
        )
        corrections = store.corrections("restricted.patients")
        accepted = corrections.propose("K1", "age", prior=70, value=72, **EVIDENCE)
        corrections.decide(accepted.id, "accept", reason="The chart says so")
        corrections.propose("K2", "age", prior=50, value=52, **EVIDENCE)
        store.refresh(TOTALS, AGES)
    loaded = project(folder, url)
    assert tick(loaded, 2).ok and tick(loaded, 3).ok


def write_duckdb(folder):
    fill(folder, str(folder / "store.duckdb"))
    with tarfile.open(FOLDER / "duckdb.tar.xz", "w:xz") as archive:
        for name in ("store.duckdb", "store.duckdb.tw/ledger.sqlite"):
            entry = tarfile.TarInfo(name)  # without an owner or a time
            entry.size = (folder / name).stat().st_size
            with (folder / name).open("rb") as file:
                archive.addfile(entry, file)


def write_postgres(folder):
    binaries = find_binaries()
    with PostgresServer(binaries) as server:
        fill(folder, url := server.create_database("stored"))
        arguments = [binaries / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        dump = subprocess.run(arguments, check=True, capture_output=True, encoding="utf-8").stdout
    # Comments and psql's own commands go, so that any client can run it.
    lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
    (FOLDER / "postgres.sql").write_text("\n".join(lines) + "\n", encoding="utf-8")


def main():
    FOLDER.mkdir(exist_ok=True)
    system = os.uname()
    with (
        mock.patch.object(getpass, "getuser", lambda: "user"),
        mock.patch.object(os, "uname", lambda: os.uname_result((system[0], "host", *system[2:]))),
    ):
        for write in (write_duckdb, write_postgres):
            with (
                tempfile.TemporaryDirectory() as folder,
                mock.patch.dict(os.environ, TABLEWRIGHT_HOME=folder),
            ):
                write(Path(folder))


if __name__ == "__main__":
    main()
