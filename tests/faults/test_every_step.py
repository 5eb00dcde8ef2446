"""Each step of each piece of work fails in turn: all or nothing, and a repeat finishes it once.

By default a test fails a fixed sample of the steps, each in one way.
TABLEWRIGHT_ALL_FAULTS=1 tries every way at every step, and `-s` prints the counts.
"""

import shutil
from collections import defaultdict

import psycopg
import pytest

import tablewright as tw
from tests.faults import scenarios
from tests.faults.injection import EXHAUSTIVE, faults_of, injecting

# A quick run fails one step in so many.
SCENARIOS = {
    "publish": (scenarios.Tick, 6),
    "publish_resumable": (scenarios.Resumable, 25),
    "publish_by_plan": (scenarios.PlanByPlan, 25),
    "cursor": (scenarios.Cursor, 25),
    "folder": (scenarios.FolderLoad, 12),
    "recovery_before_commit": (scenarios.RecoveryBeforeCommit, 25),
    "recovery_after_commit": (scenarios.RecoveryAfterCommit, 12),
    "refresh": (scenarios.Refresh, 1),
    "decision": (scenarios.Decision, 2),
    "lift": (scenarios.Lift, 12),
    "alter": (scenarios.Alter, 6),
    "restore": (scenarios.Restore, 6),
    "vintage": (scenarios.Vintage, 4),
    "prune": (scenarios.Prune, 6),
    "purge": (scenarios.Purge, 30),
    "copy": (scenarios.Copy, 40),
    "backup": (scenarios.Backup, 40),
}


class SavedWorld:
    """A folder and its store as they were, to go back to."""

    def __init__(self, folder, url, saved):
        self._folder, self._saved = folder, saved
        self._server, _, self._name = url.rpartition("/") if "://" in url else (None, "", "")
        shutil.copytree(folder, saved)
        self._clone(self._name, "saved_world")

    def restore(self):
        shutil.rmtree(self._folder)
        shutil.copytree(self._saved, self._folder)
        self._clone("saved_world", self._name)

    def _clone(self, source, target):
        if self._server:
            with psycopg.connect(f"{self._server}/postgres", autocommit=True) as admin:
                admin.execute(f"drop database if exists {target} with (force)")
                admin.execute(f"create database {target} template {source} strategy file_copy")


def chosen(steps, share):
    """Every fault, or a sample: one for every `share`-th step, and more of those after a commit."""
    faults = list(faults_of(steps))
    if EXHAUSTIVE:
        return faults
    ways = [[fault for fault in faults if fault.step == step] for step in range(len(steps))]
    early = [[fault for fault in own if not fault.after] for own in ways][::share]
    late = [[fault for fault in own if fault.after] for own in ways if own[-1].after]
    late = late[:: 1 + share // 12]
    return [own[turn % len(own)] for group in (early, late) for turn, own in enumerate(group)]


@pytest.mark.parametrize("name", SCENARIOS)
def test_all_or_nothing(name, url, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TABLEWRIGHT_HOME", str(tmp_path / "home"))
    kind, share = SCENARIOS[name]
    scenario = kind(tmp_path, url)
    with tw.open(url) as store:
        scenario.prepare(store)
    world = SavedWorld(tmp_path, url, tmp_path_factory.mktemp("saved") / "world")
    before = scenario.state()
    scenario.attempt()  # also fills the caches, so that the steps are the same from now on
    after = scenario.state()
    assert before != after
    world.restore()
    problems, fired = defaultdict(list), 0
    with injecting() as injector:
        with injector.armed():
            scenario.attempt()
        steps = injector.steps
        world.restore()
        for fault in chosen(steps, share):
            try:
                now = _fail(scenario, injector, fault, before, after)
                fired += injector.fired
                if now == before and not scenario.leaves_traces:
                    continue  # the next attempt is the repeat
                _finish(scenario, after)
            except Exception as error:
                problems[f"{error!r:.300}"].append((fault, steps[fault.step].text[:60]))
            world.restore()
    _finish(scenario, after)
    print(f"\n{name}: {len(steps)} steps, {fired} faults")
    for problem, places in problems.items():
        print(f"{problem}: {len(places)} times, as in {places[:3]}")
    assert not problems
    assert fired


def _fail(scenario, injector, fault, before, after):
    try:
        with injector.armed(fault):
            scenario.attempt()
    except (tw.Error, KeyboardInterrupt) as error:
        assert isinstance(error, KeyboardInterrupt) == (fault.kind == "interrupt"), error
        scenario.judge(before, now := scenario.state(), after)
        return now
    assert fault.kind != "interrupt" or not injector.fired, "Ctrl-C was swallowed"
    assert scenario.state() == after, "it reported success, but the work is not done"
    return after


def _finish(scenario, after):
    scenario.repeat()
    assert scenario.state() == after, "the repeat did not finish the work exactly once"
    with tw.open(scenario.url) as store:
        store.check()
