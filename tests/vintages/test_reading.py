"""Reading tables, and the queries made from them, as they were known at a date."""

import datetime as dt
import json
import subprocess
import sys

import pyarrow as pa
import pytest

import tablewright as tw
from tablewright.cli import main

JAN = {day: dt.date(2024, 1, day) for day in range(1, 32)}
# The cases of each day and county, in the vintages of three dates.
PUBLISHED = {
    JAN[6]: {(5, "a"): 1, (5, "b"): -2},
    JAN[13]: {(5, "a"): 3, (5, "b"): 2, (12, "a"): 10, (12, "c"): 7},
    JAN[20]: {(5, "a"): -1, (12, "a"): 20, (12, "c"): 7, (19, "b"): 5},
}
COLUMNS = {"day": "date", "county": "text", "n": "integer"}
WEEKLY = "select day, sum(n) as n from cases group by day"


def frame(vintage):
    return [{"day": JAN[day], "county": county, "n": n} for (day, county), n in vintage.items()]


def rows(table):
    return sorted(zip(*table.to_pydict().values(), strict=True), key=str)


def totals(vintage, keep=lambda county, n: True):
    kept = [(day, n) for (day, county), n in vintage.items() if keep(county, n)]
    return sorted({(JAN[day], sum(n for d, n in kept if d == day)) for day, _ in kept}, key=str)


@pytest.fixture
def cases(store):
    table = store.table("cases", key=["day", "county"], columns=COLUMNS, vintages=True)
    for as_of in (JAN[20], JAN[6], JAN[13]):
        table.replace(frame(PUBLISHED[as_of]), as_of=as_of)
    return table


def test_every_way_to_read(store, cases, url, tmp_path, capsys):
    for as_of, vintage in PUBLISHED.items():
        expected = rows(pa.Table.from_pylist(frame(vintage)))
        for given in (as_of, str(as_of + dt.timedelta(6)), f"{as_of}T00:00"):
            assert rows(cases.read(as_of=given)) == expected
        assert rows(cases.batches(as_of=as_of).read_all()) == expected
        assert rows(store.sql("from cases", as_of=as_of)) == expected
        assert cases.count(as_of=as_of) == len(vintage)
    assert rows(cases.read("n", "county = ?", ["b"], as_of=JAN[6])) == [(-2,)]
    assert cases.count("n = (select max(n) from cases)", as_of=JAN[13]) == 1
    assert cases.count("day > current_date - 3", as_of=JAN[14]) == 2

    path, given = tmp_path / "then.csv", ["--as-of", "2024-01-06", "--store", url]
    assert main(["export", "cases", str(path), *given]) == 0
    assert path.read_text().split()[1:] == ["2024-01-05,a,1", "2024-01-05,b,-2"]
    capsys.readouterr()
    assert main(["sql", "select sum(n) as n from cases", "--json", *given]) == 0
    assert json.loads(capsys.readouterr().out) == [{"n": -1}]


def test_what_was_not_known_is_an_error(store, cases):
    store.table("people").replace([{"county": "a"}])
    store.refresh(tw.derived("weekly", WEEKLY), tw.derived("today", "select today() from people"))
    for name in ("cases", "weekly", "cases_vintages", "cases_vintage_dates"):
        with pytest.raises(tw.NotFoundError, match="Its first is of 2024-01-06"):
            store.table(name).count(as_of="2024-01-05 23:59")
    for name in ("people", "today"):
        with pytest.raises(tw.DefinitionError, match=f"no vintages in {name}"):
            store.table(name).read(as_of=JAN[13])
        with pytest.raises(tw.DefinitionError, match=f"no vintages in {name}"):
            store.sql(f"from {name}", as_of=JAN[13])
    with pytest.raises(tw.DefinitionError, match="not a date"):
        cases.read(as_of="last week")


@pytest.mark.parametrize(
    "source",
    ["query_table('cases')", "range(1), lateral main.QUERY('from cases')", "histogram(cases, n)"],
)
def test_a_function_that_would_read_the_present_is_refused(store, cases, source):
    for when in ({"as_of": JAN[6]}, {"version": 1}):
        with pytest.raises(tw.DefinitionError, match="only as it is now"):
            store.sql(f"select count(*) from {source}", **when)


