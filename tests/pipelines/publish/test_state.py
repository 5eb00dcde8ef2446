"""`ctx.state` moves exactly when the rows that go with it are committed."""

import pytest

import tablewright as tw
from tablewright.cli import main
from tablewright.pipelines.publish.publisher import Publisher
from tablewright.pipelines.tick.recorder import Recorder
from tests.pipelines.lab import WEEKS

FEED = """
    @tw.pipeline(writes=tw.insert(cases))
    def feed(pull, ctx):
        week = ctx.state["week"] = ctx.state.get("week", 0) + 1
        return pull(week)
"""


def by_week(timing=""):
    return f"""
        def weeks(ctx):
            ctx.state["runs"] = ctx.state.get("runs", 0) + 1
            return tw.grid(week=WEEKS)

        @tw.pipeline(for_each=weeks, writes=tw.replace(cases, scope="week", {timing}))
        def feed(week, pull, script, ctx):
            ctx.state.setdefault("n", {{}})[str(week)] = script["n"]
            ctx.metric("runs", ctx.state["runs"])
            return pull(week)
    """


def stored_n(lab):
    return {str(week): n for week, _, n in lab.table()}


def weeks_in(lab):
    return sorted({week for week, *_ in lab.table()})


def test_a_cursor_moves_only_with_its_rows(lab):
    lab.write(FEED)
    assert lab.project.state("feed") == {}
    lab.succeed()
    lab.fail(fail=[2])
    lab.succeed(skip=[2])
    assert "do not fit" in lab.fail(n="many")
    assert lab.project.state("feed") == {"week": 1}
    lab.succeed(options={"workers": 2})
    lab.succeed(empty=[3])
    assert (lab.project.state("feed"), weeks_in(lab)) == ({"week": 3}, [1, 2])


@pytest.mark.parametrize("at", [(Publisher, "_write"), (Recorder, "record_outcome")])
def test_a_crash_before_or_after_the_commit_loses_and_repeats_nothing(duck, at):
    duck.write(FEED)
    duck.succeed()
    duck.crash(1, at=at)
    assert duck.project.state("feed")["week"] == weeks_in(duck)[-1]
    duck.succeed(days=0)
    assert (duck.project.state("feed"), weeks_in(duck)) == ({"week": 2}, [1, 2])


def test_plans_add_up_their_own_keys_wherever_they_run(anywhere):
    anywhere.write(by_week())
    anywhere.succeed(1)
    run = anywhere.succeed(2, skip=[3])
    assert {value for _, value in run.metrics["feed"]} == {2}
    assert stored_n(anywhere) == {str(week): 1 if week == 3 else 2 for week in WEEKS}
    assert anywhere.project.state("feed") == {"runs": 2, "n": stored_n(anywhere)}


@pytest.mark.parametrize("timing", ["", 'commit="plan"', "resume=True"])
def test_state_and_rows_agree_after_a_failed_plan(duck, timing):
    duck.write(by_week(timing))
    duck.succeed(1)
    duck.fail(2, fail=[4])
    assert duck.project.state("feed") == {"runs": 1, "n": stored_n(duck)}
    duck.succeed(3)
    assert duck.project.state("feed") == {"runs": 2, "n": stored_n(duck)}
    assert stored_n(duck)["1"] == (2 if "resume" in timing else 3)


