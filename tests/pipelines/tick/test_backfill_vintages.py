"""A backfill reads what was known at each slot, however a pipeline reads."""

import pytest

import tablewright as tw

NOW = {"now": "2024-01-04T12:00", "quiet": True}
TABLES = """
cases = tw.Table("cases", key="k", columns={"k": "integer", "n": "integer"}, vintages=True)
people = tw.Table("people", columns={"people": "integer"})
total = tw.derived("total", "select sum(n * people) as n from cases, people")

def n(table): return table.read()["n"][0].as_py()
"""


def publish(folder, **by_day):
    with tw.open(folder.url) as store:
        store.table("people", columns={"people": "integer"}).replace([{"people": 1}])
        cases = store.table("cases", key="k", columns={"k": "int", "n": "int"}, vintages=True)
        for day, n in by_day.items():
            cases.replace([{"k": 1, "n": n}], as_of=f"2024-01-0{day[-1]}")


def project(folder, source):
    publish(folder, jan1=10, jan2=20, jan3=30, jan4=40)
    return folder.write(TABLES + source).load()


def test_every_way_to_read_is_as_of_the_slot(anywhere):
    loaded = project(
        anywhere,
        f"""
from concurrent.futures import ThreadPoolExecutor
import pyarrow as pa

@tw.resource
def own_store():
    with tw.open({anywhere.url!r}) as store:
        yield store

# The slot falls on the next day in the store's zone.
@tw.pipeline(every="1 day", start="22:00", tz="America/New_York", inputs=[cases, total, people])
def model(ctx, cases, total, own_store):
    store = ctx.store
    readers = [cases, total, ctx.inputs["total"], store.table("total"), store.table(cases).pinned()]
    with ThreadPoolExecutor(1) as pool:
        seen = [*pool.map(n, readers), *map(n, [*readers, own_store.table("total")])]
    seen += [pa.table(total)["n"][0], store.sql("select max(n) from cases_vintages")[0][0]]
    seen += [10 * store.table("cases_vintage_dates").count()]
    note(*set(map(str, seen)), cases.read(as_of="2024-01-03")["n"][0])
    if switch("changes"): total.changes()
""",
    )
    run = loaded.backfill("model", "2024-01-01", "2024-01-02", **NOW)
    assert anywhere.journal() == ["10 30", "20 30"], run.trouble()
    assert run.notices == ["model reads today's people at every slot, for lack of vintages."]
    assert loaded.backfill("model", "2024-01-01", dry_run=True, **NOW).notices[-1] == run.notices[0]
    assert loaded.invoke("model", **NOW).ok
    assert anywhere.journal() == ["40 30"]
    assert "no vintage as of" in loaded.backfill("model", "2023-12-31", **NOW).trouble()
    anywhere.on("changes")
    assert "when rows were loaded" in loaded.backfill("model", "2024-01-01", **NOW).trouble()


@pytest.mark.parametrize("where", ["workers", "dask"])
def test_in_workers(folder, where, request):
    source = """
parts = [{"part": 1}, {"part": 2}]

@tw.pipeline(every="1 day", inputs=[total], for_each=parts, writes=tw.insert("seen"))
def model(ctx, total, part):
    return [{"day": ctx.today.day, "n": n(%s)}]
"""
    if where == "dask":
        source, how = source % "total", f"dask:{request.getfixturevalue('cluster').address}"
        options = {"executor": how}
    else:
        source, options = (
            source % "total if part == 1 else ctx.store.table('total')",
            {"workers": 2},
        )
    run = project(folder, source).backfill("model", "2024-01-01", "2024-01-02", **NOW, **options)
    assert run.ok, run.trouble()
    assert folder.rows("seen") == [(1, 10), (1, 10), (2, 20), (2, 20)]
    if where == "dask":
        dated = source.replace("n(total)", "total.count(as_of='2024-01-01')")
        run = folder.write(TABLES + dated).load().invoke("model", **NOW, **options)
        assert "cannot be read as of a date" in run.trouble()


