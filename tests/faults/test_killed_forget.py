"""A `forget` that is killed has done nothing or has barred the person, and a repeat finishes it.

The process dies just before or just after a step that lasts. By default that is a sample of the
steps; TABLEWRIGHT_ALL_FAULTS=1 tries them all.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import tablewright as tw
from tests.faults.contents import contents
from tests.faults.injection import EXHAUSTIVE, injecting
from tests.faults.test_every_step import SavedWorld
from tests.pipelines.folder import Folder

ID = "Zq7731x"
LASTING = re.compile(r"commit$|^(rename|vacuum|checkpoint|pragma wal_checkpoint)")
PIPELINE = """
    patients = tw.Table("patients", key="patient_id")
    seen = tw.derived("seen", "select patient_id from patients")

    @tw.pipeline(every="1 day", writes=tw.upsert(patients))
    def load(ctx):
        who = "Zq7731X".replace("X", "x")
        ctx.log.info("Reading %s", who)
        return [{"patient_id": who}, {"patient_id": "K8"}]
"""


def forget(url, dies_at=None):
    """Forget, and return how many moments there were at which to die."""
    moments = 0

    def moment():
        nonlocal moments
        if moments == dies_at:
            os.kill(os.getpid(), signal.SIGKILL)
        moments += 1

    def step(target, text, call, fail):
        if not LASTING.search(text):
            return call()
        moment()
        result = call()
        moment()
        return result

    with injecting() as injector:
        injector.step = step
        with tw.open(url) as store:
            store.forget({"patient_id": ID})
    return moments


def test_a_repeat_finishes_a_forget_that_was_killed(url, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TABLEWRIGHT_HOME", str(tmp_path / "home"))
    with closing(Folder(tmp_path / "project", url)) as project:
        assert project.write(PIPELINE).tick("2026-03-02 00:05", log_to_file=True).ok
    with tw.open(url) as store:
        store.table("visits").insert([{"patient_id": ID}], message=f"Visit of {ID}")
        store.release("paper")

    def places():
        with tw.open(url) as store, project.load().history() as history:
            texts = {"log": store.log(), "ledger": [history.details(r.id) for r in history.runs()]}
        texts |= contents(url) | {
            p.name: p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()
        }
        return {name for name, text in texts.items() if ID in repr(text)}

    stored = {"log", "patients", "visits", "seen"}
    assert places() >= stored | {"ledger", "tablewright.log"}
    world = SavedWorld(tmp_path, url, tmp_path_factory.mktemp("saved") / "world")
    moments, after = forget(url), contents(url)
    for moment in range(moments) if EXHAUSTIVE else (moments // 2,):
        world.restore()
        program = f"from {__name__} import forget; forget({url!r}, {moment})"
        child = subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2])
        assert child.returncode == -signal.SIGKILL
        with tw.open(url) as store:
            is_barred = store.table("visits").diff([{"patient_id": ID}]).barred
        assert places() & stored == (set() if is_barred else stored)
        forget(url)
        assert not places() and contents(url) == after
        with tw.open(url) as store:
            store.check()
    print(f"\n{moments} moments")
