"""Translates date and time functions, series and `unnest` for PostgreSQL."""

import re
from collections.abc import Iterable
from typing import Any

from sqlglot import exp

from tablewright.declarations.types import INTEGER_DIGITS
from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.sql.postgres import instants
from tablewright.sql.postgres.casts import failing_cast, is_valid_date
from tablewright.sql.postgres.rules import (
    Rule,
    Writer,
    arguments_of,
    cast,
    display_name,
    form_refusal,
    literal_text,
    refusal,
    template,
)

_PARTS = {
    **{part: part for part in ("year", "quarter", "month", "week", "day", "hour", "minute")},
    **{part: part for part in ("second", "isoyear", "isodow", "dow", "doy", "epoch")},
} | {"dayofweek": "dow", "dayofyear": "doy", "dayofmonth": "day", "weekofyear": "week"}
_SECONDS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_FORMATS = {"Y": "YYYY", "m": "MM", "d": "DD", "H": "HH24", "M": "MI", "S": "SS"}
_FORMATS |= {"G": "IYYY", "V": "IW", "j": "DDD", "u": "ID", "y": "YY"}
_FORMATS |= {"b": "Mon", "B": "FMMonth", "a": "Dy", "A": "FMDay", "%": "%"}
# The fields of strptime(): the maximum digits of each, and its value if the format lacks it.
_FIELDS = {"Y": (4, 1900), "m": (2, 1), "d": (2, 1), "H": (2, 0), "M": (2, 0), "S": (2, 0)}


def _unit(node: exp.Expr, unit: exp.Expr | str, known: Any) -> str:
    name = (unit if isinstance(unit, str) else unit.name).lower().removesuffix("s")
    if isinstance(unit, exp.Column) or name not in known:
        raise refusal(f"{display_name(node)} with the unit {name!r}")
    return name


def _timestamp(writer: Writer, node: exp.Expr) -> str:
    kind = writer.types.of(node)
    if kind in ("interval", "time"):
        raise refusal(f"A date function of {kind}")
    return writer.typed(node, "timestamptz" if kind == "timestamptz" else "timestamp")


def _has_instant(writer: Writer, nodes: Iterable[exp.Expr]) -> bool:
    return any(writer.types.of(node) == "timestamptz" for node in nodes)


def _part(unit: str | None = None) -> Rule:
    def rule(writer: Writer, node: exp.Expr) -> str:
        arguments = arguments_of(node)
        part = _PARTS[_unit(node, unit or arguments[0], _PARTS)]
        kind = writer.types.of(arguments[-1])
        own = kind in ("interval", "time") and part in _SECONDS
        own = own or (kind == "interval" and part in ("year", "month", "epoch"))
        moment = writer.write(arguments[-1]) if own else _timestamp(writer, arguments[-1])
        value = f"extract({part} from {moment})"
        return cast(value if part == "epoch" else f"trunc({value})", writer.types.of(node))

    return rule


def _truncate(writer: Writer, node: exp.Expr) -> str:
    unit = _unit(node, node.args["unit"], {*_SECONDS, *_MONTHS, "week"})
    moment = _timestamp(writer, node.this)
    if unit not in ("second", "minute"):
        # DuckDB goes by the local time, so the hour that a clock change repeats is one hour.
        moment = cast(moment, "timestamp")
    return cast(f"date_trunc('{unit}', {moment})", writer.types.of(node))


def _date_diff(writer: Writer, node: exp.DateDiff) -> str:
    unit = _unit(node, node.args["unit"], {*_SECONDS, *_MONTHS, "week"})
    sides = (node.this, node.expression)
    if unit in ("day", "week"):
        days = " - ".join(f"{_timestamp(writer, side)}::date" for side in sides)
        return cast(f"({days}) / {7 if unit == 'week' else 1}", "bigint")
    zoned = _has_instant(writer, sides)

    def boundaries(side: exp.Expr) -> str:
        moment = writer.typed(side, "timestamptz") if zoned else _timestamp(writer, side)
        if zoned and unit == "hour":
            moment = f"date_trunc('hour', {moment}::timestamp)::timestamptz"
        if unit in _SECONDS:
            return f"floor(extract(epoch from {moment}) / {_SECONDS[unit]})"
        return f"floor({_month_number(moment)} / {_MONTHS[unit]})"

    return cast(f"{boundaries(node.this)} - {boundaries(node.expression)}", "bigint")


def _interval(writer: Writer, node: exp.Interval) -> str:
    if not node.unit:
        return writer.typed(node.this, "interval")
    unit = _unit(node, node.unit, {*_SECONDS, *_MONTHS, "week", "millisecond"})
    one = "3 months" if unit == "quarter" else f"1 {unit}"
    amount = writer.typed(node.this, "double")
    whole = amount if unit in ("second", "millisecond") else f"trunc({amount})"
    return f"({whole} * interval '{one}')"


