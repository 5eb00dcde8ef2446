"""Writer, refresh, readers: in that order, and only when a table has changed."""

import subprocess
import sys

import pytest

import tablewright as tw
from tests.pipelines.folder import states

FEED = """
    cases = tw.Table("anon.cases", columns={{"id": "integer", "n": "integer"}}, key="id")
    tw.derived("kept", "select * from anon.cases", requires={{"anon.cases": ["n >= 0"]}},
               on_violation={on_violation!r})
    @tw.pipeline(inputs=["total"], priority=1)
    def report(total):
        if switch("fail report"): raise ValueError
        note("total", total.read()["n"][0].as_py())
    @tw.pipeline(inputs=[cases])
    def raw(cases): note("rows", cases.count())
    @tw.pipeline(writes=tw.replace(cases))
    def load(feed): return [{{"id": i, "n": n}} for i, n in enumerate(feed)]
"""


def feed(folder, on_violation="error"):
    folder.write("select cast(sum(n) as bigint) as n from kept", "total.sql")
    return folder.write(FEED.format(on_violation=on_violation))


def day(folder, number, *counts, time="00:00"):
    return folder.tick(f"2026-05-{number:02}T{time}", resources={"feed": counts or None})


def test_one_tick_loads_refreshes_and_reads(anywhere):
    run = day(feed(anywhere), 1, 1, 2)
    assert run.ok and anywhere.journal() == ["total 3", "rows 2"], run
    assert [stage.node for stage in run.refresh] == ["kept", "total"]
    run = day(anywhere, 2, 1, 2)
    assert states(run) == {"load": "succeeded", "report": "not_due", "raw": "not_due"}
    assert len(run.refresh) == 0
    day(anywhere, 3, 2, 1, 0)
    assert anywhere.journal() == ["rows 3"]
    with tw.open(anywhere.url) as store:
        store.table("anon.cases").insert([{"id": 9, "n": 10}])
    day(anywhere, 3, time="09:00")
    assert anywhere.journal() == ["total 13", "rows 4"]


def test_an_edited_query_refreshes_with_no_change_in_its_source(folder):
    day(feed(folder), 1, 1, 2)
    folder.journal()
    folder.write("select max(n) as n from kept", "total.sql")
    day(folder, 1, time="09:00")
    assert folder.journal() == ["total 2"]


def test_nothing_reads_a_table_before_it_is_written(anywhere):
    run = day(feed(anywhere), 1, time="09:00")
    assert run.ok and "has not been written yet" in run["report"].reason
    assert anywhere.runs() == []
    assert not anywhere.load().invoke("raw", quiet=True).ok


def test_a_failed_first_load_is_not_an_empty_table_but_an_empty_load_is(anywhere):
    feed(anywhere)
    assert day(anywhere, 1, "not a number")["load"].state == "failed"
    assert day(anywhere, 1, time="09:00")["raw"].state == "blocked"
    assert anywhere.tick("2026-05-02", resources={"feed": []}).ok
    assert anywhere.journal() == ["total None", "rows 0"]


def test_a_failed_writer_blocks_its_readers(folder):
    day(feed(folder), 1, 1)
    run = day(folder, 2)
    assert states(run) == {"load": "failed", "report": "blocked", "raw": "blocked"}
    assert run["report"].reason == "load failed"
    run = folder.load().retry(resources={"feed": [5]}, quiet=True)
    assert run.ok and folder.journal()[-2:] == ["total 5", "rows 1"]


@pytest.mark.parametrize(
    ("on_violation", "trouble"), [("hold", "is held"), ("error", "could not be refreshed")]
)
def test_a_held_table_blocks_only_its_readers_until_it_is_fixed(anywhere, on_violation, trouble):
    day(feed(anywhere, on_violation), 1, 1)
    anywhere.journal()
    for run in day(anywhere, 2, 1, -1), day(anywhere, 2, time="00:01"):
        assert not run.ok and run["report"].reason == f"the table kept {trouble}"
    assert len(run.refresh) == 0 and anywhere.journal() == ["rows 2"]
    run = day(anywhere, 3, 1)
    assert run.ok and run["report"].state == "not_due", run
    assert anywhere.load().standing("2026-05-03").problems == []


