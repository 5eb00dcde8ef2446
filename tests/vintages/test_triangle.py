"""The reporting triangle is maintained from the changes, wherever a vintage is added."""

import datetime as dt
import random
from collections import Counter

import tablewright as tw

TRIANGLE = tw.derived(
    "triangle",
    """select a.date, d.as_of, sum(a.value) as cases
    from admissions_vintages a join admissions_vintage_dates d
      on d.as_of >= a.known_from and (a.known_until is null or d.as_of < a.known_until)
    group by all""",
)
WEEKS = [dt.date(2024, 1, 6) + dt.timedelta(weeks=n) for n in range(12)]


def vintage(number, rng):
    """Recent weeks are revised, often back to an earlier value, and some rows are withdrawn."""
    return [
        {"date": week, "location": place, "value": rng.randrange(3) if number - age < 4 else 5}
        for age, week in enumerate(WEEKS[: number + 1])
        for place in "abcde"
        if rng.random() < 0.9
    ]


def summed(published):
    cases = Counter()
    for as_of, rows in published.items():
        for row in rows:
            cases[row["date"], as_of] += row["value"]
    return sorted((*cell, total) for cell, total in cases.items())


def tuples(table):
    return sorted(tuple(row.values()) for row in table.to_pylist())


def test_a_vintage_at_the_end_in_the_middle_at_the_start_and_again(store):
    rng, published = random.Random(1), {}
    admissions = store.table("admissions", key=["date", "location"], vintages=True)

    def publish(number):
        published[WEEKS[number]] = vintage(number, rng)
        admissions.replace(published[WEEKS[number]], as_of=WEEKS[number])

    for number in (1, 2, 3, 5, 7, 8):
        publish(number)
    store.refresh(TRIANGLE)
    triangle = store.table("triangle")
    for number in (9, 11, 6, 4, 0, 5, 10, 11):
        publish(number)
        before = store.version
        assert store.refresh(TRIANGLE)["triangle"].strategy == "incremental"
        assert tuples(triangle.read()) == summed(published)
        assert set(triangle.changes(before)["as_of"].to_pylist()) == {WEEKS[number]}
    earlier = {as_of: rows for as_of, rows in published.items() if as_of <= WEEKS[6]}
    assert tuples(triangle.read(as_of=WEEKS[6])) == summed(earlier)
    store.check()
