"""The SQL that compares new rows with stored ones, for every write, `diff` and `compress`."""

from collections.abc import Callable, Sequence

from tablewright.declarations.types import FLOATS
from tablewright.engines.dialect import Dialect
from tablewright.storage.tables import Column, equal_keys, same_values

# Takes a column and the SQL of a new and a stored value; returns a test that they are close.
Near = Callable[[Column, str, str], str | None]


def within_tolerance(tolerance: float | None, dialect: Dialect) -> Near:
    """Compare floats relative to the stored value, or absolutely if that is near zero."""

    def near(column: Column, new: str, old: str) -> str | None:
        if not tolerance or column.type not in FLOATS:
            return None
        share, old = dialect.literal(float(tolerance)), dialect.cast(old, "double")
        slack = f"{share} * case when abs({old}) <= {share} then 1 else abs({old}) end"
        # The bound excludes NaN and infinity, and keeps the arithmetic from overflowing.
        between = f"{new} between {old} - {slack} and {old} + {slack}"
        return f"case when abs({old}) < 1e307 then {between} end"

    return near


def keyed_diff(
    dialect: Dialect,
    new: str,
    old: str,
    key: Sequence[Column],
    values: Sequence[Column],
    *,
    selected: str,
    near: Near,
    removals: bool = True,
    null_keys: bool = False,
    unchanged: bool = False,
) -> str:
    """A query that pairs new rows (`n`) with stored ones (`o`) by key, and keeps differing pairs.

    Both sides name their columns physically. `n.present` is NULL where a row was removed, and
    `o.rid`, the stored row's id, where one was added. `selected` may use `{differs}`.
    """
    matches = same_values(dialect, "n", "o", key) if null_keys else equal_keys("n", "o", key)
    differs = " or ".join(_differs(column, near) for column in values) or "false"
    where = "true" if unchanged else f"o.rid is null or n.present is null or {differs}"
    return (
        f"select {selected.replace('{differs}', f'({differs})')} "
        f"from (select q.*, true as present from ({new}) q) n "
        f"{'full' if removals else 'left'} join ({old}) o on {matches or 'true'} where {where}"
    )


def net_rows(signed: str, columns: Sequence[str], weight: str) -> str:
    """A query that sums the weights of equal rows, and drops the rows whose sum is zero."""
    listed = ", ".join(columns)
    return (
        f"select {listed}, cast(sum({weight}) as bigint) as {weight} from ({signed}) q "
        f"group by {listed} having sum({weight}) <> 0"
    )


def _differs(column: Column, near: Near) -> str:
    new, old = f"n.{column.physical}", f"o.{column.physical}"
    exact, close = f"{new} is distinct from {old}", near(column, new, old)
    return f"({exact} and ({close}) is not true)" if close else exact
