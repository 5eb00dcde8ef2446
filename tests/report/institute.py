"""A small institute's project, with one of everything that can go wrong on its last day."""

from datetime import UTC, datetime, timedelta
from textwrap import dedent

import tablewright as tw

NOW = datetime(2026, 3, 2, 7, tzinfo=UTC)
SECRET = "Zq7Patient"
SECRET_NUMBER = 918273645
SOURCE = """
from datetime import date, timedelta
import tablewright as tw

SECRET = "Zq7" + "Patient"
cases = tw.Table(
    "cases",
    columns={"week": "date", "county": "text", "n": "integer"},
    key=["week", "county"],
    checks=[tw.no_drop("20%")],
    corrections=True,
    description="Confirmed cases by week and county.",
)
samples = tw.Table("samples", columns={"lab": "text", "n": "integer"}, key=["lab"])
counties = tw.Table("counties", columns={"county": "text", "people": "integer"}, key=["county"])
COUNTIES = [f"{SECRET}{n}" for n in range(12)]

@tw.pipeline(every="1 day", start="05:00", writes=tw.replace(counties))
def load_counties():
    return [{"county": county, "people": 918273645} for county in COUNTIES]

@tw.pipeline(every="1 day", start="06:00", writes=tw.replace(cases, scope="week"),
             for_each=[{"week": date(2026, 1, 5) + timedelta(weeks=n)} for n in range(8)])
def load_cases(week, ctx, last_day):
    ctx.log.info("Read %s", SECRET)
    ctx.metric(SECRET, 918273645)
    rows = [{"week": week, "county": c, "n": 5 + (ctx.today.day % (n + 1)) * (ctx.index > 4)}
            for n, c in enumerate(COUNTIES)]
    if last_day and ctx.last:
        rows[0]["n"] = rows[1]["n"] = -918273645
    return rows

@tw.pipeline(every="1 day", start="06:00", writes=tw.replace(samples, scope="lab"),
             for_each=[{"lab": f"{SECRET}{n}"} for n in range(10)])
def load_samples(lab, ctx, last_day):
    if last_day and ctx.index == 6:
        raise ConnectionError(f"no answer about {lab}")
    if ctx.index == 2:
        raise tw.Skip(f"{lab} is closed")
    return [] if ctx.index == 4 else [{"lab": lab, "n": ctx.today.day}]

rates = tw.derived(
    "rates",
    "select week, county, n, people from cases join counties using (county)",
    requires={"cases": ["n >= 0"]}, on_violation="quarantine",
    ensures=["n >= 0", tw.unique("week", "county")],
)
national = tw.derived(
    "national", "select week, sum(n) as n from rates group by week",
    ensures=["n >= 0", "n < 100000"],
)

@tw.pipeline(inputs=[national], writes=tw.files("out/dashboard"))
def dashboard(national, ctx):
    national.export(ctx.folder / "national.csv")

@tw.pipeline(inputs=[national, samples], writes=tw.files("out/bulletin"))
def bulletin(national, samples, ctx):
    samples.export(ctx.folder / "samples.csv")
"""


def create(folder, source, url=None, tick="1 day"):
    (folder / "pipelines").mkdir(parents=True, exist_ok=True)
    (folder / "tablewright.toml").write_text(f'tick = "{tick}"\n')
    (folder / "pipelines" / "all.py").write_text(dedent(source), encoding="utf-8")
    return tw.load(folder, store=url)


def play(folder, url=None, days=2, now=NOW):
    """The project after `days` daily ticks, the last of them at `now`."""
    project = create(folder, SOURCE, url)
    for ago in reversed(range(days)):
        project.run(now=now - timedelta(days=ago), resources={"last_day": not ago}, quiet=True)
    with project.open_store() as store:
        store.release("2026-W09")
        with store.transaction(message=f"Asked for by {SECRET}"):
            store.corrections("cases").propose(
                {"week": "2026-01-05", "county": f"{SECRET}3"},
                "n",
                prior=5,
                value=SECRET_NUMBER,
                evidence_type="chart_review",
                evidence_ref=SECRET,
            )
    return project
