"""The CDC's weekly files of influenza admissions, loaded in any order."""

import csv
import random
from datetime import date

import pytest

import tablewright as tw

COLUMNS = {"date": "date", "location": "text", "value": "integer", "weekly_rate": "double"}


def published(path):
    def number(text):
        return None if text == "NA" else float(text)

    with path.open(newline="") as file:
        return sorted(
            (
                date.fromisoformat(row["date"]),
                row["location"],
                number(row["value"]),
                number(row["weekly_rate"]),
            )
            for row in csv.DictReader(file)
        )


def tuples(rows):
    return list(zip(*rows.to_pydict().values(), strict=True))


@pytest.fixture(scope="module")
def files(shared):
    paths = sorted((shared / "flu").glob("target-hospital-admissions_*.csv"))
    assert len(paths) == 12
    return {date.fromisoformat(path.stem[-10:]): path for path in paths}


def load(url, files, order):
    """The table, its two tables of vintages, and what each date reads."""
    with tw.open(url) as store:
        flu = store.table(
            "flu", columns=COLUMNS, key=["date", "location"], extra="ignore", vintages=True
        )
        for as_of in order:
            flu.replace(tw.file(files[as_of], nulls="NA"), as_of=as_of)
        store.check()
        names = ("flu", "flu_vintages", "flu_vintage_dates")
        tables = [tuples(store.sql(f"from {name} order by all")) for name in names]
        return tables, [sorted(tuples(flu.read(as_of=as_of))) for as_of in files]


def test_shuffled_files_give_one_archive_from_which_each_reads_back(
    files, duckdb_url, postgres_url, tmp_path
):
    (table, _, dates), read_back = expected = load(tmp_path / "in_order.duckdb", files, files)
    for seed, url in enumerate((duckdb_url, postgres_url)):
        assert load(url, files, random.Random(seed).sample(list(files), len(files))) == expected
    assert read_back == [published(path) for path in files.values()]
    assert [row[:2] for row in dates] == list(zip(files, map(len, read_back), strict=True))
    assert table == read_back[-1]
