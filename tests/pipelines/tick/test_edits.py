"""What people do to a project between ticks: edit it, reset its store, mistype a time."""

import shutil
from pathlib import Path

import pytest

import tablewright as tw
from tablewright.cli import main
from tests.pipelines.folder import states

LOAD = """
    cases = tw.Table("cases", columns={"day": "integer"})
    @tw.pipeline(writes=tw.replace(cases))
    def load(ctx):
        if switch("fail"): raise ValueError
        return [{"day": ctx.today.day}]
"""
READ = """
    @tw.pipeline(inputs=["shown"])
    def announce(shown): note(*shown.read()["day"].to_pylist())
"""


def chain(folder):
    folder.write("select day from cases", "middle.sql")
    folder.write("select day from middle", "shown.sql")
    return folder.write(LOAD).write(READ, "read.py")


def conditions(folder, now):
    return {(p.name, p.condition) for p in folder.load().standing(now).problems}


def test_what_reads_a_deleted_query_waits_rather_than_going_stale(anywhere):
    assert chain(anywhere).tick("2026-05-01").ok
    (anywhere.root / "pipelines" / "middle.sql").unlink()
    run = anywhere.tick("2026-05-02")
    assert not run.ok and "middle is undeclared" in run.trouble()
    assert run["announce"].reason == "the table middle is no longer declared"
    standing = anywhere.load().standing("2026-05-02")
    assert {entry.table: entry.state for entry in standing.tables} == {
        "cases": "ok",
        "middle": "undeclared",
        "shown": "waiting",
    }
    assert {entry.pipeline: entry.state for entry in standing.pipelines}["announce"] == "blocked"
    page = tw.write_report(anywhere.load(), now="2026-05-02").read_text(encoding="utf-8")
    assert "no longer declared" in page
    assert chain(anywhere).tick("2026-05-02T00:15").ok
    assert anywhere.journal() == ["1", "2"]


def test_a_former_derived_table_may_be_read_as_it_stands(folder):
    chain(folder).tick("2026-05-01")
    (folder.root / "pipelines" / "middle.sql").unlink()
    assert folder.write('tw.Table("middle")', "frozen.py").tick("2026-05-02").ok
    assert folder.rows("shown") == [(1,)]


def test_the_name_of_a_dropped_derived_table_may_go_to_a_loaded_one(folder):
    chain(folder).tick("2026-05-01")
    (folder.root / "pipelines" / "middle.sql").unlink()
    with tw.open(folder.url) as store:
        store.drop("shown")
        store.drop("middle")
        store.table("middle").replace([{"day": 9}])
    assert folder.tick("2026-05-01T00:15").ok
    assert folder.journal() == ["1", "9"]


@pytest.mark.parametrize("by_hand", [False, True])
def test_readers_run_again_after_the_store_was_deleted(folder, by_hand):
    chain(folder).tick("2026-05-01")
    Path(folder.url).unlink()
    assert {entry.state for entry in folder.load().standing("2026-05-01").tables} == {"new"}
    if by_hand:
        folder.load().invoke("load", now="2026-05-02", only=True, quiet=True)
    folder.tick("2026-05-02")
    assert folder.journal() == ["1", "2"]


def test_readers_run_again_after_an_older_file_was_put_back(folder, tmp_path):
    chain(folder).tick("2026-05-01")
    shutil.copy(folder.url, tmp_path / "old")
    folder.tick("2026-05-02")
    shutil.copy(tmp_path / "old", folder.url)
    folder.tick("2026-05-03")
    assert folder.journal() == ["1", "2", "3"]


def test_a_reader_names_the_table_that_all_else_waits_for(anywhere):
    waits = "waits for the table cases, which has not been written yet"
    assert chain(anywhere).tick("2026-05-01T09:00")["announce"].reason == waits
    reasons = {entry.pipeline: entry.reason for entry in anywhere.load().status("2026-05-01T09:00")}
    assert reasons["announce"] == waits


def test_status_names_a_table_that_nothing_writes(anywhere):
    anywhere.write(LOAD).write('@tw.pipeline(inputs=tw.Table("case"))\ndef typo(): ...', "read.py")
    anywhere.tick("2026-05-01")
    [problem] = anywhere.load().standing("2026-05-01").problems
    assert problem.condition == "missing" and "Did you mean 'cases'?" in problem.detail


