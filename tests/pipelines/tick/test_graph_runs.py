"""Pipelines that follow pipelines: order, blocking, parameters and resources."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tablewright as tw
from tests.pipelines.folder import states, utc

NOW = "2026-05-05"
DIAMOND = """
    @tw.pipeline(outputs="left")
    def top():
        note("top")
        return 1
    @tw.pipeline
    def left(top):
        if switch("fail"): raise ValueError("no good")
        if switch("skip"): raise tw.Skip("nothing new")
        return top + 1
    @tw.pipeline(inputs=[top])
    def right(top): return top * 10
    @tw.pipeline(inputs={"a": left, "b": "right"})
    def bottom(a, b, ctx):
        note("bottom", ctx.today)
        return a + b
    @tw.pipeline(inputs=[bottom])
    def last(): note("last")
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_values_flow_through_a_diamond_once(anywhere, workers):
    run = anywhere.write(DIAMOND).tick(NOW, workers=workers)
    assert run.ok and run.artifacts["bottom"] == 12
    assert anywhere.journal() == ["top", "bottom 2026-05-05", "last"]
    assert run["last"].next_run == utc("2026-05-06")
    assert set(states(anywhere.tick(NOW)).values()) == {"not_due"}


@pytest.mark.parametrize(
    ("switch", "state", "reason"),
    [("fail", "failed", "left failed"), ("skip", "skipped", "left was skipped")],
)
def test_only_descendants_are_blocked(anywhere, switch, state, reason):
    anywhere.write(DIAMOND).on(switch)
    run = anywhere.tick(NOW)
    assert states(run) == {
        "top": "succeeded",
        "left": state,
        "right": "succeeded",
        "bottom": "blocked",
        "last": "blocked",
    }
    assert run["bottom"].reason == run["last"].reason == reason
    assert run.ok == (switch == "skip")
    anywhere.off(switch)
    assert set(states(anywhere.tick("2026-05-05T01:00")).values()) == {"not_due"}


def test_retry_runs_the_failed_slot_with_what_it_needs_and_what_follows(anywhere):
    anywhere.write(DIAMOND).on("fail")
    [failure] = anywhere.tick(NOW).errors["left"]
    assert (failure.type, failure.message) == ("ValueError", "no good")
    anywhere.off("fail")
    anywhere.journal()
    run = anywhere.load().retry(now="2026-05-05T09:00", quiet=True)
    assert run.ok and run["left"].slot == utc(NOW) and run.artifacts["bottom"] == 12
    assert anywhere.journal() == ["top", "bottom 2026-05-05", "last"]
    for name in (None, "left", "bottom"):
        with pytest.raises(tw.NotFoundError, match="invoke"):
            anywhere.load().retry(name)


def test_invoke_and_run_all_leave_the_schedule_alone(folder):
    project = folder.write(DIAMOND).load()
    project.run(now="2026-05-04T12:00", quiet=True)
    assert list(project.invoke("left", only=True, quiet=True).artifacts) == ["top", "left"]
    assert len(project.invoke("left", quiet=True).artifacts) == 5
    assert len(project.run(run_all=True, quiet=True).artifacts) == 5
    assert project.run(now="2026-05-04T13:00", quiet=True).artifacts == {}
    assert len(project.run(now=NOW, quiet=True).artifacts) == 5


def test_a_value_from_an_input_that_was_not_due_is_waited_for(folder):
    folder.write("""
        @tw.pipeline(every="1 hour")
        def often(): return "o"
        @tw.pipeline
        def seldom(): return "s"
        @tw.pipeline(inputs=[often, seldom])
        def both(often, seldom): note(often + seldom)
        @tw.pipeline(inputs=[often, seldom])
        def either(ctx): note(*ctx.inputs)
        @tw.pipeline(inputs=[seldom], every="1 day", start="23:00")
        def timed(seldom, ctx): note("timed", ctx.slot.hour)
    """)
    run = folder.tick("2026-05-04T23:00")
    assert "waits for a tick in which seldom runs" in run["both"].reason == run["timed"].reason
    assert run.ok and folder.journal() == ["often"]
    folder.tick("2026-05-04T23:30")
    assert folder.journal() == []
    folder.tick(NOW)
    assert folder.journal() == ["os", "often seldom", "timed 23"]


def test_a_new_follower_waits_for_its_input_to_run(folder):
    folder.write("@tw.pipeline\ndef first(): pass").tick(NOW)
    folder.write("@tw.pipeline(inputs='first')\ndef second(): pass", "more.py")
    assert folder.tick("2026-05-05T01:00")["second"].state == "not_due"
    assert folder.tick("2026-05-06")["second"].state == "succeeded"


def test_priority_then_file_then_line(folder):
    source = "@tw.pipeline(priority={1})\ndef {0}(): note('{0}')\n"
    folder.write(
        source.format("z", None) + source.format("y", None) + source.format("x", 2), "a.py"
    )
    folder.write(source.format("w", None) + source.format("v", 1), "b.py").tick(NOW)
    assert folder.journal() == list("vxzyw")


def test_skip_flags_and_run_if(folder):
    project = folder.write("""
        @tw.pipeline(skip=True)
        def paused(): pass
        @tw.pipeline(inputs=[paused])
        def after(): pass
        @tw.pipeline(flags="cheap")
        def count(): return 3
        @tw.pipeline(inputs=[count], flags=["cheap"], run_if=lambda count, limit: count > limit)
        def large(): pass
        @tw.pipeline(run_if=lambda: 1 / 0)
        def odd(): pass
    """).load()
    run = project.run(now=NOW, flags="cheap", resources={"limit": 5}, quiet=True)
    assert (run["count"].state, run["odd"].state) == ("succeeded", "not_due")
    assert (run["large"].state, run["large"].reason) == ("skipped", "run_if was false")
    run = project.run(now=NOW, quiet=True)
    assert (run["paused"].state, run["after"].reason) == ("skipped", "paused is skipped")
    assert run.errors["odd"][0].type == "ZeroDivisionError"
    assert list(project.invoke("paused", quiet=True).artifacts) == ["paused", "after"]
    run = project.run(run_all=True, resources={"limit": 1}, quiet=True)
    assert set(run.artifacts) == {"paused", "after", "count", "large"}
    with pytest.raises(tw.NotFoundError, match="Did you mean 'cheap'"):
        project.run(flags="cheep")


