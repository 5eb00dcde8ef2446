"""Weekly flu admissions, from a feed that revises its past.

Each file in feed/ is a vintage: the whole series as it was known on the date in its name. Edit a
number in one, run `tablewright run`, and watch the change reach every table below.
"""

import tablewright as tw

admissions = tw.Table(
    "admissions",
    columns={"date": "date", "location": "text", "location_name": "text", "value": "integer"},
    key=["date", "location"],
    source=tw.folder("feed/flu_{as_of}.csv"),  # a tick loads the files that are new or changed
    vintages=True,
    extra="ignore",  # the files have other columns too
    corrections=True,
    description="Admissions by week and location, as the source reports them.",
)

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

triangle = tw.derived(
    "triangle",
    """
    select a.date, d.as_of, sum(a.value) as total
    from admissions_vintages a join admissions_vintage_dates d
      on d.as_of >= a.known_from and (a.known_until is null or d.as_of < a.known_until)
    where a.location <> 'US' group by all
    """,
    description="Each week's total, as each vintage reported it.",
)


@tw.pipeline(inputs=[weekly, peaks], writes=tw.files("out"))
def export(weekly: tw.TableReader, peaks: tw.TableReader, ctx: tw.Context) -> None:
    """Runs when either table has changed. Both files appear together, or neither."""
    weekly.export(ctx.folder / "weekly.csv")
    peaks.export(ctx.folder / "peaks.csv")
