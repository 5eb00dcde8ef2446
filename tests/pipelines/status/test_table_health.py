"""Tables that are not well, and what is said when the store, the ledger or a file is unreadable."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import tablewright as tw

ALERTS = {"alerts": "${ALERT_URL}"}
TABLE = """
cases = tw.Table("cases", columns={"id": "integer", "n": "integer"}, key="id", corrections=True)
"""
LOAD = """
@tw.pipeline(writes=tw.replace("cases"))
def load():
    assert not switch("fail")
    return [{"id": id, "n": n} for id, n in enumerate([1, -1, -2, 200, -300, 4])]
"""
KEPT = """
tw.derived("kept", "from cases", on_violation="quarantine",
           requires={"cases": ["n >= 0", "abs(n) < 100", "n <> 7"]})
"""
EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "x"}


@contextmanager
def notebook(folder):
    program = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", program, folder.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield
        finally:
            process.communicate(b"\n")


def test_a_table_renamed_in_the_code_is_orphaned_until_it_is_dropped(anywhere, look, alerted):
    source = LOAD + 'tw.derived("total", "select sum(n) as n from cases")'
    anywhere.configure(**ALERTS)
    anywhere.write(source).tick("2026-05-01")
    anywhere.write(source.replace("cases", "flu").replace("total", "flu_total")).tick("2026-05-02")
    seen = look(anywhere, "2026-05-02")
    assert list(seen.findings) == [("cases", "orphaned"), ("total", "orphaned")]
    assert seen.rows["cases"]["reason"] == "nothing writes or refreshes it any more"
    assert len(alerted()) == 2
    with tw.open(anywhere.url) as store:
        store.drop("total")
    anywhere.write('tw.Table("cases")', "frozen.py").tick("2026-05-02T00:15")
    assert alerted() == [f"The table {name} is no longer orphaned." for name in ("cases", "total")]


def test_a_table_whose_loader_was_deleted_is_orphaned_until_it_is_loaded(folder, look):
    folder.write(TABLE + LOAD).tick("2026-05-01")
    assert list(look(folder.write(TABLE), "2026-05-01").findings) == [("cases", "orphaned")]
    with tw.open(folder.url) as store:
        store.table("cases").insert([{"id": 9, "n": 9}])
        store.table("by_hand").insert([{"n": 1}])
        store.refresh(tw.derived("by_script", "from by_hand"))
    assert not look(folder, "2026-05-01").findings


def test_a_ledger_of_the_first_release_shows_orphans_and_stopped_ticks(folder, look):
    folder.configure(tick=None)
    folder.write(LOAD).tick("2026-05-01", tick="1 hour")
    with closing(sqlite3.connect(f"{folder.url}.tw/ledger.sqlite")) as ledger, ledger:
        newer = ledger.execute("delete from ledger_marks where key in ('tick end', 'origins')")
        assert newer.rowcount == 2
    found = look(folder.write(LOAD.replace("cases", "flu")), "2026-06-02").findings
    assert list(found) == [("project", "overdue"), ("cases", "orphaned")]


def test_a_file_that_stops_building_is_one_finding_and_no_recovery(folder, look, alerted):
    folder.configure(**ALERTS)
    folder.write(TABLE, "tables.py").write("from cases", "shown.sql").write(LOAD).tick("2026-05-01")
    folder.on("fail")
    folder.tick("2026-05-02")
    assert len(alerted()) == 1
    folder.write("1 / 0" + LOAD).tick("2026-05-03")
    assert alerted() == [
        "The file pipelines/main.py is not building: what it declares is left out, for an error "
        "at pipelines/main.py:2. Affected: load, cases, shown."
    ]
    seen = look(folder, "2026-05-03")
    assert seen.states() == {"cases": "orphaned", "shown": "affected"}
    assert "nothing writes or refreshes it" in seen.words("tables")
    assert seen.words("counts").startswith("Pipelines unknown")
    assert "No pipelines" not in seen.page + seen.text
    folder.write(LOAD).tick("2026-05-03T00:15")
    assert alerted() == ["The file pipelines/main.py has recovered."]


def test_what_follows_a_query_that_does_not_build_is_no_finding_of_its_own(folder, look):
    folder.write("selec 1 frm", "a.sql").write("from a", "b.sql").write("from b", "c.sql")
    folder.tick("2026-05-01")
    [finding] = look(folder, "2026-05-01").findings.values()
    assert [part["name"] for part in finding["affected"]] == ["b", "c"]


@pytest.mark.parametrize(
    ("broken", "reader"),
    [
        ("pipelines/main.py", "import main"),
        ("pipelines/main.py", "tw.pipeline(name=__name__, inputs='load')(lambda: 1)"),
        ("helpers.py", "import helpers"),
    ],
)
def test_files_that_lack_what_one_file_defines_share_its_finding(folder, look, broken, reader):
    (folder.root / "helpers.py").touch()
    folder.write(LOAD).write(reader, "a.py").write(reader, "z.py").write("1 / 0", "other.py")
    folder.tick("2026-05-01")
    (folder.root / broken).write_text("1 / 0")
    found = look(folder, "2026-05-01").findings
    first = "pipelines/a.py" if broken == "helpers.py" else broken
    assert {file for file, _ in found} == {first, "pipelines/other.py"}
    assert any("z" in part["name"] for part in found[first, "not building"]["affected"])


def test_each_rule_of_a_quarantine_has_its_count(anywhere, look):
    anywhere.write(TABLE + LOAD + KEPT).tick("2026-05-01")
    assert look(anywhere, "2026-05-01").words("quarantine") == (
        "Quarantine kept has set aside 4 rows of cases n >= 0 3 abs(n) < 100 2 n <> 7 0"
    )


def test_stale_corrections_reach_status_and_alerts(anywhere, look, alerted):
    anywhere.configure(**ALERTS)
    anywhere.write(TABLE + LOAD.replace('"cases"', "cases")).tick("2026-05-01")
    with tw.open(anywhere.url) as store:
        corrections = store.corrections("cases")
        corrections.decide(corrections.propose(0, "n", prior=1, value=2, **EVIDENCE).id, "accept")
        store.table("cases").replace([{"id": 0, "n": 7}])
    assert list(look(anywhere, "2026-05-01").findings) == [("cases", "stale corrections")]
    for minute in (15, 30):
        anywhere.tick(f"2026-05-01T00:{minute}")
    [line] = alerted()
    assert line.startswith("The table cases has stale corrections: 1 correction")


def test_a_locked_store_is_unknown_and_clears_no_alert(folder, look, alerted):
    folder.configure(lock_timeout="0.1 seconds", **ALERTS)
    folder.write(TABLE + LOAD + KEPT).tick("2026-05-01")
    assert len(alerted()) == 1
    with notebook(folder):
        seen = look(folder, "2026-05-01")
        with pytest.raises(tw.LockError):
            Path(folder.url).touch()
            folder.tick("2026-05-01T00:15")
    assert seen.code == 1 and seen.rows["cases"]["state"] == "unknown"
    for section in ("quarantine", "corrections", "contracts"):
        assert seen.words(section).endswith("Not known: the store could not be read.")
    assert "Conditions unknown" in seen.words("counts")
    assert "Close what holds it" in seen.words("verdict")
    assert alerted() == ["The store is unreadable: its tables were not checked (LockError)."]
    folder.tick("2026-05-01T00:30")
    assert alerted() == ["The store has recovered."]


def test_a_run_that_found_the_store_locked_says_that_its_slot_is_due(folder, look):
    folder.configure(lock_timeout="0.1 seconds")
    folder.write(LOAD).tick("2026-05-01")
    with notebook(folder):
        folder.tick("2026-05-02")
    seen = look(folder, "2026-05-02")
    assert seen.code == 1 and "The store was locked, so its slot is still due" in seen.text


def test_a_store_that_a_run_holds_is_no_problem_until_the_run_hangs(folder, look, alerted):
    folder.configure(lock_timeout="0.1 seconds", **ALERTS)
    folder.write("""
        tw.derived("d", "from t")
        @tw.pipeline(outputs=tw.Table("t"))
        def load(ctx):
            with ctx.store.transaction():
                ctx.store.table("t").insert([{"n": 1}])
                note("holding"); pause("gate")
    """).tick("2026-05-01")
    folder.on("gate")
    folder.spawn("2026-05-02")
    folder.wait_for("holding", 2)
    seen = look(folder, "2026-05-02")
    assert seen.code == 0 and seen.text.startswith("The store was not checked")
    assert seen.states() == {"load": "running", "t": "unknown", "d": "unknown"}
    with pytest.raises(tw.LockError):
        folder.tick("2026-05-03")
    [line] = alerted()
    assert line.startswith("The pipeline load seems hung")


def test_a_damaged_ledger_is_unknown(folder, look):
    folder.write(LOAD).tick("2026-05-01")
    Path(f"{folder.url}.tw", "ledger.sqlite").write_bytes(b"not a ledger" * 1000)
    seen = look(folder, "2026-05-01")
    assert list(seen.findings) == [("ledger", "unreadable")] and seen.code == 1
    assert seen.states() == {"load": "unknown", "cases": "unknown"}
    assert "Last tick: unknown" in seen.text and "Last tick unknown" in seen.words("counts")


def test_a_server_that_cannot_be_reached_is_unknown(folder, look, tmp_path):
    folder.configure(store=f"postgresql://ana:hunter2@/registry?host={tmp_path}")
    seen = look(folder.write(LOAD), "2026-05-01")
    assert list(seen.findings) == [("ledger", "unreadable"), ("store", "unreadable")]
    assert set(seen.states().values()) == {"unknown"} and "hunter2" not in seen.text + seen.page


def test_a_store_that_was_deleted_is_missing(folder, look):
    folder.write(LOAD).tick("2026-05-01")
    Path(folder.url).unlink()
    assert list(look(folder, "2026-05-01").findings) == [("store", "missing")]


def test_an_idle_tick_with_alerts_and_findings_imports_nothing_heavy(folder, look, alerted):
    folder.configure(**ALERTS)
    folder.write(TABLE + LOAD + KEPT).tick("2026-05-01")
    assert len(alerted()) == len(look(folder, "2026-05-01").findings) == 1
    heavy = "{'duckdb', 'pyarrow', 'sqlglot', 'z3', 'apprise'}"
    check = f"import atexit; atexit.register(lambda: {heavy} & set(sys.modules) and os._exit(3))"
    assert folder.spawn("2026-05-01T00:15", f"import os; {check}").wait() == 0


@pytest.mark.parametrize("options", ["", ', stale_after="9 days"'])
@pytest.mark.parametrize("reload", ["tick", "invoke"])
def test_a_load_that_a_backup_lacks_is_reported(folder, look, alerted, options, reload):
    folder.configure(**ALERTS)
    folder.write(f"""
        @tw.pipeline(writes=tw.replace(tw.Table("cases"{options})))
        def load(): return [{{"n": 2 if switch("revised") else 1}}]
    """).tick("2026-05-01")
    with tw.open(folder.url) as store:
        store.backup(folder.root / "backup.duckdb")
    folder.on("revised")
    folder.tick("2026-05-02")
    shutil.copy(folder.root / "backup.duckdb", folder.url)
    assert list(look(folder, "2026-05-02").findings) == [("cases", "undone")]
    folder.tick("2026-05-02T00:15")
    brief = "the store is older than the load of 2026-05-02 00:00 UTC"
    assert alerted() == [f"The table cases lacks its last load: {brief}."]
    # Even a load that changes nothing ends it.
    folder.off("revised")
    if reload == "invoke":
        folder.load().invoke("load", only=True, now="2026-05-02T00:20", quiet=True)
    folder.tick("2026-05-03" if reload == "tick" else "2026-05-02T00:30")
    assert alerted() == ["The table cases has recovered."]


def test_a_load_that_a_correction_hides_is_not_taken_for_undone(anywhere, look):
    source = LOAD.replace("[1,", '[2 if switch("revised") else 1,')
    anywhere.write(TABLE + source).tick("2026-05-01")
    with tw.open(anywhere.url) as store:
        corrections = store.corrections("cases")
        corrections.decide(corrections.propose(0, "n", prior=1, value=2, **EVIDENCE).id, "accept")
    anywhere.on("revised")
    assert anywhere.tick("2026-05-02").ok
    assert ("cases", "undone") not in look(anywhere, "2026-05-02").findings
