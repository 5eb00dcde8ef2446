"""Refreshing derived tables, against recomputing them in a plain database."""

import random
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

import tablewright as tw
from benchmarks.harness import (
    Figure,
    Options,
    environment,
    postgres_url,
    scratch_folder,
    timed,
    tpch,
)
from benchmarks.tpch_queries import KEYS, NET, QUERIES, SHIPPING_PRIORITY

HEADLINE = {"q1": QUERIES[1], "q3": SHIPPING_PRIORITY, "q5": QUERIES[5]}
SHAPES = {
    "float sums": f"""select l_returnflag, l_shipmode, sum(({NET})::double) as revenue,
        avg(l_tax::double) as tax from lineitem group by all""",
    "latest per key": """select o_custkey, o_orderkey, o_orderdate, o_totalprice from orders qualify
        row_number() over (partition by o_custkey order by o_orderdate desc, o_orderkey) = 1""",
    "left join": """select o_orderkey, o_totalprice, c_name, c_acctbal
        from orders left join customer on c_custkey = o_custkey""",
}
ANY_CHANGE = {
    "few groups": "select o_orderpriority, count(*), sum(o_totalprice) from orders group by 1",
    "many groups": "select o_custkey, count(*), sum(o_totalprice) from orders group by 1",
    "medians": "select o_custkey, median(o_totalprice) from orders group by 1",
    "latest per key": SHAPES["latest per key"],
    "left join": SHAPES["left join"],
}
ORDER_KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
SHARES = (0.01, 0.05, 0.2, 1)
ROUNDS = 5
AGE = 40


