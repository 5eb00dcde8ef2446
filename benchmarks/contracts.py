"""Proofs of typical claims, what checking adds to a refresh, and state under `arrives_within`."""

import datetime as dt
import statistics
from collections.abc import Iterator

import tablewright as tw
from benchmarks.harness import Figure, Options, scratch_folder, timed
from benchmarks.refresh import HEADLINE, Twins, twins
from tablewright.contracts.prover import Prover
from tablewright.engines.dialect import DUCKDB
from tablewright.refresh.enforcement.catalog import Catalog
from tablewright.refresh.enforcement.review import review
from tablewright.refresh.planning.planner import plan_query
from tests.contracts.claims import CLAIMS, TABLES

ROUNDS = 9
# The benchmark takes the declared key off the table, since that one would cost nothing to check.
REQUIRES = {
    "lineitem": [
        tw.unique("l_orderkey", "l_linenumber"),
        tw.references("l_orderkey", "orders"),
        "l_quantity > 0",
        "l_extendedprice >= 0",
        "l_discount between 0 and 1",
    ]
}


def run(options: Options) -> Iterator[Figure]:
    yield from proofs()
    yield wide_check(1 if options.quick else 10)
    for scale in [0.01] if options.quick else [1, 10] if options.large else [1]:
        with twins(scale) as pair:
            yield from overhead(pair, f"SF{scale:g}")
    yield retention(20 if options.quick else 1_000)


def proofs() -> Iterator[Figure]:
    """Time the proof of each claim, starting from its definition and with no cached answers."""
    catalog, seconds, verdicts = Catalog(None, DUCKDB), [], []
    for table in TABLES:
        catalog.declare_table(table)
    for query, requires, claim in CLAIMS:
        node = tw.derived("result", query, requires=requires, ensures=[claim])
        plan = plan_query(node, lambda name: (name, catalog.shape(name).columns))

        def prove(node=node, plan=plan) -> None:
            verdicts.extend(catalog.assess(node, plan, plan.columns, Prover()).ensures)

        seconds.append(timed(prove))
    unproved = sum(verdict.how != "proof" for verdict in verdicts)
    title = f"Unproved, of {len(CLAIMS)} typical claims"
    yield Figure(title, unproved, len(CLAIMS), "all", at_most=0.1, unit="claims")
    yield Figure("Median time of a proof", statistics.median(seconds), 0.1, "the limit", at_most=1)


def wide_check(repeats: int) -> Figure:
    """What `tablewright check` does for five unproved claims each time, on 100-column tables."""
    kinds = ["integer", "double", "text", "date", "decimal(9,2)"] * 20
    tables = []
    for name, key in (("visits", "v"), ("sites", "s")):
        columns = {key: "bigint"} | {f"{key}{n}": kind for n, kind in enumerate(kinds)}
        tables.append(tw.Table(name, columns=columns, key=key))
    cases = []
    for n in range(repeats):
        whole, real, text = (f"v{5 * n + offset}" for offset in range(3))
        cases += [
            (f"select * from visits where {real} > 0", f"{whole} >= 0"),
            (f"select *, {whole} + {real} as total from visits", "total is not null"),
            (f"select * from visits left join sites on s = {whole}", f"s{n} is not null"),
            (f"select {text}, sum({whole}) as n from visits group by all", "n >= 0"),
            (f"select *, md5({text}) as digest from visits where {text} > ''", "len(digest) = 32"),
        ]
    nodes = [tw.derived(f"d{n}", query, ensures=[claim]) for n, (query, claim) in enumerate(cases)]
    seconds = timed(lambda: review(tables, nodes, Catalog(None, DUCKDB), Prover()))
    title = f"Checking {len(nodes)} unproved claims on wide tables"
    return Figure(title, seconds, 5.3, "the limit", at_most=1)


def overhead(pair: Twins, scale: str) -> Iterator[Figure]:
    """S1's three queries with and without a contract on one of them, after the same changes."""
    pair.store.table("lineitem").alter(key=[])
    variants = {"none": {}} | {
        mode: {"requires": REQUIRES, "on_violation": mode} for mode in ("error", "quarantine")
    }
    for mode, contract in variants.items():
        for label, sql in HEADLINE.items():
            own = contract if label == "q3" else {}
            pair.nodes[f"{mode} {label}"] = tw.derived(f"{mode}_{label}", sql, **own)
    pair.refresh()
    times: dict[str, list[float]] = {mode: [] for mode in variants}
    for turn in range(ROUNDS):
        pair.trade()
        # Whichever goes first pays for the commit's leftover work, so they take turns.
        for mode in (2 * list(variants))[turn % 3 :][:3]:
            times[mode].append(pair.refresh(*(f"{mode} {label}" for label in HEADLINE))[0])
    pair.recompute()
    pair.verify()
    baseline = statistics.median(times.pop("none"))
    for mode, seconds in times.items():
        title = f"S1 {scale} with a key, a reference and three predicates, on_violation={mode}"
        yield Figure(title, statistics.median(seconds), baseline, "no contract", at_most=1.25)


def retention(days: int) -> Figure:
    """A commit and a refresh for each day, whose events are up to two days old."""
    daily = tw.derived(
        "daily",
        "select cast(seen as date) as day, count(*) as n from events group by 1",
        requires={"events": tw.arrives_within("seen", "3 days")},
    )
    start, most, bound = dt.datetime(2020, 1, 1), 0, 0
    with scratch_folder() as folder, tw.open(folder / "events.duckdb", linger=600) as store:
        events = store.table("events", columns={"id": "bigint", "seen": "timestamp"}, key="id")
        for day in range(days):
            times = [start + dt.timedelta(days=day, hours=-6 * n) for n in range(8)]
            events.insert([{"id": 8 * day + n, "seen": time} for n, time in enumerate(times)])
            [report] = store.refresh(daily)[daily].retention
            most, bound = max(most, report.rows), max(bound, report.bound)
        store.check()
    return Figure(f"Most state in {days:,} days", most, bound, "the bound", at_most=1, unit="rows")
