"""Translates casts for PostgreSQL."""

from sqlglot import exp

from tablewright.declarations.types import FLOATS, INTEGER_DIGITS, decimal_digits, is_number
from tablewright.sql.postgres.rules import Writer, cast, refusal
from tablewright.sql.types import INTEGER_BITS, NULL

_SPACE = r"[ \t-\r]*"
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_DECIMAL = rf"[+-]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})"
_DAY = r"([0-9]{2,4})([-/ ])([0-9]{1,2})\2([0-9]{1,2})"
_CLOCK = r"[ T]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?Z?)?"


def convert(sql: str, source: str, target: str) -> str:
    """Return SQL that converts a value from `source` to `target` by DuckDB's rules."""
    if target == NULL or (source == target and target != "text"):
        return sql
    digits = decimal_digits(target)
    if source in FLOATS and digits and target not in INTEGER_DIGITS:
        scaled = round_half_away(f"({cast(sql, 'double')} * 1e{digits[1]}::float8)")
        return cast(f"{scaled}::text::numeric * 1e-{digits[1]}", target)
    if source in FLOATS and target == "hugeint":
        return cast(f"round({cast(sql, 'double')})::text", target)
    if target == "text" and source == "double":
        return _double_as_text(cast(sql, source))
    if target == "text" and (source in ("real", "interval", "blob") or source.endswith("]")):
        raise refusal(f"Turning {source} into text")
    if target == "boolean" and is_number(source):
        return f"({sql} <> 0)"
    if source == "boolean" and (digits or target in FLOATS):
        sql = cast(sql, "integer")
    elif target == "text" and decimal_digits(source):
        sql = cast(sql, source)
    elif source == "text" and target in INTEGER_DIGITS:
        sql = f"cast({sql} as numeric)"
    return cast(sql, target)


def round_half_away(x: str) -> str:
    # PostgreSQL rounds a double's halves to even.
    is_half = f"abs({x} - trunc({x})) = 0.5"
    return f"(case when {is_half} then trunc({x}) + sign({x}) else round({x}) end)"


def try_cast(writer: Writer, node: exp.TryCast) -> str:
    """Translate `try_cast`. A rare format that DuckDB might accept is an error, not NULL."""
    source, target = writer.types.of(node.this), writer.types.of(node)
    if source in (target, NULL) or target == "text":
        return writer.typed(node.this, target)
    text, digits = f'({writer.typed(node.this, source)} collate "C")', decimal_digits(target)
    if source != "text" or not (digits or target in ("double", "date")):
        raise refusal(f"try_cast() of {source} to {target}")

    def like(pattern: str) -> str:
        return f"{text} ~* '^{_SPACE}({pattern}){_SPACE}$'"

    number = f"replace({text}, '_', '')"
    if target == "date":
        day = f"regexp_match({text}, '{_DAY}')"
        year, month, date = (f"({day})[{group}]::integer" for group in (1, 3, 4))
        usual = f"{text} ~ '^{_SPACE}{_DAY}({_CLOCK}|{_SPACE})$' and {year} > 0"
        valid = is_valid_date(year, month, date)
        value = f"case when {valid} then make_date({year}, {month}, {date}) end"
        days = "|".join(f"({mark}[0-9]{{1,2}}){{2}}" for mark in ("-", "/", " ", r"\\"))
        rare = rf"-?[0-9]{{2,}}({days})([ \t-\rT]+[0-9(].*)?|-?(inf|infinity|epoch)"
    elif digits:
        exact = f"round({number}::numeric, {digits[1]})"
        fits = f"abs({exact}) < 1e{digits[0] - digits[1]}"
        if target in INTEGER_DIGITS:
            limit = 2 ** (INTEGER_BITS[target] - 1)
            fits = f"{exact} between {-limit} and {limit - 1}"
        usual, value = like(_DECIMAL), f"case when {fits} then {exact} end"
        rare = f"{_DECIMAL}e[+-]?[0-9_.]*|0x[0-9a-f_]+|0b[01_]+"
    else:
        usual = like(f"{_DECIMAL}(e[+-]?[0-9]+)?|[+-]?(nan|inf|infinity)")
        value, rare = f"{number}::float8", rf"{_DECIMAL}e[+-]?{_DIGITS}|[+-]?nan\(.*"
    failing = failing_cast(text, target)
    return cast(f"case when {usual} then {value} when {like(rare)} then {failing} end", target)


def is_valid_date(year: str, month: str, day: str) -> str:
    last = f"extract(day from make_date({year}, {month}, 1) + interval '1 month - 1 day')"
    return f"case when {year} > 0 and {month} between 1 and 12 then {day} between 1 and {last} end"


def failing_cast(text: str, target: str) -> str:
    """Return an expression that fails as a bad cast does, unless the text is NULL."""
    return cast(f"('?' || left({text}, 0))", target)


def _double_as_text(x: str) -> str:
    plain = f"regexp_replace({x}::text::numeric::text, '^-?[0-9]+$', '\\&.0')"
    # PostgreSQL does not print a short form that lies halfway between two doubles, such as 1e23.
    short = [f"ltrim(to_char({x}, '9.{'9' * places}EEEE'))" for places in (14, 15)]
    large = " ".join(
        f"when {s}::float8 = {x} then regexp_replace({s}, '\\.?0*e', 'e')" for s in short
    )
    return (
        f"(case when {x} = 0 then {x}::text || '.0' "
        f"when abs({x}) >= 1e-4::float8 and abs({x}) < 1e16::float8 then {plain} "
        f"when abs({x}) < 1 or abs({x}) > 1e300::float8 "
        f"then replace(lower({x}::text), 'infinity', 'inf') {large} else {x}::text end)"
    )
