"""What the report says, and what it must never say."""

import html
import re
import shlex
import subprocess
import sys
from datetime import timedelta

import pytest

import tablewright as tw
from tablewright.cli import main
from tests.masters.builds import build, lift, master
from tests.report.institute import NOW, SECRET, SECRET_NUMBER, create, play

EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "x"}
DAILY = """
import tablewright as tw
visits = tw.Table("visits", columns={"day": "date", "n": "integer"}, key=["day"],
                  stale_after="2 days", corrections=True)
total = tw.derived("total", "select sum(n) as n from visits",
                   requires={"visits": ["n >= 0"]}, on_violation="hold")

@tw.pipeline(every="1 day", start="06:00", writes=tw.upsert(visits))
def load(ctx, n=1):
    return [{"day": ctx.today, "n": n}]
"""


def page_of(project, now=NOW, **options):
    return tw.write_report(project, now=now, **options).read_text(encoding="utf-8")


def section(page, name):
    return re.search(f'<section id="{name}".*?</section>', page, re.DOTALL)[0]


def words(page, name):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", section(page, name))).split())


def commands(page):
    return [shlex.split(html.unescape(text)) for text in re.findall("<code>(.*?)</code>", page)]


def test_a_troubled_project_is_described_without_its_data(tmp_path, url):
    page = page_of(play(tmp_path, url))
    verdict = words(page, "verdict")
    assert verdict.startswith("1 problem to fix and 2 things to look at")
    assert "load_samples is failing: ConnectionError in run 8, at pipelines/all.py:37." in verdict
    assert "Affected: samples , bulletin" in verdict
    assert commands(page) == [
        ["tablewright", "logs", "8"],
        ["tablewright", "retry", "load_samples"],
        ["tablewright", "quarantine", "rates", "cases"],
        ["tablewright", "correct", "pending", "cases"],
    ]
    assert "load_samples: failed" in words(page, "graph")
    assert "rates: quarantined" in words(page, "graph")
    assert "samples 1 clear, 4 write, 1 skipped, 1 failed, 3 not run" in words(page, "pipelines")
    assert "samples 1 clear, 8 write, 1 swap, 1 skipped" in words(page, "pipelines")
    assert 'title="plan 7: failed"' in page
    assert "load_counties 2026-03-03 05:00 UTC in 22 hours" in words(page, "upcoming")
    assert 'title="06:00: 14 runs of load_cases, load_samples"' in page
    assert re.search(r"cases ok v\d ~34 96 ", words(page, "tables"))
    assert "2026-W09" in words(page, "tables")
    assert "ensures n >= 0 proved ensures n < 100000 checked on data" in words(page, "contracts")
    assert "cases check no_drop(20%) checked on data" in words(page, "contracts")
    assert words(page, "quarantine").endswith("rates has set aside 2 rows of cases n >= 0 2")
    assert "cases 1 pending 0 applied 0 stale" in words(page, "corrections")
    for private in (SECRET, str(SECRET_NUMBER), f"{SECRET_NUMBER:,}", "2026-01-05", url):
        assert private not in page


def test_the_advised_commands_work(troubled, capsys):
    for _, *arguments in commands(page_of(troubled)):
        if arguments[0] != "retry":
            assert main([*arguments, "--project", str(troubled.settings.root)]) == 0
            assert SECRET in capsys.readouterr().out


def test_the_verdict_follows_the_project(tmp_path):
    project = create(tmp_path, DAILY)
    assert "no tick has run yet" in words(page_of(project), "verdict")
    assert "visits not written" in words(page_of(project), "tables")
    assert list(tmp_path.glob("warehouse*")) == []

    project.run(now=NOW, quiet=True)
    assert words(page_of(project), "verdict").startswith("Everything is fine")

    silent = words(page_of(project, NOW + timedelta(days=4)), "verdict")
    assert "The last tick was 4 days ago" in silent
    assert "visits is stale" in silent

    tomorrow = NOW + timedelta(days=1)
    project.run(now=tomorrow, resources={"n": -SECRET_NUMBER}, quiet=True)
    page = page_of(project, tomorrow)
    assert words(page, "verdict").startswith("1 problem to fix total is held")
    assert str(SECRET_NUMBER) not in page


def test_work_done_by_hand_shows(tmp_path):
    project = create(tmp_path, DAILY)
    project.run(now=NOW, quiet=True)
    with project.open_store() as store:
        corrections = store.corrections("visits")
        proposal = corrections.propose(NOW.date(), "n", prior=1, value=2, **EVIDENCE)
        corrections.decide(proposal.id, "accept")
        store.table("visits").replace([{"day": NOW.date(), "n": 7}])
        store.table("undeclared").insert([{"a": 1}, {"a": 2}])
    page = page_of(project)
    assert "visits has stale corrections: 1 correction that" in words(page, "verdict")
    assert "total behind" in words(page, "tables")
    assert re.search(r"undeclared ok v\d \+2 2 ", words(page, "tables"))
    assert "visits_corrections" not in page


