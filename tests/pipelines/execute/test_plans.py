"""Listing plans, the order of calls, and what the calls are given."""

import itertools
from datetime import date, timedelta

import pytest

import tablewright as tw
from tests.pipelines.lab import rows


def test_grid_is_the_product_and_text_is_one_value():
    assert tw.grid(week=[1, 2], county="east", age=range(2)) == [
        {"week": week, "county": "east", "age": age} for week in (1, 2) for age in (0, 1)
    ]
    assert tw.grid(week=[], county=["east"]) == []


def test_iso_weeks_agree_with_the_calendar():
    starts = tw.weeks(since="2014-12-30", until=date(2027, 1, 10))
    labels = tw.weeks(len(starts), until=date(2027, 1, 10), form="label")
    assert starts[0] == date(2014, 12, 29) and starts[-1] == date(2027, 1, 4)
    assert {later - earlier for earlier, later in itertools.pairwise(starts)} == {timedelta(7)}
    assert labels == [f"{day.isocalendar().year}-W{day.isocalendar().week:02d}" for day in starts]


@pytest.mark.parametrize(
    ("day", "label", "end"),
    [
        ("2021-01-02", "2020-W53", date(2021, 1, 2)),
        ("2021-01-03", "2021-W01", date(2021, 1, 9)),
        ("2024-12-29", "2025-W01", date(2025, 1, 4)),
        ("2026-01-01", "2025-W53", date(2026, 1, 3)),
    ],
)
def test_mmwr_weeks_at_the_turn_of_the_year(day, label, end):
    assert tw.weeks(1, until=day, system="mmwr", form="label") == [label]
    assert tw.weeks(1, until=day, system="mmwr", form="end") == [end]


def test_too_many_plans_are_refused():
    with pytest.raises(tw.LimitError, match="1,000,000"):
        tw.grid(a=range(10_000), b=range(10_000))
    with pytest.raises(tw.LimitError):
        tw.pipeline(for_each=itertools.repeat({}))(print)


@pytest.mark.parametrize(
    ("keywords", "problem"),
    [
        (lambda: {"for_each": [1, 2]}, "entry 0 is int"),
        (lambda: {"for_each": {"week": [1]}}, "list of dicts"),
        (lambda: {"select": "cases"}, "takes a function"),
        (lambda: {"writes": "cases"}, "tw.replace"),
        (lambda: {"writes": [tw.insert("t"), tw.upsert("T")]}, "each table once"),
        (lambda: {"writes": tw.replace("t"), "skip_unchanged": True}, "needs select="),
        (lambda: {"writes": tw.replace("t", scope={"week": [1]})}, "scope= names"),
        (lambda: {"writes": tw.replace("t", unit="year")}, "needs resume"),
        (lambda: {"writes": tw.replace("t", resume=True, commit="plan")}, "Choose one"),
        (lambda: {"writes": tw.replace("t", comit="plan")}, "no option 'comit'"),
        (lambda: {"writes": tw.replace("t", expect={"county": "east"})}, "lists of values"),
        (lambda: {"writes": [tw.insert("t", commit="plan"), tw.files("out")]}, "of its own"),
        (lambda: {"writes": tw.files("out/{week}")}, "{slot}"),
        (lambda: {"writes": tw.files("out/..")}, "folder of its own"),
    ],
)
def test_declarations_that_make_no_sense(keywords, problem):
    with pytest.raises(tw.DefinitionError, match=problem):
        tw.pipeline(**keywords())(print)