def test_the_archive_does_not_know_its_future(store, cases):
    then = store.table("then", key=["day", "county"], columns=COLUMNS, vintages=True)
    for as_of, vintage in PUBLISHED.items():
        then.replace(frame(vintage), as_of=as_of)
        for part in ("vintages", "vintage_dates"):
            found = store.table(f"cases_{part}").read(as_of=as_of + dt.timedelta(1))
            assert rows(found) == rows(store.table(f"then_{part}").read())
    assert store.table("cases_vintages").count("known_until is null", as_of=JAN[6]) == 2


def test_queries_through_any_depth_with_the_date_as_their_clock(store, cases, caplog):
    store.table("people").replace([{"county": "a", "people": 10}])
    calendar = tw.derived("calendar", "select current_date - 7 as since")
    recent = tw.derived("recent", "select cases.* from cases, calendar where day > since")
    chain = [tw.derived("step_0", WEEKLY)]
    for n in range(1, 12):
        both = f"select day, max(n) as n from (from step_{n - 1} union all from step_{n - 1})"
        chain.append(tw.derived(f"step_{n}", f"{both} group by day"))
    rates = tw.derived("rates", "select n / people as rate from recent join people using (county)")
    store.refresh(calendar, recent, rates, *chain)
    version = store.version

    for as_of, vintage in PUBLISHED.items():
        assert rows(store.table("step_11").read(as_of=as_of)) == totals(vintage)
    assert not caplog.messages
    assert [rows(store.table("rates").read(as_of=JAN[d])) for d in (6, 12, 13, 20)] == [
        [(0.1,)],
        [],
        [(1.0,)],
        [],
    ]
    assert caplog.messages == [
        "people has no vintages, so it is read as it stands, and not as of the date."
    ]
    clock = store.sql("select today(), now()::date as d from cases limit 1", as_of=JAN[7])
    assert clock.to_pylist() == [
        dict.fromkeys(store.sql("select today(), 1 d").column_names, JAN[7])
    ]
    assert store.version == version
    if not store.location.is_postgres:
        nested = store.sql("select {'on': today()} as s from cases limit 1", as_of=JAN[7])
        assert nested.to_pylist() == [{"s": {"on": JAN[7]}}]


def test_a_python_table_is_refused_by_name_unless_it_has_no_past(store, cases):
    store.table("people").replace([{"county": "a"}])

    @tw.derived("smoothed", inputs=["cases"])
    def smoothed(cases):
        return cases

    @tw.derived("chosen", inputs=["people"])
    def chosen(people):
        return people

    above = tw.derived("above", "select * from smoothed")
    beside = tw.derived("beside", "select n from cases join chosen using (county)")
    store.refresh(smoothed, chosen, above, beside)
    for name in ("smoothed", "above"):
        with pytest.raises(tw.DefinitionError, match="smoothed is made by a Python function"):
            store.table(name).read(as_of=JAN[13])
    assert rows(store.table("beside").read(as_of=JAN[6])) == [(1,)]


def test_a_correction_is_not_part_of_what_was_published(store, cases):
    store.table("cases", corrections=True)
    review = store.corrections("cases")
    evidence = {"evidence_type": "source_document", "evidence_ref": "chart"}
    proposal = review.propose({"day": JAN[12], "county": "c"}, "n", prior=7, value=0, **evidence)
    review.decide(proposal.id, "accept")
    store.refresh(tw.derived("weekly", WEEKLY))
    assert (JAN[12], 20) in rows(store.table("weekly").read())
    for as_of, vintage in PUBLISHED.items():
        assert rows(store.table("weekly").read(as_of=as_of)) == totals(vintage)


def test_the_quarantine_is_that_of_the_date(store, cases):
    counties = store.table("counties", key="county", vintages=True)
    counties.replace([{"county": c, "ok": True} for c in "ab"], as_of=JAN[1])
    counties.replace([{"county": c, "ok": c != "b"} for c in "abc"], as_of=JAN[20])
    required = {"cases": ["n >= 0", tw.references("county", "counties")], "counties": ["ok"]}
    query = WEEKLY.replace("group", "left join counties using (county) group")
    store.refresh(tw.derived("weekly", query, requires=required, on_violation="quarantine"))
    store.release("strict")
    assert store.table("cases_quarantine_weekly").count(as_of=JAN[13]) == 1
    store.refresh(tw.derived("weekly", WEEKLY))
    for (as_of, vintage), known in zip(PUBLISHED.items(), ("ab", "ab", "ac"), strict=True):
        assert rows(store.table("weekly").read(as_of=as_of)) == totals(vintage)
        found = store.table("weekly").read(as_of=as_of, release="strict")
        assert rows(found) == totals(vintage, lambda c, n, known=known: n >= 0 and c in known)