def test_a_retry_is_still_part_of_the_backfill(folder):
    loaded = project(
        folder,
        """
@tw.pipeline(every="1 day", inputs=[total])
def model(total):
    note("model", n(total))
    assert not switch("model")

@tw.pipeline(inputs=[model, total])
def score(total):
    note("score", n(total))
    assert not switch("score")
""",
    )
    folder.on("model"), folder.on("score")
    assert not loaded.backfill("model", "2024-01-02", "2024-01-02", **NOW).ok
    folder.off("model")
    assert not loaded.retry(**NOW).ok
    folder.off("score")
    assert loaded.retry(**NOW).ok
    assert folder.journal() == ["model 20", "model 20", "score 20", "score 20"]


def test_what_follows_tables_is_back_in_the_present_after_the_next_tick(folder):
    loaded = project(
        folder,
        """
@tw.pipeline(every="1 day", writes=tw.upsert(tw.Table("days", key="day")))
def model(ctx): return [{"day": ctx.today.day}]

@tw.pipeline(inputs=["days", total])
def report(total): note(n(total))
""",
    )
    loaded.invoke("model", **NOW)
    loaded.backfill("model", "2024-01-02", "2024-01-02", **NOW)
    loaded.run(**NOW), loaded.run(**NOW)
    assert folder.journal() == ["40", "20", "40"]


def test_skip_unchanged_sees_the_slot_and_a_revised_vintage(folder):
    loaded = project(
        folder,
        """
@tw.pipeline(every="1 day", inputs=[total], writes=tw.insert("seen"),
             select=lambda: 1, skip_unchanged=True)
def model(total, data):
    return [{"n": n(total), "first": total.read(as_of="2024-01-01")["n"][0].as_py()}]
""",
    )
    loaded.backfill("model", "2024-01-02", "2024-01-03", **NOW)
    loaded.invoke("model", **NOW), loaded.invoke("model", **NOW)
    publish(folder, jan1=11)
    loaded.invoke("model", **NOW)
    assert folder.rows("seen") == [(20, 10), (30, 10), (40, 10), (40, 11)]


def test_a_loader_sees_the_vintages_that_it_has_written_so_far(folder):
    loaded = folder.write(
        TABLES
        + """
@tw.pipeline(every="1 day", writes=tw.replace(cases))
def load(ctx):
    note(ctx.store.table(cases).read()["n"].to_pylist())
    return [{"k": 1, "n": ctx.today.day}]
"""
    ).load()
    assert loaded.backfill("load", "2024-01-01", "2024-01-03", only=True, **NOW).ok
    assert loaded.backfill("load", "2024-01-02", "2024-01-02", only=True, **NOW).ok
    assert folder.journal() == ["[]", "[1]", "[2]", "[2]"]


def test_a_delete_sees_the_slot_and_a_sink_the_present(folder):
    loaded = project(
        folder,
        """
from pathlib import Path

@tw.pipeline(every="1 day")
def model(ctx):
    store, path = ctx.store, Path(__file__).parents[1] / "shared.csv"
    store.table("open").replace([{"n": 20}, {"n": 40}])
    store.table("open").delete("n in (select n from cases)")
    store.refresh(tw.derived("shared", "select n from cases", sink=tw.file(path)))
    note(*path.read_text().split())
""",
    )
    assert loaded.backfill("model", "2024-01-02", "2024-01-02", **NOW).ok
    assert (folder.rows("open"), folder.journal()) == ([(40,)], ["n 40"])


def test_a_query_that_was_edited_since_the_latest_release(folder):
    source = """
@tw.pipeline(every="1 day", inputs=[total])
def model(total): note(n(total))
"""
    assert project(folder, source).invoke("model", **NOW).ok
    with tw.open(folder.url) as store:
        store.release("paper")
    # The edit changes no row of today's.
    edited = folder.write(TABLES.replace("sum(n * people)", "sum(2 * n * people - 40)") + source)
    assert edited.load().backfill("model", "2024-01-03", "2024-01-03", **NOW).ok
    assert folder.journal() == ["40", "20"]
