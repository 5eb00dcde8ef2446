"""What is checked before a commit, and what the commit holds."""

import subprocess
import sys
from datetime import date

import pytest

import tablewright as tw
from tablewright.pipelines.publish import staging
from tablewright.pipelines.publish.folder_swap import Folder
from tablewright.pipelines.publish.publisher import Publisher
from tests.pipelines.lab import WEEKS, rows


def loader(writes, body="return pull(week)", plans='tw.grid(week=script.get("weeks", WEEKS))'):
    return f"""
        @tw.pipeline(for_each=lambda script: {plans}, writes={writes})
        def load(week, pull, script, ctx):
            {body}
    """


BY_WEEK = 'tw.replace(cases, scope="week")'


def test_several_tables_change_in_one_commit_or_not_at_all(lab):
    lab.write(
        loader(
            f'[{BY_WEEK}, tw.upsert(tw.Table("totals", key="week", checks=["n < 9"]))]',
            'return {cases: pull(week), "totals": [{"week": week, "n": 2 * script["n"]}]}',
        )
    )
    written = lab.succeed(1).artifacts["load"]
    assert written == {"cases": tw.Write(1, 12, 0, 0), "totals": tw.Write(1, 6, 0, 0)}
    assert "n < 9" in lab.fail(5)
    assert lab.table() == rows(1)
    with tw.open(lab.url) as store:
        [commit] = store.log()
    assert commit.message == "load for 2026-01-05 00:00" and commit.run


def test_a_failed_first_run_creates_no_table(duck):
    duck.write(loader(BY_WEEK))
    duck.fail(fail=[6])
    with tw.open(duck.url) as store:
        assert store.tables() == []


@pytest.mark.parametrize(
    ("writes", "body", "problem"),
    [
        (BY_WEEK, "pull(week)", "plan week=1: PipelineError: The function returned None"),
        (BY_WEEK, "return pull(week) + pull(3)[:week // 4]", "plan week=4: DataError: 1 of the"),
        (BY_WEEK, "return [row | {'week': None} for row in pull(week)]", "its own scope"),
        (BY_WEEK, "return pull(week) * 2", "key"),
        (BY_WEEK, "return [row | {'n': 1.5} for row in pull(week)]", "column 'n'"),
        ('tw.replace(cases, scope="county")', "return []", "must name an argument of every plan"),
        ('[tw.insert(cases), tw.insert("t")]', "return {'cases': []}", "these keys: cases, t"),
        ('tw.upsert("t")', "return pull(week)", "needs a key"),
        ("tw.replace(cases)", "raise tw.Skip()", "tw.Skip needs each plan to have its own scope"),
        ('tw.replace(cases, commit="plan")', "return pull(week)", "its own scope"),
        (
            'tw.replace(cases, scope="week", expect={"county": COUNTIES})',
            "return pull(week)[:0 if week == 1 else 1]",
            "plan week=2: DataError: The plan's rows for 'cases' lack 1 of the 2 values expected "
            "in 'county': west.",
        ),
    ],
)
def test_refused_runs_leave_the_table_as_it_was(duck, writes, body, problem):
    duck.write(loader(BY_WEEK))
    duck.succeed(1)
    duck.write(loader(writes, body))
    assert problem in duck.fail(2)
    assert duck.table() == rows(1)


def test_a_skipped_plan_keeps_its_scope_and_zero_plans_write_nothing(lab):
    lab.write(loader(BY_WEEK))
    lab.succeed(1)
    lab.succeed(2, skip=[2], empty=[3])
    after = sorted(rows(1, [2]) + rows(2, [1, 4, 5, 6]))
    assert lab.table() == after
    assert not lab.succeed(3, weeks=[]).artifacts["load"]
    assert lab.table() == after


def test_a_scope_of_two_arguments_covers_their_combinations_only(lab):
    body = "return [script['plans'][ctx.index] | {'n': script['n']}]"
    lab.write(loader('tw.replace(cases, scope=["week", "county"])', body, 'script["plans"]'))
    lab.succeed(1, plans=tw.grid(week=[1, 2], county=["east", "west"]))
    lab.succeed(2, plans=[{"week": 1, "county": "east"}, {"week": 2, "county": "west"}])
    assert [n for *_, n in lab.table()] == [2, 1, 1, 2]


def test_scope_arguments_take_the_column_s_type(lab):
    writes = 'tw.replace(tw.Table("t", columns={"Week": "date"}), scope="week", commit="plan")'
    lab.write(loader(writes, 'return [{"week": week}]'))
    lab.succeed(weeks=["2026-01-05", date(2026, 1, 12)])
    assert lab.table("t") == [(date(2026, 1, 5),), (date(2026, 1, 12),)]
    assert "share one" in lab.fail(weeks=["2026-01-05", date(2026, 1, 5)])


