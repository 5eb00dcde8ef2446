"""How PostgreSQL's SQL differs from DuckDB's."""

import hashlib
from collections.abc import Sequence

from tablewright.engines.dialect import Dialect
from tablewright.errors import DataError


class PostgresDialect(Dialect):
    name = "postgres"
    row_id = "ctid"
    default_schema = "public"
    needs_translation = True
    infers_reference_types = False
    decorrelates_subqueries = False
    has_semi_joins = False

    def identifier(self, name: str) -> str:
        # A view may have a column called xmin, but a temporary table may not.
        return f"{name}~" if name in _SYSTEM_COLUMNS else self.public_name(name)

    def public_name(self, name: str) -> str:
        # PostgreSQL cuts names at 63 bytes, which would make long ones collide.
        encoded = name.encode()
        if len(encoded) <= 63:
            return name
        return f"{encoded[:54].decode(errors='ignore')}~{hashlib.sha256(encoded).hexdigest()[:8]}"

    def type(self, type_name: str) -> str:
        if type_name.endswith("[]"):
            return self.type(type_name[:-2]) + "[]"
        return _POSTGRES_TYPES.get(type_name, type_name)

    def same(self, left: str, right: str, type_name: str = "") -> str:
        # Arrays compare NULL elements as equal, and unlike IS NOT DISTINCT FROM they hash.
        if type_name.endswith("[]"):
            return f"array[{left}] = array[{right}] and ({left} is null) = ({right} is null)"
        if type_name:
            left, right = self.cast(left, type_name), self.cast(right, type_name)
        return f"array[{left}] = array[{right}]"

    def among_rows(self, alias: str, row_ids: str) -> str:
        return f"{alias}.ctid = any(array({row_ids}))"

    def key_faults(self, key: Sequence[str], rows: str) -> str:
        # Grouping hashes, where count(distinct) would sort.
        missing = " or ".join(f"{column} is null" for column in key)
        return (
            f"select count(*) from (select 1 from ({rows}) t group by {', '.join(key)} "
            f"having count(*) > 1 or bool_or({missing})) q"
        )

    def series(self, count: str) -> str:
        return f"generate_series(1, cast({count} as bigint))"

    def in_byte_order(self, text: str) -> str:
        return f'{text} collate "C"'

    def accurate_sum(self, value: str) -> str:
        return f"cast(sum(({value})::text::numeric) as double precision)"

    def sha256(self, text: str) -> str:
        return f"encode(sha256(convert_to({text}, 'UTF8')), 'hex')"

    def text(self, value: str) -> str:
        if "\0" in value:
            raise DataError("PostgreSQL cannot hold text with a NUL character.")
        # Safe because every connection sets standard_conforming_strings.
        return super().text(value)

    def blob(self, value: bytes) -> str:
        return f"decode('{value.hex()}', 'hex')"


_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_POSTGRES_TYPES = {
    "tinyint": "smallint",
    "hugeint": "numeric(38,0)",
    "double": "double precision",
    "blob": "bytea",
}

POSTGRES = PostgresDialect()
