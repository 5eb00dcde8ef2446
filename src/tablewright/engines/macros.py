"""The functions that Tablewright adds to DuckDB's SQL: epidemiological weeks and seasons.

A DuckDB connection gets them as macros when it first needs them. For another engine, their bodies
are translated.
"""

from typing import NamedTuple

# `season` fails by casting this text, since `error()` would make it count as volatile.
BAD_FIRST_WEEK = "season() takes a first_week from 1 to 53"


class Macro(NamedTuple):
    """`body` is DuckDB's SQL, and `parameters` has the type that each argument is cast to."""

    parameters: dict[str, str]
    body: str


_DAY = {"day": "date"}
# An MMWR week runs from Sunday to Saturday, and belongs to the year of its Wednesday.
MACROS = {
    "mmwr_week_end": Macro(_DAY, "day::date + (6 - dayofweek(day::date))::integer"),
    "mmwr_year": Macro(_DAY, "year(mmwr_week_end(day) - 3)"),
    "mmwr_week": Macro(_DAY, "(dayofyear(mmwr_week_end(day) - 3) + 6) // 7"),
    "season": Macro(
        _DAY | {"first_week": "integer"},
        f"""case
            when first_week::integer not between 1 and 53
                then ('{BAD_FIRST_WEEK}, not ' || first_week)::integer::text
            when first_week::integer = 1 then mmwr_year(day)::text
            when mmwr_week(day) >= first_week::integer
                then mmwr_year(day) || '/' || right((mmwr_year(day) + 1)::text, 2)
            when mmwr_week(day) < first_week::integer
                then (mmwr_year(day) - 1) || '/' || right(mmwr_year(day)::text, 2)
        end""",
    ),
}
CREATE_MACROS = ";".join(
    f"create or replace temp macro {name}({', '.join(parameters)}) as {body}"
    for name, (parameters, body) in MACROS.items()
)


def may_need_macros(sql: str) -> bool:
    """Whether a statement may call one of the macros, or list them."""
    return any(map(sql.lower().__contains__, (*MACROS, "duckdb_functions")))