def _bucket(writer: Writer, node: exp.DateBin) -> str:
    width = node.this
    if not isinstance(width, exp.Interval) or not width.unit or len(arguments_of(node)) != 2:
        raise refusal("This form of time_bucket()")
    _unit(node, width.unit, {*_SECONDS, "week"})
    # DuckDB counts an instant's buckets from midnight in UTC. A plain timestamp ignores the offset.
    moment = _timestamp(writer, node.expression)
    bucket = f"date_bin({writer.write(width)}, {moment}, '2000-01-03 00:00+00')"
    return cast(bucket, writer.types.of(node))


def _strftime(writer: Writer, node: exp.TimeToStr) -> str:
    pieces = []
    for code, text in re.findall(
        r"%(.?)|([^%]+)", literal_text(node, node.args["format"], "format")
    ):
        if not text and code not in _FORMATS:
            raise refusal(f"strftime() with %{code}")
        pieces.append('"' + re.sub(r'(["\\])', r"\\\1", text) + '"' if text else _FORMATS[code])
    form = POSTGRES.text('""'.join(pieces))
    return f"to_char({_timestamp(writer, node.this)}, {form})"


def _month_number(moment: str) -> str:
    return f"(extract(year from {moment}) * 12 + extract(month from {moment}) - 1)"


def _date_sub(writer: Writer, node: exp.Anonymous) -> str:
    """Translate `date_sub`: the number of whole units between two times."""
    seconds = _SECONDS | {"week": 7 * _SECONDS["day"]}
    unit = _unit(node, literal_text(node, node.expressions[0], "unit"), {*seconds, *_MONTHS})
    start, end = (_timestamp(writer, side) for side in node.expressions[1:])
    if unit not in ("second", "minute", "hour") and _has_instant(writer, node.expressions[1:]):
        start, end = (writer.typed(side, "timestamptz") for side in node.expressions[1:])
        if unit in _MONTHS:
            guess = f"({_month_number(end)} - {_month_number(start)})::integer"
            count = instants.whole_steps(start, end, guess, "month")
        else:
            count = instants.whole_steps(start, end, f"({end}::date - {start}::date)", "day")
        return cast(f"{count} / {(_MONTHS | {'day': 1, 'week': 7})[unit]}", "bigint")
    if unit in seconds:
        return cast(f"div(extract(epoch from {end} - {start}), {seconds[unit]})", "bigint")

    def months(early: str, late: str) -> str:
        count = f"({_month_number(late)} - {_month_number(early)})::integer"
        return f"({count} - ({early} + {count} * interval '1 month' > {late})::integer)"

    signed = f"case when {start} > {end} then -{months(end, start)} else {months(start, end)} end"
    return cast(f"({signed}) / {_MONTHS[unit]}", "bigint")


def _timestamp_template(form: str, count: int = 1) -> Rule:
    def rule(writer: Writer, node: exp.Expr) -> str:
        if len(node.expressions) != count:
            raise form_refusal(node)
        moments = (_timestamp(writer, argument) for argument in node.expressions)
        return cast(form.format(*moments), writer.types.of(node))

    return rule


def _milliseconds(writer: Writer, node: exp.Anonymous) -> str:
    if writer.types.of(node) == "timestamp":
        return template("timestamp 'epoch' + ({0} || ' ms')::interval", "bigint")(writer, node)
    return _timestamp_template("round(extract(epoch from {0}) * 1000)")(writer, node)


def _add(writer: Writer, node: exp.Anonymous) -> str:
    if [writer.types.of(a) for a in node.expressions] == ["timestamptz", "interval"]:
        return instants.add(*map(writer.write, node.expressions))
    kinds = ["integer" if writer.types.of(a) in INTEGER_DIGITS else "~" for a in node.expressions]
    return template("{0} + {1}", *kinds)(writer, node)


def _in_zone(writer: Writer, node: exp.Expr) -> str:
    if len(arguments := arguments_of(node)) != 2:
        raise form_refusal(node)
    moment, zone = arguments[::-1] if isinstance(node, exp.Anonymous) else arguments
    name = literal_text(node, zone, "zone")
    # PostgreSQL takes CET for a fixed offset, and +02 for one west of Greenwich.
    if not re.fullmatch(r"(?i)utc|[a-z]+(/[a-z_-]+)+", name):
        raise refusal(f"The time zone {name!r}, unlike a name such as 'Europe/Oslo',")
    kind = "timestamp" if writer.types.of(node) == "timestamptz" else "timestamptz"
    return f"({cast(_timestamp(writer, moment), kind)} at time zone {POSTGRES.text(name)})"


