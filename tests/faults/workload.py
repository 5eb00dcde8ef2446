"""Two kinds of child process that work on one store until they are killed.

Each writes a line to its own log before and after every operation. The logs are the outside
record: an operation with an `ack` line was acknowledged, and must have survived.
"""

import itertools
import json
import math
import os
import random
import time
from datetime import UTC, datetime, timedelta
from unittest import mock

import pyarrow as pa

import tablewright as tw

ACCOUNTS = 5
SNAPSHOT_ROWS = 5_000
PLANS = (1, 2, 3)
FIRST_SLOT = datetime(2026, 3, 1, tzinfo=UTC)
PIPELINES = f"""
import tablewright as tw

# Without keys, a slot that was published twice would show.
tables = {{
    name: tw.Table(name, columns={{"slot": "bigint", "plan": "integer"}})
    for name in ("at_once", "by_plan", "resumed")
}}
hourly = {{"every": "1 hour", "catch_up": "all", "for_each": tw.grid(plan={PLANS})}}

def rows(ctx, plan):
    return [{{"slot": int(ctx.slot.timestamp()), "plan": plan}}]

@tw.pipeline(**hourly, writes=[tw.insert(tables["at_once"]), tw.files("out")])
def load_at_once(ctx, plan):
    (ctx.folder / f"{{plan}}.txt").write_text(str(int(ctx.slot.timestamp())))
    return {{"at_once": rows(ctx, plan)}}

@tw.pipeline(**hourly, writes=tw.insert(tables["by_plan"], commit="plan"))
def load_by_plan(ctx, plan):
    return rows(ctx, plan)

@tw.pipeline(**hourly, writes=tw.insert(tables["resumed"], resume=True))
def load_resumed(ctx, plan):
    return rows(ctx, plan)

slots = tw.derived("slots", "select slot, count(*) as plans from at_once group by slot")
"""
PAID = tw.derived(
    "paid",
    "select payer, sum(amount) as amount, max(amount) as most from journal group by payer",
    requires={"journal": ["amount > 0"]},
    on_violation="quarantine",
    max_quarantined=1_000_000,
)
RICHEST = tw.derived(
    "richest",
    "select account, balance, amount from accounts left join paid on payer = account "
    "order by balance desc, account limit 3",
)


def create(folder, url):
    (folder / "pipelines").mkdir(parents=True)
    (folder / "pipelines/load.py").write_text(PIPELINES)
    with tw.open(url) as store:
        columns = dict.fromkeys(("op", "payer", "payee", "amount"), "bigint")
        store.table("journal", columns=columns)
        store.table("accounts", key=["account"]).replace(
            [{"account": account, "balance": 0} for account in range(ACCOUNTS)]
        )
        store.table("patients", key=["id"], corrections=True).replace([{"id": 1, "age": 0}])
        store.table("snapshot", key=["id"]).replace(_snapshot(0))
        store.refresh(PAID, RICHEST)
    tick(tw.load(folder, store=url), 0)


def tick(project, hour):
    # Ticks are killed so often that they would give slots up, and hide any that was lost.
    with mock.patch("tablewright.pipelines.tick.triggers.MAX_CRASHES", math.inf):
        run = project.run(now=FIRST_SLOT + timedelta(hours=hour), tick="1 hour", quiet=True)
    assert not run.errors and not run.problems, run.trouble()


def transfer(store, op, rng):
    payer, payee = rng.sample(range(ACCOUNTS), 2)
    amount = rng.randint(-20, 100)
    with store.transaction(message=f"transfer {op}"):
        entry = {"op": op, "payer": payer, "payee": payee, "amount": amount}
        write = store.table("journal").insert([entry])
        accounts = store.table("accounts").read().sort_by("account").to_pylist()
        accounts[payer]["balance"] -= amount
        accounts[payee]["balance"] += amount
        store.table("accounts").upsert(accounts)
    return write.version


def reload(store, op, rng):
    return store.table("snapshot").replace(_snapshot(op)).version


def refresh(store, op, rng):
    store.refresh(PAID, RICHEST)


def correct(store, op, rng):
    corrections = store.corrections("patients")
    [age] = store.table("patients").read()["age"].to_pylist()
    evidence = {"evidence_type": "chart_review", "evidence_ref": str(op)}
    corrections.decide(corrections.propose(1, "age", prior=age, value=op, **evidence).id, "accept")


def release(store, op, rng):
    return store.release(f"r{op}").version


def prune(store, op, rng):
    store.prune(keep="0 seconds")


def purge(store, op, rng):
    store.table("snapshot").purge("id = 0")


WEIGHTS = {transfer: 8, reload: 4, refresh: 5, correct: 3, release: 1, prune: 2, purge: 1}


def writer(folder, url, log, first):
    rng = random.Random(first)
    store = _logged(log, "open", first, tw.open, url)
    for op in itertools.count(first + 1):
        [operation] = rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
        _logged(log, operation.__name__, op, operation, store, op, rng)


def ticker(folder, url, log, first):
    project = tw.load(folder, store=url)
    for hour in itertools.count(first):
        _logged(log, "tick", hour, tick, project, hour)


def _logged(log, name, op, call, *arguments):
    started = time.monotonic()
    _append(log, {"event": "begin", "name": name, "op": op})
    result = call(*arguments)
    version = result if isinstance(result, int) else None
    seconds = time.monotonic() - started
    _append(log, {"event": "ack", "name": name, "op": op, "version": version, "seconds": seconds})
    return result


def _append(log, entry):
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, json.dumps(entry).encode() + b"\n")
    os.close(descriptor)


def _snapshot(op):
    return pa.table({"id": range(SNAPSHOT_ROWS), "op": [op] * SNAPSHOT_ROWS})
