"""When slots are, seen through `run_sequence` and first ticks."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

import tablewright as tw
from tests.pipelines.folder import Folder, utc


def declared(folder, **keywords):
    return folder.write(f"@tw.pipeline(**{keywords!r})\ndef job(ctx): note(ctx.slot)").load()


def slots(folder, start, n, /, **keywords):
    project = declared(folder, **keywords)
    assert project.build_errors == []
    return [f"{run.time:%Y-%m-%d %H:%M%z}" for run in project.run_sequence(n, start=start)]


def test_the_outside_cases(shared, tmp_path):
    cases = json.loads((shared / "schedules.json").read_text())["cases"]
    assert cases
    for number, case in enumerate(cases):
        keywords = {
            k: v for k, v in case.items() if k not in ("tick", "now", "due", "from", "next")
        }
        with closing(Folder(tmp_path / str(number), "store.duckdb")) as folder:
            project = declared(folder, **keywords)
            if "due" in case:
                run = project.run(now=case["now"], tick=case["tick"], quiet=True)
                assert run["job"].state == ("succeeded" if case["due"] else "not_due"), case
            else:
                coming = project.run_sequence(n=len(case["next"]), start=case["from"])
                expected = [datetime.fromisoformat(time) for time in case["next"]]
                assert [run.time.astimezone(UTC) for run in coming] == expected, case


@pytest.mark.parametrize(
    ("keywords", "start", "expected"),
    [
        (
            {"cron": "0 7-8 * * *", "tz": "America/Los_Angeles"},
            "2020-03-08T08:00",
            ["2020-03-08 07:00-0700", "2020-03-08 08:00-0700", "2020-03-09 07:00-0700"],
        ),
        (
            {"every": "daily", "start": "01:30", "tz": "Europe/London"},
            "2022-10-29",
            ["2022-10-29 01:30+0100", "2022-10-30 01:30+0100", "2022-10-31 01:30+0000"],
        ),
        (
            {"start": "02:30", "tz": "America/New_York"},
            "2026-03-08",
            ["2026-03-08 03:30-0400", "2026-03-09 02:30-0400"],
        ),
        (
            {"cron": "30 2 * * *", "tz": "America/New_York"},
            "2026-03-08",
            ["2026-03-08 03:30-0400", "2026-03-09 02:30-0400"],
        ),
        (
            {"cron": "30 1 * * *", "tz": "America/New_York"},
            "2026-11-01T05:45",
            ["2026-11-02 01:30-0500"],
        ),
        (
            {"cron": "30 * * * *", "tz": "America/New_York"},
            "2026-11-01T05:00",
            ["2026-11-01 01:30-0400", "2026-11-01 01:30-0500", "2026-11-01 02:30-0500"],
        ),
        (
            {"start": "02:15", "tz": "Australia/Lord_Howe"},
            "2026-10-03",
            ["2026-10-04 02:45+1100", "2026-10-05 02:15+1100"],
        ),
        (
            {"start": "12:00", "tz": "Pacific/Apia"},
            "2011-12-29",
            ["2011-12-29 12:00-1000", "2011-12-31 12:00+1400", "2012-01-01 12:00+1400"],
        ),
        (
            {"every": "monthly", "start": "2024-01-31"},
            "2025-02-01",
            ["2025-02-28 00:00+0000", "2025-03-31 00:00+0000"],
        ),
        (
            {"every": "quarterly", "start": "31 04:00"},
            "2026-02-01",
            ["2026-04-30 04:00+0000", "2026-07-31 04:00+0000"],
        ),
        ({"every": "monthly", "start": "15"}, "2026-02-01", ["2026-02-15 00:00+0000"]),
        (
            {"every": "biweekly", "start": "Wed 04:00"},
            "2024-01-04",
            ["2024-01-17 04:00+0000", "2024-01-31 04:00+0000"],
        ),
        (
            {"every": "24 hours", "start": "06:00", "tz": "Europe/Oslo"},
            "2026-03-28",
            ["2026-03-28 06:00+0100", "2026-03-29 06:00+0200"],
        ),
        (
            {"every": "1 day", "start": "2030-05-05T08:00+02:00"},
            "2026-01-01",
            ["2030-05-05 06:00+0000"],
        ),
        ({"cron": "0 9 * * *", "start": "2030-05-05"}, "2026-01-01", ["2030-05-05 09:00+0000"]),
        ({"cron": "@daily"}, "2026-01-01T01:00", ["2026-01-02 00:00+0000"]),
        ({"cron": "@weekly"}, "2026-01-01T01:00", ["2026-01-04 00:00+0000"]),
        (
            {"every": "1 second", "start": "1900-01-01", "days": 29, "months": 2, "hours": 23},
            "2097-01-01",
            ["2104-02-29 23:00+0000"],
        ),
    ],
)
def test_slots(folder, keywords, start, expected):
    assert slots(folder, start, len(expected), **keywords) == expected


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"every": "fortnightly"}, "not a frequency"),
        ({"every": "0 days"}, "not a frequency"),
        ({"every": "1.5 hours"}, "not a frequency"),
        ({"every": 5}, "not a frequency"),
        ({"every": "99999999 years"}, "more than 100 years"),
        ({"every": "1 day", "cron": "* * * * *"}, "Drop every="),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 6 * * * *"}, "needs 5 fields, and has 6"),
        ({"cron": "@reboot"}, "not a cron expression"),
        ({"cron": "0 0 31 2 *"}, "not a cron expression"),
        ({"cron": "0 0 * * *", "start": "08:00"}, "not a date"),
        ({"start": "25:00"}, "not a start"),
        ({"start": ""}, "not a start"),
        ({"start": "2024-02-30"}, "not a date"),
        ({"start": "Mon 04:00"}, "needs every= in weeks"),
        ({"start": "15", "every": "weekly"}, "needs every= in months"),
        ({"start": "32", "every": "monthly"}, "not a start"),
        ({"tz": "Mars/Olympus"}, "not a time zone"),
        ({"tz": "Europe"}, "not a time zone"),
        ({"hours": [3]}, "steps of under a day"),
        ({"every": "hourly", "hours": [24]}, "from 0 to 23"),
        ({"every": "hourly", "hours": []}, "is empty"),
        ({"days": [1, "Mon"]}, "not both"),
        ({"every": "weekly", "days": ["Mon"]}, "days or finer"),
        ({"every": "yearly", "months": [1]}, "months or finer"),
        ({"days": [31], "months": [2]}, "would never run"),
        ({"every": "2 hours", "hours": [1]}, "would never run"),
        ({"every": "7 days", "days": ["Tue"]}, "would never run"),
        ({"every": "3 months", "months": [2]}, "would never run"),
        ({"catch_up": "some"}, '"latest", "all" or "none"'),
        ({"priority": 0}, "from 1"),
        ({"retries": True}, "from 0"),
        ({"skip": "no"}, "True or False"),
        ({"timeout": "soon"}, "not a length of time"),
        ({"log_level": "loud"}, "DEBUG"),
        ({"evry": "1 day"}, "Did you mean 'every'"),
    ],
)
def test_a_bad_keyword_is_a_build_error(folder, keywords, message):
    [error] = declared(folder, **keywords).build_errors
    assert (error.file, error.line, error.name) == ("pipelines/main.py", 2, "job")
    assert message in error.message


def test_outside_a_project_a_bad_keyword_raises_and_a_function_stays_itself():
    def double(x):
        return 2 * x

    assert tw.pipeline(every="1 day")(double) is tw.pipeline(double) is double
    with pytest.raises(tw.DefinitionError, match="priority"):
        tw.pipeline(priority=0)(double)


@pytest.mark.parametrize(
    ("now", "is_due"),
    [("05:59:59", False), ("06:00:00", True), ("06:14:59", True), ("06:15:00", False)],
)
def test_a_new_pipeline_runs_only_for_a_slot_in_the_last_tick(folder, now, is_due):
    run = declared(folder, start="06:00").run(now=f"2026-05-05T{now}", quiet=True)
    assert run["job"].slot == (utc("2026-05-05T06:00") if is_due else None)
    assert len(folder.journal()) == is_due


def test_no_tick_is_guessed(folder):
    folder.configure(tick=None)
    project = declared(folder)
    with pytest.raises(tw.DefinitionError, match="tick is not set"):
        project.run(now="2026-05-05")
    assert folder.journal() == []
    project.run(now="2026-05-05", tick="1 hour", quiet=True)
    assert project.run(now="2026-05-06", quiet=True)["job"].state == "succeeded"