def test_a_tick_in_the_future_is_reported_and_can_be_taken_back(anywhere):
    chain(anywhere).tick("2126-05-01")
    assert not anywhere.tick("2126-05-04").notices
    run = anywhere.tick("2126-05-02")
    assert run["load"].state == "not_due" and "tablewright rewind" in run.notices[0]
    assert conditions(anywhere, "2126-05-02") == {("load", "ahead")}
    assert anywhere.load().rewind("2126-05-02") == ["load"]
    assert anywhere.load().rewind("2126-05-02") == []
    for day in (2, 2, 3, 4, 4):
        assert not anywhere.tick(f"2126-05-0{day}").notices
    assert anywhere.journal() == ["1", "4", "2", "3", "4"]


def test_an_edited_schedule_is_not_taken_for_a_tick_in_the_future(folder):
    folder.write('@tw.pipeline(start="01:00")\ndef daily(): note("ran")').tick("2126-05-01T01:00")
    folder.write('@tw.pipeline(start="20:00")\ndef daily(): note("ran")')
    assert not folder.tick("2126-05-01T01:15").notices
    assert folder.load().rewind("2126-05-01T01:15") == []


def test_retry_does_not_put_a_table_back_behind_a_later_load(anywhere):
    anywhere.write(LOAD).on("fail")
    anywhere.tick("2026-05-01")
    anywhere.off("fail")
    anywhere.tick("2026-05-02")
    with pytest.raises(tw.PipelineError, match="would put cases back"):
        anywhere.load().retry("load", now="2026-05-02T09:00", quiet=True)
    assert anywhere.rows("cases") == [(2,)]


def test_backfill_says_when_it_leaves_a_table_in_the_past(folder):
    folder.write(LOAD).tick("2026-05-03")
    project, options = folder.load(), {"now": "2026-05-03T09:00", "quiet": True}
    before = folder.rows("cases"), len(folder.runs())
    with pytest.raises(tw.PipelineError, match=r"replaces all of cases.*--force"):
        project.backfill("load", "2026-05-01", "2026-05-02", **options)
    assert (folder.rows("cases"), len(folder.runs())) == before
    [notice] = project.backfill("load", "2026-05-01", "2026-05-02", force=True, **options).notices
    assert "cases, which is left at the slot 2026-05-02" in notice
    assert not project.backfill("load", "2026-05-01", **options).notices


def test_a_backfill_may_not_leave_the_table_of_a_follower_in_the_past(folder):
    folder.write("""
        @tw.pipeline(every="1 day")
        def fetch(ctx): return ctx.today.day

        @tw.pipeline(inputs=[fetch], writes=tw.replace("cases"))
        def load(fetch): return [{"day": fetch}]
    """).tick("2026-05-03")
    project, options = folder.load(), {"now": "2026-05-03T09:00", "quiet": True}
    with pytest.raises(tw.PipelineError, match="load replaces all of cases"):
        project.backfill("fetch", "2026-05-01", "2026-05-02", **options)
    assert project.backfill("fetch", "2026-05-01", "2026-05-02", only=True, **options).ok
    assert project.backfill("fetch", "2026-05-01", "2026-05-03", **options).ok
    assert folder.rows("cases") == [(3,)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('tw.Table("t", key="a")', 'tw.Table("T", key="b")'),
        ('tw.Table("t", columns={"a": "text"})', 'tw.Table("t", columns={"a": "date"})'),
        ('tw.Table("t", stale_after="1 day")', 'tw.Table("t", stale_after="2 days")'),
        ('tw.Table("t", key="a")', 'tw.derived("t", "select 1 as a")'),
        ('tw.derived("t", "select 1 as a")', 'tw.Table("t", key="a")'),
    ],
)
def test_declarations_of_one_table_may_not_disagree(folder, first, second):
    [error] = folder.write(first, "a.py").write(second, "b.py").load().build_errors
    assert error.file == "pipelines/b.py" and "pipelines/a.py:2" in error.message


def test_declarations_of_one_table_add_up(folder):
    folder.write('tw.Table("t", stale_after="1 day", checks=["a > 0"]); tw.Table("d")', "a.py")
    folder.write('tw.Table("t", key="a", checks=["a > 0"]); tw.derived("d", "from t")', "b.py")
    project = folder.write('tw.Table("t"); tw.Table("d")', "c.py").load()
    assert not project.build_errors and list(project.derived) == ["d"]
    assert (project.tables["t"].key, project.tables["t"].stale_after) == (("a",), 86_400)


@pytest.mark.parametrize("target", ['"t"', 'tw.Table("t", key="a")'])
def test_a_write_obeys_what_is_declared_elsewhere(folder, target):
    folder.write('tw.Table("t", key="a", checks=["a > 0"])', "tables.py")
    folder.write(f"@tw.pipeline(writes=tw.upsert({target}))\ndef load(): return [dict(a=-1)]")
    assert [error.type for error in folder.tick("2026-05-03").errors["load"]] == ["ContractError"]


