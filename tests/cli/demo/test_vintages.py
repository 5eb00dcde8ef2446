"""The demo's project on whole feeds, against what Python's csv module reads in them."""

import csv
import shutil
from collections import Counter
from datetime import date

import tablewright as tw
from tablewright.cli.demo.command import PROJECT
from tablewright.cli.demo.feed import generate, vintages


def read_file(content):
    """Each key's name and count."""
    return {
        (date.fromisoformat(row["date"]), row["location"]): (
            row["location_name"],
            None if row["value"] == "NA" else int(row["value"]),
        )
        for row in csv.DictReader(content.decode().splitlines())
    }


def bag(table):
    return Counter(tuple(row.values()) for row in table.to_pylist())


def recomputed(rows):
    counts = [
        (day, location, name, value)
        for (day, location), (name, value) in rows.items()
        if location != "US" and value is not None and value >= 0
    ]
    totals, sizes, peaks = Counter(), Counter(), {}
    for day, location, name, value in sorted(counts, key=lambda row: (-row[3], row[0])):
        totals[day] += value
        sizes[day] += 1
        peaks.setdefault(location, (name, day, value))
    return {
        "admissions": Counter((*key, *cells) for key, cells in rows.items()),
        "counts": Counter(counts),
        "weekly": Counter((day, totals[day], sizes[day]) for day in sizes),
        "peaks": Counter(peaks.values()),
    }


def play(folder, url, files):
    """A tick for each file, checked as it goes. Then each date is read again, and summed up."""
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    (folder / "feed").mkdir()
    project, expected = tw.load(folder, store=url), {}
    with project.open_store() as store:
        for day, content in files.items():
            (folder / "feed" / f"flu_{day}.csv").write_bytes(content)
            run = project.run(quiet=True)
            assert run.ok, run
            assert run.refresh["counts"].strategy == ("incremental" if expected else "full")
            expected[day] = recomputed(read_file(content))
            assert {name: bag(store.table(name).read()) for name in expected[day]} == expected[day]
        for day, tables in expected.items():
            assert {name: bag(store.table(name).read(as_of=day)) for name in tables} == tables
        store.check()
        return store.sql(
            "select rows, added, removed, sum(total) as sum_value_without_us from triangle "
            "join admissions_vintage_dates using (as_of) group by as_of, rows, added, removed "
            "order by as_of"
        ).to_pylist()


def test_the_real_vintages(shared, tmp_path, url):
    figures = play(tmp_path, url, vintages(shared / "flu"))
    with (shared / "flu" / "expected.csv").open(newline="") as file:
        assert figures == [
            {name: int(row[name]) for name in figures[0]} for row in csv.DictReader(file)
        ]
    assert len(figures) == 12


def test_the_made_up_vintages(tmp_path, url):
    figures = play(tmp_path, url, generate(date(2026, 1, 31)))
    assert [line["added"] for line in figures] == [1040, 10, 10, 10, 10, 10]
