"""The demo's project on whole feeds, against what Python's csv module reads in them."""

import csv
import math
import shutil
from collections import Counter
from datetime import date

import tablewright as tw
from tablewright.cli.demo.command import PROJECT
from tablewright.cli.demo.feed import generate, vintages
from tablewright.cli.demo.playback import tick_after


def read_file(path):
    """Each key's name, count and rate."""
    with path.open(newline="", encoding="utf-8") as file:
        return {
            (date.fromisoformat(row["date"]), row["location"]): (
                row["location_name"],
                None if row["value"] == "NA" else int(row["value"]),
                None if row["weekly_rate"] == "NA" else float(row["weekly_rate"]),
            )
            for row in csv.DictReader(file)
        }


def bag(table):
    return Counter(tuple(row.values()) for row in table.to_pylist())


def recomputed(rows):
    counts = [
        (day, location, name, value)
        for (day, location), (name, value, _) in rows.items()
        if location != "US" and value is not None and value >= 0
    ]
    totals, sizes, peaks = Counter(), Counter(), {}
    for day, location, name, value in sorted(counts, key=lambda row: (-row[3], row[0])):
        totals[day] += value
        sizes[day] += 1
        peaks.setdefault(location, (name, day, value))
    return {
        "counts": Counter(counts),
        "weekly": Counter((day, totals[day], sizes[day]) for day in sizes),
        "peaks": Counter(peaks.values()),
    }


def assert_holds(store, rows, version=None):
    stored = {row[:2]: row[2:] for row in bag(store.table("admissions").read(version=version))}
    assert store.table("admissions").count(version=version) == len(rows)
    assert {k: v[:2] for k, v in stored.items()} == {k: v[:2] for k, v in rows.items()}
    differing = [(stored[key][2], row[2]) for key, row in rows.items() if stored[key] != row]
    assert all(math.isclose(*rates, rel_tol=1e-6) for rates in differing)
    for name, expected in recomputed(rows).items():
        assert bag(store.table(name).read(version=version)) == expected


def play(folder, url):
    """A tick for each file, checked as it goes. Returns a line of figures for each."""
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    project, played, figures = tw.load(folder, store=url), {}, []
    with project.open_store() as store:
        for day, path in vintages(folder / "feed").items():
            run = project.run(now=tick_after(day), quiet=True)
            assert run.ok, run
            assert run.refresh["counts"].strategy == ("incremental" if played else "full")
            if played:
                assert [stage.report.strategy for stage in run.refresh] == ["incremental"] * 3
            played[store.version] = read_file(path)
            assert_holds(store, played[store.version])
            write = run.artifacts["load"]
            [totals] = store.sql(
                "select count(*) as rows, count(*) - count(value) as null_values, "
                "sum(value) filter (location <> 'US') as sum_value_without_us from admissions"
            ).to_pylist()
            counts = {kind: getattr(write, kind) for kind in ("added", "changed", "removed")}
            figures.append({"file": path.name, **counts, **totals})
        for version, rows in played.items():
            assert_holds(store, rows, version)
        store.check()
    return figures


def test_the_real_vintages(shared, tmp_path, url):
    (tmp_path / "feed").mkdir()
    for path in vintages(shared / "flu").values():
        shutil.copyfile(path, tmp_path / "feed" / path.name)
    figures = [{name: str(value) for name, value in line.items()} for line in play(tmp_path, url)]
    with (shared / "flu" / "expected.csv").open(newline="") as file:
        assert figures == list(csv.DictReader(file))
    assert len(figures) == 12


def test_the_made_up_vintages(tmp_path, url):
    (tmp_path / "feed").mkdir()
    generate(tmp_path / "feed", date(2026, 1, 31))
    figures = play(tmp_path, url)
    assert [line["added"] for line in figures] == [1040, 10, 10, 10, 10, 10]
    assert all(line["changed"] for line in figures[1:])
