"""`init` and `new`: what they write works as written."""

import configparser
import os
import re
import shlex
import subprocess
import sys
from datetime import datetime
from itertools import islice, pairwise

import pytest
import yaml
from cronsim import CronSim

import tablewright as tw
from tablewright.cli import main


def init(tmp_path, *options):
    root = tmp_path / "it's 100% mine"
    assert main(["init", str(root), *options]) == 0
    (root / "pipelines" / "visits.py").write_text(
        "import tablewright as tw\n@tw.pipeline(every='1 minute')\ndef job(): pass\n"
    )
    return root


def assert_ticked(root):
    assert [entry.state for entry in tw.load(root).status()] == ["succeeded"]


def assert_matches_tick(root, cron):
    times = islice(CronSim(cron, datetime(2026, 1, 1)), 40)
    count, unit = tw.load(root).settings.tick.split()
    seconds = int(count) * {"minute": 60, "hour": 3600, "day": 86_400}[unit.rstrip("s")]
    assert {(later - earlier).total_seconds() for earlier, later in pairwise(times)} == {seconds}


def test_the_example_runs(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    run = tw.load(tmp_path).run(now="2026-05-05T06:00", quiet=True)
    assert run.ok and run.refresh["monthly_visits"].write.inserted == 1


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
@pytest.mark.parametrize("tick", ["1 minute", "20 minutes", "6 hours", "1 day"])
def test_cron(tmp_path, tick):
    root = init(tmp_path, "--tick", tick)
    *fields, command = (root / "tablewright.cron").read_text().splitlines()[-1].split(" ", 5)
    assert_matches_tick(root, " ".join(fields))
    assert not re.search(r"(?<!\\)%", command)
    subprocess.run(["/bin/sh", "-c", command.replace("\\%", "%")], check=True, env={})
    assert_ticked(root)


def test_systemd(tmp_path):
    root = init(tmp_path, "--with", "systemd")
    units = configparser.ConfigParser()
    assert len(units.read(root.glob("tablewright-it-s-100-mine.*"))) == 2
    assert units["Timer"]["OnCalendar"] == "*:0/5"
    words = shlex.split(units["Service"]["ExecStart"])
    tick = words[words.index(sys.executable) :]
    subprocess.run(tick, cwd=units["Service"]["WorkingDirectory"], check=True)
    assert_ticked(root)


def test_github(tmp_path):
    root = init(tmp_path, "--with", "github")
    workflow = yaml.safe_load((root / ".github/workflows/tablewright.yml").read_text())
    assert_matches_tick(root, workflow[True]["schedule"][0]["cron"])  # YAML reads `on` as true
    assert "tablewright[postgres" in (root / "requirements.txt").read_text()
    step = shlex.split(workflow["jobs"]["tick"]["steps"][-1]["run"])
    unset_secret = os.environ | {"TABLEWRIGHT_STORE": ""}
    subprocess.run([sys.executable, "-m", *step], cwd=root, check=True, env=unset_secret)
    assert_ticked(root)


def test_the_command_for_the_task_scheduler_is_quoted_for_windows(tmp_path, monkeypatch, capsys):
    root = init(tmp_path, "--with", "script")
    capsys.readouterr()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "executable", r"C:\Program Files\Python\python.exe")
        init(tmp_path, "--with", "script", "--force")
    expected = rf'call: "C:\Program Files\Python\python.exe" "{root / "orchestrator.py"}"'
    assert expected in capsys.readouterr().out


def test_script(tmp_path):
    root = init(tmp_path, "--with", "script")
    subprocess.run([sys.executable, root / "orchestrator.py"], cwd=tmp_path, check=True)
    assert_ticked(root)


def test_quarto(tmp_path):
    root = init(tmp_path, "--with", "quarto")
    cells = re.findall(r"```\{python\}\n(.*?)```", (root / "orchestrator.qmd").read_text(), re.S)
    subprocess.run([sys.executable, "-c", "\n".join(cells)], cwd=root, check=True)
    assert_ticked(root)


def test_nothing_is_overwritten_unasked(tmp_path, capsys):
    root = init(tmp_path, "--tick", "10 minutes")
    (root / "tablewright.cron").write_text("mine")
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    assert main(["init", str(root)]) == main(["new", "visits", "--project", str(root)]) == 1
    assert main(["init", str(root), "--with", "systemd"]) == 0
    assert {path: path.read_bytes() for path in before} == before
    assert "*:0/10" in next(root.glob("*.timer")).read_text()
    assert main(["init", str(tmp_path / "odd"), "--tick", "7 minutes"]) == 1
    assert "evenly" in capsys.readouterr().err and not (tmp_path / "odd").exists()
    assert main(["new", "visits", "--force", "--project", str(root)]) == 0


def test_new_takes_the_scheduling_keywords(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(init(tmp_path))
    options = """--every '2 hours' --start 00:30 --tz Europe/Oslo --hours 0,2 4 --days Mon Fri
        --months 1 --catch-up all --skip --priority 2 --flags a 'b"c' --labels team=flu
        --log-level DEBUG --inputs job --retries 2 --timeout '5 minutes'"""
    assert main(["new", "my-job", *shlex.split(options)]) == 0
    project = tw.load()
    assert project.build_errors == []
    made = project.schedule()[0]
    assert (made.pipeline, made.hours, made.days) == ("my_job", [0, 2, 4], ["Mon", "Fri"])
    assert (made.flags, made.labels, made.timeout) == (["a", 'b"c'], {"team": "flu"}, 300)
    for bad in (["x", "--every", "often"], ["../x"], ["class"]):
        assert main(["new", *bad]) == 1
    assert len(tw.load().schedule()) == 2 and tw.load().build_errors == []
    assert main(["new", "x", "--inputs", "nobody"]) == 0
    assert "Does not build yet: pipelines/x.py:4" in capsys.readouterr().err
