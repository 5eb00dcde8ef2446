"""Ticks that race, overlap and die."""

import os
import sqlite3
from contextlib import closing

import pytest

import tablewright as tw
from tests.pipelines.folder import Folder, states, utc

NOW, LATER = "2026-05-05", "2026-05-05T00:15"


def test_twenty_ticks_at_once_run_each_slot_once(anywhere):
    anywhere.write("""
        import time
        for name in "abcd":
            tw.pipeline(name=name)(lambda name=name: note(name) or time.sleep(0.05) or name)
        @tw.pipeline(inputs=["a", "b"])
        def values(a, b): note(a + b)
        @tw.pipeline(inputs=["c", "d"])
        def after(): note("after")
    """).on("gate")
    ready = "import journal; journal.note('ready'); journal.pause('gate')"
    ticks = [anywhere.spawn(NOW, ready) for _ in range(20)]
    anywhere.wait_for("ready", 20)
    anywhere.off("gate")
    assert [tick.wait() for tick in ticks] == [0] * 20
    assert sorted(anywhere.journal()[20:]) == ["a", "ab", "after", "b", "c", "d"]
    assert [run.state for run in anywhere.runs()] == ["succeeded"] * 6


def test_a_running_pipeline_is_not_started_again_and_holds_up_no_other(anywhere):
    anywhere.write("""
        @tw.pipeline(every="15 minutes")
        def slow():
            note("slow")
            pause("gate")
        @tw.pipeline(inputs=[slow], every="daily")
        def after(): note("after")
        @tw.pipeline
        def other(): note("other")
    """).on("gate")
    first = anywhere.spawn(NOW)
    anywhere.wait_for("slow")
    run = anywhere.tick(LATER)
    assert run.ok and "still running" in run["slow"].reason and "waits" in run["after"].reason
    assert anywhere.load().status()[0].state == "running"
    assert "running in another process" in anywhere.load().invoke("slow", quiet=True).trouble()
    assert anywhere.journal() == ["slow", "other"]
    anywhere.off("gate")
    assert first.wait() == 0 and anywhere.journal() == ["after"]
    assert anywhere.tick(LATER)["slow"].slot == utc(LATER)


def test_under_catch_up_all_no_slot_overtakes_a_follower(anywhere):
    anywhere.write("""
        @tw.pipeline(every="15 minutes", catch_up="all")
        def fetch(ctx): return ctx.slot.minute
        @tw.pipeline(inputs=[fetch])
        def load(fetch):
            note(fetch)
            pause("gate")
    """).on("gate")
    first = anywhere.spawn(NOW)
    anywhere.wait_for("0")
    assert "waits for load" in anywhere.tick(LATER)["fetch"].reason
    anywhere.off("gate")
    assert first.wait() == 0 and anywhere.tick("2026-05-05T00:30").ok
    assert anywhere.journal() == ["0", "15", "30"]


def test_a_killed_tick_is_taken_up_without_publishing_twice(anywhere):
    anywhere.write("""
        @tw.pipeline(writes=tw.insert("once"))
        def source(): return [{"n": 1}]
        @tw.pipeline(inputs=[source], for_each=tw.grid(n=[1, 2, 3]),
                     writes=tw.insert("events", commit="plan"))
        def load(n, source, ctx):
            note("plan", n)
            if n == 2: pause("gate")
            return [{"n": n}]
        @tw.pipeline(inputs=[load])
        def after(): note("after")
    """).on("gate")
    tick = anywhere.spawn(NOW)
    anywhere.wait_for("plan 2")
    anywhere.kill(tick)
    anywhere.off("gate")
    assert {entry.pipeline: entry.state for entry in anywhere.load().status()}["load"] == "crashed"
    run = anywhere.tick(LATER)
    assert run.ok and [e.state for e in run.status if e.pipeline == "load"] == [
        "crashed",
        "succeeded",
    ]
    assert run["load"].slot == utc(NOW) and anywhere.journal().count("after") == 1
    assert (anywhere.rows("events"), anywhere.rows("once")) == ([(1,), (2,), (3,)], [(1,)])
    assert set(states(anywhere.tick(LATER)).values()) == {"not_due"}


CHAIN = """
    @tw.pipeline(writes=tw.insert("t"))
    def load(ctx): return [{"day": ctx.today.day}]
    @tw.pipeline
    def value(ctx): return ctx.today.day
    @tw.pipeline
    def zero(): return 0
    @tw.pipeline(inputs=[value, zero], writes=tw.insert("u"))
    def follow(value, zero): return [{"day": value + zero}]
    @tw.pipeline(inputs="t", writes=tw.insert("v"))
    def read(t): return [{"rows": t.count()}]
"""


class PowerCut(BaseException):
    pass


def test_a_tick_that_stops_at_any_ledger_commit_is_made_good(tmp_path, monkeypatch):
    from tablewright.ledger.sqlite import SqliteConnection

    execute, allowed = SqliteConnection.execute, None

    def failing(self, sql, params=()):
        nonlocal allowed
        if sql == "commit" and allowed is not None and (allowed := allowed - 1) < 0:
            raise PowerCut
        return execute(self, sql, params)

    monkeypatch.setattr(SqliteConnection, "execute", failing)
    for point in range(100):
        folder, allowed = Folder(tmp_path / str(point), str(tmp_path / f"{point}.duckdb")), point
        try:
            folder.write(CHAIN).tick(NOW)
            break
        except PowerCut:
            allowed = None
        assert folder.tick("2026-05-05T00:05").ok
        assert [folder.rows(table) for table in "tuv"] == [[(5,)], [(5,)], [(1,)]], point
    assert 10 < point < 99