def test_select_runs_once_a_plan_and_the_function_once_an_analysis(duck):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(week=[1, 2]), select=lambda week, pull: pull(week),
                     analyses=tw.grid(power=[1, 2]), args={"scale": 10})
        def analyse(data, power, scale, ctx):
            marks = [ctx.first, ctx.last, ctx.first_in_plan, ctx.last_in_plan]
            return ctx.index, scale * data[0]["n"] ** power, "".join("-x"[m] for m in marks)
    """)
    assert duck.succeed(3).artifacts["analyse"] == [
        (0, 30, "x-x-"),
        (0, 90, "---x"),
        (1, 30, "--x-"),
        (1, 90, "-x-x"),
    ]
    assert duck.pulled() == [1, 2]


def test_the_rows_of_computed_analyses_are_concatenated(duck):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(week=WEEKS), select=lambda week, pull: pull(week),
                     analyses=lambda data: [{"county": row["county"]} for row in data],
                     writes=tw.replace(cases, scope="week"))
        def analyse(data, **arguments):
            assert sorted(arguments) == ["county", "week"]
            return [row for row in data if row["county"] == arguments["county"]]
    """)
    duck.succeed(1)
    assert duck.table() == rows(1)


def test_plans_may_come_from_tables_and_upstream_results(duck):
    with tw.open(duck.url) as store:
        store.table("counties").replace([{"name": "east"}, {"name": "west"}])
    duck.write("""
        @tw.pipeline
        def latest():
            return 7

        def plans(latest, counties):
            return tw.grid(week=latest, county=counties.read()["name"])

        @tw.pipeline(inputs={"latest": latest, "counties": tw.Table("counties")}, for_each=plans)
        def name(week, county):
            return f"{county}{week}"
    """)
    assert sorted(duck.succeed().artifacts["name"]) == ["east7", "west7"]


def test_a_parameter_without_a_source_in_a_late_plan_fails_before_the_first_runs(duck):
    duck.write("""
        @tw.pipeline(for_each=[{"week": 1}, {"wek": 2}])
        def load(week, pull):
            pull(week)
    """)
    assert "'week' of load has no source" in duck.fail()
    assert duck.pulled() == []


def test_a_sequential_run_stops_at_the_first_failure_and_a_skip_keeps_its_place(duck):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(week=WEEKS))
        def load(week, pull):
            return len(pull(week))
    """)
    assert "plan week=2" in duck.fail(fail=[2, 4])
    assert duck.pulled() == [1, 2]
    assert duck.succeed(skip=[2]).artifacts["load"] == [2, None, 2, 2, 2, 2]
    skipped = duck.succeed(skip=range(7))["load"]
    assert (skipped.state, skipped.reason) == ("skipped", "not published yet")


def test_a_traceback_starts_in_the_user_s_code(duck):
    duck.write("""
        @tw.pipeline(writes=tw.insert(cases))
        def load(pull):
            return pull(1)
    """)
    [raised] = duck.run(fail=[1]).errors["load"]
    assert "flow.py" in raised.traceback.splitlines()[1]
    [refused] = duck.run("many").errors["load"]
    assert refused.traceback == f"tablewright.errors.DataError: {refused.message}\n"


def test_only_the_failed_plan_is_retried(duck):
    duck.write("""
        failed = []

        @tw.pipeline(for_each=tw.grid(week=[1, 2, 3]), retries=1, writes=tw.insert(cases))
        def load(week, pull):
            found = pull(week)
            if week == 2 and not failed:
                failed.append(week)
                raise OSError("try again")
            return found
    """)
    run = duck.succeed(1)
    assert duck.pulled() == [1, 2, 2, 3]
    assert duck.table() == rows(1, [1, 2, 3])
    assert "Attempt 1 of 2 failed. OSError: try again" in run.warnings["load"][0]


def test_debug_gives_one_plan_and_publishes_nothing(duck):
    duck.write("""
        @tw.pipeline(for_each=lambda: tw.grid(week=tw.weeks(3, until="2026-01-14")), args={"k": 2},
                     select=lambda week, k: week.day * k, writes=tw.replace(cases))
        def load(data):
            raise AssertionError
    """)
    plan = duck.project.debug("load", week="2026-01-05")
    assert (plan.arguments, plan.data) == ({"week": date(2026, 1, 5), "k": 2}, 10)
    with pytest.raises(tw.NotFoundError, match=r"None of the 3 plans.*week=2025-12-29"):
        duck.project.debug("load", week=4)
    assert duck.table() == []
