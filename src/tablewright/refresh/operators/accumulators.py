"""What an aggregate keeps for each group, and how a difference is merged into it.

In a merge, alias `s` is the stored group and `d` the summed difference. In a reread, `f` is the
group computed afresh.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tablewright.engines.dialect import Dialect

# A float sum carries `drift`: its rounding error is at most `drift` times this.
_ROUNDING = "cast(4e-16 as double precision)"
# Rereading at this many times the magnitude keeps the error under 2e-13 of it.
_MOST_DRIFT = 500
_FINITE = "< cast('Infinity' as double precision)"


@dataclass
class Accumulator:
    """The base kind: `sql` is any aggregate, computed afresh for each touched group."""

    name: str
    type: str
    sql: str

    merges = False
    settled = True

    @property
    def columns(self) -> dict[str, str]:
        return {self.name: self.type}

    def computed(self, dialect: Dialect) -> dict[str, str]:
        """Each column from all of a group's rows."""
        return {self.name: self.sql}

    def partial(self, dialect: Dialect) -> dict[str, str]:
        """What to gather from a group's signed rows."""
        return {}

    def merged(self) -> dict[str, str]:
        return {self.name: f"s.{self.name}"}

    def stale(self) -> str | None:
        """When the merge cannot be trusted, and the group must be reread."""
        return "true"

    def reread(self, before: dict[str, str]) -> dict[str, str]:
        """Each column after a reread, given the SQL of its earlier value."""
        return {column: f"f.{column}" for column in self.columns}


class Unordered(Accumulator):
    """An aggregate whose result may depend on the order of its rows."""

    settled = False


@dataclass
class Pick(Unordered):
    """One row's value. `tie_keeping` is `sql` again, preferring the column `was_<name>`."""

    tie_keeping: str


class Statistic(Unordered):
    """A float whose last digits depend on the order of the rows, and so are no change."""

    def reread(self, before: dict[str, str]) -> dict[str, str]:
        old, new = before[self.name], f"f.{self.name}"
        close = f"abs({old}) {_FINITE} and abs({new} - {old}) * 1e12 <= abs({old})"
        return {self.name: f"case when {close} then {old} else {new} end"}


class Count(Accumulator):
    """`sql` is a column, here and below."""

    merges = True

    def computed(self, dialect: Dialect) -> dict[str, str]:
        return {self.name: f"count({self.sql})"}

    def partial(self, dialect: Dialect) -> dict[str, str]:
        return {self.name: f"sum(case when {self.sql} is not null then w end)"}

    def merged(self) -> dict[str, str]:
        return {self.name: f"coalesce(s.{self.name}, 0) + coalesce(d.{self.name}, 0)"}

    def stale(self) -> str | None:
        return None


class Total(Count):
    def computed(self, dialect: Dialect) -> dict[str, str]:
        return {self.name: f"coalesce(sum({self.sql}), 0)"}

    def partial(self, dialect: Dialect) -> dict[str, str]:
        return {self.name: f"sum({_with_sign(self.sql)})"}


class Minimum(Accumulator):
    merges = True
    _pick, _best, _reaches = "min", "least", "<="

    def computed(self, dialect: Dialect) -> dict[str, str]:
        return {self.name: f"{self._pick}({self._value(dialect)})"}

    def partial(self, dialect: Dialect) -> dict[str, str]:
        best = f"{self._pick}({self._value(dialect)})"
        return {
            self.name: f"{best} filter (where w > 0)",
            f"{self.name}_gone": f"{best} filter (where w < 0)",
        }

    def merged(self) -> dict[str, str]:
        return {self.name: f"{self._best}(d.{self.name}, s.{self.name})"}

    def stale(self) -> str | None:
        return f"d.{self.name}_gone {self._reaches} {self.merged()[self.name]}"

    def _value(self, dialect: Dialect) -> str:
        return dialect.in_byte_order(self.sql) if self.type == "text" else self.sql


class Maximum(Minimum):
    _pick, _best, _reaches = "max", "greatest", ">="


class FloatTotal(Accumulator):
    """Merged while a bound on its error is small beside the values present, then reread."""

    merges = True
    settled = False

    @property
    def columns(self) -> dict[str, str]:
        return dict.fromkeys((self.name, f"{self.name}_size", f"{self.name}_drift"), "double")

    def computed(self, dialect: Dialect) -> dict[str, str]:
        size = f"coalesce(sum(abs({self.sql})), 0)"
        values = (f"coalesce({dialect.accurate_sum(self.sql)}, 0)", size, size)
        return dict(zip(self.columns, values, strict=True))

    def partial(self, dialect: Dialect) -> dict[str, str]:
        sums = (
            dialect.accurate_sum(_with_sign(self.sql)),
            f"sum(abs({self.sql}) * w)",
            f"sum(abs({self.sql}))",
        )
        return {c: f"coalesce({sql}, 0)" for c, sql in zip(self.columns, sums, strict=True)}

    def merged(self) -> dict[str, str]:
        total, size, drift = self.columns
        noise = f"abs(d.{total}) <= {_ROUNDING} * d.{drift}"
        return {
            total: f"coalesce(s.{total}, 0) + case when {noise} then 0 else d.{total} end",
            size: f"coalesce(s.{size}, 0) + d.{size}",
            drift: f"coalesce(s.{drift} + s.{size}, 0) + 2 * d.{drift}",
        }

    def stale(self) -> str | None:
        _, size, drift = self.merged().values()
        return f"not ({drift} {_FINITE} and ({drift}) / {_MOST_DRIFT} <= {size})"

    def reread(self, before: dict[str, str]) -> dict[str, str]:
        total, size, drift = self.columns
        gap = f"abs(f.{total} - {before[total]}) / {_ROUNDING}"
        allowed = f"least({before[drift]} + f.{size}, {_MOST_DRIFT + 1} * f.{size})"
        close = f"f.{size} {_FINITE} and {gap} <= {allowed}"
        return {
            total: f"case when {close} then {before[total]} else f.{total} end",
            size: f"f.{size}",
            drift: f"f.{drift} + case when {close} then {gap} else 0 end",
        }


def _with_sign(column: str) -> str:
    return f"case when w > 0 then {column} else -{column} end"


KINDS: dict[str, Callable[..., Accumulator]] = {
    kind.__name__: kind
    for kind in (
        Accumulator,
        Unordered,
        Pick,
        Statistic,
        Count,
        Total,
        Minimum,
        Maximum,
        FloatTotal,
    )
}
