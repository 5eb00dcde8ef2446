"""The project's `tz` is the zone of its pipelines and of its store's SQL."""

from datetime import UTC, date, datetime, timedelta

import pytest

import tablewright as tw
from tablewright.cli import main

NEW_YORK = "America/New_York"
PROJECT = """
    @tw.pipeline(every="1 day", start="20:00", writes=tw.insert("loads"))
    def load(ctx): return [{"day": ctx.today, "at_time": ctx.slot}]

    @tw.pipeline(every="1 day", start="01:00", tz="UTC")
    def own_zone(ctx): note(ctx.slot.isoformat())

    tw.derived("today", "select day from loads where day = current_date")
    tw.derived("daily", "select at_time::date as day, count(*) as n from loads group by all")
"""


def test_an_evening_load_and_the_queries_agree_on_the_day(anywhere):
    anywhere.configure(tz=NEW_YORK)
    anywhere.write(PROJECT)
    assert anywhere.tick("2026-01-05T20:01").ok
    assert anywhere.journal() == ["2026-01-06T01:00:00+00:00"]
    assert anywhere.rows("today") == [(date(2026, 1, 5),)]
    assert anywhere.rows("daily") == [(date(2026, 1, 5), 1)]
    assert anywhere.tick("2026-01-05T23:59").stages == []
    anywhere.tick("2026-01-06T00:01")
    assert anywhere.rows("today") == []

    # A notebook gets the store's zone without naming it.
    with tw.open(anywhere.url) as store:
        store.refresh("daily", strategy="full")
        store.check()
        rows = store.sql("select at_time, hour(at_time) as hour from loads")
    assert anywhere.rows("daily") == [(date(2026, 1, 5), 1)]
    assert rows.to_pylist() == [{"at_time": datetime(2026, 1, 6, 1, tzinfo=UTC), "hour": 20}]
    assert rows.schema.field("at_time").type.tz == "UTC"

    anywhere.configure()
    anywhere.tick("2026-01-06T06:00")
    assert anywhere.rows("daily") == [(date(2026, 1, 6), 1)]


def test_instants_are_stored_alike_in_any_zone(url):
    # New York's offset had seconds in 1850, and 01:30 came twice on 1 November 2026.
    times = [datetime(1850, 1, 1, tzinfo=UTC)]
    times += [datetime(2026, 11, 1, hour, 30, tzinfo=UTC) for hour in (5, 6)]
    with tw.open(url, tz=NEW_YORK) as store:
        table = store.table("t", key="at_time")
        table.insert([{"at_time": time} for time in times])
        assert sorted(table.read()["at_time"].to_pylist()) == times
        assert not table.replace(table.read())


def test_lateness_counts_elapsed_time_across_a_change_of_clocks(url):
    on_time = tw.derived(
        "on_time",
        "select count(*) as n from t",
        requires={"t": [tw.arrives_within("at_time", "45 minutes")]},
        on_violation="quarantine",
    )
    with tw.open(url, tz=NEW_YORK) as store:
        table = store.table("t", key="id")
        # 03:05, and then 01:55 and 01:05, which are 10 and 60 minutes before it.
        for number, (hour, minute) in enumerate([(7, 5), (6, 55), (6, 5)]):
            time = datetime(2026, 3, 8, hour, minute, tzinfo=UTC)
            table.insert([{"id": number, "at_time": time}])
            store.refresh(on_time)
        assert store.table("on_time").read().to_pylist() == [{"n": 2}]


def test_an_unknown_zone_is_refused(folder):
    folder.configure(tz="Eastern")
    with pytest.raises(tw.DefinitionError, match=r"tz in .* IANA"):
        folder.load()
    with pytest.raises(tw.DefinitionError, match="not a time zone"):
        tw.open(folder.url, tz="Eastern")


def test_commands_show_times_in_the_projects_zone(folder, capsys):
    def shown(*arguments):
        capsys.readouterr()
        main([*arguments, "--project", str(folder.root)])
        return "".join(capsys.readouterr())

    folder.configure(tz="Asia/Tokyo", log_to_file=True)
    folder.write("""
        @tw.pipeline(every="1 day", start="06:00", writes=tw.replace("t"))
        def load():
            print("hello")
            return [{"n": 1}]
    """).tick("2026-01-05T06:01")
    with tw.open(folder.url) as store:
        committed = store.log()[0].time + timedelta(hours=9)
    assert f"{committed:%Y-%m-%d %H:%M:%S}" in shown("log")
    assert "2026-01-05 06:00 JST" in shown("logs")
    assert "for 2026-01-05 06:00 JST" in shown("logs", "load")
    for text in (shown("logs", "load"), (folder.root / "tablewright.log").read_text()):
        assert "+09:00 INFO    [load] hello" in text
    refusal = shown("backfill", "load", "--from", "2026-01-01", "--to", "2026-01-02")
    assert "2026-01-05 06:00 JST" in refusal


def test_a_zone_in_which_a_check_fails_is_refused(url):
    row = {"at_time": datetime(2026, 3, 2, 1, tzinfo=UTC), "day": date(2026, 3, 2)}
    same_day = "at_time::date = day"
    with tw.open(url) as store:
        store.table("t", checks=[same_day]).insert([row])
        store.refresh(tw.derived("d", "from t", ensures=[same_day]))
    with tw.open(url, tz=NEW_YORK) as store:
        with pytest.raises(tw.ContractError, match=r"UTC to America/New_York.*1 row") as error:
            store.refresh()
        assert error.value.rows.num_rows == 1
        store.table("t").replace([row | {"day": date(2026, 3, 1)}])
        store.refresh()
        assert store.check().verified == ["d"]