def test_a_master_behind_its_parent_is_something_to_look_at(tmp_path):
    project = create(tmp_path, "")
    project.run(now=NOW, quiet=True)
    child, parent = tmp_path / "child", {"master": "cardiac", "libref": "c"}
    with project.open_store() as store:
        build(tmp_path)
        lift(tmp_path, master(tmp_path), store)
        build(child, hours=1)
        lift(child, master(child, "set c.first;", name="kid", parent=parent), store)
        corrections = store.corrections("cardiac")
        proposal = corrections.propose("K1", "age", prior=66, value=67, **EVIDENCE)
        corrections.decide(proposal.id, "accept")
    verdict = words(page_of(project), "verdict")
    assert verdict.startswith("Nothing is failing 1 thing to look at kid is behind its parent")


def test_an_empty_database_is_no_problem(tmp_path, postgres_url):
    page = page_of(create(tmp_path, DAILY, postgres_url))
    assert "visits not written" in words(page, "tables")
    assert words(page, "verdict").startswith("Nothing is failing")


def test_errors_of_files_and_functions_are_not_quoted(tmp_path):
    source = f"""{DAILY}
@tw.derived("model", inputs=[visits])
def model(visits):
    raise ValueError("{SECRET}")

@tw.pipeline(every="1 day")
def idle():
    print("{SECRET}")
    raise tw.Skip("{SECRET}")
"""
    create(tmp_path, source)
    (tmp_path / "pipelines" / "broken.py").write_text(f"\nint('{SECRET}')")
    project = tw.load(tmp_path)
    project.run(now=NOW, quiet=True)
    page = page_of(project)
    assert "is left out, for an error at pipelines/broken.py:2" in words(page, "verdict")
    assert "its refresh raised RefreshError, at pipelines/all.py:14" in words(page, "verdict")
    assert "idle skipped" in words(page, "pipelines")
    assert SECRET not in page


def test_a_run_whose_process_died_is_a_problem(tmp_path):
    project = create(
        tmp_path, "import os, tablewright as tw\n@tw.pipeline()\ndef dies(): os._exit(1)"
    )
    tick = [sys.executable, "-m", "tablewright", "run", "--now", NOW.isoformat()]
    subprocess.run(tick, cwd=tmp_path)
    page = page_of(project)
    assert "dies is failing: crash in run 1" in words(page, "verdict")
    assert "Run 1 crashed" in words(page, "pipelines")


def test_an_unreadable_store_is_a_finding(tmp_path):
    project = create(tmp_path, DAILY)
    (tmp_path / "warehouse.duckdb").write_bytes(b"not a database" * 1000)
    page = page_of(project)
    assert "The store is unreadable" in words(page, "verdict")
    assert "visits unknown" in words(page, "tables")


def test_one_failure_among_many_plans_stays_visible_in_a_small_page(tmp_path):
    source = """
    import tablewright as tw
    @tw.pipeline(for_each=tw.grid(n=range(2000)))
    def many(n):
        assert n != 1500
    """
    project = create(tmp_path, source)
    project.run(now=NOW, quiet=True)
    page = page_of(project)
    assert "1 failed, 499 not run" in words(page, "pipelines")
    assert re.search(r'title="plans 1471 to 1512: failed', page)
    assert len(section(page, "pipelines")) < 4000


def test_history_limits_the_runs_shown(troubled):
    assert words(page_of(troubled, history=1), "pipelines").count("Run ") == 5
    with pytest.raises(tw.DefinitionError, match="whole number"):
        page_of(troubled, history=0)


def test_the_command_replaces_only_a_report(troubled, tmp_path, capsys):
    target = tmp_path / "site" / "index.html"
    arguments = ["report", "--project", str(troubled.settings.root), "--output", str(target)]
    assert main(arguments) == main(arguments) == 0
    assert "load_samples" in target.read_text(encoding="utf-8")

    target.write_text("<h1>Our paper</h1>")
    assert main(arguments) == 1
    assert "is not a report" in capsys.readouterr().err
    assert [path.read_text() for path in target.parent.iterdir()] == ["<h1>Our paper</h1>"]
    assert main([*arguments[:-1], str(tmp_path)]) == 0
    assert (tmp_path / "report.html").exists()
