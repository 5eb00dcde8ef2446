"""A pipeline's rows become the vintage of their plan's `as_of`, or else of its slot."""

import datetime as dt

import pytest

import tablewright as tw
from tablewright.cli import main
from tests.api.helpers import rows_of

FLU = """
    flu = tw.Table("flu", columns={"county": "text", "n": "integer"}, key="county", vintages=True)
"""
DAYS = ["2025-03-08", "2025-03-01", "2025-03-15"]


def vintages(lab):
    """Each date's rows."""
    with tw.open(lab.url) as store:
        archive = rows_of(store.sql("select county, n, known_from, known_until from flu_vintages"))
        dates = store.table("flu_vintage_dates").read()["as_of"].to_pylist()
    return {
        str(day): {c: n for c, n, start, end in archive if start <= day < (end or dt.date.max)}
        for day in dates
    }


@pytest.mark.parametrize("timing", ["", 'commit="plan"', "resume=True"])
def test_plans_write_the_vintages_of_their_as_of(lab, timing):
    lab.write(f"""{FLU}
    @tw.pipeline(for_each=tw.grid(as_of={DAYS}, county=COUNTIES), skip_unchanged=True,
                 select=lambda as_of, script: script.get(as_of, int(as_of[-2:])),
                 writes=[tw.replace(flu, scope="county", {timing}), tw.insert("log")])
    def load(county, data):
        return {{"flu": [{{"n": data}}], "log": [{{"n": data}}]}}
    """)
    lab.succeed()
    expected = {day: dict.fromkeys(["east", "west"], int(day[-2:])) for day in DAYS}
    assert vintages(lab) == expected
    assert lab.table("flu") == [("east", 15), ("west", 15)]
    with tw.open(lab.url) as store:
        assert len(store.log()) == (6 if "plan" in timing else 1)

    run = lab.succeed(**{DAYS[0]: 80})
    assert run["load"].reason == "skipped 4 of 6 plans as unchanged"
    assert vintages(lab) == expected | {DAYS[0]: {"east": 80, "west": 80}}
    with tw.open(lab.url) as store:
        store.table("flu").replace([{"county": "east", "n": 0}], as_of=DAYS[1])
    lab.succeed()
    assert vintages(lab) == expected


@pytest.mark.parametrize(
    ("keywords", "statement"),
    [
        ("writes=tw.replace(flu)", "return data"),
        ("writes=tw.replace('flu'), skip_unchanged=True", "return data"),
        ("outputs=[flu]", "ctx.store.table(flu).replace(data)"),
    ],
)
def test_a_slot_s_date_is_its_vintage_also_in_a_backfill(duck, keywords, statement):
    duck.write(f"""{FLU}
    @tw.pipeline(every="1 day", start="01:00", tz="Pacific/Auckland", {keywords},
                 select=lambda script: [{{"county": "east", "n": script["n"]}}])
    def load(data, ctx):
        {statement}
    """)
    with tw.open(duck.url) as store:
        store.table(duck.project.tables["flu"])
    duck.now = dt.datetime(2026, 1, 4, 12, 1, tzinfo=dt.UTC)
    duck.succeed(7), duck.succeed(7)
    options = {"now": duck.now, "quiet": True, "resources": {"script": {"n": 1}}}
    run = duck.project.backfill("load", "2026-01-02", "2026-01-02", **options)
    assert run.ok and not run.notices
    known = {day: rows["east"] for day, rows in vintages(duck).items()}
    assert known == {"2026-01-02": 1, "2026-01-06": 7, "2026-01-07": 7}
    assert duck.table("flu") == [("east", 7)]


def test_spellings_of_one_date_are_one_vintage_and_an_empty_one_is_an_outage(duck):
    duck.write(f"""{FLU}
    import datetime as dt
    PLANS = [{{"as_of": "2025-03-01", "rows": ["east"]}},
             {{"as_of": dt.date(2025, 3, 1), "rows": ["west"]}}]

    @tw.pipeline(for_each=lambda script: PLANS + script["more"], writes=tw.replace(flu))
    def load(rows):
        return [{{"county": county, "n": 1}} for county in rows]
    """)
    duck.succeed(more=[])
    assert "'flu' as of 2025-03-08" in duck.fail(more=[{"as_of": "2025-03-08", "rows": []}])
    assert "as_of" in duck.fail(more=[{"as_of": "last week", "rows": []}])
    assert vintages(duck) == {"2025-03-01": {"east": 1, "west": 1}}


def test_a_vintage_in_the_future_is_noticed_since_it_hides_the_writes(lab):
    lab.write(f"""{FLU}
    total = tw.derived("total", "select sum(n) as n from flu")

    @tw.pipeline(writes=tw.replace(flu))
    def load():
        return [{{"county": "east", "n": 2}}]
    """)

    def ahead():
        found = lab.project.standing(now=lab.now).problems
        return [f for f in found if (f.name, f.condition) == ("flu", "ahead")]

    with tw.open(lab.url) as store:
        flu = store.table(lab.project.tables["flu"])
        flu.replace([{"county": "east", "n": 1}], as_of="2204-01-27")
    lab.succeed()
    [finding] = ahead()
    assert finding.commands == ("tablewright drop-vintage flu 2204-01-27",)
    assert [part.name for part in finding.affected] == ["total"]
    assert main([*finding.commands[0].split()[1:], "--store", str(lab.url)]) == 0
    assert lab.table("flu") == [("east", 2)] and not ahead()


def test_a_restore_in_a_pipeline_is_the_vintage_of_its_slot(duck):
    duck.write(f"""{FLU}
    @tw.pipeline(outputs=[flu])
    def load(ctx):
        ctx.store.table(flu).restore(version=1)
    """)
    with tw.open(duck.url) as store:
        for n, day in enumerate(sorted(DAYS[:2])):
            store.table(duck.project.tables["flu"]).replace([{"county": "east", "n": n}], as_of=day)
    duck.succeed()
    assert vintages(duck)[str(duck.now.date())] == {"east": 0}