def test_doubts_find_what_would_fail_or_overwrite(folder):
    folder.write("""
        @tw.resource
        def api(): ...
        @tw.pipeline(for_each=tw.grid(week=[1]), select=lambda week, api: 1, args={"n": 1},
                     writes=tw.replace("t"))
        def sound(week, data, n, ctx, other=1): ...
        @tw.pipeline(for_each=lambda ctx: [], inputs=sound, writes=tw.replace("t", scope="week"))
        def unknowable(week, sound): ...
        @tw.pipeline(for_each=tw.grid(week=[1]))
        def typo(wek): ...
        @tw.pipeline(writes=tw.replace("T"))
        def rival(): ...
    """)
    doubts = {doubt.name: doubt.message for doubt in folder.load().doubts()}
    assert list(doubts) == ["typo", "rival"]
    assert "Did you mean 'week'?" in doubts["typo"] and "as sound does" in doubts["rival"]


def test_an_export_that_misses_its_folder_fails_the_first_time_too(folder):
    run = folder.write('@tw.pipeline(writes=tw.files("out"))\ndef out(): ...').tick("2026-05-01")
    assert states(run) == {"out": "failed"} and not (folder.root / "out").exists()


def test_our_own_errors_show_only_the_users_frames(folder):
    folder.write('@tw.pipeline\ndef ask(ctx): ctx.store.sql("from nowhere")')
    [failure] = folder.tick("2026-05-01").errors["ask"]
    assert failure.traceback.count('File "') == 1 and "main.py" in failure.traceback
    assert "There is no table 'nowhere'" in failure.traceback


def test_commands_that_look_create_no_store(anywhere):
    chain(anywhere)
    for command in ("status", "report", "run --dry-run", "logs", "log", "tables", "release"):
        main([*command.split(), "--project", str(anywhere.root)])
    with pytest.raises(tw.NotFoundError):
        tw.open(anywhere.url, create=False)


def test_logs_suggests_a_name(folder, capsys):
    folder.write(LOAD).tick("2026-05-01")
    for extra in ([], ["--history"]):
        assert main(["logs", "lod", *extra, "--project", str(folder.root)]) == 1
        assert "Did you mean 'load'?" in capsys.readouterr().err


def test_a_log_file_on_the_command_line_is_relative_to_the_caller(folder, tmp_path, monkeypatch):
    folder.write('@tw.pipeline\ndef talk(): print("hello")')
    monkeypatch.chdir(tmp_path)
    assert main(["invoke", "talk", "--log-to-file", "my.log", "--project", str(folder.root)]) == 0
    assert "hello" in (tmp_path / "my.log").read_text()


@pytest.mark.parametrize("name", ['"middle.sql"', 'f"{name}.sql"'])
def test_a_typo_in_python_does_not_strip_the_contract_of_a_query_file(folder, name):
    contract = f"""
        from pathlib import Path
        name = "middle"
        tw.derived(name, Path(__file__).with_name({name}), on_violation="quarantine",
                   requires={{"cases": ["day < 2"]}})
    """
    assert chain(folder).write(contract, "contract.py").tick("2026-05-01").ok
    run = folder.write(contract + "    oops(", "contract.py").tick("2026-05-02")
    assert "may give this query a contract" in run.trouble()
    assert folder.rows("middle") == folder.rows("shown") == [(1,)]


def test_a_typo_in_python_leaves_other_query_files_alone(folder):
    chain(folder).write('store.sql("from t"); Path("other.sql"); oops(', "broken.py")
    assert len(folder.tick("2026-05-01").build_errors) == 1 and folder.journal() == ["1"]


def test_a_tables_function_that_fails_is_reported_with_its_line(folder):
    folder.write(LOAD).write(
        """
        @tw.derived("fit", inputs=["cases"])
        def fit(cases):
            return cases["nothing"]
        """,
        "fit.py",
    )
    assert "(at fit.py:4)" in folder.tick("2026-05-01").trouble()


@pytest.mark.parametrize(("name", "hint"), [("cases", "written by load"), ("shown", "refresh")])
def test_invoking_a_table_says_what_makes_it(folder, name, hint):
    with pytest.raises(tw.NotFoundError, match=hint):
        chain(folder).load().invoke(name)


def test_new_does_not_break_a_pipeline_by_taking_its_name(folder):
    assert main(["new", "load", "--project", str(folder.write(LOAD).root)]) == 1
    assert not folder.load().build_errors