def test_a_crashed_slot_comes_before_the_next_one_and_keeps_its_own_values(folder):
    folder.write("""
        @tw.pipeline
        def value(ctx): return ctx.today.day
        @tw.pipeline(inputs=[value])
        def follow(value, ctx):
            if switch("interrupt"): raise KeyboardInterrupt
            note(value, ctx.today.day)
    """).on("interrupt")
    with pytest.raises(KeyboardInterrupt):
        folder.tick(NOW)
    folder.off("interrupt")
    assert folder.tick("2026-05-06").ok and folder.journal() == ["5 5", "6 6"]


def test_a_reused_process_id_does_not_pass_for_a_live_run(folder):
    folder.write("@tw.pipeline\ndef job():\n    note('in')\n    pause('gate')").on("gate")
    tick = folder.spawn(NOW)
    folder.wait_for("in")
    folder.kill(tick)
    folder.off("gate")
    with closing(sqlite3.connect(f"{folder.url}.tw/ledger.sqlite")) as ledger, ledger:
        assert ledger.execute("update ledger_ticks set pid = ?", [os.getpid()]).rowcount == 1
    folder.tick(LATER)
    assert [run.state for run in folder.runs()] == ["crashed", "succeeded"]


def test_a_slot_that_keeps_killing_its_process_is_given_up(folder):
    folder.write("""
        @tw.pipeline
        def fatal(): raise KeyboardInterrupt
        @tw.pipeline
        def other(): pass
    """)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            folder.tick(NOW)
    run = folder.tick(NOW)
    assert "died 3 times" in run["fatal"].reason and run["other"].state == "succeeded"
    assert not run.ok and folder.tick(NOW).ok


def test_a_slot_is_not_published_again_when_the_ledger_is_lost(folder):
    folder.write(CHAIN.partition("    @tw.pipeline\n")[0]).tick(NOW)
    os.remove(f"{folder.url}.tw/ledger.sqlite")
    assert folder.tick(NOW).ok and folder.rows("t") == [(5,)]


def test_a_newer_or_damaged_ledger_is_refused(folder):
    folder.write("@tw.pipeline\ndef job(): note('ran')").tick("2026-05-04T12:00")
    path = f"{folder.url}.tw/ledger.sqlite"
    with closing(sqlite3.connect(path)) as ledger, ledger:
        ledger.execute("update ledger_marks set value = '99' where key = 'format'")
    with pytest.raises(tw.StoreError, match="format 99"):
        folder.tick(NOW)
    with open(path, "wb") as file:
        file.write(b"not a database" * 100)
    with pytest.raises(tw.StoreError, match="restore it from a backup"):
        folder.tick(NOW)
    assert folder.journal() == []


def test_the_ledger_travels_with_its_store(folder, postgres_url, tmp_path):
    folder.write(CHAIN + "    @tw.pipeline\n    def chatty(): print('h\\u00e9 \\0')\n").tick(NOW)
    original, previous = folder.runs(), folder.url
    for step, target in [("copy_to", postgres_url), ("backup", str(tmp_path / "backup.duckdb"))]:
        with tw.open(previous) as store:
            getattr(store, step)(target)
        folder.configure(store=(previous := target))
        assert folder.runs() == original
        assert set(states(folder.tick(LATER)).values()) == {"not_due"}
        with folder.load().history() as history:
            assert history.details(history.runs("chatty")[0].id).logs[0].message == "hé \0"
    assert folder.tick("2026-05-06").ok and len(folder.runs()) == 2 * len(original)


def test_no_read_of_the_ledger_scans_its_history(folder, monkeypatch):
    from tablewright.ledger.sqlite import SqliteConnection

    execute, plans = SqliteConnection.execute, set()

    def explained(self, sql, params=()):
        if "ledger_runs" in sql or "ledger_ticks" in sql:
            plans.update(row[3] for row in execute(self, f"explain query plan {sql}", params))
        return execute(self, sql, params)

    folder.write("""
        @tw.pipeline
        def value(): return 1
        @tw.pipeline(inputs=[value])
        def fails(value): 1 / 0
    """).tick(NOW)
    monkeypatch.setattr(SqliteConnection, "execute", explained)
    folder.tick("2026-05-08")
    folder.load().retry(quiet=True)
    folder.load().status()
    scans = {plan for plan in plans if plan.startswith("SCAN ledger")}
    assert len(plans) > 4 and all("ledger_ticks_running" in plan for plan in scans), scans


def test_a_follower_runs_once_when_a_second_tick_comes_between_its_inputs(anywhere):
    anywhere.write("""
        import journal
        @tw.pipeline(priority=1)
        def first(): note("first")
        @tw.pipeline(priority=2)
        def slow(): note("slow"); journal.pause("gate")
        @tw.pipeline(priority=3)
        def second(): note("second")
        @tw.pipeline(inputs=[first, second])
        def after(): note("after")
    """).on("gate")
    earlier = anywhere.spawn(NOW)
    anywhere.wait_for("slow")
    assert anywhere.spawn(NOW).wait() == 0
    anywhere.off("gate")
    assert earlier.wait() == 0
    assert anywhere.journal() == ["first", "slow", "second", "after"]
