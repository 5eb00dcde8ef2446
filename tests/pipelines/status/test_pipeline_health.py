"""Pipelines that are not well, as `status`, the report, `next` and alerts tell of them."""

import time

import pytest

from tests.pipelines.folder import utc

ALERTS = {"alerts": "${ALERT_URL}"}
SLOW = """
    @tw.pipeline({keywords})
    def load():
        note("started")
        pause("gate")
    @tw.pipeline(inputs=[load])
    def export(): ...
"""


# Twelve days pass for a held run while the switch is on.
CLOCK = """
import os, time
real = time.time
time.time = lambda: real() + 12.01 * 86400 * os.path.exists("later")
"""


def hold_a_run(folder, now):
    folder.journal()
    folder.on("gate")
    process = folder.spawn(now, CLOCK)
    folder.wait_for("started")
    return process


def test_missed_slots_are_counted_and_are_no_run(anywhere, look, alerted):
    anywhere.configure(**ALERTS)
    anywhere.write('@tw.pipeline(start="06:00", catch_up="none")\ndef load(): ...')
    anywhere.tick("2026-05-01T06:05")
    for day in (2, 3, 14):
        anywhere.tick(f"2026-05-{day:02}T09:00")
    seen = look(anywhere, "2026-05-14T09:00")
    [brief] = [finding["brief"] for finding in seen.findings.values()]
    assert "13 slots from 2026-05-02 06:00 UTC" in brief and "ran at 2026-05-01 06:05" in brief
    assert seen.states() == {"load": "missed"}
    assert seen.rows["load"]["last_run"].startswith("2026-05-01T06:05")
    assert "13 days ago" in seen.words("pipelines")
    [line] = alerted()
    assert line.startswith("The pipeline load has missed slots: 1 slot")
    anywhere.tick("2026-05-15T06:05")
    assert alerted() == ["The pipeline load has recovered."]


def test_catching_up_says_what_it_passed_over(folder, look):
    folder.write("@tw.pipeline\ndef load(): ...").tick("2026-05-01")
    folder.tick("2026-05-05")
    seen = look(folder, "2026-05-05")
    assert not seen.findings and seen.rows["load"]["reason"] == "it missed 3 slots before"


def test_a_tick_that_finds_a_run_hung_alerts_once(anywhere, look, alerted):
    anywhere.configure(**ALERTS)
    anywhere.write(SLOW.format(keywords="")).tick("2026-05-01")
    process = hold_a_run(anywhere, "2026-05-02")
    anywhere.tick("2026-05-02T00:45")
    assert alerted() == []
    for day in (13, 14):
        anywhere.tick(f"2026-05-{day}")
    [line] = alerted()
    assert line.startswith("The pipeline load seems hung: run 3 has been going for 11 days")
    seen = look(anywhere, "2026-05-14")
    assert list(seen.findings) == [("load", "hung")] and seen.code == 1
    assert seen.states() == {"load": "hung", "export": "affected"}
    anywhere.on("later")
    anywhere.off("gate")
    assert process.wait() == 0
    assert anywhere.load().standing("2026-05-14").last_tick == utc("2026-05-14")
    assert alerted() == ["The pipeline load has recovered."]


def test_a_first_run_is_never_called_hung(folder):
    hold_a_run(folder.write(SLOW.format(keywords="")), "2026-05-01")
    assert folder.load().standing("2026-05-01T20:00").problems == []
    [finding] = folder.load().standing("2026-05-13").problems
    assert finding.is_notice and "no slot from 2026-05-02 00:00 UTC on has run" in finding.brief


@pytest.mark.parametrize(
    ("keywords", "hours", "patient", "hung"),
    [("", 3, "02T11:00", "02T13:00"), ('timeout="20 hours"', 0, "02T19:00", "02T21:00")],
)
def test_a_run_may_take_as_long_as_it_did_or_may(
    folder, monkeypatch, keywords, hours, patient, hung
):
    clock, passed = time.time, [0]
    folder.write("@tw.pipeline\ndef load(passed): passed[0] += 3600 * passed.pop()")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: clock() + passed[0])
        passed.append(hours)
        assert folder.tick("2026-05-01", resources={"passed": passed}).ok
    assert folder.load().standing(f"2026-05-01T{hours:02}:10").problems == []
    hold_a_run(folder.write(SLOW.format(keywords=keywords)), "2026-05-02")
    assert folder.load().standing(f"2026-05-{patient}").problems == []
    assert [f.condition for f in folder.load().standing(f"2026-05-{hung}").problems] == ["hung"]
    folder.off("gate")


