"""Weekly flu admissions, from a feed that revises its past.

Each file in feed/ is the whole series as it was known on the date in its name. Edit a number in
the latest one, run `tablewright invoke load`, and watch the change reach every table below.
"""

from pathlib import Path

import tablewright as tw

FEED = Path(__file__).parents[1] / "feed"

admissions = tw.Table(
    "admissions",
    columns={
        "date": "date",
        "location": "text",
        "location_name": "text",
        "value": "integer",
        "weekly_rate": "double",
    },
    key=["date", "location"],
    extra="ignore",  # some files have a column of row numbers
    tolerance=1e-6,  # a rate that is only printed differently is no revision
    corrections=True,
    description="Admissions by week and location, as the source reports them.",
)


@tw.pipeline(every="1 week", start="Mon 06:00", writes=tw.replace(admissions))
def load(ctx: tw.Context) -> Path:
    """The table becomes the latest file. Only the rows that differ are stored."""
    files = {path.stem[-10:]: path for path in FEED.glob("*.csv")}
    return files[max(day for day in files if day <= ctx.today.isoformat())]


# Derived tables are plain SQL, kept current from the changes alone.
counts = tw.derived(
    "counts",
    "select date, location, location_name, value from admissions where location <> 'US'",
    requires={"admissions": ["value >= 0"]},  # a missing count breaks this too
    on_violation="quarantine",
    ensures=["value >= 0", tw.unique("date", "location")],
    description="Usable counts, without the national total.",
)

weekly = tw.derived(
    "weekly",
    "select date, sum(value) as total, count(*) as locations from counts group by date",
    ensures=["total >= 0", tw.unique("date")],
    description="Admissions in all locations, by week.",
)

peaks = tw.derived(
    "peaks",
    """
    select location_name, date, value from counts
    qualify row_number() over (partition by location order by value desc, date) = 1
    """,
    description="The worst week of each location.",
)


@tw.pipeline(inputs=[weekly, peaks], writes=tw.files("out"))
def export(weekly: tw.TableReader, peaks: tw.TableReader, ctx: tw.Context) -> None:
    """Runs when either table has changed. Both files appear together, or neither."""
    weekly.export(ctx.folder / "weekly.csv")
    peaks.export(ctx.folder / "peaks.csv")
