"""How engines differ in the SQL that they accept: spellings and capability flags."""

import datetime as dt
import decimal
import re
import uuid
from collections.abc import Sequence

from tablewright.declarations.types import canonical_type
from tablewright.errors import DataError

_INEQUALITY = re.compile(r" (<=?|>=?|BETWEEN) ")


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def described_type(spelled: str) -> str:
    """The canonical form of a type as DuckDB describes it, in which FLOAT has four bytes."""
    return canonical_type(spelled.replace("FLOAT", "real"))


class Dialect:
    """DuckDB's SQL, which is the reference. Another engine's dialect overrides what differs."""

    name = "duckdb"
    row_id = "rowid"
    default_schema = "main"
    # Whether users' SQL must be translated. Proofs then assume nothing of the engine's locale.
    needs_translation = False
    # Whether every expression gets the type that DuckDB gives it, without a cast.
    infers_reference_types = True
    # Whether a correlated subquery is run as a join, and not once for each row.
    decorrelates_subqueries = True
    # Whether it has the syntax SEMI JOIN and ANTI JOIN.
    has_semi_joins = True

    def public_name(self, name: str) -> str:
        """Return the unquoted name under which SQL clients see a user's schema, table or column."""
        return name

    def identifier(self, name: str) -> str:
        """Return the unquoted name of a user's column inside Tablewright's queries."""
        return name

    def quote(self, name: str) -> str:
        return quote(self.identifier(name))

    def type(self, type_name: str) -> str:
        return type_name

    def cast(self, expression: str, type_name: str) -> str:
        return f"cast({expression} as {self.type(type_name)})"

    def same(self, left: str, right: str, type_name: str = "") -> str:
        """Return an equality in which NULL equals NULL, and that the engine can hash-join."""
        return f"{left} is not distinct from {right}"

    def among_rows(self, alias: str, row_ids: str) -> str:
        """Return a predicate for the rows of `alias` whose row ids the query `row_ids` lists."""
        return f"{alias}.rowid in ({row_ids})"

    def semi_join(self, rows: str, others: str, condition: str, *, found: bool) -> str:
        """Select the `rows` (alias i) that have, or lack, a match in `others` (alias k)."""
        # In DuckDB 2.0.1 a SEMI JOIN on two inequalities and a third condition loses NULLs.
        if not self.has_semi_joins or _INEQUALITY.search(condition):
            test = f"{'' if found else 'not '}exists (select 1 from ({others}) k where {condition})"
            return f"select i.* from ({rows}) i where {test}"
        kind = "semi" if found else "anti"
        return f"select i.* from ({rows}) i {kind} join ({others}) k on {condition}"

    def key_faults(self, key: Sequence[str], rows: str) -> str:
        """Return a query for a number that is above 0 if keys repeat or hold a NULL.

        Now and then it may be so for other rows too.
        """
        one = key[0] if len(key) == 1 else f"hash({', '.join(key)})"
        nulls = "".join(f" + count(*) - count({column})" for column in key)
        return f"select count(*) - count(distinct {one}){nulls} from ({rows}) t"

    def series(self, count: str) -> str:
        """Return a select-list item that makes `count` rows out of one."""
        return f"unnest(range(cast({count} as bigint)))"

    def in_byte_order(self, text: str) -> str:
        """Return a text expression that sorts by its bytes."""
        return text

    def accurate_sum(self, value: str) -> str:
        """Return a sum of doubles whose rounding error does not grow with the number of rows."""
        return f"fsum({value})"

    def sha256(self, text: str) -> str:
        """Return the SHA-256 of a text expression's UTF-8 bytes, in hexadecimal."""
        return f"sha256({text})"

    def repeat(self, times: str) -> str:
        """Return a join that repeats each row of the relation before it `times` times."""
        return (
            f"cross join lateral generate_series(1, cast({times} as bigint)) _tw_copies(_tw_copy)"
        )

    def text(self, value: str) -> str:
        return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"

    def blob(self, value: bytes) -> str:
        return f"unhex('{value.hex()}')"

    def literal(self, value: object) -> str:
        match value:
            case None:
                return "null"
            case bool():
                return "true" if value else "false"
            case int():
                return f"({value:d})" if value < 0 else f"{value:d}"
            case float():
                return self.cast(f"'{float(value)!r}'", "double")
            case decimal.Decimal() if value.is_finite():
                return f"({value:f})"
            case str():
                return f"({self.text(value)})" if "\0" in value else self.text(value)
            case bytes():
                return self.blob(value)
            case dt.datetime():
                kind = "timestamp" if value.tzinfo is None else "timestamptz"
                return self.cast(f"'{value.isoformat(' ')}'", kind)
            case dt.date():
                return self.cast(f"'{value.isoformat()}'", "date")
            case dt.time():
                return self.cast(f"'{value.isoformat()}'", "time")
            case dt.timedelta():
                spelled = f"{value.days} days {value.seconds}.{value.microseconds:06d} seconds"
                return self.cast(f"'{spelled}'", "interval")
            case uuid.UUID():
                return self.cast(f"'{value}'", "uuid")
            case list() | tuple():
                return f"array[{', '.join(map(self.literal, value))}]"
        raise DataError(f"A value of the type {type(value).__name__} cannot be used in SQL.")


DUCKDB = Dialect()