SKIPS = """
    @tw.pipeline
    def load():
        if switch("skip"): raise tw.Skip("patient 17")
    for n in range(3):
        tw.pipeline(name=f"export_{n}", inputs=[load])(lambda: None)
"""


def test_days_of_skips_are_one_finding_with_those_it_blocks(anywhere, look, alerted):
    anywhere.configure(**ALERTS)
    anywhere.write(SKIPS).tick("2026-05-01")
    anywhere.on("skip")
    for day in (2, 3, 4):
        anywhere.tick(f"2026-05-0{day}")
    assert alerted() == []
    for day in (5, 6):
        anywhere.tick(f"2026-05-0{day}")
    assert alerted() == [
        "The pipeline load keeps skipping: every run since 2026-05-02 00:00 UTC was skipped. "
        "Affected: export_0, export_1, export_2."
    ]
    seen = look(anywhere, "2026-05-06")
    follower = seen.rows["export_1"]
    assert follower["state"] == "blocked" and follower["last_run"].startswith("2026-05-01")
    assert follower["reason"] == "since 2026-05-02 00:00 UTC: load was skipped"
    assert follower["reason"] in seen.words("pipelines")
    assert "patient 17" in seen.text and "patient 17" not in seen.page


def test_a_pipeline_has_not_recovered_just_by_running_again(folder, alerted):
    folder.configure(**ALERTS)
    folder.write(SKIPS).on("skip")
    for day in (1, 5):
        folder.tick(f"2026-05-0{day}")
    assert len(alerted()) == 1
    hold_a_run(folder.write(SLOW.format(keywords="")), "2026-05-06")
    folder.tick("2026-05-06T00:15")
    assert alerted() == []


def test_a_source_that_is_seldom_ready_may_skip_as_long_as_before(folder):
    folder.write(SKIPS)
    found = {}
    for day in range(1, 29):
        (folder.root / "skip").unlink(missing_ok=True) if day in (1, 8) else folder.on("skip")
        folder.tick(f"2026-05-{day:02}")
        found[day] = bool(folder.load().standing(f"2026-05-{day:02}").problems)
    assert [day for day in range(8, 29) if found[day]] == list(range(20, 29))


def test_a_follower_that_a_retry_left_out_is_blocked(folder, look):
    source = "@tw.pipeline\ndef load(): assert not switch('fail')\n"
    folder.write(source + "@tw.pipeline(inputs=[load])\ndef export(): ...").on("fail")
    folder.tick("2026-05-01")
    folder.off("fail")
    folder.load().retry("load", only=True, now="2026-05-01", quiet=True)
    [finding] = look(folder, "2026-05-01").findings.values()
    assert (finding["condition"], finding["commands"]) == ("blocked", ["tablewright retry export"])
    folder.load().retry("export", now="2026-05-01", quiet=True)
    assert not look(folder, "2026-05-01").findings


def test_slots_that_wait_for_a_table_are_blocked(folder, look):
    folder.write("""
        @tw.pipeline(every="yearly", writes=tw.replace("t"))
        def load(): ...
        @tw.pipeline(every="daily", inputs=["t"])
        def export(): ...
    """).tick("2026-05-01")
    folder.tick("2026-05-03")
    brief = look(folder, "2026-05-03").findings["export", "blocked"]["brief"]
    assert "from 2026-05-01 00:00 UTC" in brief and "waits for the table t" in brief


def test_stopped_ticks_are_noticed_wherever_the_tick_was_given(anywhere, look):
    anywhere.configure(tick=None)
    anywhere.write("@tw.pipeline\ndef load(): ...").tick("2026-05-01", tick="15 minutes")
    assert not look(anywhere, "2026-05-01T00:40").findings
    seen = look(anywhere, "2026-06-02")
    assert "ticks have stopped. The last tick was 32 days ago" in seen.text and seen.code == 1


def test_status_and_next_agree_on_a_pipeline_that_is_ahead(folder, look):
    folder.write("@tw.pipeline\ndef load(): ...").tick("2126-05-04")
    seen = look(folder, "2126-05-01")
    [coming] = folder.load().run_sequence(1, start="2126-05-01")
    assert coming.time == utc("2126-05-05") == utc(seen.rows["load"]["next_run"])
    assert "load 2126-05-05 00:00 UTC" in seen.words("upcoming")
    assert "1 ahead" in seen.words("counts") and "failing" not in seen.words("counts")


