"""Builds the query for a source's quarantined rows, which is maintained like any other query.

Each row has a verdict, NULL while it is valid, and passes one stage for each kind of condition:
predicates and lateness, then keys, then references. Its verdict names the first stage it fails.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tablewright.contracts.expressions import aliases, translated
from tablewright.contracts.facts import Facts, not_null
from tablewright.contracts.watermark import in_utc
from tablewright.declarations.conditions import (
    ArrivesWithin,
    Condition,
    Predicate,
    References,
    Unique,
)
from tablewright.declarations.names import fold, split_name, unused_name
from tablewright.declarations.types import DATES, is_number
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.refresh.enforcement.lateness import Lateness

# The verdict on all but one of several identical rows. The remaining one is checked further.
COPY = "unique: an exact copy of another row"
_PLACEHOLDERS = {
    **dict.fromkeys(DATES, "2000-01-01"),
    "text": "",
    "blob": "",
    "boolean": "false",
    "time": "00:00",
    "interval": "0 days",
    "uuid": "00000000-0000-0000-0000-000000000000",
}


@dataclass(frozen=True)
class ReferencedTable:
    """A referenced table, and its quarantine table if the derived table has one for it."""

    facts: Facts
    quarantine: str | None = None


def verdict_column(source: Iterable[str]) -> str:
    return unused_name("conditions", source)


def quarantine_query(
    source: Facts,
    conditions: Sequence[Condition],
    parents: Mapping[str, ReferencedTable],
    late: Lateness | None,
) -> str:
    """Return DuckDB SQL for the source's offending rows, with the conditions that each breaks."""
    query = _QuarantineQuery(source, conditions)
    query.check_rows(conditions, late)
    keys = [condition for condition in conditions if isinstance(condition, Unique)]
    for key in keys:
        query.check_key(key, copies=not source.key and key is keys[0])
    for link in conditions:
        if isinstance(link, References):
            query.check_reference(link, parents[fold(link.table)])
    return query.offenders()


class _QuarantineQuery:
    def __init__(self, source: Facts, conditions: Sequence[Condition]) -> None:
        self._source, self._short = source, aliases(source.columns)
        self._known = source.given(conditions)
        self._all = ", ".join(self._short.values())
        self._stages: list[str] = []
        named = ", ".join(f"{quote(name)} as {alias}" for name, alias in self._short.items())
        self._last = self._add(f"select {named} from {_table(source.name)}")

    def check_rows(self, conditions: Sequence[Condition], late: Lateness | None) -> None:
        failures, joined = [], ""
        for condition in conditions:
            if isinstance(condition, Predicate):
                test = translated(condition.sql, self._source.columns, DUCKDB)
                failures.append(f"case when ({test}) is not true then {_label(condition)} end")
            elif isinstance(condition, ArrivesWithin) and late:
                on = " and ".join(
                    _equal(f"s.{self._short[c.name]}", f"l.{c.physical}", self._source, c.name)
                    for c in late.arrivals.identity
                )
                joined = f" left join {_table(late.table.name)} l on {on}"
                time = in_utc(self._short[condition.column], late.arrivals.type)
                behind = f"{time} < l.cutoff"
                failures.append(f"case when {behind} then {_label(condition)} end")
        verdict = f"nullif(concat_ws('; ', {', '.join(failures)}), '')" if failures else "null"
        self._last = self._add(
            f"select {self._all}, cast({verdict} as text) as v from {self._last} s{joined}"
        )

    def check_key(self, key: Unique, *, copies: bool) -> None:
        """Add a stage for a key. Windows store their rows, so only duplicates go through them."""
        listed = ", ".join(self._short[name] for name in key.columns)
        shared = (
            f"select {listed}, true as found from {self._last} where v is null "
            f"group by {listed} having count(*) > 1"
        )
        on = " and ".join(
            _equal(f"s.{self._short[name]}", f"d.{self._short[name]}", self._known, name)
            for name in key.columns
        )
        marked = self._add(
            f"select s.*, s.v is null and d.found is not null as shared "
            f"from {self._last} s left join ({shared}) d on {on}"
        )
        nth = f"row_number() over (partition by {self._all})" if copies else "1"
        later = f" order by {self._short[key.keep_last]} desc nulls last" if key.keep_last else ""
        rivals = f"count(case when nth = 1 then 1 end) over (partition by {listed}{later})"
        verdict = (
            f"case when nth > 1 then {DUCKDB.text(COPY)} when rivals > 1 then {_label(key)} end"
        )
        numbered = f"select {self._all}, {nth} as nth from {marked} where shared"
        self._last = self._add(
            f"select {self._all}, v from {marked} where not shared union all "
            f"select {self._all}, {verdict} "
            f"from (select *, {rivals} as rivals from ({numbered}) n) r"
        )

    def check_reference(self, link: References, parent: ReferencedTable) -> None:
        facts, to = parent.facts, link.to or ()
        own = [self._short[name] for name in link.columns]
        named = ", ".join(f"p.{quote(c)} as {alias}" for c, alias in zip(to, own, strict=True))
        distinct = "" if facts.key and set(facts.key) <= set(to) else "distinct "
        keys = f"select {distinct}{named}, true as found from {_table(facts.name)} p"
        if parent.quarantine:
            same = " and ".join(
                _equal(f"q.{quote(name)}", f"p.{quote(name)}", facts, name)
                for name in facts.key or facts.columns
            )
            offending = f"q.{quote(verdict_column(facts.columns))} <> {DUCKDB.text(COPY)}"
            quarantined = f"{_table(parent.quarantine)} q where {same} and {offending}"
            keys += f" where not exists (select 1 from {quarantined})"
        orphan = " and ".join(["p.found is null", *(f"s.{alias} is not null" for alias in own)])
        on = " and ".join(f"s.{alias} = p.{alias}" for alias in own)
        carried = ", ".join(f"s.{alias}" for alias in self._short.values())
        self._last = self._add(
            f"select {carried}, coalesce(s.v, case when {orphan} then {_label(link)} end) as v "
            f"from {self._last} s left join ({keys}) p on {on}"
        )

    def offenders(self) -> str:
        names = [*self._short, verdict_column(self._short)]
        pairs = zip([*self._short.values(), "v"], names, strict=True)
        named = ", ".join(f"s.{alias} as {quote(name)}" for alias, name in pairs)
        stages = ", ".join(self._stages)
        return f"with {stages} select {named} from {self._last} s where s.v is not null"

    def _add(self, select: str) -> str:
        name = f"_tw_stage_{len(self._stages)}"
        self._stages.append(f"{name} as ({select})")
        return name


def _equal(left: str, right: str, table: Facts, column: str) -> str:
    """Return a NULL-safe equality that any engine can hash-join, unlike IS NOT DISTINCT FROM."""
    kind = table.columns[column]
    if not_null(column) in table.conditions:
        return f"{left} = {right}"
    if kind.endswith("[]"):
        return f"{left} is not distinct from {right}"
    some = "0" if is_number(kind) else _PLACEHOLDERS[kind]
    some = DUCKDB.cast(DUCKDB.text(some), kind)
    return (
        f"coalesce({left}, {some}) = coalesce({right}, {some}) "
        f"and ({left} is null) = ({right} is null)"
    )


def _label(condition: Condition) -> str:
    return DUCKDB.text(str(condition))


def _table(name: str) -> str:
    schema, own = split_name(name)
    return f"{quote(schema or 'main')}.{quote(own)}"
