"""Listings, from Python and from the command line."""

import dataclasses
import json
import subprocess
import sys

import pytest

import tablewright as tw
from tablewright.cli import main
from tests.pipelines.folder import utc

PROJECT = """
    tw.derived("d", "select * from t")
    @tw.pipeline(every="12 hours", start="05:50", flags=["a", "<b>"], labels={"team": "flu"},
                 writes=tw.replace("t"))
    def load(ctx):
        ctx.log.info("loading")
        if switch("fail"): raise ValueError("no good")
        return [{"n": 1}]
    @tw.pipeline(inputs=[load], tz="Asia/Tokyo")
    def follow(): pass
    @tw.pipeline(inputs="d")
    def read(): pass
    @tw.pipeline(cron="0 7 * * *", skip=True)
    def paused(): pass
"""
NOW = "2026-05-05T06:00"


@pytest.fixture
def command(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder.write(PROJECT).root)

    def call(*arguments, code=0):
        assert main(arguments) == code
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return call


def test_schedule_network_and_flags(folder):
    project = folder.write(PROJECT).load()
    load, follow, *_ = project.schedule()
    assert dataclasses.is_dataclass(load)
    assert (load.file, load.every, load.labels) == (
        "pipelines/main.py",
        "12 hours",
        {"team": "flu"},
    )
    assert (follow.every, follow.inputs) == (None, ["load"])
    assert {(edge.source, edge.target) for edge in project.network()} == {
        ("load", "t"),
        ("load", "follow"),
        ("t", "d"),
        ("d", "read"),
    }
    assert str(project.flags()) == "pipeline  flag\nload      a\nload      <b>"
    assert "&lt;b&gt;" in project.flags()._repr_html_()


def test_run_sequence(folder):
    project = folder.write(PROJECT).load()

    def names(*arguments, **options):
        return [run.pipeline for run in project.run_sequence(*arguments, start=NOW, **options)]

    assert names(3) == ["load", "follow", "load"]
    assert names(end="2026-05-06T05:50", only_primary=True) == ["load", "load"]
    assert names(2, include_skipped=True) == ["paused", "load"]
    first, second = project.run_sequence(2, start=NOW)
    assert first.time == second.time == utc("2026-05-05T17:50")
    assert (first.primary, second.primary, second.time.hour) == (True, False, 2)
    with pytest.raises(tw.DefinitionError, match="whole number"):
        project.run_sequence(-1)


def test_slot_usage(folder):
    project = folder.write(PROJECT).load()
    usage = project.slot_usage("15 minutes", start=NOW)
    assert len(usage) == 24
    assert [(s.slot, s.n_runs, s.pipelines) for s in usage if s.n_runs] == [
        ("06:00", 2, ["load", "follow"]),
        ("18:00", 2, ["load", "follow"]),
    ]
    assert [s.slot for s in project.slot_usage("5 minutes", by="minute") if s.n_runs] == [
        "05:50",
        "17:50",
    ]
    assert [s.n_runs for s in project.slot_usage(by="weekday", start=NOW)] == [4] * 7


def test_looking_creates_nothing(command, tmp_path):
    for name in ("status", "logs", "schedule", "next", "slots", "graph"):
        assert command(name).strip()
        assert command(name, "--json") is not None
    assert "-->" in command("graph", "--mermaid")
    assert len(command("next", "-n", "3", "--json")) == 3
    assert list(tmp_path.glob("warehouse*")) == []


def test_a_failure_from_tick_to_retry(command, folder):
    folder.on("fail")
    assert command("run", "--now", NOW, "--dry-run").count(" due ") == 3
    output = command("run", "--now", NOW, "--quiet", code=1)
    assert output == "Failed: load: ValueError: no good (tablewright logs 1)\n"
    assert "tablewright retry load" in command("status", code=1)
    story = command("logs", "1")
    assert story == command("logs", "load") and "loading" in story and "main.py" in story
    folder.off("fail")
    assert "[load] loading" in command("retry", "load")
    standing = command("status", "--json", "--now", NOW)
    assert standing["problems"] == [] and standing["last_tick"] == "2026-05-05T06:00:00+00:00"
    assert [table["state"] for table in standing["tables"]] == ["ok", "ok"]
    history = command("logs", "load", "--history", "--json")
    assert [(run["state"], run["cause"]) for run in history] == [
        ("failed", "schedule"),
        ("succeeded", "retry"),
    ]
    assert command("logs", "load", "--json")["events"][0]["table"] == "t"


def test_running_from_the_command_line(command):
    assert "Next runs:" in command("run", "--now", NOW)
    assert command("run", "--now", NOW, "--quiet") == ""
    assert len([e for e in command("run", "--all", "--json")["status"] if e["run"]]) == 4
    assert [e["pipeline"] for e in command("invoke", "load", "--only", "--json")["status"]] == [
        "load"
    ]
    run = command(
        "backfill",
        "load",
        "--from",
        "2026-01-01",
        "--to",
        "2026-01-01",
        "--only",
        "--force",
        "--json",
    )
    assert [entry["slot"][11:16] for entry in run["status"]] == ["05:50", "17:50"]


def test_mistakes_get_a_message_and_an_exit_code(command, folder):
    assert "Did you mean 'load'" in command("invoke", "lod", code=1)
    assert "not a date" in command("run", "--now", "soon", code=1)
    assert "from 1" in command("run", "--workers", "0", code=1)
    assert "There is no run 5" in command("logs", "5", code=1)
    assert "--nonsense" in command("run", "--nonsense", code=2)
    folder.write("def (", "broken.py")
    for name in ("run", "schedule", "status"):
        assert "pipelines/broken.py:2" in command(name, code=1)


def test_pipelines_run_from_the_projects_folder(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder.write("open('journal.py').close()\n@tw.pipeline\ndef job(): open('journal.py').close()")
    assert main(["invoke", "job", "--project", "project"]) == 0


def test_every_command_has_help(command):
    from tablewright.cli.commands import COMMANDS

    overview = command("--help")
    for name in (name for group in COMMANDS.values() for name in group):
        assert name in overview and f"tablewright {name}" in command(name, "--help")
    assert command("--version").strip() == tw.__version__


def test_the_entries_of_a_run_work_as_dataclasses(folder):
    project = folder.write("@tw.pipeline\ndef daily(): ...").load()
    [entry] = project.run(now="2026-05-01", quiet=True).status
    assert dataclasses.asdict(entry) == vars(entry) and vars(entry)["state"] == "succeeded"
    assert dataclasses.replace(entry) == entry != dataclasses.replace(entry, state="failed")
    assert dataclasses.fields(project.status()[0])[-1].name == "last_success"


def test_a_tick_of_plain_pipelines_does_without_the_dataclasses_module(folder):
    folder.write('@tw.pipeline(every="1 second")\ndef often(): note("ran")')
    program = "import sys, tablewright.cli as c; c.main(); print('dataclasses' in sys.modules)"
    command = [sys.executable, "-c", program, "run", "--quiet"]
    assert subprocess.check_output(command, cwd=folder.root, text=True).strip() == "False"
    assert folder.journal() == ["ran"]


def test_a_tick_prints_its_result_and_the_next_runs_without_the_dataclasses_module(folder):
    folder.write('@tw.pipeline(every="1 second")\ndef often(): pass')
    program = "import sys, tablewright.cli as c; c.main(); print('dataclasses' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program, "run"], cwd=folder.root)
    assert b"Next runs:" in output and output.split()[-1] == b"False"
