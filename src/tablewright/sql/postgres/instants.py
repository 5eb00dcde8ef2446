"""Adds to and subtracts `timestamptz` values for PostgreSQL, across changes of the clocks.

DuckDB counts days on the local calendar, where one may have 23 or 25 hours.
"""


def add(moment: str, span: str) -> str:
    """Return SQL for an instant plus an interval."""
    # Where days lead into a repeated hour, DuckDB keeps the offset. PostgreSQL may change it.
    elapsed = f"({moment} + make_interval(secs => extract(epoch from {span})))"
    same_time = f"{elapsed}::timestamp = {moment}::timestamp + {span}"
    no_months = f"date_trunc('month', {span}) = interval '0'"
    return f"(case when {no_months} and {same_time} then {elapsed} else {moment} + {span} end)"


def whole_steps(start: str, end: str, guess: str, unit: str) -> str:
    """Return SQL for the whole days or months from `start` to `end`. `guess` may be one too far."""
    reached = add(start, f"({guess} * interval '1 {unit}')")
    past = f"case when {start} > {end} then -({reached} < {end})::int else ({reached} > {end})::int"
    return f"({guess} - {past} end)"


def difference(end: str, start: str) -> str:
    """Return SQL for `end - start`: whole calendar days, and the time that elapsed after them."""

    def forward(early: str, late: str) -> str:
        dates = f"({late}::date - {early}::date)"

        def after(days: str) -> str:
            reached = add(early, f"make_interval(days => {days})")
            return f"extract(epoch from {late} - {reached})"

        def split(days: str) -> str:
            return f"make_interval(days => {days}, secs => {after(days)})"

        fewer = f"{dates} - 1"
        return f"(case when {after(dates)} < 0 then {split(fewer)} else {split(dates)} end)"

    # In UTC the server's own subtraction is the same, and much quicker.
    return (
        f"(case when current_setting('TimeZone') = 'UTC' then {end} - {start} "
        f"when {start} > {end} then -{forward(end, start)} else {forward(start, end)} end)"
    )
