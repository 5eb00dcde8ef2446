"""A purge gets SIGKILL at one step after another, and each time a repeat finishes it.

TABLEWRIGHT_ALL_FAULTS=1 kills it at every step.
"""

import os
import signal
import tempfile

import tablewright as tw
from tests.erasure.traces import traces
from tests.faults.children import PATIENCE_SECONDS, child_context
from tests.faults.injection import EXHAUSTIVE, Fault, injecting
from tests.faults.scenarios import Purge
from tests.faults.test_every_step import SavedWorld


def _purge(folder, url, fault, steps):
    os.environ["TABLEWRIGHT_HOME"] = str(folder / "home")
    tempfile.tempdir = str(folder)
    with injecting() as injector, injector.armed(fault):
        Purge(folder, url).attempt()
    steps.put([step.takes_effect for step in injector.steps])


def test_a_repeat_finishes_a_killed_purge(url, tmp_path, tmp_path_factory, monkeypatch):
    context = child_context()
    steps = context.SimpleQueue()

    def in_child(fault):
        child = context.Process(target=_purge, args=(tmp_path, url, fault, steps))
        child.start()
        child.join(PATIENCE_SECONDS)
        return child.exitcode

    monkeypatch.setenv("TABLEWRIGHT_HOME", str(tmp_path / "home"))
    scenario = Purge(tmp_path, url)
    with tw.open(url) as store:
        scenario.prepare(store)
    world = SavedWorld(tmp_path, url, tmp_path_factory.mktemp("saved") / "world")
    assert in_child(None) == 0
    lasting, after = steps.get(), scenario.state()
    faults = [Fault(step, "kill", True) for step, lasts in enumerate(lasting) if lasts]
    faults += [Fault(step, "kill") for step in range(len(lasting))]
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for fault in faults if EXHAUSTIVE else [*faults[:2], faults[-3]]:
        world.restore()
        assert in_child(fault) == -signal.SIGKILL, fault
        scenario.repeat()
        assert scenario.state() == after, fault
        with tw.open(url) as store:
            store.check()
            assert traces(store, tmp_path, ["Erased-county"]) == [], fault
        assert not list(tmp_path.glob("tablewright-*/files")), fault
    print(f"\n{len(lasting)} steps, {len(faults)} ways to kill")
