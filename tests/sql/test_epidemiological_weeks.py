"""MMWR weeks and seasons agree with the `epiweeks` package, wherever users write SQL."""

import datetime as dt

import pytest
from epiweeks import Week, Year

import tablewright as tw

ALL = "mmwr_year({0}) y, mmwr_week({0}) w, mmwr_week_end({0}) e, season({0}, 40) s"
NEW_YEAR = [dt.date(2020, 12, 20) + dt.timedelta(n) for n in range(28)]


def expected(day, first_week=40):
    week = Week.fromdate(day)
    first = week.year - (week.week < first_week)
    return week.year, week.week, week.enddate(), f"{first}/{(first + 1) % 100:02d}"


def rows(table):
    return list(zip(*table.to_pydict().values(), strict=True))


@pytest.fixture
def visits(store):
    table = store.table("visits", key="day", columns={"day": "date", "n": "integer"})
    table.replace([{"day": day, "n": 1} for day in NEW_YEAR])
    return table


def test_every_day_of_two_centuries(store):
    days = "select date '1895-01-01' + n::integer as day from range(77000) t(n)"
    found = rows(store.sql(f"select day, {ALL.format('day')} from ({days}) d"))
    assert len(found) == 77_000
    assert [row for row in found if row[1:] != expected(row[0])] == []
    long_years = {year for _, year, week, *_ in found if week == 53}
    assert long_years == {y for y in range(1895, 2105) if Year(y).totalweeks() == 53} != set()


def test_nulls_text_and_timestamps_in_the_stores_zone(url):
    saturday, sunday = expected(dt.date(2021, 1, 2)), expected(dt.date(2021, 1, 3))
    cases = {
        "null": (None,) * 4,
        "null::timestamp": (None,) * 4,
        "'2021-01-02'": saturday,
        "timestamp '2021-01-02 23:59:59.999999'": saturday,
        "timestamptz '2021-01-03 04:59:00+00'": saturday,
        "timestamptz '2021-01-03 05:00:00+00'": sunday,
    }
    with tw.open(url, tz="America/New_York") as store:
        found = {day: rows(store.sql(f"select {ALL.format(day)}"))[0] for day in cases}
    assert found == cases


def test_the_first_week_of_a_season(store, visits):
    query = "select day, season(day, 53), season(day, n + 1), season(day, 1), season(day, null)"
    assert rows(store.sql(f"{query} from visits order by day")) == [
        (day, expected(day, 53)[3], expected(day, 2)[3], str(expected(day)[0]), None)
        for day in NEW_YEAR
    ]
    for week in ("0", "54", "n - 1"):
        with pytest.raises(tw.Error, match="first_week from 1 to 53"):
            store.sql(f"select season(day, {week}) from visits")
    with pytest.raises(tw.Error, match=r"season\(day, first_week\)"):
        store.sql("select season(day) from visits")


def test_a_query_stays_incremental_through_an_audit_and_a_purge(store, visits):
    weekly = tw.derived(
        "weekly",
        f"select {ALL.format('day')}, sum(n) as n from visits group by all",
        requires={"visits": ["mmwr_week(day) <> 2"]},
        ensures=["mmwr_week(e) = w"],
        on_violation="quarantine",
    )

    def counted(days):
        weeks = [expected(day) for day in days if expected(day)[1] != 2]
        return sorted((*week, weeks.count(week)) for week in set(weeks))

    store.refresh(weekly)
    store.release("first")
    later = [dt.date(2021, 10, 2), dt.date(2021, 10, 3)]
    visits.upsert([{"day": day, "n": 1} for day in later])
    assert store.refresh(weekly, audit=True)["weekly"].strategy == "incremental"
    assert sorted(rows(store.table("weekly").read())) == counted(NEW_YEAR + later)

    assert visits.count("MMWR_WEEK(day) = 53") == 7
    visits.purge("mmwr_week(day) = 53")
    kept = [day for day in NEW_YEAR if expected(day)[1] != 53]
    assert sorted(rows(store.table("weekly").read(release="first"))) == counted(kept)
    store.check()


def test_a_tables_checks_and_unnamed_columns(store):
    weeks = store.table("weeks", columns={"day": "date"}, checks=["day = mmwr_week_end(day)"])
    weeks.replace([{"day": dt.date(2021, 1, 2)}])
    with pytest.raises(tw.DataError, match="mmwr_week_end"):
        weeks.replace([{"day": dt.date(2021, 1, 3)}])
    found = store.sql("select mmwr_week(max(day)), max(season(day, 40)) as season from weeks")
    assert found.to_pylist() == [{'mmwr_week(max("day"))': 53, "season": "2020/21"}]


def test_they_outlast_the_transaction_that_first_calls_them(store):
    query = "select mmwr_week(date '2021-01-01') as week"
    with pytest.raises(KeyError), store.transaction():
        assert rows(store.sql(query)) == [(53,)]
        raise KeyError
    assert rows(store.sql(query)) == rows(store.sql(query)) == [(53,)]
