"""Each slot once: through outages, edits and a year of unruly ticks."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.pipelines.folder import utc


def job(folder, **keywords):
    folder.write(f"@tw.pipeline(**{keywords!r})\ndef job(ctx): note(f'{{ctx.slot:%a %H:%M}}')")


def ticks(folder, *times):
    for time in times:
        assert folder.tick(time).ok
    return folder.journal()


@pytest.mark.parametrize(
    ("catch_up", "ran", "missed"),
    [("latest", ["Thu 00:00"], [1]), ("all", ["Tue 00:00", "Thu 00:00"], []), ("none", [], [2])],
)
def test_an_outage_over_tuesday_and_thursday(anywhere, catch_up, ran, missed):
    job(anywhere, days=["Tue", "Thu"], catch_up=catch_up)
    assert ticks(anywhere, "2026-01-19", "2026-01-23", "2026-01-23") == ran
    assert [run.slots for run in anywhere.runs() if run.state == "missed"] == missed


def test_a_long_outage_of_a_fast_schedule_is_one_record(folder):
    job(folder, every="1 second")
    ticks(folder, "2026-01-01")
    assert ticks(folder, "2036-01-01") == ["Tue 00:00"]
    missed = folder.runs()[-2]
    assert (missed.slot, missed.last_slot, missed.slots) == (
        utc("2026-01-01T00:00:01"),
        utc("2035-12-31T23:59:59"),
        None,
    )


def test_catching_up_across_a_clock_change_in_mid_hour(folder):
    job(folder, every="20 minutes", start="00:30", hours=[1, 2], tz="Pacific/Chatham")
    assert ticks(folder, "2017-09-23T12:00+12:45", "2017-09-24T13:19+13:45") == ["Sun 02:30"]


def test_weekly_under_one_tick_a_day(folder):
    folder.configure(tick="1 day")
    job(folder, every="1 week", start="Mon 04:00")
    assert ticks(folder, *(f"2026-04-{day:02}" for day in range(8, 29))) == ["Mon 04:00"] * 3


@pytest.mark.parametrize("edited_at", ["01:30", "09:00"])
def test_an_edit_does_not_serve_a_day_twice(anywhere, edited_at):
    job(anywhere, start="01:15")
    assert ticks(anywhere, "2026-05-05T01:15") == ["Tue 01:15"]
    job(anywhere, start="02:15")
    assert ticks(anywhere, f"2026-05-05T{edited_at}", "2026-05-05T23:00", "2026-05-06T01:20") == []
    assert ticks(anywhere, "2026-05-06T02:15") == ["Wed 02:15"]


def test_an_edit_does_not_lose_a_day_either(folder):
    job(folder, start="10:00")
    ticks(folder, "2026-05-05T10:00", "2026-05-06T08:55")
    job(folder, start="08:00")
    assert ticks(folder, "2026-05-06T09:00", "2026-05-06T10:00") == ["Wed 08:00"]


def test_a_finer_schedule_owes_nothing_for_the_time_before_the_edit(folder):
    job(folder, every="weekly", catch_up="all")
    ticks(folder, "2026-05-04", "2026-05-07T12:10")
    job(folder, every="hourly", catch_up="all")
    assert ticks(folder, "2026-05-07T13:05") == ["Thu 13:00"]


def test_a_pause_is_not_an_outage(folder):
    job(folder, catch_up="all")
    ticks(folder, "2026-05-04")
    job(folder, catch_up="all", skip=True)
    assert ticks(folder, "2026-05-05", "2026-05-08T23:50") == []
    job(folder, catch_up="all")
    assert ticks(folder, "2026-05-09") == ["Sat 00:00"]


def test_a_clock_that_goes_back_repeats_nothing_and_says_why(folder):
    job(folder)
    ticks(folder, "2026-05-09")
    assert "later time has served 2026-05-09" in folder.tick("2026-05-05")["job"].reason
    assert folder.journal() == []


def test_each_caught_up_slot_flows_downstream(folder):
    folder.write("""
        @tw.pipeline(catch_up="all")
        def first(ctx): return ctx.today.day
        @tw.pipeline(inputs=[first])
        def second(first, ctx): note(first, ctx.today.day)
    """)
    assert ticks(folder, "2026-05-01", "2026-05-03") == ["1 1", "2 2", "3 3"]


def watch_the_clock(start, end, tz):
    """Each quarter hour: its instant, what the clock shows, and the readings that fall due.

    A reading falls due when it is first shown; one that is jumped over, as much later as the jump.
    """
    quarter, seen, skipped, previous = timedelta(minutes=15), set(), {}, None
    for step in range((end - start) // quarter + 1):
        instant = start + step * quarter
        wall = instant.astimezone(tz).replace(tzinfo=None, fold=0)
        if previous:
            for lost in range((wall - previous) // quarter - 1):
                skipped[instant + lost * quarter] = previous + (lost + 1) * quarter
            readings = [] if wall in seen else [wall]
            yield instant, wall, readings + ([skipped[instant]] if instant in skipped else [])
        seen.add(previous := wall)


def at(hour, minute, also=lambda reading: True):
    return lambda instant, wall, readings: any(
        (r.hour, r.minute) == (hour, minute) and also(r) for r in readings
    )


RULES = [
    ({"start": "02:15"}, at(2, 15)),
    ({"start": "01:45", "days": ["Sat", "Sun"]}, at(1, 45, lambda r: r.weekday() > 4)),
    ({"every": "weekly", "start": "Sun 02:00"}, at(2, 0, lambda r: r.weekday() == 6)),
    (
        {"every": "monthly", "start": "31 01:30"},
        at(1, 30, lambda r: (r + timedelta(days=1)).day == 1),
    ),
    ({"cron": "15 2 * * Sun"}, at(2, 15, lambda r: r.weekday() == 6)),
    (
        {"cron": "45 * 1-7,25-31 3,4,10,11 *"},
        lambda instant, wall, _: (
            wall.minute == 45 and not 7 < wall.day < 25 and wall.month in (3, 4, 10, 11)
        ),
    ),
    (
        {"every": "30 minutes", "hours": [1, 2], "days": "Sun"},
        lambda instant, wall, _: (
            instant.minute % 30 == 0 and wall.hour in (1, 2) and wall.weekday() == 6
        ),
    ),
    (
        {"every": "8 hours", "start": "2020-01-01T00:00Z"},
        lambda instant, wall, _: (instant.hour % 8, instant.minute) == (0, 0),
    ),
]


@pytest.mark.parametrize(
    ("seed", "tz"),
    list(enumerate(["Australia/Lord_Howe", "Europe/London", "America/New_York"])),
)
def test_a_year_of_late_repeated_and_missed_ticks(folder, seed, tz):
    chance, start, end = random.Random(seed), utc("2026-01-01"), utc("2027-01-01")
    policies = ["latest", "all", "none"]
    declarations = [
        {"name": f"p{n}", "tz": tz, "catch_up": policies[(n + seed) % 3], **keywords}
        for n, (keywords, _) in enumerate(RULES)
    ]
    folder.configure(tick="6 hours")
    folder.write(
        f"for each in {declarations!r}:\n    tw.pipeline(**each)(lambda calls, ctx: calls(ctx))"
    )
    project, calls, now = folder.load(), [], start + timedelta(hours=6)
    while True:
        served = []
        run = project.run(now=now, resources={"calls": served.append}, quiet=True)
        assert run.ok and all(ctx.slot <= now for ctx in served)
        calls += served
        if now == end:
            break
        late, outage = timedelta(seconds=chance.randrange(90_000)), timedelta(days=9)
        steps = [timedelta(), timedelta(hours=6), late, outage]
        now = min(end, now + chance.choices(steps, [2, 5, 10, 1])[0])
    preview = project.run_sequence(start=start, end=end)
    records, year = folder.runs(), list(watch_the_clock(start, end, ZoneInfo(tz)))
    assert len(calls) == Counter(record.state for record in records)["succeeded"]
    for declaration, (_, rule) in zip(declarations, RULES, strict=True):
        name, expected = declaration["name"], [quarter[0] for quarter in year if rule(*quarter)]
        assert [r.time.astimezone(UTC) for r in preview if r.pipeline == name] == expected
        settled: list[datetime] = []
        for record in (record for record in records if record.pipeline == name):
            last = record.last_slot or record.slot
            covered = [slot for slot in expected if record.slot <= slot <= last]
            assert len(covered) == (record.slots if record.state == "missed" else 1)
            assert record.state == "succeeded" or declaration["catch_up"] != "all"
            settled += covered
        assert settled == expected
