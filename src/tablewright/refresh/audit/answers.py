"""Tests whether some rows are one of the answers that a query's candidates allow."""

from collections.abc import Sequence

from tablewright.engines.base import Session
from tablewright.refresh.audit.bags import difference, rounded
from tablewright.refresh.audit.candidates import Candidates

# Open values are compared pair by pair, among the rows that agree in all other columns.
_MAX_PAIRS = 10**8
# How far the rows are from the bounds for each key, the quota of each block, and the total.
_MISCOUNTS = """
with offers as (select key, _tw_tie, quota, size, count(*) as n from _tw_possible group by all),
bounds as (
    select key, sum(n) filter (quota = size) as low, sum(least(n, quota)) as high
    from offers group by key
),
counts as (
    select key, coalesce(low, 0) as low, coalesce(high, 0) as high, coalesce(have, 0) as have
    from bounds full join (select key, count(*) as have from {rows} group by key) using (key)
),
blocks as (
    select quota - sum(least(n, have - low)) as short from offers join counts using (key)
    where quota < size group by _tw_tie, quota
)
select sum(greatest(low - have, have - high, 0)) from counts
union all select sum(greatest(short, 0)) from blocks
union all select abs(count(*) - (select sum(have) from counts)) from _tw_possible where _tw_kept
"""


class Answers:
    """Each block of candidates that tie has a `size`, and a `quota` of rows in every answer.

    A row's `key` holds the columns whose values do not vary.
    """

    def __init__(self, session: Session, found: Candidates, types: Sequence[str]) -> None:
        self._session, self._found, self._types = session, found, types
        varying = {*found.numbered, *found.open}
        fixed = [rounded(f"c{n}", kind) for n, kind in enumerate(types) if n not in varying]
        self._key = f"row({', '.join(['true', *fixed])})"
        typed = ", ".join(f"cast(#{n + 1} as {kind}) as c{n}" for n, kind in enumerate(types))
        places = "".join(
            f", [min(c{n}) filter (_tw_kept) over tied, max(c{n}) filter (_tw_kept) over tied] "
            f"as _tw_hint_{n}"
            for n in found.numbered
        )
        session.execute(
            f"create or replace table _tw_possible as select *, {self._key} as key, "
            f"count(*) over tied as size, count(*) filter (_tw_kept) over tied as quota{places} "
            f"from (select {typed}, columns('^_tw_') from ({found.sql})) "
            "window tied as (partition by _tw_tie) qualify quota > 0"
        )
        # Where a key stands for several choices, these tests cannot tell which one was made.
        shared = "count(*) > 1" if varying else "count(distinct _tw_tie) filter (quota < size) > 1"
        unknown = [f"bool_or(_tw_open_{n} and _tw_hint_{n} is null)" for n in found.open]
        [(pairs, inexact)] = session.fetch(
            "select sum(n * n), bool_or(inexact) from (select count(*) as n, "
            f"{' or '.join([shared, *unknown])} as inexact from _tw_possible group by key)"
        )
        self._pairwise = bool(varying) and (pairs or 0) <= _MAX_PAIRS
        self.exact = not inexact and self._pairwise == bool(varying)
        """Whether rows without misfits are surely an answer."""

    def misfits(self, table: str) -> int:
        """Return how many rows at least are wrong in, or missing from, a table of c0, c1, ..."""
        rows = f"(select *, {self._key} as key from {table})"
        counts = self._session.fetch(_MISCOUNTS.format(rows=rows))
        if self._pairwise:
            on = " and ".join(["s.key = p.key", *self._tests()])
            counts += self._session.fetch(
                f"select count(*) from {rows} s anti join _tw_possible p on {on} union all "
                f"select count(*) from _tw_possible p anti join {rows} s on {on} where quota = size"
            )
        for n in self._found.numbered:
            sides = f"select c{n} from {table}", f"select c{n} from _tw_possible where _tw_kept"
            if other := difference(self._session, *sides, [self._types[n]]):
                counts.append((other.count(),))
        return max(int(count or 0) for (count,) in counts)

    def _tests(self) -> list[str]:
        between = "s.c{0} between _tw_hint_{0}[1] and _tw_hint_{0}[2]"
        tests = [between.format(n) for n in self._found.numbered]
        for n, fits in self._found.open.items():
            stored, own = (rounded(f"{side}.c{n}", self._types[n]) for side in "sp")
            allowed = (fits or "true").format(value=f"s.c{n}", hint=f"_tw_hint_{n}")
            varies = f"_tw_open_{n} and (_tw_hint_{n} is null or {allowed})"
            tests.append(f"({stored} is not distinct from {own} or ({varies}))")
        return tests