def test_rows_set_aside_for_their_time_of_loading_have_no_date(store, cases):
    late = {"cases": [tw.arrives_within("day", "3 days")]}
    store.refresh(tw.derived("weekly", WEEKLY, requires=late, on_violation="quarantine"))
    for name in ("weekly", "cases_quarantine_weekly"):
        with pytest.raises(tw.DefinitionError, match=f"{name} cannot .* arrives_within"):
            store.table(name).read(as_of=JAN[13])


def test_a_release_has_its_own_vintages_queries_and_columns(store, cases):
    store.refresh(tw.derived("weekly", WEEKLY))
    first, pinned = store.version, store.table("weekly").pinned()
    # This edit changes no row of today's, and so makes no commit.
    store.refresh(tw.derived("weekly", WEEKLY.replace("group", "where n <> 3 group")))
    store.release("paper")
    cases.replace(frame({(5, "a"): 100}), as_of=JAN[13])
    later = store.table("weekly").pinned()
    cases.alter(rename={"n": "count"})
    with pytest.raises(tw.Error, match="weekly"):
        store.table("weekly").read(as_of=JAN[13])
    store.refresh(tw.derived("weekly", "select max(count) as most from cases"))

    weekly, published = store.table("weekly"), PUBLISHED[JAN[13]]
    assert rows(weekly.read(as_of=JAN[13])) == [(100,)]
    assert rows(later.read(as_of=JAN[13])) == [(JAN[5], 100)]
    assert pinned.count(as_of=JAN[13]) == weekly.count(as_of=JAN[13], version=first) == 2
    store.prune("0 seconds")
    without_three = totals(published, lambda _, n: n != 3)
    assert rows(weekly.read(as_of=JAN[13], release="paper")) == without_three
    assert rows(store.sql("from weekly", as_of=JAN[13], release="paper")) == without_three
    assert rows(cases.read("n", "n = 3", as_of=JAN[13], release="paper")) == [(3,)]


def test_dates_and_times_together(url):
    with tw.open(url, tz="America/New_York") as store:
        daily = store.table("daily", key="k", vintages=True)
        hourly = store.table("hourly", key="k", vintages="timestamptz")
        for n, day in ((1, 5), (2, 6), (3, 7)):
            daily.replace([{"k": 1, "d": n}], as_of=JAN[day])
        for n, time in ((1, "05T08:00"), (2, "06T08:00"), (3, "06T23:30"), (4, "07T00:00")):
            hourly.replace([{"k": 1, "h": n}], as_of=f"2024-01-{time}")
        both = "select d, h, day(today()) as day, hour(now()) as hour from daily, hourly"
        store.refresh(tw.derived("together", both))
        expected = {
            "2024-01-06": (2, 3, 6, 23),
            "2024-01-06T07:59": (2, 1, 6, 7),
            "2024-01-06T08:00": (2, 2, 6, 8),
            "2024-01-07T04:00Z": (2, 2, 6, 23),
        }
        for query in (both, "from together"):
            assert {at: rows(store.sql(query, as_of=at))[0] for at in expected} == expected


def test_a_transaction_reads_the_first_vintage_that_it_has_by_then(store):
    table = store.table("t", key="k", columns={"k": "integer"}, vintages=True)
    with store.transaction():
        table.replace([{"k": 1}], as_of=JAN[20])
        assert table.count(as_of=JAN[20]) == 1
        table.drop_vintage(JAN[20])
        table.replace([{"k": 1}, {"k": 2}], as_of=JAN[6])
        assert table.count(as_of=JAN[13]) == 2


def test_loading_and_reading_a_vintage_does_not_import_the_sql_parser(duckdb_url):
    script = (
        "import sys, tablewright as tw\n"
        "with tw.open(sys.argv[1]) as store:\n"
        "    table = store.table('t', key='k', vintages=True)\n"
        "    table.replace([{'k': 1}], as_of='2024-01-06')\n"
        "    print(table.count(as_of='2024-01-06'), 'sqlglot' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, duckdb_url], text=True)
    assert printed.strip() == "1 False"