class Twins:
    """The same TPC-H tables in a store and in a plain DuckDB file, changed in step."""

    def __init__(self, folder: Path, scale: float, url: str | None = None) -> None:
        self.url = url or str(folder / "store.duckdb")
        self._plain_file = folder / "plain.duckdb"
        self.connect()
        self.nodes: dict[str, tw.Derived] = {}
        data = tpch(scale)
        for name, key in KEYS.items():
            path = data / f"{name}.parquet"
            self.plain.execute(f"create table {name} as from read_parquet(?)", [str(path)])
            self.store.table(name, key=key).replace(path)
        self.plain.execute("checkpoint")
        self.batch = max(1, self.plain.sql("select count(*) from orders").fetchall()[0][0] // 1000)
        self._random = random.Random(1)

    def connect(self) -> None:
        limit = "2GiB" if self.url.endswith(".duckdb") else None
        self.store = tw.open(self.url, linger=600, memory_limit=limit)
        self.plain = duckdb.connect(self._plain_file, config={"memory_limit": "2GiB"})

    def close(self) -> None:
        self.store.close()
        self.plain.close()

    def define(self, queries: Mapping[str, str]) -> None:
        self.nodes = {
            label: tw.derived(label.replace(" ", "_"), sql) for label, sql in queries.items()
        }
        self.store.refresh(*self.nodes.values())

    def trade(self, *, scattered: bool = False) -> None:
        """0.1% of the orders go, with their line items, and copies of others come as new ones."""

        def sample(order: str) -> list[int]:
            query = f"select o_orderkey from orders order by {order} limit {self.batch}"
            return [key for (key,) in self.plain.sql(query).fetchall()]

        def at_random() -> str:
            return ", ".join(map(str, sample(f"hash(o_orderkey + {self._random.getrandbits(30)})")))

        leaving = f"in ({at_random()})" if scattered else f"<= {sample('o_orderkey')[-1]}"
        copied, last = at_random(), sample("o_orderkey desc")[0]
        with self.store.transaction():
            for name, key in ORDER_KEYS.items():
                renumbered = f"{last} + dense_rank() over (order by {key}) as {key}"
                rows = self.plain.sql(
                    f"select * replace ({renumbered}) from {name} where {key} in ({copied})"
                ).to_arrow_table()
                self.plain.execute(
                    f"create or replace temp table {name}_change as select *, -1 as w from {name} "
                    f"where {key} {leaving} union all select *, 1 from rows"
                )
                self.plain.execute(f"delete from {name} where {key} {leaving}")
                self.plain.from_arrow(rows).insert_into(name)
                self.store.table(name).delete(f"{key} {leaving}")
                self.store.table(name).insert(rows)

    def revise(self, name: str, column: str, share: float) -> None:
        """A column grows by one in a scattered share of a table's rows."""
        salt = self._random.getrandbits(30)
        where = f"hash({KEYS[name][0]} + {salt}) % 100000 < {round(share * 100_000)}"
        self.plain.execute(f"update {name} set {column} = {column} + 1 where {where}")
        self.store.table(name).upsert(self.plain.sql(f"from {name} where {where}").to_arrow_table())

    def checkpoint(self) -> None:
        """Otherwise whichever commit fills the log pays for checkpointing all the earlier ones."""
        with self.store.database.engine.hold(write=True) as session:
            session.execute("checkpoint")

    def refresh(self, *labels: str) -> tuple[float, str]:
        """The seconds taken, and the strategies."""
        nodes, stages = [self.nodes[label] for label in labels or self.nodes], []
        seconds = timed(lambda: stages.extend(self.store.refresh(*nodes)))
        return seconds, "/".join(sorted({stage.strategy for stage in stages}))

    def recompute(self, *labels: str) -> float:
        nodes = [self.nodes[label] for label in labels or self.nodes]
        statements = [f"create or replace table {node.name} as {node.query}" for node in nodes]
        return timed(lambda: self.plain.execute(f"begin; {'; '.join(statements)}; commit"))

    def verify(self, *labels: str) -> None:
        for node in [self.nodes[label] for label in labels or self.nodes]:
            self.plain.register("ours", self.store.table(node.name).read())
            rounded = ", ".join(
                f'"{name}"::real' if kind == "double" else f'"{name}"'
                for name, kind in self.store.table(node.name).columns.items()
            )
            ours, theirs = (f"select {rounded} from {table}" for table in ("ours", node.name))
            wrong = self.plain.sql(
                f"({ours} except all {theirs}) union all ({theirs} except all {ours})"
            )
            if wrong.limit(1).fetchall():
                raise AssertionError(f"{node.name} differs from a recompute")

    def race(self, title: str, change, *labels: str, at_least: float | None = None) -> Figure:
        ours, theirs = [], []
        for _ in range(ROUNDS):
            change()
            seconds, strategy = self.refresh(*labels)
            ours.append(seconds)
            theirs.append(self.recompute(*labels))
        self.verify(*labels)
        times = map(statistics.median, (ours, theirs))
        return Figure(f"{title} ({strategy})", *times, "create table as", at_least=at_least)


@contextmanager
def twins(scale: float, url: str | None = None) -> Iterator[Twins]:
    with scratch_folder() as folder, closing(Twins(folder, scale, url)) as pair:
        yield pair


def run(options: Options) -> Iterator[Figure]:
    scale = 0.01 if options.quick else 1
    with twins(scale) as pair:
        small = yield from headline(pair, f"SF{scale:g}", 2, 2 if options.quick else AGE)
        yield cold_process(pair)
        yield from each_query(pair)
        yield from shapes(pair)
        yield from any_change(pair, (0.1,) if options.quick else SHARES)
    yield chain()
    yield against_materialized_views(0.01 if options.quick else 0.2)
    if options.large:
        with twins(10 * scale) as pair:
            large = yield from headline(pair, f"SF{10 * scale:g}", 10, AGE)
        yield Figure("S8 refresh at ten times the rows, in 2 GiB", large, small, "S1", at_most=12)


def s1(options: Options) -> Iterator[Figure]:
    """S1 alone, at the ten-times size if that is asked for."""
    scale = 0.01 if options.quick else 10 if options.large else 1
    with twins(scale) as pair:
        yield from headline(
            pair, f"SF{scale:g}", 10 if options.large else 2, 2 if options.quick else AGE
        )


def s2(options: Options) -> Iterator[Figure]:
    with twins(0.01 if options.quick else 1) as pair:
        yield from any_change(pair, (0.1,) if options.quick else SHARES)


def headline(pair: Twins, scale: str, target: float, age: int):
    pair.define(HEADLINE)
    first = pair.race(f"S1 {scale}", pair.trade, at_least=target)
    yield first
    yield floor(pair, scale, first.ours)
    for _ in range(age):
        pair.trade()
        pair.refresh()
    yield pair.race(f"S1 {scale}, aged by {age} commits", pair.trade, at_least=target)
    scattered = 2 if target > 2 else None
    yield pair.race(
        f"S1 {scale}, scattered", lambda: pair.trade(scattered=True), at_least=scattered
    )
    return first.ours


def floor(pair: Twins, scale: str, ours: float) -> Figure:
    """The least that SQL can do: changes at hand, summed differences appended, no history kept."""
    net = f"sum({NET} * w) as revenue"
    sold = """(select *, 1 as w from orders join lineitem on l_orderkey = o_orderkey)"""
    moved = """(
        select * from orders_change join lineitem on l_orderkey = o_orderkey union all by name
        select * from orders join lineitem_change on l_orderkey = o_orderkey union all by name
        select * exclude (w), -o.w * l.w as w
        from orders_change o join lineitem_change l on l_orderkey = o_orderkey)"""
    sums = {
        "q1": f"""select l_returnflag, l_linestatus, sum(l_quantity * w), sum(l_extendedprice * w),
            sum({NET} * (1 + l_tax) * w), sum(l_discount * w), sum(w), {net}
            from {{lines}} where l_shipdate <= date '1998-09-02' group by all""",
        "q3": f"""select l_orderkey, o_orderdate, o_shippriority, {net}
            from {{sales}} join customer on c_custkey = o_custkey where c_mktsegment = 'BUILDING'
            and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15' group by all""",
        "q5": f"""select n_name, {net} from {{sales}} join customer on c_custkey = o_custkey
            join supplier on s_suppkey = l_suppkey and s_nationkey = c_nationkey
            join nation on n_nationkey = s_nationkey join region on r_regionkey = n_regionkey
            where r_name = 'ASIA' and o_orderdate between '1994-01-01' and '1994-12-31'
            group by all""",
    }
    for name, sql in sums.items():
        whole = sql.format(lines="(select *, 1 as w from lineitem)", sales=sold)
        pair.plain.execute(f"create or replace table hand_{name} as {whole}")
    appends = "".join(
        f"insert into hand_{name} {sql.format(lines='lineitem_change', sales=moved)};"
        for name, sql in sums.items()
    )
    times = []
    for _ in range(ROUNDS):
        pair.trade()
        times.append(timed(lambda: pair.plain.execute(f"begin; {appends} commit")))
    pair.refresh()
    for name, column in (("q1", "discounted"), ("q3", "revenue"), ("q5", "revenue")):
        [(by_hand,)] = pair.plain.sql(f"select sum(revenue) from hand_{name}").fetchall()
        if by_hand != sum(pair.store.table(name).read()[column].to_pylist()):
            raise AssertionError(f"the hand-written {name} differs")
    return Figure(f"S1 {scale}", ours, statistics.median(times), "the floor of hand-written SQL")


def cold_process(pair: Twins) -> Figure:
    def process(*arguments: str) -> float:
        command = [sys.executable, *arguments]
        return timed(
            lambda: subprocess.run(command, check=True, capture_output=True, env=environment())
        )

    folder = Path(pair.url).parent
    statements = "; ".join(f"create or replace table {n} as {sql}" for n, sql in HEADLINE.items())
    script = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()"
    ours, theirs = [], []
    for _ in range(3):
        pair.trade()
        pair.close()
        ours.append(
            process("-m", "tablewright", "refresh", "--project", str(folder), "--store", pair.url)
        )
        theirs.append(process("-c", script, str(folder / "plain.duckdb"), statements))
        pair.connect()
    pair.verify()
    times = map(statistics.median, (ours, theirs))
    return Figure("S1 in a cold process", *times, "a cold script that recomputes")


def each_query(pair: Twins) -> Iterator[Figure]:
    """Each query after S1's change; those that read no orders, after 0.1% of their offers move."""
    pair.define({f"tpch {number}": sql for number, sql in QUERIES.items()})
    times: dict[str, list[tuple[float, float, str]]] = {label: [] for label in pair.nodes}
    for _ in range(3):
        pair.trade()
        pair.revise("partsupp", "ps_supplycost", 0.001)
        for label, taken in times.items():
            seconds, strategy = pair.refresh(label)
            taken.append((seconds, pair.recompute(label), strategy))
    pair.verify()
    for label, taken in times.items():
        ours, theirs, strategies = zip(*taken, strict=True)
        title = f"TPC-H Q{label.split()[1]} ({'/'.join(sorted(set(strategies)))})"
        yield Figure(title, *map(statistics.median, (ours, theirs)), "create table as")


def shapes(pair: Twins) -> Iterator[Figure]:
    pair.define(SHAPES)
    for label in ("float sums", "latest per key"):
        pair.refresh(label)
        yield pair.race(label, pair.trade, label)
    pair.refresh("left join")
    title = "left join to a changed dimension"
    yield pair.race(title, lambda: pair.revise("customer", "c_acctbal", 0.001), "left join")


def any_change(pair: Twins, shares: tuple[float, ...]) -> Iterator[Figure]:
    pair.define(ANY_CHANGE)
    store = pair.store

    def by_hand(node: tw.Derived) -> float:
        return timed(lambda: store.table(f"{node.name}_by_hand").replace(store.sql(node.query)))

    for node in pair.nodes.values():
        by_hand(node)
    for share in shares:
        pair.revise("orders", "o_totalprice", share)
        for label, node in pair.nodes.items():
            pair.checkpoint()
            baseline = by_hand(node)
            pair.checkpoint()
            seconds, strategy = pair.refresh(label)
            pair.recompute(label)
            title = f"S2 {label}, {share:.0%} changed ({strategy})"
            limit = 1.2 + 0.05 / baseline
            yield Figure(title, seconds, baseline, "a query and replace", at_most=limit)
        pair.verify()


def chain(length: int = 20) -> Figure:
    """Small tables, where the cost is the number of statements."""
    queries = {f"step{n + 1}": f"select id, value + 1 as value from step{n}" for n in range(length)}
    nodes = [tw.derived(name, sql) for name, sql in queries.items()]
    with scratch_folder() as folder, tw.open(folder / "chain.duckdb", linger=600) as store:
        source = store.table("step0", key="id")
        source.replace([{"id": n, "value": n} for n in range(1_000)])
        store.refresh(*nodes)

        def by_hand() -> None:
            with store.transaction():
                for name, sql in queries.items():
                    rows = store.sql(
                        sql.replace("from step", "from hand").replace("hand0", "step0")
                    )
                    store.table(name.replace("step", "hand")).replace(rows)

        by_hand()
        ours, theirs = [], []
        for turn in range(ROUNDS):
            source.upsert([{"id": turn, "value": -turn - 1}])
            ours.append(timed(lambda: store.refresh(*nodes)))
            theirs.append(timed(by_hand))
        ends = [store.sql(f"from {name}{length} order by id") for name in ("step", "hand")]
        if ends[0] != ends[1]:
            raise AssertionError("the chain differs from a recompute")
    times = map(statistics.median, (ours, theirs))
    return Figure(f"chain of {length} small tables", *times, "queries and replace")


def against_materialized_views(scale: float) -> Figure:
    import psycopg

    with postgres_url() as url, twins(scale, url) as pair, psycopg.connect(url) as connection:
        pair.define(HEADLINE)
        connection.execute("set work_mem = '128MB'; analyze")
        for name, sql in HEADLINE.items():
            spelled = sql.replace("group by all", "group by 1, 3, 4").replace("90 day", "'90 days'")
            connection.execute(f"create materialized view view_{name} as {spelled}".encode())
        connection.commit()
        statement = "".join(f"refresh materialized view view_{name};" for name in HEADLINE)
        ours, theirs = [], []
        for _ in range(ROUNDS):
            pair.trade()
            ours.append(pair.refresh()[0])
            theirs.append(
                timed(lambda: (connection.execute(statement.encode()), connection.commit()))
            )
        pair.recompute()
        pair.verify()
    times = map(statistics.median, (ours, theirs))
    return Figure(f"S1 on PostgreSQL, SF{scale:g}", *times, "REFRESH MATERIALIZED VIEW")