def test_a_staged_plan_is_pulled_again_if_the_cursor_was_moved_back(duck):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(week=[1, 2]), writes=tw.insert("t", resume=True))
        def feed(week, pull, script, ctx):
            pull(week)
            last, ctx.state[str(week)] = ctx.state.get(str(week), 0), script["n"]
            return [{"week": week, "n": n + 1} for n in range(last, script["n"])]
    """)
    duck.succeed(1)
    duck.fail(2, fail=[2])
    with tw.open(duck.url) as store:
        store.table("t").delete("true")
    duck.project.state("feed", replace={})
    duck.succeed(2)
    assert duck.table("t") == [(1, 1), (1, 2), (2, 1), (2, 2)]


def test_a_retry_after_an_unreachable_store_starts_from_the_cursor_it_has_now(duck, monkeypatch):
    def unreachable(*_):
        raise tw.StoreError("The server is gone.")

    duck.write(FEED)
    duck.succeed()
    with monkeypatch.context() as patch:
        patch.setattr(Publisher, "_write", unreachable)
        duck.fail()
    duck.project.state("feed", replace={"week": 3})
    script = {"n": 1, "calls": duck.root / "calls"}
    assert duck.project.retry("feed", resources={"script": script}, quiet=True).ok
    assert (duck.project.state("feed"), weeks_in(duck)) == ({"week": 4}, [1, 4])


def test_plans_that_wait_in_staging_keep_their_changes_waiting(duck):
    duck.write(
        by_week('resume=True, unit="half"').replace(
            "tw.grid(week=WEEKS)", '[{"week": w, "half": w > 3} for w in WEEKS]'
        )
    )
    duck.succeed(1, skip=[5])
    assert duck.project.state("feed")["n"] == stored_n(duck) == {"1": 1, "2": 1, "3": 1}
    duck.succeed(2)
    assert duck.project.state("feed")["n"] == stored_n(duck)


@pytest.mark.parametrize(
    ("statement", "timing", "message"),
    [
        ('ctx.state["last"] = week', "", "(week=1) also sets ctx.state['last']"),
        ('ctx.state["last"] = 0', 'commit="plan"', "also sets ctx.state['last']"),
        ('ctx.state["day"] = [ctx.today]', "", "state['day'][0] is a date"),
        ("ctx.state[week] = 1", "", "keys of state must be text"),
        ('ctx.state = {"all": "x" * 300_000}', "", "at most 256 KiB"),
        ('ctx.state["me"] = ctx.state', "", "nested at most"),
    ],
)
def test_a_state_that_would_not_come_back_right_is_refused(duck, statement, timing, message):
    duck.write(f"""
        @tw.pipeline(for_each=tw.grid(week=[1, 2]), writes=tw.replace(cases, "week", {timing}))
        def feed(week, pull, ctx):
            {statement}
            return pull(week)
    """)
    assert message in duck.fail()
    assert weeks_in(duck) == ([1] if timing else [])


def test_a_pipeline_without_tables_saves_its_state_when_it_succeeds(duck):
    duck.write("""
        def is_new(script, ctx):
            ctx.state["seen"], seen = script["n"], ctx.state.get("seen")
            return seen != script["n"]

        @tw.pipeline(run_if=is_new)
        def feed(pull, ctx):
            pull(1)
            ctx.state.pop("gone", None)
    """)
    duck.project.state("feed", replace={"gone": 1})
    duck.fail(1, fail=[1])
    assert [duck.succeed(n)["feed"].state for n in (1, 1)] == ["succeeded", "skipped"]
    assert duck.project.state("feed") == {"seen": 1}


def test_a_table_under_a_new_name_is_fed_from_the_start(duck):
    duck.write(FEED)
    duck.succeed()
    duck.write(FEED.replace("tw.insert(cases)", 'tw.insert("renamed")'))
    duck.succeed()
    duck.succeed()
    assert sorted({week for week, *_ in duck.table("renamed")}) == [1, 2]


def test_the_state_starts_again_with_its_table_or_when_it_is_set(duck, capsys):
    duck.write(FEED)
    duck.succeed(), duck.succeed()
    with tw.open(duck.url) as store:
        store.drop("cases")
    duck.succeed()
    assert weeks_in(duck) == [1]
    command = ["state", "feed", "--project", str(duck.root), "--set"]
    assert main([*command, "[5]"]) != 0
    assert main([*command, '{"week": 5}']) == 0
    assert '"week": 5' in capsys.readouterr().out
    duck.succeed()
    assert weeks_in(duck) == [1, 6]