@pytest.mark.parametrize("timing", ["", 'commit="plan"', "resume=True"])
def test_no_rows_at_all_is_an_outage_unless_allowed(duck, timing):
    duck.write(loader(f'tw.replace(cases, scope="week", {timing})'))
    duck.succeed(1, empty=WEEKS)
    duck.succeed(1)
    assert "looks like an outage" in duck.fail(2, empty=WEEKS)
    assert duck.table() == rows(1)
    duck.succeed(3, empty=[1, 2])
    assert duck.table() == rows(3, [3, 4, 5, 6])
    duck.write(loader(f'tw.replace(cases, scope="week", allow_empty=True, {timing})'))
    duck.succeed(4, empty=WEEKS)
    assert duck.table() == []


HARMLESS = """
    import pandas as pd
    import polars as pl

    FRAMES = [
        pa.table({"id": pa.array([1], pa.int8()), "x": [None], "note": [None]}),
        [],
        pl.DataFrame({"note": ["b"], "x": [2], "id": [2]}, schema_overrides={"id": pl.Int32}),
        pd.DataFrame(),
        pd.DataFrame({"id": [2**40], "x": [2.5], "note": [float("nan")]}),
        pa.table({"id": pa.array([], pa.string()), "x": [], "note": []}),
        [{"ID": 4, "x": None, "note": "d"}],
    ]
    columns = {"id": "bigint", "x": "double", "note": "text"}
"""


@pytest.mark.parametrize(
    "writes",
    ['tw.replace("t")', 'tw.insert("t", resume=True)', 'tw.insert(tw.Table("t", columns=columns))'],
)
@pytest.mark.parametrize("buffered", [1, 1_000])
def test_frames_that_differ_harmlessly_publish_together(lab, writes, buffered, monkeypatch):
    monkeypatch.setattr(staging, "_BUFFERED_TABLES", buffered)
    lab.write(f"""{HARMLESS}
    @tw.pipeline(for_each=tw.grid(i=range(len(FRAMES))), writes={writes})
    def load(i):
        return FRAMES[i]
    """)
    lab.succeed()
    assert lab.table("t") == [(1, None, None), (2, 2.0, "b"), (4, None, "d"), (2**40, 2.5, None)]


@pytest.mark.parametrize("timing", ["", "resume=True"])
@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        ({"id": 3, "x": "three"}, "Column 'x' of 't' is text here, and bigint in earlier plans"),
        ({"id": 3}, "lack the column 'x', unlike those of the plan week=1"),
        ({"id": 3, "x": 3, "y": 3}, "have the column 'y'"),
    ],
)
def test_a_real_mismatch_names_the_plan_and_the_column(duck, odd, problem, timing):
    body = f"return [{odd} if week == 3 else {{'id': week, 'x': week}}]"
    duck.write(loader(f'tw.replace("t", {timing})', body))
    reason = duck.fail()
    assert "lan week=3" in reason and problem in reason


def test_an_integer_is_not_rounded_to_fit_another_plan_s_float(duck):
    duck.write(loader('tw.replace("t")', "return [{'x': 2**53 + 1 if week == 1 else 0.5}]"))
    assert "Column 'x'" in duck.fail()


def test_a_frame_that_the_next_plan_changes_in_place_is_staged_as_returned(duck):
    duck.write("""
        import numpy
        values = numpy.zeros(1, "int64")

        @tw.pipeline(for_each=tw.grid(week=[1, 2]), writes=tw.replace("t"))
        def load(week):
            values[0] = week
            return pa.table({"week": values})
    """)
    duck.succeed()
    assert duck.table("t") == [(1,), (2,)]


def test_large_results_files_and_intervals_pass_through_private_staging(lab):
    lab.write("""
        import datetime, stat
        import pyarrow.parquet as pq
        from tablewright.api.runs import staging_folders

        @tw.pipeline(for_each=tw.grid(week=[1, 2, 3]),
                     writes=[tw.replace("t"), tw.replace("spans")])
        def load(week, ctx, script):
            path = script["calls"] + ".parquet"
            pq.write_table(pa.table({"i": range(week * 30_000, (week + 1) * 30_000)}), path)
            staging = staging_folders(ctx.store, ["t"])[0].parent
            folders = [staging, *(p for p in staging.rglob("*") if p.is_dir())] if ctx.last else []
            assert os.name == "nt" or all(stat.S_IMODE(p.stat().st_mode) == 0o700 for p in folders)
            return {"t": path, "spans": pa.table({"d": [datetime.timedelta(hours=week)] * 600_000})
                    if ctx.first else [{"d": datetime.timedelta(hours=week)}]}
    """)
    lab.succeed()
    with tw.open(lab.url) as store:
        found = store.sql("select count(distinct i) as n, min(i) as low, max(i) as high from t")
        assert found.to_pylist() == [{"n": 90_000, "low": 30_000, "high": 119_999}]
        assert store.table("spans").count("d = interval 1 hour") == 600_000
    assert lab.staged_files() == []