def test_status_and_next_agree_on_a_schedule_edited_since_the_last_tick(folder):
    folder.write('@tw.pipeline(start="01:00")\ndef load(): ...').tick("2026-05-01T01:00")
    project = folder.write('@tw.pipeline(start="20:00")\ndef load(): ...').load()
    [coming] = project.run_sequence(1, start="2026-05-01T02:00")
    assert coming.time == project.status("2026-05-01T02:00")[0].next_run == utc("2026-05-02T20:00")
    assert project.run_sequence(1, start="2026-01-01")[0].time == utc("2026-01-01T20:00")


def test_the_real_schedule_is_shown_and_times_are_in_the_projects_zone(folder, look):
    schedules = {
        'days=["Mon", "Thu"], start="06:30"': "every day at 06:30 Europe/Oslo, on Mon, Thu",
        'every="2 weeks", start="Tue 04:00", tz="UTC"': "every 2 weeks on Tue at 04:00 UTC",
        'every="monthly", start="31 02:30"': "monthly on day 31 at 02:30 Europe/Oslo",
        'every="quarterly"': "quarterly on day 1 of Jan, Apr, Jul, Oct at 00:00 Europe/Oslo",
        'every="1 hour", hours=[8, 9, 10, 20], days=[1, 15], months=6': (
            "every hour from 08:00 Europe/Oslo, in the hours 8-10, 20, on days 1, 15, in Jun"
        ),
        'cron="0 7 * * *", tz="Asia/Tokyo", skip=True': "cron 0 7 * * * Asia/Tokyo",
        'inputs="p5"': "after p5",
    }
    folder.configure(tz="Europe/Oslo")
    folder.write("".join(f"@tw.pipeline({k})\ndef p{n}(): ...\n" for n, k in enumerate(schedules)))
    folder.load().run(run_all=True, now="2026-05-01T10:00Z", quiet=True)
    seen = look(folder, "2026-05-01T10:00Z")
    assert [row["schedule"] for row in seen.rows.values()] == list(schedules.values())
    assert all(text in seen.text and text in seen.words("pipelines") for text in schedules.values())
    assert (seen.rows["p5"]["state"], seen.rows["p6"]["reason"]) == ("paused", "p5 is paused")
    assert "Last tick: 2026-05-01 12:00 CEST" in seen.text
    assert "2026-05-01 12:00 CEST" in seen.words("counts")


def test_a_failure_has_its_line_and_marks_all_downstream(anywhere, look, alerted):
    anywhere.configure(**ALERTS)
    (anywhere.root / "helpers.py").write_text("import json\n\ndef parse(text): json.loads(text)")
    anywhere.write("""
        import helpers
        @tw.pipeline(writes=tw.replace("t0"))
        def load():
            return helpers.parse("{" if switch("fail") else "1") or [{"n": 1}]
        for n in range(7):
            tw.derived(f"t{n + 1}", f"from t{n}")
        @tw.pipeline(inputs=["t7"])
        def export(): ...
    """).tick("2026-05-01")
    anywhere.on("fail")
    for day in (2, 3):
        anywhere.tick(f"2026-05-0{day}")
    downstream = [*(f"t{n}" for n in range(8)), "export"]
    seen = look(anywhere, "2026-05-03")
    [finding] = seen.findings.values()
    assert (finding["place"], finding["since"]) == ("helpers.py:3", "2026-05-02T00:00:00+00:00")
    assert seen.states() == {"load": "failed"} | dict.fromkeys(downstream, "affected")
    assert f"Affected: {', '.join(downstream)}" in seen.words("verdict")
    assert 'good" transform' not in seen.page
    assert len(alerted()) == 1


def test_an_alerts_title_says_whether_things_got_worse_or_better(folder, receiver):
    folder.configure(alerts="${ALERT_URL}")
    folder.write("""
        @tw.pipeline
        def a(): assert not switch("a")
        @tw.pipeline
        def b(): assert not switch("b")
    """)
    folder.on("a")
    folder.on("b")
    folder.tick("2026-05-01")
    assert receiver.title.endswith(" needs attention")
    folder.off("a")
    folder.tick("2026-05-02")
    assert receiver.title.endswith(" has partly recovered")
    folder.off("b")
    folder.tick("2026-05-03")
    assert receiver.title == f"Tablewright: {folder.root.name} recovered"


def test_a_crash_is_left_to_the_next_tick(folder, look):
    folder.write('@tw.pipeline\ndef load(): note("started"); pause("gate")').on("gate")
    process = folder.spawn("2026-05-01")
    folder.wait_for("started")
    folder.kill(process)
    finding = look(folder, "2026-05-01").findings["load", "failing"]
    assert "the next tick runs it again" in finding["advice"]
    assert finding["commands"] == ["tablewright logs 1"]