def test_quarantine_is_a_notice(folder):
    run = day(feed(folder, "quarantine"), 1, 4, -1)
    assert run.ok and "kept is quarantined: 1 row" in run.notices[0]
    assert "total 4" in folder.journal()


def test_a_failing_reader_backs_off_until_its_table_changes(folder):
    feed(folder).on("fail report")
    assert day(folder, 1, 1)["report"].state == "failed"
    tried = [m for m in range(2, 60, 4) if not day(folder, 1, time=f"00:{m:02}").ok]
    assert tried == [6, 18, 42]
    folder.off("fail report")
    with tw.open(folder.url) as store:
        store.table("anon.cases").insert([{"id": 9, "n": 10}])
    assert day(folder, 1, time="00:59")["report"].state == "succeeded"


def test_every_on_a_reader_means_at_its_slots_only(folder):
    folder.write("""
        @tw.pipeline(every="hourly", writes=tw.replace("t"))
        def load(ctx): return [{"hour": ctx.slot.hour}]
        @tw.pipeline(inputs={"latest": "t"}, every="daily", start="02:00")
        def digest(latest): note(latest.read()["hour"][0])
    """)
    for hour in range(4):
        folder.tick(f"2026-05-05T0{hour}:00")
    assert folder.journal() == ["2"]


def test_an_input_stays_at_its_version_and_is_spared_by_prune(anywhere):
    anywhere.write("""
        @tw.pipeline(inputs=[tw.Table("t")])
        def read(t, ctx):
            ctx.store.table("t").replace([{"n": 2}])
            ctx.store.table("t").replace([{"n": 3}])
            ctx.store.prune(keep="0 seconds")
            note(t.read()["n"][0])
    """)
    with tw.open(anywhere.url) as store:
        store.table("t").replace([{"n": 1}])
    assert anywhere.tick("2026-05-05").ok and anywhere.tick("2026-05-05").ok
    assert anywhere.journal() == ["1", "3"]


def test_a_query_on_the_date_is_refreshed_each_day(folder):
    folder.write("tw.derived('ages', 'select current_date - born as days from people')")
    with tw.open(folder.url) as store:
        store.table("people", columns={"born": "date"}).replace([{"born": "2026-05-01"}])
    refreshed = [len(folder.tick(f"2026-05-{at}").refresh) for at in ("05", "05T12:00", "06")]
    assert refreshed == [1, 0, 1] and folder.rows("ages") == [(5,)]


def test_a_tick_polls_a_delta_source_and_feeds_a_sink(folder, tmp_path):
    import pyarrow as pa
    from deltalake import DeltaTable, write_deltalake

    source, sink = tmp_path / "in", tmp_path / "out"
    folder.write(f"""
        tw.Table("mirror", source=tw.delta({str(source)!r}))
        tw.derived("doubled", "select 2 * n as n from mirror", sink=tw.delta({str(sink)!r}))
        @tw.pipeline(inputs="doubled")
        def read(doubled): note(doubled.count())
    """)
    assert "mirror is failing" in folder.tick("2026-05-05").trouble()
    sink.write_text("in the way")
    write_deltalake(source, pa.table({"n": [1]}))
    assert "doubled is failing" in folder.tick("2026-05-05T01:00").trouble()
    sink.unlink()
    assert folder.tick("2026-05-05T02:00").ok
    write_deltalake(source, pa.table({"n": [2]}), mode="append")
    assert folder.tick("2026-05-05T03:00").ok and folder.journal() == ["1", "2"]
    assert sorted(DeltaTable(sink).to_pyarrow_table()["n"].to_pylist()) == [2, 4]


def test_an_idle_tick_imports_nothing_heavy(folder):
    feed(folder, "quarantine").write("@tw.resource\ndef feed(): return [1]", "feed.py")
    assert folder.tick(None, tick="1 day").ok
    program = (
        "import sys; from tablewright.cli import main; code = main(['run', '--quiet']);"
        "heavy = 'duckdb sqlglot pyarrow z3 cyclopts rich filelock'.split();"
        "print(code, [name for name in heavy if name in sys.modules])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder.root, capture_output=True, text=True
    )
    assert done.stdout == "0 []\n", done
