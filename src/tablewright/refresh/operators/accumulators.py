"""The accumulators of aggregates: what is stored for a group, and how changes are merged in.

In their SQL, `s` is the stored group, `d` the group's summed changes, and `f` the group recomputed
from all its rows. `planning.aggregates` chooses the accumulators for each aggregate function.
"""

from dataclasses import dataclass

from tablewright.engines.dialect import Dialect

# A float sum's rounding error is at most its `drift` column times this.
_ROUNDING = "cast(4e-16 as double precision)"
# Recomputing when drift reaches this multiple of the magnitude keeps the error under 2e-13 of it.
_MAX_DRIFT = 500
_FINITE = "< cast('Infinity' as double precision)"


@dataclass
class Accumulator:
    """Any aggregate call `sql` over the columns `reads`, recomputed for each touched group."""

    name: str
    type: str
    sql: str
    reads: list[str]

    deterministic = True

    @property
    def columns(self) -> dict[str, str]:
        return {self.name: self.type}

    def computed(self, dialect: Dialect) -> dict[str, str]:
        """Return each column's SQL over all of a group's rows."""
        return {self.name: self.sql}

    def partial(self, dialect: Dialect) -> dict[str, str]:
        """Return the SQL that sums up a group's signed changes, as the columns of `d`."""
        return {}

    def merged(self) -> dict[str, str]:
        return {self.name: f"s.{self.name}"}

    def stale(self) -> str | None:
        """Return the condition under which a merged group must be recomputed, if any."""
        return "true"

    def after_recompute(self, before: dict[str, str]) -> dict[str, str]:
        """Return each column's SQL after a recompute, given the SQL of its earlier value."""
        return {column: f"f.{column}" for column in self.columns}


class Unordered(Accumulator):
    """An aggregate whose result may depend on the order of its rows."""

    deterministic = False


@dataclass
class Pick(Unordered):
    """One row's value. `tie_preserving` is `sql` with ties going to the column `was_<name>`."""

    tie_preserving: str


class Statistic(Unordered):
    """A float aggregate. It keeps its stored value if only the last digits would change."""

    def after_recompute(self, before: dict[str, str]) -> dict[str, str]:
        old, new = before[self.name], f"f.{self.name}"
        close = f"abs({old}) {_FINITE} and abs({new} - {old}) * 1e12 <= abs({old})"
        return {self.name: f"case when {close} then {old} else {new} end"}


class Count(Accumulator):
    """A count of non-NULL values. In this and all merging accumulators, `sql` is a column."""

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
    _function, _combine, _comparison = "min", "least", "<="

    def computed(self, dialect: Dialect) -> dict[str, str]:
        return {self.name: f"{self._function}({self._value(dialect)})"}

    def partial(self, dialect: Dialect) -> dict[str, str]:
        best = f"{self._function}({self._value(dialect)})"
        return {
            self.name: f"{best} filter (where w > 0)",
            f"{self.name}_gone": f"{best} filter (where w < 0)",
        }

    def merged(self) -> dict[str, str]:
        return {self.name: f"{self._combine}(d.{self.name}, s.{self.name})"}

    def stale(self) -> str | None:
        return f"d.{self.name}_gone {self._comparison} {self.merged()[self.name]}"

    def _value(self, dialect: Dialect) -> str:
        return dialect.in_byte_order(self.sql) if self.type == "text" else self.sql


class Maximum(Minimum):
    _function, _combine, _comparison = "max", "greatest", ">="


class FloatTotal(Accumulator):
    """A sum of floats, merged until its error bound is too large for the values present."""

    deterministic = False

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
        return f"not ({drift} {_FINITE} and ({drift}) / {_MAX_DRIFT} <= {size})"

    def after_recompute(self, before: dict[str, str]) -> dict[str, str]:
        total, size, drift = self.columns
        gap = f"abs(f.{total} - {before[total]}) / {_ROUNDING}"
        allowed = f"least({before[drift]} + f.{size}, {_MAX_DRIFT + 1} * f.{size})"
        close = f"f.{size} {_FINITE} and {gap} <= {allowed}"
        return {
            total: f"case when {close} then {before[total]} else f.{total} end",
            size: f"f.{size}",
            drift: f"f.{drift} + case when {close} then {gap} else 0 end",
        }


def _with_sign(column: str) -> str:
    return f"case when w > 0 then {column} else -{column} end"


ACCUMULATORS = (Accumulator, Unordered, Pick, Statistic, Count, Total, Minimum, Maximum, FloatTotal)
