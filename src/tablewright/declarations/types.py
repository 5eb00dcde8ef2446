"""Column types. Each has one canonical name, which DuckDB understands and the catalog stores."""

import re

from tablewright.errors import DefinitionError

INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "integer": 10, "bigint": 19, "hugeint": 38}
FLOATS = ("real", "double")
DATES = ("date", "timestamp", "timestamptz")
CAST_THE_SUM = "A sum of integers is a bigint. For a larger one, cast it: sum(x)::hugeint."
_TEMPORAL = ("date", "time", "timestamp", "timestamptz", "interval")
_OTHERS = ("boolean", "text", "blob", *_TEMPORAL, "uuid")
_ALIASES = {
    "boolean": "bool,logical",
    "tinyint": "int1",
    "smallint": "int2,short,utinyint",
    "integer": "int,int4,usmallint",
    "bigint": "int8,long,uinteger",
    "hugeint": "int128,ubigint",
    "real": "float4",
    # Standard SQL's FLOAT. DuckDB's has single precision, which would drop digits silently.
    "double": "float,float8,double precision",
    "text": "varchar,string,char,character,character varying,bpchar",
    "blob": "bytea,binary,varbinary",
    "time": "time without time zone",
    "timestamp": "datetime,timestamp without time zone",
    "timestamptz": "timestamp with time zone",
}
_CANONICAL = {name: name for name in (*INTEGER_DIGITS, *FLOATS, *_OTHERS)} | {
    alias: name for name, aliases in _ALIASES.items() for alias in aliases.split(",")
}
_DECIMAL = re.compile(r"(?:decimal|numeric) ?\( ?(\d{1,3}) ?(?:, ?(\d{1,3}) ?)?\)")
_LENGTH = re.compile(r" ?\( ?\d+ ?\)$")


def canonical_type(name: str) -> str:
    """Return the canonical name of a SQL type, such as `decimal(9,2)` or `text[]`."""
    normalised = " ".join(str(name).lower().split())
    if normalised.endswith("[]") and not normalised.endswith("[][]"):
        return canonical_type(normalised[:-2]) + "[]"
    if match := _DECIMAL.fullmatch(normalised):
        precision, scale = int(match[1]), int(match[2] or 0)
        if not (1 <= precision <= 38 and scale <= precision):
            raise DefinitionError(f"{name!r}: a decimal has 1 to 38 digits, its scale included.")
        return f"decimal({precision},{scale})"
    if normalised in ("decimal", "numeric"):
        raise DefinitionError(f"{name!r} needs its digits and scale, as in decimal(18,2).")
    if _CANONICAL.get(_LENGTH.sub("", normalised)) == "text":
        return "text"
    if normalised not in _CANONICAL:
        known = ", ".join((*INTEGER_DIGITS, *FLOATS, "decimal(p,s)", *_OTHERS))
        raise DefinitionError(
            f"{name!r} is not a column type. Use {known}, or a list of one, such as text[]."
        )
    return _CANONICAL[normalised]


def decimal_digits(type_name: str) -> tuple[int, int] | None:
    """Return the precision and scale of an integer or decimal type, or None for any other."""
    if type_name in INTEGER_DIGITS:
        return INTEGER_DIGITS[type_name], 0
    match = _DECIMAL.fullmatch(type_name)
    return (int(match[1]), int(match[2] or 0)) if match else None


def is_number(type_name: str) -> bool:
    return type_name in FLOATS or decimal_digits(type_name) is not None


def widens(narrow: str, wide: str) -> bool:
    """Return whether `wide` holds every value of `narrow` exactly."""
    if narrow == wide or (narrow, wide) in (("real", "double"), ("date", "timestamp")):
        return True
    if narrow.endswith("[]") and wide.endswith("[]"):
        return widens(narrow[:-2], wide[:-2])
    source, target = decimal_digits(narrow), decimal_digits(wide)
    if source is None:
        return False
    if target is None:
        return source[1] == 0 and source[0] <= {"real": 7, "double": 15}.get(wide, 0)
    if wide in INTEGER_DIGITS and narrow not in INTEGER_DIGITS:
        return source[1] == 0 and (source[0] < target[0] or wide == "hugeint")
    return source[1] <= target[1] and source[0] - source[1] <= target[0] - target[1]