def test_a_crash_after_the_commit_neither_publishes_twice_nor_loses_the_files(lab):
    body = "(ctx.folder / f'{week}.txt').write_text('x'); return {'log': pull(week)}"
    lab.write(loader('[tw.insert("log"), tw.files("out")]', body))
    lab.crash(1, at=(Folder, "publish"))
    assert lab.table("log") == rows(1) and not (lab.root / "out").exists()
    written = lab.succeed(2, days=0).artifacts["load"]
    assert lab.pulled() == [] and lab.table("log") == rows(1)
    assert len(list(written["out"].glob("*.txt"))) == 6


def test_a_crash_before_the_commit_publishes_no_files(duck):
    body = "(ctx.folder / f'{week}.txt').write_text('x'); return {'log': pull(week)}"
    duck.write(loader('[tw.insert("log"), tw.files("out")]', body))
    duck.crash(1, at=(Publisher, "finish"))
    duck.fail(2, days=0, fail=[1])
    assert duck.table("log") == [] and not (duck.root / "out").exists()


def test_rows_are_kept_for_a_retry_when_another_program_holds_the_file(duck):
    with open(duck.root / "tablewright.toml", "a") as settings:
        settings.write("lock_timeout = '0.2 seconds'")
    duck.write(loader(BY_WEEK, "ctx.last and script['intrude'](ctx.store); return pull(week)"))
    program = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    others = []

    def intrude(store):
        store.close()
        command = [sys.executable, "-c", program, duck.url]
        others.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        others[0].stdout.readline()

    try:
        reason = duck.fail(1, intrude=intrude, skip=[2])
    finally:
        others[0].communicate(b"\n")
    assert "LockError" in reason and "staged rows were kept" in reason
    assert duck.project.retry("load", resources={"script": {}}, quiet=True).ok
    assert duck.table() == rows(1, [1, 3, 4, 5, 6])
    assert duck.staged_files() == []


@pytest.mark.parametrize(
    ("timing", "expected"),
    [
        ("", "1 write, 2 clear, 3 skip, 4 fail, 5 not run, 6 not run"),
        (
            'commit="plan"',
            "1 write, 1 swap, 2 clear, 2 swap, 3 skip, 4 fail, 5 write, 5 swap, 6 write, 6 swap",
        ),
    ],
)
def test_the_ledger_has_what_each_plan_did(duck, timing, expected):
    duck.write(loader(f'tw.replace(cases, scope="week", {timing})'))
    events = duck.events(duck.run(empty=[2], skip=[3], fail=[4])["load"].run)
    assert ", ".join(f"{event.label[-1]} {event.action}" for event in events) == expected


@pytest.mark.parametrize("workers", [1, 2])
def test_plans_that_commit_alone_go_on_after_one_fails(duck, workers):
    duck.write(loader('tw.replace(cases, scope="week", commit="plan")'))
    run = duck.run(options={"workers": workers}, fail=[1], revised={4: "many"})
    assert [error.plan for error in run.errors["load"]] == ["week=1", "week=4"]
    assert duck.table() == rows(1, [2, 3, 5, 6])


def test_the_ledger_has_what_plans_wrote_by_hand(duck):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(week=[1, 2]))
        def load(week, pull, ctx):
            ctx.store.table("staging").insert(pull(week))
            if ctx.last:
                ctx.store.table(cases).replace(ctx.store.table("staging").read())
                ctx.store.table("staging").replace([])
    """)
    events = duck.events(duck.succeed()["load"].run)
    assert [(event.plan, event.table, event.action, event.rows) for event in events] == [
        (0, "staging", "write", 2),
        (1, "staging", "write", 2),
        (1, "cases", "swap", 4),
        (1, "staging", "clear", 4),
    ]


def test_a_hand_written_commit_with_the_call_s_token_happens_once(duck):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(week=[1, 2, 3]))
        def load(week, pull, ctx):
            if not ctx.store.committed(ctx.token):
                found = pull(week)
                with ctx.store.transaction(token=ctx.token):
                    ctx.store.table("log").insert(found)
    """)
    duck.crash(1, kill=3)
    duck.succeed(2, days=0)
    assert duck.table("log") == rows(1, [1, 2]) + rows(2, [3])
    with tw.open(duck.url) as store:
        assert all(commit.run for commit in store.log())