def test_a_parameter_needs_exactly_one_source(folder):
    folder.write("""
        @tw.pipeline
        def api(): return 1
        @tw.pipeline(inputs=[api])
        def twice(api): note("twice")
        @tw.pipeline(run_if=lambda: note("asked") or True)
        def never(missing): note("never")
        @tw.pipeline
        def default(size=3, *, api, depth=4): return size, api, depth
    """)
    run = folder.tick(NOW, resources={"api": "given"})
    assert "an input pipeline or from a resource" in run["twice"].reason
    assert "'missing' of never has no source" in run["never"].reason
    assert run.artifacts["default"] == (3, "given", 4)
    assert not {"twice", "never"} & set(folder.journal())


def test_resources_are_built_once_and_torn_down_in_reverse(folder):
    folder.write("""
        @tw.resource
        def pool(size):
            note("open pool")
            yield size
            note("close pool")
        @tw.resource(name="db")
        def connect(pool):
            yield pool * 2
            note("close db")
            if switch("leak"): raise OSError("stuck")
        @tw.resource
        def unused(): note("unused")
        @tw.resource
        def loop(loop): pass
        @tw.pipeline
        def a(db): return db
        @tw.pipeline
        def b(db): return db
        @tw.pipeline(skip=True)
        def c(loop): pass
    """)
    assert folder.tick(NOW, resources={"size": 2}).artifacts == {"a": 4, "b": 4}
    assert folder.journal() == ["open pool", "close db", "close pool"]
    assert folder.tick("2026-05-06", resources={"db": 9}).artifacts == {"a": 9, "b": 9}
    folder.on("leak")
    run = folder.tick("2026-05-07", resources={"size": 2})
    assert not run.ok and "db (OSError: stuck)" in run.trouble()
    assert folder.journal()[-1] == "close pool"
    assert "loop -> loop" in folder.load().invoke("c", quiet=True)["c"].reason


def test_retries_timeouts_and_exits(folder):
    folder.write("""
        import sys, time
        attempts = []
        @tw.pipeline(retries=1)
        def flaky():
            attempts.append(1)
            return 1 / (len(attempts) - 1)
        @tw.pipeline(timeout="0.2 seconds")
        def slow(): time.sleep(600)
        @tw.pipeline
        def leaves(): sys.exit(0)
    """)
    run = folder.tick(NOW)
    assert states(run) == {"flaky": "succeeded", "slow": "failed", "leaves": "failed"}
    assert run.errors["slow"][0].type == "TimeoutError"


def test_independent_pipelines_run_side_by_side_with_their_own_output(folder):
    from threading import Barrier

    folder.write("""
        for name in "abc":
            @tw.pipeline(name=name)
            def job(barrier, name=name):
                print(name, 1)
                barrier.wait(60)
                print(name, 2)
    """)
    with ThreadPoolExecutor(3) as pool:
        run = folder.tick(NOW, executor=pool, resources={"barrier": Barrier(3)})
    assert run.messages == {name: [f"{name} 1", f"{name} 2"] for name in "abc"}


def test_backfill_runs_past_slots_in_order_and_stops_at_a_failure(anywhere):
    project = anywhere.write("""
        @tw.pipeline(start="22:00", tz="America/New_York")
        def daily(ctx):
            note(ctx.today.day)
            if switch(f"fail{ctx.today.day}"): raise ValueError
        @tw.pipeline(inputs=[daily])
        def after(ctx): note("after")
    """).load()
    assert project.backfill("daily", "2020-03-07", "2020-03-08", quiet=True).ok
    assert anywhere.journal() == ["7", "after", "8", "after"]
    anywhere.on("fail2")
    run = project.backfill("daily", "2020-03-01", "2020-03-05", only=True, quiet=True)
    assert anywhere.journal() == ["1", "2"] and "stopped at slot 2 of 5" in run.trouble()
    with pytest.raises(tw.NotFoundError, match="no past slot"):
        project.backfill("daily", "2026-05-06", "2026-05-09", now=NOW)
    with pytest.raises(tw.DefinitionError, match="no slots of its own"):
        project.backfill("after", "2020-03-01")


def test_a_tick_does_not_repeat_an_outage_that_was_backfilled(folder):
    project = folder.write("@tw.pipeline\ndef daily(ctx): note(ctx.today.day)").load()
    project.run(now="2026-05-01", quiet=True)
    project.backfill("daily", "2026-05-02", now="2026-05-03T12:00", quiet=True)
    project.run(now="2026-05-03T12:15", quiet=True)
    assert folder.journal() == ["1", "2", "3"]


def test_a_dry_run_lists_and_leaves_no_trace(anywhere, tmp_path):
    run = anywhere.write(DIAMOND).tick(NOW, dry_run=True)
    assert set(states(run).values()) == {"due"}
    assert (anywhere.journal(), anywhere.runs(), list(tmp_path.glob("warehouse*"))) == ([], [], [])
    anywhere.tick(NOW)
    assert set(states(anywhere.tick("2026-05-06", dry_run=True)).values()) == {"due"}
    assert len(anywhere.runs()) == 5
    assert set(states(anywhere.tick("2026-05-06")).values()) == {"succeeded"}
