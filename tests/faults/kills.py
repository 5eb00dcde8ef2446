"""Kills a mixed workload at random, and reconciles the store with the outside logs each time.

python -m tests.faults.kills --kills 500 --engine duckdb
python -m tests.faults.kills --kills 500 --engine postgres
"""

import argparse
import json
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import tablewright as tw
from tests.faults import workload
from tests.faults.children import PATIENCE_SECONDS, child_context
from tests.postgres_server import PostgresServer, find_binaries

KILLS_A_STORE = 50


def entries(log):
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [json.loads(line) for line in lines]


class Victim:
    """A child that is to die at a random moment of its n-th operation."""

    def __init__(self, trial, role, first, operations):
        self._trial, self._log = trial, trial.folder / f"{role.__name__}-{trial.round}.log"
        self._operations, self._deadline = operations, None
        arguments = trial.folder, trial.url, self._log, first
        self.process = trial.context.Process(target=role, args=arguments, daemon=True)
        self.process.start()

    def poll(self):
        """Kill it if its time has come, and then give its log."""
        assert self.process.is_alive(), f"it failed by itself: {entries(self._log)[-1:]}"
        if self._deadline is None:
            begun = [entry for entry in entries(self._log) if entry["event"] == "begin"]
            if len(begun) >= self._operations:
                usual = self._trial.seconds.get(begun[-1]["name"], 0.2)
                self._deadline = time.monotonic() + self._trial.rng.uniform(0, usual)
        if self._deadline is None or time.monotonic() < self._deadline:
            return None
        self.process.kill()
        self.process.join()
        assert self.process.exitcode == -signal.SIGKILL
        return entries(self._log)


class Trial:
    """One store, and all that its children have logged."""

    def __init__(self, folder, url, seed):
        self.folder, self.url, self.rng = folder, url, random.Random(seed)
        self.context = child_context()
        self.round = 0
        self.seconds = {}
        self.begun, self.acked = {}, {}
        self.counts = Counter()
        workload.create(folder, url)

    def run(self, kills):
        for self.round in range(1, kills // 2 + 1):
            self._kill_both()
            self._reconcile()
        self._finish_ticks()
        return self.counts

    def _kill_both(self):
        hour = max(self.acked.get("tick", [0])) + 1
        first = self.round * 1_000_000 + self.rng.randrange(1_000) * 1_000
        victims = [
            Victim(self, workload.writer, first, self.rng.randint(2, 5)),
            Victim(self, workload.ticker, hour, self.rng.choice([1, 1, 2])),
        ]
        give_up = time.monotonic() + PATIENCE_SECONDS
        try:
            while victims:
                assert time.monotonic() < give_up, "a child hangs"
                time.sleep(0.003)
                for victim in list(victims):
                    if (log := victim.poll()) is not None:
                        victims.remove(victim)
                        self._take(log)
        finally:
            for victim in victims:
                victim.process.kill()

    def _take(self, log):
        for entry in log:
            if entry["event"] == "begin":
                self.begun.setdefault(entry["name"], set()).add(entry["op"])
            else:
                self.acked.setdefault(entry["name"], {})[entry["op"]] = entry["version"]
                self.seconds[entry["name"]] = entry["seconds"]
                self.counts["acknowledged"] += 1
        self.counts["kills"] += 1
        last = log[-1]
        self.counts[f"during {last['name']}" if last["event"] == "begin" else "between two"] += 1

    def _reconcile(self):
        with tw.open(self.url) as store:
            store.check()
            self._reconcile_transfers(store)
            [reloaded] = set(store.table("snapshot").read()["op"].to_pylist())
            assert store.table("snapshot").read().num_rows >= workload.SNAPSHOT_ROWS - 1
            self._is_latest("reload", reloaded)
            self._is_latest("correct", store.table("patients").read()["age"][0].as_py())
            releases = {int(release.name[1:]): release.version for release in store.releases()}
            assert self.acked.get("release", {}).items() <= releases.items()
            self._reconcile_slots(store)

    def _reconcile_transfers(self, store):
        journal = store.table("journal").read().to_pylist()
        found, acked = [row["op"] for row in journal], self.acked.get("transfer", {})
        assert len(found) == len(set(found)), "a transfer was made twice"
        assert acked.keys() <= set(found) <= self.begun.get("transfer", set())
        balances = dict.fromkeys(range(workload.ACCOUNTS), 0)
        for row in journal:
            balances[row["payer"]] -= row["amount"]
            balances[row["payee"]] += row["amount"]
        accounts = store.table("accounts").read().to_pylist()
        assert {row["account"]: row["balance"] for row in accounts} == balances
        logged = {commit.message: commit.version for commit in store.log()}
        assert all(logged[f"transfer {op}"] == version for op, version in acked.items())
        self.counts["transfers committed but not acknowledged"] = len(found) - len(acked)

    def _is_latest(self, name, op):
        assert op >= max(self.acked.get(name, [0])), f"an acknowledged {name} was lost"
        assert op in {0, *self.begun.get(name, ())}

    def _reconcile_slots(self, store, *, complete=False):
        hours = range(max(self.acked.get("tick", [0])) + 1)
        due = {int(workload.FIRST_SLOT.timestamp()) + 3_600 * hour for hour in hours}
        slots = {}
        for name in ("at_once", "by_plan", "resumed"):
            rows = [tuple(row.values()) for row in store.table(name).read().to_pylist()]
            assert len(rows) == len(set(rows)), f"{name} has a plan twice"
            slots[name] = plans = Counter(slot for slot, _ in rows)
            whole = {slot for slot, count in plans.items() if count == len(workload.PLANS)}
            assert due <= whole, f"{name} lacks an acknowledged slot"
            assert whole == plans.keys() or (name == "by_plan" and not complete)
        files = [int(path.read_text()) for path in self.folder.glob("out/*.txt")]
        # Swapping folders takes two renames, and between them there is none.
        if files or complete:
            assert files == files[:1] * len(workload.PLANS)
            assert files[0] in slots["at_once"] and files[0] >= max(due)

    def _finish_ticks(self):
        hour = max(self.begun["tick"]) + 1
        workload.tick(tw.load(self.folder, store=self.url), hour)
        self.acked.setdefault("tick", {})[hour] = None
        with tw.open(self.url) as store:
            store.refresh(workload.PAID, workload.RICHEST)
            self._reconcile_slots(store, complete=True)
            assert store.table("slots").read().num_rows == hour + 1
            store.check()
            self.counts["commits"] = store.version


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=1_000)
    parser.add_argument("--engine", choices=["duckdb", "postgres"], default="duckdb")
    parser.add_argument("--seed", type=int, default=0)
    options, counts = parser.parse_args(), Counter()
    with ExitStack() as cleanup:
        if options.engine == "postgres":
            server = cleanup.enter_context(PostgresServer(find_binaries()))
        # Kept when a round fails, to be looked at.
        root = Path(tempfile.mkdtemp(prefix="kills-"))
        os.environ["TABLEWRIGHT_HOME"] = str(root / "home")
        for done in range(0, options.kills, KILLS_A_STORE):
            folder = root / f"from_{done}"
            if options.engine == "postgres":
                url = server.create_database(folder.name)
            else:
                url = str(folder / "warehouse.duckdb")
            trial = Trial(folder, url, options.seed + done)
            counts += trial.run(min(KILLS_A_STORE, options.kills - done))
            print(dict(sorted(counts.items())), flush=True)
        shutil.rmtree(root)


if __name__ == "__main__":
    main()