def _strptime(writer: Writer, node: exp.Anonymous) -> str:
    """Translate `strptime` and `try_strptime`. PostgreSQL's own parser accepts invalid dates."""
    text = f'({writer.typed(node.expressions[0], "text")} collate "C")'
    pattern, codes = "", []
    form = literal_text(node, node.expressions[1], "format").strip()
    for code, space, other in re.findall(r"%(.?)|( +)|([^%])", form):
        if space or other:
            pattern += r"[ \t-\r]+" if space else f"\\U{ord(other):08x}"
        elif code in _FIELDS and code not in codes:
            # A field takes as many digits as it can, without backtracking.
            most = _FIELDS[code][0]
            pattern += f"([0-9]{{{most}}}|[0-9]{{1,{most}}}(?![0-9]))"
            codes.append(code)
        else:
            raise refusal(f"{display_name(node)} with %{code}")
    found = f"regexp_match({text}, '^[ \\t-\\r]*{pattern}[ \\t-\\r]*$')"
    parts = [
        f"({found})[{codes.index(code) + 1}]::integer" if code in codes else str(default)
        for code, (_, default) in _FIELDS.items()
    ]
    valid = "{} and {} < 24 and {} < 60 and {} < 60".format(is_valid_date(*parts[:3]), *parts[3:])
    failing = "null" if node.name.lower() == "try_strptime" else failing_cast(text, "timestamp")
    return f"(case when {valid} then make_timestamp({', '.join(parts)}) else {failing} end)"


def _series(writer: Writer, node: exp.GenerateSeries) -> str:
    kind = writer.types.of(node).removesuffix("[]")
    if not isinstance(node.parent, exp.Table | exp.Explode):
        raise refusal(display_name(node))
    given = arguments_of(node)
    first, last, *by = given if len(given) > 1 else [exp.Literal.number(0), *given]
    start, end = writer.typed(first, kind), writer.typed(last, kind)
    step = writer.write(by[0]) if by else "1"
    if node.args.get("is_end_exclusive"):
        least = "1" if kind in INTEGER_DIGITS else "interval '1 microsecond'"
        end += f" - {least} * (case when {step} >= {least} then 1 else -1 end)"
    return f"generate_series({start}, {end}, {step})"


def _unnest(writer: Writer, node: exp.Explode) -> str:
    if len(arguments_of(node)) > 1 or not writer.types.of(node.this).endswith("]"):
        raise form_refusal(node)
    values = writer.write(node.this)
    return values if isinstance(node.this, exp.GenerateSeries) else f"unnest({values})"


TIME: dict[type[exp.Expr] | str, Rule] = {
    exp.Extract: _part(),
    "date_part": _part(),
    "datepart": _part(),
    "isoyear": _part("isoyear"),
    exp.Year: _part("year"),
    exp.Quarter: _part("quarter"),
    exp.Month: _part("month"),
    exp.Week: _part("week"),
    exp.WeekOfYear: _part("week"),
    exp.Day: _part("day"),
    exp.DayOfMonth: _part("day"),
    exp.DayOfWeek: _part("dow"),
    exp.DayOfWeekIso: _part("isodow"),
    exp.DayOfYear: _part("doy"),
    exp.Hour: _part("hour"),
    exp.Minute: _part("minute"),
    exp.Second: _part("second"),
    exp.TimeToUnix: _part("epoch"),
    exp.TimestampTrunc: _truncate,
    exp.DateTrunc: _truncate,
    exp.DateDiff: _date_diff,
    exp.DateBin: _bucket,
    exp.DateFromParts: template("make_date({0}, {1}, {2})", "integer", "integer", "integer"),
    exp.Interval: _interval,
    exp.TimeToStr: _strftime,
    exp.GenerateSeries: _series,
    exp.CurrentDate: template("current_date"),
    exp.CurrentTimestamp: template("current_timestamp"),
    "now": template("current_timestamp"),
    exp.Explode: _unnest,
    exp.AtTimeZone: _in_zone,
    "timezone": _in_zone,
    "weekday": _part("dow"),
    "yearweek": _timestamp_template("extract(isoyear from {0}) * 100 + extract(week from {0})"),
    "dayname": _timestamp_template("to_char({0}, 'FMDay')"),
    "monthname": _timestamp_template("to_char({0}, 'FMMonth')"),
    "last_day": _timestamp_template("date_trunc('month', {0}) + interval '1 month - 1 day'"),
    "age": _timestamp_template("age({0}, {1})", 2),
    "date_add": _add,
    "date_sub": _date_sub,
    "datesub": _date_sub,
    "strptime": _strptime,
    "try_strptime": _strptime,
    "to_timestamp": template("to_timestamp({0})", "double"),
    "epoch_ms": _milliseconds,
    **{
        f"to_{unit}s": template(f"{{0}} * interval '1 {unit}'", "bigint")
        for unit in ("year", "month", "week", "day", "hour", "minute")
    },
}
