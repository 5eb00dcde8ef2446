"""Two successive snapshots of a feed: 1% of the rows change, 0.1% go and 0.1% are new."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from benchmarks.harness import WORK


@dataclass(frozen=True)
class Shape:
    """Each column's type, and its SQL in terms of the row number `i`. The last is `value`."""

    name: str
    keys: dict[str, tuple[str, str]]
    others: dict[str, tuple[str, str]]

    @property
    def key(self) -> list[str]:
        return list(self.keys)

    @property
    def columns(self) -> dict[str, str]:
        return {n: kind for n, (kind, _) in (self.keys | self.others).items()} | {"value": "double"}


_DIGITS = {"location": (1, 250), "age": (250, 20), "sex": (5_000, 2), "year": (10_000, 25)}
SIX_KEYS = Shape(
    "six-keys",
    {name: ("integer", f"i // {step} % {size}") for name, (step, size) in _DIGITS.items()}
    | {"measure": ("integer", "i // 250000 % 4"), "cause": ("integer", "i // 1000000")},
    {},
)
TEXT_KEYS = Shape(
    "text-keys",
    {"patient": ("text", "md5((i // 4)::text)"), "visit": ("text", "'visit-' || i % 4")},
    {"day": ("date", "date '2020-01-01' + (i % 2000)::integer"), "ward": ("text", "'W' || i % 97")},
)
WIDE = Shape(
    "wide",
    {"id": ("integer", "i")},
    {
        f"v{n}": [
            ("integer", f"hash(i, {n}) % 100"),
            ("double", f"hash(i, {n}) % 10000 / 10"),
            ("text", f"'c' || hash(i, {n}) % 9"),
        ][n % 3]
        for n in range(748)
    },
)
NARROW = Shape("narrow", {"id": ("integer", "i")}, {"ward": ("text", "'W' || i % 97")})


def snapshots(shape: Shape, rows: int, suffix: str = "parquet") -> tuple[Path, Path]:
    folder = WORK / "snapshots"
    folder.mkdir(parents=True, exist_ok=True)
    first, second = (folder / f"{shape.name}-{rows}-{n}.{suffix}" for n in (1, 2))
    fixed = ", ".join(
        f"({sql})::{kind} as {name}" for name, (kind, sql) in (shape.keys | shape.others).items()
    )
    value, lot = "hash(i, 'value') % 1000000 / 8", "hash(i, 'lot') % 1000"
    queries = {
        first: f"select {fixed}, {value} as value from range({rows}) r(i)",
        second: f"select {fixed}, {value} + ({lot} < 10)::integer as value "
        f"from range({rows + rows // 1000}) r(i) where {lot} <> 999 or i >= {rows}",
    }
    for path, query in queries.items():
        if not path.exists():
            draft = path.with_stem("draft")
            duckdb.execute(f"copy ({query}) to '{draft}'")
            draft.rename(path)
    return first, second


def outcome(shape: Shape, first: Path, second: Path) -> tuple[int, float, int]:
    """What every loader must end with: the current rows, their sum, and the past rows."""
    key = ", ".join(shape.key)
    return duckdb.sql(
        f"select count(*), sum(value), (select count(*) from (select {key}, value from '{first}' "
        f"except select {key}, value from '{second}')) from '{second}'"
    ).fetchall()[0]
