"""The one comparison of new rows with stored ones, behind every write, `diff` and `compress`."""

from collections.abc import Callable, Sequence

from tablewright.declarations.types import FLOATS
from tablewright.engines.dialect import Dialect
from tablewright.storage.tables import Column

# From the SQL of a column and its stored value, how far a new value may lie from that one.
Slack = Callable[[Column, str], str | None]


def table_slack(tolerance: float | None, dialect: Dialect) -> Slack | None:
    """Relative to the stored float; absolute where that is itself within the tolerance."""
    if not tolerance:
        return None
    share = dialect.literal(float(tolerance))

    def slack(column: Column, old: str) -> str | None:
        if column.type not in FLOATS:
            return None
        return f"{share} * case when abs({old}) <= {share} then 1 else abs({old}) end"

    return slack


def keyed_diff(
    dialect: Dialect,
    new: str,
    old: str,
    key: Sequence[Column],
    values: Sequence[Column],
    *,
    selected: str,
    slack: Slack | None = None,
    removals: bool = True,
    null_keys: bool = False,
    unchanged: bool = False,
) -> str:
    """A query that pairs new rows (`n`) with stored ones (`o`) by key, and keeps differing pairs.

    Both sides name their columns physically. `n.present` is NULL where a row was removed, and
    `o.rid`, the stored row's id, where one was added. `selected` may use `{differs}`.
    """
    matches = " and ".join(
        dialect.same(f"n.{c.physical}", f"o.{c.physical}", c.type)
        if null_keys
        else f"n.{c.physical} = o.{c.physical}"
        for c in key
    )
    differs = " or ".join(_differs(dialect, column, slack) for column in values) or "false"
    where = "true" if unchanged else f"o.rid is null or n.present is null or {differs}"
    return (
        f"select {selected.replace('{differs}', f'({differs})')} "
        f"from (select q.*, true as present from ({new}) q) n "
        f"{'full' if removals else 'left'} join ({old}) o on {matches or 'true'} where {where}"
    )


def net_rows(signed: str, columns: Sequence[str], weight: str) -> str:
    """Signed rows with equal ones summed into one `weight`, and those that cancel left out."""
    listed = ", ".join(columns)
    return (
        f"select {listed}, cast(sum({weight}) as bigint) as {weight} from ({signed}) q "
        f"group by {listed} having sum({weight}) <> 0"
    )


def _differs(dialect: Dialect, column: Column, slack: Slack | None) -> str:
    new, old = f"n.{column.physical}", f"o.{column.physical}"
    exact = f"{new} is distinct from {old}"
    stored = dialect.cast(old, "double") if column.type in FLOATS else old
    allowed = slack and slack(column, stored)
    if not allowed:
        return exact
    # The bound excludes NaN and infinity, and keeps the arithmetic from overflowing.
    near = f"{new} between {stored} - ({allowed}) and {stored} + ({allowed})"
    return f"({exact} and case when abs({stored}) < 1e307 then {near} end is not true)"
