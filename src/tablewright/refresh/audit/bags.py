"""Compares two results as bags of rows, in which NULL equals NULL and NaN equals NaN."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tablewright.declarations.types import FLOATS
from tablewright.engines.base import Session
from tablewright.refresh.audit.reference import Reference

_TOLERANCE = {"real": 1e-5, "double": 1e-9}


@dataclass(frozen=True)
class Difference:
    """Rows in the reference database, with columns c0, c1, ... and the signed count `w`."""

    session: Session
    rows: str
    types: Sequence[str]

    def where(self, test: str) -> "Difference":
        return replace(self, rows=f"(from {self.rows} where {test})")

    def count(self, positions: Iterable[int] | None = None, *, slack: float = 0) -> int:
        """Count the rows without a partner, in these columns or in all.

        Doubles are compared to nine digits, and may also be `slack` apart.
        """
        chosen = range(len(self.types)) if positions is None else positions
        types = {f"c{position}": self.types[position] for position in chosen}
        floats = {name: kind for name, kind in types.items() if kind in FLOATS}
        exact = [rounded(name, kind) for name, kind in types.items() if name not in floats]
        # Pair the rows that agree in all other columns, in the order of their floats.
        order = ", ".join([*(f"try_cast({name} as real)" for name in floats), *floats] or ["w"])
        side = ", ".join([*exact, "sign(w)"])
        apart = [
            f"count({c}) = 1 or (max({c}) <> min({c}) "
            f"and max({c}) - min({c}) >= {slack} + {_TOLERANCE[kind]} * min(abs({c})))"
            for c, kind in floats.items()
        ]
        unpaired = (
            "select count(*) as n from ("
            f"select *, row_number() over (partition by {side} order by {order}) as nth "
            f"from (select *, unnest(range(abs(w))) from {self.rows})) "
            f"group by {', '.join([*exact, 'nth'])} having {' or '.join(['count(*) = 1', *apart])}"
        )
        return int(self.session.value(f"select coalesce(sum(n), 0) from ({unpaired})"))


def difference(session: Session, left: str, right: str, types: Sequence[str]) -> Difference | None:
    """Compare two queries on the reference database. Return None if they are exactly equal."""
    rows = f"({_net(left, right, len(types))})"
    return Difference(session, rows, types) if session.fetch(f"from {rows} limit 1") else None


def stored_difference(
    reference: Reference, left: str, right: str, types: Sequence[str]
) -> Difference | None:
    """Compare two queries on the store. Only the rows that differ leave it."""
    columns = {f"c{position}": kind for position, kind in enumerate(types)} | {"w": "bigint"}
    rows = reference.load(_net(left, right, len(types)), columns)
    return Difference(reference.session, rows, types) if rows else None


def rounded(value: str, kind: str) -> str:
    """Return SQL for a value in which the last digits of floats do not count."""
    if kind.removesuffix("[]") not in FLOATS:
        return value
    if kind.endswith("[]"):
        return f"list_transform({value}, lambda e: {rounded('e', kind[:-2])})"
    # Adding zero turns -0 into 0, and the cast back makes every NaN the same.
    return f"cast(printf('%.{8 if kind == 'double' else 4}e', {value} + 0.0::double) as double)"


def _net(left: str, right: str, width: int) -> str:
    names = ", ".join(f"c{position}" for position in range(width))
    return (
        f"select {names}, cast(sum(w) as bigint) as w from ("
        f"select q.*, 1 as w from ({left}) q({names}) union all "
        f"select q.*, -1 from ({right}) q({names})) q group by {names} having sum(w) <> 0"
    )
