"""Checks conditions on a table's data: all its rows, or only those that changed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from tablewright.contracts.expressions import aliases, columns_in, depends_on_clock, translated
from tablewright.contracts.subject import Subject
from tablewright.contracts.totals import Totals
from tablewright.declarations.conditions import (
    Condition,
    Conserves,
    NoDrop,
    Overall,
    Predicate,
    References,
    Unique,
    other_table,
)
from tablewright.declarations.wording import counted
from tablewright.engines.base import Session
from tablewright.engines.dialect import Dialect

if TYPE_CHECKING:
    import pyarrow as pa

# An error holds at most this many offenders; its message counts them all.
MAX_OFFENDERS = 100_000


@dataclass(frozen=True)
class Breach:
    """A broken condition. `rows_sql` is a query for the offending rows, if there are any."""

    condition: Condition
    detail: str
    rows_sql: str | None = None

    def __str__(self) -> str:
        return f"`{self.condition}` {self.detail}"


class _KeySearch(NamedTuple):
    """Queries for offending key values, and a builder of a FROM clause for the rows with them."""

    keys: list[str]
    rows_with: Callable[[Iterable[str], str], str]


class Checker:
    """Checks one table. `other` returns the other table that a condition names."""

    def __init__(
        self,
        session: Session,
        subject: Subject,
        other: Callable[[Condition], Subject],
        totals: Totals | None = None,
    ) -> None:
        self._session, self._subject, self._other = session, subject, other
        self._totals = totals or Totals({})
        self._columns = subject.facts.columns
        self._short = aliases(self._columns)
        self.rows_checked = 0

    def check(self, conditions: Sequence[Condition]) -> list[Breach]:
        """Return the breaches of bound `conditions`, other than `arrives_within`."""
        conditions = [condition for condition in conditions if self._may_have_changed(condition)]
        found = self._scan(conditions)
        for condition in conditions:
            if isinstance(condition, Overall):
                value = self._totals.value(self._session, self._subject, condition.sql)
                if not value:
                    found[condition] = Breach(condition, "is NULL" if value is None else "is false")
            elif isinstance(condition, Conserves):
                source = self._other(condition)
                if not self._totals.agree(self._session, condition, self._subject, source):
                    found[condition] = Breach(condition, "fails: the two differ")
            elif isinstance(condition, NoDrop) and (breach := self._check_no_drop(condition)):
                found[condition] = breach
        return [found[condition] for condition in conditions if condition in found]

    def offenders(self, breaches: Iterable[Breach]) -> pa.Table | None:
        """Return the offending rows, each once however many conditions it breaks."""
        queries = [f"({breach.rows_sql})" for breach in breaches if breach.rows_sql]
        if not queries:
            return None
        select = f"select * from ({' union '.join(queries)}) o limit {MAX_OFFENDERS}"
        return self._session.arrow(select, columns=self._columns)

    def _may_have_changed(self, condition: Condition) -> bool:
        if not self._subject.is_unchanged:
            return True
        if other_table(condition):
            return not self._other(condition).is_unchanged
        return isinstance(condition, Overall) and depends_on_clock(condition)

    def _scan(self, conditions: Sequence[Condition]) -> dict[Condition, Breach]:
        """Check predicates, keys and references, in two statements however many there are."""
        predicates = [c for c in conditions if isinstance(c, Predicate)]
        keys = [c for c in conditions if isinstance(c, Unique)]
        found: dict[Condition, Breach] = {}
        null_keys: set[Unique] = set()
        if conditions and not self._subject.is_unchanged:
            found, null_keys = self._scan_new_rows(predicates, keys)
        searches: dict[Condition, _KeySearch] = {}
        for condition in conditions:
            if isinstance(condition, Unique) and self.rows_checked:
                searches[condition] = self._duplicates(condition, condition in null_keys)
            elif isinstance(condition, References) and (orphans := self._orphans(condition)):
                searches[condition] = orphans
        if not searches:
            return found
        probes = " union all ".join(
            f"select {number} from ({keys}) k"
            for number, search in enumerate(searches.values())
            for keys in search.keys
        )
        broken = self._session.fetch(f"select distinct * from ({probes}) b")
        for number, (condition, search) in enumerate(searches.items()):
            if (number,) in broken:
                offending = " union ".join(f"({query})" for query in search.keys)
                rows_sql = f"select t.* from {search.rows_with(self._columns, offending)}"
                count = self._session.value(f"select count(*) from ({rows_sql}) o")
                found[condition] = Breach(condition, f"fails on {counted(count, 'row')}", rows_sql)
        return found

    def _scan_new_rows(
        self, predicates: list[Predicate], keys: list[Unique]
    ) -> tuple[dict[Condition, Breach], set[Unique]]:
        types = tuple(self._columns.items())
        tests = [_predicate_sql(p.sql, types, self._session.dialect) for p in predicates]
        used = [name for p in predicates for name in columns_in(p.sql, self._columns)]
        used += [name for key in keys for name in key.columns]
        counters = ["count(*)"]
        counters += [f"count(*) filter (where ({test}) is not true)" for test in tests]
        counters += [f"count(*) filter (where not ({self._all_not_null(k.columns)}))" for k in keys]
        new_rows = f"{self._subject.signed(used)} s where w > 0"
        select = f"select {', '.join(counters)} from {new_rows}"
        [(self.rows_checked, *counts)] = self._session.fetch(select)
        found: dict[Condition, Breach] = {}
        for predicate, test, count in zip(predicates, tests, counts, strict=False):
            if count:
                detail = f"fails on {counted(count, 'row')}"
                if nulls := self._session.value(f"select count(*) - count({test}) from {new_rows}"):
                    detail += f" (it is NULL on {nulls:,}; to allow that, add `or ... is null`)"
                rows = self._subject.rows(self._columns)
                rows_sql = f"select * from {rows} t where ({test}) is not true"
                found[predicate] = Breach(predicate, detail, rows_sql)
        return found, {key for key, nulls in zip(keys, counts[len(tests) :], strict=True) if nulls}

    def _duplicates(self, key: Unique, with_nulls: bool) -> _KeySearch:
        subject, names = self._subject, key.columns
        listed = self._column_list(names, "t")

        def matching(columns: Iterable[str], keys: str) -> str:
            # Plain equality lets the engine skip all but the matching parts of the table.
            same = self._session.dialect.same if with_nulls else lambda a, b, _: f"{a} = {b}"
            on = " and ".join(
                same(f"t.{self._short[n]}", f"k.{self._short[n]}", self._columns[n]) for n in names
            )
            return f"{subject.rows([*columns, *names])} t join ({keys}) k on {on}"

        candidates = f"{subject.rows(names)} t"
        if subject.incremental:
            new_keys = f"select distinct {listed} from {subject.signed(names)} t where w > 0"
            candidates = matching((), new_keys)
        repeated = f"select {listed} from {candidates} group by {listed} having count(*) > 1"
        return _KeySearch([repeated], matching)

    def _orphans(self, link: References) -> _KeySearch | None:
        subject, parent = self._subject, self._other(link)
        if not parent.incremental:
            subject = replace(subject, incremental=False)
        names, to = link.columns, link.to or ()
        own, theirs = self._column_list(names, "t"), ", ".join(f"p.{a}" for a in parent.named(to))
        parents = f"{parent.rows(to)} p"

        def on(alias: str, columns: Iterable[str]) -> str:
            pairs = zip(columns, names, strict=True)
            return " and ".join(f"{alias}.{a} = k.{self._short[name]}" for a, name in pairs)

        def missing(keys: str) -> str:
            if not subject.incremental:
                return f"({keys}) except (select {theirs} from {parents})"
            found = f"select {theirs} from {parents} join ({keys}) k on {on('p', parent.named(to))}"
            return f"({keys}) except ({found})"

        def children(columns: Iterable[str], keys: str) -> str:
            rows = subject.rows([*columns, *names])
            return f"{rows} t join ({keys}) k on {on('t', subject.named(names))}"

        # Look up new rows and removed parents separately: each set tends to span few keys.
        suspects = []
        if self.rows_checked or not subject.incremental:
            new = f"{subject.signed(names)} t where w > 0 and {self._all_not_null(names)}"
            suspects.append(missing(f"select distinct {own} from {new}"))
        if subject.incremental and not parent.is_unchanged:
            renamed = ", ".join(
                f"p.{a} as {self._short[n]}" for a, n in zip(parent.named(to), names, strict=True)
            )
            changes = parent.signed(to)
            lost = f"select {renamed} from {changes} p group by {theirs} having sum(w) < 0"
            orphaned = f"select distinct {own} from {children((), lost)}"
            # Unless the parent's columns are its key, another row may still have those values.
            is_key = parent.facts.key and set(parent.facts.key) <= set(to)
            suspects.append(orphaned if is_key else missing(orphaned))
        return _KeySearch(suspects, children) if suspects else None

    def _check_no_drop(self, limit: NoDrop) -> Breach | None:
        subject = self._subject
        if not subject.incremental or subject.is_unchanged:
            return None
        identity = subject.facts.key or tuple(self._columns)
        listed = self._column_list(identity, "t")
        net = f"select sum(w) as w from {subject.signed(identity)} t group by {listed}"
        [(gone, growth)] = self._session.fetch(
            f"select coalesce(-sum(least(w, 0)), 0), coalesce(sum(w), 0) from ({net}) n"
        )
        before = subject.source.size - int(growth)
        if not gone or int(gone) / before <= limit.share:
            return None
        return Breach(limit, f"fails: the write removes {int(gone):,} of {counted(before, 'row')}")

    def _column_list(self, names: Iterable[str], alias: str) -> str:
        return ", ".join(f"{alias}.{self._short[name]}" for name in names)

    def _all_not_null(self, names: Iterable[str]) -> str:
        return " and ".join(f"{self._short[name]} is not null" for name in names)


def breach_message(table: str, breaches: Sequence[Breach]) -> str:
    return f"On {table!r}, {'; '.join(map(str, breaches))}."


@lru_cache(maxsize=1024)
def _predicate_sql(sql: str, columns: tuple[tuple[str, str], ...], dialect: Dialect) -> str:
    return translated(sql, dict(columns), dialect)
